"""The maximum of the likelihood, and its profiles."""

import math
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from ..common import Floats, Pool, SolverError
from ..kernels.counts.totals import sum_deviances
from ..problem import Parameters
from .evaluator import Evaluator

_STEPS = 2000
_CONVERGED = 1e-9
_CANDIDATES = 256
_STARTS_PER_PARAMETER = 4
_NO_CONVERGENCE = "the fit did not converge: narrow the bounds, or fix a parameter"
# Optima that differ by less than this many standard deviations are one.
_SAME = 0.1
_STEP_GROWTH = 1.5  # along a profile
_LARGEST_FACTOR = 8.0  # by which one step of a fit changes a positive parameter


def poisson_deviance(counts: Floats, means: Floats) -> Floats:
    """That of each row of means (N, n), for counts (n,) or (N, n). Infinite if impossible."""
    sum_deviances(np.atleast_2d(counts), means, totals := np.empty(len(means)))
    return totals


def _boxed_step(curvature: Floats, gradient: Floats, limits: Floats) -> Floats:
    """Newton's step within limits (2, d). What meets one stays, and the rest is solved anew."""
    step, free = np.zeros(len(gradient)), np.ones(len(gradient), dtype=bool)
    while free.any():
        direction = np.linalg.solve(curvature[free][:, free], (gradient - curvature @ step)[free])
        ends = np.where(direction > 0, limits[1, free], limits[0, free])
        room = ends - step[free]
        shares = np.divide(room, direction, out=np.ones(len(ends)), where=direction != 0)
        first = int(np.argmin(shares))
        step[free] += min(shares[first], 1.0) * direction
        if shares[first] >= 1:
            break
        step[j := np.flatnonzero(free)[first]] = ends[first]
        free[j] = False
    return step


class Optimum(NamedTuple):
    theta: Floats
    deviance: float  # with the calibrations' chi-square
    information: Floats


@dataclass(frozen=True)
class Likelihood:
    """That of one set of counts and calibrations."""

    evaluator: Evaluator
    counts: Floats
    parameters: Parameters  # with the calibrations that go with these counts
    pool: Pool

    def maximise(self, start: Floats, fixed: int | None = None) -> Optimum:
        """Fisher's scoring within the bounds, damped as by Levenberg and Marquardt."""
        least, most, damping = self.parameters.lower, self.parameters.upper, 0.0
        free = (least < most) & (np.arange(len(start)) != fixed)
        best, score = self._at(start)
        if best.deviance == math.inf:
            return best
        for _ in range(_STEPS):
            self.pool.check()
            theta, scale = best.theta, np.sqrt(np.diag(best.information))
            at_bound = np.where(score < 0, theta <= least, theta >= most)
            moving = free & ~at_bound & (scale > 0)
            scale, gradient = scale[moving], score[moving] / scale[moving]
            correlation = best.information[moving][:, moving] / scale / scale[:, None]
            # A positive parameter is often a scale, on which a linear model holds only nearby.
            positive = least > 0
            lower = np.where(positive, np.maximum(theta / _LARGEST_FACTOR, least), least)
            upper = np.where(positive, np.minimum(theta * _LARGEST_FACTOR, most), most)
            limits = (np.array([lower, upper]) - theta)[:, moving] * scale
            curvature = correlation + (damping + 1e-10) * np.eye(len(scale))
            step = _boxed_step(curvature, gradient, limits)
            if (predicted := step @ (2 * gradient - correlation @ step)) < _CONVERGED:
                return best
            proposal = theta.copy()
            bounds = [lower[moving], upper[moving]]
            proposal[moving] = np.select(step == limits, bounds, theta[moving] + step / scale)
            trial, trial_score = self._at(proposal.clip(lower, upper))
            if (gain := best.deviance - trial.deviance) > 0:
                best, score = trial, trial_score
            damping = damping / 4 if gain > 0.25 * predicted else max(8 * damping, 1e-3)
        raise SolverError(_NO_CONVERGENCE)

    def optima(self, generator: np.random.Generator) -> list[Optimum]:
        """The distinct local optima that many starts lead to, best first."""
        candidates = self.evaluator.model.candidates(_CANDIDATES, generator)
        means = self.evaluator.each(candidates)[1]
        deviances = poisson_deviance(self.counts, means)
        if not len(possible := np.flatnonzero(deviances < np.inf)):
            bin_ = int(np.argmax(np.sum((self.counts > 0) & ~(means > 0), axis=0)))
            raise ValueError(
                f"the bounds exclude every start: at none of {_CANDIDATES} points within them can "
                f"the model give the counts, as in bin {bin_}. Check the bounds and the units"
            )
        each = _STARTS_PER_PARAMETER * len(self.evaluator.model.free) // 2
        starts = {*np.argsort(deviances)[:each], *possible[:each]} & {*possible}
        if not (reached := self._from_each(candidates[sorted(starts)])):
            raise SolverError(_NO_CONVERGENCE)
        found: list[Optimum] = []
        for one in reached:
            gaps = (one.theta - other.theta for other in found)
            if all(gap @ one.information @ gap > _SAME**2 for gap in gaps):
                found.append(one)
        return found

    def profile_end(
        self, start: Optimum, j: int, sign: float, limit: float
    ) -> tuple[float, Optimum]:
        """How far parameter j can go with the deviance below `limit`, and the best fit met."""
        from scipy.optimize import brentq

        model, inside, best = self.evaluator.model, start, start
        low, high = self.parameters.lower[j], self.parameters.upper[j]
        bound = high if sign > 0 else low

        def at(value: float) -> Floats:
            theta = inside.theta.copy()
            theta[j] = bound if sign * (value - bound) >= 0 else value
            return theta

        def excess(value: float) -> float:
            return min(self.maximise(at(value), j).deviance - limit, 1e6)

        span = high - low
        step = 1 / math.sqrt(start.information[j, j] + (20 / span) ** 2)
        while inside.theta[j] != bound:
            trial = self.maximise(at(inside.theta[j] + sign * step), j)
            if trial.deviance > limit:
                bracket = inside.theta[j], trial.theta[j]
                end = brentq(excess, *bracket, xtol=1e-15 * step, rtol=1e-8, maxiter=500)
                # The other parameters may have a better branch than the one that was followed.
                beyond = at(end + sign * 1e-3 * abs(end - start.theta[j]))
                branches = self._from_each(model.variations(beyond, j), j)
                if not branches or branches[0].deviance > limit - 1e-6:
                    return end, best
                trial = branches[0]
            inside, best = trial, min(best, trial, key=lambda one: one.deviance)
            step = min(step * _STEP_GROWTH, span / 10)
        return float(bound), best

    def deviances(self, thetas: Floats) -> Floats:
        means = self.evaluator.each(thetas)[1]
        return poisson_deviance(self.counts, means) + self.parameters.chi_square(thetas)

    def _from_each(self, starts: Floats, fixed: int | None = None) -> list[Optimum]:
        """The optima from those starts that lead to one, best first."""
        found = []
        for start in starts:
            with suppress(SolverError):
                found.append(self.maximise(start, fixed))
        return sorted(found, key=lambda one: one.deviance)

    def _at(self, theta: Floats) -> tuple[Optimum, Floats]:
        """The deviance and Fisher's information, and the slope of the log likelihood."""
        (means, slopes), precision = self.evaluator.means(theta), self.parameters.precision
        chi_square = self.parameters.chi_square(theta)
        deviance = float(poisson_deviance(self.counts, means[None])[0] + chi_square)
        if deviance == math.inf:
            return Optimum(theta, deviance, np.diag(precision)), 0 * theta
        relative = slopes / np.where(means > 1e-300, means, np.inf)
        score = relative @ self.counts - slopes.sum(axis=1)
        score -= precision * (theta - self.parameters.value)
        # At a mean of zero the information is infinite. A unit weight lets the fit leave it.
        information = np.where(means > 1e-300, relative, slopes) @ slopes.T + np.diag(precision)
        return Optimum(theta, deviance, information), score


def profile_intervals(
    likelihood: Likelihood, optima: list[Optimum], threshold: float
) -> tuple[Optimum, Floats]:
    """The best fit, and the hull (d, 2) of each free parameter's profile below the threshold."""
    free = likelihood.evaluator.model.free
    while True:
        limit = optima[0].deviance + threshold
        near = [one for one in optima if one.deviance < limit]
        tasks = product(free, near, (-1, 1))
        found = [likelihood.profile_end(one, j, sign, limit) for j, one, sign in tasks]
        best = min((one for _, one in found), key=lambda one: one.deviance)
        if best.deviance > optima[0].deviance - 1e-3:
            ends = np.reshape([end for end, _ in found], (len(free), -1))
            return optima[0], np.column_stack([ends.min(axis=1), ends.max(axis=1)])
        optima = [likelihood.maximise(best.theta), *optima]  # a profile has crossed to a better one
