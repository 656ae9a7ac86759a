"""The command line, and files as people save them."""

import json
import pickle

import numpy as np
import pytest
from helpers import unit_problem
from scipy.optimize import LinearConstraint

import fastsb
from fastsb.cli import execute
from fastsb.cli.tabular import read_table

K, Y, H = np.array([[2, 0.5], [1, 1500], [-0.25, 1]]), np.array([3.5, 40, 1]), np.array([1.0, -1])
REST = "--sigma 1 --constraints nonnegative --seed 0 --json"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("all.npz", K=K, y=Y, H=H, sigma=1.0)

    def run(command):
        code = execute(command.split())
        out, err = capsys.readouterr()
        return code, out, [line for line in err.splitlines() if "compiling" not in line]

    return run


def intervals_in(out):
    report = json.loads(out)
    assert 0 < report.pop("check")["pvalue"] <= 1
    return report


@pytest.mark.parametrize("name", fastsb.examples.EXAMPLES)
def test_an_example_prints_three_methods_beside_the_truth(run, name):
    example = fastsb.examples.load(name)
    code, out, err = run(f"example {name} --seed 3")
    assert (code, err) == (0, [])
    assert f"true value: {example.truth:.7g}" in out
    report = json.loads(run(f"example {name} --seed 3 --json --workers 1")[1])
    for method, line in zip(["adaosb", "osb", "ssb"], out.splitlines()[-3:], strict=True):
        result = fastsb.interval(
            example.problem, report["y"], example.h, level=0.68, method=method, rng=3
        )
        assert report["results"][method] == result.to_dict()
        assert line.split()[0] == method
        assert float(line.split()[2]) == pytest.approx(result.high, rel=1e-4, nan_ok=True)


@pytest.mark.parametrize(
    "sources",
    [
        "all.npz",
        "--K all.npz --y all.npz:y --h all.npz",
        "--K K.npy --y y.csv --h 1,-1",
        "all.npz --K K.CSV --y bins.csv:Count",
    ],
)
def test_files_give_what_the_library_gives(run, tmp_path, sources):
    np.save("K.npy", K)
    np.savetxt("K.CSV", K, delimiter=",")
    np.savetxt("y.csv", Y)
    (tmp_path / "bins.csv").write_text("energy,count\n10,3.5\n20,40\n30,1\n")
    code, out, _ = run(f"interval {sources} {REST}")
    assert (code, intervals_in(out)) == (0, fastsb.interval(unit_problem(K), Y, H, rng=0).to_dict())


def test_covariance_background_rows_and_several_functionals(run):
    cov = np.eye(3) + 0.5
    np.savez("more.npz", K=K, y=Y, h=np.eye(2), cov=cov, A=[[1, 1]], b=[2])
    out = run(
        "interval more.npz --background 0.5 --constraints nonnegative,decreasing "
        "--method osb --seed 0 --json"
    )[1]
    constraints = ["nonnegative", "decreasing", LinearConstraint([[1, 1]], ub=2)]
    problem = fastsb.Problem(
        K, noise=fastsb.Gaussian(cov=cov), constraints=constraints, background=0.5
    )
    assert (
        intervals_in(out) == fastsb.interval(problem, Y, np.eye(2), method="osb", rng=0).to_dict()
    )


@pytest.mark.parametrize(
    "text",
    [
        "a,b\n2,0.5\n1,1500\n-0.25,1\n",
        "\ufeff2,0.5\r\n1,1500\r\n-0.25,1",
        "\n2;0.5\n\n1;1500\n;\n-0.25;1\n\n",
        "sep=;\nbin 1;bin 2\n2;0,5\n1;1,5E+03\n-0,25;1\n",
        "Response, run 7\n\nfirst\tsecond\n2\t.5\n1\t1500\n\N{MINUS SIGN}0.25\t+1\n",
        "Response;\n2;0.5;\n1;1500;\n-0.25;1;\n",
        "# saved by numpy\n  2   0.5\n  1  1500\n-0.25 1\n",
        '"x, low","x, high"\n"2", "0.5"\n"1", "1500"\n"-0.25", "1"\n',
        '2,"0,5"\n1,1500\n"-0,25",1\n',
        ",0,1\n0,2,0.5\n1,1,1500\n2,-0.25,1\n",
        '"","V1","V2"\n"1",2,0.5\n"2",1,1500\n"3",-0.25,1\n',
        "bin,a,b\nlow,2,0.5\nmid,1,1500\nhigh,-0.25,1\n",
        "a,b,remarks\n2,0.5,checked\n1,1500,\n-0.25,1,see run 7\n",
        '"a" "b"\n"1" 2 0.5\n"2" 1 1500\n"3" -0.25 1\n',
        "2.0D+00,0.5 # first\n1,1.5d3 # second\n-0.25,1 # third\n",
        ",2,0.5\n,1,1500\n,-0.25,1\n",
    ],
)
def test_a_csv_as_people_save_it(tmp_path, text):
    (tmp_path / "K.csv").write_bytes(text.encode())
    np.testing.assert_array_equal(read_table(tmp_path / "K.csv").values, K)


def test_a_single_column_with_decimal_commas(run, tmp_path):
    (tmp_path / "y.csv").write_text("3,5\n40,0\n1,0\n")
    assert "--decimal comma" in run(f"interval all.npz --y y.csv {REST}")[2][0]
    assert run(f"interval all.npz --y y.csv --decimal comma {REST}") == run(
        f"interval all.npz {REST}"
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"2,0.5\n1,\n3,1\n", "line 2, column 2: the cell is empty"),
        (b"2,0.5\n1\n3,1\n", "line 2, column 2: the cell is empty"),
        (b"2,oops\n1,2\n3,1\n", "line 1, column 2: 'oops'"),
        (b"oops,2\n1,2\n3,1\n", "line 1, column 1: 'oops'"),
        (b"#N/A,2\n1,2\n3,1\n", "line 1, column 1: '#N/A'"),
        (b"2,1\n1,2\n3,1\nTotal,4\n", "line 4 is a row of totals"),
        (b"2;1,500\n1;2\n3;1\n", "may be a decimal mark or group thousands"),
        (b"2;1.500\n1;2,5\n3;1\n", "'1.500' is not a plain number"),
        (b"2,50%\n1,2\n3,1\n", "'50%' is not a plain number"),
        (b"2,nan\n1,2\n3,1\n", "K[0, 1] is nan"),
        (b"0,1\n2,1\n1,2\n", "may number the columns"),
        (b"5,7\n2,1\n1,2\n3,1\n", "one number for each of the 4 rows of K"),
        (b"1/3,2/3\n1,2\n3,1\n", "line 1, column 1: '1/3'"),
        (b"a,b\n", "no row of numbers"),
        (b"", "no row of numbers"),
        ("2,1\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_an_unclear_csv_is_refused_with_its_cause(run, tmp_path, content, message):
    (tmp_path / "K.csv").write_bytes(content)
    code, out, (error,) = run(f"interval all.npz --K K.csv {REST}")
    assert (code, out) == (1, "")
    assert message in error


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ('"count" "error"\n"1" 12 1.5\n"2" 9 1.2\n', [12, 9]),
        ("# count,error\n12,1.5\n9,1.2\n", [12, 9]),
        ("error,count,remarks\n1.5,12,\n1.2,9,\n", [12, 9]),
        ("count\n12,5\n9,25\n", "ambiguous"),
        ("count\n1,234\n2,345\n", "ambiguous"),
        ("bin centre count error\n5 12 1.5\n7 9 1.2\n", "ambiguous"),
        ("count;error\n1.234;35,1\n987;31,4\n", "'1.234' is not a plain number"),
    ],
)
def test_a_named_column_is_the_right_one_or_is_refused(tmp_path, text, outcome):
    (path := tmp_path / "bins.csv").write_text(text)
    if isinstance(outcome, str):
        with pytest.raises(ValueError, match=outcome):
            read_table(path, "count")
    else:
        assert read_table(path, "count").values.ravel().tolist() == outcome


class Trap:
    def __reduce__(self):
        return open, ("unpickled", "w")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("example four-d", "'four-d' is not one of"),
        ("example two-d --level 68", "for 68% write 0.68"),
        ("example two-d --workers 0", "--workers"),
        ("interval all.npz", "name the constraints"),
        ("interval all.npz --constraints none,convex", "contradicts"),
        ("interval --K all.npz --y all.npz --h 1,0 --constraints none", "--sigma"),
        (f"interval all.npz --A 1,1 {REST}", "both --A and --b"),
        (f"interval all.npz --y missing.csv {REST}", "missing.csv: No such file"),
        (f"interval all.npz --y all.npz:z {REST}", "no array is named 'z'"),
        (f"interval all.npz --h 1,2,3 {REST}", "h needs rows as long as"),
        (f"interval all.npz --y objects.npy {REST}", "not real numbers"),
        (f"interval all.npz --y pickle.npy {REST}", "pickle.npy"),
        (f"interval all.npz --y pickle.npz {REST}", "not a zip file"),
        (f"interval all.npz --K huge.npy {REST}", "past the limit"),
    ],
)
def test_errors_are_one_line_and_nothing_is_unpickled(run, tmp_path, command, message):
    np.save("objects.npy", np.array([Trap()]))
    for name in ("pickle.npy", "pickle.npz"):
        (tmp_path / name).write_bytes(pickle.dumps(Trap()))
    with open("huge.npy", "wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
        np.lib.format.write_array_header_1_0(file, header)
    code, out, (error,) = run(command)
    assert code != 0
    assert (out, error[:15]) == ("", "fastsb: error: ")
    assert message in error
    assert not (tmp_path / "unpickled").exists()


def test_a_poor_fit_is_a_warning_beside_the_result(run):
    code, out, (warning,) = run(f"interval all.npz --y -50,-50,-50 {REST}")
    assert (code, json.loads(out)["status"]) == (0, "poor_fit")
    assert warning.startswith("fastsb: warning: the data reject the model")


def test_the_progress_bar_goes_to_standard_error(run):
    _, out, err = run("example unfolding --level 0.99 --seed 0 --progress --json")
    assert json.loads(out)["seed"] == 0
    assert any("searching" in line and "%" in line for line in err)


def test_a_linear_method_takes_its_pilot(run):
    out = run(f"interval all.npz --method affine --pilot 1,1 {REST}")[1]
    expected = fastsb.interval(unit_problem(K), Y, H, method=fastsb.Affine([1, 1]), rng=0)
    assert intervals_in(out) == expected.to_dict()
    assert "needs --pilot" in run(f"interval all.npz --method po {REST}")[2][0]


def test_coverage_hunts_by_default(run, tmp_path):
    command = f"coverage --K 1,1 --x 3,4 --h 1,0 --methods osb --trials 50 {REST}"
    expected = fastsb.coverage_hunt(
        unit_problem([[1, 1]]), [3, 4], [1, 0], methods=["osb"], trials=50, rng=0
    )
    assert json.loads(run(f"{command} --out report")[1]) == expected.to_dict()
    assert (tmp_path / "report" / "table.txt").read_text() == f"{expected}\n"
    assert "exists already" in run(f"{command} --out report")[2][0]
    assert list(json.loads(run(f"{command} --no-hunt")[1])) == ["given"]
    code, _, (error,) = run(f"{command} --checkpoint missing/study.ckpt")
    assert code == 1
    assert "cannot write checkpoint" in error


def test_a_study_writes_its_table_and_figures(run, tmp_path):
    code, out, _ = run("study two-d --trials 4 --seed 0")
    assert (code, out) == (0, (tmp_path / "two-d-0.68" / "table.txt").read_text())
    figures = {path.stem for path in (tmp_path / "two-d-0.68").glob("*.pdf")}
    assert figures == {"coverage", "llr", "set", "chains"}
