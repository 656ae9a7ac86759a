"""The smooth part of a noisy histogram, by Whittaker's penalty on second differences."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse

from ..common import Floats
from ..common.binning import Axis
from ..common.wide_bins import along_each

_PENALTIES = np.geomspace(1e-3, 1e6, 19)  # that are tried, beside a typical bin's weight
_LEAST_WEIGHT = 1e-4  # on the same scale
# The noise is at most this many times what the median bend shows, which a few features leave alone.
_BEYOND_MEDIAN, _MEDIAN_CHI2 = 2.0, 0.455
_FEWEST = 8  # bends that noise would show. Fewer are features.
_OUTLYING = 4.0  # standard deviations


class Smoothed(NamedTuple):
    values: Floats
    noise: float | None  # as a share of the stated variances; None if it cannot be told


def smoothed(values: Floats, variances: Floats, axes: Sequence[Axis]) -> Smoothed:
    """For unrolled values whose noise is some share, up to all, of these variances.

    Two histograms of the same events differ by far less than their errors suggest. So that share
    and the penalty are the likeliest pair. A bin that lies far beyond that noise stays as it is,
    as does one whose variance is zero or infinite.
    """
    is_used, (bends, free) = (variances > 0) & (variances < np.inf), _bends(axes)
    is_whole = abs(bends) @ ~is_used == 0
    if (spare := int(is_used.sum()) - free) <= 0 or not is_whole.any():
        return Smoothed(values, None)
    typical = float(np.median(variances[is_used]))
    weights = (typical / np.where(is_used, variances, np.inf)).clip(_LEAST_WEIGHT)
    data = np.where(is_used, values, np.median(values[is_used]))
    bands = _lower_bands(bends.T @ bends)
    squares = (bends @ data) ** 2 / (bends**2 @ (typical / weights))
    # Where a shift does nothing, it has no noise either.
    if (squares := squares[is_whole & (squares > 1e-12)]).size < min(_FEWEST, is_whole.sum()):
        return Smoothed(values, 0.0)
    most = min(_BEYOND_MEDIAN * float(np.median(squares)) / _MEDIAN_CHI2, 1.0)

    def attempt(penalty: float) -> tuple[float, float, Floats]:
        matrix = penalty * bands
        matrix[0] += weights
        factor = scipy.linalg.cholesky_banded(matrix, lower=True)
        fit = scipy.linalg.cho_solve_banded((factor, True), weights * data)
        scatter = float(weights * data @ (data - fit)) / typical
        share = min(max(scatter / spare, 1e-12), most)
        volume = 2 * np.log(factor[0]).sum() - (len(data) - free) * math.log(penalty)
        return scatter / share + spare * math.log(share) + volume, share, fit

    _, share, fit = min(map(attempt, _PENALTIES), key=lambda found: found[0])
    is_noise = is_used & ((data - fit) ** 2 * weights <= _OUTLYING**2 * share * typical)
    return Smoothed(np.where(is_noise, fit, values), share)


def _bends(axes: Sequence[Axis]) -> tuple[Any, int]:
    """The second differences, and in how many directions they vanish. Categories have none."""
    blocks, free = [scipy.sparse.csr_array((0, math.prod(axis.size for axis in axes)))], 1
    for i, axis in enumerate(axes):
        if axis.discrete or axis.size < 3:
            free *= axis.size
            continue
        factors = [scipy.sparse.eye_array(one.size) for one in axes]
        stencil = {"offsets": [0, 1, 2], "shape": (axis.size - 2, axis.size)}
        factors[i] = scipy.sparse.diags_array([1.0, -2.0, 1.0], **stencil)
        blocks.append(along_each(factors))
        free *= 2
    return scipy.sparse.csr_array(scipy.sparse.vstack(blocks)), free


def _lower_bands(matrix: Any) -> Floats:
    lower = scipy.sparse.tril(matrix, format="coo")
    bands = np.zeros((1 + np.max(lower.row - lower.col), matrix.shape[0]))
    bands[lower.row - lower.col, lower.col] = lower.data
    return bands
