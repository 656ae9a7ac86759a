"""What a truth allows any method: its own quantile, and a bound on the mean length."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from ..calibration.quantile import check_reach, quantile_at
from ..common import Floats, Pool, Streams
from ..common.distributions import chi2_quantile
from ..likelihoods import Functionals, Likelihood, Model, Observation
from ..methods.base import Method, Outcome, ends_at, fits_poorly

_DRAWS = 40_000
_NODES = 48


@dataclass(frozen=True)
class Oracle(Method):
    """The test with the truth's own quantile as its critical value: a yardstick, not a method."""

    critical: tuple[float, ...] = ()
    name = "oracle"
    uses_truth = True

    def at_truth(
        self, model: Model, z: Floats, H: Floats, level: float, streams: Streams, pool: Pool
    ) -> "Oracle":
        return Oracle(true_quantiles(model.likelihood(self.name), z, H, level, streams, pool))

    def solve(self, observation: Observation, H: Floats, level: float, streams: Streams) -> Outcome:
        pairs = zip(H, self.critical, strict=True)
        ends = [ends_at(observation, h[None], critical)[0] for h, critical in pairs]
        return Outcome(ends, fits_poorly(observation, level))


def true_quantiles(
    model: Likelihood,
    z: Floats,
    H: Floats,
    level: float,
    streams: Streams,
    pool: Pool,
    draws: int = _DRAWS,
) -> tuple[float, ...]:
    """The llr's quantile at the truth z, for each functional."""
    if model.is_classical:
        return (chi2_quantile(1, 1 - level),) * len(H)
    check_reach(level, 1 - level)
    draws = max(draws, math.ceil(draws / 200 / level))
    pool.begin("quantiles", draws * len(H))
    return tuple(quantile_at(model, z, h, 1 - level, draws, streams, pool).value for h in H)


def length_bounds(
    model: Model, x: Floats, functionals: Functionals, level: float, pool: Pool
) -> Floats:
    """Pratt's (1961) lower bound on the mean length at x of any interval that has the level.

    The best test of mu against x accepts with probability `Phi(z - sqrt(llr(mu, K x)))`, and the
    mean length is the integral of that over mu. Slicing by the root of the llr instead makes the
    integrand a normal density times the width of a pair of endpoints.

    NaN unless the noise is Gaussian.
    """
    if not model.is_normal:
        return np.full(len(functionals.rows), np.nan)
    observation, z = model.likelihood("the bound").noiseless(x, pool), ndtri(level)
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    half_span = (max(z, 0.0) + 6) / 2
    roots = half_span * (1 + nodes)
    weights = half_span * weights * np.exp(-((roots - z) ** 2) / 2) / math.sqrt(2 * math.pi)
    fit, budgets = observation.least_squares(), roots**2

    def widths(h: Floats) -> Floats:
        return fit.ends(h, 1.0, budgets) - fit.ends(h, -1.0, budgets)

    return np.array(pool.map(widths, functionals.rows)) @ weights * functionals.units
