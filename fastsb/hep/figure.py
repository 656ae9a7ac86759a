"""The figure of an unfolded spectrum: bands, predictions and their ratios, for each slice."""

import textwrap
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..common import Floats, Ints
from ..common.figures import as_tex, axes_or_new, split_axes, typeset, write_upright
from ..inference.results import stated
from ..methods import ALTERNATIVES
from .figure_layout import Layout, label_bins, layout_of
from .observable import name_and_unit
from .predictions import as_prediction
from .results import Unfolding

if TYPE_CHECKING:  # matplotlib is optional
    from matplotlib.axes import Axes

# An axis is logarithmic if this share of the bins would be lower than this share of the highest.
_MANY, _LOW = 0.25, 0.05
_ALIKE = 10.0  # panels whose highest bins differ by less than this factor share their scale
_HEIGHTS = [3.0, 1.15]  # of the spectrum and of the ratio
_PALE, _DARK = "#a9cbe6", "#1f4e79"
_LINES = [("#d1495b", "-"), ("#e08e0b", "--"), ("#2a7f62", "-."), ("#7b4b94", ":")]


class Curves(NamedTuple):
    """What is drawn in the bins."""

    bands: dict[str, Floats]  # (2, k) by label, the widest first
    estimate: Floats
    lines: dict[str, Floats]
    side: int  # 1 for upper limits, -1 for lower ones, and else 0

    def part(self, places: Ints, divisor: Any = 1.0) -> "Curves":
        bands, lines = (
            {name: values[..., places] / divisor for name, values in group.items()}
            for group in (self.bands, self.lines)
        )
        return Curves(bands, self.estimate[places] / divisor, lines, self.side)

    @property
    def finite(self) -> Floats:
        values = np.concatenate([*map(np.ravel, self.bands.values()), *self.lines.values()])
        return values[np.isfinite(values)]


def _curves(result: Unfolding, predictions: Any, layout: Layout) -> tuple[Curves, str]:
    """With the label of their axis. Bins of unequal widths show as densities."""
    if predictions is not None and not isinstance(predictions, Mapping):
        raise ValueError("predictions must be a dict from a name to the values of the wide bins")
    lines = {"simulation, scaled to the data": result.simulation.ravel()}
    for name, given in (predictions or {}).items():
        lines[str(name)] = as_prediction(
            f"predictions[{name!r}]", given, result.axis_edges, result.unit
        ).ravel()
    levels = sorted(result.by_level(), key=lambda one: -one.level)
    kind = f", {result.kind}".replace(", one at a time", "")
    bands = {
        f"{100 * one.level:.10g}% CL{kind}": np.array([one.low.ravel(), one.high.ravel()])
        for one in levels
    }
    side, observable = ALTERNATIVES[result.intervals.alternative], result.observable
    curves = Curves(bands, result.estimate.ravel() * (np.nan if side else 1), lines, side)
    names = [one for one, own in zip(result.axis_names, result.categories, strict=True) if not own]
    unit, widths = result.unit, np.diff(layout.edges)
    if not (observable.per_width or any(layout.is_open) or np.allclose(widths, widths[0], atol=0)):
        divisors = np.ones(len(curves.estimate))
        for _, places in layout.panels:
            divisors[places] = widths
        curves, names = curves.part(np.arange(len(divisors)), divisors), [layout.label]
        below = name_and_unit(layout.label)[1]
        observable = observable._replace(per_width=True)
        unit = f"{unit or 1}/{below}" if below else unit
    symbol = observable.symbol([as_tex(name_and_unit(name)[0]) for name in names])
    label = f"{symbol}  [{unit.replace('^2', '²').replace('^3', '³')}]" if unit else symbol
    return curves, typeset(
        label, or_else=f"{observable.name} [{unit}]" if unit else observable.name
    )


def unfolded(
    result: Unfolding,
    *,
    predictions: Mapping[str, Any] | None = None,
    ratio: bool = True,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw an unfolding for a paper: a band for each level, predictions, and their ratios.

    Axes are logarithmic where the spectrum needs it, and bins of unequal widths show as densities.
    An unbounded bin is hatched, and limits are lines with arrows. Each slice of a second or third
    axis has a panel, up to 24; more are drawn as one row of bins. Labels may hold TeX between
    dollars, or ROOT's `#eta` and `p_{T}`.

    Parameters
    ----------
    result : Unfolding
        What `fastsb.hep.unfold` returns.
    predictions : dict from str to array_like
        By name, a value for each wide bin in the result's own units. The simulation is always
        drawn.
    ratio : bool
        Whether to add a panel with everything divided by the estimate.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on, whose room all the panels share. Without them, pyplot opens a new
        figure.

    Returns
    -------
    matplotlib.axes.Axes
        Those of the first panel's spectrum. Their `figure` has the others.

    Raises
    ------
    ValueError
        If a prediction does not have the result's bins.
    AttributeError
        If `result` has no edges, as the result of `interval` has none. Draw that with `spectrum`.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> import fastsb
    >>> response = [[800, 100], [200, 400]]
    >>> result = fastsb.hep.unfold([900, 350], response, truth_axis=1, method="osb")
    >>> ax = Figure().subplots()
    >>> fastsb.plot.unfolded(result, predictions={"theory": [1100, 150]}, ax=ax).get_ylabel()
    '$N$  [events]'
    """
    layout = layout_of(result)
    curves, label = _curves(result, predictions, layout)
    ax = axes_or_new(ax, layout.inches)
    is_alone, columns = len(ax.figure.axes) == 1, layout.grid[1]
    heights = _HEIGHTS if ratio and np.any(curves.estimate > 0) else _HEIGHTS[:1]
    stacks = split_axes(ax, layout.grid, len(layout.panels), heights)
    peaks = [curves.part(places).finite.max(initial=0.0) for _, places in layout.panels]
    shared = _spectrum_limits(curves, headroom=0.35) if max(peaks) < _ALIKE * min(peaks) else None
    for i, (stack, (title, places)) in enumerate(zip(stacks, layout.panels, strict=True)):
        own = curves.part(places)
        _draw(stack[0], layout, own, *shared or _spectrum_limits(own, headroom=0.35))
        if len(stack) > 1:
            own = curves.part(places, np.where(own.estimate > 0, own.estimate, np.nan))
            _draw(stack[1], layout, own, _ratio_limits(own), is_log=False, is_ratio=True)
        if not i % columns:
            for panel, text in zip(stack, (label, "ratio to\nestimate"), strict=False):
                panel.set_ylabel(text, loc="center")
        stack[0].set_title(typeset(title), fontsize="small", pad=4)
        label_bins(stack[-1], layout, has_label=i >= len(stacks) - columns)
    ax.legend(fontsize="x-small", frameon=False, loc="best")
    _state_assumptions(ax, result, round(15 * layout.inches[0]) if is_alone else 0)
    return ax


def _spectrum_limits(curves: Curves, headroom: float) -> tuple[Floats, bool]:
    """Those of the vertical axis, and whether it is logarithmic."""
    values, (lows, highs) = curves.finite, list(curves.bands.values())[-1]
    tops = lows[lows > 0] if curves.side < 0 else highs[np.isfinite(highs)]
    is_low = tops < _LOW * tops.max(initial=0.0)
    if len(tops) and is_low.mean() >= _MANY and tops.min() > 0 and not np.any(lows < 0):
        least = max(values[values > 0].min(), tops.min() / 30) / (3 if curves.side else 1)
        low, high = np.log([least, values.max()])
        return np.exp([low - 0.06 * (high - low), high + headroom / 3 * (high - low)]), True
    low, high = values.min(initial=0.0), values.max(initial=0.0)
    span = high - low or 1.0
    return np.array([low - 0.06 * span * (low < 0), high + headroom * span]), False


def _ratio_limits(curves: Curves) -> Floats:
    reach = np.clip(1.15 * np.abs(curves.finite - 1).max(initial=0.0), 1e-6, 1.1)
    return np.array([1 - reach, 1 + reach])


def _draw(
    ax: "Axes", layout: Layout, curves: Curves, limits: Floats, is_log: bool, is_ratio: bool = False
) -> None:
    edges, centres = layout.edges, layout.centres
    ax.set(xscale="log" if layout.is_log else "linear", yscale="log" if is_log else "linear")
    ax.set(xlim=edges[[0, -1]], ylim=limits)
    (_draw_limits if curves.side else _draw_bands)(ax, layout, curves, limits)
    if not is_ratio:
        if not curves.side:
            _draw_unbounded(ax, edges, centres, curves, limits)
        for centre in centres[np.isnan(next(iter(curves.bands.values()))[0])]:
            write_upright(ax, centre, "empty")
    for i, (name, values) in enumerate(curves.lines.items()):
        colour, dashes = _LINES[(i - 1) % len(_LINES)] if i else ("0.35", (0, (2, 1)))
        style: Any = {"color": colour, "linestyle": dashes, "linewidth": 1.5 if i else 1.1}
        ax.stairs(values, edges, baseline=None, label=typeset(name), zorder=3, **style)
        _mark_edge(ax, centres[values < limits[0]], -1, colour)
        _mark_edge(ax, centres[values > limits[1]], 1, colour)
    if np.isfinite(curves.estimate).any():
        size = 4.0 if len(centres) <= 30 else 1.5
        ax.plot(centres, curves.estimate, "ko", markersize=size, label="estimate", zorder=4)


def _mark_edge(ax: "Axes", places: Floats, side: int, colour: Any) -> None:
    """Arrows for what lies above (1) or below (-1) the axes."""
    heights, arrow = np.full(len(places), 0.5 + 0.46 * side), "^" if side > 0 else "v"
    ax.plot(places, heights, arrow, transform=ax.get_xaxis_transform(), color=colour, markersize=5)


def _shades(count: int, darkest: float) -> Any:
    from matplotlib import colormaps

    return colormaps["Blues"](np.linspace(darkest, darkest / 2, count)[::-1])


def _draw_bands(ax: "Axes", layout: Layout, curves: Curves, limits: Floats) -> None:
    shades, style = _shades(len(curves.bands), 0.5), dict[str, Any](fill=True, linewidth=0)
    for (label, ends), shade in zip(curves.bands.items(), shades, strict=True):
        low, high = np.clip(ends, *limits)
        high = np.where(np.isinf(ends).any(axis=0), low, high)
        ax.stairs(high, layout.edges, baseline=low, color=shade, label=label, **style)


def _draw_limits(ax: "Axes", layout: Layout, curves: Curves, limits: Floats) -> None:
    """A line for each, with an arrow into what it allows."""
    from matplotlib import markers

    edges, arrow = layout.edges, markers.CARETDOWNBASE if curves.side > 0 else markers.CARETUPBASE
    shades = _shades(len(curves.bands), 0.95)
    for (label, ends), shade in zip(curves.bands.items(), shades, strict=True):
        values = ends[int(curves.side > 0)].clip(*limits)
        ax.hlines(values, edges[:-1], edges[1:], color=shade, linewidth=2, label=label)
        ax.plot(layout.centres, values, linestyle="", marker=arrow, color=shade, markersize=8)


def _draw_unbounded(
    ax: "Axes", edges: Floats, centres: Floats, curves: Curves, limits: Floats
) -> None:
    """Hatched, with a line at a finite end and an arrow towards an infinite one."""
    label: str | None = "unbounded"
    for ends in curves.bands.values():
        if not (is_open := np.isinf(ends).any(axis=0)).any():
            continue
        (low, high), widths = np.clip(ends, *limits)[:, is_open], np.diff(edges)[is_open]
        style: Any = {"align": "edge", "fill": False, "hatch": "//", "linewidth": 0}
        ax.bar(edges[:-1][is_open], high - low, widths, low, **style, ec=_PALE, label=label)
        label = None
        for end, side in zip(ends, (-1, 1), strict=True):
            _mark_edge(ax, centres[np.isinf(end)], side, _DARK)
            is_limit = is_open & np.isfinite(end)
            ax.hlines(end[is_limit], edges[:-1][is_limit], edges[1:][is_limit], _DARK, linewidth=1)


def _state_assumptions(ax: "Axes", result: Unfolding, width: int) -> None:
    """Below the figure, in lines of this width; or with none, above the axes."""
    doubt = ["The data reject the model."] if result.intervals.poor_fit else []
    text = " ".join([f"Intervals by {result.method}.", *stated(result.assumptions), *doubt])
    lines = "\n".join(map(typeset, textwrap.wrap(text, width or 70)))
    if width:
        ax.figure.supxlabel(lines, x=0.01, ha="left", fontsize=8.5, color="0.25")
    else:
        ax.set_title(f"{lines}\n{ax.get_title()}".strip(), fontsize="x-small")
