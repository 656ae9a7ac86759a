"""The coefficients of one sample's scores, and their law under the model."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..common import Floats, Pool, Streams, monte_carlo, spans
from .calibration import limit_is_safe, selected_deviance
from .laws import Cells
from .scores import discrete_scores, fourth_moment, legendre_sums

# Fixed, since the order of a sum decides its last digits.
_POINTS_PER_SUM = 1 << 17


class Coefficients(NamedTuple):
    """The means of the scores; for a discrete law, with its cells and their scores."""

    theta: Floats
    size: int
    cells: Cells | None = None
    scores: Any = None

    @classmethod
    def of_uniforms(cls, u: Floats, order: int, pool: Pool) -> "Coefficients":
        u = np.require(u, float, ["C", "W"])
        blocks = spans(len(u), _POINTS_PER_SUM)
        parts = pool.map(lambda span: legendre_sums(u[None, span], order), blocks)
        return cls(np.sum(parts, axis=0)[0] / len(u), len(u))

    @classmethod
    def of_cells(cls, cells: Cells, order: int) -> "Coefficients":
        scores, size = discrete_scores(cells.masses, order), int(cells.counts.sum())
        return cls(cells.counts @ scores / size, size, cells, scores)

    @property
    def terms(self) -> Floats:
        """Each coefficient over its standard deviation."""
        return self.theta * math.sqrt(self.size)

    def deviance(self, penalty: float) -> float:
        return float(selected_deviance(self.terms, penalty))

    def limit_is_safe(self) -> bool:
        dof = len(self.theta)
        if self.cells is None:
            return limit_is_safe(self.size, dof, fourth_moment(dof) - 2 * dof - 1)
        moment = self.cells.masses @ np.sum(self.scores**2, axis=1) ** 2
        return limit_is_safe(self.size, dof, moment, lattice=True)

    def simulate(self, penalty: float, draws: int, streams: Streams, pool: Pool) -> Floats:
        """The deviances of samples like this one, if the model is true and was not fitted."""
        n, cells = self.size, self.cells

        def toys(generator: np.random.Generator, count: int) -> Floats:
            if cells is None:
                return legendre_sums(generator.random((count, n)), len(self.theta))
            return generator.multinomial(n, cells.masses, count) @ self.scores

        entries = n if cells is None else len(cells.masses)
        sums = monte_carlo.simulate(toys, draws, entries, streams, pool)
        return selected_deviance(sums / math.sqrt(n), penalty)
