"""Toys that are spread evenly along the direction in which their llr changes most.

The root of the llr is often nearly linear in the noise. Then far fewer such toys give a quantile as
precisely as independent ones do. Where it is not, they are no worse.
"""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from ..common import Floats, Streams
from ..common.monte_carlo import Quantile, estimate_quantile
from .sample import Chance, Sample
from .toys import Toys

_PILOT = 32  # toys that find the direction
# The first round has this share of the independent toys that the sample is to be worth.
_FIRST_ROUND = 0.25
_SPARE = 1.1  # since the first round knows its own variance only roughly


def least_to_stratify(tail: float) -> float:
    """With fewer toys, the first round could not tell its variance."""
    return max(2000, 100 / min(tail, 1 - tail))


class StratifiedSample(Sample):
    """Within each round, the toys lie in the order of their strata."""

    def rough_quantile(self) -> Quantile:
        value, error = super().rough_quantile()
        return Quantile(value, error * math.sqrt(_variance_ratio(self.llr > value, self.tail)))

    def _estimate(self, is_beyond: NDArray[np.bool_]) -> Chance:
        value, error = super()._estimate(is_beyond)
        return Chance(value, error * math.sqrt(_variance_ratio(is_beyond, value)) if error else 0.0)


def stratified_sample(toys: Toys, z: Floats, tail: float, worth: int, streams: Streams) -> Sample:
    """As many toys at one truth as match the precision of `worth` independent ones."""
    null = toys.null(z)
    pilot = np.concatenate(list(toys.normals(_PILOT, streams["direction"])))
    slopes = toys.model.slope_in_normals(z, toys.root_gradients(*toys.fit([(null, pilot)])[0]))
    # Their mean would not do, for it vanishes if the llr has two equal sides.
    direction = np.linalg.svd(slopes, full_matrices=False)[2][0]

    def blocks(size: int, name: str) -> Iterator[Floats]:
        first = 0
        for normals in toys.normals(size, streams[name]):
            along, strata = normals @ direction, first + np.arange(len(normals))
            shares = ((strata + ndtr(along)) / size).clip(1e-16, 1 - 1e-16)
            yield normals + np.outer(ndtri(shares) - along, direction)
            first += len(normals)

    size = math.ceil(_FIRST_ROUND * worth)
    llr = toys.llr(null, blocks(size, "first"))
    ratio = _variance_ratio(llr > estimate_quantile(llr, 1 - tail).value, tail)
    rest = max(math.ceil(min(_SPARE * ratio, 1.0) * worth) - size, 0)
    llr = np.append(llr, toys.llr(null, blocks(rest, "rest")))

    def normals() -> Iterator[Floats]:
        yield from blocks(size, "first")
        yield from blocks(rest, "rest")

    return StratifiedSample(toys, z, tail, llr, normals, _PILOT + len(llr))


def _variance_ratio(is_beyond: NDArray[np.bool_], tail: float) -> float:
    """The variance of the share beyond the quantile, over that of independent toys.

    Neighbours that fall on different sides show the variance within a stratum.
    """
    disagreements = max(int(np.diff(is_beyond).sum()), 1)
    return min(disagreements / 2 / (len(is_beyond) * tail * (1 - tail)), 1.0)
