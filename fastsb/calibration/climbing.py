"""Climbing to the largest quantile of the llr within one slice of B.

The quantile depends on a truth only through its expected data. Each draw yields the gradient in
those, as the difference of its two fits. A climber averages the gradients of the larger draws,
and jumps to the point of the slice that lies farthest in that direction.
"""

import math
from dataclasses import dataclass, field, replace
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from ..common.arrays import Floats
from ..common.monte_carlo import Quantile, estimate_quantile
from ..common.parallel import spans
from ..common.streams import Streams
from ..likelihoods.base import BergerBoosSet, Model, NullDistribution, Optimum
from .quantile import draw_llr

_MOMENTUM = 0.5
# Each batch picks its own larger draws, so that no gradients need be stored.
_LEAST_BATCH = 32


@dataclass(frozen=True)
class Effort:
    """How much to draw. It depends on the problem and the level, never on the clock."""

    glance: int  # draws for a first look at a truth
    final: int  # fresh draws for a critical value

    @classmethod
    def default(cls, model: Model, tail: float, final: int | None) -> "Effort":
        rare = min(tail, 1 - tail)
        cheap = min(max(model.fits_per_task // 64, 1), 4)  # small problems can afford precision
        glance = max(32 * cheap, math.ceil(5 / rare))
        return cls(glance, final or max(2000 * cheap, math.ceil(100 / rare)))

    @property
    def compare(self) -> int:
        """Draws that decide between a few truths."""
        return max(4 * self.glance, self.final // 8, 256)


@dataclass(frozen=True, eq=False)
class Climber:
    """A recipe for a point of any slice: the farthest along `heading`, or else the fit.

    One with a `target` takes the point whose whitened means lie nearest to that.
    """

    heading: Floats
    momentum: float = 0.0  # a start forgets its arbitrary heading at the first step
    face: Floats | None = None  # a point whose active constraints to keep, where B allows
    target: Floats | None = None

    @classmethod
    def near(cls, target: Floats) -> "Climber":
        return cls(np.zeros_like(target), target=target)

    def point(self, region: BergerBoosSet, fit: Optimum) -> Floats:
        if self.target is None:
            return region.place(fit, self.heading, self.face)
        return region.nearest(fit, self.target)


class Visit(NamedTuple):
    """What some draws showed at a climber's point."""

    climber: Climber
    truth: Floats
    quantile: Quantile
    score: float  # a smoothed quantile, steadier for comparisons
    gradient: Floats

    def stay(self) -> Climber:
        """The same kind of point in another slice, where the heading alone may lead elsewhere."""
        return (
            replace(self.climber, face=self.truth) if self.climber.heading.any() else self.climber
        )

    def next(self) -> Climber:
        if not self.gradient.any():
            return self.climber
        return Climber(self.climber.momentum * self.climber.heading + self.gradient, _MOMENTUM)


@dataclass
class Explorer:
    """Evaluates truths for one functional, and counts the draws."""

    region: BergerBoosSet
    h: Floats
    tail: float
    draws: int = field(default=0, init=False)
    sample: Floats = field(init=False)  # the draws behind the latest measurement

    @property
    def fit_itself(self) -> Climber:
        return Climber(np.zeros(self.region.observation.model.system.columns.shape[1]))

    def place(self, fit: Optimum, climbers: list[Climber]) -> list[tuple[Climber, Floats]]:
        """The climbers' points in the slice of a constrained fit. Of those that meet, the first."""
        model, pool = self.region.observation.model, self.region.observation.pool
        points = pool.map(lambda one: one.point(self.region, fit), climbers)
        distinct: dict[bytes, tuple[Climber, Floats]] = {}
        keys = np.round(model.image(np.array(points) - fit.x), 6) + 0.0
        for key, climber, z in zip(keys, climbers, points, strict=True):
            distinct.setdefault(key.tobytes(), (climber, z))
        return list(distinct.values())

    def visit(
        self, fit: Optimum, climbers: list[Climber], draws: int, streams: Streams
    ) -> list[Visit]:
        """Evaluate climbers in the slice of a constrained fit, on the same noise. Best first."""
        model, pool = self.region.observation.model, self.region.observation.pool
        placed = self.place(fit, climbers)
        nulls = pool.map(lambda pair: model.null(pair[1], self.h, pool), placed)

        def draw(task: tuple[NullDistribution, slice]) -> tuple[Floats, Floats]:
            null, span = task
            batch = null.draw(span.stop - span.start, streams[span.start])
            pool.advance(len(batch.llr))
            return batch.llr, self._gradient(batch.llr, batch.shifts) / draws

        parts = spans(draws, max(model.fits_per_task, _LEAST_BATCH))
        drawn = iter(pool.map(draw, product(nulls, parts)))
        visits = []
        for climber, z in placed:
            llr, gradients = zip(*islice(drawn, len(parts)), strict=True)
            visits.append(
                Visit(climber, z, *self._summarise(np.concatenate(llr)), np.sum(gradients, 0))
            )
        self.draws += draws * len(visits)
        return sorted(visits, key=lambda visit: -visit.score)

    def measure(self, truth: Floats, draws: int, streams: Streams) -> Quantile:
        """The quantile at one truth."""
        model, pool = self.region.observation.model, self.region.observation.pool
        self.draws += draws
        self.sample = draw_llr(model.null(truth, self.h, pool), draws, streams, pool)
        return estimate_quantile(self.sample, 1 - self.tail)

    def _gradient(self, llr: Floats, shifts: Floats) -> Floats:
        """The summed gradients of sqrt(llr) over the draws around and beyond the quantile."""
        top = np.argsort(-llr)[: max(round(2 * self.tail * len(llr)), 2)]
        top = top[llr[top] > self.region.observation.model.tie]
        return llr[top] ** -0.5 @ shifts[top]

    def _summarise(self, llr: Floats) -> tuple[Quantile, float]:
        level, half_width = 1 - self.tail, 0.8 * min(self.tail, 1 - self.tail)
        first, last = (round(len(llr) * (level + side * half_width)) for side in (-1, 1))
        window = np.sort(llr)[first : last + 1]
        return estimate_quantile(llr, level), float(np.mean(np.sqrt(window)) ** 2)
