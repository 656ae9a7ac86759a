"""Every public function and class is documented in full, with an example that runs."""

import doctest
import inspect
from collections import defaultdict

import pytest
from griffe import Docstring

import fastsb
from fastsb.methods import Method

# The package calls the methods of these classes, and users do not.
INTERFACES = (Method, fastsb.Gaussian, fastsb.Poisson, fastsb.Symmetric)

MODULES = [fastsb] + [
    getattr(fastsb, name) for name in ("chains", "examples", "folding", "gof", "hep", "plot", "sps")
]
PUBLIC = {
    f"{module.__name__}.{name}": item
    for module in MODULES
    for name in module.__all__
    if inspect.isfunction(item := getattr(module, name)) or inspect.isclass(item)
} | {
    f"fastsb.studies.{name}": item
    for name, item in vars(fastsb.studies).items()
    if inspect.isclass(item)
}
every_public_name = pytest.mark.parametrize("name", PUBLIC)


def sections_of(item):
    """The entries of each section, as the site's builder reads them."""
    parsed = Docstring(inspect.getdoc(item) or "").parse("numpy", warnings=False)
    return defaultdict(list, {section.kind.value: section.value for section in parsed})


def listed(entries):
    return [name.strip(" *") for entry in entries for name in entry.name.split(",")]


def methods_of(cls):
    return [
        function
        for name, function in inspect.getmembers(cls, inspect.isfunction)
        if not name.startswith("_") and function.__module__.startswith("fastsb")
    ]


def assert_complete(function):
    sections = sections_of(function)
    signature = inspect.signature(function)
    arguments = [name for name in signature.parameters if name != "self" and name[0] != "_"]
    assert listed(sections["parameters"]) == arguments, function.__qualname__
    assert all(entry.annotation and entry.description for entry in sections["parameters"])
    if inspect.isfunction(function) and signature.return_annotation is not None:
        assert sections["returns"] or sections["yields"], function.__qualname__
    return sections


@every_public_name
def test_the_docstring_is_complete(name):
    item = PUBLIC[name]
    if inspect.isclass(item):
        sections = sections_of(item)
        if issubclass(item, BaseException) or sections["attributes"]:
            # A result is made by the package, so its fields matter and its constructor does not.
            fields = getattr(item, "__dataclass_fields__", getattr(item, "_fields", ()))
            assert {f for f in fields if f[0] != "_"} <= set(listed(sections["attributes"]))
            return
    sections = assert_complete(item)
    assert sections["raises"] or not sections["parameters"]


@every_public_name
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    test = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), {}, name, name, 0)
    outcome = doctest.DocTestRunner().run(test)
    assert outcome.attempted > 0
    assert outcome.failed == 0


@pytest.mark.parametrize("name", [name for name, item in PUBLIC.items() if inspect.isclass(item)])
def test_the_methods_of_results_are_documented(name):
    assert inspect.getdoc(PUBLIC[name])
    if not issubclass(PUBLIC[name], INTERFACES):
        for method in methods_of(PUBLIC[name]):
            assert_complete(method)
