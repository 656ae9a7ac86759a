"""Rival models of the same counts, side by side."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..common import Report, Seed, Streams, Table, as_count
from ..common.reporting import format_ends
from ..gof.calibration import format_pvalue
from .goodness import TOYS, check_fit, deviance_pvalue
from .results import FoldedFit


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Report):
    """Rival models side by side. Each dict has the models' names as its keys.

    Attributes
    ----------
    fits : dict of str to FoldedFit
        The fits.
    pvalues : dict of str to float
        The p-value of each one's deviance among refitted toys.
    toys : dict of str to int
        The number of toys behind each p-value.
    aic : dict of str to float
        Akaike's criterion: the deviance plus twice the number of free parameters. Lower is better.
    seed : int
        Passed as `rng`, it repeats the run.

    Examples
    --------
    >>> import numpy as np
    >>> from fastsb import folding
    >>> edges, K = [1, 2, 4, 8, 16], np.eye(4)  # a perfect detector
    >>> options = {"bounds": {"flux": (0, 5000), "index": (0, 5)}, "method": "osb", "rng": 0}
    >>> counts, shape = [850, 450, 250, 150], folding.PowerLaw()
    >>> fits = {
    ...     "clean": folding.fit(counts, K, edges, shape, **options),
    ...     "noisy": folding.fit(counts, K, edges, shape, background=50, **options),
    ... }
    >>> rivals = folding.compare(fits, toys=19, rng=0)
    >>> min(rivals.aic, key=rivals.aic.get)
    'noisy'
    """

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


def compare(
    fits: Mapping[str, FoldedFit],
    *,
    toys: int = TOYS,
    rng: Seed = None,
    progress: bool | None = None,
) -> Comparison:
    """Report rival spectra or responses, fitted to the same counts, beside each other.

    Parameters
    ----------
    fits : dict of str to FoldedFit
        Each model's fit, by a name of your choice.
    toys : int
        The most toys to refit. The least possible p-value is `1 / (toys + 1)`. A run stops sooner
        once its p-value is clearly large, in a way that keeps it valid (Besag and Clifford, 1991).
    rng : int, Generator, SeedSequence or None
        The source of randomness. The result's `seed` repeats the run.
    progress : bool
        Whether to show a progress bar. None shows one on a terminal, once the work takes a second.

    Returns
    -------
    Comparison
        Each model's p-value and AIC. It prints as a table, with the estimates.

    Raises
    ------
    ValueError
        For bad input, such as fits to different counts.
    SolverError
        If the fit of a toy does not converge.

    Examples
    --------
    Both models fit these counts, but they disagree on the index:

    >>> import numpy as np
    >>> from fastsb import folding
    >>> edges, K = [1, 2, 4, 8, 16], np.eye(4)  # a perfect detector
    >>> options = {"bounds": {"flux": (0, 5000), "index": (0, 5)}, "method": "osb", "rng": 0}
    >>> counts, shape = [850, 450, 250, 150], folding.PowerLaw()
    >>> fits = {
    ...     "clean": folding.fit(counts, K, edges, shape, **options),
    ...     "noisy": folding.fit(counts, K, edges, shape, background=50, **options),
    ... }
    >>> rivals = folding.compare(fits, toys=19, rng=0)
    >>> {name: round(fit.estimate["index"], 2) for name, fit in rivals.fits.items()}
    {'clean': 1.86, 'noisy': 2.0}
    """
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
        pvalues[name], used[name] = deviance_pvalue(result, toys, streams, progress)
    aic = {name: result.deviance + 2 * len(result.estimate) for name, result in named.items()}
    return Comparison(named, pvalues, used, aic, streams.seed)
