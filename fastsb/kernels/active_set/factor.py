"""Updates of the orthogonal factorisation as coordinates are freed and held."""

import math

from ..algebra.lanes import LANES, load, store
from ..algebra.vectors import add_scaled, dot, fill, rotate
from ..jit import Floats, Indices, inlined, step
from .tableau import FREE, NEGLIGIBLE, ROW_PASSES, Tableau


@inlined
def _count_row(t: Tableau, row: int, sign: float) -> None:
    """Add a row's share to the gradient and the curvature, or take it out."""
    entries, residual = t.factor[row], t.residual[row]
    t.counters[ROW_PASSES] += 2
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
def _combine_rows(out: Floats, matrix: Floats, rows: Indices, weights: Floats) -> None:
    """`out = weights @ matrix[rows]`, four rows to a pass, which saves most of the stores."""
    fill(out, 0.0)
    for block in range(len(rows) // 4):
        i = 4 * block
        a, b, c, d = matrix[rows[i]], matrix[rows[i + 1]], matrix[rows[i + 2]], matrix[rows[i + 3]]
        wa, wb, wc, wd = weights[i], weights[i + 1], weights[i + 2], weights[i + 3]
        for group in range(len(out) // LANES):
            j = group * LANES
            half = load(out, j) + wa * load(a, j) + wb * load(b, j)
            store(out, j, half + wc * load(c, j) + wd * load(d, j))
    for i in range(len(rows) // 4 * 4, len(rows)):
        add_scaled(out, weights[i], matrix[rows[i]])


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

    # Gather the rows that the reflection changes, in the unused end of `t.free`.
    touched, end, residual_projection = t.free, k, 0.0
    for i in range(k, n):
        row = order[i]
        touched[end], reflector[end] = row, factor[row, j]
        residual_projection += factor[row, j] * t.residual[row]
        end += abs(factor[row, j]) > NEGLIGIBLE * abs(diagonal)
    t.counters[ROW_PASSES] += 2 * (end - k)
    projection = t.spare_row
    _combine_rows(projection, factor, touched[k:end], reflector[k:end])
    for i in range(k, end):
        add_scaled(factor[touched[i]], scale * reflector[i], projection)
        t.residual[touched[i]] += scale * reflector[i] * residual_projection
    for i in range(k, n):
        factor[order[i], j] = 0.0
    factor[top, j] = diagonal

    _count_row(t, top, -1.0)
    t.gradient[j] = t.curvature[j] = 0.0
    t.cost[0] -= t.residual[top] ** 2
    t.free[k] = j
    t.counters[FREE] = k + 1


@inlined
def _givens(pivot: float, entry: float) -> tuple[float, float]:
    """The cosine and sine of the rotation that clears `entry` against `pivot`."""
    if abs(entry) <= NEGLIGIBLE * abs(pivot):
        return 1.0, 0.0
    # The root and the quotient do not wait for each other.
    squared = pivot * pivot + entry * entry
    inverse_length = math.sqrt(squared) * (1.0 / squared)
    return pivot * inverse_length, entry * inverse_length


@inlined
def _rotate_rows(t: Tableau, keep: int, clear: int, j: int, cosine: float, sine: float) -> None:
    """Apply the rotation that gives the row `clear` a zero in column j."""
    if sine != 0.0:
        t.counters[ROW_PASSES] += 3
        rotate(t.factor[keep], t.factor[clear], cosine, sine)
        first, second = t.residual[keep], t.residual[clear]
        t.residual[keep] = cosine * first + sine * second
        t.residual[clear] = cosine * second - sine * first
    t.factor[clear, j] = 0.0


@inlined
def hold_column(t: Tableau, rank: int) -> None:
    """Hold the coordinate `t.free[rank]`; its row leaves the triangle."""
    factor, order, free = t.factor, t.order, t.free
    k, rank = t.counters[FREE] - 1, max(rank, 0)
    leaving = order[rank]
    for i in range(rank, k):
        order[i], free[i] = order[i + 1], free[i + 1]
    order[k] = leaving
    if rank < k:
        turn = _givens(factor[order[rank], free[rank]], factor[leaving, free[rank]])
        for i in range(rank, k):
            # Find the next rotation first: its slow root then overlaps with this one's loop.
            cosine, sine = turn
            if i + 1 < k:
                j = free[i + 1]
                entry = cosine * factor[leaving, j] - sine * factor[order[i], j]
                turn = _givens(factor[order[i + 1], j], entry)
            _rotate_rows(t, order[i], leaving, free[i], cosine, sine)
    t.counters[FREE] = k
    _count_row(t, leaving, 1.0)
    t.cost[0] += t.residual[leaving] ** 2


@step
def promote_column(t: Tableau, rank: int, new_rank: int) -> None:
    """Move a free coordinate to an earlier place in the triangle."""
    j, row = t.free[rank], t.order[rank]
    for i in range(rank, new_rank, -1):
        t.order[i], t.free[i] = t.order[i - 1], t.free[i - 1]
        cosine, sine = _givens(t.factor[row, j], t.factor[t.order[i], j])
        _rotate_rows(t, row, t.order[i], j, cosine, sine)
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
