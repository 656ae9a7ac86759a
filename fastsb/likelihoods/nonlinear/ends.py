"""The outermost value of a quantity whose llr is at most a given one, on any branch of its fits."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ...common import Floats, SolverError
from ...kernels.active_set.exits import DONE, FAILED, WALL
from ...solvers import Fit
from ...solvers.nonlinear import Accuracy, Optima
from .branch import Branch, Point
from .fits import EXACT, SAME_DEVIANCE
from .optima import NonlinearFit, Survey

_ROUGH_GAP = 1e-6
_FIRST_STEPS = 60  # after which a fit that is still short of its target settles where it is
_TOLERANCE = 1e-7  # of the llr at an end
_MOST_BRANCHES = 20
_BEYOND_WALL = 1e-4  # of the reach
# A curved quantity that stalls this many times its reach out is at a pole.
_POLE = 1e3
_NEAR_BOUND = 1e-5  # of an unknown's size
# A witness lies at these shares of a step, which is at most so many sizes long.
_SHARES, _LONGEST = np.array([[0.9999], [0.8], [0.5]]), 30.0


@dataclass(frozen=True)
class EndSearch:
    survey: Survey
    least_squares: Callable[[], Fit]  # the linearisation at the best fit
    h: Floats
    sign: float
    llr: float
    slack: float

    def outermost(self) -> tuple[Point, bool]:
        """The end, and whether it lies on another branch than the first that was followed."""
        start = max(self.survey.within(self.llr), key=lambda one: self._outward(one.x))
        end = first = self._follow(start)
        for _ in range(_MOST_BRANCHES):
            if math.isinf(end.value) or (rival := self._rival(end)) is None:
                moved = self.sign * (end.value - first.value) > _BEYOND_WALL * self._reach(start)
                return self._allowing_for_error(end), moved
            further = self._follow(rival)
            if self.sign * (further.value - end.value) <= 0:
                return self._allowing_for_error(end), False
            end = further
        raise self.survey.fitter.no_convergence(end.fit.x, "the search for an end")

    @property
    def _goal(self) -> float:
        return self.survey.best.deviance + self.llr

    @property
    def _is_curved(self) -> bool:
        return bool(self.h[self.survey.fitter.p :].any())

    def _outward(self, z: Floats) -> Floats:
        return self.sign * (z @ self.h)

    def _reach(self, fit: NonlinearFit) -> float:
        return float(self.survey.fitter.reaches(fit.x, self.h[None])[0])

    def _rival(self, end: Point) -> NonlinearFit | None:
        """An accepted fit that is not on the branch so far. With `slack`, no start looks for one."""
        if self._is_curved and (witness := self._witness(end)):
            return witness
        if self.slack:
            return None
        step = _BEYOND_WALL * self._reach(self.survey.best) if end.status == WALL else 0.0
        rival = self.survey.constrained(self.h[None], np.array([end.value + self.sign * step]))
        return rival if rival and rival.deviance <= self._goal - SAME_DEVIANCE else None

    def _witness(self, end: Point) -> NonlinearFit | None:
        """An accepted point beyond the end, as there is behind a pole of the quantity.

        It tries the extremes of the linearised model, and the end itself on any bounds nearby.
        """
        survey, fitter = self.survey, self.survey.fitter
        best, z, X = survey.best.x[: fitter.p], end.fit.x[: fitter.p], fitter.X
        near = _NEAR_BOUND * fitter.solver.sizes(z)
        points = [np.select([z - X.lower < near, X.upper - z < near], [X.lower, X.upper], z)[None]]
        rows = np.vstack([np.eye(fitter.p, len(self.h)), self.h])
        for row, side in ((row, side) for row in rows for side in (-np.inf, np.inf)):
            with suppress(SolverError):  # one proposal among many
                step = self.least_squares().move(row, side, self.llr).fit.x[: fitter.p] - best
                step /= max(np.abs(step / fitter.solver.sizes(best)).max() / _LONGEST, 1.0)
                points.append(np.clip(best + _SHARES * step, X.lower, X.upper))
        lifted = fitter.surface.lifted(np.vstack(points), survey.pool)
        lifted = lifted[np.isfinite(lifted).all(axis=1)]
        lifted = lifted[self._outward(lifted) > self._outward(end.fit.x) + 1e-12 * abs(end.value)]
        if not len(lifted):
            return None
        deviances = fitter.deviances_at(lifted, survey.data, survey.pool)
        if not len(accepted := np.flatnonzero(deviances < self._goal - self._tolerance)):
            return None
        i = accepted[np.argmax(self._outward(lifted[accepted]))]
        return NonlinearFit(survey, lifted[i], float(deviances[i]), end.fit.scores)

    def _allowing_for_error(self, end: Point) -> Point:
        """The fits only approach a curved quantity's extreme value, which may be the truth."""
        if end.status != WALL or not self._is_curved or math.isinf(end.value):
            return end
        best = self.survey.best
        if abs(end.value - self.h @ best.x) > _POLE * self._reach(best):
            return end._replace(value=self.sign * math.inf)
        error = float(self.survey.fitter.wall_errors(best.x, self.h[None])[0])
        is_zero = 0 <= -self.sign * end.value <= error
        return end._replace(value=0.0 if is_zero else end.value + self.sign * error)

    @property
    def _tolerance(self) -> float:
        measured = self.survey.data[0, self.survey.fitter.law.counted :]
        rounding = 1e-14 * math.sqrt((1 + abs(self._goal)) * float(measured @ measured))
        return max(self.slack * self.llr, _TOLERANCE * self.llr + 1e-9 + rounding)

    def _follow(self, start: NonlinearFit) -> Point:
        fit, reach = replace(start, pinned=self.h[None]), self._reach(start)
        here = Point(float(self.h @ start.x), start.deviance, 0.0, DONE, fit)
        branch = Branch(self._refit, self.survey.best.deviance, self._goal, self._tolerance)
        if (end := branch.end(here, self.sign, self._stride(reach), reach)).status == FAILED:
            raise self.survey.fitter.no_convergence(end.fit.x)
        return end

    def _stride(self, reach: float) -> float:
        """How far the end is from the best fit, if the model is about linear."""
        with suppress(SolverError):
            end = self.least_squares().move(self.h, self.sign * np.inf, self.llr).value
            if (distance := abs(end - self.h @ self.survey.best.x)) > 1e-13 * reach:
                return min(float(distance), reach)
        return 1e-3 * reach

    def _refit(self, known: Point, value: float) -> Point:
        survey, rows, status = self.survey, self.h[None], DONE
        gap = _ROUGH_GAP if self.slack else EXACT.gap

        def fit_from(z: Floats, target: float, steps: int) -> Optima:
            given = survey.data[None], z[None], survey.pool, rows, np.array([[target]])
            return survey.fitter.fit(*given, Accuracy(gap, steps))

        found = fit_from(known.fit.x, value, _FIRST_STEPS)
        if not found.deviance[0] < np.inf:
            return known._replace(status=FAILED)
        if found.status[0] != DONE:
            if found.status[0] == WALL or not found.is_met[0]:
                value, status = value + float(found.misses[0, 0]), WALL
            found = fit_from(found.z[0], value, EXACT.steps)
        fit = survey.as_fit(found, 0, rows)
        if status == WALL:
            value = float(self.h @ fit.x)
        # An unfinished fit still shows that its value is accepted, but never that it is not.
        if found.status[0] == FAILED and not (
            found.is_met[0] and fit.deviance < self._goal - self._tolerance
        ):
            status = FAILED
        return Point(value, fit.deviance, float(found.slopes[0, 0]), status, fit)
