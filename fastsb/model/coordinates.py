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

    def scaled_for(self, K: Floats, rows: Floats) -> "Coordinates":
        """The same coordinates, in units that give each column of K about size one.

        An unknown that K does not see takes its unit from the others in its constraint `rows`.
        """
        scale = binary_scale(self.rows(K).T)
        rows = np.abs(rows[rows[:, scale == 0].any(axis=1)])
        while (unseen := (scale == 0) & rows.any(axis=0)).any():
            sizes = np.max(rows[:, scale > 0] / scale[scale > 0], axis=1, initial=0.0)
            scale[unseen] = binary_scale(rows[sizes > 0][:, unseen].T / sizes[sizes > 0])
            if not scale[unseen].any():  # nothing links them to K, so any one may set the unit
                scale[np.argmax(unseen)] = binary_scale(rows[:, np.argmax(unseen)])
            rows = rows[rows[:, scale == 0].any(axis=1)]
        return replace(self, scale=np.where(scale > 0, scale, 1.0))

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
