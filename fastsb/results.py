"""What `interval` returns."""

import json
from dataclasses import dataclass, fields
from enum import StrEnum
from typing import Any

import numpy as np

from .kernels.jit import Floats


class Status(StrEnum):
    """What kind of interval this is. Each member equals its name as a string."""

    OK = "ok"
    UNBOUNDED = "unbounded"  # an end is infinite
    POOR_FIT = "poor_fit"  # the data reject the model
    EMPTY = "empty"  # the method accepts no point, and the ends are NaN


def to_plain(value: Any) -> Any:
    """Nested values as strict JSON can hold them: NaN as null, infinity as "inf" or "-inf"."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): to_plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [to_plain(item) for item in value]
    if isinstance(value, float) and not np.isfinite(value):
        return None if np.isnan(value) else str(value)
    return value


@dataclass(frozen=True, eq=False, repr=False)
class IntervalResult:
    """Confidence intervals and the evidence for them.

    The shapes are for one functional. With k of them, the first six fields gain a first axis.

    Attributes
    ----------
    low, high
        The ends.
    status
        A `Status`.
    critical
        (2,) The largest llr accepted at each end. NaN for an end that needed none.
    critical_error
        (2,) Its Monte Carlo standard deviation: zero if exact, NaN if unknown.
    worst_x
        (2, p) The truth whose quantile is that critical value, or NaN.
    level, method
        As asked for.
    s2
        The chi-square of the best fit, or for counts its deviance.
    fit
        (p,) A best fit; one of many if K is rank-deficient.
    eta
        adaOSB's allowance for the set B, or None.
    draws
        How many llr values were simulated.
    seed
        The `rng` that reproduces this result.
    """

    low: Any
    high: Any
    status: Any
    critical: Floats
    critical_error: Floats
    worst_x: Floats
    level: float
    method: str
    s2: float
    fit: Floats
    eta: float | None
    draws: int
    seed: int

    def to_dict(self) -> dict[str, Any]:
        """The fields as plain values, with NaN as None and infinity as "inf" or "-inf"."""
        return {field.name: to_plain(getattr(self, field.name)) for field in fields(self)}

    def to_json(self) -> str:
        """`to_dict` as strict JSON."""
        return json.dumps(self.to_dict(), allow_nan=False)

    def __repr__(self) -> str:
        from .tables import as_text

        return as_text(self)

    def _repr_html_(self) -> str:
        from .tables import as_html

        return as_html(self)
