"""What `unfold` and `closure` return."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ..common import Floats, Table
from ..common.reporting import format_ends
from ..common.storage import Result
from ..gof import Check
from ..inference import IntervalResult
from ..inference.results import KINDS, levels_in_words
from ..problem import Problem
from ..studies import Study
from ..studies.results import clopper_pearson

# How a `Source` is treated.
EXACT, APPROXIMATE, LEFT_OUT = "exact", "approximate", "left out"


def name_of_range(low: float, high: float) -> str:
    return f"[{low:.9g}, {high:.9g})"


class Source(NamedTuple):
    """One source of uncertainty of an unfolding, and how the intervals allow for it.

    Attributes
    ----------
    name : str
        What is uncertain, such as the data or a background.
    treatment : {"exact", "approximate", "left out"}
        Whether the model holds it as it is, holds an approximation to it, or ignores it.
    detail : str
        How it is modelled, or why it is left out.

    Examples
    --------
    >>> import fastsb
    >>> response = [[800, 100], [200, 400]]
    >>> result = fastsb.hep.unfold([900, 350], response, truth_axis=1, method="osb")
    >>> result.sources[0]
    Source(name='data', treatment='exact', detail='Poisson counts')
    """

    name: str
    treatment: str
    detail: str


@dataclass(frozen=True, eq=False, repr=False)
class Unfolding(Result):
    """Intervals for the contents of wide true bins, as `unfold` returns them.

    Printing it shows the intervals, the check of the model, and the sources of uncertainty. The
    shapes below are for k wide bins on one axis; with several true axes, (k,) becomes (k, l, ...).
    With several levels, `low`, `high` and `status` gain a first axis.

    Attributes
    ----------
    low, high : ndarray, shape (k,)
        The ends of each wide bin's interval.
    status : ndarray, shape (k,)
        The `Status` of each interval.
    edges : ndarray, shape (k + 1,), or tuple of ndarray
        The wide edges, or a tuple with those of each axis.
    labels : tuple of str
        The name of each true axis, which is empty if the histograms give none.
    level : float or ndarray
        The confidence level, or several.
    simultaneous : bool
        Whether the level holds for all intervals at once, or for each alone.
    method : str
        The name of the method.
    noise : {"poisson", "gaussian"}
        The noise that the data were taken to have.
    s2 : float
        The deviance, or the chi-square, of the best fit.
    seed : int
        The seed which, passed as `rng`, gives this result again.
    simulation : ndarray, shape (k,)
        The simulation's truth in the wide bins, scaled to the data.
    empty_bins : ndarray of int, shape (m,) or (m, axes)
        The indices of the fine true bins from which no simulated event was measured. The data say
        nothing about them.
    sources : tuple of Source
        How each uncertainty was treated.
    notes : tuple of str
        How files were read, and what became of underflow, overflow and fakes.
    check : Check or None
        The `gof.check` of the model against the data. It is None for the expected data of
        `closure`.
    intervals : IntervalResult
        The same intervals with their evidence, in the order of `low.ravel()`.
    problem : Problem
        The problem that was solved. Its p unknowns are the true bins with the first axis fastest,
        as in an unrolled response, then any flow bins, and then any nuisance parameters.
    y : ndarray, shape (n,)
        The data of that problem.
    H : ndarray, shape (k, p)
        Its functionals, in the order of `low.ravel()`. `save` keeps `problem`, `y` and `H`, which
        the plain JSON leaves out.

    Examples
    --------
    >>> import fastsb
    >>> result = fastsb.hep.unfold(
    ...     [900, 350], [[800, 100], [200, 400]], truth_axis=1, method="osb", response_error=False
    ... )
    >>> result.low.round(), result.high.round()
    (array([1006.,  115.]), array([1164.,  221.]))
    >>> result.edges, result.noise
    (array([0., 1., 2.]), 'poisson')
    """

    low: Floats
    high: Floats
    status: Any
    edges: Any
    labels: tuple[str, ...]
    level: Any
    simultaneous: bool
    method: str
    noise: str
    s2: float
    seed: int
    simulation: Floats
    empty_bins: Any
    sources: tuple[Source, ...]
    notes: tuple[str, ...]
    check: Check | None
    intervals: IntervalResult
    problem: Problem = field(repr=False)
    y: Floats = field(repr=False)
    H: Floats = field(repr=False)

    _separator = "\n\n"

    @property
    def kind(self) -> str:
        together = "simultaneous" if self.simultaneous else "one at a time"
        limit = KINDS[self.intervals.alternative]
        return f"{together},{limit}s" if limit else together

    @property
    def axis_edges(self) -> tuple[Floats, ...]:
        """`edges` as a tuple, however many axes there are."""
        return self.edges if isinstance(self.edges, tuple) else (self.edges,)

    @property
    def axis_names(self) -> list[str]:
        default = ["true bin"] if len(self.labels) == 1 else [f"axis {i}" for i in range(6)]
        return [label or name for label, name in zip(self.labels, default, strict=False)]

    def by_level(self) -> list["Unfolding"]:
        """Take the result of several levels apart.

        Returns
        -------
        list of Unfolding
            One for each level, in their order.
        """
        if not np.ndim(self.level):
            return [self]
        parts = zip(
            self.low,
            self.high,
            self.status,
            self.level.tolist(),
            self.intervals.by_level(),
            strict=True,
        )
        return [
            replace(self, low=low, high=high, status=status, level=level, intervals=intervals)
            for low, high, status, level, intervals in parts
        ]

    def cells(self) -> Iterator[tuple[tuple[int, ...], list[tuple[float, float]]]]:
        """Go through the wide bins, in the order of `low.ravel()`.

        Yields
        ------
        index : tuple of int
            The bin's place in `low` and `high`, at one level.
        ranges : list of (float, float)
            Its lower and upper edge on each axis.
        """
        for index in np.ndindex(self.simulation.shape):
            pairs = zip(self.axis_edges, index, strict=True)
            yield index, [(float(edges[i]), float(edges[i + 1])) for edges, i in pairs]

    @property
    def caption(self) -> str:
        caption = f"{self.method} at {levels_in_words(self.level)}, {self.kind}"
        caption += f"; {self.noise.capitalize()} noise, s2 = {round(self.s2, 6):.4g}"
        return caption + (f", seed {self.seed}" if self.intervals.draws else "")

    def table(self, **columns: Any) -> Table:
        """Lay the intervals out as a table, with their ends rounded outward.

        Parameters
        ----------
        **columns : ndarray of str, in the shape of `low`
            Further columns, by their headers.

        Returns
        -------
        Table
            The `headers`, and a `body` with a row of text for each bin. `render()` joins them.
        """
        levels = ["level"] if np.ndim(self.level) else []
        body = [
            [f"{one.level:.10g}" for _ in levels]
            + [name_of_range(*pair) for pair in ranges]
            + [*format_ends(one.low[i], one.high[i]), str(one.status[i])]
            + [column[i] for column in columns.values()]
            for one in self.by_level()
            for i, ranges in self.cells()
        ]
        return Table(body, [*levels, *self.axis_names, "low", "high", "status", *columns])

    def _records(self) -> list[dict[str, Any]]:
        names = self.axis_names
        if len(set(names)) < len(names):
            names = [f"{name} {i}" for i, name in enumerate(names)]
        edges = [f"{name} {side}" for name in names for side in ("from", "to")]
        return [
            dict(zip(edges, np.ravel(ranges), strict=True))
            | {"low": one.low[i], "high": one.high[i], "status": str(one.status[i])}
            | {"simulation": one.simulation[i], "level": one.level, "kind": one.kind}
            | {"method": one.method}
            for one in self.by_level()
            for i, ranges in self.cells()
        ]

    def _remarks(self) -> list[str | Table]:
        sources = Table([list(one) for one in self.sources], ["source", "treatment", "detail"])
        return [*([self.check.verdict] if self.check else []), sources, *self.notes]

    def _parts(self) -> list[str | Table]:
        return [self.caption, self.table(), *self._remarks()]


@dataclass(frozen=True, eq=False, repr=False)
class Closure(Result):
    """How an unfolding fares on data that come from its own simulation, as `closure` returns it.

    The shapes below are for k wide bins on one axis; with several, (k,) becomes (k, l, ...).

    Attributes
    ----------
    asimov : Unfolding
        The unfolding of the expected data, which have no noise.
    truth : ndarray, shape (k,)
        The true contents of the wide bins.
    coverage : ndarray, shape (k,)
        The share of the toys, or simulated experiments, whose interval held each bin's truth. It is
        NaN without toys.
    coverage_ci : ndarray, shape (k, 2)
        The 95% limits of those shares.
    joint_coverage : float
        The share of the toys in which all the intervals held their truths.
    study : Study or None
        The study of the toys, with the bins in the order of `truth.ravel()`; None without toys.

    Examples
    --------
    >>> import fastsb
    >>> test = fastsb.hep.closure([[800, 100], [200, 400]], truth_axis=1, method="osb", trials=0)
    >>> test.truth
    array([1000.,  500.])
    >>> (test.asimov.low < test.truth) & (test.truth < test.asimov.high)
    array([ True,  True])
    """

    asimov: Unfolding
    truth: Floats
    coverage: Floats
    coverage_ci: Floats
    joint_coverage: float
    study: Study | None

    _separator = "\n\n"

    @classmethod
    def _of(cls, asimov: Unfolding, truth: Floats, study: Study | None) -> "Closure":
        """From the truth and the study of the bins in one row."""
        shape = asimov.low.shape
        truth = truth.reshape(shape)
        if study is None:
            coverage, limits = np.full(shape, np.nan), np.full((*shape, 2), np.nan)
            return cls(asimov, truth, coverage, limits, np.nan, None)
        covered = study[asimov.method].covered
        hits = covered.sum(axis=0).reshape(shape)
        limits, joint = clopper_pearson(hits, study.trials), float(covered.all(axis=1).mean())
        return cls(asimov, truth, hits / study.trials, limits, joint, study)

    def _records(self) -> list[dict[str, Any]]:
        rows = zip(self.asimov._records(), self.truth.flat, self.coverage.flat, strict=True)
        return [row | {"truth": truth, "coverage": share} for row, truth, share in rows]

    def _parts(self) -> list[str | Table]:
        columns = {"truth": np.char.mod("%.6g", self.truth)}
        toys: list[str | Table] = []
        if self.study is not None:
            short = self.coverage_ci[..., 1] < self.asimov.intervals.level
            shares = np.char.mod("%.3f", self.coverage)
            columns["coverage"] = np.char.add(shares, np.where(short, " *", ""))
            toys = [f"{self.study.trials:,} toys; all bins at once: {self.joint_coverage:.3f}"]
            if short.any():
                toys.append("* The upper 95% limit is below the level.")
            if errors := self.study[self.asimov.method].errors:
                first = min(errors.values())
                toys.append(f"{len(errors)} toys failed, and count as misses: {first}")
        asimov = self.asimov
        caption = f"Asimov data: {asimov.caption}"
        return [caption, asimov.table(**columns), *toys, *asimov._remarks()]
