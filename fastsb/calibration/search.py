"""The default calibration: search B for the largest quantile.

For one end, in five stages:

1. Scan inward from a proved outer limit, with few draws, while each mu is clearly rejected.
2. There, race climbers from many starts, dropping the worse half as the draws double.
3. Go on by short steps, in `ascent`, until more effort gains nothing.
4. Find where the observed llr meets the winner's quantile, on fresh draws.
5. If a wall of the constraints stands a little farther out, look there too.

Where counts are so few that the llr comes in steps, `atoms` then finds the outermost step.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..common.arrays import Floats
from ..common.monte_carlo import Quantile
from ..common.streams import Streams
from ..kernels.active_set.tableau import BUDGET, RAY
from ..likelihoods.base import BergerBoosSet, Optimum
from ..solvers.least_squares import Move
from .ascent import Ascent, Summit
from .atoms import Sweep, atom_spacing
from .climbing import Climber, Effort, Explorer, Visit
from .quantile import NOT_NEEDED, End

STARTS = 10
# Monte Carlo standard deviations that make a verdict clear.
_CLEAR = 3.0
# Each station of the scan has this share of the llr of the one before.
_SCAN_RATIO = 0.5
# A race goes on beyond its rounds for as long as a step gains this factor.
_ROUNDS, _MOST_ROUNDS, _GAIN = 4, 12, 1.01
# A race is run again at an llr this many times larger or smaller, or if its leaders fall this far.
_NEARBY = 1.4
_FALLEN = 0.75
_RACES = 4
_STATIONS = 20
# A wall is where h'x moves this many times more slowly than at the end.
_SLOWER = 8.0
# A full search can find this many times the quantile that the scan's few draws showed.
_OVERLOOKED = 2.0
_GLOBAL_SLICES = 9


def planned_draws(effort: Effort, starts: int, sliced: bool) -> int:
    """About how many draws one functional takes."""
    slices = 2 if sliced else 6 + _GLOBAL_SLICES
    return slices * effort.glance * (_ROUNDS * starts + 90) + 3 * effort.final


class Located(NamedTuple):
    """A critical value, the truth that says so, and the climb that found that."""

    critical: Quantile
    truth: Floats
    summit: Summit


class Search:
    """The search for one functional, on one side or over all of B."""

    def __init__(
        self,
        region: BergerBoosSet,
        h: Floats,
        tail: float,
        effort: Effort,
        headings: Floats,
        streams: Streams,
    ) -> None:
        self.region, self.observation, self.h, self.effort = region, region.observation, h, effort
        self.explorer = Explorer(region, h, tail)
        self.ascent, self.fit_itself = Ascent(self.explorer, effort), self.explorer.fit_itself
        self.starts = [Climber(heading) for heading in headings]
        self.tie = self.observation.model.tie
        self.ceiling = self.observation.model.largest_quantile(tail)
        self.scanning, self.racing, self.choosing, self.fresh = (streams[i] for i in range(4))
        self.climbing = streams[4]

    def end(self, sign: float) -> End:
        """The lower (-1) or upper (+1) end of the sliced interval."""
        outermost = self.observation.endpoint(self.h, sign, self.ceiling)
        if outermost.status == RAY or outermost.rise <= 2 * self.tie:
            return End(outermost.value, NOT_NEEDED)  # accepted whatever the quantile
        rise, scanned, scouts = self._scan(sign, outermost.rise)
        leaders = self._race(self.observation.endpoint(self.h, sign, rise).fit, scouts)
        found = self._locate(sign, rise, leaders)
        critical, truth, summit = self._look_beyond(sign, found, scanned)
        if self.observation.model.is_discrete and (gap := atom_spacing(self.explorer)):
            climbers = [self.fit_itself, *(visit.stay() for visit in summit.leaders)]
            sweep = Sweep(
                self.explorer, sign, climbers, summit.margin, self.effort.final, self.fresh
            )
            critical, truth = sweep.outermost(critical.value, gap, outermost.rise, truth)
        value = self.observation.endpoint(self.h, sign, critical.value).value
        return End(value, critical, truth, self.explorer.draws, summit.margin)

    def maximum(self, least: float = -math.inf, most: float = math.inf) -> End:
        """The largest quantile over the slices of B in a range of mu, as an end without a value."""

        def best_at(mu: float, known: list[Visit]) -> tuple[Visit, float, float]:
            fit = self.observation.fit.move(self.h, mu).fit
            leaders = self._race(fit, [visit.stay() for visit in known])
            leaders, margin = self.ascent.climb(fit, leaders[0], self.climbing)
            return self._choose(fit, leaders), mu, margin

        grid = np.unique(np.clip(self._slices(), least, most))
        found = [best_at(mu, []) for mu in grid]
        for _ in range(2):  # look between the best slice and its neighbours
            found.sort(key=lambda entry: entry[1])
            i = max(range(len(found)), key=lambda i: found[i][0].score)
            best, mu, _ = found[i]
            neighbours = [other for _, other, _ in found[max(i - 1, 0) : i + 2] if other != mu]
            found += [best_at((mu + other) / 2, [best]) for other in neighbours]
        best, _, margin = max(found, key=lambda entry: entry[0].score)
        critical = self._measure(best.truth, margin)
        return End(math.nan, critical, best.truth, self.explorer.draws, margin)

    def _scan(self, sign: float, rise: float) -> tuple[float, float, list[Climber]]:
        """Walk inward until the quantile comes near the llr.

        Returns a guess at the end's llr, the largest quantile seen, and climbers that have learnt
        from the way. Far out, the slices force the sparse truths that are hard to find further in.
        """
        scout, visits = self.fit_itself, []
        for station in range(_STATIONS):
            fit = self.observation.endpoint(self.h, sign, rise).fit
            visits += self.explorer.visit(fit, [scout], self.effort.glance, self.scanning[station])
            scout = visits[-1].next()
            if visits[-1].quantile.value >= _SCAN_RATIO * rise:
                break
            rise *= _SCAN_RATIO
        guess = max(float(np.mean([visit.score for visit in visits[-3:]])), _SCAN_RATIO * rise)
        scouts = [scout, *(visit.stay() for visit in visits[1:4])]
        return min(rise, guess), max(visit.score for visit in visits), scouts

    def _race(self, fit: Optimum, known: list[Climber]) -> list[Visit]:
        """The last visits of the climbers that get highest in one slice."""
        climbers, draws = [*known, self.fit_itself, *self.starts], self.effort.glance
        holder = None
        for round_ in range(_MOST_ROUNDS):
            visits = self.explorer.visit(fit, climbers, draws, self.racing[round_])
            if round_:  # a start's own quantile says little of where it leads
                held = next((visit.score for visit in visits if visit.climber is holder), np.inf)
                visits = visits[: max((len(visits) - 1) // 2, 2)]
                if round_ + 1 < _ROUNDS:
                    draws *= 2
                elif visits[0].score <= _GAIN * held:
                    break
            holder = visits[0].stay()  # a step can fall, so the best point stays in the race
            climbers = [holder, *(visit.next() for visit in visits)]
        return visits

    def _choose(self, fit: Optimum, leaders: list[Visit]) -> Visit:
        """The best truth of a slice, among the leaders and the constrained fit."""
        climbers = [self.fit_itself, *(visit.stay() for visit in leaders)]
        return self.explorer.visit(fit, climbers, self.effort.compare, self.choosing)[0]

    def _measure(self, truth: Floats, margin: float) -> Quantile:
        """A critical value, from draws that played no part in choosing the truth."""
        value, error = self.explorer.measure(truth, self.effort.final, self.fresh)
        return Quantile(value + margin, error)

    def _locate(self, sign: float, raced_at: float, leaders: list[Visit]) -> Located:
        """The llr, near the leaders' quantile, that equals the quantile of its own slice."""
        rise = min(leaders[0].score, self.ceiling)
        accepted, rejected, promise, races = 0.0, math.inf, leaders[0].score, 1
        evidence: tuple[Quantile, Floats] | None = None
        summit = Summit(leaders, 0.0)
        for station in range(_STATIONS):
            here = self.observation.endpoint(self.h, sign, rise)
            rise, at_wall = here.rise, here.status != BUDGET
            # Before this slice is rejected, it must have had as good a search as the first.
            far = not 1 / _NEARBY < (rise + 0.1) / (raced_at + 0.1) < _NEARBY
            race_again = far and races < _RACES
            if station and not race_again:
                best = self._choose(here.fit, summit.leaders)
                fallen = best.score < _FALLEN * promise and best.quantile.value < rise
                race_again = fallen and races < _RACES
            if race_again:
                leaders = self._race(here.fit, [one.stay() for one in summit.leaders])
                raced_at, races = rise, races + 1
            if race_again or not station:
                summit = self.ascent.climb(here.fit, leaders[0], self.climbing[station])
                best = summit.leaders[0]
            promise = best.score
            # Spend no fresh draws where these few already show that the end lies elsewhere.
            if station < 3 and not self._settles(best.quantile, rise, at_wall):
                rise = best.quantile.value
                continue
            critical = self._measure(best.truth, summit.margin)
            if self._settles(critical, rise, at_wall):
                return Located(critical, best.truth, summit)
            if critical.value > rise:
                accepted, evidence = rise, (critical, best.truth)
            else:
                rejected = rise
            if evidence and rejected - accepted <= evidence[0].error + self.tie:
                # The quantile drops here, where its truth leaves B. Keep the doubtful stretch.
                return Located(Quantile(rejected, evidence[0].error), evidence[1], summit)
            rise = (
                critical.value
                if not evidence or rejected == math.inf
                else (accepted + rejected) / 2
            )
        # The llr and the quantile run side by side: nothing inside the last rejection is ruled out.
        return Located(Quantile(min(rejected, self.ceiling), critical.error), best.truth, summit)

    def _look_beyond(self, sign: float, found: Located, scanned: float) -> Located:
        """Near a wall the quantile can rise faster than the llr, and accept mu a second time.

        `scanned` is the largest quantile that the scan saw.
        """
        rise, error = found.critical
        if (wall := self._wall(sign, rise, max(rise, _OVERLOOKED * scanned))) is None:
            return found
        streams = self.climbing[_STATIONS]
        leaders = self.ascent.climb(wall.fit, found.summit.leaders[0], streams).leaders
        if leaders[0].score <= rise + _CLEAR * error:
            return found
        return max(found, self._locate(sign, wall.rise, leaders), key=lambda x: x.critical.value)

    def _wall(self, sign: float, rise: float, farthest: float) -> Move[Any] | None:
        """The first station behind a wall that stands between two values of the llr."""

        def station(at: float) -> tuple[Move[Any], float]:
            """With the pace of h'x, which is the same everywhere if the llr is quadratic."""
            before, here = (self.observation.endpoint(self.h, sign, x * at) for x in (0.9, 1.0))
            return here, abs(here.value - before.value) / math.sqrt(at)

        rise = max(rise, self.tie)
        end, pace = station(rise)
        while end.status == BUDGET and rise <= farthest:
            rise /= _SCAN_RATIO
            here, slower = station(rise)
            if _SLOWER * slower < pace:
                return here
        return None

    def _slices(self) -> Floats:
        """Values of mu that span B."""
        low, high = self.region.extent(self.h[None])[:, 0]
        if np.isfinite(high - low):
            return np.unique(np.linspace(low, high, _GLOBAL_SLICES))
        # In the solver's units, one is about one standard deviation.
        centre = float(self.h @ self.observation.fit.x)
        steps = np.append(
            0.0, np.geomspace(1.0, 1000.0 * (1 + abs(centre)), _GLOBAL_SLICES // 2 + 1)
        )
        return np.unique(np.clip(centre + np.append(-steps, steps), low, high))

    def _settles(self, quantile: Quantile, rise: float, at_wall: bool) -> bool:
        """Whether the end lies at this llr, as far as the draws can tell."""
        if at_wall and quantile.value >= rise:
            return True
        return abs(quantile.value - rise) <= _CLEAR * quantile.error + 2 * self.tie
