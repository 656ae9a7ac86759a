"""Fits of counts: Newton's method, with each step a weighted least-squares problem.

The steps are primal-dual. Each bin carries its own estimate of count / mean, which starts at one,
as in Fisher's scoring. Plain Newton steps would only double a mean that is far too small.

A data set is a pair of rows: the measurements, and the known part of their means.
"""

import math
from typing import NamedTuple

import numpy as np

from ..active_set.exchange import pin, release
from ..active_set.exits import DONE, FAILED, WALL
from ..active_set.factor import free_column, price, price_column
from ..active_set.rebuild import rebuild, reset
from ..active_set.solve import reaches, solve_verified, trace_verified
from ..active_set.tableau import PINNED, System, Tableau
from ..algebra.lanes import LANES, load, store
from ..algebra.vectors import add_scaled, copy, dot
from ..jit import Floats, Ints, inlined, kernel, step
from .deviance import deviance, score, variance

# One more exit status: the target forces a bin that holds counts to a mean of zero.
IMPOSSIBLE = FAILED + 1

_STEPS = 200
# The deviance is found to about this much.
_GAP = 1e-9
_ROUNDING = 1e-14
# An estimate of count / mean stays within this factor of the ratio itself.
_TRUST = 30.0
# On the way to a target, one step takes about this share of a mean at most.
_SHRINK, _ALL_BUT = 0.95, 0.99
# A target that is still out of reach from this share of its distance is at the edge.
_EDGE = 1e-11
_INDEPENDENT = 1e-3


class CountRows(NamedTuple):
    """The first `counted` rows are counts, and the others have standard normal noise."""

    columns: Floats  # (p, n) K transposed
    mean_variance: Floats  # (n,) see `deviance`
    counted: int


class Newton(NamedTuple):
    """The iteration's state. After a fit, `x`, `mean` and `score` are those of the optimum."""

    system: System  # with K's rows weighted
    x: Floats  # (p,)
    before: Floats  # (v,) the variables at the start of a step, by label
    mean: Floats  # (n,) like the rest
    proposal: Floats  # the means after a whole step
    score: Floats
    ratio: Floats  # the estimate of count / mean
    weight: Floats
    response: Floats  # what the weighted rows are fitted to


@step
def _predict(rows: CountRows, x: Floats, data: Floats, mean: Floats) -> None:
    copy(mean, data[1])
    for j in range(len(x)):
        if x[j] != 0.0:
            add_scaled(mean, x[j], rows.columns[j])


@step
def _total(rows: CountRows, y: Floats, mean: Floats) -> float:
    """The deviance of all rows."""
    total = 0.0
    for i in range(rows.counted):
        total += deviance(y[i], mean[i], rows.mean_variance[i])
    for i in range(rows.counted, len(y)):
        total += (y[i] - mean[i]) ** 2
    return total


@kernel
def total_deviances(rows: CountRows, measured: Floats, means: Floats, out: Floats) -> None:
    """The deviance of each row of `measured` (N, n) from the same row of `means`."""
    for i in range(len(out)):
        out[i] = _total(rows, measured[i], means[i])


@inlined
def _score_of(rows: CountRows, y: Floats, i: int, mean: float) -> float:
    return score(y[i], mean, rows.mean_variance[i]) if i < rows.counted else y[i] - mean


@step
def _weigh(rows: CountRows, state: Newton, data: Floats, trust: float) -> None:
    """Set up the least-squares problem of the next step."""
    y, system = data[0], state.system
    for i in range(len(y)):
        state.score[i], weight = _score_of(rows, y, i, state.mean[i]), 1.0
        if i < rows.counted:
            ratio = 1.0
            if y[i] > 0.0 and trust < np.inf:
                exact = max(1.0 + state.score[i], _ROUNDING)
                ratio = min(max(state.ratio[i], exact / trust), exact * trust)
            weight = 1.0 / math.sqrt(variance(y[i], state.mean[i], rows.mean_variance[i], ratio))
        state.weight[i] = weight
        state.response[i] = weight * (state.mean[i] - data[1, i]) + state.score[i] / weight
    for j in range(len(system.columns)):
        column = system.columns[j]
        for i in range(0, len(y), LANES):
            store(column, i, load(state.weight, i) * load(rows.columns[j], i))
        system.norms[j] = math.sqrt(dot(column, column))


@step
def _free_interior(t: Tableau) -> None:
    """Free the coordinates that are off their bounds, which spares a step for each."""
    interior = 0
    for j in range(len(t.x)):
        interior += t.lower[j] < t.value[j] < t.upper[j]
    if interior > len(t.order):  # then the choice among them matters
        return
    price(t)
    for j in range(len(t.x)):
        # Columns that are taken in order can be nearly dependent. Bounds make that harmless.
        bounded = t.lower[j] > -np.inf or t.upper[j] < np.inf
        if bounded and t.lower[j] < t.value[j] < t.upper[j]:
            curvature = price_column(t, j)[1]
            if math.sqrt(curvature) > _INDEPENDENT * t.peak[j]:
                free_column(t, j, curvature)


@step
def _has_converged(rows: CountRows, state: Newton, t: Tableau, y: Floats) -> bool:
    """The proposal is optimal for the scores that least squares implies. Are they the real ones?"""
    gap = signal = 0.0
    for i in range(rows.counted):
        mean, mean_variance = state.proposal[i], rows.mean_variance[i]
        real = score(y[i], mean, mean_variance)
        if real == np.inf:
            return False
        width = variance(y[i], mean, mean_variance, max(1.0 + real, _ROUNDING))
        gap += (real - state.weight[i] * t.misfit[i]) ** 2 * width
    for j in range(len(t.x)):
        signal += abs(t.x[j]) * state.system.norms[j]
    return gap <= _GAP + min(_ROUNDING * signal, 1e-3) ** 2


@step
def _slope(rows: CountRows, state: Newton, y: Floats, length: float) -> float:
    """The log likelihood's slope along the step."""
    slope = 0.0
    for i in range(len(y)):
        change = state.proposal[i] - state.mean[i]
        if change != 0.0:
            slope += change * _score_of(rows, y, i, state.mean[i] + length * change)
    return slope


@step
def _search_line(rows: CountRows, state: Newton, y: Floats) -> float:
    """One if the whole step gains enough, and else the best share of it."""
    here = _total(rows, y, state.mean)
    wanted = here - 0.1 * _slope(rows, state, y, 0.0) + _GAP + 1e-12 * here
    if _total(rows, y, state.proposal) <= wanted:
        return 1.0
    short, long = 0.0, 1.0
    for _ in range(80):
        middle = 0.5 * (short + long)
        if _slope(rows, state, y, middle) > 0.0:
            short = middle
        else:
            long = middle
        if long - short < 1e-6 * long:
            break
    # Just past the optimum, the next step sees the curvature of whatever ended this one.
    return long if _slope(rows, state, y, long) > -np.inf else short


@step
def _safe_length(rows: CountRows, state: Newton, y: Floats) -> float:
    """The share of the step that leaves a positive mean in each bin with counts."""
    length = 1.0
    for i in range(rows.counted):
        fall = state.mean[i] - state.proposal[i]
        if y[i] > 0.0 and rows.mean_variance[i] == 0.0 and fall > _SHRINK * state.mean[i]:
            length = min(length, _SHRINK * state.mean[i] / fall)
    # Stopping a hair short would look like the approach to a target that cannot be reached.
    return 1.0 if length > _ALL_BUT else length


@step
def _take_step(state: Newton, t: Tableau, length: float) -> None:
    """Go `length` of the way to the tableau's point, and bring the tableau there too."""
    for i in range(len(state.ratio)):
        state.ratio[i] = 1.0 + state.weight[i] * t.misfit[i]
    for position in range(len(t.label)):
        label = t.label[position]
        if length < 1.0:
            value = state.before[label] + length * (t.value[position] - state.before[label])
            if t.lower[position] == t.upper[position]:
                t.lower[position] = t.upper[position] = value
            t.value[position] = min(max(value, t.lower[position]), t.upper[position])
        state.before[label] = t.value[position]
    copy(state.x, state.before)


@step
def _minimise(rows: CountRows, state: Newton, t: Tableau, data: Floats, target: float) -> int:
    """Iterate from the first weights. Unless `target` is NaN, move the last functional there."""
    y, system = data[0], state.system
    for position in range(len(t.label)):
        state.before[t.label[position]] = t.value[position]
    moving, h = not math.isnan(target), t.functionals[max(t.counters[PINNED] - 1, 0)]
    distance = abs(target - dot(h, state.x))
    for _ in range(_STEPS):
        if not solve_verified(system, t, state.response):
            break
        if moving:
            status = trace_verified(system, t, state.response, target, np.inf)
            if status == WALL and not reaches(h, t.x, state.x, target):
                return WALL
            if status != DONE and status != WALL:
                break
        _predict(rows, t.x, data, state.proposal)
        converged, length = _has_converged(rows, state, t, y), 1.0
        if not converged:
            length = _safe_length(rows, state, y) if moving else _search_line(rows, state, y)
        _take_step(state, t, length)
        _predict(rows, state.x, data, state.mean)
        if converged:
            for i in range(len(y)):
                state.score[i] = _score_of(rows, y, i, state.mean[i])
            return DONE
        if moving and length < 1.0:
            if abs(target - dot(h, state.x)) <= _EDGE * distance:
                return IMPOSSIBLE
        else:
            moving = False
        if not _total(rows, y, state.mean) < np.inf:
            break
        _weigh(rows, state, data, _TRUST)
        t.cost[1] = 0.0
        rebuild(system, t, state.response)
        _free_interior(t)
    return FAILED


@kernel
def fit_counts(
    rows: CountRows,
    state: Newton,
    t: Tableau,
    start: Floats,
    pinned: Floats,
    target: float,
    data: Floats,
    deviances: Floats,
    shifts: Floats,
    moves: Floats,
    statuses: Ints,
) -> None:
    """Fit each data set (N, 2, n) from a feasible start that gives it a finite deviance.

    The rows of `pinned` (j, p) are fixed where they are, but the last at `target` unless that is
    NaN. With `deviances` (N, 1) that is all, and the state is left at the last optimum. With (N, 2)
    they are then let go: `shifts` (N, n) receives the fall of the scores, and `moves` (N,) how far
    the first row goes.
    """
    for i in range(len(data)):
        y, statuses[i] = data[i, 0], FAILED
        copy(state.x, start)
        _predict(rows, start, data[i], state.mean)
        if not _total(rows, y, state.mean) < np.inf:
            continue
        _weigh(rows, state, data[i], np.inf)
        reset(state.system, t, start, state.response)
        for slot in range(len(pinned)):
            pin(state.system, t, pinned[slot])
        _free_interior(t)
        for stage in range(deviances.shape[1]):
            if stage:
                copy(shifts[i], state.score)
                release(t)
            statuses[i] = _minimise(rows, state, t, data[i], np.nan if stage else target)
            if statuses[i] != DONE:
                break
            deviances[i, stage] = _total(rows, y, state.mean)
        if statuses[i] == DONE and deviances.shape[1] == 1:
            _weigh(rows, state, data[i], 1.0)
        elif statuses[i] == DONE:
            add_scaled(shifts[i], -1.0, state.score)
            moves[i] = dot(pinned[0], state.x) - dot(pinned[0], start)
