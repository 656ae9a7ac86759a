"""Maximum-likelihood fits of counts: the kernel's answers, safer routes, and endpoints.

A data set is a pair of rows: the measurements, and the known part of their means.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..common import Floats, Ints, SolverError
from ..common.arrays import aligned, pad
from ..kernels.active_set.exits import BUDGET, DONE, FAILED, RAY, WALL
from ..kernels.active_set.tableau import ITERATIONS, ROW_PASSES
from ..kernels.counts.newton import IMPOSSIBLE, CountRows, Newton, fit_counts, total_deviances
from .least_squares import Draws, Fit, Move, Solver

_NO_CONVERGENCE = (
    "the Poisson fit did not converge; "
    "K or the constraints may be too ill-conditioned for double precision"
)
# After a failure, the next start lies this far towards the interior of X.
_DETOURS = (0.0, 1e-3, 0.5, 1.0)
_ROOT_STEPS = 200
_ROOT_TOLERANCE = 1e-8
# An end this near a mu of infinite llr, beside its distance from the best fit, is taken to be it.
_RESOLUTION = 1e-9
_ROUNDING = 1e-13


@dataclass(frozen=True)
class CountSolver:
    """One likelihood, for the length of one call."""

    linear: Solver  # unweighted least squares under the same constraints
    mean_variance: Floats  # of each count's mean. The rows after these are standard normal.
    interior: Floats  # a feasible point with a positive mean wherever any has one

    def fit(self, data: Floats, start: Floats | None = None) -> "CountFit":
        """The best fit. The start must give the data a finite deviance."""
        fit = self.constrained(data, self.interior if start is None else start).fit
        assert fit is not None  # only a target can be out of reach
        return fit

    def constrained(
        self, data: Floats, start: Floats, h: Floats | None = None, target: float = math.nan
    ) -> Move["CountFit | None"]:
        """The best fit with h at `target`, if there is one, and its deviance as the increase.

        Of several rows, all but the last stay as they are at `start`.
        """
        for detour in _DETOURS:
            state, origin = self._new_state(), start + detour * (self.interior - start)
            if detour and h is not None and len(earlier := np.atleast_2d(h)[:-1]):
                back = self.fit(data, origin).hold(earlier, earlier @ start)
                if back.status != DONE:
                    continue
                origin = back.fit.x
            deviances, _, _, (status,) = self._run(state, origin, h, target, data[None], 1)
            if status == DONE:
                fit = CountFit(self, data, state, float(deviances[0, 0]), h)
                return Move(target, fit.deviance, DONE, fit)
            if status != FAILED:
                return Move(target, math.inf, int(status), None)
            self.linear.pool.check()
        raise SolverError(_NO_CONVERGENCE)

    def pinned_llr(self, data: Floats, start: Floats, h: Floats) -> Draws:
        """The llr of h at its value at `start`, for each data set (N, 2, n)."""
        scratch, tableau = self.linear.scratch, self.linear.spare_tableau()
        scratch.newton = scratch.newton or self._new_state()
        tableau.counters[ITERATIONS] = tableau.counters[ROW_PASSES] = 0
        deviances, shifts, moves, statuses = self._run(scratch.newton, start, h, math.nan, data, 2)
        for i in np.flatnonzero(statuses != DONE):
            free = self.fit(data[i])
            _, increase, _, held = free.hold(h, h @ start)
            deviances[i], shifts[i] = (increase, 0.0), held.state.score - free.state.score
            moves[i] = np.atleast_2d(h)[0] @ (free.x - start)
        llr = np.maximum(deviances[:, 0] - deviances[:, 1], 0.0)
        return Draws.of(llr, shifts[:, : self.linear.rows], moves, tableau)

    def deviances(self, measured: Floats, means: Floats) -> Floats:
        """The deviance of each row of `measured` (N, n) from the same row of `means`."""
        out = np.empty(len(measured))
        total_deviances(self._rows, pad(measured), pad(means), out)
        return out

    @property
    def _rows(self) -> CountRows:
        columns, counted = self.linear.system.columns, len(self.mean_variance)
        variances = np.zeros(columns.shape[1])
        variances[:counted] = self.mean_variance
        return CountRows(columns, variances, counted)

    def _new_state(self) -> Newton:
        system = self.linear.system
        p, n = system.columns.shape
        weighted = system._replace(columns=aligned(p, n), norms=aligned(p))
        return Newton(weighted, aligned(p), aligned(len(system.lower)), *aligned(6, n))

    def _run(
        self, state: Newton, start: Floats, h: Floats | None, target: float, data: Floats, fits: int
    ) -> tuple[Floats, Floats, Floats, Ints]:
        start, data = pad(start), pad(data)
        pinned = np.empty((0, len(start))) if h is None else pad(np.atleast_2d(h))
        N, _, n = data.shape
        out = np.empty((N, fits)), np.empty((N, n)), np.empty(N), np.empty(N, np.int64)
        tableau = self.linear.spare_tableau()
        fit_counts(self._rows, state, tableau, start, pinned, float(target), data, *out)
        return out


@dataclass(frozen=True)
class CountFit:
    """An optimum. Nothing changes it, so threads may share it."""

    solver: CountSolver
    data: Floats
    state: Newton
    deviance: float
    pinned: Floats | None  # (p,) or (k, p)

    @property
    def x(self) -> Floats:
        return self.state.x[: len(self.solver.interior)]

    @property
    def means(self) -> Floats:
        return self.state.mean[: self.solver.linear.rows]

    @property
    def scores(self) -> Floats:
        """The log likelihood's slope in each mean. In a Gaussian row that is the residual."""
        return self.state.score[: self.solver.linear.rows]

    def move(self, h: Floats, target: float) -> Move["CountFit"]:
        """Fix h at `target`. Where the llr is infinite, this fit stands in for that one."""
        _, deviance, status, fit = self.solver.constrained(self.data, self.x, h, target)
        return Move(target, max(deviance - self.deviance, 0.0), status, fit or self)

    def hold(self, h: Floats, targets: Floats | float) -> Move["CountFit"]:
        """Fix h (p,) or (k, p) at its targets, one row after another, as far as that goes."""
        rows, move = np.atleast_2d(h), Move(math.nan, 0.0, DONE, self)
        for i, target in enumerate(np.atleast_1d(targets).tolist()):
            value, increase, status, fit = move.fit.move(rows[: i + 1], target)
            move = Move(value, move.increase + increase, move.status or status, fit)
        return move

    def quadratic(self) -> tuple[Fit, float]:
        """The least of the deviance's second-order expansion about this fit, and its value."""
        state, linear = self.state, self.solver.linear
        fit = replace(linear, system=state.system, start=self.x).fit(state.response)
        here, there = state.score / state.weight, fit.tableau.misfit
        return fit, self.deviance - float((here - there) @ (here + there))

    def endpoint(self, h: Floats, sign: float, llr: float, slack: float = 0.0) -> Move["CountFit"]:
        """From the best fit, the farthest h whose llr is at most `llr`, give or take a share.

        The llr is convex. Each expansion proposes the next mu, within the bracket found so far.
        """
        goal, origin = self.deviance + llr, float(h @ self.x)
        tolerance = _ROOT_TOLERANCE * (1 + llr) + 1e-15 * (goal + np.abs(self.data[0]).sum() ** 0.5)
        tolerance = max(tolerance, slack * llr)
        inside, outside, edge, latest = Move(origin, 0.0, DONE, self), sign * math.inf, False, self
        for _ in range(_ROOT_STEPS):
            expansion, least = latest.quadratic()
            mu, _, status, _ = expansion.move(h, sign * math.inf, max(goal - least, llr * 1e-3))
            if status == RAY:
                return Move(mu, 0.0, RAY, self)
            rounding = _ROUNDING * float(np.abs(h) @ np.abs(latest.x))
            if latest is inside.fit and sign * (mu - inside.value) <= rounding:
                return inside._replace(status=WALL)
            span = outside - inside.value
            if math.isfinite(span) and not 0 < (mu - inside.value) / span < 1 - 0.01 * edge:
                mu, status = inside.value + (0.9 if edge else 0.5) * span, BUDGET
            trial = inside.fit.move(h, mu)
            trial = trial._replace(increase=trial.increase + inside.increase)
            if trial.increase <= llr + tolerance:
                if status == WALL or trial.increase >= llr - tolerance:
                    return trial._replace(status=status)
                inside = trial
            else:
                outside, edge = mu, trial.status in (WALL, IMPOSSIBLE)
            latest, width = trial.fit, abs(outside - inside.value)
            if width <= _RESOLUTION * abs(inside.value - origin) + rounding:
                return inside._replace(value=outside, status=WALL if edge else BUDGET)
        raise SolverError(_NO_CONVERGENCE)
