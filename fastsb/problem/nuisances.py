"""Nuisance parameters, as users state them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..common import Floats, as_floats, read_only


@dataclass(frozen=True, eq=False, init=False)
class Nuisance:
    """A parameter that changes the expected data, and that another measurement constrains.

    The expected data gain `effect` times the parameter. Its measurement, `value` with the
    Gaussian error `sigma`, is part of the data: fits include it, and toys draw it anew.

    Parameters
    ----------
    effect : array_like, shape (n,)
        The change in each bin's expected content when the parameter grows by one.
    value : float
        The parameter's measured value. It is also the true value in a coverage study, or the
        nearer bound is, if the measurement lies outside the bounds.
    sigma : float
        The standard deviation of that measurement. Zero fixes the parameter at `value`. Infinity
        stands for no measurement, so that the data alone decide.
    bounds : pair of float or None
        The least and the greatest value that the parameter can have. None stands for no limit.
        Equal bounds fix the parameter, and leave out its measurement.
    per_bin : bool
        Whether each bin has an independent parameter of its own, as for the statistical error
        of a simulation. Then `effect` holds each bin's error, with `value=0` and `sigma=1`.
        Such parameters have no bounds, and cost almost no time.

    Raises
    ------
    ValueError
        For bad input. The message names the argument.

    Examples
    --------
    A background of 20 events in each of two bins, whose size is known to 25%:

    >>> import fastsb
    >>> size = fastsb.Nuisance([20, 20], value=1.0, sigma=0.25, bounds=(0, None))
    >>> problem = fastsb.Problem(
    ...     [[1], [0]], noise=fastsb.Poisson(), constraints="nonnegative", nuisances={"size": size}
    ... )
    >>> result = fastsb.interval(problem, y=[60, 26], h=[1], method="osb")
    >>> round(result.nuisances["size"], 2)
    1.16
    """

    effect: Floats
    value: float
    sigma: float
    bounds: tuple[float, float]
    per_bin: bool

    def __init__(
        self,
        effect: ArrayLike,
        *,
        value: float,
        sigma: float,
        bounds: tuple[float | None, float | None] = (None, None),
        per_bin: bool = False,
    ) -> None:
        value = float(as_floats("value", value, 0))
        sigma = float(as_floats("sigma", sigma, 0, infinite=True))
        low, high = _as_bounds(bounds)
        if sigma < 0 or (per_bin and not (sigma < np.inf and np.isinf([low, high]).all())):
            raise ValueError("sigma cannot be negative; per_bin needs a finite one, and no bounds")
        if sigma in (0, np.inf) and not low <= value <= high:
            raise ValueError(f"value is {value:g}, but without an error it must lie within bounds")
        if low == high:
            value, sigma = low, 0.0
        effect = read_only(as_floats("effect", effect, 1))
        vars(self).update(
            effect=effect, value=value, sigma=sigma, bounds=(low, high), per_bin=bool(per_bin)
        )


def _as_bounds(bounds: Any) -> list[float]:
    if np.shape(bounds) == (2,):
        low = -np.inf if bounds[0] is None else bounds[0]
        high = np.inf if bounds[1] is None else bounds[1]
        low, high = as_floats("bounds", [low, high], 1, infinite=True).tolist()
        if low <= high and low < np.inf and high > -np.inf:
            return [low, high]
    raise ValueError(f"bounds must be two numbers that run from low to high, not {bounds}")


class Parameters(NamedTuple):
    """Named parameters side by side, each with its bounds and perhaps a Gaussian measurement."""

    names: list[str]
    value: Floats
    sigma: Floats  # infinite where there is no measurement
    lower: Floats
    upper: Floats

    @classmethod
    def of(cls, nuisances: Mapping[str, Nuisance]) -> "Parameters":
        rows = [(one.value, one.sigma, *one.bounds) for one in nuisances.values()]
        return cls(list(nuisances), *np.reshape(rows, (-1, 4)).T.copy())

    @property
    def is_measured(self) -> Any:
        return np.isfinite(self.sigma)

    @property
    def precision(self) -> Floats:
        """One over each measurement's variance, and zero where there is none."""
        return self.sigma**-2.0

    def chi_square(self, theta: Floats) -> Any:
        """That of the measurements, at one value of the parameters (P,) or at each of N (N, P)."""
        return (theta - self.value) ** 2 @ self.precision

    def redrawn(self, truth: Floats, generator: np.random.Generator) -> "Parameters":
        """As a toy would measure them, if their true values were these. Errors know no bounds."""
        errors = np.where(self.is_measured, self.sigma, 0.0)
        return self._replace(value=generator.normal(truth, errors))
