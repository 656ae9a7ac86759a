"""Following one branch of constrained fits out to where its deviance meets a goal."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from ...kernels.active_set.exits import BUDGET, DONE, FAILED, WALL

_STEPS, _FAILURES = 300, 12
_GROWTH = 4.0
_NEARER = 0.8  # of its miss, which a step must come within for Newton's method to go on
# A value this many times its reach out stands for an infinite one, once the steps gain
# ever less, and at most this share of the llr.
_FARTHEST, _FLAT = 1e7, 1e-3
_RESOLUTION = 1e-9


class Point(NamedTuple):
    """A constrained fit. Its status is WALL if it fell short of the value that was asked for."""

    value: float
    deviance: float
    slope: float  # of the deviance in the value
    status: int
    fit: Any


class Branch(NamedTuple):
    refit: Callable[[Point, float], Point]  # from a known fit, at another value
    least: float  # the deviance of the best fit
    goal: float
    tolerance: float

    def end(self, start: Point, sign: float, stride: float, reach: float) -> Point:
        """By Newton's method on the root of the llr, within a bracket.

        The first step is `stride`, and `reach` is a large change of the value. The status is
        BUDGET; or WALL if the goal is never met, and then the value may be infinite; or FAILED.
        """
        inside, outside, failures = start, sign * math.inf, 0
        value, missed, rise = start.value + sign * stride, math.inf, 0.0
        for _ in range(_STEPS):
            trial = self.refit(inside, value)
            if trial.status == FAILED:
                if (failures := failures + 1) > _FAILURES:
                    return trial
                value = (inside.value + value) / 2
                continue
            gained, gone = sign * (trial.value - inside.value), abs(inside.value - start.value)
            resolution = _RESOLUTION * max(gone, 1e-3 * stride) + 4 * math.ulp(inside.value)
            if trial.status == WALL and gained <= resolution:
                return inside._replace(status=WALL)
            earlier, rise = rise, trial.deviance - inside.deviance
            is_flat = rise <= min(max(earlier, self.tolerance), _FLAT * (self.goal - self.least))
            if trial.deviance > self.goal + self.tolerance:
                outside = trial.value
            elif trial.deviance >= self.goal - self.tolerance:
                return trial._replace(status=BUDGET)
            else:
                inside, failures, gone = trial, 0, abs(trial.value - start.value)
                if sign * (outside - inside.value) <= 0:  # a nearer start has done better
                    outside = sign * math.inf
            if is_flat and gone > _FARTHEST * max(stride, reach):
                return inside._replace(value=sign * math.inf, status=WALL)
            if (width := abs(outside - inside.value)) <= resolution:
                if value == outside:  # the deviance jumps here, even from the nearest start
                    return inside._replace(value=outside, status=BUDGET)
                value = outside
                continue
            # Beside a kink or a jump, the slope is no guide.
            before, missed = missed, abs(trial.deviance - self.goal)
            step = math.nan
            if missed < _NEARER * before:
                step = sign * (self._newton(trial, sign) - inside.value)
            if width < math.inf:
                step = step if 0 < step < width else width / 2
            else:
                step = min(step if step > 0 else math.inf, _GROWTH * gone)
            value = inside.value + sign * step
        return inside._replace(status=FAILED)

    def _newton(self, known: Point, sign: float) -> float:
        """NaN where the deviance does not rise outwards."""
        if not (sign * known.slope > 0 and known.status == DONE):
            return math.nan
        root = math.sqrt(max(known.deviance - self.least, 0.0))
        return known.value + (math.sqrt(self.goal - self.least) - root) * 2 * root / known.slope
