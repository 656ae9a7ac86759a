"""How an unfolding depends on the smoothness that it assumes."""

import math

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from ..common.figures import axes_or_new, typeset
from ..hep import Sensitivity

_MOST_NAMED = 12


def sensitivity(result: Sensitivity, *, ax: Axes | None = None) -> Axes:
    """Draw both ends of each wide bin's interval, over its estimate, against the bound.

    Bounds that the data reject are shaded. Lines mark the assumed bound, and what each generator
    needs.

    Parameters
    ----------
    result : Sensitivity
        What `fastsb.hep.sensitivity` returns.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. Without them, pyplot opens a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    AttributeError
        If `result` is of another kind.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> import fastsb
    >>> response = [[800, 100], [200, 400]]
    >>> result = fastsb.hep.unfold([900, 350], response, truth_axis=1, method="osb")
    >>> scan = fastsb.hep.sensitivity(result, step=[1.5, 2, 4])
    >>> fastsb.plot.sensitivity(scan, ax=Figure().subplots()).get_xlabel()
    'assumed step'
    """
    ax, bounds = axes_or_new(ax, (7.5, 4.8)), result.bounds[:-1]
    marks = [result.least_allowed, result.assumed, *result.generators.values()]

    def size(bound: float) -> float:
        return math.log(bound) if result.name == "step" else bound

    sizes = [size(one) for one in [*bounds, *marks] if 0 < size(one) < math.inf] or [0.1]
    least, none = min(sizes) / 2, 3 * max(sizes)

    def place(bound: float) -> float:
        return float(np.clip(size(bound), least, none))

    places = list(map(place, result.bounds))
    middles = (result.low[0] + result.high[0]) / 2
    divisors = np.where(result.estimate > 0, result.estimate, middles)
    divisors = np.where(np.isfinite(divisors) & (divisors > 0), divisors, np.nan)
    colours = colormaps["viridis"](np.linspace(0, 0.9, len(divisors)))
    for j, (name, colour) in enumerate(zip(result.bins, colours, strict=True)):
        label = typeset(name) if len(colours) <= _MOST_NAMED or j in (0, len(colours) - 1) else None
        for ends, own in (result.low, label), (result.high, None):
            ratios = ends[:, j] / divisors[j]
            ax.plot(places[:-1], ratios[:-1], ".-", color=colour, linewidth=1.2, label=own)
            ax.plot(places[-2:], ratios[-2:], ".:", color=colour, linewidth=1.2)
    if size(result.least_allowed) > 0:
        label = f"rejected below {result.least_allowed:.4g}"
        ax.axvspan(least / 1.2, place(result.least_allowed), color="0.88", zorder=0, label=label)
    if result.assumed < math.inf:
        ax.axvline(place(result.assumed), color="k", linewidth=1.2, label="assumed")
    for name, bound in result.generators.items():
        ax.axvline(place(bound), color="0.45", linewidth=0.8, linestyle="--")
        style = {"rotation": 90, "ha": "right", "va": "top", "fontsize": "x-small"}
        ax.text(place(bound), 0.98, typeset(name), style, transform=ax.get_xaxis_transform())
    ax.set(xscale="log", xlim=(least / 1.2, none * 1.2), xlabel=f"assumed {result.name}")
    ax.set_xticks(places, [*(f"{one:.4g}" for one in bounds), "none"])
    ax.set_xticks([], minor=True)
    ax.set_ylim(*np.clip(ax.get_ylim(), -0.1, 2.5))
    ax.set_ylabel(f"ends at level {result.level:g}, over the estimate")
    ax.set_title(result.verdict, fontsize="small")
    ax.legend(fontsize="x-small", frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    return ax
