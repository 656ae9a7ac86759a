"""The linear programs, solved by HiGHS."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse

from ..errors import SolverError
from ..kernels.jit import Floats

_TOLERANCE = 1e-9
# How far a point may be moved to meet the rows, in multiples of its violation.
_REACH = 100.0


@dataclass(frozen=True)
class Polyhedron:
    """`lower <= x <= upper` and `row_lower <= rows @ x <= row_upper`."""

    lower: Floats
    upper: Floats
    rows: Floats
    row_lower: Floats
    row_upper: Floats

    @property
    def all_lower(self) -> Floats:
        return np.concatenate([self.lower, self.row_lower])

    @property
    def all_upper(self) -> Floats:
        return np.concatenate([self.upper, self.row_upper])

    @property
    def has_inequalities(self) -> bool:
        lower, upper = self.all_lower, self.all_upper
        return bool(np.any((lower < upper) & (np.isfinite(lower) | np.isfinite(upper))))

    def violations(self, x: Floats) -> Floats:
        """By how much x misses each bound and then each row."""
        values = np.concatenate([x, self.rows @ x])
        return np.maximum(np.maximum(self.all_lower - values, values - self.all_upper), 0.0)

    def around(self, x: Floats, unit: float) -> "Polyhedron":
        """The same set in the coordinates `(point - x) / unit`."""
        values = self.rows @ x
        return Polyhedron(
            (self.lower - x) / unit,
            (self.upper - x) / unit,
            self.rows,
            (self.row_lower - values) / unit,
            (self.row_upper - values) / unit,
        )


def maximise(objective: Floats, region: Polyhedron) -> Floats | None:
    """A maximiser of a linear function that is bounded on the region; None if that is empty."""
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
    for presolve in ("on", "off"):  # presolve can misjudge a degenerate program
        highs = highspy.Highs()
        highs.setOptionValue("output_flag", False)
        highs.setOptionValue("presolve", presolve)
        highs.setOptionValue("primal_feasibility_tolerance", _TOLERANCE)
        highs.setOptionValue("small_matrix_value", 1e-12)
        highs.passModel(program)
        highs.run()
        status = highs.getModelStatus()
        if status == statuses.kOptimal:
            return np.array(highs.getSolution().col_value)
    if status in (statuses.kInfeasible, statuses.kUnboundedOrInfeasible):
        return None
    raise SolverError(f"HiGHS ended a linear program with: {highs.modelStatusToString(status)}")


def recedes(objective: Floats, region: Polyhedron, K: Floats) -> bool:
    """Whether the objective grows along a direction of the region that K does not see."""
    lower, upper = np.isinf(region.all_lower) * -1.0, np.isinf(region.all_upper) * 1.0
    p, unseen = len(objective), np.zeros(len(K))
    limits = np.append(lower[p:], unseen), np.append(upper[p:], unseen)
    direction = maximise(
        objective, Polyhedron(lower[:p], upper[:p], np.vstack([region.rows, K]), *limits)
    )
    return direction is not None and objective @ direction > 1e-6 * np.abs(objective).max()


def farthest_unseen(objective: Floats, region: Polyhedron, K: Floats, x: Floats) -> Floats:
    """The best point of the region with the same K x as its point x. K has full row rank."""
    # Orthonormal rows keep HiGHS's tolerance from letting K's weak directions through.
    seen, around = np.linalg.qr(K.T)[0].T, region.around(x, 1.0)
    limits = (
        np.append(around.row_lower, np.zeros(len(K))),
        np.append(around.row_upper, np.zeros(len(K))),
    )
    step = maximise(
        objective, Polyhedron(around.lower, around.upper, np.vstack([region.rows, seen]), *limits)
    )
    if step is None:
        raise SolverError("HiGHS found no point with the same K x, though x itself is one")
    return np.clip(x + step, region.lower, region.upper)


def feasible_point(region: Polyhedron, near: Floats | float = 0.0) -> Floats | None:
    """A point that meets every constraint up to rounding, or None if there is none."""
    x = np.clip(near, region.lower, region.upper)
    # HiGHS's tolerance is absolute, so each round magnifies what is still violated.
    for _ in range(6):
        missed = region.violations(x)[len(x) :]
        missed[missed <= 1e-13 * (np.abs(region.rows) @ np.abs(x))] = 0.0
        if not missed.any():
            return x
        around = region.around(x, missed.max())
        if np.ndim(near):  # any vertex will not do: stay close
            close = np.clip([around.lower, around.upper], -_REACH, _REACH)
            around = replace(around, lower=close[0], upper=close[1])
        correction = maximise(np.zeros(len(x)), around)
        if correction is None:
            break
        step = missed.max() * correction
        x = np.where(np.abs(x + step) > 1e-14 * np.abs(x), x + step, 0.0)
        x = np.clip(x, region.lower, region.upper)
    # Repeated equalities may contradict each other in their last digits.
    rounding = 1e-10 * np.abs(region.rows).sum(axis=1) * np.abs(x).max()
    if np.all(region.violations(x)[len(x) :] <= rounding):
        return x
    if correction is None:
        return None
    raise SolverError("HiGHS found no point that meets the constraints to full precision")
