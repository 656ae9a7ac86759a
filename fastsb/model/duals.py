"""Linear bounds on a functional in terms of K x, from the duals of its endpoint problems."""

from typing import NamedTuple

import numpy as np

from ..errors import SolverError
from ..kernels.jit import Floats
from ..kernels.tableau import BUDGET, RAY
from .solver import Fit, Move

# A dual inequality that misses by less than this share of its terms is off by rounding only.
_ROUNDING = 1e-9


class LinearBound(NamedTuple):
    """`h'x <= weights @ K x + constant` for every x in X."""

    weights: Floats
    constant: float


def _support(coefficients: Floats, lower: Floats, upper: Floats) -> tuple[float, Floats]:
    """The greatest `coefficients @ v` over a box, without the unbounded terms; and those."""
    limits = np.where(coefficients > 0, upper, lower)
    finite = np.isfinite(limits)
    terms = coefficients[finite] * limits[finite]
    return float(terms.sum() + 1e-15 * np.abs(terms).sum()), np.abs(coefficients) * ~finite


def _certify(h: Floats, move: Move, margins: Floats) -> tuple[LinearBound, float]:
    """The bound that an endpoint's multipliers prove, and the worst miss of a dual inequality."""
    # Fitting again from the endpoint sheds the rounding error of the way there.
    fit = move.fit.solver.fit(move.fit.y, move.fit.x, move.fit.pinned)
    system, tableau = fit.solver.system, fit.tableau
    p, m = len(h), len(system.rows)
    gradient = np.zeros(len(system.lower))
    gradient[tableau.label[:p]] = tableau.gradient
    slope = -gradient[p + m]  # of half the chi-square in h'x
    weights = -tableau.misfit / slope
    multipliers = gradient[p : p + m] / slope + margins[p:]
    lower, upper = system.lower[p : p + m], system.upper[p : p + m]
    multipliers[np.isinf(np.where(multipliers > 0, upper, lower))] = 0.0

    remainder = h - system.columns @ weights - multipliers @ system.rows
    constant, misses = _support(remainder, system.lower[:p], system.upper[:p])
    constant += _support(multipliers, lower, upper)[0]
    terms = (
        np.abs(h)
        + system.norms * np.linalg.norm(weights)
        + np.abs(multipliers) @ np.abs(system.rows)
    )
    if not np.all(misses <= _ROUNDING * terms):
        raise SolverError("the weights of a linear interval fail their dual inequalities")
    return LinearBound(weights, constant), float(misses.max())


def upper_bound(pilot: Fit, h: Floats, radius: float) -> LinearBound | None:
    """The bound that is tightest `radius` standard deviations from the pilot, if any exists."""
    system = pilot.solver.system
    p, variables = len(h), len(h) + len(system.rows)
    move = pilot.move(h, np.inf, radius**2)
    if move.status == RAY:
        return None
    if move.status != BUDGET:  # the constraints alone do better than the data
        return LinearBound(np.zeros_like(pilot.y), move.value)
    bound, miss = _certify(h, move, np.zeros(variables))
    if not miss:
        return bound

    # Repair: bound a functional that leans a little away from each one-sided constraint. For h
    # itself those multipliers are then positive by a margin, which rounding cannot cross.
    outward = np.isfinite(system.upper[:variables]) * 1.0 - np.isfinite(system.lower[:variables])
    outward[:p] *= system.norms > 0
    margins = 1e3 * miss * outward
    move = pilot.move(h - margins[:p] - margins[p:] @ system.rows, np.inf, radius**2)
    # Along a ray that K does not see, the inequalities can only hold as equalities.
    return _certify(h, move, margins)[0] if move.status == BUDGET else bound
