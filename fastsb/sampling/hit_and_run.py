"""Hit-and-run chains on B itself."""

import numpy as np

from ..common import Floats, Pool, Streams, spans
from ..common.arrays import pad
from ..kernels.samplers.hit_and_run import Chords, sweep
from .body import Body

CHAINS = 16
_SWEEPS_PER_POINT = 8
_BURN_IN_POINTS = 25
_PILOT_POINTS_PER_DIMENSION = 20
_OPERATIONS_PER_CALL = 2e7


def _chains(body: Body, starts: Floats, length: int, streams: Streams, pool: Pool) -> Floats:
    """Points (chains, length, d)."""
    slack = pad(body.slack)
    slack[len(body.slack) :] = 1.0
    curvatures = np.sum(body.image**2, axis=0)
    faces, images = pad(body.faces.T), pad(body.image.T)
    chords = Chords(faces, slack, images, curvatures, pad(body.misfit), body.radius)
    per_point = _SWEEPS_PER_POINT * body.dimension * (len(slack) + len(chords.misfit) + 64)
    block = max(int(_OPERATIONS_PER_CALL / per_point), 1)

    def chain(index: int) -> Floats:
        rng, w = streams[index].generator(), starts[index].copy()
        points = np.empty((length, body.dimension))
        scratch = np.empty_like(slack), np.empty_like(chords.misfit)
        for span in spans(length, block):
            pool.check()
            uniforms = rng.random((len(points[span]), _SWEEPS_PER_POINT, body.dimension))
            sweep(chords, w, uniforms, points[span], *scratch)
            pool.advance(len(uniforms))
        return points

    return np.array(pool.map(chain, range(len(starts))))


def hit_and_run_points(body: Body, size: int, streams: Streams, pool: Pool) -> Floats:
    """Points (size, d), one chain after another."""
    d = body.dimension
    pilot = -(-_PILOT_POINTS_PER_DIMENSION * max(d, 10) // CHAINS)
    length = -(-size // CHAINS)
    pool.begin("sampling", CHAINS * (_BURN_IN_POINTS + pilot + length))
    points = _chains(body, np.zeros((CHAINS, d)), _BURN_IN_POINTS + pilot, streams["pilot"], pool)
    # The pilot's covariance rounds the body better than the barrier did. Its symmetric root
    # keeps the axes near the barrier's, along which few faces move.
    covariance = np.cov(points[:, _BURN_IN_POINTS:].reshape(-1, d).T)
    spread, axes = np.linalg.eigh(np.atleast_2d(covariance))
    root = axes * np.sqrt(spread) @ axes.T
    starts = np.linalg.solve(root, points[:, -1].T).T
    points = _chains(body.mapped(root), starts, length, streams["chains"], pool)
    return points.reshape(-1, d)[:size] @ root.T
