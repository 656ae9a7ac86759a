"""What is reported for each wide bin: its content, a density, a cross section or a fraction."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ..common import Floats, as_floats
from ..common.binning import Axis
from ..common.validation import as_positive

_LARGEST_ERROR = 0.3
_INVERSE = re.compile(r"(?:1?\s*/\s*(.+?)|(.+?)\s*\$?(?:\^|\*\*)?\{?(?:-1|\u207b\u00b9)\}?\$?)")
# The brackets of eta(jet) hold no unit.
_PHYSICAL = r"(?:[kmgt]?ev|[cm\u03bcn]m|[mn\u03bcp]s|m?rad|deg)\b[^()]*"
_UNIT = re.compile(rf"\s*(?:\[([^\[\]]+)\]|\(({_PHYSICAL})\)|/\s*({_PHYSICAL}))\s*$", re.I)


class Luminosity(NamedTuple):
    value: float
    error: float  # relative
    area: str = ""  # the unit whose inverse it is in, such as fb


def as_luminosity(given: Any) -> Luminosity | None:
    if given is None:
        return None
    if not isinstance(given, tuple | list | np.ndarray) or len(given) not in (2, 3):
        raise ValueError(
            "luminosity must be its value and its relative error, and perhaps its unit, as in "
            f'(140, 0.02, "1/fb"), not {given!r}'
        )
    value, error = as_positive("luminosity", given[0]), float(as_floats("its error", given[1], 0))
    if not 0 <= error <= _LARGEST_ERROR:
        raise ValueError(
            f"the luminosity's error is {error:g}, but must be relative, from 0 to "
            f"{_LARGEST_ERROR:g}; for 2% write 0.02"
        )
    if len(given) == 2:
        return Luminosity(value, error)
    if not (found := _INVERSE.fullmatch(str(given[2]).strip())):
        raise ValueError(f'the luminosity needs a unit such as "1/fb" or "pb^-1", not {given[2]!r}')
    return Luminosity(value, error, found[1] or found[2])


def name_and_unit(label: str) -> tuple[str, str]:
    """Those of an axis."""
    found = _UNIT.search(label)
    return (label[: found.start()], found[found.lastindex or 0]) if found else (label, "")


def widths_of(axis: Axis, edges: Floats) -> Floats:
    """Those of wide bins. Categories have none."""
    return np.ones(len(edges) - 1) if axis.discrete else np.diff(edges)


class Observable(NamedTuple):
    normalise: bool = False
    per_width: bool = False
    luminosity: Luminosity | None = None
    contents_unit: str = "events"

    @property
    def is_cross_section(self) -> bool:
        return self.luminosity is not None and not self.normalise

    def factors(self, axes: Sequence[Axis], edges: Sequence[Floats]) -> Floats:
        """What multiplies the content, or the fraction, of each wide bin."""
        volumes = reduce(np.multiply.outer, map(widths_of, axes, edges)).ravel()
        if self.per_width and not np.isfinite(volumes).all():
            raise ValueError("per_width needs finite edges, but a wide bin has an infinite one")
        luminosity = self.luminosity.value if self.luminosity and not self.normalise else 1.0
        return 1 / (luminosity * (volumes if self.per_width else np.ones(len(volumes))))

    @property
    def name(self) -> str:
        name = "cross section" if self.is_cross_section else "content"
        name = "fraction of the total" if self.normalise else name
        return f"{name} per unit width" if self.per_width else name

    def unit(self, axes: Sequence[Axis]) -> str:
        top = "" if self.normalise else self.contents_unit
        if self.luminosity and not self.normalise:
            top = self.luminosity.area or f"{top}/luminosity"
        units = [name_and_unit(axis.label)[1] for axis in axes if not axis.discrete]
        powers = Counter(
            f"({one})" if "/" in one else one for one in units if one and self.per_width
        )
        below = [f"{one}^{power}" if power > 1 else one for one, power in powers.items()]
        return "/".join([top or "1", *below]) if below else top

    def symbol(self, names: Sequence[str]) -> str:
        """In TeX, given the names of the axes that have widths."""
        letter = r"\sigma" if self.luminosity else "N"
        if not (self.per_width and names):
            return rf"$\Delta {letter} / {letter}$" if self.normalise else f"${letter}$"
        power = f"^{len(names)}" if len(names) > 1 else ""
        top = rf"(1/{letter})\," * self.normalise + rf"\mathrm{{d}}{power}{letter}"
        return f"${top}$ / {' '.join(map(_differential, names))}"


def _differential(name: str) -> str:
    is_one_symbol = re.fullmatch(r"\$[^$+-]+\$|\w|\|\w\|", name)
    return f"d{name}" if is_one_symbol else f"d({name})"
