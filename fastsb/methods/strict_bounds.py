"""The two methods whose critical value is a chi-square quantile."""

import math

from ..calibration.quantile import End, Quantile
from ..kernels.jit import Floats
from ..model.gaussian import Observation, chi2_quantile
from ..streams import Streams
from .base import Method, Outcome, ends_at


class SSB(Method):
    """Simultaneous strict bounds (Stark, 1992): proved to cover, for all functionals at once."""

    name = "ssb"

    def solve(self, observation: Observation, H: Floats, level: float, streams: Streams) -> Outcome:
        critical = observation.simultaneous_rise(level)
        if critical < 0:
            return Outcome([[End(math.nan, Quantile(critical, 0.0))] * 2] * len(H))
        return Outcome(ends_at(observation, H, critical))


class OSB(Method):
    """One-at-a-time strict bounds (Burrus, 1965): short, and known to undercover."""

    name = "osb"

    def solve(self, observation: Observation, H: Floats, level: float, streams: Streams) -> Outcome:
        return Outcome(ends_at(observation, H, chi2_quantile(1, 1 - level)))
