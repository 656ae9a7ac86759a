"""The solver's coordinates z, in which shape constraints are bounds and columns have size one."""

from dataclasses import dataclass, replace

import numpy as np

from ..kernels.jit import Floats


def binary_scale(rows: Floats) -> Floats:
    """For each row, a power of two near its largest entry. Dividing by it loses no digit."""
    return np.ldexp(1.0, np.frexp(np.abs(rows).max(axis=-1, initial=0.0))[1] - 1) * rows.any(
        axis=-1
    )


@dataclass(frozen=True)
class Coordinates:
    """z holds x's differences of some order, ending with its last slope and value."""

    order: int
    mirrored: bool  # count from the first bin, which suits increasing x
    scale: Floats | float = 1.0

    def scaled_for(self, K: Floats) -> "Coordinates":
        """The same coordinates, in units that give each column of K about size one."""
        scale = binary_scale(self.rows(K).T)
        typical = np.sort(scale[scale > 0])[np.count_nonzero(scale) // 2] if scale.any() else 1.0
        return replace(self, scale=np.where(scale > 0, scale, typical))

    def rows(self, rows: Floats) -> Floats:
        """Rewrite linear functions of x as functions of z."""
        result = self._mirror(rows).copy()
        for level in range(self.order):
            terms = result[..., : result.shape[-1] - level]
            sums = np.cumsum(terms, axis=-1)
            # A sum that should be zero must be zero, or it would tie h to a free direction.
            terms[:] = np.where(np.abs(sums) > 1e-15 * np.cumsum(np.abs(terms), axis=-1), sums, 0)
        return result / self.scale

    def to_x(self, z: Floats) -> Floats:
        x = z / self.scale
        for level in reversed(range(self.order)):
            terms = x[..., : x.shape[-1] - level][..., ::-1]
            terms[:] = np.cumsum(terms, axis=-1)
        return np.ascontiguousarray(self._mirror(x))

    def from_x(self, x: Floats) -> Floats:
        z = self._mirror(x).copy()
        for level in range(self.order):
            terms = z[..., : z.shape[-1] - level]
            terms[..., :-1] = -np.diff(terms, axis=-1)
        return z * self.scale

    def _mirror(self, array: Floats) -> Floats:
        return array[..., ::-1] if self.mirrored else array
