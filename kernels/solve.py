"""The solver's entry points. Every answer is verified on the problem as given, or is FAILED."""

import numpy as np

from .active_set import optimise
from .exchange import find_functional, pin
from .jit import Floats, Ints, kernel, step
from .tableau import DONE, FAILED, RAY, System, Tableau, assign, reset
from .tracing import trace
from .vectors import add_scaled, copy, dot
from .verify import is_optimal, is_ray


@kernel
def fit(system: System, t: Tableau, start: Floats, y: Floats, pinned: Floats) -> bool:
    """Fit y from a feasible start, with the rows of `pinned` (j, p) fixed at their values there."""
    reset(system, t, start, y)
    for slot in range(len(pinned)):
        pin(t, slot, pinned[slot])
    converged = optimise(t) == DONE
    return is_optimal(system, t, y) and converged


@kernel
def move(
    system: System,
    base: Tableau,
    t: Tableau,
    y: Floats,
    slot: int,
    functionals: Floats,
    targets: Floats,
    budget: float,
    values: Floats,
    rises: Floats,
    statuses: Ints,
) -> None:
    """From the optimum `base`, move each functional (k, p) in turn towards its target (k,).

    Fills, for each, the value reached, the rise of the objective, which stays within `budget`,
    and the status of `trace`. `t` is left at the last one.
    """
    for i in range(len(functionals)):
        assign(t, base)
        position = find_functional(t, slot)
        if position >= len(t.x):  # else it is resumed from a restart
            position = pin(t, slot, functionals[i])
        status = trace(t, position, targets[i], budget)
        if status == RAY:
            status = RAY if is_ray(system, t) else FAILED
        if not is_optimal(system, t, y) and status != RAY:
            status = FAILED
        values[i] = targets[i] if status == RAY else t.value[position]
        rises[i], statuses[i] = max(t.cost[0], 0.0), status


@step
def _refit(system: System, base: Tableau, t: Tableau, base_y: Floats, y: Floats) -> bool:
    """Fit new data, starting from the fit to `base_y`, which must carry Q'."""
    assign(t, base)
    change = t.spare_column
    copy(change, y)
    add_scaled(change, -1.0, base_y)
    for i in range(len(t.order)):
        t.residual[i] += dot(change, base.factor[i, len(t.x) :])
    return optimise(t) == DONE and is_optimal(system, t, y)


@kernel
def batch_llr(
    system: System,
    base: Tableau,
    free: Tableau,
    t: Tableau,
    base_y: Floats,
    data: Floats,
    functionals: Floats,
    targets: Floats,
    values: Floats,
    rises: Floats,
    statuses: Ints,
) -> None:
    """Fit each row of `data` (N, n) once, and `move` each functional to its target (N, k)."""
    for i in range(len(data)):
        if _refit(system, base, free, base_y, data[i]):
            out = values[i], rises[i], statuses[i]
            move(system, free, t, data[i], np.int64(0), functionals, targets[i], np.inf, *out)
        else:
            for j in range(len(functionals)):
                statuses[i, j] = FAILED


@kernel
def pinned_llr(
    system: System,
    base: Tableau,
    t: Tableau,
    base_y: Floats,
    data: Floats,
    llr: Floats,
    shifts: Floats,
) -> None:
    """The llr of each row of `data` (N, n) for the functional that is pinned in `base`.

    Fitting with the functional fixed and then letting it go needs no change of coordinates.
    `shifts` (N, n) receives the constrained fit's misfit less the free fit's. NaN marks a failure.
    """
    for i in range(len(data)):
        llr[i] = np.nan
        if _refit(system, base, t, base_y, data[i]):
            copy(shifts[i], t.misfit)
            position = find_functional(t, 0)
            t.lower[position], t.upper[position] = -np.inf, np.inf
            t.cost[0] = 0.0
            if optimise(t) == DONE and is_optimal(system, t, data[i]):
                llr[i] = max(-t.cost[0], 0.0)
                add_scaled(shifts[i], -1.0, t.misfit)
