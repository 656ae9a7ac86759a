"""Errors that move events among the measured bins, and make or lose none."""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from ..common import Floats

# The share by which a variance may be overstated, to save nuisance parameters.
_SLACK = 0.06
# Past this many correlated bins, a parameter for each would slow the fits too much.
_MOST_CORRELATED = 100
_ROUNDING = 1e-9


class Multinomial(NamedTuple):
    """The covariance `diag(variance) - shared shared'` of the n means."""

    variance: Floats
    shared: Floats  # (n, k)
    ceiling: Floats  # independent variances that are no smaller in any direction

    @classmethod
    def of(cls, variances: Floats, totals: Floats) -> "Multinomial":
        """From independent errors (n, k), given that each column's sum is fixed.

        A column's total variance may include outcomes that are no measured bin.
        """
        free = variances.max(axis=0, initial=0) < (1 - _ROUNDING) * totals  # one outcome is not
        v, totals = variances[:, free], totals[free]
        row_sums = v * (1 + (v.sum(axis=0) - 2 * v) / totals)  # Gershgorin's, of absolute values
        ceiling = np.where(row_sums.sum(axis=0) < v.sum(axis=0), row_sums, v)
        return cls(v.sum(axis=1), v / np.sqrt(totals), ceiling.sum(axis=1))

    def plus(self, other: "Multinomial") -> "Multinomial":
        shared = np.column_stack([self.shared, other.shared])
        return Multinomial(self.variance + other.variance, shared, self.ceiling + other.ceiling)

    @property
    def cov(self) -> Floats:
        return np.diag(self.variance) - self.shared @ self.shared.T

    @property
    def is_too_large(self) -> bool:
        return int(self.shared.any(axis=1).sum()) > _MOST_CORRELATED

    def split(self, noise: Floats) -> tuple[Floats, Floats]:
        """Independent variances (n,) and directions (n, k) that together stand for the covariance.

        With the variances `noise` added, no direction is understated, and none is overstated by
        more than the slack.
        """
        rows, n = np.flatnonzero(self.shared.any(axis=1)), len(noise)
        if not len(rows):
            return self.ceiling, np.zeros((n, 0))
        own = Multinomial(*(part[rows] for part in self))
        sigma = np.sqrt(own.ceiling + noise[rows])
        cov, diagonal = own.cov / sigma / sigma[:, None], own.ceiling / sigma**2
        total = cov + np.diag((noise[rows] / sigma**2).clip(_ROUNDING))
        allowed = cov + _SLACK * total
        if np.linalg.eigvalsh(allowed - np.diag(diagonal))[0] >= 0:
            return self.ceiling, np.zeros((n, 0))
        room = np.diag(allowed)
        share = np.linalg.eigvalsh(allowed / np.sqrt(np.outer(room, room)))[0]
        diagonal = np.minimum(diagonal, max(share, 0.0) * room)
        lacking, modes = scipy.linalg.eigh(cov - np.diag(diagonal), total)
        variance, directions = self.ceiling.copy(), np.zeros((n, len(rows)))
        variance[rows] = diagonal * sigma**2
        directions[rows] = sigma[:, None] * (total @ modes) * np.sqrt(lacking.clip(0))
        return variance, directions[:, lacking > _ROUNDING]
