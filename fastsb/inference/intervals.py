"""The main job."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..common import Floats, Pool, Seed, Streams, read_only, run
from ..common.errors import UnboundedWarning, warn, warn_of_poor_fit
from ..common.validation import as_levels
from ..constraints.rows import assumed_shapes
from ..methods import Method, Outcome, Question, as_method, side_of
from ..problem import Asked, Problem, Quantities, model_of, quantities_of
from .results import IntervalResult


def interval(
    problem: Problem,
    y: ArrayLike,
    h: Asked,
    *,
    level: ArrayLike = 0.95,
    alternative: str = "two-sided",
    method: str | Method = "adaosb",
    rng: Seed = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> IntervalResult:
    """A confidence interval, or a one-sided limit, for `h'x`, given the data y.

    Parameters
    ----------
    problem : Problem
        The response, the noise and the constraints.
    y : array_like, shape (n,)
        The data.
    h : array_like, shape (p,) or (k, p), or Ratio, or Functional
        The functional, or k of them: the quantity of interest is h'x. Each interval has the level
        on its own, and with the default method it is the same as it would be alone.
    level : float or array_like, shape (L,)
        The share of experiments in which the interval must hold the true h'x, whatever x is. The
        intervals of several levels are nested, and cost less than separate calls.
    alternative : {"two-sided", "less", "greater"}
        "less" gives an upper limit, and `low` is then the least value that the constraints allow.
        "greater" gives a lower limit. An end of a two-sided interval is no limit at a higher level.
    method : str or method object
        "adaosb", "osb", "ssb", "sps", or one of `AdaOSB`, `PO`, `Affine` and `SPS`.
    rng : int, Generator or SeedSequence
        The source of the random numbers. With None a seed is drawn, and the result records it.
    workers : int
        The number of threads. None stands for all cores. The answer does not depend on it.
    progress : bool
        Whether to show a progress bar. None shows one on a terminal, once the work takes a second.

    Returns
    -------
    IntervalResult
        The ends, their status, and the evidence for them.

    Raises
    ------
    ValueError
        For bad input. The message names the argument.
    SolverError
        If a solve does not converge.

    Warns
    -----
    PoorFitWarning
        If the data reject the model. `sps` has no likelihood, and cannot tell.
    UnboundedWarning
        If `sps` has too few rows.

    Examples
    --------
    The sum of the first two of three true bins, from two measured ones:

    >>> import fastsb
    >>> K = [[0.8, 0.3, 0.0], [0.2, 0.7, 1.0]]
    >>> problem = fastsb.Problem(K, noise=fastsb.Gaussian(sigma=1), constraints="nonnegative")
    >>> result = fastsb.interval(problem, y=[12, 9], h=[1, 1, 0], level=0.68, rng=0)
    >>> print(f"{result.low:.0f} to {result.high:.0f}, {result.status}")
    14 to 22, ok
    """
    model_of(problem)
    options = level, method, rng, workers, progress, alternative
    return with_warnings(problem, solve(problem, problem._data(y), h, *options))


def with_warnings(problem: Problem, result: IntervalResult) -> IntervalResult:
    """The result, once the user has been told what is amiss with it."""
    if result.poor_fit:
        model = model_of(problem)
        warn_of_poor_fit(
            model.statistic, result.s2, model.bins, result.assumptions, is_local=not model.is_linear
        )
    if result.message:
        warn(result.message, UnboundedWarning)
    return result


def solve(
    problem: Problem,
    y: Floats,
    h: Asked,
    level: ArrayLike,
    method: str | Method,
    rng: Seed,
    workers: int | None,
    progress: bool | None,
    alternative: str = "two-sided",
) -> IntervalResult:
    """`interval` without its check of y, and its warnings. y may be expected values."""
    quantities, levels = quantities_of(problem, h), as_levels(level)
    model = quantities.model_of(problem)
    side, chosen, streams = side_of(alternative, *levels.flat), as_method(method), Streams.of(rng)
    distinct = np.unique(levels)
    questions = [Question(quantities, one, side) for one in distinct.tolist()]
    for question in questions:
        chosen.check(model, question)

    def by_level(values: Any, dtype: Any = float) -> Any:
        """From those of each distinct level."""
        array = np.asarray(np.array(values, dtype)[np.searchsorted(distinct, levels)], dtype)
        return read_only(array) if array.ndim else array.item()

    def field(values: Any, dtype: Any = float) -> Any:
        """The same, with one for each functional."""
        return by_level(quantities.shaped(np.array(values, dtype), axis=1), dtype)

    def job(pool: Pool) -> IntervalResult:
        pool.expect("fitting", chosen.cold_fits(len(quantities)) * model.first_fit_cost)
        observation, outcomes = model.observe(y, pool), list[Outcome]()
        fit = read_only(model.to_x(observation.fit.x))
        for question in questions:
            outcomes.append(chosen.answer(observation, question, streams, *outcomes[-1:]))

        def of_ends(part: Any) -> list[Any]:
            return [[list(map(part, pair)) for pair in outcome.ends] for outcome in outcomes]

        low, high, statuses = zip(*map(Outcome.intervals, outcomes, questions), strict=True)
        nowhere = np.full(len(observation.fit.x), np.nan)
        truths = np.array(of_ends(lambda end: nowhere if end.truth is None else end.truth))
        holes = [] if model.is_linear else _holes(observation, quantities, outcomes)
        return IntervalResult(
            low=field(low),
            high=field(high),
            status=field(statuses, object),
            critical=field(of_ends(lambda end: end.critical.value)),
            critical_error=field(of_ends(lambda end: end.critical.error)),
            critical_margin=field(of_ends(lambda end: end.margin)),
            worst_x=field(model.to_x(truths)),
            level=by_level(distinct),
            method=chosen.name,
            s2=observation.s2,
            fit=fit,
            nuisances=problem._fitted_nuisances(y, fit),
            eta=None if outcomes[0].eta is None else by_level([one.eta for one in outcomes]),
            draws=int(np.sum(of_ends(lambda end: end.draws))),
            seed=streams.seed,
            message=next((one.message for one in outcomes if one.message), None),
            poor_fit=any(one.poor_fit for one in outcomes),
            alternative=alternative.lower(),
            assumptions=assumed_shapes(problem.constraints),
            evaluations=model.evaluations,
            doubts=(*observation.doubts(), *holes),
        )

    return run(job, workers, progress)


def _holes(observation: Any, quantities: Quantities, outcomes: list[Outcome]) -> list[str]:
    """A sentence for each quantity whose accepted values are not one interval, at some level."""
    sentences = []
    for i, profile in enumerate(quantities.profiles(observation)):
        criticals = (
            max(np.nan_to_num([end.critical.value for end in one.ends[i]])) for one in outcomes
        )
        holes = (profile.hole(critical) for critical in criticals if critical > 0)
        if (hole := next((hole for hole in holes if hole is not None), None)) is not None:
            unit = quantities.units[i]
            which = f" of h[{i}]" if quantities.is_batch else ""
            sentences.append(
                f"The accepted values{which} are not one interval: {hole * unit:.6g} is not among "
                "them. The ends are those of their hull."
            )
    return sentences
