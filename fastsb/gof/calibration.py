"""From a deviance to a p-value: the selection of terms, the chi-square limit, and simulation."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from ..common import Floats, as_choice, monte_carlo
from ..common.distributions import chi2_quantile

CALIBRATIONS = ("auto", "chi2", "simulation")
DRAWS = 1999
# The limit serves while the deviance's variance exceeds the chi-square's by less than this share,
_EXCESS_VARIANCE = 0.02
# and, for counts, while the steps of its law are smaller than this.
_LATTICE = 0.003


def penalty_of(select: str | None, size: int) -> float:
    """A term is kept if `size * theta^2` exceeds this."""
    if select is None:
        return -1.0
    return 2.0 if as_choice("select", select, ("aic", "bic")) == "aic" else math.log(size)


def selected_deviance(terms: Floats, penalty: float) -> Floats:
    """The sum along the last axis of the squared terms that exceed the penalty."""
    squares = terms**2
    return np.sum(np.where(squares <= penalty, 0.0, squares), axis=-1)


def limit_is_safe(size: int, dof: int, fourth_moment: float, lattice: bool = False) -> bool:
    """`fourth_moment` is the mean of `(sum of the dof squared scores)^2` at one point."""
    excess = (fourth_moment - dof * (dof + 2)) / size / (2 * dof)
    coarse = lattice and size ** (-dof / (dof + 1)) > _LATTICE
    return abs(excess) <= _EXCESS_VARIANCE and not coarse


class Reference(NamedTuple):
    """The law of a deviance under the model: simulated values, or else the chi-square."""

    dof: int
    simulated: Floats | None = None

    @property
    def name(self) -> str:
        return "chi2" if self.simulated is None else "simulation"

    @property
    def draws(self) -> int:
        return 0 if self.simulated is None else len(self.simulated)

    def pvalue(self, deviance: float) -> float:
        """Selection can only lower a deviance, so the chi-square of all candidates stays valid."""
        if self.simulated is None:
            return float(chdtrc(self.dof, deviance))
        return monte_carlo.pvalue(self.simulated, deviance)

    def radius(self, level: float) -> float:
        """The root of its quantile: by Cauchy and Schwarz, a bound on any standardised estimate."""
        if self.simulated is None:
            return math.sqrt(chi2_quantile(self.dof, 1 - level))
        return math.sqrt(monte_carlo.estimate_quantile(self.simulated, level).value)


def format_pvalue(pvalue: float, draws: int = 0) -> str:
    """Marked as a bound if it is the least that the draws, or a double, can give."""
    if pvalue < 1e-300:
        return "p < 1e-300"
    return f"p {'<=' if draws and pvalue <= 1 / (draws + 1) else '='} {pvalue:.3g}"
