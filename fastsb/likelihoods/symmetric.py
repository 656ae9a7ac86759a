"""Noise of unknown size and law. It has a least-squares fit, but no likelihood."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..common.arrays import Floats, pad
from ..common.parallel import Pool
from ..solvers.least_squares import Fit, Solver
from .gaussian import GaussianModel, GaussianObservation
from .noise import Gaussian, Symmetric


class SymmetricModel(GaussianModel):
    has_likelihood = False

    def __init__(self, K: Floats, noise: Symmetric, background: Floats, constraints: Any) -> None:
        super().__init__(K, Gaussian(sigma=1.0), background, constraints)

    def observe(self, y: Floats, pool: Pool) -> "SymmetricObservation":
        white = y - self.background
        reduced, outside = self.project(white)
        return SymmetricObservation(self, reduced, float(outside), pool, white)


@dataclass(frozen=True)
class SymmetricObservation(GaussianObservation):
    @property
    def _unit(self) -> float:
        """Something for the solver's tolerances to take as the noise."""
        return 1e-3 * float(np.abs(self.y).max(initial=0.0)) or 1.0

    def _best_fit(self) -> Fit:
        model, system = self.model, self.model.system
        scaled = system._replace(
            columns=system.columns / self._unit, norms=system.norms / self._unit
        )
        solver = Solver(scaled, model.rank, pad(model.feasible.start), self.pool)
        return solver.fit(self.y / self._unit)

    @property
    def s2(self) -> float:
        return self.fit.chi2 * self._unit**2 + self.outside
