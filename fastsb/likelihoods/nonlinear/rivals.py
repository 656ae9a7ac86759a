"""The two fits behind the llr of many data sets, with further starts where other optima matter.

A free fit that misses its best optimum makes the llr too small, and toys must not search less than
the data do. So a few data sets are first fitted from the usual starts. If that finds no other
optimum, one start serves. If other optima come near, the few starts that reach them are added. If
one is ever better, every data set gets all the starts that it would get alone.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...common import Floats, Ints, Pool, spans
from ...kernels.active_set.exits import DONE, FAILED
from ...solvers.nonlinear import Accuracy, Optima
from .fits import DISTINCT, SAME_DEVIANCE, Fitter, is_rugged

_SCOUTING = Accuracy(1e-4, 40)
_PILOT, _PILOT_IF_DEAR = 24, 2
# Another optimum that is this near in deviance may be the best one for other noise.
_WITHIN_REACH = 8.0
_FEW_STARTS = 4


def pilot_size(fitter: Fitter) -> int:
    return _PILOT_IF_DEAR if fitter.is_dear else _PILOT


class Rivals(NamedTuple):
    starts: Floats | None  # (S, p), or None for all of each data set's own

    def for_each(self, fitter: Fitter, data: Floats) -> Floats:
        """(S, N, p) or (S, 1, p)."""
        return (
            fitter.starts_for(data).swapaxes(0, 1) if self.starts is None else self.starts[:, None]
        )


@dataclass(frozen=True)
class Pair:
    """The constrained fit from one start, and the free one that goes on from it."""

    fitter: Fitter
    start: Floats
    h: Floats
    accuracy: Accuracy
    pool: Pool

    def fit(self, data: Floats, targets: Floats) -> list[Optima]:
        given = data, self.start[None, : self.fitter.p], self.h, targets, self.accuracy, self.pool
        return self.fitter.solver.fit(self.fitter.surface, *given, release=True)

    def rivals(
        self, pilot: Floats, known: Optima, candidates: Floats, targets: Floats | None = None
    ) -> Rivals:
        """Those of the `known` optima of a pilot: of free ones, or with `targets` constrained."""
        count = len(candidates)
        data, starts = np.repeat(pilot, count, axis=0), np.tile(candidates, (len(pilot), 1))
        targets = None if targets is None else np.repeat(targets, count, axis=0)
        found = self.fitter.fit(data, starts, self.pool, self.h, targets, _SCOUTING)
        with np.errstate(invalid="ignore"):
            excess = found.deviance.reshape(-1, count) - known.deviance[:, None]
        is_rough = any(is_rugged(found.only(span)) for span in spans(len(data), count))
        everything = Rivals(self.fitter.candidates if is_rough else None)
        if np.any(found.is_met.reshape(-1, count) & (excess < -DISTINCT)):
            return everything
        is_rival = (found.status == DONE).reshape(-1, count) & (excess > DISTINCT)
        excess = np.where(is_rival & (excess < _WITHIN_REACH), excess, np.inf)
        reaches = (excess < np.inf) & (excess <= excess.min(axis=1, keepdims=True) + DISTINCT)
        chosen = []
        while reaches.any():
            chosen.append(np.argmax(reaches.sum(axis=0)))
            reaches = reaches[~reaches[:, chosen[-1]]]
        return Rivals(candidates[chosen]) if len(chosen) <= _FEW_STARTS else everything

    def fit_with(self, rivals: Rivals, data: Floats, targets: Floats) -> list[Optima]:
        """Where a rival's free fit is better, the constrained fit starts there too."""
        held, free = self.fit(data, targets)
        if len(moved := self.improve(free, rivals, data)):
            own = targets if len(targets) == 1 else targets[moved]
            given = data[moved], free.z[moved], self.pool, self.h, own, self.accuracy
            _keep_better(held, self.fitter.fit(*given), moved)
        return [held, free]

    def improve(
        self, known: Optima, rivals: Rivals, data: Floats, targets: Floats | None = None
    ) -> Ints:
        """Overwrite optima with any better ones from further starts, and say which."""
        fit, best = self.fitter.fit, known.only(everyone := np.arange(len(data)))
        for starts in rivals.for_each(self.fitter, data):
            _keep_better(best, fit(data, starts, self.pool, self.h, targets, _SCOUTING), everyone)
        ahead = np.flatnonzero(best.deviance < known.deviance - SAME_DEVIANCE)
        if len(ahead):
            own = None if targets is None else targets[ahead]
            _keep_better(
                known, fit(data[ahead], best.z[ahead], self.pool, self.h, own, self.accuracy), ahead
            )
        return ahead


def _keep_better(known: Optima, found: Optima, places: Ints) -> None:
    """Overwrite known optima with those that are better. An unfinished fit stays a failure."""
    is_better = (found.deviance < known.deviance[places]) | ~known.is_met[places]
    is_better &= found.is_met & ((found.status == DONE) | (found.status == FAILED))
    for old, new in zip(known, found, strict=True):
        old[places[is_better]] = new[is_better]
