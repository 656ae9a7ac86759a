"""What a truth allows any method: its own quantile, and a bound on the mean length."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from ..calibration.quantile import check_reach, quantile_at
from ..common import Floats, Pool, Streams
from ..likelihoods import Likelihood, Model, Observation
from ..methods.base import Method, Outcome, Question, ends_of, fits_poorly, wilks_quantile
from ..problem import Profile

_DRAWS = 40_000
_NODES = 48


@dataclass(frozen=True)
class Oracle(Method):
    """The test with the truth's own quantile as its critical value: a yardstick, not a method."""

    critical: tuple[float, ...] = ()
    name = "oracle"
    uses_truth = True

    def at_truth(
        self, model: Model, z: Floats, question: Question, streams: Streams, pool: Pool
    ) -> "Oracle":
        return Oracle(true_quantiles(model.likelihood(self.name), z, question, streams, pool))

    def solve(self, observation: Observation, question: Question, streams: Streams) -> Outcome:
        ends = list(map(ends_of, question.quantities.profiles(observation), self.critical))
        return Outcome(ends, fits_poorly(observation, question.level))


def true_quantiles(
    model: Likelihood,
    z: Floats,
    question: Question,
    streams: Streams,
    pool: Pool,
    draws: int = _DRAWS,
) -> tuple[float, ...]:
    """The llr's quantile at the truth z, for each functional."""
    (quantities, level, side), sides = question, [0] * len(question.quantities)
    if side:
        profiles = quantities.profiles(model.noiseless(model.to_x(z), pool))
        sides = [profile.valid_side(side) for profile in profiles]
    if model.is_classical:
        return tuple(wilks_quantile(level, side) for side in sides)
    check_reach(level, 1 - level)
    draws = max(draws, math.ceil(draws / 200 / level))
    pool.begin("quantiles", draws * len(quantities))
    return tuple(
        quantile_at(model, z, h, 1 - level, draws, streams, pool, side=side).value
        for h, side in zip(quantities.rows_at(z), sides, strict=True)
    )


def length_bounds(model: Model, x: Floats, question: Question, pool: Pool) -> Floats:
    """Pratt's (1961) lower bound on the mean length at x of any interval that has the level.

    The best test of mu against x accepts with probability `Phi(z - sqrt(llr(mu, K x)))`, and the
    mean length is the integral of that over mu. Slicing by the root of the llr instead makes the
    integrand a normal density times the width of a pair of endpoints.

    NaN for limits, and unless the noise is Gaussian.
    """
    quantities, level, side = question
    if side or not model.is_normal:
        return np.full(len(quantities), np.nan)
    observation, z = model.likelihood("the bound").noiseless(x, pool), ndtri(level)
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    half_span = (max(z, 0.0) + 6) / 2
    roots = half_span * (1 + nodes)
    weights = half_span * weights * np.exp(-((roots - z) ** 2) / 2) / math.sqrt(2 * math.pi)

    def widths(profile: Profile) -> Floats:
        return profile.ends(1.0, roots**2) - profile.ends(-1.0, roots**2)

    return np.array(pool.map(widths, quantities.profiles(observation))) @ weights * quantities.units
