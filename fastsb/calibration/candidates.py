"""Candidates for the truth with the largest quantile of the llr, within one slice of B.

The quantile depends on a truth only through its expected data. Each draw yields the gradient in
those, as the difference of its two fits. A candidate averages the gradients of the larger draws,
and jumps to the point of the slice that lies farthest in that direction.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..common import Floats, Streams
from ..common.monte_carlo import Quantile
from ..likelihoods import Aim, BergerBoosSet, Likelihood, NullAt, Optimum
from ..problem import Slice
from .quantile import draw_sample
from .sample import Sample
from .scores import scores_at, toys_behind_score
from .splitting import RARE, least_for_critical_value, least_to_split, relative_variance
from .toys import Toys

_MOMENTUM = 0.5
# Problems whose fit takes under so many operations get twice the draws, and under half, four times.
_SMALL_FIT = 156_250
# A critical value rests on so many toys beyond it, or on weighted ones that are worth as much.
_BEYOND = 100
_MOST_WEIGHTED = 40_000


@dataclass(frozen=True)
class Effort:
    """How much to draw. It depends on the problem and the level, never on the clock."""

    screening: int  # draws for a first look at a truth
    comparison: int  # draws that decide between a few truths
    final: int  # fresh draws for a critical value

    @classmethod
    def default(cls, model: Likelihood, tail: float, final: int | None) -> "Effort":
        factor = 2 ** int(np.clip(1 + np.log2(_SMALL_FIT / model.fit_cost), 0, 2))
        if tail < RARE:
            weighted = min(round(_BEYOND * relative_variance(tail)), _MOST_WEIGHTED)
            return cls(
                32 * factor, 256 * factor, max(final or weighted, least_for_critical_value(tail))
            )
        rare = min(tail, 1 - tail)
        screening = max(32 * factor, math.ceil(5 / rare))
        final = final or max(2000 * factor, math.ceil(_BEYOND / rare))
        return cls(screening, max(4 * screening, final // 8, 256), final)


@dataclass(frozen=True, eq=False)
class Candidate:
    """A recipe for a truth in any slice."""

    aim: Aim
    momentum: float = 0.0  # a start forgets its arbitrary direction at the first jump
    known: tuple[Optimum, Floats] | None = None  # its truth in the slice of one constrained fit

    @classmethod
    def near(cls, target: Floats) -> "Candidate":
        return cls(Aim(np.zeros_like(target), target=target))


class Evaluation(NamedTuple):
    """What some draws showed at a candidate's truth, in one slice."""

    candidate: Candidate
    here: Slice
    truth: Floats
    quantile: Quantile
    score: float  # a smoothed quantile, steadier for comparisons
    gradient: Floats

    def staying(self) -> Candidate:
        """The same kind of truth in another slice, where the direction alone may lead elsewhere."""
        aim = self.candidate.aim
        aim = aim._replace(face=self.truth) if aim.direction.any() else aim
        return Candidate(aim, self.candidate.momentum, (self.here.fit, self.truth))

    def jumping(self) -> Candidate:
        """The candidate that follows the gradient."""
        if not self.gradient.any():
            return self.candidate
        kept = self.candidate.momentum * self.candidate.aim.direction
        return Candidate(Aim(kept + self.gradient), _MOMENTUM)


class Evaluator:
    """Estimates the quantile of the llr at truths in B, and counts the draws."""

    def __init__(self, region: BergerBoosSet, tail: float, side: int = 0, gap: float = 0.0) -> None:
        """`side` and `gap` are those of the `Toys`."""
        self.region, self.tail, self.side, self.gap = region, tail, side, gap
        self.model, self.pool, self.draws = region.observation.model, region.observation.pool, 0
        self._stand_in: tuple[Optimum, NullAt | None] | None = None  # in the latest slice

    @property
    def constrained_fit(self) -> Candidate:
        return Candidate(Aim(np.zeros(len(self.model.K))))

    def place(self, here: Slice, candidates: list[Candidate]) -> list[tuple[Candidate, Floats]]:
        """The candidates' truths in a slice. Of equal ones, the first."""
        fit = here.fit
        found = {one: one.known[1] for one in candidates if one.known and one.known[0] is fit}
        new = [one for one in candidates if one not in found]
        found.update(zip(new, self.region.in_slice(fit, [one.aim for one in new]), strict=True))
        truths = [found[one] for one in candidates]
        distinct: dict[bytes, tuple[Candidate, Floats]] = {}
        images = self.region.whitened(np.array([fit.x, *truths]))
        keys = np.round(images[1:] - images[0], 2) + 0.0
        for key, candidate, z in zip(keys, candidates, truths, strict=True):
            distinct.setdefault(key.tobytes(), (candidate, z))
        return list(distinct.values())

    def evaluate(
        self, here: Slice, candidates: list[Candidate], draws: int, streams: Streams
    ) -> list[Evaluation]:
        """The candidates in a slice, on the same noise. Best first."""
        if self._stand_in is None or self._stand_in[0] is not here.fit:
            stand_in = self.model.null_for_comparisons(here.fit.x, here.h, self.pool)
            self._stand_in = here.fit, stand_in
        placed, toys = self.place(here, candidates), self._toys(here)
        toys = toys.for_comparisons(self._stand_in[1])
        scores = scores_at(toys, [z for _, z in placed], self.tail, draws, streams)
        self.draws += toys_behind_score(self.tail, draws) * len(placed)
        found = (
            Evaluation(one, here, z, *own) for (one, z), own in zip(placed, scores, strict=True)
        )
        return sorted(found, key=lambda one: -one.score)

    def estimate(self, found: Evaluation, draws: int, streams: Streams) -> Quantile:
        """A rough quantile at an evaluated truth. The score of a rare tail is only a proxy."""
        if self.tail >= RARE:
            return found.quantile
        draws = max(draws, least_to_split(self.tail))
        return self.sample(found.here, found.truth, draws, streams).rough_quantile()

    def sample(
        self, here: Slice, truth: Floats, draws: int, streams: Streams, tail: float | None = None
    ) -> Sample:
        """Fresh toys at one truth of a slice, for the search's tail or another."""
        sample = draw_sample(self._toys(here), truth, tail or self.tail, draws, streams)
        self.draws += sample.draws
        return sample

    def _toys(self, here: Slice) -> Toys:
        return Toys(self.model, here.h, self.pool, self.gap, self.side)
