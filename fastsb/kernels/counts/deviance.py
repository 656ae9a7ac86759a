"""One count's share of the deviance, as a function of its mean.

The mean may have a Gaussian error of variance v, `mean_variance`, such as a simulation of finite
size leaves. That is a nuisance parameter of one bin, so it is profiled in closed form (Conway,
2011):

    deviance = min over nu >= 0 of  2 (nu - y + y log(y / nu))  +  (nu - mean)^2 / v
"""

import math

from ..jit import inlined

# An empty bin's deviance is a straight line. Least squares sees it as a parabola this wide.
_FLAT = 1e6


@inlined
def profiled_mean(count: float, mean: float, mean_variance: float) -> float:
    """The nu of the formula above."""
    if mean_variance == 0.0:
        return mean
    half = 0.5 * (mean - mean_variance)
    root = math.sqrt(half * half + count * mean_variance)
    return half + root if half >= 0.0 else count * mean_variance / (root - half)


@inlined
def score(count: float, mean: float, mean_variance: float) -> float:
    """The slope of the log likelihood, which is minus half that of the deviance."""
    if count == 0.0:
        return -mean / mean_variance if 0.0 < mean_variance > mean else -1.0
    nu = profiled_mean(count, mean, mean_variance)
    return (count - nu) / nu if nu > 0.0 else math.inf


@inlined
def deviance(count: float, mean: float, mean_variance: float) -> float:
    if count == 0.0:
        return (
            mean * mean / mean_variance
            if 0.0 < mean_variance > mean
            else 2.0 * mean - mean_variance
        )
    nu = profiled_mean(count, mean, mean_variance)
    if not nu > 0.0:
        return math.inf
    excess = (nu - count) / count
    logarithm = math.log1p(excess) if excess > -0.5 else math.log(nu / count)
    slope = (count - nu) / nu
    return 2.0 * count * (excess - logarithm) + mean_variance * slope * slope


@inlined
def variance(count: float, mean: float, mean_variance: float, ratio: float) -> float:
    """One over the log likelihood's curvature, exactly so if `ratio` is the score plus one."""
    if count == 0.0:
        return mean_variance if 0.0 < mean_variance > mean else _FLAT * (1.0 + abs(mean))
    return mean_variance + profiled_mean(count, mean, mean_variance) / ratio
