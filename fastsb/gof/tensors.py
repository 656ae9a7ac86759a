"""Products of several variables' scores, and their deviances."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..common import Floats, Ints, Pool, spans
from ..common.arrays import aligned
from ..common.parallel import task_size
from ..kernels.algebra.dense import PANEL
from ..kernels.algebra.lanes import padded
from ..kernels.legendre import add_selected_squares, add_tensor_sums
from .scores import recurrence_steps

# What one point costs beside its terms, in arithmetic operations.
_OPERATIONS_PER_POINT = 300


class TensorSums:
    """Sums of all products of the variables' scores. Each thread needs its own."""

    def __init__(self, orders: tuple[int, ...]) -> None:
        self.shape = shape = tuple(order + 1 for order in orders)
        halves = [(math.prod(shape[:i]), math.prod(shape[i:])) for i in range(len(orders))]
        self._split = min(range(len(orders)), key=lambda i: sum(halves[i]))
        self._rows, self._columns = halves[self._split]
        self._orders, self._steps = np.array(orders, np.int64), recurrence_steps(max(orders))
        self._panels = aligned(PANEL, padded(self._rows)), aligned(PANEL, padded(self._columns))
        self._sums = aligned(padded(self._rows), padded(self._columns))
        # Whole panels, so that the size of a part cannot change the order of a sum.
        self._part = PANEL * task_size(PANEL * (math.prod(self.shape) + _OPERATIONS_PER_POINT))

    def over(self, size: int, points: Callable[[slice], Floats], pool: Pool) -> Floats:
        """The tensor of sums over `size` points, which are asked for part by part, in order."""
        self._sums[:] = 0.0
        for part in spans(size, self._part):
            pool.check()
            u = points(part)
            add_tensor_sums(u, self._orders, self._split, self._steps, *self._panels, self._sums)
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
