"""A theory's values for the wide bins of a result."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..common import Floats
from ..common.binning import Axis
from ..problem import Ratio
from .histograms import as_binned, without_flows
from .observable import name_and_unit

_ROUNDED = 0.01  # by how much printed fractions may miss a sum of one
_PRINTED = 1e-3  # and printed edges, in widths of their bin


def as_prediction(name: str, given: Any, edges: Sequence[Floats], unit: str) -> Floats:
    """In the shape of the wide bins. One row of values has the last axis fastest."""
    binned, shape = as_binned(name, given), tuple(len(one) - 1 for one in edges)
    values = without_flows(binned.values)
    if binned.shape not in (shape, (np.prod(shape),)):
        raise ValueError(
            f"{name} has shape {binned.shape}, but needs a value for each wide bin, {shape}"
        )
    own = name_and_unit(binned.origin.header)[1]
    if own and unit and not binned.origin.kind and _letters(own) != _letters(unit):
        raise ValueError(
            f"{name} is in {own}, but the result in {unit}: convert it, or if they are the same, "
            "add as=contents to its source"
        )
    if binned.shape == shape:
        for axis, wide in zip(binned.axes, edges, strict=True):
            _check_edges(name, axis, wide)
    return values.reshape(shape)


def _letters(unit: str) -> str:
    """The same for fb/GeV and fb GeV^-1."""
    return re.sub(r"\\[a-z]+|[^a-z\u03bc]", "", unit.lower())


def _check_edges(name: str, axis: Axis, edges: Floats) -> None:
    if axis.resorted and not axis.identifies_bins:
        raise ValueError(f"{name} lists its bins out of order: sort them")
    if axis.known_edges is None:
        return
    narrowest = np.min(widths := np.diff(edges), where=np.isfinite(widths), initial=np.inf)
    slack = _PRINTED * (narrowest if narrowest < np.inf else 1.0)
    if not (same := np.isclose(axis.known_edges, edges, rtol=_PRINTED, atol=slack)).all():
        i = int(np.argmin(same))
        raise ValueError(
            f"{name} has an edge at {axis.known_edges[i]:.9g} where the result has {edges[i]:.9g}: "
            "bin it like the result, or rebin the result"
        )


def summing_to_one(values: Floats, H: Ratio) -> Floats:
    """Fractions of wide bins that make up the whole, without the rounding of their sum."""
    if not np.array_equal(H.numerator.any(axis=0), H.denominator != 0):
        return values
    if abs((total := float(values @ (1 / H.numerator.max(axis=1)))) - 1) > _ROUNDED:
        raise ValueError(
            f"the result is normalised, but the prediction's bins add up to {total:.4g} and not 1: "
            "give it in the result's own units"
        )
    return values / total
