"""The polytope around B of Stanley, Batlle, Patil, Kuusela and Owhadi (2024), and its chains."""

import numpy as np

from ..common import Floats, SolverError, Streams
from ..likelihoods import BergerBoosSet
from ..solvers import Polyhedron, maximise
from .body import Body
from .vaidya import VaidyaWalk

RADIUS = 0.5
_RANDOM_FACES = 200
CHAINS = 12
_BURN_IN_STEPS = 500


def bounding_polytope(region: BergerBoosSet, body: Body, streams: Streams) -> tuple[Floats, Floats]:
    """Faces `A w <= b` that touch B along the axes of x, those of K'K, and random directions."""
    if region.is_polytope:  # only the ball of the Gaussian rows needs faces
        limits = np.sqrt(body.radius) + np.append(body.misfit, -body.misfit)
        A, b = np.vstack([body.faces, body.image, -body.image]), np.append(body.slack, limits)
        return A[A.any(axis=1)], b[A.any(axis=1)]
    model, p = region.observation.model, region.observation.model.unknowns
    K = model.K @ model.feasible.coordinates.from_x(np.eye(p)).T
    paired = np.vstack([np.eye(p), np.linalg.svd(K)[2]])
    directions = np.vstack([paired, streams.generator().standard_normal((_RANDOM_FACES, p))])
    rows = model.functionals(directions).rows
    low, high = region.extent(rows) - rows @ body.origin
    faces = rows @ body.basis
    # Equalities leave some directions no extent.
    extends = high - low > 1e-9 + 1e-14 * (np.abs(rows) @ np.abs(body.origin))
    extends &= high - low < 1e6 * np.linalg.norm(faces, axis=1)
    both = extends & (np.arange(len(rows)) < len(paired))
    A, b = np.vstack([faces[extends], -faces[both]]), np.append(high[extends], -low[both])
    if len(model.feasible.region.rows) or model.feasible.coordinates.order:  # else A has X's bounds
        A, b = np.vstack([A, body.faces]), np.append(b, body.slack)
    return A, b


def chebyshev_centre(A: Floats, b: Floats) -> Floats:
    """The centre of the largest ball inside `A w <= b`."""
    norms, free = np.linalg.norm(A, axis=1), np.full(A.shape[1] + 1, np.inf)
    rows = np.column_stack([A / norms[:, None], np.ones(len(A))])
    balls = Polyhedron(-free, free, rows, -np.inf * norms, b / norms)
    solution = maximise(np.eye(len(free))[-1], balls)
    if solution is None or solution[-1] <= 0:
        raise SolverError("the polytope around B has no interior")
    return solution[:-1]


def walk_around(
    region: BergerBoosSet, body: Body, size: int, anchors: Floats | None, streams: Streams
) -> Floats:
    """Points (size, d) of the polytope, from chains that start between its centre and anchors."""
    pool = region.observation.pool
    A, b = bounding_polytope(region, body, streams["faces"])
    centre = chebyshev_centre(A, b)
    walk = VaidyaWalk.on(A, b, centre)
    if anchors is None:
        burn_in, starts = _BURN_IN_STEPS, np.tile(centre, (CHAINS, 1))
    else:
        ends = np.linalg.lstsq(body.basis, (anchors - body.origin).T)[0].T
        stops = -(-CHAINS // len(ends))
        shares = np.arange(1, stops + 1) / (stops + 1)
        burn_in, starts = 0, np.concatenate([centre + share * (ends - centre) for share in shares])
    steps = burn_in - (-size // len(starts))
    pool.begin("sampling", len(starts) * steps)
    chains = pool.map(
        lambda i: walk.chain(starts[i], steps, RADIUS, streams["chains"][i], pool)[burn_in:],
        range(len(starts)),
    )
    return np.concatenate(chains)[:size]
