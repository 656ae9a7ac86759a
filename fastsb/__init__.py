"""Frequentist confidence intervals for h'x, where y = K x + noise and x is constrained.

>>> import fastsb
>>> problem = fastsb.Problem([[1, 1]], noise=fastsb.Gaussian(sigma=1), constraints="nonnegative")
>>> result = fastsb.interval(problem, y=[10], h=[1, 0], level=0.95, rng=0)
>>> result.low, round(result.high)
(0.0, 12)
"""

from . import examples
from .errors import PoorFitWarning, SolverError
from .intervals import interval
from .methods import AdaOSB
from .noise import Gaussian
from .problem import Problem
from .results import IntervalResult, Status
from .samples import sample, vaidya_walk
from .statistic import llr, null_quantile

__version__ = "0.1.0"

__all__ = [
    "AdaOSB",
    "Gaussian",
    "IntervalResult",
    "PoorFitWarning",
    "Problem",
    "SolverError",
    "Status",
    "examples",
    "interval",
    "llr",
    "null_quantile",
    "sample",
    "vaidya_walk",
]
