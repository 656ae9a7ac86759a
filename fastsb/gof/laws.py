"""What the tests need of a distribution: its cdf at the data, or its points and their masses."""

from typing import Any, NamedTuple

import numpy as np

from ..common import Floats, as_floats
from ..common.distributions import quantile_function
from ..common.validation import check_counts

# The tails beyond this share join the last point of a discrete law.
_FAR_TAIL = 1e-12
_MAX_POINTS = 100_000
# In a large sample, jumps of the cdf are looked for at about this many points.
_PROBED = 4096
_JUMP = 1e-6


class Cells(NamedTuple):
    """A discrete law, or bins, and how often the sample took each value."""

    counts: Floats
    masses: Floats
    points: Floats | None = None


def _is_discrete(dist: Any) -> bool:
    # SciPy's newer classes have both methods, whichever kind they are.
    newer = any(kind.__name__ == "DiscreteDistribution" for kind in type(dist).__mro__)
    return newer or (hasattr(dist, "pmf") and not hasattr(dist, "pdf"))


def _listed_points(dist: Any) -> Floats | None:
    return getattr(getattr(dist, "dist", dist), "xk", None)


def _unshifted(dist: Any, x: Floats) -> tuple[Any, Floats, Any]:
    """One of SciPy's discrete laws and points, less its `loc`, whose rounding would miss it."""
    if not hasattr(dist, "kwds"):
        return dist, x, 0.0
    shapes, keywords = dist.args[: dist.dist.numargs], dict(dist.kwds)
    loc = keywords.pop("loc", sum(dist.args[len(shapes) :]))
    if not np.any(loc):
        return dist, x, 0.0
    moved, listed = x - loc, _listed_points(dist)
    nearest = np.round(moved)
    if listed is not None:
        nearest = listed[np.searchsorted((listed[1:] + listed[:-1]) / 2, moved)]
    close = np.isclose(moved, nearest, rtol=0, atol=1e-12 * (np.abs(loc) + 1))
    close |= np.isclose(x, nearest + loc, rtol=1e-14, atol=0)
    return dist.dist(*shapes, **keywords), np.where(close, nearest, moved), loc


def _cdf(name: str, dist: Any, x: Floats) -> Floats:
    try:
        u = np.asarray(dist.cdf(x), dtype=float)
    except (TypeError, AttributeError) as error:
        raise ValueError(
            f"the distribution for {name} needs a cdf method that takes an array, and its "
            f"parameters filled in, as in stats.gamma(2): {error}"
        ) from error
    if u.shape != x.shape:
        raise ValueError(f"the cdf for {name} gave shape {u.shape} for {len(x)} points")
    if not (u.min() >= -1e-12 and u.max() <= 1 + 1e-12):
        i = int(np.argmin((u >= -1e-12) & (u <= 1 + 1e-12)))
        raise ValueError(
            f"the cdf at {name}[{i}] = {x[i]:g} is {u[i]:g}: that point is outside the support, "
            "or the distribution's parameters are wrong"
        )
    return u


def upper_tail(dist: Any, x: Any) -> Floats:
    """One less the cdf, with all its digits if the law has either of SciPy's names for that."""
    exact = getattr(dist, "sf", getattr(dist, "ccdf", None))
    return np.asarray(exact(x)) if exact else 1 - np.asarray(dist.cdf(x))


def _is_one_law(name: str, dist: Any, x: Floats) -> bool:
    """Whether all the points share a law, which parameters that are arrays would deny."""
    try:
        return np.size(dist.cdf(x[:1])) == 1
    except (TypeError, AttributeError, ValueError):
        _cdf(name, dist, x)  # which says why, unless the law is made for this many points
        return False


def _refuse_outside(name: str, x: Floats, outside: Any) -> None:
    if np.any(outside):
        i = int(np.argmax(outside))
        raise ValueError(
            f"{name}[{i}] = {x[i]:g} is outside the support of its distribution, which refutes "
            "the model: widen the model, or cut the sample to its range"
        )


def _on_support(name: str, dist: Any, x: Floats) -> tuple[Any, Floats, Any]:
    """`_unshifted`, for a sample whose every point must have some mass."""
    law, points, loc = _unshifted(dist, x)
    with np.errstate(divide="ignore"):
        masses = law.logpmf(points) if hasattr(law, "logpmf") else np.log(law.pmf(points))
    _refuse_outside(name, x, masses == -np.inf)
    _cdf(name, law, points)
    return law, points, loc


def _spread_over_jumps(
    name: str, dist: Any, x: Floats, u: Floats, rng: np.random.Generator
) -> Floats:
    probe: Any = slice(None)
    if len(x) > _PROBED and _is_one_law(name, dist, x):
        probe = np.append(np.arange(0, len(x), len(x) // _PROBED), [x.argmin(), x.argmax()])
    neighbours = (np.nextafter(x[probe], side) for side in (-np.inf, np.inf))
    below, above = (np.clip(dist.cdf(points), 0, 1) for points in neighbours)
    if np.max(above - below) <= _JUMP:
        return u
    if type(dist).__module__.startswith("scipy."):
        raise ValueError(
            f"{name} has points, such as {x[probe][np.argmax(above - below)]:.17g}, at which the "
            "cdf rises by a jump between neighbouring doubles: test a logarithm, or bin the sample"
        )
    return u - rng.random(len(x)) * (u - np.clip(dist.cdf(np.nextafter(x, -np.inf)), 0, 1))


def to_uniform(name: str, dist: Any, x: Floats, rng: np.random.Generator) -> Floats:
    """The sample's cdf values, spread at random over any jump. A true model makes them uniform."""
    if _is_discrete(dist):
        _is_one_law(name, dist, x)
        law, points, _ = _on_support(name, dist, x)
        return law.cdf(points) - rng.random(len(x)) * law.pmf(points)
    u = _cdf(name, dist, x)
    if hasattr(dist, "support"):
        low, high = dist.support()
        if np.ndim(low) or x.min() < low or x.max() > high:
            rounding = 1e-12 * np.abs(x)  # a fitted end is a sum, such as loc + scale
            _refuse_outside(name, x, (x + rounding < low) | (x - rounding > high))
    elif u.min() <= 0 or u.max() >= 1:
        # A point at the edge has probability just inside it, or on it; one beyond has none.
        inward = x + np.where(u <= 0, 1e-6, -1e-6) * (np.ptp(x) or 1.0)
        _refuse_outside(name, x, ((u <= 0) | (u >= 1)) & (dist.cdf(inward) == u))
    return _spread_over_jumps(name, dist, x, u, rng)


def discrete_cells(dist: Any, x: Floats) -> Cells | None:
    """The cells of one of SciPy's discrete laws; None for any other, or if there are too many."""
    if not (_is_discrete(dist) and quantile_function(dist) and _is_one_law("sample", dist, x)):
        return None
    dist, x, loc = _on_support("sample", dist, x)
    quantile: Any = quantile_function(dist)
    if (points := _listed_points(dist)) is None:
        middle = float(quantile(0.5))
        # A heavy tail's far quantile can take for ever, so first ask if it is near.
        if 1 - dist.cdf(middle + _MAX_POINTS // 2) > _FAR_TAIL:
            return None
        first, last = float(quantile(_FAR_TAIL)), float(quantile(1 - _FAR_TAIL))
        if not last - first <= _MAX_POINTS:
            return None
        points = first + np.arange(round(last - first) + 1.0)
    masses = dist.pmf(points)
    if abs(masses.sum() - 1) > 1e-9:  # its points are not on a lattice
        return None
    index = np.searchsorted((points[1:] + points[:-1]) / 2, x)
    counts = np.bincount(index, minlength=len(points)).astype(float)
    return Cells(counts, masses / masses.sum(), points + loc)


def _cuts(dist: Any, edges: Floats) -> tuple[Any, Floats]:
    """Where to take the cdf. As in NumPy, a bin holds its lower edge, and the last both."""
    if _is_discrete(dist):
        dist, edges, _ = _unshifted(dist, edges)
        if _listed_points(dist) is None and type(dist).__module__.startswith("scipy."):
            # Between integers, some of SciPy's cdfs interpolate, and some are NaN.
            return dist, np.append(np.ceil(edges[:-1]) - 1, np.floor(edges[-1]))
    return dist, np.append(np.nextafter(edges[:-1], -np.inf), edges[-1])


def binned_cells(dist: Any, counts: Floats, edges: Floats | None) -> Cells:
    """Bins, with the law's probabilities given that a point is in one. `dist` may list them."""
    check_counts("sample", counts)
    if not counts.any():
        raise ValueError("sample is empty: all its counts are zero")
    if edges is not None and hasattr(dist, "cdf"):
        if len(edges) != len(counts) + 1 or not np.all(edges[1:] > edges[:-1]):
            raise ValueError(f"edges must be {len(counts) + 1} increasing numbers, for the counts")
        dist, cuts = _cuts(dist, edges)
        below = _cdf("edges", dist, cuts)
        masses = np.where(below[:-1] > 0.5, -np.diff(upper_tail(dist, cuts)), np.diff(below))
    else:
        masses = as_floats("dist", dist, 1)
        if masses.shape != counts.shape:
            raise ValueError(f"dist has {len(masses)} expected counts for {len(counts)} bins")
    if np.any(wrong := (masses < 0) | ((masses == 0) & (counts > 0))):
        i = int(np.argmax(wrong))
        raise ValueError(
            f"bin {i} has {counts[i]:g} counts, but is outside the support of the model, which "
            f"gives it {masses[i]:g}"
        )
    return Cells(counts, masses / masses.sum())
