"""What `hypothesis_test` and `confidence_curve` return."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..common import Floats, Table
from ..common.storage import Result
from .results import caption_of, footing, stated

_ALTERNATIVES = {
    "two-sided": "any other value",
    "less": "a smaller one",
    "greater": "a greater one",
}


def _format_pvalue(pvalue: float, error: float, is_bound: bool) -> str:
    if is_bound:
        return f"< {pvalue:.3g}"
    return f"{pvalue:.3g} +- {error:.1g}" if error else f"{pvalue:.4g}"


@dataclass(frozen=True, eq=False, repr=False)
class HypothesisTest(Result):
    """A p-value and the evidence for it. It prints as a table.

    Attributes
    ----------
    pvalue : float
        If the hypothesis holds, a p-value this small has at most this chance, whatever x is. It is
        zero for a mu that the constraints rule out.
    pvalue_error : float
        Its Monte Carlo standard deviation: zero if it is exact, and NaN for a bound.
    is_upper_bound : bool
        Whether the p-value is only known to be below `pvalue`, which for adaOSB is then 1e-8.
    significance : float
        The number of standard deviations beyond which *one* tail of the normal law holds `pvalue`,
        as particle physics counts: 2.9e-7 is five sigma. It is negative above a p-value of a half.
    llr : float
        The observed statistic. It is zero if the best fit lies on the side that a one-sided
        alternative leaves out.
    worst_x : ndarray, shape (p,)
        The truth under the hypothesis whose toys reach that llr most often; NaN without toys.
    mu : float or ndarray, shape (k,)
        The hypothesis.
    alternative, method : str
        As asked for.
    s2 : float
        The chi-square of the best fit, or for counts its deviance.
    fit : ndarray, shape (p,)
        A best fit. As in `worst_x`, the problem's `unknown_nuisances` follow x.
    poor_fit : bool
        Whether the data reject the model itself, as an interval at level 0.95 would say.
    draws : int
        How many llr values were simulated.
    seed : int
        The `rng` that reproduces this result.
    assumptions : tuple of str
        What the constraints assume of the spectrum's shape, in words.
    evaluations, doubts
        For a nonlinear model or quantity, as in an `IntervalResult`.

    Examples
    --------
    >>> import fastsb
    >>> problem = fastsb.Problem([[1]], noise=fastsb.Gaussian(sigma=1), constraints=None)
    >>> fastsb.hypothesis_test(problem, y=[3], h=[1], mu=0, alternative="greater")
    adaosb test of h'x = 0 against a greater one, s2 = 0
    p-value    significance    llr
    ---------  --------------  -----
    0.00135    3.00 sigma      9
    """

    pvalue: float
    pvalue_error: float
    is_upper_bound: bool
    significance: float
    llr: float
    worst_x: Floats
    mu: Any
    alternative: str
    method: str
    s2: float
    fit: Floats
    poor_fit: bool
    draws: int
    seed: int
    assumptions: tuple[str, ...] = ()
    evaluations: int = 0
    doubts: tuple[str, ...] = ()

    def _parts(self) -> list[str | Table]:
        title = f"{self.method} joint test of {np.size(self.mu)} values"
        if np.size(self.mu) == 1:
            against = _ALTERNATIVES[self.alternative]
            title = f"{self.method} test of h'x = {np.ravel(self.mu)[0]:.7g} against {against}"
        sigmas = f"{'> ' if self.is_upper_bound else ''}{self.significance:.2f} sigma"
        pvalue = _format_pvalue(self.pvalue, self.pvalue_error, self.is_upper_bound)
        row = [pvalue, sigmas if self.significance > 0 else "-", f"{self.llr:.4g}"]
        parts: list[str | Table] = [
            caption_of(title, self),
            Table([row], ["p-value", "significance", "llr"]),
        ]
        if self.llr == math.inf:
            parts.append(
                "The hypothesis is impossible, given the constraints and any bins with counts."
            )
        return [*parts, *_remarks(self)]

    def _records(self) -> list[dict[str, Any]]:
        names = ["mu", "pvalue", "pvalue_error", "is_upper_bound", "significance", "llr"]
        return [{name: getattr(self, name) for name in names} | _settings(self)]


@dataclass(frozen=True, eq=False, repr=False)
class ConfidenceCurve(Result):
    """The p-values of a range of values of h'x. It prints as a table.

    Attributes
    ----------
    mu : ndarray, shape (N,)
        The values.
    pvalue, pvalue_error, is_upper_bound, llr : ndarray, shape (N,)
        For each, as in a `HypothesisTest`.
    alternative, method, s2, fit, poor_fit, draws, seed, assumptions, evaluations, doubts
        As there.

    Examples
    --------
    >>> import fastsb
    >>> problem = fastsb.Problem([[1]], noise=fastsb.Gaussian(sigma=1), constraints=None)
    >>> fastsb.confidence_curve(problem, [10], [1], mu=[8, 11])
    adaosb p-values against any other value, s2 = 0
    h'x    p-value    llr
    -----  ---------  -----
    8      0.0455     4
    11     0.3173     1
    """

    mu: Floats
    pvalue: Floats
    pvalue_error: Floats
    is_upper_bound: Any
    llr: Floats
    alternative: str
    method: str
    s2: float
    fit: Floats
    poor_fit: bool
    draws: int
    seed: int
    assumptions: tuple[str, ...] = ()
    evaluations: int = 0
    doubts: tuple[str, ...] = ()

    def _parts(self) -> list[str | Table]:
        title = f"{self.method} p-values against {_ALTERNATIVES[self.alternative]}"
        pvalues = map(_format_pvalue, self.pvalue, self.pvalue_error, self.is_upper_bound)
        rows = zip(self.mu, pvalues, self.llr, strict=True)
        body = [[f"{mu:.7g}", pvalue, f"{llr:.4g}"] for mu, pvalue, llr in rows]
        return [
            caption_of(title, self),
            Table(body, ["h'x", "p-value", "llr"]),
            *_remarks(self),
        ]

    def _records(self) -> list[dict[str, Any]]:
        names = ["mu", "pvalue", "pvalue_error", "is_upper_bound", "llr"]
        rows = zip(*(getattr(self, name) for name in names), strict=True)
        return [dict(zip(names, row, strict=True)) | _settings(self) for row in rows]


def _remarks(result: HypothesisTest | ConfidenceCurve) -> list[str]:
    doubt = ["The data reject the model itself, so a p-value means little."]
    return [*stated(result.assumptions), *footing(result), *(doubt if result.poor_fit else [])]


def _settings(result: HypothesisTest | ConfidenceCurve) -> dict[str, Any]:
    """What every row of a frame repeats."""
    settings = {name: getattr(result, name) for name in ("alternative", "method", "poor_fit")}
    return settings | {"assumptions": "; ".join(result.assumptions)}
