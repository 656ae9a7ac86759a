"""What all results share: they print as tables, and convert to JSON."""

import html
import json
import math
from dataclasses import fields
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from typing import Any, ClassVar, NamedTuple

import numpy as np

_DIGITS = 5
_NUMBERS = ("estimate", "low", "high")


class Table(NamedTuple):
    body: list[list[str]]
    headers: list[str]

    def render(self, style: str = "simple") -> str:
        from tabulate import tabulate

        alignment = ["right" if name in _NUMBERS else "left" for name in self.headers]
        body = [[printable(cell) for cell in row] for row in self.body]
        headers = [printable(name) for name in self.headers]
        return tabulate(body, headers, style, disable_numparse=True, colalign=alignment)


def printable(text: str) -> str:
    """Text whose control characters are spelled out, so that no terminal obeys them."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _digits(low: float, high: float) -> int:
    """Enough to show the length."""
    if not 0 < high - low < math.inf:
        return _DIGITS
    size = max(abs(low), abs(high))
    return min(max(_DIGITS, 3 + math.ceil(math.log10(size / (high - low)))), 15)


def format_inside(value: float, low: float, high: float) -> str:
    """A value with the digits of the ends around it."""
    return "-" if math.isnan(value) else f"{value:.{_digits(low, high)}g}"


def format_ends(low: float, high: float) -> tuple[str, str]:
    """Both ends, rounded outward, with enough digits to show the length."""
    digits = _digits(low, high)

    def rounded(value: float, rounding: str) -> str:
        if not math.isfinite(value):
            return str(value)
        # Fifteen digits first, so that the binary 0.3 does not round down to 0.29999.
        number = Context(digits, rounding).plus(Decimal(f"{value:.15g}"))
        return f"{float(number):.{digits}g}"

    return rounded(low, ROUND_FLOOR), rounded(high, ROUND_CEILING)


def to_plain(value: Any) -> Any:
    """Nested values as strict JSON can hold them: NaN as null, infinity as "inf" or "-inf"."""
    if hasattr(value, "to_dict"):
        return value.to_dict()
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): to_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_plain(item) for item in value]
    if isinstance(value, float) and not np.isfinite(value):
        return None if np.isnan(value) else str(value)
    return value


class Report:
    """A base for dataclasses with `repr=False`. Their JSON omits fields that have it too."""

    _separator: ClassVar[str] = "\n"

    def _parts(self) -> list[str | Table]:
        """Paragraphs and tables, in order."""
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        """The fields as plain values.

        Returns
        -------
        dict
            Arrays are lists, NaN is None, and infinity is "inf" or "-inf".
        """
        shown = [field.name for field in fields(self) if field.repr]  # type: ignore[arg-type]
        return {name: to_plain(getattr(self, name)) for name in shown}

    def to_json(self) -> str:
        """The fields as strict JSON.

        Returns
        -------
        str
            The text of `to_dict`.
        """
        return json.dumps(self.to_dict(), allow_nan=False)

    def __repr__(self) -> str:
        texts = (printable(one) if isinstance(one, str) else one.render() for one in self._parts())
        return self._separator.join(texts)

    def _repr_html_(self) -> str:
        return "\n".join(
            f"<p>{html.escape(part)}</p>" if isinstance(part, str) else part.render("html")
            for part in self._parts()
        )
