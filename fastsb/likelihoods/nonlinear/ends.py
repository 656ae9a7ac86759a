"""Following one branch of constrained fits out to where its deviance meets a goal."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from ...kernels.active_set.exits import BUDGET, DONE, WALL

_STEPS, _FAILURES = 200, 10
_GROWTH = 4.0
_NEARER = 0.8  # of its miss, which a step must come within for Newton's method to go on
# A value this many strides out stands for an infinite one.
_FARTHEST = 1e7
_RESOLUTION = 1e-9


class Point(NamedTuple):
    """A constrained fit."""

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

    def end(self, start: Point, sign: float, stride: float, reach: float) -> Point | None:
        """By Newton's method on the root of the llr, within a bracket. None if fits keep failing.

        The first step is `stride`, and `reach` is a large change of the value. The status is
        BUDGET, or WALL if the goal is never met, and then the value may be infinite.
        """
        inside, outside, failures = start, sign * math.inf, 0
        value, missed = start.value + sign * stride, math.inf
        for _ in range(_STEPS):
            trial = self.refit(inside, value)
            if trial.status not in (DONE, WALL):
                if (failures := failures + 1) > _FAILURES:
                    return None
                value = (inside.value + value) / 2
                continue
            if trial.deviance > self.goal + self.tolerance:
                outside = trial.value if sign * (trial.value - inside.value) > 0 else value
            elif trial.status == WALL:
                return (
                    trial
                    if sign * (trial.value - inside.value) >= 0
                    else inside._replace(status=WALL)
                )
            elif trial.deviance >= self.goal - self.tolerance:
                return trial._replace(status=BUDGET)
            else:
                inside, outside = trial, sign * math.inf if value == outside else outside
            gone, width = abs(inside.value - start.value), abs(outside - inside.value)
            if gone > _FARTHEST * max(stride, reach):
                return inside._replace(value=sign * math.inf, status=WALL)
            if width <= _RESOLUTION * max(gone, 1e-3 * stride) + 4 * math.ulp(inside.value):
                if value == outside:  # the deviance jumps here, even from the nearest start
                    return inside._replace(value=outside, status=BUDGET)
                value = outside
                continue
            # Beside a kink or a jump, the slope is no guide.
            before, missed = missed, abs(trial.deviance - self.goal)
            is_nearer = missed < _NEARER * before
            share = sign * (self._newton(trial, sign) - inside.value) if is_nearer else math.nan
            if width < math.inf:
                value = inside.value + sign * (share if 0 < share < width else width / 2)
            else:
                value = inside.value + sign * min(share if share > 0 else math.inf, _GROWTH * gone)
        return None

    def _newton(self, known: Point, sign: float) -> float:
        """NaN where the deviance does not rise outwards."""
        root, wanted = (
            math.sqrt(max(one - self.least, 0.0)) for one in (known.deviance, self.goal)
        )
        if not (sign * known.slope > 0 and known.status == DONE):
            return math.nan
        return known.value + (wanted - root) * 2 * root / known.slope
