"""One count's share of the deviance, as a function of its mean.

A *blur* is the variance of a Gaussian error on that mean, such as a simulation of finite size
leaves. It is a nuisance parameter of one bin, so it is profiled in closed form (Conway, 2011):

    deviance = min over nu >= 0 of  2 (nu - y + y log(y / nu))  +  (nu - mean)^2 / blur
"""

import math

from ..jit import inlined

# An empty bin's deviance is a straight line. Least squares sees it as a parabola this wide.
_FLAT = 1e6


@inlined
def profiled_mean(count: float, mean: float, blur: float) -> float:
    """The nu of the formula above."""
    if blur == 0.0:
        return mean
    half = 0.5 * (mean - blur)
    root = math.sqrt(half * half + count * blur)
    return half + root if half >= 0.0 else count * blur / (root - half)


@inlined
def score(count: float, mean: float, blur: float) -> float:
    """The slope of the log likelihood, which is minus half that of the deviance."""
    if count == 0.0:
        return -mean / blur if 0.0 < blur > mean else -1.0
    nu = profiled_mean(count, mean, blur)
    return (count - nu) / nu if nu > 0.0 else math.inf


@inlined
def deviance(count: float, mean: float, blur: float) -> float:
    if count == 0.0:
        return mean * mean / blur if 0.0 < blur > mean else 2.0 * mean - blur
    nu = profiled_mean(count, mean, blur)
    if not nu > 0.0:
        return math.inf
    excess = (nu - count) / count
    logarithm = math.log1p(excess) if excess > -0.5 else math.log(nu / count)
    return 2.0 * count * (excess - logarithm) + blur * ((count - nu) / nu) ** 2


@inlined
def variance(count: float, mean: float, blur: float, ratio: float) -> float:
    """One over the log likelihood's curvature, exactly so if `ratio` is the score plus one."""
    if count == 0.0:
        return blur if 0.0 < blur > mean else _FLAT * (1.0 + abs(mean))
    return blur + profiled_mean(count, mean, blur) / ratio
