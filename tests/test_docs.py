"""The docs' examples run, and their signatures are the code's."""

import doctest
import inspect
import re
from pathlib import Path

import numpy as np
import pytest

import fastsb
from fastsb.cli import execute

ROOT = Path(__file__).resolve().parents[1]


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/tutorial.md",
        "docs/studies.md",
        "docs/unfolding.md",
        "docs/files.md",
        "docs/goodness-of-fit.md",
        "docs/sign-perturbed-sums.md",
        "docs/folding.md",
        "fastsb/__init__.py",
        "fastsb/hep/__init__.py",
    ],
)
def test_python_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (ROOT / page).read_text().replace('\n"""', "\n")
    test = doctest.DocTestParser().get_doctest(text, {}, page, page, 0)
    outcome = doctest.DocTestRunner().run(test)
    assert outcome.attempted > 0
    assert outcome.failed == 0
    for command in re.findall(r"^\$ fastsb ((?:.*\\\n)*.*)", text, re.M):
        assert execute(command.replace("\\\n", " ").split()) == 0


def test_command_line_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("K.csv").write_text("1,0.2,0\n0.2,1,0.2\n0,0.2,1\n")
    Path("bins.csv").write_text("count,error\n30,5\n20,4\n9,3\n")
    np.savez("problem.npz", K=np.eye(3), y=[3, 2, 1], h=np.eye(3), sigma=1)
    commands = re.findall(r"^\$ fastsb (.*)", (ROOT / "docs/command-line.md").read_text(), re.M)
    assert {execute(command.split()) for command in commands} == {0}


def test_the_reference_has_every_public_name_with_its_signature():
    page = (ROOT / "docs/api.md").read_text()
    for name in fastsb.__all__:
        assert re.search(rf"`(fastsb\.)?{name}\b", page)
    documented = re.findall(r"^### `(\w+)(\(.*\))`", page, re.M)
    assert len(documented) == 17
    for name, written in documented:
        parameters = inspect.signature(getattr(fastsb, name)).parameters.values()
        bare = [parameter.replace(annotation=parameter.empty) for parameter in parameters]
        assert written == str(inspect.Signature(bare))
