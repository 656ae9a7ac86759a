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
# Optima whose deviances differ by less than this count as equally good; or clearly differ.
SAME_DEVIANCE, DISTINCT = 1e-3, 0.02
_RUGGED = 0.4  # optima for each start
# So many starts are taken as they come, and as many for how well they fit: fewer if a step is dear.
_OF_EACH_KIND, _OF_EACH_IF_DEAR, _DEAR = 8, 3, 200_000
_MOST_GIVEN = 32  # of the user's starts that are taken however they fit
# A curved quantity's extreme values are found to about this share of its reach.
_WALL_ERROR = 1e-6
_ASIDE = np.array([[0.01], [0.017]])  # of each unknown's size
_BENT = 1e-2  # standard deviations, within one step for a difference
# A mean of counts that is this far below zero is no rounding error.
_NEGATIVE = 1e-2


def is_rugged(found: Optima) -> bool:
    """Whether the fits to one data set ended in so many optima that more starts are due."""
    deviances = np.sort(found.deviance[found.status == DONE])
    return 1 + int(np.sum(np.diff(deviances) > DISTINCT)) >= _RUGGED * len(found.status)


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
        """(N, S, p) for each data set: the user's first few, a few others, and its best fitting."""
        count, total = _OF_EACH_IF_DEAR if self.is_dear else _OF_EACH_KIND, len(self.images)
        fixed = [*range(min(self.given, _MOST_GIVEN)), *range(self.given, self.given + count)]
        rest = np.setdiff1d(np.arange(total), fixed)
        if len(data) == 1:
            deviances = self._deviances(self.images[rest], data[0])[None]
        else:
            each = (self.solver.deviances(data[:, 0], self.images[i] + data[:, 1]) for i in rest)
            deviances = np.column_stack(list(each))
        best = rest[np.argsort(deviances, axis=1, kind="stable")[:, :count]]
        return self.candidates[np.hstack([np.tile(fixed, (len(data), 1)), best])]

    def deviances_at(self, z: Floats, data: Floats, pool: Pool) -> Floats:
        """Those of one data set at several points."""
        return self._deviances(self.surface.images(z[:, : self.p], pool), data)

    def _deviances(self, images: Floats, data: Floats) -> Floats:
        return self.solver.deviances(np.broadcast_to(data[0], images.shape), images + data[1])

    def reaches(self, z: Floats, h: Floats, pool: Pool) -> Floats:
        """A large change of each row, from slopes a little way off z, which may be singular."""
        z, X = z[: self.p], self.X
        inward = np.where(X.upper - z >= z - X.lower, 1.0, -1.0) * self.solver.sizes(z)
        points = np.clip(z + _ASIDE * inward, X.lower, X.upper)
        if X.violations(points[-1]).any():  # of a row, where the quantity may have no value
            points = z + _ASIDE * (self.candidates.mean(axis=0) - z)
        reaches = self.solver.reaches(points, self.surface.pins(points, h, pool)[1])
        reaches = np.nan_to_num(reaches, posinf=0.0).max(axis=0)
        return np.where(reaches > 0, reaches, 1.0)

    def wall_errors(self, z: Floats, h: Floats, pool: Pool) -> Floats:
        """How closely fits from z find each row's extreme values. A linear row's are exact."""
        if not (is_curved := h[:, self.p :].any(axis=1)).any():
            return np.zeros(len(h))
        return _WALL_ERROR * self.reaches(z, h, pool) * is_curved

    def check_differences(self, z: Floats, data: Floats, pool: Pool) -> None:
        """Refuse steps for differences that are too long to give the slopes at a best fit."""
        x, forward = z[: self.p] * self.surface.units, self.surface.forward
        if (bends := forward.bends(x, pool)) is not None:
            self.surface.counter.add(2 * forward.cost)
            sigma = np.sqrt(self.law.variances(data[0] + 1))
            sizes = np.linalg.norm(self.surface.whitened(bends) / sigma, axis=1)
            if (sizes > _BENT).any():
                j = int(np.argmax(sizes > _BENT))
                advice = ": give a jacobian or a start of the right size, or subtract an offset"
                raise fault(f"the model bends too sharply for differences in x[{j}]", x, advice)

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
            width = self.p + len(self.surface.functional_units)
            h, targets = np.empty((0, width)), np.empty((1, 0))
        given = data, starts[:, : self.p], h, targets, accuracy, pool
        return self.solver.fit(self.surface, *given)[0]

    def best_of(self, found: Optima, errors: Floats | float = 0.0) -> int | None:
        """Which of the fits to one data set is the best that met its targets, if any did."""
        has_ended, deviances = found.have_ended(errors), found.deviance
        least = deviances[has_ended].min(initial=np.inf)
        is_lost = (found.status == FAILED) & found.is_met & (deviances < least - SAME_DEVIANCE)
        if is_lost.any():
            raise self.no_convergence(found.z[is_lost][np.argmin(deviances[is_lost])])
        return int(np.argmin(np.where(has_ended, deviances, np.inf))) if has_ended.any() else None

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
