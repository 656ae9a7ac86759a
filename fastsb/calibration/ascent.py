"""Reaching a maximum of the quantile that lies inside a face of the slice.

The quantile levels off as an unknown leaves its bound, so it can pay to spread a fixed h'x over
many unknowns. A candidate that jumps between extreme points swings around such a maximum for ever.
Here each step instead adds the gradient to a target for the means, and takes the point of the slice
that is nearest to it. The target itself is never projected (Nesterov's dual averaging, 2009), so
the noise of one step cannot lift an unknown off a bound that it belongs on.
"""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..common import Floats, SolverError, Streams
from ..problem import Slice
from .candidates import Candidate, Effort, Evaluation, Evaluator

_STEPS = 4  # in each round
_MOST_ROUNDS = 7
# A step is this many gradients, times the root of the number of means that the gradient involves.
# That is about the inverse of the curvature. Each round shortens it.
_STRIDE, _SHORTER = 3.0, 0.7
# A push along h goes to this multiple of the largest quantile: about four sigma in each mean.
_PUSH = 16.0


class Maximum(NamedTuple):
    """The highest truths of a slice, best first."""

    best: list[Evaluation]
    # What the last round gained. While doubling the draws halves the distance to the maximum,
    # that is also what all further rounds would gain.
    margin: float


@dataclass(frozen=True)
class Ascent:
    """Rounds of short steps, with twice the draws each time, for as long as they pay."""

    evaluator: Evaluator
    effort: Effort

    def climb(self, here: Slice, winner: Evaluation, streams: Streams) -> Maximum:
        """The maximum of a slice, given the winner of a race in or near it."""
        evaluator, effort = self.evaluator, self.effort
        incumbent = winner.staying()
        rivals: list[Candidate] = []
        starts = evaluator.place(here, [incumbent, evaluator.constrained_fit, *self._pushed(here)])
        for round_ in range(_MOST_ROUNDS):
            stepped = self._round(here, starts, round_, streams[round_]["steps"])
            draws = effort.comparison if round_ else 4 * effort.screening
            candidates = [incumbent, *stepped, *rivals]
            found = evaluator.evaluate(here, candidates, draws, streams[round_]["comparison"])
            best = found[0]
            gain = best.score - next(one.score for one in found if one.candidate is incumbent)
            if gain <= best.quantile.error * math.sqrt(draws / effort.final):
                break  # the final draws could not resolve it
            incumbent, starts = best.candidate, [(best.candidate, best.truth)]
            rivals = [] if round_ else [found[1].candidate]  # so few draws may have misjudged it
        return Maximum(found[:2], gain)

    def _round(
        self, here: Slice, starts: list[tuple[Candidate, Floats]], round_: int, streams: Streams
    ) -> list[Candidate]:
        """Where the steps from each start lead, averaged over all but the first."""
        evaluator, region = self.evaluator, self.evaluator.region
        draws, stride = self.effort.screening * 2**round_, _STRIDE * _SHORTER**round_
        paths = [
            [region.whitened(z) if one.aim.target is None else one.aim.target] for one, z in starts
        ]
        for step in range(_STEPS):
            # Paths that meet go on as one.
            heads = {Candidate.near(path[-1]): path for path in paths}
            found = evaluator.evaluate(here, list(heads), draws, streams[step])
            paths = [heads[one.candidate] for one in found]
            for path, one in zip(paths, found, strict=True):
                gradient = one.gradient * region.sigma
                breadth = np.abs(gradient).sum() / (np.linalg.norm(gradient) or 1.0)
                path.append(path[-1] + stride * breadth * gradient)
        return [Candidate.near(np.mean(path[2:], axis=0)) for path in paths]

    def _pushed(self, here: Slice) -> list[Candidate]:
        """Starts that rest on all the constraints that a hard push along h, or against it, meets.

        Such constraints raise the llr. But an unknown that the data put a few sigma from its bound
        no longer feels it, so no gradient would lead there.
        """
        evaluator, observation = self.evaluator, self.evaluator.region.observation
        free, h, starts = observation.least_squares(), np.atleast_2d(here.h), []
        budget = _PUSH * observation.model.largest_quantile(evaluator.tail)
        for target in (-math.inf, math.inf):
            with suppress(SolverError):  # one proposal among many
                face = free.solver.on_face(free.move(h.sum(axis=0), target, budget).fit.x)
                back = face.fit(free.y).hold(h, h @ here.fit.x)
                starts.append(
                    Candidate.near(evaluator.region.whitened_by_least_squares(back.fit.x))
                )
        return starts
