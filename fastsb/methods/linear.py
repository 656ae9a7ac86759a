"""Intervals whose ends are linear in the data. They are proved to cover, and draw nothing.

Duality gives `wl'K x + cl <= h'x <= wu'K x + cu` on all of X. Replacing K x by y adds normal errors
of sizes |wl| and |wu|, and the interval allows for c of each.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from ..calibration.quantile import NOT_NEEDED, End
from ..common import Floats, Streams, as_floats, as_probability, read_only
from ..likelihoods import Model
from ..likelihoods.chi_square import ChiSquareObservation
from ..problem.profiles import limits_of
from ..solvers import Fit
from .base import Method, Outcome, Question, check_eta, check_linear, fits_poorly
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


def _weights(model: Model, pilot: Fit, h: Floats, radius: float) -> _Weights:
    weights, limits = np.zeros((2, len(pilot.y))), limits_of(model, h, pilot.solver.pool)
    constants = limits.copy()  # which stand where the data add nothing
    for side, sign in enumerate((-1.0, 1.0)):
        bound = upper_bound(pilot, sign * h, max(radius, _LEAST_RADIUS))
        if bound and bound.weights.any():
            weights[side], constants[side] = sign * bound.weights, sign * bound.constant
    return _Weights(weights, constants, np.linalg.norm(weights, axis=1), limits)


@dataclass(frozen=True, eq=False, init=False)
class _Linear(Method):
    pilot: Floats

    def __init__(self, pilot: ArrayLike) -> None:
        vars(self)["pilot"] = read_only(as_floats("pilot", pilot, 1))

    def check(self, model: Model, question: Question) -> None:
        super().check(model, question)
        check_linear(self.name, model, question)
        if not model.is_normal:
            raise ValueError(
                f"method {self.name!r} is linear in the data, and its proof needs Gaussian noise: "
                'for counts use "adaosb", or "ssb" for a proof'
            )
        model.truth("pilot", self.pilot)

    def cold_fits(self, functionals: int) -> float:
        return 1 + 3 * functionals

    def solve(
        self, observation: ChiSquareObservation, question: Question, streams: Streams
    ) -> Outcome:
        (quantities, level, side), ends = question, []
        for h in quantities.rows:
            found = self._cached_weights(observation, h, level, bool(side))
            allowance = ndtri(level) if side else self._allowance(found, observation.y, level)
            bounds = found.bounds(observation.y) + allowance * found.errors * [-1, 1]
            low = found.limits[0] if side > 0 else max(bounds[0], found.limits[0])
            high = found.limits[1] if side < 0 else min(bounds[1], found.limits[1])
            if low - high > 1e-12 * (abs(low) + abs(high)) + 1e-12:
                low = high = np.nan
            ends.append([End(low, NOT_NEEDED), End(high, NOT_NEEDED)])
        return Outcome(ends, fits_poorly(observation, level), None if side else self._eta(level))

    def _cached_weights(
        self, observation: ChiSquareObservation, h: Floats, level: float, is_limit: bool
    ) -> _Weights:
        model, known = observation.model, observation.model.derived
        key = self.name, self._eta(level), self.pilot.tobytes(), level, is_limit, h.tobytes()
        if (found := known.get(key)) is None:
            pilot = model.noiseless(model.truth("pilot", self.pilot), observation.pool).fit
            if len(known) >= _CACHED_FUNCTIONALS:
                known.clear()
            if is_limit:  # the one end may use all of 1 - level
                found = known[key] = _weights(model, pilot, h, ndtri(level))
            else:
                found = known[key] = self._fit_weights(model, pilot, h, level)
        return found

    def _eta(self, level: float) -> float | None:
        return None

    def _fit_weights(self, model: Model, pilot: Fit, h: Floats, level: float) -> _Weights:
        return _weights(model, pilot, h, ndtri((1 + level) / 2))

    @abstractmethod
    def _allowance(self, found: _Weights, y: Floats, level: float) -> float:
        """c: how many standard deviations to add at each end."""


class PO(_Linear):
    """Prior-optimised bounds (Stanley, Patil and Kuusela, 2022). They are proved to cover.

    The ends are linear in the data, so they need Gaussian noise and no Monte Carlo. Their weights
    are worked out once, and kept for as long as the problem lives.

    Parameters
    ----------
    pilot : array_like, shape (p,)
        A guess at x that does not depend on the data, such as the simulation's truth. A poor one
        costs length, never coverage.

    Raises
    ------
    ValueError
        If the pilot is not a vector of finite numbers.

    Examples
    --------
    >>> import fastsb
    >>> noise = fastsb.Gaussian(sigma=1)
    >>> problem = fastsb.Problem([[1, 1]], noise=noise, constraints="nonnegative")
    >>> result = fastsb.interval(problem, y=[10], h=[1, 0], method=fastsb.PO([5, 5]))
    >>> print(f"{result.low:.2f} to {result.high:.2f}")
    0.00 to 11.96
    """

    name = "po"

    def _allowance(self, found: _Weights, y: Floats, level: float) -> float:
        return ndtri((1 + level) / 2)


class Affine(_Linear):
    """Linear bounds that use the gap between them, after Imbens and Manski (2004). Proved to cover.

    Where the gap is large, the truth cannot be near both ends, so each needs less allowance.

    Parameters
    ----------
    pilot : array_like, shape (p,)
        A guess at x that does not depend on the data, as for `PO`.
    eta : float
        The chance that the gap is overestimated. It is paid for out of `1 - level`. None stands
        for a 320th of that.

    Raises
    ------
    ValueError
        If the pilot is not a vector of finite numbers, or `eta` is not a probability.

    Examples
    --------
    Only the upper end can miss here, so it lies 1.65 standard deviations out, and not 1.96:

    >>> import fastsb
    >>> noise = fastsb.Gaussian(sigma=1)
    >>> problem = fastsb.Problem([[1, 1]], noise=noise, constraints="nonnegative")
    >>> result = fastsb.interval(problem, y=[10], h=[1, 0], method=fastsb.Affine([5, 5]))
    >>> print(f"{result.low:.2f} to {result.high:.2f}")
    0.00 to 11.65
    """

    name = "affine"
    eta: float | None

    def __init__(self, pilot: ArrayLike, *, eta: float | None = None) -> None:
        super().__init__(pilot)
        vars(self)["eta"] = None if eta is None else as_probability("eta", eta)

    def check(self, model: Model, question: Question) -> None:
        super().check(model, question)
        check_eta(self._eta(question.level), question.level)

    def _eta(self, level: float) -> float:
        return (1 - level) * _ETA_SHARE if self.eta is None else self.eta

    def _fit_weights(self, model: Model, pilot: Fit, h: Floats, level: float) -> _Weights:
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
