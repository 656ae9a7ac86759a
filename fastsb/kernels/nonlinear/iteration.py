"""Judge each fit's trial point, and propose the next.

Pinned functionals are linearised in each step, as in sequential quadratic programming. A step is
judged by the Lagrangian, and by how well the functionals kept to their linear models.
"""

import math

import numpy as np

from ..active_set.exits import DONE, FAILED, WALL
from ..active_set.tableau import System, Tableau
from ..algebra.vectors import copy
from ..jit import Floats, Ints, glue, inlined, kernel
from .likelihood import add_floor, factorise, keep_scores, rounding_of, total_deviance
from .proposal import creeps, least_damping, measure_sizes, pin_reach, propose
from .state import (
    BLOCKED,
    IMPOSSIBLE,
    NO_SETBACK,
    NO_VALUE,
    RUNNING,
    SETTLED,
    STARTING,
    TOO_LONG,
    Evaluations,
    Fits,
    Layout,
    Workspace,
)

# The shares of its worth that a step must gain to be taken, and to count as good or as exact.
_TAKEN, _GOOD, _EXACT = 0.02, 0.75, 0.95
# A functional may leave its linear model by this share of its move, and this of its reach.
_OF_MOVE, _OF_REACH = 0.5, 0.3
# A target is met this closely, in the functional's reach. A wall stands where moves are as small.
_MET = 1e-9
NEARLY = 1e-5  # the same for a fit that has not converged
_PATIENCE = 40
_AT_JUMP = 1e-12  # a squared length
_MILD = 1.0  # an error of the deviance
_ROUNDING = 1e-14
_RETRIES = 12


@glue
def _own(array: Floats, index: int) -> Floats:
    return array[min(index, len(array) - 1)]


@inlined
def _all_finite(values: Floats) -> bool:
    total = 0.0
    for value in values:
        total += 0.0 * value
    return total == 0.0


@inlined
def _error_of_step(fits: Fits, i: int, deviance: float, pins: Floats, sizes: Floats) -> float:
    """By how much the trial point is worse than predicted. Infinite if a functional strays."""
    fit = fits.progress[i]
    error = deviance - fit.deviance - fit.change - fit.rounding
    for slot in range(len(pins)):
        expected = fits.expected_misses[i, slot]
        strayed = pins[slot] - fits.targets[i, slot] - expected
        reach = pin_reach(fits.pin_rows[i, slot], sizes)
        rounding = _ROUNDING * (reach + abs(pins[slot]))
        allowed = _OF_MOVE * abs(expected - fits.misses[i, slot]) + rounding
        if not abs(strayed) <= allowed + _OF_REACH * reach * math.sqrt(fit.length):
            return np.inf
        multiplier = fits.multipliers[i, slot]
        error += 2.0 * (multiplier * strayed - abs(multiplier) * rounding)
    return error


@inlined
def _pins_state(fits: Fits, i: int, sizes: Floats) -> tuple[bool, bool]:
    """Whether the targets are met, and whether the proposed step would move any functional."""
    is_met, moves = True, False
    for slot in range(fits.targets.shape[1]):
        miss, reach = fits.misses[i, slot], pin_reach(fits.pin_rows[i, slot], sizes)
        least = _MET * reach + _ROUNDING * abs(fits.targets[i, slot] + miss)
        is_met &= abs(miss) <= least
        moves |= abs(fits.expected_misses[i, slot] - miss) > 0.1 * (least + _MET * abs(miss))
    return is_met, moves


@inlined
def _count_idle_steps(fits: Fits, i: int, sizes: Floats) -> None:
    """At a functional's extreme, and above all at a kink, steps bounce and never get smaller."""
    fit, miss, is_far = fits.progress[i], 0.0, False
    for slot in range(fits.targets.shape[1]):
        own = abs(fits.misses[i, slot])
        reach = pin_reach(fits.pin_rows[i, slot], sizes)
        miss, is_far = miss + own, is_far or own > (NEARLY if fit.share == 1.0 else _MET) * reach
    fit.idle = fit.idle + 1 if is_far and miss > (1.0 - _MET) * fit.nearest else 0
    fit.nearest = min(fit.nearest, miss) if is_far else np.inf


@inlined
def _adapt(fits: Fits, i: int, error: float) -> None:
    """Set the damping to the curvature that the model lacked along the step, within limits."""
    fit = fits.progress[i]
    charge = max(fit.worth, fit.rounding) / max(fit.length, 1e-200)  # would about halve the step
    lacking = error / max(fit.length, 1e-200)
    if error <= (1.0 - _GOOD) * fit.worth:
        less = fit.damping / (30.0 if error <= (1.0 - _EXACT) * fit.worth else 4.0)
        fit.damping, fit.share = max(less, min(lacking, fit.damping)), min(2.0 * fit.share, 1.0)
    elif error <= (1.0 - _TAKEN) * fit.worth:
        fit.damping, fit.share = max(lacking, fit.damping / 2.0), min(1.5 * fit.share, 1.0)
    elif error <= _MILD + 3.0 * fit.worth:
        fit.damping = max(lacking, 2.0 * fit.damping)
    else:  # the error may have grown exponentially, and then says little of the curvature
        fit.damping, fit.share = max(3.0 * charge, 2.0 * fit.damping), fit.share / 2.0


@glue
def _judge(
    layout: Layout, fits: Fits, i: int, found: Evaluations, index: int, work: Workspace
) -> bool:
    """Accept or reject the trial point. False if the model had no finite value there."""
    fit, slopes = fits.progress[i], _own(found.slopes, index)
    pins, pin_slopes = _own(found.pin_values, index), _own(found.pin_slopes, index)
    values, known = _own(found.values, index), fits.data[i, 1]
    for row in range(len(values)):
        work.means[row] = layout.weights[row] * values[row] + known[row]
    deviance = total_deviance(layout, fits.data[i, 0], work.means)
    is_finite = _all_finite(work.means) and _all_finite(pins)
    for slot in range(len(pins)):
        is_finite = is_finite and _all_finite(pin_slopes[slot])
    is_start, error = fit.status == STARTING, 0.0
    if not (is_finite and deviance < np.inf):
        error = np.inf
    elif add_floor(layout, fits, i, work.means) and not is_start:
        for j in range(fits.z.shape[1]):  # its row needs the slopes at the accepted point
            fits.trial[i, j] = fits.z[i, j]
        fit.status = STARTING
        return True
    elif not is_start:
        error = _error_of_step(fits, i, deviance, pins, work.sizes)
    # A jump of the model lies on the way to the targets, if even so short a move goes wrong.
    if _MILD < error < np.inf and fit.length < _AT_JUMP and not _pins_state(fits, i, work.sizes)[0]:
        error, fit.share, fit.damping = 0.0, 1.0, 0.0
    is_taken = error < np.inf and (is_start or error <= (1.0 - _TAKEN) * fit.worth)
    if is_taken and not factorise(layout, slopes, fits.data[i, 0], work):
        is_taken, is_finite, error = False, False, np.inf
    if is_start:
        fit.status = SETTLED if is_taken else IMPOSSIBLE if is_finite else BLOCKED
    else:
        _adapt(fits, i, error)
        is_good = error <= (1.0 - _GOOD) * fit.worth
        fit.status = SETTLED
        fit.setback = NO_SETBACK if is_good else TOO_LONG if is_finite else NO_VALUE
    if is_taken:
        fit.deviance, fit.rounding = deviance, rounding_of(layout, work.means, deviance)
        keep_scores(layout, slopes, fits, i, work.means)
        for j in range(fits.z.shape[1]):
            fits.z[i, j] = fits.trial[i, j]
            copy(fits.factor[i, j], work.factor[j])
            for slot in range(len(pins)):
                fits.pin_rows[i, slot, j] = pin_slopes[slot, j]
        for slot in range(len(pins)):
            fits.misses[i, slot] = pins[slot] - fits.targets[i, slot]
    return is_finite


@glue
def _go_on(
    layout: Layout, fits: Fits, i: int, work: Workspace, system: System, t: Tableau, gap: float
) -> int:
    """RUNNING, with a trial point; or how the fit ends."""
    fit = fits.progress[i]
    # Where the data leave x free, a long step costs nothing, and spoils a curved functional anew.
    if fit.steps and not _pins_state(fits, i, work.sizes)[0]:
        fit.damping = max(fit.damping, least_damping(fits.factor[i], work.sizes))
    for _ in range(_RETRIES):
        if propose(layout, fits, i, work, system, t) == FAILED:
            fit.damping, fit.setback = max(100.0 * fit.damping, 1e-8), TOO_LONG
            continue
        is_met, moves = _pins_state(fits, i, work.sizes)
        if fit.idle > _PATIENCE and fit.setback != NO_VALUE:
            return WALL
        # From a start that is far too small, each step gains little, but more than the last.
        before, fit.creeping = fit.creeping, fit.worth * creeps(fits, i, work, system.norms)
        if fit.worth > gap + fit.rounding or (moves and not is_met) or fit.creeping > before:
            return RUNNING
        if fit.setback == NO_SETBACK and (fit.damping > gap or fit.share < 1.0):
            # Nothing says that the caution is needed, and it may hide a long way down.
            fit.damping, fit.share = fit.damping / 100.0, min(8.0 * fit.share, 1.0)
            continue
        if fit.setback == NO_VALUE:
            return BLOCKED
        return DONE if is_met else WALL
    return RUNNING if fit.setback == NO_SETBACK else FAILED


@kernel
def advance(
    layout: Layout,
    fits: Fits,
    active: Ints,
    found: Evaluations,
    work: Workspace,
    system: System,
    t: Tableau,
    gap: float,
    most_steps: int,
    suspects: Ints,
) -> tuple[int, int]:
    """Take each of the `active` fits one step on, given the model at its trial point.

    A fit ends once a step promises less than `gap`. Those that go on are moved to the front of
    `active`. `suspects` receives the places of the points at which the model was not finite.
    Returns how many there are of each.
    """
    going = suspected = 0
    for index in range(len(active)):
        i = active[index]
        fit = fits.progress[i]
        measure_sizes(layout, fits.z[i], work.sizes)
        if fit.status != SETTLED and not _judge(layout, fits, i, found, index, work):
            suspects[suspected] = index
            suspected += 1
        if fit.status == SETTLED:
            measure_sizes(layout, fits.z[i], work.sizes)
            _count_idle_steps(fits, i, work.sizes)
            fit.status = _go_on(layout, fits, i, work, system, t, gap)
        fit.steps += 1
        if fit.status < DONE and fit.steps > most_steps:
            fit.status = FAILED
        if fit.status < DONE:
            active[going] = i
            going += 1
    return going, suspected
