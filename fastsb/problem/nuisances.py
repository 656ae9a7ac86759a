"""Nuisance parameters, as users state them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..common import Floats, read_only
from ..common.validation import as_floats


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
        The parameter's measured value.
    sigma : float
        The standard deviation of that measurement. With infinity, the data alone decide.
    bounds : pair of float
        The least and the greatest value that the parameter can have. Either may be infinite.
    per_bin : bool
        Whether each bin has an independent parameter of its own, as for the statistical error
        of a simulation. Those have no bounds, and cost almost no time.

    Raises
    ------
    ValueError
        For bad input. The message names the argument.

    Examples
    --------
    A background of 20 events in each of two bins, whose size is known to 25%:

    >>> import fastsb, numpy as np
    >>> size = fastsb.Nuisance([20, 20], value=1.0, sigma=0.25, bounds=(0, np.inf))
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
        value: float = 0.0,
        sigma: float = 1.0,
        bounds: tuple[float, float] = (-math.inf, math.inf),
        per_bin: bool = False,
    ) -> None:
        sigma = float(as_floats("sigma", sigma, 0, infinite=True))
        limits = as_floats("bounds", bounds, 1, infinite=True).tolist()
        if sigma <= 0:
            raise ValueError(
                f"sigma must be positive, not {sigma:g}: to fix a parameter, give it equal bounds"
            )
        if len(limits) != 2 or limits[0] > limits[1] or math.inf in (limits[0], -limits[1]):
            raise ValueError(f"bounds must be two numbers that run from low to high, not {bounds}")
        if per_bin and (sigma == math.inf or np.isfinite(limits).any()):
            raise ValueError("with per_bin, sigma must be finite, and there can be no bounds")
        vars(self).update(
            effect=read_only(as_floats("effect", effect, 1)),
            value=float(as_floats("value", value, 0)),
            sigma=sigma,
            bounds=tuple(limits),
            per_bin=bool(per_bin),
        )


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
