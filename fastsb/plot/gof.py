"""Figures of goodness of fit."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm

from ..common.figures import axes_or_new, labelled, literal
from ..gof import Check, DependenceGraph, JointTest, SmoothTest


def comparison_density(
    test: SmoothTest | JointTest, variables: str | Sequence[str] = (), *, ax: Axes | None = None
) -> Axes:
    """Draw the estimated comparison density, and the band that it stays in if the model is true.

    The comparison density is the true density over the model's, as a function of the model's cdf.
    It is 1 throughout for a true model, and above 1 where the sample has more points than it
    should.

    Parameters
    ----------
    test : SmoothTest or JointTest
        What `fastsb.gof.smooth_test` or `fastsb.gof.joint_test` returns.
    variables : str or sequence of str
        For a joint test, the one or two variables to draw; without any, all that it has. Two give a
        map of colours, which is hatched where it leaves the band.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. Without them, pyplot opens a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If that makes more than two variables, or one is repeated or unknown.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy import stats
    >>> from matplotlib.figure import Figure
    >>> import fastsb
    >>> sample = np.random.default_rng(0).normal(0.5, 1, size=500)
    >>> test = fastsb.gof.smooth_test(sample, stats.norm(), max_order=2, select=None, rng=0)
    >>> ax = fastsb.plot.comparison_density(test, ax=Figure().subplots())
    >>> density = ax.lines[-1].get_ydata()
    >>> bool(density[0] < 1 < density[-1])  # the sample lies to the right of the model
    True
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
    return labelled(ax, xlim=(0, 1), xlabel=literal(label), ylabel="true density / model's density")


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
    """Draw the variables on a circle, with a line between each pair that was found to be dependent.

    Parameters
    ----------
    graph : DependenceGraph
        What `fastsb.gof.dependence_graph` returns.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. Without them, pyplot opens a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    AttributeError
        If `graph` is the sample itself, and not the result of testing it.

    Examples
    --------
    >>> import numpy as np
    >>> from matplotlib.figure import Figure
    >>> import fastsb
    >>> a, b, c = np.random.default_rng(0).normal(size=(3, 500))
    >>> graph = fastsb.gof.dependence_graph({"a": a, "b": a + b, "c": c}, level=0.99, rng=0)
    >>> ax = fastsb.plot.dependence_graph(graph, ax=Figure().subplots())
    >>> [text.get_text() for text in ax.texts], len(ax.lines)
    (['a', 'b', 'c'], 1)
    """
    ax, angles = axes_or_new(ax), 2 * np.pi * np.arange(len(graph.variables)) / len(graph.variables)
    circle = np.column_stack([np.sin(angles), np.cos(angles)])
    places = dict(zip(graph.variables, circle, strict=True))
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
    """Draw the pulls of a forward model, and their smooth part with its band.

    A pull is the data less the best fit, in standard deviations. If the check rejects the model,
    the run of bins with the largest misfit is shaded.

    Parameters
    ----------
    check : Check
        What `fastsb.gof.check` returns.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. Without them, pyplot opens a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    AttributeError
        If `check` holds no pulls, as the result of another test does not.

    Examples
    --------
    >>> import numpy as np
    >>> from matplotlib.figure import Figure
    >>> import fastsb
    >>> noise = fastsb.Gaussian(sigma=1)
    >>> problem = fastsb.Problem(np.ones((30, 1)), noise=noise, constraints="nonnegative")
    >>> y = np.full(30, 10.0)
    >>> y[20:23] += 4  # a bump that a flat spectrum cannot give
    >>> ax = fastsb.plot.residuals(fastsb.gof.check(problem, y, rng=0), ax=Figure().subplots())
    >>> ax.get_legend_handles_labels()[1]
    ["a true model's smooth part", 'pulls', 'smooth part', 'largest misfit']
    """
    ax, bins = axes_or_new(ax), np.arange(len(check.pulls))
    ax.fill_between(bins, -check.band, check.band, color="0.85", label="a true model's smooth part")
    ax.hlines([-2, 2], bins[0], bins[-1], color="0.5", linestyle=":", linewidth=1)
    ax.plot(bins, check.pulls, ".", color="0.3", label="pulls")
    ax.plot(bins, check.smoothed, label="smooth part")
    if check.rejected and check.window:
        ends = check.window.first - 0.5, check.window.last + 0.5
        ax.axvspan(*ends, color="C3", alpha=0.2, label="largest misfit")
    return labelled(ax, xlabel="bin", ylabel="(data - fit) / sigma")
