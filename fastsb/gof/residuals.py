"""The residuals of a fit: their smooth components, and the bins where they are largest."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..common import Floats
from .scores import legendre_scores

# A direction with less than this share of its length outside K's range is inside it.
_OUTSIDE = 1e-7


class Window(NamedTuple):
    """The run of bins, ends included, that departs most; z is positive for an excess of data."""

    first: int
    last: int
    z: float


@dataclass(frozen=True)
class Residuals:
    """Whitened residuals, K's range, and how a pull in each of the first bins is whitened."""

    residuals: Floats
    basis: Floats | None  # None if the range is everything
    bins: int
    whitener: Floats | None = None  # (bins, bins), for correlated noise

    @property
    def spare(self) -> int:
        return 0 if self.basis is None else len(self.basis) - self.basis.shape[1]

    def outside(self, vectors: Floats) -> Floats:
        return vectors - (vectors if self.basis is None else self.basis @ (self.basis.T @ vectors))

    def smooth_directions(self, order: int, usable: Any = True) -> Floats:
        """Orthonormal polynomials over the bins, less what some x or an earlier one can mimic."""
        directions = np.zeros((len(self.residuals), 0))
        scores = legendre_scores((np.arange(self.bins) + 0.5) / self.bins, order)
        scores = scores * np.reshape(usable, (-1, 1))
        scores = scores if self.whitener is None else self.whitener @ scores
        for score in np.pad(scores, ((0, len(self.residuals) - self.bins), (0, 0))).T:
            column = score
            for _ in range(2):
                column = self.outside(column) - directions @ (column @ directions)
            if np.linalg.norm(column) > _OUTSIDE * np.linalg.norm(score):
                directions = np.column_stack([directions, column / np.linalg.norm(column)])
        return directions

    def as_pulls(self, white: Floats) -> Any:
        white = white[: self.bins]
        return white if self.whitener is None else np.linalg.solve(self.whitener, white)

    def worst_window(self, projected: bool) -> Window | None:
        """The box-shaped bump that would improve the fit most, with x refitted if `projected`."""
        residuals = self.outside(self.residuals) if projected else self.residuals
        refitted = [self.basis] if projected and self.basis is not None else []
        columns = np.column_stack([residuals, *refitted])
        columns = columns[: self.bins]
        columns = columns if self.whitener is None else self.whitener.T @ columns
        totals = np.pad(np.cumsum(columns, axis=0), ((1, 0), (0, 0)))
        if self.whitener is not None:
            gram = np.pad((self.whitener.T @ self.whitener).cumsum(0).cumsum(1), (1, 0))
        best = Window(0, 0, 0.0)
        for width in np.unique(np.geomspace(1, max(self.bins // 3, 1), 16).round().astype(int)):
            start = np.arange(self.bins - width + 1)
            stop, norms = start + width, np.full(len(start), float(width))
            if self.whitener is not None:
                norms = gram[stop, stop] - 2 * gram[start, stop] + gram[start, start]
            sums = totals[stop] - totals[start]
            variance = norms - np.sum(sums[:, 1:] ** 2, axis=1)
            z = sums[:, 0] / np.sqrt(np.where(variance > _OUTSIDE * norms, variance, np.inf))
            if abs(z[i := int(np.argmax(np.abs(z)))]) > max(abs(best.z), 1e-3):
                best = Window(i, i + int(width) - 1, float(z[i]))
        return best if best.z else None
