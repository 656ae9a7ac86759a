"""The primal active-set iteration: free a coordinate, step, hold what blocks."""

import math

from ..algebra.lanes import LANES, largest, load, magnitude, maximum, spread, store, where
from ..algebra.vectors import dot, find
from ..jit import Floats, inlined, step
from .factor import back_substitute, free_column, price, price_column
from .ratio import activate, advance
from .rebuild import rebuild
from .tableau import DEPENDENT, FREE, GROWTH, ITERATIONS, STALE, System, Tableau

_ITERATIONS_PER_VARIABLE = 100
# Nearly dependent columns promise much and are blocked early, so their curvature is padded.
_DAMPING = 1e-3


@inlined
def iteration_cap(t: Tableau) -> int:
    return t.counters[ITERATIONS] + _ITERATIONS_PER_VARIABLE * len(t.value)


@inlined
def _most_promising(t: Tableau, tolerance: float) -> int:
    """The held coordinate whose release would lower the objective most, or -1."""
    best = spread(0.0)
    for group in range(len(t.gradient) // LANES):
        j = group * LANES
        gradient, value, size = load(t.gradient, j), load(t.value, j), load(t.size, j)
        room = where(gradient > 0.0, load(t.upper, j) - value, value - load(t.lower, j))
        eligible = (room > 0.0) & (magnitude(gradient) > tolerance * load(t.peak, j))
        curvature = magnitude(load(t.curvature, j)) + _DAMPING * size * size
        score = where(eligible, gradient * gradient / curvature, 0.0)
        store(t.work, j, score)
        best = maximum(score, best)
    score = largest(best)
    return find(t.work, score) if score > 0.0 else -1


@inlined
def _free_one(t: Tableau, tolerance: float) -> bool:
    """Free a coordinate that lowers the objective. False if there is none."""
    while True:
        j = _most_promising(t, tolerance)
        if j < 0:
            return False
        gradient, curvature = price_column(t, j)
        if gradient * t.gradient[j] > 0.0 and abs(gradient) > 0.5 * tolerance * t.peak[j]:
            free_column(t, j, curvature)
            # A small pivot has blown this column up, and it would hide the others' gradients.
            t.counters[STALE] |= t.size[j] > GROWTH * t.natural[j]
            return True
        t.gradient[j] = 0.0  # it was rounding error


@inlined
def _newton_step(t: Tableau) -> int:
    """Move the free coordinates towards their least-squares values. Returns what blocks, or -1."""
    k = t.counters[FREE]
    for rank in range(k):
        t.spare_column[rank] = t.residual[t.order[rank]]
    back_substitute(t, t.spare_column)
    length, blocker = advance(t, 1.0)
    for rank in range(k):
        t.residual[t.order[rank]] *= 1.0 - length
    return blocker


@step
def optimise(system: System, t: Tableau, y: Floats) -> bool:
    """Minimise the objective from a feasible point. False if that takes too many iterations."""
    cap = iteration_cap(t)
    tolerance = -1.0  # until the first pricing
    while t.counters[ITERATIONS] < cap and not t.stop[0]:
        blocker = _newton_step(t)
        if blocker >= 0 and not activate(t, blocker):
            return False
        if t.counters[STALE]:
            rebuild(system, t, y)
            tolerance = -1.0
        elif blocker >= 0:
            continue
        fresh = False
        while tolerance < 0.0 or not _free_one(t, tolerance):
            # The running gradient carries rounding error, so only a fresh one may end the solve.
            if fresh:
                return True
            price(t)
            tolerance = DEPENDENT * (1.0 + math.sqrt(dot(t.residual, t.residual)))
            fresh = True
    return False
