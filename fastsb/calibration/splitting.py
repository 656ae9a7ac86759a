"""Quantiles far out in the tail, by subset simulation (Au and Beck, 2001).

The toys with the largest llr start short Markov chains that stay above their threshold. That gives
a new sample, of a rarer event, and so on. It assumes nothing of the tail's shape, which may have
two sides or a hundred directions. A shift of the noise would miss some, and so undercover.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..common import Floats, Ints, Streams
from ..common.monte_carlo import Quantile
from ..likelihoods import NullDistribution
from .sample import Sample
from .toys import Toys

# Below this tail, splitting needs fewer toys than independent ones do.
RARE = 0.02
_SHARE = 0.2  # of a stage that starts the next
_LEAST_POPULATION, _MOST_STAGES = 100, 40
# A stage adds about this, over its population, to the variance of the logarithm of the tail.
_VARIANCE = 10.0
# The size of the chains' steps at first, and the share of them that is to be accepted.
_FIRST_STEP, _ACCEPTANCE = 0.6, 0.4
# Where counts tie, the larger noise ranks first, which leads the chains off a plateau.
_TIE_BREAK = 1e-3


class Stage(NamedTuple):
    """Toys of equal weight, beyond a threshold."""

    normals: Floats
    llr: Floats
    family: Ints  # the toy of the first stage that each descends from

    def ranks(self) -> Floats:
        return np.sqrt(self.llr) + _TIE_BREAK * self.normals.max(axis=1)

    def only(self, chosen: NDArray[np.bool_]) -> "Stage":
        return Stage(self.normals[chosen], self.llr[chosen], self.family[chosen])


def stages_for(tail: float) -> int:
    return max(round(math.log(tail, _SHARE)), 2)


def least_to_split(tail: float) -> int:
    return _LEAST_POPULATION * stages_for(tail)


def can_split(tail: float, draws: int) -> bool:
    return tail < RARE and draws >= least_to_split(tail)


def relative_variance(tail: float) -> float:
    """About that of the estimated tail, times the number of toys."""
    return _VARIANCE * stages_for(tail) ** 2


def split_sample(toys: Toys, z: Floats, tail: float, draws: int, streams: Streams) -> "SplitSample":
    """About so many toys at one truth, in stages of equal size."""
    size, share = draws // stages_for(tail), tail ** (1 / stages_for(tail))
    null, generator = toys.null(z), streams.generator()
    normals = generator.standard_normal((size, toys.model.normals_per_toy))
    stage = Stage(normals, toys.llr(null, [normals]), np.arange(size))
    left_behind: list[Stage] = []
    weights: list[Floats] = []
    chance, step, spent = 1.0, _FIRST_STEP, size
    while chance * share**1.5 > tail and len(weights) < _MOST_STAGES:
        ranks = stage.ranks()
        goes_on = ranks > (threshold := np.quantile(ranks, 1 - share))
        if not goes_on.any():
            break
        left_behind.append(stage.only(~goes_on))
        weights.append(np.full(np.sum(~goes_on), chance / len(ranks)))
        chance *= goes_on.mean()
        chains = [stage.only(goes_on)]
        for _ in range(max(round(size / goes_on.sum()) - 1, 1)):
            moved, accepted = _advance(toys, null, chains[-1], threshold, step, generator)
            step = min(step * math.exp(accepted - _ACCEPTANCE), 1.0)
            chains.append(moved)
            spent += len(moved.llr)
        stage = _joined(chains)
    weights.append(np.full(len(stage.llr), chance / len(stage.llr)))
    return SplitSample(toys, z, tail, [*left_behind, stage], np.concatenate(weights), spent)


def _advance(
    toys: Toys,
    null: NullDistribution,
    chains: Stage,
    threshold: float,
    step: float,
    generator: np.random.Generator,
) -> tuple[Stage, float]:
    """One Crank-Nicolson step, which keeps the normal law, and the share of chains that take it."""
    noise = generator.standard_normal(chains.normals.shape)
    normals = math.sqrt(1 - step**2) * chains.normals + step * noise
    proposed = Stage(normals, toys.llr(null, [normals]), chains.family)
    stays = proposed.ranks() <= threshold
    proposed.normals[stays], proposed.llr[stays] = chains.normals[stays], chains.llr[stays]
    return proposed, 1 - stays.mean()


def _joined(stages: list[Stage]) -> Stage:
    return Stage(*map(np.concatenate, zip(*stages, strict=True)))


class SplitSample(Sample):
    """The toys of all stages, each weighted with the chance that it stands for."""

    def __init__(
        self, toys: Toys, z: Floats, tail: float, stages: list[Stage], weights: Floats, draws: int
    ) -> None:
        normals, llr, self._family = _joined(stages)
        super().__init__(toys, z, tail, llr, lambda: [normals], draws)
        self._weights, self._last = weights, stages[-1]

    def rough_quantile(self) -> Quantile:
        order = np.argsort(-self.llr, kind="stable")
        beyond = np.cumsum(self._weights[order])

        def at(tail: float) -> float:
            return float(self.llr[order[np.searchsorted(beyond[:-1], tail)]])

        value = at(self.tail)
        slope = (at(self.tail / 2) - at(2 * self.tail)) / math.log(4)
        return Quantile(value, slope * self._relative_error(self.llr >= value))

    def around_quantile(self) -> tuple[Floats, float]:
        last = self._last
        distinct = np.unique(last.normals[:, 0], return_index=True)[1]
        return last.llr[distinct], min(self.tail / (self._weights[-1] * len(last.llr)), 0.5)

    def _excess(self, is_beyond: NDArray[np.bool_]) -> float:
        if not is_beyond.any():
            return -math.inf
        return math.log(self._weights @ is_beyond / self.tail) / self._relative_error(is_beyond)

    def _relative_error(self, is_beyond: NDArray[np.bool_]) -> float:
        """Of the chance of these toys. Families are about independent (Chan and Lai, 2013)."""
        chances = np.bincount(self._family, self._weights * is_beyond)
        return max(float(np.std(chances) / np.mean(chances)), 1.0) / math.sqrt(len(chances))
