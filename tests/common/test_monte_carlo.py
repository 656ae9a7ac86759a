"""The rules for ranks, ties and stopping, against exact laws."""

from collections import defaultdict
from fractions import Fraction
from itertools import product
from math import comb

import numpy as np
import pytest
from scipy import stats

from fastsb.common import monte_carlo, parallel
from fastsb.common.parallel import Pool, run
from fastsb.common.streams import Streams
from tests.helpers import FALSE_ALARM, SIGMAS


def stopped(values, observed, least=0):
    """The toys that a run keeps, if they come in this order."""
    waiting = iter(values)
    return monte_carlo.simulate_until_clear(
        lambda _: next(waiting), observed, len(values), Streams(0), Pool(1), least
    )


def test_toys_are_distinct_and_depend_neither_on_the_threads_nor_on_the_tasks(monkeypatch):
    def uniforms(workers, operations, threads):
        def job(pool):
            toys = np.random.Generator.random
            return monte_carlo.simulate(toys, 1001, 5000, Streams(0), pool, threads=threads)

        monkeypatch.setattr(parallel, "TASK_OPERATIONS", operations)
        return run(job, workers)

    first = uniforms(1, 1, True)
    assert len(set(first)) == 1001
    assert stats.kstest(first, "uniform").pvalue > FALSE_ALARM
    np.testing.assert_array_equal(uniforms(3, 1e12, True), first)
    np.testing.assert_array_equal(uniforms(3, 1e6, False), first)


def test_the_pvalue_is_that_of_scipy_with_ties():
    counts = np.random.default_rng(0).poisson(3, 500).astype(float)
    for observed in range(12):
        theirs = stats.monte_carlo_test(
            [observed], lambda size: counts[:, None], np.sum, n_resamples=500, alternative="greater"
        )
        assert monte_carlo.pvalue(counts, observed) == pytest.approx(theirs.pvalue)


def test_rounding_breaks_no_tie_and_a_nan_has_no_rank():
    for observed, toy in [(1e-10, 0.0), (0.1 + 0.2, 0.3), (1e14 + 1, 1e14), (np.inf, np.inf)]:
        assert monte_carlo.pvalue(np.array([toy]), observed) == 1
    for toys, observed in [([1.0], np.nan), ([1.0, np.nan], 0.0)]:
        with pytest.raises(ArithmeticError, match="not a number"):
            monte_carlo.pvalue(np.array(toys), observed)


@pytest.mark.parametrize("dof", [1, 2, 20, 2**20])
def test_the_width_of_a_tie_is_harmless_for_a_chi_square(dof):
    # A toy from the quantile for 0.1% more than the p-value is no tie.
    tails = np.array([0.9, 0.5, 0.05, 1e-6])
    toys, observed = stats.chi2.isf([tails * 1.001, tails], dof)
    assert not monte_carlo.reaches(toys, observed).any()


@pytest.mark.parametrize("least", [0, 2, 5, 20])
def test_the_stopped_pvalue_is_exact(least, monkeypatch):
    monkeypatch.setattr(monte_carlo, "_LEAST_TO_STOP", 3)
    draws, law = 8, defaultdict(Fraction)
    # The data's rank is uniform, and for each rank so is the order of the toys above and below.
    for above in product([0, 1], repeat=draws):
        kept = stopped(above, 0.5, least)
        assert len(kept) >= min(least, draws)
        law[monte_carlo.pvalue(kept, 0.5)] += Fraction(1, (draws + 1) * comb(draws, sum(above)))
    pvalues = sorted(law)
    assert np.cumsum([float(law[p]) for p in pvalues]) == pytest.approx(pvalues)


def test_a_stopped_run_gives_besag_and_cliffords_ratio():
    every_third = np.arange(1, 500) % 3 == 0
    assert monte_carlo.pvalue(stopped(every_third, 0.5), 0.5) == 20 / 60
    assert len(stopped(every_third, 0.5, least=199)) == 199
    assert len(stopped(every_third, 2.0)) == 499


@pytest.mark.parametrize("level", ["0.5", "0.68", "0.9", "0.95", "0.99"])
def test_the_quantile_is_exceeded_exactly_when_the_pvalue_rejects(level):
    alpha, fewest = 1 - Fraction(level), monte_carlo.least_draws(float(level))
    assert Fraction(1, fewest + 1) <= alpha < Fraction(1, fewest)
    monte_carlo.check_draws(fewest, float(level))
    with pytest.raises(ValueError, match=f"at least {fewest},"):
        monte_carlo.check_draws(fewest - 1, float(level))
    for draws in (1, 9, 18, 19, 24, 99, 100, 199):
        toys = np.arange(float(draws))
        quantile = monte_carlo.estimate_quantile(toys, float(level)).value
        for observed in np.arange(draws + 1) - 0.5:
            assert (observed > quantile) == (monte_carlo.pvalue(toys, observed) <= float(alpha))


def test_the_error_of_a_quantile_is_its_scatter():
    samples = np.random.default_rng(0).chisquare(1, (400, 2000))
    values, errors = np.transpose([monte_carlo.estimate_quantile(one, 0.9) for one in samples])
    assert errors.mean() == pytest.approx(values.std(), rel=SIGMAS / np.sqrt(2 * len(samples)))
