"""Checks of the solver's answers against the problem as given."""

import math

from ..algebra.vectors import add_scaled, copy, dot, dot_and_magnitude, fill
from ..jit import Floats, step
from .tableau import System, Tableau
from .tracing import RAY_TOLERANCE

_OPTIMAL = 1e-9
_FEASIBLE = 1e-9
# A start may miss a row by a little more than the solver would.
_OUTSIDE_WEIGHT = 0.01
# Rounding error of K x, relative to the size of its terms.
_ROUNDING = 1e-13


@step
def _gather(t: Tableau, by_position: Floats, x: Floats) -> None:
    """Pick the unknowns out of a vector that is ordered by position."""
    for position in range(len(t.label)):
        if t.label[position] < len(x):
            x[t.label[position]] = by_position[position]


@step
def _subtract_image(system: System, x: Floats, out: Floats) -> float:
    """`out -= K x`. Returns the summed norms of the terms."""
    signal = 0.0
    for j in range(len(x)):
        if x[j] != 0.0:
            add_scaled(out, -x[j], system.columns[j])
            signal += abs(x[j]) * system.norms[j]
    return signal


@step
def _rows_agree(system: System, t: Tableau, x: Floats, reach: float) -> bool:
    """Whether the rows keep their bounds and their tracked values. `reach` scales K x."""
    p, m = len(x), len(system.rows)
    for position in range(len(t.label)):
        i = t.label[position] - p
        if 0 <= i < len(t.links):
            row = system.rows[i] if i < m else t.functionals[i - m]
            value, magnitude = dot_and_magnitude(row, x)
            outside = max(t.lower[position] - value, value - t.upper[position])
            error = max(abs(value - t.value[position]), _OUTSIDE_WEIGHT * outside)
            if not error <= _FEASIBLE * magnitude:
                # Terms that have fallen to zero leave the rounding error of their past.
                for j in range(p):
                    magnitude += 1e-3 * reach * abs(row[j]) / min(system.norms[j] or 1.0, 1.0)
                if not error <= _FEASIBLE * magnitude:
                    return False
    return True


@step
def is_optimal(system: System, t: Tableau, y: Floats) -> bool:
    """Check the optimality conditions on the original K. Fills `t.x` and `t.misfit`."""
    x, residual = t.x, t.misfit
    p = len(x)
    _gather(t, t.value, x)
    copy(residual, y)
    signal = _subtract_image(system, x, residual)
    misfit = math.sqrt(dot(residual, residual))
    tolerance = _OPTIMAL * (1.0 + misfit) + _ROUNDING * signal
    if not abs(misfit - math.sqrt(dot(t.residual, t.residual))) <= tolerance:
        return False
    if not abs(misfit * misfit - t.cost[0] - t.cost[1]) <= 2.0 * (1.0 + misfit) * tolerance:
        return False

    gradient = t.work[:p]
    for j in range(p):
        gradient[j] = dot(system.columns[t.label[j]], residual) if t.label[j] < p else 0.0
    for position in range(p, p + len(t.links)):
        if t.label[position] < p:
            slope = dot(system.columns[t.label[position]], residual)
            add_scaled(gradient, slope, t.links[position - p])
    violations = 0
    for j in range(p):
        violations += (gradient[j] > tolerance * t.size[j]) & (t.value[j] < t.upper[j])
        violations += (gradient[j] < -tolerance * t.size[j]) & (t.value[j] > t.lower[j])
    return violations == 0 and _rows_agree(system, t, x, 1.0 + misfit + signal)


@step
def is_ray(system: System, t: Tableau) -> bool:
    """Check that K does not see the direction `t.move`."""
    direction, image = t.work[: len(t.x)], t.spare_column
    _gather(t, t.move, direction)
    fill(image, 0.0)
    signal = _subtract_image(system, direction, image)
    return math.sqrt(dot(image, image)) <= len(direction) * RAY_TOLERANCE * signal
