"""What `interval` returns."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from ..common import Floats, Table
from ..common.reporting import format_ends
from ..common.status import Status
from ..common.storage import Result

HEADERS = ["low", "high", "status", "critical low", "critical high"]
KINDS = {"two-sided": "", "less": " upper limit", "greater": " lower limit"}
_OF_EACH_LEVEL = [
    "low",
    "high",
    "status",
    "critical",
    "critical_error",
    "critical_margin",
    "worst_x",
    "level",
    "eta",
]


@dataclass(frozen=True, eq=False, repr=False)
class IntervalResult(Result):
    """Confidence intervals and the evidence for them.

    It prints as a table. The shapes are for one functional; with k of them, the first seven fields
    gain a first axis. With several levels they gain one more before that, and `level` and `eta`
    are arrays.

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
    alternative : str
        "two-sided"; or "less" for upper limits, or "greater" for lower ones.
    assumptions : tuple of str
        What the constraints assume of the spectrum's shape, in words.
    evaluations : int
        At how many points a `Forward` or a `Functional` was evaluated. A point counts once with a
        given derivative, and p + 1 times with differences.
    doubts : tuple of str
        For those, in words: where the starts of the fits disagree, and where an interval is the
        hull of values that are not all accepted.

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
    level: Any
    method: str
    s2: float
    fit: Floats
    nuisances: dict[str, float]
    eta: Any
    draws: int
    seed: int
    message: str | None = None
    poor_fit: bool = False
    alternative: str = "two-sided"
    assumptions: tuple[str, ...] = ()
    evaluations: int = 0
    doubts: tuple[str, ...] = ()

    def by_level(self) -> list["IntervalResult"]:
        """Take the result of several levels apart.

        Returns
        -------
        list of IntervalResult
            One for each level, in their order. `draws` stays that of all together.
        """
        if not np.ndim(self.level):
            return [self]

        def at(i: int, values: Any) -> Any:
            part = None if values is None else values[i]
            return part.item() if isinstance(part, np.generic) else part

        return [
            replace(self, **{name: at(i, getattr(self, name)) for name in _OF_EACH_LEVEL})
            for i in range(len(self.level))
        ]

    def _records(self) -> list[dict[str, Any]]:
        return [
            {"level": one.level, "h": i, "low": low, "high": high, "status": str(status)}
            | {"critical_low": critical[0], "critical_high": critical[1]}
            | {"critical_error_low": error[0], "critical_error_high": error[1]}
            | {"alternative": self.alternative, "method": self.method}
            | {"assumptions": "; ".join(self.assumptions)}
            for one in self.by_level()
            for i, (low, high, status, critical, error) in enumerate(_intervals(one))
        ]

    def _parts(self) -> list[str | Table]:
        results = self.by_level()
        body = [
            [f"{one.level:.10g}", str(i), *row]
            for one in results
            for i, row in enumerate(table_rows(one))
        ]
        is_shown = [np.ndim(self.level), np.ndim(results[0].low), *HEADERS]
        headers, *body = (
            list(compress(row, is_shown)) for row in (["level", "h", *HEADERS], *body)
        )
        title = f"{self.method}{KINDS[self.alternative]} at {levels_in_words(self.level)}"
        parts: list[str | Table] = [caption_of(title, self), Table(body, headers)]
        if (margins := self.critical_margin[self.critical_margin >= 0.005]).size:
            parts.append(
                f"The critical values include up to {margins.max():.2f} for what the search may "
                "have left to gain."
            )
        return [*parts, *stated(self.assumptions), *footing(self), *filter(None, [self.message])]


def stated(assumptions: Sequence[str]) -> list[str]:
    """The sentence that states them, if there are any."""
    return [f"This assumes that {'; and that '.join(assumptions)}."] if assumptions else []


def footing(result: Any) -> list[str]:
    """What a nonlinear result rests on."""
    if not result.evaluations:
        return []
    fits = f"This rests on local fits from several starts, and {result.evaluations:,} evaluations."
    return [fits, *result.doubts]


def levels_in_words(level: Any) -> str:
    numbers = ", ".join(f"{one:.10g}" for one in np.ravel(level))
    return f"levels {numbers}" if np.size(level) > 1 else f"level {numbers}"


def caption_of(title: str, result: Any) -> str:
    """With the fit, and what is needed to repeat any toys."""
    caption = f"{title}, s2 = {round(result.s2, 9):.4g}"
    return f"{caption}, {result.draws:,} draws, seed {result.seed}" if result.draws else caption


def _format_critical(value: float, error: float) -> str:
    if math.isnan(value):
        return "-"
    return f"{value:.3g} +- {error:.1g}" if error > 0 else f"{value:.4g}"


def _intervals(result: IntervalResult) -> Iterator[tuple[float, float, Status, Floats, Floats]]:
    """The ends, the status, and the critical values with their errors, of each functional."""
    low, high, status = (
        np.atleast_1d(one).tolist() for one in (result.low, result.high, result.status)
    )
    criticals = np.atleast_2d(result.critical), np.atleast_2d(result.critical_error)
    return zip(low, high, status, *criticals, strict=True)


def table_rows(result: IntervalResult) -> list[list[str]]:
    """One row under HEADERS for each functional, at one level."""
    return [
        [*format_ends(low, high), str(status), *map(_format_critical, critical, error)]
        for low, high, status, critical, error in _intervals(result)
    ]
