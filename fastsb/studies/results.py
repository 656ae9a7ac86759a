"""What a study returns."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Generic, TypeVar

import numpy as np
from scipy.special import betaincinv

from ..common.arrays import Floats, read_only
from ..common.reporting import Report, Table, to_plain
from ..common.status import Status
from .trials import FAILED, Trial

STATUSES = (*map(str, Status), FAILED)
_LIMITS_LEVEL = 0.95
Item = TypeVar("Item")


def clopper_pearson(hits: Any, trials: int) -> Floats:
    """Exact 95% limits (..., 2) on a binomial probability."""
    tail = (1 - _LIMITS_LEVEL) / 2
    low = np.where(hits > 0, betaincinv(np.maximum(hits, 1), trials - hits + 1, tail), 0.0)
    high = np.where(
        hits < trials, betaincinv(hits + 1, np.maximum(trials - hits, 1), 1 - tail), 1.0
    )
    return np.stack([low, high], axis=-1)


def _by_functional(values: Any) -> Any:
    """A Python number for one functional, and an array for several."""
    return values if np.ndim(values) else values.item()


@dataclass(frozen=True, eq=False)
class MethodCoverage:
    """One method's record in a study. With k functionals, each figure is an array of k.

    An empty interval is a miss of length zero. A failed trial is a miss without a length.
    """

    low: Floats = field(repr=False)  # (trials,) or (trials, k), like the next two
    high: Floats = field(repr=False)
    status: Any = field(repr=False)
    errors: dict[int, str]  # why each failed trial failed
    truth: Any
    _rounding: Any = field(repr=False)  # an end that misses by less than this covers

    @property
    def misses_below(self) -> Any:
        """In how many trials the whole interval lay below the truth."""
        return _by_functional(np.sum(self.high < self.truth - self._rounding, axis=0))

    @property
    def misses_above(self) -> Any:
        """In how many trials the whole interval lay above the truth."""
        return _by_functional(np.sum(self.low > self.truth + self._rounding, axis=0))

    @property
    def coverage(self) -> Any:
        return _by_functional(self._hits / len(self.low))

    @property
    def coverage_ci(self) -> Floats:
        """Clopper-Pearson 95% limits, (2,) or (k, 2)."""
        return clopper_pearson(self._hits, len(self.low))

    @property
    def lengths(self) -> Floats:
        """The length in each trial that did not fail."""
        lengths = np.where(self.status == Status.EMPTY.value, 0.0, self.high - self.low)
        return np.delete(lengths, list(self.errors), axis=0)

    @property
    def mean_length(self) -> Any:
        return self._of_lengths(np.mean)

    @property
    def median_length(self) -> Any:
        return self._of_lengths(np.median)

    @property
    def status_counts(self) -> dict[str, Any]:
        """How many trials had each status, "failed" among them."""
        return {name: _by_functional(np.sum(self.status == name, axis=0)) for name in STATUSES}

    def to_dict(self) -> dict[str, Any]:
        names = ["coverage", "coverage_ci", "misses_below", "misses_above", "mean_length"]
        names += ["median_length", "status_counts", "errors", "low", "high", "status"]
        return {name: to_plain(getattr(self, name)) for name in names}

    @property
    def covered(self) -> Any:
        """Whether each interval holds the truth."""
        truth, rounding = self.truth, self._rounding
        return (self.low <= truth + rounding) & (self.high >= truth - rounding)

    @property
    def _hits(self) -> Any:
        return self.covered.sum(axis=0)

    def _of_lengths(self, statistic: Any) -> Any:
        if len(self.errors) == len(self.low):
            return _by_functional(np.asarray(self.truth) * np.nan)
        return _by_functional(statistic(self.lengths, axis=0))


class _Report(Report, Mapping[str, Item], Generic[Item]):
    """A mapping that prints as a table and converts to JSON."""

    _items: dict[str, Item]
    _separator = "\n\n"

    def __getitem__(self, name: str) -> Item:
        if name not in self._items:
            raise KeyError(f"{name!r} is not one of {', '.join(map(repr, self._items))}")
        return self._items[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def to_dict(self) -> dict[str, Any]:
        return to_plain(self._items)

    def _parts(self) -> list[str | Table]:
        from .tables import parts

        return parts(self)


@dataclass(frozen=True, eq=False, repr=False)
class Study(_Report[MethodCoverage]):
    """The study of one truth: a mapping from each method's name to its `MethodCoverage`.

    `truth` is h'x. `pratt_bound` is the least mean length that any valid method can have here,
    or NaN if the noise is not Gaussian.
    """

    _items: dict[str, MethodCoverage]
    x: Floats
    truth: Any
    pratt_bound: Any
    level: float
    trials: int
    seed: int

    def to_dict(self) -> dict[str, Any]:
        settings = {f.name: to_plain(getattr(self, f.name)) for f in fields(self)[1:]}
        return settings | {"methods": super().to_dict()}


@dataclass(frozen=True, eq=False, repr=False)
class StudySet(_Report[Study]):
    """Studies of several truths: a mapping from each truth's name to its `Study`."""

    _items: dict[str, Study]


def at_twin(
    study: Study, i: int, x: Floats, truth: float, own: Mapping[str, MethodCoverage]
) -> Study:
    """Functional i's intervals, judged against a truth with the same K x. `own` replaces some."""

    def pick(values: Any) -> Any:
        return values[..., i] if np.ndim(study.truth) else values

    methods = {
        name: own.get(name)
        or MethodCoverage(
            pick(m.low), pick(m.high), pick(m.status), m.errors, truth, pick(m._rounding)
        )
        for name, m in study.items()
    }
    return replace(
        study, _items=methods, x=x, truth=truth, pratt_bound=float(pick(study.pratt_bound))
    )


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

        truth, rounding = _by_functional(h @ x), 1e-12 * (np.abs(h) @ np.abs(x) + shaped(units))
        methods = {}
        for name, ends in self._ends.items():
            (low, high), errors = shaped(ends), dict(sorted(self._errors[name].items()))
            methods[name] = MethodCoverage(
                low, high, shaped(self._status[name]), errors, truth, rounding
            )
        return Study(
            methods, x, truth, _by_functional(shaped(bounds)), level, len(self._done), seed
        )
