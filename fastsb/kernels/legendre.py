"""Sums of the orthonormal Legendre polynomials T_j on [0, 1], and of their tensor products.

With x = 2 u - 1 they obey `steps[j + 1] T_(j+1) = x T_j - steps[j] T_(j-1)`, where `steps[j]` is
`j / sqrt(4 j^2 - 1)`. No kernel keeps more than a block of points' values.
"""

from .algebra.dense import block_product
from .algebra.lanes import LANES, load, spread, store, total
from .jit import Floats, Ints, kernel, step

# Points whose three rows stay in the fastest cache.
BLOCK = 512


@kernel
def add_legendre_sums(samples: Floats, steps: Floats, scratch: Floats, sums: Floats) -> None:
    """Add to `sums` (N, M) those of T_1 to T_M over each sample (N, n). `scratch` is (3, BLOCK)."""
    for sample in range(len(samples)):
        for start in range(0, samples.shape[1], BLOCK):
            u = samples[sample, start : start + BLOCK]
            x, older, newer = scratch[0], scratch[1], scratch[2]
            for i in range(len(u)):
                x[i], older[i], newer[i] = 2.0 * u[i] - 1.0, 0.0, 1.0
            for i in range(len(u), min(len(u) + LANES, BLOCK)):
                x[i] = older[i] = newer[i] = 0.0
            for j in range(sums.shape[1]):
                forward, back = 1.0 / steps[j + 1], steps[j] / steps[j + 1]
                partial = spread(0.0)
                for i in range(0, len(u), LANES):
                    value = forward * load(x, i) * load(newer, i) - back * load(older, i)
                    store(older, i, value)
                    partial = partial + value
                sums[sample, j] += total(partial)
                older, newer = newer, older


@step
def _products(u: Floats, orders: Ints, steps: Floats, out: Floats) -> None:
    """All products of one polynomial for each variable, with the last variable fastest."""
    out[0], size = 1.0, 1
    for variable in range(len(u) - 1, -1, -1):
        x, older, newer = 2.0 * u[variable] - 1.0, 0.0, 1.0
        for j in range(orders[variable]):
            older, newer = newer, (x * newer - steps[j] * older) / steps[j + 1]
            part = out[(j + 1) * size : (j + 2) * size]
            for i in range(len(part)):
                part[i] = newer * out[i]
        size *= orders[variable] + 1


@kernel
def add_tensor_sums(
    points: Floats,
    orders: Ints,
    split: int,
    steps: Floats,
    left: Floats,
    right: Floats,
    sums: Floats,
) -> None:
    """Add the sums over points (n, d) of all products, as a matrix product.

    The rows of `sums` go with the variables before `split`, and its columns with the others.
    `left` and `right` are panels as wide as it is high and wide, with zeros as their padding.
    """
    for start in range(0, len(points), len(left)):
        part = points[start : start + len(left)]
        for k in range(len(part)):
            _products(part[k, :split], orders[:split], steps, left[k])
            _products(part[k, split:], orders[split:], steps, right[k])
        for j in range(0, sums.shape[1], LANES):
            for i in range(0, len(sums), 4):
                block = block_product(left, right, i, j, 0, len(part))
                for row in range(4):
                    store(sums[i + row], j, load(sums[i + row], j) + block[row])


@kernel
def add_selected_squares(
    sums: Floats, groups: Ints, size: float, penalty: float, deviances: Floats
) -> None:
    """Add each term `sums^2 / size` that exceeds the penalty to the deviance of its group."""
    for i in range(len(sums)):
        term = sums[i] * sums[i] / size
        if term > penalty:
            deviances[groups[i]] += term
