"""Noise that is added to K x. Its best fit is by least squares, whatever its law."""

from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import aslinearoperator

from ..common import Floats, Pool
from ..common.arrays import range_basis
from ..common.sparse import sparse_range_basis, stays_sparse
from ..constraints.feasible import feasible_set
from .base import DataSet, Model, Statement
from .noise import Noise

# Beyond this many standard deviations, a double no longer resolves the noise.
MAX_SIGNAL = 1e12


def check_signal(white: Floats) -> None:
    if np.abs(white).max(initial=0.0) > MAX_SIGNAL:
        raise ValueError(
            f"y lies more than {MAX_SIGNAL:g} standard deviations from zero, so rounding "
            "error rivals the noise: check the units of y and of the noise"
        )


class AdditiveModel(Model):
    """A whitened problem, reduced to as many rows as K has rank."""

    statistic = "chi-square"
    is_additive = True

    def __init__(self, statement: Statement, noise: Noise) -> None:
        outer = None
        if stays_sparse(statement.K):
            weights = noise.whiten(np.ones(statement.K.shape[0]))
            outer, white = sparse_range_basis(scipy.sparse.diags_array(weights) @ statement.K)
        else:
            white = noise.whiten(statement.K.T).T
        feasible = feasible_set(statement.constraints, white)
        basis, K = range_basis(feasible.coordinates.rows(white))
        self.basis: Any = basis
        if outer is not None:
            self.basis = outer if basis is None else outer @ aslinearoperator(basis)
        self.noise, self.rank = noise, len(K)
        super().__init__(statement, feasible, K)

    def whiten(self, y: Floats) -> Floats:
        return self.noise.whiten(y - self.statement.background)

    def reduce(self, white: Floats) -> Floats:
        """The part of whitened data (..., n) in K's range."""
        return white if self.basis is None else white @ self.basis

    def expand(self, reduced: Floats) -> Floats:
        """The way back, to whitened rows."""
        return reduced if self.basis is None else reduced @ self.basis.T


class AdditiveData(DataSet):
    model: AdditiveModel

    def __init__(self, model: AdditiveModel, white: Floats, pool: Pool) -> None:
        self.model, self.white, self.pool = model, white, pool
        self.y = model.reduce(white)
        self.unexplained = white - model.expand(self.y)  # the part that no x can change
        self.outside = float(self.unexplained @ self.unexplained)

    def as_given(self) -> tuple[Floats, Floats]:
        background = self.model.statement.background
        return self.model.noise.unwhiten(self.white) + background, np.zeros_like(background)
