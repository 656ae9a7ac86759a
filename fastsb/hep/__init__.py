"""Unfolding from histograms. Only ROOT and HEPData files, and figures, need `fastsb[hep]`.

Examples
--------
>>> import fastsb
>>> result = fastsb.hep.unfold([90, 35], [[80, 10], [20, 40]], truth_axis=1, method="ssb")
>>> result.noise, result.low.shape
('poisson', (2,))
"""

from .bound_scan import Sensitivity, sensitivity
from .breakdown import Breakdown
from .closure_result import Closure
from .generators import Smoothness, smoothness
from .histograms import Histogram, Reading
from .jets import JetAnalysis, simulate_jets
from .reading import read
from .results import Unfolding
from .sources import Source
from .unfolding import closure, unfold
from .writers import write

__all__ = [
    "Breakdown",
    "Closure",
    "Histogram",
    "JetAnalysis",
    "Reading",
    "Sensitivity",
    "Smoothness",
    "Source",
    "Unfolding",
    "closure",
    "read",
    "sensitivity",
    "simulate_jets",
    "smoothness",
    "unfold",
    "write",
]
