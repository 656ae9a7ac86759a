"""Derivatives by differences: the choice of their steps, and the check of a user's Jacobian."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from ..common import Floats
from .calls import fault

Values: TypeAlias = Callable[[Floats], Floats]  # from points (N, p) to values (N, n)

# The steps to try, as shares of an unknown's size, from the usual one outwards.
_LADDER = 10.0 ** np.array([-7, -8, -6, -9, -5, -10, -4, -3, -2, -1, 1, 4, 8])
_SMALL = 1e-6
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


def choose_steps(name: str, values: Values, x: Floats, box: Box) -> Floats:
    """For each unknown, the step nearest to the usual one at which the function looks smooth.

    The usual one is too small for a function with few digits, and too large for a narrow peak.
    """
    steps, errors = _LADDER[0] * box.sizes, np.full(len(x), np.inf)
    is_open = box.lower < box.upper
    has_effect = np.full(len(x), False)
    for share in _LADDER:
        # Large steps are only for an unknown whose effect has not shown yet.
        if not (is_open := is_open & ((share < 1e-1) | ~has_effect)).any():
            break
        slopes, error = _slopes_and_errors(values, x, share * box.sizes * is_open, box)
        largest = np.abs(slopes).max(axis=0)
        has_effect |= largest > 0
        error = np.divide(error.max(axis=0), largest, out=errors.copy(), where=largest > 0)
        steps = np.where(error < errors, share * box.sizes, steps)
        errors = np.minimum(errors, error)
        is_open &= errors > _SMOOTH
    if (is_rough := has_effect & (errors > _USABLE)).any():
        cause = f"{name} is not smooth in x[{np.argmax(is_rough)}]: no two differences agree"
        raise fault(cause, x, ". It must give the same value each time, and have derivatives")
    return steps


def check_slopes(name: str, values: Values, given: Floats, x: Floats, box: Box) -> None:
    """Refuse slopes (n, p) of which one agrees with no difference, whatever its step."""
    level = np.abs(values(x[None])[0])[:, None]
    allowed = _OF_ITSELF * np.abs(given) + _OF_COLUMN * np.abs(given).max(axis=0)
    is_wrong = np.broadcast_to(box.lower < box.upper, given.shape).copy()
    best, least_error = np.zeros(given.shape), np.full(given.shape, np.inf)
    for share in _LADDER[_LADDER < 1e-1]:
        steps = share * box.sizes * is_wrong.any(axis=0)
        slopes, error = _slopes_and_errors(values, x, steps, box)
        rounding = np.divide(1e-15 * level, steps, out=np.zeros(given.shape), where=steps > 0)
        # A small step's own error is allowed for. A large one's would excuse anything.
        slack = 2 * error * (share <= _SMALL) + rounding * (share > 1e-3)
        is_wrong &= ~(np.abs(slopes - given) <= allowed + slack)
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
