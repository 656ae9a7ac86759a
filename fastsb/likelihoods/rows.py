"""Rows of counts followed by whitened Gaussian ones: their toys and their residuals.

A data set is a pair of rows: the measurements, and the known part of their means. A response that
is uncertain in each bin is a measurement too, so toys redraw its error along with the counts.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, pdtr, xlogy

from ..common import Floats
from ..common.arrays import range_basis
from ..common.distributions import chi2_quantile
from ..common.validation import check_counts, check_elements
from ..kernels.counts.inversion import LARGE_MEAN, invert_poisson
from .additive import check_signal
from .base import FitResiduals

# Past this, a double no longer resolves the noise of a count.
MAX_COUNT = 1e14
# The most that a bin adds to the deviance on average, which it does at a mean of 1.3.
_MEAN_DEVIANCE = 1.16
# The truths that are plausible for the largest count lie a little above it.
_MAX_MEAN = 1.001 * MAX_COUNT


@dataclass(frozen=True, eq=False)
class Rows:
    background: Floats  # (n,) whitened
    mean_variance: Floats  # of each count's mean

    @property
    def counted(self) -> int:
        return len(self.mean_variance)

    @property
    def normals_per_toy(self) -> int:
        return len(self.background) + (self.counted if self.mean_variance.any() else 0)

    def check_counts(self, y: Floats) -> None:
        counts = y[..., : self.counted]
        if_negative = ". Pass a background as such, and do not subtract it"
        check_counts("y", counts, if_negative, ". Weighted or scaled data need Gaussian noise")
        check_elements("y", counts, counts > MAX_COUNT, f"the limit for a count is {MAX_COUNT:g}")

    def data_sets(self, white: Floats) -> Floats:
        check_signal(white[..., self.counted :])
        return np.stack(np.broadcast_arrays(white, self.background), axis=-2)

    def largest_deviance(self, tail: float) -> float:
        """A proved bound on the quantile of the truth's own deviance."""
        # By Chernoff's bound, a count's share of that exceeds t with probability at most
        # 2 exp(-t / 2), which is a shifted chi-square of 2.
        dof = len(self.background) + self.counted + np.count_nonzero(self.mean_variance)
        return self.counted * math.log(4) + chi2_quantile(int(dof), tail)

    def poor_deviance(self, tail: float) -> float:
        """About what a true model's best fit exceeds with at most this chance."""
        return (_MEAN_DEVIANCE if self.counted else 1) * chi2_quantile(len(self.background), tail)

    def variances(self, means: Floats) -> Floats:
        variances = np.ones(len(means))
        variances[: self.counted] = means[: self.counted].clip(min=0) + self.mean_variance
        return variances

    def slope_in_normals(self, means: Floats, shifts: Floats) -> Floats:
        counts, others = np.split(shifts, [self.counted], axis=-1)
        roots = np.sqrt(means[: self.counted].clip(min=0))
        parts = [counts * roots, others, -counts * np.sqrt(self.mean_variance)]
        return np.concatenate(parts, axis=-1)[..., : self.normals_per_toy]

    def residuals(
        self, data: Floats, means: Floats, K: Floats, deviances: Callable[[Floats, Floats], Floats]
    ) -> FitResiduals:
        """Those of a fit with these means and slopes. `deviances` takes data and their means."""
        around = RowToys(self, means)
        signal, variance = around.means - self.background, self.variances(around.means)
        weights = 1 / np.sqrt(np.where(variance > 1e-9, variance, np.inf))

        def whitened(data: Floats) -> Floats:
            return (data[..., 0, :] - data[..., 1, :] - signal) * weights

        def toys(generator: np.random.Generator, count: int) -> tuple[Floats, Floats]:
            data = around.draw(generator.standard_normal((count, self.normals_per_toy)))
            return whitened(data), deviances(data[:, 0], data[:, 1] + signal)

        basis = range_basis(K * weights[:, None])[0]
        return FitResiduals(whitened(data), basis, weights > 0, None, toys)


class RowToys:
    """Simulated data sets around given means."""

    def __init__(self, rows: Rows, means: Floats) -> None:
        self.rows, self.means = rows, means.copy()
        counts = self.means[: rows.counted]
        if counts.max(initial=0) > _MAX_MEAN:
            raise ValueError(
                f"the model expects {counts.max():g} counts in bin {counts.argmax()}, past the "
                f"limit of {MAX_COUNT:g}: use Gaussian noise for so many"
            )
        np.maximum(counts, 0.0, out=counts)  # rounding only
        small = np.minimum(counts, LARGE_MEAN)
        modes = np.floor(small)
        mass = np.exp(xlogy(modes, small) - small - gammaln(modes + 1))
        self._at_modes = counts, pdtr(modes, small), mass

    def draw(self, normals: Floats) -> Floats:
        """Data sets (N, 2, n)."""
        bins, n = self.rows.counted, len(self.means)
        counts, data = normals[:, :bins].copy(), np.empty((len(normals), 2, n))
        if bins:
            invert_poisson(*self._at_modes, counts)
        data[:, 0, :bins], data[:, 0, bins:] = counts, self.means[bins:] + normals[:, bins:n]
        data[:, 1] = self.rows.background
        if normals.shape[1] > n:
            data[:, 1, :bins] += np.sqrt(self.rows.mean_variance) * normals[:, n:]
        return data
