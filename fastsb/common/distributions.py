"""Probability distributions: the chi-square, and those that users pass in."""

from typing import Any

import numpy as np
from scipy.special import chdtri

from .arrays import Floats
from .validation import as_vectors


def chi2_quantile(dof: int, tail: float) -> float:
    """The value that a chi-square exceeds with probability `tail`."""
    return float(chdtri(dof, tail)) if dof else 0.0


def quantile_function(dist: Any) -> Any:
    """The inverse cdf, by either of SciPy's names for it, or None."""
    return getattr(dist, "ppf", getattr(dist, "icdf", None))


def draw_from(dist: Any, size: int, rng: np.random.Generator) -> Floats:
    """A sample (size,) from one of SciPy's distributions, old or new, or from `dist(rng, size)`."""
    quantile = quantile_function(dist)
    if hasattr(dist, "rvs"):
        multivariate = quantile is None and hasattr(dist, "dim")
        if getattr(dist, "numargs", 0):
            raise ValueError(f"the distribution {dist.name} needs its parameters: {dist.shapes}")
        sample = dist.rvs(size=1 if multivariate else size, random_state=rng)
    elif quantile is not None:
        sample = quantile(rng.random(size))
    elif callable(dist):
        sample = dist(rng, size)
    else:
        raise ValueError(f"{dist!r} cannot be simulated: it needs an rvs or a ppf method")
    return as_vectors("a simulated sample", np.ravel(sample), size, "values wanted")
