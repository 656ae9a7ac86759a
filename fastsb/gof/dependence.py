"""Which pairs of variables depend on each other, with no model for either."""

import math
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from ..common import monte_carlo
from ..common.arrays import Floats, read_only
from ..common.parallel import Pool, run
from ..common.reporting import Report, Table
from ..common.streams import Seed, Streams
from ..common.validation import as_choice, as_probability, check_size
from .calibration import CALIBRATIONS, DRAWS, Reference, limit_is_safe
from .chain import as_columns
from .scores import as_order, discrete_scores

MAX_VARIABLES = 40
_FEW_VALUES = 10


@dataclass(frozen=True, eq=False, repr=False)
class DependenceGraph(Report):
    """Pairwise dependence. A missing edge proves nothing, and an edge may be indirect.

    Attributes
    ----------
    edges
        The dependent pairs of names. With probability `level`, none of them is independent.
    deviances, pvalues
        (d, d) for each pair, with NaN on the diagonal. The p-values have Holm's adjustment.
    draws
        The number of permutations, or zero if the chi-square limit served every pair.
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
) -> DependenceGraph:
    """Join the pairs of columns whose scores are correlated, at any orders up to `max_order`.

    `sample` holds columns by name, or is an (n, d) array. A simulation permutes the columns.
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
    limit = [
        calibration == "chi2"
        or (
            calibration == "auto"
            and limit_is_safe(n, m, moments[i] * moments[j], few[i] and few[j])
        )
        for m, (i, j) in zip(dof, pairs, strict=True)
    ]
    # Holm's first threshold must be within reach of the draws.
    draws = 0 if all(limit) else max(DRAWS, math.ceil(2 * len(pairs) / (1 - level)))
    check_size("the table of permuted deviances", (draws, len(pairs)))

    def toys(generator: np.random.Generator, count: int) -> list[Floats]:
        return [deviances([one[generator.permutation(n)] for one in scores]) for _ in range(count)]

    def job(pool: Pool) -> tuple[Floats, Any]:
        if not draws:
            return deviances(scores), None
        return deviances(scores), monte_carlo.simulate(toys, draws, n * len(names), streams, pool)

    observed, permuted = run(job, workers)
    references = (Reference(m, None if limit[k] else permuted[:, k]) for k, m in enumerate(dof))
    adjusted = _holm(np.array(list(map(Reference.pvalue, references, observed))))
    matrices = np.full((2, len(names), len(names)), np.nan)
    matrices[:, *upper] = matrices[:, *upper[::-1]] = observed, adjusted
    edges = [
        (names[i], names[j]) for (i, j), p in zip(pairs, adjusted, strict=True) if p <= 1 - level
    ]
    statistics, pvalues = read_only(matrices)
    return DependenceGraph(names, tuple(edges), statistics, pvalues, level, draws, streams.seed)
