"""Studies that are stopped, in every way, and resumed."""

import errno
import json
import os
import shutil
import subprocess
import sys
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import QuantileRegressor

import fastsb
from fastsb.studies import checkpoint
from fastsb.studies.trials import Plan
from tests.helpers import run_python, unit_problem
from tests.studies.released import STUDIES

STUDY = {
    "problem": unit_problem([[1, 0, 0], [0, 1, 0]]),
    "x": [0, 1, 2],
    "h": [[1, -1, 0], [0, 0, 1]],
    "methods": ["osb", "ssb", "oracle"],
    "trials": 30,
    "level": 0.68,
    "rng": 0,
}
PROGRAM = """
import fastsb
e = fastsb.examples.three_d()
def study(**options):
    return fastsb.coverage(e.problem, e.x, e.h, level=0.68, rng=0, **options).to_json()
"""


def study(path, **changes):
    return fastsb.coverage(**STUDY | changes, checkpoint=path).to_json()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "study.ckpt"


@pytest.fixture
def trials_run(monkeypatch):
    numbers, original = [], Plan.run
    monkeypatch.setattr(
        Plan, "run", lambda plan, n, pool: numbers.extend(n) or original(plan, n, pool)
    )
    return numbers


def test_resuming_extending_and_shortening(path, trials_run):
    expected = study(None), study(None, trials=10)
    trials_run.clear()
    assert study(path, trials=10) == expected[1]
    assert study(path, rng=None) == study(path) == expected[0]
    assert study(path, trials=10) == expected[1]
    assert trials_run == list(range(30))


def test_a_file_cut_at_any_byte_loses_only_what_was_cut(path, trials_run):
    cheap = {"methods": ["ssb"], "trials": 4}
    expected, whole = study(path, **cheap), path.read_bytes()
    line_ends = [i for i, byte in enumerate(whole) if byte == ord("\n")]
    for size in sorted({*range(0, len(whole), 23), *line_ends, *np.add(line_ends, 1)}):
        path.write_bytes(whole[:size])
        trials_run.clear()
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            assert study(path, **cheap) == expected
        assert len(trials_run) == sum(end > size for end in line_ends[1:])
        mid_line = size and size not in line_ends and size - 1 not in line_ends
        assert ["cut short" in str(warning.message) for warning in said] == [True] * bool(mid_line)
        assert path.read_bytes() == whole


def test_lines_that_another_study_appends_never_count(path):
    expected = study(None)
    study(other := path.with_name("other"), rng=1)
    study(path, trials=2)
    path.write_bytes(path.read_bytes() + other.read_bytes().partition(b"\n")[2])
    with pytest.warns(fastsb.CheckpointWarning, match="2 trials are intact"):
        assert study(path) == expected


def test_a_changed_digit_is_noticed(path, trials_run):
    expected = study(path)
    path.write_bytes(path.read_bytes().replace(b'"trial": 7,', b'"trial": 8,'))
    with pytest.warns(fastsb.CheckpointWarning, match="29 trials are intact"):
        assert study(path) == expected
    assert trials_run[30:] == [7]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"rng": 1}, "seed"),
        ({"level": 0.9}, "level"),
        ({"x": [0, 1, 3]}, "truth"),
        ({"h": [1, -1, 0]}, "functional"),
        ({"methods": ["osb", "ssb"]}, "methods"),
        ({"methods": {"osb": "ssb", "ssb": "osb", "oracle": "oracle"}}, "methods"),
        ({"problem": unit_problem([[1, 0, 0], [0, 2, 0]])}, "problem"),
        ({"problem": unit_problem([[1, 0, 0], [0, 1, 0]], "increasing")}, "problem"),
    ],
)
def test_another_studys_checkpoint_is_refused_and_kept(path, change, named):
    study(path, trials=2)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=f"differs in its {named}"):
        study(path, **change)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "method",
    [
        lambda v: fastsb.PO([v, 1, 1]),
        lambda v: fastsb.AdaOSB(draws=100 * v),
        lambda v: fastsb.AdaOSB(
            calibration="uniform", samples=20, regressor=QuantileRegressor(alpha=v)
        ),
    ],
)
def test_a_methods_options_are_part_of_the_study(path, method):
    assert study(path, methods=[method(1)], trials=1) == study(path, methods=[method(1)], trials=1)
    with pytest.raises(ValueError, match="differs in its methods"):
        study(path, methods=[method(2)])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"my notes", "not a fastsb checkpoint"),
        (b"1234", "not a fastsb checkpoint"),
        (b"1,2\n3,4\n", "not a fastsb checkpoint"),
        (checkpoint._encode({"format": checkpoint.FORMAT, "version": 99}), "version 99: upgrade"),
    ],
)
def test_other_files_are_refused_and_kept(path, content, message):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=message):
        study(path)
    assert path.read_bytes() == content


def test_a_checkpoint_of_format_version_1_opens_whole(path, trials_run):
    shutil.copy(Path(__file__).parents[1] / "checkpoint-v1.txt", path)
    methods = ["adaosb", "osb", "ssb", "oracle", fastsb.Affine([1, 1, 1])]
    stored = fastsb.coverage(**STUDY | {"trials": 3, "methods": methods}, checkpoint=path)
    assert not trials_run
    np.testing.assert_allclose(stored["osb"].high, fastsb.coverage(**STUDY)["osb"].high[:3])


@pytest.mark.filterwarnings("ignore::fastsb.UnboundedWarning")
@pytest.mark.parametrize("name", STUDIES)
def test_a_checkpoint_of_the_release_opens_whole(path, trials_run, name):
    stored = (Path(__file__).with_name("stored") / f"{name}.txt").read_bytes()
    path.write_bytes(stored)
    opened = STUDIES[name](path)
    assert not trials_run
    assert path.read_bytes() == stored
    for entry in (json.loads(line[9:]) for line in stored.splitlines()[1:]):
        for method, (_, high, *_) in entry["results"].items():
            found = np.ravel(opened[method].high[entry["trial"]])
            np.testing.assert_array_equal(found, np.array(high, float))


def test_a_new_option_leaves_stored_checkpoints_valid():
    @dataclass(frozen=True, kw_only=True)
    class Later(fastsb.AdaOSB):
        patience: int = 3

    assert Later(draws=500).settings() == fastsb.AdaOSB(draws=500).settings()
    assert Later(draws=500, patience=4).settings() != Later(draws=500).settings()


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_study_that_is_killed_again_and_again(path):
    call = "study(methods=['adaosb', 'osb'], trials=40, checkpoint={!r})"
    expected, stored = run_python(f"{PROGRAM}print({call.format(None)})"), 0
    for pause in (0.0, 0.013, 0.11):
        with subprocess.Popen([sys.executable, "-c", PROGRAM + call.format(str(path))]) as process:
            while not path.exists() or path.read_bytes().count(b"\n") <= stored + 2:
                assert process.poll() is None
                time.sleep(0.01)
            time.sleep(pause)
            process.kill()
        stored = path.read_bytes().count(b"\n")
    assert stored < 41
    assert run_python(f"{PROGRAM}print({call.format(str(path))})") == expected
    assert path.read_bytes().count(b"\n") == 41  # no stored trial was run twice


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on file sizes")
@pytest.mark.parametrize("room", [100, 30_000])
def test_a_full_disk(path, room):
    # The limit cuts a write short and then fails it, as a full disk does.
    code = f"""{PROGRAM}
import resource, warnings
options = dict(methods=["osb"], trials=1000)
expected = study(**options)
limits = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, limits[1]))
try:
    study(**options, checkpoint={str(path)!r})
except OSError as error:
    print(error)
resource.setrlimit(resource.RLIMIT_FSIZE, limits)
with warnings.catch_warnings(record=True) as said:
    print(study(**options, checkpoint={str(path)!r}) == expected, *(w.message for w in said))
"""
    error, resumed = run_python(code).splitlines()
    assert f"cannot write checkpoint {path}: {os.strerror(errno.EFBIG)}" in error
    assert resumed.startswith("True")
    assert ("trials are intact" in resumed) == (room > 100)
    assert [file.name for file in path.parent.iterdir()] == [path.name]


def test_a_hunt_resumes_too(path, trials_run):
    options = STUDY | {"h": [1, -1, 0], "methods": ["osb"], "rng": None, "checkpoint": path}
    first = fastsb.coverage_hunt(**options).to_json()
    trials_run.clear()
    assert fastsb.coverage_hunt(**options).to_json() == first
    assert not trials_run
    assert path.with_name("study.ckpt.low-peak").exists()


def test_a_peak_that_has_moved_gets_a_file_of_its_own(path):
    example = fastsb.examples.three_d()
    options = {"methods": ["osb"], "trials": 3, "level": 0.68, "rng": 0}
    former = path.with_name(f"{path.name}.low-peak")
    fastsb.coverage(example.problem, [0, 0, 2], example.h, checkpoint=former, **options)
    stored, arguments = former.read_bytes(), (example.problem, example.x, example.h)
    with pytest.warns(fastsb.CheckpointWarning, match="no longer chooses"):
        studies = fastsb.coverage_hunt(*arguments, checkpoint=path, **options)
    files = set(path.parent.iterdir())
    with warnings.catch_warnings(action="error"):
        again = fastsb.coverage_hunt(*arguments, checkpoint=path, **options)
    assert again.to_json() == studies.to_json()
    assert (former.read_bytes(), set(path.parent.iterdir())) == (stored, files)
