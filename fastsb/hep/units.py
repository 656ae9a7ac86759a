"""What the contents of a histogram are measured in: counts, a density, or some other unit."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from ..common import Floats
from ..common.binning import Axis, units_differ
from ..common.files.labels import kind_of, rescaled, unit_of
from .histograms import Binned

_PER_BIN = re.compile(r"(/|\bper\b)\s*bin\b(?!.?(width|size))", re.I)
# What shows a density in any text, and what does so in the name of the contents alone.
_DERIVATIVE = (
    r"(?<![a-z])d(n|\W?sig\w*?|\u03c3)\W*[/_{]?\W*d\W?[a-z]|differential|(/|per.)[kmgt]?ev\b"
)
_PER_WIDTH = (
    rf"{_DERIVATIVE}|/|(?<![a-z])(per|frac|flux)(?![a-z])|[\^*a-z]\W{{0,2}}-1\b|\u207b|densit"
)
_PER_STEP = re.compile(r"(?:(?<!\d)/|\bper\b)[\s(]*(\d*\.?\d+)", re.I)
_ENERGY = re.compile(r"(?<![a-z])[kmgt]?ev\b", re.I)
_COUNTS = re.compile(r"(number of )?(counts?|events?|entries|n|#|1|-)?", re.I)


def unit_of_contents(binned: Binned) -> str:
    """ "events" for counts, and nothing if the file gives no unit or the user has overruled it."""
    header = "" if binned.origin.kind == "contents" else binned.origin.header
    unit = re.split(r"/|\bper\b", unit_of(header))[0].strip()
    return "events" if unit and _COUNTS.fullmatch(unit) else unit


def check_same_unit(one: Binned, other: Binned) -> None:
    units = unit_of_contents(one), unit_of_contents(other)
    if units_differ(*units) and not (one.origin.kind or other.origin.kind):
        raise ValueError(
            f"{one.name} is in {units[0]}, but {other.name} in {units[1]}: convert one, or add "
            "as=contents to its source if they are the same"
        )


def _step(header: str) -> float | None:
    """The 20 of "Events / 20 GeV"."""
    return float(found[1]) or None if (found := _PER_STEP.search(header)) else None


def density_factors(binned: Binned, axes: Sequence[Axis]) -> Floats:
    """What turns a density into the contents of these bins."""
    if not all(axis.has_edges and np.isfinite(axis.edges).all() for axis in axes):
        raise ValueError(
            f"{binned.name} is a density, which needs finite edges, but no file gives them"
        )
    labels = " ".join(axis.label for axis in axes)
    per, along = (set(_ENERGY.findall(text.lower())) for text in (binned.origin.header, labels))
    if per and along and per.isdisjoint(along):
        raise ValueError(
            f"{binned.name} holds {binned.origin.header!r}, but its edges are in another unit: "
            "convert one of them"
        )
    volumes = reduce(np.multiply.outer, [np.diff(axis.edges) for axis in axes])
    return volumes / (_step(binned.origin.header) or 1.0)


def check_scale(binned: Binned) -> None:
    origin = binned.origin
    if origin.kind != "contents" and (
        text := rescaled(origin.headers or [origin.header], origin.titles)
    ):
        raise ValueError(
            f"{text!r} suggests that {binned.name} does not hold plain values: convert its "
            "numbers, or if they are right as they stand, add as=contents to its source"
        )


def as_contents(binned: Binned, axes: Sequence[Axis], data: Binned | None = None) -> Binned:
    """A density times the volumes of its bins. What may be one must be declared.

    A background is in the units of the `data`, unless it says otherwise.
    """
    check_scale(binned)
    inherits = data is not None and data.origin.kind == "density" and not binned.origin.kind
    if inherits or binned.origin.kind == "density":
        has_own_unit = re.search(_PER_WIDTH, binned.origin.header, re.I)
        scale = data if data is not None and inherits and not has_own_unit else binned
        factor = np.pad(density_factors(scale, axes), 1, constant_values=1.0)
        variances = None if binned.variances is None else binned.variances * factor**2
        return replace(binned, values=binned.values * factor, variances=variances)
    if not binned.origin.kind and (text := _sign_of_density(binned, axes)):
        option = "pass --density, or " if binned.name == "data" else ""
        raise ValueError(
            f"{binned.name} holds {text!r}, which may not be the contents of its bins. For values "
            f"per unit width {option}read it as FILE:as=density; otherwise as FILE:as=contents"
        )
    return binned


def _sign_of_density(binned: Binned, axes: Sequence[Axis]) -> str:
    """The text, if any, by which the values may be per unit width."""
    origin, header = binned.origin, _PER_BIN.sub("", binned.origin.header)
    widths = np.concatenate([np.diff(axis.edges) for axis in axes])
    if len(axes) == 1 and (step := _step(header)) and np.allclose(widths, step):
        return ""
    if re.search(_PER_WIDTH, header, re.I):
        return origin.header
    if len(binned.axes) > 1 and binned.name != "data":  # a response's titles name the spectrum
        return ""
    # Fractions are no counts, so a file must call its data by a name that is known.
    unknown = header and kind_of(header) != "contents" and not unit_of_contents(binned)
    is_data_file = binned.name == "data" and origin.reading
    if is_data_file and unknown and np.any(binned.values % 1) and np.any(widths != 1):
        return origin.header
    return next((title for title in origin.titles if re.search(_DERIVATIVE, title, re.I)), "")
