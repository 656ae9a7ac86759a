"""Local fits of a nonlinear model, side by side, so that it is evaluated at many points at once.

A data set is a pair of rows: the measurements, and the known part of their means.
"""

import threading
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ..common import Floats, Ints, Pool, spans
from ..common.arrays import aligned, pad
from ..kernels.active_set.exits import DONE, WALL
from ..kernels.active_set.tableau import System, Tableau
from ..kernels.algebra.dense import PANEL
from ..kernels.algebra.lanes import padded
from ..kernels.nonlinear.iteration import NEARLY, advance
from ..kernels.nonlinear.likelihood import total_deviances
from ..kernels.nonlinear.state import (
    BLOCKED,
    PROGRESS,
    SETTLED,
    STARTING,
    Evaluations,
    Fits,
    Layout,
    Workspace,
)
from .polyhedron import Polyhedron
from .workspace import new_system, new_tableau, with_slots

# Fits that run side by side have Jacobians of about so many entries in all, which stay in cache.
_ENTRIES_AT_ONCE, _MOST_AT_ONCE = 300_000, 4096


class Evaluator(Protocol):
    """A model, as the fits call it. The rows h (k, ...) say which functionals are pinned."""

    def evaluate(self, z: Floats, h: Floats, pool: Pool) -> Evaluations: ...

    def check_finite(self, z: Floats, h: Floats, pool: Pool, *, is_final: bool) -> None:
        """Raise what is wrong there. Unless it `is_final`, a fit may step back from overflow."""


class Accuracy(NamedTuple):
    gap: float  # a fit ends once a step promises less than this much deviance
    steps: int  # or fails after so many


class Optima(NamedTuple):
    """Where N fits ended."""

    z: Floats  # (N, p)
    deviance: Floats  # (N,) infinite if the start was impossible
    status: Ints  # (N,) DONE, WALL short of a target, FAILED or IMPOSSIBLE
    scores: Floats  # (N, n)
    slopes: Floats  # (N, k) of the deviance in each target
    misses: Floats  # (N, k) each functional less its target
    is_met: NDArray[np.bool_]  # (N,) whether z is at the targets, even if the fit has failed

    def have_ended(self, errors: Floats | float) -> NDArray[np.bool_]:
        """Which have converged. At a functional's extreme, a fit stalls within these `errors`."""
        is_near = self.is_met | np.all(np.abs(self.misses) <= errors, axis=1)
        return (self.status == DONE) | ((self.status == WALL) & is_near)

    def only(self, chosen: Ints | slice) -> "Optima":
        parts: list[Any] = [part[chosen] for part in self]
        return Optima(*parts)


def joined(parts: list[Optima]) -> Optima:
    return parts[0] if len(parts) == 1 else Optima(*map(np.concatenate, zip(*parts, strict=True)))


class NonlinearSolver:
    """One likelihood under its constraints. Threads may share it."""

    def __init__(
        self,
        region: Polyhedron,
        units: Floats,
        typical: Floats,
        weights: Floats,
        mean_variance: Floats,
    ) -> None:
        """See `Layout`."""
        given = mean_variance, weights, pad(units), typical, *vars(region).values()
        self._layout = Layout(*(np.array(part, order="C") for part in given))
        self._n, self._p = len(weights), len(units)
        self._floors = min(int(np.sum(mean_variance == 0)), self._p, 8)
        self._scratch = threading.local()
        entries = max(self._n, self._p) * padded(self._p + 1)
        self.at_once = int(np.clip(_ENTRIES_AT_ONCE // entries, 1, _MOST_AT_ONCE))

    def fit(
        self,
        model: Evaluator,
        data: Floats,
        starts: Floats,
        h: Floats,
        targets: Floats,
        accuracy: Accuracy,
        pool: Pool,
        *,
        release: bool = False,
    ) -> list[Optima]:
        """Fit data (N, 2, n) from starts (N, p), with the rows of h at targets (N, k).

        Any of the three may have length one. With `release`, each fit then goes on with its
        functionals let go, and those optima follow the first.
        """
        total, found = max(len(data), len(starts), len(targets)), []
        for span in spans(total, self.at_once):
            own = [part if len(part) == 1 else part[span] for part in (data, starts, targets)]
            fits = self._new_fits(span.stop - span.start, *own)
            first = model.evaluate(own[1], h, pool)
            stages = [self._run(model, fits, first, h, accuracy, pool)]
            if release:
                stages.append(self._run(model, _released(fits), first, h[:0], accuracy, pool))
            found.append(stages)
        return [joined(list(stage)) for stage in zip(*found, strict=True)]

    def _new_fits(self, N: int, data: Floats, starts: Floats, targets: Floats) -> Fits:
        p, k, f = self._p, targets.shape[1], self._floors
        progress = np.zeros(N, PROGRESS)
        progress["status"], progress["share"] = STARTING, 1.0
        progress["deviance"] = progress["nearest"] = np.inf
        z, (own_targets, misses, expected, multipliers) = np.empty((N, p)), np.zeros((4, N, k))
        z[:], own_targets[:] = starts, targets
        return Fits(
            progress=progress,
            data=np.repeat(data, N // len(data), axis=0),
            z=z,
            trial=z.copy(),
            factor=np.zeros((N, p, padded(p + 1))),
            scores=np.zeros((N, self._n)),
            targets=own_targets,
            pin_rows=np.zeros((N, k, p)),
            misses=misses,
            expected_misses=expected,
            multipliers=multipliers,
            floor_bins=np.full((N, f), -1),
            floor_rows=np.zeros((N, f, p + 1)),
        )

    def _run(
        self,
        model: Evaluator,
        fits: Fits,
        found: Evaluations,
        h: Floats,
        accuracy: Accuracy,
        pool: Pool,
    ) -> Optima:
        status, scratch = fits.progress["status"], self._workspace(len(h), pool)
        active, points = np.flatnonzero(status < DONE), fits.z.copy()
        suspects, faults = np.empty_like(active), {}
        while len(active):
            before = active.copy()
            going, suspected = advance(
                self._layout, fits, active, found, *scratch, *accuracy, suspects
            )
            pool.check()
            for index in suspects[:suspected]:
                z = faults[before[index]] = points[index]
                model.check_finite(z, h, pool, is_final=False)
            if len(active := active[:going]):
                found = model.evaluate(points := fits.trial[active], h, pool)
        for i, z in faults.items():
            if status[i] == BLOCKED and fits.progress["steps"][i] > 1:
                model.check_finite(z, h, pool, is_final=True)
        # What is left of each miss is small enough to be allowed for to first order.
        correction = 2 * np.sum(fits.multipliers * fits.misses, axis=1)
        deviance = fits.progress["deviance"] + np.where(status == DONE, correction, 0.0)
        nearly = NEARLY * self.reaches(fits.z, fits.pin_rows)
        is_met = (status == DONE) | np.all(np.abs(fits.misses) <= nearly, axis=1)
        given = fits.z.copy(), deviance, status.copy(), fits.scores.copy(), -2 * fits.multipliers
        return Optima(*given, fits.misses, is_met & (deviance < np.inf))

    def sizes(self, z: Floats) -> Floats:
        """A change of each unknown that is large at z, as `measure_sizes` has it."""
        layout = self._layout
        sizes = np.minimum(np.maximum(np.abs(z), layout.typical), layout.upper - layout.lower)
        return np.where(sizes > 0, sizes, 1.0)

    def reaches(self, z: Floats, slopes: Floats) -> Floats:
        """(N, k) the same for functionals with these slopes (N, k, p)."""
        with np.errstate(over="ignore"):
            return np.linalg.norm(slopes * self.sizes(z)[:, None], axis=2)

    def deviances(self, measured: Floats, means: Floats) -> Floats:
        """The deviance of each row of `measured` (N, n) from the same row of whitened `means`."""
        out = np.empty(len(means))
        total_deviances(
            self._layout, np.array(measured, order="C"), np.array(means, order="C"), out
        )
        return np.nan_to_num(out, nan=np.inf, posinf=np.inf)

    def _workspace(self, pins: int, pool: Pool) -> tuple[Workspace, System, Tableau]:
        """This thread's."""
        known, p, width = vars(self._scratch), self._p, padded(self._p + 1)
        if (key := f"{pins} pins") not in known:
            m, rows = len(self._layout.rows) + self._floors, max(PANEL, padded(p))
            free = np.full(m, np.inf)
            region = Polyhedron(np.zeros(p), np.zeros(p), np.zeros((m, p)), -free, free)
            system = with_slots(new_system(np.zeros((p, p)), region), max(pins, 1))
            matrices = aligned(rows, width), aligned(2, rows), aligned(width), aligned(p, width)
            work = Workspace._make([*matrices, *aligned(5, padded(p)), aligned(self._n)])
            known[key] = work, system, new_tableau(system, p, pool.stop)
        work, system, tableau = known[key]
        return work, system, tableau._replace(stop=pool.stop)


def _released(fits: Fits) -> Fits:
    """The same fits without their pins. Those that never started stay as they are."""
    progress, (N, p) = fits.progress, fits.z.shape
    progress["status"][progress["deviance"] < np.inf] = SETTLED
    progress[["steps", "setback", "idle", "creeping"]], progress["share"] = 0, 1.0
    none = np.empty((N, 0))
    return fits._replace(
        targets=none,
        pin_rows=np.empty((N, 0, p)),
        misses=none,
        expected_misses=none,
        multipliers=none,
    )
