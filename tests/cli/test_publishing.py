"""The commands that lead from histograms to a paper, and that reuse a saved unfolding."""

import json
from pathlib import Path

import numpy as np
import pytest
from hepdata_validator.full_submission_validator import FullSubmissionValidator

import fastsb
from fastsb import Smooth, hep
from fastsb.cli import execute

FILES = " ".join(f"--{name} j.root:{name}" for name in ("data", "response", "truth", "measured"))
UNFOLD = f"unfold {FILES} --truth-axis 1 --bins 5 --method osb --seed 0"
UNFOLD += " --background top=j.root:backgrounds/top --background bosons=j.root:backgrounds/bosons"
UNFOLD += " --background-error top=10% --background-error bosons=0.2"


@pytest.fixture(scope="module")
def jets(tmp_path_factory):
    analysis, folder = hep.simulate_jets(rng=0), tmp_path_factory.mktemp("jets")
    analysis.write(folder / "j.root")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        yield analysis


def run(capsys, command):
    code = execute([*command.split(), "--json"])
    out, err = capsys.readouterr()
    return json.loads(out) if code == 0 else err


def test_the_command_gives_what_python_gives(jets, capsys):
    options = {"bins": 5, "method": "osb", "per_width": True, "constraints": Smooth(step=1.1)}
    expected = hep.unfold(**jets.arguments, **options)
    Path("theory.csv").write_text("value\n" + "\n".join(map(str, 1.1 * expected.simulation)))
    command = (
        f"{UNFOLD} --shifts j.root:shifts --shifts top=j.root:top/* --shifts bosons=j.root:bosons"
    )
    command += " --step 1.1 --per-width --luminosity 20,2%,1/pb --group jets=scale*,resolution"
    found = run(capsys, f"{command} --save saved.json")
    np.testing.assert_allclose(found["high"], expected.high, rtol=1e-9)
    assert found["pulls"] == pytest.approx(expected.pulls, abs=1e-7)
    assert "jets" in found["breakdown"]["errors"]

    again = run(capsys, "reuse saved.json --prediction mine=theory.csv --out again.png")
    assert again["tests"]["mine"]["llr"] == pytest.approx(
        expected.test(1.1 * expected.simulation, method="osb").llr
    )
    assert again["high"] == found["high"]
    other = run(capsys, "reuse saved.json --bins 2 --normalise --no-per-width")
    assert sum(other["estimate"]) == pytest.approx(1, abs=1e-3)
    assert "is an input" in run(capsys, "reuse saved.json --out saved.json --overwrite")

    generator = "--generator harder=j.root:generators/harder"
    scan = run(capsys, f"sensitivity saved.json --step 1.1,2 {generator} --plot scan.png")
    np.testing.assert_allclose(scan["high"][0], expected.high, rtol=1e-7)
    chosen = run(capsys, f"smoothness --truth j.root:truth {generator}")
    assert chosen["steps"]["harder"] == pytest.approx(scan["generators"]["harder"], abs=1e-3)
    assert chosen["steps"]["harder"] == pytest.approx(10 ** (0.55 / 30), abs=0.01)


def test_the_sides_and_the_parts_of_one_shift(jets, capsys):
    sides = (
        f"--shift s:{side}{part}=j.root:{folder}/scale1_{side}"
        for side in ("up", "down")
        for part, folder in [("", "shifts"), (":top", "top")]
    )
    shift = {
        side: {"response": one["response"], "backgrounds": {"top": one["backgrounds"]["top"]}}
        for side, one in jets.arguments["shifts"]["scale1"].items()
    }
    changes = {"shifts": {"s": shift}, "luminosity": None, "bins": 5, "method": "osb"}
    found = run(capsys, f"{UNFOLD} {' '.join(sides)}")
    np.testing.assert_allclose(found["low"], hep.unfold(**jets.arguments | changes).low, rtol=1e-7)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--shift s:up=j.root:shifts/scale1_up", "lacks its 'down' side"),
        ("--shifts j.root:shifts/*_down", "lacks its 'up' side"),
        ("--shifts j.root:nothing", "no histogram that matches nothing/*"),
        ("--shifts theory.csv", "--shifts needs FILE.root:FOLDER"),
        ("--shift s:up:tops=j.root:top/scale1_up", "'tops' must be one of"),
        ("--step 0.1", "step must be at least 1"),
        ("--reference j.root:truth", "--reference is for --step or --bend"),
        ("--luminosity 20", "write --luminosity VALUE,ERROR"),
        ("--prediction a=1,2", "needs a value for each wide bin"),
    ],
)
def test_bad_input_is_named(jets, capsys, options, cause):
    assert cause in run(capsys, f"{UNFOLD} {options}")


def test_smoothness_for_a_problem_of_your_own(capsys):
    command = "interval --K 1,1 --y 900 --sigma 1e-3 --h 1,0 --method osb --reference 1,4 --step 2"
    found = run(capsys, command)
    assert [found["low"], found["high"]] == pytest.approx([100, 300], abs=0.01)


@pytest.mark.slow
def test_the_example_of_jets(tmp_path, capsys):
    found = run(capsys, f"example jets --seed 1 --out {tmp_path}")
    assert FullSubmissionValidator().validate(archive=str(tmp_path / "submission.tar.gz"))
    assert fastsb.load(tmp_path / "likelihood.json").to_dict() == found["result"]
    assert found["tests"]["softer"]["pvalue"] < 1e-6 < found["tests"]["nature"]["pvalue"]
    assert "exists" in run(capsys, f"example jets --out {tmp_path}")
