"""A response that depends on systematic parameters, as a table for the kernel to interpolate."""

import math
from collections.abc import Callable, Mapping
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from ..common import Floats, as_floats, check_size
from ..common.validation import check_elements

MAX_SYSTEMATICS = 3
_INTERVALS_TO_TRY = (4, 8, 16, 32, 64, 128, 256)
# The chi-square by which interpolation may shift the counts, were they all from the worst true bin.
_TOLERANCE = 0.05


def as_response(value: Any, shape: tuple[int, int], where: str = "") -> Floats:
    K = as_floats(f"K{where}", value, 2)
    if K.shape != shape:
        advice = "; transpose it" if K.shape == shape[::-1] else ""
        raise ValueError(
            f"K{where} has shape {K.shape}, but there are {shape[0]} counts and {shape[1]} true "
            f"bins{advice}"
        )
    check_elements(f"K{where}", K, K < 0, "a response cannot be negative")
    return K


def with_border(nodes: Floats, axis: int = 0) -> Floats:
    """One more node at each end, on the parabola through the nearest three."""
    inner = np.moveaxis(nodes, axis, 0)
    first, last = 3 * (inner[0] - inner[1]) + inner[2], 3 * (inner[-1] - inner[-2]) + inner[-3]
    return np.moveaxis(np.concatenate([[first], inner, [last]]), 0, axis)


def tabulate_response(
    K: Callable[..., Any], bounds: Mapping[str, Floats], shape: tuple[int, int], events: float
) -> tuple[Floats, list[int]]:
    """The roots (nodes, n, p) of K on a bordered grid, and that grid's intervals on each axis."""
    if len(bounds) > MAX_SYSTEMATICS:
        raise ValueError(f"K has {len(bounds)} parameters, past the limit of {MAX_SYSTEMATICS}")

    @cache
    def root(*shares: float) -> Floats:
        pairs = zip(bounds.items(), shares, strict=True)
        values = {name: float(low + share * (high - low)) for (name, (low, high)), share in pairs}
        where = ", ".join(f"{name}={value:g}" for name, value in values.items())
        return np.sqrt(as_response(K(**values), shape, f"({where})"))

    def intervals_for(axis: int) -> int:
        for count in _INTERVALS_TO_TRY:
            check_size("the table of responses", (2 * count + 1, *shape))
            middle = [0.5] * len(bounds)
            shares = np.arange(2 * count + 1) / (2 * count)
            line = np.array([root(*middle[:axis], share, *middle[axis + 1 :]) for share in shares])
            nodes = with_border(line[::2])
            halfway = (9 * (nodes[1:-2] + nodes[2:-1]) - nodes[:-3] - nodes[3:]) / 16
            errors = np.sum((halfway - line[1::2]) ** 2, axis=1)
            sizes = np.sum(line**2, axis=1).max(axis=0)
            if np.all(4 * max(events, 100) * errors <= _TOLERANCE * sizes):
                return count
        raise ValueError(
            f"K changes too fast, or is too noisy, in {list(bounds)[axis]!r} for a table of "
            f"{count} steps: narrow its bounds, away from any at which K vanishes, or smooth it"
        )

    intervals = [intervals_for(axis) for axis in range(len(bounds))]
    check_size("the table of responses", (math.prod(count + 3 for count in intervals), *shape))
    grid = product(*([i / count for i in range(count + 1)] for count in intervals))
    table = np.reshape([root(*shares) for shares in grid], (*np.add(intervals, 1), *shape))
    for axis in range(len(bounds)):
        table = with_border(table, axis)
    return table.reshape(-1, *shape), intervals
