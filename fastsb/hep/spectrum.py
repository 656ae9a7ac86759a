"""The constraints on the fine bins of the true spectrum."""

import math
from typing import Any

import numpy as np
from scipy.optimize import LinearConstraint

from ..common import Floats, as_choice
from ..common.binning import Axis
from ..common.wide_bins import along_each
from ..constraints.rows import NAMES, as_rows, flatten, with_more_unknowns
from ..constraints.smooth import Smooth
from .assumptions import axis_names

_NOT_NEGATIVE = "no true bin is negative"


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


def _as_general(item: Any, p: int) -> LinearConstraint:
    rows, limits = as_rows(item, "constraints", p)
    return LinearConstraint(rows, *limits)


def assumed(constraints: Any, axes: tuple[Axis, ...]) -> list[str]:
    """What they assume, in words, apart from smoothness."""
    names, found = axis_names([axis.label for axis in axes]), []
    for item in flatten(constraints, check=False):
        if isinstance(item, str):
            shape, i = _named_shape(item, axes)
            along = f" along {names[i]}" if len(axes) > 1 else ""
            is_sign = shape == "nonnegative"
            found.append(_NOT_NEGATIVE if is_sign else f"the density is {shape}{along}")
        else:
            is_smooth = isinstance(item, Smooth)
            found.append(_NOT_NEGATIVE if is_smooth else "the given linear constraints hold")
    return list(dict.fromkeys(found))


def constraints_on(
    constraints: Any, axes: tuple[Axis, ...], flows: int, with_nuisances: bool
) -> list[Any]:
    """The constraints on the true bins in range, followed by the flow bins.

    `with_nuisances` writes the shapes as rows here, the form that stored checkpoints digest.
    """
    p = math.prod(axis.size for axis in axes)
    items = list(flatten(constraints, check=False))
    shapes = [_named_shape(item, axes) for item in items if isinstance(item, str)]
    others = [item for item in items if not isinstance(item, str)]
    widths = np.diff(axes[0].edges)
    is_plain = len(axes) == 1 and not flows and not with_nuisances
    if is_plain and np.allclose(widths, widths[0], rtol=1e-9, atol=0):
        return [shape for shape, _ in shapes] + others  # which the solver has a fast path for

    # A user's Bounds become rows too, which is again what checkpoints digest.
    stated: list[Any] = [
        item if isinstance(item, Smooth) else _as_general(item, p) for item in others
    ]
    for shape, i in shapes:
        if shape == "nonnegative":
            stated.append(shape)
        else:
            factors = [np.eye(axis.size) for axis in axes]
            factors[i] = _shape_rows(shape, axes[i])
            stated.append(LinearConstraint(along_each(factors).toarray(), lb=0.0))
    lower = np.full(flows, 0.0 if items else -np.inf)
    return with_more_unknowns(stated, p, lower, np.full(flows, np.inf))
