"""Every public function and class is documented in full, with an example that runs."""

import doctest
import inspect

import pytest
from numpydoc.docscrape import NumpyDocString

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
}
every_public_name = pytest.mark.parametrize("name", PUBLIC)


def listed(entries):
    return [name.strip(" *") for entry in entries for name in entry.name.split(",")]


def methods_of(cls):
    return [
        function
        for name, function in inspect.getmembers(cls, inspect.isfunction)
        if not name.startswith("_") and function.__module__.startswith("fastsb")
    ]


def assert_complete(function):
    sections = NumpyDocString(inspect.getdoc(function) or "")
    signature = inspect.signature(function)
    arguments = [name for name in signature.parameters if name != "self"]
    assert listed(sections["Parameters"]) == arguments, function.__qualname__
    assert all(entry.type and entry.desc for entry in sections["Parameters"])
    if inspect.isfunction(function) and signature.return_annotation is not None:
        assert sections["Returns"] or sections["Yields"], function.__qualname__
    return sections


@every_public_name
def test_the_docstring_is_complete(name):
    item = PUBLIC[name]
    if inspect.isclass(item):
        sections = NumpyDocString(inspect.getdoc(item))
        if issubclass(item, BaseException) or sections["Attributes"]:
            # A result is made by the package, so its fields matter and its constructor does not.
            fields = getattr(item, "__dataclass_fields__", getattr(item, "_fields", ()))
            assert {f for f in fields if f[0] != "_"} <= set(listed(sections["Attributes"]))
            return
    sections = assert_complete(item)
    assert sections["Raises"] or not sections["Parameters"]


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
