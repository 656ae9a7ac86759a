"""The main job."""

import numpy as np
from numpy.typing import ArrayLike

from ..common import Floats, Pool, Seed, Streams, as_probability, read_only, run
from ..common.errors import UnboundedWarning, warn, warn_of_poor_fit
from ..methods import Method, as_method
from ..problem import Problem, model_of
from .results import IntervalResult


def interval(
    problem: Problem,
    y: ArrayLike,
    h: ArrayLike,
    *,
    level: float = 0.95,
    method: str | Method = "adaosb",
    rng: Seed = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> IntervalResult:
    """A confidence interval for `h'x`, given the data y.

    Parameters
    ----------
    problem : Problem
        The response, the noise and the constraints.
    y : array_like, shape (n,)
        The data.
    h : array_like, shape (p,) or (k, p)
        The functional, or k of them: the quantity of interest is h'x. Each interval has the level
        on its own, and with the default method it is the same as it would be alone.
    level : float
        The share of experiments in which the interval must hold the true h'x, whatever x is.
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
    y, h = problem._data(y), problem._functional(h, batch=True)
    return with_warnings(problem, solve(problem, y, h, level, method, rng, workers, progress))


def with_warnings(problem: Problem, result: IntervalResult) -> IntervalResult:
    """The result, once the user has been told what is amiss with it."""
    if result.poor_fit:
        model = model_of(problem)
        warn_of_poor_fit(model.statistic, result.s2, model.bins)
    if result.message:
        warn(result.message, UnboundedWarning)
    return result


def solve(
    problem: Problem,
    y: Floats,
    h: Floats,
    level: float,
    method: str | Method,
    rng: Seed,
    workers: int | None,
    progress: bool | None,
) -> IntervalResult:
    """`interval` without its checks of y and h, and its warnings. y may be expected values."""
    level, chosen, streams = as_probability("level", level), as_method(method), Streams.of(rng)
    model = model_of(problem)
    chosen.check(model, level)
    H, units = model.functionals(np.atleast_2d(h))

    def field(values: ArrayLike) -> Floats:
        array = read_only(np.array(values))
        return array if h.ndim == 2 else array[0]

    def job(pool: Pool) -> IntervalResult:
        pool.expect("fitting", chosen.cold_fits(len(H)) * model.first_fit_cost)
        observation = model.observe(y, pool)
        fit = read_only(model.to_x(observation.fit.x))
        outcome = chosen.solve(observation, H, level, streams)
        low, high, statuses = outcome.intervals(units)
        critical = np.array([[end.critical for end in pair] for pair in outcome.ends])
        nowhere = np.full(len(fit), np.nan)
        truths = [[nowhere if e.truth is None else e.truth for e in pair] for pair in outcome.ends]
        return IntervalResult(
            low=field(low) if h.ndim == 2 else low[0],
            high=field(high) if h.ndim == 2 else high[0],
            status=field(np.array(statuses, dtype=object)),
            critical=field(critical[..., 0]),
            critical_error=field(critical[..., 1]),
            critical_margin=field([[end.margin for end in pair] for pair in outcome.ends]),
            worst_x=field(model.to_x(np.array(truths))),
            level=level,
            method=chosen.name,
            s2=observation.s2,
            fit=fit,
            nuisances=problem._fitted_nuisances(y, fit),
            eta=outcome.eta,
            draws=sum(end.draws for pair in outcome.ends for end in pair),
            seed=streams.seed,
            message=outcome.message,
            poor_fit=bool(outcome.poor_fit),
        )

    return run(job, workers, progress)
