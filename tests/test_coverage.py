"""Whether the intervals cover."""

import numpy as np
import pytest
from helpers import FALSE_ALARM, covers_at_least, ends, hits, many_intervals, unit_problem
from scipy.stats import binomtest

import fastsb

# A true model is rejected in about one trial in a hundred.
pytestmark = pytest.mark.filterwarnings("ignore::fastsb.PoorFitWarning")


def simulate(K, x, trials):
    return K @ x + np.random.default_rng(0).normal(size=(trials, len(K)))


@pytest.mark.parametrize(("name", "coverage"), [("two-d", 0.760), ("three-d", 0.640)])
def test_osb_covers_as_it_is_known_to(name, coverage):
    example = fastsb.examples.load(name)
    data = simulate(example.problem.K, example.x, 100_000)
    covered = fastsb.llr(example.problem, data, example.h, example.truth) <= 0.988946
    assert binomtest(int(covered.sum()), len(data), coverage).pvalue > FALSE_ALARM


@pytest.mark.parametrize("trials", [400, pytest.param(4000, marks=pytest.mark.slow)])
def test_the_default_covers_where_osb_does_not(trials):
    example = fastsb.examples.three_d()
    data = simulate(example.problem.K, example.x, trials)
    default, osb = (
        many_intervals(example.problem, data, example.h, level=0.68, method=method)
        for method in ("adaosb", "osb")
    )
    print(f"three-d: default {hits(default, -1) / trials:.3f}, osb {hits(osb, -1) / trials:.3f}")
    assert covers_at_least(default, example.truth, 0.68)
    # On the same data sets, the default must gain what osb lacks: 4% of them.
    gained = hits(default, example.truth) - hits(osb, example.truth)
    assert binomtest(max(gained, 0), trials, 0.04, alternative="less").pvalue > FALSE_ALARM


@pytest.mark.slow
def test_the_default_covers_three_d_at_its_worst_truth_for_level_95():
    example, x = fastsb.examples.three_d(), np.array([0, 0, 2.0])
    results = many_intervals(example.problem, simulate(np.eye(3), x, 4000), example.h)
    print(f"three-d at (0, 0, 2): {hits(results, -2) / len(results):.4f}")
    assert covers_at_least(results, -2, 0.95)


@pytest.mark.slow
def test_the_default_covers_both_twins(unfolding80):
    d = unfolding80
    results = many_intervals(d["problem"], d["y"], d["h"], level=0.68)
    length = np.mean([np.diff(ends(result)) for result in results])
    coverage = [hits(results, d["h"] @ d[x]) / len(results) for x in ("x_twin_low", "x_twin_high")]
    print(f"unfolding80: twins {coverage}, mean length {length:.0f}")
    assert min(coverage) >= 0.68
    assert length <= 2200


@pytest.mark.slow
@pytest.mark.parametrize("side", [0, 1])
def test_the_default_covers_the_worst_truth_that_a_long_search_finds(unfolding, side):
    problem, h = unfolding.problem, unfolding.h
    long_search = fastsb.AdaOSB(samples=96)
    x = fastsb.interval(
        problem, unfolding.simulate(0), h, level=0.68, method=long_search, rng=0
    ).worst_x[side]
    sigma = problem.noise.sigma
    data = sigma * simulate(problem.K / sigma[:, None], x, 400)
    results, osb = (
        many_intervals(problem, data, h, level=0.68, method=m) for m in ("adaosb", "osb")
    )
    print(f"worst truth {side}: default {hits(results, h @ x) / 400}, osb {hits(osb, h @ x) / 400}")
    assert covers_at_least(results, h @ x, 0.68)
    assert not covers_at_least(osb, h @ x, 0.68)


@pytest.mark.slow
def test_the_default_covers_at_the_tip_of_a_shape_cone():
    problem, h = unit_problem(np.eye(8), ["decreasing", "convex"]), np.eye(8)[3]
    results = many_intervals(problem, simulate(np.eye(8), np.zeros(8), 1000), h, level=0.68)
    print(f"tip of a cone: {hits(results, 0) / len(results)}")
    assert covers_at_least(results, 0, 0.68)
