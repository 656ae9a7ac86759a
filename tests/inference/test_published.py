"""Agreement with published intervals and with values known from long runs."""

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.stats import norm

import fastsb
from tests.helpers import SIGMAS, ends, many_intervals, unit_problem


def worst_error(found, published):
    return np.max(np.abs(found - published) / np.diff(published))


def test_osb_on_unfolding80(unfolding80):
    d = unfolding80
    results = many_intervals(d["problem"], d["y"], d["h"], level=0.68, method="osb")
    assert worst_error(np.array([ends(r) for r in results]), d["published_osb"]) < 2e-4


@pytest.mark.parametrize("shapes", [0, 1, 2])
def test_ssb_on_jets60(jets60, shapes):
    constraints = ["nonnegative", "decreasing", "convex"][: shapes + 1]
    noise = fastsb.Gaussian(sigma=jets60["sigma"])
    problem = fastsb.Problem(jets60["K"], noise=noise, constraints=constraints)
    results = many_intervals(problem, jets60["y"], jets60["H"], method="ssb")
    assert worst_error(np.array([ends(r) for r in results]), jets60["published_ssb"][shapes]) < 5e-3


def test_the_unfolding_example_is_the_published_problem(unfolding, unfolding80):
    np.testing.assert_allclose(unfolding.problem.K, unfolding80["K_counts"], atol=1e-12)
    np.testing.assert_allclose(unfolding.x, unfolding80["x_true"], rtol=1e-9)
    np.testing.assert_allclose(
        unfolding.problem.noise.sigma**2, unfolding80["smeared_means"], rtol=1e-9
    )
    np.testing.assert_array_equal(unfolding.H, unfolding80["H"])


def test_the_true_value_of_the_unfolding_example(unfolding):
    mass = 0.3 * np.diff(norm.cdf([1.4, 2.8], -2)) + 0.7 * np.diff(norm.cdf([1.4, 2.8], 2))
    assert unfolding.truth == pytest.approx(10_000 * mass[0], rel=1e-12)


@pytest.mark.parametrize(
    ("name", "known", "known_draws", "draws"),
    [
        ("two-d", 0.686, 1e6, 400_000),
        ("three-d", 1.164, 1e6, 400_000),
        ("unfolding", 0.067, 1e4, 20_000),
    ],
)
def test_quantiles_of_the_examples(name, known, known_draws, draws):
    example = fastsb.examples.load(name)
    spread = SIGMAS * np.sqrt(0.68 * 0.32 * (1 / draws + 1 / known_draws))
    below, above = (
        fastsb.null_quantile(example.problem, example.x, example.h, level=level, draws=draws, rng=0)
        for level in (0.68 - spread, 0.68 + spread)
    )
    assert below - 5e-4 <= known <= above + 5e-4  # known to three decimals


def feldman_cousins(y, level):
    """Their interval for a non-negative unit Gaussian mean, from the exact law of the llr."""

    def surplus(mu):
        llr = (y - mu) ** 2 - min(y, 0) ** 2
        lowest = mu - np.sqrt(llr) if llr <= mu**2 else (mu**2 - llr) / (2 * mu)
        return level - (norm.cdf(np.sqrt(llr)) - norm.cdf(lowest - mu))

    centre = max(y, 1e-9)
    return 0 if surplus(1e-9) > 0 else brentq(surplus, 1e-9, centre), brentq(surplus, centre, 20)


@pytest.mark.parametrize(
    ("y", "table"),
    [(-2.95, (0, 0.27)), (-1, (0, 0.81)), (0, (0, 1.64)), (1.5, (0.22, 3.14)), (3, (1.37, 4.64))],
)
def test_feldman_and_cousins(y, table):
    assert feldman_cousins(y, 0.9) == pytest.approx(table, abs=0.015)
    result = fastsb.interval(unit_problem([[1]]), [y], [1], level=0.9, rng=0)
    # Monte Carlo error in the quantile is binomial error in the level, over 8,000 draws.
    level, spread = 0.9 + result.eta, SIGMAS * np.sqrt(0.9 * 0.1 / 8_000)
    inner, outer = feldman_cousins(y, level - spread), feldman_cousins(y, level + spread)
    assert outer[0] <= result.low <= inner[0]
    assert inner[1] <= result.high <= outer[1]


def test_the_default_contains_every_witness(unfolding80):
    d = unfolding80
    results = many_intervals(d["problem"], d["y"][: d["witness_row"].max() + 1], d["h"], level=0.68)
    for row, mu in zip(d["witness_row"], d["witness_mu"], strict=True):
        assert results[row].low <= mu <= results[row].high
