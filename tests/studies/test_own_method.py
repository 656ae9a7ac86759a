"""A user's function in a study."""

from functools import partial

import numpy as np
import pytest
from scipy.stats import norm

import fastsb
from fastsb import Nuisance
from tests.helpers import new_axes, unit_problem

K, X, H = 1e-3 * np.array([[2, 1], [1, 3], [0, 1]]), np.array([3500, 9000]), np.array([1.0, 0])
PROBLEM = unit_problem(K)
OPTIONS = {"trials": 12, "level": 0.68, "rng": 0}


def inversion(problem, y, h, *, level, rng, factor=1.0):
    weights = h @ np.linalg.pinv(problem.K)
    error = factor * norm.ppf((1 + level) / 2) * np.linalg.norm(weights, axis=-1)
    return weights @ y - error, weights @ y + error


def wrapped(problem, y, h, *, level, rng):
    return fastsb.interval(problem, y, h, level=level, method="osb")


def test_what_it_returns_is_recorded_in_the_users_units():
    study = fastsb.coverage(
        PROBLEM, X, H, methods={"fixed": lambda *_, **__: [3000, 4000]}, **OPTIONS
    )
    assert (set(study["fixed"].low), set(study["fixed"].high)) == ({3000}, {4000})
    assert (study["fixed"].coverage, study["fixed"].mean_length) == (1, 1000)


@pytest.mark.parametrize(
    "noise",
    [fastsb.Gaussian(sigma=[1, 2, 3]), fastsb.Gaussian(cov=np.eye(3) + 0.5), fastsb.Poisson()],
)
@pytest.mark.parametrize(
    "nuisances",
    [
        {},
        {"size": Nuisance([1, 2, 1], value=1, sigma=0.3, bounds=(0, None))},
        {
            "free": Nuisance([1, 0, 1], value=2, sigma=np.inf),
            "a": Nuisance([1, 1, 0], value=0, sigma=1),
        },
        {"each": Nuisance([0.5, 0.5, 0.5], value=0, sigma=1, per_bin=True)},
    ],
)
@pytest.mark.parametrize("h", [H, np.eye(2), fastsb.Ratio(H, [1, 1])])
@pytest.mark.filterwarnings("ignore::fastsb.PoorFitWarning")
def test_it_sees_the_experiment_that_our_methods_see(noise, nuisances, h):
    problem = fastsb.Problem(
        K, noise=noise, constraints="nonnegative", background=5, nuisances=nuisances
    )
    study = fastsb.coverage(problem, X, h, methods=["osb", wrapped], **OPTIONS | {"trials": 3})
    assert not study["wrapped"].errors
    assert study["wrapped"].low == pytest.approx(study["osb"].low, rel=1e-6, abs=1e-3)
    assert study["wrapped"].high == pytest.approx(study["osb"].high, rel=1e-6)


def test_it_cannot_spoil_the_data_of_the_others_and_has_its_own_random_numbers():
    def rude(problem, y, h, *, level, rng):
        y[:], h[:] = 0, 0
        return rng.random(), 2

    alone = fastsb.coverage(PROBLEM, X, H, methods=[inversion, "osb"], **OPTIONS)
    one, two = (
        fastsb.coverage(PROBLEM, X, H, methods=[rude, inversion, "osb"], workers=n, **OPTIONS)
        for n in (1, 2)
    )
    assert one.to_dict() == two.to_dict()
    assert len(set(one["rude"].low)) == 12
    assert all(one[name].to_dict() == alone[name].to_dict() for name in alone)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda *_, **__: {}["key"], "KeyError: 'key'"),
        (lambda problem, y: None, "TypeError"),
        (lambda *_, **__: None, "what the method returned must be"),
        (lambda *_, **__: (1, 2, 3), "must return (low, high)"),
        (lambda *_, **__: (np.nan, np.nan), "returned NaN"),
        (lambda *_, **__: (2, 1), "a lower end above its upper one"),
    ],
)
def test_an_exception_or_a_bad_answer_is_a_failed_trial(function, cause):
    study = fastsb.coverage(PROBLEM, X, H, methods={"mine": function, "osb": "osb"}, **OPTIONS)
    assert (study["mine"].status_counts["failed"], study["mine"].coverage) == (12, 0)
    assert cause in study["mine"].errors[0]
    assert cause in str(study)
    assert not study["osb"].errors


def test_it_stands_beside_ours_in_the_hunt_and_its_figures():
    problem = unit_problem([[1, 1]])
    studies = fastsb.coverage_hunt(problem, [5, 5], [1, 0], methods=[inversion, "osb"], **OPTIONS)
    assert studies["high twin"]["inversion"].coverage == 0
    assert set(studies.to_frame()["method"]) == {"inversion", "osb"}
    labels = fastsb.plot.coverage(studies, ax=new_axes()).get_xticklabels()
    assert [label.get_text() for label in labels] == ["inversion", "osb"]


def test_a_checkpoint_resumes_it_unless_it_has_changed(tmp_path):
    def study(function, **options):
        given = OPTIONS | {"methods": {"mine": function}, "checkpoint": tmp_path / "study"}
        return fastsb.coverage(PROBLEM, X, H, **given | options)

    study(inversion, trials=5)
    assert study(inversion).to_dict() == study(inversion, checkpoint=None).to_dict()
    before = (tmp_path / "study").read_bytes()
    with pytest.raises(ValueError, match="the function has changed"):
        study(partial(inversion, factor=1.1))
    with pytest.raises(ValueError, match="differs in its side"):
        study(inversion, alternative="less")
    assert (tmp_path / "study").read_bytes() == before


def test_the_checkpoint_of_limits_is_not_taken_for_one_of_intervals(tmp_path):
    options = OPTIONS | {"methods": "osb", "checkpoint": tmp_path / "study"}
    fastsb.coverage(PROBLEM, X, H, alternative="less", **options)
    with pytest.raises(ValueError, match="differs in its side"):
        fastsb.coverage(PROBLEM, X, H, **options)


def test_a_checkpoint_notices_a_mended_failure_and_a_changed_extreme(tmp_path):
    def study(name, when_low):
        def mine(problem, y, h, *, level, rng):
            return when_low() if y[0] < 15 else (y[0], 99)

        return fastsb.coverage(PROBLEM, X, H, methods=mine, checkpoint=tmp_path / name, **OPTIONS)

    for name, before in {"failing": lambda: 1 / 0, "extreme": lambda: (0, 99)}.items():
        assert study(name, before)["mine"].low[0] > 15
        with pytest.raises(ValueError, match="the function has changed"):
            study(name, lambda: (1, 99))


def test_in_a_study_of_limits_it_is_told_so_and_scored_as_ours_are():
    def told(problem, y, h, *, level, rng, alternative="two-sided"):
        return fastsb.interval(problem, y, h, level=level, method="osb", alternative=alternative)

    study = fastsb.coverage(
        PROBLEM, X, H, methods=["osb", told, wrapped], alternative="less", **OPTIONS
    )
    assert study["told"].high == pytest.approx(study["osb"].high)
    assert not study["wrapped"].low.any()


def test_two_rows_are_not_taken_for_two_ends():
    study = fastsb.coverage(
        PROBLEM, X, np.eye(2), methods={"rows": lambda *_, **__: [(1, 2), (3, 4)]}, **OPTIONS
    )
    assert "must return a tuple" in study["rows"].errors[0]
