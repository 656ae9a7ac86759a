"""What all figures share."""

from matplotlib.axes import Axes

from ..common.reporting import printable

MARKERS = "osD^vP*X"


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # which picks a backend, so only when asked

    return pyplot.subplots(layout="constrained")[1]


def literal(label: str) -> str:
    """A user's label that matplotlib shows as it is, neither as mathematics nor hidden."""
    return ("\N{ZERO WIDTH SPACE}" * label.startswith("_") + printable(label)).replace("$", r"\$")
