"""The default calibration: search B for the largest quantile.

For one end, in five stages:

1. Scan inward from a proved outer limit, with few draws, while each mu is clearly rejected.
2. There, `race` candidates from many starts.
3. Go on by short steps, in `ascent`, until more effort gains nothing.
4. Solve for the end: where the observed llr meets the winner's quantile, on fresh draws.
5. If a wall of the constraints stands a little farther out, look there too.

Where counts are so few that the llr comes in steps, `atoms` then finds the outermost step.
A slice of B on one side of the best fit is known here by its observed llr.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..common import Floats
from ..common.monte_carlo import Quantile
from ..problem import Path, Profile, Slice
from ..solvers import BUDGET, RAY
from .ascent import Maximum
from .atoms import Sweep, spacing_in_slice
from .candidates import Candidate, Effort, Evaluation
from .quantile import NOT_NEEDED, End
from .race import ROUNDS, Race
from .sample import CLEAR, Sample
from .scores import toys_behind_score

SIDES = {"low": -1, "high": 1}
# Each slice of the scan has this share of the llr of the one before.
_SCAN_RATIO = 0.5
# The shares by which the llr of a slice may be off, in the scan and in the check for a wall.
_SCAN_SLACK, _WALL_SLACK = 0.1, 0.01
# A race is run again at an llr this many times larger or smaller, or if its winner falls this far.
_NEARBY = 1.4
_FALLEN = 0.75
_RACES = 4
_MOST_SLICES = 20
# In so many slices, the few draws of the search may show that the end lies elsewhere.
_ROUGH_SLICES = 3
_PATIENCE = 2  # rejections in a row, after which the steps inward double
# A wall is where h'x moves this many times more slowly than at the end.
_SLOWER = 8.0
# A full search can find this many times the quantile that the scan's few draws showed.
_OVERLOOKED = 2.0
_GLOBAL_SLICES = 9
_WELL_WITHIN = 0.99  # of its llr, so that an end of B counts as in it


def planned_draws(effort: Effort, tail: float, starts: int, sliced: bool) -> int:
    """About how many draws one functional takes."""
    slices = 2 if sliced else 6 + _GLOBAL_SLICES
    searching = slices * toys_behind_score(tail, effort.screening) * (ROUNDS * starts + 100)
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
    here: Slice
    truth: Floats
    sample: Sample
    maximum: Maximum


@dataclass
class Bracket:
    """The values of the llr between which the end lies."""

    accepted: float = 0.0
    rejected: float = math.inf
    evidence: Calibration | None = None  # for the accepted one
    gaps: tuple[float, ...] = ()  # by which each rejected llr exceeded its critical value

    def narrow(self, llr: float, found: Calibration) -> None:
        if found.critical.value > llr:
            self.accepted, self.evidence = llr, found
        else:
            self.rejected, self.gaps = llr, (*self.gaps, llr - found.critical.value)

    def next_llr(self, critical: float) -> float:
        """The latest critical value, until both sides are known."""
        if self.evidence is None and len(self.gaps) > _PATIENCE:
            # The two run side by side, as for a limit near a bound, so go faster.
            stride = self.gaps[-1] * 2 ** (len(self.gaps) - _PATIENCE)
            return min(critical, max(self.rejected - stride, _SCAN_RATIO * self.rejected))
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


class Search:
    """The search for the end of a path of slices."""

    def __init__(self, path: Path, race: Race) -> None:
        self.path, self.race, self.evaluator, self.ascent = path, race, race.evaluator, race.ascent
        self.model, self.effort, self.streams = race.evaluator.model, race.effort, race.streams
        self.tie, self.ceiling = self.model.tie, self.model.largest_quantile(race.evaluator.tail)

    def end(self, sign: float) -> End:
        """The lower (-1) or upper (+1) end of the sliced interval."""
        outermost = self.path.end(sign, self.ceiling)
        if outermost.status == RAY or outermost.increase <= 2 * self.tie:
            return End(outermost.value, NOT_NEEDED)  # accepted whatever the quantile
        scan = self._scan(sign, outermost.increase)
        winners = self.race.winners(self.path.end(sign, scan.llr, _SCAN_SLACK), scan.candidates)
        found = self._solve_for_end(sign, scan.llr, winners)
        found = self._check_behind_wall(sign, found, scan.largest_quantile)
        if self.model.is_discrete:
            found = self._outermost_atom(sign, found, outermost.increase)
        value = self.path.end(sign, found.critical.value).value
        best, margin = found.maximum
        leaders = [one.staying() for one in best]
        return End(value, found.critical, found.truth, self.evaluator.draws, margin, leaders)

    def _scan(self, sign: float, llr: float) -> Scan:
        """Walk inward until the quantile comes near the llr.

        Far out, the slices force the sparse truths that are hard to find further in.
        """
        candidate, seen = self.evaluator.constrained_fit, []
        for step in range(_MOST_SLICES):
            here, streams = self.path.end(sign, llr, _SCAN_SLACK), self.streams["scan"][step]
            seen += self.evaluator.evaluate(here, [candidate], self.effort.screening, streams)
            candidate = seen[-1].jumping()
            if seen[-1].quantile.value >= _SCAN_RATIO * llr:
                break
            llr *= _SCAN_RATIO
        guess = max(float(np.mean([one.score for one in seen[-3:]])), _SCAN_RATIO * llr)
        candidates = [candidate, *(one.staying() for one in seen[1:4])]
        return Scan(min(llr, guess), max(one.score for one in seen), candidates)

    def _estimate(self, found: Evaluation) -> Quantile:
        return self.evaluator.estimate(found, self.effort.final // 8, self.streams["estimate"])

    def _solve_for_end(
        self, sign: float, raced_at: float, winners: list[Evaluation]
    ) -> Calibration:
        """The llr, near the winners' quantile, that equals the quantile of its own slice."""
        llr, bracket = min(winners[0].score, self.ceiling), Bracket()
        progress = Progress(winners[0], Maximum(winners, 0.0), raced_at, races=1)
        for step in range(_MOST_SLICES):
            here = self.path.end(sign, llr)
            progress = self._follow(here, progress, step)
            if step < _ROUGH_SLICES:
                rough = self._estimate(progress.best)
                if not self._is_the_end(here, rough):
                    llr = rough.value
                    continue
            found = _calibrate(self.race, progress.best, progress.maximum)
            if self._is_the_end(here, found.critical):
                return found
            bracket.narrow(here.increase, found)
            if closed := bracket.closed(self.tie):
                return closed._replace(maximum=progress.maximum)
            llr = bracket.next_llr(found.critical.value)
        # The llr and the quantile run side by side: nothing inside the last rejection is ruled out.
        critical = Quantile(min(bracket.rejected, self.ceiling), found.critical.error)
        return found._replace(critical=critical)

    def _follow(self, here: Slice, known: Progress, step: int) -> Progress:
        """The best truth of a new slice, which must get as good a search as the first."""
        may_race = known.races < _RACES
        is_near = 1 / _NEARBY < (here.increase + 0.1) / (known.raced_at + 0.1) < _NEARBY
        if may_race and not is_near:
            return self._ascend(here, self._race_again(here, known), step)
        if not step:
            return self._ascend(here, known, step)
        best = self.race.choose(here, known.maximum.best)
        has_fallen = best.score < _FALLEN * known.best.score and best.quantile.value < here.increase
        if may_race and has_fallen:
            return self._ascend(here, self._race_again(here, known), step)
        return known._replace(best=best)

    def _race_again(self, here: Slice, known: Progress) -> Progress:
        winners = self.race.winners(here, [one.staying() for one in known.maximum.best])
        return known._replace(best=winners[0], raced_at=here.increase, races=known.races + 1)

    def _ascend(self, here: Slice, known: Progress, step: int) -> Progress:
        maximum = self.ascent.climb(here, known.best, self.streams["ascent"][step])
        return known._replace(best=maximum.best[0], maximum=maximum)

    def _is_the_end(self, here: Slice, quantile: Quantile) -> bool:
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
        best = self.ascent.climb(behind, found.maximum.best[0], self.streams["wall"]).best
        if max(best[0].score, self._estimate(best[0]).value) <= llr + CLEAR * error:
            return found
        farther = self._solve_for_end(sign, behind.increase, best)
        return max(found, farther, key=lambda one: one.critical.value)

    def _behind_wall(self, sign: float, llr: float, farthest: float) -> Slice | None:
        """The first slice behind a wall that stands between two values of the llr."""

        def with_pace(at: float) -> tuple[Slice, float]:
            """The pace of h'x is the same everywhere if the llr is quadratic."""
            before, here = (self.path.end(sign, share * at, _WALL_SLACK) for share in (0.9, 1.0))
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
        draws, streams = self.effort.final, self.streams["fresh"]
        if not (gap := spacing_in_slice(evaluator, found.here, found.sample, draws, streams)):
            return found
        candidates = [evaluator.constrained_fit, *(one.staying() for one in best)]
        sweep = Sweep(evaluator, self.path, sign, candidates, margin, draws, streams)
        critical, truth = sweep.outermost(found.critical.value, gap, limit, found.truth)
        return found._replace(critical=critical, truth=truth)


def _calibrate(race: Race, best: Evaluation, maximum: Maximum) -> Calibration:
    """A critical value, from draws that played no part in choosing the truth."""
    sample = race.evaluator.sample(best.here, best.truth, race.effort.final, race.streams["fresh"])
    value, error = sample.quantile()
    return Calibration(
        Quantile(value + maximum.margin, error), best.here, best.truth, sample, maximum
    )


def largest_quantile(
    profile: Profile, race: Race, least: float = -math.inf, most: float = math.inf
) -> End:
    """That over the slices of B in a range of mu, as an end without a value."""

    def best_in(here: Slice, known: list[Evaluation]) -> tuple[Evaluation, Maximum]:
        return race.finish(here, race.winners(here, [one.staying() for one in known])[0])

    def meets_b(here: Slice) -> bool:
        """B can have gaps, if the model is nonlinear."""
        region, llr = race.evaluator.region, _WELL_WITHIN * here.llr
        return race.evaluator.model.is_linear or region.meets(here.h, here.fit.x, llr)

    grid = [profile.at(mu) for mu in np.unique(np.clip(_grid(profile, race), least, most))]
    found = [best_in(here, []) for here in [*filter(meets_b, grid)] or grid]
    for _ in range(2):  # look between the best slice and its neighbours
        found.sort(key=lambda entry: entry[0].here.value)
        i = max(range(len(found)), key=lambda i: found[i][0].score)
        best, mu = found[i][0], found[i][0].here.value
        neighbours = [one.here.value for one, _ in found[max(i - 1, 0) : i + 2]]
        between = (profile.at((mu + other) / 2) for other in neighbours if other != mu)
        found += [best_in(here, [best]) for here in between if meets_b(here)]
    best, maximum = max(found, key=lambda entry: entry[0].score)
    critical = _calibrate(race, best, maximum).critical
    return End(math.nan, critical, best.truth, race.evaluator.draws, maximum.margin)


def _grid(profile: Profile, race: Race) -> Floats:
    """Values of mu that span B."""
    low, high = profile.extent(race.evaluator.region)
    if np.isfinite(high - low):
        return np.unique(np.linspace(low, high, _GLOBAL_SLICES))
    # In the solver's units, one is about one standard deviation.
    centre = np.nan_to_num(profile.value(profile.observation.fit.x))
    farthest = 1000.0 * (1 + abs(centre))
    steps = np.append(0.0, np.geomspace(1.0, farthest, _GLOBAL_SLICES // 2 + 1))
    return np.unique(np.clip(centre + np.append(-steps, steps), low, high))
