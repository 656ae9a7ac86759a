"""The public samplers."""

import numpy as np
from numpy.typing import ArrayLike

from ..common import Floats, Pool, Seed, Streams, run
from ..common.errors import warn_of_poor_fit
from ..common.validation import (
    as_choice,
    as_count,
    as_floats,
    as_positive,
    as_probability,
    as_vectors,
    check_size,
    check_unknowns,
)
from ..likelihoods import BergerBoosSet
from ..problem import Problem, likelihood_of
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
    progress: bool | None = None,
) -> Floats:
    """Points drawn uniformly from B, the set of truths that the data leave plausible.

    Parameters
    ----------
    problem : Problem
        The response, the noise and the constraints.
    y : array_like, shape (n,)
        The data.
    size : int
        The number of points.
    eta : float
        The chance that B misses the truth.
    sampler : {"auto", "vgs", "hit-and-run", "vaidya"}
        How to draw them.

        - "vgs" gives independent points. It needs Gaussian noise, and K of full column rank.
        - "hit-and-run" gives 16 thinned chains, one after another.
        - "auto" is "vgs" if that keeps 1% of its attempts, and else "hit-and-run".
        - "vaidya" gives 12 unthinned chains on a polytope around B. That can be far larger than
          B, and the chains mix slowly in many dimensions.
    rng : int, Generator or SeedSequence
        The source of the random numbers. With None, a seed is drawn.
    workers : int
        The number of threads. None stands for all cores. The answer does not depend on it.
    progress : bool
        Whether to show a progress bar. None shows one on a terminal, once the work takes a second.

    Returns
    -------
    ndarray, shape (size, p)
        The points. The problem's `unknown_nuisances`, if it has any, are further columns.

    Raises
    ------
    ValueError
        For bad input, or if B is unbounded.
    SolverError
        If a solve does not converge.

    Warns
    -----
    PoorFitWarning
        If the data reject the model. B is then widened by the best fit's chi-square.

    Examples
    --------
    >>> import fastsb
    >>> points = fastsb.sample(fastsb.examples.two_d().problem, y=[0.5, 4], size=1000, rng=0)
    >>> points.shape, bool(points.min() >= 0)
    ((1000, 2), True)
    """
    model, y = likelihood_of(problem), problem._data(y)
    size, eta = as_count("size", size), as_probability("eta", eta)
    sampler, streams = as_choice("sampler", sampler, SAMPLERS), Streams.of(rng)
    check_size("the sample", (size, model.unknowns))

    def job(pool: Pool) -> tuple[BergerBoosSet, Floats]:
        region = model.observe(y, pool).berger_boos(eta)
        return region, model.to_x(draw_points(region, size, sampler, streams))

    region, points = run(job, workers, progress)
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
    progress: bool | None = None,
) -> Floats:
    """One chain of the Vaidya walk, which tends to be uniform on the polytope `A x <= b`.

    Parameters
    ----------
    A : array_like, shape (m, p)
        The faces of a bounded polytope.
    b : array_like, shape (m,)
        Their limits.
    start : array_like, shape (p,)
        A point strictly inside.
    steps : int
        The length of the chain.
    radius : float
        The size of a step. A larger one moves farther, and is rejected more often.
    rng : int, Generator or SeedSequence
        The source of the random numbers. With None, a seed is drawn.
    progress : bool
        Whether to show a progress bar. None shows one on a terminal, once the work takes a second.

    Returns
    -------
    ndarray, shape (steps, p)
        The point after each step.

    Raises
    ------
    ValueError
        For bad input, an unbounded polytope, or a start that is not inside.

    Examples
    --------
    >>> import fastsb
    >>> triangle = [[-1, 0], [0, -1], [1, 1]], [0, 0, 1]
    >>> chain = fastsb.vaidya_walk(*triangle, start=[0.2, 0.2], steps=1000, rng=0)
    >>> chain.shape, bool(chain.sum(axis=1).max() < 1)
    ((1000, 2), True)
    """
    A = as_floats("A", A, 2)
    check_unknowns("A", A)
    b = as_vectors("b", b, len(A), "rows in A")
    start = as_vectors("start", start, A.shape[1], "columns in A")
    steps, radius = as_count("steps", steps), as_positive("radius", radius)
    check_size("the chain", (steps, len(start)))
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
        walk = VaidyaWalk.on(A[is_face], b[is_face], start)
        pool.begin("sampling", steps)
        return walk.chain(start, steps, radius, streams, pool)

    return run(job, 1, progress)
