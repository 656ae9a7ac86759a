"""The points of a slice of X whose means lie nearest to targets, within a box or a ball."""

import numpy as np

from ..common import Floats, Pool
from .elimination import best_plan
from .interior import DOUBLE, Nodes, Program
from .least_squares import Fit

_GAP = 1e-6
# A node rests on a bound that is this many standard deviations away.
_RESTING = 1e-4
# What it costs to leave a face by a standard deviation, beside the pull of the target.
_FACE_PENALTY = 100.0
# The nearest point to a target so many standard deviations away is about the farthest towards it.
FAR = 1000.0
_RIM_STEPS = 4
# By how many standard deviations a point may miss a row of X.
MISS = 1e-7


class Projection:
    """One target in each vector lane. A box must imply X's floors on the means."""

    def __init__(self, K: Floats, program: Program) -> None:
        self._K, self._program = K, program

    @classmethod
    def of(cls, K: Floats, nodes: Nodes, most_cycles: float, boxed: bool) -> "Projection | None":
        """None if one step would take more than so many cycles."""
        has_bound = nodes.has_bound
        has_bound[:, nodes.of_row[nodes.weights != 0]] |= boxed
        is_constant = (nodes.curvature(np.ones(len(K))) > 0) & ~has_bound.any(axis=0)
        if (plan := best_plan(nodes.rows, nodes.pins, is_constant, most_cycles)) is None:
            return None
        return cls(K, Program(nodes, plan, has_bound, np.empty(0)))

    def nearest(
        self,
        z: Floats,
        h: Floats,
        sigma: Floats,
        box: Floats | None,
        targets: Floats,
        faces: list[Floats | None],
        pool: Pool,
    ) -> Floats:
        """Points (N, p) with the h'z of z; NaN for a failure.

        The targets (N, n), and the box (2, n) around zero, are changes of K z in units of `sigma`.
        Each point keeps the constraints that its face rests on, as far as the box lets it.
        """
        nodes, K, p = self._program.nodes, self._K, len(self._program.nodes.moving)
        unit, room = nodes.units(sigma[None] ** 2)[0], nodes.room(z[None])[:, 0]
        pulls = (targets / sigma @ K).take(nodes.moving, axis=1)
        for pull, target, face in zip(pulls, targets, faces, strict=True):
            if face is not None:
                lower, upper = nodes.room(face[None])[:, 0] <= _RESTING * unit
                push = _FACE_PENALTY * (1 + np.abs(target).max()) * (1.0 * lower - upper) / unit
                pull -= push[:p] + nodes.columns @ push[p : -1 - nodes.pins]
        if box is not None:
            used = nodes.weights != 0
            limits = np.sort((box * sigma)[:, used] / nodes.weights[used], axis=0)
            np.minimum.at(room[0], nodes.of_row[used], -limits[0])
            np.minimum.at(room[1], nodes.of_row[used], limits[1])

        ports = np.arange(p), -np.ones(p)
        quadratic = nodes.curvature(sigma**-2)
        (batch,) = self._program.around(h, quadratic, unit[None], room[:, None], ports, DOUBLE)
        no_counts = np.empty((len(pulls), 0))
        objectives, steps, *_ = batch.run(pulls, no_counts, _GAP, pool, release=False)
        points = np.tile(z, (len(pulls), 1))
        points[:, nodes.moving] += steps
        points[np.isnan(objectives)] = np.nan
        return self._snapped(points, unit[:p])

    def within_ball(
        self, fit: Fit, radius: float, pulls: Floats, faces: list[Floats | None], pool: Pool
    ) -> Floats:
        """The same for the targets `y + pulls`, where a constrained fit's chi-square has a limit.

        On the rim, that is the nearest point to a target with a share of the pull. The chi-square
        grows at most as the square of that share, so the steps reach the rim from inside.
        """

        def nearest(shares: Floats) -> tuple[Floats, Floats]:
            targets, sigma = fit.misfit + shares[:, None] * pulls, np.ones(len(self._K))
            points = self.nearest(fit.x, np.array(fit.pinned), sigma, None, targets, faces, pool)
            return points, np.sum((fit.y - points @ self._K.T) ** 2, axis=1)

        least = np.full(len(pulls), fit.chi2)
        if any(face is not None for face in faces):
            on_face = nearest(np.zeros(len(pulls)))[1]
            faces = [face if ok else None for face, ok in zip(faces, on_face < radius, strict=True)]
            least = np.where(on_face < radius, on_face, least)
        shares, spent = np.ones(len(pulls)), np.sum(pulls**2, axis=1)
        for _ in range(_RIM_STEPS):
            shares = np.fmin(shares * np.sqrt((radius - least) / spent.clip(_GAP)), 1.0)
            points, chi2 = nearest(shares)
            if np.all(shares == 1):
                break
            spent = chi2 - least
        return points

    def _snapped(self, points: Floats, unit: Floats) -> Floats:
        """The barriers leave a hair between a point and the bounds that it rests on."""
        nodes, hair = self._program.nodes, np.zeros(points.shape[1])
        hair[nodes.moving] = _RESTING * unit
        X = nodes.region
        snapped = np.where(points <= X.lower + hair, X.lower, points)
        snapped = np.where(points >= X.upper - hair, X.upper, snapped)
        return np.clip(points, X.lower, X.upper) if len(X.rows) else snapped
