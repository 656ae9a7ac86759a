"""The command line, and files as people save them."""

import inspect
import json
import pickle

import numpy as np
import pytest
from scipy.optimize import LinearConstraint

import fastsb
from fastsb.cli import execute
from fastsb.cli.gof import gof
from fastsb.common.files.arrays import read_array
from tests.helpers import run_python, unit_problem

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
    assert report.pop("readings")[0].startswith("Read K from ")
    return report


@pytest.mark.parametrize("name", ["two-d", "three-d", "unfolding"])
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
        "[[2, 0.5],\n [1, 1500],\n [-0.25, 1]]\n",
        "# low,high,a,b\n0,1,2,0.5\n1,2,1,1500\n2,4,-0.25,1\n",
        "a,b,Total\n2,0.5,2.5\n1,1500,1501\n-0.25,1,0.75\n",
        "| a | b |\n|---|---|\n| 2 | 0.5 |\n| 1 | 1500 |\n| -0.25 | 1 |\n",
        "      a     b\n0     2   0.5\n1     1  1500\n2 -0.25     1\n",
        "array([[2, 0.5],\n       [1, 1500],\n       [-0.25, 1]])\n",
        "{2, 0.5},\n{1, 1500},\n{-0.25, 1}\n",
        "date,a,b\n2024-01-05,2,0.5\n2024-01-06,1,1500\n2024-02-01,-0.25,1\n",
    ],
)
def test_a_csv_as_people_save_it(tmp_path, text):
    (tmp_path / "K.csv").write_bytes(text.encode())
    np.testing.assert_array_equal(read_array(f"{tmp_path}/K.csv", "K", None).values, K)


def test_a_single_column_with_decimal_commas(run, tmp_path):
    (tmp_path / "y.csv").write_text("3,5\n40,0\n1,0\n")
    assert "--decimal comma" in run(f"interval all.npz --y y.csv {REST}")[2][0]
    found = run(f"interval all.npz --y y.csv --decimal comma {REST}")[1]
    assert intervals_in(found) == intervals_in(run(f"interval all.npz {REST}")[1])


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
        (b'"1,800.5",1\n1,2\n3,1\n', "without grouping their thousands"),
        (b"2;1 800,5\n1;2\n3;1\n", "without grouping their thousands"),
        (b"2,50%\n1,2\n3,1\n", "'50%' is not a plain number"),
        (b"2,nan\n1,2\n3,1\n", "K[0, 1] is nan"),
        (b"0,1\n2,1\n1,2\n", "may number the columns"),
        (b"5,7\n2,1\n1,2\n3,1\n", "one number for each of the 4 rows of K"),
        (b"1/3,2/3\n1,2\n3,1\n", "line 1, column 1: '1/3'"),
        (b"a,b\n", "no row of numbers"),
        (b"", "no row of numbers"),
        (b"PK\x03\x04\x00\x00\x81\x8d", "not text"),
        (b"2.250;47\n880;30\n12;3\n", "may be a decimal mark or group thousands"),
        (b"2,0.5\n1,15\n3,1\n6,16.5\n", "the last row is the sum of the others"),
        (b"x2,x1\n2,1\n1,2\n3,1\n", "out of order"),
        (b"E,t1,t2\n10,2,1\n20,1,2\n30,3,1\n", "values: 'E', 't1', 't2'. Pick columns"),
        (b",a,b\n4-8,2,1\n2-4,1,2\n0-2,3,1\n", "may be in different orders"),
        (b",a,b\n2,2,1\n0,1,2\n1,3,1\n", "may be in different orders"),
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
        ("count;error\n1.234;35,1\n987;31,4\n", "'1.234' may be a decimal mark or group"),
    ],
)
def test_a_named_column_is_the_right_one_or_is_refused(tmp_path, text, outcome):
    (path := tmp_path / "bins.csv").write_text(text)
    if isinstance(outcome, str):
        with pytest.raises(ValueError, match=outcome):
            read_array(f"{path}:count", "y", None)
    else:
        assert read_array(f"{path}:count", "y", None).values.ravel().tolist() == outcome


def test_a_point_that_may_group_thousands_and_errors_that_are_not_absolute(run, tmp_path):
    (tmp_path / "y.csv").write_text("y;s;err (%)\n2.250;47;2\n880;30;3\n12;3;9\n")
    command = "interval all.npz --y y.csv:y --constraints none --method osb --json --sigma"
    assert "--decimal point" in run(f"{command} y.csv:s")[2][0]
    assert run(f"{command} y.csv:s --decimal point")[0] == 0
    assert "no absolute standard deviation" in run(f"{command} y.csv:3 --decimal point")[2][0]


def test_the_rows_of_y_and_of_K_must_be_in_one_order(run, tmp_path):
    (tmp_path / "K.csv").write_text("low,high,a,b\n0,2,2,0.5\n2,4,1,15\n4,8,0,1\n")
    (tmp_path / "y.csv").write_text("energy,n\n6,1\n3,40\n1,3\n")
    assert "different orders" in run(f"interval all.npz --K K.csv --y y.csv:n {REST}")[2][0]
    assert run(f"interval all.npz --K K.csv --y y.csv:n,skip=energy {REST}")[0] == 0


def test_each_command_says_how_it_read_each_file(run, tmp_path):
    (tmp_path / "K.csv").write_text("bin,a\x1b,b\n1,2,0.5\n2,1,15\n3,0,1\n")
    line = "Read K from K.csv: 3 x 2 numbers; numbers on lines 2 to 4; values: 'a\\x1b', 'b'; label"
    files = "--K K.csv --h 1,0 --sigma 1 --constraints none"
    assert run(f"interval {files} --y 1,2,3 --method osb")[1].startswith(line)
    study = f"coverage {files} --x 1,2 --methods osb --trials 3 --no-hunt"
    assert run(study)[1].startswith(line)
    _, out, err = run(f"{study} --json")
    assert (list(json.loads(out)), err[0][: len(line)]) == (["given"], line)
    assert run("gof K.csv:b --dist norm --max-order 1")[1].startswith("Read sample from K.csv:b")


SAMPLE = "".join(f"{x:.2f}\n" for x in np.random.default_rng(0).normal(91, 1, 40))


@pytest.mark.parametrize(
    "first",
    ["0", "1", "2018", "9O.5", "9O", "l2.5", "O.5", "about 90", "-", "n/a", "?"],
)
def test_a_sample_whose_first_line_may_be_a_header_or_a_typo_is_refused(run, tmp_path, first):
    (tmp_path / "m.csv").write_text(f"{first}\n{SAMPLE}")
    options = "--dist norm --parameters 91,1 --select none --json"
    code, _, (error,) = run(f"gof m.csv {options}")
    assert (code, "line 1" in error) == (1, True)
    assert json.loads(run(f"gof m.csv:lines=2.. {options}")[1])["size"] == 40


@pytest.mark.parametrize("first", ["mass", "m4l", "Mass [GeV]", "# mass", "Run 7 data\nmass", "x1"])
def test_a_sample_may_have_a_header(run, tmp_path, first):
    (tmp_path / "m.csv").write_text(f"{first}\n{SAMPLE}")
    report = run("gof m.csv --dist norm --parameters 91,1 --select none --json")[1]
    assert json.loads(report)["size"] == 40


@pytest.mark.parametrize("line", [2, 9, 42])
def test_a_missing_number_as_pandas_writes_it_is_not_dropped(tmp_path, line):
    lines = ["mass", *SAMPLE.split()]
    lines.insert(line - 1, '""')
    (path := tmp_path / "m.csv").write_text("\n".join(lines))
    with pytest.raises(ValueError, match=f"line {line}, column 1: the cell is empty"):
        read_array(str(path), "sample", None)
    path.write_text(f'Run 7\n""\nmass\n\n{SAMPLE}')
    assert read_array(str(path), "sample", None).values.size == 40
    path.write_text(f'mass\n""\n{SAMPLE}')
    assert read_array(f"{path}:lines=3..", "sample", None).values.size == 40


def test_a_figure_that_cannot_be_written_leaves_nothing_behind(run, tmp_path):
    resource = pytest.importorskip("resource")
    (tmp_path / "m.csv").write_text(SAMPLE)
    command = "gof m.csv --dist norm --parameters 91,1 --select none --plot"
    assert run(f"{command} first.png")[0] == 0
    before, limits = set(tmp_path.iterdir()), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))  # as a full disk would
    try:
        code, _, errors = run(f"{command} m.png")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (code, set(tmp_path.iterdir())) == (1, before)
    assert "too large" in errors[0]
    assert run(f"{command} m.png")[0] == 0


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
    assert any("to go" in line for line in err)


def test_one_command_compiles_every_kernel():
    code = """
import importlib, pkgutil, fastsb.cli, fastsb.kernels
fastsb.cli.execute(["compile"])
for found in pkgutil.walk_packages(fastsb.kernels.__path__, "fastsb.kernels."):
    for name, one in vars(importlib.import_module(found.name)).items():
        if hasattr(one, "signatures") and one.__qualname__ != name and one.__module__ == found.name:
            print(name, len(one.signatures))
"""
    said, *lines = run_python(code).splitlines()
    kinds = dict(line.split() for line in lines)
    assert (said, kinds["fit_batch"]) == ("All kernels are compiled.", "2")
    assert len(kinds) > 15
    assert "0" not in kinds.values()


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


@pytest.mark.slow
def test_a_study_writes_its_table_and_figures(run, tmp_path):
    code, out, _ = run("study two-d --trials 4 --seed 0")
    assert (code, out) == (0, (tmp_path / "two-d-0.68" / "table.txt").read_text())
    figures = {path.stem for path in (tmp_path / "two-d-0.68").glob("*.pdf")}
    assert figures == {"coverage", "llr", "set", "chains"}


def test_half_of_a_number_with_a_decimal_comma_is_no_column(run, tmp_path):
    (tmp_path / "m.csv").write_text(SAMPLE.replace(".", ","))
    assert "--decimal comma" in run("gof m.csv:1 --dist norm --parameters 91,1")[2][0]


def test_help_loads_no_companion_package():
    code = """
import contextlib, io, sys
from fastsb.cli import execute, fastsb
for command in [[], *([name] for name in fastsb.commands)]:
    with contextlib.redirect_stdout(io.StringIO()) as out:
        assert execute([*command, "--help"]) == 0
    assert out.getvalue().startswith(" ".join(["Usage: fastsb", *command]))
companions = {f"fastsb.{name}" for name in ("gof", "sps", "folding", "hep", "plot")}
print(*sorted(fastsb.commands), (companions | {"scipy.stats", "matplotlib"}) & set(sys.modules))
import fastsb.hep
print("matplotlib" in sys.modules)
"""
    commands = "compile coverage curve example gof interval region reuse sensitivity show "
    commands += "smoothness study test unfold"
    assert run_python(code) == f"{commands} set()\nFalse\n"


def test_the_version(run):
    assert run("--version")[:2] == (0, f"fastsb, version {fastsb.__version__}\n")


def test_the_defaults_of_gof_are_those_of_the_library():
    options = {option.name: option.default for option in gof.params}
    parameters = inspect.signature(fastsb.gof.smooth_test).parameters
    for name in ("select", "draws", "level"):
        assert options[name] == parameters[name].default
