"""The figure of an unfolded spectrum."""

from typing import TYPE_CHECKING

import numpy as np

from ..common.figures import axes_or_new, draw_boxes, labelled, literal
from .results import Unfolding

if TYPE_CHECKING:  # matplotlib is optional
    from matplotlib.axes import Axes


def unfolded(result: Unfolding, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the intervals of an unfolding as boxes, over the simulation's spectrum.

    Bins of unequal widths show as densities. Several axes, or a bin with an infinite edge, show as
    one row of contents.

    Parameters
    ----------
    result : Unfolding
        What `fastsb.hep.unfold` returns.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. Without them, pyplot opens a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    AttributeError
        If `result` has no edges, as the result of `interval` has none. Draw that with `spectrum`.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> import fastsb
    >>> edges = [0, 10, 30]
    >>> response = fastsb.hep.Histogram([[800, 100], [200, 400]], [edges, edges])
    >>> result = fastsb.hep.unfold([900, 350], response, truth_axis=1, method="osb")
    >>> fastsb.plot.unfolded(result, ax=Figure().subplots()).get_ylabel()
    'content / width'
    """
    edges, *others = result.axis_edges
    in_a_row = bool(others) or not np.isfinite(edges).all()
    uneven = not in_a_row and not np.allclose(np.diff(edges), edges[1] - edges[0], atol=0)
    widths = np.diff(edges) if uneven else 1.0
    levels, simulation = result.by_level(), result.simulation.ravel() / widths
    ends = np.array([[one.low.ravel(), one.high.ravel()] for one in levels]) / widths
    if in_a_row:
        edges = np.arange(len(simulation) + 1, dtype=float) - 0.5
    labels = [f"{one.method}, level {one.level:g}, {one.kind}" for one in levels]
    draw_boxes(ax := axes_or_new(ax), edges, ends, labels)
    ax.stairs(simulation, edges, baseline=None, color="0.15", label="simulation", zorder=3)
    if in_a_row and len(simulation) <= 30:
        ticks = [" ".join(f"[{a:g}, {b:g})" for a, b in ranges) for _, ranges in result.cells()]
        ax.set_xticks(np.arange(len(simulation)), ticks, rotation=90, fontsize="x-small")
    ax.set_xlabel(literal(", ".join(result.axis_names)))
    return labelled(ax, ylabel="content / width" if uneven else "content")
