"""Figures of p-values and of joint regions."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from ..common import as_vectors
from ..common.figures import axes_or_new, labelled
from ..common.validation import as_levels
from ..inference import ConfidenceCurve, JointRegion


def confidence_curve(
    curves: ConfidenceCurve | Sequence[ConfidenceCurve],
    *,
    levels: ArrayLike = (0.68, 0.95),
    truth: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw p-values against h'x, on a logarithmic axis and with their Monte Carlo errors.

    The interval at a level is where the curve lies above that level's line. An arrow marks a
    p-value that is below the axis, or known only as a bound.

    Parameters
    ----------
    curves : ConfidenceCurve or sequence of ConfidenceCurve
        What `fastsb.confidence_curve` returns.
    levels : float or array_like, shape (L,)
        The levels to draw lines for.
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
        If a level is not between 0 and 1.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> import fastsb
    >>> problem = fastsb.Problem([[1]], noise=fastsb.Gaussian(sigma=1), constraints=None)
    >>> curve = fastsb.confidence_curve(problem, [10], [1])
    >>> fastsb.plot.confidence_curve(curve, ax=Figure().subplots()).get_ylabel()
    'p-value'
    """
    curves = [curves] if isinstance(curves, ConfidenceCurve) else curves
    tails = 1 - as_levels(levels).ravel()
    shown = np.concatenate([tails, *(curve.pvalue for curve in curves)])
    ax, floor = axes_or_new(ax), max(shown[shown > 0].min() / 2, 5e-9)
    for i, curve in enumerate(curves):
        order, colour = np.argsort(curve.mu), f"C{i}"
        mu, pvalue, error = curve.mu[order], curve.pvalue[order], curve.pvalue_error[order]
        is_below = curve.is_upper_bound[order] | (pvalue < floor)
        label = f"{curve.method}, {curve.alternative}"
        drawn = np.where(is_below, np.nan, pvalue)
        ax.errorbar(mu, drawn, np.nan_to_num(error), marker=".", color=colour, label=label)
        ax.plot(mu[is_below], pvalue[is_below].clip(1.3 * floor), "v", color=colour)
    for tail in tails:
        ax.axhline(tail, color="0.5", linestyle=":", linewidth=1)
        place = ax.get_yaxis_transform()
        ax.text(
            0.01, tail, f"level {1 - tail:.10g}", transform=place, va="bottom", fontsize="small"
        )
    if truth is not None:
        ax.axvline(truth, color="0.5", linestyle="--", linewidth=1, label="truth")
    ax.set_yscale("log")
    return labelled(ax, legend_above=True, xlabel="h'x", ylabel="p-value", ylim=(floor, 1.5))


def region(
    regions: JointRegion | Sequence[JointRegion],
    *,
    points: int = 32,
    truth: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the joint confidence regions of two functionals.

    Parameters
    ----------
    regions : JointRegion or sequence of JointRegion
        What `fastsb.region` returns, as for several levels or methods.
    points : int
        The number of points on each outline.
    truth : array_like, shape (2,), optional
        The true values, which are drawn as a star.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. Without them, pyplot opens a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If a region is not of two functionals, is unbounded, or has no area.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> import fastsb, numpy as np
    >>> problem = fastsb.Problem(np.eye(2), noise=fastsb.Gaussian(sigma=1), constraints=None)
    >>> found = fastsb.region(problem, [10, 20], np.eye(2), level=0.68)
    >>> fastsb.plot.region(found, ax=Figure().subplots()).get_legend_handles_labels()[1]
    ['adaosb, level 0.68']
    """
    regions = [regions] if isinstance(regions, JointRegion) else regions
    outlines, ax = [one.outline(points) for one in regions], axes_or_new(ax)
    for i, (one, outline) in enumerate(zip(regions, outlines, strict=True)):
        label = f"{one.method}, level {one.level:g}"
        ax.fill(*outline.T, facecolor=(f"C{i}", 0.2), edgecolor=f"C{i}", label=label)
    if truth is not None:
        ax.plot(
            *as_vectors("truth", truth, 2, "functionals"),
            "*",
            color="0.15",
            markersize=10,
            label="truth",
        )
    return labelled(ax, legend_above=True, xlabel="h[0]'x", ylabel="h[1]'x")
