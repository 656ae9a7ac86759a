"""Quantiles far out in the tail, by subset simulation (Au and Beck, 2001).

The toys with the largest llr start short Markov chains that stay above their threshold. That gives
a new sample, of a rarer event, and so on. The tail may have two sides or a hundred directions,
of which a shift of the noise would miss some, and so undercover.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from ..common import Floats, Ints, Streams, check_size
from ..common.monte_carlo import Quantile
from ..likelihoods import NullDistribution
from .sample import Blocks, Chance, Sample
from .toys import Toys

# Below this tail, splitting needs fewer toys than independent ones do.
RARE = 0.02
_SHARE = 0.2  # of a stage that starts the next
# The least toys in a stage, for a rough quantile and for one whose error and bias are known.
_ROUGH_POPULATION, _SOUND_POPULATION = 100, 1000
_MOST_STAGES = 40
# The noise of more toys than this, in numbers, is drawn again when it is needed.
_MOST_KEPT = 10_000_000
# A stage adds about this, over its population, to the variance of the logarithm of the tail.
_VARIANCE = 10.0
# The size of the chains' steps at first, and the share of them that is to be accepted.
_FIRST_STEP, _ACCEPTANCE = 0.6, 0.4
# Where counts tie, the larger noise ranks first, which leads the chains off a plateau.
_TIE_BREAK = 1e-3
_SPARSE_MEAN = 1.0


class Stage(NamedTuple):
    """Toys of equal weight, beyond a threshold."""

    normals: Floats
    llr: Floats
    family: Ints  # the toy of the first stage that each descends from

    def only(self, chosen: NDArray[np.bool_]) -> "Stage":
        return Stage(self.normals[chosen], self.llr[chosen], self.family[chosen])


def stages_for(tail: float) -> int:
    return max(round(math.log(tail, _SHARE)), 2)


def least_to_split(tail: float) -> int:
    return _ROUGH_POPULATION * stages_for(tail)


def least_for_critical_value(tail: float) -> int:
    return _SOUND_POPULATION * stages_for(tail)


def can_split(tail: float, draws: int) -> bool:
    return tail < RARE and draws >= least_to_split(tail)


def relative_variance(tail: float) -> float:
    """About that of the estimated tail, times the number of toys."""
    return _VARIANCE * stages_for(tail) ** 2


def split_sample(toys: Toys, z: Floats, tail: float, draws: int, streams: Streams) -> "SplitSample":
    """About so many toys at one truth, in stages of equal size."""
    size, each = draws // stages_for(tail), toys.model.normals_per_toy
    check_size("one stage of the draws", (size, each))
    walk, is_kept = Walk.at(toys, z, tail), draws * each <= _MOST_KEPT
    layers = []
    for last in walk.layers(size, streams):
        layers.append(
            last if is_kept else last._replace(toys=last.toys._replace(normals=np.empty(0)))
        )

    def normals() -> Iterator[Floats]:
        return (layer.toys.normals for layer in (layers if is_kept else walk.layers(size, streams)))

    return SplitSample(toys, z, tail, [*layers[:-1], last], normals)


class Layer(NamedTuple):
    """The toys that one stage leaves behind, or all those of the last."""

    toys: Stage
    weight: float  # the chance that each stands for
    draws: int  # that were fitted up to here


@dataclass(frozen=True)
class Walk:
    """The way out to the tail, at one truth."""

    toys: Toys
    null: NullDistribution
    tail: float
    sparse: Ints  # the bins whose counts come in steps that are too wide for the chains
    slopes: Floats  # the root of the llr that each gives far out, for a unit of its normal

    @classmethod
    def at(cls, toys: Toys, z: Floats, tail: float) -> "Walk":
        null, far = toys.null(z), 1 - ndtri(tail)
        sparse = np.flatnonzero(toys.model.counted_means(z) < _SPARSE_MEAN)
        alone = far * (sparse[:, None] == np.arange(toys.model.normals_per_toy))
        return cls(toys, null, tail, sparse, np.sqrt(toys.llr(null, filter(len, [alone]))) / far)

    def ranks(self, stage: Stage) -> Floats:
        """The llr gives no sign that an event is near in a sparse bin, but its noise does."""
        nearness = np.max(stage.normals[:, self.sparse] * self.slopes, axis=1, initial=0.0)
        return np.maximum(np.sqrt(stage.llr), nearness) + _TIE_BREAK * stage.normals.max(axis=1)

    def layers(self, size: int, streams: Streams) -> Iterator[Layer]:
        share, generator = self.tail ** (1 / stages_for(self.tail)), streams.generator()
        normals = generator.standard_normal((size, self.toys.model.normals_per_toy))
        stage = Stage(normals, self.toys.llr(self.null, [normals]), np.arange(size))
        chance, step, spent = 1.0, _FIRST_STEP, size
        for _ in range(_MOST_STAGES):
            ranks = self.ranks(stage)
            goes_on = ranks > (threshold := np.quantile(ranks, 1 - share))
            if chance * share**1.5 <= self.tail or not goes_on.any():
                break
            yield Layer(stage.only(~goes_on), chance / len(ranks), spent)
            chance *= goes_on.mean()
            chains = [stage.only(goes_on)]
            for _ in range(max(round(size / goes_on.sum()) - 1, 1)):
                moved, accepted = self._advance(chains[-1], threshold, step, generator)
                step = min(step * math.exp(accepted - _ACCEPTANCE), 1.0)
                chains.append(moved)
                spent += len(moved.llr)
            stage = _joined(chains)
        yield Layer(stage, chance / len(stage.llr), spent)

    def _advance(
        self, chains: Stage, threshold: float, step: float, generator: np.random.Generator
    ) -> tuple[Stage, float]:
        """One Crank-Nicolson step, which keeps the normal law, and the share that takes it."""
        noise = generator.standard_normal(chains.normals.shape)
        normals = math.sqrt(1 - step**2) * chains.normals + step * noise
        proposed = Stage(normals, self.toys.llr(self.null, [normals]), chains.family)
        stays = self.ranks(proposed) <= threshold
        proposed.normals[stays], proposed.llr[stays] = chains.normals[stays], chains.llr[stays]
        return proposed, 1 - stays.mean()


def _joined(stages: list[Stage]) -> Stage:
    return Stage(*map(np.concatenate, zip(*stages, strict=True)))


class SplitSample(Sample):
    """The toys of all stages, each weighted with the chance that it stands for."""

    def __init__(
        self, toys: Toys, z: Floats, tail: float, layers: list[Layer], normals: Blocks
    ) -> None:
        stages, weights, draws = zip(*layers, strict=True)
        super().__init__(
            toys, z, tail, np.concatenate([one.llr for one in stages]), normals, draws[-1]
        )
        self._family, self._last = np.concatenate([one.family for one in stages]), stages[-1]
        self._weights = np.repeat(weights, [len(one.llr) for one in stages])

    def rough_quantile(self) -> Quantile:
        order = np.argsort(-self.llr, kind="stable")
        beyond = np.cumsum(self._weights[order])

        def at(tail: float) -> float:
            return float(self.llr[order[np.searchsorted(beyond[:-1], tail)]])

        # The chance is unbiased, so the real one beyond its quantile would be larger by this.
        value = at(self.tail / (1 + relative_variance(self.tail) / self.draws))
        slope = (at(self.tail / 2) - at(2 * self.tail)) / math.log(4)
        return Quantile(value, slope * self._relative_error(self.llr >= value))

    def around_quantile(self) -> tuple[Floats, float]:
        last = self._last
        distinct = np.unique(last.normals[:, 0], return_index=True)[1]
        return last.llr[distinct], min(self.tail / (self._weights[-1] * len(last.llr)), 0.5)

    def _chance(self, is_chosen: NDArray[np.bool_]) -> float:
        return float(self._weights @ is_chosen)

    def _estimate(self, is_beyond: NDArray[np.bool_]) -> Chance:
        value = self._chance(is_beyond)
        return Chance(value, value * self._relative_error(is_beyond) if value else 0.0)

    def _excess(self, is_beyond: NDArray[np.bool_]) -> float:
        if not is_beyond.any():
            return -math.inf
        return math.log(self._chance(is_beyond) / self.tail) / self._relative_error(is_beyond)

    def _relative_error(self, is_beyond: NDArray[np.bool_]) -> float:
        """Of the chance of these toys. Families are about independent (Chan and Lai, 2013)."""
        chances = np.bincount(self._family, self._weights * is_beyond)
        return max(float(np.std(chances) / np.mean(chances)), 1.0) / math.sqrt(len(chances))
