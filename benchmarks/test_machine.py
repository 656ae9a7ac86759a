"""How well the kernels use the processor."""

import platform
import re

import numba
import numpy as np

import fastsb
from fastsb.common.parallel import Pool
from fastsb.common.streams import Streams
from fastsb.kernels.active_set.iteration import optimise
from fastsb.sampling.body import body_of
from fastsb.sampling.polytope import RADIUS, bounding_polytope
from fastsb.sampling.vaidya import VaidyaWalk


def test_share_of_the_peak(table, unfolding):
    model, pool, square = unfolding.problem._model, Pool(1), np.ones((1000, 1000))
    null = model.null(
        model.feasible.locate(unfolding.x), model.functionals(unfolding.H).rows[6], pool
    )
    region = model.observe(unfolding.data(1)[0], pool).berger_boos(0.01)
    origin = np.zeros(model.unknowns)
    walk = VaidyaWalk.on(*bounding_polytope(region, body_of(region), Streams(0)), origin)
    rows, p = walk.slabs.rows.shape

    def draw():
        return null(Streams(0).generator().standard_normal((1000, model.normals_per_toy)))

    # Each piece of work, with the operations that its algorithm needs.
    work = {
        "matrix product": (lambda: square @ square, 2 * 1000**3),
        "llr, updates of the factor only": (draw, 2 * p * draw().row_passes),
        "Vaidya walk": (
            lambda: walk.chain(origin, 200, RADIUS, Streams(0), pool),
            200 * (3 * rows + p) * p**2,
        ),
    }
    rates = np.max(
        [[count / table.timed(run) for run, count in work.values()] for _ in range(15)], axis=0
    )
    for name, rate in zip(work, rates, strict=True):
        table.note(f"{name}: {rate / 1e9:.1f} GFLOP/s, {rate / rates[0]:.0%} of the measured peak")
    assert rates.argmax() == 0


def test_the_iteration_is_vectorised_and_allocates_nothing(table):
    fit = fastsb.examples.two_d().problem._model.observe(np.ones(2), Pool(1)).fit
    signature = tuple(map(numba.typeof, (fit.solver.system, fit.tableau, fit._y)))
    optimise.compile(signature)
    assembly = optimise.inspect_asm(signature)
    assert not re.search("NRT_|malloc", assembly)
    assert "contract <8 x double>" in optimise.inspect_llvm(signature)
    if platform.machine() == "x86_64":
        packed = len(re.findall(r"vfn?m(?:add|sub)\d+pd\s.*%[yz]mm", assembly))
        table.note(
            f"The iteration's code has {packed} full-width fused multiply-adds, and no allocation"
        )
