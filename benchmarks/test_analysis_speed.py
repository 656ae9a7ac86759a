"""Whole intervals of real analyses, and their toys against pyhf's."""

from functools import partial

import numpy as np
import pytest
from analyses import ANALYSES, combine
from problems import LEVEL

import fastsb


def interval(analysis, rng=0, level=LEVEL, **options):
    return fastsb.interval(*analysis, level=level, rng=rng, workers=1, progress=False, **options)


@pytest.mark.parametrize("name", ANALYSES)
def test_one_interval(table, name):
    analysis = ANALYSES[name]()
    found, proved = interval(analysis), interval(analysis, method="ssb")
    seconds = np.median([table.timed(partial(interval, analysis, seed)) for seed in range(5)])
    ssb = table.timed(partial(interval, analysis, method="ssb"))
    table.note(f"{name}: {seconds:.2f} s, {found.draws:,} toys; ssb {1e3 * ssb:.0f} ms")
    assert proved.low <= found.low < found.high <= proved.high


@pytest.mark.parametrize("level", [0.95, 0.9973, 1 - 5.7e-7])
def test_higher_levels(race, level):
    analysis = ANALYSES["80 bins, Gaussian"]()
    higher, usual = race(
        f"the default at level {level:.9g}",
        "level 0.68",
        lambda: [interval(analysis, seed, level) for seed in range(3)],
        lambda: [interval(analysis, seed) for seed in range(3)],
        (3, 3),
        0.1,
        rounds=3,
    )
    assert higher[0].low < usual[0].low < usual[0].high < higher[0].high


def as_pyhf(problem, y, h):
    """The same likelihood, with each nuisance as a linear `histosys`."""
    import pyhf

    K, background = problem.K[:10], problem.background[:10]
    is_strength = ~problem.K[10:].any(axis=0)
    shifts = [
        {
            "name": f"n{j:02}",
            "type": "histosys",
            "data": {"hi_data": [*background + effect], "lo_data": [*background - effect]},
        }
        for j, effect in enumerate(K[:, ~is_strength].T)
    ]
    samples = [{"name": "background", "data": [*background], "modifiers": shifts}]
    for j in np.flatnonzero(is_strength):
        factor = {"name": f"r{j}", "type": "normfactor", "data": None}
        samples.append({"name": f"signal{j}", "data": [*K[:, j]], "modifiers": [factor]})
    model = pyhf.Model(
        {"channels": [{"name": "all", "samples": samples}]}, poi_name=f"r{h.argmax()}"
    )
    bounds = [
        (0, 100) if low == 0 else (low, high) for low, high in model.config.suggested_bounds()
    ]
    settings = model, model.config.suggested_init(), bounds, model.config.suggested_fixed()
    return lambda mu, data: float(pyhf.infer.test_statistics.tmu_tilde(mu, list(data), *settings))


def test_toys_against_pyhf(race):
    problem, y, h = combine()
    x = fastsb.interval(problem, y, h, method="osb").fit
    means, rng = problem.K @ x + problem.background, np.random.default_rng(0)
    data = np.hstack([rng.poisson(means[:10], (8, 10)), rng.normal(means[10:], size=(8, 33))])
    llr = as_pyhf(problem, y, h)
    _, theirs = race(
        "one toy of a Combine card",
        "pyhf",
        lambda: fastsb.null_quantile(problem, x, h, level=LEVEL, draws=20_000, rng=0, workers=1),
        lambda: [llr(h @ x, one) for one in data],
        (20_000, len(data)),
        rounds=3,
    )
    np.testing.assert_allclose(fastsb.llr(problem, data, h, h @ x), theirs, atol=1e-3)
