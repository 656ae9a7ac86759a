"""Noise models."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from ..common.arrays import Floats, read_only
from ..common.parallel import run
from ..common.validation import as_floats, element

# Past this, a double no longer resolves the noise of a count.
MAX_COUNT = 1e14
_EMPTY_BIN = (
    "An empty bin does not have zero variance: counts need Poisson() noise, or variances taken "
    "from the expected counts"
)


def _cholesky(cov: Floats) -> Floats:
    """The lower factor of a covariance, after checks that no jitter could hide."""
    if cov.shape[0] != cov.shape[1] or not cov.size:
        raise ValueError(f"cov must be a square matrix, but has shape {cov.shape}")
    variances = np.diag(cov)
    i = int(np.argmin(variances))
    if variances[i] < 0:
        raise ValueError(f"cov is indefinite: the variance cov[{i}, {i}] is {variances[i]:g}")
    if variances[i] == 0:
        raise ValueError(f"cov is singular: the variance cov[{i}, {i}] is 0. {_EMPTY_BIN}")
    sigma = np.sqrt(variances)
    correlation = cov / sigma / sigma[:, None]
    asymmetry = np.abs(correlation - correlation.T)
    if asymmetry.max() > 1e-10:
        i, j = np.argwhere(asymmetry == asymmetry.max())[0]
        raise ValueError(
            f"cov is not symmetric: cov[{i}, {j}] is {cov[i, j]} but cov[{j}, {i}] is {cov[j, i]}"
        )
    eigenvalues = np.linalg.eigvalsh(correlation)
    rounding = 10 * len(cov) * np.finfo(float).eps * eigenvalues[-1]
    if eigenvalues[0] < -rounding:
        raise ValueError(
            f"cov is indefinite: its correlation matrix has the eigenvalue {eigenvalues[0]:.3g}"
        )
    if eigenvalues[0] <= rounding:
        raise ValueError(
            f"cov is singular, of rank {np.sum(eigenvalues > rounding)} for {len(cov)} bins: "
            "drop the bins that the others determine"
        )
    return sigma[:, None] * np.linalg.cholesky(correlation)


@dataclass(frozen=True, eq=False, init=False)
class Gaussian:
    """Gaussian noise of known size. Give one of the two arguments.

    Parameters
    ----------
    sigma
        The standard deviation of independent noise: a number, or one for each bin.
    cov
        The (n, n) covariance, symmetric and positive definite.
    """

    sigma: Floats | None
    cov: Floats | None
    _root: Floats = field(repr=False)

    def __init__(self, *, sigma: ArrayLike | None = None, cov: ArrayLike | None = None) -> None:
        if (sigma is None) == (cov is None):
            raise ValueError("Gaussian needs either sigma or cov, and not both")
        if sigma is not None:
            sigma = root = read_only(as_floats("sigma", sigma, 0, 1))
            if np.any(root <= 0):
                index = tuple(np.argwhere(root <= 0)[0])
                advice = f". {_EMPTY_BIN}" if root[index] == 0 else ""
                raise ValueError(
                    f"{element('sigma', index)} is {root[index]:g}, but must be positive{advice}"
                )
        else:
            cov = matrix = read_only(as_floats("cov", cov, 2))
            root = run(lambda pool: _cholesky(matrix), workers=1)
        vars(self).update(sigma=sigma, cov=cov, _root=root)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Gaussian, sigma=self.sigma, cov=self.cov), ()

    def describe(self) -> Any:
        """The noise as the user stated it, by which a checkpoint recognises it."""
        return self.sigma, self.cov

    def simulate(self, expected: Floats, rng: np.random.Generator) -> Floats:
        """One data set (n,)."""
        normals = rng.standard_normal(len(expected))
        return expected + (self._root * normals if self.cov is None else self._root @ normals)

    def whiten(self, rows: Floats) -> Floats:
        """Transform rows (..., n) of data so that their noise is standard normal."""
        n = rows.shape[-1]
        if self._root.ndim and len(self._root) != n:
            name = "sigma" if self.cov is None else "cov"
            raise ValueError(f"{name} has shape {self._root.shape}, but K has {n} rows")
        with np.errstate(over="ignore"):
            if self.cov is None:
                white = rows / self._root
            else:
                white = scipy.linalg.solve_triangular(self._root, rows.T, lower=True).T
        if not np.isfinite(white).all():
            raise ValueError("dividing by the noise overflows: check the units of K, y and noise")
        return white


@dataclass(frozen=True, eq=False, init=False)
class Poisson:
    """Independent counts, with means `K x + background`. No x may make a mean negative.

    Parameters
    ----------
    auxiliary
        The noise of the last rows of K and y, which are then Gaussian measurements, as of nuisance
        parameters. Its `sigma` or `cov` has one entry for each such row.
    response_sigma
        For each count, the standard deviation of an independent error in its mean, such as a
        simulated response has. Each is a nuisance parameter, profiled in closed form.
    """

    auxiliary: Gaussian | None
    response_sigma: Floats | None

    def __init__(
        self, *, auxiliary: Gaussian | None = None, response_sigma: ArrayLike | None = None
    ) -> None:
        if auxiliary is not None and not (isinstance(auxiliary, Gaussian) and auxiliary._root.ndim):
            raise ValueError(
                "auxiliary must be a Gaussian with an entry for each of its rows, such as "
                f"Gaussian(sigma=[0.1]), not {auxiliary!r}"
            )
        if response_sigma is not None:
            response_sigma = sigma = read_only(as_floats("response_sigma", response_sigma, 1))
            if np.any(wrong := (sigma < 0) | (sigma > MAX_COUNT)):
                i = int(np.argmax(wrong))
                raise ValueError(
                    f"response_sigma[{i}] is {sigma[i]:g}, but must lie from 0 to {MAX_COUNT:g}"
                )
        vars(self).update(auxiliary=auxiliary, response_sigma=response_sigma)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Poisson, **vars(self)), ()

    def describe(self) -> Any:
        return "poisson", self.auxiliary and self.auxiliary.describe(), self.response_sigma

    def counted(self, rows: int) -> int:
        """How many of K's rows are counts."""
        counted = rows - (len(self.auxiliary._root) if self.auxiliary else 0)
        if counted < 1:
            raise ValueError(f"auxiliary has {rows - counted} rows, but K has only {rows} in all")
        if self.response_sigma is not None and len(self.response_sigma) != counted:
            raise ValueError(
                f"response_sigma has {len(self.response_sigma)} entries, but K has {counted} rows "
                "of counts"
            )
        return counted

    def simulate(self, expected: Floats, rng: np.random.Generator) -> Floats:
        """One data set (n,), with the response taken as exact."""
        counts, others = np.split(expected, [self.counted(len(expected))])
        if self.auxiliary:
            others = self.auxiliary.simulate(others, rng)
        return np.append(rng.poisson(np.maximum(counts, 0.0)), others)

    def whiten(self, rows: Floats) -> Floats:
        """Transform rows (..., n) of data so that the Gaussian entries have unit noise."""
        if self.auxiliary is None:
            return rows
        counts, others = np.split(rows, [self.counted(rows.shape[-1])], axis=-1)
        return np.concatenate([counts, self.auxiliary.whiten(others)], axis=-1)


@dataclass(frozen=True)
class Symmetric:
    """Independent noise that is symmetric about zero, of unknown size and law. Use method "sps"."""

    def describe(self) -> Any:
        return "symmetric"


Noise: TypeAlias = Gaussian | Poisson | Symmetric
