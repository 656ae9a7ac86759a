"""The llr of a ratio. `a'x / b'x = mu` is the row `(a - mu b)'x = 0` (Fieller, 1954).

Where b'x is positive, the ratio exceeds mu somewhere on a convex set exactly if that row is
positive somewhere on it. So each endpoint of a row gives a greater ratio, and a few of them give
the greatest (Dinkelbach, 1967).
"""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from ..common import Floats, SolverError
from ..common.arrays import binary_scale
from ..likelihoods import BergerBoosSet, Observation
from ..solvers import RAY, WALL, Fit, Move
from .profiles import Profile, Slice, anywhere

# The point of a convex set at which a row is greatest, or None if it grows without limit.
Support: TypeAlias = Callable[[Floats], Floats | None]

_STEPS = 400
_CONVERGED = 1e-10  # of the first step
_ROUNDING = 1e-13
# A sum this small beside its terms is zero, and a ratio this large is infinite.
_VANISHING, _LARGEST = 1e-10, 1e20
_GROWTH = 16.0  # of a step, while nothing limits the ratio
_FARTHEST_FIT = 1e5  # of the first step: nonlinear fits cannot follow a ratio much farther
# The sign of a denominator is certain if the other one is rejected with this error.
_NO_DOUBT = 1e-12


def vanishes(row: Floats, z: Floats) -> bool:
    sizes = np.abs(row)
    return bool(abs(row @ z) <= _VANISHING * (sizes @ np.abs(z) + sizes[sizes > 0].min(initial=1)))


def signs_on(start: Fit, row: Floats) -> list[int]:
    """Those of -1 and 1 that a row can have, given a fit that can go anywhere in X."""
    ends = {sign: start.move(row, sign * np.inf) for sign in (-1, 1)}
    return [
        sign
        for sign, end in ends.items()
        if end.status == RAY or (sign * end.value > 0 and not vanishes(row, end.fit.x))
    ]


class RatioProfile(Profile):
    def __init__(self, observation: Observation, a: Floats, b: Floats, signs: list[int]) -> None:
        """`signs` are those that the denominator b can have on X."""
        self.observation, self._has_both_signs = observation, len(signs) == 2
        is_negative = b @ observation.fit.x < 0 if self._has_both_signs else signs == [-1]
        self._a, self._b = (-a, -b) if is_negative else (a, b)
        # From this llr on the denominator takes both signs, and the ratio runs off both ways.
        self._pole = self.at(math.inf).llr if self._has_both_signs else math.inf
        # A nonlinear model may also have an optimum of the other sign, which counts as the same.
        optima = observation.optima_within(self._pole) if self._has_both_signs else []
        values = (self.value(z) for z in optima if self._b @ z < 0)
        self._other_sign = next(map(self.at, filter(math.isfinite, values)), None)
        self._pole = min(self._pole, self._other_sign.llr) if self._other_sign else self._pole

    def value(self, z: Floats) -> float:
        """NaN where the denominator vanishes."""
        return math.nan if vanishes(self._b, z) else float(self._a @ z / (self._b @ z))

    def equation(self, value: float) -> tuple[Floats, float]:
        if math.isinf(value):
            return -math.copysign(1, value) * self._b, 0.0
        row = self._a - value * self._b
        row[np.abs(row) <= 0.1 * _ROUNDING * np.abs(self._a)] = 0.0
        return self.observation.model.usable(row / (binary_scale(row) or 1.0)), 0.0

    def end(self, sign: float, llr: float, slack: float = 0.0) -> Slice:
        if self._other_sign and llr >= self._other_sign.llr:
            return self._other_sign._replace(value=sign * math.inf, status=WALL)
        moves: list[tuple[Move[Any], Floats]] = []

        def support(row: Floats) -> Floats | None:
            moves.append((move := self.observation.endpoint(row, 1.0, llr, slack), sign * row))
            return None if math.isinf(move.value) else move.fit.x

        value = sign * math.inf if llr >= self._pole else self._farthest(sign, support, slack)
        if moves and math.isfinite(moves[-1][0].value):
            move, h = moves[-1]
            if math.isclose(self.value(move.fit.x), value, rel_tol=1e-6, abs_tol=1e-9):
                return Slice(value, *move[1:], h)
        # No fit has this ratio. It is the limit along a ray, or where the denominator vanishes.
        rays = [move for move, _ in moves if math.isinf(move.value)]
        if not rays or (math.isinf(value) and math.isfinite(moves[-1][0].value)):
            return self.at(value)._replace(status=WALL)
        if rays[0].status != RAY:  # a nonlinear model's llr has levelled off above zero
            return self.at(self.value(rays[0].fit.x))._replace(value=value, status=WALL)
        return self.at(value)._replace(status=RAY)

    def extent(self, region: BergerBoosSet) -> Floats:
        if not self._has_both_signs:
            return self._range(region.support)
        low, high = region.extent(self._b[None])[:, 0]
        if low <= 0 <= high:
            return np.array([-np.inf, np.inf])
        signs = [1] if low > 0 else [-1]
        return RatioProfile(self.observation, self._a, self._b, signs).extent(region)

    def limits(self) -> Floats:
        if self._has_both_signs:
            return np.array([-np.inf, np.inf])
        start = anywhere(self.observation.model, self.observation.pool)

        def support(row: Floats) -> Floats | None:
            move = start.move(row, np.inf)
            return None if move.status == RAY else move.fit.x

        return self._range(support)

    def valid_side(self, side: int) -> int:
        """With the denominator's sign in doubt, so is the side on which a fit lies."""
        return side if self._pole > self.observation.model.largest_quantile(_NO_DOUBT) else 0

    def _range(self, support: Support) -> Floats:
        return np.array([self._farthest(sign, support) for sign in (-1.0, 1.0)])

    def _farthest(self, sign: float, support: Support, slack: float = 0.0) -> float:
        """The least (-1) or the greatest ratio on a set whose denominators are not negative."""
        inside, outside, first = -math.inf, math.inf, 0.0  # these and mu are times the sign
        mu = sign * float(np.nan_to_num(self.value(self.observation.fit.x)))
        stride = max(abs(mu), 1.0)
        largest_stride = math.inf if self.observation.model.is_linear else _FARTHEST_FIT * stride
        for _ in range(_STEPS):
            row, known = sign * self.equation(sign * mu)[0], inside
            if (z := support(row)) is None:
                inside = mu
            elif math.isnan(attained := sign * self.value(z)):
                if row @ z > 0 and not vanishes(row, z):
                    return sign * math.inf
                outside = mu
            else:
                first = first or max(attained - mu, 0.0)
                if abs(attained - mu) <= max(_CONVERGED, slack / 10) * first + _ROUNDING * abs(mu):
                    return sign * _tidied(attained)
                inside, outside = max(inside, attained), mu if attained < mu else outside
            if outside - inside <= _ROUNDING * max(abs(mu), 1.0):
                return sign * _tidied(outside)
            if inside not in (known, mu):
                mu = inside
            elif math.isfinite(outside - inside):
                mu = (inside + outside) / 2
            else:
                mu, stride = mu + (stride if outside == math.inf else -stride), stride * _GROWTH
                if stride > largest_stride:
                    return sign * math.copysign(math.inf, mu)
            if abs(mu) > _LARGEST:
                return sign * math.copysign(math.inf, mu)
        raise SolverError("the end of a ratio did not converge")


def _tidied(value: float) -> float:
    """A limit that the constraints set, such as 0 or 1 for a fraction, without rounding error."""
    simple = round(value * 2**20) / 2**20
    return simple if abs(value - simple) <= 4 * _ROUNDING * max(abs(value), 1.0) else value
