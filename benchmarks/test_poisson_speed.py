"""Counts: the llr against a conic solver, and a batch of bins against separate calls."""

import cvxpy as cp
import numpy as np
import pytest
from problems import LEVEL

import fastsb


@pytest.fixture(scope="module")
def example():
    return fastsb.examples.unfolding()


@pytest.fixture(scope="module")
def problem(example):
    return fastsb.Problem(example.problem.K, noise=fastsb.Poisson(), constraints="nonnegative")


def clarabel_llr(K, y, h, mu):
    x = cp.Variable(K.shape[1], nonneg=True)
    objective, least = cp.Minimize(2 * cp.sum(cp.kl_div(y, K @ x))), []
    for constraints in ([h @ x == mu], []):
        (program := cp.Problem(objective, constraints)).solve(cp.CLARABEL)
        least.append(program.solution.opt_val)
    return least[0] - least[1]


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("events", [10_000, 100])
def test_llr(race, example, problem, events):
    K, x, h = problem.K, example.x * events / 10_000, example.h
    data = np.random.default_rng(0).poisson(K @ x, (1000, len(K)))
    ours, theirs = race(
        f"one Poisson llr, {events:,} events",
        "CVXPY, Clarabel",
        lambda: fastsb.llr(problem, data, h, h @ x, workers=1),
        lambda: [clarabel_llr(K, y, h, h @ x) for y in data[:8]],
        units=(1000, 8),
        target=40,
    )
    np.testing.assert_allclose(ours[:8], theirs, atol=2e-3)


@pytest.mark.parametrize(("method", "rounds"), [("osb", 9), ("ssb", 9), ("adaosb", 2)])
def test_ten_bins(race, example, problem, method, rounds):
    y = np.random.default_rng(0).poisson(problem.K @ example.x)
    options = {"level": LEVEL, "method": method, "rng": 0, "workers": 2, "progress": False}
    together, apart = race(
        f"ten Poisson bins, {method}, two workers",
        "ten calls",
        lambda: fastsb.interval(problem, y, example.H, **options),
        lambda: [fastsb.interval(problem, y, h, **options) for h in example.H],
        target=1,
        rounds=rounds,
    )
    np.testing.assert_allclose(together.high, [one.high for one in apart])
