"""Intervals whose ends are linear in the data. They are proved to cover, and draw nothing.

Duality gives `wl'K x + cl <= h'x <= wu'K x + cu` on all of X. Replacing K x by y adds normal errors
of sizes |wl| and |wu|, and the interval allows for c of each.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from ..calibration.quantile import NOT_NEEDED, End
from ..common.arrays import Floats, read_only
from ..common.streams import Streams
from ..common.validation import as_floats, as_probability, as_vectors
from ..likelihoods.base import Model, Observation
from ..likelihoods.gaussian import GaussianModel, GaussianObservation
from ..solvers.least_squares import Fit
from .base import Method, Outcome, check_eta, fits_poorly
from .duals import upper_bound

_ETA_SHARE = 1 / 320
# Weights that are fitted closer to the pilot than this would be lost in rounding.
_LEAST_RADIUS = 0.05
_CACHED_FUNCTIONALS = 10_000


class _Weights(NamedTuple):
    """The lower and the upper bound of one functional."""

    weights: Floats  # (2, n)
    constants: Floats  # (2,) infinite where there is no bound
    errors: Floats  # (2,) the norms of the weights
    limits: Floats  # (2,) the range of h'x on X

    def bounds(self, y: Floats) -> Floats:
        return self.weights @ y + self.constants


def _weights(model: GaussianModel, pilot: Fit, h: Floats, radius: float) -> _Weights:
    weights, limits = np.zeros((2, len(pilot.y))), model.limits(h, pilot.solver.pool)
    constants = limits.copy()  # which stand where the data add nothing
    for side, sign in enumerate((-1.0, 1.0)):
        bound = upper_bound(pilot, sign * h, max(radius, _LEAST_RADIUS))
        if bound and bound.weights.any():
            weights[side], constants[side] = sign * bound.weights, sign * bound.constant
    return _Weights(weights, constants, np.linalg.norm(weights, axis=1), limits)


# By problem, and then by method, pilot, level and functional.
_cache: WeakKeyDictionary[GaussianModel, dict[tuple, _Weights]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False, init=False)
class _Linear(Method):
    pilot: Floats

    def __init__(self, pilot: ArrayLike) -> None:
        vars(self)["pilot"] = read_only(as_floats("pilot", pilot, 1))

    def check(self, model: Model, level: float) -> None:
        super().check(model, level)
        if not isinstance(model, GaussianModel):
            raise ValueError(
                f"method {self.name!r} is linear in the data, and its proof needs Gaussian noise: "
                'for counts use "adaosb", or "ssb" for a proof'
            )
        as_vectors("pilot", self.pilot, model.unknowns, "columns in K")

    def solve(self, observation: Observation, H: Floats, level: float, streams: Streams) -> Outcome:
        assert isinstance(observation, GaussianObservation)
        ends = []
        for h in H:
            found = self._cached_weights(observation, h, level)
            allowance = self._allowance(found, observation.y, level) * found.errors
            low, high = (found.bounds(observation.y) + allowance * [-1, 1]).tolist()
            low, high = max(low, found.limits[0]), min(high, found.limits[1])
            if low - high > 1e-12 * (abs(low) + abs(high)) + 1e-12:
                low = high = math.nan
            ends.append([End(low, NOT_NEEDED), End(high, NOT_NEEDED)])
        return Outcome(ends, fits_poorly(observation, level), self._eta(level))

    def _cached_weights(
        self, observation: GaussianObservation, h: Floats, level: float
    ) -> _Weights:
        model, known = observation.model, _cache.setdefault(observation.model, {})
        key = self.name, self._eta(level), self.pilot.tobytes(), level, h.tobytes()
        if (found := known.get(key)) is None:
            pilot = model.noiseless(self.pilot, observation.pool).fit
            if len(known) >= _CACHED_FUNCTIONALS:
                known.clear()
            found = known[key] = self._fit_weights(model, pilot, h, level)
        return found

    def _eta(self, level: float) -> float | None:
        return None

    def _fit_weights(self, model: GaussianModel, pilot: Fit, h: Floats, level: float) -> _Weights:
        return _weights(model, pilot, h, ndtri((1 + level) / 2))

    @abstractmethod
    def _allowance(self, found: _Weights, y: Floats, level: float) -> float:
        """c: how many standard deviations to add at each end."""


class PO(_Linear):
    """Prior-optimised bounds (Stanley, Patil and Kuusela, 2022). Proved to cover.

    Parameters
    ----------
    pilot
        A guess (p,) at x that does not depend on the data, such as the simulation's truth. A poor
        one costs length, never coverage.
    """

    name = "po"

    def _allowance(self, found: _Weights, y: Floats, level: float) -> float:
        return ndtri((1 + level) / 2)


class Affine(_Linear):
    """Linear bounds that use the gap between them, after Imbens and Manski (2004). Proved to cover.

    Where the gap is large, the truth cannot be near both ends, so each needs less allowance.

    Parameters
    ----------
    pilot
        As for `PO`.
    eta
        The chance that the gap is overestimated. It is paid for out of `1 - level`, and is a 320th
        of that by default.
    """

    name = "affine"
    eta: float | None

    def __init__(self, pilot: ArrayLike, *, eta: float | None = None) -> None:
        super().__init__(pilot)
        vars(self)["eta"] = None if eta is None else as_probability("eta", eta)

    def check(self, model: Model, level: float) -> None:
        super().check(model, level)
        check_eta(self._eta(level), level)

    def _eta(self, level: float) -> float:
        return (1 - level) * _ETA_SHARE if self.eta is None else self.eta

    def _fit_weights(self, model: GaussianModel, pilot: Fit, h: Floats, level: float) -> _Weights:
        first = super()._fit_weights(model, pilot, h, level)
        return _weights(model, pilot, h, self._allowance(first, pilot.y, level))

    def _allowance(self, found: _Weights, y: Floats, level: float) -> float:
        from scipy.optimize import brentq

        if np.isinf(found.constants).any() or not found.errors.any():
            return ndtri(level)  # at most one end can miss
        eta, (low, high) = self._eta(level), found.bounds(y)
        gap = high - low + ndtri(eta) * np.linalg.norm(found.weights[1] - found.weights[0])
        shift, tail = max(gap, 0.0) / found.errors.max(), 1 - level - eta

        def excess(c: Any) -> Any:
            return ndtr(-c) + ndtr(-c - shift) - tail

        return brentq(excess, 0.0, 1 - ndtri(tail / 2)) if excess(0.0) > 0 else 0.0
