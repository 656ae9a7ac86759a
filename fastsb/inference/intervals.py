"""The main job."""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from ..common.arrays import Floats, read_only
from ..common.errors import UnboundedWarning, warn_of_poor_fit
from ..common.parallel import Pool, run
from ..common.streams import Seed, Streams
from ..common.validation import as_probability
from ..likelihoods.base import Model, Observation
from ..methods import Method, as_method
from ..methods.base import Outcome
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
    problem
        The response, the noise and the constraints.
    y
        The (n,) data.
    h
        A functional (p,), or k of them (k, p). Each interval has the level on its own.
    level
        The coverage to aim for, whatever the true x.
    method
        "adaosb", "osb", "ssb", "sps", or a method object: `AdaOSB`, `PO`, `Affine` or `SPS`.
    rng
        A seed or a NumPy generator. With None a seed is drawn, and the result records it.
    workers
        Threads to use; by default all cores. The answer does not depend on it.
    progress
        Whether to show a progress bar; by default on a terminal, once work takes a second.

    Raises
    ------
    ValueError
        For bad input.
    SolverError
        If a solve does not converge.

    Warns
    -----
    PoorFitWarning
        If the data reject the model. `sps` has no likelihood, and cannot tell.
    UnboundedWarning
        If `sps` has too few rows.
    """
    model = model_of(problem, likelihood=False)
    y, h = problem._data(y), problem._unknowns("h", h, batch=True)
    result = solve(model, y, h, level, method, rng, workers, progress)
    if result.poor_fit:
        warn_of_poor_fit(model.statistic, result.s2, model.bins)
    if result.message:
        warnings.warn(result.message, UnboundedWarning, stacklevel=2)
    return result


def solve(
    model: Model,
    y: Floats,
    h: Floats,
    level: float,
    method: str | Method,
    rng: Seed,
    workers: int | None,
    progress: bool | None,
) -> IntervalResult:
    """`interval` for arrays that have been checked. The data may be expected values."""
    level, chosen, streams = as_probability("level", level), as_method(method), Streams.of(rng)
    chosen.check(model, level)
    H, units = model.functionals(np.atleast_2d(h))

    def job(pool: Pool) -> tuple[Observation, Outcome]:
        observation = model.observe(y, pool)
        observation.fit  # noqa: B018  solved here, where Ctrl-C can stop it
        return observation, chosen.solve(observation, H, level, streams)

    observation, outcome = run(job, workers, progress)

    def field(values: ArrayLike) -> Floats:
        array = read_only(np.array(values))
        return array if h.ndim == 2 else array[0]

    low, high, statuses = outcome.intervals(units)
    critical = np.array([[end.critical for end in pair] for pair in outcome.ends])
    nowhere = np.full(H.shape[1], np.nan)
    truths = [
        [nowhere if end.truth is None else end.truth for end in pair] for pair in outcome.ends
    ]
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
        fit=read_only(model.to_x(observation.fit.x)),
        eta=outcome.eta,
        draws=sum(end.draws for pair in outcome.ends for end in pair),
        seed=streams.seed,
        message=outcome.message,
        poor_fit=bool(outcome.poor_fit),
    )
