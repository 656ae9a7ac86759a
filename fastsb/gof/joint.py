"""The smooth test of several variables, by Rosenblatt's (1952) transform and a tensor basis."""

import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..kernels.jit import Floats
from ..parallel import Pool, run, spans
from ..reporting import Report, Table
from ..streams import Seed, Streams
from ..validation import as_choice, as_count, as_floats, as_probability, check_size, read_only
from .calibration import CALIBRATIONS, DRAWS, Reference, format_pvalue, limit_is_safe, penalty_of
from .laws import as_sample, to_uniform
from .scores import (
    TensorSums,
    as_order,
    deviance_by_variables,
    fourth_moment,
    involved_variables,
    legendre_scores,
)
from .smooth import as_unit_points

MAX_VARIABLES = 12
MAX_TERMS = 2**20
_PRODUCTS_PER_TASK = 2e8
_SUMMING_TASKS = 16


class Conditional(NamedTuple):
    """A variable's law, as a function of the columns that `parents` names, in that order."""

    law: Callable[..., Any]
    parents: Sequence[str]


class Subvector(NamedTuple):
    """The test of some variables' own joint law."""

    variables: tuple[str, ...]
    dof: int
    deviance: float
    pvalue: float
    calibration: str


def as_columns(sample: Any, names: Sequence[str] | None = None) -> dict[str, Floats]:
    """A table by columns: from a mapping or a data frame, or from an (n, d) array."""
    if hasattr(sample, "keys") or getattr(getattr(sample, "dtype", None), "names", None):
        keys = {
            str(key): key
            for key in (sample.keys() if hasattr(sample, "keys") else sample.dtype.names)
        }
        if missing := [name for name in names or () if name not in keys]:
            raise ValueError(f"sample has no column {missing[0]!r}; it has {list(keys)}")
        columns = {
            name: as_sample(f"sample[{name!r}]", sample[keys[name]]) for name in names or keys
        }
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


def _as_conditional(name: str, entry: Any, earlier: Sequence[str]) -> Conditional:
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


@dataclass(frozen=True)
class _Null:
    """All that the deviances' joint law depends on, since a true model gives uniforms."""

    orders: tuple[int, ...]
    size: int
    penalty: float
    draws: int
    streams: Streams
    workers: int | None = field(compare=False)
    progress: bool | None = field(compare=False)

    @property
    def rows_per_task(self) -> int:
        terms = math.prod(order + 1 for order in self.orders)
        return max(int(_PRODUCTS_PER_TASK / (terms + 300)), 64)

    def parts(self, rows: int, pool: Pool) -> Iterator[slice]:
        for part in spans(rows, self.rows_per_task):
            pool.check()
            yield part


@lru_cache(maxsize=2)
def _simulate(null: _Null) -> Floats:
    """Deviances (draws, 2^d) by the variables that their terms involve."""
    groups = involved_variables(tuple(order + 1 for order in null.orders))

    def job(pool: Pool) -> Floats:
        def uniforms(generator: np.random.Generator) -> Iterator[Floats]:
            for part in null.parts(null.size, pool):
                yield generator.random((part.stop - part.start, len(null.orders)))

        def task(span: slice) -> list[Floats]:
            generator, sums = null.streams[span.start].generator(), TensorSums(null.orders)
            found = [
                deviance_by_variables(
                    sums.over(uniforms(generator)), groups, null.size, null.penalty
                )
                for _ in range(span.start, span.stop)
            ]
            pool.advance(len(found))
            return found

        pool.begin("simulating", null.draws)
        batch = min(max(null.rows_per_task // null.size, 1), 256)
        return np.concatenate(pool.map(task, spans(null.draws, batch)))

    return run(job, null.workers, null.progress)


@dataclass(frozen=True, eq=False, repr=False)
class JointTest(Report):
    """The outcome of a test of several variables.

    Attributes
    ----------
    variables, parents
        The names, in the model's order, and what each one's law is conditional on.
    theta, selected
        The coefficients, with an axis of orders from 0 for each variable, and which are kept.
    table
        A `Subvector` for each row of the diagnostic table. The first is the whole model. The
        p-values allow for the selection, but not for the number of rows.
    """

    variables: tuple[str, ...]
    parents: dict[str, tuple[str, ...]]
    size: int
    level: float
    seed: int
    table: tuple[Subvector, ...]
    theta: Floats = field(repr=False)
    selected: Any = field(repr=False)
    _deviances: Floats = field(repr=False)
    _null: _Null = field(repr=False)
    _calibration: str = field(repr=False)

    @property
    def deviance(self) -> float:
        return self.table[0].deviance

    @property
    def pvalue(self) -> float:
        return self.table[0].pvalue

    def subvector(self, variables: Iterable[str]) -> Subvector:
        """The test of some variables, which must include all that they are conditional on."""
        names = _closed(variables, self.parents)
        within, reference = self._reference(names)
        deviance = float(self._deviances[within].sum())
        return Subvector(names, reference.dof, deviance, reference.pvalue(deviance), reference.name)

    def density(self, u: Mapping[str, ArrayLike]) -> Floats:
        """The comparison density of some variables, at given values of their conditional cdfs."""
        return 1 + self._contract(self.theta * self.selected, u, 1)

    def bands(self, u: Mapping[str, ArrayLike]) -> tuple[Floats, Floats]:
        """Limits within which a true model's whole `density` stays, with probability `level`."""
        reach = np.sqrt(self._contract(self.selected / self.size, u, 2))
        reach = reach * self._reference(_known(u, self.parents))[1].radius(self.level)
        return 1 - reach, 1 + reach

    def _contract(self, tensor: Floats, u: Mapping[str, ArrayLike], power: int) -> Floats:
        names = _known(u, self.parents)
        points = np.broadcast_arrays(*(as_unit_points(f"u[{name!r}]", u[name]) for name in names))
        tensor = tensor[tuple(slice(None) if name in names else 0 for name in self.variables)]
        operands: list[Any] = [tensor, list(range(len(names)))]
        for axis, values in enumerate(points):
            operands += [legendre_scores(values, tensor.shape[axis] - 1) ** power, [..., axis]]
        return np.einsum(*operands, [...], optimize=True)

    def _reference(self, names: tuple[str, ...]) -> tuple[Any, Reference]:
        """Which groups of terms involve only these variables, and the law of their deviance."""
        axes = [self.variables.index(name) for name in names]
        within = np.arange(len(self._deviances)) & ~sum(1 << axis for axis in axes) == 0
        orders = [self._null.orders[axis] for axis in axes]
        dof = math.prod(order + 1 for order in orders) - 1
        safe = limit_is_safe(self.size, dof, math.prod(map(fourth_moment, orders)) - 2 * dof - 1)
        if self._calibration == "chi2" or (self._calibration == "auto" and safe):
            return within, Reference(dof)
        return within, Reference(dof, _simulate(self._null)[:, within].sum(axis=1))

    def _parts(self) -> list[str | Table]:
        body = [
            [
                ", ".join(row.variables),
                str(row.dof),
                f"{row.deviance:.6g}",
                format_pvalue(row.pvalue, self._null.draws * (row.calibration != "chi2")),
                row.calibration,
                "rejected" if row.pvalue <= 1 - self.level else "",
            ]
            for row in self.table
        ]
        headers = ["variables", "terms", "deviance", "p-value", "by", f"at level {self.level:g}"]
        return [f"smooth tests of {self.size:,} points, seed {self.seed}", Table(body, headers)]


def _known(variables: Iterable[str], parents: Mapping[str, Any]) -> tuple[str, ...]:
    names = [variables] if isinstance(variables, str) else list(variables)
    if not names or not set(names) <= set(parents):
        raise ValueError(f"the variables must be some of {list(parents)}, not {names}")
    return tuple(name for name in parents if name in names)


def _closed(variables: Iterable[str], parents: Mapping[str, tuple[str, ...]]) -> tuple[str, ...]:
    names = _known(variables, parents)
    for name in names:
        if missing := [parent for parent in parents[name] if parent not in names]:
            raise ValueError(
                f"the sub-vector {list(names)} lacks {missing}, on which {name!r} is conditional, "
                "so the model gives it no law of its own: add them"
            )
    return names


def _usual_rows(parents: Mapping[str, tuple[str, ...]]) -> list[set[str]]:
    """Each variable with all its ancestors."""
    lines: dict[str, set[str]] = {}
    for name, own in parents.items():
        lines[name] = {name}.union(*(lines[parent] for parent in own))
    return list(lines.values())


def joint_test(
    sample: Any,
    model: Mapping[str, Any],
    *,
    max_order: int | Mapping[str, int] = 3,
    select: str | None = "aic",
    subvectors: Iterable[Iterable[str]] | None = None,
    calibration: str = "auto",
    draws: int = DRAWS,
    level: float = 0.95,
    rng: Seed = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> JointTest:
    """Test a chain of conditional distributions, as a whole and part by part.

    Parameters
    ----------
    sample
        Columns by name, as a dict or a data frame; or an (n, d) array in the model's order.
    model
        For each variable, its distribution; or a function that gives it, whose arguments are
        named after earlier variables; or a `Conditional`. It must not be fitted to this sample.
    max_order
        The highest order for all the variables, or for each by name.
    subvectors
        The rows of the table after the first. By default, each variable with its ancestors.
    select, calibration, draws, level
        As for `smooth_test`.
    """
    if (
        not isinstance(model, Mapping)
        or not model
        or not all(isinstance(key, str) for key in model)
    ):
        raise ValueError("model must be a dict from each variable's name to its distribution")
    names = tuple(model)
    given = max_order if isinstance(max_order, Mapping) else dict.fromkeys(names, max_order)
    orders = tuple(as_order(f"max_order of {name!r}", given.get(name)) for name in names)
    if len(names) > MAX_VARIABLES or (terms := math.prod(m + 1 for m in orders)) > MAX_TERMS:
        raise ValueError(
            f"the basis is too large: the limits are {MAX_VARIABLES} variables and {MAX_TERMS:,} "
            "terms, the product of max_order + 1. Lower the orders, or test the model in parts"
        )
    calibration, draws = (
        as_choice("calibration", calibration, CALIBRATIONS),
        as_count("draws", draws),
    )
    check_size("the table of simulated deviances", (draws, 2 ** len(names)))
    level, streams = as_probability("level", level), Streams.of(rng)
    chain = {name: _as_conditional(name, model[name], names[:i]) for i, name in enumerate(names)}
    parents = {name: tuple(one.parents) for name, one in chain.items()}
    listed = _usual_rows(parents) if subvectors is None else subvectors
    rows = dict.fromkeys([names, *(_closed(row, parents) for row in listed)])

    columns, generator = as_columns(sample, names), streams[0].generator()
    u = np.column_stack(
        [
            to_uniform(name, law(*(columns[parent] for parent in own)), columns[name], generator)
            for name, (law, own) in chain.items()
        ]
    )
    null = _Null(orders, len(u), penalty_of(select, len(u)), draws, streams[1], workers, progress)

    def job(pool: Pool) -> Floats:
        def task(span: slice) -> Floats:
            return TensorSums(orders).over(u[span][part] for part in null.parts(len(u[span]), pool))

        share = max(-(-len(u) // _SUMMING_TASKS), min(null.rows_per_task, terms + 4096))
        return np.sum(pool.map(task, spans(len(u), share)), axis=0)

    sums = run(job, workers)
    groups = involved_variables(sums.shape)
    selected = (sums**2 / len(u) > null.penalty) & (groups.reshape(sums.shape) > 0)
    deviances = deviance_by_variables(sums, groups, len(u), null.penalty)
    estimate = read_only(sums / len(u)), read_only(selected), deviances
    test = JointTest(names, parents, len(u), level, streams.seed, (), *estimate, null, calibration)
    return replace(test, table=tuple(map(test.subvector, rows)))
