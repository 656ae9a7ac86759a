"""The default's coverage at hard truths, measured by ranks."""

import numpy as np
import pytest
from scipy.stats import norm

import fastsb
from fastsb.calibration.splitting import split_sample
from fastsb.calibration.toys import Toys
from fastsb.common import Pool, Streams
from tests.hard_truths import HARD_TRUTHS
from tests.helpers import DATA_SETS, FALSE_ALARM, by_ranks, many_intervals

# A true model is rejected in about one trial in a hundred.
pytestmark = pytest.mark.filterwarnings("ignore::fastsb.PoorFitWarning")


def coverage_by_ranks(case, level, intervals, lower=()):
    rng, truth = np.random.default_rng(0), case.h @ case.x
    data = case.simulate(DATA_SETS, rng)

    def covers(chosen):
        results = many_intervals(case.problem, chosen, case.h, level=[*lower, level])
        return [result.low[-1] <= truth <= result.high[-1] for result in results]

    llr = fastsb.llr(case.problem, data, case.h, truth)
    return by_ranks(data, llr, covers, level, intervals, rng)


def check(name, level, intervals, lower=()):
    coverage, error = coverage_by_ranks(HARD_TRUTHS[name](), level, intervals, lower)
    print(f"{name}, level {level}: covers {coverage:.3f} +- {error:.3f}")
    assert coverage >= level - norm.isf(FALSE_ALARM) * error


def test_the_default_covers_a_truth_inside_a_face():
    check("stairs", 0.68, 16)


@pytest.mark.slow
@pytest.mark.parametrize("name", HARD_TRUTHS)
@pytest.mark.parametrize("level", [0.68, 0.95])
def test_the_default_covers_every_hard_truth(name, level):
    check(name, level, 50)


@pytest.mark.slow
@pytest.mark.parametrize("name", HARD_TRUTHS)
def test_so_does_a_level_that_inherits_the_search_of_a_lower_one(name):
    check(name, 0.95, 30, lower=[0.68])


# The edges of the strata of rare data sets, as multiples of the chance that the level leaves.
RARE_EDGES = np.array([0, 0.4, 0.6, 0.75, 0.88, 1, 1.14, 1.3, 1.5, 1.8, 2.3, 3.2, 5, 10])


def misses_by_ranks(case, alpha):
    """The chance of a miss over alpha, and its error. The rare data sets are weighted toys."""
    model, rng, truth = case.problem._model, np.random.default_rng(0), case.h @ case.x
    z, (h,) = model.feasible.locate(case.x), model.functionals(case.h[None]).rows
    sample = split_sample(Toys.rough(model, h, Pool(2), alpha), z, alpha, 100_000, Streams(1000))
    order = np.argsort(-sample.llr)
    shares = np.cumsum(sample._weights[order]) / alpha
    chosen = order[np.searchsorted(shares, rng.uniform(RARE_EDGES[:-1], RARE_EDGES[1:]))]
    normals = np.concatenate(list(sample._normals()))[chosen]
    data = (
        model._toys(z).draw(normals)[:, 0]
        if model.is_discrete
        else case.problem.K @ case.x + normals
    )
    results = many_intervals(case.problem, data, case.h, level=1 - alpha)
    misses = np.array([not result.low <= truth <= result.high for result in results])
    weights = np.diff(RARE_EDGES)
    within = weights[1:] * weights[:-1] @ np.diff(misses) / 2
    of_sample = sample._relative_error(sample.llr >= sample.rough_quantile().value)
    return weights @ misses, np.sqrt(within + of_sample**2)


@pytest.mark.slow
@pytest.mark.parametrize("name", HARD_TRUTHS)
@pytest.mark.parametrize("sigmas", [3, 5])
def test_the_default_covers_every_hard_truth_at_a_high_level(name, sigmas):
    ratio, error = misses_by_ranks(HARD_TRUTHS[name](), 2 * norm.sf(sigmas))
    print(f"{name}, {sigmas} sigma: misses {ratio:.2f} +- {error:.2f} of what the level allows")
    assert ratio <= 1 + norm.isf(FALSE_ALARM) * error
