"""Fits from several starts, and the tangent problem at a point."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...common import Floats, Pool, SolverError
from ...common.arrays import range_basis
from ...functions.calls import fault, in_words
from ...kernels.active_set.exits import DONE, FAILED
from ...solvers import Polyhedron, Solver
from ...solvers.nonlinear import Accuracy, NonlinearSolver, Optima
from ..rows import Rows, RowToys
from .surface import Surface

EXACT = Accuracy(1e-10, 2000)
# Optima whose deviances differ by less than this count as equally good.
SAME_DEVIANCE = 1e-3
# So many starts are taken as they come, and as many for how well they fit: fewer if a step is dear.
_OF_EACH_KIND, _OF_EACH_IF_DEAR, _DEAR = 8, 3, 200_000
_MOST_GIVEN = 32  # of the user's starts that are taken however they fit
# A mean of counts that is this far below zero is no rounding error.
_NEGATIVE = 1e-2


class Tangent(NamedTuple):
    """The linearisation at a point, in steps from there, reduced to the rank of its Jacobian."""

    solver: Solver
    basis: Floats | None
    image: Floats  # (n,) of the point, whitened
    h: Floats  # (k, p) the slopes of the rows that were asked for

    def reduce(self, rows: Floats) -> Floats:
        return rows if self.basis is None else rows @ self.basis

    def expand(self, reduced: Floats) -> Floats:
        return reduced if self.basis is None else reduced @ self.basis.T


@dataclass(frozen=True, eq=False)
class Fitter:
    """A model with its solver. The points that it takes may be followed by any quantities."""

    solver: NonlinearSolver
    surface: Surface
    law: Rows
    X: Polyhedron
    candidates: Floats  # (M, p) for starts, the user's first
    images: Floats  # (M, n) of those
    given: int  # how many are the user's

    @classmethod
    def of(
        cls,
        solver: NonlinearSolver,
        surface: Surface,
        law: Rows,
        X: Polyhedron,
        starts: Floats,
        scattered: Floats,
        pool: Pool,
    ) -> "Fitter":
        images = surface.images(points := np.vstack([starts, scattered]), pool)
        for z in points[~np.isfinite(images).all(axis=1)]:
            surface.check_finite(z, np.empty((0, 0)), pool, is_final=False)
        return cls(solver, surface, law, X, points, images, len(starts))

    @property
    def p(self) -> int:
        return len(self.surface.units)

    @property
    def is_dear(self) -> bool:
        return self.images.shape[1] * self.p**2 > _DEAR

    def starts_for(self, data: Floats) -> Floats:
        """The user's first few, the first few others, and those that fit a data set best."""
        count, means = _OF_EACH_IF_DEAR if self.is_dear else _OF_EACH_KIND, self.images + data[1]
        with np.errstate(all="ignore"):
            deviances = self.solver.deviances(np.broadcast_to(data[0], means.shape), means)
        possible = np.flatnonzero(deviances < np.inf)
        users, others = possible[possible < self.given], possible[possible >= self.given]
        best = possible[np.argsort(deviances[possible], kind="stable")[:count]]
        return self.candidates[
            list(dict.fromkeys([*users[:_MOST_GIVEN], *others[:count], *best] or [0]))
        ]

    def fit(
        self,
        data: Floats,
        starts: Floats,
        pool: Pool,
        h: Floats | None = None,
        targets: Floats | None = None,
        accuracy: Accuracy = EXACT,
    ) -> Optima:
        """See `NonlinearSolver.fit`."""
        if h is None or targets is None:
            h, targets = (
                np.empty((0, self.p + len(self.surface.functional_units))),
                np.empty((1, 0)),
            )
        given = data, starts[:, : self.p], h, targets, accuracy, pool
        return self.solver.fit(self.surface, *given)[0]

    def best_of(self, found: Optima) -> int | None:
        """Which of the fits to one data set is the best that met its targets, if any did."""
        is_done, is_failed = found.status == DONE, found.status == FAILED
        least = found.deviance[is_done].min(initial=np.inf)
        if (is_lost := is_failed & found.is_met & (found.deviance < least - SAME_DEVIANCE)).any():
            raise self.no_convergence(found.z[is_lost][np.argmin(found.deviance[is_lost])])
        return int(np.argmin(np.where(is_done, found.deviance, np.inf))) if is_done.any() else None

    def no_convergence(self, z: Floats, what: str = "the nonlinear fit") -> SolverError:
        return SolverError(
            f"{what} did not converge, and stopped at {in_words(z[: self.p] * self.surface.units)}"
            ". The model may not be smooth there, or may have no best fit: try a better start, "
            "tighter constraints, or other unknowns"
        )

    def no_start(self, data: Floats, found: Optima) -> Exception:
        """Why no free fit of a data set has ended."""
        if (is_failed := found.status == FAILED).any():
            return self.no_convergence(found.z[is_failed][0])
        counts = data[0, : self.law.counted]
        is_stray = (counts > 0) & ~((self.images + data[1])[:, : len(counts)] > 0)
        where = f", as in bin {np.argmax(is_stray.sum(axis=0))}" if is_stray.any() else ""
        return ValueError(
            f"at none of {len(self.candidates)} starts within the constraints can the model "
            f"give the data{where}: check the start, the bounds and the units"
        )

    def lifted(self, z: Floats) -> Floats:
        """One point, followed by the values of the quantities. They must be finite."""
        if not np.isfinite(point := self.surface.lifted(z[None])[0]).all():
            self.surface.check_finite(z, np.ones((1, len(point))), Pool(1), is_final=True)
        return point

    def toys_at(self, z: Floats) -> RowToys:
        means = self.surface.images(z[None, : self.p])[0] + self.law.background
        if not np.isfinite(means).all():
            self.surface.check_finite(z[: self.p], np.empty((0, 0)), Pool(1), is_final=True)
        self.check_means(means, z[: self.p] * self.surface.units)
        return RowToys(self.law, means)

    def check_means(self, means: Floats, x: Floats) -> None:
        counts = means[: self.law.counted]
        if (is_negative := counts < -_NEGATIVE - 8 * np.sqrt(self.law.mean_variance)).any():
            i = int(np.argmax(is_negative))
            raise fault(f"the model expects {counts[i]:.4g} counts in bin {i}", x)

    def tangent(self, z: Floats, h: Floats, sigma: Floats, pool: Pool) -> Tangent:
        """With each row in units of its `sigma`."""
        surface, z = self.surface, z[: self.p]
        values, slopes, _, pin_slopes = surface.evaluate(z[None], h, pool)
        weights = surface.weights / sigma
        basis, K = range_basis(slopes[0] * weights[:, None] * surface.units)
        solver = Solver.of(K, self.X.seen_from(z), np.zeros(self.p), pool, max(len(h), 1))
        return Tangent(solver, basis, values[0] * weights, pin_slopes[0])
