"""The maximum of the likelihood, and its profiles."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from ..errors import SolverError
from ..kernels.jit import Floats
from ..parallel import Pool
from .model import Evaluator

_STEPS = 2000
_CONVERGED = 1e-9
_CANDIDATES, _STARTS = 128, 8
# Optima that differ by less than this many standard deviations are one.
_SAME = 0.1
_STRIDE = 1.5


def poisson_deviance(counts: Floats, means: Floats) -> Floats:
    """Summed over the last axis. Infinite where the means are impossible."""
    with np.errstate(all="ignore"):
        total = 2 * np.sum(
            means - counts + xlogy(counts, counts / np.where(counts > 0, means, 1)), axis=-1
        )
    return np.where(np.isnan(total), np.inf, total)


class Optimum(NamedTuple):
    theta: Floats
    deviance: float  # with the calibrations' chi-square
    information: Floats


@dataclass(frozen=True)
class Likelihood:
    """That of one set of counts and calibrations."""

    evaluator: Evaluator
    counts: Floats
    measured: Floats
    pool: Pool

    def maximise(self, start: Floats, fixed: int | None = None) -> Optimum:
        """Fisher's scoring within the bounds, damped as by Levenberg and Marquardt."""
        model, damping = self.evaluator.model, 0.0
        free = (model.lower < model.upper) & (np.arange(len(start)) != fixed)
        best, score = self._at(start)
        if best.deviance == math.inf:
            return best
        for _ in range(_STEPS):
            self.pool.check()
            theta, scale = best.theta, np.sqrt(np.diag(best.information))
            held = np.where(score < 0, theta <= model.lower, theta >= model.upper)
            moving = free & ~held & (scale > 0)
            scale, pull = scale[moving], score[moving] / scale[moving]
            correlation = best.information[moving][:, moving] / scale / scale[:, None]
            step = np.linalg.solve(correlation + (damping + 1e-10) * np.eye(len(scale)), pull)
            if step @ pull < _CONVERGED:
                return best
            proposal = theta.copy()
            proposal[moving] += step / scale
            trial, trial_score = self._at(proposal.clip(model.lower, model.upper))
            if (gain := best.deviance - trial.deviance) > 0:
                best, score = trial, trial_score
            damping = damping / 4 if gain > 0.25 * step @ pull else max(8 * damping, 1e-3)
        raise SolverError("the fit did not converge: narrow the bounds, or fix a parameter")

    def optima(self, generator: np.random.Generator) -> list[Optimum]:
        """The distinct local optima that many starts lead to, best first."""
        model = self.evaluator.model
        candidates = generator.uniform(model.lower, model.upper, (_CANDIDATES, len(model.names)))
        deviances = poisson_deviance(self.counts, self.evaluator.each(candidates)[1])
        if not len(possible := np.flatnonzero(deviances < np.inf)):
            means = self.evaluator.each(candidates)[1]
            bin_ = int(np.argmax(np.sum((self.counts > 0) & ~(means > 0), axis=0)))
            raise ValueError(
                f"the bounds exclude every start: at none of {_CANDIDATES} points within them can "
                f"the model give the counts, as in bin {bin_}. Check the bounds and the units"
            )
        starts = {*np.argsort(deviances)[: _STARTS // 2], *possible[: _STARTS // 2]} & {*possible}
        found: list[Optimum] = []
        for one in sorted(
            (self.maximise(candidates[i]) for i in starts), key=lambda one: one.deviance
        ):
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
        bound = (model.upper if sign > 0 else model.lower)[j]

        def profile(value: float) -> Optimum:
            return self.maximise(np.where(np.arange(len(model.names)) == j, value, inside.theta), j)

        span = model.upper[j] - model.lower[j]
        stride = 1 / math.sqrt(start.information[j, j] + (20 / span) ** 2)
        while inside.theta[j] != bound:
            value = inside.theta[j] + sign * stride
            trial = profile(bound if sign * (value - bound) >= 0 else value)
            if trial.deviance > limit:
                bracket = inside.theta[j], trial.theta[j]
                end = brentq(
                    lambda v: min(profile(v).deviance - limit, 1e6), *bracket, xtol=1e-6 * stride
                )
                return end, best
            inside, best = trial, min(best, trial, key=lambda one: one.deviance)
            stride = min(stride * _STRIDE, span / 10)
        return float(bound), best

    def _at(self, theta: Floats) -> tuple[Optimum, Floats]:
        """The deviance and Fisher's information, and the slope of the log likelihood."""
        (means, slopes), precision = self.evaluator.means(theta), self.evaluator.model.precision
        pulls = theta - self.measured
        deviance = float(poisson_deviance(self.counts, means) + precision @ pulls**2)
        if deviance == math.inf:
            return Optimum(theta, deviance, np.diag(precision)), 0 * theta
        relative = slopes / np.where(means > 1e-300, means, np.inf)
        score = relative @ self.counts - slopes.sum(axis=1) - precision * pulls
        # At a mean of zero the information is infinite. A unit weight lets the fit leave it.
        information = np.where(means > 1e-300, relative, slopes) @ slopes.T + np.diag(precision)
        return Optimum(theta, deviance, information), score


def profile_intervals(
    likelihood: Likelihood, optima: list[Optimum], rise: float
) -> tuple[Optimum, Floats]:
    """The best fit, and the hull (d, 2) of where each free parameter's profile is in reach."""
    free = likelihood.evaluator.model.free
    while True:
        limit = optima[0].deviance + rise
        near = [one for one in optima if one.deviance < limit]
        found = [
            likelihood.profile_end(one, j, sign, limit)
            for j in free
            for one in near
            for sign in (-1, 1)
        ]
        best = min((one for _, one in found), key=lambda one: one.deviance)
        if best.deviance > optima[0].deviance - 1e-3:
            ends = np.reshape([end for end, _ in found], (len(free), -1))
            return optima[0], np.column_stack([ends.min(axis=1), ends.max(axis=1)])
        optima = [likelihood.maximise(best.theta), *optima]  # a profile has crossed to a better one
