"""Plain numbers from a SOURCE, for the inputs that have no bins of their own."""

from collections.abc import Iterable
from typing import NamedTuple

from ..arrays import Floats
from ..validation import as_choice, as_floats
from .labels import error_form, ranges_of, rescaled
from .roles import read_table
from .sources import Source, read_numbers
from .text import TextTable

_PLAIN = ": convert them, or if they are right as they stand, write FILE:as=contents"


class Array(NamedTuple):
    values: Floats
    reading: str  # how its file was read, in one line; nothing for typed numbers
    labels: Iterable[str]  # of its rows, if it has any


def read_array(text: str, role: str, decimal: str | None) -> Array:
    source = Source.of(text)
    with source.named_in_faults():
        if found := read_numbers(source, role):
            source.allow()
            array = Array(found[0], found[1] or "its array", [])
        else:
            array = _from_table(source, role, decimal)
        values = as_floats(role, array.values, 0, 1, 2, infinite=True)
    shape = " x ".join(map(str, values.shape)) or "1"
    line = f"Read {role} from {text}: {shape} numbers; {array.reading}."
    return Array(values, line if source.path.exists() else "", array.labels)


def _from_table(source: Source, role: str, decimal: str | None) -> Array:
    source.allow("lines", "label", "skip", "as")
    table = read_table(TextTable(source, decimal), histogram=False)
    if "as" in source.settings:
        as_choice("as=", source.settings["as"], ("contents",))
    elif role == "sigma" and error_form(table.names[0]) != "error":
        raise ValueError(f"the column {table.names[0]!r} is no absolute standard deviation{_PLAIN}")
    # These must be in the units of the others, whereas a sample or the data may be in any.
    elif role in ("K", "sigma", "cov") and (text := rescaled(table.names, table.titles)):
        raise ValueError(f"{text!r} suggests that the numbers are not {role} itself{_PLAIN}")
    if not source.name and (ranges := ranges_of(table.names)) and ranges != sorted(ranges):
        raise ValueError(f"the columns {table.names} are out of order: list them after FILE:")
    return Array(table.values, table.reading, table.axes[0][1] if table.axes else [])
