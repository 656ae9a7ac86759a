"""Regions and bands for kernel regression, after Csaji and Kis (2019).

Kernel ridge regression is ridge regression on the features `k(x, X) G^(-1/2)`, for the Gram matrix
G. In those coordinates the function's squared norm is |theta|^2, however ill-conditioned G is.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..calibration.perturbations import Perturbations, Scheme
from ..common import Floats, Report, Seed, Table, as_floats, as_vectors, check_size, spans
from ..common.errors import UnboundedWarning, warn
from ..common.status import Status
from ..common.validation import as_positive
from .regions import Region, build_region

Kernel: TypeAlias = Callable[[Floats, Floats], ArrayLike]

_RIDGE = 0.01
# Directions of G weaker than this are rounding error.
_WEAKEST = 1e-13
_POINTS_PER_PART = 256
# Every multiplier gives a valid bound, and the best of these is within about 1% of the least.
_MULTIPLIERS = np.append(0.0, np.geomspace(1e-5, 1e5, 57))[:, None]
_NO_BAND = (
    "a kernel model has as many unknowns as rows, so its region is unbounded: for a finite band, "
    "pass norm_bound or centres"
)


def gaussian_kernel(width: float) -> Kernel:
    """The kernel `exp(-|a - b|^2 / (2 width^2))`.

    Parameters
    ----------
    width : float
        The distance over which the function can change, in the units of the inputs.

    Returns
    -------
    callable
        A function from two arrays of points, (N, dimensions) and (M, dimensions), to their (N, M)
        matrix.

    Raises
    ------
    ValueError
        If the width is not a positive number.

    Examples
    --------
    >>> import numpy as np
    >>> from fastsb import sps
    >>> points = np.array([[0.0], [2.0]])
    >>> sps.gaussian_kernel(2.0)(points, points).round(2)
    array([[1.  , 0.61],
           [0.61, 1.  ]])
    """
    from scipy.spatial.distance import cdist

    width = as_positive("width", width)
    return lambda a, b: np.exp(-cdist(a / width, b / width, "sqeuclidean") / 2)


def _as_inputs(name: str, value: ArrayLike, like: Floats | None = None) -> Floats:
    points = np.atleast_1d(as_floats(name, value, 0, 1, 2))
    points = points[:, None] if points.ndim == 1 else points
    if not points.size or (like is not None and points.shape[1] != like.shape[1]):
        raise ValueError(
            f"{name} must have a row for each point, as x has, but has shape {points.shape}"
        )
    return points


def _evaluate(kernel: Kernel, a: Floats, b: Floats) -> Floats:
    check_size("the kernel's matrix", (len(a), len(b)))
    values = as_floats("the kernel's matrix", kernel(a, b), 2)
    if values.shape != (len(a), len(b)):
        raise ValueError(f"kernel must give a {(len(a), len(b))} matrix, not {values.shape}")
    return values


def _ends_in_ball(sums: Perturbations, H: Floats, bound: float) -> Floats:
    """Ends (2, N) over the region's part with `|theta|^2 <= bound`, by Lagrange's dual."""
    lows, highs = np.full((len(sums.k), len(H)), np.inf), np.full((len(sums.k), len(H)), -np.inf)
    for i, (scales, centre, radius) in enumerate(zip(*sums.ellipsoids(), strict=True)):
        K = scales[:, None] * sums.V[i].T @ sums.root
        left, singular, right = np.linalg.svd(K)
        width = max(radius, 1e-18 * sums.signal**2, 1e-300) ** 0.5
        s, y, w = singular / width, (K @ sums.estimate + centre) @ left / width, H @ right.T
        # The sum of the ball and a multiple of the cylinder is an ellipsoid that holds both.
        precision = _MULTIPLIERS * s**2 + 1 / bound
        room = 1 + _MULTIPLIERS[:, 0] * (1 - np.sum(y**2 / (bound * precision), axis=1))
        if room.min() >= 0:
            middle = w @ (_MULTIPLIERS * s * y / precision).T
            reach = np.sqrt(room * (w**2 @ (1 / precision).T))
            lows[i], highs[i] = np.max(middle - reach, axis=1), np.min(middle + reach, axis=1)
    return sums.hull(lows, highs)


@dataclass(frozen=True, eq=False, repr=False)
class KernelRegion(Report):
    """An exact region for the coefficients alpha of `f = sum_j alpha_j k(., centres_j)`.

    Without a reduced basis the centres are the inputs, and the true alpha interpolates the true f.

    Attributes
    ----------
    level : float
        The confidence level.
    status : Status
        "ok"; "unbounded" if the band is infinite; or "empty" if the data reject `norm_bound`.
    message : str or None
        The reason for any status but "ok".
    norm_bound : float or None
        The assumed bound on the squared norm of f.
    seed : int
        Passed as `rng`, it gives the same signs again.
    centres : ndarray, shape (m, dimensions)
        Where the kernels lie.

    Examples
    --------
    Without an assumption on f there is an estimate, but no finite band:

    >>> import numpy as np
    >>> from fastsb import sps
    >>> x = np.linspace(0, 6, 60)
    >>> y = np.sin(x) + np.random.default_rng(0).laplace(scale=0.05, size=60)
    >>> kernel = sps.gaussian_kernel(1.5)
    >>> found = sps.kernel_region(x, y, kernel, level=0.9, perturbations=20, rng=0)
    >>> found.predict([3.6]).round(1), found.band([3.6])
    (array([-0.4]), (array([-inf]), array([inf])))
    """

    level: float
    status: Status
    message: str | None
    norm_bound: float | None
    seed: int
    centres: Floats = field(repr=False)
    _kernel: Kernel = field(repr=False)
    _region: Region = field(repr=False)
    _root: Floats = field(repr=False)  # alpha times this is theta
    _inverse: Floats = field(repr=False)  # the kernel's values times this are the features
    _reduced: bool = field(repr=False)

    def contains(self, alpha: ArrayLike) -> Any:
        """Whether the region holds a point.

        Parameters
        ----------
        alpha : array_like, shape (m,) or (N, m)
            The coefficients of the kernels at the m centres, or N such rows.

        Returns
        -------
        bool, or ndarray of shape (N,)
            The answer for each point.
        """
        return self._region.contains(self._theta(alpha))

    def pvalue(self, alpha: ArrayLike) -> Any:
        """The p-value of the hypothesis that a point is the true one.

        Parameters
        ----------
        alpha : array_like, shape (m,) or (N, m)
            The coefficients of the kernels at the m centres, or N such rows.

        Returns
        -------
        float, or ndarray of shape (N,)
            At the true point it is uniform on the multiples of one over the number of sums.
        """
        return self._region.pvalue(self._theta(alpha))

    def predict(self, x: ArrayLike) -> Floats:
        """The fitted function.

        Parameters
        ----------
        x : array_like, shape (N,) or (N, dimensions)
            The points.

        Returns
        -------
        ndarray, shape (N,)
            Its value at each point.
        """
        return self._features(_as_inputs("x", x, self.centres)) @ self._region.estimate

    def band(self, x: ArrayLike) -> tuple[Floats, Floats]:
        """Limits on the true function, which hold at `level` for all points at once.

        Parameters
        ----------
        x : array_like, shape (N,) or (N, dimensions)
            The points.

        Returns
        -------
        low, high : ndarray, shape (N,)
            The limits. They are infinite without `norm_bound` or `centres`, and NaN if the data
            reject `norm_bound`.
        """
        x, bound = _as_inputs("x", x, self.centres), self.norm_bound
        H = self._features(x)
        if bound is None and self._reduced:
            return self._region.band(H)
        if bound is None:
            return np.full(len(x), -np.inf), np.full(len(x), np.inf)
        low, high = _ends_in_ball(self._region._sums, H, bound)
        slack = 0.0 if self._reduced else np.sqrt(bound * self._squared_power(x, H))
        low, high = np.where(low > high, np.nan, [low - slack, high + slack])
        return low, high

    def _squared_power(self, x: Floats, features: Floats) -> Floats:
        """The greatest square at x of a function of unit norm that is zero at all the inputs."""
        parts = (x[span] for span in spans(len(x), _POINTS_PER_PART))
        own = np.concatenate([np.diag(_evaluate(self._kernel, part, part)) for part in parts])
        return np.maximum(own - np.sum(features**2, axis=1), 0.0)

    def _features(self, x: Floats) -> Floats:
        return _evaluate(self._kernel, x, self.centres) @ self._inverse

    def _theta(self, alpha: ArrayLike) -> Floats:
        return as_vectors("alpha", alpha, len(self.centres), "centres", batch=True) @ self._root

    def _parts(self) -> list[str | Table]:
        size = len(self.centres)
        caption = f"sps for {size} kernels at level {self.level:.10g}, seed {self.seed}"
        return [caption, f"{self.status}: {self.message}" if self.message else str(self.status)]


def kernel_region(
    x: ArrayLike,
    y: ArrayLike,
    kernel: Kernel,
    *,
    level: float,
    norm_bound: float | None = None,
    centres: ArrayLike | None = None,
    ridge: float | None = None,
    block: int = 1,
    perturbations: int | None = None,
    rng: Seed = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> KernelRegion:
    """The exact confidence region for a smooth function f in `y = f(x) + noise`.

    The noise must be as for `region`. A finite band needs one of two assumptions on f, `norm_bound`
    or `centres` (Csaji and Kis, 2019).

    Parameters
    ----------
    x : array_like, shape (n,) or (n, dimensions)
        The inputs.
    y : array_like, shape (n,)
        The data.
    kernel : callable
        A function from two arrays of points, by rows, to their matrix, such as `gaussian_kernel(1)`
        or one of scikit-learn's.
    level : float
        The probability that the region holds the true function.
    norm_bound : float or None
        Assume that the squared norm of f in the kernel's space is at most this.
    centres : array_like, shape (m,) or (m, dimensions), or None
        Assume that f is a combination of the kernels at these points, well under n / 2 of them.
    ridge : float or None
        The weight of that squared norm beside the mean squared residual. None takes 0.01 of the
        mean of `k(x, x)`, or zero with `centres`.
    block : int
        The number of consecutive rows that share a sign. Use more than 1 if neighbouring noise
        terms are correlated; the level is exact only if the blocks are independent and symmetric.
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
    KernelRegion
        It predicts, gives bands, and tests coefficients.

    Raises
    ------
    ValueError
        For bad input. The message names the argument.

    Warns
    -----
    UnboundedWarning
        If there are too many `centres` for a finite band.

    Examples
    --------
    >>> import numpy as np
    >>> from fastsb import sps
    >>> x = np.linspace(0, 6, 60)
    >>> y = np.sin(x) + np.random.default_rng(0).laplace(scale=0.05, size=60)
    >>> kernel = sps.gaussian_kernel(1.5)
    >>> found = sps.kernel_region(x, y, kernel, level=0.9, norm_bound=10, perturbations=20, rng=0)
    >>> low, high = found.band([1.5])
    >>> bool(0 < low[0] < np.sin(1.5) < high[0])
    True
    """
    x = _as_inputs("x", x)
    knots = x if centres is None else _as_inputs("centres", centres, x)
    norm_bound = None if norm_bound is None else as_positive("norm_bound", norm_bound)
    gram = _evaluate(kernel, knots, knots)
    strengths, axes = np.linalg.eigh(gram)
    if strengths[0] <= -1e-9 * strengths[-1] or np.abs(gram - gram.T).max() > 1e-9 * strengths[-1]:
        raise ValueError("kernel must give a symmetric, positive semidefinite matrix")
    kept = strengths > _WEAKEST * strengths[-1]
    root, inverse = (axes[:, kept] * strengths[kept] ** power for power in (0.5, -0.5))
    if ridge is None:
        ridge = _RIDGE * float(np.diag(gram).mean()) if centres is None else 0.0
    scheme = Scheme(block, Scheme(ridge=ridge).ridge * len(x), perturbations)
    design = root if centres is None else _evaluate(kernel, x, knots) @ inverse
    found = build_region(design, y, level, scheme, rng, workers, progress)
    message = None if norm_bound is not None else _NO_BAND if centres is None else found.message
    if message and centres is not None:
        warn(message, UnboundedWarning)
    status = Status.UNBOUNDED if message else Status.OK
    if norm_bound is not None:
        low, high = _ends_in_ball(found._sums, design[:_POINTS_PER_PART], norm_bound)
        if np.any(low > high):
            status, message = Status.EMPTY, "the data reject norm_bound, so the band is NaN"
    parts = knots, kernel, found, root, inverse, centres is not None
    return KernelRegion(found.level, status, message, norm_bound, found.seed, *parts)
