"""A spectrum folded through a response that may have parameters of its own.

Such a response is the square of a Catmull-Rom spline through the roots of tabulated ones, so it is
smooth and never negative. The parameters `theta` are the spectrum's and then the response's.
"""

from typing import NamedTuple

from ..algebra.lanes import LANES, load, store
from ..algebra.vectors import add_scaled, copy, dot, fill
from ..jit import Floats, Ints, inlined, kernel, step
from .spectra import integrate_spectrum


class Folding(NamedTuple):
    """The model with its scratch. It has P parameters, k of them the response's."""

    kind: int  # of spectrum
    log_edges: Floats
    table: Floats  # (nodes, n, p) K if k = 0; else its roots on a grid with a border of one node
    intervals: Ints  # (k,) of the grid, between the bounds
    lower: Floats  # (P,)
    upper: Floats
    background: Floats  # (n,)
    theta: Floats  # (P,) the input
    bins: Floats  # (1 + P - k, p) see `integrate_spectrum`
    response: Floats  # (1 + k, n, p) K and its derivatives
    means: Floats  # (1 + P, n) the output: the expected counts and their derivatives


@inlined
def spline_weight(node: int, t: float) -> tuple[float, float]:
    """The weight and its slope of one of the four nodes around an interval, at t in [0, 1]."""
    if node == 0:
        return t * (-0.5 + t * (1.0 - 0.5 * t)), -0.5 + t * (2.0 - 1.5 * t)
    if node == 1:
        return 1.0 + t * t * (1.5 * t - 2.5), t * (4.5 * t - 5.0)
    if node == 2:
        return t * (0.5 + t * (2.0 - 1.5 * t)), 0.5 + t * (4.0 - 4.5 * t)
    return 0.5 * t * t * (t - 1.0), t * (1.5 * t - 1.0)


@step
def _interpolate(model: Folding) -> None:
    k, out = len(model.intervals), model.response
    for output in range(1 + k):
        for i in range(out.shape[1]):
            fill(out[output, i], 0.0)
        for corner in range(4**k):
            node, weight = 0, 1.0
            for axis in range(k):
                j, intervals = len(model.theta) - k + axis, model.intervals[axis]
                density = intervals / (model.upper[j] - model.lower[j])
                position = (model.theta[j] - model.lower[j]) * density
                cell, which = min(max(int(position), 0), intervals - 1), (corner >> 2 * axis) & 3
                value, slope = spline_weight(which, position - cell)
                weight *= slope * density if output == 1 + axis else value
                node = node * (intervals + 3) + cell + which
            for i in range(out.shape[1]):
                add_scaled(out[output, i], weight, model.table[node, i])
    for i in range(out.shape[1]):
        for j in range(0, out.shape[2], LANES):
            root = load(out[0, i], j)
            store(out[0, i], j, root * root)
            for output in range(1, 1 + k):
                store(out[output, i], j, 2.0 * root * load(out[output, i], j))


@step
def fold(model: Folding) -> None:
    """Fill `model.means` for `model.theta`."""
    integrate_spectrum(model.kind, model.log_edges, model.theta, model.bins)
    K = model.table[0]
    if len(model.intervals):
        _interpolate(model)
        K = model.response[0]
    for i in range(len(K)):
        for row in range(len(model.bins)):
            model.means[row, i] = dot(K[i], model.bins[row])
        for axis in range(len(model.intervals)):
            model.means[len(model.bins) + axis, i] = dot(model.response[1 + axis, i], model.bins[0])
        model.means[0, i] += model.background[i]


@kernel
def fold_each(model: Folding, thetas: Floats, fluxes: Floats, means: Floats) -> None:
    """For each of N parameters, the true bins' flux (N, p) and the first rows of `model.means`."""
    for draw in range(len(thetas)):
        for j in range(len(model.theta)):
            model.theta[j] = thetas[draw, j]
        fold(model)
        copy(fluxes[draw], model.bins[0])
        for row in range(means.shape[1]):
            for i in range(means.shape[2]):
                means[draw, row, i] = model.means[row, i]
