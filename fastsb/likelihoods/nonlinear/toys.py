"""The llr of toys, and of other batches of data sets.

A constrained fit that misses its best optimum makes the llr too large, which is safe. A free fit
that does so makes it too small. So a few data sets are first fitted from many starts, and the
starts that reach other optima then serve for all.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ...common import Floats, Ints, Pool, SolverError, Streams
from ...kernels.active_set.exits import DONE, FAILED
from ...solvers import Draws
from ...solvers.nonlinear import Accuracy, Optima
from ..base import NullDistribution
from .fits import SAME_DEVIANCE, Fitter

Route: TypeAlias = Callable[[Fitter, Floats, Floats, Pool], NullDistribution]

# Toys of counts must tie with equal data. Those that only compare truths may be rough.
_GAUSSIAN, _COUNTS = Accuracy(1e-5, 1000), Accuracy(1e-8, 1000)
_ROUGH, _SCOUTING = Accuracy(1e-3, 15), Accuracy(1e-5, 60)
_PILOT, _PILOT_IF_DEAR, _WIDER = 24, 2, 1.3
# Another optimum that is this near in deviance may be the best one for other noise.
_WITHIN_REACH, _DISTINCT = 8.0, 0.02
_MOST_STARTS = 6
# The linearisation stands in if the root of its llr is this near the real one, over so many toys.
_ALIKE, _COMPARED = 0.1, 24
_FEW_FAILURES, _SHARE_OF_FAILURES = 3, 0.02


def thorough_null(fitter: Fitter, z: Floats, h: Floats, pool: Pool) -> NullDistribution:
    """Toys for a critical value."""
    toys, targets = fitter.toys_at(z), (h @ z)[None]
    accuracy = _COUNTS if fitter.law.counted else _GAUSSIAN
    size = _PILOT_IF_DEAR if fitter.is_dear else _PILOT
    pilot = toys.draw(_WIDER * _normals(fitter, size))
    candidates = fitter.starts_for(np.array([toys.means, fitter.law.background]))
    free = _both_fits(fitter, pilot, z, h, targets, accuracy, pool)[1]
    starts = _useful_starts(fitter, pilot, free, candidates, pool)

    def null(normals: Floats) -> Draws:
        data = toys.draw(normals)
        held, free = _both_fits(fitter, data, z, h, targets, accuracy, pool)
        _improve(fitter, data, held, free, starts, h, targets, accuracy, pool)
        draws = _as_draws(fitter, z, h, held, free, pool)
        if (is_lost := (held.status != DONE) | (free.status != DONE)).any():
            if is_lost.sum() > _FEW_FAILURES + _SHARE_OF_FAILURES * len(data):
                stopped = np.where((held.status != DONE)[:, None], held.z, free.z)[is_lost][0]
                raise fitter.no_convergence(stopped, "the fit of a simulated data set")
            # No llr exceeds the truth's own deviance, so this can only raise a quantile.
            means = toys.means - fitter.law.background + data[is_lost, 1]
            draws.llr[is_lost] = fitter.solver.deviances(data[is_lost, 0], means).clip(max=1e100)
            draws.shifts[is_lost], draws.moves[is_lost] = 0.0, 0.0
        return draws

    return null


def local_null(fitter: Fitter, z: Floats, h: Floats, pool: Pool) -> NullDistribution:
    """Toys that only compare truths, by a few steps from the truth itself."""
    toys, targets = fitter.toys_at(z), (h @ z)[None]

    def null(normals: Floats) -> Draws:
        held, free = _both_fits(fitter, toys.draw(normals), z, h, targets, _ROUGH, pool)
        return _as_draws(fitter, z, h, held, free, pool)

    return null


def linearised_null(fitter: Fitter, z: Floats, h: Floats, pool: Pool) -> NullDistribution:
    """The same for the linearisation at the truth, with Gaussian noise in place of counts."""
    law, sigma, toys = fitter.law, np.ones(len(fitter.law.background)), None
    if law.counted:
        sigma = np.sqrt(law.variances((toys := fitter.toys_at(z)).means) + 1e-3)
    try:
        tangent = fitter.tangent(z, h, sigma, pool)
        start = tangent.solver.fit(
            np.zeros(tangent.solver.rows), None, (*tangent.h,), reusable=True
        )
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


def batch_llr(
    fitter: Fitter, data: Floats, h: Floats, targets: Floats, size: int, pool: Pool
) -> Floats:
    """The llr of data sets (N, 2, n) at their targets (N, k), `size` in each task."""

    def from_all_starts(i: int) -> float:
        starts = fitter.starts_for(data[i])
        free = fitter.fit(data[i, None], starts, pool)
        if (best := fitter.best_of(free)) is None:
            raise fitter.no_start(data[i], free)
        held = fitter.fit(data[i, None], np.vstack([free.z, starts]), pool, h, targets[i, None])
        if (own := fitter.best_of(held)) is None:
            return np.inf
        return max(held.deviance[own] - free.deviance[best], 0.0)

    size_of_pilot = _PILOT_IF_DEAR if fitter.is_dear else _PILOT
    if len(data) <= size_of_pilot:
        return pool.map_spans(lambda span: np.array([from_all_starts(span.start)]), len(data), 1)
    mean, chosen = data.mean(axis=0), np.linspace(0, len(data) - 1, size_of_pilot).astype(int)
    candidates, accuracy = fitter.starts_for(mean), _COUNTS
    if (best := fitter.best_of(found := fitter.fit(mean[None], candidates, pool))) is None:
        raise fitter.no_start(mean, found)
    centre, pilot = found.z[best], data[chosen]
    held, free = _both_fits(fitter, pilot, centre, h, targets[chosen], accuracy, pool)
    starts = _useful_starts(fitter, pilot, free, candidates, pool)
    pinned_starts = _useful_starts(fitter, pilot, held, candidates, pool, h, targets[chosen])

    def task(span: slice) -> Floats:
        own, values = data[span], targets[span]
        held, free = _both_fits(fitter, own, centre, h, values, accuracy, pool)
        _improve(fitter, own, held, free, starts, h, values, accuracy, pool)
        for start in pinned_starts:
            _keep_better(held, fitter.fit(own, start[None], pool, h, values, accuracy))
        with np.errstate(invalid="ignore"):
            llr = np.maximum(held.deviance - free.deviance, 0.0)
        for i in np.flatnonzero((held.status != DONE) | (free.status != DONE)):
            llr[i] = from_all_starts(span.start + int(i))
        return llr

    return pool.map_spans(task, len(data), size)


def _normals(fitter: Fitter, count: int) -> Floats:
    return Streams(0)["pilot"].generator().standard_normal((count, fitter.law.normals_per_toy))


def _both_fits(
    fitter: Fitter,
    data: Floats,
    z: Floats,
    h: Floats,
    targets: Floats,
    accuracy: Accuracy,
    pool: Pool,
) -> list[Optima]:
    """The constrained fits from z, and the free ones from those."""
    given = data, z[None, : fitter.p], h, targets, accuracy, pool
    return fitter.solver.fit(fitter.surface, *given, release=True)


def _useful_starts(
    fitter: Fitter,
    pilot: Floats,
    known: Optima,
    candidates: Floats,
    pool: Pool,
    h: Floats | None = None,
    targets: Floats | None = None,
) -> Floats:
    """A few candidates that between them reach the best rival of each `known` optimum."""
    count = len(candidates)
    data, starts = np.repeat(pilot, count, axis=0), np.tile(candidates, (len(pilot), 1))
    targets = None if targets is None else np.repeat(targets, count, axis=0)
    found = fitter.fit(data, starts, pool, h, targets, _SCOUTING)
    with np.errstate(invalid="ignore"):
        excess = found.deviance.reshape(-1, count) - known.deviance[:, None]
    is_done, is_met = (one.reshape(-1, count) for one in (found.status == DONE, found.is_met))
    is_rival = is_met & (excess < -SAME_DEVIANCE) | is_done & (excess > _DISTINCT)
    excess = np.where(is_rival & (excess < _WITHIN_REACH), excess, np.inf)
    reaches = (excess < np.inf) & (excess <= excess.min(axis=1, keepdims=True) + _DISTINCT)
    weights, chosen = np.where(excess.min(axis=1) < 0, len(pilot), 1), list[int]()
    while len(chosen) < _MOST_STARTS and (gains := weights @ reaches).any():
        chosen.append(int(np.argmax(gains)))
        weights[reaches[:, chosen[-1]]] = 0
    return candidates[chosen]


def _improve(
    fitter: Fitter,
    data: Floats,
    held: Optima,
    free: Optima,
    starts: Floats,
    h: Floats,
    targets: Floats,
    accuracy: Accuracy,
    pool: Pool,
) -> None:
    """Fit from further starts. Where one is better, the constrained fit starts there too."""
    moved = np.full(len(data), False)
    for start in starts:
        scouts = fitter.fit(data, start[None], pool, accuracy=_SCOUTING)
        if len(ahead := np.flatnonzero(scouts.deviance < free.deviance - SAME_DEVIANCE)):
            _keep_better(
                free, fitter.fit(data[ahead], scouts.z[ahead], pool, accuracy=accuracy), ahead
            )
            moved[ahead] = True
    if len(again := np.flatnonzero(moved)):
        own = targets if len(targets) == 1 else targets[again]
        _keep_better(held, fitter.fit(data[again], free.z[again], pool, h, own, accuracy), again)


def _keep_better(known: Optima, found: Optima, places: Ints | None = None) -> None:
    """Overwrite known optima with those that are better. An unfinished fit stays a failure."""
    indices = np.arange(len(known.z)) if places is None else places
    is_better = (found.deviance < known.deviance[indices]) | ~known.is_met[indices]
    is_better &= found.is_met & np.isin(found.status, (DONE, FAILED))
    for old, new in zip(known, found, strict=True):
        old[indices[is_better]] = new[is_better]


def _as_draws(
    fitter: Fitter, z: Floats, h: Floats, held: Optima, free: Optima, pool: Pool
) -> Draws:
    with np.errstate(invalid="ignore"):
        llr = np.nan_to_num(held.deviance - free.deviance).clip(min=0)
        moves = (fitter.surface.lifted(free.z, pool) - z)[:, h[0] != 0] @ h[0][h[0] != 0]
    return Draws(llr, held.scores - free.scores, moves, 0, 0)
