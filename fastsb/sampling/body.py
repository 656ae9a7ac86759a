"""B as a solid body: bounded, with no flat direction, and about as wide one way as another."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from ..common import Floats, Pool
from ..likelihoods import BergerBoosSet
from ..solvers import Polyhedron, maximise

_NEWTON_STEPS = 200
_UNBOUNDED = (
    "the set B is unbounded, so it has no uniform distribution: K does not see some direction "
    "that the constraints leave open. Bound x, or use the default interval, which needs no sample"
)


@dataclass(frozen=True)
class Body:
    """The points `z = origin + basis @ w` with `faces @ w <= slack` and
    `|misfit - image @ w|^2 <= radius`."""

    origin: Floats
    basis: Floats
    faces: Floats
    slack: Floats
    image: Floats
    misfit: Floats
    radius: float

    @property
    def dimension(self) -> int:
        return self.basis.shape[1]

    @property
    def room(self) -> float:
        return self.radius - float(self.misfit @ self.misfit)

    def to_z(self, w: Floats) -> Floats:
        return self.origin + w @ self.basis.T

    def shifted(self, w: Floats) -> "Body":
        """The same body, with its origin at w."""
        slack, misfit = self.slack - self.faces @ w, self.misfit - self.image @ w
        return Body(self.to_z(w), self.basis, self.faces, slack, self.image, misfit, self.radius)

    def mapped(self, matrix: Floats) -> "Body":
        """The same body, in coordinates v with `w = matrix @ v`."""
        basis, faces, image = self.basis @ matrix, self.faces @ matrix, self.image @ matrix
        return Body(self.origin, basis, faces, self.slack, image, self.misfit, self.radius)

    def reach(self, direction: Floats) -> float:
        """How far the body extends from its origin, in multiples of `direction`."""
        rates, change = self.faces @ direction, self.image @ direction
        pull, curvature = self.misfit @ change, change @ change
        root = np.sqrt(pull**2 + curvature * self.room)
        ellipsoid = float((pull + root) / curvature) if curvature else np.inf
        return float(np.min(self.slack[rates > 0] / rates[rates > 0], initial=ellipsoid))


def unit_rows(rows: Floats) -> Floats:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def _way_in(faces: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """For faces that meet at a point: a direction off as many as possible, and which those are.

    The others are equalities, stated or hidden (Freund, Roundy and Todd, 1985).
    """
    m, p = faces.shape
    if np.count_nonzero(faces) == m == np.count_nonzero(faces.any(axis=0)):  # bounds, one each
        return -faces.sum(axis=0), np.ones(m, dtype=bool)
    lower = np.append(np.full(p, -np.inf), np.zeros(m))
    upper = np.append(np.full(p, np.inf), np.ones(m))
    rows = np.hstack([faces, np.eye(m)])
    program = Polyhedron(lower, upper, rows, np.full(m, -np.inf), np.zeros(m))
    solution = maximise(np.append(np.zeros(p), np.ones(m)), program)
    assert solution is not None  # zero is feasible
    return solution[:p], solution[p:] > 0.5


def meets_a_face(faces: Floats) -> bool:
    """Whether every direction runs into one of these faces, whose rows have about size one."""
    if np.sum(np.linalg.svd(faces, compute_uv=False) > 1e-10) < faces.shape[1]:
        return False
    free = np.full(faces.shape[1], np.inf)
    receding = Polyhedron(-free, free, faces, np.full(len(faces), -1.0), np.zeros(len(faces)))
    direction = maximise(-faces.sum(axis=0), receding)
    return direction is not None and float(np.sum(faces @ direction)) > -0.5


def _is_bounded(body: Body, tolerance: float) -> bool:
    _, singular, axes = np.linalg.svd(body.image)
    unseen = axes[np.sum(singular > tolerance) :].T
    return not unseen.size or meets_a_face(body.faces @ unseen)


def rounded(body: Body, pool: Pool) -> Body:
    """Move to the analytic centre, in coordinates that make its barrier's Hessian the identity."""
    weight = 1 + min(body.image.shape) / 2  # the ellipsoid stands for that many faces
    for _ in range(_NEWTON_STEPS):
        pool.check()
        pull = -2 * body.misfit @ body.image / body.room
        ellipsoid = np.sqrt(2 * weight / body.room) * body.image
        root = np.vstack([body.faces / body.slack[:, None], ellipsoid, np.sqrt(weight) * pull])
        inverse = scipy.linalg.solve_triangular(np.linalg.qr(root, "r"), np.eye(body.dimension))
        newton = -(body.faces.T @ (1 / body.slack) + weight * pull) @ inverse
        body = body.mapped(inverse)
        decrement = float(np.linalg.norm(newton))
        if decrement < 0.1:
            break
        body = body.shifted(newton * max(1 / (1 + decrement), min(1, body.reach(newton) / 2)))
    return body


def body_of(region: BergerBoosSet) -> Body:
    """Raises ValueError if B is unbounded."""
    X, z, image, misfit, radius = region.outline()
    rows = np.vstack([np.eye(len(z)), X.rows])
    faces, limits = np.vstack([rows, -rows]), np.append(X.all_upper, -X.all_lower)
    faces, limits = faces[np.isfinite(limits)], limits[np.isfinite(limits)]
    slack = (limits - faces @ z) / np.linalg.norm(faces, axis=1)
    faces = unit_rows(faces)

    rounding = 1e-14 * (np.abs(faces) @ np.abs(z)) + 1e-10 * (np.count_nonzero(faces, axis=1) > 1)
    touching = np.flatnonzero(slack <= rounding)
    slack[touching] = 0.0
    inward, opens = _way_in(faces[touching])
    flat = faces[touching[~opens]]
    basis = scipy.linalg.null_space(flat, rcond=1e-10) if len(flat) else np.eye(len(z))
    faces = faces @ basis
    kept = np.linalg.norm(faces, axis=1) > 1e-10
    # An ellipsoid of no rows may have any radius.
    body = Body(z, basis, faces[kept], slack[kept], image @ basis, misfit, radius or 1.0)
    if not body.dimension:
        return body
    if not _is_bounded(body, 1e-13 * np.linalg.norm(image)):
        raise ValueError(_UNBOUNDED)
    if opens.any():
        body = body.shifted(inward @ basis * body.reach(inward @ basis) / 2)
    return rounded(body, region.observation.pool)
