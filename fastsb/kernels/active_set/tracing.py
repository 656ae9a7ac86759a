"""Following the constrained fit as one coordinate is moved by force.

The objective is convex and piecewise quadratic in that coordinate. On each piece the point where
it has risen by a given budget is the root of one quadratic.
"""

import math

import numpy as np

from ..jit import Floats, glue, inlined, step
from .exchange import find_functional
from .exits import BUDGET, DONE, FAILED, RAY, WALL
from .factor import back_substitute, price_column
from .iteration import iteration_cap, optimise
from .ratio import activate, advance
from .tableau import DEPENDENT, FREE, ITERATIONS, STALE, System, Tableau

# In a direction that the data do not see, a component this small is rounding error.
RAY_TOLERANCE = 1e-10
# The share of the budget that may be left over at an endpoint.
_BUDGET_TOLERANCE = 1e-10
_ROUNDING = 1e-15
_STRIDE = 100.0
_PAUSED = -1


@inlined
def _aim(t: Tableau, j: int, sign: float) -> tuple[float, float]:
    """Set `t.move` to follow coordinate j. Returns half the cost's slope, and its curvature."""
    k = t.counters[FREE]
    for rank in range(k):
        t.spare_column[rank] = -sign * t.factor[t.order[rank], j]
    back_substitute(t, t.spare_column)
    t.move[j] = sign
    gradient, curvature = price_column(t, j)
    magnitude = t.peak[j]
    for rank in range(k):
        magnitude += abs(t.move[t.free[rank]]) * t.size[t.free[rank]]
    if math.sqrt(curvature) > DEPENDENT * magnitude:
        return -sign * gradient, curvature
    # Left in, such components would end an infinite ray at a huge finite number.
    for rank in range(k):
        column = t.free[rank]
        if abs(t.move[column]) * t.size[column] < RAY_TOLERANCE * magnitude:
            t.move[column] = 0.0
    return 0.0, 0.0


@step
def _affordable(slope: float, curvature: float, room: float) -> float:
    """The larger root s of `curvature s^2 + 2 slope s = room`, without cancellation."""
    if curvature == 0.0:
        return np.inf
    root = math.sqrt(slope * slope + curvature * room)
    return room / (root + slope) if slope > 0.0 else (root - slope) / curvature


@step
def _drive(t: Tableau, j: int, target: float, budget: float, cap: int) -> int:
    """Move the fixed coordinate j towards `target`, holding what blocks and freeing nothing."""
    sign = 1.0 if target > t.value[j] else -1.0
    while t.counters[ITERATIONS] < cap and not t.stop[0]:
        slope, curvature = _aim(t, j, sign)
        distance = max(sign * (target - t.value[j]), 0.0)
        limit = min(distance, _affordable(slope, curvature, max(budget - t.cost[0], 0.0)))
        t.lower[j], t.upper[j] = -np.inf, np.inf
        length, blocker = advance(t, limit)
        if length == distance < np.inf:
            t.value[j] = target
        t.lower[j] = t.upper[j] = t.value[j]
        if length == np.inf:
            return RAY
        for i in range(t.counters[FREE], len(t.order)):
            t.residual[t.order[i]] -= sign * length * t.factor[t.order[i], j]
        t.cost[0] += length * (2.0 * slope + length * curvature)
        if blocker < 0:
            return DONE if length == distance else BUDGET
        if not activate(t, blocker):
            return WALL
        if t.counters[STALE]:
            return _PAUSED
    return FAILED


@glue
def trace(system: System, t: Tableau, y: Floats, target: float, budget: float) -> int:
    """From an optimum, move the last pinned functional as near `target` as it can get.

    The cost must stay within `budget`. Either may be infinite. The status says what ended the
    move. The tableau is left optimal, or after RAY with the direction in `t.move`.
    """
    cap = iteration_cap(t)
    while True:
        if t.counters[STALE] and not optimise(system, t, y):
            return FAILED
        j = find_functional(t)
        if j >= len(t.size):  # what is already fixed determines it
            return WALL
        # A face costs at least as much as the optimum, so this never overshoots. Stopping to
        # optimise keeps a poor face from leading so far astray that digits are lost.
        allowed = min(budget, _STRIDE * (1.0 + max(t.cost[0], 0.0)))
        status = _drive(t, j, target, allowed, cap)
        if status in (RAY, FAILED):
            return status
        spent = t.cost[0]
        if not optimise(system, t, y):
            return FAILED
        if status == BUDGET and allowed == budget:
            if spent - t.cost[0] <= _BUDGET_TOLERANCE * budget + _ROUNDING * t.cost[1]:
                return status
        elif status in (DONE, WALL):
            return status
