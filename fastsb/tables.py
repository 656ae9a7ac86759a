"""Intervals as the cells of a table."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from typing import TYPE_CHECKING

import numpy as np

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
