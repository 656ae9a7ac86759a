"""Building a tableau from the problem as given, which discards all rounding error so far."""

from ..algebra.vectors import add_scaled, copy, dot, fill
from ..jit import Floats, inlined, step
from .exchange import exchange, natural_size, pivot_merit
from .tableau import FREE, MARGINS_VALID, PINNED, STALE, TIES, System, Tableau


@inlined
def _lay_out(system: System, t: Tableau, y: Floats, held: Floats) -> None:
    """Take the unknowns as coordinates, at `t.x`. The `held` rows keep their exact values."""
    p, m = len(t.x), len(system.rows)
    copy(t.residual, y)
    for j in range(p):
        add_scaled(t.residual, -t.x[j], system.columns[j])
    for i in range(len(t.order)):
        fill(t.factor[i], 0.0)
        for j in range(p):
            t.factor[i, j] = system.columns[j, i]
        if t.factor.shape[1] > p:
            t.factor[i, p + i] = 1.0
        t.order[i] = i
    for i in range(m + len(t.functionals)):
        copy(t.links[i], system.rows[i] if i < m else t.functionals[i - m])
        t.natural[p + i] = natural_size(t.links[i], system.norms)
        if not held[p + i]:
            t.value[p + i] = dot(t.x, t.links[i])
    for j in range(len(t.label)):
        t.label[j] = j
        t.norm[j] = 0.0
    for j in range(p):
        t.norm[j] = t.size[j] = t.peak[j] = system.norms[j]
        t.natural[j] = system.norms[j] or 1.0
    t.cost[0] = dot(t.residual, t.residual) - t.cost[1]
    t.counters[FREE] = t.counters[MARGINS_VALID] = 0


@step
def rebuild(system: System, t: Tableau, y: Floats) -> None:
    """Keep the point and the rows that are held, and choose the best coordinates for them."""
    p = len(t.x)
    held = t.margin  # by variable
    for position in range(len(t.label)):
        inside = t.lower[position] < t.value[position] < t.upper[position]
        held[t.label[position]] = position < p and not inside
    for rank in range(t.counters[FREE]):
        held[t.label[t.free[rank]]] = False
    for array in (t.value, t.lower, t.upper):
        copy(t.work, array)
        for position in range(len(t.label)):
            array[t.label[position]] = t.work[position]
    copy(t.x, t.value)
    _lay_out(system, t, y, held)

    for position in range(p, p + len(t.links)):
        if not held[position]:
            continue
        link, best, best_merit = t.links[position - p], -1, 0.0
        for j in range(p):
            if not held[j] and pivot_merit(t, link, j) > best_merit:
                best, best_merit = j, pivot_merit(t, link, j)
        if best >= 0:
            exchange(t, position, int(best))  # which swaps their entries of `held` too
    for j in range(p):
        t.peak[j] = t.size[j]
        if not held[j]:  # no better coordinates exist for it
            t.natural[j] = max(t.natural[j], t.size[j])
    t.counters[STALE] = 0


@step
def reset(system: System, t: Tableau, x: Floats, y: Floats) -> None:
    """Start at the feasible point x, with no functionals."""
    p = len(t.x)
    copy(t.lower, system.lower)
    copy(t.upper, system.upper)
    fill(t.value, 0.0)
    for j in range(len(t.label)):
        t.label[j] = j
    for j in range(p):
        t.value[j] = min(max(x[j], t.lower[j]), t.upper[j])
    for slot in range(len(t.functionals)):
        fill(t.functionals[slot], 0.0)
    t.counters[FREE] = t.counters[PINNED] = t.counters[TIES] = 0
    t.cost[1] = 0.0
    rebuild(system, t, y)
