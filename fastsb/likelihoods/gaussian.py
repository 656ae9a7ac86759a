"""Gaussian noise of known size."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from ..common import Floats, as_floats, read_only, run
from ..common.distributions import chi2_quantile
from ..common.validation import check_elements
from .base import Statement
from .chi_square import ChiSquareLikelihood
from .noise import Noise

# An effect is added to the covariance unless that makes a large matrix, or costs digits.
_MOST_BINS_TO_CORRELATE, _LARGEST_ABSORBED = 500, 1e4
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
class Gaussian(Noise):
    """Gaussian noise of known size. Give one of the two arguments.

    Parameters
    ----------
    sigma : float or array_like, shape (n,)
        The standard deviation of independent noise: one for all bins, or one for each.
    cov : array_like, shape (n, n)
        The covariance of correlated noise.

    Raises
    ------
    ValueError
        If a `sigma` is not positive, or `cov` is singular, indefinite or unsymmetric.

    Examples
    --------
    >>> import fastsb
    >>> noise = fastsb.Gaussian(cov=[[4, 1], [1, 4]])
    >>> problem = fastsb.Problem([[1, 0], [0, 1]], noise=noise, constraints=None)
    >>> total = fastsb.interval(problem, y=[10, 20], h=[1, 1], level=0.6827)
    >>> print(f"{total.low:.2f} to {total.high:.2f}")
    26.84 to 33.16
    """

    name = "gaussian"

    sigma: Floats | None
    cov: Floats | None
    _root: Floats = field(repr=False)

    def __init__(self, *, sigma: ArrayLike | None = None, cov: ArrayLike | None = None) -> None:
        if (sigma is None) == (cov is None):
            raise ValueError("Gaussian needs either sigma or cov, and not both")
        if sigma is not None:
            sigma = root = read_only(as_floats("sigma", sigma, 0, 1))
            check_elements("sigma", root, root < 0, "must be positive")
            check_elements("sigma", root, root == 0, f"must be positive. {_EMPTY_BIN}")
        else:
            cov = matrix = read_only(as_floats("cov", cov, 2))
            root = run(lambda pool: _cholesky(matrix), workers=1)
        vars(self).update(sigma=sigma, cov=cov, _root=root)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Gaussian, sigma=self.sigma, cov=self.cov), ()

    def model(self, statement: Statement) -> "GaussianLikelihood":
        return GaussianLikelihood(statement, self)

    def absorbs(self, effect: Floats) -> bool:
        is_cheap = self.cov is not None or len(effect) <= _MOST_BINS_TO_CORRELATE
        return is_cheap and bool(np.linalg.norm(self.whiten(effect)) <= _LARGEST_ABSORBED)

    def with_nuisances(self, variance: Floats, effects: Floats, sigma: Floats) -> "Gaussian":
        self.whiten(variance)  # refuses another number of bins
        if self.cov is None and not effects.any():
            return Gaussian(sigma=np.append(np.hypot(self._root, np.sqrt(variance)), sigma))
        own = np.eye(len(variance)) * self._root**2 if self.cov is None else self.cov
        total = own + np.diag(variance) + effects @ effects.T
        return Gaussian(cov=scipy.linalg.block_diag(total, np.diag(sigma**2)))

    def describe(self) -> Any:
        return self.sigma, self.cov

    @property
    def is_independent(self) -> bool:
        return self.cov is None

    def pull_whitener(self, bins: int) -> Floats | None:
        if self.cov is None:
            return None
        return self.whiten(np.diag(np.sqrt(np.diag(self.cov)))).T[:bins, :bins]

    def mean_variance(self, rows: int) -> Floats:
        return np.empty(0)

    def whiten(self, rows: Floats) -> Floats:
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

    def unwhiten(self, white: Floats) -> Floats:
        return self._root * white if self.cov is None else self._root @ white


class GaussianLikelihood(ChiSquareLikelihood):
    noise: Gaussian
    is_symmetric = is_normal = True

    def __init__(self, statement: Statement, noise: Gaussian) -> None:
        super().__init__(statement, noise)
        self.normals_per_toy = self.rank

    def white_noise(self, normals: Floats) -> Floats:
        return normals

    def reduced_noise(self, normals: Floats) -> Floats:
        return normals  # which are the same in any orthonormal basis

    def slope_in_normals(self, z: Floats, shifts: Floats) -> Floats:
        return shifts

    def chi2_limit(self, dof: int, tail: float) -> float:
        return chi2_quantile(dof, tail)
