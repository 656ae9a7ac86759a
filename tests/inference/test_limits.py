"""One-sided limits, and several levels in one call."""

import numpy as np
import pytest
from scipy.optimize import Bounds
from scipy.stats import chi2, norm

import fastsb
from tests.helpers import SIGMAS, counting, ends, holds_its_size, unit_problem

TAIL = 0.05 * 31 / 32  # what eta leaves at level 0.95
LEVELS = [0.95, 0.68, 0.99]
LINEAR = [fastsb.PO([5, 5]), fastsb.Affine([5, 5])]


@pytest.mark.parametrize(("alternative", "sign"), [("less", 1), ("greater", -1)])
def test_far_from_the_bound_a_limit_is_the_classical_one(alternative, sign):
    found = fastsb.interval(unit_problem([[1]]), [10], [1], alternative=alternative, rng=0)
    own = int(sign > 0)
    error = found.critical_error[own] / (2 * norm.isf(TAIL))
    assert ends(found)[own] == pytest.approx(10 + sign * norm.isf(TAIL), abs=SIGMAS * error)
    assert ends(found)[1 - own] == (0 if sign > 0 else np.inf)
    assert (found.status, found.alternative) == ("ok", alternative)
    assert ("upper limit" if sign > 0 else "lower limit") in str(found)


@pytest.mark.parametrize("y", [1, 0, -1, -1.5, -2.5])
def test_an_upper_limit_follows_a_downward_fluctuation_to_the_bound(y):
    found = fastsb.interval(unit_problem([[1]]), [y], [1], alternative="less", rng=0)
    # Here the critical value and the llr run side by side, which magnifies the error ten times.
    assert found.high == pytest.approx(max(y + norm.isf(TAIL), 0), abs=10 * SIGMAS * 5e-4)


@pytest.mark.parametrize("count", [0, 3, 10])
def test_the_upper_limit_of_a_count_is_garwoods(count):
    found = fastsb.interval(counting([[1]]), [count], [1], alternative="less", rng=0)
    # The limit for a tail that is off by its Monte Carlo error, with 8,000 toys.
    tails = TAIL + SIGMAS * np.sqrt(TAIL / 8000) * np.array([1, -1])
    least, most = chi2.isf(tails, 2 * count + 2) / 2
    assert least < found.high < most


@pytest.mark.parametrize("method", ["adaosb", "osb", *LINEAR])
def test_without_constraints_every_method_gives_the_classical_limit(method):
    given = unit_problem(np.eye(2), None), [3, 4], [1, 1]
    found = fastsb.interval(*given, alternative="less", method=method)
    assert ends(found) == pytest.approx([-np.inf, 7 + norm.ppf(0.95) * 2**0.5])


@pytest.mark.parametrize("method", ["osb", *LINEAR])
def test_a_limit_holds_where_the_top_of_a_shorter_interval_does_not(method):
    """Only the upper end can miss at this truth, so `Affine` spends all of 1 - level on it."""
    given = unit_problem([[1, 1]]), [10, 0], [1, 0]
    options = {"methods": {"it": method}, "trials": 2000, "rng": 0}
    limits = fastsb.coverage(*given, level=0.95, alternative="less", **options)
    assert holds_its_size(~limits["it"].covered)
    assert "upper limit" in str(limits)
    if method is LINEAR[1]:
        assert not holds_its_size(~fastsb.coverage(*given, level=0.9, **options)["it"].covered)


@pytest.mark.parametrize(
    "method", ["ssb", "sps", fastsb.AdaOSB(calibration="uniform", samples=50, draws=200)]
)
def test_a_method_without_sides_gives_the_end_of_its_interval(method):
    y = np.random.default_rng(0).normal(3, size=40)
    given = unit_problem(np.ones((40, 1)), Bounds(-2, 9)), y, [1]
    both, upper, lower = (
        fastsb.interval(*given, method=method, alternative=side, rng=0)
        for side in ("two-sided", "less", "greater")
    )
    assert (upper.low, upper.high, lower.low, lower.high) == (-2, both.high, both.low, 9)


def test_the_global_limit_holds_the_sliced_one():
    given = fastsb.examples.three_d().problem, [0.3, -0.2, 1.5], [1, 1, -1]
    sliced, whole = (
        fastsb.interval(*given, alternative="less", method=fastsb.AdaOSB(sliced=one), rng=0)
        for one in (True, False)
    )
    assert whole.low == sliced.low == -np.inf
    assert sliced.high <= whole.high < np.inf


@pytest.mark.parametrize("method", ["adaosb", "osb", "ssb", *LINEAR])
@pytest.mark.parametrize("alternative", ["two-sided", "greater"])
def test_several_levels_are_nested_and_keep_their_order(method, alternative):
    given = unit_problem([[1, 0.5], [0.2, 1]]), [6, 5], np.eye(2)
    options = {"method": method, "alternative": alternative, "rng": 0}
    found = fastsb.interval(*given, level=LEVELS, **options)
    assert found.low.shape == found.status.shape == (3, 2)
    assert (found.critical.shape, found.worst_x.shape) == ((3, 2, 2), (3, 2, 2, 2))
    assert np.all(np.diff(found.low[[1, 0, 2]], axis=0) < 0)
    assert np.all(found.high[[0, 2]] >= found.high[[1, 0]])
    lowest = fastsb.interval(*given, level=0.68, **options)
    assert found.by_level()[1].to_dict() | {"draws": 0} == lowest.to_dict() | {"draws": 0}


def test_levels_that_differ_by_less_than_the_monte_carlo_error_are_nested_too():
    example = fastsb.examples.three_d()
    levels = np.linspace(0.68, 0.683, 7)
    found = fastsb.interval(example.problem, [0, 0, 1], example.h, level=levels, rng=0)
    assert np.all(np.diff(found.low) <= 0)
    assert np.all(np.diff(found.high) >= 0)


def test_several_levels_take_fewer_toys_than_separate_calls_and_agree_with_them(unfolding):
    given = unfolding.problem, unfolding.simulate(0), unfolding.h
    both = fastsb.interval(*given, level=[0.68, 0.95], rng=0)
    inner, outer = (fastsb.interval(*given, level=level, rng=0) for level in (0.68, 0.95))
    assert both.draws < inner.draws + outer.draws
    errors = np.hypot(both.critical_error[1], outer.critical_error)
    assert np.all(np.abs(both.critical[1] - outer.critical) < SIGMAS * errors)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"alternative": "upper"}, "alternative must be one of"),
        ({"alternative": "less", "level": [0.9, 0.5]}, "a limit needs a level above 0.5"),
        ({"level": []}, "level must be 1 to 100 numbers"),
        ({"level": [0.68, 95]}, "for 95% write 0.95"),
        ({"level": [[0.68]]}, "level must be a number or a vector"),
    ],
)
def test_a_bad_question_is_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        fastsb.interval(unit_problem([[1]]), [1], [1], **options)
