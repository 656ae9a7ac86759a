"""How the intervals of an unfolding depend on the bound of its smoothness."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..common import Floats, Seed, Streams, Table, as_floats, as_probability, read_only
from ..common.reporting import format_ends
from ..common.storage import Result
from ..constraints.smooth import TIGHTEST, bounds_by_axis, least_bound
from ..inference.results import stated
from ..methods import Method
from .answers import intervals_for
from .assumptions import smoothness_in_words
from .generators import ratios_to
from .other_bounds import OtherBounds
from .results import Unfolding

_USUAL = {"step": 1.1, "bend": 0.05}
_MULTIPLES = np.array([0.25, 0.5, 1.0, 2.0, 4.0])  # of a bend, or of a step's logarithm
_MOST_BOUNDS = 100


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(Result):
    """The intervals of k wide bins at m bounds of smoothness, as `sensitivity` returns them.

    It prints as a table, and `fastsb.plot.sensitivity` draws it.

    Attributes
    ----------
    name : {"step", "bend"}
        Which bound varies.
    bounds : ndarray, shape (m,)
        Its values, which increase. The last is infinite, and stands for no such bound.
    low, high, status : ndarray, shape (m, k)
        The intervals at each, with the bins in the order of the unfolding's `low.ravel()`.
    least_allowed : float
        The tightest bound that the data do not reject. It is infinite if they reject the model at
        any bound. It is no estimate of nature's smoothness, which the data can seldom show.
    assumed : float
        The unfolding's own bound, or the largest over its axes. It is infinite if there is none.
    generators : dict from str to float
        The tightest bound that each generator meets.
    estimate : ndarray, shape (k,)
        The unfolding's central values.
    bins : tuple of str
        The name of each wide bin.
    quantity, method : str
        What the numbers are, with their unit; and the method's name.
    level : float
        The confidence level.
    assumptions : tuple of str
        What holds at every bound.
    seed : int
        The `rng` that reproduces this result.

    Examples
    --------
    >>> import fastsb
    >>> options = dict(truth_axis=1, method="osb", response_error=False)
    >>> result = fastsb.hep.unfold([900, 350], [[800, 100], [200, 400]], **options)
    >>> fastsb.hep.sensitivity(result, step=[1.5, 3]).bounds
    array([1.5, 3. , inf])
    """

    name: str
    bounds: Floats
    low: Floats
    high: Floats
    status: Any
    least_allowed: float
    assumed: float
    generators: dict[str, float]
    estimate: Floats
    bins: tuple[str, ...]
    quantity: str
    method: str
    level: float
    assumptions: tuple[str, ...]
    seed: int

    _separator = "\n\n"

    def _records(self) -> list[dict[str, Any]]:
        return [
            {self.name: bound, "bin": name, "low": self.low[i, j], "high": self.high[i, j]}
            | {"status": str(self.status[i, j]), "level": self.level, "quantity": self.quantity}
            | {"assumptions": "; ".join(self.assumptions)}
            for i, bound in enumerate(self.bounds)
            for j, name in enumerate(self.bins)
        ]

    @property
    def verdict(self) -> str:
        """What the data say of the bound."""
        if self.least_allowed == math.inf:
            return f"The data reject the model at any finite {self.name}."
        if self.least_allowed == TIGHTEST[self.name]:
            return f"The data allow even the tightest {self.name}, so they cannot vouch for any."
        return f"The least {self.name} that the data allow is {self.least_allowed:.4g}."

    def _parts(self) -> list[str | Table]:
        def header(bound: float) -> str:
            text = f"{self.name} {bound:.4g}" if bound < math.inf else f"no {self.name}"
            return f"{text} (rejected)" if bound < self.least_allowed else text

        body = [
            [name, *(" to ".join(format_ends(*ends)) for ends in zip(low, high, strict=True))]
            for name, low, high in zip(self.bins, self.low.T, self.high.T, strict=True)
        ]
        needs = ", ".join(f"{name} {bound:.4g}" for name, bound in self.generators.items())
        return [
            f"{self.method} at level {self.level:.10g}, seed {self.seed}: {self.quantity}",
            Table(body, ["bin", *map(header, self.bounds)]),
            f"{self.verdict} The generators need: {needs}." if needs else self.verdict,
            *stated(self.assumptions),
        ]


def sensitivity(
    result: Unfolding,
    *,
    step: ArrayLike | None = None,
    bend: ArrayLike | None = None,
    generators: Mapping[str, Any] | None = None,
    level: float | None = None,
    method: str | Method | None = None,
    rng: Seed = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> Sensitivity:
    """Unfold again at several bounds of smoothness, and find the least that the data allow.

    Publish this beside the result. Do not pick the bound from it: an interval whose assumption was
    chosen by looking at the data has no confidence level.

    Parameters
    ----------
    result : Unfolding
        What `unfold` returns, or `fastsb.load` from a saved one. It need not have a `Smooth`.
    step, bend : array_like, shape (m,)
        The values of one of the two bounds, while the other stays as in the result. Each value is
        for all the axes that have that bound. With neither, five lie around the result's own.
    generators : dict from str to histogram, shape (true,)
        Other predictions in the fine true bins, whose needs are marked.
    level : float
        The confidence level. None stands for the result's lowest.
    method : str or method object
        None stands for the result's own. Each bound costs as much as one level of `unfold`.
    rng : int, Generator or SeedSequence
        The source of the random numbers. None stands for the result's seed.
    workers : int
        The number of threads. None stands for all cores.
    progress : bool
        Whether to show progress bars.

    Returns
    -------
    Sensitivity
        The intervals at each bound, and without that bound.

    Raises
    ------
    ValueError
        For bad bounds, both kinds at once, or a result that lacks its likelihood.

    Examples
    --------
    The simulation has two events in the first bin for each in the second, and the data far more:

    >>> import fastsb
    >>> options = dict(truth_axis=1, method="osb", response_error=False)
    >>> result = fastsb.hep.unfold([900, 350], [[800, 100], [200, 400]], **options)
    >>> round(fastsb.hep.sensitivity(result).least_allowed)
    2
    """
    if not isinstance(result, Unfolding):
        raise ValueError(f"result must be an Unfolding, not {type(result).__name__}")
    model = result._whole_model()
    others, bounds, assumed = _plan(result, step, bend)
    level = float(np.min(result.level)) if level is None else as_probability("level", level)
    request = result._request(result.edges, level, method, rng, workers, progress)
    problems = [*map(others.at, bounds.tolist()), others.at(None)]  # refuses before any work
    needs = {} if generators is None else _needs(others, generators)
    request = request._replace(rng=Streams.of(request.rng).seed)  # the same for every bound
    found = [intervals_for(problem, result.y, result.H, request) for problem in problems]
    low, high, status = (
        read_only(np.array([getattr(one, part) for one in found]))
        for part in ("low", "high", "status")
    )
    return Sensitivity(
        name=others.name,
        bounds=read_only(np.append(bounds, np.inf)),
        low=low,
        high=high,
        status=status,
        least_allowed=others.least_allowed(result.y, found[0].level),
        assumed=assumed,
        generators=needs,
        estimate=result.estimate.ravel(),
        bins=result.bin_names,
        quantity=result.quantity,
        method=found[0].method,
        level=level,
        assumptions=(*smoothness_in_words(model, problems[-1]), *model.assumptions),
        seed=found[0].seed,
    )


def _plan(
    result: Unfolding, step: ArrayLike | None, bend: ArrayLike | None
) -> tuple[OtherBounds, Floats, float]:
    """Which bound varies, its values, and the result's own."""
    if step is not None and bend is not None:
        raise ValueError("one bound varies at a time: give step or bend, not both")
    others = OtherBounds(result._whole_model(), result.problem, "step")
    has_only_a_bend = others.own is not None and others.own.step is None
    if bend is not None or (step is None and has_only_a_bend):
        others = OtherBounds(others.model, others.problem, "bend")
    name, given = others.name, bend if step is None else step
    own = bounds_by_axis(others.own, len(others.model.axes)) if others.own else ()
    assumed = max((value for kind, _, value in own if kind == name), default=math.inf)
    if given is None:
        middle = assumed if TIGHTEST[name] < assumed < math.inf else _USUAL[name]
        given = middle**_MULTIPLES if name == "step" else middle * _MULTIPLES
    bounds = np.unique(as_floats(name, given, 0, 1))
    if not 0 < len(bounds) <= _MOST_BOUNDS:
        raise ValueError(f"{name} must be 1 to {_MOST_BOUNDS} numbers, not {len(bounds):,}")
    return others, bounds, assumed


def _needs(others: OtherBounds, generators: Any) -> dict[str, float]:
    smooth, axes = others.smooth(_USUAL[others.name]), others.model.axes
    assert smooth is not None
    assert smooth.errors is not None
    reference, errors = smooth.reference.ravel(order="F"), smooth.errors.ravel(order="F")
    bounded = [i for name, i, _ in bounds_by_axis(smooth, len(axes)) if name == others.name]
    return {
        name: max(least_bound(ratio, i, others.name) for i in bounded)
        for name, ratio in ratios_to(reference, errors, generators, axes).items()
    }
