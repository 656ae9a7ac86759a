"""Monte Carlo quantiles of the llr."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..common.arrays import Floats
from ..common.parallel import Pool, spans
from ..common.streams import Streams
from ..likelihoods.base import NullDistribution


class Quantile(NamedTuple):
    value: float
    error: float  # one standard deviation of Monte Carlo error


@dataclass(frozen=True)
class End:
    """One end of an interval, in the solver's units, and the evidence for it."""

    value: float
    critical: Quantile
    truth: Floats | None = None  # where the critical value was found
    draws: int = 0
    margin: float = math.nan  # the part of the critical value for what a search left to gain


MAX_LEVEL = 0.9999
NOT_NEEDED = Quantile(math.nan, math.nan)


def within_reach(level: float, tail: float) -> bool:
    return 1e-4 <= level <= MAX_LEVEL and tail >= (1 - MAX_LEVEL) / 2


def check_reach(level: float, tail: float) -> None:
    """Refuse a level whose quantile, with this tail, would take too many draws."""
    if not within_reach(level, tail):
        raise ValueError(
            f"level = {level:.10g}, with a tail of {tail:.3g}, is too extreme for the Monte Carlo, "
            f'which serves levels from 0.0001 to {MAX_LEVEL}: "ssb" is proved at any level, and '
            "for Gaussian noise so are PO(pilot) and Affine(pilot)"
        )


def check_draws(draws: int, level: float) -> None:
    """Refuse a number of draws whose largest would still fall short of the quantile."""
    if _rank(draws, level) > draws:
        needed = math.ceil(round(level / (1 - level), 6))
        raise ValueError(
            f"draws = {draws} cannot estimate the {level:g} quantile: it takes at least {needed}, "
            f"and {math.ceil(50 / (1 - level))} would be sound"
        )


def _rank(draws: int, level: float) -> int:
    return max(math.ceil(round((draws + 1) * level, 6)), 1)


def estimate_quantile(llr: Floats, level: float) -> Quantile:
    """The order statistic that a further draw exceeds with probability at most 1 - level."""
    n, ordered = len(llr), np.sort(llr)
    rank = _rank(n, level) - 1
    # The rank of the true quantile is binomial, and the neighbours turn its spread into llr.
    spread = math.sqrt(n * level * (1 - level))
    low, high = max(rank - math.ceil(2 * spread), 0), min(rank + math.ceil(2 * spread), n - 1)
    slope = (ordered[high] - ordered[low]) / (high - low) if high > low else math.nan
    return Quantile(float(ordered[rank]) + 0.0, float(slope * spread))


def draw_llr(null: NullDistribution, draws: int, streams: Streams, pool: Pool) -> Floats:
    """Draws of the llr, made in parallel."""

    def task(span: slice) -> Floats:
        llr = null.draw(span.stop - span.start, streams[span.start]).llr
        pool.advance(len(llr))
        return llr

    return np.concatenate(pool.map(task, spans(draws, null.model.fits_per_task)))
