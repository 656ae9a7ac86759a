"""Figures of the intervals for one data set."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from ..common import Floats, Pool, Seed, Streams, as_count, as_probability, as_vectors, run
from ..common.figures import axes_or_new, draw_boxes, labelled
from ..inference import IntervalResult, llr
from ..inference.results import KINDS
from ..likelihoods import BergerBoosSet
from ..methods import AdaOSB
from ..problem import Asked, Problem, likelihood_of, quantities_of

Results = IntervalResult | Sequence[IntervalResult]


def _listed(results: Results) -> Sequence[IntervalResult]:
    listed = [results] if isinstance(results, IntervalResult) else results
    return [one for result in listed for one in result.by_level()]


def _label(result: IntervalResult) -> str:
    return f"{result.method}{KINDS[result.alternative]}, level {result.level:g}"


def llr_curve(
    problem: Problem,
    y: ArrayLike,
    h: Asked,
    results: Results,
    *,
    truth: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the llr as a function of h'x, with each result's interval and critical values.

    The llr of a value is how much worse the best fit becomes when h'x is held at that value. An
    interval ends where the curve reaches the method's critical value, which a dot marks.

    Parameters
    ----------
    problem : Problem
        The response, the noise and the constraints.
    y : array_like, shape (n,)
        The data.
    h : array_like, shape (p,), or Ratio, or Functional
        The weights of the functional h'x.
    results : IntervalResult or sequence of IntervalResult
        What `interval` gave for these data and this functional. Each is a bar below the curve.
    truth : float, optional
        The true value of h'x, which is drawn as a dashed line.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. Without them, pyplot opens a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If y or h does not fit the problem, or a result is for several functionals.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> import fastsb
    >>> noise = fastsb.Gaussian(sigma=1)
    >>> problem = fastsb.Problem([[1, 0], [0, 1]], noise=noise, constraints="nonnegative")
    >>> y, h = [3, 1], [1, -1]
    >>> results = [fastsb.interval(problem, y, h, method=name) for name in ("osb", "ssb")]
    >>> ax = fastsb.plot.llr_curve(problem, y, h, results, truth=1.5, ax=Figure().subplots())
    >>> ax.get_legend_handles_labels()[1]
    ['llr', 'osb, level 0.95', 'ssb, level 0.95', 'truth']
    """
    results, quantities = _listed(results), quantities_of(problem, h, batch=False)
    if any(np.ndim(result.low) for result in results):
        raise ValueError("llr_curve takes results for the one functional h")
    ends = np.array([[result.low, result.high] for result in results])
    shown = ends[np.isfinite(ends)]
    with suppress(ValueError):  # a ratio may have no value there
        shown = np.append(shown, quantities.values_at(results[0].fit))
    if truth is not None:
        shown = np.append(shown, truth)
    shown = shown if shown.size else np.zeros(1)
    margin = 0.15 * (np.ptp(shown) or 4 * quantities.units[0])
    left, right = shown.min() - margin, shown.max() + margin
    mu = np.union1d(np.linspace(left, right, 300), shown)
    values = np.asarray(llr(problem, y, h, mu))

    ax = axes_or_new(ax)
    ax.plot(mu, np.where(np.isfinite(values), values, np.nan), color="0.15", label="llr")
    top = np.nanmax(np.append([result.critical for result in results], 1.0)) * 1.6
    for i, (result, pair) in enumerate(zip(results, np.clip(ends, left, right), strict=True)):
        label, colour, height = _label(result), f"C{i}", -0.04 * top * (i + 1)
        ax.plot(pair, [height] * 2, color=colour, linewidth=4, solid_capstyle="butt", label=label)
        ax.plot(pair, result.critical, "o", color=colour)
        ax.vlines(pair, height, np.nan_to_num(result.critical), color=colour, linestyle=":")
    if truth is not None:
        ax.axvline(truth, color="0.5", linestyle="--", linewidth=1, label="truth")
    ax.set(xlim=(left, right), ylim=(-0.04 * top * (len(results) + 1), top))
    return labelled(ax, xlabel="h'x", ylabel="llr, and critical values")


def spectrum(
    results: Results,
    edges: ArrayLike | None = None,
    *,
    truth: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw one interval for each bin, as a box between its ends.

    An arrow marks an infinite end, and the word "empty" an interval that holds no value.

    Parameters
    ----------
    results : IntervalResult or sequence of IntervalResult
        What `interval` gave for k functionals, one for each bin. Several results stand side by
        side.
    edges : array_like, shape (k + 1,), optional
        The edges of the bins. Without them, the bins are numbered from 0.
    truth : array_like, shape (k,), optional
        The true contents of the bins, which are drawn as steps.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. Without them, pyplot opens a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If `edges` or `truth` has the wrong length, or is not finite.

    Examples
    --------
    >>> import numpy as np
    >>> from matplotlib.figure import Figure
    >>> import fastsb
    >>> noise = fastsb.Gaussian(sigma=1)
    >>> problem = fastsb.Problem([[1, 0], [0, 1]], noise=noise, constraints="nonnegative")
    >>> result = fastsb.interval(problem, [9, 0], np.eye(2), method="osb")
    >>> ax = fastsb.plot.spectrum(result, edges=[0, 10, 30], ax=Figure().subplots())
    >>> [f"{box.get_height():.2f}" for box in ax.containers[0]]  # the second stops at zero
    ['3.92', '1.96']
    """
    results = _listed(results)
    k = np.size(results[0].low)
    edges = np.arange(k + 1) - 0.5 if edges is None else edges
    edges = as_vectors("edges", edges, k + 1, "edges of the bins")
    ends = np.array([np.reshape([result.low, result.high], (2, k)) for result in results])
    ax = axes_or_new(ax)
    if truth is not None:
        truth = as_vectors("truth", truth, k, "bins")
        ax.stairs(truth, edges, baseline=None, color="0.15", label="truth", zorder=3)
    draw_boxes(ax, edges, ends, list(map(_label, results)), () if truth is None else truth)
    return labelled(ax, xlabel="bin", ylabel="content")


def berger_boos(
    problem: Problem,
    y: ArrayLike,
    h: ArrayLike,
    *,
    level: float = 0.95,
    size: int = 600,
    rng: Seed = None,
    workers: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw adaOSB's set B for two unknowns, with points coloured by their quantile of the llr.

    B holds the x that meet the constraints and that the data do not rule out: it misses the truth
    with a small probability eta at most. adaOSB takes its critical values from the largest
    quantiles of the llr in B, so the colours show which truths make the interval long.

    Parameters
    ----------
    problem : Problem
        The response, the noise and the constraints, for two unknowns.
    y : array_like, shape (n,)
        The data.
    h : array_like, shape (2,)
        The weights of the functional h'x.
    level : float
        The confidence level of the interval, which sets eta and the quantile.
    size : int
        The number of points, which are spread evenly over B.
    rng : int, numpy.random.Generator or None
        The seed of the points and of the simulations at each.
    workers : int, optional
        The number of threads. Without it, all cores are used.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. Without them, pyplot opens a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If there are not two unknowns, y or h does not fit the problem, or adaOSB cannot treat it.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> import fastsb
    >>> noise = fastsb.Gaussian(sigma=1)
    >>> problem = fastsb.Problem([[1, 0], [0, 1]], noise=noise, constraints="nonnegative")
    >>> ax = Figure().subplots()
    >>> ax = fastsb.plot.berger_boos(problem, [1, 0.3], [1, -1], level=0.68, size=20, rng=0, ax=ax)
    >>> ax.get_legend_handles_labels()[1]
    ['B, eta = 0.01', 'best fit']
    """
    model, y = likelihood_of(problem), problem._data(y)
    if model.unknowns != 2:
        raise ValueError(f"berger_boos draws two unknowns, but the problem has {model.unknowns}")
    H, _ = model.functionals(problem._functional(h)[None])
    level, size, streams = as_probability("level", level), as_count("size", size), Streams.of(rng)
    draws = max(4000, round(100 / (1 - level)))
    recipe = AdaOSB(calibration="uniform", sampler="hit-and-run", samples=size, draws=draws)
    recipe.check_level(model, level)
    eta = recipe.eta_at(level)

    def job(pool: Pool) -> tuple[Floats, ...]:
        region = model.observe(y, pool).berger_boos(eta)
        points, quantiles, _ = recipe.uniform_quantiles(region, H, level, streams, regress=False)
        shown = _outline(region), points, region.observation.fit.x
        return *map(model.to_x, shown), quantiles[0, :, 0]

    outline, points, fit, quantiles = run(job, workers, progress=None)
    ax = axes_or_new(ax)
    ax.plot(*outline.T, color="0.15", linewidth=1, label=f"B, eta = {eta:.2g}")
    dots = ax.scatter(points[:, 0], points[:, 1], c=quantiles, s=14)
    ax.plot(*fit, "*", color="C3", markersize=12, label="best fit")
    ax.figure.colorbar(dots, ax=ax, label=f"{level + eta:.4g} quantile of the llr")
    return labelled(ax, legend_above=True, xlabel="x[0]", ylabel="x[1]")


def _outline(region: BergerBoosSet) -> Floats:
    """The extreme points of B, in directions all the way round."""
    angles = np.linspace(0, 2 * np.pi, 361) + 1e-3
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    return np.array([region.farthest(h) for h in directions])
