"""The outermost value of a quantity whose llr is at most a given one, on any branch of its fits."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...common import Floats, SolverError
from ...kernels.active_set.exits import DONE, FAILED, WALL
from ...solvers import Fit
from ...solvers.nonlinear import Accuracy, Optima
from .branch import Branch, Point
from .extremes import Extremes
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
_WITNESSES = 3
_ALL_BUT = 0.9999  # of the llr, or of the way to a pole


@dataclass(frozen=True)
class EndSearch:
    survey: Survey
    least_squares: Callable[[], Fit]  # the linearisation at the best fit
    h: Floats
    sign: float
    llr: float
    slack: float
    far_points: Floats  # (N, p) where an unknown has run as far as it can

    def outermost(self) -> tuple[Point, bool]:
        """The end, and whether other branches end elsewhere."""
        start = max(self.survey.within(self.llr), key=lambda one: self._outward(one.x))
        first, *others = [*self._witnesses(start), start]
        ends = [self._follow(first)]
        for other in [] if self.slack or math.isinf(ends[0].value) else others:
            with suppress(SolverError):  # it may run into a singularity at which the first one is
                ends.append(self._follow(other))
        ends.sort(key=lambda one: self.sign * one.value)
        nearest, end = ends[0], ends[-1]
        for _ in range(_MOST_BRANCHES):
            final = self._allowing_for_error(end)
            rival = None if math.isinf(final.value) else self._rival(end)
            further = self._follow(rival) if rival else end
            if not self.sign * further.value > self.sign * end.value:
                gap = abs(end.value - nearest.value) if math.isfinite(final.value) else 0.0
                return final, gap > 0 and gap > _BEYOND_WALL * self._reach(start)
            end = further
        raise self.survey.fitter.no_convergence(end.fit.x, "the search for an end")

    @property
    def _goal(self) -> float:
        return self.survey.best.deviance + self.llr

    @property
    def _is_curved(self) -> bool:
        return bool(self.h[self.survey.fitter.p :].any())

    def _outward(self, z: Floats) -> Floats:
        return self.sign * (z[..., self.h != 0] @ self.h[self.h != 0])

    def _reach(self, fit: NonlinearFit) -> float:
        return float(self.survey.fitter.reaches(fit.x, self.h[None], self.survey.pool)[0])

    def _rival(self, end: Point) -> NonlinearFit | None:
        """An accepted fit that is not on the branch so far. With `slack`, no start seeks one."""
        if witnesses := self._witnesses(end.fit):
            return witnesses[0]
        if self.slack:
            return None
        step = _BEYOND_WALL * self._reach(self.survey.best) if end.status == WALL else 0.0
        rival = self.survey.constrained(self.h[None], np.array([end.value + self.sign * step]))
        return rival if rival and rival.deviance <= self._goal - SAME_DEVIANCE else None

    def _witnesses(self, known: NonlinearFit) -> list[NonlinearFit]:
        """A few accepted points at which the quantity is farther out, the farthest first.

        Those of a curved quantity may lie behind a pole, or near another local extreme. It also
        tries the known point on any bounds nearby, and the extremes of the linearised model.
        """
        survey, fitter, points = self.survey, self.survey.fitter, self.far_points
        if self._is_curved:
            z, X = known.x[: fitter.p], fitter.X
            near = _NEAR_BOUND * fitter.solver.sizes(z)
            snapped = np.select([z - X.lower < near, X.upper - z < near], [X.lower, X.upper], z)
            points = np.vstack([snapped, self._extremes, points])
        if not len(points):
            return []
        lifted = fitter.surface.lifted(points, survey.pool)
        with np.errstate(invalid="ignore"):
            gains = self._outward(lifted) - self._outward(known.x)
            beyond = np.flatnonzero(gains > 1e-12 * abs(self._outward(known.x)))
        if not len(beyond):
            return []
        deviances = fitter.deviances_at(points[beyond], survey.data, survey.pool)
        accepted = np.flatnonzero(deviances < self._goal - self._tolerance)
        farthest = accepted[np.unique(-gains[beyond[accepted]], return_index=True)[1][:_WITNESSES]]
        return [
            NonlinearFit(survey, lifted[beyond[i]], float(deviances[i]), known.scores)
            for i in farthest
        ]

    @cached_property
    def _extremes(self) -> Floats:
        given = self.survey, self.least_squares(), self.sign * self.h, _ALL_BUT * self.llr
        return Extremes(*given).points(climbs=not self.slack)

    def _allowing_for_error(self, end: Point) -> Point:
        """The fits only approach a quantity's extreme value, which may be the truth."""
        if end.status != WALL or math.isinf(end.value):
            return end
        best = self.survey.best
        if not self._is_curved:
            limit = self.least_squares().move(self.h, self.sign * np.inf).value
            is_there = abs(limit - end.value) <= _NEAR_BOUND * self._reach(end.fit)
            return end._replace(value=limit) if is_there else end
        if abs(end.value - self.h @ best.x) > _POLE * self._reach(best):
            return end._replace(value=self.sign * math.inf)
        is_zero = 0 <= -self.sign * end.value <= self._error
        return end._replace(value=0.0 if is_zero else end.value + self.sign * self._error)

    @cached_property
    def _error(self) -> float:
        survey = self.survey
        return float(survey.fitter.wall_errors(survey.best.x, self.h[None], survey.pool)[0])

    @property
    def _tolerance(self) -> float:
        measured = self.survey.data[0, self.survey.fitter.law.counted :]
        rounding = 1e-14 * math.sqrt((1 + abs(self._goal)) * float(measured @ measured))
        return max(self.slack * self.llr, _TOLERANCE * self.llr + 1e-9 + rounding)

    def _follow(self, start: NonlinearFit) -> Point:
        if np.isinf(self._outward(start.x)):  # at a pole, so toys need a point a little before it
            best, p = self.survey.best, self.survey.fitter.p
            z = self.survey.fitter.lifted(start.x[:p] + (1 - _ALL_BUT) * (best.x[:p] - start.x[:p]))
            fit = replace(start, x=z, pinned=self.h[None])
            return Point(self.sign * math.inf, start.deviance, 0.0, WALL, fit)
        z = np.nan_to_num(start.x, posinf=0.0, neginf=0.0)  # other quantities may have no value
        fit, reach = replace(start, x=z, pinned=self.h[None]), self._reach(start)
        here = Point(float(self.h @ z), start.deviance, 0.0, DONE, fit)
        least = self.survey.best.deviance
        branch = Branch(self._refit, least, self._goal, self._tolerance)
        stride = self._stride(reach) if start.deviance <= least + SAME_DEVIANCE else 1e-3 * reach
        if (end := branch.end(here, self.sign, stride, reach)).status == FAILED:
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
        # Where its slope is vast, a quantity seems to have met a value that it cannot have.
        least = max(abs(value - known.value) / 2, 1e-6 * abs(value))
        if self._is_curved and abs(found.misses[0, 0]) > max(self._error, least):
            status = WALL
        if status == WALL:
            value = float(self.h @ fit.x)
        # An unfinished fit still shows that its value is accepted, but never that it is not.
        is_accepted = found.is_met[0] and fit.deviance < self._goal - self._tolerance
        if found.status[0] == FAILED and not is_accepted:
            status = FAILED
        return Point(value, fit.deviance, float(found.slopes[0, 0]), status, fit)
