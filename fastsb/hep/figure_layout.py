"""Where the wide bins go in the figure of an unfolding: its panels, and their horizontal axis."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..common import Floats, Ints
from ..common.figures import typeset
from .results import Unfolding

if TYPE_CHECKING:  # matplotlib is optional
    from matplotlib.axes import Axes

_MOST_SLICES, _MOST_COLUMNS, _MOST_TICKS = 24, 3, 30
_UNEVEN = 3.0  # widths that differ by this factor may call for a logarithmic axis


class Layout(NamedTuple):
    """The wide bins as panels that share a horizontal axis."""

    panels: list[tuple[str, Ints]]  # the title of each, and its places in `low.ravel()`
    edges: Floats  # finite ones
    label: str
    ticks: list[str]  # of bins that are only named
    is_open: tuple[bool, bool] = (False, False)  # whether the outer edges stand for infinite ones

    @property
    def is_log(self) -> bool:
        return not self.ticks and _is_geometric(self.edges)

    @property
    def centres(self) -> Floats:
        low, high = self.edges[:-1], self.edges[1:]
        return np.sqrt(low * high) if self.is_log else (low + high) / 2

    @property
    def grid(self) -> tuple[int, int]:
        rows = math.ceil(len(self.panels) / _MOST_COLUMNS)
        return rows, math.ceil(len(self.panels) / rows)

    @property
    def inches(self) -> tuple[float, float]:
        rows, columns = self.grid
        return (7.0, 6.6) if len(self.panels) == 1 else (1 + 4.2 * columns, 1 + 4.9 * rows)


def layout_of(result: Unfolding) -> Layout:
    edges, labels = result.axis_edges, result.axis_names
    categories, names = result.categories, result._names_on_axes(4)
    along = next((i for i, own in enumerate(categories) if not own and len(names[i]) > 1), 0)
    places = np.arange(result.simulation.size).reshape(result.simulation.shape)
    if places.size > _MOST_SLICES * places.shape[along]:
        return Layout([("", places.ravel())], np.arange(places.size + 1.0), ", ".join(labels), [])
    places, others = np.moveaxis(places, along, -1), [i for i in range(len(edges)) if i != along]
    panels = []
    for index in np.ndindex(places.shape[:-1]):
        parts = (f"{labels[axis]}: {names[axis][i]}" for axis, i in zip(others, index, strict=True))
        panels.append((",  ".join(parts), places[index]))
    finite = edges[along][np.isfinite(edges[along])]
    if categories[along] or len(finite) < 2:
        return Layout(panels, np.arange(len(names[along]) + 1.0), labels[along], names[along])
    first, last = np.isinf(edges[along][[0, -1]]).tolist()
    # An endless bin is drawn as wide as its neighbour.
    forth, back = (np.log, np.exp) if _is_geometric(finite) else (np.asarray, np.asarray)
    shown = np.pad(forth(finite), (int(first), int(last)), "reflect", reflect_type="odd")
    return Layout(panels, back(shown), labels[along], [], (first, last))


def _is_geometric(edges: Floats) -> bool:
    def unevenness(points: Floats) -> float:
        return float(np.diff(points).max() / np.diff(points).min())

    return edges[0] > 0 and unevenness(edges) > max(_UNEVEN, unevenness(np.log(edges)))


def label_bins(ax: "Axes", layout: Layout, has_label: bool) -> None:
    from matplotlib import ticker

    edges = layout.edges
    if 0 < len(layout.ticks) <= _MOST_TICKS:
        upright = 90 if sum(map(len, layout.ticks)) > 50 else 0
        ax.set_xticks(edges[:-1] + 0.5, map(typeset, layout.ticks), rotation=upright)
        ax.xaxis.set_minor_locator(ticker.NullLocator())
    elif ax.get_xscale() == "log" and edges[-1] < 300 * edges[0]:
        marks = (1, 2, 5) if edges[-1] > 8 * edges[0] else (1, 1.5, 2, 3, 4, 5, 7)
        ax.xaxis.set_major_locator(ticker.LogLocator(subs=marks))
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter(ticker.NullFormatter())
    if any(layout.is_open):
        low, high = edges[int(layout.is_open[0])], edges[-1 - layout.is_open[1]]
        places = ax.xaxis.get_transform().transform(np.append(ax.get_xticks(), [low, high]))
        shares = (places[:-2] - places[-2]) / (places[-1] - places[-2])
        inner = np.asarray(ax.get_xticks())[np.abs(shares - 0.5) < 0.4]
        ticks = {tick: f"{tick:.4g}" for tick in [low, *inner, high]}
        sides = zip(edges[[0, -1]], (r"$-\infty$", r"$\infty$"), layout.is_open, strict=True)
        ticks |= {edge: text for edge, text, is_open in sides if is_open}
        ax.set_xticks(list(ticks), list(ticks.values()))
    ax.set_xlabel(typeset(layout.label) if has_label else "")
