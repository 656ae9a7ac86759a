"""The solver's coordinates z, in which shape constraints are bounds and columns have size one."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import scipy.linalg

from ..common import Floats, Ints
from ..common.arrays import binary_scale
from ..kernels.active_set.tableau import CANCELLED, DEPENDENT


@dataclass(frozen=True)
class Coordinates:
    """z holds x's differences of some order, ending with its last slope and value."""

    order: int
    mirrored: bool  # count from the first bin, which suits increasing x
    scale: Floats | float = 1.0
    keep_digits: ClassVar[bool] = True  # on the way to z and back

    @property
    def are_plain(self) -> bool:
        """Whether each entry of z is that of x, in other units."""
        return not self.order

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


@dataclass(frozen=True, kw_only=True)
class MeanCoordinates(Coordinates):
    """z holds K x in some independent rows, and then the unknowns that those leave open.

    These suit counts without constraints. The floors on the means become bounds, and K becomes
    well-conditioned. As rows over x the floors meet at sharp angles, and defeat the solver.
    """

    chosen: Floats  # (r, p) the rows of K
    solved: Ints  # (r,) the unknowns that they determine, given the others
    others: Ints
    factors: Any  # of `chosen[:, solved]`
    units: Floats  # (p,) in which K's columns have about size one
    keep_digits: ClassVar[bool] = False

    @classmethod
    def of(cls, K: Floats) -> "MeanCoordinates":
        units = binary_scale(K.T)
        units[units == 0] = 1.0
        Q, R, columns = scipy.linalg.qr(K / units, mode="economic", pivoting=True)
        rank = int(np.sum(np.abs(np.diag(R)) > DEPENDENT * abs(R[0, 0])))
        rows = scipy.linalg.qr(Q[:, :rank].T, mode="r", pivoting=True)[1][:rank]
        # In their own order, a banded K stays banded, and its tails keep their digits.
        chosen, solved, others = K[np.sort(rows)], np.sort(columns[:rank]), columns[rank:]
        factors = scipy.linalg.lu_factor((chosen / units)[:, solved])
        return cls(
            0, False, chosen=chosen, solved=solved, others=others, factors=factors, units=units
        )

    @property
    def are_plain(self) -> bool:
        return False

    def rows(self, rows: Floats) -> Floats:
        given, tied = rows / self.units, (self.chosen / self.units)[:, self.others]
        weights = scipy.linalg.lu_solve(self.factors, given[:, self.solved].T, trans=1).T
        places = {row.tobytes(): i for i, row in enumerate(self.chosen)}
        for weight, row in zip(weights, rows, strict=True):
            if (i := places.get(row.tobytes())) is not None:  # exactly that mean
                weight[:] = np.arange(len(weight)) == i
        rest = given[:, self.others] - weights @ tied
        # What should be zero must be zero, or it would tie h to a free direction.
        rounding = CANCELLED * np.abs(given).max(axis=1, keepdims=True)
        rest[np.abs(rest) <= rounding + 1e-15 * np.abs(weights) @ np.abs(tied)] = 0.0
        return np.hstack([weights, rest]) / self.scale

    def to_x(self, z: Floats) -> Floats:
        means, rest = np.split((z / self.scale).reshape(-1, z.shape[-1]), [len(self.chosen)], 1)
        x = np.zeros((len(means), len(self.units)))
        x[:, self.others] = rest
        wanted = means - x @ (self.chosen / self.units).T
        x[:, self.solved] = scipy.linalg.lu_solve(self.factors, wanted.T, check_finite=False).T
        return (x / self.units).reshape(z.shape)

    def from_x(self, x: Floats) -> Floats:
        rest = (x * self.units)[..., self.others]
        return np.concatenate([x @ self.chosen.T, rest], axis=-1) * self.scale
