"""The results of a study's trials, as they come in."""

from typing import Any

import numpy as np

from ..common import Floats, read_only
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

    def study(
        self, x: Floats, h: Floats, level: float, seed: int, bounds: Floats, units: Floats
    ) -> Study:
        def shaped(array: Any) -> Any:
            return read_only(array if h.ndim == 2 else array[..., 0])

        truth, rounding = by_functional(h @ x), 1e-12 * (np.abs(h) @ np.abs(x) + shaped(units))
        methods = {}
        for name, ends in self._ends.items():
            (low, high), errors = shaped(ends), dict(sorted(self._errors[name].items()))
            status = shaped(self._status[name])
            methods[name] = MethodCoverage(low, high, status, errors, truth, rounding)
        return Study(methods, x, truth, by_functional(shaped(bounds)), level, len(self._done), seed)
