"""Limits and several levels of an unfolding, in each of its outputs."""

import csv
import tarfile

import numpy as np
import pytest
import uproot
import yaml

from fastsb import hep

GIVEN = [900, 350], [[800, 100], [200, 400]]
OPTIONS = {"truth_axis": 1, "method": "osb", "alternative": "less", "simultaneous": True, "rng": 0}


@pytest.fixture(scope="module")
def limits():
    return hep.unfold(*GIVEN, level=[0.9, 0.95], **OPTIONS)


def test_each_level_is_as_it_would_be_alone(limits):
    alone = hep.unfold(*GIVEN, level=0.95, **OPTIONS)
    assert limits.by_level()[1].to_dict() == alone.to_dict()
    assert limits.low.tolist() == [[0, 0], [0, 0]]
    assert "levels 0.9, 0.95, simultaneous, upper limits" in str(limits)


def test_every_file_has_every_level(limits, tmp_path):
    for suffix in (".csv", ".root", ".tar.gz"):
        hep.write(limits, tmp_path / f"out{suffix}")
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [float(row["high"]) for row in rows] == pytest.approx(limits.high.ravel(), rel=1e-4)
    assert [row["level"] for row in rows] == ["0.9", "0.9", "0.95", "0.95"]
    with uproot.open(tmp_path / "out.root") as file:
        assert np.array_equal([file[f"high_{i}"].values() for i in (0, 1)], limits.high)
    with tarfile.open(tmp_path / "out.tar.gz") as archive:
        table = yaml.safe_load(archive.extractfile("unfolded_intervals.yaml"))
    upper = table["dependent_variables"][4]
    assert [one["value"] for one in upper["qualifiers"][:2]] == [0.95, "simultaneous, upper limits"]
    assert [one["value"] for one in upper["values"]] == pytest.approx(limits.high[1], rel=1e-4)
