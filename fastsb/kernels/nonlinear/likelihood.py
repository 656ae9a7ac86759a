"""The deviance at a trial point, and its quadratic model there, by Fisher's scoring."""

import math

from ..algebra.vectors import fill
from ..counts.deviance import deviance, profiled_mean, score
from ..jit import Floats, inlined, kernel
from .state import Fits, Layout, Workspace
from .triangle import absorb

# An empty bin is weighted as if its mean were at least this, or no fit could leave zero.
_LEAST_MEAN = 1e-2
# A curved model can slip below the rows that keep a mean from being negative. With this variance
# it is pulled back.
_FLOOR_VARIANCE = 1e-6
_SLIPPED = 1e-9


@inlined
def _is_below_floor(layout: Layout, y: Floats, row: int, mean: float) -> bool:
    return y[row] == 0.0 and layout.mean_variance[row] == 0.0 and mean < -_SLIPPED


@inlined
def total_deviance(layout: Layout, y: Floats, means: Floats) -> float:
    counted, total = len(layout.mean_variance), 0.0
    for row in range(counted):
        if _is_below_floor(layout, y, row, means[row]):
            total += means[row] ** 2 / _FLOOR_VARIANCE
        else:
            total += deviance(y[row], means[row], layout.mean_variance[row])
    for row in range(counted, len(y)):
        total += (y[row] - means[row]) ** 2
    return total


@kernel
def total_deviances(layout: Layout, measured: Floats, means: Floats, out: Floats) -> None:
    """The deviance of each row of `measured` (N, n) from the same row of `means`."""
    for i in range(len(out)):
        out[i] = total_deviance(layout, measured[i], means[i])


@inlined
def rounding_of(layout: Layout, means: Floats, total: float) -> float:
    """About that of the deviance, if the means have errors in their last digits."""
    squares = 0.0
    for row in range(len(means)):
        squares += abs(means[row]) if row < len(layout.mean_variance) else means[row] ** 2
    return 2e-15 * (total + math.sqrt(squares * (1.0 + total)))


@inlined
def _score_and_weight(layout: Layout, y: Floats, row: int, mean: float) -> tuple[float, float]:
    if row >= len(layout.mean_variance):
        return y[row] - mean, 1.0
    if _is_below_floor(layout, y, row, mean):
        return -mean / _FLOOR_VARIANCE, _FLOOR_VARIANCE**-0.5
    own = layout.mean_variance[row]
    if y[row] > 0.0:
        variance = own + profiled_mean(y[row], mean, own)
    else:
        variance = own if 0.0 < own > mean else max(mean, _LEAST_MEAN)
    return score(y[row], mean, own), 1.0 / math.sqrt(variance)


@inlined
def factorise(layout: Layout, slopes: Floats, y: Floats, work: Workspace) -> bool:
    """Fill `work.factor` at `work.means`. False if it is not finite."""
    p, panel = slopes.shape[1], work.panel
    for j in range(p):
        fill(work.factor[j], 0.0)
    for first in range(0, len(y), len(panel)):
        count = min(len(panel), len(y) - first)
        whole = (count + 3) // 4 * 4
        for i in range(count):
            row, line, given = first + i, panel[i], slopes[first + i]
            pull, weight = _score_and_weight(layout, y, row, work.means[row])
            factor = weight * layout.weights[row]
            for j in range(p):
                line[j] = factor * given[j] * layout.units[j]
            line[p] = pull / weight
        for i in range(count, whole):
            fill(panel[i], 0.0)
        absorb(work.factor, panel[:whole], work.columns, work.sums)
    total = 0.0
    for j in range(p):
        total += abs(work.factor[j, j]) + abs(work.factor[j, p])
    if not math.isfinite(total):
        for i in range(len(panel)):  # or its padding would spoil the next fit
            fill(panel[i], 0.0)
    return math.isfinite(total)


@inlined
def keep_scores(layout: Layout, slopes: Floats, fits: Fits, i: int, means: Floats) -> None:
    """Those of an accepted point, and the rows of its floors."""
    y, p = fits.data[i, 0], slopes.shape[1]
    for row in range(len(y)):
        fits.scores[i, row] = _score_and_weight(layout, y, row, means[row])[0]
    for slot in range(fits.floor_bins.shape[1]):
        floored = fits.floor_bins[i, slot]
        if floored >= 0:
            for j in range(p):
                fits.floor_rows[i, slot, j] = slopes[floored, j] * layout.units[j]
            fits.floor_rows[i, slot, p] = means[floored]


@inlined
def add_floor(layout: Layout, fits: Fits, i: int, means: Floats) -> bool:
    """Give a floor to the most negative mean that has none. False if there is no such mean."""
    bins, worst = fits.floor_bins[i], -1
    for row in range(len(layout.mean_variance) if len(bins) else 0):
        if _is_below_floor(layout, fits.data[i, 0], row, means[row]):
            is_known = False
            for known in bins:
                is_known |= known == row
            if not is_known and (worst < 0 or means[row] < means[worst]):
                worst = row
    if worst < 0:
        return False
    slot = 0  # a vacant one, or else that of the largest mean
    for other in range(len(bins)):
        if bins[slot] >= 0 and (bins[other] < 0 or means[bins[other]] > means[bins[slot]]):
            slot = other
    bins[slot] = worst
    return True
