"""The true spectrum: its wide bins, and the constraints on its fine ones."""

import math
import numbers
from functools import reduce
from typing import Any

import numpy as np
import scipy.sparse
from scipy.optimize import Bounds, LinearConstraint

from ..common.arrays import Floats
from ..common.validation import as_choice, as_count, check_size
from ..constraints.rows import NAMES, as_rows, flatten
from .binning import Axis, as_edges


def _along_each(matrices: list[Any]) -> Any:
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
        edges = as_edges(name, bins)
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
    return list(edges), np.pad(_along_each(list(sums)).toarray()[order], ((0, 0), (0, 2)))


def _shape_rows(shape: str, axis: Axis) -> Floats:
    """Rows that are non-negative if a density of this shape is integrated over the bins."""
    widths = np.diff(axis.edges)
    if not np.isfinite(widths).all():
        raise ValueError(f"{shape!r} acts on the density, which a bin with an infinite edge lacks")
    steps = np.diff(np.diag(widths.min() / widths), axis=0)
    if shape == "convex":  # exact for bin averages, as a third divided difference of their sums
        return np.diff(steps * (widths.min() / (widths[1:] + widths[:-1]))[:, None], axis=0)
    return steps if shape == "increasing" else -steps


def _named_shape(item: str, axes: tuple[Axis, ...]) -> tuple[str, int]:
    """A name such as "decreasing" or "decreasing:1", as the shape and its axis."""
    name, _, where = (part.strip() for part in item.partition(":"))
    shape = as_choice("a name in constraints", name, NAMES)
    if not where and len(axes) > 1 and shape != "nonnegative":
        raise ValueError(f'the truth has {len(axes)} axes: name one, as in "{shape}:0"')
    known = {axis.label: i for i, axis in enumerate(axes)} | {str(i): i for i in range(len(axes))}
    if where and where not in known:
        raise ValueError(f"constraints names the axis {where!r}, which the truth does not have")
    return shape, known[where] if where else 0


def constraints_on(
    constraints: Any, axes: tuple[Axis, ...], flows: int, with_nuisances: bool
) -> list[Any]:
    """The constraints on the true bins in range, followed by the flow bins."""
    p = math.prod(axis.size for axis in axes)
    items = list(flatten(constraints, check=False))
    shapes = [_named_shape(item, axes) for item in items if isinstance(item, str)]
    others = [item for item in items if not isinstance(item, str)]
    widths = np.diff(axes[0].edges)
    is_plain = len(axes) == 1 and not flows and not with_nuisances
    if is_plain and np.allclose(widths, widths[0], rtol=1e-9, atol=0):
        return [shape for shape, _ in shapes] + others  # which the solver has a fast path for

    lower = np.full(p + flows, -np.inf)
    lower[p:] = 0.0 if items else -np.inf
    blocks = [as_rows(item, "constraints", p) for item in others]
    for shape, i in shapes:
        if shape == "nonnegative":
            lower[:] = 0.0
        else:
            factors = [np.eye(axis.size) for axis in axes]
            factors[i] = _shape_rows(shape, axes[i])
            rows = _along_each(factors).toarray()
            blocks.append((rows, np.repeat([[0.0], [np.inf]], len(rows), axis=1)))
    padded = [
        LinearConstraint(np.pad(rows, ((0, 0), (0, flows))), *limits)
        for rows, limits in blocks
        if len(rows)
    ]
    return [Bounds(lower, np.inf), *padded]
