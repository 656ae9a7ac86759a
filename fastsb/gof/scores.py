"""The LP score functions: orthonormal polynomials in a law's own cdf."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import ArrayLike

from ..common import Pool, spans
from ..common.arrays import Floats, Ints, aligned
from ..common.parallel import task_size
from ..common.validation import as_count, as_floats
from ..kernels.algebra.dense import PANEL
from ..kernels.algebra.lanes import padded
from ..kernels.legendre import BLOCK, add_legendre_sums, add_selected_squares, add_tensor_sums

MAX_ORDER = 200
# What one point costs beside its terms, in arithmetic operations.
_OPERATIONS_PER_POINT = 300


def as_order(name: str, value: object) -> int:
    if (order := as_count(name, value)) > MAX_ORDER:
        raise ValueError(f"{name} is {order:,}, past the limit of {MAX_ORDER}")
    return order


def as_unit_points(name: str, value: ArrayLike) -> Floats:
    u = as_floats(name, value, *range(4))
    if np.any((u < 0) | (u > 1)):
        raise ValueError(f"{name} must lie from 0 to 1: pass the model's cdf at your points")
    return u


def _steps(order: int) -> Floats:
    j = np.arange(order + 1.0)
    return j / np.sqrt(np.abs(4 * j * j - 1))


def legendre_scores(u: Floats, order: int) -> Floats:
    """T_0 = 1 to T_order, on a last axis."""
    values: Any = legendre.legvander(2 * u - 1, order).reshape(*np.shape(u), -1)
    return values * np.sqrt(2 * np.arange(order + 1) + 1)


def legendre_sums(samples: Floats, order: int) -> Floats:
    """The sums (N, order) of T_1 onwards over each sample (N, n)."""
    sums = np.zeros((len(samples), order))
    add_legendre_sums(samples, _steps(order), aligned(3, BLOCK), sums)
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


class TensorSums:
    """Sums of all products of the variables' scores. Each thread needs its own."""

    def __init__(self, orders: tuple[int, ...]) -> None:
        self.shape = tuple(order + 1 for order in orders)
        halves = [
            (math.prod(self.shape[:i]), math.prod(self.shape[i:])) for i in range(len(orders))
        ]
        self._split = min(range(len(orders)), key=lambda i: sum(halves[i]))
        self._rows, self._columns = halves[self._split]
        self._orders, self._steps = np.array(orders, np.int64), _steps(max(orders))
        self._panels = aligned(PANEL, padded(self._rows)), aligned(PANEL, padded(self._columns))
        self._sums = aligned(padded(self._rows), padded(self._columns))
        # Whole panels, so that the size of a part cannot change the order of a sum.
        self._part = PANEL * task_size(PANEL * (math.prod(self.shape) + _OPERATIONS_PER_POINT))

    def over(self, size: int, points: Callable[[slice], Floats], pool: Pool) -> Floats:
        """The tensor of sums over `size` points, which are asked for part by part, in order."""
        self._sums[:] = 0.0
        for part in spans(size, self._part):
            pool.check()
            add_tensor_sums(
                points(part), self._orders, self._split, self._steps, *self._panels, self._sums
            )
        return self._sums[: self._rows, : self._columns].flatten().reshape(self.shape)


def involved_variables(shape: tuple[int, ...]) -> Ints:
    """For each term of a flattened tensor, a bit for each variable that it depends on."""
    grids = np.ix_(*((np.arange(size) > 0) << bit for bit, size in enumerate(shape)))
    return np.ravel(sum(grids)).astype(np.int64)


def groups_within(axes: Iterable[int], variables: int) -> Any:
    """Which of the sets of variables, numbered by those bits, have none but these."""
    return np.arange(2**variables) & ~sum(1 << axis for axis in axes) == 0


def deviance_by_variables(sums: Floats, groups: Ints, size: int, penalty: float) -> Floats:
    """The selected terms' deviance, for each set of variables that a term can involve."""
    deviances = np.zeros(2**sums.ndim)
    add_selected_squares(sums.ravel(), groups, float(size), penalty, deviances)
    deviances[0] = 0.0  # the constant
    return deviances
