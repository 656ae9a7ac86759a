"""The largest chance, at any truth of one slice of B, that a toy's llr reaches the observed one.

The test rejects where that chance is below its tail. Both B and the search depend on the tail, so
a p-value needs a search at about the chance that it then finds.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from scipy.special import ndtr, ndtri

from ..common import Floats, Streams
from ..problem import Slice
from .atoms import heavy_steps, spacing_in_slice
from .candidates import Candidate, Effort, Evaluation
from .race import Race, Setting
from .sample import Chance, Sample
from .splitting import RARE, least_to_split

_FIRST_TAIL, _LARGEST_TAIL = 0.31, 0.65
# A search, or a sample, serves for chances down to this share of its tail.
REACH = 1 / 3
# And a search serves up to so many normal standard deviations from it.
_NEAR = 0.6
_SEARCHES, _SAMPLES = 5, 12


class Worst(NamedTuple):
    """The largest chance that a search found."""

    chance: Chance
    truth: Floats
    leaders: list[Candidate]
    draws: int
    is_final: bool = True  # or else it is a first look, which showed that another tail is due


def largest_chance(
    here: Slice,
    setting_at: Callable[[float, Sequence[Candidate]], Setting],
    least: float,
    draws: int | None,
) -> Worst:
    """Search at a tail that matches the chance. No chance below `least` is resolved."""
    tail, leaders, spent, finals = _FIRST_TAIL, list[Candidate](), 0, []
    for attempt in range(_SEARCHES):
        job = partial(_attempt, here, least, draws, attempt + 1 == _SEARCHES)
        found = setting_at(tail, leaders).run(job)
        spent += found.draws
        if found.is_final:
            if _serves(tail, found.chance.value, least):
                return found._replace(draws=spent)
            finals.append(found)
        tail, leaders = _due_tail(found.chance.value, least), found.leaders
    return max(finals, key=lambda one: one.chance.value)._replace(draws=spent)


def is_accepted(here: Slice, race: Race) -> bool:
    """Whether the test at the race's own tail accepts the slice."""
    tail, winner = race.evaluator.tail, race.winners(here)[0]
    return _final(here, race, winner, tail, tail, race.effort.final).chance.value > tail


def _due_tail(chance: float, least: float) -> float:
    return min(max(chance, least), _LARGEST_TAIL)


def _serves(tail: float, chance: float, least: float) -> bool:
    due = _due_tail(chance, least)
    return due >= REACH * tail and abs(ndtri(due) - ndtri(tail)) <= _NEAR


def _attempt(here: Slice, least: float, draws: int | None, must_end: bool, race: Race) -> Worst:
    evaluator, winners = race.evaluator, race.winners(here)
    meter = _Meter(race, here, here.increase, least, race.streams["estimate"])
    first = meter.chance(winners[0].truth, evaluator.tail, draws, share=8)[0]
    if must_end or _serves(evaluator.tail, first.value, least):
        return _final(here, race, winners[0], _due_tail(first.value, least), least, draws)
    return Worst(
        first, winners[0].truth, [one.staying() for one in winners], evaluator.draws, False
    )


def _final(
    here: Slice, race: Race, winner: Evaluation, tail: float, least: float, draws: int | None
) -> Worst:
    """Ascend, and find the chance from toys that played no part in choosing the truth."""
    evaluator, (best, maximum) = race.evaluator, race.finish(here, winner)
    meter = _Meter(race, here, here.increase - maximum.margin, least, race.streams["fresh"])
    chance, sample = meter.chance(best.truth, tail, draws)
    found, leaders = [(chance, best.truth)], [one.staying() for one in maximum.best]
    given = evaluator, here, sample, race.effort.final, race.streams["steps"]
    if evaluator.model.is_discrete and spacing_in_slice(*given):
        # The scores do not see the step that the data lie on, so try each truth as `Sweep` does.
        others = [
            best.staying(),
            *heavy_steps(evaluator, here),
            evaluator.constrained_fit,
            *leaders,
        ]
        for _, truth in evaluator.place(here, others)[1:]:
            found.append((meter.chance(truth, sample.tail, draws)[0], truth))
    return Worst(*max(found, key=lambda one: one[0].value), leaders, evaluator.draws)


class _Meter(NamedTuple):
    """Finds the chance that toys reach one llr."""

    race: Race
    here: Slice
    observed: float
    least: float
    streams: Streams

    def chance(
        self, truth: Floats, tail: float, draws: int | None, share: int = 1
    ) -> tuple[Chance, Sample]:
        """From one in `share` of the usual toys for a tail, which is lowered until some reach."""
        evaluator = self.race.evaluator
        for step in range(_SAMPLES):
            size = Effort.default(evaluator.model, tail, draws).final // share
            size = max(size, least_to_split(tail) if tail < RARE else 1)
            evaluator.pool.extend(size)
            sample = evaluator.sample(self.here, truth, size, self.streams[step], tail)
            chance = sample.chance(self.observed)
            if chance.value >= REACH * tail or tail <= self.least:
                break
            guess = chance.value
            if chance.error >= guess / 2:  # as if the root of the llr were normal
                beyond = math.sqrt(self.observed) - math.sqrt(sample.rough_quantile().value)
                guess = min(float(ndtr(ndtri(tail) - beyond)), REACH * tail)
            tail = self.least if step + 2 == _SAMPLES else max(guess, self.least)
        return chance, sample
