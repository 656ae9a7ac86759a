"""The Vaidya walk (Chen, Dwivedi, Wainwright and Yu, 2018) on a polytope of m faces.

With slacks s and `S = diag(1/s) A`, the leverages are `l = diag(S (S'S)^-1 S')` and the metric is
`V = S' diag(l + p/m) S`. A proposal is normal with covariance `radius^2 / sqrt(m p) V^-1`, and
the Metropolis correction makes the uniform law stationary.

The cost is three products with A a step, so A is made small: opposite faces share a row, and the
coordinates are p of the rows themselves, which need no products at all.
"""

import math
from typing import NamedTuple

from ..algebra.dense import add_weighted_gram, cholesky, invert_triangle, squared_norms
from ..algebra.vectors import copy, dot, fill
from ..jit import Floats, kernel, step


class Slabs(NamedTuple):
    """`lower <= [x, rows @ x] <= upper`. Extra coordinates are padding, and never move."""

    rows: Floats  # (r, p)
    columns: Floats  # (p, r) its transpose
    lower: Floats  # (p + r,)
    upper: Floats
    dimension: int
    faces: int


class Scratch(NamedTuple):
    here: Floats  # (p, p) Cholesky factor of V at the current point
    there: Floats  # and at the proposal
    inverse: Floats  # (p, p)
    panel: Floats  # (PANEL, p)
    values: Floats  # (p + r,) like the next two
    weights: Floats
    norms: Floats
    proposal: Floats  # (p,) like the next
    jump: Floats


@step
def _factor_gram(slabs: Slabs, s: Scratch, out: Floats) -> float:
    p = len(out)
    for i in range(p):
        fill(out[i], 0.0)
        out[i, i] = s.weights[i] if i < slabs.dimension else 1.0
    add_weighted_gram(out, slabs.rows, s.weights[p:], s.panel)
    return cholesky(out)


@step
def _factor_metric(slabs: Slabs, s: Scratch, x: Floats, out: Floats) -> float:
    """Fill `out` with the factor of V at x. Returns half of log det V, or NaN outside."""
    p = len(x)
    for i in range(len(s.values)):
        value = s.values[i] = x[i] if i < p else dot(x, slabs.rows[i - p])
        if not slabs.lower[i] < value < slabs.upper[i]:
            return math.nan
        s.weights[i] = 1.0 / (value - slabs.lower[i]) ** 2 + 1.0 / (slabs.upper[i] - value) ** 2
    if math.isnan(_factor_gram(slabs, s, out)):
        return math.nan
    invert_triangle(out, s.inverse)
    for i in range(p):
        s.norms[i] = dot(s.inverse[i], s.inverse[i])
    squared_norms(slabs.columns, s.inverse, s.norms[p:])
    share = slabs.dimension / slabs.faces
    for i in range(len(s.values)):
        below = 1.0 / (s.values[i] - slabs.lower[i]) ** 2
        above = 1.0 / (slabs.upper[i] - s.values[i]) ** 2
        s.weights[i] = (s.norms[i] * below + share) * below + (s.norms[i] * above + share) * above
    return _factor_gram(slabs, s, out)


@kernel
def walk(
    slabs: Slabs,
    s: Scratch,
    radius: float,
    x: Floats,
    normals: Floats,
    thresholds: Floats,
    out: Floats,
) -> int:
    """Take one step for each row of `normals` (N, dimension), and record it in `out` (N, p).

    `thresholds` (N,) are the logarithms of uniform numbers. x is left at the last point. Returns
    the number of accepted moves, or -1 if x is not inside.
    """
    d = slabs.dimension
    scale = radius / (slabs.faces * d) ** 0.25
    here, there = s.here, s.there
    volume = _factor_metric(slabs, s, x, here)
    if math.isnan(volume):
        return -1
    accepted = 0
    for n in range(len(normals)):
        fill(s.jump, 0.0)
        copy(s.proposal, x)
        forward = 0.0
        for i in range(d - 1, -1, -1):
            s.jump[i] = (normals[n, i] - dot(s.jump, here[i])) / here[i, i]
            s.proposal[i] += scale * s.jump[i]
            forward += normals[n, i] ** 2
        new_volume = _factor_metric(slabs, s, s.proposal, there)
        if not math.isnan(new_volume):
            backward = 0.0
            for i in range(d):
                backward += dot(s.jump, there[i]) ** 2
                s.jump[i] = 0.0  # the next row starts one column later
            if thresholds[n] < new_volume - volume + 0.5 * (forward - backward):
                here, there, volume = there, here, new_volume
                copy(x, s.proposal)
                accepted += 1
        copy(out[n], x)
    return accepted
