"""What the contents of a histogram are measured in: counts, a density, or some other unit."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from ..files.labels import unit_of
from ..kernels.jit import Floats
from .binning import Axis, units_differ
from .histograms import Binned

_PER_BIN = re.compile(r"(/|\bper\b)\s*bin\b(?!.?(width|size))", re.I)
_PER_WIDTH = re.compile(r"(?:/|\bper\b)[\s(]*(\d*\.?\d+)?|[\^*a-z]\W{0,2}-1\b|\u207b|densit", re.I)
_COUNTS = re.compile(r"(number of )?(counts?|events?|entries|n|#|1|-)?", re.I)


def unit_of_contents(binned: Binned) -> str:
    """ "events" for counts, and nothing if the file gives no unit or the user has overruled it."""
    header = binned.origin.header * (binned.origin.kind != "contents")
    unit = re.split(r"/|\bper\b", unit_of(header))[0].strip()
    return "events" if unit and _COUNTS.fullmatch(unit) else unit


def check_same_unit(one: Binned, other: Binned) -> None:
    units = unit_of_contents(one), unit_of_contents(other)
    if units_differ(*units) and not (one.origin.kind or other.origin.kind):
        raise ValueError(
            f"{one.name} is in {units[0]}, but {other.name} in {units[1]}: convert one, or add "
            "as=contents to its source if they are the same"
        )


def volumes_of(name: str, axes: Sequence[Axis]) -> Floats:
    if not all(axis.has_edges and np.isfinite(axis.edges).all() for axis in axes):
        raise ValueError(f"{name} is a density, which needs finite edges, but no file gives them")
    return reduce(np.multiply.outer, [np.diff(axis.edges) for axis in axes])


def as_contents(binned: Binned, axes: Sequence[Axis], default: str = "") -> Binned:
    """A density times the volumes of its bins. What looks like one must be declared."""
    origin = binned.origin
    if (origin.kind or default) == "density":
        factor = np.pad(volumes_of(binned.name, axes), 1, constant_values=1.0)
        variances = None if binned.variances is None else binned.variances * factor**2
        return replace(binned, values=binned.values * factor, variances=variances)
    per = _PER_WIDTH.search(_PER_BIN.sub("", origin.header))
    # "Events / 20 GeV" are plain contents where every bin is 20 wide.
    if per and per[1] and len(axes) == 1 and np.allclose(np.diff(axes[0].edges), float(per[1])):
        per = None
    if not origin.kind and (per or "%" in origin.header):
        raise ValueError(
            f"{binned.name} holds {origin.header!r}, which may not be the contents of its bins. "
            "For values per unit width pass --density, or density=True to hep.read; otherwise add "
            "as=contents to its source, as in FILE:as=contents"
        )
    return binned
