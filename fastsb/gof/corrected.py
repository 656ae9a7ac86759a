"""The model times its estimated comparison density, made a true distribution."""

from typing import Any

import numpy as np
from numpy.polynomial import Legendre
from numpy.typing import ArrayLike

from ..common import Floats, Seed, Streams
from ..common.distributions import quantile_function
from .laws import Cells, upper_tail

# In a tail of this mass the polynomial is flat, and its integral has lost half its digits.
_FLAT_TAIL = 1e-9


def _lowering(integral: Any, highest: float) -> float:
    """The constant after whose subtraction the density's positive part integrates to one."""
    from scipy.optimize import brentq

    return brentq(lambda c: integral(c) - 1, 0.0, highest) if integral(0.0) > 1 + 1e-12 else 0.0


class _PositivePart:
    """A polynomial on [0, 1], with zero in place of its negative values."""

    def __init__(self, polynomial: Any) -> None:
        roots = polynomial.roots()
        inside = roots.real[(np.abs(roots.imag) < 1e-9) & (roots.real > 0) & (roots.real < 1)]
        self._polynomial, self._integral = polynomial, polynomial.integ()
        self._knots = np.concatenate([[0.0], np.sort(inside), [1.0]])
        self._totals = np.append(0.0, np.cumsum(np.diff(self._integral(self._knots)).clip(0)))
        self.mass = self._totals[-1]

    def pdf(self, u: Any) -> Floats:
        return np.maximum(self._polynomial(u), 0.0) / self.mass

    def cdf(self, u: Floats) -> Floats:
        piece = np.clip(np.searchsorted(self._knots, u) - 1, 0, len(self._knots) - 2)
        within = np.maximum(self._integral(u) - self._integral(self._knots[piece]), 0.0)
        return np.minimum((self._totals[piece] + within) / self.mass, 1.0)


class SmoothModel:
    """A continuous law with density `g(x) max(0, d(G(x)) - constant)`, after Gajek (1986).

    Its methods are those of SciPy's distributions. `pdf` and `ppf` need the base's own.
    """

    def __init__(self, base: Any, theta: Floats) -> None:
        coefficients = np.append(1.0, theta) * np.sqrt(2 * np.arange(len(theta) + 1) + 1)
        estimate, highest = Legendre(coefficients, domain=[0, 1]).trim(), np.abs(coefficients).sum()
        constant = _lowering(lambda c: _PositivePart(estimate - c).mass, highest)
        self.base, self._ratio = base, _PositivePart(estimate - constant)
        if hasattr(base, "support"):
            self.support = base.support

    def cdf(self, x: ArrayLike) -> Floats:
        u = np.asarray(self.base.cdf(x))
        inside = np.where(u < _FLAT_TAIL, u * self._ratio.pdf(0.0), self._ratio.cdf(u))
        # What the base refuses, this refuses too.
        return np.where((u <= 0) | (u >= 1), u, inside)[()]

    def sf(self, x: ArrayLike) -> Floats:
        tail = upper_tail(self.base, x)
        return np.where(tail < _FLAT_TAIL, tail * self._ratio.pdf(1.0), 1 - self.cdf(x))[()]

    def pdf(self, x: ArrayLike) -> Floats:
        return self.base.pdf(x) * self._ratio.pdf(self.base.cdf(x))

    def ppf(self, q: ArrayLike) -> Floats:
        from scipy.optimize.elementwise import find_root

        root = find_root(lambda u, q: self._ratio.cdf(u) - q, (0.0, 1.0), args=(np.asarray(q),))
        return quantile_function(self.base)(root.x)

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
