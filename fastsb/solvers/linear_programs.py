"""The linear programs, solved by HiGHS."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from ..common import Floats, SolverError
from ..common.arrays import binary_scale
from .polyhedron import HARMLESS, Polyhedron

_TOLERANCE = 1e-9
# How far a point may be moved to meet the rows, in multiples of its violation.
_REACH = 100.0
_EPS = float(np.finfo(float).eps)
# What a row may be granted, as a share of its terms, and at most in standard deviations.
_SLACKS, _MOST_SLACK = (0.0, _EPS, 8 * _EPS, 1e-12, 1e-10), 1e-3
_STRICT: dict[str, Any] = {
    "primal_feasibility_tolerance": _TOLERANCE,
    "dual_feasibility_tolerance": _TOLERANCE,
    "small_matrix_value": 1e-12,
    "infinite_bound": np.inf,
}
_AS_GIVEN = _STRICT | {"presolve": "off", "simplex_scale_strategy": 0}
# Presolve can misjudge a degenerate program, and far tails in the rows can defeat the simplex.
_ROUTES = [_STRICT, _STRICT | {"presolve": "off"}, {"solver": "ipm", "run_crossover": "off"}]


def maximise(objective: Floats, region: Polyhedron, *, scaled: bool = False) -> Floats | None:
    """A maximiser of a linear function that is bounded on the region; None if that is empty.

    A program that is `scaled` already is solved faster, and more surely, if HiGHS leaves it so.
    """
    import highspy  # most problems never need it, and it is slow to load

    matrix = scipy.sparse.csc_array(region.rows)
    program = highspy.HighsLp()
    program.num_row_, program.num_col_ = region.rows.shape
    program.col_cost_ = -objective
    program.col_lower_, program.col_upper_ = region.lower, region.upper
    program.row_lower_, program.row_upper_ = region.row_lower, region.row_upper
    program.a_matrix_.start_, program.a_matrix_.index_ = matrix.indptr, matrix.indices
    program.a_matrix_.value_ = matrix.data

    statuses = highspy.HighsModelStatus
    found = []
    # A cycling simplex method would never return.
    limits = {"simplex_iteration_limit": 200 * (10 + sum(matrix.shape)), "ipm_iteration_limit": 300}
    for route in [_AS_GIVEN, *_ROUTES] if scaled else _ROUTES:
        highs = highspy.Highs()
        for name, value in {"output_flag": False, **limits, **route}.items():
            highs.setOptionValue(name, value)
        highs.passModel(program)
        highs.run()
        status = highs.getModelStatus()
        if status == statuses.kOptimal:
            return np.array(highs.getSolution().col_value)
        found.append(status in (statuses.kInfeasible, statuses.kUnboundedOrInfeasible))
        if len(found) > 1 and any(found):
            return None
    raise SolverError(f"HiGHS ended a linear program with: {highs.modelStatusToString(status)}")


def recedes(objective: Floats, region: Polyhedron, K: Floats) -> bool:
    """Whether the objective grows along a direction of the region that K does not see."""
    lower, upper = np.isinf(region.all_lower) * -1.0, np.isinf(region.all_upper) * 1.0
    p, unseen = len(objective), np.zeros(len(K))
    limits = np.append(lower[p:], unseen), np.append(upper[p:], unseen)
    cone = Polyhedron(lower[:p], upper[:p], np.vstack([region.rows, K]), *limits)
    direction = maximise(objective, cone)
    return direction is not None and objective @ direction > 1e-6 * np.abs(objective).max()


def farthest_unseen(objective: Floats, region: Polyhedron, K: Floats, x: Floats) -> Floats:
    """The best point of the region with the same K x as its point x. K has full row rank."""
    # Orthonormal rows keep HiGHS's tolerance from letting K's weak directions through.
    seen, around = np.linalg.qr(K.T)[0].T, region.seen_from(x)
    step = maximise(objective, around.with_rows(seen, *np.zeros((2, len(K)))))
    if step is None:
        raise SolverError("HiGHS found no point with the same K x, though x itself is one")
    return np.clip(x + step, region.lower, region.upper)


def feasible_point(region: Polyhedron, near: Floats | float = 0.0) -> Floats | None:
    """A point that meets every constraint up to rounding, or None if there is none.

    One unit of x is about a standard deviation, and a fit inherits what its start violates.
    """
    x, stays_near = np.clip(near, region.lower, region.upper), bool(np.ndim(near))
    # Rows that meet in a point may contradict each other in their last digits. They get the least
    # slack that reconciles them.
    for share in _SLACKS:
        x, contradictory = _approach(region, x, share, stays_near)
        size = np.abs(region.rows).sum(axis=1) * np.abs(x).max()
        allowed = _within_noise(1e-10, size) + 2 * _slack(share, size)
        if np.all(region.violations(x)[len(x) :] <= allowed):
            return x
    if contradictory:
        return None
    raise SolverError("HiGHS found no point that meets the constraints to full precision")


def _within_noise(share: float, size: Floats) -> Floats:
    """A share of the rows' size, but no more than is harmless or than rounding forces."""
    return np.minimum(share * size, HARMLESS + 2 * _EPS * size)


def _slack(share: float, size: Floats) -> Floats:
    return np.minimum(share * size, _MOST_SLACK + 8 * _EPS * size)


def _approach(region: Polyhedron, x: Floats, share: float, stays_near: bool) -> tuple[Floats, bool]:
    """Move x into the region, whose rows have some slack. Also says whether that is empty."""
    # HiGHS's tolerance is absolute, so each round magnifies what is still violated.
    for _ in range(6):
        size = np.abs(region.rows) @ np.abs(x)
        slack = _slack(share, size)
        lower, upper = region.row_lower - slack, region.row_upper + slack
        wider = replace(region, row_lower=lower, row_upper=upper)
        missed = wider.violations(x)[len(x) :]
        missed[missed <= _within_noise(1e-13, size)] = 0.0
        if not missed.any():
            break
        around = wider.around(x, missed.max())
        if stays_near:  # any vertex will not do
            close = np.clip([around.lower, around.upper], -_REACH, _REACH)
            around = replace(around, lower=close[0], upper=close[1])
        correction = maximise(np.zeros(len(x)), around)
        if correction is None:
            return x, True
        step = missed.max() * correction
        x = np.where(np.abs(x + step) > 1e-14 * np.abs(x), x + step, 0.0)
        x = np.clip(x, region.lower, region.upper)
    return x, False


def lift_rows(
    rows: Floats, offsets: Floats, region: Polyhedron, x: Floats
) -> tuple[Floats, NDArray[np.bool_]]:
    """A point at which `rows @ x + offsets` is positive wherever it can be, and where that is.

    None of these is negative on the region, and x is a point of it.
    """

    def positive(point: Floats) -> NDArray[np.bool_]:
        return rows @ point + offsets > 1e-12 * (np.abs(rows) @ np.abs(point) + np.abs(offsets))

    inward = np.clip(x + 1.0, region.lower, region.upper)
    points = [x] if region.violations(inward).any() else [x, inward]
    sizes = binary_scale(rows)
    while (flat := ~positive(np.mean(points, axis=0)) & (sizes > 0)).any():
        # Raise each of the remaining rows by up to one unit.
        (m, p), k = region.rows.shape, int(flat.sum())
        around = region.seen_from(x)
        limits = np.append(around.lower, np.zeros(k)), np.append(around.upper, np.ones(k))
        padded = np.hstack([region.rows, np.zeros((m, k))])
        program = Polyhedron(*limits, padded, around.row_lower, around.row_upper).with_rows(
            np.hstack([rows[flat] / sizes[flat, None], -np.eye(k)]), np.zeros(k), np.full(k, np.inf)
        )
        step = maximise(np.append(np.zeros(p), np.ones(k)), program)
        if step is None or step[p:].max() <= 10 * _TOLERANCE:
            break
        points.append(np.clip(x + step[:p], region.lower, region.upper))
        if not positive(np.mean(points, axis=0))[flat].any():
            break
    point = np.mean(points, axis=0)
    return np.clip(point, region.lower, region.upper), positive(point)
