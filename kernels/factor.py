"""Updates of the orthogonal factorisation as coordinates are freed and held."""

import math

from .jit import Floats, inlined, step
from .lanes import LANES, load, store
from .tableau import FREE, NEGLIGIBLE, Tableau
from .vectors import add_scaled, dot, fill, rotate


@inlined
def _count_row(t: Tableau, row: int, sign: float) -> None:
    """Add a row's share to the gradient and the curvature, or take it out."""
    entries, residual = t.factor[row], t.residual[row]
    for group in range(len(t.gradient) // LANES):
        j = group * LANES
        entry = load(entries, j)
        signed = sign * entry
        store(t.gradient, j, load(t.gradient, j) + signed * residual)
        store(t.curvature, j, load(t.curvature, j) + signed * entry)


@step
def price(t: Tableau) -> None:
    """Compute the gradient and the curvature afresh."""
    fill(t.gradient, 0.0)
    fill(t.curvature, 0.0)
    for i in range(t.counters[FREE], len(t.order)):
        _count_row(t, t.order[i], 1.0)


@inlined
def price_column(t: Tableau, j: int) -> tuple[float, float]:
    """One coordinate's gradient and curvature, free of the error of the running updates."""
    gradient = curvature = 0.0
    for i in range(t.counters[FREE], len(t.order)):
        row = t.order[i]
        gradient += t.factor[row, j] * t.residual[row]
        curvature += t.factor[row, j] ** 2
    return gradient, curvature


@inlined
def free_column(t: Tableau, j: int, curvature: float) -> None:
    """Free coordinate j, by a Householder reflection of the rows below the triangle."""
    factor, order, reflector = t.factor, t.order, t.spare_column
    k, n = t.counters[FREE], len(order)
    # Pivoting on the largest entry leaves the rows outside a band untouched.
    largest = k
    for i in range(k + 1, n):
        if abs(factor[order[i], j]) > abs(factor[order[largest], j]):
            largest = i
    order[k], order[largest] = order[largest], order[k]
    top = order[k]
    diagonal = -math.copysign(math.sqrt(curvature), factor[top, j])
    factor[top, j] -= diagonal
    scale = 1.0 / (diagonal * factor[top, j])

    projection = t.spare_row
    fill(projection, 0.0)
    residual_projection = 0.0
    for i in range(k, n):
        row = order[i]
        reflector[i] = factor[row, j] if abs(factor[row, j]) > NEGLIGIBLE * abs(diagonal) else 0.0
        if reflector[i] != 0.0:
            add_scaled(projection, reflector[i], factor[row])
            residual_projection += reflector[i] * t.residual[row]
    for i in range(k, n):
        row = order[i]
        if reflector[i] != 0.0:
            add_scaled(factor[row], scale * reflector[i], projection)
            t.residual[row] += scale * reflector[i] * residual_projection
        factor[row, j] = 0.0
    factor[top, j] = diagonal

    _count_row(t, top, -1.0)
    t.gradient[j] = t.curvature[j] = 0.0
    t.cost[0] -= t.residual[top] ** 2
    t.free[k] = j
    t.counters[FREE] = k + 1


@inlined
def _eliminate(factor: Floats, residual: Floats, keep: int, clear: int, j: int) -> None:
    """Rotate two rows so that the second has a zero in column j."""
    pivot, entry = factor[keep, j], factor[clear, j]
    if abs(entry) > NEGLIGIBLE * abs(pivot):
        length = math.sqrt(pivot * pivot + entry * entry)
        cosine, sine = pivot / length, entry / length
        rotate(factor[keep], factor[clear], cosine, sine)
        first, second = residual[keep], residual[clear]
        residual[keep] = cosine * first + sine * second
        residual[clear] = cosine * second - sine * first
    factor[clear, j] = 0.0


@inlined
def hold_column(t: Tableau, rank: int) -> None:
    """Hold the coordinate `t.free[rank]`; its row leaves the triangle."""
    k = t.counters[FREE] - 1
    leaving = t.order[rank]
    for i in range(rank, k):
        t.order[i], t.free[i] = t.order[i + 1], t.free[i + 1]
        _eliminate(t.factor, t.residual, t.order[i], leaving, t.free[i])
    t.order[k] = leaving
    t.counters[FREE] = k
    _count_row(t, leaving, 1.0)
    t.cost[0] += t.residual[leaving] ** 2


@step
def promote_column(t: Tableau, rank: int, new_rank: int) -> None:
    """Move a free coordinate to an earlier place in the triangle."""
    j, row = t.free[rank], t.order[rank]
    for i in range(rank, new_rank, -1):
        t.order[i], t.free[i] = t.order[i - 1], t.free[i - 1]
        _eliminate(t.factor, t.residual, row, t.order[i], j)
    t.order[new_rank], t.free[new_rank] = row, j


@inlined
def back_substitute(t: Tableau, rhs: Floats) -> None:
    """Set `t.move` to the change of the free coordinates that cancels `rhs`, given by rank."""
    factor, order, free, move = t.factor, t.order, t.free, t.move
    k = t.counters[FREE]
    fill(move, 0.0)
    # Four rows at a time: one row's sum is a chain that leaves the processor waiting.
    for block in range(k // 4):
        top = max(k - 4 * block - 4, 0)
        a, b = factor[order[top]], factor[order[top + 1]]
        c, d = factor[order[top + 2]], factor[order[top + 3]]
        xa, xb, xc, xd = rhs[top], rhs[top + 1], rhs[top + 2], rhs[top + 3]
        for done in range(4 * block):
            j = free[max(k - 1 - done, 0)]
            xa, xb = xa - a[j] * move[j], xb - b[j] * move[j]
            xc, xd = xc - c[j] * move[j], xd - d[j] * move[j]
        ja, jb, jc, jd = free[top], free[top + 1], free[top + 2], free[top + 3]
        move[jd] = xd = xd * (1.0 / d[jd])
        move[jc] = xc = (xc - c[jd] * xd) * (1.0 / c[jc])
        move[jb] = xb = (xb - b[jd] * xd - b[jc] * xc) * (1.0 / b[jb])
        move[ja] = (xa - a[jd] * xd - a[jc] * xc - a[jb] * xb) * (1.0 / a[ja])
    for rank in range(k % 4 - 1, -1, -1):
        row = factor[order[rank]]
        move[free[rank]] = (rhs[rank] - dot(move[: len(t.size)], row)) / row[free[rank]]
