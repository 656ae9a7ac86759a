"""Far points of the accepted set, if the model were linear: where a curved quantity may peak."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ...common import Floats, SolverError, Streams
from ...solvers import Fit
from .optima import Survey

_LONGEST = 30.0  # of a step from the best fit, in sizes
_SHARES = np.array([1.0, 0.8, 0.5])[:, None, None]  # of that step, in case the model bends
_CLIMBS, _RANDOM_ROWS = 12, 100
_RESOLUTION = 1e-4  # of the range of the heights


@dataclass(frozen=True)
class Extremes:
    survey: Survey
    least_squares: Fit  # the linearisation at the best fit
    h: Floats  # the quantity, with the sign that makes outward up
    llr: float

    def points(self, *, climbs: bool) -> Floats:
        """(N, p) towards the extremes of each unknown, and perhaps the peaks that they lead to."""
        axes = np.eye(self.survey.fitter.p, len(self.h))
        points = self._farthest([*axes, *-axes, self.h, -self.h])
        if climbs:
            normals = Streams(0)["extremes"].generator().standard_normal((_RANDOM_ROWS, len(axes)))
            starts = np.vstack([points, self._farthest(normals @ axes)])
            points = np.vstack([points, self._climbed(starts)])
        return np.vstack([self._best, *(self._best + _SHARES * (points - self._best))])

    @property
    def _best(self) -> Floats:
        return self.survey.best.x[: self.survey.fitter.p]

    def _farthest(self, rows: Iterable[Floats]) -> Floats:
        """For each row; or the best fit, where that fails. These are only proposals."""
        fitter, best, steps = self.survey.fitter, self._best, []
        for row in rows:
            steps.append(np.zeros(fitter.p))
            with suppress(SolverError):
                steps[-1] = self.least_squares.move(row, np.inf, self.llr).fit.x[: fitter.p] - best
        lengths = np.abs(steps / fitter.solver.sizes(best)).max(axis=1, keepdims=True)
        points = best + np.array(steps) / np.maximum(lengths / _LONGEST, 1.0)
        return np.clip(points, fitter.X.lower, fitter.X.upper)

    def _climbed(self, points: Floats) -> Floats:
        """Each goes on to the extreme along its gradient, while that gains (Frank and Wolfe)."""
        earlier, peaks = np.full(len(points), -np.inf), list[Floats]()
        for _ in range(_CLIMBS):
            values, slopes = self.survey.fitter.surface.pins(points, self.h[None], self.survey.pool)
            heights, scales = values[:, 0], np.abs(slopes[:, 0]).max(axis=1)
            if not (rose := np.flatnonzero(np.isfinite(heights) & (heights > earlier))).size:
                break
            if not peaks:
                resolution = _RESOLUTION * np.ptp(heights[rose]) or 1.0
            rose = rose[np.unique(np.rint(heights[rose] / resolution), return_index=True)[1]]
            peaks.append(points[rose])
            if not (rose := rose[(scales[rose] > 0) & (scales[rose] < np.inf)]).size:
                break
            rows = slopes[rose, 0] / scales[rose, None]
            points = self._farthest(np.pad(rows, ((0, 0), (0, len(self.h) - rows.shape[1]))))
            earlier = heights[rose] + resolution
        return np.vstack([points[:0], *peaks[1:]])
