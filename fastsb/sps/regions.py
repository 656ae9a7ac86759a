"""The confidence region of a linear regression."""

import math
import warnings
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..calibration.perturbations import Perturbations, Scheme, perturb
from ..common.arrays import Floats, read_only
from ..common.errors import UnboundedWarning
from ..common.parallel import Pool, run
from ..common.reporting import Report, Table, format_ends
from ..common.status import Status
from ..common.streams import Seed, Streams
from ..common.validation import as_choice, as_floats, as_probability, as_vectors, check_unknowns


class Ellipsoid(NamedTuple):
    """The theta with `(theta - centre) @ matrix @ (theta - centre) <= radius`."""

    centre: Floats
    matrix: Floats
    radius: float


@dataclass(frozen=True, eq=False, repr=False)
class Region(Report):
    """A region that holds the true theta with probability exactly `level`.

    Attributes
    ----------
    estimate
        The least-squares, or ridge, estimate. The region is star-shaped about it.
    ellipsoid
        One that holds the region. Its matrix is `Phi'Phi + ridge I`.
    status, message
        "ok", or "unbounded" with the reason.
    perturbations, seed
        The number of sums, and the `rng` that gives the same signs again.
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
        """Whether the region holds a point (d,), or each of N points (N, d)."""
        return self._wins(theta) >= self._sums.q

    def pvalue(self, theta: ArrayLike) -> Any:
        """The p-value of each point. At the true theta it is uniform on multiples of 1 / m."""
        return (1 + self._wins(theta)) / self.perturbations

    def band(self, features: ArrayLike, *, method: str = "narrow") -> tuple[Any, Any]:
        """Limits on `features @ theta` for one row (d,) or N rows, which all hold at once.

        The method "ellipsoid" takes them from the outer ellipsoid, and is never narrower.
        """
        features = as_vectors(
            "features", features, len(self.estimate), "columns in Phi", batch=True
        )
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
        body = [
            [str(j), f"{value:.6g}", *format_ends(*pair)] for j, (value, *pair) in enumerate(ends)
        ]
        table = Table(body, ["theta", "estimate", "low", "high"])
        return [caption, table, *([f"{self.status}: {self.message}"] if self.message else [])]


def build_region(
    Phi: Floats, y: ArrayLike, level: float, scheme: Scheme, rng: Seed, workers: int | None
) -> Region:
    check_unknowns("Phi", Phi)
    y, level = as_vectors("y", y, len(Phi), "rows in the design"), as_probability("level", level)
    streams = Streams.of(rng)

    def job(pool: Pool) -> Region:
        sums = perturb(Phi, y, np.eye(Phi.shape[1]), scheme, level, streams, pool)
        estimate, message = read_only(sums.estimate), sums.why_unbounded()
        ellipsoid = Ellipsoid(estimate, read_only(sums.root.T @ sums.root), sums.radius(pool))
        status = Status.UNBOUNDED if message else Status.OK
        return Region(
            estimate, ellipsoid, level, status, message, len(sums.k) + 1, streams.seed, sums
        )

    return run(job, workers)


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
) -> Region:
    """The exact region for theta in `y = Phi theta + noise`.

    The noise terms must be independent of Phi and of each other, and each symmetric about zero.
    They need no common law, and no moments. The options are those of `SPS`.

    Warns
    -----
    UnboundedWarning
        If there are too few rows for a bounded region.
    """
    scheme = Scheme(block, ridge, perturbations)
    found = build_region(as_floats("Phi", Phi, 2), y, level, scheme, rng, workers)
    if found.message:
        warnings.warn(found.message, UnboundedWarning, stacklevel=2)
    return found
