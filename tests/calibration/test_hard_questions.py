"""Limits, ratios and joint tests at the hunt's hard truths, measured by ranks."""

from functools import partial

import numpy as np
import pytest
from scipy.stats import norm

import fastsb
from fastsb.calibration.toys import Toys
from fastsb.common import Pool
from fastsb.methods import ALTERNATIVES
from fastsb.problem import quantities_of
from fastsb.problem.half_line import HalfLine
from tests.helpers import DATA_SETS, FALSE_ALARM, by_ranks, for_each, many_intervals
from tests.inference.test_regions import area

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::fastsb.PoorFitWarning"),
    pytest.mark.parametrize("level", [0.68, 0.95]),
]
each_example = pytest.mark.parametrize("name", ["unfolding", "three-d"])
STRATA = 36


def check(label, example, x, h, covers, level, alternative="two-sided"):
    model, rng = example.problem._model, np.random.default_rng(0)
    rows = quantities_of(example.problem, h).rows_at(z := model.feasible.locate(x))
    normals = rng.normal(size=(DATA_SETS, model.rows))
    toys = Toys(model.with_pins(len(rows)), rows, Pool(1), side=ALTERNATIVES[alternative])
    data = example.problem.K @ x + example.problem.noise.sigma * normals
    coverage, error = by_ranks(data, toys.llr(toys.null(z), [normals]), covers, level, STRATA, rng)
    print(f"{label}, level {level}: covers {coverage:.3f} +- {error:.3f}")
    assert coverage >= level - norm.isf(FALSE_ALARM) * error


def check_intervals(name, x, h, level, alternative):
    example, options = fastsb.examples.load(name), {"level": level, "alternative": alternative}

    def covers(value, data):
        results = many_intervals(example.problem, data, h, **options)
        return [one.low - 1e-9 <= value <= one.high + 1e-9 for one in results]

    for kind, truth in fastsb.hunt(example.problem, x, h, rng=0, **options).items():
        label = f"{name}, {type(h).__name__}, {alternative}, {kind}"
        check(label, example, truth.x, h, partial(covers, truth.value), level, alternative)


@each_example
@pytest.mark.parametrize("alternative", ["less", "greater"])
def test_a_limit_holds_its_level(name, alternative, level):
    example = fastsb.examples.load(name)
    check_intervals(name, example.x, example.h, level, alternative)


@each_example
def test_a_ratio_holds_its_level(name, level):
    example = fastsb.examples.load(name)
    if name == "unfolding":
        x, ratio = example.x, fastsb.Ratio(example.h, example.H[1:9].sum(axis=0))
    else:
        x, ratio = [0, 0, 4], fastsb.Ratio([1, 1, 0], [0, 0, 1])
    check_intervals(name, x, ratio, level, "two-sided")


def rows_of(example, k):
    """With three unknowns, ten rows depend on each other."""
    if len(example.H) == 10:
        return example.H if k == 10 else example.H[6:8]
    return np.vstack([example.h, [1, -1, 0], np.random.default_rng(0).normal(size=(8, 3))])[:k]


@each_example
@pytest.mark.parametrize("k", [2, 10])
def test_a_joint_test_holds_its_level(name, k, level):
    example = fastsb.examples.load(name)
    problem, H = example.problem, rows_of(example, k)
    truths = {
        kind: one.x
        for kind, one in fastsb.hunt(problem, example.x, example.h, level=level, rng=0).items()
    }
    # And the worst truth of the joint test itself, by a longer search.
    careful = {"method": fastsb.AdaOSB(samples=40), "rng": 0}
    near = fastsb.hypothesis_test(problem, example.simulate(0), H, 1.02 * H @ example.x, **careful)
    truths["joint peak"] = near.worst_x

    def covers(values, data):
        tests = for_each(partial(fastsb.hypothesis_test, problem, h=H, mu=values), data)
        return [test.pvalue > 1 - level for test in tests]

    for kind, x in truths.items():
        check(f"{name}, {k} rows, {kind}", example, x, H, partial(covers, H @ x), level)


def test_a_region_is_smaller_than_the_bonferroni_box_and_than_ssb(level, unfolding):
    problem, y = unfolding.problem, unfolding.simulate(0)
    H, options = unfolding.H[6:8], {"level": level, "rng": 0}
    ours, ssb = (
        area(fastsb.region(problem, y, H, method=m, **options).outline()) for m in ("adaosb", "ssb")
    )
    box = fastsb.interval(problem, y, H, level=1 - (1 - level) / 2, rng=0)
    shares = ours / np.prod(box.high - box.low), ours / ssb
    print("level {}, area: {:.2f} of the box, {:.2f} of ssb".format(level, *shares))
    assert max(shares) < 1

    # In ten dimensions, compare how far each reaches from the truth in random directions.
    box = fastsb.interval(problem, y, unfolding.H, level=1 - (1 - level) / 10, rng=0)
    tester, centre = (
        fastsb.region(problem, y, unfolding.H, **options)._tester,
        unfolding.H @ unfolding.x,
    )
    observation, shares = tester.observe(Pool(2)), []
    for direction in np.random.default_rng(0).normal(size=(15, 10)) * (box.high - box.low):
        ray = HalfLine(observation, tester.quantities, centre, direction)
        ours, ssb = (
            m.reach(ray, level, tester.streams) for m in (tester.method, fastsb.methods.SSB())
        )
        shares.append(
            ours
            / np.array(
                [np.min((np.where(direction > 0, box.high, box.low) - centre) / direction), ssb]
            )
        )
    print(
        "ten bins, median reach: {:.2f} of the box, {:.2f} of ssb".format(
            *np.median(shares, axis=0)
        )
    )
    assert np.median(shares, axis=0).max() < 1
