"""Whether the intervals cover."""

import numpy as np
import pytest
from scipy.stats import binomtest

import fastsb
from tests.helpers import FALSE_ALARM, ends, hits, many_intervals, unit_problem

# A true model is rejected in about one trial in a hundred.
pytestmark = pytest.mark.filterwarnings("ignore::fastsb.PoorFitWarning")


def simulate(K, x, trials):
    return K @ x + np.random.default_rng(0).normal(size=(trials, len(K)))


def study(problem, x, h, trials, level=0.68):
    found = fastsb.coverage(
        problem, x, h, methods=["adaosb", "osb"], trials=trials, level=level, rng=0
    )
    print(found)
    return [round(method.coverage * trials) for method in found.values()]


def enough(hits, trials, rate):
    return binomtest(max(hits, 0), trials, rate, alternative="less").pvalue > FALSE_ALARM


@pytest.mark.parametrize(("name", "coverage"), [("two-d", 0.760), ("three-d", 0.640)])
def test_osb_covers_as_it_is_known_to(name, coverage):
    example = fastsb.examples.load(name)
    data = simulate(example.problem.K, example.x, 100_000)
    covered = fastsb.llr(example.problem, data, example.h, example.truth) <= 0.988946
    assert binomtest(int(covered.sum()), len(data), coverage).pvalue > FALSE_ALARM


@pytest.mark.slow
def test_the_default_covers_where_osb_does_not():
    example = fastsb.examples.three_d()
    default, osb = study(example.problem, example.x, example.h, 400)
    assert enough(default, 400, 0.68)
    # On the same data sets, the default must gain what osb lacks: 4% of them.
    assert enough(default - osb, 400, 0.04)


@pytest.mark.slow
def test_the_default_covers_both_twins(unfolding80):
    d = unfolding80
    results = many_intervals(d["problem"], d["y"], d["h"], level=0.68)
    length = np.mean([np.diff(ends(result)) for result in results])
    coverage = [hits(results, d["h"] @ d[x]) / len(results) for x in ("x_twin_low", "x_twin_high")]
    print(f"unfolding80: twins {coverage[0]} and {coverage[1]}, mean length {length:.0f}")
    assert min(coverage) >= 0.68
    assert length <= 2200


@pytest.mark.slow
def test_the_default_covers_at_the_tip_of_a_shape_cone():
    problem = unit_problem(np.eye(8), ["decreasing", "convex"])
    assert enough(study(problem, np.zeros(8), np.eye(8)[3], 400)[0], 400, 0.68)


@pytest.mark.slow
def test_the_default_covers_where_the_quantile_has_many_peaks():
    # With alternating signs, the peaks have a few spikes of one sign, wherever those lie.
    x, h = np.tile([1.5, 0.0], 15), (-1.0) ** np.arange(30)
    x[1:20:4] = 4
    assert enough(study(unit_problem(np.eye(30)), x, h, 400)[0], 400, 0.68)
