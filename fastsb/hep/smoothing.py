"""The smooth part of a noisy histogram, by Whittaker's penalty on second differences."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse

from ..common import Floats
from ..common.binning import Axis
from ..common.wide_bins import along_each

_PENALTIES = np.geomspace(1e-3, 1e6, 19)  # that are tried, beside a typical bin's weight
_LEAST_WEIGHT = 1e-4  # on the same scale


class Smoothed(NamedTuple):
    values: Floats
    noise: float  # the share of the stated variances that the scatter shows


def smoothed(values: Floats, variances: Floats, axes: Sequence[Axis]) -> Smoothed:
    """For unrolled values whose noise is some share, up to all, of these variances.

    Two histograms of the same events differ by far less than their errors suggest. So that share
    and the penalty are the likeliest pair, and structure beyond the errors is kept. A bin whose
    variance is zero or infinite stays as it is, and has no say.
    """
    is_used = (variances > 0) & (variances < np.inf)
    if not is_used.any():
        return Smoothed(values, 0.0)
    typical = float(np.median(variances[is_used]))
    weights = (typical / np.where(is_used, variances, np.inf)).clip(_LEAST_WEIGHT)
    data = np.where(is_used, values, np.median(values[is_used]))
    bands, free = _roughness(axes)
    if (spare := int(is_used.sum()) - free) <= 0:  # any values are smooth, or may all be noise
        return Smoothed(values, min(float(np.mean(values[is_used] ** 2 / variances[is_used])), 1.0))

    def attempt(penalty: float) -> tuple[float, float, Floats]:
        matrix = penalty * bands
        matrix[0] += weights
        factor = scipy.linalg.cholesky_banded(matrix, lower=True)
        fit = scipy.linalg.cho_solve_banded((factor, True), weights * data)
        scatter = float(weights * data @ (data - fit)) / typical
        share = min(max(scatter / spare, 1e-12), 1.0)
        volume = 2 * np.log(factor[0]).sum() - (len(data) - free) * math.log(penalty)
        return scatter / share + spare * math.log(share) + volume, share, fit

    _, share, fit = min(map(attempt, _PENALTIES), key=lambda found: found[0])
    return Smoothed(np.where(is_used, fit, values), share)


def _roughness(axes: Sequence[Axis]) -> tuple[Floats, int]:
    """The penalty's lower bands, and in how many directions it vanishes. Categories have none."""
    n, free = math.prod(axis.size for axis in axes), 1
    penalty = scipy.sparse.csr_array((n, n))
    for i, axis in enumerate(axes):
        if axis.discrete or axis.size < 3:
            free *= axis.size
            continue
        factors = [scipy.sparse.eye_array(one.size) for one in axes]
        stencil = {"offsets": [0, 1, 2], "shape": (axis.size - 2, axis.size)}
        factors[i] = scipy.sparse.diags_array([1.0, -2.0, 1.0], **stencil)
        bends = along_each(factors)
        penalty, free = penalty + bends.T @ bends, 2 * free
    lower = scipy.sparse.tril(penalty, format="coo")
    bands = np.zeros((1 + np.max(lower.row - lower.col, initial=0), n))
    bands[lower.row - lower.col, lower.col] = lower.data
    return bands, free
