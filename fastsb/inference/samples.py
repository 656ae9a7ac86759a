"""The public samplers."""

import numpy as np
from numpy.typing import ArrayLike

from ..common.arrays import Floats
from ..common.errors import warn_of_poor_fit
from ..common.parallel import Pool, run
from ..common.streams import Seed, Streams
from ..common.validation import (
    as_choice,
    as_count,
    as_floats,
    as_probability,
    as_vectors,
    check_size,
    check_unknowns,
)
from ..likelihoods.base import BergerBoosSet
from ..problem import Problem, model_of
from ..sampling import SAMPLERS, draw_points
from ..sampling.body import meets_a_face, unit_rows
from ..sampling.vaidya import VaidyaWalk


def sample(
    problem: Problem,
    y: ArrayLike,
    size: int,
    *,
    eta: float = 0.01,
    sampler: str = "auto",
    rng: Seed = None,
    workers: int | None = None,
) -> Floats:
    """Points (size, p) drawn uniformly from B, the `1 - eta` confidence set for x.

    Parameters
    ----------
    sampler
        "vgs" gives independent points, and needs K of full column rank. "hit-and-run" gives
        thinned chains, one after another. "auto" takes the first where it is efficient, and else
        the second. "vaidya" gives unthinned chains on a polytope around B, which can be far larger.

    Raises
    ------
    ValueError
        For bad input, or if B is unbounded.

    Warns
    -----
    PoorFitWarning
        If the data reject the model. B is then widened by the best fit's chi-square.
    """
    model, y = model_of(problem), problem._data(y)
    size, eta = as_count("size", size), as_probability("eta", eta)
    sampler, streams = as_choice("sampler", sampler, SAMPLERS), Streams.of(rng)
    check_size("the sample", (size, model.unknowns))

    def job(pool: Pool) -> tuple[BergerBoosSet, Floats]:
        region = model.observe(y, pool).berger_boos(eta)
        return region, model.to_x(draw_points(region, size, sampler, streams))

    region, points = run(job, workers)
    if region.poor_fit:
        warn_of_poor_fit(model.statistic, region.observation.s2, model.bins)
    return points


def vaidya_walk(
    A: ArrayLike,
    b: ArrayLike,
    start: ArrayLike,
    steps: int,
    *,
    radius: float = 0.5,
    rng: Seed = None,
) -> Floats:
    """One Vaidya chain on the bounded polytope `A x <= b`: the point (steps, p) after each step.

    `start` must lie strictly inside. A larger `radius` takes longer steps and rejects more.
    """
    A = as_floats("A", A, 2)
    check_unknowns("A", A)
    b = as_vectors("b", b, len(A), "rows in A")
    start = as_vectors("start", start, A.shape[1], "columns in A")
    steps, radius = as_count("steps", steps), float(as_floats("radius", radius, 0))
    check_size("the chain", (steps, len(start)))
    if radius <= 0:
        raise ValueError(f"radius must be positive, not {radius:g}")
    slack, is_face = b - A @ start, A.any(axis=1)
    if (outside := (slack < 0) | ((slack == 0) & is_face)).any():
        i = int(np.argmax(outside))
        raise ValueError(
            f"start must lie strictly inside A x <= b, but row {i} has slack {slack[i]:g}"
        )
    streams = Streams.of(rng)

    def job(pool: Pool) -> Floats:
        norms = np.linalg.norm(A, axis=0)
        if not (norms.all() and meets_a_face(unit_rows(A[is_face] / norms))):
            raise ValueError("A x <= b is unbounded, so it has no uniform distribution")
        return VaidyaWalk.on(A[is_face], b[is_face], start).chain(
            start, steps, radius, streams, pool
        )

    return run(job, workers=1)
