"""Forward folding: fit a spectral shape through a detector's response."""

from .comparison import Comparison, compare
from .detector import Events, ToyDetector
from .fitting import fit
from .goodness import Goodness, goodness_of_fit
from .results import FoldedFit
from .spectra import BrokenPowerLaw, PowerLaw

__all__ = [
    "BrokenPowerLaw",
    "Comparison",
    "Events",
    "FoldedFit",
    "Goodness",
    "PowerLaw",
    "ToyDetector",
    "compare",
    "fit",
    "goodness_of_fit",
]
