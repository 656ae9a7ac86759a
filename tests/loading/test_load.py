"""Saved files. Those in `stored` must open in every later version, and are never rewritten."""

import json
import pickle
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from scipy.optimize import Bounds, LinearConstraint

import fastsb
from fastsb.common.storage import checksum
from tests.helpers import new_axes, unit_problem

STORED = Path(__file__).with_name("stored")
Y = [30, 20, 9]


def failing(problem, y, h, *, level, rng):
    return (0, np.inf) if y[0] > 10 else 1 / 0


@cache
def results():
    rows = LinearConstraint(scipy.sparse.csr_array([[1, -1]]), lb=0)
    problem = fastsb.Problem(
        [[1, 0.2], [0.3, 1], [0, 0.1]],
        noise=fastsb.Poisson(),
        constraints=["nonnegative", Bounds(0, [np.inf, 90]), rows],
        background=2,
        nuisances={"size": fastsb.Nuisance([5, 5, 5], value=1, sigma=0.2, bounds=(0, None))},
    )
    sums = unit_problem([[1, 1]]), [5, 5]
    histograms = {"response": [[800, 100], [200, 400]], "truth_axis": 1, "method": "osb", "rng": 0}
    physical = {"constraints": fastsb.Smooth(step=3), "luminosity": (2, 0.02, "1/fb")}
    fractions = fastsb.hep.unfold([900, 350], normalise=True, **physical, **histograms)
    return {
        "fractions": fractions,
        "breakdown": fractions.breakdown(),
        "sensitivity": fastsb.hep.sensitivity(fractions, step=[2, 4]),
        "problem": problem,
        "interval": fastsb.interval(problem, Y, [1, 0], level=0.68, rng=0),
        "limits": fastsb.interval(
            problem, Y, np.eye(2), level=[0.9, 0.95], alternative="greater", method="osb", rng=0
        ),
        "empty": fastsb.interval(
            unit_problem([[1], [1]]), [0, 3], [1], level=0.68, method="ssb", rng=0
        ),
        "test": fastsb.hypothesis_test(problem, Y, np.eye(2), [20, 15], rng=0),
        "curve": fastsb.confidence_curve(problem, Y, [1, 0], [-1, 10, 20], method="osb", rng=0),
        "study": fastsb.coverage(*sums, np.eye(2), methods=["osb", "ssb"], trials=6, rng=0),
        "studies": fastsb.coverage_hunt(*sums, [1, 0], methods=["osb", failing], trials=6, rng=0),
        "unfolding": fastsb.hep.unfold([900, 350], level=[0.68, 0.95], **histograms),
        "closure": fastsb.hep.closure(trials=4, **histograms),
    }


NAMES = ["interval", "limits", "empty", "test", "curve", "study", "studies", "unfolding", "closure"]
NAMES += ["fractions", "breakdown", "sensitivity"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.json"


def reloaded(name, path):
    results()[name].save(path)
    return fastsb.load(path)


@pytest.mark.parametrize("name", NAMES)
def test_a_loaded_result_is_the_original(name, path):
    original, loaded = results()[name], reloaded(name, path)
    assert type(loaded) is type(original)
    assert (str(loaded), loaded._repr_html_()) == (str(original), original._repr_html_())
    assert loaded.to_json() == original.to_json()
    assert loaded.to_frame().equals(original.to_frame())
    json.loads(path.read_text(), parse_constant=pytest.fail)


@pytest.mark.parametrize(
    ("name", "draw"),
    [
        ("limits", "spectrum"),
        ("curve", "confidence_curve"),
        ("studies", "coverage"),
        ("study", "lengths"),
        ("unfolding", "unfolded"),
    ],
)
def test_it_plots_as_the_original_does(name, draw, path):
    def pixels(result):
        figure = getattr(fastsb.plot, draw)(result, ax=new_axes()).figure
        figure.savefig(image := path.with_suffix(".raw"), dpi=30)
        return image.read_bytes()

    assert pixels(reloaded(name, path)) == pixels(results()[name])


def test_a_loaded_problem_gives_the_same_intervals(path):
    found = fastsb.interval(reloaded("problem", path), Y, [1, 0], level=0.68, rng=0)
    assert found.to_json() == results()["interval"].to_json()


def test_an_unfolding_keeps_its_problem(path):
    loaded = reloaded("unfolding", path)
    again = fastsb.interval(loaded.problem, loaded.y, loaded.H, level=loaded.level, method="osb")
    assert again.high == pytest.approx(loaded.high, rel=1e-9)


def test_a_frame_has_a_row_for_each_figure():
    limits, study = results()["limits"], results()["study"]
    frame = limits.to_frame()
    assert frame[["level", "h"]].values.tolist() == [[0.9, 0], [0.9, 1], [0.95, 0], [0.95, 1]]
    assert frame["low"].tolist() == limits.low.ravel().tolist()
    lengths = study.to_frame().set_index(["method", "h"])["mean_length"]
    assert lengths["ssb"].tolist() == study["ssb"].mean_length.tolist()


def holds(found, stored):
    if isinstance(stored, dict):
        return all(holds(found[key], value) for key, value in stored.items())
    return found == stored


@pytest.mark.parametrize("stored", sorted(STORED.glob("v*.json")), ids=lambda path: path.stem)
def test_a_file_of_any_format_version_opens_whole(stored, path):
    fastsb.load(stored).save(path)
    assert holds(*(json.loads(one.read_text())["content"] for one in (path, stored)))


def test_an_unfolding_of_version_1_can_be_tested_drawn_and_submitted(tmp_path):
    loaded = fastsb.load(STORED / "v1-unfolding.json")
    assert loaded.test(loaded.intervals.fit[:2], method="osb").pvalue == 1
    for name in ("out.tar.gz", "out.png", "out.csv"):
        fastsb.hep.write(loaded, tmp_path / name)


@pytest.mark.parametrize("stored", sorted(STORED.glob("0.1.0-*.json")), ids=lambda path: path.stem)
def test_the_json_of_the_release_opens_whole(stored, path):
    loaded = fastsb.load(stored)
    assert holds(json.loads(loaded.to_json()), json.loads(stored.read_text()))
    loaded.save(path)
    assert str(fastsb.load(path)) == str(loaded)


@pytest.mark.parametrize("name", ["interval", "limits", "empty", "study", "studies", "unfolding"])
def test_so_does_todays_plain_json(name, path):
    path.write_text(results()[name].to_json())
    assert str(fastsb.load(path)) == str(results()[name])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_another_program_has_laid_out_anew_opens(encoding, path):
    original = reloaded("interval", path)
    path.write_text(json.dumps(json.loads(path.read_text()), indent=2, sort_keys=True), encoding)
    assert fastsb.load(path).to_json() == original.to_json()


def forged(text):
    whole = json.loads(text.replace('"IntervalResult"', '"Popen"'))
    return json.dumps(whole | {"sha256": checksum(whole["content"])})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text[: len(text) // 2], "cut short or damaged"),
        (lambda text: text.replace("0.68", "0.69"), "has changed since it was saved"),
        (lambda text: text.replace('"version": 3', '"version": 4'), "upgrade fastsb"),
        (lambda text: text.replace("sha256", "sum"), "'sha256' is missing"),
        (lambda text: text.replace('"version": 3', '"version": "3"'), "no format has"),
        (lambda text: json.dumps(results()["interval"].to_dict() | {"low": None}), "is missing"),
        (forged, "names the class 'Popen'"),
        (lambda text: "", "is empty"),
        (lambda text: "1,2\n3,4\n", "not JSON"),
        (lambda text: pickle.dumps([1, 2]), "not JSON"),
        (lambda text: "[" * 100_000, "not JSON"),
        (lambda text: '{"name": "other"}', "holds no problem or result"),
        (lambda text: (STORED.parents[1] / "checkpoint-v1.txt").read_text(), "is a checkpoint"),
        (
            lambda text: results()["limits"].to_json().replace('"low": [', '"low": [[1, 2], '),
            "same shape",
        ),
        (
            lambda text: results()["study"].to_json().replace('"truth": [5', '"truth": [50'),
            "its coverage",
        ),
    ],
)
def test_a_damaged_or_foreign_file_is_refused_with_the_cause(change, cause, path):
    results()["interval"].save(path)
    content = change(path.read_text())
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(ValueError, match=cause):
        fastsb.load(path)


def test_a_file_is_replaced_only_on_request_and_only_by_a_whole_one(path, monkeypatch):
    results()["interval"].save(path)
    with pytest.raises(FileExistsError):
        results()["test"].save(path)
    results()["test"].save(path, overwrite=True)
    monkeypatch.setattr("os.fsync", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        results()["curve"].save(path, overwrite=True)
    assert isinstance(fastsb.load(path), fastsb.HypothesisTest)
    assert list(path.parent.iterdir()) == [path]
