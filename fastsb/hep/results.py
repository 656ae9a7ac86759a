"""What `unfold` returns."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise, product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from ..common import Floats, Seed, Table, read_only
from ..common.reporting import format_ends, format_inside
from ..common.storage import Result
from ..gof import Check
from ..inference import HypothesisTest, IntervalResult, hypothesis_test
from ..inference.results import KINDS, levels_in_words, stated
from ..methods import METHODS, Method
from ..problem import Problem, Ratio
from .answers import Request, answer
from .assumptions import axis_names
from .breakdown import Breakdown, Groups, parts_of
from .fine_model import FineModel
from .observable import Observable
from .predictions import as_prediction, summing_to_one
from .sources import Source

ESTIMATE = (
    "An estimate is the middle of the range in which the llr is at most 1. Only the intervals have "
    "a confidence level."
)


def name_of_range(low: float, high: float, digits: int = 9) -> str:
    """With so many digits, or all that tell the edges apart."""
    digits = digits if f"{low:.{digits}g}" != f"{high:.{digits}g}" else 15
    return f"[{low:.{digits}g}, {high:.{digits}g})"


@dataclass(frozen=True, eq=False, repr=False)
class Unfolding(Result):
    """Intervals for wide true bins, as `unfold` returns them.

    Printing it shows the intervals, the check of the model, and the sources of uncertainty. The
    shapes below are for k wide bins on one axis; with several true axes, (k,) becomes (k, l, ...).
    With several levels, `low`, `high` and `status` gain a first axis.

    Attributes
    ----------
    low, high : ndarray, shape (k,)
        The ends of each wide bin's interval.
    status : ndarray, shape (k,)
        The `Status` of each interval.
    estimate : ndarray, shape (k,)
        A central value: the middle of the range in which the llr is at most 1, moved into the
        narrowest interval if it lies outside. It is NaN if that range is unbounded.
    unit : str
        That of the intervals, the estimate and the simulation, such as "events" or "fb/GeV".
    observable : named tuple
        What those are: `normalise`, `per_width` and `luminosity` as asked for, and a `name`.
    assumptions : tuple of str
        What the intervals assume of the true spectrum, in words.
    pulls : dict from str to float
        The best fit's value of each background's and each shift's parameter and of the luminosity,
        in standard deviations from the nominal one.
    errors : dict from str to ndarray, shape (k,)
        How far one standard deviation of each source moves the ends. `breakdown` sums them up.
    edges : ndarray, shape (k + 1,), or tuple of ndarray
        The wide edges, or a tuple with those of each axis.
    labels : tuple of str
        The name of each true axis, which is empty if the histograms give none.
    categories : tuple of tuple of str
        For each true axis of categories, the names of its wide bins.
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
    H : ndarray, shape (k, p), or Ratio
        Its functionals, in the result's units and the order of `low.ravel()`.
    model : object
        What the problem's unknowns and its noise stand for. `save` keeps it with `problem`, `y`
        and `H`, which the plain JSON leaves out.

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
    H: Any = field(repr=False)
    # Files of earlier formats lack these.
    estimate: Any = None
    unit: str = ""
    observable: Observable = Observable()  # noqa: RUF009
    categories: tuple[tuple[str, ...], ...] = ()
    assumptions: tuple[str, ...] = ()
    pulls: dict[str, float] = field(default_factory=dict)
    errors: dict[str, Floats] = field(default_factory=dict)
    model: FineModel | None = field(repr=False, default=None)

    _separator = "\n\n"

    def __post_init__(self) -> None:
        if self.estimate is None:
            vars(self)["estimate"] = read_only(np.full(self.simulation.shape, np.nan))
            vars(self)["categories"] = ((),) * len(self.labels)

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
        return axis_names(self.labels)

    @property
    def bin_names(self) -> tuple[str, ...]:
        """A short name for each wide bin, in the order of `low.ravel()`."""
        return tuple(" x ".join(names) for names in product(*self._names_on_axes(5)))

    def _names_on_axes(self, digits: int) -> list[list[str]]:
        return [
            list(own) or [name_of_range(low, high, digits) for low, high in pairwise(edges)]
            for own, edges in zip(self.categories, self.axis_edges, strict=True)
        ]

    @property
    def quantity(self) -> str:
        """What the numbers are, with their unit."""
        return f"{self.observable.name} [{self.unit}]" if self.unit else self.observable.name

    def test(
        self,
        prediction: Any,
        *,
        method: str | Method = "adaosb",
        rng: Seed = None,
        workers: int | None = None,
        progress: bool | None = None,
    ) -> HypothesisTest:
        """Test a prediction of all the wide bins at once, with every correlation.

        Parameters
        ----------
        prediction : array_like, shape (k,), or histogram
            A value for each wide bin, in the result's own units. It is taken as exact. Fractions
            that make up the whole must sum to one within 1%, and are scaled to do so exactly.
        method : str or method object
            As for `fastsb.hypothesis_test`.
        rng : int, Generator or SeedSequence
            The source of the random numbers. None stands for the result's seed.
        workers : int
            The number of threads. None stands for all cores.
        progress : bool
            Whether to show a progress bar.

        Returns
        -------
        HypothesisTest
            Its p-value is zero for a prediction that the assumptions rule out.
        """
        if self.problem is None:
            raise ValueError("plain JSON does not hold the likelihood: write the result by `save`")
        values = as_prediction("prediction", prediction, self.axis_edges, self.unit).ravel()
        if isinstance(self.H, Ratio):
            values = summing_to_one(values, self.H)
        options: dict[str, Any] = {"method": method, "workers": workers, "progress": progress}
        options["rng"] = self.seed if rng is None else rng
        found = hypothesis_test(self.problem, self.y, self.H, values, **options)
        return replace(found, assumptions=self.assumptions)

    def rebin(
        self,
        bins: Any,
        *,
        normalise: bool | None = None,
        per_width: bool | None = None,
        level: ArrayLike | None = None,
        alternative: str | None = None,
        method: str | Method | None = None,
        rng: Seed = None,
        workers: int | None = None,
        progress: bool | None = None,
    ) -> "Unfolding":
        """Ask the same likelihood for other wide bins. It needs none of the histograms.

        Parameters
        ----------
        bins : int or array_like
            As for `unfold`. With the result's own `edges`, this gives its intervals again.
        normalise, per_width : bool
            As for `unfold`. None stands for the result's own choice, here and below.
        level : float or array_like
            The confidence level, or several.
        alternative : {"two-sided", "less", "greater"}
            Whether to give intervals or limits.
        method : str or method object
            The result keeps only its name, so pass a method with options again.
        rng : int, Generator or SeedSequence
            The source of the random numbers.
        workers : int
            The number of threads. None stands for all cores.
        progress : bool
            Whether to show a progress bar.

        Returns
        -------
        Unfolding
            The new result.
        """
        model, flags = self._whole_model(), {"normalise": normalise, "per_width": per_width}
        chosen: Any = {name: bool(flag) for name, flag in flags.items() if flag is not None}
        request = self._request(bins, level, method, rng, workers, progress)._replace(
            observable=self.observable._replace(**chosen),
            alternative=alternative or self.intervals.alternative,
        )
        return replace(self, **answer(model, self.problem, self.y, request))

    def _whole_model(self) -> FineModel:
        if self.model is None:
            raise ValueError(
                "this result does not hold the whole likelihood, since it was read from plain JSON "
                "or from an earlier format: unfold again, and write the result by `save`"
            )
        return self.model

    def _request(
        self,
        bins: Any,
        level: ArrayLike | None,
        method: str | Method | None,
        rng: Seed,
        workers: int | None,
        progress: bool | None,
    ) -> Request:
        """With this result's own choices in place of None."""
        if method is None and self.method not in METHODS:
            raise ValueError(f"the result does not keep the options of {self.method}: pass method")
        return Request(
            bins,
            self.observable,
            self.level if level is None else level,
            self.simultaneous,
            self.intervals.alternative,
            self.method if method is None else method,
            self.seed if rng is None else rng,
            workers,
            progress,
        )

    def breakdown(self, groups: Groups = None) -> Breakdown:
        """Split each interval's half length into the statistics and each group of sources.

        With several levels this is for the lowest, and `by_level` gives the others.

        Parameters
        ----------
        groups : dict from str to str or list of str
            The sources of each group, by their names or by patterns such as "JES*". Any other
            source is a group by itself, but shifts that differ only in a last number share one.

        Returns
        -------
        Breakdown
            A mapping from each group to its part. "unresolved shape" is due to structure that the
            data cannot see, and "calibration" is what the method adds to `osb`, so as to cover.
        """
        if not self.errors or self.intervals.alternative != "two-sided":
            cause = "limits have no half length" if self.errors else "its file did not hold one"
            raise ValueError(f"this result has no breakdown, since {cause}")
        one = min(self.by_level(), key=lambda one: one.level)
        total, z = read_only((one.high - one.low) / 2), -ndtri((1 - one.intervals.level) / 2)
        parts, names = parts_of(total, self.errors, z, groups), self.bin_names
        return Breakdown(parts, total, self.estimate, one.level, self.unit, names, self.assumptions)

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
        caption = f"{self.quantity[0].upper()}{self.quantity[1:]}: {caption}"
        caption += f", seed {self.seed}" if self.intervals.draws else ""
        return f"{caption}; the data reject the model" if self.intervals.poor_fit else caption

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
        levels, names = ["level"] if np.ndim(self.level) else [], self._names_on_axes(9)
        body = [
            [f"{one.level:.10g}" for _ in levels]
            + [own[j] for own, j in zip(names, i, strict=True)]
            + [format_inside(one.estimate[i], one.low[i], one.high[i])]
            + [*format_ends(one.low[i], one.high[i]), str(one.status[i])]
            + [column[i] for column in columns.values()]
            for one in self.by_level()
            for i, _ in self.cells()
        ]
        headers = [*levels, *self.axis_names, "estimate", "low", "high", "status", *columns]
        return Table(body, headers)

    @property
    def edge_names(self) -> list[str]:
        """The headers of the lower and the upper edge on each axis."""
        names = self.axis_names
        if len(set(names)) < len(names):
            names = [f"{name} {i}" for i, name in enumerate(names)]
        return [f"{name} {side}" for name in names for side in ("from", "to")]

    def _records(self) -> list[dict[str, Any]]:
        return [
            dict(zip(self.edge_names, np.ravel(ranges), strict=True))
            | {"low": one.low[i], "high": one.high[i], "status": str(one.status[i])}
            | {"simulation": one.simulation[i], "level": one.level, "kind": one.kind}
            | {"method": one.method, "estimate": one.estimate[i], "quantity": one.observable.name}
            | {"unit": one.unit, "assumptions": "; ".join(one.assumptions)}
            for one in self.by_level()
            for i, ranges in self.cells()
        ]

    def _remarks(self) -> list[str | Table]:
        pulls = [self.pulls.get(one.name) for one in self.sources]
        body = [
            [one.name, one.treatment, "" if pull is None else f"{pull:+.2f}", one.detail]
            for one, pull in zip(self.sources, pulls, strict=True)
        ]
        sources = Table(body, ["source", "treatment", "pull", "detail"])
        verdict = [self.check.verdict] if self.check else []
        return [*stated(self.assumptions), *verdict, sources, *self.notes, ESTIMATE]

    def _parts(self) -> list[str | Table]:
        return [self.caption, self.table(), *self._remarks()]
