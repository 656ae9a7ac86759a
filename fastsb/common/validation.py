"""Checks at the public boundary. Each message names the argument at fault."""

import math
import numbers
from typing import Any

import numpy as np
import scipy.sparse

from .arrays import Floats

MAX_UNKNOWNS = 5_000
MAX_LEVELS = 100
MAX_ENTRIES = 50_000_000


def check_size(name: str, shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MAX_ENTRIES:
        raise ValueError(
            f"{name} has shape {shape}, past the limit of {MAX_ENTRIES:,} entries in one array"
        )


def check_unknowns(name: str, matrix: Floats) -> None:
    if not all(matrix.shape):
        raise ValueError(f"{name} is empty: it has shape {matrix.shape}")
    if (p := matrix.shape[1]) > MAX_UNKNOWNS:
        raise ValueError(f"{name} has {p:,} columns, past the limit of {MAX_UNKNOWNS:,} unknowns")


def element(name: str, index: Any) -> str:
    """An array element as the user would write it."""
    return f"{name}[{', '.join(map(str, index))}]" if len(index) else name


def as_floats(name: str, value: Any, *ndims: int, infinite: bool = False) -> Floats:
    """A fresh C-ordered float array with one of the given numbers of dimensions."""
    if isinstance(shape := getattr(value, "shape", None), tuple):
        check_size(name, shape)  # before any copy is made
    if scipy.sparse.issparse(value):
        value = value.toarray()
    if np.ma.is_masked(value):
        raise ValueError(f"{name} has masked entries: fill them, or drop those bins")
    try:
        array = np.asarray(value)
        if array.dtype.kind not in "biufO" or value is None:
            raise TypeError(f"its type is {array.dtype if value is not None else None}")
        array = np.array(array, dtype=float, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from None
    check_size(name, array.shape)
    if array.ndim not in ndims:
        words = dict(enumerate(["a number", "a vector", "a matrix"]))
        kinds = " or ".join(words.get(ndim, f"{ndim}-dimensional") for ndim in ndims)
        raise ValueError(f"{name} must be {kinds}, but has shape {array.shape}")
    bad = np.isnan(array) if infinite else ~np.isfinite(array)
    if bad.any():
        index = tuple(np.argwhere(bad)[0])
        raise ValueError(f"{element(name, index)} is {array[index]}: replace it, or drop that bin")
    return array


def as_sample(name: str, value: Any) -> Floats:
    if not (sample := as_floats(name, value, 1)).size:
        raise ValueError(f"{name} is empty")
    return sample


def as_vectors(name: str, value: Any, length: int, of: str, *, batch: bool = False) -> Floats:
    """A vector with one entry for each of `length` things, or with `batch` a stack of them."""
    array = as_floats(name, value, *((1, 2) if batch else (1,)))
    if array.shape[-1] != length:
        advice = f"; transpose {name}" if array.ndim == 2 and len(array) == length else ""
        raise ValueError(f"{name} has shape {array.shape}, but there are {length} {of}{advice}")
    if not array.size:
        raise ValueError(f"{name} is empty")
    return array


def as_edges(name: str, value: Any, *, positive: bool = False, infinite: bool = False) -> Floats:
    """The edges of bins. With `infinite`, the first and the last bin may be endless."""
    edges = as_floats(name, value, 1, infinite=infinite)
    if len(edges) < 2 or not np.all(edges[1:] > edges[:-1]) or (positive and edges[0] <= 0):
        kind = "positive edges" if positive else "edges"
        raise ValueError(f"{name} must be two or more {kind} that increase, not {edges.tolist()}")
    return edges


def are_counts(values: Floats) -> bool:
    return bool(np.all((values >= 0) & (values % 1 == 0)))


def check_elements(name: str, values: Floats, wrong: Any, cause: str) -> None:
    """Refuse the first element at which `wrong` is true."""
    if np.any(wrong):
        index = tuple(np.argwhere(wrong)[0])
        raise ValueError(f"{element(name, index)} is {values[index]:.15g}, but {cause}")


def check_counts(name: str, values: Floats, if_negative: str = "", if_fraction: str = "") -> None:
    """Refuse what `are_counts` does not accept. The advice for each fault ends its message."""
    check_elements(name, values, values < 0, f"a count cannot be negative{if_negative}")
    check_elements(name, values, values % 1 != 0, f"a count must be whole{if_fraction}")


def as_probability(name: str, value: Any) -> float:
    number = float(as_floats(name, value, 0))
    if not 0 < number < 1:
        advice = f"; for {number:g}% write {number / 100:g}" if 1 < number < 100 else ""
        raise ValueError(f"{name} must lie strictly between 0 and 1, not {number:g}{advice}")
    return number


def as_levels(value: Any) -> Floats:
    """One confidence level, as an array without axes, or a few."""
    levels = as_floats("level", value, 0, 1)
    if not 0 < levels.size <= MAX_LEVELS:
        raise ValueError(f"level must be 1 to {MAX_LEVELS} numbers, not {levels.size:,}")
    for level in levels.flat:
        as_probability("level", level)
    return levels


def as_positive(name: str, value: Any) -> float:
    if (number := float(as_floats(name, value, 0))) <= 0:
        raise ValueError(f"{name} must be positive, not {number:g}")
    return number


def as_count(name: str, value: Any, minimum: int = 1) -> int:
    whole = isinstance(value, numbers.Integral) or (isinstance(value, float) and value.is_integer())
    if not whole or isinstance(value, bool) or value < minimum:
        raise ValueError(f"{name} must be a whole number, at least {minimum}, not {value!r}")
    return int(value)


def as_choice(name: str, value: Any, choices: Any) -> str:
    if not isinstance(value, str) or value.lower() not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value.lower()
