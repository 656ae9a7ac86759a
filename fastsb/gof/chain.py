"""A model as a chain of conditional laws, its sub-vectors, and the sample's columns."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..common import Floats, as_floats
from ..common.validation import as_sample


class Conditional(NamedTuple):
    """A variable's law given earlier variables, whose names need not be Python identifiers.

    Attributes
    ----------
    law : callable
        A function from the parents' columns, each of shape (n,), to a distribution.
    parents : sequence of str
        The names of those columns, in the order of the function's arguments.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy import stats
    >>> from fastsb import gof
    >>> rng = np.random.default_rng(0)
    >>> true = rng.normal(size=500)
    >>> sample = {"true x": true, "seen x": rng.normal(true, 0.2)}
    >>> seen = gof.Conditional(lambda x: stats.norm(x, 0.2), ["true x"])
    >>> model = {"true x": stats.norm(), "seen x": seen}
    >>> gof.joint_test(sample, model, draws=99, rng=0).parents
    {'true x': (), 'seen x': ('true x',)}
    """

    law: Callable[..., Any]
    parents: Sequence[str]


def as_columns(sample: Any, names: Sequence[str] | None = None) -> dict[str, Floats]:
    """A table by columns: from a mapping or a data frame, or from an (n, d) array."""
    if hasattr(sample, "keys") or getattr(getattr(sample, "dtype", None), "names", None):
        listed = sample.keys() if hasattr(sample, "keys") else sample.dtype.names
        keys = {str(key): key for key in listed}
        if missing := [name for name in names or () if name not in keys]:
            raise ValueError(f"sample has no column {missing[0]!r}; it has {list(keys)}")
        columns = {one: as_sample(f"sample[{one!r}]", sample[keys[one]]) for one in names or keys}
        if len({len(column) for column in columns.values()}) > 1:
            raise ValueError("the columns of sample differ in length")
        return columns
    if not np.size(sample):
        raise ValueError("sample is empty")
    table = as_floats("sample", sample, 2)
    names = names or [f"x{i}" for i in range(table.shape[1])]
    if table.shape[1] != len(names):
        raise ValueError(f"sample has shape {table.shape}, but needs {len(names)} columns")
    return dict(zip(names, table.T, strict=True))


def as_conditional(name: str, entry: Any, earlier: Sequence[str]) -> Conditional:
    if hasattr(entry, "cdf"):
        return Conditional(lambda: entry, ())
    if not isinstance(entry, Conditional):
        if not callable(entry):
            raise ValueError(
                f"model[{name!r}] must be a distribution, or a function that gives one"
            )
        parameters = inspect.signature(entry).parameters.values()
        entry = Conditional(entry, [one.name for one in parameters if one.default is one.empty])
    if unknown := [parent for parent in entry.parents if parent not in earlier]:
        raise ValueError(
            f"model[{name!r}] depends on {unknown[0]!r}, which must be a variable that comes "
            "before it in the model"
        )
    return entry


def known(variables: Iterable[str], parents: Mapping[str, Any]) -> tuple[str, ...]:
    names = [variables] if isinstance(variables, str) else list(variables)
    if not names or not set(names) <= set(parents):
        raise ValueError(f"the variables must be some of {list(parents)}, not {names}")
    return tuple(name for name in parents if name in names)


def closed(variables: Iterable[str], parents: Mapping[str, tuple[str, ...]]) -> tuple[str, ...]:
    names = known(variables, parents)
    for name in names:
        if missing := [parent for parent in parents[name] if parent not in names]:
            raise ValueError(
                f"the sub-vector {list(names)} lacks {missing}, on which {name!r} is conditional, "
                "so the model gives it no law of its own: add them"
            )
    return names


def usual_rows(parents: Mapping[str, tuple[str, ...]]) -> list[set[str]]:
    """Each variable with all its ancestors."""
    lines: dict[str, set[str]] = {}
    for name, own in parents.items():
        lines[name] = {name}.union(*(lines[parent] for parent in own))
    return list(lines.values())
