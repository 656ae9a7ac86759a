"""The smooth test of several variables, by Rosenblatt's (1952) transform and a tensor basis."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..common import Floats, Pool, Report, Seed, Streams, Table, read_only, run, spans
from ..common.validation import as_choice, as_count, as_probability, check_size
from .calibration import CALIBRATIONS, DRAWS, format_pvalue, penalty_of
from .chain import as_columns, as_conditional, closed, known, usual_rows
from .joint_null import Null
from .laws import to_uniform
from .scores import as_order, as_unit_points, legendre_scores
from .tensors import TensorSums, deviance_by_variables, groups_within, involved_variables

MAX_VARIABLES = 12
MAX_TERMS = 2**20
# The sample is summed in fixed blocks, since the order of a sum decides its last digits.
_MOST_BLOCKS, _LEAST_POINTS_PER_BLOCK = 16, 1024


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
    variables : tuple of str
        The names, in the model's order.
    parents : dict of str to tuple of str
        What each variable's law is conditional on.
    size : int
        The number of points.
    level : float
        That of `bands`, and of the verdicts in the printed table.
    seed : int
        Passed as `rng`, it repeats the run.
    table : tuple of Subvector
        Rows with `variables`, `dof`, `deviance`, `pvalue` and `calibration`. The first is the whole
        model. The p-values allow for the selection of terms, but not for the number of rows.
    theta : ndarray
        The coefficients, with one axis for each variable, whose index is the order from 0.
    selected : ndarray of bool
        Which of them are kept.

    Examples
    --------
    The second variable is wider than its model, so there are too many points in its tails:

    >>> import numpy as np
    >>> from scipy import stats
    >>> from fastsb import gof
    >>> a, b = np.random.default_rng(0).normal(size=(2, 500))
    >>> model = {"a": stats.norm(), "b": stats.norm(0, 0.7)}
    >>> test = gof.joint_test({"a": a, "b": b}, model, draws=199, rng=0)
    >>> test.subvector(["b"]).pvalue < 0.01
    True
    >>> bool(test.density({"b": 0.99}) > test.bands({"b": 0.99})[1])
    True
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

    @property
    def deviance(self) -> float:
        """The test statistic of the whole model."""
        return self.table[0].deviance

    @property
    def pvalue(self) -> float:
        """The p-value of the whole model."""
        return self.table[0].pvalue

    def subvector(self, variables: Iterable[str]) -> Subvector:
        """Test the joint law of some of the variables.

        Parameters
        ----------
        variables : iterable of str
            Their names, which must include all that they are conditional on.

        Returns
        -------
        Subvector
            A row like those of `table`.
        """
        names = closed(variables, self.parents)
        reference = self._null.reference(axes := self._axes(names))
        deviance = float(self._deviances[groups_within(axes, len(self.variables))].sum())
        return Subvector(names, reference.dof, deviance, reference.pvalue(deviance), reference.name)

    def density(self, u: Mapping[str, ArrayLike]) -> Floats:
        """The estimated ratio of the true density of some variables to the model's.

        Parameters
        ----------
        u : dict of str to array_like
            For each variable of interest, values of its conditional cdf, from 0 to 1. The arrays
            are broadcast against each other, and the other variables are averaged over.

        Returns
        -------
        ndarray
            The ratio, which is 1 where the model is right.
        """
        return 1 + self._contract(np.where(self.selected, self.theta, 0.0), u, 1)

    def bands(self, u: Mapping[str, ArrayLike]) -> tuple[Floats, Floats]:
        """Limits within which a true model's whole `density` stays, with probability `level`.

        Parameters
        ----------
        u : dict of str to array_like
            For each variable of interest, values of its conditional cdf, from 0 to 1. The arrays
            are broadcast against each other, and the other variables are averaged over.

        Returns
        -------
        low, high : ndarray
            The limits. They lie about 1, and are not confidence limits on the true ratio.
        """
        errors = np.sqrt(self._contract(self.selected / self.size, u, 2))
        constant = self._null.reference(self._axes(u)).radius(self.level)
        return 1 - constant * errors, 1 + constant * errors

    def _contract(self, tensor: Floats, u: Mapping[str, ArrayLike], power: int) -> Floats:
        names = known(u, self.parents)
        points = np.broadcast_arrays(*(as_unit_points(f"u[{name!r}]", u[name]) for name in names))
        tensor = tensor[tuple(slice(None) if name in names else 0 for name in self.variables)]
        operands: list[Any] = [tensor, list(range(len(names)))]
        for axis, values in enumerate(points):
            operands += [legendre_scores(values, tensor.shape[axis] - 1) ** power, [..., axis]]
        return np.einsum(*operands, [...], optimize=True)

    def _axes(self, variables: Iterable[str]) -> list[int]:
        return [self.variables.index(name) for name in known(variables, self.parents)]

    def _parts(self) -> list[str | Table]:
        body = [
            [
                ", ".join(row.variables),
                str(row.dof),
                f"{row.deviance:.6g}",
                format_pvalue(row.pvalue, 0 if row.calibration == "chi2" else self._null.draws),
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
    """Test a model of several variables, as a whole and part by part (Algeri, 2021).

    The model is a chain of conditional distributions. If it is true, the values of their cdfs are
    independent and uniform. The test looks for any product of polynomials in them whose mean is not
    zero.

    Parameters
    ----------
    sample : dict, data frame, or array_like of shape (n, d)
        The columns by name, or in the model's order.
    model : dict
        For each variable's name, its distribution; or a function that gives it, whose arguments are
        named after earlier variables; or a `Conditional`. It must not be fitted to this sample.
    max_order : int, or dict of str to int
        The highest degree of the polynomials, for all the variables or for each by name.
    select : {"aic", "bic"} or None
        Which terms count. "aic" keeps those with `n theta^2 > 2`, "bic" those above `log(n)`, and
        None keeps all. The p-value allows for this choice.
    subvectors : iterable of lists of str, or None
        The sets of variables that get a row of the table, after the whole model. None takes each
        variable with all that it depends on.
    calibration : {"auto", "chi2", "simulation"}
        Where p-values come from. "auto" takes the chi-square limit if the sample is large enough
        for it, and otherwise simulates.
    draws : int
        The number of simulated samples. A simulated p-value is at least `1 / (draws + 1)`.
    level : float
        That of the bands, and of the verdicts in the printed table.
    rng : int, Generator, SeedSequence or None
        The source of randomness. The result's `seed` repeats the run.
    workers : int or None
        The number of threads, or None for all the cores. It never changes the answer.
    progress : bool or None
        Whether to show a progress bar. None shows one for long runs in a terminal.

    Returns
    -------
    JointTest
        The table of p-values, and the estimate of where the model fails.

    Raises
    ------
    ValueError
        For bad input, or a point that the model cannot give. The message names it.

    Examples
    --------
    The model of `a` is right, but that of `b` misses half of its slope:

    >>> import numpy as np
    >>> from scipy import stats
    >>> from fastsb import gof
    >>> a, b = np.random.default_rng(0).normal(size=(2, 500))
    >>> model = {"a": stats.norm(), "b": lambda a: stats.norm(0.5 * a)}
    >>> test = gof.joint_test({"a": a, "b": a + b}, model, draws=199, rng=0)
    >>> [(row.variables, row.pvalue < 0.01) for row in test.table]
    [(('a', 'b'), True), (('a',), False)]
    """
    named = isinstance(model, Mapping) and all(isinstance(key, str) for key in model)
    if not named or not model:
        raise ValueError("model must be a dict from each variable's name to its distribution")
    names = tuple(model)
    orders = _as_orders(max_order, names)
    calibration = as_choice("calibration", calibration, CALIBRATIONS)
    draws = as_count("draws", draws)
    check_size("the table of simulated deviances", (draws, 2 ** len(names)))
    level, streams = as_probability("level", level), Streams.of(rng)
    chain = {name: as_conditional(name, model[name], names[:i]) for i, name in enumerate(names)}
    parents = {name: tuple(one.parents) for name, one in chain.items()}
    listed = usual_rows(parents) if subvectors is None else subvectors
    rows = dict.fromkeys([names, *(closed(row, parents) for row in listed)])

    columns, generator = as_columns(sample, names), streams["jumps"].generator()
    laws = {name: law(*map(columns.get, own)) for name, (law, own) in chain.items()}
    u = np.column_stack([to_uniform(name, laws[name], columns[name], generator) for name in names])
    n, penalty = len(u), penalty_of(select, len(u))
    null = Null(orders, n, penalty, calibration, draws, streams["toys"], workers, progress)
    sums = run(lambda pool: _tensor_sums(u, orders, pool), workers)
    groups = involved_variables(sums.shape)
    selected = read_only((sums**2 / n > penalty) & (groups.reshape(sums.shape) > 0))
    theta, deviances = read_only(sums / n), deviance_by_variables(sums, groups, n, penalty)
    test = JointTest(names, parents, n, level, streams.seed, (), theta, selected, deviances, null)
    return replace(test, table=tuple(map(test.subvector, rows)))


def _as_orders(max_order: int | Mapping[str, int], names: tuple[str, ...]) -> tuple[int, ...]:
    given = max_order if isinstance(max_order, Mapping) else dict.fromkeys(names, max_order)
    orders = tuple(as_order(f"max_order of {name!r}", given.get(name)) for name in names)
    if len(names) > MAX_VARIABLES or math.prod(m + 1 for m in orders) > MAX_TERMS:
        raise ValueError(
            f"the basis is too large: the limits are {MAX_VARIABLES} variables and {MAX_TERMS:,} "
            "terms, the product of max_order + 1. Lower the orders, or test the model in parts"
        )
    return orders


def _tensor_sums(u: Floats, orders: tuple[int, ...], pool: Pool) -> Floats:
    def sum_of(block: slice) -> Floats:
        return TensorSums(orders).over(len(u[block]), lambda part: u[block][part], pool)

    size = max(math.ceil(len(u) / _MOST_BLOCKS), _LEAST_POINTS_PER_BLOCK)
    return np.sum(pool.map(sum_of, spans(len(u), size)), axis=0)
