"""The confidence region of a linear regression."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..calibration.perturbations import Perturbations, Scheme, perturb
from ..common import Floats, Pool, Report, Seed, Streams, Table, read_only, run
from ..common.errors import UnboundedWarning, warn
from ..common.reporting import format_ends
from ..common.status import Status
from ..common.validation import as_choice, as_floats, as_probability, as_vectors, check_unknowns


class Ellipsoid(NamedTuple):
    """The theta with `(theta - centre) @ matrix @ (theta - centre) <= radius`.

    Attributes
    ----------
    centre : ndarray, shape (d,)
        The estimate.
    matrix : ndarray, shape (d, d)
        `Phi.T @ Phi`, plus `ridge` on the diagonal.
    radius : float
        The bound on that quadratic form. It is infinite if the region is unbounded.

    Examples
    --------
    >>> import numpy as np
    >>> from fastsb import sps
    >>> x = np.linspace(-1, 1, 100)
    >>> Phi = np.column_stack([np.ones(100), x])
    >>> y = Phi @ [1, 2] + 0.1 * np.random.default_rng(0).standard_cauchy(100)
    >>> found = sps.region(Phi, y, level=0.95, rng=0)
    >>> centre, matrix, radius = found.ellipsoid
    >>> bool(([1, 2] - centre) @ matrix @ ([1, 2] - centre) <= radius)
    True
    """

    centre: Floats
    matrix: Floats
    radius: float


@dataclass(frozen=True, eq=False, repr=False)
class Region(Report):
    """A region that holds the true theta with probability exactly `level`.

    Attributes
    ----------
    estimate : ndarray, shape (d,)
        The least-squares, or ridge, estimate. The region is star-shaped about it.
    ellipsoid : Ellipsoid
        An ellipsoid that holds the region.
    level : float
        The confidence level.
    status : Status
        "ok" or "unbounded".
    message : str or None
        Why the region is unbounded, if it is.
    perturbations : int
        The number of sums, with the unperturbed one.
    seed : int
        Passed as `rng`, it gives the same signs again.

    Examples
    --------
    Limits on a straight line at its two ends, where it is in truth -1 and 3:

    >>> import numpy as np
    >>> from fastsb import sps
    >>> x = np.linspace(-1, 1, 100)
    >>> Phi = np.column_stack([np.ones(100), x])
    >>> y = Phi @ [1, 2] + 0.1 * np.random.default_rng(0).standard_cauchy(100)
    >>> found = sps.region(Phi, y, level=0.95, rng=0)
    >>> low, high = found.band([[1, -1], [1, 1]])
    >>> bool(np.all((low < [-1, 3]) & ([-1, 3] < high)))
    True
    """

    estimate: Floats
    ellipsoid: Ellipsoid
    level: float
    status: Status
    message: str | None
    perturbations: int
    seed: int
    _sums: Perturbations = field(repr=False)

    def contains(self, theta: ArrayLike) -> Any:
        """Whether the region holds a point.

        Parameters
        ----------
        theta : array_like, shape (d,) or (N, d)
            One value of the unknowns, or N such rows.

        Returns
        -------
        bool, or ndarray of shape (N,)
            The answer for each point.
        """
        return self._wins(theta) >= self._sums.q

    def pvalue(self, theta: ArrayLike) -> Any:
        """The p-value of the hypothesis that a point is the true one.

        Parameters
        ----------
        theta : array_like, shape (d,) or (N, d)
            One value of the unknowns, or N such rows.

        Returns
        -------
        float, or ndarray of shape (N,)
            At the true point it is uniform on the multiples of one over the number of sums.
        """
        return (1 + self._wins(theta)) / self.perturbations

    def band(self, features: ArrayLike, *, method: str = "narrow") -> tuple[Any, Any]:
        """Limits on `features @ theta`, which hold at `level` for all features at once.

        Parameters
        ----------
        features : array_like, shape (d,) or (N, d)
            One row like those of Phi, or N of them.
        method : {"narrow", "ellipsoid"}
            "ellipsoid" takes the limits from the outer ellipsoid, and is never narrower.

        Returns
        -------
        low, high : float, or ndarray of shape (N,)
            The limits, which are infinite if the region is unbounded.
        """
        d = len(self.estimate)
        features = as_vectors("features", features, d, "columns in Phi", batch=True)
        H, radius = np.atleast_2d(features), self.ellipsoid.radius
        if as_choice("method", method, ("narrow", "ellipsoid")) == "narrow" or radius == math.inf:
            low, high = self._sums.ends(H)
        else:
            reach = math.sqrt(radius) * np.linalg.norm(self._sums.whitened(H), axis=1)
            low, high = H @ self.estimate - reach, H @ self.estimate + reach
        return (low, high) if features.ndim == 2 else (float(low[0]), float(high[0]))

    def _wins(self, theta: ArrayLike) -> Any:
        theta = as_vectors("theta", theta, len(self.estimate), "columns in Phi", batch=True)
        wins = self._sums.wins(np.atleast_2d(theta))
        return wins if theta.ndim == 2 else int(wins[0])

    def _parts(self) -> list[str | Table]:
        caption = f"sps at level {self.level:.10g}, {self.perturbations} sums, seed {self.seed}"
        ends = zip(self.estimate, *self.band(np.eye(len(self.estimate))), strict=True)
        body = [[str(j), f"{x:.6g}", *format_ends(*pair)] for j, (x, *pair) in enumerate(ends)]
        table = Table(body, ["theta", "estimate", "low", "high"])
        return [caption, table, *([f"{self.status}: {self.message}"] if self.message else [])]


def build_region(
    Phi: Floats,
    y: ArrayLike,
    level: float,
    scheme: Scheme,
    rng: Seed,
    workers: int | None,
    progress: bool | None,
) -> Region:
    check_unknowns("Phi", Phi)
    y, level = as_vectors("y", y, len(Phi), "rows in the design"), as_probability("level", level)
    streams = Streams.of(rng)

    def job(pool: Pool) -> Region:
        # The sums' products run about ten times as fast as a factorisation.
        pool.expect("perturbing", Phi.size * Phi.shape[1] * (4 + scheme.sums_at(level) / 10))
        sums = perturb(Phi, y, np.eye(Phi.shape[1]), scheme, level, streams, pool)
        estimate, message = read_only(sums.estimate), sums.why_unbounded()
        ellipsoid = Ellipsoid(estimate, read_only(sums.root.T @ sums.root), sums.radius(pool))
        status = Status.UNBOUNDED if message else Status.OK
        count = len(sums.k) + 1
        return Region(estimate, ellipsoid, level, status, message, count, streams.seed, sums)

    return run(job, workers, progress)


def region(
    Phi: ArrayLike,
    y: ArrayLike,
    *,
    level: float,
    block: int = 1,
    ridge: float = 0.0,
    perturbations: int | None = None,
    rng: Seed = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> Region:
    """The exact confidence region for theta in `y = Phi theta + noise`.

    The noise terms must be independent of Phi and of each other, and each symmetric about zero.
    They need no common law, and no moments. A theta is rejected if its residuals' correlation with
    Phi stands out among those with random signs (Csaji, Campi and Weyer, 2015).

    Parameters
    ----------
    Phi : array_like, shape (n, d)
        The design matrix, with independent columns.
    y : array_like, shape (n,)
        The data.
    level : float
        The probability that the region holds the true theta.
    block : int
        The number of consecutive rows that share a sign. Use more than 1 if neighbouring noise
        terms are correlated; the level is exact only if the blocks are independent and symmetric.
    ridge : float
        The weight of `|theta|^2` beside the sum of squared residuals. The level stays exact.
    perturbations : int or None
        The number of sums, with the unperturbed one. None takes 100, or more above level 0.95.
    rng : int, Generator, SeedSequence or None
        The source of randomness. The result's `seed` repeats the run.
    workers : int or None
        The number of threads, or None for all the cores. It never changes the answer.
    progress : bool
        Whether to show a progress bar. None shows one on a terminal, once the work takes a second.

    Returns
    -------
    Region
        It tests points, gives bands, and has an outer ellipsoid.

    Raises
    ------
    ValueError
        For bad input. The message names the argument.

    Warns
    -----
    UnboundedWarning
        If there are too few rows for a bounded region.

    Examples
    --------
    A straight line under Cauchy noise, which has no variance:

    >>> import numpy as np
    >>> from fastsb import sps
    >>> x = np.linspace(-1, 1, 100)
    >>> Phi = np.column_stack([np.ones(100), x])
    >>> y = Phi @ [1, 2] + 0.1 * np.random.default_rng(0).standard_cauchy(100)
    >>> found = sps.region(Phi, y, level=0.95, rng=0)
    >>> found.contains([1, 2]), found.contains([1, 0])
    (True, False)
    """
    scheme = Scheme(block, ridge, perturbations)
    found = build_region(as_floats("Phi", Phi, 2), y, level, scheme, rng, workers, progress)
    if found.message:
        warn(found.message, UnboundedWarning)
    return found
