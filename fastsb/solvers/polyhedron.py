"""A set given by bounds and linear rows."""

from dataclasses import dataclass, replace

import numpy as np

from ..common import Floats
from ..common.arrays import binary_scale

HARMLESS = 1e-6  # standard deviations


@dataclass(frozen=True)
class Polyhedron:
    """`lower <= x <= upper` and `row_lower <= rows @ x <= row_upper`."""

    lower: Floats
    upper: Floats
    rows: Floats
    row_lower: Floats
    row_upper: Floats

    @property
    def all_lower(self) -> Floats:
        return np.concatenate([self.lower, self.row_lower])

    @property
    def all_upper(self) -> Floats:
        return np.concatenate([self.upper, self.row_upper])

    @property
    def has_inequalities(self) -> bool:
        lower, upper = self.all_lower, self.all_upper
        return bool(np.any((lower < upper) & (np.isfinite(lower) | np.isfinite(upper))))

    def violations(self, x: Floats) -> Floats:
        """By how much x misses each bound and then each row."""
        values = np.concatenate([x, self.rows @ x])
        return np.maximum(np.maximum(self.all_lower - values, values - self.all_upper), 0.0)

    def holds(self, x: Floats) -> bool:
        """Whether x meets each row up to the rounding of its terms."""
        rounding = 1e-10 * (np.abs(self.rows) @ np.abs(x))
        return bool(np.all(self.violations(x)[len(x) :] <= rounding))

    def around(self, x: Floats, unit: float) -> "Polyhedron":
        """The same set in the coordinates `(point - x) / unit`."""
        values = self.rows @ x
        bounds = (self.lower - x) / unit, (self.upper - x) / unit
        limits = (self.row_lower - values) / unit, (self.row_upper - values) / unit
        return Polyhedron(*bounds, self.rows, *limits)

    def seen_from(self, x: Floats) -> "Polyhedron":
        """The same set for `point - x`. A row that x misses by rounding passes through it instead.

        Rows that meet at x could otherwise contradict each other by more than HiGHS allows.
        """
        around, size = self.around(x, 1.0), np.abs(self.rows).sum(axis=1) * np.abs(x).max()
        lower, upper, rounding = around.row_lower, around.row_upper, HARMLESS + 1e-13 * size
        lower = np.where(lower <= rounding, lower.clip(max=0), lower)
        upper = np.where(upper >= -rounding, upper.clip(min=0), upper)
        return replace(around, row_lower=lower, row_upper=upper)

    def with_rows(self, rows: Floats, lower: Floats, upper: Floats) -> "Polyhedron":
        limits = np.append(self.row_lower, lower), np.append(self.row_upper, upper)
        return Polyhedron(self.lower, self.upper, np.vstack([self.rows, rows]), *limits)

    def rescaled(self, scale: Floats | float, leading: int | None = None) -> "Polyhedron":
        """The same set for `x * scale`, with its rows, or the leading ones, of about size one."""
        rows, sizes = self.rows / scale, np.ones(len(self.rows))
        sizes[:leading] = binary_scale(rows[:leading])
        sizes[sizes == 0] = 1.0
        limits = self.row_lower / sizes, self.row_upper / sizes
        return Polyhedron(self.lower * scale, self.upper * scale, rows / sizes[:, None], *limits)
