"""Linear bounds on a functional in terms of K x, from the duals of its endpoint problems."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ..common import Floats, SolverError
from ..solvers import BUDGET, RAY, Fit, Solver

# A dual inequality that misses by less than this share of its terms is off by rounding only.
_ROUNDING = 1e-9


class LinearBound(NamedTuple):
    """`h'x <= weights @ K x + constant` for every x in X."""

    weights: Floats
    constant: float


class Proof(NamedTuple):
    bound: LinearBound
    multipliers: Floats  # of X's rows
    miss: float  # the most by which a dual inequality fails


def _support(coefficients: Floats, lower: Floats, upper: Floats) -> tuple[float, Floats]:
    """The greatest `coefficients @ v` over a box, without the unbounded terms; and those."""
    limits = np.where(coefficients > 0, upper, lower)
    finite = np.isfinite(limits)
    terms = coefficients[finite] * limits[finite]
    return float(terms.sum() + 1e-15 * np.abs(terms).sum()), np.abs(coefficients) * ~finite


def _certify(h: Floats, fit: Fit, margins: Floats) -> Proof | None:
    """What an endpoint's multipliers prove."""
    X, (of_rows, of_functional) = fit.solver.region, fit.multipliers()
    slope = -of_functional  # of half the chi-square in h'x
    if not slope > 0:
        return None
    multipliers = of_rows / slope + margins[len(h) :]
    multipliers[np.isinf(np.where(multipliers > 0, X.row_upper, X.row_lower))] = 0.0
    return _check(h, fit.solver, -fit.misfit / slope, multipliers)


def _check(h: Floats, solver: Solver, weights: Floats, multipliers: Floats) -> Proof | None:
    X = solver.region
    constant, misses = _support(h - weights @ solver.K - multipliers @ X.rows, X.lower, X.upper)
    constant += _support(multipliers, X.row_lower, X.row_upper)[0]
    terms = np.abs(h) + solver.norms * np.linalg.norm(weights)
    terms += np.abs(multipliers) @ np.abs(X.rows)
    if not np.all(misses <= _ROUNDING * terms + 1e-15 * np.abs(h).max()):
        return None
    return Proof(LinearBound(weights, constant), multipliers, float(misses.max()))


def _proof(h: Floats, endpoint: Fit, margins: Floats) -> Proof | None:
    if proof := _certify(h, endpoint, margins):
        return proof
    # Fitting again from the endpoint sheds the rounding error of the way there.
    return _certify(h, endpoint.solver.fit(endpoint.y, endpoint.x, endpoint.pinned), margins)


def upper_bound(pilot: Fit, h: Floats, radius: float) -> LinearBound | None:
    """The bound that is tightest `radius` standard deviations from the pilot, if any exists."""
    # Around the pilot, a small weight is not lost in the rounding error of large data.
    centred = pilot.solver.centred_on(pilot.x).fit(np.zeros_like(pilot.y))
    if (bound := _centred_bound(centred, h, radius)) is None:
        return None
    offset = h @ pilot.x - bound.weights @ (pilot.solver.K @ pilot.x)
    return LinearBound(bound.weights, bound.constant + float(offset))


def _centred_bound(pilot: Fit, h: Floats, radius: float) -> LinearBound | None:
    X, p = pilot.solver.region, len(h)
    move = pilot.move(h, np.inf, radius**2)
    if move.status == RAY:
        return None
    if move.status != BUDGET:  # the constraints alone do better than the data
        return LinearBound(np.zeros_like(pilot.y), move.value)
    if not (proof := _proof(h, move.fit, np.zeros(p + len(X.rows)))):
        raise SolverError("the weights of a linear interval fail their dual inequalities")
    bound, multipliers, miss = proof
    if not miss:
        return bound

    # Repair: lean a little away from each one-sided constraint. Its multiplier is then positive by
    # a margin, which rounding cannot cross.
    outward = np.isfinite(X.all_upper) * 1.0 - np.isfinite(X.all_lower)
    outward[:p] *= pilot.solver.norms > 0
    margins = 1e3 * miss * outward
    # If K's columns all point the same way, as a response's do, the weights themselves can lean.
    leaned = _check(h, pilot.solver, bound.weights - pilot.solver.K @ margins[:p], multipliers)
    if leaned and not leaned.miss:
        return leaned.bound
    with suppress(SolverError):
        move = pilot.move(h - margins[:p] - margins[p:] @ X.rows, np.inf, radius**2)
        if move.status == BUDGET and (repaired := _proof(h, move.fit, margins)):
            return repaired.bound
    # Along a ray that K does not see, or a hidden equality, there is no room for a margin.
    return bound
