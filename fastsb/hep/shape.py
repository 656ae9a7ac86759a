"""The spectrum's shape within a true bin, which the response takes from the simulation.

The logarithm of nature over simulation is estimated for each true bin, and interpolated across
the bin from its neighbours. That corrects the bin's column. It is in doubt in four ways:

- as a whole;
- by a tilt of each half of each bin, since the flows across a bin's two edges can cancel in the
  correction, where their errors do not;
- in each bin's efficiency, which may turn on within it, and which no fit can tell from its content;
- in the pattern by which a tilt moves events among the measured bins. Without that, a fit with bins
  to spare would measure the tilts, and trust their pattern further than it is known.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.ndimage import maximum_filter1d

from ..common import Floats, Ints
from ..common.distributions import chi2_quantile
from .inputs import Measurement
from .migration import Migration
from .multinomial import Multinomial
from .response_statistics import holds_probabilities
from .uncertainties import reweight_to_data
from .within_bins import SLICES, Strip, interpolated, slopes_and_bends, strips_of

# The sizes of the errors were chosen on simulated spectra; docs/uncertainties.md says where.
# That of a tilt is these shares of the tilt, and of its largest change between bins nearby.
_OF_TILT, _OF_BEND = 0.3, 0.7
# The latter share in the outer half of an end bin, where the trend is extrapolated and may reverse.
_OUTER = 4.0
_OF_EFFICIENCY = 0.7  # of its change
_OF_PATTERN = 0.5  # of what a tilt's error moves in the measured bins
_HALVES = np.array([np.minimum(SLICES - 0.5, 0), np.maximum(SLICES - 0.5, 0)])
# The evidence of a trend that chance can give. Up to it, the tilts would mostly be noise.
_BY_CHANCE = 10.0
# A correction that is not made is an error, which one standard deviation must hold with room.
_UNCORRECTED = 1.5
# A misfit is gross at this multiple of what chance rarely gives, and unexplained if this is left.
_GROSS, _RARE, _LEFT = 1.5, 1e-4, 0.6
_ROUNDS = 2  # the correction moves the pilot that it rests on, though by little
_LARGEST_LOG = 3.0  # of a weight within a bin
_AMPLITUDES = np.append(0.0, np.geomspace(1e-4, 10, 101))  # of the logarithm, that are tried


class Trend(NamedTuple):
    logs: Floats  # (p,) of nature over simulation, less a constant
    evidence: float  # that they differ, as twice the logarithm of a likelihood ratio


class Reshaped(NamedTuple):
    change: Floats  # (n, p) of the probabilities
    whole: Floats  # (n,) what the correction does to the means
    errors: Floats  # (n, k) independent errors of the means, of one standard deviation each
    pattern: Multinomial


class Shape:
    """The inside of the true bins `cells`, which are the p unknowns."""

    def __init__(self, migration: Migration, cells: Ints) -> None:
        self.migration, self.cells = migration, cells
        # Probabilities do not say from which spectrum they came: a flat one, or the right one.
        self.is_known = not holds_probabilities(migration)
        self.simulated = migration.generated if self.is_known else _volumes(migration)
        self.strips = strips_of(migration, cells, self.simulated if self.is_known else None)

    def fit(
        self, K: Floats, pilot: Floats, background: Floats, data: Measurement, variances: Floats
    ) -> Reshaped:
        """The correction of K and its errors. The means have `variances` beside the data's."""
        y, cov, corrected = data.values, data.cov, K
        for _ in range(_ROUNDS):
            pilot = pilot * reweight_to_data(corrected, pilot, y, background)
            means = corrected @ pilot + background
            noise = means.clip(1) if cov is None else cov if cov.ndim == 1 else np.diag(cov)
            sigma = np.sqrt(np.where(noise > 0, noise + variances, np.inf))
            trend = self._trend(corrected / sigma[:, None], pilot, (y - means) / sigma)
            found = self._reshape(trend, pilot)
            corrected = K + found.change
        return found

    def _trend(self, K: Floats, pilot: Floats, residuals: Floats) -> Trend:
        """How nature differs from the simulation, from a K and residuals that have unit noise.

        It is the mean of a Gaussian process, given the data linearised at the pilot. The process's
        amplitude is the likeliest, so a simulation that agrees with the data is left alone.
        """
        simulated, prior = self.simulated[self.cells], _smoothness(self.migration, self.cells)
        positive = (pilot > 0) & (simulated > 0)
        logs = np.log(np.divide(pilot, simulated, out=np.ones(len(pilot)), where=positive))
        design = K * pilot
        # The first column takes up the normalisation, which says nothing of the shape.
        columns = [design.sum(axis=1), design, residuals + design @ logs]
        reduced = np.asarray(np.linalg.qr(np.column_stack(columns), mode="r"))[1 : len(pilot) + 1]
        design, data = reduced[:, 1:-1], reduced[:, -1]
        powers, modes = np.linalg.eigh(design @ prior @ design.T)
        data, spreads = data @ modes, 1 + np.outer(_AMPLITUDES**2, powers.clip(0))
        misfits = np.sum(data**2 / spreads + np.log(spreads), axis=1)
        best = np.argmin(misfits)
        logs = _AMPLITUDES[best] ** 2 * prior @ (design.T @ (modes @ (data / spreads[best])))
        return Trend(logs, misfits[0] - misfits[best])

    def _reshape(self, trend: Trend, pilot: Floats) -> Reshaped:
        """The correction for this trend, and the errors of its parts at the pilot."""
        K = self.migration.probabilities
        logs, contents = np.zeros((2, K.shape[1]))
        logs[self.cells], contents[self.cells] = trend.logs, pilot
        shrinkage = 1 - _BY_CHANCE / max(trend.evidence, _BY_CHANCE)
        corrected, tilted, efficiencies = K.copy(), [], []
        for strip in self.strips:
            weights, slopes, tilts = _within(strip, logs[strip.cells])
            steps = shrinkage * slopes * strip.steepest
            for i, cell in enumerate(strip.cells):
                column, factors = K[:, cell], strip.factors(i, weights[i])
                corrected[:, cell] *= factors
                expected = contents[cell] * column
                for half in shrinkage * _HALVES * tilts[i, :, None]:
                    up, down = (strip.factors(i, weights[i] * np.exp(s * half)) for s in (1, -1))
                    tilted.append(expected * (up - down) / 2)
                gained = np.linalg.norm([expected @ (factors - 1), *np.sum(tilted[-2:], axis=1)])
                doubt = max(_OF_EFFICIENCY * gained, abs(steps[i] * expected.sum()))
                efficiencies.append(doubt * column / np.abs(column).sum())
        # Unlike sums of squares, these variances do not average away as the measured bins shrink.
        sizes = np.abs(tilted)
        variances = _OF_PATTERN**2 * sizes.T * sizes.sum(axis=1)
        pattern = Multinomial.of(variances, variances.sum(axis=0))
        whole = (corrected - K) @ contents * (1.0 if self.is_known else _UNCORRECTED)
        errors = np.transpose([whole, *tilted, *efficiencies])
        return Reshaped((corrected - K)[:, self.cells], whole, errors, pattern)


def unexplained_misfit(K: Floats, whole: Floats, residuals: Floats, cov: Floats) -> float | None:
    """The chi-square of a gross misfit that the correction `whole` leaves mostly as it is.

    A faulty measured bin bends the trend, whose errors then grow until they hide the fault. A real
    shape differs in that correcting for it makes the fit good.
    """
    factor = np.linalg.cholesky(cov)
    columns = np.column_stack([K, whole, residuals])
    white = scipy.linalg.solve_triangular(factor, columns, lower=True)
    before, after = (_chi_square(white[:, :last], white[:, -1]) for last in (-2, -1))
    gross = after > _GROSS * chi2_quantile(len(K), _RARE)
    return before if gross and after > _LEFT * before else None


def _chi_square(design: Floats, data: Floats) -> float:
    scaled = design / np.linalg.norm(design, axis=0).clip(1e-300)
    return float(np.sum((data - scaled @ np.linalg.lstsq(scaled, data)[0]) ** 2))


def _within(strip: Strip, logs: Floats) -> tuple[Floats, Floats, Floats]:
    """The weights (b, slices) that take the simulation to nature, and their tilts (b,).

    Also the errors (b, 2) of the tilt of each half.
    """
    centres, widths = strip.centres, strip.widths
    inside = interpolated(centres, logs, strip.positions).clip(-_LARGEST_LOG, _LARGEST_LOG)
    slopes, bends = slopes_and_bends(centres, logs)
    slopes, bends = slopes * widths, np.abs(bends)
    nearby = maximum_filter1d(bends, 3) * widths**2
    errors = np.column_stack([np.hypot(_OF_TILT * slopes, _OF_BEND * nearby)] * 2)
    farther = maximum_filter1d(bends, 7) * widths**2
    errors[[0, -1], [0, -1]] = np.hypot(_OF_TILT * slopes, _OUTER * farther)[[0, -1]]
    return np.exp(inside), slopes, errors.clip(max=2 * _LARGEST_LOG)


def _volumes(migration: Migration) -> Floats:
    """The contents of the cells in a flat spectrum. An endless bin counts as an average one."""
    volumes: Floats = np.ones(1)
    for axis in migration.true_axes:
        widths = np.pad(np.diff(axis.edges), 1, "edge")
        finite = np.isfinite(widths)
        widths[~finite] = widths[finite].mean() if finite.any() else 1.0
        volumes = np.outer(widths, volumes).ravel()
    return np.append(volumes, [1.0, 1.0])


def _smoothness(migration: Migration, cells: Ints) -> Floats:
    """The correlations (p, p) of a function with one derivative (Matern's, of order 3/2)."""
    axes = migration.true_axes
    shape = [axis.size + 2 for axis in axes]
    indices = np.unravel_index(cells, [*shape[:-1], shape[-1] + 2], order="F")
    correlations = np.ones((len(cells), len(cells)))
    for axis, index in zip(axes, indices, strict=True):
        apart = np.abs(index - index[:, None])
        distances = 2.0 * (apart > 0) if axis.discrete else 3 * apart / axis.size
        correlations *= (1 + distances) * np.exp(-distances)
    return correlations
