"""Larger and taller problems."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from problems import LEVEL, Setting, grown
from scipy.optimize import nnls

import fastsb
from fastsb.calibration.toys import Toys
from fastsb.common import Pool
from fastsb.solvers.interior import SINGLE

either_smearing = pytest.mark.parametrize("smearing", ["wide", "narrow"])


@either_smearing
@pytest.mark.parametrize("p", [80, 160, 320, 800])
def test_llr_against_nnls(race, p, smearing):
    setting = grown(p, smearing)
    size = max(round(1000 * (80 / p) ** 2), 32)
    data, theirs = setting.data(size), max(size // 10, 2)
    _, norms = race(
        f"one llr, p = {p}, {smearing} smearing",
        "one nnls fit",
        lambda: setting.llr(data),
        lambda: [nnls(setting.K, y, maxiter=100 * p)[1] for y in data[:theirs]],
        (size, theirs),
        4,
        rounds=5,
    )
    assert setting.interval(data[0], method="osb").s2 == pytest.approx(norms[0] ** 2)


def test_rough_toys_of_a_banded_response(table):
    costs = {}
    for p in (80, 320, 800, 3200):
        setting = grown(p, "narrow")
        model = setting.problem._model
        toys = Toys.rough(model, model.functionals(setting.h[None]).rows[0], Pool(1), 1 - LEVEL)
        null = toys.null(model.feasible.locate(setting.x))
        normals = np.random.default_rng(0).normal(size=(160, model.normals_per_toy))
        seconds = min(table.timed(partial(null, normals)) for _ in range(5)) / len(normals)
        room = model.lockstep._program.lanes(SINGLE)
        held = sum(one.nbytes for one in (*room[:3], *room.point, *room.change, *room[5:]))
        costs[p] = model.lockstep.cycles / p
        table.note(f"One rough toy at p = {p}: {1e6 * seconds:.0f} us, in {held / 1e6:.2f} MB")
    assert max(costs.values()) < 1.5 * min(costs.values())


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    ("p", "smearing", "megabytes"), [(80, "wide", 500), (800, "wide", 1000), (800, "narrow", 1000)]
)
def test_memory_of_one_interval(table, unfolding, p, smearing, megabytes):
    unfolding.interval(unfolding.data(1)[0])  # fills the cache
    code = f"""
import pathlib, problems, time
setting, start = problems.grown({p}, {smearing!r}), time.perf_counter()
setting.interval(setting.data(1)[0], workers=None)
print(time.perf_counter() - start)
status = pathlib.Path("/proc/self/status").read_text()
print(status.split("VmHWM:")[1].split()[0])
"""
    output = subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parent)
    seconds, kilobytes = map(float, output.split())
    table.note(f"One interval at p = {p}, {smearing}: {seconds:.1f} s, {kilobytes / 1024:.0f} MB")
    assert kilobytes / 1024 < megabytes


def test_a_tall_problem(race):
    rng = np.random.default_rng(0)
    K, x, h = rng.normal(size=(100_000, 20)) / 300, np.arange(20.0) % 2, np.ones(20)
    tall, reduced = Setting(K, x, h[None], h), Setting(np.linalg.qr(K, "r"), x, h[None], h)

    def quantile(setting):
        return fastsb.null_quantile(
            setting.problem, x, h, level=LEVEL, draws=20_000, rng=0, workers=1
        )

    found = race(
        "one draw, 100,000 x 20",
        "its 20 x 20 reduction",
        lambda: quantile(tall),
        lambda: quantile(reduced),
        (20_000, 20_000),
    )
    assert found[0] == pytest.approx(found[1])
