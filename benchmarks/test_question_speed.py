"""Limits, ratios and tests against the interval of one functional, and a p-value against pyhf's."""

import numpy as np
import pytest
from problems import LEVEL

import fastsb

EXAMPLE, SEEDS = fastsb.examples.unfolding(), range(6)
DATA = [EXAMPLE.simulate(seed) for seed in SEEDS]


def each(function, h=EXAMPLE.h, values=None, **options):
    return [
        function(
            EXAMPLE.problem,
            DATA[i],
            h,
            *([values[i]] if values else []),
            rng=i,
            workers=1,
            **options,
        )
        for i in SEEDS
    ]


def against_intervals(race, work, ours, most, level=LEVEL):
    def intervals():
        return each(fastsb.interval, level=level)

    return race(
        work, f"an interval at level {level:g}", ours, intervals, (6, 6), 1 / most, rounds=3
    )


def test_a_ratio(race):
    share = fastsb.Ratio(EXAMPLE.h, EXAMPLE.H[1:9].sum(axis=0))
    found, _ = against_intervals(
        race, "a ratio", lambda: each(fastsb.interval, share, level=LEVEL), 2
    )
    assert all(0 < one.low < one.high < 1 for one in found)


def test_a_limit(race):
    options = {"level": 0.95, "alternative": "less"}
    found, _ = against_intervals(
        race, "an upper limit", lambda: each(fastsb.interval, **options), 1, 0.95
    )
    assert all(one.low == 0 for one in found)


@pytest.mark.parametrize("level", [LEVEL, 0.95, 0.99994])
def test_a_pvalue(race, level):
    ends = [one.high for one in each(fastsb.interval, level=level)]
    found, _ = against_intervals(
        race,
        f"a p-value of {1 - level:.2g}",
        lambda: each(fastsb.hypothesis_test, values=ends),
        1,
        level,
    )
    assert np.median([one.pvalue for one in found]) == pytest.approx(1 - level, rel=0.5)


@pytest.mark.parametrize(("factor", "level"), [(1, LEVEL), (1.03, 0.95)])
def test_a_joint_test(race, factor, level):
    values = [factor * EXAMPLE.H @ EXAMPLE.x] * len(SEEDS)
    found, _ = against_intervals(
        race,
        f"a joint test of ten bins, {factor:g} times the truth",
        lambda: each(fastsb.hypothesis_test, EXAMPLE.H, values),
        3,
        level,
    )
    assert all(one.draws for one in found)


def test_two_levels(race):
    both, (_, outer) = race(
        "levels 0.68 and 0.95 in one call",
        "two calls",
        lambda: each(fastsb.interval, level=[LEVEL, 0.95]),
        lambda: [each(fastsb.interval, level=level) for level in (LEVEL, 0.95)],
        (6, 6),
        1,
        rounds=3,
    )
    assert [one.high[1] for one in both] == pytest.approx([one.high for one in outer], rel=0.01)


def test_a_pvalue_with_nuisances_is_no_smaller_than_that_of_pyhf(table):
    import pyhf

    signal, background, y = np.array([4.0, 2.0]), np.array([9.0, 14.0]), [17, 17]
    effects = {"size": np.array([1.5, 2.5]), "shape": np.array([1.2, -0.8])}
    shifts = [
        {
            "name": name,
            "type": "histosys",
            "data": {"hi_data": [*background + one], "lo_data": [*background - one]},
        }
        for name, one in effects.items()
    ]
    samples = [
        {
            "name": "signal",
            "data": [*signal],
            "modifiers": [{"name": "mu", "type": "normfactor", "data": None}],
        },
        {"name": "background", "data": [*background], "modifiers": shifts},
    ]
    model = pyhf.Model({"channels": [{"name": "all", "samples": samples}]})
    settings = (
        model,
        model.config.suggested_init(),
        model.config.suggested_bounds(),
        model.config.suggested_fixed(),
    )
    data, rng, toys = [*y, 0, 0], np.random.default_rng(0), 2000
    means = model.expected_data(pyhf.infer.mle.fixed_poi_fit(0, data, *settings))
    drawn = np.hstack([rng.poisson(means[:2], (toys, 2)), rng.normal(means[2:], size=(toys, 2))])
    observed, *simulated = (
        pyhf.infer.test_statistics.q0(0, list(one), *settings) for one in [data, *drawn]
    )
    theirs = np.mean(np.array(simulated) >= observed)
    error = np.sqrt(theirs * (1 - theirs) / toys)

    nuisances = {name: fastsb.Nuisance(one, value=0, sigma=1) for name, one in effects.items()}
    stated = {"constraints": "nonnegative", "background": background, "nuisances": nuisances}
    problem = fastsb.Problem(signal[:, None], noise=fastsb.Poisson(), **stated)
    ours = fastsb.hypothesis_test(problem, y, [1], 0, alternative="greater", rng=0)
    table.note(f"a p-value with nuisances: {ours.pvalue:.4f} +- {ours.pvalue_error:.4f}")
    table.note(f"the same by pyhf's toys: {theirs:.4f} +- {error:.4f}")
    assert ours.llr == pytest.approx(observed, abs=1e-3)
    assert ours.pvalue > theirs - 3 * np.hypot(error, ours.pvalue_error)
