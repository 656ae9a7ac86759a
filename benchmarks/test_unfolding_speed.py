"""A whole analysis of jets, beside one bin of it in version 0.1.0."""

import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
import uproot
from analyses import jet_arguments, shared

import fastsb

RELEASE = "cfe274c"
# That version takes one side of each shift, and the luminosity as one more. For each line that it
# reads, it unfolds one bin on one core.
ONE_BIN = """
import sys, fastsb, uproot
file = uproot.open(sys.argv[1])
shifts = {name: file["shifts"][name] for name in file["shifts"].keys() if "_up" in name}
shifts["luminosity"] = file["response"].to_hist() * 1.02
for line in sys.stdin:
    result = fastsb.hep.unfold(
        file["data"], file["response"], truth_axis=1, truth=file["truth"],
        measured=file["measured"], shifts=shifts, bins=file["data"].axis().edges()[[8, 12]],
        backgrounds={name: file["backgrounds"][name] for name in ("ttbar", "Vjets")},
        background_errors={"ttbar": 0.1, "Vjets": 0.2}, level=0.68, rng=0, workers=1,
    )
    print(result.low[0], result.high[0], flush=True)
"""


def whole_analysis(file, **options):
    causes = [name[:-3] for name in file["shifts"].keys(cycle=False) if name.endswith("_up")]
    return fastsb.hep.unfold(
        **jet_arguments(file),
        shifts={
            cause: {side: file["shifts"][f"{cause}_{side}"] for side in ("up", "down")}
            for cause in causes
        },
        luminosity=(1, 0.02),
        constraints=fastsb.Smooth(step=1.1),
        bins=10,
        level=[0.68, 0.95],
        rng=0,
        workers=2,
        progress=False,
        **options,
    )


@pytest.fixture
def release(tmp_path):
    """A process that runs the release, from this repository's history."""
    command = ["git", "archive", "-o", tmp_path / "release.tar", RELEASE]
    if subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True).returncode:
        pytest.skip(f"the commit {RELEASE} is not in this copy")
    with tarfile.open(tmp_path / "release.tar") as archive:
        archive.extractall(tmp_path, filter="data")
    with subprocess.Popen(
        [sys.executable, "-c", ONE_BIN, shared("jet_analysis") / "jets.root"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path), "OMP_NUM_THREADS": "1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        yield process


def test_ten_bins_at_two_levels_against_one_of_the_release(race, release):
    def one_bin():
        print(file=release.stdin, flush=True)
        return [float(end) for end in release.stdout.readline().split()]

    with uproot.open(shared("jet_analysis") / "jets.root") as file:
        result, (low, high) = race(
            "ten bins of jets at two levels, twenty pairs of shifts, two workers",
            "one bin at one level in 0.1.0, one worker",
            lambda: whole_analysis(file),
            one_bin,
            target=2,
            rounds=3,
        )
    assert low < result.low[0, 2] < result.high[0, 2] < high


def test_fractions_against_cross_sections(race):
    with uproot.open(shared("jet_analysis") / "jets.root") as file:
        fractions, _ = race(
            "the same, normalised",
            "not normalised",
            lambda: whole_analysis(file, normalise=True),
            lambda: whole_analysis(file),
            rounds=2,
        )
    assert fractions.low[0].sum() < 1 < fractions.high[0].sum()
