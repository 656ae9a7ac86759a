"""Ratios, against Fieller's interval, exact tests of counts and the llr of their rows."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import Bounds
from scipy.stats import chi2

import fastsb
from fastsb import Ratio
from tests.helpers import SIGMAS, counting, ends, holds_its_size, new_axes, unit_problem

QUOTIENT, SHARE = Ratio([1, 0], [0, 1]), Ratio([1, 0], [1, 1])


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.sampled_from([0.3, 3, 300]), st.sampled_from(["adaosb", "osb"]))
def test_without_constraints_a_ratio_has_fiellers_interval(seed, size, method):
    rng = np.random.default_rng(seed)
    K, (a, b), y = rng.normal(size=(4, 4)), rng.normal(size=(2, 4)), size * rng.normal(size=4)
    weights = np.linalg.solve(K.T, np.c_[a, b])
    form = np.outer(y @ weights, y @ weights) - chi2.ppf(0.9, 1) * weights.T @ weights
    roots = np.sort(np.roots([form[1, 1], -2 * form[0, 1], form[0, 0]]))
    found = fastsb.interval(unit_problem(K, None), y, Ratio(a, b), level=0.9, method=method)
    assert ends(found) == pytest.approx(roots if form[1, 1] > 0 else [-np.inf, np.inf], rel=1e-7)
    assert found.status == ("ok" if form[1, 1] > 0 else "unbounded")


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.sampled_from([counting, unit_problem]), st.booleans())
@pytest.mark.filterwarnings("ignore::fastsb.PoorFitWarning")
def test_under_constraints_an_end_is_where_the_llr_of_its_row_is_critical(seed, kind, falls):
    rng = np.random.default_rng(seed)
    K, (a, b) = rng.uniform(size=(4, 6)) ** 2, rng.uniform(size=(2, 6)) * (rng.random((2, 6)) < 0.7)
    problem, b = (
        kind(K, ["nonnegative", "decreasing"] if falls else "nonnegative"),
        b + np.eye(6)[0],
    )
    y = rng.poisson(K @ np.linspace(20, 5, 6))
    found = fastsb.interval(problem, y, Ratio(a, b), method="osb")
    for end, sign in zip(ends(found), (-1, 1), strict=True):
        if np.isfinite(end):
            inside, outside = end + sign * np.array([-1e-6, 1e-6]) * (1 + end)
            assert fastsb.llr(problem, y, a - inside * b, 0) < 3.8415 or found.low == found.high
            assert fastsb.llr(problem, y, a - outside * b, 0) > 3.8414


@pytest.mark.parametrize("method", ["adaosb", "osb", "ssb"])
@pytest.mark.parametrize(
    ("problem", "y", "ratio", "low", "high"),
    [
        (unit_problem(np.eye(2)), [10, 1], QUOTIENT, None, np.inf),
        (unit_problem(np.eye(2)), [0.5, 0.5], QUOTIENT, 0, np.inf),
        (unit_problem(np.eye(2)), [0.5, 0.5], SHARE, 0, 1),
        (unit_problem(np.eye(2)), [-1, -1], SHARE, 0, 1),
        (unit_problem(np.eye(2)), [10, 1], Ratio([1, 0], [0, -1]), -np.inf, None),
        (unit_problem([[0, 1]]), [10], SHARE, 0, 1),
        (unit_problem([[0, 1]]), [10], QUOTIENT, 0, np.inf),
        (unit_problem([[1, 0]]), [10], QUOTIENT, 0, np.inf),
        (unit_problem(np.eye(2)), [5, 5], Ratio([3, 3], [1, 1]), 3, 3),
        (counting(np.eye(2)), [10, 0], QUOTIENT, None, np.inf),
        (counting(np.eye(2)), [0, 0], SHARE, 0, 1),
        (counting(np.eye(2)), [0, 10], SHARE, 0, None),
    ],
)
def test_a_sum_that_can_vanish_or_grow(problem, y, ratio, low, high, method):
    found = fastsb.interval(problem, y, ratio, method=method, rng=0)
    for end, expected in (found.low, low), (found.high, high):
        assert 0 < abs(end) < 100 if expected is None else end == expected
    assert found.status == ("ok" if np.isfinite(ends(found)).all() else "unbounded")


def test_the_limit_of_a_ratio_is_two_sided_while_its_denominator_could_have_either_sign():
    def critical(y):
        given = unit_problem(np.eye(2), None), y, QUOTIENT
        return fastsb.interval(*given, alternative="less").critical[1]

    assert critical([10, 4]) == pytest.approx(chi2.ppf(0.95, 1))
    assert critical([10, 40]) == critical([10, -40]) == pytest.approx(chi2.ppf(0.9, 1))


def test_so_is_the_oracles():
    given = unit_problem(np.eye(2), None), [5, 0.3], QUOTIENT
    study = fastsb.coverage(
        *given, methods=["oracle", "adaosb"], alternative="less", trials=40, rng=0
    )
    assert study["oracle"].high == pytest.approx(study["adaosb"].high)


def test_the_limit_of_a_negative_ratio_is_on_the_side_that_is_asked_for():
    given = unit_problem(np.eye(2)), [20, 40], Ratio([1, 0], [0, -1])
    limit = fastsb.interval(*given, alternative="less", rng=0)
    assert limit.critical[1] == pytest.approx(
        chi2.isf(0.1 * 31 / 32, 1), abs=SIGMAS * limit.critical_error[1]
    )
    assert limit.low == -np.inf
    assert -0.5 < limit.high < -0.45
    assert fastsb.hypothesis_test(*given, -0.6, alternative="less").pvalue == 1


def test_the_ends_follow_the_units(unfolding):
    given, total = (unfolding.problem, unfolding.simulate(0)), unfolding.H[1:9].sum(axis=0)
    plain, scaled = (
        fastsb.interval(*given, Ratio(top * unfolding.H[5:7], bottom * total), method="ssb")
        for top, bottom in [(1, 1), (3e9, 7e-5)]
    )
    assert ends(scaled) == pytest.approx(ends(plain) * 3e9 / 7e-5, rel=1e-8)


def test_the_fractions_of_a_whole_have_one_degree_of_freedom_less():
    given = unit_problem(np.eye(3), None), [20, 30, 50], Ratio(np.eye(3), [1, 1, 1])
    shares = np.array([0.22, 0.3, 0.48])
    statistic = 3800 - (shares @ [20, 30, 50]) ** 2 / (shares @ shares)
    assert fastsb.hypothesis_test(*given, shares).pvalue == pytest.approx(chi2.sf(statistic, 2))
    with pytest.raises(ValueError, match="fractions whose sum is not 1"):
        fastsb.hypothesis_test(*given, [0.333, 0.333, 0.333])


def test_the_statistic_and_its_figure_take_a_ratio():
    given = unit_problem(np.eye(2)), [10, 20], QUOTIENT
    assert fastsb.llr(*given, [1, 0.5, -1]) == pytest.approx([50, 0, np.inf])
    assert fastsb.llr(given[0], [[10, 20], [10, 12]], QUOTIENT, 1) == pytest.approx([50, 2])
    quantile = fastsb.null_quantile(*given, level=0.68, draws=10_000, rng=0)
    error = np.sqrt(0.68 * 0.32 / 10_000) / chi2.pdf(0.989, 1)
    assert quantile == pytest.approx(chi2.ppf(0.68, 1), abs=SIGMAS * error)
    ax = fastsb.plot.llr_curve(
        *given, fastsb.interval(*given, level=[0.68, 0.95], method="osb"), ax=new_axes()
    )
    assert ax.get_legend_handles_labels()[1] == ["llr", "osb, level 0.68", "osb, level 0.95"]


def test_a_study_and_its_hunt_take_a_ratio():
    given = unit_problem([[1, 1, 0], [0, 1, 1]]), [10, 20, 10], Ratio(np.eye(3)[:2], [1, 1, 1])
    studies = fastsb.coverage_hunt(
        *given, methods=["oracle", "ssb"], trials=150, peak_trials=20, rng=0
    )
    assert studies["given"].truth == pytest.approx([0.25, 0.5])
    twins = [studies[f"{side} twin of h[0]"].truth for side in ("low", "high")]
    assert twins == pytest.approx([0, 0.5])
    assert holds_its_size(~studies["high twin of h[0]"]["oracle"].covered)
    assert np.all(studies["given"].pratt_bound < studies["given"]["ssb"].mean_length)


@pytest.mark.parametrize(
    "method",
    ["sps", fastsb.PO([1, 1]), fastsb.Affine([1, 1]), fastsb.AdaOSB(calibration="uniform")],
)
def test_a_method_that_cannot_serve_a_ratio_says_so(method):
    with pytest.raises(ValueError, match="cannot serve a Ratio"):
        fastsb.interval(unit_problem(np.eye(2)), [5, 5], SHARE, method=method)


def test_a_ratio_without_a_value_is_refused():
    with pytest.raises(ValueError, match="only zeros"):
        Ratio([1, 1], [[1, 1], [0, 0]])
    with pytest.raises(ValueError, match="the same number of them"):
        Ratio(np.eye(3), np.ones((2, 3)))
    with pytest.raises(ValueError, match="the constraints make a denominator zero"):
        fastsb.interval(unit_problem(np.eye(2), Bounds(0, [9, 0])), [1, 0], QUOTIENT)
    with pytest.raises(ValueError, match="a denominator is zero at x"):
        fastsb.coverage(unit_problem(np.eye(2)), [1, 0], QUOTIENT, methods="osb", trials=1)
