"""Likelihoods and quantities that trap a local fit: plateaus, poles, saddles and many optima."""

from itertools import combinations

import cvxpy
import numpy as np
import pytest
from scipy import stats
from scipy.optimize import Bounds

import fastsb
from fastsb import Forward, Functional, Gaussian, Problem, Ratio
from tests.helpers import SIGMAS, ends
from tests.nonlinear.problems import (
    square_problem,
)

Z = stats.norm.isf(0.025)


def test_a_plateau_is_accepted_only_below_the_critical_value():
    saturating = Forward(lambda x: 3 * x / (1 + x), start=[1])
    problem = Problem(saturating, noise=Gaussian(sigma=1), constraints="nonnegative")
    result = fastsb.interval(problem, [1.5], [1], level=[0.68, 0.95], rng=0)
    mean = 1.5 + np.sqrt(result.critical[0, 1])
    assert result.high == pytest.approx([mean / (3 - mean), np.inf], rel=1e-5)


def test_the_llr_of_a_square_and_its_quantile_at_the_saddle():
    problem, y = square_problem(), np.linspace(-3, 6, 40)[:, None]
    for mu in 0, 0.7, -2:
        exact = (y[:, 0] - mu**2) ** 2 - y[:, 0].clip(max=0) ** 2
        np.testing.assert_allclose(fastsb.llr(problem, y, [1], mu), exact, atol=1e-5)
    # At zero the Jacobian vanishes, so a fit from the truth alone would never move.
    draws, z = 4000, stats.norm.ppf(0.9)
    found = fastsb.null_quantile(problem, [0], [1], level=0.9, draws=draws, rng=0)
    assert abs(np.sqrt(found) - z) < SIGMAS * np.sqrt(0.09 / draws) / stats.norm.pdf(z)


def test_toys_reach_the_other_optima_of_a_bump_hunt():
    t, grid = np.linspace(0, 1, 25), np.linspace(0, 1, 400)

    def bump(x):
        return x[..., :1] * np.exp(-(((t - x[..., 1:]) / 0.15) ** 2))

    forward, bounds = Forward(bump, start=[1, 0.5]), Bounds([0, 0], [20, 1])
    problem, draws = Problem(forward, noise=Gaussian(sigma=1), constraints=bounds), 1500
    found = fastsb.null_quantile(problem, [0, 0.5], [1, 0], level=0.8, draws=draws, rng=0)
    shapes = bump(np.c_[np.ones(len(grid)), grid])
    shapes /= np.linalg.norm(shapes, axis=1, keepdims=True)
    noise = np.random.default_rng(1).standard_normal((20_000, len(t)))
    beyond = np.mean((noise @ shapes.T).max(axis=1).clip(0) ** 2 > found)
    assert abs(beyond - 0.2) < SIGMAS * np.sqrt(0.16 * (1 / draws + 1 / len(noise)))


@pytest.mark.parametrize("constraints", [None, "nonnegative"])
def test_a_quotient_whose_denominator_may_vanish(constraints):
    problem, y = Problem(np.eye(2), noise=Gaussian(sigma=1), constraints=constraints), [3, 1]
    both = Functional(lambda x: x[..., 0] / x[..., 1]), Ratio([1, 0], [0, 1])
    found, wanted = (fastsb.interval(problem, y, h, level=[0.5, 0.95], method="osb") for h in both)
    np.testing.assert_allclose(ends(found), ends(wanted), rtol=1e-5)
    mu = [-10, 1, 1e4, 1e7]
    np.testing.assert_allclose(*(fastsb.llr(problem, y, h, mu) for h in both), rtol=1e-4)


@pytest.mark.parametrize(
    ("function", "of_radius"),
    [(lambda x: np.sum(x**2, -1), np.square), (lambda x: np.hypot(x[0], x[1]), np.abs)],
)
def test_a_quantity_near_its_least_value(function, of_radius):
    problem, h = Problem(np.eye(2), noise=Gaussian(sigma=1), constraints=None), Functional(function)
    for y in np.random.default_rng(0).normal(0.5, 1, (3, 2)):
        radius, found = np.hypot(*y), fastsb.interval(problem, y, h, method="osb")
        wanted = of_radius((radius + 1.959964 * np.array([-1, 1])).clip(0))
        np.testing.assert_allclose(ends(found), wanted, atol=1e-5)
        assert fastsb.llr(problem, y, h, [-1, 0]) == pytest.approx([np.inf, radius**2], abs=1e-4)
    assert fastsb.interval(problem, [0.5, 0.3], h, level=0.68, rng=0).low == 0


@pytest.mark.parametrize(
    ("g", "constraints"),
    [
        (np.sqrt, "nonnegative"),
        (np.log, "nonnegative"),
        (lambda x: x**4, "nonnegative"),
        (lambda x: np.exp(20 * x), None),
    ],
)
def test_a_monotone_function_of_one_unknown(g, constraints):
    problem = Problem([[1]], noise=Gaussian(sigma=1), constraints=constraints)
    for y in 0.1 if g is np.log else -0.1, 1, 2.5:  # the best fit must have a value
        with np.errstate(divide="ignore"):
            wanted = g(ends(fastsb.interval(problem, [y], [1], method="osb")))
        found = fastsb.interval(problem, [y], Functional(lambda x: g(x[0])), method="osb")
        np.testing.assert_allclose(ends(found), wanted, rtol=1e-4)


def test_toys_search_as_widely_as_the_data_do():
    t, draws = np.linspace(0, 1, 40), 300

    def bump(x):
        return x[..., :1] * np.exp(-(((t - x[..., 1:]) / 0.03) ** 2))

    forward = Forward(bump, start=np.c_[np.ones(12), np.linspace(0.02, 0.98, 12)])
    problem = Problem(forward, noise=Gaussian(sigma=1), constraints=Bounds([0, 0], [20, 1]))
    data = np.random.default_rng(0).standard_normal((draws, len(t)))
    observed = fastsb.llr(problem, data, [1, 0], 0)
    assert observed[:5] == pytest.approx(
        [fastsb.llr(problem, y, [1, 0], 0) for y in data[:5]], abs=0.02
    )
    found = fastsb.null_quantile(problem, [0, 0.5], [1, 0], level=0.5, draws=draws, rng=0)
    assert abs(np.mean(observed <= found) - 0.5) < SIGMAS * np.sqrt(0.5 / draws)


@pytest.mark.parametrize("y", [-45, -20, 30])
def test_a_quantity_far_from_its_size_at_the_start(y):
    problem = Problem([[1]], noise=Gaussian(sigma=0.1), constraints=Bounds(-50, 50))
    found = fastsb.interval(problem, [y], Functional(lambda x: 10 ** x[0]), method="osb")
    np.testing.assert_allclose(np.log10(ends(found)), [y - 0.1959964, y + 0.1959964], atol=1e-5)


@pytest.mark.parametrize("centre", [1e6, 9.19e9])
def test_a_narrow_line_far_from_zero(centre):
    offsets = np.linspace(-50, 50, 40)
    y = np.random.default_rng(0).normal(30 / (1 + (offsets / 10) ** 2), 1)

    def found(at):
        forward = Forward(
            lambda x: x[0] / (1 + ((at + offsets - x[1]) / x[2]) ** 2), start=[20, at + 3, 8]
        )
        problem = Problem(forward, noise=Gaussian(sigma=1), constraints=Bounds([0, 0, 1], np.inf))
        return ends(fastsb.interval(problem, y, np.eye(3), method="osb")) - [[0], [at], [0]]

    np.testing.assert_allclose(found(centre), found(100), atol=2e-3)


def test_a_rugged_likelihood_gets_more_starts():
    t, rng = np.arange(100.0), np.random.default_rng(0)
    forward = Forward(lambda x: x[..., :1] * np.exp(-((t - x[..., 1:]) ** 2) / 2), start=[1, 50])
    problem = Problem(forward, noise=Gaussian(sigma=1), constraints=Bounds([0, 2], [np.inf, 97]))
    for place in rng.uniform(3, 96, 10):
        y = rng.normal(forward.function(np.array([6, place])), 1)
        assert fastsb.interval(problem, y, [1, 0], method="osb").fit[1] == pytest.approx(
            place, abs=1
        )


def test_a_ratio_whose_denominator_has_either_sign_without_passing_zero():
    forward = Forward(lambda x: np.stack([x[..., 0], x[..., 1] ** 2], -1), start=[10, 5])
    problem = Problem(forward, noise=Gaussian(sigma=1), constraints=None)
    angles = np.linspace(0, 2 * np.pi, 100_000)
    largest = np.max((10 + Z * np.cos(angles)) / np.sqrt(25 + Z * np.sin(angles)))
    hull = fastsb.interval(problem, [10, 25], Functional(lambda x: x[0] / x[1]), method="osb")
    assert [-hull.low, hull.high] == pytest.approx([largest] * 2, rel=1e-5)
    for method in "adaosb", "osb", "ssb":
        result = fastsb.interval(problem, [10, 25], Ratio([1, 0], [0, 1]), method=method, rng=0)
        assert (result.low, result.high) == (-np.inf, np.inf)


@pytest.mark.parametrize("y", [[10, -1.8], [10, 3], [10, 12]])
@pytest.mark.parametrize("h", [Ratio([1, 0], [0, 1]), Functional(lambda x: x[0] / x[1])])
def test_a_limit_is_two_sided_while_a_pole_is_near(h, y):
    def limit(K, h):
        problem = Problem(K, noise=Gaussian(sigma=1), constraints=None)
        return fastsb.interval(problem, y, h, alternative="less", method="osb").high

    wanted = limit(np.eye(2), Ratio([1, 0], [0, 1]))
    assert limit(Forward(np.copy, start=[1, 1]), h) == pytest.approx(wanted, rel=1e-5)


@pytest.mark.parametrize("method", ["osb", "ssb"])
@pytest.mark.parametrize("h", [[1, -100], Ratio([1, 0], [0, 1])])
def test_a_plateau_in_one_unknown_leaves_a_mixed_quantity_unbounded(h, method):
    forward = Forward(lambda x: np.array([-5 * np.expm1(-x[0]), x[1]]), start=[1, 10])
    problem = Problem(forward, noise=Gaussian(sigma=1), constraints=Bounds([0, 1], np.inf))
    assert fastsb.interval(problem, [4, 10], h, method=method).high == np.inf
    assert fastsb.interval(problem, [4, 10], h, method=method, level=0.3).high < np.inf


@pytest.mark.parametrize("seed", range(3))
def test_a_sum_of_squares_where_the_data_leave_x_free(seed):
    rng = np.random.default_rng(seed)
    K = rng.random((6, 12)) / 0.05
    y = K @ rng.random(12)
    problem = Problem(K, noise=Gaussian(sigma=1), constraints="nonnegative")
    squares = Functional(lambda x: np.sum(x**2, axis=-1))
    result = fastsb.interval(problem, y, squares, method="osb")
    x = cvxpy.Variable(12, nonneg=True)
    least = cvxpy.Problem(cvxpy.Minimize(cvxpy.sum_squares(x)), [cvxpy.norm(K @ x - y) <= Z])
    assert result.low == pytest.approx(least.solve(), rel=1e-5)
    # It is greatest at a corner of the exact fits, or beyond. Those have six entries.
    corners = (np.linalg.solve(K[:, list(some)], y) for some in combinations(range(12), 6))
    assert result.high > max(corner @ corner for corner in corners if corner.min() >= 0)
