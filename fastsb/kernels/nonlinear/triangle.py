"""Householder's QR factorisation, fed a few rows at a time so that they stay in cache."""

import math
from typing import Any

from ..algebra.lanes import LANES, load, spread, store
from ..jit import Floats, inlined, step

_UNDERFLOW = 1e-280


@inlined
def _reflected(panel: Floats, columns: Floats, i: int, group: int, shares: Any) -> Any:
    """Reflect one group of row i, and give its product with the next column."""
    i = max(i, 0)  # spares Numba's test for negative indices
    row = load(panel[i], group) - columns[0, i] * shares
    store(panel[i], group, row)
    return columns[1, i] * row


@step
def absorb(triangle: Floats, panel: Floats, columns: Floats, sums: Floats) -> None:
    """Reflect the rows of `panel` into the upper `triangle` (p, W). All but that is overwritten.

    The rows are a multiple of four, and `columns` is (2, rows). Columns past p are carried along.
    One pass over the panel makes a reflection and the sums of products for the next.
    """
    for i in range(len(panel)):
        columns[1, i] = 0.0
    for j in range(-1, len(triangle)):
        top, head, pivot, factor = triangle[max(j, 0)], 0.0, 0.0, 0.0
        if j >= 0 and not sums[j] < _UNDERFLOW:
            pivot = -math.copysign(math.sqrt(top[j] * top[j] + sums[j]), top[j])
            head = top[j] - pivot
            factor = -1.0 / (pivot * head)
        following, first = j + 1, (j + 1) // LANES * LANES
        share = (head * top[following] + sums[following]) * factor if factor else 0.0
        for i in range(len(panel)):
            columns[0, i] = columns[1, i]
            columns[1, i] = panel[i, following] - columns[0, i] * share
        for group in range(first, triangle.shape[1], LANES):
            shares = a = b = c = d = spread(0.0)
            if factor:
                shares = (head * load(top, group) + load(sums, group)) * factor
                store(top, group, load(top, group) - head * shares)
            for quarter in range(len(panel) // 4 if following < len(triangle) else 0):
                a = a + _reflected(panel, columns, 4 * quarter, group, shares)
                b = b + _reflected(panel, columns, 4 * quarter + 1, group, shares)
                c = c + _reflected(panel, columns, 4 * quarter + 2, group, shares)
                d = d + _reflected(panel, columns, 4 * quarter + 3, group, shares)
            store(sums, group, (a + b) + (c + d))
        if pivot != 0.0:  # also if it has overflowed, which must show
            top[j] = pivot
            for earlier in range(first, j):
                top[earlier] = 0.0
