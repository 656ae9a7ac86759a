"""The ratio test: how far a direction can be followed before a variable meets a bound."""

import numpy as np

from ..algebra.lanes import LANES, load, maximum, minimum, smallest, spread, store, where
from ..algebra.vectors import dot_and_magnitude, find
from ..jit import inlined, step
from .exchange import choose_pivot, exchange
from .factor import hold_column
from .tableau import CANCELLED, FREE, ITERATIONS, MARGINS_VALID, PINNED, TIES, Tableau

# A step that takes all but this share of the distance to a bound has reached it.
_REACHED = 1e-13
_GOLDEN_RATIO = 0.6180339887498949


@inlined
def _shortest_reach(t: Tableau) -> float:
    """Fill `t.work` with the step at which each variable meets a bound; return the least."""
    shortest = spread(np.inf)
    for group in range(len(t.move) // LANES):
        i = group * LANES
        move = load(t.move, i)
        room = where(move > 0.0, load(t.upper, i), load(t.lower, i)) - load(t.value, i)
        reach = where(move == 0.0, np.inf, maximum(room / move, 0.0))
        store(t.work, i, reach)
        shortest = minimum(reach, shortest)
    return smallest(shortest)


@inlined
def _take_step(t: Tableau, length: float) -> None:
    """Move the variables, and land those that reach a bound exactly on it."""
    for group in range(len(t.move) // LANES):
        i = group * LANES
        move = load(t.move, i)
        bound = where(move > 0.0, load(t.upper, i), load(t.lower, i))
        reached = load(t.work, i) < length * (1.0 + _REACHED)
        store(t.value, i, where(reached, bound, load(t.value, i) + length * move))


@step
def _break_tie(t: Tableau) -> int:
    """Choose among the variables that block at once, by Wolfe's perturbation (1963).

    Each is imagined an infinitesimal, irregular margin away from its bound. The imagined steps
    are positive, so the objective improves and no set of coordinates comes back.
    """
    p = len(t.size)
    if not t.counters[MARGINS_VALID]:
        for i in range(len(t.margin)):
            t.margin[i] = 0.0
            if i >= p or t.move[i] != 0.0:
                unit = abs(t.move[i]) if t.move[i] != 0.0 else 1.0
                t.margin[i] = unit * (1.0 + ((t.counters[TIES] + i) * _GOLDEN_RATIO) % 1.0)
        t.counters[MARGINS_VALID] = 1
        t.counters[TIES] += 1
    blocker, length = -1, np.inf
    for i in range(len(t.margin)):
        if t.work[i] == 0.0:
            reach = t.margin[i] / abs(t.move[i]) if t.lower[i] < t.upper[i] else 0.0
            if blocker < 0 or reach < length:
                blocker, length = i, reach
    for i in range(len(t.margin)):
        inward = t.move[i] if t.value[i] < t.upper[i] else -t.move[i]
        t.margin[i] = max(t.margin[i] + length * inward, 0.0)
    return blocker


@inlined
def advance(t: Tableau, limit: float) -> tuple[float, int]:
    """Follow `t.move` for at most `limit`, and carry the linked variables along.

    Returns the length of the step and the position that blocks it, or -1. Nothing moves if the
    length is infinite.
    """
    p = len(t.size)
    t.counters[ITERATIONS] += 1
    for i in range(len(t.links) - len(t.functionals) + t.counters[PINNED]):
        rate, magnitude = dot_and_magnitude(t.links[i], t.move)
        t.move[p + i] = rate if abs(rate) > CANCELLED * magnitude else 0.0
    reach = _shortest_reach(t)
    length, blocker = (reach, find(t.work, reach)) if reach < limit else (limit, -1)
    if length == 0.0 and blocker >= 0:
        return length, _break_tie(t)
    if length < np.inf:
        t.counters[MARGINS_VALID] = 0
        _take_step(t, length)
    return length, blocker


@inlined
def activate(t: Tableau, position: int) -> bool:
    """Hold a blocking variable at its bound. False if no other coordinate can make way."""
    if position < len(t.size):
        for rank in range(t.counters[FREE]):
            if t.free[rank] == position:
                hold_column(t, rank)
                break
        return True
    j = choose_pivot(t, position, -np.sign(t.move[position]))
    if j >= 0:
        exchange(t, position, j)
    return j >= 0
