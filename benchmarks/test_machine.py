"""How well the kernels use the processor."""

import platform
import re
from functools import partial

import numba
import numpy as np

import fastsb
from fastsb.calibration.toys import Toys
from fastsb.common.parallel import Pool
from fastsb.common.streams import Streams
from fastsb.kernels.active_set.iteration import optimise
from fastsb.sampling.body import body_of
from fastsb.sampling.polytope import RADIUS, bounding_polytope
from fastsb.sampling.vaidya import VaidyaWalk


def test_share_of_the_peak(table, unfolding):
    model, pool, square = unfolding.problem._model, Pool(1), np.ones((1000, 1000))
    z, h = model.feasible.locate(unfolding.x), model.functionals(unfolding.H).rows[6]
    null, rough = model.null(z, h, pool), Toys.rough(model, h, pool, 0.31).null(z)
    region = model.observe(unfolding.data(1)[0], pool).berger_boos(0.01)
    origin = np.zeros(model.unknowns)
    walk = VaidyaWalk.on(*bounding_polytope(region, body_of(region), Streams(0)), origin)
    rows, p = walk.slabs.rows.shape

    normals = Streams(0).generator().standard_normal((1024, model.normals_per_toy))
    draw, single = partial(null, normals), square.astype(np.float32)
    # A step forms and factorises the matrix, and makes six passes over K and four over the factor.
    graph = model.lockstep._program.plan.graph
    links, widths = np.diff(graph.starts), np.arange(1, len(graph.first) + 1) - graph.first
    per_step = 2 * links @ (links + 1.0) + np.minimum(widths, np.median(widths)) @ widths / 2
    per_step += 24 * links.sum() + 4 * widths.sum()

    # Each piece of work, with the operations that its algorithm needs.
    work = {
        "matrix product": (lambda: square @ square, 2 * 1000**3),
        "llr, updates of the factor only": (draw, 2 * p * draw().row_passes),
        "matrix product, single": (lambda: single @ single, 2 * 1000**3),
        "lockstep, its linear algebra only, single": (
            partial(rough, normals),
            2 * 16 * per_step * rough(normals).iterations,
        ),
        "Vaidya walk": (
            lambda: walk.chain(origin, 200, RADIUS, Streams(0), pool),
            200 * (3 * rows + p) * p**2,
        ),
    }
    rates = np.max(
        [[count / table.timed(run) for run, count in work.values()] for _ in range(15)], axis=0
    )
    for name, rate in zip(work, rates, strict=True):
        peak = rates[2 if name.endswith("single") else 0]
        table.note(f"{name}: {rate / 1e9:.1f} GFLOP/s, {rate / peak:.0%} of the measured peak")
        assert rate <= peak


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
