"""Figures of goodness of fit."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm

from ..common.figures import axes_or_new, literal
from ..gof import Check, DependenceGraph, JointTest, SmoothTest


def comparison_density(
    test: SmoothTest | JointTest, variables: str | Sequence[str] = (), *, ax: Axes | None = None
) -> Axes:
    """The estimated comparison density, and the band that a true model stays in.

    For a joint test, name one or two `variables`. With two, what leaves the band is hatched.
    """
    u = np.linspace(0, 1, 1001)
    if isinstance(test, SmoothTest):
        density, (low, high), label = test.density(u), test.bands(u), "the model's cdf"
    else:
        names = [variables] if isinstance(variables, str) else list(variables or test.variables)
        if len(set(names)) != len(names) or len(names) > 2:
            raise ValueError(f"variables must name one or two of {list(test.variables)}")
        if len(names) == 2:
            return _surface(test, names, axes_or_new(ax))
        density, (low, high) = test.density({names[0]: u}), test.bands({names[0]: u})
        label = f"the model's cdf of {names[0]}"
    ax = axes_or_new(ax)
    ax.fill_between(u, low, high, color="0.85", label=f"a true model, level {test.level:g}")
    ax.axhline(1, color="0.5", linewidth=1)
    ax.plot(u, density, label="estimate" if np.ptp(density) else "estimate: no term is kept")
    ax.set(xlim=(0, 1), xlabel=literal(label), ylabel="true density / model's density")
    ax.legend(fontsize="small")
    return ax


def _surface(test: JointTest, names: list[str], ax: Axes) -> Axes:
    u = np.linspace(0, 1, 121)
    points = dict(zip(names, np.meshgrid(u, u), strict=True))
    density, (_, high) = test.density(points), test.bands(points)
    norm = CenteredNorm(1.0, np.abs(density - 1).max() or 1.0)
    mesh = ax.pcolormesh(u, u, density, cmap="RdBu_r", norm=norm, rasterized=True)
    excess = np.abs(density - 1) - (high - 1)
    if excess.max() > 0:
        ax.contourf(u, u, excess, [0, excess.max()], colors="none", hatches=["//"])
    ax.figure.colorbar(mesh, ax=ax, label="true density / model's density")
    ax.set(xlabel=literal(f"cdf of {names[0]}"), ylabel=literal(f"cdf of {names[1]}"))
    ax.set_title(f"hatched: outside the band of level {test.level:g}", fontsize="small")
    return ax


def dependence_graph(graph: DependenceGraph, *, ax: Axes | None = None) -> Axes:
    """The variables on a circle, with a line for each dependent pair."""
    ax, angles = axes_or_new(ax), 2 * np.pi * np.arange(len(graph.variables)) / len(graph.variables)
    places = dict(
        zip(graph.variables, np.column_stack([np.sin(angles), np.cos(angles)]), strict=True)
    )
    for pair in graph.edges:
        ax.plot(*np.transpose([places[name] for name in pair]), color="C0")
    for name, (x, y) in places.items():
        ax.scatter(x, y, s=16, color="0.15", zorder=3)
        angle, left = np.degrees(np.arctan2(y, x)), x < -1e-9
        text = ax.text(1.06 * x, 1.06 * y, literal(name), va="center", rotation_mode="anchor")
        text.set(rotation=angle + 180 if left else angle, ha="right" if left else "left")
    ax.set(xlim=(-1.4, 1.4), ylim=(-1.4, 1.4), aspect="equal")
    ax.set_axis_off()
    return ax


def residuals(check: Check, *, ax: Axes | None = None) -> Axes:
    """The pulls of a forward model, their smooth part with its band, and the worst window."""
    ax, bins = axes_or_new(ax), np.arange(len(check.pulls))
    ax.fill_between(bins, -check.band, check.band, color="0.85", label="a true model's smooth part")
    ax.hlines([-2, 2], bins[0], bins[-1], color="0.5", linestyle=":", linewidth=1)
    ax.plot(bins, check.pulls, ".", color="0.3", label="pulls")
    ax.plot(bins, check.smoothed, label="smooth part")
    if check.rejected and check.window:
        ends = check.window.first - 0.5, check.window.last + 0.5
        ax.axvspan(*ends, color="C3", alpha=0.2, label="largest misfit")
    ax.set(xlabel="bin", ylabel="(data - fit) / sigma")
    ax.legend(fontsize="small")
    return ax
