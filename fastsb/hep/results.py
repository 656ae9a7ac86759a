"""What `unfold` and `closure` return."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..common.arrays import Floats
from ..common.reporting import Report, Table, format_ends
from ..gof import Check
from ..inference.results import IntervalResult
from ..problem import Problem
from ..studies import Study
from ..studies.results import clopper_pearson


def name_of_range(low: float, high: float) -> str:
    return f"[{low:.9g}, {high:.9g})"


class Source(NamedTuple):
    """One source of uncertainty. Its treatment is "exact", "approximate" or "left out"."""

    name: str
    treatment: str
    detail: str


@dataclass(frozen=True, eq=False, repr=False)
class Unfolding(Report):
    """Intervals for the contents of wide true bins.

    Attributes
    ----------
    low, high, status
        One entry for each wide bin, with an axis for each of the truth's.
    edges, labels
        The wide edges, or a tuple with those of each axis; and the name of each axis.
    level, simultaneous
        The coverage, and whether it is that of all intervals at once or of each alone.
    noise
        "poisson" or "gaussian".
    s2
        The deviance, or the chi-square, of the best fit.
    simulation
        The simulation's truth in the wide bins, scaled to the data.
    empty_bins
        The indices of the fine true bins that have a zero column, the last axis fastest.
    sources, notes
        How each uncertainty was treated; how files were read, and what became of flow bins and
        fakes.
    check
        The `gof.Check` of the model against the data. None for expected data.
    intervals
        The `IntervalResult`, with its evidence, for the wide bins in the order of `low.ravel()`.
    problem, y, H
        What `interval` was given. They are not part of the JSON. The rows of H are in the order
        of `low.ravel()`. The unknowns are the true bins with the first axis fastest, as in an
        unrolled response, then any flow bins, and then any nuisance parameters.
    """

    low: Floats
    high: Floats
    status: Any
    edges: Any
    labels: tuple[str, ...]
    level: float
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
        return "simultaneous" if self.simultaneous else "one at a time"

    @property
    def axis_edges(self) -> tuple[Floats, ...]:
        """`edges` as a tuple, however many axes there are."""
        return self.edges if isinstance(self.edges, tuple) else (self.edges,)

    @property
    def axis_names(self) -> list[str]:
        default = ["true bin"] if len(self.labels) == 1 else [f"axis {i}" for i in range(6)]
        return [label or name for label, name in zip(self.labels, default, strict=False)]

    def cells(self) -> Iterator[tuple[tuple[int, ...], list[tuple[float, float]]]]:
        """Each wide bin's index, and its range on each axis."""
        for index in np.ndindex(self.low.shape):
            pairs = zip(self.axis_edges, index, strict=True)
            yield index, [(float(edges[i]), float(edges[i + 1])) for edges, i in pairs]

    @property
    def caption(self) -> str:
        caption = f"{self.method} at level {self.level:.10g}, {self.kind}"
        caption += f"; {self.noise.capitalize()} noise, s2 = {round(self.s2, 6):.4g}"
        return caption + (f", seed {self.seed}" if self.intervals.draws else "")

    def table(self, **columns: Any) -> Table:
        """The intervals, with further columns of text in the shape of `low`."""
        body = [
            [name_of_range(*pair) for pair in ranges]
            + [*format_ends(self.low[i], self.high[i]), str(self.status[i])]
            + [column[i] for column in columns.values()]
            for i, ranges in self.cells()
        ]
        return Table(body, [*self.axis_names, "low", "high", "status", *columns])

    def _remarks(self) -> list[str | Table]:
        sources = Table([list(one) for one in self.sources], ["source", "treatment", "detail"])
        return [*([self.check.verdict] if self.check else []), sources, *self.notes]

    def _parts(self) -> list[str | Table]:
        return [self.caption, self.table(), *self._remarks()]


@dataclass(frozen=True, eq=False, repr=False)
class Closure(Report):
    """A closure test.

    Attributes
    ----------
    asimov
        The `Unfolding` of the expected data.
    truth
        The true contents of the wide bins.
    coverage, coverage_ci
        The share of toys whose interval held each, and its 95% limits. NaN without toys.
    joint_coverage
        The share in which all did.
    study
        The `Study` of the toys, in the order of `truth.ravel()`; or None.
    """

    asimov: Unfolding
    truth: Floats
    coverage: Floats
    coverage_ci: Floats
    joint_coverage: float
    study: Study | None

    _separator = "\n\n"

    @classmethod
    def of(cls, asimov: Unfolding, truth: Floats, study: Study | None) -> "Closure":
        """From the truth and the study of the bins in one row."""
        shape = asimov.low.shape
        truth = truth.reshape(shape)
        if study is None:
            return cls(
                asimov, truth, np.full(shape, np.nan), np.full((*shape, 2), np.nan), np.nan, None
            )
        covered = study[asimov.method].covered
        hits = covered.sum(axis=0).reshape(shape)
        limits, joint = clopper_pearson(hits, study.trials), float(covered.all(axis=1).mean())
        return cls(asimov, truth, hits / study.trials, limits, joint, study)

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
                toys.append(
                    f"{len(errors)} toys failed, and count as misses: {min(errors.values())}"
                )
        asimov = self.asimov
        return [
            f"Asimov data: {asimov.caption}",
            asimov.table(**columns),
            *toys,
            *asimov._remarks(),
        ]
