"""What all figures share. Matplotlib is optional, so it is imported only to draw."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from .arrays import Floats
from .reporting import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FIGURE_SUFFIXES = (".png", ".pdf", ".svg")
_ROOT_MARKUP = re.compile(r"#[A-Za-z]|[_^]\{")
_LONGEST_FORMULA = 500


def axes_or_new(ax: "Axes | None", inches: tuple[float, float] | None = None) -> "Axes":
    if ax is not None:
        return ax
    from matplotlib import pyplot  # which picks a backend, so only when asked

    return pyplot.subplots(layout="constrained", figsize=inches)[1]


def split_axes(
    ax: "Axes", grid: tuple[int, int], count: int, heights: Sequence[float]
) -> list[list["Axes"]]:
    """Stacks of axes in the room of `ax`, which becomes the first. A stack shares its x axis."""
    if count == len(heights) == 1:
        return [[ax]]
    figure, box = ax.figure, ax.get_position()
    frame = {"left": box.x0, "right": box.x1, "bottom": box.y0, "top": box.y1}
    room = ax.get_subplotspec() or figure.add_gridspec(1, 1, **frame)[0]
    cells = room.subgridspec(grid[0] * len(heights), grid[1], height_ratios=[*heights] * grid[0])
    stacks: list[list[Axes]] = []
    for row, column in (divmod(i, grid[1]) for i in range(count)):
        first, *others = (cells[row * len(heights) + j, column] for j in range(len(heights)))
        top = figure.add_subplot(first) if stacks else ax
        top.set_subplotspec(first)
        top.tick_params(which="both", labelbottom=not others)
        stacks.append([top, *(figure.add_subplot(cell, sharex=top) for cell in others)])
    return stacks


def labelled(ax: "Axes", *, legend_above: bool = False, **properties: Any) -> "Axes":
    """The axes with their labels, limits and legend."""
    ax.set(**properties)
    above: Any = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "frameon": False, "ncols": 3}
    ax.legend(fontsize="small", **(above if legend_above else {}))
    return ax


def literal(label: str) -> str:
    """A user's label that matplotlib shows as it is, neither as mathematics nor hidden."""
    text = printable(label).replace("$", r"\$")
    return f"\N{ZERO WIDTH SPACE}{text}" if text.startswith("_") else text


def as_tex(label: str) -> str:
    """Each word that has ROOT's markup, such as #eta or p_{T}, as a formula of TeX."""

    def converted(found: re.Match[str]) -> str:
        is_marked = not found[0].startswith("$") and _ROOT_MARKUP.search(found[0])
        return "$" + found[0].replace("#", "\\") + "$" if is_marked else found[0]

    return re.sub(r"\$[^$]*\$|[^\s$]+", converted, label)


def typeset(label: str, or_else: str | None = None) -> str:
    """A user's label with its mathematics. If that cannot be parsed, it stays text."""
    from matplotlib.mathtext import MathTextParser

    text = as_tex(printable(label))
    if not text.count("$") or text.count("$") % 2 or len(text) > _LONGEST_FORMULA:
        return literal(label)
    try:
        MathTextParser("path").parse(text)
    except (ValueError, RecursionError):
        return literal(label if or_else is None else or_else)
    return f"\N{ZERO WIDTH SPACE}{text}" if text.startswith("_") else text


@contextmanager
def drawing(
    files: dict[str, bytes],
    names: Iterable[str],
    panels: int = 1,
    inches: tuple[float, float] | None = None,
) -> Iterator[Any]:
    """Yield the axes to draw on, and then add the figure to `files` in the format of each name."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=inches or (1 + 5 * panels, 4.2), layout="constrained")
    yield figure.subplots(1, panels)
    for name in names:
        figure.savefig(image := io.BytesIO(), format=name.rpartition(".")[2].lower(), dpi=130)
        files[name] = image.getvalue()


def draw_boxes(
    ax: "Axes", edges: Floats, ends: Floats, labels: Sequence[str], also_shown: Any = ()
) -> None:
    """Sets of intervals (sets, 2, bins), side by side in each bin. An infinite end is an arrow.

    Such a box stops just beyond the finite ends and the values that are `also_shown`.
    """
    shown = np.append(ends[np.isfinite(ends)], also_shown)
    margin = 0.08 * (np.ptp(shown) or 1.0) if shown.size else 1.0
    floor, ceiling = (shown.min() - margin, shown.max() + margin) if shown.size else (-1.0, 1.0)
    width = 0.9 * np.diff(edges) / len(ends)
    for i, (label, pair) in enumerate(zip(labels, ends, strict=True)):
        centres = edges[:-1] + 0.05 * np.diff(edges) + (i + 0.5) * width
        low, high = np.clip(pair, floor, ceiling)
        style: dict[str, Any] = {"color": f"C{i}", "edgecolor": f"C{i}", "alpha": 0.55}
        for box in ax.bar(centres, high - low, width, low, label=label, **style):
            box.sticky_edges.y.clear()
        for end, drawn, arrow in zip(pair, (low, high), "v^", strict=True):
            ax.plot(centres[np.isinf(end)], drawn[np.isinf(end)], arrow, color=f"C{i}")
        for centre in centres[np.isnan(low)]:
            write_upright(ax, centre, "empty")


def write_upright(ax: "Axes", x: float, text: str) -> None:
    """A word in place of a box that cannot be drawn."""
    ax.text(x, 0.5, text, rotation=90, ha="center", va="center", transform=ax.get_xaxis_transform())
