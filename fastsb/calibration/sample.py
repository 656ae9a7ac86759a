"""Toys at one truth: rough ones in bulk, and exact ones where they decide a quantile."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..common import Floats, Streams
from ..common.monte_carlo import Quantile, estimate_quantile, reaches
from .toys import Toys

# This share of a sample's cost, and so many cycles more, go on fitting toys both ways.
_CHECK_SHARE, _CHECK_CYCLES = 0.05, 5e6
_LEAST_CHECKS, _MOST_CHECKS = 4, 32
# Doubtful toys are first fitted to this share of the gap, if their exact fits cost so many rough
# ones each, and so many in all.
_FINER, _DEARER, _WORTH_A_PASS = 0.01, 10, 200
# Monte Carlo standard deviations that make a verdict clear.
CLEAR = 3.0

Value = TypeVar("Value")
# Gives the normals of a sample's toys again, which could be too many to keep.
Blocks: TypeAlias = Callable[[], Iterable[Floats]]


class RoughToysError(ArithmeticError):
    """A rough llr was off by more than its gap, so all work with such toys must be done again."""


class Chance(NamedTuple):
    value: float
    error: float  # one standard deviation of Monte Carlo error


def with_rough_toys(work: Callable[[float], Value], gap: float) -> Value:
    """Work with toys of this gap. If an exact fit contradicts one, do it again with exact ones."""
    try:
        return work(gap)
    except RoughToysError:
        return work(0.0)


class Sample:
    """Toys at one truth, for its quantile. Its answers are those that exact fits would give.

    Only a toy whose llr is within the gap of a value can be on the other side of it, so only those
    are fitted exactly.
    """

    def __init__(
        self, toys: Toys, z: Floats, tail: float, llr: Floats, normals: Blocks, draws: int
    ) -> None:
        """`draws` were fitted to make it."""
        self.llr, self.tail, self.draws = llr, tail, draws
        self._toys, self._z, self._normals = toys, z, normals
        self._gaps = np.full(len(llr), toys.gap)  # how far each llr may be off

    def rough_quantile(self) -> Quantile:
        return estimate_quantile(self.llr, 1 - self.tail)

    def quantile(self) -> Quantile:
        while self._sharpen((found := self.rough_quantile()).value):
            pass
        return found

    def verdict(self, observed: float) -> int:
        """1 if an llr is clearly within the quantile, -1 if it is clearly beyond, and else 0."""
        excess = self._excess(self._reaching(observed))
        return int(excess > CLEAR) - int(excess < -CLEAR)

    def chance(self, observed: float) -> Chance:
        """That of a toy whose llr reaches the observed one."""
        return self._estimate(self._reaching(observed))

    def chance_of_tie(self, observed: float) -> float:
        """That of a toy whose llr equals the observed one."""
        is_at_least = self._reaching(observed)
        return self._chance(is_at_least & reaches(observed, self.llr))

    def around_quantile(self) -> tuple[Floats, float]:
        """Distinct toys of equal weight that surround the quantile, and their share beyond it."""
        return self.llr, self.tail

    def _reaching(self, observed: float) -> NDArray[np.bool_]:
        """Which toys reach an llr, once none is in doubt."""
        while self._sharpen(observed):
            pass
        return reaches(self.llr, observed)

    def _chance(self, is_chosen: NDArray[np.bool_]) -> float:
        return float(np.mean(is_chosen))

    def _estimate(self, is_beyond: NDArray[np.bool_]) -> Chance:
        """The data count as one more toy, as in `monte_carlo.pvalue`."""
        value = (1 + int(is_beyond.sum())) / (1 + len(is_beyond))
        return Chance(value, math.sqrt(value * (1 - value) / len(is_beyond)))

    def _excess(self, is_beyond: NDArray[np.bool_]) -> float:
        """By how many standard deviations the chance of these toys exceeds the tail."""
        tail = self.tail
        return (np.mean(is_beyond) - tail) / math.sqrt(tail * (1 - tail) / len(is_beyond))

    def _sharpen(self, value: float) -> bool:
        """Fit the toys again that may lie on either side of a value. Says if there were any."""
        if not (toys := self._toys).gap:
            return False
        distance = np.abs(self.llr - value)
        is_doubtful = (distance <= self._gaps) & (self._gaps > 0)
        is_coarse = is_doubtful & (self._gaps == toys.gap)
        if toys.saving > _DEARER and toys.saving * is_coarse.sum() > _WORTH_A_PASS:
            self._refit(replace(toys, gap=_FINER * toys.gap), is_coarse)
            return True
        if self._gaps.all():
            spare = _CHECK_SHARE * len(distance) / toys.saving
            spare += _CHECK_CYCLES / toys.model.fit_cycles
            checks = int(np.clip(spare, _LEAST_CHECKS, _MOST_CHECKS))
            is_doubtful[np.argsort(distance)[: checks // 2]] = True
            is_doubtful[:: -(-2 * len(distance) // checks)] = True  # and some from anywhere
        if is_doubtful.any():
            self._refit(toys.exact(), is_doubtful)
        return bool(is_doubtful.any())

    def _refit(self, better: Toys, is_chosen: NDArray[np.bool_]) -> None:
        def blocks() -> Iterable[Floats]:
            first = 0
            for block in self._normals():
                yield block[is_chosen[first : first + len(block)]]
                first += len(block)

        llr = better.llr(better.null(self._z), filter(len, blocks()))
        if np.abs(llr - self.llr[is_chosen]).max() > self._toys.gap + better.gap:
            raise RoughToysError
        self.llr[is_chosen], self._gaps[is_chosen] = llr, better.gap


def independent_sample(toys: Toys, z: Floats, tail: float, draws: int, streams: Streams) -> Sample:
    normals = partial(toys.normals, draws, streams)
    return Sample(toys, z, tail, toys.llr(toys.null(z), normals()), normals, draws)
