"""The hunt for the truths at which a method is most likely to undercover."""

import math
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..calibration.candidates import Effort
from ..calibration.quantile import within_reach
from ..calibration.race import Setting
from ..calibration.search import SIDES, largest_quantile, planned_draws
from ..common import Floats, Pool, Seed, SolverError, Streams, read_only, run
from ..common.arrays import range_basis
from ..common.validation import as_count, as_floats, as_probability
from ..functions import Functional
from ..methods import Question, side_of
from ..problem import Asked, Problem, Profile, Ratio, likelihood_of, model_of, quantities_of
from ..solvers import RAY
from ..solvers.linear_programs import farthest_unseen
from .checkpoint import path_for_truth
from .coverage import Methods, coverage, named_methods
from .results import MethodCoverage, Study, StudySet, by_functional, for_functional
from .trials import HUNT
from .yardsticks import length_bounds, true_quantiles

_STARTS = 24
_DRAWS = 10_000
# "Nearby" is within the set B of this eta, around the noiseless data.
_ETA = 0.01
# Truths this near in the solver's units, which are about standard deviations, are the same.
_SAME = 1e-6


@dataclass(frozen=True, eq=False)
class Truth:
    """A truth worth a study.

    Attributes
    ----------
    x : ndarray, shape (p,)
        The truth, followed by any of the problem's `unknown_nuisances`.
    value : float
        h'x.
    quantile : float
        The llr's quantile there. `osb` undercovers where it exceeds the chi-square quantile.
    is_twin : bool
        Whether K x is that of the given truth, so that no data could tell the two apart.

    Examples
    --------
    >>> import fastsb
    >>> noise = fastsb.Gaussian(sigma=1)
    >>> problem = fastsb.Problem([[1, 1]], noise=noise, constraints="nonnegative")
    >>> twin = fastsb.hunt(problem, x=[5, 5], h=[1, 0], rng=0)["high twin"]
    >>> twin.x.round(6), round(twin.value, 6), twin.is_twin
    (array([10.,  0.]), 10.0, True)
    """

    x: Floats = field(repr=False)
    value: float
    quantile: float
    is_twin: bool


def _twins(profile: Profile, z: Floats) -> dict[str, Floats]:
    model, twins = profile.observation.model, {}
    if not model.is_linear:
        return _refitted_twins(profile)
    seen = range_basis(model.K)[1]
    for name, side in SIDES.items():
        if (end := profile.end(side, 0.0)).status != RAY and math.isfinite(end.value):
            try:
                twins[f"{name} twin"] = farthest_unseen(
                    side * end.h, model.feasible.region, seen, z
                )
            except SolverError:  # far tails in K can defeat HiGHS; this has K x to 1e-3 sigma
                twins[f"{name} twin"] = end.fit.x
    return twins


def _refitted_twins(profile: Profile) -> dict[str, Floats]:
    """The ends of the values that fit noiseless data, where a free fit does not undo them."""
    observation: Any = profile.observation
    twins, truth = {}, profile.value(observation.fit.x)
    for name, side in SIDES.items():
        if math.isfinite((end := profile.end(side, 0.0)).value):
            twin = observation.refitted(end.fit.x)
            if side * (profile.value(twin) - truth) > max(side * (end.value - truth) / 2, _SAME):
                twins[f"{name} twin"] = twin
    return twins


def _peaks(profile: Profile, z: Floats, question: Question, streams: Streams) -> dict[str, Floats]:
    observation, tail, mu = profile.observation, 1 - question.level, profile.value(z)
    region, effort = observation.berger_boos(_ETA), Effort.default(observation.model, tail, None)
    directions, pool = region.random_directions(_STARTS, streams["starts"]), observation.pool
    pool.begin("hunting", 2 * planned_draws(effort, tail, _STARTS, sliced=False))

    def peak(side: str) -> Any:
        span = sorted([mu, SIDES[side] * np.inf])
        setting = Setting(
            region, tail, profile.valid_side(question.side), effort, directions, streams[side]
        )
        return setting.run(lambda race: largest_quantile(profile, race, *span)).truth

    return {f"{side} peak": z for side, z in zip(SIDES, pool.branch(peak, SIDES), strict=True)}


def hunt(
    problem: Problem,
    x: ArrayLike,
    h: Asked,
    *,
    level: float = 0.95,
    alternative: str = "two-sided",
    rng: Seed = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> dict[str, Truth]:
    """Truths that are as plausible as x, and harder to cover.

    Parameters
    ----------
    problem : Problem
        The response, the noise and the constraints.
    x : array_like, shape (p,)
        The truth. It must meet the constraints.
    h : array_like, shape (p,), or Ratio, or Functional
        The functional: the quantity of interest is h'x.
    level : float
        The confidence level, between 0 and 1.
    alternative : {"two-sided", "less", "greater"}
        Whether to study intervals, upper limits or lower limits.
    rng : int, Generator or SeedSequence
        The source of the random numbers. With None, a seed is drawn.
    workers : int
        The number of threads. None stands for all cores. The answer does not depend on it.
    progress : bool
        Whether to show a progress bar. None shows one on a terminal, once the work takes a second.

    Returns
    -------
    dict from str to Truth
        "given", and those of the following that exist and differ from the ones before.
        "low twin" and "high twin" have the same K x as x, and the least and the greatest h'x.
        "low peak" and "high peak" have the largest quantile of the llr that a search finds on that
        side of h'x, among the truths that the noiseless data K x do not reject at level 0.99.
        Past the levels that Monte Carlo can serve there are no peaks, and the quantiles are NaN.

    Raises
    ------
    ValueError
        For bad input. The message names the argument.
    SolverError
        If a solve does not converge.

    Examples
    --------
    >>> import fastsb
    >>> example = fastsb.examples.three_d()
    >>> truths = fastsb.hunt(example.problem, [1, 1, 1], example.h, level=0.68, rng=0)
    >>> truths["low peak"].quantile > truths["given"].quantile
    True
    """
    x, quantities = likelihood_of(problem).truth("x", x), quantities_of(problem, h, batch=False)
    model = quantities.model_of(problem).likelihood("the hunt")
    z, level, streams = (
        model.locate(x),
        as_probability("level", level),
        Streams.of(rng)[HUNT],
    )
    question, (row,) = (
        Question(quantities, level, side_of(alternative, level)),
        quantities.rows_at(z),
    )

    def job(pool: Pool) -> dict[str, Truth]:
        (profile,) = quantities.profiles(model.noiseless(x, pool))
        candidates = {"given": z} | _twins(profile, z)
        simulates = within_reach(level, 1 - level)
        if simulates and not model.is_classical:  # else the quantile is the same everywhere
            candidates |= _peaks(profile, z, question, streams)
        truths, seen = {}, np.empty((0, len(model.K) + 1))
        for name, point in candidates.items():
            # A study sees a truth only through K x and h'x.
            signature = np.append(model.image(point) - model.image(z), row @ (point - z))
            is_new = np.all(np.abs(seen - signature).max(axis=1) > _SAME)
            if is_new and not math.isnan(profile.value(point)):
                seen = np.vstack([seen, signature])
                quantile = np.nan
                if simulates:
                    toys = streams["quantiles"]
                    (quantile,) = true_quantiles(model, point, question, toys, pool, _DRAWS)
                found = read_only(x if point is z else model.to_x(point))
                is_twin = bool(np.linalg.norm(signature[:-1]) <= _SAME)
                truths[name] = Truth(found, quantities.values_at(found).item(), quantile, is_twin)
        return truths

    return run(job, workers, progress)


def pratt_bound(
    problem: Problem,
    x: ArrayLike,
    h: Asked,
    *,
    level: float = 0.95,
    progress: bool | None = None,
) -> float | Floats:
    """The least mean length that an interval can have at x if it has the level at every truth.

    The bound is Pratt's (1961). It shows how much shorter any valid method could be.

    Parameters
    ----------
    problem : Problem
        The response, the constraints and the noise, which must be Gaussian.
    x : array_like, shape (p,)
        The truth. It must meet the constraints.
    h : array_like, shape (p,) or (k, p), or Ratio
        The functional, or k of them: the quantity of interest is h'x.
    level : float
        The confidence level, between 0 and 1.
    progress : bool
        Whether to show a progress bar. None shows one on a terminal, once the work takes a second.

    Returns
    -------
    float or ndarray, shape (k,)
        The bound for each functional.

    Raises
    ------
    ValueError
        For bad input. The message names the argument.
    SolverError
        If a solve does not converge.

    Examples
    --------
    The classical interval is 3.92 long, and no method can beat 3.33 at even one truth:

    >>> import fastsb
    >>> problem = fastsb.Problem([[1]], noise=fastsb.Gaussian(sigma=1), constraints=None)
    >>> round(fastsb.pratt_bound(problem, x=[0], h=[1]), 2)
    3.33
    """
    model, level = likelihood_of(problem), as_probability("level", level)
    if not model.is_linear or isinstance(h, Functional):
        raise ValueError(
            "pratt_bound needs a linear model, so it cannot serve a Forward or a Functional"
        )
    if not model.is_normal:
        raise ValueError("pratt_bound needs Gaussian noise")
    x, quantities = model.truth("x", x), quantities_of(problem, h)
    quantities.rows_at(model.feasible.locate(x))  # refuses a ratio that has no true value

    def job(pool: Pool) -> Floats:
        pool.expect("bounding", (2 + len(quantities)) * model.first_fit_cost)
        return length_bounds(model, x, Question(quantities, level), pool)

    return by_functional(quantities.shaped(run(job, None, progress)))


def _one_by_one(h: Asked, count: int) -> dict[str, Asked]:
    """Each functional, by the words that tell its truths from those of the others."""
    if isinstance(h, Functional):
        return {"": h} if count == 1 else {f" of h[{i}]": h._entry(i) for i in range(count)}
    rows: Any = h if isinstance(h, Ratio) else as_floats("h", h, 1, 2)
    if len(rows.shape) == 1:
        return {"": rows}
    if isinstance(h, Ratio):
        rows = map(Ratio, *np.broadcast_arrays(h.numerator, h.denominator))
    return {f" of h[{i}]": row for i, row in enumerate(rows)}


def _at_twin(study: Study, twin: Truth, own: Mapping[str, MethodCoverage]) -> Study:
    """The same intervals, judged against a truth with the same K x. `own` replaces some."""
    methods = {name: replace(found, truth=twin.value) for name, found in study.items()}
    return replace(study, _items={**methods, **own}, x=twin.x, truth=twin.value)


def coverage_hunt(
    problem: Problem,
    x: ArrayLike,
    h: Asked,
    *,
    methods: Methods,
    trials: int,
    peak_trials: int | None = None,
    level: float = 0.95,
    alternative: str = "two-sided",
    rng: Seed = None,
    workers: int | None = None,
    progress: bool | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    client: Any = None,
) -> StudySet:
    """`coverage` at x, and at each truth that `hunt` finds for each functional.

    Twins share their data sets with x, so only the oracle runs again. Each peak costs a study of
    its own, whose checkpoint has the peak's name added.

    Parameters
    ----------
    problem : Problem
        The response, the noise and the constraints.
    x : array_like, shape (p,)
        The truth. It must meet the constraints.
    h : array_like, shape (p,) or (k, p), or Ratio, or Functional
        The functional, or k of them: the quantity of interest is h'x.
    methods : list or dict
        Names and method objects, as for `interval`, or a dict from your own names to those.
        "oracle" is the test whose critical value is the truth's own quantile. A method of your own
        is a function `f(problem, y, h, *, level, rng)` that returns `(low, high)`, in your units.
        An exception in it is a failed trial. Several threads call it, unless `workers=1`.
    trials : int
        The number of simulated data sets.
    peak_trials : int
        The number at each peak. None stands for as many as `trials`.
    level : float
        The confidence level, between 0 and 1.
    alternative : {"two-sided", "less", "greater"}
        Whether to study intervals, upper limits or lower limits.
    rng : int, Generator or SeedSequence
        The source of the random numbers. With None, a seed is drawn.
    workers : int
        The number of threads. None stands for all cores. The answer does not depend on it.
    progress : bool
        Whether to show a progress bar. None shows one on a terminal, once the work takes a second.
    checkpoint : str or path
        A file that receives the trials as they end. Run the same call again to resume, or with
        more trials to extend. With `rng=None` the seed is taken from it.
    client : distributed.Client
        A Dask client, to run the trials on its workers. The numbers are the same.

    Returns
    -------
    StudySet
        The `Study` of each truth, by its name. With several functionals, each has its own truths,
        such as "low twin of h[2]".

    Raises
    ------
    ValueError
        For bad input, or a checkpoint of another study.
    OSError
        If the checkpoint cannot be written, or one trial kills Dask's workers again and again.

    Warns
    -----
    CheckpointWarning
        If some trials must be run again.

    Examples
    --------
    `osb` always covers the given truth here, but not its twins:

    >>> import fastsb
    >>> noise = fastsb.Gaussian(sigma=1)
    >>> problem = fastsb.Problem([[1, 1]], noise=noise, constraints="nonnegative")
    >>> found = fastsb.coverage_hunt(problem, [5, 5], [1, 0], methods=["osb"], trials=200, rng=0)
    >>> found["given"]["osb"].coverage, found["high twin"]["osb"].coverage < 1
    (1.0, True)
    """
    peak_trials = trials if peak_trials is None else as_count("peak_trials", peak_trials)
    shared: dict[str, Any] = {
        "level": level,
        "alternative": alternative,
        "workers": workers,
        "progress": progress,
    }
    study: Callable[..., Study] = partial(coverage, problem, trials=trials, client=client, **shared)
    given = study(x, h, methods=methods, rng=rng, checkpoint=checkpoint)
    named = named_methods(methods, problem, h)
    oracles = {name: method for name, method in named.items() if method.uses_truth}

    studies = {"given": given}
    for i, (words, row) in enumerate(_one_by_one(h, np.size(given.truth)).items()):
        for name, truth in list(hunt(problem, x, row, rng=given.seed, **shared).items())[1:]:
            label = name + words
            if truth.is_twin:
                # Only the oracle knows which twin is the truth.
                own = study(truth.x, row, methods=oracles, rng=given.seed) if oracles else {}
                studies[label] = _at_twin(for_functional(given, i), truth, own)
            else:
                path = None
                if checkpoint:
                    suffix = "-".join(re.findall("[a-z0-9]+", label))
                    snapped = model_of(problem).feasible.snap(truth.x)
                    path = path_for_truth(f"{os.fspath(checkpoint)}.{suffix}", snapped)
                options = {"methods": methods, "checkpoint": path, "trials": peak_trials}
                studies[label] = study(truth.x, row, rng=given.seed, **options)
    return StudySet(studies)
