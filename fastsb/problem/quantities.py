"""What a user asks about: functionals, or ratios of them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike, NDArray

from ..common import Floats, as_floats
from ..likelihoods import BergerBoosSet, Model, Observation
from ..solvers import WALL
from .inverse_problem import Problem, model_of
from .profiles import LinearProfile, Profile, Slice, anywhere
from .ratio_profile import RatioProfile, signs_on, vanishes

# A row this near the span of others depends on them, and its value must follow theirs as closely.
_DEPENDENT = 1e-9
_NO_TRUE_VALUE = "a denominator is zero at x, so that ratio has no true value"


@dataclass(frozen=True, eq=False)
class Quantities:
    """k functionals. The user's value of each is `units` times the solver's."""

    weights: Floats  # (k, p) over x and its nuisance parameters
    rows: Floats  # (k, p) over z
    units: Floats  # (k,)
    is_batch: bool  # or else the user gave one vector

    are_weighted_sums = True

    def __len__(self) -> int:
        return len(self.rows)

    def model_of(self, problem: Problem) -> Model:
        """The solver's view of a problem, for one call that asks for these quantities."""
        return model_of(problem).for_one_call()

    def describe(self) -> Any:
        """As a checkpoint knows them."""
        return self.weights

    def shaped(self, values: Any, axis: int = 0) -> Any:
        """Without the axis of the quantities, if the user's h had none."""
        return values if self.is_batch else np.take(values, 0, axis)

    def values_at(self, x: Floats) -> Floats:
        return self.weights @ x

    def sizes_at(self, x: Floats) -> Floats:
        """The scale of the rounding error in an end near these values."""
        return np.abs(self.weights) @ np.abs(x) + self.units

    def rows_at(self, z: Floats) -> Floats:
        """The rows that the test of the truth z holds fixed, each growing with its quantity."""
        return self.rows

    def profiles(self, observation: Observation) -> list[Profile]:
        return [LinearProfile(observation, h) for h in self.rows]

    def endpoints(self, observation: Observation, critical: float) -> Floats:
        """The least and the greatest values (2, k) whose llr is at most `critical`."""
        return observation.endpoints(self.rows, critical)

    def extents(self, region: BergerBoosSet) -> Floats:
        """The same on B."""
        return region.extent(self.rows)

    def as_values(self, name: str, values: ArrayLike, *ndims: int) -> Floats:
        """A user's value of each quantity, or one number for all; or several such sets."""
        array = as_floats(name, values, *ndims)
        array = array.reshape(()) if array.shape == (1,) and 0 in ndims else array
        if array.ndim and array.shape[-1] != len(self):
            raise ValueError(f"{name} has shape {array.shape}, but there are {len(self)} rows in h")
        return array if array.ndim else np.full(len(self), array)

    def check_joint(self) -> None:
        """Refuse quantities that cannot all be held fixed at once."""

    def equations(self, observation: Observation, values: Floats) -> tuple[Floats, Floats]:
        """The rows (k, p) and targets of the user's values. A row that others imply is zero."""
        pairs = zip(self.profiles(observation), values / self.units, strict=True)
        rows, targets = map(np.array, zip(*(one.equation(mu) for one, mu in pairs), strict=True))
        if len(self) > 1:
            is_implied = self._implied(values)
            rows[is_implied], targets[is_implied] = 0.0, 0.0
        return rows, targets

    def slice_at(self, observation: Observation, values: Floats) -> Slice:
        """Where all the quantities have the user's values."""
        h, targets = self.equations(observation, values)
        _, increase, status, fit = observation.fit.hold(h, targets)
        return Slice(math.nan, increase, status, fit, h)

    def _implied(self, values: Floats) -> NDArray[np.bool_]:
        return _implied_rows(levelled(self.weights), values)


@dataclass(frozen=True, eq=False)
class Ratios(Quantities):
    """k ratios, of which `weights` and `rows` are the numerators."""

    denominators: Floats  # (k, p) as `weights`
    lower_rows: Floats  # (k, p) as `rows`
    signs: list[list[int]]  # those that each denominator can have on X

    are_weighted_sums = False

    def describe(self) -> Any:
        return self.weights, self.denominators

    def values_at(self, x: Floats) -> Floats:
        if not (denominators := self.denominators @ x).all():
            raise ValueError(_NO_TRUE_VALUE)
        return self.weights @ x / denominators

    def sizes_at(self, x: Floats) -> Floats:
        # The end of a ratio is found by iteration, to about 1e-10.
        return 1e3 * np.abs(self.weights) @ np.abs(x) / np.abs(self.denominators @ x) + self.units

    def rows_at(self, z: Floats) -> Floats:
        if any(vanishes(row, z) for row in self.lower_rows):
            raise ValueError(_NO_TRUE_VALUE)
        above, below = (self.rows @ z)[:, None], (self.lower_rows @ z)[:, None]
        rows = self.rows * below - self.lower_rows * above
        rows[np.abs(rows) <= 1e-14 * np.abs(self.rows * below)] = 0.0
        return rows / np.abs(rows).max(axis=1, keepdims=True).clip(1e-300)

    def profiles(self, observation: Observation) -> list[Profile]:
        parts = zip(self.rows, self.lower_rows, self.signs, strict=True)
        return [RatioProfile(observation, *own) for own in parts]

    def endpoints(self, observation: Observation, critical: float) -> Floats:
        def ends(profile: Profile) -> list[float]:
            return [profile.end(sign, critical + observation.model.tie).value for sign in (-1, 1)]

        return np.transpose(observation.pool.map(ends, self.profiles(observation)))

    def extents(self, region: BergerBoosSet) -> Floats:
        return np.transpose([one.extent(region) for one in self.profiles(region.observation)])

    def slice_at(self, observation: Observation, values: Floats) -> Slice:
        found = super().slice_at(observation, values)
        # Sums that both vanish meet the row of any ratio, even of one that X rules out.
        if doubtful := [row for row in self.lower_rows if vanishes(row, found.fit.x)]:
            start = anywhere(observation.model, observation.pool)
            within = start.hold(found.h, np.zeros(len(self))).fit
            if not all(signs_on(within, row) for row in doubtful):
                return found._replace(status=WALL)
        return found

    def _implied(self, values: Floats) -> NDArray[np.bool_]:
        above, below = np.split(levelled(np.vstack([self.weights, self.denominators])), 2)
        rows = above - values[:, None] * below
        is_implied = _implied_rows(rows, np.zeros(len(rows)))
        basis = np.linalg.qr(rows[~is_implied].T)[0]
        outside = below - below @ basis @ basis.T
        sizes = np.linalg.norm(below, axis=1)
        # The rounding error of the basis grows as the values come nearer to agreeing.
        if np.any(np.linalg.norm(outside, axis=1) <= 1e3 * _DEPENDENT * sizes):
            raise ValueError(
                "the ratios depend on each other, and the values do not follow that, as for "
                "fractions whose sum is not 1: give them in full precision, or leave one ratio out"
            )
        return is_implied


def levelled(rows: Floats) -> Floats:
    """The rows for other units of x, in which no unknown is too light to tell them apart."""
    shares = np.abs(rows) / np.abs(rows).max(axis=1, keepdims=True).clip(1e-300)
    return rows / shares.max(axis=0).clip(1e-100)


def _implied_rows(rows: Floats, targets: Floats) -> NDArray[np.bool_]:
    """Which equations follow from the others. Refuses those that contradict them."""
    sizes = np.linalg.norm(rows, axis=1).clip(1e-300)
    rows, targets = rows / sizes[:, None], targets / sizes
    R, order = scipy.linalg.qr(rows.T, mode="r", pivoting=True)
    rank = int(np.sum(np.abs(np.diag(R)) > _DEPENDENT))
    kept, others = order[:rank], order[rank:]
    shares = np.linalg.solve(R[:rank, :rank], R[:rank, rank:]).T
    misses = np.abs(shares @ targets[kept] - targets[others])
    if (wrong := misses > _DEPENDENT * (np.abs(shares) + 1e-4) @ np.abs(targets[kept])).any():
        i = int(np.argmax(wrong))
        row, due = others[i], shares[i] @ targets[kept] * sizes[others[i]]
        raise ValueError(
            f"row {row} of h is a combination of the others, whose values make its own {due:.12g} "
            f"and not {targets[row] * sizes[row]:.12g}: correct that, or leave the row out"
        )
    return np.isin(np.arange(len(rows)), others)
