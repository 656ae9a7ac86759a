"""What a response implies about the inside of its true bins.

A column is an average over its true bin. To see how it would change with the spectrum, the bin is
cut into slices. The simulation's density and efficiency in each are interpolated from the
neighbouring bins. An event's outcome is taken to rise with its true position plus Gaussian noise,
whose size is that which explains the overlap of neighbouring columns. Only the order of the
measured bins enters, so their edges and units need not be known.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr, softmax

from ..common import Floats, Ints
from ..common.binning import Axis
from .migration import Migration

SLICES = (np.arange(16) + 0.5) / 16  # their centres, in a bin from 0 to 1
_RESOLUTIONS = np.geomspace(20, 0.01, 16)  # that are tried, in widths of a bin
_THRESHOLDS = np.linspace(0, 1, 48)
_TAIL = 4.5  # standard deviations
_NEGLIGIBLE = 1e-10  # a probability whose differences are mostly rounding
# How far an efficiency may change within a bin, in units of its lesser step to a neighbour. A sharp
# cut reaches 6, and a straight line 1.
_STEEPEST = 4.0
_IN_ORDER = 0.8  # the rank correlation from which measured bins count as ordered


@dataclass(frozen=True)
class Strip:
    """Neighbouring true bins along one axis, each cut into slices."""

    cells: Ints  # (b,)
    widths: Floats  # (b,)
    positions: Floats  # (b, slices)
    centres: Floats  # (b,) the simulation's mean position in each bin
    density: Floats  # (b, slices) the simulation's share of each bin
    efficiencies: Floats  # (b,)
    outcome_of: Ints  # (n,) the rank of each measured bin
    levels: Floats  # (b, outcomes + 1) the probability of each rank or a lower one
    below: Floats  # (b, thresholds, slices) the joint probability of a slice and a lower outcome

    @property
    def steepest(self) -> Floats:
        """The relative change (b,) of each efficiency for a tilt of one, if it steps in its bin.

        The step is between the neighbours' efficiencies, or down to zero if both are higher.
        """
        own, padded = self.efficiencies, np.pad(self.efficiencies, 1, "edge")
        lesser, greater = np.sort([padded[:-2], padded[2:]], axis=0)
        low, high = np.where(own < lesser, 0.0, lesser), np.maximum(greater, own)
        return (high - own) * (own - low) / (2 * own * (high - low).clip(_NEGLIGIBLE))

    def factors(self, i: int, weights: Floats) -> Floats:
        """What becomes of each entry (n,) of bin i's column if its slices are reweighted."""
        below, levels = self.below[i], self.levels[i]
        gained = below @ (weights / (self.density[i] @ weights) - 1)
        change, share = np.diff(np.interp(levels, below.sum(axis=1), gained)), np.diff(levels)
        factors = 1 + change / np.where(share > _NEGLIGIBLE, share, np.inf)
        return factors.clip(0)[self.outcome_of]


def slopes_and_bends(points: Floats, values: Floats) -> tuple[Floats, Floats]:
    """First and second derivatives at each point, of the parabola through it and its neighbours."""
    steps = np.diff(values) / np.diff(points)
    if len(points) == 2:
        return np.repeat(steps, 2), np.zeros(2)
    bends = np.pad(2 * np.diff(steps) / (points[2:] - points[:-2]), 1, "edge")
    bends[[0, -1]] /= 2  # at an end the parabola is an extrapolation, so it is half trusted
    gaps = np.diff(points)
    return np.append(steps - bends[:-1] * gaps / 2, steps[-1] + bends[-1] * gaps[-1] / 2), bends


def interpolated(points: Floats, values: Floats, positions: Floats) -> Floats:
    """Each point's parabola at its own row of positions, less its value at the point."""
    slopes, bends = slopes_and_bends(points, values)
    offsets = positions - points[:, None]
    return slopes[:, None] * offsets + bends[:, None] * offsets**2 / 2


def strips_of(migration: Migration, fitted: Ints, contents: Floats | None) -> list[Strip]:
    """The runs of fitted true bins with events, along each axis that is not one of categories.

    `contents` is the simulated spectrum. If it is unknown, the density is taken as flat.
    """
    K, axes = migration.probabilities.clip(0), migration.true_axes
    usable = np.isin(np.arange(K.shape[1]), fitted) & K.any(axis=0)
    if migration.has_misses.any():  # a flow bin without them has no efficiency to compare
        usable &= migration.has_misses
    shape = [axis.size + 2 for axis in axes]
    grid, strips = np.arange(np.prod(shape)).reshape(shape, order="F"), []
    for a, axis in enumerate(axes):
        if axis.discrete:
            continue
        index = np.append(np.indices(shape)[a].ravel(order="F"), [0, 0])
        outcome_of = _ranks(K * usable, index, migration.measured_axes, len(axes))
        for line in np.moveaxis(grid, a, -1).reshape(-1, shape[a]):
            for run in np.ma.clump_unmasked(np.ma.array(line, mask=~usable[line])):
                if len(cells := line[run]) < 2:
                    continue
                simulated = None if contents is None else contents[cells]
                edges = np.concatenate([[-np.inf], axis.edges, [np.inf]])[run.start : run.stop + 1]
                strips.append(_strip(cells, _finite(edges, simulated), simulated, K, outcome_of))
    return strips


def _finite(edges: Floats, contents: Floats | None) -> Floats:
    """An endless bin gets the width that a density would need if it fell straight to zero."""
    if np.isfinite(edges).all():
        return edges - edges[0]
    with np.errstate(invalid="ignore"):
        widths = np.diff(edges)
    known = np.isfinite(widths)
    if not known.any():
        return np.arange(len(edges), dtype=float)
    index = np.arange(len(widths))
    nearest = index.clip(*index[known][[0, -1]])
    ratios = 1.0 if contents is None else np.clip(2 * contents / contents[nearest], 0.5, 20)
    return np.append(0.0, np.cumsum(np.where(known, widths, ratios * widths[nearest])))


def _ranks(K: Floats, index: Ints, measured: tuple[Axis, ...], true_axes: int) -> Ints:
    """The measured bins in the order of their true `index`, along the axis that tells it best."""
    totals = K.sum(axis=1)
    moments = K @ index - totals * (K @ index).sum() / (totals.sum() or 1.0)

    def explained(bins: Ints) -> Any:
        return np.sum(np.bincount(bins, moments) ** 2 / np.bincount(bins, totals).clip(1e-300))

    choices = np.unravel_index(np.arange(len(K)), [axis.size for axis in measured], order="F")
    axis, bins = max(zip(measured, choices, strict=True), key=lambda pair: explained(pair[1]))
    nearest = np.round(np.bincount(bins, K @ index) / np.bincount(bins, totals).clip(1e-300))
    along = np.arange(axis.size) * (1 if moments @ bins >= 0 else -1)
    ranks = np.argsort(np.lexsort([along, nearest]))
    (spread, agreement), _ = np.cov(along[bins], ranks[bins], aweights=totals + 1e-300, ddof=0)
    # Categories, and spectra that were put end to end, have no order of their own to break ties.
    if axis.discrete or len(measured) < true_axes or agreement < _IN_ORDER * spread:
        ranks = np.unique(nearest, return_inverse=True)[1]
    return ranks[bins]


def _strip(
    cells: Ints, edges: Floats, contents: Floats | None, K: Floats, outcome_of: Ints
) -> Strip:
    widths = np.diff(edges)
    positions = edges[:-1, None] + widths[:, None] * SLICES
    logs = np.zeros(len(cells)) if contents is None else np.log(contents / widths)
    density = softmax(interpolated(positions.mean(axis=1), logs, positions), axis=1)
    centres = np.sum(density * positions, axis=1)

    outcomes = np.array([np.bincount(outcome_of, column) for column in K[:, cells].T])
    efficiencies = outcomes.sum(axis=1)
    lost = _lost_at_the_ends(centres, efficiencies)
    levels = np.cumsum(np.column_stack([lost[0], outcomes, lost[1]]), axis=1)
    slopes = _limited_slopes(centres, np.log(levels[:, -1]))
    seen = softmax(np.log(density.clip(1e-300)) + slopes[:, None] * positions, axis=1)
    levels = levels[:, :-1] / levels[:, -1:]

    pairs = [slice(i, i + 2) for i in range(len(cells) - 1)]
    at_edges = np.pad([_resolution(positions[p], seen[p], levels[p]) for p in pairs], 1, "edge")
    resolutions = np.sqrt(at_edges[1:] * at_edges[:-1])
    below = _below(positions, resolutions) * seen[:, None]
    return Strip(
        cells, widths, positions, centres, density, efficiencies, outcome_of, levels, below
    )


def _lost_at_the_ends(centres: Floats, efficiencies: Floats) -> Floats:
    """The probabilities (2, b) of a miss through being measured below the range, and above it.

    It is what the efficiency of the first or last bin lacks, beside the trend of the next two.
    """
    lost = np.zeros((2, len(centres)))
    for end, inward in ((0, slice(None)), (-1, slice(None, None, -1))):
        points, values = centres[inward], efficiencies[inward]
        slope = np.log(values[2] / values[1]) / (points[2] - points[1]) if len(points) > 2 else 0.0
        drop = max(slope * (points[1] - points[0]), 0.0)
        lost[end, end] = max(values[1] * np.exp(-drop) - values[0], 0.0)
    return lost


def _limited_slopes(points: Floats, values: Floats) -> Floats:
    """Slopes that vanish at an extremum, and beside a plateau."""
    steps = np.pad(np.diff(values) / np.diff(points), 1, "edge")
    before, after = steps[:-1], steps[1:]
    limit = _STEEPEST * np.minimum(np.abs(before), np.abs(after)) * (before * after > 0)
    return np.clip((before + after) / 2, -limit, limit)


def _below(positions: Floats, resolutions: Floats) -> Floats:
    """The probability (b, thresholds, slices) that each smeared position is below a threshold."""
    scaled = (positions - positions[..., :1]) / resolutions[:, None]
    thresholds = (scaled[:, -1:] + 2 * _TAIL) * _THRESHOLDS - _TAIL
    thresholds[:, [0, -1]] = -np.inf, np.inf
    return ndtr(thresholds[:, :, None] - scaled[:, None, :])


def _resolution(positions: Floats, seen: Floats, levels: Floats) -> float:
    """The noise with which two bins would be as well apart as their outcomes show at best."""
    best = np.argmax(levels[0] - levels[1])
    gap, middle = levels[0, best] - levels[1, best], levels[:, best].mean()
    resolutions = _RESOLUTIONS * np.ptp(positions) / 2
    below = _below(positions.reshape(1, -1), resolutions).reshape(len(resolutions), -1, *seen.shape)
    first, second = np.einsum("rtbs,bs->brt", below, seen)
    gaps = [np.interp(middle, (a + b) / 2, a - b) for a, b in zip(first, second, strict=True)]
    return float(np.exp(np.interp(gap, np.maximum.accumulate(gaps), np.log(resolutions))))
