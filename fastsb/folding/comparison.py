"""Rival models of the same counts, side by side."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..common.reporting import Report, Table, format_ends
from ..common.streams import Seed, Streams
from ..common.validation import as_count
from ..gof.calibration import format_pvalue
from .goodness import TOYS, check_fit, deviance_pvalue
from .results import FoldedFit


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Report):
    """Rival models side by side: their `fits`, the `pvalues` of their deviances, and `aic`."""

    fits: dict[str, FoldedFit]
    pvalues: dict[str, float]
    toys: dict[str, int]
    aic: dict[str, float]
    seed: int

    def _parts(self) -> list[str | Table]:
        def interval(fit: FoldedFit, name: str) -> str:
            if name not in fit.estimate:
                return "-"
            return f"{fit.estimate[name]:.4g} [{', '.join(format_ends(*fit.intervals[name]))}]"

        fits = self.fits.values()
        names = dict.fromkeys(name for fit in fits for name in fit.estimate)
        body = [[name, *(interval(fit, name) for fit in fits)] for name in names]
        body += [
            ["level", *(f"{fit.level:g}" for fit in fits)],
            ["deviance", *(f"{fit.deviance:.5g}" for fit in fits)],
            ["its p-value", *map(format_pvalue, self.pvalues.values(), self.toys.values())],
            ["AIC", *(f"{value:.5g}" for value in self.aic.values())],
        ]
        return [Table(body, ["", *self.fits])]


def compare(fits: Mapping[str, FoldedFit], *, toys: int = TOYS, rng: Seed = None) -> Comparison:
    """Report rival spectra or responses, fitted to the same counts, beside each other."""
    if not isinstance(fits, Mapping) or not fits:
        raise ValueError("fits must be a dict from each model's name to its fit")
    toys, streams = as_count("toys", toys), Streams.of(rng)
    named = {str(k): v for k, v in fits.items()}
    for name, result in named.items():
        check_fit(f"fits[{name!r}]", result)
        if not np.array_equal(result.counts, next(iter(named.values())).counts):
            raise ValueError(f"fits[{name!r}] is a fit to other counts than the first")
    pvalues, used = {}, {}
    for name, result in named.items():
        pvalues[name], used[name] = deviance_pvalue(result, toys, streams)
    aic = {name: result.deviance + 2 * len(result.estimate) for name, result in named.items()}
    return Comparison(named, pvalues, used, aic, streams.seed)
