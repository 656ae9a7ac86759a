"""The default's coverage at hard truths, measured by ranks."""

import numpy as np
import pytest
from scipy.stats import norm

import fastsb
from tests.hard_truths import HARD_TRUTHS
from tests.helpers import FALSE_ALARM, many_intervals

# A true model is rejected in about one trial in a hundred.
pytestmark = pytest.mark.filterwarnings("ignore::fastsb.PoorFitWarning")

DATA_SETS = 20_000


def coverage_by_ranks(case, level, intervals):
    """The coverage and its standard error, from one interval in each stratum of the llr's rank.

    Covering is almost a step function of that rank, so the strata are narrowest at the level.
    """
    rng, truth, width = np.random.default_rng(0), case.h @ case.x, (1 - level) / 5
    data = case.simulate(DATA_SETS, rng)
    ranked = data[np.argsort(fastsb.llr(case.problem, data, case.h, truth), kind="stable")]
    grid = np.linspace(*np.arcsinh([-level / width, (1 - level) / width]), intervals + 1)
    edges = np.rint(DATA_SETS * (level + width * np.sinh(grid))).astype(int)
    chosen = ranked[rng.integers(edges[:-1], edges[1:])]
    results = many_intervals(case.problem, chosen, case.h, level=level)
    covers = np.array([result.low <= truth <= result.high for result in results])
    weights = np.diff(edges) / DATA_SETS
    # Neighbouring strata that disagree show the variance within each.
    within = weights[1:] * weights[:-1] @ np.diff(covers) / 2
    return weights @ covers, np.sqrt(within + level * (1 - level) / DATA_SETS)


def check(name, level, intervals):
    coverage, error = coverage_by_ranks(HARD_TRUTHS[name](), level, intervals)
    print(f"{name}, level {level}: covers {coverage:.3f} +- {error:.3f}")
    assert coverage >= level - norm.isf(FALSE_ALARM) * error


def test_the_default_covers_a_truth_inside_a_face():
    check("stairs", 0.68, 16)


@pytest.mark.slow
@pytest.mark.parametrize("name", HARD_TRUTHS)
@pytest.mark.parametrize("level", [0.68, 0.95])
def test_the_default_covers_every_hard_truth(name, level):
    check(name, level, 50)
