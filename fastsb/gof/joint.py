"""The smooth test of several variables, by Rosenblatt's (1952) transform and a tensor basis."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..common.arrays import Floats, read_only
from ..common.parallel import Pool, run, spans
from ..common.reporting import Report, Table
from ..common.streams import Seed, Streams
from ..common.validation import as_choice, as_count, as_probability, check_size
from .calibration import CALIBRATIONS, DRAWS, Reference, format_pvalue, limit_is_safe, penalty_of
from .chain import as_columns, as_conditional, closed, known, usual_rows
from .joint_null import Null, simulate_null
from .laws import to_uniform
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
_SUMMING_TASKS = 16


class Subvector(NamedTuple):
    """The test of some variables' own joint law."""

    variables: tuple[str, ...]
    dof: int
    deviance: float
    pvalue: float
    calibration: str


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
    _null: Null = field(repr=False)
    _calibration: str = field(repr=False)

    @property
    def deviance(self) -> float:
        return self.table[0].deviance

    @property
    def pvalue(self) -> float:
        return self.table[0].pvalue

    def subvector(self, variables: Iterable[str]) -> Subvector:
        """The test of some variables, which must include all that they are conditional on."""
        names = closed(variables, self.parents)
        within, reference = self._reference(names)
        deviance = float(self._deviances[within].sum())
        return Subvector(names, reference.dof, deviance, reference.pvalue(deviance), reference.name)

    def density(self, u: Mapping[str, ArrayLike]) -> Floats:
        """The comparison density of some variables, at given values of their conditional cdfs."""
        return 1 + self._contract(self.theta * self.selected, u, 1)

    def bands(self, u: Mapping[str, ArrayLike]) -> tuple[Floats, Floats]:
        """Limits within which a true model's whole `density` stays, with probability `level`."""
        reach = np.sqrt(self._contract(self.selected / self.size, u, 2))
        reach = reach * self._reference(known(u, self.parents))[1].radius(self.level)
        return 1 - reach, 1 + reach

    def _contract(self, tensor: Floats, u: Mapping[str, ArrayLike], power: int) -> Floats:
        names = known(u, self.parents)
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
        return within, Reference(dof, simulate_null(self._null)[:, within].sum(axis=1))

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
    calibration = as_choice("calibration", calibration, CALIBRATIONS)
    draws = as_count("draws", draws)
    check_size("the table of simulated deviances", (draws, 2 ** len(names)))
    level, streams = as_probability("level", level), Streams.of(rng)
    chain = {name: as_conditional(name, model[name], names[:i]) for i, name in enumerate(names)}
    parents = {name: tuple(one.parents) for name, one in chain.items()}
    listed = usual_rows(parents) if subvectors is None else subvectors
    rows = dict.fromkeys([names, *(closed(row, parents) for row in listed)])

    columns, generator = as_columns(sample, names), streams[0].generator()
    u = np.column_stack(
        [
            to_uniform(name, law(*(columns[parent] for parent in own)), columns[name], generator)
            for name, (law, own) in chain.items()
        ]
    )
    null = Null(orders, len(u), penalty_of(select, len(u)), draws, streams[1], workers, progress)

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
