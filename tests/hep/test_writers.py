"""`hep.write`, where the bins have no ends or several axes."""

import csv
import tarfile

import numpy as np
import pytest
import uproot
import yaml
from hepdata_validator.full_submission_validator import FullSubmissionValidator

from fastsb import hep
from tests.hep.histograms import CONTENTS, COUNTS, TWO_AXES, Y, filled


def table_in(path):
    assert FullSubmissionValidator().validate(archive=str(path))
    with tarfile.open(path) as archive:
        return yaml.safe_load(archive.extractfile("unfolded_intervals.yaml"))


@pytest.mark.parametrize(
    ("bins", "names", "as_text"),
    [
        ([-np.inf, np.inf], ["[-inf, inf)"], True),
        ([-np.inf, 2, np.inf], ["[-inf, 2)", "[2, inf)"], True),
        ([2, np.inf], ["[2, inf)"], True),
        ([0, 2, np.inf], ["[0, 2)", "[2, inf)"], False),
    ],
)
def test_infinite_edges(tmp_path, bins, names, as_text):
    cells = np.pad(COUNTS, 1)
    cells[1, 0] = cells[3, 4] = 50
    result = hep.unfold(Y, filled(cells, flow=True), truth_axis=1, bins=bins, method="osb")
    hep.write(result, tmp_path / "out.tar.gz")
    values = table_in(tmp_path / "out.tar.gz")["independent_variables"][0]["values"]
    ranges = [{"low": 0, "high": 2}, {"low": 2, "high": np.inf}]
    assert values == ([{"value": name} for name in names] if as_text else ranges)

    hep.write(result, tmp_path / "out.root")
    with uproot.open(tmp_path / "out.root") as file:
        assert np.isfinite(file["high"].axis().edges()).all()
        assert file["high"].axis().labels() == names
        np.testing.assert_array_equal(file["high"].values(), result.high)


def test_rows_are_in_the_order_of_the_result(tmp_path):
    result = hep.unfold(1000 * CONTENTS, **TWO_AXES)
    for name in ("out.csv", "out.tar.gz"):
        hep.write(result, tmp_path / name)
    with (tmp_path / "out.csv").open(newline="") as file:
        in_csv = [float(row["low"]) for row in csv.DictReader(file)]
    lower = table_in(tmp_path / "out.tar.gz")["dependent_variables"][0]["values"]
    for written in (in_csv, [one["value"] for one in lower]):
        np.testing.assert_allclose(written, result.intervals.low, rtol=1e-3)
