"""Which pairs of variables depend on each other, with no model for either."""

import math
from dataclasses import dataclass
from itertools import combinations, compress
from typing import Any

import numpy as np

from ..common import Floats, Pool, Report, Seed, Streams, Table, monte_carlo, read_only, run
from ..common.validation import as_choice, as_probability, check_size
from .calibration import CALIBRATIONS, DRAWS, Reference, limit_is_safe
from .chain import as_columns
from .scores import as_order, discrete_scores

MAX_VARIABLES = 40
_FEW_VALUES = 10


@dataclass(frozen=True, eq=False, repr=False)
class DependenceGraph(Report):
    """Which pairs of variables depend on each other.

    A missing edge proves nothing, and an edge may come from a third variable.

    Attributes
    ----------
    variables : tuple of str
        The names of the d columns.
    edges : tuple of pairs of str
        The dependent pairs. With probability `level`, none of them is in truth independent.
    deviances : ndarray, shape (d, d)
        Each pair's test statistic, with NaN on the diagonal.
    pvalues : ndarray, shape (d, d)
        Their p-values, with Holm's adjustment for the number of pairs.
    level : float
        The probability that there is no false edge.
    draws : int
        The number of permutations, or zero if the chi-square limit served every pair.
    seed : int
        Passed as `rng`, it repeats the run.

    Examples
    --------
    >>> import numpy as np
    >>> from fastsb import gof
    >>> a, b = np.random.default_rng(0).normal(size=(2, 1000))
    >>> graph = gof.dependence_graph({"a": a, "sum": a + b}, rng=0)
    >>> graph.edges, bool(graph.pvalues[0, 1] < 1e-6)
    ((('a', 'sum'),), True)
    """

    variables: tuple[str, ...]
    edges: tuple[tuple[str, str], ...]
    deviances: Floats
    pvalues: Floats
    level: float
    draws: int
    seed: int

    def _parts(self) -> list[str | Table]:
        cells = [tuple(map(self.variables.index, edge)) for edge in self.edges]
        body = [
            [", ".join(edge), f"{self.deviances[cell]:.5g}", f"{self.pvalues[cell]:.2g}"]
            for edge, cell in zip(self.edges, cells, strict=True)
        ]
        pairs = math.comb(len(self.variables), 2)
        caption = f"{len(body)} of {pairs} pairs are dependent at level {self.level:g}"
        table = Table(body, ["pair", "deviance", "adjusted p-value"])
        return [caption, table] if body else [caption]


def _holm(pvalues: Floats) -> Floats:
    order, adjusted = np.argsort(pvalues), np.empty_like(pvalues)
    adjusted[order] = np.maximum.accumulate(pvalues[order] * np.arange(len(pvalues), 0, -1))
    return np.minimum(adjusted, 1.0)


def dependence_graph(
    sample: Any,
    *,
    max_order: int = 3,
    calibration: str = "auto",
    level: float = 0.95,
    rng: Seed = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> DependenceGraph:
    """Find the pairs of columns that depend on each other, with no model for any of them.

    Each pair is tested by the correlations between polynomials in its ranks, so a dependence need
    not be linear, or even monotone.

    Parameters
    ----------
    sample : dict, data frame, or array_like of shape (n, d)
        The columns, by name. Those of an array are called "x0", "x1" and so on.
    max_order : int
        The highest degree of the polynomials in each column.
    calibration : {"auto", "chi2", "simulation"}
        Where p-values come from. "auto" takes the chi-square limit if the sample is large enough
        for it, and otherwise simulates. A simulation permutes the columns.
    level : float
        The probability that no independent pair is joined.
    rng : int, Generator, SeedSequence or None
        The source of randomness. The result's `seed` repeats the run.
    workers : int or None
        The number of threads, or None for all the cores. It never changes the answer.
    progress : bool
        Whether to show a progress bar. None shows one on a terminal, once the work takes a second.

    Returns
    -------
    DependenceGraph
        The dependent pairs, and every pair's p-value.

    Raises
    ------
    ValueError
        For bad input, such as a constant column. The message names it.

    Examples
    --------
    A variable and its square are uncorrelated, but not independent:

    >>> import numpy as np
    >>> from fastsb import gof
    >>> a, b = np.random.default_rng(0).normal(size=(2, 1000))
    >>> gof.dependence_graph({"a": a, "b": b, "square": a**2}, rng=0).edges
    (('a', 'square'),)
    """
    columns, order = as_columns(sample), as_order("max_order", max_order)
    calibration = as_choice("calibration", calibration, CALIBRATIONS)
    level = as_probability("level", level)
    if not 2 <= len(columns) <= MAX_VARIABLES:
        raise ValueError(f"sample needs 2 to {MAX_VARIABLES} columns, but has {len(columns)}")
    names, streams, scores, few = tuple(columns), Streams.of(rng), [], []
    n, pairs = len(columns[names[0]]), list(combinations(range(len(names)), 2))
    check_size("the table of scores", (n, order * len(names)))
    for name, column in columns.items():
        _, index, counts = np.unique(column, return_inverse=True, return_counts=True)
        if len(counts) == 1:
            raise ValueError(f"the column {name!r} is constant, so it depends on nothing: drop it")
        scores.append(discrete_scores(counts / n, order)[index])
        few.append(len(counts) <= _FEW_VALUES)
    starts = np.cumsum([0] + [one.shape[1] for one in scores[:-1]])
    upper = np.triu_indices(len(names), 1)

    def deviances(blocks: list[Floats]) -> Floats:
        joined = np.hstack(blocks)
        squares = (joined.T @ joined) ** 2 / n
        return np.add.reduceat(np.add.reduceat(squares, starts, 0), starts, 1)[upper]

    moments = [np.mean(np.sum(one**2, axis=1) ** 2) for one in scores]
    dof = [scores[i].shape[1] * scores[j].shape[1] for i, j in pairs]
    limit = np.full(len(pairs), calibration == "chi2")
    if calibration == "auto":
        for k, (i, j) in enumerate(pairs):
            limit[k] = limit_is_safe(n, dof[k], moments[i] * moments[j], few[i] and few[j])
    # Holm's first threshold must be within reach of the draws.
    draws = 0 if all(limit) else max(DRAWS, math.ceil(2 * len(pairs) / (1 - level)))
    check_size("the table of permuted deviances", (draws, len(pairs)))

    def job(pool: Pool) -> tuple[Floats, Any]:
        def toys(generator: np.random.Generator, count: int) -> list[Floats]:
            pool.advance(count)
            shuffled = ([one[generator.permutation(n)] for one in scores] for _ in range(count))
            return list(map(deviances, shuffled))

        pool.begin("permuting", draws)
        if not draws:
            return deviances(scores), None
        return deviances(scores), monte_carlo.simulate(toys, draws, n * len(names), streams, pool)

    observed, permuted = run(job, workers, progress)
    references = (Reference(m, None if limit[k] else permuted[:, k]) for k, m in enumerate(dof))
    adjusted = _holm(np.array(list(map(Reference.pvalue, references, observed))))
    matrices = np.full((2, len(names), len(names)), np.nan)
    matrices[:, *upper] = matrices[:, *upper[::-1]] = observed, adjusted
    dependent = adjusted <= 1 - level
    edges = [(names[i], names[j]) for i, j in compress(pairs, dependent)]
    statistics, pvalues = read_only(matrices)
    return DependenceGraph(names, tuple(edges), statistics, pvalues, level, draws, streams.seed)
