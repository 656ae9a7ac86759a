"""The docs' examples run, and the reference lists every public name."""

import doctest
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
        "docs/questions.md",
        "docs/nonlinear.md",
        "docs/saving.md",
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
    Path("mine.py").write_text("def mine(problem, y, h, *, level, rng):\n    return 0, y.sum()\n")
    np.savez("problem.npz", K=np.eye(3), y=[3, 2, 1], h=np.eye(3), sigma=1)
    commands = re.findall(r"^\$ fastsb (.*)", (ROOT / "docs/command-line.md").read_text(), re.M)
    assert {execute(command.split()) for command in commands} == {0}


@pytest.mark.slow
def test_the_example_of_forward_folding(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (command,) = re.findall(r"^fastsb (.*)", (ROOT / "docs/folding.md").read_text(), re.M)
    assert execute(command.split()) == 0


def test_the_reference_has_every_public_name_once():
    pages = [ROOT / "docs/api.md", *(ROOT / "docs/reference").glob("*.md")]
    listed = re.findall(r"^::: fastsb\.(.*)", "".join(map(Path.read_text, pages)), re.M)
    # The entry of a sub-package stands for all the names in its `__all__`.
    packages = {"chains", "examples", "folding", "gof", "hep", "plot", "sps"}
    results = {
        f"studies.{name}" for name, item in vars(fastsb.studies).items() if isinstance(item, type)
    }
    assert sorted(listed) == sorted({*fastsb.__all__, *packages, *results})
