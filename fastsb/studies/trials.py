"""The trials of a study. Each depends on the seed and its own number, and on nothing else."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from ..common import Floats, Pool, Streams
from ..common.distributions import draw_from
from ..likelihoods import DataSet, Model
from ..methods import Method, Question
from ..problem import Problem

FAILED = "failed"
# The branches of a study's streams. By these numbers a resumed study meets the same data sets.
DATA, METHOD, ORACLE, HUNT = range(4)
_CHEAP_TRIALS_PER_BLOCK = 128


class Record(NamedTuple):
    """One method's intervals in one trial."""

    low: list[float]
    high: list[float]
    status: list[str]
    error: str | None = None


Trial = dict[str, Record]


@dataclass(frozen=True, eq=False)
class Plan:
    """All that a worker needs, on this machine or another."""

    problem: Problem
    x: Floats
    question: Question
    methods: dict[str, Method]
    streams: Streams
    noise: Any = None  # to simulate from, in place of the problem's own

    @property
    def block_size(self) -> int:
        """How many trials make a task that is worth handing out."""
        if not self._model.is_linear or any(
            method.simulates(self._model) for method in self.methods.values()
        ):
            return 1
        trials = min(self._model.fits_per_task, _CHEAP_TRIALS_PER_BLOCK)
        return max(trials // len(self.question.quantities), 1)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    @cached_property
    def _model(self) -> Model:
        return self.question.quantities.model_of(self.problem)

    @cached_property
    def _expected(self) -> Floats:
        return self._model.expected(self.x)

    def run(self, numbers: list[int], parent: Pool) -> dict[int, Trial]:
        """Run some trials on this thread."""
        pool, trials = Pool(1, parent.stop), {}
        for number in numbers:
            rng = self.streams[DATA][number].generator()
            observation = self._experiment(rng, pool)
            apply = partial(self._apply, observation=observation, number=number)
            trials[number] = {name: apply(method) for name, method in self.methods.items()}
        return trials

    def _experiment(self, rng: np.random.Generator, pool: Pool) -> DataSet:
        if self.noise is None:
            return self._model.likelihood("a study").experiment(self._expected, rng, pool)
        noise = draw_from(self.noise, len(self._expected), rng)
        return self._model.observe_toy(self._expected, noise, pool)

    def _apply(self, method: Method, observation: DataSet, number: int) -> Record:
        k = len(self.question.quantities)
        failures = Exception if method.is_users else (ValueError, RuntimeError, ArithmeticError)
        try:
            outcome = method.answer(observation, self.question, self.streams[METHOD][number])
        except failures as error:
            observation.pool.check()  # an interrupted trial has not failed
            nothing = [np.nan] * k
            cause = f"{type(error).__name__}: {error}"
            return Record(nothing, nothing, [FAILED] * k, cause)
        low, high, statuses = outcome.intervals(self.question)
        return Record(low, high, [str(status) for status in statuses])
