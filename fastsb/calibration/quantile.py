"""Monte Carlo quantiles of the llr."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product

import numpy as np

from ..common import Floats, Pool, Streams, spans
from ..common.monte_carlo import Quantile, in_blocks
from ..likelihoods import Likelihood, NullDistribution
from ..solvers import Draws


@dataclass(frozen=True)
class End:
    """One end of an interval, in the solver's units, and the evidence for it."""

    value: float
    critical: Quantile
    truth: Floats | None = None  # where the critical value was found
    draws: int = 0
    margin: float = np.nan  # the part of the critical value for what a search left to gain


MAX_LEVEL = 0.9999
NOT_NEEDED = Quantile(np.nan, np.nan)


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


def draw_blocks(
    model: Likelihood, nulls: list[NullDistribution], draws: int, streams: Streams, pool: Pool
) -> Iterable[list[tuple[Floats, Floats]]]:
    """For each block of toys, their llr and shifts at each truth. All truths see the same noise."""

    def task(pair: tuple[NullDistribution, Floats]) -> Draws:
        null, normals = pair
        pool.advance(len(normals))
        return null(normals)

    def toys(generator: np.random.Generator, count: int) -> list[tuple[Floats, Floats]]:
        normals = generator.standard_normal((count, model.normals_per_toy))
        parts = [normals[span] for span in spans(count, model.fits_per_task)]
        drawn = pool.map(task, product(nulls, parts))
        by_truth = (zip(*drawn[span], strict=True) for span in spans(len(drawn), len(parts)))
        return [(np.concatenate(llr), np.concatenate(shifts)) for llr, shifts, *_ in by_truth]

    return in_blocks(toys, draws, model.normals_per_toy, streams, pool, threads=False)


def draw_llr(
    model: Likelihood, truth: Floats, h: Floats, draws: int, streams: Streams, pool: Pool
) -> Floats:
    """Draws of the llr of h'x at one truth."""
    blocks = draw_blocks(model, [model.null(truth, h, pool)], draws, streams, pool)
    return np.concatenate([llr for ((llr, _),) in blocks])
