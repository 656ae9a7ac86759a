"""Dense linear algebra for matrices that fit in cache, where BLAS spends its time on packing.

Row lengths are multiples of LANES. Triangular and symmetric matrices use their upper half.
"""

import math
from typing import Any

from ..jit import Floats, inlined, step
from .lanes import LANES, load, spread, store
from .vectors import fill

# Rows of a tall matrix that stay in the fastest cache together.
PANEL = 64


@inlined
def block_product(left: Floats, right: Floats, i: int, j: int, start: int, stop: int) -> Any:
    """Four rows, from i, and one group of columns, from j, of `left[k].T @ right[k]`."""
    a = b = c = d = spread(0.0)
    i = max(i, 0)  # spares Numba's test for negative indices, as below
    for k in range(max(start, 0), stop):
        row, group = left[k], load(right[k], j)
        a, b = a + row[i] * group, b + row[i + 1] * group
        c, d = c + row[i + 2] * group, d + row[i + 3] * group
    return a, b, c, d


@step
def add_weighted_gram(out: Floats, rows: Floats, weights: Floats, panel: Floats) -> None:
    """`out += rows.T @ diag(weights) @ rows`. `panel` is scratch of PANEL rows."""
    width = rows.shape[1]
    for start in range(0, len(rows), len(panel)):
        part = rows[start : start + len(panel)]
        for k in range(len(part)):
            for j in range(0, width, LANES):
                store(panel[k], j, weights[start + k] * load(part[k], j))
        for j in range(0, width, LANES):
            for i in range(0, j + LANES, 4):
                sums = block_product(panel, part, i, j, 0, len(part))
                for row in range(4):
                    store(out[i + row], j, load(out[i + row], j) + sums[row])


@step
def squared_norms(columns: Floats, upper: Floats, out: Floats) -> None:
    """`out[j] = |columns[:, j] @ upper|^2`, for a triangle with zeros below its diagonal."""
    for j in range(0, columns.shape[1], LANES):
        norms = spread(0.0)
        for i in range(0, len(upper), 4):
            a, b, c, d = block_product(upper, columns, i, j, 0, i + 4)
            norms = norms + (a * a + b * b) + (c * c + d * d)
        store(out, j, norms)


@inlined
def _subtract_row(out: Floats, scale: float, row: Floats, start: int) -> None:
    for j in range(start - start % LANES, len(out), LANES):
        store(out, j, load(out, j) - scale * load(row, j))


@inlined
def _scale_row(out: Floats, scale: float, start: int) -> None:
    for j in range(start - start % LANES, len(out), LANES):
        store(out, j, scale * load(out, j))


@step
def cholesky(matrix: Floats) -> float:
    """Overwrite a symmetric matrix with U, where U'U equals it. Returns log det U, or NaN."""
    log_determinant = 0.0
    for top in range(0, len(matrix), 4):
        for j in range(top - top % LANES, len(matrix), LANES):
            sums = block_product(matrix, matrix, top, j, 0, top)
            for row in range(4):
                store(matrix[top + row], j, load(matrix[top + row], j) - sums[row])
        for i in range(top, top + 4):
            for k in range(top, i):
                _subtract_row(matrix[i], matrix[k, i], matrix[k], i)
            if not matrix[i, i] > 0.0:
                return math.nan
            log_determinant += 0.5 * math.log(matrix[i, i])
            _scale_row(matrix[i], 1.0 / math.sqrt(matrix[i, i]), i)
    return log_determinant


@step
def invert_triangle(upper: Floats, out: Floats) -> None:
    """`out = inverse(upper)`, found as its transpose, whose rows come in the order of U's."""
    for i in range(len(upper)):
        fill(out[i], 0.0)
    for top in range(0, len(upper), 4):
        for j in range(0, top, LANES):
            sums = block_product(upper, out, top, j, j, top)
            for row in range(4):
                store(out[top + row], j, 0.0 - sums[row])
        for i in range(top, top + 4):
            known = out[i, : i - i % LANES + LANES]
            known[i] = 1.0
            for k in range(top, i):
                _subtract_row(known, upper[k, i], out[k], 0)
            _scale_row(known, 1.0 / upper[i, i], 0)
    for i in range(len(upper)):
        for j in range(i):
            out[j, i], out[i, j] = out[i, j], 0.0
