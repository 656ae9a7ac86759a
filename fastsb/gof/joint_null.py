"""The law of the deviances of several variables, if the model is true."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..common import Floats, Pool, Streams, monte_carlo, run
from .calibration import Reference, limit_is_safe
from .scores import fourth_moment
from .tensors import TensorSums, deviance_by_variables, groups_within, involved_variables


@dataclass(frozen=True)
class Null:
    """All that the deviances' joint law depends on, since a true model gives uniforms."""

    orders: tuple[int, ...]
    size: int
    penalty: float
    calibration: str
    draws: int
    streams: Streams
    workers: int | None
    progress: bool | None

    def reference(self, axes: list[int]) -> Reference:
        """The law of the deviance of some of the variables."""
        orders = [self.orders[axis] for axis in axes]
        dof = math.prod(order + 1 for order in orders) - 1
        safe = limit_is_safe(self.size, dof, math.prod(map(fourth_moment, orders)) - 2 * dof - 1)
        if self.calibration == "chi2" or (self.calibration == "auto" and safe):
            return Reference(dof)
        return Reference(dof, self.deviances[:, groups_within(axes, len(self.orders))].sum(axis=1))

    @cached_property
    def deviances(self) -> Floats:
        """(draws, 2^d) by the variables that their terms involve. All sub-vectors share them."""
        return run(self._simulate, self.workers, self.progress)

    def _simulate(self, pool: Pool) -> Floats:
        n, d = self.size, len(self.orders)
        groups = involved_variables(tuple(order + 1 for order in self.orders))

        def toys(generator: np.random.Generator, count: int) -> Floats:
            sums, deviances = TensorSums(self.orders), np.empty((count, 2**d))
            for row in deviances:
                toy = sums.over(n, lambda part: generator.random((part.stop - part.start, d)), pool)
                row[:] = deviance_by_variables(toy, groups, n, self.penalty)
            pool.advance(count)
            return deviances

        pool.begin("simulating", self.draws)
        return monte_carlo.simulate(toys, self.draws, n * d + len(groups), self.streams, pool)
