"""Finding the truth with the largest quantile of the llr in one slice of B."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from ..common import Floats, Streams
from ..likelihoods import Aim, BergerBoosSet
from ..problem import Slice
from .ascent import Ascent, Maximum
from .candidates import Candidate, Effort, Evaluation, Evaluator
from .sample import with_rough_toys
from .toys import rough_gap

Value = TypeVar("Value")

STARTS = 10
# A search that inherits the winners of an earlier one adds this share of its starts to them, and
# runs so many rounds.
_FURTHER_STARTS, _FURTHER_ROUNDS = 0.3, 2
# A race goes on beyond its rounds for as long as a jump gains this factor.
ROUNDS, _MOST_ROUNDS, _GAIN = 4, 12, 1.01


class Setting(NamedTuple):
    """What a search is for, and how hard it tries."""

    region: BergerBoosSet
    tail: float
    side: int  # see `Toys`
    effort: Effort
    directions: Floats  # of its starts
    streams: Streams
    inherited: Sequence[Candidate] = ()  # the winners at another level

    def run(self, job: Callable[["Race"], Value]) -> Value:
        def with_gap(gap: float) -> Value:
            return job(Race(self, Evaluator(self.region, self.tail, self.side, gap)))

        return with_rough_toys(
            with_gap, rough_gap(self.region.observation.model, self.tail, self.side)
        )


class Race:
    """Candidates from many starts, of which the worse half drops out as the draws double."""

    def __init__(self, setting: Setting, evaluator: Evaluator) -> None:
        self.evaluator, self.effort, self.streams = evaluator, setting.effort, setting.streams
        self.ascent, directions = Ascent(evaluator, setting.effort), setting.directions
        self._rounds = _FURTHER_ROUNDS if setting.inherited else ROUNDS
        if setting.inherited:
            directions = directions[: int(np.ceil(_FURTHER_STARTS * len(directions)))]
        self._starts = [*setting.inherited, *(Candidate(Aim(one)) for one in directions)]

    def winners(self, here: Slice, known: Sequence[Candidate] = ()) -> list[Evaluation]:
        """The last evaluations of the candidates that get highest."""
        candidates = [*known, self.evaluator.constrained_fit, *self._starts]
        draws, incumbent = self.effort.screening, None
        for round_ in range(_MOST_ROUNDS):
            found = self.evaluator.evaluate(here, candidates, draws, self.streams["race"][round_])
            if round_:  # a start's own quantile says little of where it leads
                held = next((one.score for one in found if one.candidate is incumbent), np.inf)
                found = found[: max((len(found) - 1) // 2, 2)]
                if round_ + 1 < self._rounds:
                    draws *= 2
                elif found[0].score <= _GAIN * held:
                    break
            incumbent = found[0].staying()  # a jump can fall, so the best truth stays in the race
            candidates = [incumbent, *(one.jumping() for one in found)]
        return found

    def choose(self, here: Slice, known: list[Evaluation]) -> Evaluation:
        """The best truth of a slice, among the known ones and the constrained fit."""
        candidates = [self.evaluator.constrained_fit, *(one.staying() for one in known)]
        draws, streams = self.effort.comparison, self.streams["choice"]
        return self.evaluator.evaluate(here, candidates, draws, streams)[0]

    def finish(self, here: Slice, winner: Evaluation) -> tuple[Evaluation, Maximum]:
        """The best truth of a slice, and the ascent to it from the winner."""
        maximum = self.ascent.climb(here, winner, self.streams["ascent"])
        return self.choose(here, maximum.best), maximum
