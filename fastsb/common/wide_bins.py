"""Wide bins, as sums of fine ones."""

import math
import numbers
from functools import reduce
from typing import Any

import numpy as np
import scipy.sparse

from .arrays import Floats
from .binning import Axis
from .validation import as_count, as_edges, check_size


def along_each(matrices: list[Any]) -> Any:
    """One matrix for each axis, as one for the unrolled bins."""
    return reduce(scipy.sparse.kron, map(scipy.sparse.csr_array, reversed(matrices)))


def _wide_axis(axis: Axis, bins: Any, name: str) -> tuple[Floats, Any]:
    """The wide edges, and which of the axis's bins and flow bins each wide bin sums."""
    if bins is None:
        index = np.arange(axis.size + 1) + 1
    elif isinstance(bins, numbers.Real):
        if axis.size % as_count(name, bins):
            raise ValueError(f"{name} is {bins}, which does not divide the {axis.size} true bins")
        index = np.arange(0, axis.size + 1, axis.size // as_count(name, bins)) + 1
    else:
        edges = as_edges(name, bins, infinite=True)
        nearest, close = axis.nearest_edges(edges)
        index = np.where(close, nearest + 1, np.where(edges < 0, 0, axis.size + 2))
        if (astray := ~close & np.isfinite(edges)).any():
            pairs = zip(edges[astray], axis.edges[nearest[astray]], strict=True)
            listed = ", ".join(f"{edge:.9g} (nearest {fine:.9g})" for edge, fine in pairs)
            plain = "; a bare array's edges are 0, 1, 2, ..." if axis.known_edges is None else ""
            raise ValueError(f"{name} has edges that no true bin has: {listed}{plain}")
        if not np.all(np.diff(index) > 0):
            raise ValueError(f"{name} has two edges that are the same edge of the true bins")
    cells = np.arange(axis.size + 2)
    sums = (index[:-1, None] <= cells) & (cells < index[1:, None])
    return np.concatenate([[-np.inf], axis.edges, [np.inf]])[index], sums * 1.0


def wide_bins(axes: tuple[Axis, ...], bins: Any) -> tuple[list[Floats], Floats]:
    """The wide edges of each axis, and the functionals (k, cells) that sum the unrolled cells.

    The wide bins have the last axis fastest, as `ravel` has it.
    """
    if len(axes) == 1 or bins is None or isinstance(bins, numbers.Real):
        bins = [bins] * len(axes)
    elif len(bins) != len(axes):
        raise ValueError(
            f"the truth has {len(axes)} axes, so bins needs as many entries, not {len(bins)}: "
            "for each its edges, a number of bins, or None"
        )
    names = [f"bins[{i}]" if len(axes) > 1 else "bins" for i in range(len(axes))]
    edges, sums = zip(*map(_wide_axis, axes, bins, names), strict=True)
    check_size("the matrix of wide bins", tuple(np.prod([one.shape for one in sums], axis=0)))
    shape = [len(one) for one in sums]
    order = np.arange(math.prod(shape)).reshape(shape, order="F").ravel()
    return list(edges), np.pad(along_each(list(sums)).toarray()[order], ((0, 0), (0, 2)))
