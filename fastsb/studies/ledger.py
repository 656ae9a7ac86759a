"""The results of a study's trials, as they come in."""

from typing import Any

import numpy as np

from ..common import Floats, read_only
from ..methods import Question
from .results import MethodCoverage, Study, by_functional
from .trials import Trial


class Ledger:
    """The results of the trials, which may arrive in any order and from any thread."""

    def __init__(self, names: list[str], trials: int, functionals: int) -> None:
        self._done = np.zeros(trials, dtype=bool)
        self._ends = {name: np.empty((2, trials, functionals)) for name in names}
        self._status = {name: np.empty((trials, functionals), dtype=object) for name in names}
        self._errors: dict[str, dict[int, str]] = {name: {} for name in names}

    def enter(self, trials: dict[int, Trial]) -> None:
        for number, trial in trials.items():
            if number < len(self._done):  # a checkpoint may hold more than is asked for
                for name, record in trial.items():
                    self._ends[name][:, number] = record.low, record.high
                    self._status[name][number] = record.status
                    if record.error:
                        self._errors[name][number] = record.error
                self._done[number] = True

    def missing(self) -> list[int]:
        return np.flatnonzero(~self._done).tolist()

    def study(self, x: Floats, question: Question, seed: int, bounds: Floats) -> Study:
        quantities, level, _ = question

        def shaped(array: Any) -> Any:
            return read_only(np.asarray(quantities.shaped(array, axis=-1)))

        truth = by_functional(shaped(quantities.values_at(x)))
        rounding = 1e-12 * shaped(quantities.sizes_at(x))
        methods = {}
        for name, ends in self._ends.items():
            (low, high), errors = shaped(ends), dict(sorted(self._errors[name].items()))
            status = shaped(self._status[name])
            methods[name] = MethodCoverage(low, high, status, errors, truth, rounding)
        bound = by_functional(shaped(bounds))
        return Study(methods, x, truth, bound, level, len(self._done), seed, question.alternative)
