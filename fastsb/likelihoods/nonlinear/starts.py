"""Points of X from which fits start. They are the same on every run."""

import numpy as np

from ...common import Floats, Pool, Streams
from ...solvers import Polyhedron, Solver

_SCATTERED = 64
# How far the points scatter, in turn: in sizes, or in the logarithm of the distance from a bound.
_SPREADS = (1.5, 0.5, 2.5)
# Bounds that are more than so many sizes apart were not meant as a range to search.
_WIDEST = 1e4
_INWARD = 0.02
# Numbers that fractions approximate badly, so that their multiples spread evenly.
_TURNS = (5**0.5 - 1) / 2, 2**0.5 - 1, 3**0.5 - 1, 7**0.5 - 2, 10**0.5 - 3


def scattered(centre: Floats, sizes: Floats, X: Polyhedron, pool: Pool) -> Floats:
    """Points (M, p) around a point of X, and all over its bounds where those are finite."""
    generator, shape = Streams(0)["starts"].generator(), (_SCATTERED, len(centre))
    normals = generator.standard_normal(shape) * np.resize(_SPREADS, _SCATTERED)[:, None]
    normals[1::2] = -normals[::2]  # so that no side is left out
    is_upper = X.upper - centre < centre - X.lower
    bound, inward = np.where(is_upper, X.upper, X.lower), np.where(is_upper, -1.0, 1.0)
    is_near = np.abs(bound - centre) <= 2 * sizes
    origin = np.where(is_near, bound, centre)
    distance = np.maximum(np.abs(centre - origin), 0.3 * sizes)
    points = origin + np.where(is_near, inward * distance * np.exp(normals), sizes * normals)
    points[0] = np.where(is_near, points[0], -centre - 0.1 * sizes)  # the mirror image

    low = np.maximum(X.lower, centre - _WIDEST * sizes)
    high = np.minimum(X.upper, centre + _WIDEST * sizes)
    is_range = (low == X.lower) & (high == X.upper)
    low = np.where(is_range, low, np.maximum(low, centre - sizes))
    high = np.where(is_range, high, np.minimum(high, centre + sizes))
    is_even = is_range & (np.arange(_SCATTERED) % 8 >= 2)[:, None]
    is_outside = (points < X.lower) | (points > X.upper)
    points = np.where(is_even | is_outside, low + (high - low) * _even_shares(shape), points)
    return _within_rows(points, centre, sizes, X, pool) if len(X.rows) else points


def _even_shares(shape: tuple[int, int]) -> Floats:
    """Points of the unit cube that leave no wide gap along the first axes."""
    shifts, turns = Streams(0)["shifts"].generator().random((2, shape[1]))
    turns[: len(_TURNS)] = _TURNS[: shape[1]]
    return (shifts + np.arange(shape[0])[:, None] * turns) % 1


def _within_rows(
    points: Floats, centre: Floats, sizes: Floats, X: Polyhedron, pool: Pool
) -> Floats:
    """The nearest points of X, drawn a little towards their mean and so off its faces."""
    around = X.seen_from(centre).rescaled(1 / sizes)
    solver = Solver.of(np.eye(len(sizes)), around, np.zeros(len(sizes)), pool)
    steps = np.array([solver.fit((point - centre) / sizes).x for point in points])
    steps += _INWARD * (steps.mean(axis=0) - steps)
    return np.clip(centre + steps * sizes, X.lower, X.upper)
