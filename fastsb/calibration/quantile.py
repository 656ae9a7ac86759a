"""Monte Carlo quantiles of the llr."""

import math
from dataclasses import dataclass

import numpy as np

from ..common.arrays import Floats
from ..common.monte_carlo import Quantile
from ..common.parallel import Pool, spans
from ..common.streams import Streams
from ..likelihoods.base import NullDistribution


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


def draw_llr(null: NullDistribution, draws: int, streams: Streams, pool: Pool) -> Floats:
    """Draws of the llr, made in parallel."""

    def task(span: slice) -> Floats:
        llr = null.draw(span.stop - span.start, streams[span.start]).llr
        pool.advance(len(llr))
        return llr

    return np.concatenate(pool.map(task, spans(draws, null.model.fits_per_task)))
