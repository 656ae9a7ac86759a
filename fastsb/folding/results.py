"""What `fit` returns."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..common import Floats, Report, Table, as_count, as_probability
from ..common.binning import Axis
from ..common.reporting import format_ends
from ..common.wide_bins import wide_bins
from .evaluator import Evaluator
from .model import FoldingModel
from .posterior import Diagnostics, spaced_out


@dataclass(frozen=True, eq=False, repr=False)
class FoldedFit(Report):
    """A spectrum's fit to the counts, and its posterior. The dicts have the free parameters.

    Attributes
    ----------
    estimate : dict of str to float
        The values at the maximum of the likelihood. No prior enters.
    intervals : dict of str to pair of float
        Their confidence intervals.
    level : float
        The confidence level of those intervals.
    method : str
        The name of their method.
    deviance : float
        Twice the log likelihood by which the best fit falls short of a perfect one, with the
        chi-square of the calibrations.
    expected : ndarray, shape (n,)
        The best fit's expected counts.
    draws : dict of str to ndarray, shape (chains, draws)
        The posterior. ArviZ 1 takes it as `arviz.from_dict({"posterior": result.draws})`.
    diagnostics : Diagnostics
        Each parameter's `r_hat`, `effective_size` and shares of draws `at_bounds`, and the chains'
        `divergences`, mean `acceptance` and number of `gradients`.
    complaints : tuple of str
        The warnings that those figures gave.
    doubts : tuple of str
        Where the starts of the fits disagree, and where an interval is a hull of several.
    seed : int
        Passed as `rng`, it repeats the run.

    Examples
    --------
    >>> import numpy as np
    >>> from fastsb import folding
    >>> edges, K = [1, 2, 4, 8, 16], np.eye(4)  # a perfect detector
    >>> options = {"bounds": {"flux": (0, 5000), "index": (0, 5)}, "draws": 1000, "rng": 0}
    >>> result = folding.fit([800, 400, 200, 100], K, edges, folding.PowerLaw(), **options)
    >>> result.draws["index"].shape, result.complaints
    ((4, 1000), ())
    >>> low, high = result.band([4, 16])  # the flux from 4 to 16
    >>> bool(low[0] < 300 < high[0])
    True
    """

    estimate: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    level: float
    method: str
    deviance: float
    expected: Floats
    draws: dict[str, Floats]
    diagnostics: Diagnostics
    complaints: tuple[str, ...]
    doubts: tuple[str, ...]
    seed: int
    _model: FoldingModel = field(repr=False)

    @property
    def counts(self) -> Floats:
        """The observed counts, shape (n,)."""
        return self._model.counts.copy()

    @property
    def true_edges(self) -> Floats:
        """The edges of the true bins, shape (p + 1,)."""
        return self._model.edges.copy()

    def predictions(self, size: int = 1000) -> tuple[Floats, Floats]:
        """What the model predicts at some of the posterior's draws.

        Parameters
        ----------
        size : int
            The most draws to use. They are evenly spaced along the chains.

        Returns
        -------
        fluxes : ndarray, shape (N, p)
            The flux in each true bin.
        means : ndarray, shape (N, n)
            The expected count in each detected bin.
        """
        spaced = spaced_out(self.draws, as_count("size", size))
        return Evaluator(self._model).each(self._model.thetas(spaced))

    def band(self, bins: Any = None, *, level: float | None = None) -> tuple[Floats, Floats]:
        """The central posterior interval of the flux in each bin, taken by itself.

        Parameters
        ----------
        bins : array_like, int or None
            The edges of wide bins, chosen among the true edges, or their number. None takes the
            true bins.
        level : float or None
            The posterior probability within each interval. None takes the fit's level.

        Returns
        -------
        low, high : ndarray
            The ends, with one entry for each bin.
        """
        level = self.level if level is None else as_probability("level", level)
        edges = self._model.edges
        sums = wide_bins((Axis(len(edges) - 1, edges),), bins)[1][:, 1 : len(edges)]
        fluxes = self.predictions(4000)[0] @ sums.T
        low, high = np.quantile(fluxes, [(1 - level) / 2, (1 + level) / 2], axis=0)
        return low, high

    def _parts(self) -> list[str | Table]:
        chains, draws = next(iter(self.draws.values())).shape
        caption = (
            f"deviance {self.deviance:.5g} for {len(self.expected)} bins; {self.method} intervals "
        )
        caption += f"at level {self.level:.10g}; {chains} chains of {draws:,} draws, "
        caption += f"seed {self.seed}"
        body = [
            [
                name,
                f"{self.estimate[name]:.5g}",
                *format_ends(*self.intervals[name]),
                f"{values.mean():.5g} +- {values.std():.2g}",
                f"{self.diagnostics.r_hat[name]:.3f}",
                f"{self.diagnostics.effective_size[name]:.0f}",
            ]
            for name, values in self.draws.items()
        ]
        headers = ["parameter", "estimate", "low", "high", "posterior", "R-hat", "effective draws"]
        warnings = (f"Warning: {one}" for one in self.complaints)
        return [caption, Table(body, headers), *self.doubts, *warnings]
