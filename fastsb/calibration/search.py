"""The default calibration: search B for the largest quantile.

For one end, in five stages:

1. Scan inward from a proved outer limit, with few draws, while each mu is clearly rejected.
2. There, race candidates from many starts, dropping the worse half as the draws double.
3. Go on by short steps, in `ascent`, until more effort gains nothing.
4. Solve for the end: where the observed llr meets the winner's quantile, on fresh draws.
5. If a wall of the constraints stands a little farther out, look there too.

Where counts are so few that the llr comes in steps, `atoms` then finds the outermost step.
A slice of B on one side of the best fit is known here by its observed llr.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..common import Floats, Streams
from ..common.monte_carlo import Quantile
from ..likelihoods import Aim, BergerBoosSet, Optimum
from ..solvers import BUDGET, RAY, Move
from .ascent import Ascent, Maximum
from .atoms import Sweep, atom_spacing
from .candidates import Candidate, Effort, Evaluation, Evaluator
from .quantile import NOT_NEEDED, End
from .sample import CLEAR, Sample, with_rough_toys
from .scores import toys_behind_score
from .toys import Toys

SIDES = {"low": -1, "high": 1}
STARTS = 10
# Each slice of the scan has this share of the llr of the one before.
_SCAN_RATIO = 0.5
# The shares by which the llr of a slice may be off, in the scan and in the check for a wall.
_SCAN_SLACK, _WALL_SLACK = 0.1, 0.01
# A race goes on beyond its rounds for as long as a jump gains this factor.
_ROUNDS, _MOST_ROUNDS, _GAIN = 4, 12, 1.01
# A race is run again at an llr this many times larger or smaller, or if its winner falls this far.
_NEARBY = 1.4
_FALLEN = 0.75
_RACES = 4
_MOST_SLICES = 20
# In so many slices, the few draws of the search may show that the end lies elsewhere.
_ROUGH_SLICES = 3
# A wall is where h'x moves this many times more slowly than at the end.
_SLOWER = 8.0
# A full search can find this many times the quantile that the scan's few draws showed.
_OVERLOOKED = 2.0
_GLOBAL_SLICES = 9


def planned_draws(effort: Effort, tail: float, starts: int, sliced: bool) -> int:
    """About how many draws one functional takes."""
    slices = 2 if sliced else 6 + _GLOBAL_SLICES
    searching = slices * toys_behind_score(tail, effort.screening) * (_ROUNDS * starts + 100)
    return searching + 2 * effort.final


class Scan(NamedTuple):
    llr: float  # a guess at the end's
    largest_quantile: float
    candidates: list[Candidate]  # that have learnt from the way


class Progress(NamedTuple):
    """What the search carries from one slice to the next."""

    best: Evaluation  # in the latest slice
    maximum: Maximum  # of the latest ascent
    raced_at: float  # the llr of the latest race
    races: int


class Calibration(NamedTuple):
    """A critical value, with the truth that says so, its fresh draws, and the ascent to it."""

    critical: Quantile
    truth: Floats
    sample: Sample
    maximum: Maximum


@dataclass
class Bracket:
    """The values of the llr between which the end lies."""

    accepted: float = 0.0
    rejected: float = math.inf
    evidence: Calibration | None = None  # for the accepted one

    def narrow(self, llr: float, found: Calibration) -> None:
        if found.critical.value > llr:
            self.accepted, self.evidence = llr, found
        else:
            self.rejected = llr

    def next_llr(self, critical: float) -> float:
        """The latest critical value, until both sides are known."""
        if self.evidence is None or self.rejected == math.inf:
            return critical
        return (self.accepted + self.rejected) / 2

    def closed(self, tie: float) -> Calibration | None:
        """If the quantile drops here, as where its truth leaves B, keep the doubtful stretch."""
        if (evidence := self.evidence) is None:
            return None
        if self.rejected - self.accepted > evidence.critical.error + tie:
            return None
        return evidence._replace(critical=Quantile(self.rejected, evidence.critical.error))


def run_search(
    job: Callable[["Search"], End],
    region: BergerBoosSet,
    h: Floats,
    tail: float,
    effort: Effort,
    directions: Floats,
    streams: Streams,
) -> End:
    """Do a job with the search for one functional."""

    def search(toys: Toys) -> End:
        return job(Search(Evaluator(region, toys, tail), effort, directions, streams))

    return with_rough_toys(search, region.observation.model, h, tail, region.observation.pool)


class Search:
    """The search for one functional, on one side or over all of B."""

    def __init__(
        self, evaluator: Evaluator, effort: Effort, directions: Floats, streams: Streams
    ) -> None:
        self.region, self.observation = evaluator.region, evaluator.region.observation
        self.evaluator, self.h, self.effort, self.streams = evaluator, evaluator.h, effort, streams
        self.ascent = Ascent(self.evaluator, effort)
        self.starts = [Candidate(Aim(direction)) for direction in directions]
        self.tie = self.observation.model.tie
        self.ceiling = self.observation.model.largest_quantile(evaluator.tail)

    def end(self, sign: float) -> End:
        """The lower (-1) or upper (+1) end of the sliced interval."""
        outermost = self._slice(sign, self.ceiling)
        if outermost.status == RAY or outermost.increase <= 2 * self.tie:
            return End(outermost.value, NOT_NEEDED)  # accepted whatever the quantile
        scan = self._scan(sign, outermost.increase)
        winners = self._race(self._slice(sign, scan.llr, _SCAN_SLACK).fit, scan.candidates)
        found = self._solve_for_end(sign, scan.llr, winners)
        found = self._check_behind_wall(sign, found, scan.largest_quantile)
        if self.observation.model.is_discrete:
            found = self._outermost_atom(sign, found, outermost.increase)
        value = self._slice(sign, found.critical.value).value
        return End(value, found.critical, found.truth, self.evaluator.draws, found.maximum.margin)

    def maximum(self, least: float = -math.inf, most: float = math.inf) -> End:
        """The largest quantile over the slices of B in a range of mu, as an end without a value."""

        def best_at(mu: float, known: list[Evaluation]) -> tuple[Evaluation, float, Maximum]:
            fit = self.observation.fit.move(self.h, mu).fit
            winners = self._race(fit, [one.staying() for one in known])
            maximum = self.ascent.climb(fit, winners[0], self.streams["ascent"])
            return self._choose(fit, maximum.best), mu, maximum

        found = [best_at(mu, []) for mu in np.unique(np.clip(self._grid(), least, most))]
        for _ in range(2):  # look between the best slice and its neighbours
            found.sort(key=lambda entry: entry[1])
            i = max(range(len(found)), key=lambda i: found[i][0].score)
            best, mu, _ = found[i]
            neighbours = [other for _, other, _ in found[max(i - 1, 0) : i + 2] if other != mu]
            found += [best_at((mu + other) / 2, [best]) for other in neighbours]
        best, _, maximum = max(found, key=lambda entry: entry[0].score)
        critical = self._calibrate(best.truth, maximum).critical
        return End(math.nan, critical, best.truth, self.evaluator.draws, maximum.margin)

    def _slice(self, sign: float, llr: float, slack: float = 0.0) -> Move[Any]:
        return self.observation.endpoint(self.h, sign, llr, slack)

    def _scan(self, sign: float, llr: float) -> Scan:
        """Walk inward until the quantile comes near the llr.

        Far out, the slices force the sparse truths that are hard to find further in.
        """
        candidate, seen = self.evaluator.constrained_fit, []
        for step in range(_MOST_SLICES):
            fit, streams = self._slice(sign, llr, _SCAN_SLACK).fit, self.streams["scan"][step]
            seen += self.evaluator.evaluate(fit, [candidate], self.effort.screening, streams)
            candidate = seen[-1].jumping()
            if seen[-1].quantile.value >= _SCAN_RATIO * llr:
                break
            llr *= _SCAN_RATIO
        guess = max(float(np.mean([one.score for one in seen[-3:]])), _SCAN_RATIO * llr)
        candidates = [candidate, *(one.staying() for one in seen[1:4])]
        return Scan(min(llr, guess), max(one.score for one in seen), candidates)

    def _race(self, fit: Optimum, known: list[Candidate]) -> list[Evaluation]:
        """The last evaluations of the candidates that get highest in one slice."""
        candidates = [*known, self.evaluator.constrained_fit, *self.starts]
        draws, incumbent = self.effort.screening, None
        for round_ in range(_MOST_ROUNDS):
            found = self.evaluator.evaluate(fit, candidates, draws, self.streams["race"][round_])
            if round_:  # a start's own quantile says little of where it leads
                held = next((one.score for one in found if one.candidate is incumbent), np.inf)
                found = found[: max((len(found) - 1) // 2, 2)]
                if round_ + 1 < _ROUNDS:
                    draws *= 2
                elif found[0].score <= _GAIN * held:
                    break
            incumbent = found[0].staying()  # a jump can fall, so the best truth stays in the race
            candidates = [incumbent, *(one.jumping() for one in found)]
        return found

    def _choose(self, fit: Optimum, known: list[Evaluation]) -> Evaluation:
        """The best truth of a slice, among the known ones and the constrained fit."""
        candidates = [self.evaluator.constrained_fit, *(one.staying() for one in known)]
        draws, streams = self.effort.comparison, self.streams["choice"]
        return self.evaluator.evaluate(fit, candidates, draws, streams)[0]

    def _estimate(self, found: Evaluation) -> Quantile:
        return self.evaluator.estimate(found, self.effort.final // 8, self.streams["estimate"])

    def _calibrate(self, truth: Floats, maximum: Maximum) -> Calibration:
        """A critical value, from draws that played no part in choosing the truth."""
        sample = self.evaluator.sample(truth, self.effort.final, self.streams["fresh"])
        value, error = sample.quantile()
        return Calibration(Quantile(value + maximum.margin, error), truth, sample, maximum)

    def _solve_for_end(
        self, sign: float, raced_at: float, winners: list[Evaluation]
    ) -> Calibration:
        """The llr, near the winners' quantile, that equals the quantile of its own slice."""
        llr, bracket = min(winners[0].score, self.ceiling), Bracket()
        progress = Progress(winners[0], Maximum(winners, 0.0), raced_at, races=1)
        for step in range(_MOST_SLICES):
            here = self._slice(sign, llr)
            progress = self._follow(here, progress, step)
            if step < _ROUGH_SLICES:
                rough = self._estimate(progress.best)
                if not self._is_the_end(here, rough):
                    llr = rough.value
                    continue
            found = self._calibrate(progress.best.truth, progress.maximum)
            if self._is_the_end(here, found.critical):
                return found
            bracket.narrow(here.increase, found)
            if closed := bracket.closed(self.tie):
                return closed._replace(maximum=progress.maximum)
            llr = bracket.next_llr(found.critical.value)
        # The llr and the quantile run side by side: nothing inside the last rejection is ruled out.
        critical = Quantile(min(bracket.rejected, self.ceiling), found.critical.error)
        return found._replace(critical=critical)

    def _follow(self, here: Move[Any], known: Progress, step: int) -> Progress:
        """The best truth of a new slice, which must get as good a search as the first."""
        may_race = known.races < _RACES
        is_near = 1 / _NEARBY < (here.increase + 0.1) / (known.raced_at + 0.1) < _NEARBY
        if may_race and not is_near:
            return self._ascend(here, self._race_again(here, known), step)
        if not step:
            return self._ascend(here, known, step)
        best = self._choose(here.fit, known.maximum.best)
        has_fallen = best.score < _FALLEN * known.best.score and best.quantile.value < here.increase
        if may_race and has_fallen:
            return self._ascend(here, self._race_again(here, known), step)
        return known._replace(best=best)

    def _race_again(self, here: Move[Any], known: Progress) -> Progress:
        winners = self._race(here.fit, [one.staying() for one in known.maximum.best])
        return known._replace(best=winners[0], raced_at=here.increase, races=known.races + 1)

    def _ascend(self, here: Move[Any], known: Progress, step: int) -> Progress:
        maximum = self.ascent.climb(here.fit, known.best, self.streams["ascent"][step])
        return known._replace(best=maximum.best[0], maximum=maximum)

    def _is_the_end(self, here: Move[Any], quantile: Quantile) -> bool:
        """Whether the end lies in this slice, as far as the draws can tell."""
        if here.status != BUDGET and quantile.value >= here.increase:  # X goes no farther
            return True
        return abs(quantile.value - here.increase) <= CLEAR * quantile.error + 2 * self.tie

    def _check_behind_wall(self, sign: float, found: Calibration, scanned: float) -> Calibration:
        """Near a wall the quantile can grow faster than the llr, and accept mu a second time.

        `scanned` is the largest quantile that the scan saw.
        """
        llr, error = found.critical
        if (behind := self._behind_wall(sign, llr, max(llr, _OVERLOOKED * scanned))) is None:
            return found
        best = self.ascent.climb(behind.fit, found.maximum.best[0], self.streams["wall"]).best
        if max(best[0].score, self._estimate(best[0]).value) <= llr + CLEAR * error:
            return found
        farther = self._solve_for_end(sign, behind.increase, best)
        return max(found, farther, key=lambda one: one.critical.value)

    def _behind_wall(self, sign: float, llr: float, farthest: float) -> Move[Any] | None:
        """The first slice behind a wall that stands between two values of the llr."""

        def with_pace(at: float) -> tuple[Move[Any], float]:
            """The pace of h'x is the same everywhere if the llr is quadratic."""
            before, here = (self._slice(sign, share * at, _WALL_SLACK) for share in (0.9, 1.0))
            return here, abs(here.value - before.value) / math.sqrt(at)

        llr = max(llr, self.tie)
        end, pace = with_pace(llr)
        while end.status == BUDGET and llr <= farthest:
            llr /= _SCAN_RATIO
            here, slower = with_pace(llr)
            if _SLOWER * slower < pace:
                return here
        return None

    def _outermost_atom(self, sign: float, found: Calibration, limit: float) -> Calibration:
        """The last accepted step of the llr up to `limit`, if it comes in steps."""
        evaluator, (best, margin) = self.evaluator, found.maximum
        (observed,) = self.observation.llr(self.h, np.array([self.h @ found.truth]))
        if not (gap := atom_spacing(found.sample, observed, self.tie)):
            return found
        candidates = [evaluator.constrained_fit, *(one.staying() for one in best)]
        sweep = Sweep(evaluator, sign, candidates, margin, self.effort.final, self.streams["fresh"])
        critical, truth = sweep.outermost(found.critical.value, gap, limit, found.truth)
        return found._replace(critical=critical, truth=truth)

    def _grid(self) -> Floats:
        """Values of mu that span B."""
        low, high = self.region.extent(self.h[None])[:, 0]
        if np.isfinite(high - low):
            return np.unique(np.linspace(low, high, _GLOBAL_SLICES))
        # In the solver's units, one is about one standard deviation.
        centre = float(self.h @ self.observation.fit.x)
        farthest = 1000.0 * (1 + abs(centre))
        steps = np.append(0.0, np.geomspace(1.0, farthest, _GLOBAL_SLICES // 2 + 1))
        return np.unique(np.clip(centre + np.append(-steps, steps), low, high))
