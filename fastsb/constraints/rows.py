"""The constraints that users write, as rows over x with their limits."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..common import Floats, as_choice, as_floats
from .smooth import Smooth, in_words, placed, smooth_rows

NAMES = ("nonnegative", "decreasing", "increasing", "convex")


class InfeasibleError(ValueError):
    def __str__(self) -> str:
        return f"the constraints allow no x: {super().__str__()}"


def flatten(constraints: Any, check: bool = True) -> Iterator[Any]:
    if isinstance(constraints, list | tuple):
        for item in constraints:
            yield from flatten(item, check)
    elif isinstance(constraints, str) and check:
        yield as_choice("a name in constraints", constraints, NAMES)
    elif constraints is not None:
        yield constraints


def _is_scipy(item: Any, kind: str) -> bool:
    # Whoever made such an object has loaded the module; the others need not wait for it.
    return isinstance(item, getattr(sys.modules.get("scipy.optimize"), kind, ()))


def describe(constraints: Any) -> list[Any]:
    """Valid constraints as names and arrays, by which to recognise them again."""

    def described(item: Any) -> Any:
        if isinstance(item, str):
            return item
        if isinstance(item, Smooth):
            return ["smooth", *vars(item).values()]
        names = (name for name in ("A", "lb", "ub") if hasattr(item, name))
        return [as_floats(name, getattr(item, name), 0, 1, 2, infinite=True) for name in names]

    return [described(item) for item in flatten(constraints)]


def assumed_shapes(constraints: Any) -> tuple[str, ...]:
    """What valid constraints assume of the spectrum's shape, in words."""
    return tuple(
        in_words(item) if isinstance(item, Smooth) else f"the spectrum is {item}"
        for item in flatten(constraints)
        if isinstance(item, Smooth | str) and item != "nonnegative"
    )


def _limits(item: Any, name: str, count: int) -> Floats:
    """The two limits (2, count) of a SciPy constraint."""
    sides = {"lb": item.lb, "ub": item.ub}
    limits = [as_floats(f"{name}.{side}", sides[side], 0, 1, infinite=True) for side in sides]
    for limit in limits:
        if limit.size not in (1, count):
            raise ValueError(f"{name} has {limit.size} limits, but needs 1 or {count}")
    lower, upper = (np.broadcast_to(limit, count) for limit in limits)
    if (crossed := (lower > upper) | (lower == np.inf) | (upper == -np.inf)).any():
        i = int(np.argmax(crossed))
        raise InfeasibleError(f"{name} asks for {lower[i]:g} <= ... <= {upper[i]:g} at index {i}")
    return np.array([lower, upper])


def as_rows(item: Any, name: str, p: int) -> tuple[Floats, Floats]:
    """One constraint as rows (m, p) over x, and their limits (2, m)."""
    if isinstance(item, str):
        order = {"nonnegative": 0, "convex": 2}.get(item, 1)
        rows = np.diff(np.eye(p), order, axis=0) * (-1.0 if item == "decreasing" else 1.0)
        return rows, np.repeat([[0.0], [np.inf]], len(rows), axis=1)
    if isinstance(item, Smooth):
        rows, limits = smooth_rows(item, p)
        signs = np.eye(p)[placed(item, p).unknowns].reshape(-1, p)
        limits = np.hstack([np.repeat([[0.0], [np.inf]], len(signs), axis=1), limits])
        return np.vstack([signs, rows]), limits
    if _is_scipy(item, "Bounds"):
        return np.eye(p), _limits(item, name, p)
    if _is_scipy(item, "LinearConstraint"):
        rows = as_floats(f"{name}.A", item.A, 2)
        if rows.shape[1] != p:
            raise ValueError(f"{name}.A has {rows.shape[1]} columns, but K has {p}")
        return rows, _limits(item, name, len(rows))
    raise ValueError(
        f"{name} must be None, one of {', '.join(map(repr, NAMES))}, a Smooth, SciPy's Bounds "
        f"or LinearConstraint, or a list of these, not {type(item).__name__}; "
        "write A x <= b as LinearConstraint(A, ub=b)"
    )


def all_rows(constraints: Any, p: int) -> list[tuple[Floats, Floats]]:
    """`as_rows` for each of the constraints."""
    items = list(flatten(constraints))
    name = "constraints[{}]" if len(items) > 1 else "constraints"
    return [as_rows(item, name.format(i), p) for i, item in enumerate(items)]


def with_more_unknowns(constraints: Any, p: int, lower: Floats, upper: Floats) -> list[Any]:
    """Constraints on p unknowns, as bounds and rows on those and on more that have these bounds."""
    from scipy.optimize import Bounds, LinearConstraint

    bounds, general = np.repeat([[-np.inf], [np.inf]], p, axis=1), list[Any]()
    for item, (rows, limits) in zip(flatten(constraints), all_rows(constraints, p), strict=True):
        if item == "nonnegative" or _is_scipy(item, "Bounds"):
            bounds = np.array([np.maximum(bounds[0], limits[0]), np.minimum(bounds[1], limits[1])])
        elif isinstance(item, Smooth):
            general.append(placed(item, p))
        elif len(rows):
            general.append(LinearConstraint(np.pad(rows, ((0, 0), (0, len(lower)))), *limits))
    return [Bounds(np.append(bounds[0], lower), np.append(bounds[1], upper)), *general]
