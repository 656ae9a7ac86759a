"""What a study returns."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, TypeVar

import numpy as np
from scipy.special import betaincinv

from ..common import Floats, Table
from ..common.reporting import to_plain
from ..common.status import Status
from ..common.storage import Result
from ..inference.results import KINDS
from .trials import FAILED

STATUSES = (*map(str, Status), FAILED)
_HEADERS = [
    "method",
    "coverage",
    "95% limits",
    "below",
    "above",
    "mean length",
    "median length",
    "statuses",
]
Item = TypeVar("Item")


def clopper_pearson(hits: Any, trials: int) -> Floats:
    """Exact 95% limits (..., 2) on a binomial probability."""
    misses, tail = trials - hits, (1 - 0.95) / 2
    low = np.where(hits > 0, betaincinv(np.maximum(hits, 1), misses + 1, tail), 0.0)
    high = np.where(misses > 0, betaincinv(hits + 1, np.maximum(misses, 1), 1 - tail), 1.0)
    return np.stack([low, high], axis=-1)


def by_functional(values: Any) -> Any:
    """A Python number for one functional, and an array for several."""
    return values if np.ndim(values) else values.item()


@dataclass(frozen=True, eq=False)
class MethodCoverage:
    """One method's record in a study. With k functionals, each figure is an array of k.

    An empty interval is a miss of length zero. A failed trial is a miss without a length.

    Attributes
    ----------
    low, high : ndarray, shape (trials,) or (trials, k)
        The ends in each trial.
    status : ndarray of str, of the same shape
        The `Status` in each trial, or "failed".
    errors : dict from int to str
        Why each failed trial failed, by its number.
    truth : float or ndarray, shape (k,)
        The true h'x.

    Examples
    --------
    >>> import fastsb
    >>> example = fastsb.examples.two_d()
    >>> study = fastsb.coverage(example.problem, example.x, example.h, methods="osb", trials=50)
    >>> osb = study["osb"]
    >>> osb.misses_below + osb.misses_above + round(50 * osb.coverage)
    50
    """

    low: Floats = field(repr=False)
    high: Floats = field(repr=False)
    status: Any = field(repr=False)
    errors: dict[int, str]
    truth: Any
    _rounding: Any = field(repr=False)  # an end that misses by less than this covers

    @property
    def misses_below(self) -> Any:
        """In how many trials the whole interval lay below the truth."""
        return by_functional(np.sum(self.high < self.truth - self._rounding, axis=0))

    @property
    def misses_above(self) -> Any:
        """In how many trials the whole interval lay above the truth."""
        return by_functional(np.sum(self.low > self.truth + self._rounding, axis=0))

    @property
    def coverage(self) -> Any:
        """The share of trials whose interval holds the truth."""
        return by_functional(self.covered.mean(axis=0))

    @property
    def coverage_ci(self) -> Floats:
        """Clopper-Pearson 95% limits, (2,) or (k, 2)."""
        return clopper_pearson(self.covered.sum(axis=0), len(self.low))

    @property
    def lengths(self) -> Floats:
        """The length in each trial that did not fail."""
        lengths = np.where(self.status == Status.EMPTY.value, 0.0, self.high - self.low)
        return np.delete(lengths, list(self.errors), axis=0)

    @property
    def mean_length(self) -> Any:
        """The mean of the `lengths`."""
        return self._of_lengths(np.mean)

    @property
    def median_length(self) -> Any:
        """The median of the `lengths`."""
        return self._of_lengths(np.median)

    @property
    def status_counts(self) -> dict[str, Any]:
        """How many trials had each status, "failed" among them."""
        return {name: by_functional(np.sum(self.status == name, axis=0)) for name in STATUSES}

    def to_dict(self) -> dict[str, Any]:
        """The figures and the intervals as plain values.

        Returns
        -------
        dict
            Arrays are lists, NaN is None, and infinity is "inf" or "-inf".
        """
        names = ["coverage", "coverage_ci", "misses_below", "misses_above", "mean_length"]
        names += ["median_length", "status_counts", "errors", "low", "high", "status"]
        return {name: to_plain(getattr(self, name)) for name in names}

    @property
    def covered(self) -> Any:
        """Whether each interval holds the truth."""
        truth, rounding = self.truth, self._rounding
        return (self.low <= truth + rounding) & (self.high >= truth - rounding)

    def _of_lengths(self, statistic: Any) -> Any:
        if len(self.errors) == len(self.low):
            return by_functional(np.asarray(self.truth) * np.nan)
        return by_functional(statistic(self.lengths, axis=0))


class _Report(Result, Mapping[str, Item]):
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


@dataclass(frozen=True, eq=False, repr=False)
class Study(_Report[MethodCoverage]):
    """The study of one truth: a mapping from each method's name to its `MethodCoverage`.

    It prints as a table.

    Attributes
    ----------
    x : ndarray, shape (p,)
        The truth.
    truth : float or ndarray, shape (k,)
        Its h'x.
    pratt_bound : float or ndarray, shape (k,)
        The least mean length that any valid method can have here; NaN for limits, and unless the
        noise is Gaussian.
    level : float
        The level of the intervals.
    trials, seed : int
        The number of data sets, and the `rng` that gives them again.
    alternative : str
        Whether they are two-sided, or limits.

    Examples
    --------
    >>> import fastsb
    >>> example = fastsb.examples.two_d()
    >>> study = fastsb.coverage(example.problem, example.x, example.h, methods="osb", trials=50)
    >>> list(study), study.truth
    (['osb'], 0.0)
    """

    _items: dict[str, MethodCoverage]
    x: Floats
    truth: Any
    pratt_bound: Any
    level: float
    trials: int
    seed: int
    alternative: str = "two-sided"

    def _records(self) -> list[dict[str, Any]]:
        names = [
            "truth",
            "coverage",
            "misses_below",
            "misses_above",
            "mean_length",
            "median_length",
        ]
        return [
            {"method": method, "h": i}
            | {name: getattr(found, name) for name in names}
            | dict(zip(["coverage_low", "coverage_high"], found.coverage_ci, strict=True))
            | found.status_counts
            | {"trials": self.trials, "level": self.level, "alternative": self.alternative}
            for i in range(np.size(self.truth))
            for method, found in for_functional(self, i).items()
        ]

    def to_dict(self) -> dict[str, Any]:
        settings = {f.name: to_plain(getattr(self, f.name)) for f in fields(self)[1:]}
        return settings | {"methods": super().to_dict()}

    def _parts(self) -> list[str | Table]:
        return _parts_of({"": self})


@dataclass(frozen=True, eq=False, repr=False)
class StudySet(_Report[Study]):
    """Studies of several truths: a mapping from each truth's name to its `Study`.

    Examples
    --------
    >>> import fastsb
    >>> problem = fastsb.Problem([[1]], noise=fastsb.Gaussian(sigma=1), constraints=None)
    >>> list(fastsb.coverage_hunt(problem, x=[5], h=[1], methods="osb", trials=50))
    ['given']
    """

    _items: dict[str, Study]

    def _records(self) -> list[dict[str, Any]]:
        return [{"study": name} | row for name, study in self.items() for row in study._records()]

    def _parts(self) -> list[str | Table]:
        return _parts_of(self)


def for_functional(study: Study, i: int) -> Study:
    """The study of functional i alone. A study of a lone functional is that already."""
    if not np.ndim(study.truth):
        return study
    truth, methods = float(study.truth[i]), {}
    for name, found in study.items():
        intervals = found.low[:, i], found.high[:, i], found.status[:, i]
        methods[name] = MethodCoverage(*intervals, found.errors, truth, found._rounding[i])
    return replace(study, _items=methods, truth=truth, pratt_bound=float(study.pratt_bound[i]))


def _rows(study: Study) -> list[list[str]]:
    rows = []
    for name, found in study.items():
        low, high = found.coverage_ci
        counts = [f"{n} {status}" for status, n in found.status_counts.items() if n]
        rows.append(
            [
                name,
                f"{found.coverage:.3f}" + (" *" if high < study.level else ""),
                f"{np.floor(1000 * low) / 1000:.3f} to {np.ceil(1000 * high) / 1000:.3f}",
                str(found.misses_below),
                str(found.misses_above),
                f"{found.mean_length:.5g}",
                f"{found.median_length:.5g}",
                ", ".join(counts),
            ]
        )
    return rows


def _parts_of(studies: Mapping[str, Study]) -> list[str | Table]:
    """The paragraphs and tables of studies by name."""
    first = next(iter(studies.values()))
    kind = KINDS[first.alternative] and f" of the{KINDS[first.alternative]}"
    shown: list[Any] = [f"Coverage{kind} at level {first.level:.10g}, seed {first.seed}"]
    notes, flagged = [], False
    for name, study in studies.items():
        for i, (truth, bound) in enumerate(np.column_stack([study.truth, study.pratt_bound])):
            title = ", ".join(filter(None, [name, f"h[{i}]" if np.ndim(study.truth) else ""]))
            caption = f"h'x = {truth:.7g}, {study.trials:,} trials"
            if not np.isnan(bound):
                caption += f"; least valid mean length {bound:.5g}"
            table = Table(_rows(for_functional(study, i)), _HEADERS)
            shown += [f"{title}: {caption}" if title else caption, table]
        for method, found in study.items():
            flagged |= bool(np.any(found.coverage_ci[..., 1] < study.level))
            if found.errors:
                number, error = next(iter(found.errors.items()))
                notes.append(
                    f"{method} failed in {len(found.errors)} trials, which count as misses. "
                    f"Trial {number}: {error}"
                )
    if flagged:
        shown.append("* The upper limit is below the level.")
    return [*shown, *dict.fromkeys(notes)]
