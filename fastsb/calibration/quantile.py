"""Monte Carlo quantiles of the llr, and the levels that they serve."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..common import Floats, Pool, Streams
from ..common.monte_carlo import Quantile
from ..likelihoods import Likelihood
from .sample import Sample, independent_sample, with_rough_toys
from .splitting import can_split, split_sample
from .strata import least_to_stratify, stratified_sample
from .toys import Toys, rough_gap


@dataclass(frozen=True)
class End:
    """One end of an interval, in the solver's units, and the evidence for it."""

    value: float
    critical: Quantile
    truth: Floats | None = None  # where the critical value was found
    draws: int = 0
    margin: float = np.nan  # the part of the critical value for what a search left to gain
    leaders: Sequence[Any] = ()  # the search's best candidates, to start one at another level


LEAST_LEVEL, MAX_LEVEL = 1e-4, 1 - 1e-8
NOT_NEEDED = Quantile(np.nan, np.nan)


def within_reach(level: float, tail: float, most: float = MAX_LEVEL) -> bool:
    return LEAST_LEVEL <= level <= most and tail >= (1 - most) / 2


def check_reach(level: float, tail: float, most: float = MAX_LEVEL) -> None:
    """Refuse a level whose quantile, with this tail, would take too many draws."""
    if not within_reach(level, tail, most):
        raise ValueError(
            f"level = {level:.12g}, with a tail of {tail:.3g}, is too extreme for the Monte Carlo, "
            f'which serves levels from {LEAST_LEVEL} to {most:.12g}: "ssb" is proved at any level, '
            "and for Gaussian noise so are PO(pilot) and Affine(pilot)"
        )


def draw_sample(toys: Toys, z: Floats, tail: float, draws: int, streams: Streams) -> Sample:
    """Toys at one truth, drawn in the way that gives the best quantile for their number."""
    if can_split(tail, draws):
        return split_sample(toys, z, tail, draws, streams)
    is_many = draws >= least_to_stratify(tail)
    return (stratified_sample if is_many else independent_sample)(toys, z, tail, draws, streams)


def quantile_at(
    model: Likelihood,
    z: Floats,
    h: Floats,
    tail: float,
    draws: int,
    streams: Streams,
    pool: Pool,
    *,
    independent: bool = False,
    side: int = 0,
) -> Quantile:
    """The quantile of the llr of h'x at the truth z."""
    draw = independent_sample if independent else draw_sample

    def quantile(gap: float) -> Quantile:
        return draw(Toys(model, h, pool, gap, side), z, tail, draws, streams).quantile()

    return with_rough_toys(quantile, rough_gap(model, tail, side))
