"""The likelihood-ratio statistic and its null distribution."""

import numpy as np
from numpy.typing import ArrayLike

from ..calibration.quantile import quantile_at
from ..common import Floats, Pool, Seed, Streams, run
from ..common.monte_carlo import check_draws
from ..common.validation import as_count, as_floats, as_probability, check_size
from ..problem import Asked, Problem, Ratio, likelihood_of, quantities_of


def llr(
    problem: Problem,
    y: ArrayLike,
    h: Asked,
    mu: ArrayLike,
    *,
    workers: int | None = None,
    progress: bool | None = None,
) -> float | Floats:
    """How much the chi-square, or the deviance, of the best fit grows when `h'x` is fixed at mu.

    This log-likelihood ratio, or llr, is the statistic that the intervals invert.

    Parameters
    ----------
    problem : Problem
        The response, the noise and the constraints.
    y : array_like, shape (n,) or (N, n)
        One data set, or N of them.
    h : array_like, shape (p,) or (k, p), or Ratio, or Functional
        The functional: the quantity of interest is h'x. With k of them it is their joint llr.
    mu : float or array_like, shape (N,), (k,) or (N, k)
        The value of h'x to test, or N of them. With k functionals, each has a value for each.
    workers : int
        The number of threads. None stands for all cores. The answer does not depend on it.
    progress : bool
        Whether to show a progress bar. None shows one on a terminal, once the work takes a second.

    Returns
    -------
    float or ndarray, shape (N,)
        An array if y or mu is a batch. It is infinite for a mu that the constraints rule out.

    Raises
    ------
    ValueError
        For bad input. The message names the argument.
    SolverError
        If a solve does not converge.

    Examples
    --------
    >>> import fastsb
    >>> problem = fastsb.Problem([[1]], noise=fastsb.Gaussian(sigma=1), constraints="nonnegative")
    >>> fastsb.llr(problem, y=[2], h=[1], mu=[-1, 0, 2, 5])
    array([inf,  4.,  0.,  9.])
    """
    likelihood_of(problem)
    y, quantities = problem._data(y, batch=True), quantities_of(problem, h)
    model = quantities.model_of(problem).likelihood("the llr")
    if quantities.is_batch:
        values = quantities.as_values("mu", mu, 0, 1, 2)
    else:
        values = as_floats("mu", mu, 0, 1)[..., None]
    if y.ndim == values.ndim == 2 and len(y) != len(values):
        raise ValueError(f"y has {len(y)} data sets but mu has {len(values)} values")
    if not values.size:
        raise ValueError("mu is empty")
    joint, size = model.with_pins(len(quantities)), len(np.atleast_2d(y if y.ndim == 2 else values))

    def job(pool: Pool) -> Floats:
        pool.begin("fitting", size)
        if not isinstance(h, Ratio) and len(quantities) == 1:
            (row,), targets = quantities.rows, (values / quantities.units)[..., 0]
            if y.ndim == 1:
                return model.observe(y, pool).llr(row, np.atleast_1d(targets))
            return model.llr(y, row, targets, pool)
        first = joint.observe(np.atleast_2d(y)[0], pool)
        if y.ndim == 2 and values.ndim == 1 and quantities.slice_at(first, values).llr < np.inf:
            return joint.llr(y, *quantities.equations(first, values), pool)

        def one(span: slice) -> Floats:
            observation = first if y.ndim == 1 else joint.observe(y[span.start], pool)
            own = values if values.ndim == 1 else values[span.start]
            return np.array([quantities.slice_at(observation, own).llr])

        return pool.map_spans(one, size, 1)

    found = run(job, workers, progress)
    return found if 2 in (y.ndim, values.ndim) else float(found[0])


def null_quantile(
    problem: Problem,
    x: ArrayLike,
    h: Asked,
    *,
    level: float,
    draws: int,
    rng: Seed = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> float:
    """The `level` quantile of `llr(h'x, y)` when x is the truth, by Monte Carlo.

    Parameters
    ----------
    problem : Problem
        The response, the noise and the constraints.
    x : array_like, shape (p,)
        The truth. It must meet the constraints.
    h : array_like, shape (p,) or (k, p), or Ratio, or Functional
        The functional: the quantity of interest is h'x. With k of them it is their joint llr.
    level : float
        The probability below the quantile.
    draws : int
        The number of simulated data sets.
    rng : int, Generator or SeedSequence
        The source of the random numbers. With None, a seed is drawn.
    workers : int
        The number of threads. None stands for all cores. The answer does not depend on it.
    progress : bool
        Whether to show a progress bar. None shows one on a terminal, once the work takes a second.

    Returns
    -------
    float
        The order statistic `ceil((draws + 1) level)` of the simulated llr values.

    Raises
    ------
    ValueError
        For bad input. The message names the argument.
    SolverError
        If a solve does not converge.

    Examples
    --------
    At this truth the quantile exceeds the chi-square's 0.99, so `osb` undercovers:

    >>> import fastsb
    >>> example = fastsb.examples.three_d()
    >>> x, h = example.x, example.h
    >>> fastsb.null_quantile(example.problem, x, h, level=0.68, draws=20_000, rng=0) > 1.1
    True
    """
    x, quantities = likelihood_of(problem).truth("x", x), quantities_of(problem, h)
    model = quantities.model_of(problem).likelihood("the llr")
    quantities.check_joint()
    rows = quantities.rows_at(truth := model.locate(x))
    level = as_probability("level", level)
    draws = as_count("draws", draws)
    streams = Streams.of(rng)
    check_draws(draws, level)
    check_size("the sample of draws", (draws,))

    def job(pool: Pool) -> float:
        pool.begin("drawing", draws)
        given = model.with_pins(len(rows)), truth, rows, 1 - level, draws, streams, pool
        return quantile_at(*given, independent=True).value

    return run(job, workers, progress)
