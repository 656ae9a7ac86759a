"""Long work says how far it is."""

import time

import numpy as np
import pytest

import fastsb
from fastsb.common.parallel import Pool, _progress_bar


def folded():
    bounds = {"flux": (0, 500), "index": (0, 5)}
    given = [60, 30, 15], np.eye(3), [1, 2, 4, 8], fastsb.folding.PowerLaw()
    return fastsb.folding.fit(*given, bounds=bounds, method="osb", rng=0)


T = np.linspace(0, 1, 60)
Y = np.random.default_rng(0).normal(size=60)
CALLS = {
    "dependence_graph": lambda **bar: fastsb.gof.dependence_graph({"t": T, "y": Y}, **bar),
    "region": lambda **bar: fastsb.sps.region(np.c_[T, T**2], Y, level=0.8, **bar),
    "kernel_region": lambda **bar: fastsb.sps.kernel_region(
        T, Y, fastsb.sps.gaussian_kernel(0.3), level=0.8, **bar
    ),
    "goodness_of_fit": lambda **bar: fastsb.folding.goodness_of_fit(folded(), toys=39, **bar),
    "compare": lambda **bar: fastsb.folding.compare({"a": folded()}, toys=39, **bar),
    "vaidya_walk": lambda **bar: fastsb.vaidya_walk([[1], [-1]], [1, 1], [0], 50, **bar),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_companion_plans_its_work_for_the_bar(name, monkeypatch):
    host, stages = Pool._host, []

    def and_note_the_stage(pool, job):
        value = host(pool, job)
        stages.append(pool.stage)
        return value

    monkeypatch.setattr(Pool, "_host", and_note_the_stage)
    CALLS[name](rng=0, progress=False)
    assert stages[-1].name
    assert stages[-1].planned or stages[-1].seconds


def test_the_bar_is_drawn_again_when_a_new_stage_sets_it_back(capsys):
    pool = Pool(1)
    with _progress_bar(pool, True) as redraw:
        for stage, done in ("fitting", 9), ("searching", 1):
            pool.begin(stage, 10)
            pool.advance(done)
            time.sleep(0.11)  # tqdm draws ten times a second at most
            redraw()
    assert "searching  10%" in capsys.readouterr().err
