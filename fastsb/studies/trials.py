"""The trials of a study. Each depends on the seed and its own number, and on nothing else."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..common.arrays import Floats, pad
from ..common.distributions import draw_from
from ..common.parallel import Pool
from ..common.streams import Streams
from ..likelihoods.base import Functionals, Observation
from ..methods import SPS, AdaOSB, Method
from ..methods.base import Outcome, ends_at, fits_poorly
from ..problem import Problem

FAILED = "failed"
# The branches of a study's streams.
DATA, METHOD, ORACLE, HUNT = range(4)
_CHEAP_TRIALS_PER_BLOCK = 128


class Record(NamedTuple):
    """One method's intervals in one trial."""

    low: list[float]
    high: list[float]
    status: list[str]
    error: str | None = None


Trial = dict[str, Record]


@dataclass(frozen=True)
class Oracle(Method):
    """The test with the truth's own quantile as its critical value: a yardstick, not a method."""

    critical: tuple[float, ...] = ()
    name = "oracle"

    def settings(self) -> dict[str, object]:
        return {}  # the rest of the study determines the quantiles

    def solve(self, observation: Observation, H: Floats, level: float, streams: Streams) -> Outcome:
        pairs = zip(H, self.critical, strict=True)
        ends = [ends_at(observation, h[None], critical)[0] for h, critical in pairs]
        return Outcome(ends, fits_poorly(observation, level))


@dataclass(frozen=True, eq=False)
class Plan:
    """All that a worker needs, on this machine or another."""

    problem: Problem
    x: Floats
    H: Floats
    methods: dict[str, Method]
    level: float
    streams: Streams
    noise: Any = None  # to simulate from, in place of the problem's own

    @property
    def block_size(self) -> int:
        """How many trials make a task that is worth handing out."""
        simulates = any(isinstance(method, AdaOSB) for method in self.methods.values())
        perturbs = any(isinstance(method, SPS) for method in self.methods.values())
        if perturbs or (simulates and not self.problem._model.is_classical):
            return 1
        trials = min(self.problem._model.fits_per_task, _CHEAP_TRIALS_PER_BLOCK)
        return max(trials // len(self.H), 1)

    @cached_property
    def _functionals(self) -> Functionals:
        return self.problem._model.functionals(self.H)

    @cached_property
    def _expected(self) -> Floats:
        return self.problem.K @ self.x + self.problem.background

    @cached_property
    def _signal(self) -> Floats:
        model = self.problem._model
        return model.image(pad(model.feasible.locate(self.x)))

    def run(self, numbers: list[int], parent: Pool) -> dict[int, Trial]:
        """Run some trials on this thread."""
        pool, trials = Pool(1, parent.stop), {}
        for number in numbers:
            rng = self.streams[DATA][number].generator()
            model, expected = self.problem._model, self._expected
            if self.noise is None:
                observation = model.experiment(expected, rng, pool)
            else:
                observation = model.observe(
                    expected + draw_from(self.noise, len(expected), rng), pool
                )
            observation = observation.drawn_around(self._signal)
            trials[number] = {
                name: self._apply(method, observation, number)
                for name, method in self.methods.items()
            }
        return trials

    def _apply(self, method: Method, observation: Observation, number: int) -> Record:
        rows, units = self._functionals
        try:
            outcome = method.solve(observation, rows, self.level, self.streams[METHOD][number])
        except (ValueError, RuntimeError, ArithmeticError) as error:
            observation.pool.check()  # an interrupted trial has not failed
            nothing = [np.nan] * len(rows)
            return Record(
                nothing, nothing, [FAILED] * len(rows), f"{type(error).__name__}: {error}"
            )
        low, high, statuses = outcome.intervals(units)
        return Record(low, high, [str(status) for status in statuses])
