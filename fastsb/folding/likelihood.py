"""A folded model as a nonlinear problem in its free parameters, and the maxima of its likelihood.

The rows are the counts, and then the calibrations.
"""

import threading
from typing import NamedTuple

import numpy as np

from ..common import Floats, Pool, SolverError
from ..functions import Forward, Map
from ..functions.differences import Box
from ..kernels.counts.totals import sum_deviances
from ..likelihoods import Gaussian, Poisson
from ..likelihoods.nonlinear import NonlinearLikelihood, NonlinearObservation
from ..problem import Parameters, Problem, model_of
from .evaluator import Evaluator
from .model import FoldingModel

_CANDIDATES = 256
_STARTS_PER_PARAMETER = 4
_MOST_OPTIMA, _ROUNDS = 4, 8
_PROFILED = 4.0  # the llr out to which profiles look for a better fit
# Optima that differ by less than this many standard deviations are one.
_SAME = 0.1
TOO_MANY_MODES = "the likelihood has too many modes to find the best: narrow the bounds"


def poisson_deviance(counts: Floats, means: Floats) -> Floats:
    """That of each row of means (N, n), for counts (n,) or (N, n). Infinite if impossible."""
    sum_deviances(np.atleast_2d(counts), means, totals := np.empty(len(means)))
    return totals


class Optimum(NamedTuple):
    theta: Floats
    deviance: float  # with the calibrations' chi-square
    information: Floats


class _Folded(Map):
    """The expected rows, from the kernel."""

    def __init__(self, model: FoldingModel) -> None:
        self._model, self._own = model, threading.local()
        self._measured = np.eye(len(model.free))[model.parameters.is_measured[model.free]]

    def values(self, points: Floats, pool: Pool) -> Floats:
        means = self._evaluator.each(self._model.thetas(points))[1]
        return np.hstack([means, points @ self._measured.T])

    def with_slopes(self, points: Floats, pool: Pool) -> tuple[Floats, Floats]:
        means, slopes = self._evaluator.with_slopes(self._model.thetas(points))
        N, n = means.shape
        joined = np.empty((N, n + len(self._measured), points.shape[1]))
        joined[:, :n], joined[:, n:] = slopes[:, self._model.free].swapaxes(1, 2), self._measured
        return np.hstack([means, points @ self._measured.T]), joined

    @property
    def _evaluator(self) -> Evaluator:
        if not hasattr(self._own, "evaluator"):
            self._own.evaluator = Evaluator(self._model)
        return self._own.evaluator


class _FoldedForward(Forward):
    """Its slopes are the kernel's own, so they need no check."""

    def __init__(self, model: FoldingModel, starts: Floats) -> None:
        super().__init__((folded := _Folded(model)).value_at, folded.slopes_at, start=starts)
        vars(self)["_folded"] = folded

    def _map(self, probes: Floats, box: Box, pool: Pool) -> Map:
        return vars(self)["_folded"]


class Likelihood:
    """That of a model, with fits that start from the given values (S, P) of all parameters."""

    def __init__(self, model: FoldingModel, starts: Floats) -> None:
        from scipy.optimize import Bounds

        self.model, parameters, free = model, model.parameters, model.free
        sigma = parameters.sigma[parameters.is_measured]
        self.problem = Problem(
            _FoldedForward(model, starts[:, free]),
            noise=Poisson(auxiliary=Gaussian(sigma=sigma) if sigma.size else None),
            constraints=Bounds(parameters.lower[free], parameters.upper[free]),
            progress=False,
        )
        solved = model_of(self.problem)
        assert isinstance(solved, NonlinearLikelihood)
        self._solved, self.y = solved, _rows(model.counts, parameters)

    @classmethod
    def around(cls, model: FoldingModel, optima: list[Optimum]) -> "Likelihood":
        """Its starts are those optima, and variations of the best."""
        thetas = [one.theta for one in optima[:_MOST_OPTIMA]]
        return cls(model, np.vstack([*thetas, model.variations(thetas[0])]))

    def refit(self, counts: Floats, parameters: Parameters, pool: Pool) -> Optimum:
        """The local fit to other counts and calibrations, from the first start."""
        z, deviance = self._solved.local_fit(_rows(counts, parameters), pool)
        return Optimum(self._theta(z), deviance, np.empty(0))

    def survey(self, pool: Pool, *, profiles: bool) -> tuple[list[Optimum], Floats | None]:
        """The distinct optima, best first; and a better point that a profile has met, if any."""
        observation = self._solved.observe(self.y, pool)
        found: list[Optimum] = []
        for fit in observation.survey.optima:
            theta = self._theta(fit.x)
            one = Optimum(theta, fit.deviance, self._information(theta))
            gaps = (one.theta - other.theta for other in found)
            if all(gap @ one.information @ gap > _SAME**2 for gap in gaps):
                found.append(one)
        return found, self._better_point(observation) if profiles else None

    def _better_point(self, observation: NonlinearObservation) -> Floats | None:
        observation.endpoints(np.eye(len(self.model.free)), _PROFILED)
        better = sorted(observation.survey.better, key=lambda one: (one.deviance, *one.x))
        return self._theta(better[0].x) if better else None

    def _theta(self, z: Floats) -> Floats:
        return self.model.thetas(self._solved.to_x(z)[None])[0]

    def _information(self, theta: Floats) -> Floats:
        """Fisher's. At a mean of zero it is infinite, and a unit weight stands in."""
        (means,), (slopes,) = Evaluator(self.model).with_slopes(theta[None])
        weighted = slopes / np.where(means > 1e-300, means, 1.0)
        return weighted @ slopes.T + np.diag(self.model.parameters.precision)


def _rows(counts: Floats, parameters: Parameters) -> Floats:
    return np.append(counts, parameters.value[parameters.is_measured])


def deviances(model: FoldingModel, thetas: Floats) -> Floats:
    means = Evaluator(model).each(thetas)[1]
    return poisson_deviance(model.counts, means) + model.parameters.chi_square(thetas)


def first_starts(model: FoldingModel, generator: np.random.Generator) -> Floats:
    """The best of many random points within the bounds, and as many as they come."""
    candidates = model.candidates(_CANDIDATES, generator)
    found = np.nan_to_num(deviances(model, candidates), nan=np.inf, posinf=np.inf)
    if not len(possible := np.flatnonzero(found < np.inf)):
        means = Evaluator(model).each(candidates)[1]
        bin_ = int(np.argmax(np.sum((model.counts > 0) & ~(means > 0), axis=0)))
        raise ValueError(
            f"the bounds exclude every start: at none of {_CANDIDATES} points within them can "
            f"the model give the counts, as in bin {bin_}. Check the bounds and the units"
        )
    each = _STARTS_PER_PARAMETER * len(model.free) // 2
    best = possible[np.argsort(found[possible], kind="stable")[:each]]
    return candidates[list(dict.fromkeys([*best, *possible[:each]]))]


def find_optima(model: FoldingModel, starts: Floats, pool: Pool) -> list[Optimum]:
    """The local optima, best first. The search goes on while a profile crosses to a better one."""
    optima = Likelihood(model, starts).survey(pool, profiles=False)[0]
    for _ in range(_ROUNDS):
        optima, better = Likelihood.around(model, optima).survey(pool, profiles=True)
        if better is None:
            return optima
        optima = [optima[0]._replace(theta=better), *optima]
    raise SolverError(TOO_MANY_MODES)
