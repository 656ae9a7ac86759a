"""The chains of the uniform recipe, and whether they have mixed."""

import math
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from .common import Floats, Pool, Seed, Streams, read_only, run
from .common.errors import warn_of_poor_fit
from .common.mixing import effective_sample_size, r_hat
from .common.validation import as_choice, as_count, as_probability, check_size
from .likelihoods import BergerBoosSet
from .methods import AdaOSB
from .problem import Problem, likelihood_of
from .sampling import CHAINS

__all__ = ["Ensemble", "effective_sample_size", "ensemble", "r_hat"]


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The chains of the uniform recipe.

    Attributes
    ----------
    points : ndarray, shape (chains, steps, p)
        The point after each step of each chain.
    quantiles : ndarray, shape (chains, steps)
        The quantile of the llr that the regression predicts there.

    Examples
    --------
    >>> import fastsb
    >>> example = fastsb.examples.three_d()
    >>> chains = fastsb.chains.ensemble(example.problem, [0, 0, 1], example.h, steps=20, rng=0)
    >>> chains.points.shape, chains.quantiles.shape
    ((12, 20, 3), (12, 20))
    """

    points: Floats
    quantiles: Floats


def ensemble(
    problem: Problem,
    y: ArrayLike,
    h: ArrayLike,
    *,
    level: float = 0.95,
    steps: int = 1750,
    sampler: str = "vaidya",
    regressor: Any = None,
    rng: Seed = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> Ensemble:
    """The second sample of the uniform recipe, chain by chain, with its predicted quantiles.

    Parameters
    ----------
    problem : Problem
        The response, the noise and the constraints.
    y : array_like, shape (n,)
        The data.
    h : array_like, shape (p,)
        The functional: the quantity of interest is h'x.
    level : float
        The confidence level, between 0 and 1.
    steps : int
        The length of each chain.
    sampler : {"vaidya", "hit-and-run"}
        The first gives 12 chains, and the second 16.
    regressor : scikit-learn estimator
        A quantile regressor, as for `AdaOSB`. None stands for gradient boosting.
    rng : int, Generator or SeedSequence
        The source of the random numbers. With None, a seed is drawn.
    workers : int
        The number of threads. None stands for all cores. The answer does not depend on it.
    progress : bool
        Whether to show a progress bar. None shows one on a terminal, once the work takes a second.

    Returns
    -------
    Ensemble
        The chains and their quantiles.

    Raises
    ------
    ValueError
        For bad input, or if B is unbounded.
    SolverError
        If a solve does not converge.

    Warns
    -----
    PoorFitWarning
        If the data reject the model.

    Examples
    --------
    Chains this short have not mixed:

    >>> import fastsb
    >>> example = fastsb.examples.three_d()
    >>> chains = fastsb.chains.ensemble(example.problem, [0, 0, 1], example.h, steps=20, rng=0)
    >>> fastsb.chains.r_hat(chains.points[..., 0]) > 1.01
    True
    """
    model, y = likelihood_of(problem), problem._data(y)
    H, _ = model.functionals(problem._functional(h)[None])
    level, streams = as_probability("level", level), Streams.of(rng)
    sampler = as_choice("sampler", sampler, CHAINS)
    shape = CHAINS[sampler], as_count("steps", steps, minimum=4)
    check_size("the ensemble", (*shape, model.unknowns))
    size = math.prod(shape)
    recipe = AdaOSB(calibration="uniform", sampler=sampler, samples=size, regressor=regressor)
    recipe.check_level(model, level)

    def job(pool: Pool) -> tuple[BergerBoosSet, Floats, Floats]:
        region = model.observe(y, pool).berger_boos(recipe.eta_at(level))
        points, quantiles, _ = recipe.uniform_quantiles(region, H, level, streams, regress=True)
        return region, model.to_x(points), quantiles[0]

    region, points, quantiles = run(job, workers, progress)
    if region.poor_fit:
        warn_of_poor_fit(model.statistic, region.observation.s2, model.bins)
    return Ensemble(read_only(points.reshape(*shape, -1)), read_only(quantiles.reshape(shape)))
