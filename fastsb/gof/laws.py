"""What the tests need of a distribution: its cdf at the data, or its points and their masses."""

from typing import Any, NamedTuple

import numpy as np

from ..kernels.jit import Floats
from ..validation import as_floats

# The tails beyond this share join the last point of a discrete law.
_FAR_TAIL = 1e-12
_MAX_POINTS = 100_000


class Cells(NamedTuple):
    """A discrete law, or bins, and how often the sample took each value."""

    counts: Floats
    masses: Floats
    points: Floats | None = None


def as_sample(name: str, value: Any) -> Floats:
    if not (sample := as_floats(name, value, 1)).size:
        raise ValueError(f"{name} is empty")
    return sample


def _is_discrete(dist: Any, x: Floats) -> bool:
    # SciPy's newer classes have both methods.
    return hasattr(dist, "pmf") and (not hasattr(dist, "pdf") or bool(np.any(dist.pmf(x) > 0)))


def _cdf(name: str, dist: Any, x: Floats) -> Floats:
    u = np.asarray(dist.cdf(x), dtype=float)
    if u.shape != x.shape:
        raise ValueError(f"the cdf for {name} gave shape {u.shape} for {len(x)} points")
    if not (u.min() >= -1e-12 and u.max() <= 1 + 1e-12):
        i = int(np.argmin((u >= -1e-12) & (u <= 1 + 1e-12)))
        raise ValueError(
            f"the cdf at {name}[{i}] = {x[i]:g} is {u[i]:g}: that point is outside the support, "
            "or the distribution's parameters are wrong"
        )
    return u


def _refuse_outside(name: str, x: Floats, outside: Any) -> None:
    if np.any(outside):
        i = int(np.argmax(outside))
        raise ValueError(
            f"{name}[{i}] = {x[i]:g} is outside the support of its distribution, which refutes "
            "the model: widen the model, or cut the sample to its range"
        )


def _check_masses(name: str, dist: Any, x: Floats) -> None:
    impossible = dist.logpmf(x) == -np.inf if hasattr(dist, "logpmf") else dist.pmf(x) == 0
    _refuse_outside(name, x, impossible)


def to_uniform(name: str, dist: Any, x: Floats, rng: np.random.Generator) -> Floats:
    """The sample's cdf values, spread at random over any jump. A true model makes them uniform."""
    if not hasattr(dist, "cdf"):
        raise ValueError(f"the distribution for {name} needs a cdf method, but is {dist!r}")
    u = _cdf(name, dist, x)
    if _is_discrete(dist, x):
        _check_masses(name, dist, x)
        return u - rng.random(len(x)) * dist.pmf(x)
    if hasattr(dist, "support"):
        low, high = dist.support()
        if np.ndim(low) or x.min() < low or x.max() > high:
            rounding = 1e-12 * np.abs(x)  # a fitted end is a sum, such as loc + scale
            _refuse_outside(name, x, (x + rounding < low) | (x - rounding > high))
    elif u.min() <= 0 or u.max() >= 1:
        # A point at the edge has probability just inside it, or on it; one beyond has none.
        inward = x + np.where(u <= 0, 1e-6, -1e-6) * (np.ptp(x) or 1.0)
        _refuse_outside(name, x, ((u <= 0) | (u >= 1)) & (dist.cdf(inward) == u))
    if not hasattr(dist, "pdf"):  # a bare cdf may have jumps
        jumps = u - np.clip(dist.cdf(np.nextafter(x, -np.inf)), 0.0, 1.0)
        if jumps.max() > 1e-9:
            return u - rng.random(len(x)) * jumps
    return u


def discrete_cells(dist: Any, x: Floats) -> Cells | None:
    """The cells of one of SciPy's discrete laws; None for any other, or if there are too many."""
    quantile = getattr(dist, "ppf", getattr(dist, "icdf", None))
    if quantile is None or not _is_discrete(dist, x):
        return None
    _cdf("sample", dist, x)
    _check_masses("sample", dist, x)
    if hasattr(family := getattr(dist, "dist", dist), "xk"):
        points = family.xk + (dist.support()[0] - family.xk[0]) * 1.0
    else:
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
    return Cells(
        np.bincount(index, minlength=len(points)).astype(float), masses / masses.sum(), points
    )


def binned_cells(dist: Any, counts: Floats, edges: Floats | None) -> Cells:
    """Bins, with the law's probabilities given that a point is in one. `dist` may list them."""
    if np.any(wrong := (counts < 0) | (counts % 1 != 0)):
        i = int(np.argmax(wrong))
        raise ValueError(f"sample[{i}] is {counts[i]:g}, but the contents of bins must be counts")
    if not counts.any():
        raise ValueError("sample is empty: all its counts are zero")
    if edges is not None and hasattr(dist, "cdf"):
        if len(edges) != len(counts) + 1 or not np.all(edges[1:] > edges[:-1]):
            raise ValueError(f"edges must be {len(counts) + 1} increasing numbers, for the counts")
        # As in NumPy, a bin holds its lower edge, and the last its upper one too.
        cuts = np.append(np.nextafter(edges[:-1], -np.inf), edges[-1])
        if hasattr(dist, "pdf") and not _is_discrete(dist, edges):
            cuts = edges
        below = _cdf("edges", dist, cuts)
        masses = np.diff(below)
        if hasattr(dist, "sf"):  # which keeps the digits of the upper tail
            masses = np.where(below[:-1] > 0.5, -np.diff(dist.sf(cuts)), masses)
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
