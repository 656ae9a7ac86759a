"""The LP score functions: orthonormal polynomials in a law's own cdf."""

import math
from typing import Any

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import ArrayLike

from ..common import Floats, as_count, as_floats
from ..common.arrays import aligned
from ..kernels.legendre import BLOCK, add_legendre_sums

MAX_ORDER = 200


def as_order(name: str, value: object) -> int:
    if (order := as_count(name, value)) > MAX_ORDER:
        raise ValueError(f"{name} is {order:,}, past the limit of {MAX_ORDER}")
    return order


def as_unit_points(name: str, value: ArrayLike) -> Floats:
    u = as_floats(name, value, *range(4))
    if np.any((u < 0) | (u > 1)):
        raise ValueError(f"{name} must lie from 0 to 1: pass the model's cdf at your points")
    return u


def recurrence_steps(order: int) -> Floats:
    j = np.arange(order + 1.0)
    return j / np.sqrt(np.abs(4 * j * j - 1))


def legendre_scores(u: Floats, order: int) -> Floats:
    """T_0 = 1 to T_order, on a last axis."""
    values: Any = legendre.legvander(2 * u - 1, order).reshape(*np.shape(u), -1)
    return values * np.sqrt(2 * np.arange(order + 1) + 1)


def legendre_sums(samples: Floats, order: int) -> Floats:
    """The sums (N, order) of T_1 onwards over each sample (N, n)."""
    sums = np.zeros((len(samples), order))
    add_legendre_sums(samples, recurrence_steps(order), aligned(3, BLOCK), sums)
    return sums


def fourth_moment(order: int) -> float:
    """The mean of `(sum of T_j^2)^2` from j = 0: it sets the variance of a deviance."""
    nodes, weights = legendre.leggauss(2 * order + 1)
    return float(weights / 2 @ np.sum(legendre_scores((nodes + 1) / 2, order) ** 2, axis=1) ** 2)


def discrete_scores(masses: Floats, order: int) -> Floats:
    """T_1 onwards (K, M) at K points, with M as near `order` as the points allow."""
    middle = np.cumsum(masses) - masses / 2 - 0.5
    scores = np.ones((len(masses), 1))
    for _ in range(min(order, int(np.count_nonzero(masses)) - 1)):
        column = middle * scores[:, -1]
        for _ in range(2):
            column -= scores @ (masses * column @ scores)
        if (norm := math.sqrt(masses @ column**2)) < 1e-10:
            break  # the cdf no longer tells the points that are left apart
        scores = np.column_stack([scores, column / norm])
    return scores[:, 1:]
