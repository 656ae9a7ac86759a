"""`fastsb unfold`: what it reads and what it writes."""

import csv
import json
import tarfile
from itertools import pairwise
from pathlib import Path

import hist
import numpy as np
import pytest
import uproot
import yaml
from hepdata_validator.full_submission_validator import FullSubmissionValidator

from fastsb import hep
from fastsb.cli import execute
from tests.helpers import ends
from tests.hep.histograms import COUNTS, EDGES, TRUTH, Y, filled

LABEL = '=HYPERLINK("x") <b>$\\nonsense{$: #1\x1b[2J'


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with uproot.recreate("in.root") as file:
        file["dir/y"], file["R"], file["T"] = filled(Y), filled(COUNTS), filled(TRUTH)
    np.savez("in.npz", y=Y, R=COUNTS, R_edges_1=EDGES, T=TRUTH)
    np.savetxt("R.csv", COUNTS, delimiter=",")
    np.savetxt(
        "edged.csv", np.c_[EDGES[:-1], EDGES[1:], COUNTS], header="low high a b c", comments=""
    )
    Path("y.csv").write_text("low,high,count,error\n0,1,380,19.5\n1,2,420,20.5\n2,4,260,16.1\n")
    Path("T.csv").write_text("Generated\n\nX Min;X Max;Events\n0;1;1000\n1;2;1000\n2;4;800\n")
    bins = [{"low": a, "high": b} for a, b in pairwise(EDGES)]
    errors = [{"asymerror": {"minus": -20.5, "plus": 19.7}}]
    write_table(
        "y.yaml",
        [bins],
        [{"value": v, "errors": errors} for v in Y.tolist()[:2]]
        + [{"value": "2.6e2", "errors": [{"symerror": "6.2%"}]}],
    )
    cells = [(i, j) for j in (2, 0, 1) for i in range(3)]
    axes = [[bins[cell[axis]] for cell in cells] for axis in (0, 1)]
    write_table("R.yaml", axes, [{"value": float(COUNTS[cell])} for cell in cells])


def write_table(name, axes, values):
    independent = [{"header": {"name": "E", "units": "GeV"}, "values": axis} for axis in axes]
    dependent = [{"header": {"name": "Events"}, "values": values}]
    table = {"independent_variables": independent, "dependent_variables": dependent}
    Path(name).write_text(yaml.safe_dump(table))


def unfold(capsys, arguments):
    code = execute(f"unfold --truth-axis 1 --method osb --json {arguments}".split())
    out, err = capsys.readouterr()
    return json.loads(out) if code == 0 else err


@pytest.mark.parametrize(
    "sources",
    [
        "--data in.root:dir/y --response in.root:R --truth in.root:T",
        "--data in.npz:y --response in.npz:R --truth in.npz:T",
        "--data y.csv --response R.csv --truth T.csv",
        "--data y.csv --response edged.csv --truth T.csv",
        "--data y.csv:count --response R.yaml --truth 1000,1000,800",
        "--data y.yaml:events --response R.yaml:0 --truth T.csv",
    ],
)
def test_every_format_gives_the_same_answer(capsys, sources):
    found = unfold(capsys, f"{sources} --bins 0,2,4")
    expected = hep.unfold(Y, COUNTS, truth_axis=1, truth=TRUTH, bins=[0, 2, 3], method="osb")
    np.testing.assert_allclose(np.transpose([found["low"], found["high"]]), ends(expected))
    assert (found["noise"], found["edges"]) == ("poisson", [0, 2, 4])


def test_errors_that_are_not_poissons_are_used(capsys):
    Path("errors.csv").write_text("count,count_err\n4,3.8\n9,4.8\n1,2.8\n")
    found = unfold(capsys, "--data errors.csv --response R.csv")
    expected = hep.unfold(
        [4, 9, 1], COUNTS, truth_axis=1, cov=np.diag([3.8, 4.8, 2.8]) ** 2, method="osb"
    )
    np.testing.assert_allclose(found["high"], expected.high)


def test_the_error_from_the_shape_can_be_turned_off(capsys):
    found = unfold(capsys, "--data y.csv --response R.csv --no-shape-error")
    expected = hep.unfold(Y, COUNTS, truth_axis=1, method="osb", shape_error=False)
    np.testing.assert_allclose(found["high"], expected.high)
    assert found["high"] != unfold(capsys, "--data y.csv --response R.csv")["high"]


def test_uncertainties_from_files(capsys):
    np.savetxt("up.csv", COUNTS + 9, delimiter=",")
    found = unfold(
        capsys,
        "--data y.csv --response R.csv --response-variances R.csv --shift up=up.csv "
        "--background a=9,8,7 --background-error a=10%",
    )
    options = {"backgrounds": {"a": [9, 8, 7]}, "background_errors": 0.1, "method": "osb"}
    expected = hep.unfold(Y, filled(COUNTS), truth_axis=1, shifts={"up": COUNTS + 9}, **options)
    np.testing.assert_allclose(found["high"], expected.high)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("in.root:absent", "no histogram 'absent'. The file holds dir, dir/y, R, T"),
        ("in.root", "name a histogram"),
        ("in.root:dir", "inside that directory"),
        ("absent.root:y", "No such file"),
        ("cut.root:y", "uproot cannot read it"),
        ("y.yaml:3", "There are 0: Events"),
        ("list.yaml", "not a HEPData table"),
        ("parts.yaml", "variances of data are unknown"),
        ("gap.csv", "a bin ends at 1, but the next starts at 1.5"),
        ("syst.yaml", "variances of data are unknown"),
        ("grouped.csv", "is not a plain number"),
        ("points.csv", "may be a decimal mark or group thousands"),
        ("blank.csv", "line 2, column 2: the cell is empty"),
        ("low.csv", "unclear what column 1, 'low', holds"),
        ("two.csv", "unclear what column 1, 'mc', holds"),
    ],
)
def test_bad_files_are_named(capsys, data, message):
    Path("cut.root").write_bytes(Path("in.root").read_bytes()[:300])
    Path("list.yaml").write_text("- 1\n")
    write_table("parts.yaml", [], [{"value": 9, "errors": [{"symerror": 3}, {"symerror": 1}]}] * 3)
    write_table("syst.yaml", [], [{"value": 9, "errors": [{"symerror": 1, "label": "Syst"}]}] * 3)
    Path("grouped.csv").write_text("energy;count\n1;12\xa0000\n2;5\xa0000\n3;1\xa0100\n")
    Path("points.csv").write_text("count\n1.380\n420\n260\n")
    Path("blank.csv").write_text("pt;count\n1;\n2;\n3;\n")
    Path("low.csv").write_text("low,count\n0,5\n1,6\n3,7\n")
    Path("gap.csv").write_text("low,high,n\n0,1,5\n1.5,2,6\n2,4,7\n")
    Path("two.csv").write_text("mc,data\n4,5\n5,6\n6,7\n")
    assert message in unfold(capsys, f"--data {data} --response R.csv")


def test_no_file_is_overwritten_unasked_and_no_input_ever(capsys):
    command = "--data y.csv --response R.csv --out"
    assert "exists already" in unfold(capsys, f"{command} T.csv")
    assert "is an input" in unfold(capsys, f"{command} y.csv --overwrite")
    Path("edges.csv").write_text("0\n1\n3\n")
    assert "is an input" in unfold(capsys, f"{command} edges.csv --bins edges.csv --overwrite")
    assert "must end in" in unfold(capsys, f"{command} out.xls")
    assert Path("T.csv").read_text().startswith("Generated")
    unfold(capsys, f"{command} T.csv --overwrite")
    assert Path("T.csv").read_text().startswith("true bin from")


@pytest.fixture
def result():
    response = hep.Histogram(COUNTS * [1, 0, 1], [EDGES, EDGES], labels=["", LABEL])
    options = {"backgrounds": {LABEL: [1, 1, 1]}, "bins": [0, 1, 2, 4, np.inf], "method": "osb"}
    return hep.unfold([350, 125, 225], response, truth_axis=1, **options)


def rounded_outward(low, high, result):
    assert np.isinf(high).tolist() == [False, True, False, True]
    assert np.all(low <= result.low)
    assert np.all(high >= result.high)
    np.testing.assert_allclose([low, high], [result.low, result.high], rtol=1e-4)


def test_the_hepdata_submission_is_valid(result):
    before = set(Path().iterdir())
    hep.write(result, "record.tar.gz")
    assert set(Path().iterdir()) - before == {Path("record.tar.gz")}
    validator = FullSubmissionValidator()
    assert validator.validate(archive="record.tar.gz"), [
        m.message for ms in validator.get_messages().values() for m in ms
    ]
    with tarfile.open("record.tar.gz") as archive:
        table = yaml.safe_load(archive.extractfile("unfolded_intervals.yaml"))
    assert table["independent_variables"][0]["header"]["name"] == LABEL
    columns = [
        [float(v["value"]) for v in one["values"]] for one in table["dependent_variables"][:2]
    ]
    rounded_outward(*np.array(columns), result)


def test_root_csv_json_and_figures(result):
    for suffix in ("root", "csv", "json", "png", "svg"):
        hep.write(result, f"out.{suffix}")
    with uproot.open("out.root") as file:
        np.testing.assert_array_equal([file["low"].values(), file["high"].values()], ends(result).T)
        assert file["low"].axis().member("fTitle") == LABEL
        assert json.loads(file["result"]) == json.loads(Path("out.json").read_text())
    with open("out.csv", newline="") as file:
        header, *rows = csv.reader(file)
    assert header[0] == f"'{LABEL} from"
    rounded_outward(*np.array([row[2:4] for row in rows], float).T, result)
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")


def test_labels_stay_text_on_the_screen(result):
    assert "\x1b" not in repr(result)
    assert "<b>" not in result._repr_html_()


def test_two_dimensions_are_written_bin_for_bin():
    axes = [hist.axis.Regular(n, 0, n) for n in (2, 3)]
    data = hist.Hist(*axes, data=100.0 * np.arange(1, 7).reshape(2, 3))
    result = hep.unfold(data, np.eye(6).reshape(2, 3, 2, 3), truth_axis=1, method="osb")
    for name in ("out.root", "out.csv", "out.tar.gz", "out.pdf"):
        hep.write(result, name)
    with uproot.open("out.root") as file:
        np.testing.assert_allclose(
            file["low"].values(), data.values() - 2 * data.values() ** 0.5, rtol=0.03
        )
    assert Path("out.csv").read_text().splitlines()[2].startswith("0.0,1.0,1.0,2.0,173.")
    assert FullSubmissionValidator().validate(archive="out.tar.gz")
