"""What `interval` returns."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..common import Floats, Report, Table
from ..common.reporting import format_ends

HEADERS = ["low", "high", "status", "critical low", "critical high"]


@dataclass(frozen=True, eq=False, repr=False)
class IntervalResult(Report):
    """Confidence intervals and the evidence for them.

    It prints as a table. The shapes are for one functional; with k of them, the first seven fields
    gain a first axis.

    Attributes
    ----------
    low, high : float
        The ends.
    status : Status
        What kind of interval this is.
    critical : ndarray, shape (2,)
        The largest llr accepted at each end. NaN for an end that needed none.
    critical_error : ndarray, shape (2,)
        Its Monte Carlo standard deviation: zero if exact, NaN if unknown.
    critical_margin : ndarray, shape (2,)
        What the last round of adaOSB's search gained. That estimates what is left to gain, so
        `critical` includes it. NaN where there was no search.
    worst_x : ndarray, shape (2, p)
        The truth whose quantile is that critical value, less its margin; or NaN.
    level : float
        As asked for.
    method : str
        The method's name.
    s2 : float
        The chi-square of the best fit, or for counts its deviance.
    fit : ndarray, shape (p,)
        A best fit, which is one of many if K is rank-deficient. As in `worst_x`, the problem's
        `unknown_nuisances` follow x.
    nuisances : dict from str to float
        The value of each nuisance parameter in that fit, apart from those with `per_bin`.
    eta : float or None
        The part of `1 - level` that adaOSB spends on the set B, or `Affine` on its gap.
    draws : int
        How many llr values were simulated.
    seed : int
        The `rng` that reproduces this result.
    message : str or None
        Why `sps` could not bound an end.
    poor_fit : bool
        Whether the data reject the model. The status says so too, unless it is `empty`.

    Examples
    --------
    >>> import fastsb
    >>> example = fastsb.examples.two_d()
    >>> result = fastsb.interval(example.problem, y=[3, 1], h=[1, 1], method="osb", level=0.6827)
    >>> result
    osb at level 0.6827, s2 = 0
       low    high  status    critical low    critical high
    ------  ------  --------  --------------  ---------------
    2.5857  5.4143  ok        1               1
    >>> result.to_dict()["fit"]
    [3.0, 1.0]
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
    nuisances: dict[str, float]
    eta: float | None
    draws: int
    seed: int
    message: str | None = None
    poor_fit: bool = False

    def _parts(self) -> list[str | Table]:
        caption = f"{self.method} at level {self.level:.10g}, s2 = {round(self.s2, 9):.4g}"
        caption += f", {self.draws:,} draws, seed {self.seed}" if self.draws else ""
        table = Table(table_rows(self), HEADERS)
        if np.ndim(self.low):
            table = Table([[str(i), *row] for i, row in enumerate(table.body)], ["h", *HEADERS])
        parts: list[str | Table] = [caption, table]
        if (margins := self.critical_margin[self.critical_margin >= 0.005]).size:
            parts.append(
                f"The critical values include up to {margins.max():.2f} for what the search may "
                "have left to gain."
            )
        return [*parts, self.message] if self.message else parts


def _format_critical(value: float, error: float) -> str:
    if math.isnan(value):
        return "-"
    return f"{value:.3g} +- {error:.1g}" if error > 0 else f"{value:.4g}"


def table_rows(result: IntervalResult) -> list[list[str]]:
    """One row under HEADERS for each functional."""
    columns = [np.atleast_1d(one).tolist() for one in (result.low, result.high, result.status)]
    columns += [np.atleast_2d(result.critical), np.atleast_2d(result.critical_error)]
    return [
        [*format_ends(low, high), str(status), *map(_format_critical, critical, error)]
        for low, high, status, critical, error in zip(*columns, strict=True)
    ]
