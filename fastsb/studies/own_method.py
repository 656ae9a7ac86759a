"""A user's function as a method of a study. All that it sees and returns is in the user's units."""

import copy
import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..common import Floats, Streams
from ..common.validation import as_floats
from ..inference import IntervalResult
from ..likelihoods import DataSet, Model
from ..methods import Method, Outcome, Question
from ..methods.base import exact_ends
from ..problem import Asked, Nuisance, Problem


@dataclass(frozen=True, eq=False)
class OwnMethod(Method):
    function: Callable[..., Any]
    problem: Problem
    h: Asked

    is_users = True

    @property
    def name(self) -> str:
        inner = getattr(self.function, "func", self.function)  # of a `partial`
        return getattr(inner, "__name__", type(inner).__name__)

    def settings(self) -> dict[str, object]:
        return {}

    def check(self, model: Model, question: Question) -> None:
        pass

    def simulates(self, model: Model) -> bool:
        return True  # for all that is known

    def solve(self, observation: DataSet, question: Question, streams: Streams) -> Outcome:
        data, shift = observation.as_given()
        problem, quantities = _as_measured(self.problem, data, shift), question.quantities
        y, h = data[: problem._shape[0]].copy(), copy.copy(self.h)
        options: dict[str, Any] = {"level": question.level, "rng": streams.generator()}
        if "alternative" in inspect.signature(self.function).parameters:
            options["alternative"] = question.alternative
        returned = self.function(problem, y, h, **options)
        ends = _as_ends(returned, len(quantities)) / quantities.units
        return Outcome(exact_ends(ends, math.nan), getattr(returned, "poor_fit", False))


def _as_measured(problem: Problem, data: Floats, shift: Floats) -> Problem:
    """The problem as one experiment states it, with its own measurements of the nuisances."""
    unknown, bins = problem._extension.unknown, problem._shape[0]
    if len(data) == bins and not shift.any():
        return problem
    nuisances = dict(problem.nuisances)
    for name, value in zip(
        np.compress(unknown.is_measured, unknown.names), data[bins:], strict=True
    ):
        one = nuisances[name]
        nuisances[name] = Nuisance(one.effect, value=value, sigma=one.sigma, bounds=one.bounds)
    stated = {"constraints": problem.constraints, "background": problem.background + shift[:bins]}
    return Problem(problem.K, noise=problem.noise, nuisances=nuisances, **stated, progress=False)


def _as_ends(returned: Any, k: int) -> Floats:
    """The ends (2, k). Only a result of ours can say that it is empty."""
    if isinstance(returned, IntervalResult):
        ends = np.array([returned.low, returned.high])
    elif k == 2 and not isinstance(returned, tuple):
        raise ValueError("the method must return a tuple (low, high), lest rows be taken for ends")
    else:
        ends = np.array(returned, dtype=object)
        if any(isinstance(end, float) and math.isnan(end) for end in ends.flat):
            raise ValueError("the method returned NaN")
        ends = as_floats("what the method returned", returned, 1, 2, infinite=True)
    if len(ends) != 2 or ends.size != 2 * k:
        raise ValueError(
            f"the method must return (low, high), with {k} value(s) in each, but what it returned "
            f"has shape {ends.shape}"
        )
    if np.any((ends[0] > ends[1]) | (ends[0] == np.inf) | (ends[1] == -np.inf)):
        raise ValueError(
            "the method returned a lower end above its upper one, or beyond all numbers"
        )
    return ends.reshape(2, k)
