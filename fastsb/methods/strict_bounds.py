"""The two methods that need no Monte Carlo and no pilot."""

import numpy as np

from ..common import Floats, Streams
from ..common.distributions import chi2_quantile
from ..likelihoods import Observation
from .base import Method, Outcome, ends_at, exact_ends, fits_poorly


class SSB(Method):
    """Simultaneous strict bounds (Stark, 1992): proved to cover, for all functionals at once."""

    name = "ssb"
    is_simultaneous = True

    def solve(self, observation: Observation, H: Floats, level: float, streams: Streams) -> Outcome:
        region, llr = observation.simultaneous(level)
        ends = exact_ends(region.extent(H) if region else np.full((2, len(H)), np.nan), llr)
        return Outcome(ends, fits_poorly(observation, level))


class OSB(Method):
    """One-at-a-time strict bounds (Burrus, 1965): short, and known to undercover."""

    name = "osb"

    def solve(self, observation: Observation, H: Floats, level: float, streams: Streams) -> Outcome:
        ends = ends_at(observation, H, chi2_quantile(1, 1 - level))
        return Outcome(ends, fits_poorly(observation, level))
