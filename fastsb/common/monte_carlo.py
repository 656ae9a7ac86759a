"""The Monte Carlo loop, and the rules for ranks, ties and stopping early.

Toys come in blocks, each with a random stream of its own. The size of a block follows from that of
a toy alone, so a seed's answer depends neither on the threads nor on how they share the work.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from .arrays import Floats
from .parallel import Pool, spans
from .streams import Streams

Value = TypeVar("Value")
# From a generator and a number of toys to what they show.
Toys: TypeAlias = Callable[[np.random.Generator, int], Value]

# Numbers in the toys of a block. This is no tuning knob: it decides every seeded answer.
_BLOCK_ENTRIES = 1 << 17
# A toy this close to the observed statistic ties with it, and a tie counts for the model.
# The statistics are deviances, on the scale of a chi-square, and fits find them to about 1e-9.
_TIE, _RELATIVE_TIE = 1e-6, 1e-9
# A run may stop once this share of its planned toys, and this many, reach the observed statistic.
_SHARE_TO_STOP, _LEAST_TO_STOP = 0.04, 20


class Quantile(NamedTuple):
    value: float
    error: float  # one standard deviation of Monte Carlo error


def in_blocks(
    toys: Toys[Value], draws: int, entries: int, streams: Streams, pool: Pool, *, threads: bool
) -> Iterable[Value]:
    """What each block shows, of `draws` toys that hold about `entries` numbers each.

    Without `threads` the blocks run on this thread, as they are asked for, and may use the pool.
    """

    def block(span: slice) -> Value:
        pool.check()
        return toys(streams[span.start].generator(), span.stop - span.start)

    blocks = spans(draws, max(_BLOCK_ENTRIES // max(entries, 1), 1))
    return pool.map(block, blocks) if threads else map(block, blocks)


def simulate(
    toys: Toys[Any], draws: int, entries: int, streams: Streams, pool: Pool, *, threads: bool = True
) -> Floats:
    """The statistics (draws, ...) of all the toys."""
    return np.concatenate(list(in_blocks(toys, draws, entries, streams, pool, threads=threads)))


def simulate_until_clear(
    toy: Callable[[np.random.Generator], float],
    observed: float,
    draws: int,
    streams: Streams,
    pool: Pool,
    least: int = 0,
) -> Floats:
    """The statistics of slow toys, one by one on this thread, until the p-value is clearly large.

    The toy that decides is left out, so `pvalue` of the rest is that of Besag and Clifford (1991),
    and is exact. At least `least` toys are kept.
    """
    enough, found = max(_LEAST_TO_STOP, math.ceil(_SHARE_TO_STOP * draws)), list[float]()
    reached = 0
    for value in in_blocks(
        lambda generator, _: toy(generator), draws, _BLOCK_ENTRIES, streams, pool, threads=False
    ):
        reached += int(reaches(value, observed))
        if reached >= enough and len(found) >= least:
            break
        found.append(value)
        pool.advance(1)
    return np.array(found)


def reaches(simulated: Any, observed: float | Floats) -> Any:
    """Whether each simulated statistic is at least the observed one."""
    return simulated >= observed * (1 - _RELATIVE_TIE) - _TIE


def pvalue(simulated: Floats, observed: float) -> float:
    """The share of the toys and the data together that reach the observed statistic."""
    if np.isnan(observed) or np.isnan(simulated).any():
        raise ArithmeticError("a test statistic is not a number, so it has no rank")
    return (1 + int(np.sum(reaches(simulated, observed)))) / (len(simulated) + 1)


def rank(draws: int, level: float) -> int:
    """The order statistic, from 1, that a further draw exceeds with probability `1 - level`."""
    return max(math.ceil(round((draws + 1) * level, 6)), 1)


def least_draws(level: float) -> int:
    """The fewest draws that have that order statistic, or a p-value down to `1 - level`."""
    return math.ceil(round(level / (1 - level), 6))


def check_draws(draws: int, level: float) -> None:
    """Refuse a number of draws whose largest would still fall short of the quantile."""
    if rank(draws, level) > draws:
        raise ValueError(
            f"draws = {draws} cannot estimate the {level:g} quantile: it takes at least "
            f"{least_draws(level)}, and {math.ceil(50 / (1 - level))} would be sound"
        )


def estimate_quantile(simulated: Floats, level: float) -> Quantile:
    """The order statistic of that `rank`; infinite if the draws are too few to have it."""
    n, ordered = len(simulated), np.sort(simulated)
    if (index := rank(n, level) - 1) >= n:
        return Quantile(math.inf, math.nan)
    # The rank of the true quantile is binomial, and the neighbours turn its spread into a value.
    spread = math.sqrt(n * level * (1 - level))
    low, high = max(index - math.ceil(2 * spread), 0), min(index + math.ceil(2 * spread), n - 1)
    slope = (ordered[high] - ordered[low]) / (high - low) if high > low else math.nan
    return Quantile(float(ordered[index]) + 0.0, float(slope * spread))
