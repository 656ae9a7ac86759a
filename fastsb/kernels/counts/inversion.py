"""Poisson counts by inversion, so that the same normals give similar counts at similar means."""

import math

from ..jit import Floats, inlined, kernel

# From here up, the expansion misplaces about one draw in a million, by one count.
LARGE_MEAN = 1e4
_NEGLIGIBLE_MASS = 1e-18


@inlined
def _expansion(mean: float, normal: float) -> float:
    """The Cornish-Fisher series, whose whole part is the count (Giles, 2016)."""
    root, square = math.sqrt(mean), normal * normal
    return mean + root * normal + (2.0 + square) / 6.0 - normal * (2.0 + square) / (72.0 * root)


@inlined
def _is_settled(mean: float, normal: float, series: float) -> bool:
    """Whether Giles's bound on the error of the series leaves no doubt of its whole part."""
    square = normal * normal
    error = (1 / 40 + square / 80 + square * square / 160) / mean
    fraction = series - math.floor(series)
    return mean > 4.0 and square < 9.0 and series > 10.0 and error < fraction < 1.0 - error


@inlined
def _walk(mean: float, cdf: float, mass: float, normal: float) -> float:
    """The least count whose cdf reaches that of the normal, walking from the mode."""
    count, uniform = float(math.floor(mean)), 0.5 * math.erfc(-normal / math.sqrt(2.0))
    while cdf < uniform and mass > _NEGLIGIBLE_MASS:
        count += 1.0
        mass *= mean / count
        cdf += mass
    while count > 0.0 and cdf - mass >= uniform and mass > _NEGLIGIBLE_MASS:
        cdf -= mass
        mass *= count / mean
        count -= 1.0
    return count


@kernel
def invert_poisson(means: Floats, cdf: Floats, mass: Floats, normals: Floats) -> None:
    """Overwrite `normals` (N, n) with counts. `cdf` and `mass` (n,) are those at the modes."""
    for row in normals:
        for i in range(len(means)):
            series = _expansion(means[i], row[i])
            if means[i] >= LARGE_MEAN or _is_settled(means[i], row[i], series):
                row[i] = math.floor(series)
            else:
                row[i] = _walk(means[i], cdf[i], mass[i], row[i])
