"""The likelihood-ratio statistic and its null distribution."""

import numpy as np
from numpy.typing import ArrayLike

from ..calibration.quantile import draw_llr
from ..common.arrays import Floats, pad
from ..common.monte_carlo import check_draws, estimate_quantile
from ..common.parallel import Pool, run
from ..common.streams import Seed, Streams
from ..common.validation import as_count, as_floats, as_probability, check_size
from ..problem import Problem, model_of


def llr(
    problem: Problem, y: ArrayLike, h: ArrayLike, mu: ArrayLike, *, workers: int | None = None
) -> float | Floats:
    """How much the chi-square, or the deviance, of the best fit rises when `h'x` is fixed at mu.

    Parameters
    ----------
    y
        One data set (n,), or N of them (N, n).
    h
        The (p,) functional.
    mu
        A number, or N of them.

    Returns
    -------
    A float, or (N,) if y or mu is a batch. It is infinite for a mu that the constraints rule out.
    """
    model = model_of(problem)
    y, mu = problem._data(y, batch=True), as_floats("mu", mu, 0, 1)
    H, (unit,) = model.functionals(problem._unknowns("h", h)[None])
    if y.ndim == 2 and mu.ndim == 1 and len(y) != len(mu):
        raise ValueError(f"y has {len(y)} data sets but mu has {len(mu)} values")
    if not mu.size:
        raise ValueError("mu is empty")

    def job(pool: Pool) -> Floats:
        if y.ndim == 1:
            return model.observe(y, pool).llr(H[0], np.atleast_1d(mu / unit))
        return model.llr(y, H[0], np.asarray(mu / unit), pool)

    values = run(job, workers)
    return values if y.ndim == 2 or mu.ndim == 1 else float(values[0])


def null_quantile(
    problem: Problem,
    x: ArrayLike,
    h: ArrayLike,
    *,
    level: float,
    draws: int,
    rng: Seed = None,
    workers: int | None = None,
) -> float:
    """The `level` quantile of `llr(h'x, y)` when x is the truth, by Monte Carlo.

    The estimate is the order statistic `ceil((draws + 1) level)`.
    """
    model = model_of(problem)
    truth = pad(model.feasible.locate(problem._unknowns("x", x)))
    H, _ = model.functionals(problem._unknowns("h", h)[None])
    level = as_probability("level", level)
    draws = as_count("draws", draws)
    streams = Streams.of(rng)
    check_draws(draws, level)
    check_size("the sample of draws", (draws,))

    def job(pool: Pool) -> Floats:
        return draw_llr(model.null(truth, H[0], pool), draws, streams, pool)

    return estimate_quantile(run(job, workers), level).value
