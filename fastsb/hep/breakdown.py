"""How much of each interval is due to the statistics of the data, and to each other source."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, TypeAlias

import numpy as np

from ..common import Floats, Table, read_only
from ..common.storage import Result
from ..inference.results import stated
from .attribution import UNRESOLVED
from .shifts import ASYMMETRY

Groups: TypeAlias = Mapping[str, str | Sequence[str]] | None

CALIBRATION = "calibration"
_NUMBERED = re.compile(r"(shift .*?[^\W\d_])[\W_]*\d+")


@dataclass(frozen=True, eq=False, repr=False)
class Breakdown(Result, Mapping[str, Floats]):
    """The parts of each interval's half length, as `Unfolding.breakdown` returns them.

    It is a mapping from each group's name to its part, and prints in per cent of the estimate. The
    parts add in quadrature to `total`, but only that has a confidence level.

    Attributes
    ----------
    errors : dict from str to ndarray, shape (k,)
        The part of each group, in the result's units. It is NaN for an interval without two finite
        ends.
    total : ndarray, shape (k,)
        Half the length of each interval.
    estimate : ndarray, shape (k,)
        The central values.
    level : float
        That of the intervals.
    unit : str
        The result's unit.
    bins : tuple of str
        The name of each wide bin, in the order of `total.ravel()`.
    assumptions : tuple of str
        What the intervals assume.

    Examples
    --------
    >>> import fastsb
    >>> options = dict(truth_axis=1, luminosity=(100, 0.02), level=0.6827, method="osb")
    >>> parts = fastsb.hep.unfold([10_000], [[1.0]], **options).breakdown()
    >>> parts["statistics"].round(1), parts["luminosity"].round(1)
    (array([1.]), array([2.]))
    """

    errors: dict[str, Floats]
    total: Floats
    estimate: Floats
    level: float
    unit: str
    bins: tuple[str, ...]
    assumptions: tuple[str, ...]

    _separator = "\n\n"
    __eq__, __hash__ = object.__eq__, object.__hash__

    def __getitem__(self, name: str) -> Floats:
        return self.errors[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.errors)

    def __len__(self) -> int:
        return len(self.errors)

    def _records(self) -> list[dict[str, Any]]:
        columns = {"estimate": self.estimate, "total": self.total} | self.errors
        settings = {"level": self.level, "unit": self.unit}
        return [
            {"bin": name}
            | {key: values.flat[i] for key, values in columns.items()}
            | settings
            | {"assumptions": "; ".join(self.assumptions)}
            for i, name in enumerate(self.bins)
        ]

    def _parts(self) -> list[str | Table]:
        def cell(error: float, estimate: float) -> str:
            if not math.isfinite(error):
                return "-"
            return f"{100 * error / abs(estimate):.2f}%" if estimate else f"{error:.3g}"

        columns = [self.total, *self.errors.values()]
        body = [
            [name, *(cell(one.flat[i], self.estimate.flat[i]) for one in columns)]
            for i, name in enumerate(self.bins)
        ]
        caption = f"Half lengths at level {self.level:.10g}, and their parts in quadrature"
        return [caption, Table(body, ["bin", "total", *self.errors]), *stated(self.assumptions)]


def parts_of(
    total: Floats, errors: dict[str, Floats], z: float, groups: Groups
) -> dict[str, Floats]:
    """Those of the half lengths `total`, for a level of z standard deviations."""
    sources = {name: z * one for name, one in errors.items() if name != UNRESOLVED}
    parts: dict[str, Floats] = {}
    for name, group in _grouped(list(sources), groups).items():
        parts[group] = np.hypot(parts.get(group, 0.0), sources[name])
    total = np.where(np.isfinite(total), total, np.nan)
    noise = np.sqrt(sum(one**2 for one in parts.values()))
    # Near a bound an interval is shorter than its errors would make it.
    share = np.divide(total, noise, out=np.ones(total.shape), where=~(total >= noise) & (noise > 0))
    noise, profile = noise * share, np.minimum(noise + errors[UNRESOLVED], total)
    parts = {name: np.where(np.isnan(total), np.nan, one * share) for name, one in parts.items()}
    parts[UNRESOLVED] = np.sqrt((profile**2 - noise**2).clip(0))
    parts[CALIBRATION] = np.sqrt((total**2 - profile**2).clip(0))
    return {name: read_only(one) for name, one in parts.items()}


def _grouped(names: list[str], groups: Groups) -> dict[str, str]:
    """The group of each parameter. Shifts whose names differ only in a last number share one."""
    sources = {name: name.removesuffix(ASYMMETRY) for name in names}
    stems = {
        one: found[1] for one in sources.values() if (found := _NUMBERED.fullmatch(one)) is not None
    }
    if groups is not None and not isinstance(groups, Mapping):
        raise ValueError('groups must be a dict such as {"jet scale": "JES*"}')
    taken: dict[str, str] = {}
    for group, patterns in (groups or {}).items():
        if group in (UNRESOLVED, CALIBRATION, "total"):
            raise ValueError(f"the name {group!r} is taken: give that group another")
        for pattern in [patterns] if isinstance(patterns, str) else patterns:
            members = [one for one in sources.values() if _matches(one, str(pattern))]
            if not members:
                known = list(dict.fromkeys(sources.values()))
                raise ValueError(f"groups names {pattern!r}, but the sources are {known}")
            if twice := [one for one in members if taken.setdefault(one, str(group)) != str(group)]:
                raise ValueError(f"groups has {twice[0]!r} in two groups")
    shared = [stem for one, stem in stems.items() if one not in taken]
    group_of = {one: stem for one, stem in stems.items() if shared.count(stem) > 1}
    return {name: (group_of | taken).get(one, one) for name, one in sources.items()}


def _matches(source: str, pattern: str) -> bool:
    names = source, source.removeprefix("shift "), source.removeprefix("background ")
    return any(name == pattern or fnmatchcase(name, pattern) for name in names)
