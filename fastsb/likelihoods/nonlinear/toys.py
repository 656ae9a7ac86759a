"""The llr of toys: thorough ones for a critical value, and quick ones to compare truths."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ...common import Floats, Pool, SolverError, Streams
from ...kernels.active_set.exits import DONE
from ...solvers import Draws
from ...solvers.nonlinear import Accuracy, Optima
from ..base import NullDistribution
from .fits import Fitter
from .rivals import Pair, pilot_size

Route: TypeAlias = Callable[[Fitter, Floats, Floats, Pool], NullDistribution]

# Toys of counts must tie with equal data. Those that only compare truths may be rough.
_GAUSSIAN, _COUNTS, _ROUGH = Accuracy(1e-5, 1000), Accuracy(1e-8, 1000), Accuracy(1e-3, 15)
_WIDER = 1.3  # the pilot's noise, so that it shows what the tail does
# The linearisation stands in if the root of its llr is this near the real one, over so many toys.
_ALIKE, _COMPARED = 0.1, 24
# So many toys of one task may fail, and this share of the task.
_FEW_FAILURES, _SHARE_OF_FAILURES = 3, 0.02


def thorough_null(fitter: Fitter, z: Floats, h: Floats, pool: Pool) -> NullDistribution:
    toys, targets, errors = fitter.toys_at(z), (h @ z)[None], fitter.wall_errors(z, h, pool)
    pair = Pair(fitter, z, h, _COUNTS if fitter.law.counted else _GAUSSIAN, pool)
    pilot = np.unique(toys.draw(_WIDER * _normals(fitter, pilot_size(fitter))), axis=0)
    candidates = fitter.starts_for(np.array([[toys.means, fitter.law.background]]))[0]
    rivals = pair.rivals(pilot, pair.fit(pilot, targets)[1], candidates)

    def null(normals: Floats) -> Draws:
        data = toys.draw(normals)
        held, free = _each_once(fitter, data, lambda some: pair.fit_with(rivals, some, targets))
        draws, is_held = _as_draws(fitter, z, h, held, free, pool), held.have_ended(errors)
        if (is_lost := ~is_held | (free.status != DONE)).any():
            if is_lost.sum() > _FEW_FAILURES + _SHARE_OF_FAILURES * len(data):
                stopped = np.where(is_held[:, None], free.z, held.z)[is_lost][0]
                raise fitter.no_convergence(stopped, "the fit of a simulated data set")
            # No llr exceeds the truth's own deviance, so this can only raise a quantile.
            means = toys.means - fitter.law.background + data[is_lost, 1]
            draws.llr[is_lost] = fitter.solver.deviances(data[is_lost, 0], means).clip(max=1e100)
            draws.shifts[is_lost], draws.moves[is_lost] = 0.0, 0.0
        return draws

    return null


def local_null(fitter: Fitter, z: Floats, h: Floats, pool: Pool) -> NullDistribution:
    """Toys that only compare truths, by a few steps from the truth itself."""
    toys, pair = fitter.toys_at(z), Pair(fitter, z, h, _ROUGH, pool)

    def null(normals: Floats) -> Draws:
        data, targets = toys.draw(normals), (h @ z)[None]
        held, free = _each_once(fitter, data, lambda some: pair.fit(some, targets))
        return _as_draws(fitter, z, h, held, free, pool)

    return null


def linearised_null(fitter: Fitter, z: Floats, h: Floats, pool: Pool) -> NullDistribution:
    """The same for the linearisation at the truth, with Gaussian noise in place of counts."""
    law, sigma, toys = fitter.law, np.ones(len(fitter.law.background)), None
    if law.counted:
        sigma = np.sqrt(law.variances((toys := fitter.toys_at(z)).means) + 1e-3)
    try:
        tangent = fitter.tangent(z, h, sigma, pool)
        no_noise = np.zeros(tangent.solver.rows)
        start = tangent.solver.fit(no_noise, None, tuple(tangent.h), reusable=True)
    except SolverError:
        return local_null(fitter, z, h, pool)

    def null(normals: Floats) -> Draws:
        noise = normals
        if toys:
            measured, known = toys.draw(normals).swapaxes(0, 1)
            noise = (measured - known + law.background - toys.means) / sigma
        try:
            draws = start.pinned_llr(tangent.reduce(noise))
        except SolverError:
            return local_null(fitter, z, h, pool)(normals)
        shifts = tangent.expand(draws.shifts)
        return draws._replace(shifts=shifts / sigma if toys else shifts)

    return null


def route_for_comparisons(fitter: Fitter, z: Floats, h: Floats, pool: Pool) -> Route:
    """The linearisation, if toys at the point z show that it will do."""
    normals = _normals(fitter, _COMPARED)
    real, linear = (
        route(fitter, z, h, pool)(normals).llr for route in (local_null, linearised_null)
    )
    is_alike = np.mean((np.sqrt(real) - np.sqrt(linear)) ** 2) <= _ALIKE**2
    return linearised_null if is_alike else local_null


def _each_once(fitter: Fitter, data: Floats, fit: Callable[[Floats], list[Optima]]) -> list[Optima]:
    """Toys of a few counts are mostly alike."""
    if fitter.law.normals_per_toy > fitter.law.counted:
        return fit(data)
    _, first, places = np.unique(data[:, 0], return_index=True, return_inverse=True, axis=0)
    return [found.only(places.ravel()) for found in fit(data[first])]


def _normals(fitter: Fitter, count: int) -> Floats:
    """In opposite pairs, of which one leads off any saddle."""
    half = Streams(0)["pilot"].generator().standard_normal((count // 2, fitter.law.normals_per_toy))
    return np.vstack([half, -half])


def _as_draws(
    fitter: Fitter, z: Floats, h: Floats, held: Optima, free: Optima, pool: Pool
) -> Draws:
    with np.errstate(invalid="ignore"):
        llr = np.nan_to_num(held.deviance - free.deviance).clip(min=0)
        moves = (fitter.surface.lifted(free.z, pool) - z)[:, h[0] != 0] @ h[0][h[0] != 0]
    return Draws(llr, held.scores - free.scores, moves, 0, 0)
