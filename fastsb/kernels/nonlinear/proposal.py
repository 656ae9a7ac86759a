"""One Gauss-Newton step: damped least squares under the constraints, by the active-set solver.

Steps are measured in each unknown's own size, and not in standard deviations, because it is over
such distances that a model stops being linear. The damping is Levenberg's (1944).
"""

import math

import numpy as np

from ..active_set.exchange import pin
from ..active_set.exits import DONE, FAILED, WALL
from ..active_set.rebuild import reset
from ..active_set.solve import solve_verified, trace_verified
from ..active_set.tableau import System, Tableau
from ..algebra.vectors import copy, fill
from ..jit import Floats, glue, inlined
from .state import Fits, Layout, Workspace
from .triangle import absorb

_LONGEST = 2.0  # of a step, in sizes
# A positive unknown is often a scale, whose effect is lost if one step takes nearly all of it.
_LEAST_KEPT = 0.125
_FAINT = 1e-3  # standard deviations, for a step of one size
_REACHED = 1e-15
_RESOLVED = 1e-5  # the smallest share of a column that the solver is sure to heed


@inlined
def measure_sizes(layout: Layout, z: Floats, sizes: Floats) -> None:
    for j in range(len(z)):
        room = layout.upper[j] - layout.lower[j]
        sizes[j] = min(max(abs(z[j]), layout.typical[j]), room) or 1.0


@inlined
def pin_reach(row: Floats, sizes: Floats) -> float:
    """The most that a step of length one changes a functional."""
    squares = 0.0
    for j in range(len(row)):
        squares += (row[j] * sizes[j]) ** 2
    return math.sqrt(squares)


@inlined
def least_damping(factor: Floats, sizes: Floats) -> float:
    """One that is just enough to pick the shortest among steps that fit equally well."""
    largest = 0.0
    for row in range(len(factor)):
        for j in range(row, len(factor)):
            largest = max(largest, abs(factor[row, j]) * sizes[j])
    return (_RESOLVED * max(largest, 1.0)) ** 2


@inlined
def _damp(factor: Floats, damping: float, work: Workspace) -> None:
    p = len(factor)
    for j in range(p):
        copy(work.factor[j], factor[j])
    if damping > 0.0:
        panel = work.panel[: (p + 3) // 4 * 4]
        for j in range(len(panel)):
            fill(panel[j], 0.0)
        for j in range(p):
            panel[j, j] = math.sqrt(damping) / work.sizes[j]
        absorb(work.factor, panel, work.columns, work.sums)


@inlined
def _scaled(row: Floats, scales: Floats, out: Floats) -> float:
    """The row in the solver's coordinates, divided by its largest entry, which is returned."""
    largest = 0.0
    for j in range(len(row)):
        out[j] = row[j] / scales[j]
        largest = max(largest, abs(out[j]))
    for j in range(len(row)):
        out[j] /= largest or 1.0
    return largest or 1.0


@inlined
def _pose(layout: Layout, fits: Fits, i: int, work: Workspace, system: System) -> None:
    """Write the step's problem, with columns of about size one and zero as a feasible point."""
    z, p, first_row = fits.z[i], fits.z.shape[1], len(system.columns)
    for j in range(p):
        squares = 0.0
        for row in range(j + 1):
            squares += work.factor[row, j] ** 2
        scale = work.scales[j] = max(math.sqrt(squares), 1.0 / work.sizes[j])
        for row in range(j + 1):
            system.columns[j, row] = work.factor[row, j] / scale
        system.norms[j], work.residuals[j] = math.sqrt(squares) / scale, work.factor[j, p]
        least = max(layout.lower[j], _LEAST_KEPT * z[j]) if layout.lower[j] > 0 else layout.lower[j]
        system.lower[j] = max(least - z[j], -_LONGEST * work.sizes[j]) * scale
        system.upper[j] = min(layout.upper[j] - z[j], _LONGEST * work.sizes[j]) * scale
    for row in range(len(layout.rows)):
        value, unit = 0.0, _scaled(layout.rows[row], work.scales, system.rows[row])
        for j in range(p):
            value += layout.rows[row, j] * z[j]
        lower, upper = layout.row_lower[row] - value, layout.row_upper[row] - value
        is_equality = lower == upper
        system.lower[first_row + row] = 0.0 if is_equality else min(lower / unit, 0.0)
        system.upper[first_row + row] = 0.0 if is_equality else max(upper / unit, 0.0)
    for slot in range(fits.floor_bins.shape[1]):
        row, floor = len(layout.rows) + slot, fits.floor_rows[i, slot]
        unit = _scaled(floor[:p], work.scales, system.rows[row])
        is_used = fits.floor_bins[i, slot] >= 0
        system.lower[first_row + row] = min(-floor[p] / unit, 0.0) if is_used else -np.inf


@inlined
def creeps(fits: Fits, i: int, work: Workspace, norms: Floats) -> bool:
    """Whether the step went as far as it may in an unknown whose effect barely shows."""
    for j in range(fits.z.shape[1]):
        if norms[j] < _FAINT and abs(work.step[j]) > 0.99 * _LONGEST * work.sizes[j]:
            return True
    return False


@inlined
def _read_step(layout: Layout, fits: Fits, i: int, work: Workspace, solution: Floats) -> None:
    """The trial point, exactly on the bounds that it has met, and what the model predicts there."""
    z, trial, fit, p = fits.z[i], fits.trial[i], fits.progress[i], fits.z.shape[1]
    fit.length = fit.change = curved = 0.0
    for j in range(p):
        trial[j] = z[j] + solution[j] / work.scales[j]
        if solution[j] <= (layout.lower[j] - z[j]) * work.scales[j] or trial[j] < layout.lower[j]:
            trial[j] = layout.lower[j]
        if solution[j] >= (layout.upper[j] - z[j]) * work.scales[j] or trial[j] > layout.upper[j]:
            trial[j] = layout.upper[j]
        work.step[j] = trial[j] - z[j]
        fit.length += (work.step[j] / work.sizes[j]) ** 2
    for row in range(p):
        image = 0.0
        for j in range(row, p):
            image += fits.factor[i, row, j] * work.step[j]
        fit.change += image * (image - 2.0 * fits.factor[i, row, p])
        curved += image * image
    gain = -fit.change
    for slot in range(fits.targets.shape[1]):
        moved = 0.0
        for j in range(p):
            moved += fits.pin_rows[i, slot, j] * work.step[j]
        fits.expected_misses[i, slot] = fits.misses[i, slot] + moved
        gain -= 2.0 * fits.multipliers[i, slot] * moved
    fit.worth = max(gain, curved + fit.damping * fit.length)


@glue
def propose(layout: Layout, fits: Fits, i: int, work: Workspace, system: System, t: Tableau) -> int:
    """Set fit i's trial point. WALL says that the constraints kept it from the targets."""
    fit, status = fits.progress[i], DONE
    _damp(fits.factor[i], fit.damping, work)
    _pose(layout, fits, i, work, system)
    fill(work.step, 0.0)
    reset(system, t, work.step, work.residuals)
    pins = fits.targets.shape[1]
    for slot in range(max(pins, 1)):
        unit = 1.0
        if pins:
            unit = _scaled(fits.pin_rows[i, slot], work.scales, work.pin)
            pin(system, t, work.pin)
        if not solve_verified(system, t, work.residuals):
            return FAILED
        if pins:
            wanted = -fit.share * fits.misses[i, slot]
            # Any but the first has moved already, with the solves before it.
            if slot or abs(wanted) > _REACHED * pin_reach(fits.pin_rows[i, slot], work.sizes):
                outcome = trace_verified(system, t, work.residuals, wanted / unit, np.inf)
                if outcome != DONE and outcome != WALL:
                    return FAILED
                status = max(status, outcome)
    for slot in range(pins):
        label, slope = len(t.gradient) + len(system.rows) + slot, 0.0
        for position in range(len(t.gradient)):
            if t.label[position] == label:
                slope = t.gradient[position]
        fits.multipliers[i, slot] = slope / _scaled(fits.pin_rows[i, slot], work.scales, work.pin)
    _read_step(layout, fits, i, work, t.x)
    return status
