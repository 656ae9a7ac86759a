"""The solver's entry points. Every answer is verified on the problem as given, or is FAILED."""

import numpy as np

from ..algebra.vectors import add_scaled, copy, dot, dot_and_magnitude
from ..jit import Floats, Ints, glue, kernel, step
from .exchange import pin, release
from .exits import DONE, FAILED, RAY, WALL
from .iteration import optimise
from .rebuild import rebuild, reset
from .tableau import FREE, System, Tableau, assign, set_origin
from .tracing import trace
from .verify import is_optimal, is_ray

_ATTEMPTS = 4
# A target this near the end of the functional's range, beside the terms of h'x, is at it.
_AT_WALL = 1e-11
_OVERSHOOT = 1e-7


@glue
def solve_verified(system: System, t: Tableau, y: Floats) -> bool:
    """Optimise and verify. What fails is rebuilt, and goes on from the point that it reached."""
    for _ in range(_ATTEMPTS):
        if not optimise(system, t, y):
            return False
        if is_optimal(system, t, y):
            return True
        rebuild(system, t, y)
    return False


@kernel
def fit(system: System, t: Tableau, start: Floats, y: Floats, pinned: Floats) -> bool:
    """Fit y from a feasible start, with the rows of `pinned` (j, p) fixed at their values there."""
    reset(system, t, start, y)
    for slot in range(len(pinned)):
        pin(system, t, pinned[slot])
    return solve_verified(system, t, y)


@glue
def trace_verified(system: System, t: Tableau, y: Floats, target: float, budget: float) -> int:
    """Trace and verify, in the same way."""
    for _ in range(_ATTEMPTS):
        status = trace(system, t, y, target, budget)
        if status == FAILED:
            break
        if status == RAY:
            if is_ray(system, t):
                return RAY
        elif is_optimal(system, t, y):
            # A rebuild finds the misfit anew, with the rounding error of y.
            rounding = 1e-14 * (1.0 + dot(t.misfit, t.misfit)) ** 0.5 * dot(y, y) ** 0.5
            overshoot = t.cost[0] - budget > _OVERSHOOT * (1.0 + budget) + rounding
            return FAILED if overshoot else status
        rebuild(system, t, y)
        if not optimise(system, t, y):
            break
    return FAILED


@kernel
def move(
    system: System,
    base: Tableau,
    t: Tableau,
    y: Floats,
    functionals: Floats,
    targets: Floats,
    budget: float,
    is_pinned: bool | np.bool_,
    values: Floats,
    increases: Floats,
    statuses: Ints,
) -> None:
    """From the optimum `base`, move each functional (k, p) in turn towards its target (k,).

    Fills, for each, the value reached, the increase of the objective, which stays within `budget`,
    and the status of `trace`. `t` is left at the last one. If an earlier move has left the
    functional pinned in `base`, say so with `is_pinned`.
    """
    for i in range(len(functionals)):
        assign(t, base)
        copy(t.x, base.x)
        if not is_pinned:
            pin(system, t, functionals[i])
        status = trace_verified(system, t, y, targets[i], budget)
        if status == WALL and reaches(functionals[i], t.x, base.x, targets[i]):
            status = DONE
        values[i] = targets[i] if status in (DONE, RAY) else dot(functionals[i], t.x)
        increases[i], statuses[i] = max(t.cost[0], 0.0), status


@step
def reaches(h: Floats, x: Floats, origin: Floats, target: float) -> bool:
    """Whether h'x, on its way from `origin`, has met its target up to rounding."""
    value, terms = dot_and_magnitude(h, x)
    terms += dot_and_magnitude(h, origin)[1]
    least = np.inf  # about the least that a standard deviation in one unknown changes h'x
    for j in range(len(h)):
        if h[j] != 0.0:
            least = min(least, abs(h[j]))
    return abs(value - target) <= _AT_WALL * (terms + (least if least < np.inf else 0.0))


@glue
def _refit(system: System, base: Tableau, t: Tableau, base_y: Floats, y: Floats) -> bool:
    """Fit new data, starting from the fit to `base_y`, which must carry Q'."""
    assign(t, base)
    change = t.spare_column
    copy(change, y)
    add_scaled(change, -1.0, base_y)
    t.cost[1] = 0.0
    for i in range(len(t.order)):
        row = t.order[i]
        t.residual[row] += dot(change, base.factor[row, len(t.x) :])
        if i >= t.counters[FREE]:
            t.cost[1] += t.residual[row] ** 2
    return solve_verified(system, t, y)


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
    increases: Floats,
    statuses: Ints,
) -> None:
    """Fit each row of `data` (N, n) once, and `move` each functional to its target (N, k)."""
    for i in range(len(data)):
        if _refit(system, base, free, base_y, data[i]):
            out = values[i], increases[i], statuses[i]
            # A plain False would be a type of its own, and compile `move` again.
            move(system, free, t, data[i], functionals, targets[i], np.inf, np.bool_(False), *out)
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
    moves: Floats,
) -> None:
    """The llr of each row of `data` (N, n) for the functionals that are pinned in `base`.

    Fitting with them fixed and then letting them go needs no change of coordinates.
    `shifts` (N, n) receives the constrained fit's misfit less the free fit's, and `moves` (N,)
    how far the free fit takes the first functional. NaN marks a failure.
    """
    for i in range(len(data)):
        llr[i] = np.nan
        if _refit(system, base, t, base_y, data[i]):
            copy(shifts[i], t.misfit)
            release(t)
            set_origin(t)
            if solve_verified(system, t, data[i]):
                llr[i] = max(-t.cost[0], 0.0)
                add_scaled(shifts[i], -1.0, t.misfit)
                moves[i] = dot(t.functionals[0], t.x) - dot(t.functionals[0], base.x)
