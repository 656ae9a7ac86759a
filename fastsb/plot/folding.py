"""Figures of a folded fit."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from ..common import Streams, as_floats, as_vectors
from ..common.figures import axes_or_new, labelled, literal
from ..folding import FoldedFit
from ..inference import IntervalResult


def corner(result: FoldedFit, *, figure: Figure | None = None) -> Any:
    """Draw the posterior of each parameter of a fit, and of each pair, with the best fit in red.

    Parameters
    ----------
    result : FoldedFit
        What `fastsb.folding.fit` returns.
    figure : matplotlib.figure.Figure, optional
        An empty figure to draw in. Without one, pyplot opens a new figure.

    Returns
    -------
    ndarray of matplotlib.axes.Axes, shape (d, d)
        The panels for the d free parameters. Those above the diagonal are blank.

    Raises
    ------
    AttributeError
        If `result` holds no posterior draws, as only a `FoldedFit` does.

    Examples
    --------
    >>> import numpy as np
    >>> from matplotlib.figure import Figure
    >>> import fastsb
    >>> counts, K, edges = [510, 240, 130], np.eye(3), [1, 2, 4, 8]
    >>> shape, bounds = fastsb.folding.PowerLaw(), {"flux": (0, 2000), "index": (1, 4)}
    >>> result = fastsb.folding.fit(counts, K, edges, shape, bounds=bounds, method="osb", rng=0)
    >>> axes = fastsb.plot.corner(result, figure=Figure())
    >>> [ax.get_xlabel() for ax in axes[-1]]
    ['flux', 'index']
    """
    names = list(result.draws)
    if figure is None:
        from matplotlib import pyplot  # which picks a backend, so only when asked

        figure = pyplot.figure(figsize=(1 + 2 * len(names),) * 2, layout="constrained")
    axes = figure.subplots(len(names), len(names), sharex="col", squeeze=False)
    for (i, j), ax in np.ndenumerate(axes):
        x, y = result.draws[names[j]].ravel(), result.draws[names[i]].ravel()
        if j > i:
            ax.set_axis_off()
        elif j == i:
            ax.hist(x, 40, histtype="stepfilled", alpha=0.6)
            ax.axvline(result.estimate[names[j]], color="C3", linewidth=1)
            ax.set_yticks([])
        else:
            ax.hist2d(x, y, 40, cmap="Blues", rasterized=True)
            ax.plot(result.estimate[names[j]], result.estimate[names[i]], "+", color="C3")
            ax.set_ylabel(literal(names[i]) if j == 0 else "")
        ax.set_xlabel(literal(names[j]) if i == len(names) - 1 else "")
    return axes


def predictive(
    result: FoldedFit, detected_edges: ArrayLike | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw the counts and the best fit, over the range of counts that a new experiment would give.

    The range is simulated from the posterior, at the level of the fit. Many counts outside it show
    that the spectrum's shape or the response is wrong.

    Parameters
    ----------
    result : FoldedFit
        What `fastsb.folding.fit` returns.
    detected_edges : array_like, shape (n + 1,), optional
        The edges of the measured bins, of which the last may be infinite. Without them, the bins
        are numbered from 0.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. Without them, pyplot opens a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If `detected_edges` has the wrong length.

    Examples
    --------
    >>> import numpy as np
    >>> from matplotlib.figure import Figure
    >>> import fastsb
    >>> counts, K, edges = [510, 240, 130], np.eye(3), [1, 2, 4, 8]
    >>> shape, bounds = fastsb.folding.PowerLaw(), {"flux": (0, 2000), "index": (1, 4)}
    >>> result = fastsb.folding.fit(counts, K, edges, shape, bounds=bounds, method="osb", rng=0)
    >>> ax = fastsb.plot.predictive(result, edges, ax=Figure().subplots())
    >>> ax.get_legend_handles_labels()[1]
    ['predictive, 0.95', 'best fit', 'counts']
    """
    n = len(result.counts)
    edges = np.arange(n + 1) - 0.5
    if detected_edges is not None:
        edges = as_floats("detected_edges", detected_edges, 1, infinite=True)
        if len(edges) > 2 and edges[-1] == np.inf:  # drawn as wide as its neighbour
            edges[-1] = 2 * edges[-2] - edges[-3]
        edges = as_vectors("detected_edges", edges, n + 1, "edges of the bins")
    replicated = Streams(result.seed).generator().poisson(result.predictions()[1])
    low, high = np.quantile(replicated, [(1 - result.level) / 2, (1 + result.level) / 2], axis=0)
    ax = axes_or_new(ax)
    label = f"predictive, {result.level:g}"
    ax.stairs(high, edges, baseline=low, fill=True, alpha=0.35, label=label)
    ax.stairs(result.expected, edges, baseline=None, color="C0", label="best fit")
    ax.plot((edges[1:] + edges[:-1]) / 2, result.counts, ".", color="0.15", label="counts")
    scale = "log" if edges[0] > 0 and edges[-1] > 30 * edges[0] else "linear"
    xlabel = "bin" if detected_edges is None else "detected energy"
    return labelled(ax, xlabel=xlabel, ylabel="counts", xscale=scale)


def folded_band(
    result: FoldedFit, unfolded: IntervalResult, edges: ArrayLike, *, ax: Axes | None = None
) -> Axes:
    """Draw a fit's posterior band of the flux in wide bins, over intervals that assume no shape.

    The difference in width is what the assumed shape buys. Both are at the level of `unfolded`.

    Parameters
    ----------
    result : FoldedFit
        What `fastsb.folding.fit` returns.
    unfolded : IntervalResult
        What `interval` gave for the flux in each of k wide bins.
    edges : array_like, shape (k + 1,)
        The edges of the wide bins. Each is one of the fit's true edges.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. Without them, pyplot opens a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If `edges` has the wrong length, or holds a value that is no true edge.

    Examples
    --------
    >>> import numpy as np
    >>> from matplotlib.figure import Figure
    >>> import fastsb
    >>> counts, K, edges = [510, 240, 130], np.eye(3), [1, 2, 4, 8]
    >>> shape, bounds = fastsb.folding.PowerLaw(), {"flux": (0, 2000), "index": (1, 4)}
    >>> result = fastsb.folding.fit(counts, K, edges, shape, bounds=bounds, method="osb", rng=0)
    >>> problem = fastsb.Problem(K, noise=fastsb.Poisson(), constraints="nonnegative")
    >>> unfolded = fastsb.interval(problem, counts, np.eye(3), method="osb")
    >>> ax = fastsb.plot.folded_band(result, unfolded, edges, ax=Figure().subplots())
    >>> ax.get_legend_handles_labels()[1]
    ['osb, level 0.95', 'posterior, level 0.95']
    """
    edges = as_vectors("edges", edges, np.size(unfolded.low) + 1, "edges of the bins")
    low, high = result.band(edges, level=unfolded.level)
    ends = np.reshape([unfolded.low, unfolded.high], (2, -1))
    shown = np.append(ends, [low, high])
    shown = shown[(shown > 1e-6 * high.min()) & np.isfinite(shown)]
    floor, ceiling = shown.min() / 3, shown.max() * 3
    bottom, top = ends.clip(floor, ceiling)
    ax, level = axes_or_new(ax), f"level {unfolded.level:g}"
    label = f"{unfolded.method}, {level}"
    ax.stairs(top, edges, baseline=bottom, fill=True, alpha=0.35, label=label)
    ax.stairs(high, edges, baseline=low, fill=True, color="C1", label=f"posterior, {level}")
    scale = "log" if edges[0] > 0 else "linear"
    ax.set(xscale=scale, yscale="log", ylim=(floor, ceiling))
    return labelled(ax, xlabel="true energy", ylabel="flux in the bin")
