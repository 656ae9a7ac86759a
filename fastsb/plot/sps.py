"""Figures of sign-perturbed sums."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from ..common.figures import axes_or_new, labelled, literal
from ..common.validation import as_floats, as_vectors
from ..sps import Region


def sps_region(region: Region, *, truth: ArrayLike | None = None, ax: Axes | None = None) -> Axes:
    """Draw a region of sign-perturbed sums for two parameters, and its outer ellipsoid.

    Parameters
    ----------
    region : Region
        What `fastsb.sps.region` returns.
    truth : array_like, shape (2,), optional
        The true parameters, which are drawn as a star.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. Without them, pyplot opens a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If the region or `truth` does not have two parameters, or no ellipsoid bounds the region.

    Examples
    --------
    >>> import numpy as np
    >>> from matplotlib.figure import Figure
    >>> import fastsb
    >>> x = np.linspace(-1, 1, 20)
    >>> Phi = np.column_stack([np.ones(20), x])
    >>> y = Phi @ [1, 2] + np.random.default_rng(0).laplace(0, 0.1, size=20)
    >>> region = fastsb.sps.region(Phi, y, level=0.8, rng=0)
    >>> ax = fastsb.plot.sps_region(region, truth=[1, 2], ax=Figure().subplots())
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['region, level 0.8', 'outer ellipsoid', 'estimate', 'truth']
    """
    centre, _, radius = region.ellipsoid
    if len(centre) != 2:
        raise ValueError(f"sps_region draws two parameters, but this region has {len(centre)}")
    if region.message:
        raise ValueError(f"there is no ellipsoid to draw: {region.message}")
    # The grid follows the ellipsoid, which may be very thin.
    axes = np.sqrt(radius) * region._sums.whitened(np.eye(2)).T
    steps, angles = np.linspace(-1.02, 1.02, 241), np.linspace(0, 2 * np.pi, 361)
    grid = centre + np.stack(np.meshgrid(steps, steps), axis=-1) @ axes
    inside = region.contains(grid.reshape(-1, 2)).reshape(grid.shape[:2])
    ax = axes_or_new(ax)
    ax.contourf(grid[..., 0], grid[..., 1], inside, [0.5, 1.5], colors=["C0"], alpha=0.45)
    outline = centre + np.column_stack([np.cos(angles), np.sin(angles)]) @ axes
    ax.plot(*outline.T, color="C0", label="outer ellipsoid")
    ax.plot(*centre, "+", color="0.15", label="estimate")
    if truth is not None:
        ax.plot(*as_vectors("truth", truth, 2, "parameters"), "*", color="C3", label="truth")
    area = Patch(color="C0", alpha=0.45, label=f"region, level {region.level:g}")
    ax.legend(handles=[area, *ax.get_legend_handles_labels()[0]], fontsize="small")
    ax.set(xlabel="theta[0]", ylabel="theta[1]")
    return ax


def band(x: ArrayLike, ends: ArrayLike, *, label: str = "band", ax: Axes | None = None) -> Axes:
    """Shade a confidence band for a curve. Where an end is infinite, the band runs off the axes.

    Parameters
    ----------
    x : array_like, shape (m,)
        The points at which the band is known, in any order.
    ends : array_like, shape (2, m)
        The lower and the upper ends at those points, as `Region.band` returns them.
    label : str
        The band's name in the legend.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. Without them, pyplot opens a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If x is not a vector of finite numbers, or `ends` has another shape.

    Examples
    --------
    >>> import numpy as np
    >>> from matplotlib.figure import Figure
    >>> import fastsb
    >>> x = np.linspace(-1, 1, 20)
    >>> Phi = np.column_stack([np.ones(20), x])
    >>> y = Phi @ [1, 2] + np.random.default_rng(0).laplace(0, 0.1, size=20)
    >>> region = fastsb.sps.region(Phi, y, level=0.8, rng=0)
    >>> ax = fastsb.plot.band(x, region.band(Phi), label="80% band", ax=Figure().subplots())
    >>> ax.get_legend_handles_labels()[1]
    ['80% band']
    """
    x, ends = as_floats("x", x, 1), np.asarray(ends, dtype=float)
    if ends.shape != (2, len(x)):
        raise ValueError(f"ends must be low and high, each of {len(x)} values, not {ends.shape}")
    ax, order = axes_or_new(ax), np.argsort(x)
    finite = ends[np.isfinite(ends)]
    limits = (finite.min(), finite.max()) if finite.size else ax.get_ylim()
    far = 10 * (limits[1] - limits[0]) or 1.0
    low, high = ends[:, order].clip(limits[0] - far, limits[1] + far)
    ax.fill_between(x[order], low, high, alpha=0.35, linewidth=0, label=literal(label))
    if np.isinf(ends).any():
        ax.set_ylim(limits[0] - far / 100, limits[1] + far / 100)
    return labelled(ax)
