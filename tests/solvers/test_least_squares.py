"""The solver against the optimality conditions, and against other solvers."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy.optimize import LinearConstraint, nnls

import fastsb
from fastsb.kernels.active_set import solve
from fastsb.kernels.active_set.exits import FAILED
from tests.helpers import ends, unit_problem
from tests.random_problems import (
    CONSTRAINTS,
    RESPONSES,
    clarabel_chi2,
    highs_limit,
    optimality_gap,
    random_case,
    recedes,
)

# Some of the random data are three times as noisy as their problem says.
pytestmark = pytest.mark.filterwarnings("ignore::fastsb.PoorFitWarning")
seeds = st.integers(0, 2**32)
every_kind = pytest.mark.parametrize("constraints", CONSTRAINTS)


def close(expected):
    return pytest.approx(expected, rel=1e-6, abs=1e-6)


def osb(problem, y, h):
    return fastsb.interval(problem, y, h, method="osb", workers=1)


@every_kind
@settings(max_examples=40)
@given(seed=seeds, response=st.sampled_from(RESPONSES), size=st.sampled_from([4, 12, 40]))
def test_fit_is_optimal_and_matches_clarabel(seed, response, constraints, size):
    case = random_case(seed, response, constraints, size)
    result, reference = osb(case.problem(), case.y, case.h), clarabel_chi2(case)
    assert optimality_gap(case, result.fit) < 1e-7
    assume(not np.isnan(reference))
    assert result.s2 == close(reference)


@given(seed=seeds, response=st.sampled_from(RESPONSES))
def test_fit_matches_nnls(seed, response):
    case = random_case(seed, response, "nonnegative", 40)
    x = nnls(case.K, case.y, maxiter=10_000)[0]
    assume(optimality_gap(case, x) < 1e-9 and x.max() < 1e6)  # nnls can fail on dependent columns
    assert osb(case.problem(), case.y, case.h).s2 == close(np.sum((case.y - case.K @ x) ** 2))


@every_kind
@settings(max_examples=40)
@given(seed=seeds, response=st.sampled_from(RESPONSES))
def test_each_end_is_infinite_or_at_a_wall_or_at_the_critical_value(seed, response, constraints):
    case = random_case(seed, response, constraints)
    result = osb(case.problem(), case.y, case.h)
    for sign, end in ((-1, result.low), (1, result.high)):
        assert np.isinf(end) == recedes(case, sign)
        if np.isfinite(end) and end != close(highs_limit(case, sign)):
            reference = clarabel_chi2(case, end)
            assume(not np.isnan(reference))
            assert result.s2 + result.critical[0] == close(reference)


@every_kind
@settings(max_examples=20)
@given(seed=seeds, response=st.sampled_from(RESPONSES[:-1]))
def test_both_llr_kernels_match_clarabel(seed, response, constraints):
    case = random_case(seed, response, constraints)
    problem, mu = case.problem(), case.h @ case.x
    data = case.K @ case.x + np.random.default_rng(seed).normal(size=(8, len(case.y)))
    batch = fastsb.llr(problem, data, case.h, np.full(len(data), mu))
    assert fastsb.llr(problem, data, case.h, mu) == close(batch)
    case.y = data[-1]
    reference = clarabel_chi2(case, mu) - clarabel_chi2(case)
    assume(np.isfinite(reference))
    assert batch[-1] == close(reference)
    assert fastsb.llr(problem, case.y, case.h, mu) == close(reference)


@every_kind
@settings(max_examples=40)
@given(seed=seeds, response=st.sampled_from(RESPONSES))
def test_units_of_columns_and_rows_do_not_matter(seed, response, constraints):
    case, rng = random_case(seed, response, constraints, 25), np.random.default_rng(seed)
    units = 10 ** rng.uniform(-12, 12, len(case.h)), 10 ** rng.uniform(-8, 8, len(case.A))
    problem, h = case.rescaled(*units)
    assert ends(osb(problem, case.y, h)) == close(ends(osb(case.problem(), case.y, case.h)))


@pytest.mark.parametrize(
    "recipe",
    [
        (103, "blur", "nonnegative", 50),
        (100, "blur", "box", 50),
        (106, "low rank", "degenerate", 50),
    ],
)
def test_small_pivots_do_not_hide_the_optimum(recipe):
    case = random_case(*recipe)
    data = case.K @ case.x + np.random.default_rng(recipe[0]).normal(size=(20, len(case.y)))
    found, reference = fastsb.llr(case.problem(), data, case.h, case.h @ case.x), []
    for case.y in data:
        reference.append(clarabel_chi2(case, case.h @ case.x) - clarabel_chi2(case))
    assert found == close(reference)


@pytest.mark.parametrize("condition", [1e3, 1e6, 1e9])
def test_known_optimum_at_a_chosen_condition_number(condition):
    rng = np.random.default_rng(0)
    left, right = (np.linalg.qr(rng.normal(size=(20, 20)))[0] for _ in range(2))
    K = left * np.geomspace(condition, 1, 20) @ right
    x, multipliers = (
        np.append(rng.uniform(1, 2, 12), np.zeros(8)),
        np.append(np.zeros(12), np.ones(8)),
    )
    misfit = -np.linalg.solve(K.T, multipliers)
    result = osb(unit_problem(K), K @ x + misfit, np.ones(20))
    assert result.fit == pytest.approx(x, abs=1e-13 * condition)


def test_a_constraint_reaches_an_unknown_that_is_barely_seen():
    # x0 >= x1, where K sees x0 1e12 times more weakly.
    problem = unit_problem(np.diag([1e-12, 1.0]), LinearConstraint([[1, -1]], lb=0))
    assert osb(problem, [0, 10], [1, 0]).low == close(10 - 1.959964)


def test_llr_is_infinite_outside_the_range_of_the_functional():
    problem = unit_problem(np.eye(2))
    assert fastsb.llr(problem, [1, 2], [1, 1], [-1e-6, 0, 3, 5]) == close([np.inf, 5, 0, 2])
    assert fastsb.llr(problem, [[1, 2], [-1, 0]], [1, 0], [-1, 1]) == close([np.inf, 3])
    assert fastsb.llr(problem, [[1, 2], [-1, 0]], [1, 0], -1) == close([np.inf, np.inf])


def test_failed_draws_are_solved_again(monkeypatch, unfolding):
    def quantile():
        return fastsb.null_quantile(
            unfolding.problem, unfolding.x, unfolding.h, level=0.9, draws=40, rng=0
        )

    expected = quantile()
    monkeypatch.setattr(solve, "pinned_llr", lambda *arguments: arguments[-2].fill(np.nan))
    assert quantile() == close(expected)


def test_a_failure_never_becomes_a_number(monkeypatch):
    problem = unit_problem(np.eye(2))
    monkeypatch.setattr(solve, "move", lambda *arguments: arguments[-1].fill(FAILED))
    with pytest.raises(fastsb.SolverError):
        osb(problem, [1, 1], [1, 0])
    # HiGHS can still prove an end infinite.
    assert list(ends(osb(unit_problem([[1, 1]], None), [0], [1, 0]))) == [-np.inf, np.inf]
    monkeypatch.setattr(solve, "fit", lambda *arguments: False)
    with pytest.raises(fastsb.SolverError):
        fastsb.llr(problem, [1, 1], [1, 0], 0)
