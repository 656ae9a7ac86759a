"""Constrained least squares: the kernels' answers, with a safer route for those that fail.

Vectors here are in the solver's coordinates and padded. A kernel that fails its own check rebuilds
its tableau and goes on. If that is not enough, the solve is repeated here along other paths.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from ..common.arrays import Floats, Ints
from ..common.errors import SolverError
from ..common.parallel import Pool
from ..kernels.active_set import solve
from ..kernels.active_set.tableau import (
    BUDGET,
    DONE,
    FAILED,
    ITERATIONS,
    RAY,
    ROW_PASSES,
    System,
    Tableau,
)
from .linear_programs import recedes
from .polyhedron import Polyhedron
from .workspace import new_tableau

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

    def tableau(self, *, carry_q: bool = False) -> Tableau:
        return new_tableau(self.system, self.rows, self.pool.stop, carry_q=carry_q)

    def scratch(self) -> Tableau:
        """This thread's tableau for work that keeps none."""
        shape, reused = f"{self.rows} {self.system.rows.shape}", vars(self.pool.local)
        if shape not in reused:
            reused[shape] = self.tableau()
        return reused[shape]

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

    def _loosened(self) -> "Solver":
        """Each inequality row a different hair wider, so that no walk circles where many meet."""
        system, (m, p) = self.system, self.system.rows.shape
        hairs = np.zeros(len(system.lower))
        hairs[p : p + m] = _HAIR * (2 + np.sin(np.arange(m)))
        hairs[system.lower == system.upper] = 0.0
        wider = system._replace(lower=system.lower - hairs, upper=system.upper + hairs)
        return Solver(wider, self.rows, self.start, self.pool)

    def _fit_directly(
        self, y: Floats, x: Floats, pinned: tuple[Floats, ...], reusable: bool
    ) -> "Fit":
        functionals = np.array(pinned).reshape(len(pinned), len(x))
        tableau = self.tableau(carry_q=reusable)
        for _ in range(_ATTEMPTS):
            if solve.fit(self.system, tableau, x, y, functionals):
                return Fit(self, tableau, y, pinned)
            self.pool.check()
            if not np.isfinite(x := tableau.x.copy()).all():
                break
        raise SolverError(_NO_CONVERGENCE)

    def on_face(self, x: Floats) -> "Solver":
        """The same problem, with the constraints that are active at x made equalities."""
        system, p = self.system, len(x)
        values, rounding = self._values(x), np.zeros(len(system.lower))
        rows = slice(p, p + len(system.rows))
        rounding[rows] = 1e-9 + 1e-14 * (np.abs(system.rows) @ np.abs(x))
        lower = np.where(values >= system.upper - rounding, system.upper, system.lower)
        upper = np.where(values <= system.lower + rounding, system.lower, system.upper)
        return Solver(
            system._replace(lower=np.minimum(lower, upper), upper=upper), self.rows, x, self.pool
        )

    def centred_on(self, x: Floats) -> "Solver":
        """The same problem for the difference from the feasible point x."""
        system, values = self.system, self._values(x)
        lower, upper = np.minimum(system.lower - values, 0), np.maximum(system.upper - values, 0)
        fixed = system.lower == system.upper
        lower[fixed] = upper[fixed] = 0.0
        return Solver(
            system._replace(lower=lower, upper=upper), self.rows, np.zeros_like(x), self.pool
        )

    def _values(self, x: Floats) -> Floats:
        """Every variable at x."""
        values = np.zeros(len(self.system.lower))
        values[: len(x) + len(self.system.rows)] = np.append(x, self.system.rows @ x)
        return values

    @property
    def region(self) -> Polyhedron:
        rows, lower, upper = self.system.rows, self.system.lower, self.system.upper
        m, p = rows.shape
        return Polyhedron(lower[:p], upper[:p], rows, lower[p : p + m], upper[p : p + m])

    def recedes(self, h: Floats) -> bool:
        """Whether h'x can grow for ever without a change in K x."""
        return recedes(h, self.region, self.system.columns.T)


class Move(NamedTuple, Generic[AnyFit]):
    """Where a functional got to."""

    value: float
    rise: float  # of the chi-square, or the deviance
    status: int  # of `kernels.tracing.trace`
    fit: AnyFit


class Draws(NamedTuple):
    llr: Floats  # (N,)
    shifts: Floats  # (N, n) the constrained fit's scores less the free fit's
    iterations: int
    row_passes: int  # over the factor, each a multiply-add for every unknown


@dataclass(frozen=True)
class Fit:
    """An optimum that has been verified. Nothing changes it, so threads may share it."""

    solver: Solver
    tableau: Tableau
    y: Floats
    pinned: tuple[Floats, ...]

    @property
    def x(self) -> Floats:
        return self.tableau.x

    @property
    def chi2(self) -> float:
        return float(self.tableau.misfit @ self.tableau.misfit)

    def move(self, h: Floats, target: float, budget: float = np.inf) -> Move["Fit"]:
        """Pin h, and move it as near `target` as the constraints and the chi-square budget let."""
        with suppress(SolverError):
            return self._move_directly(h, target, budget)
        with suppress(SolverError):
            return self._move_as_a_step(h, target, budget)
        # In a flat valley with many edges, the walk may not come upon the way out.
        if np.isinf(target) and not self.pinned:
            with suppress(SolverError):
                if self.solver.recedes(np.sign(target) * h):
                    return Move(target, 0.0, RAY, self)
        raise SolverError(_NO_CONVERGENCE)

    def _move_directly(self, h: Floats, target: float, budget: float) -> Move["Fit"]:
        base, tableau = self, self.solver.tableau()
        for _ in range(_ATTEMPTS):
            (value,), (rise,), (status,) = base._move(tableau, h[None], np.array([target]), budget)
            if status != FAILED:
                fit = Fit(self.solver, tableau, self.y, (*self.pinned, h))
                return Move(float(value), float(rise), int(status), fit)
            self.solver.pool.check()
            base = self.solver.fit(self.y, base.x, self.pinned)
        if np.isfinite(value) and rise > budget:
            return self._move_back(h, value, budget)
        raise SolverError(_NO_CONVERGENCE)

    def _move_back(self, h: Floats, beyond: float, budget: float) -> Move["Fit"]:
        """Find the end by bisection, after a walk that lost count of its cost and went past it."""
        inside, end = float(h @ self.x), self._move_directly(h, beyond, np.inf)
        if end.status != DONE or end.rise < budget:
            raise SolverError(_NO_CONVERGENCE)
        for _ in range(_BISECTIONS):
            if end.rise - budget <= _OVERSHOOT * (1 + budget):
                break
            middle = self._move_directly(h, (inside + end.value) / 2, np.inf)
            if middle.rise < budget:
                inside = middle.value
            else:
                end = middle
        return end._replace(status=BUDGET)

    def _move_as_a_step(self, h: Floats, target: float, budget: float) -> Move["Fit"]:
        """Take this fit as the origin, so that a large x does not swallow small steps."""
        here = self.solver.centred_on(self.x).fit(self.tableau.misfit, None, self.pinned)
        origin = float(h @ self.x)
        step, rise, status, there = here._move_directly(h, target - origin, budget)
        if status == RAY:
            return Move(target, 0.0, RAY, self)
        fit = self.solver.fit(self.y, self.x + there.x, there.pinned)
        return Move(target if status == DONE else origin + step, rise, status, fit)

    def move_each(self, H: Floats, targets: Floats, budget: float) -> tuple[Floats, Floats, Ints]:
        """The values, rises and statuses of one `move` for each row of H."""
        outcome = self._move(self.solver.scratch(), H, targets, budget)
        for i in np.flatnonzero(outcome[2] == FAILED):
            outcome[0][i], outcome[1][i], outcome[2][i], _ = self.move(H[i], targets[i], budget)
        return outcome

    def pinned_llr(self, data: Floats) -> Draws:
        """The llr of the pinned functional's value for each row of data. Needs a reusable fit."""
        solver, tableau = self.solver, self.solver.scratch()
        tableau.counters[ITERATIONS] = tableau.counters[ROW_PASSES] = 0
        llr, shifts = np.empty(len(data)), np.empty(data.shape)
        solve.pinned_llr(solver.system, self.tableau, tableau, self.y, data, llr, shifts)
        for i in np.flatnonzero(np.isnan(llr)):
            constrained = solver.fit(data[i], self.x, self.pinned)
            free = solver.fit(data[i], constrained.x)
            llr[i] = max(constrained.chi2 - free.chi2, 0.0)
            shifts[i] = constrained.tableau.misfit - free.tableau.misfit
        return Draws(llr, shifts, *tableau.counters[[ITERATIONS, ROW_PASSES]].tolist())

    def batch_llr(self, data: Floats, H: Floats, targets: Floats) -> Floats:
        """The llr (N, k) of each row of data at its own targets for H. Needs a reusable fit."""
        solver = self.solver
        values, rises, statuses = _outcome(targets.shape)
        tableaus = self.tableau, solver.tableau(), solver.scratch()
        solve.batch_llr(solver.system, *tableaus, self.y, data, H, targets, values, rises, statuses)
        for i in np.flatnonzero(np.any(statuses == FAILED, axis=1)):
            values[i], rises[i], statuses[i] = solver.fit(data[i]).move_each(H, targets[i], np.inf)
        return np.where(statuses == DONE, rises, np.inf)

    def _move(
        self, tableau: Tableau, H: Floats, targets: Floats, budget: float
    ) -> tuple[Floats, Floats, Ints]:
        outcome = _outcome(targets.shape)
        system = self.solver.system
        solve.move(system, self.tableau, tableau, self.y, H, targets, budget, *outcome)
        return outcome


def _outcome(shape: tuple[int, ...]) -> tuple[Floats, Floats, Ints]:
    return np.empty(shape), np.empty(shape), np.empty(shape, np.int64)
