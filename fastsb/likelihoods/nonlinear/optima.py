"""The local optima of one data set, free or with quantities pinned."""

import math
from dataclasses import dataclass

import numpy as np

from ...common import Floats, Pool
from ...kernels.active_set.exits import DONE, FAILED, WALL
from ...solvers import Move
from ...solvers.nonlinear import Optima
from .fits import SAME_DEVIANCE, Fitter, is_rugged

# Two optima are one if the point this far from one to the other is as good. Their midpoint could
# be a third, in a periodic model.
_BETWEEN = 0.382
_TIED = 1e-7
# A fit that cannot meet its targets, and has this llr already, is on its way to an infinite one.
_HOPELESS = 100.0


@dataclass(frozen=True, eq=False)
class NonlinearFit:
    """A local optimum. Nothing changes it, so threads may share it."""

    survey: "Survey"
    x: Floats
    deviance: float
    scores: Floats
    pinned: Floats | None = None  # (k, p)

    def move(self, h: Floats, target: float) -> Move["NonlinearFit"]:
        return self.hold(h, target)

    def hold(self, h: Floats, targets: Floats | float) -> Move["NonlinearFit"]:
        """The best fit, from all starts, with h at its targets. If there is none, this one."""
        value = float(np.ravel(targets)[-1])
        if (fit := self.survey.constrained(np.atleast_2d(h), np.atleast_1d(targets))) is None:
            return Move(value, math.inf, WALL, self)
        return Move(value, max(fit.deviance - self.deviance, 0.0), DONE, fit)


class Survey:
    """The free fits from all starts, and the constrained ones that go on from those."""

    def __init__(self, fitter: Fitter, data: Floats, pool: Pool, hint: Floats | None) -> None:
        """A `hint` is one more start."""
        self.fitter, self.data, self.pool = fitter, data, pool
        starts = fitter.starts_for(data[None])[0]
        self._starts = starts if hint is None else np.vstack([hint, starts])
        if is_rugged(found := fitter.fit(data[None], self._starts, pool)):
            self._starts = np.vstack([self._starts[: -len(starts)], fitter.candidates])
            found = fitter.fit(data[None], self._starts, pool)
        if fitter.best_of(found) is None:
            raise fitter.no_start(data, found)
        found = found.only(np.flatnonzero(found.status == DONE))
        self.deviances = found.deviance  # that each start has led to
        self.optima = self._distinct(found)  # the best first
        self.best = self.optima[0]
        fitter.check_differences(self.best.x, data, pool)
        # Constrained fits that beat the best free one, whichever thread came upon them.
        self.better: list[NonlinearFit] = []

    def within(self, llr: float) -> list[NonlinearFit]:
        return [one for one in self.optima if one.deviance <= self.best.deviance + llr]

    def constrained(self, h: Floats, targets: Floats) -> NonlinearFit | None:
        """The best fit with the rows h at their targets; None if no start can get there."""
        fitter = self.fitter
        starts = np.vstack([*(one.x[: fitter.p] for one in self.optima), self._starts])
        found = fitter.fit(self.data[None], starts, self.pool, h, targets[None])
        if (
            best := fitter.best_of(found, fitter.wall_errors(self.best.x, h, self.pool))
        ) is not None:
            return self.as_fit(found, best, h)
        is_open = (found.status == FAILED) & (found.deviance < self.best.deviance + _HOPELESS)
        if is_open.any() and not np.any(found.status == WALL):
            raise fitter.no_convergence(found.z[is_open][0])
        return None

    def as_fit(self, found: Optima, i: int, h: Floats) -> NonlinearFit:
        # Only a quantity that is not pinned can lack a value.
        point = np.nan_to_num(self.fitter.surface.lifted(found.z[i, None], self.pool)[0])
        fit = NonlinearFit(self, point, float(found.deviance[i]), found.scores[i], h)
        if fit.deviance < self.best.deviance - SAME_DEVIANCE:
            self.better.append(fit)
        return fit

    def _distinct(self, found: Optima) -> list[NonlinearFit]:
        """Of equal optima, that of the earliest start is the best."""
        fitter, deviances = self.fitter, found.deviance
        first, *others = np.argsort((deviances - deviances.min()) // _TIED, kind="stable")
        kept = [first]
        for i in others:
            if peers := [j for j in kept if deviances[i] < deviances[j] + SAME_DEVIANCE]:
                between = found.z[peers] + _BETWEEN * (found.z[i] - found.z[peers])
                if (
                    fitter.deviances_at(between, self.data, self.pool).min()
                    < deviances[i] + SAME_DEVIANCE
                ):
                    continue
            kept.append(i)
        points = fitter.surface.lifted(found.z[kept], self.pool)
        if not np.isfinite(points[0]).all():
            fitter.lifted(found.z[first])  # which names the fault
        return [
            NonlinearFit(self, point, float(deviances[i]), found.scores[i])
            for i, point in zip(kept, points, strict=True)
            if np.isfinite(point).all()
        ]
