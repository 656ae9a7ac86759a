"""One data set under a nonlinear model: its local optima, its llr and the ends of its profiles."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...common import Floats, Pool, SolverError
from ...common.distributions import chi2_quantile
from ...kernels.active_set.exits import DONE, FAILED, RAY, WALL
from ...solvers import Fit, Move, Polyhedron, Solver
from ...solvers.nonlinear import Accuracy, Optima
from ..base import FitResiduals, Observation
from .ends import Branch, Point
from .fits import EXACT, SAME_DEVIANCE, Fitter, Tangent
from .plausible import DevianceBall

_ROUGH, _FINEST = Accuracy(1e-6, 300), Accuracy(1e-16, 300)
_TOLERANCE = 1e-7  # of the llr at an end
_MOST_OPTIMA, _MOST_BRANCHES = 12, 10
# Optima are the same if no unknown differs by more than this share of its size.
_SAME_POINT = 1e-2
# The wall of a curved quantity is known to about this share of its reach.
_WALL_ERROR = 1e-7


@dataclass(frozen=True, eq=False)
class NonlinearFit:
    """A local optimum. Nothing changes it, so threads may share it."""

    observation: "NonlinearObservation"
    x: Floats
    deviance: float
    scores: Floats
    pinned: Floats | None = None  # (k, p)

    def move(self, h: Floats, target: float) -> Move["NonlinearFit"]:
        return self.hold(h, target)

    def hold(self, h: Floats, targets: Floats | float) -> Move["NonlinearFit"]:
        """The best fit, from all starts, with h at its targets. If there is none, this one."""
        value = float(np.ravel(targets)[-1])
        fit = self.observation.constrained(np.atleast_2d(h), np.atleast_1d(targets))
        if fit is None:
            return Move(value, math.inf, WALL, self)
        return Move(value, max(fit.deviance - self.deviance, 0.0), DONE, fit)


class NonlinearObservation(Observation):
    def __init__(
        self, model: Any, fitter: Fitter, data: Floats, pool: Pool, hints: Floats | None = None
    ) -> None:
        """`hints` (N, p) are further starts."""
        self.model, self.fitter, self.data, self.pool = model, fitter, data, pool
        self._starts = fitter.starts_for(data)
        if hints is not None:
            self._starts = np.vstack([hints, self._starts])
        self._optima: list[NonlinearFit] = []  # the best first
        self._deviances = np.empty(0)  # that each start has led to
        self._tangent: tuple[Tangent, Fit] | None = None
        # What the constrained fits have come upon, whichever thread made them.
        self._other_branches: set[bool] = set()
        self._better_points: list[tuple[float, Floats]] = []

    def _best_fit(self) -> NonlinearFit:
        fitter, found = self.fitter, self.fitter.fit(self.data[None], self._starts, self.pool)
        if fitter.best_of(found) is None:
            raise fitter.no_start(self.data, found)
        found = found.only(np.flatnonzero(found.status == DONE))
        # Of equal optima, that of the earliest start is the best.
        order = np.argsort(np.floor((found.deviance - found.deviance.min()) / 1e-7), kind="stable")
        kept = [order[0]]
        for i in order[1:]:
            sizes = np.maximum(np.abs(found.z[i]), fitter.solver.typical)
            if np.all(np.abs((found.z[kept] - found.z[i]) / sizes).max(axis=1) > _SAME_POINT):
                kept.append(i)
        points = fitter.surface.lifted(found.z, self.pool)
        points[kept[0]] = fitter.lifted(found.z[kept[0]])
        self._deviances, self._optima = (
            found.deviance,
            [
                NonlinearFit(self, points[i], float(found.deviance[i]), found.scores[i])
                for i in kept[:_MOST_OPTIMA]
                if np.isfinite(points[i]).all()
            ],
        )
        return self._optima[0]

    @property
    def optima(self) -> list[NonlinearFit]:
        _ = self.fit
        return self._optima

    @property
    def s2(self) -> float:
        return max(self.fit.deviance, 0.0)

    def as_given(self) -> tuple[Floats, Floats]:
        return self.fitter.surface.noise.unwhiten(self.data[0]), self.data[
            1
        ] - self.fitter.law.background

    def refitted(self, z: Floats) -> Floats:
        """Where a free fit from z ends, as nearly as rounding lets it."""
        found = self.fitter.fit(self.data[None], z[None], self.pool, accuracy=_FINEST)
        return self.fitter.lifted(found.z[0])

    def constrained(self, h: Floats, targets: Floats) -> NonlinearFit | None:
        """The best fit with the rows h at their targets; None if no start can get there."""
        starts = np.vstack([*(one.x[: self.fitter.p] for one in self.optima), self._starts])
        found = self.fitter.fit(self.data[None], starts, self.pool, h, targets[None])
        if (best := self.fitter.best_of(found)) is None:
            if found.status[0] == FAILED and found.deviance[
                0
            ] < self.s2 + self.model.largest_quantile(1e-8):
                raise self.fitter.no_convergence(found.z[0])
            return None
        return self._as_fit(found, best, h)

    def llr(self, h: Floats, targets: Floats) -> Floats:
        def task(span: slice) -> Floats:
            return np.array([self.fit.move(h, mu).increase for mu in targets[span]])

        _ = self.fit  # which all threads then share
        return self.pool.map_spans(task, len(targets), 1)

    def endpoints(self, H: Floats, critical: float) -> Floats:
        _ = self.least_squares()
        tasks = [(h, sign, critical + self.model.tie) for sign in (-1.0, 1.0) for h in H]
        return np.reshape(self.pool.map(lambda task: self.endpoint(*task).value, tasks), (2, -1))

    def endpoint(
        self, h: Floats, sign: float, critical: float, slack: float = 0.0
    ) -> Move[NonlinearFit]:
        """The outermost on any branch. With `slack`, no start looks for a branch beyond it."""
        llr = max(critical, self.model.tie)
        within = [one for one in self.optima if one.deviance <= self.fit.deviance + llr]
        end = self._follow(max(within, key=lambda one: sign * (h @ one.x)), h, sign, llr, slack)
        for _ in range(0 if slack else _MOST_BRANCHES):
            if math.isinf(end.value):
                break
            reach = self._reach(end.fit, h)
            beyond = end.value + sign * (1e-4 * reach if end.status == WALL else 0.0)
            rival = self.constrained(h[None], np.array([beyond]))
            if rival is None or rival.deviance > self.fit.deviance + llr - SAME_DEVIANCE:
                break
            self._other_branches.add(True)
            end = self._follow(rival, h, sign, llr, slack)
        value, increase = end.value, max(end.deviance - self.fit.deviance, 0.0)
        if math.isinf(value) and increase <= self.model.tie:
            return Move(value, 0.0, RAY, self.fit)
        if end.status == WALL and h[self.fitter.p :].any() and math.isfinite(value):
            error = _WALL_ERROR * self._reach(self.fit, h)
            value = 0.0 if 0 < -sign * value <= error else value + sign * error * bool(value)
        return Move(value, increase, end.status, end.fit)

    def _follow(
        self, start: NonlinearFit, h: Floats, sign: float, llr: float, slack: float
    ) -> Point:
        fitter, rows, accuracy = self.fitter, h[None], _ROUGH if slack else EXACT
        last = [start.x]

        def refit(known: Point, value: float) -> Point:
            given = self.data[None], known.fit.x[None], self.pool, rows, np.array([[value]])
            found = fitter.fit(*given, accuracy)
            last[0], status = found.z[0], int(found.status[0])
            if status not in (DONE, WALL):
                return Point(value, math.inf, 0.0, status, None)
            fit = self._as_fit(found, 0, rows)
            value = value if status == DONE else float(h @ fit.x)
            return Point(value, fit.deviance, float(found.slopes[0, 0]), status, fit)

        least, reach = self.fit.deviance, self._reach(start, h)
        rounding = 1e-14 * math.sqrt((1 + least + llr) * float(self.data[0] @ self.data[0]))
        tolerance = max(
            slack * llr, _TOLERANCE * llr + 1e-9 + (0 if fitter.law.counted else rounding)
        )
        here = Point(float(h @ start.x), start.deviance, 0.0, DONE, replace(start, pinned=rows))
        branch = Branch(refit, least, least + llr, tolerance)
        if (end := branch.end(here, sign, self._stride(h, sign, llr, reach), reach)) is None:
            raise fitter.no_convergence(last[0])
        return end

    def _stride(self, h: Floats, sign: float, llr: float, reach: float) -> float:
        """How far the end is from the best fit, if the model is about linear."""
        try:
            distance = abs(self.least_squares().move(h, sign * np.inf, llr).value - h @ self.fit.x)
        except SolverError:
            distance = reach
        return float(np.clip(distance, 1e-6 * reach if distance < 1e-13 * reach else 0.0, reach))

    def _reach(self, fit: NonlinearFit, h: Floats) -> float:
        """A large change of h near a fit."""
        z, fitter = fit.x[: self.fitter.p], self.fitter
        slopes = fitter.surface.pins(z[None], h[None], self.pool)[1][0, 0]
        reach = float(np.linalg.norm(slopes * np.maximum(np.abs(z), fitter.solver.typical)))
        return max(reach, float(h[fitter.p :].any()) * 1e-3) or 1.0 if math.isfinite(reach) else 1.0

    def _as_fit(self, found: Optima, i: int, h: Floats) -> NonlinearFit:
        deviance = float(found.deviance[i])
        if deviance < self.fit.deviance - SAME_DEVIANCE:
            self._better_points.append((deviance, found.z[i]))
        point = np.nan_to_num(self.fitter.surface.lifted(found.z[i, None], self.pool)[0])
        return NonlinearFit(self, point, deviance, found.scores[i], h)

    def scores(self, fit: NonlinearFit) -> Floats:
        return fit.scores

    @property
    def sigma(self) -> Floats:
        """About the noise of each row."""
        law = self.fitter.law
        return np.sqrt(law.variances(self.data[0] + 1))

    def tangent(self) -> Tangent:
        """At the best fit."""
        return self._linearised()[0]

    def least_squares(self) -> Fit:
        return self._linearised()[1]

    def _linearised(self) -> tuple[Tangent, Fit]:
        """In the fit, each quantity is one more unknown, which a row ties to the others."""
        if self._tangent is None:
            best, p, X = self.fit.x, self.fitter.p, self.fitter.X
            k = len(best) - p
            tangent = self.fitter.tangent(best, np.eye(k, p + k, p), self.sigma, self.pool)
            ties = np.hstack([np.nan_to_num(tangent.h, posinf=0.0, neginf=0.0), -np.eye(k)])
            free, rows = np.full(k, np.inf), np.pad(X.rows, ((0, 0), (0, k)))
            bounds = np.append(X.lower, -free), np.append(X.upper, free)
            region = Polyhedron(*bounds, rows, X.row_lower, X.row_upper)
            region = region.with_rows(ties, ties @ best, ties @ best)
            K = np.pad(tangent.solver.K, ((0, 0), (0, k)))
            y = K @ best + tangent.reduce(self.fit.scores * self.sigma)
            solver = Solver.of(K, region, best, self.pool, self.model.pins)
            self._tangent = tangent, solver.fit(y)
        return self._tangent

    def simultaneous(self, tail: float) -> tuple[DevianceBall | None, float]:
        radius = self.fitter.law.largest_deviance(tail)
        return None if radius < self.s2 else DevianceBall(self, radius, False), radius - self.s2

    def berger_boos(self, eta: float) -> DevianceBall:
        law, dof = self.fitter.law, min(self.fitter.p, self.model.rows)
        poor_fit = self.s2 > law.poor_deviance(eta)
        if law.counted:  # the bound on the deviance, as if the unknowns were as many counts
            extent = dof * math.log(4) + chi2_quantile(2 * dof, eta)
            return DevianceBall(self, self.s2 + extent, poor_fit)
        # As for a linear K, what only the constraints keep the best fit from explaining counts too.
        inside, extent = (
            float(np.sum(self.tangent().reduce(self.fit.scores) ** 2)),
            chi2_quantile(dof, eta),
        )
        poor_fit = poor_fit or inside > extent
        return DevianceBall(self, self.s2 + extent - (0 if poor_fit else inside), poor_fit)

    def residuals(self) -> FitResiduals:
        fitter, z = self.fitter, self.fit.x[None, : self.fitter.p]
        surface = fitter.surface
        values, slopes, *_ = surface.evaluate(z, np.empty((0, len(self.fit.x))), self.pool)
        K = slopes[0] * surface.weights[:, None] * surface.units
        means = values[0] * surface.weights + fitter.law.background
        found = fitter.law.residuals(self.data, means, K, fitter.solver.deviances)
        return found._replace(whitener=surface.noise.pull_whitener(self.model.bins))

    def better_point(self) -> Floats | None:
        """The best constrained fit so far, if it beats the best free one."""
        ranked = sorted(self._better_points, key=lambda one: (one[0], *one[1]))
        return ranked[0][1] if ranked else None

    def doubts(self) -> list[str]:
        found, statistic = self._deviances - self.fit.deviance, self.model.statistic
        doubts = []
        if (worse := found[found > 10 * SAME_DEVIANCE]).size:
            doubts.append(
                f"The starts disagree: {len(worse)} of {len(found)} ended in other optima, the "
                f"best of which has a {statistic} larger by {worse.min():.3g}."
            )
        if self._other_branches:
            doubts.append("Beyond a first end, another start found a fit that is still accepted.")
        if self._better_points:
            gain = self.fit.deviance - min(deviance for deviance, _ in self._better_points)
            doubts.append(
                f"A constrained fit beat the best free one by {gain:.3g}, so the llr is too small: "
                "give a better start."
            )
        return doubts

    def optima_within(self, llr: float) -> list[Floats]:
        return [one.x for one in self.optima if one.deviance <= self.fit.deviance + llr]
