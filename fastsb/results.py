"""What `interval` returns."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np

from .kernels.jit import Floats
from .reporting import Report, Table
from .tables import HEADERS, rows


class Status(StrEnum):
    """What kind of interval this is. Each member equals its name as a string."""

    OK = "ok"
    UNBOUNDED = "unbounded"  # an end is infinite
    POOR_FIT = "poor_fit"  # the data reject the model
    EMPTY = "empty"  # the method accepts no point, and the ends are NaN


@dataclass(frozen=True, eq=False, repr=False)
class IntervalResult(Report):
    """Confidence intervals and the evidence for them.

    The shapes are for one functional. With k of them, the first seven fields gain a first axis.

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
    critical_margin
        (2,) What the last round of adaOSB's search gained. That estimates what is left to gain, so
        `critical` includes it. NaN where there was no search.
    worst_x
        (2, p) The truth whose quantile is that critical value, less its margin; or NaN.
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
    message
        Why `sps` could not bound an end, or None.
    poor_fit
        Whether the data reject the model. The status says so too, unless it is `empty`.
    """

    low: Any
    high: Any
    status: Any
    critical: Floats
    critical_error: Floats
    critical_margin: Floats
    worst_x: Floats
    level: float
    method: str
    s2: float
    fit: Floats
    eta: float | None
    draws: int
    seed: int
    message: str | None = None
    poor_fit: bool = False

    def _parts(self) -> list[str | Table]:
        caption = f"{self.method} at level {self.level:.10g}, s2 = {round(self.s2, 9):.4g}"
        caption += f", {self.draws:,} draws, seed {self.seed}" if self.draws else ""
        table = Table(rows(self), HEADERS)
        if np.ndim(self.low):
            table = Table([[str(i), *row] for i, row in enumerate(table.body)], ["h", *HEADERS])
        parts: list[str | Table] = [caption, table]
        if (margins := self.critical_margin[self.critical_margin >= 0.005]).size:
            parts.append(
                f"The critical values include up to {margins.max():.2f} for what the search may "
                "have left to gain."
            )
        return [*parts, self.message] if self.message else parts
