"""Figures, on matplotlib. Each function draws on `ax`, or on new axes, and returns them."""

from ..errors import needs_extra

with needs_extra("plot"):
    import matplotlib  # noqa: F401

from .chains import largest_quantile, traces
from .gof import comparison_density, dependence_graph, residuals
from .intervals import berger_boos, llr_curve, spectrum
from .studies import coverage, lengths
from .unfolding import unfolded

__all__ = [
    "berger_boos",
    "comparison_density",
    "coverage",
    "dependence_graph",
    "largest_quantile",
    "lengths",
    "llr_curve",
    "residuals",
    "spectrum",
    "traces",
    "unfolded",
]
