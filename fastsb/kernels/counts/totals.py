"""The deviance of counts whose means have no error, and may be impossible."""

import math

from ..jit import Floats, inlined, kernel
from .deviance import deviance


@inlined
def checked_deviance(count: float, mean: float) -> float:
    """Infinite if the mean is negative, infinite or NaN, or is zero under a positive count."""
    if not 0.0 <= mean < math.inf:
        return math.inf
    return deviance(count, mean, 0.0)


@kernel
def sum_deviances(counts: Floats, means: Floats, out: Floats) -> None:
    """The deviance of each row of `means` (N, n), for counts (N, n) or (1, n)."""
    for row in range(len(out)):
        own, total = counts[row % len(counts)], 0.0
        for i in range(len(own)):
            total += checked_deviance(own[i], means[row, i])
        out[row] = total if total < math.inf else math.inf
