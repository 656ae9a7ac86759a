"""Noise of unknown size and law. It has a least-squares fit, but no likelihood."""

from dataclasses import dataclass

import numpy as np

from ..common import Floats, Pool
from ..solvers import Fit, Solver
from .additive import AdditiveData, AdditiveModel
from .base import Statement
from .noise import Noise


@dataclass(frozen=True)
class Symmetric(Noise):
    """Independent noise that is symmetric about zero, of unknown size and law.

    It has no likelihood, so only the method "sps" accepts it.

    Examples
    --------
    >>> import fastsb, numpy as np
    >>> t = np.linspace(0, 1, 200)
    >>> y = 1 + 2 * t + 0.1 * np.random.default_rng(0).standard_cauchy(200)
    >>> problem = fastsb.Problem(np.c_[t**0, t], noise=fastsb.Symmetric(), constraints=None)
    >>> slope = fastsb.interval(problem, y, h=[0, 1], method="sps", rng=0)
    >>> slope.low < 2 < slope.high
    True
    """

    name = "symmetric"

    def model(self, statement: Statement) -> "SymmetricModel":
        return SymmetricModel(statement, self)


class SymmetricModel(AdditiveModel):
    is_symmetric = True

    def observe(self, y: Floats, pool: Pool) -> "SymmetricData":
        return SymmetricData(self, self.whiten(y), pool)


class SymmetricData(AdditiveData):
    @property
    def _unit(self) -> float:
        """Something for the solver's tolerances to take as the noise."""
        return 1e-3 * float(np.abs(self.y).max(initial=0.0)) or 1.0

    def _best_fit(self) -> Fit:
        K, feasible = self.model.K / self._unit, self.model.feasible
        return Solver.of(K, feasible.region, feasible.start, self.pool).fit(self.y / self._unit)

    @property
    def s2(self) -> float:
        return self.fit.chi2 * self._unit**2 + self.outside
