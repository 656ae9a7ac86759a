"""Unfolding from histograms. Only ROOT and HEPData files, and figures, need `fastsb[hep]`.

Examples
--------
>>> import fastsb
>>> result = fastsb.hep.unfold([90, 35], [[80, 10], [20, 40]], truth_axis=1, method="ssb")
>>> result.noise, result.low.shape
('poisson', (2,))
"""

from .breakdown import Breakdown
from .closure_result import Closure
from .histograms import Histogram, Reading
from .reading import read
from .results import Unfolding
from .sources import Source
from .unfolding import closure, unfold
from .writers import write

__all__ = [
    "Breakdown",
    "Closure",
    "Histogram",
    "Reading",
    "Source",
    "Unfolding",
    "closure",
    "read",
    "unfold",
    "write",
]
