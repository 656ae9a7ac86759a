"""Frequentist confidence intervals for h'x, where y = K x + noise and x is constrained.

>>> import fastsb
>>> problem = fastsb.Problem([[1, 1]], noise=fastsb.Gaussian(sigma=1), constraints="nonnegative")
>>> result = fastsb.interval(problem, y=[10], h=[1, 0], level=0.95, rng=0)
>>> result.low, round(result.high)
(0.0, 12)
"""

from importlib import import_module
from types import ModuleType

from . import examples
from .common import SolverError
from .common.errors import CheckpointWarning, PoorFitWarning, SamplingWarning, UnboundedWarning
from .common.status import Status
from .common.version import __version__
from .constraints.smooth import Smooth
from .functions import Forward, Functional
from .inference import (
    ConfidenceCurve,
    HypothesisTest,
    IntervalResult,
    JointRegion,
    confidence_curve,
    hypothesis_test,
    interval,
    llr,
    null_quantile,
    region,
    sample,
    vaidya_walk,
)
from .likelihoods import Gaussian, Poisson, Symmetric
from .loading import load
from .methods import PO, SPS, AdaOSB, Affine
from .problem import Nuisance, Problem, Ratio
from .studies import coverage, coverage_hunt, hunt, pratt_bound

__all__ = [
    "PO",
    "SPS",
    "AdaOSB",
    "Affine",
    "CheckpointWarning",
    "ConfidenceCurve",
    "Forward",
    "Functional",
    "Gaussian",
    "HypothesisTest",
    "IntervalResult",
    "JointRegion",
    "Nuisance",
    "Poisson",
    "PoorFitWarning",
    "Problem",
    "Ratio",
    "SamplingWarning",
    "Smooth",
    "SolverError",
    "Status",
    "Symmetric",
    "UnboundedWarning",
    "confidence_curve",
    "coverage",
    "coverage_hunt",
    "examples",
    "hunt",
    "hypothesis_test",
    "interval",
    "llr",
    "load",
    "null_quantile",
    "pratt_bound",
    "region",
    "sample",
    "vaidya_walk",
]


def __getattr__(name: str) -> ModuleType:
    if name in ("chains", "folding", "gof", "hep", "plot", "sps"):  # each loads on first use
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
