"""Candidates for the truth with the largest quantile of the llr, within one slice of B.

The quantile depends on a truth only through its expected data. Each draw yields the gradient in
those, as the difference of its two fits. A candidate averages the gradients of the larger draws,
and jumps to the point of the slice that lies farthest in that direction.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..common import Floats, Streams
from ..common.monte_carlo import Quantile, estimate_quantile
from ..likelihoods import BergerBoosSet, Likelihood, Optimum
from .quantile import draw_blocks, draw_llr

_MOMENTUM = 0.5
# Problems whose fit takes under so many operations get twice the draws, and under half, four times.
_SMALL_FIT = 156_250


@dataclass(frozen=True)
class Effort:
    """How much to draw. It depends on the problem and the level, never on the clock."""

    screening: int  # draws for a first look at a truth
    final: int  # fresh draws for a critical value

    @classmethod
    def default(cls, model: Likelihood, tail: float, final: int | None) -> "Effort":
        rare = min(tail, 1 - tail)
        factor = 2 ** int(np.clip(1 + np.log2(_SMALL_FIT / model.fit_cost), 0, 2))
        screening = max(32 * factor, math.ceil(5 / rare))
        return cls(screening, final or max(2000 * factor, math.ceil(100 / rare)))

    @property
    def comparison(self) -> int:
        """Draws that decide between a few truths."""
        return max(4 * self.screening, self.final // 8, 256)


@dataclass(frozen=True, eq=False)
class Candidate:
    """A recipe for a truth in any slice: the farthest along `direction`, or else the fit.

    One with a `target` takes the point whose whitened means lie nearest to that.
    """

    direction: Floats
    momentum: float = 0.0  # a start forgets its arbitrary direction at the first jump
    face: Floats | None = None  # a point whose active constraints to keep, where B allows
    target: Floats | None = None

    @classmethod
    def near(cls, target: Floats) -> "Candidate":
        return cls(np.zeros_like(target), target=target)

    def truth_in(self, region: BergerBoosSet, fit: Optimum) -> Floats:
        if self.target is None:
            return region.farthest_in_slice(fit, self.direction, self.face)
        return region.nearest_in_slice(fit, self.target)


class Evaluation(NamedTuple):
    """What some draws showed at a candidate's truth."""

    candidate: Candidate
    truth: Floats
    quantile: Quantile
    score: float  # a smoothed quantile, steadier for comparisons
    gradient: Floats

    def staying(self) -> Candidate:
        """The same kind of truth in another slice, where the direction alone may lead elsewhere."""
        if self.candidate.direction.any():
            return replace(self.candidate, face=self.truth)
        return self.candidate

    def jumping(self) -> Candidate:
        """The candidate that follows the gradient."""
        if not self.gradient.any():
            return self.candidate
        kept = self.candidate.momentum * self.candidate.direction
        return Candidate(kept + self.gradient, _MOMENTUM)


class Evaluator:
    """Estimates the quantile of one functional's llr at truths in B, and counts the draws."""

    def __init__(self, region: BergerBoosSet, h: Floats, tail: float) -> None:
        self.region, self.h, self.tail = region, h, tail
        self.model, self.pool = region.observation.model, region.observation.pool
        self.draws = 0

    @property
    def constrained_fit(self) -> Candidate:
        return Candidate(np.zeros(len(self.model.K)))

    def place(self, fit: Optimum, candidates: list[Candidate]) -> list[tuple[Candidate, Floats]]:
        """The candidates' truths in the slice of a constrained fit. Of equal ones, the first."""
        truths = self.pool.map(lambda one: one.truth_in(self.region, fit), candidates)
        distinct: dict[bytes, tuple[Candidate, Floats]] = {}
        keys = np.round(self.model.image(np.array(truths) - fit.x), 6) + 0.0
        for key, candidate, z in zip(keys, candidates, truths, strict=True):
            distinct.setdefault(key.tobytes(), (candidate, z))
        return list(distinct.values())

    def evaluate(
        self, fit: Optimum, candidates: list[Candidate], draws: int, streams: Streams
    ) -> list[Evaluation]:
        """The candidates in the slice of a constrained fit, on the same noise. Best first."""
        model, pool, placed = self.model, self.pool, self.place(fit, candidates)
        nulls = pool.map(lambda pair: model.null(pair[1], self.h, pool), placed)
        # Each block picks its own larger draws, so that no gradients need be stored.
        drawn = draw_blocks(model, nulls, draws, streams, pool)
        blocks = [[(llr, self._gradient(llr, shifts)) for llr, shifts in own] for own in drawn]
        found = []
        for (candidate, z), *own in zip(placed, *blocks, strict=True):
            samples, gradients = zip(*own, strict=True)
            llr, gradient = np.concatenate(samples), np.sum(gradients, axis=0) / draws
            found.append(Evaluation(candidate, z, self.quantile(llr), self._score(llr), gradient))
        self.draws += draws * len(found)
        return sorted(found, key=lambda one: -one.score)

    def sample(self, truth: Floats, draws: int, streams: Streams) -> Floats:
        """Draws of the llr at one truth."""
        self.draws += draws
        return draw_llr(self.model, truth, self.h, draws, streams, self.pool)

    def quantile(self, llr: Floats) -> Quantile:
        return estimate_quantile(llr, 1 - self.tail)

    def _gradient(self, llr: Floats, shifts: Floats) -> Floats:
        """The summed gradients of sqrt(llr) over the draws around and beyond the quantile."""
        top = np.argsort(-llr)[: max(round(2 * self.tail * len(llr)), 2)]
        top = top[llr[top] > self.model.tie]
        return llr[top] ** -0.5 @ shifts[top]

    def _score(self, llr: Floats) -> float:
        level, half_width = 1 - self.tail, 0.8 * min(self.tail, 1 - self.tail)
        first, last = (round(len(llr) * (level + side * half_width)) for side in (-1, 1))
        return float(np.mean(np.sqrt(np.sort(llr)[first : last + 1])) ** 2)
