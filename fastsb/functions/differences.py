"""Derivatives by differences: the choice of their steps, and the check of a user's Jacobian."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from ..common import Floats
from .calls import fault

Values: TypeAlias = Callable[[Floats], Floats]  # from points (N, p) to values (N, n)

# The steps to try, as shares of an unknown's size, from the usual one outwards.
_POWERS = -7, -8, -6, -9, -5, -10, -4, -11, -3, -12, -2, -13, -14, 0, 3, 7, 11, 15
_LADDER = np.array([10.0**power for power in _POWERS])
_TINY, SMALL, _LARGE = 10.0**-10, 10.0**-6, 10.0**-2
# Differences over a step and over twice that agree this closely, at best and at least.
_SMOOTH, _USABLE = 1e-5, 1e-2
# A given slope is right within this share of itself, or this one of the largest in its column.
_OF_ITSELF, _OF_COLUMN = 1e-3, 1e-6


class Box(NamedTuple):
    """Bounds that no difference leaves, and the size of each unknown."""

    lower: Floats
    upper: Floats
    sizes: Floats

    def inward(self, x: Floats, steps: Floats) -> Floats:
        """Where each unknown is after its step, or after the same step back."""
        is_up = (x + steps <= self.upper) | (self.upper - x >= x - self.lower)
        return np.where(is_up, np.minimum(x + steps, self.upper), np.maximum(x - steps, self.lower))


def differences(values: Values, points: Floats, moved: Floats) -> tuple[Floats, Floats]:
    """The values (N, n), and their slopes (N, n, p) as each unknown in turn goes to `moved`."""
    N, p = points.shape
    stencil = np.repeat(points[:, None], p + 1, axis=1)
    stencil.reshape(N, -1)[:, p :: p + 1] = moved
    found = values(stencil.reshape(-1, p)).reshape(N, p + 1, -1)
    steps = moved - points
    with np.errstate(all="ignore"):
        slopes = (found[:, 1:] - found[:, :1]) / np.where(steps, steps, np.inf)[:, :, None]
    return found[:, 0].copy(), np.ascontiguousarray(slopes.swapaxes(1, 2))


def _slopes_and_errors(values: Values, x: Floats, steps: Floats, box: Box) -> tuple[Floats, Floats]:
    """(n, p) each. Where the function is not finite, the error is infinite."""
    far = box.inward(x, 2.7 * steps)
    near, wide = differences(values, np.array([x, x]), np.array([x + (far - x) / 2.7, far]))[1]
    with np.errstate(all="ignore"):
        return np.nan_to_num(near), np.nan_to_num(np.abs(wide - near), nan=np.inf, posinf=np.inf)


def choose_steps(name: str, values: Values, points: Floats, box: Box) -> Floats:
    """For each unknown, the step nearest to the usual one at which the function looks smooth.

    The usual one is too small for a function with few digits, and too large for a narrow peak.
    The second of two points serves where the first shows no slope.
    """
    steps, errors = _smoothest(values, points[0], box)
    if not np.all(errors <= _SMOOTH):
        others, their_errors = _smoothest(values, points[1], box)
        is_better = ~(errors <= _USABLE) & ~np.isnan(their_errors)
        steps, errors = (
            np.where(is_better, others, steps),
            np.where(is_better, their_errors, errors),
        )
    if (is_rough := errors > _USABLE).any():
        cause = f"{name} is not smooth in x[{np.argmax(is_rough)}]: no two differences agree"
        raise fault(cause, points[0], ". It must give the same value each time, and have slopes")
    return steps


def _smoothest(values: Values, x: Floats, box: Box) -> tuple[Floats, Floats]:
    """The steps and their relative errors, which are NaN for an unknown without effect."""
    steps, errors = _LADDER[0] * box.sizes, np.full(len(x), np.nan)
    is_open, is_faint = box.lower < box.upper, np.full(len(x), True)
    for share in _LADDER:
        # Large steps are only for an unknown whose effect small ones have not shown.
        if not (is_open := is_open & ((share <= _LARGE) | is_faint)).any():
            break
        slopes, error = _slopes_and_errors(values, x, share * box.sizes * is_open, box)
        largest = np.abs(slopes).max(axis=0)
        is_faint &= (largest == 0) | (share > SMALL)
        with np.errstate(all="ignore"):
            error = np.divide(error.max(axis=0), largest, out=errors.copy(), where=largest > 0)
        steps = np.where((largest > 0) & ~(error >= errors), share * box.sizes, steps)
        errors = np.fmin(errors, error)
        is_open &= ~(errors <= _SMOOTH)
    return steps, errors


def check_slopes(name: str, values: Values, given: Floats, x: Floats, box: Box) -> None:
    """Refuse slopes (n, p) of which one agrees with no difference, whatever its step."""
    level = np.abs(values(x[None])[0])[:, None]
    allowed = _OF_ITSELF * np.abs(given) + _OF_COLUMN * np.abs(given).max(axis=0)
    is_wrong = np.broadcast_to(box.lower < box.upper, given.shape).copy()
    best, least_error = np.zeros(given.shape), np.full(given.shape, np.inf)
    for share in _LADDER[_LADDER <= _LARGE]:
        steps = share * box.sizes * is_wrong.any(axis=0)
        slopes, error = _slopes_and_errors(values, x, steps, box)
        rounding = np.divide(1e-15 * level, steps, out=np.zeros(given.shape), where=steps > 0)
        # A small step's own error is allowed for. That of any other would excuse anything.
        slack = 2 * error * (_TINY <= share <= SMALL) + rounding * (share == _LARGE)
        is_shown = (slopes != 0) | (share >= _TINY)
        is_wrong &= ~((np.abs(slopes - given) <= allowed + slack) & is_shown)
        if not is_wrong.any():
            return
        best = np.where(is_better := error + rounding < least_error, slopes, best)
        least_error = np.where(is_better, error + rounding, least_error)
    i, j = np.unravel_index(np.argmax(np.abs(best - given) * is_wrong * box.sizes), given.shape)
    cause = (
        f"{name} is wrong: it gives {given[i, j]:.6g} for the slope of value {i} in x[{j}], but "
        f"differences give {best[i, j]:.6g},"
    )
    raise fault(cause, x)
