"""Results as tables, for terminals and notebooks."""

import html
import math
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from typing import TYPE_CHECKING

import numpy as np
from tabulate import tabulate

if TYPE_CHECKING:
    from .results import IntervalResult

_DIGITS = 5
HEADERS = ["low", "high", "status", "critical low", "critical high"]


def format_ends(low: float, high: float) -> tuple[str, str]:
    """Both ends, rounded outward, with enough digits to show the length."""
    digits, size = _DIGITS, max(abs(low), abs(high))
    if 0 < high - low < math.inf:
        digits = min(max(digits, 3 + math.ceil(math.log10(size / (high - low)))), 15)

    def rounded(value: float, rounding: str) -> str:
        if not math.isfinite(value):
            return str(value)
        # Fifteen digits first, so that the binary 0.3 does not round down to 0.29999.
        number = Context(digits, rounding).plus(Decimal(f"{value:.15g}"))
        return f"{float(number):.{digits}g}"

    return rounded(low, ROUND_FLOOR), rounded(high, ROUND_CEILING)


def _format_critical(value: float, error: float) -> str:
    if math.isnan(value):
        return "-"
    return f"{value:.3g} +- {error:.1g}" if error > 0 else f"{value:.4g}"


def rows(result: "IntervalResult") -> list[list[str]]:
    """One row under HEADERS for each functional."""
    columns = [
        np.atleast_1d(column).tolist() for column in (result.low, result.high, result.status)
    ]
    columns += [np.atleast_2d(result.critical), np.atleast_2d(result.critical_error)]
    return [
        [*format_ends(low, high), str(status), *map(_format_critical, critical, error)]
        for low, high, status, critical, error in zip(*columns, strict=True)
    ]


def render(body: list[list[str]], headers: list[str], style: str = "simple") -> str:
    alignment = ["right" if name in ("low", "high") else "left" for name in headers]
    return tabulate(body, headers, style, disable_numparse=True, colalign=alignment)


def _table(result: "IntervalResult", style: str) -> str:
    if np.ndim(result.low) == 0:
        return render(rows(result), HEADERS, style)
    return render([[str(i), *row] for i, row in enumerate(rows(result))], ["h", *HEADERS], style)


def _caption(result: "IntervalResult") -> str:
    caption = f"{result.method} at level {result.level:.10g}, s2 = {round(result.s2, 9):.4g}"
    return caption + (f", {result.draws:,} draws, seed {result.seed}" if result.draws else "")


def as_text(result: "IntervalResult") -> str:
    return f"{_caption(result)}\n{_table(result, 'simple')}"


def as_html(result: "IntervalResult") -> str:
    return f"<p>{html.escape(_caption(result))}</p>\n{_table(result, 'html')}"
