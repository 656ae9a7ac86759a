"""Constrained least squares: the kernels' answers, with a safer route for those that fail.

Vectors here are in the solver's coordinates. A kernel that fails its own check rebuilds its tableau
and goes on. If that is not enough, the solve is repeated here along other paths.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from ..common import Floats, Ints, Pool, SolverError
from ..common.arrays import pad
from ..kernels.active_set import solve
from ..kernels.active_set.exits import BUDGET, DONE, FAILED, RAY
from ..kernels.active_set.tableau import ITERATIONS, ROW_PASSES, System, Tableau
from .linear_programs import recedes
from .polyhedron import Polyhedron
from .workspace import Scratch, new_system, new_tableau, with_slots

AnyFit = TypeVar("AnyFit", covariant=True)

_ATTEMPTS = 3
_HAIR = 1e-10  # of a standard deviation
_BISECTIONS = 60
_OVERSHOOT = 1e-7
_NO_CONVERGENCE = (
    "the active-set solver could not meet the optimality conditions; "
    "K or the constraints may be too ill-conditioned for double precision"
)


@dataclass(frozen=True)
class Solver:
    """One least-squares problem, for the length of one call."""

    system: System
    rows: int  # of K, before padding
    start: Floats  # a feasible point
    pool: Pool
    scratch: Scratch

    @classmethod
    def of(
        cls, K: Floats, region: Polyhedron, start: Floats, pool: Pool, pins: int = 1
    ) -> "Solver":
        return cls(with_slots(new_system(K, region), pins), len(K), start, pool, Scratch())

    @property
    def K(self) -> Floats:
        return self.system.columns[: len(self.start), : self.rows].T

    @property
    def norms(self) -> Floats:
        """Those of K's columns."""
        return self.system.norms[: len(self.start)]

    @property
    def region(self) -> Polyhedron:
        system, p = self.system, len(self.start)
        rows, lower, upper = self._row_variables, system.lower, system.upper
        return Polyhedron(lower[:p], upper[:p], system.rows[:, :p], lower[rows], upper[rows])

    def tableau(self, *, carry_q: bool = False) -> Tableau:
        return new_tableau(self.system, self.rows, self.pool.stop, carry_q=carry_q)

    def spare_tableau(self) -> Tableau:
        """This thread's tableau for work that keeps none."""
        if self.scratch.tableau is None or self.scratch.tableau.stop is not self.pool.stop:
            self.scratch.tableau = self.tableau()
        return self.scratch.tableau

    def fit(
        self,
        y: Floats,
        start: Floats | None = None,
        pinned: tuple[Floats, ...] = (),
        *,
        reusable: bool = False,
    ) -> "Fit":
        """The best fit to y with the `pinned` functionals kept as they are at `start`.

        A `reusable` fit can start the fits to other data.
        """
        x = self.start if start is None else start
        try:
            return self._fit_directly(y, x, pinned, reusable)
        except SolverError:
            return self._loosened()._fit_directly(y, x, pinned, reusable)

    def on_face(self, x: Floats) -> "Solver":
        """The same problem, with the constraints that are active at x made equalities."""
        system, values = self.system, self._values(x)
        rounding = np.zeros(len(values))
        rounding[self._row_variables] = 1e-9 + 1e-14 * (np.abs(system.rows) @ np.abs(pad(x)))
        lower = np.where(values >= system.upper - rounding, system.upper, system.lower)
        upper = np.where(values <= system.lower + rounding, system.lower, system.upper)
        return self._within(np.minimum(lower, upper), upper, x)

    def centred_on(self, x: Floats) -> "Solver":
        """The same problem for the difference from the feasible point x."""
        system, values = self.system, self._values(x)
        lower, upper = np.minimum(system.lower - values, 0), np.maximum(system.upper - values, 0)
        fixed = system.lower == system.upper
        lower[fixed] = upper[fixed] = 0.0
        return self._within(lower, upper, np.zeros_like(x))

    def _loosened(self) -> "Solver":
        """Each inequality row a different hair wider, so that no walk circles where many meet."""
        system, hairs = self.system, np.zeros(len(self.system.lower))
        hairs[self._row_variables] = _HAIR * (2 + np.sin(np.arange(len(system.rows))))
        hairs[system.lower == system.upper] = 0.0
        return self._within(system.lower - hairs, system.upper + hairs, self.start)

    def _within(self, lower: Floats, upper: Floats, start: Floats) -> "Solver":
        return replace(self, system=self.system._replace(lower=lower, upper=upper), start=start)

    def _fit_directly(
        self, y: Floats, x: Floats, pinned: tuple[Floats, ...], reusable: bool
    ) -> "Fit":
        functionals = pad(np.array(pinned).reshape(len(pinned), len(x)))
        tableau, x, y = self.tableau(carry_q=reusable), pad(x), pad(y)
        for _ in range(_ATTEMPTS):
            if solve.fit(self.system, tableau, x, y, functionals):
                return Fit(self, tableau, y, pinned)
            self.pool.check()
            if not np.isfinite(x := tableau.x.copy()).all():
                break
        raise SolverError(_NO_CONVERGENCE)

    @property
    def _row_variables(self) -> slice:
        m, p = self.system.rows.shape
        return slice(p, p + m)

    def _values(self, x: Floats) -> Floats:
        """Every variable at x."""
        values = np.zeros(len(self.system.lower))
        values[: len(x)], values[self._row_variables] = x, self.system.rows[:, : len(x)] @ x
        return values


class Move(NamedTuple, Generic[AnyFit]):
    """Where a functional got to."""

    value: float
    increase: float  # of the chi-square, or the deviance
    status: int  # one of `kernels.active_set.exits`
    fit: AnyFit


class Draws(NamedTuple):
    llr: Floats  # (N,)
    shifts: Floats  # (N, n) the constrained fit's scores less the free fit's
    moves: Floats  # (N,) how far the free fit takes the first functional
    iterations: int
    row_passes: int  # over the factor, each a multiply-add for every unknown

    @classmethod
    def of(cls, llr: Floats, shifts: Floats, moves: Floats, tableau: Tableau) -> "Draws":
        """With the work that the tableau has counted."""
        return cls(llr, shifts, moves, *tableau.counters[[ITERATIONS, ROW_PASSES]].tolist())


@dataclass(frozen=True)
class Fit:
    """An optimum that has been verified. Nothing changes it, so threads may share it."""

    solver: Solver
    tableau: Tableau
    _y: Floats  # padded
    pinned: tuple[Floats, ...]

    @property
    def x(self) -> Floats:
        return self.tableau.x[: len(self.solver.start)]

    @property
    def y(self) -> Floats:
        return self._y[: self.solver.rows]

    @property
    def misfit(self) -> Floats:
        """y - K x."""
        return self.tableau.misfit[: self.solver.rows]

    @property
    def chi2(self) -> float:
        return float(self.tableau.misfit @ self.tableau.misfit)

    def multipliers(self) -> tuple[Floats, float]:
        """How fast half the chi-square falls as each row grows, and as the pinned h'x does."""
        solver, coordinates = self.solver, len(self.tableau.x)
        gradient = np.zeros(len(solver.system.lower))
        gradient[self.tableau.label[:coordinates]] = self.tableau.gradient
        return gradient[solver._row_variables], gradient[solver._row_variables.stop]

    def move(self, h: Floats, target: float, budget: float = np.inf) -> Move["Fit"]:
        """Pin h, and move it as near `target` as the constraints and the chi-square budget let."""
        with suppress(SolverError):
            return self._move_directly(h, target, budget)
        with suppress(SolverError):
            return self._move_as_a_step(h, target, budget)
        # In a flat valley with many edges, the walk may not come upon the way out.
        if np.isinf(target) and not self.pinned:
            with suppress(SolverError):
                if recedes(np.sign(target) * h, self.solver.region, self.solver.K):
                    return Move(target, 0.0, RAY, self)
        raise SolverError(_NO_CONVERGENCE)

    def hold(self, h: Floats, targets: Floats | float) -> Move["Fit"]:
        """Fix h (p,) or (k, p) at its targets, one row after another, as far as that goes."""
        move = Move(np.nan, 0.0, DONE, self)
        for row, target in zip(np.atleast_2d(h), np.atleast_1d(targets), strict=True):
            value, increase, status, fit = move.fit.move(row, target)
            move = Move(value, move.increase + increase, move.status or status, fit)
        return move

    def _move_directly(self, h: Floats, target: float, budget: float) -> Move["Fit"]:
        base, tableau = self, self.solver.tableau()
        for _ in range(_ATTEMPTS):
            outcome = base._move(tableau, h[None], np.array([target]), budget)
            (value,), (increase,), (status,) = outcome
            if status != FAILED:
                fit = Fit(self.solver, tableau, self._y, (*self.pinned, h))
                return Move(float(value), float(increase), int(status), fit)
            self.solver.pool.check()
            base = self.solver.fit(self.y, base.x, self.pinned)
        if np.isfinite(value) and increase > budget:
            return self._move_back(h, value, budget)
        raise SolverError(_NO_CONVERGENCE)

    def _move_back(self, h: Floats, beyond: float, budget: float) -> Move["Fit"]:
        """Find the end by bisection, after a walk that lost count of its cost and went past it."""
        inside, end = float(h @ self.x), self._move_directly(h, beyond, np.inf)
        if end.status != DONE or end.increase < budget:
            raise SolverError(_NO_CONVERGENCE)
        for _ in range(_BISECTIONS):
            if end.increase - budget <= _OVERSHOOT * (1 + budget):
                break
            middle = self._move_directly(h, (inside + end.value) / 2, np.inf)
            if middle.increase < budget:
                inside = middle.value
            else:
                end = middle
        return end._replace(status=BUDGET)

    def _move_as_a_step(self, h: Floats, target: float, budget: float) -> Move["Fit"]:
        """Take this fit as the origin, so that a large x does not swallow small steps."""
        here = self.solver.centred_on(self.x).fit(self.misfit, None, self.pinned)
        origin = float(h @ self.x)
        step, increase, status, there = here._move_directly(h, target - origin, budget)
        if status == RAY:
            return Move(target, 0.0, RAY, self)
        fit = self.solver.fit(self.y, self.x + there.x, there.pinned)
        return Move(target if status == DONE else origin + step, increase, status, fit)

    def move_each(self, H: Floats, targets: Floats, budget: float) -> tuple[Floats, Floats, Ints]:
        """The values, increases and statuses of one `move` for each row of H."""
        outcome = self._move(self.solver.spare_tableau(), H, targets, budget)
        for i in np.flatnonzero(outcome[2] == FAILED):
            outcome[0][i], outcome[1][i], outcome[2][i], _ = self.move(H[i], targets[i], budget)
        return outcome

    def ends(self, h: Floats, sign: float, budgets: Floats) -> Floats:
        """How far h gets on each of some ascending budgets. Each move goes on from the last."""
        target, values = np.array([sign * np.inf]), np.empty(len(budgets))
        last, spent = self, 0.0
        for i, budget in enumerate(budgets):
            status, tableau = FAILED, self.solver.tableau()
            if i:
                (value,), (more,), (status,) = last._move(
                    tableau, h[None], target, budget - spent, True
                )
                last, spent = replace(last, tableau=tableau), spent + more
            if status == FAILED:
                value, spent, status, last = self.move(h, sign * np.inf, budget)
            values[i:] = value
            if status != BUDGET:  # more would not help
                break
        return values

    def pinned_llr(self, data: Floats) -> Draws:
        """The llr of the pinned functionals' values for each row of data. Needs a reusable fit."""
        solver, tableau = self.solver, self.solver.spare_tableau()
        tableau.counters[ITERATIONS] = tableau.counters[ROW_PASSES] = 0
        (llr, moves), shifts = np.empty((2, len(data))), np.empty((len(data), len(self._y)))
        solve.pinned_llr(
            solver.system, self.tableau, tableau, self._y, pad(data), llr, shifts, moves
        )
        for i in np.flatnonzero(np.isnan(llr)):
            constrained = solver.fit(data[i], self.x, self.pinned)
            free = solver.fit(data[i], constrained.x)
            llr[i] = max(constrained.chi2 - free.chi2, 0.0)
            shifts[i] = constrained.tableau.misfit - free.tableau.misfit
            moves[i] = self.pinned[0] @ (free.x - self.x)
        return Draws.of(llr, shifts[:, : solver.rows], moves, tableau)

    def batch_llr(self, data: Floats, H: Floats, targets: Floats) -> Floats:
        """The llr (N, k) of each row of data at its own targets for H. Needs a reusable fit."""
        solver = self.solver
        values, increases, statuses = _outcome(targets.shape)
        tableaus = self.tableau, solver.tableau(), solver.spare_tableau()
        given = self._y, pad(data), pad(H), np.array(targets, order="C")
        solve.batch_llr(solver.system, *tableaus, *given, values, increases, statuses)
        for i in np.flatnonzero(np.any(statuses == FAILED, axis=1)):
            again = solver.fit(data[i]).move_each(H, targets[i], np.inf)
            values[i], increases[i], statuses[i] = again
        return np.where(statuses == DONE, increases, np.inf)

    def _move(
        self, tableau: Tableau, H: Floats, targets: Floats, budget: float, is_pinned: bool = False
    ) -> tuple[Floats, Floats, Ints]:
        outcome = _outcome(targets.shape)
        given = self._y, pad(H), targets, float(budget), is_pinned
        solve.move(self.solver.system, self.tableau, tableau, *given, *outcome)
        return outcome


def _outcome(shape: tuple[int, ...]) -> tuple[Floats, Floats, Ints]:
    return np.empty(shape), np.empty(shape), np.empty(shape, np.int64)
