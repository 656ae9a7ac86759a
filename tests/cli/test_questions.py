"""Limits, ratios, tests, regions, a user's method and saved files on the command line."""

import json
from pathlib import Path

import numpy as np
import pytest

import fastsb
from tests.cli.test_cli import K, Y, run  # noqa: F401
from tests.helpers import unit_problem

GIVEN, FILES = (unit_problem(K), Y), "all.npz --constraints nonnegative --seed 0"
OWN = "def wide(problem, y, h, *, level, rng):\n    return -3000, 4000\n"


@pytest.fixture(name="command")
def _command(run):  # noqa: F811
    np.save("rows.npy", np.eye(2))
    Path("mine.py").write_text(OWN)
    return run


@pytest.mark.parametrize(
    ("words", "call"),
    [
        (
            "interval --h 1,0 --denominator 1,1 --level 0.68,0.95 --alternative less",
            lambda: fastsb.interval(
                *GIVEN, fastsb.Ratio([1, 0], [1, 1]), level=[0.68, 0.95], alternative="less", rng=0
            ),
        ),
        ("test --mu -0.01", lambda: fastsb.hypothesis_test(*GIVEN, [1, -1], -0.01, rng=0)),
        (
            "test --h rows.npy --mu 1,0.026",
            lambda: fastsb.hypothesis_test(*GIVEN, np.eye(2), [1, 0.026], rng=0),
        ),
        (
            "curve --points 3 --plot curve.png",
            lambda: fastsb.confidence_curve(*GIVEN, [1, -1], points=3, rng=0),
        ),
    ],
)
def test_a_command_prints_and_saves_what_python_gives(words, call, command):
    code, out, _ = command(f"{words} {FILES} --save result.json")
    assert (code, str(expected := call()) in out) == (0, True)
    assert command("show result.json")[1] == f"{expected}\n"
    assert json.loads(command("show result.json --json")[1]) == expected.to_dict()
    assert "exists already" in command(f"{words} {FILES} --save result.json")[2][0]


def test_the_region_gives_a_verdict_or_an_outline(command):
    words = f"region {FILES} --h rows.npy --method osb --json"
    assert json.loads(command(f"{words} --mu 1.5,0.026")[1])["contains"] is True
    outline = json.loads(command(f"{words} --points 5 --plot region.png")[1])["outline"]
    assert outline == fastsb.region(*GIVEN, np.eye(2), method="osb").outline(5).tolist()
    assert Path("region.png").exists()


def test_a_study_takes_a_function_from_a_file(command):
    command(
        f"coverage {FILES} --x 1,1 --methods osb,mine.py:wide --trials 3 --no-hunt --save s.json"
    )
    assert fastsb.load("s.json")["given"]["mine.wide"].mean_length == 7000


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("test", "mu is missing"),
        ("interval --level 0,95", "with a point"),
        ("coverage --x 1,1 --methods mine.py:other", "defines no function 'other'"),
        ("coverage --x 1,1 --methods absent.py:wide", "absent.py did not run"),
    ],
)
def test_a_bad_command_names_the_cause(words, cause, command):
    code, _, (error,) = command(f"{words} {FILES}")
    assert code
    assert cause in error
