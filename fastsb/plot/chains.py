"""Figures that show whether chains have mixed."""

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from ..chains import Ensemble
from ..common import Floats, as_floats
from ..common.figures import axes_or_new, labelled
from ..common.mixing import effective_sample_size, r_hat


def _show_diagnostics(ax: Axes, draws: Floats) -> None:
    size = f"{effective_sample_size(draws):,.0f} of {draws.size:,}"
    ax.set_title(f"R-hat {r_hat(draws):.3f}, effective size {size}", fontsize="medium")


def traces(chains: Ensemble | ArrayLike, *, parameter: int = 0, ax: Axes | None = None) -> Axes:
    """Draw one unknown along each Markov chain, to show whether the chains have mixed.

    Chains that have mixed overlap, and show no drift. The title gives R-hat, which is then close to
    1, and the number of independent points that the chains are worth.

    Parameters
    ----------
    chains : Ensemble or array_like, shape (chains, steps, p) or (steps, p)
        What `fastsb.chains.ensemble` returns, or the points of any chains.
    parameter : int
        The index of the unknown to draw.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. Without them, pyplot opens a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If the points have another shape, or are not finite.
    IndexError
        If there is no such unknown.

    Examples
    --------
    >>> import numpy as np
    >>> from matplotlib.figure import Figure
    >>> import fastsb
    >>> points = np.random.default_rng(0).normal(size=(4, 200, 2))
    >>> ax = fastsb.plot.traces(points, parameter=1, ax=Figure().subplots())
    >>> len(ax.lines), ax.get_ylabel()
    (4, 'x[1]')
    """
    points = chains.points if isinstance(chains, Ensemble) else np.asarray(chains)
    draws = as_floats("chains", np.atleast_2d(points[..., parameter]), 2)
    ax = axes_or_new(ax)
    ax.plot(draws.T, linewidth=0.6)
    ax.set(xlabel="step", ylabel=f"x[{parameter}]")
    _show_diagnostics(ax, draws)
    return ax


def largest_quantile(
    ensemble: Ensemble, *, cumulative: bool = False, ax: Axes | None = None
) -> Axes:
    """Draw the largest predicted quantile against the number of points that were sampled.

    The uniform recipe takes its critical value from the largest quantile among its points, so it
    has enough of them once this curve levels off.

    Parameters
    ----------
    ensemble : Ensemble
        What `fastsb.chains.ensemble` returns.
    cumulative : bool
        Whether to draw each chain's running maximum. If not, each size is tried on every separate
        stretch of that length in every chain, and the median and the spread are drawn.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. Without them, pyplot opens a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    AttributeError
        If `ensemble` holds no quantiles, as a bare array of points does not.

    Examples
    --------
    >>> import numpy as np
    >>> from matplotlib.figure import Figure
    >>> import fastsb
    >>> points = np.random.default_rng(0).uniform(size=(4, 200, 2))
    >>> ensemble = fastsb.chains.Ensemble(points, quantiles=3 + points[..., 0])
    >>> ax = fastsb.plot.largest_quantile(ensemble, ax=Figure().subplots())
    >>> ax.get_legend_handles_labels()[1]
    ['10% to 90%', 'median', 'all chains']
    """
    ax, quantiles = axes_or_new(ax), ensemble.quantiles
    steps = quantiles.shape[1]
    if cumulative:
        sizes, running = np.arange(1, steps + 1), np.maximum.accumulate(quantiles, axis=1)
        ax.plot(sizes, running.T, color="C0", linewidth=0.7, alpha=0.6)[0].set_label("each chain")
        ax.plot(sizes, running.max(axis=0), color="C3", label="all chains")
    else:
        sizes = np.unique(np.geomspace(1, steps, 16).round().astype(int))
        groups = (quantiles[:, : steps - steps % size].reshape(-1, size) for size in sizes)
        maxima = [group.max(axis=1) for group in groups]
        low, median, high = np.transpose([np.quantile(found, [0.1, 0.5, 0.9]) for found in maxima])
        ax.fill_between(sizes, low, high, color="C0", alpha=0.25, label="10% to 90%")
        ax.plot(sizes, median, "o-", color="C0", markersize=3, label="median")
        ax.axhline(quantiles.max(), color="C3", label="all chains")
    kind = "cumulative" if cumulative else "fixed"
    labelled(ax, xscale="log", xlabel=f"{kind} sample size", ylabel="largest predicted quantile")
    _show_diagnostics(ax, quantiles)
    return ax
