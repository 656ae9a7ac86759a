"""The model times its estimated comparison density, made a true distribution."""

from typing import Any

import numpy as np
from numpy.polynomial import Legendre
from numpy.typing import ArrayLike

from ..common.arrays import Floats
from ..common.distributions import quantile_function
from ..common.streams import Seed, Streams
from .laws import Cells, upper_tail

# In a tail of this mass the polynomial is flat, and its integral has lost half its digits.
_FLAT_TAIL = 1e-9


def _lowering(integral: Any, highest: float) -> float:
    """The constant after whose subtraction the density's positive part integrates to one."""
    from scipy.optimize import brentq

    return brentq(lambda c: integral(c) - 1, 0.0, highest) if integral(0.0) > 1 + 1e-12 else 0.0


class SmoothModel:
    """A continuous law with density `g(x) max(0, d(G(x)) - constant)`, after Gajek (1986).

    Its methods are those of SciPy's distributions. `pdf` and `ppf` need the base's own.
    """

    def __init__(self, base: Any, theta: Floats) -> None:
        coefficients = np.append(1.0, theta) * np.sqrt(2 * np.arange(len(theta) + 1) + 1)
        self.base, estimate = base, Legendre(coefficients, domain=[0, 1]).trim()

        def total(constant: float) -> float:
            self._set(estimate - constant)
            return self._totals[-1]

        self._set(estimate - _lowering(total, float(np.abs(coefficients).sum())))
        if hasattr(base, "support"):
            self.support = base.support

    def _set(self, density: Any) -> None:
        roots = density.roots()
        inside = roots.real[(np.abs(roots.imag) < 1e-9) & (roots.real > 0) & (roots.real < 1)]
        self._density, self._integral = density, density.integ()
        self._knots = np.concatenate([[0.0], np.sort(inside), [1.0]])
        self._totals = np.append(0.0, np.cumsum(np.diff(self._integral(self._knots)).clip(0)))

    def _cdf_of(self, u: Floats) -> Floats:
        piece = np.clip(np.searchsorted(self._knots, u) - 1, 0, len(self._knots) - 2)
        within = np.maximum(self._integral(u) - self._integral(self._knots[piece]), 0.0)
        return np.minimum((self._totals[piece] + within) / self._totals[-1], 1.0)

    def _ratio_at(self, u: float) -> float:
        return max(self._density(u), 0.0) / self._totals[-1]

    def cdf(self, x: ArrayLike) -> Floats:
        u = np.asarray(self.base.cdf(x))
        inside = np.where(u < _FLAT_TAIL, u * self._ratio_at(0.0), self._cdf_of(u))
        # What the base refuses, this refuses too.
        return np.where((u <= 0) | (u >= 1), u, inside)[()]

    def sf(self, x: ArrayLike) -> Floats:
        tail = upper_tail(self.base, x)
        return np.where(tail < _FLAT_TAIL, tail * self._ratio_at(1.0), 1 - self.cdf(x))[()]

    def pdf(self, x: ArrayLike) -> Floats:
        return self.base.pdf(x) * np.maximum(self._density(self.base.cdf(x)), 0.0)

    def ppf(self, q: ArrayLike) -> Floats:
        low, high = np.zeros(np.shape(q)), np.ones(np.shape(q))
        for _ in range(54):
            middle = (low + high) / 2
            below = self._cdf_of(middle) < np.asarray(q)
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        return quantile_function(self.base)(high)

    def rvs(self, size: int = 1, random_state: Seed = None) -> Floats:
        return self.ppf(Streams.of(random_state).generator().random(size))


def corrected_cells(cells: Cells, density: Floats) -> Any:
    """One of SciPy's discrete laws; or for bins, their expected counts."""
    from scipy.stats import rv_discrete

    constant = _lowering(lambda c: cells.masses @ np.maximum(density - c, 0.0), density.max())
    masses = cells.masses * np.maximum(density - constant, 0.0)
    if cells.points is None:
        return masses * cells.counts.sum() / masses.sum()
    return rv_discrete(values=(cells.points, masses / masses.sum()))
