"""Changes of coordinates: a linked variable takes the place of a coordinate."""

import numpy as np

from ..algebra.lanes import LANES, load, magnitude, store, where
from ..algebra.vectors import add_scaled, copy
from ..jit import Floats, inlined, step
from .factor import hold_column, price, promote_column
from .tableau import (
    CANCELLED,
    FREE,
    GROWTH,
    MARGINS_VALID,
    PINNED,
    STALE,
    System,
    Tableau,
)


@inlined
def _add_exactly(out: Floats, scale: float, v: Floats) -> None:
    """`out += scale * v`, where what cancels becomes an exact zero and so is never a pivot."""
    for group in range(len(out) // LANES):
        j = group * LANES
        old = load(out, j)
        new = old + scale * load(v, j)
        store(out, j, where(magnitude(new) > CANCELLED * magnitude(old), new, 0.0))


@inlined
def _add_magnitudes(out: Floats, scale: float, v: Floats) -> None:
    for group in range(len(out) // LANES):
        j = group * LANES
        store(out, j, load(out, j) + scale * magnitude(load(v, j)))


@step
def natural_size(row: Floats, norms: Floats) -> float:
    """The least change of K x that one unknown needs to change a row by one."""
    size = np.inf
    for j in range(len(row)):
        if row[j] != 0.0:
            size = min(size, (norms[j] or 1.0) / abs(row[j]))
    return size


@inlined
def pivot_merit(t: Tableau, link: Floats, j: int) -> float:
    """The size of a pivot. A zero column counts as one of ordinary size."""
    return abs(link[j]) / (t.size[j] or t.natural[j])


@step
def choose_pivot(t: Tableau, position: int, direction: float) -> int:
    """The coordinate that moves a linked variable at least cost to the fit, or -1.

    Free coordinates come first. A held one must be able to move the variable in `direction`;
    zero accepts either way.
    """
    p = len(t.size)
    link = t.links[position - p]
    best, best_merit = -1, 0.0
    for rank in range(t.counters[FREE]):
        j = t.free[rank]
        if pivot_merit(t, link, j) > best_merit:
            best, best_merit = j, pivot_merit(t, link, j)
    if best >= 0:
        return best
    for j in range(p):
        can_rise = link[j] * direction >= 0.0 and t.value[j] < t.upper[j]
        can_fall = link[j] * direction <= 0.0 and t.value[j] > t.lower[j]
        if (can_rise or can_fall) and pivot_merit(t, link, j) > best_merit:
            best, best_merit = j, pivot_merit(t, link, j)
    return best


@step
def exchange(t: Tableau, position: int, j: int) -> None:
    """Make the linked variable at `position` coordinate j, held. j comes from `choose_pivot`."""
    p, k = len(t.size), t.counters[FREE]
    link = t.links[position - p]
    # Put j ahead of the free columns that it is added to, which keeps the triangle.
    first = -1
    for rank in range(k):
        if first < 0 and link[t.free[rank]] != 0.0:
            first = rank
        if t.free[rank] == j:
            promote_column(t, rank, first)
            break

    inverse = 1.0 / link[j]
    for column in range(p):
        link[column] *= -inverse
    link[j] = inverse
    for i in range(len(t.order)):
        entry = t.factor[i, j]
        if entry != 0.0:
            t.factor[i, j] = 0.0
            add_scaled(t.factor[i, :p], entry, link)
    for i in range(len(t.links)):
        entry = t.links[i, j]
        if entry != 0.0 and p + i != position:
            t.links[i, j] = 0.0
            _add_exactly(t.links[i], entry, link)

    for array in (t.value, t.lower, t.upper, t.norm, t.natural, t.margin):
        array[j], array[position] = array[position], array[j]
    t.label[j], t.label[position] = t.label[position], t.label[j]
    t.peak[j] *= abs(inverse)
    copy(t.size, t.norm)
    for i in range(len(t.links)):
        if t.norm[p + i] > 0.0:
            _add_magnitudes(t.size, t.norm[p + i], t.links[i])
    for column in range(p):
        t.peak[column] = max(t.peak[column], t.size[column])
        if t.peak[column] > GROWTH * (t.size[column] or t.natural[column]):
            t.counters[STALE] = 1
        if t.size[column] == 0.0 and t.peak[column] > 0.0:  # only zero columns of K are left in it
            t.peak[column] = 0.0
            for i in range(len(t.order)):
                t.factor[i, column] = 0.0
    if first >= 0:
        hold_column(t, first)
    else:
        price(t)


@step
def pin(system: System, t: Tableau, h: Floats) -> None:
    """Fix the functional h'x at its present value, in the next slot.

    It becomes a coordinate unless what is already fixed determines it.
    """
    p, slot = len(t.size), t.counters[PINNED]
    t.counters[PINNED] += 1
    position = p + len(t.links) - len(t.functionals) + slot
    link = t.links[position - p]
    copy(t.functionals[slot], h)
    for j in range(p):
        link[j] = h[t.label[j]] if t.label[j] < p else 0.0
    value = 0.0
    for source in range(p + len(t.links)):
        unknown = t.label[source]
        if unknown < p and h[unknown] != 0.0:
            value += h[unknown] * t.value[source]
            if source >= p:
                _add_exactly(link, h[unknown], t.links[source - p])
    t.value[position], t.natural[position] = value, natural_size(h, system.norms)
    j = choose_pivot(t, position, 0.0)
    if j >= 0:
        t.lower[position] = t.upper[position] = value
        t.counters[MARGINS_VALID] = 0
        exchange(t, position, j)


@inlined
def find_functional(t: Tableau) -> int:
    """The position of the functional that was pinned last."""
    label = len(t.size) + len(t.links) - len(t.functionals) + t.counters[PINNED] - 1
    position = 0
    while t.label[position] != label:
        position += 1
    return position


@inlined
def release(t: Tableau) -> None:
    """Let all the functionals go."""
    first = len(t.size) + len(t.links) - len(t.functionals)
    for position in range(len(t.label)):
        if t.label[position] >= first:
            t.lower[position], t.upper[position] = -np.inf, np.inf
