"""The llr of one quantity for one data set. Values and rows are in the solver's units."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ..common import Floats, Pool
from ..likelihoods import BergerBoosSet, Model, Observation
from ..solvers import DONE, Fit, Solver

_CLEARLY = 1e-3  # of the llr
_NO_DOUBT, _ROUGHLY = 50.0, 0.1  # an llr of seven sigma, give or take this share


class Slice(NamedTuple):
    """The truths at which a quantity has one value, known by the best fit among them."""

    value: float
    increase: float  # of the chi-square, or the deviance, from the best fit to this one
    status: int  # one of `kernels.active_set.exits`
    fit: Any  # an `Optimum`
    h: Floats  # (p,) or (k, p) what is constant on the slice. It grows with the quantity.

    @property
    def llr(self) -> float:
        """That of a value that was asked for. It is infinite if the fit could not get there."""
        return self.increase if self.status == DONE else math.inf


class Path(ABC):
    """A line of slices, along which the llr grows on either side of its least."""

    observation: Observation

    @abstractmethod
    def at(self, value: float) -> Slice: ...

    @abstractmethod
    def end(self, sign: float, llr: float, slack: float = 0.0) -> Slice:
        """The last slice on one side whose llr is at most this, give or take the share `slack`."""


class Profile(Path):
    """The slices of one quantity."""

    @abstractmethod
    def value(self, z: Floats) -> float: ...

    @abstractmethod
    def equation(self, value: float) -> tuple[Floats, float]:
        """The row, and its target, that give the quantity this value."""

    @abstractmethod
    def extent(self, region: BergerBoosSet) -> Floats:
        """The least and the greatest value on B."""

    @abstractmethod
    def limits(self) -> Floats:
        """The same on X."""

    def at(self, value: float) -> Slice:
        h, target = self.equation(value)
        _, increase, status, fit = self.observation.fit.move(h, target)
        return Slice(value, increase, status, fit, h)

    def ends(self, sign: float, llrs: Floats) -> Floats:
        """The value at each `end`, for ascending values of a chi-square's llr."""
        return np.array([self.end(sign, llr).value for llr in llrs])

    def hole(self, critical: float) -> float | None:
        """A value whose llr exceeds `critical`, between two local optima that are within it."""
        values = sorted(
            filter(math.isfinite, map(self.value, self.observation.optima_within(critical)))
        )
        for left, right in pairwise(values):
            for value in (left + share * (right - left) for share in (0.5, 0.2, 0.8)):
                value *= abs(value) > 1e-4 * (right - left)  # zero, between mirror images
                if self.at(value).llr > critical + _CLEARLY:
                    return value + 0.0
        return None

    def valid_side(self, side: int) -> int:
        """The side of a one-sided test, or zero if only the two-sided one keeps its level."""
        return side


@dataclass
class LinearProfile(Profile):
    observation: Observation
    h: Floats

    def value(self, z: Floats) -> float:
        return float(self.h @ z)

    def equation(self, value: float) -> tuple[Floats, float]:
        return self.h, value

    def end(self, sign: float, llr: float, slack: float = 0.0) -> Slice:
        return Slice(*self.observation.endpoint(self.h, sign, llr, slack), self.h)

    def ends(self, sign: float, llrs: Floats) -> Floats:
        return self.observation.least_squares().ends(self.h, sign, llrs)

    def extent(self, region: BergerBoosSet) -> Floats:
        return region.extent(self.h[None])[:, 0]

    def limits(self) -> Floats:
        return limits_of(self.observation.model, self.h, self.observation.pool)


class CurvedProfile(LinearProfile):
    """That of a nonlinear quantity, whose value is an entry of z."""

    def limits(self) -> Floats:
        """No local search can prove that X limits it."""
        return np.array([-np.inf, np.inf])

    def valid_side(self, side: int) -> int:
        """Across a pole, a fit can lie on either side of any value."""
        ends = (self.end(sign, _NO_DOUBT, _ROUGHLY).value for sign in (-1, 1))
        return 0 if not side or all(map(math.isinf, ends)) else side


def limits_of(model: Model, h: Floats, pool: Pool) -> Floats:
    """The least and the greatest h'x on X."""
    start = anywhere(model, pool)
    return np.array([start.move(h, side * np.inf).value for side in (-1, 1)])


def anywhere(model: Model, pool: Pool) -> Fit:
    """A fit to no data, whose moves only X can stop."""
    # HiGHS's absolute tolerance would overlook a small entry of h that has no limit.
    X, start = model.feasible.region, model.feasible.start
    return Solver.of(model.K[:0], X, start, pool, model.pins).fit(np.empty(0))
