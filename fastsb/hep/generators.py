"""How smooth the ratios of other generators to the simulation are, as a guide to the bounds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..common import Floats, Report, Table, as_floats
from ..common.binning import Axis
from ..constraints.smooth import least_bound
from .assumptions import along_axes, axis_names, spectrum_on
from .histograms import as_binned, name_of_bin
from .other_bounds import rounded_up
from .smoothing import smoothed

_MANY_EVENTS = 10


@dataclass(frozen=True, eq=False, repr=False)
class Smoothness(Report):
    """The bounds that other generators need, as `smoothness` returns them.

    With several axes each bound is a tuple, with None for an axis of categories.

    Attributes
    ----------
    step, bend : float or tuple
        The suggested bounds for `Smooth`. Either serves alone.
    steps, bends : dict from str to float or tuple
        The tightest bounds that each generator meets.
    margin : float
        How many times the largest departure of any generator the suggestions allow for.
    axes : tuple of str
        The name of each axis.

    Examples
    --------
    >>> import fastsb
    >>> fastsb.hep.smoothness([0.5, 0.3, 0.2], {"harder": [0.5, 0.33, 0.23]}).steps
    {'harder': 1.1}
    """

    step: Any
    bend: Any
    steps: dict[str, Any]
    bends: dict[str, Any]
    margin: float
    axes: tuple[str, ...]

    _separator = "\n\n"

    def _parts(self) -> list[str | Table]:
        def cell(bound: Any) -> str:
            each = bound if isinstance(bound, tuple) else (bound,)
            return ", ".join("none" if one is None else f"{one:.4g}" for one in each)

        body = [[name, cell(step), cell(self.bends[name])] for name, step in self.steps.items()]
        body.append([f"with a margin of {self.margin:g}", cell(self.step), cell(self.bend)])
        return [
            f"The bounds that each generator needs, along {' and '.join(self.axes)}",
            Table(body, ["generator", "step", "bend"]),
            "Generators that share a flaw do not show it, so theory may call for more.",
        ]


def ratios_to(
    reference: Floats, errors: Floats, generators: Any, axes: tuple[Axis, ...]
) -> dict[str, Floats]:
    """Each generator over an unrolled reference, less its noise; NaN where either is empty."""
    if not isinstance(generators, Mapping) or not generators:
        raise ValueError("generators must be a dict from a name to a histogram of the true bins")
    ratios = {}
    for name, given in generators.items():
        values, own = spectrum_on(f"generators[{name!r}]", given, axes)
        if np.count_nonzero(both := (values > 0) & (reference > 0)) < 2:
            raise ValueError(f"generators[{name!r}] shares no two filled bins with the reference")
        _check_holes(name, values, own, reference, axes)
        logs, variances = np.zeros(len(values)), np.full(len(values), np.inf)
        logs[both] = np.log(values[both] / reference[both])
        variances[both] = (own[both] / values[both]) ** 2 + (errors[both] / reference[both]) ** 2
        ratio = np.where(both, np.exp(smoothed(logs, variances, axes).values), np.nan)
        ratios[str(name)] = ratio.reshape([axis.size for axis in axes], order="F")
    return ratios


def _check_holes(name: str, values: Floats, errors: Floats, reference: Floats, axes: Any) -> None:
    """Refuse an empty bin where the generator would have had many events."""
    weight = np.sum(errors**2) / np.abs(values).sum()
    expected = reference * np.abs(values).sum() / np.abs(reference).sum()
    if (holes := (values <= 0) & (expected > _MANY_EVENTS * weight)).any():
        raise ValueError(
            f"generators[{name!r}] has nothing in true {name_of_bin(axes, int(np.argmax(holes)))}, "
            "unlike the reference, and no bound allows that: use a range that both fill"
        )


def smoothness(truth: Any, generators: Mapping[str, Any], *, margin: float = 2.0) -> Smoothness:
    """Choose the bounds of `Smooth` from how other generators differ from the simulation.

    It does not look at the data, so a bound that is chosen in this way keeps the intervals valid,
    if nature is no rougher. The statistical noise of the histograms is smoothed away first, for
    which whole numbers are counts.

    Parameters
    ----------
    truth : histogram, shape (true,)
        The reference: the simulation's generated spectrum, in the fine true bins.
    generators : dict from str to histogram, shape (true,)
        Other predictions in the same bins. Their normalisation does not matter.
    margin : float
        The suggested bounds allow for this many times the largest departure. It is at least 1.

    Returns
    -------
    Smoothness
        What each generator needs, and the suggested `step` and `bend`.

    Raises
    ------
    ValueError
        For bad input, such as histograms whose bins disagree.

    Examples
    --------
    >>> import fastsb
    >>> found = fastsb.hep.smoothness([0.5, 0.3, 0.2], {"harder": [0.5, 0.33, 0.23]})
    >>> fastsb.Smooth(step=found.step)
    Smooth(step=1.21)
    """
    if (margin := float(as_floats("margin", margin, 0))) < 1:
        raise ValueError(f"margin must be at least 1, not {margin:g}")
    axes = as_binned("truth", truth).axes
    ratios = ratios_to(*spectrum_on("truth", truth, axes), generators, axes)
    is_bounded = np.broadcast_to(np.array(along_axes(1.0, axes), float) == 1, len(axes))

    def shown(values: Floats) -> Any:
        pairs = zip(values.tolist(), is_bounded, strict=True)
        each = tuple(rounded_up(value) if kept else None for value, kept in pairs)
        return each if len(axes) > 1 else each[0]

    steps, bends = (
        np.array([[least_bound(one, i, name) for i in range(len(axes))] for one in ratios.values()])
        for name in ("step", "bend")
    )
    return Smoothness(
        step=shown(steps.max(axis=0) ** margin),
        bend=shown(bends.max(axis=0) * margin),
        steps=dict(zip(ratios, map(shown, steps), strict=True)),
        bends=dict(zip(ratios, map(shown, bends), strict=True)),
        margin=margin,
        axes=tuple(axis_names([axis.label for axis in axes])),
    )
