"""Plain numbers from a SOURCE, for the inputs that have no bins of their own."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from ..kernels.jit import Floats
from ..validation import as_floats
from .labels import ranges_of
from .roles import read_table
from .sources import Source, read_numbers
from .text import TextTable


class Array(NamedTuple):
    values: Floats
    reading: str  # how its file was read, in one line; nothing for typed numbers
    labels: Iterable[str]  # of its rows, if it has any


def read_array(text: str, role: str, decimal: str | None) -> Array:
    source, labels = Source.of(text), list[str]()
    with source.named_in_faults():
        if found := read_numbers(source, role):
            source.allow()
            values, how = found[0], found[1] or "its array"
        else:
            source.allow("lines", "label", "skip")
            names, values, axes, _, how = read_table(TextTable(source, decimal), histogram=False)
            if role == "sigma" and re.search(r"%|percent|rel|frac|var|sumw2", names[0], re.I):
                raise ValueError(f"the column {names[0]!r} is no absolute standard deviation")
            if not source.name and (ranges := ranges_of(names)) and ranges != sorted(ranges):
                raise ValueError(f"the columns {names} are out of order: list them after FILE:")
            labels = axes[0][1] if axes else []
        values = as_floats(role, values, 0, 1, 2, infinite=True)
    line = f"Read {role} from {text}: {' x '.join(map(str, values.shape)) or 1} numbers; {how}."
    return Array(values, line * source.path.exists(), labels)
