"""The llr of toys, by the solver that is fastest for the precision that is asked."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np

from ..common import Floats, Pool, Streams, spans
from ..common.distributions import chi2_quantile
from ..common.monte_carlo import in_blocks
from ..common.parallel import task_size
from ..likelihoods import Likelihood, NullAt, NullDistribution, ToyTerms
from ..solvers import Draws
from ..solvers.interior import Batch

# A rough llr may be off by this share of the classical critical value, within these limits.
_GAP_SHARE, _LEAST_GAP, _MOST_GAP = 0.03, 0.005, 0.1
# Toys that only compare truths may be off by this many times more. Most are off by far less.
_LOOSER = 8
# A task takes whole groups of lanes.
_GROUP = 16

Fitted: TypeAlias = tuple[Floats, Floats]  # the llr (N,) and the shifts (N, n) of `Draws`


def rough_gap(model: Likelihood, tail: float, side: int = 0) -> float:
    """As much as a quantile with this tail allows, if rough toys are faster; and else zero."""
    both_sides = max(min(2 * tail, 0.6), tail) if side else tail
    gap = min(_GAP_SHARE * chi2_quantile(model.pins, both_sides), _MOST_GAP)
    return gap if gap >= _LEAST_GAP and model.lockstep else 0.0


@dataclass(frozen=True)
class Toys:
    """The llr of h, to within `gap`."""

    model: Likelihood
    h: Floats
    pool: Pool
    gap: float = 0.0
    # For an upper limit (1) the llr is zero if the free fit lies above the truth, and for a lower
    # limit (-1) if it lies below.
    side: int = 0
    stand_in: NullAt | None = None  # for the model's own toys

    @classmethod
    def rough(cls, model: Likelihood, h: Floats, pool: Pool, tail: float) -> "Toys":
        return cls(model, h, pool, rough_gap(model, tail))

    def exact(self) -> "Toys":
        return replace(self, gap=0.0)

    def for_comparisons(self, stand_in: NullAt | None = None) -> "Toys":
        return replace(self, gap=_LOOSER * self.gap, stand_in=stand_in)

    def nulls(self, truths: list[Floats]) -> list[NullDistribution]:
        if not self.gap:
            null = self.stand_in or self.model.null
            return self.pool.map(lambda z: null(z, self.h, self.pool), truths)
        assert self.model.lockstep is not None
        means, terms = [*map(self.model.counted_means, truths)], map(self.model.toy_terms, truths)
        batches = self.model.lockstep.at(np.array(truths), self.h, np.array(means), self.gap)
        return [partial(self._rough, *own) for own in zip(truths, batches, terms, strict=True)]

    def _rough(self, z: Floats, batch: Batch, terms_of: ToyTerms, normals: Floats) -> Draws:
        """Toys that fail in lockstep are fitted exactly."""
        llr, shifts, moves, steps = batch.run(*terms_of(normals), self.gap, self.pool, release=True)
        if (failed := np.isnan(llr)).any():
            exact = self.model.null(z, self.h, self.pool)(normals[failed])
            llr[failed], shifts[failed], moves[failed] = exact[:3]
        return Draws(np.maximum(llr, 0.0), shifts, moves, steps, 0)

    def null(self, z: Floats) -> NullDistribution:
        return self.nulls([z])[0]

    def fit(self, batches: Iterable[tuple[NullDistribution, Floats]]) -> list[Fitted]:
        """For each truth, the toys that its normals make."""

        def task(pair: tuple[NullDistribution, Floats]) -> Fitted:
            null, normals = pair
            self.pool.advance(len(normals))
            llr, shifts, moves, *_ = null(normals)
            if self.side:
                is_beyond = self.side * moves > 0
                llr[is_beyond], shifts[is_beyond] = 0.0, 0.0
            return llr, shifts

        size = self._per_task
        tasks = [[(null, own[span]) for span in spans(len(own), size)] for null, own in batches]
        done = iter(self.pool.map(task, [pair for own in tasks for pair in own]))
        return [_joined([next(done) for _ in own]) for own in tasks]

    def normals(self, draws: int, streams: Streams) -> Iterable[Floats]:
        """Those of so many toys, in blocks."""
        each = self.model.normals_per_toy

        def block(generator: np.random.Generator, count: int) -> Floats:
            return generator.standard_normal((count, each))

        return in_blocks(block, draws, each, streams, self.pool, threads=False)

    def llr(self, null: NullDistribution, blocks: Iterable[Floats]) -> Floats:
        return np.concatenate([[], *(self.fit([(null, block)])[0][0] for block in blocks)])

    def root_gradients(self, llr: Floats, shifts: Floats) -> Floats:
        """Those of the root of each llr in the expected data, where the llr is clear of zero."""
        is_clear = llr > max(self.model.tie, self.gap / 2)
        return shifts / np.sqrt(np.where(is_clear, llr, np.inf))[..., None]

    @property
    def saving(self) -> float:
        """About how many rough toys cost as much as an exact one."""
        assert self.model.lockstep is not None
        return self.model.fit_cycles / self.model.lockstep.cycles

    @property
    def _per_task(self) -> int:
        if self.gap and (lockstep := self.model.lockstep):
            return max(task_size(lockstep.cycles), _GROUP)
        return self.model.fits_per_task


def _joined(parts: list[Fitted]) -> Fitted:
    if len(parts) == 1:
        return parts[0]
    llr, shifts = zip(*parts, strict=True)
    return np.concatenate(llr), np.concatenate(shifts)
