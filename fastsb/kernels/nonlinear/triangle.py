"""Householder's QR factorisation, fed a few rows at a time so that they stay in cache."""

import math

from ..algebra.lanes import LANES, load, spread, store
from ..jit import Floats, step

_UNDERFLOW = 1e-280


@step
def absorb(triangle: Floats, panel: Floats, column: Floats, sums: Floats) -> None:
    """Reflect the rows of `panel` into the upper `triangle` (p, W). All but that is overwritten.

    The rows are a multiple of four. Columns past p are carried along.
    """
    width = triangle.shape[1]
    for j in range(len(triangle)):
        first, top = j - j % LANES, triangle[j]
        for i in range(len(panel)):
            column[i] = panel[i, j]
        for group in range(first, width, LANES):
            a = b = c = d = spread(0.0)
            for quarter in range(len(panel) // 4):
                i = 4 * quarter
                a = a + column[i] * load(panel[i], group)
                b = b + column[i + 1] * load(panel[i + 1], group)
                c = c + column[i + 2] * load(panel[i + 2], group)
                d = d + column[i + 3] * load(panel[i + 3], group)
            store(sums, group, (a + b) + (c + d))
        if sums[j] < _UNDERFLOW:
            continue
        pivot = -math.copysign(math.sqrt(top[j] * top[j] + sums[j]), top[j])
        head = top[j] - pivot
        for group in range(first, width, LANES):
            shares = (head * load(top, group) + load(sums, group)) * (-1.0 / (pivot * head))
            store(top, group, load(top, group) - head * shares)
            for i in range(len(panel)):
                store(panel[i], group, load(panel[i], group) - column[i] * shares)
        top[j] = pivot
        for earlier in range(first, j):
            top[earlier] = 0.0
