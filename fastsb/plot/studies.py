"""Figures of coverage studies."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes

from ..common.figures import axes_or_new, labelled, literal, write_upright
from ..studies import Study
from ..studies.results import for_functional

_MARKERS = "osD^vP*X"


def _label_methods(ax: Axes, names: list[str]) -> None:
    rotation = 20 if max(map(len, names)) > 8 else 0
    ax.set_xticks(range(len(names)), map(literal, names), rotation=rotation)
    ax.set_xlim(-0.5, len(names) - 0.5)


def coverage(
    studies: Study | Mapping[str, Study], *, functional: int = 0, ax: Axes | None = None
) -> Axes:
    """Draw how often each method's interval held the truth, with the 95% limits of that share.

    A method undercovers if its whole error bar lies below the dashed line of the level.

    Parameters
    ----------
    studies : Study or mapping of str to Study
        What `fastsb.coverage` returns; or studies of several truths by name, as from
        `coverage_hunt`.
    functional : int
        The row of h to show, if the study has several.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. Without them, pyplot opens a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    IndexError
        If there is no such functional.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> import fastsb
    >>> noise = fastsb.Gaussian(sigma=1)
    >>> problem = fastsb.Problem([[1, 0], [0, 1]], noise=noise, constraints="nonnegative")
    >>> study = fastsb.coverage(problem, [1, 2], [1, -1], methods=["osb", "ssb"], trials=20, rng=0)
    >>> ax = fastsb.plot.coverage(study, ax=Figure().subplots())
    >>> [label.get_text() for label in ax.get_xticklabels()]
    ['osb', 'ssb']
    """
    ax = axes_or_new(ax)
    named = {"": studies} if isinstance(studies, Study) else studies
    methods = list(dict.fromkeys(method for study in named.values() for method in study))
    for i, (name, study) in enumerate(named.items()):
        offset = 0.7 * ((i + 0.5) / len(named) - 0.5)
        places = [methods.index(method) + offset for method in study]
        records = for_functional(study, functional).values()
        rates = np.array([found.coverage for found in records])
        limits = np.array([found.coverage_ci for found in records])
        marker, errors = _MARKERS[i % len(_MARKERS)], np.abs(limits.T - rates)
        ax.errorbar(places, rates, errors, fmt=marker, markersize=4, label=literal(name))
    for level in {study.level for study in named.values()}:
        ax.axhline(level, color="0.3", linestyle="--", linewidth=1, label=f"level {level:g}")
    _label_methods(ax, methods)
    return labelled(ax, legend_above=True, ylabel="coverage")


def lengths(study: Study, *, functional: int = 0, ax: Axes | None = None) -> Axes:
    """Draw each method's mean length as a bar, with a line over the middle 80% of its lengths.

    A dashed line marks Pratt's bound where it is known: the least mean length that a method can
    have at this truth, if it is to cover at every truth.

    Parameters
    ----------
    study : Study
        What `fastsb.coverage` returns.
    functional : int
        The row of h to show, if the study has several.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. Without them, pyplot opens a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    IndexError
        If there is no such functional.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> import fastsb
    >>> noise = fastsb.Gaussian(sigma=1)
    >>> problem = fastsb.Problem([[1, 0], [0, 1]], noise=noise, constraints="nonnegative")
    >>> study = fastsb.coverage(problem, [1, 2], [1, -1], methods=["osb", "ssb"], trials=20, rng=0)
    >>> ax = fastsb.plot.lengths(study, ax=Figure().subplots())
    >>> osb, ssb = (bar.get_height() for bar in ax.patches)
    >>> bool(osb < ssb)
    True
    """
    ax, study = axes_or_new(ax), for_functional(study, functional)
    for i, found in enumerate(study.values()):
        mean = found.mean_length
        if np.isfinite(mean):
            spread = np.quantile(found.lengths, [0.1, 0.9])
            ax.bar(i, mean, 0.6, color="C0", alpha=0.6)
            ax.vlines(i, *spread, color="0.15")
        else:
            write_upright(ax, i, "unbounded" if np.isinf(mean) else "failed")
    if np.isfinite(study.pratt_bound):
        label = "least possible for a valid method"
        ax.axhline(study.pratt_bound, color="C3", linestyle="--", linewidth=1, label=label)
        ax.legend(fontsize="small", loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False)
    _label_methods(ax, list(study))
    ax.set_ylabel("mean length, with 10% to 90%")
    return ax
