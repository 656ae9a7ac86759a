"""Sign-perturbed sums: the perturbed Gram matrices, and the reach of each one's ellipsoid."""

import math

import numpy as np

from .algebra.dense import add_weighted_gram
from .jit import Floats, kernel, step

# An ellipsoid whose least `1 - k^2` is below this is a cylinder.
FLAT = 1e-12
_BISECTIONS = 60


@kernel
def add_signed_grams(rows: Floats, signs: Floats, panel: Floats, grams: Floats) -> None:
    """Add `rows.T @ diag(s) @ rows` to the upper half of a Gram matrix for each row s of signs."""
    for i in range(len(signs)):
        add_weighted_gram(grams[i], rows, signs[i], panel)


@step
def _reach(k: Floats, c: Floats) -> float:
    """The dual is a minimum over t below the least a. The unknown is their gap, to keep digits."""
    steepest = rho = 0.0
    for j in range(len(k)):
        steepest = max(steepest, abs(k[j]))
    least = (1.0 - steepest) * (1.0 + steepest)
    if least <= FLAT:
        return np.inf
    for j in range(len(k)):
        rho += c[j] ** 2 / ((1.0 - k[j]) * (1.0 + k[j]))
    # The root has t above least / 2. In the hard case there is none, and the gap closes.
    narrow, wide = 1e-30 * least, 0.5 * least
    for _ in range(_BISECTIONS):
        gap, secular = math.sqrt(narrow * wide), 0.0
        for j in range(len(k)):
            distance = (steepest - abs(k[j])) * (steepest + abs(k[j])) + gap
            secular += (k[j] * c[j] * (least - gap) / distance) ** 2 / ((1.0 - k[j]) * (1.0 + k[j]))
        if secular > rho:
            narrow = gap
        else:
            wide = gap
    dual = 0.0
    for j in range(len(k)):
        dual += c[j] ** 2 / ((steepest - abs(k[j])) * (steepest + abs(k[j])) + wide)
    return dual * (steepest * steepest + wide) / (least - wide)


@kernel
def solve_secular(eigenvalues: Floats, offsets: Floats, reaches: Floats) -> None:
    """For each row k, c: the greatest |z|^2 with `|z|^2 <= |c - k z|^2`, which may be infinite."""
    for i in range(len(reaches)):
        reaches[i] = _reach(eigenvalues[i], offsets[i])
