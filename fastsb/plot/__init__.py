"""Figures, on matplotlib. Each function draws on `ax`, or on new axes, and returns them."""

from ..common.errors import needs_extra

with needs_extra("plot"):
    import matplotlib

from ..hep.figure import unfolded
from .chains import largest_quantile, traces
from .folding import corner, folded_band, predictive
from .gof import comparison_density, dependence_graph, residuals
from .hypotheses import confidence_curve, region
from .intervals import berger_boos, llr_curve, spectrum
from .smoothness import sensitivity
from .sps import band, sps_region
from .studies import coverage, lengths

__all__ = [
    "band",
    "berger_boos",
    "comparison_density",
    "confidence_curve",
    "corner",
    "coverage",
    "dependence_graph",
    "folded_band",
    "largest_quantile",
    "lengths",
    "llr_curve",
    "predictive",
    "region",
    "residuals",
    "sensitivity",
    "spectrum",
    "sps_region",
    "traces",
    "unfolded",
]
