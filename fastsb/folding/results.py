"""What `fit` returns."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..common.arrays import Floats
from ..common.reporting import Report, Table, format_ends
from ..common.validation import as_count, as_probability
from ..hep.binning import Axis
from ..hep.spectrum import wide_bins
from .evaluator import Evaluator
from .model import FoldingModel
from .posterior import Diagnostics, spaced_out


@dataclass(frozen=True, eq=False, repr=False)
class FoldedFit(Report):
    """A spectrum's fit to the counts, and its posterior. The dicts have the free parameters.

    Attributes
    ----------
    estimate, intervals
        The maximum-likelihood values, and their profile intervals at `level`. No prior enters.
    deviance, expected
        That fit's deviance, with the calibrations' chi-square, and its expected counts.
    draws
        The posterior, as (chains, draws) for each name. ArviZ 1 takes it as
        `arviz.from_dict({"posterior": result.draws})`.
    diagnostics, complaints
        The chains' figures, and the warnings that they gave.
    """

    estimate: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    level: float
    deviance: float
    expected: Floats
    draws: dict[str, Floats]
    diagnostics: Diagnostics
    complaints: tuple[str, ...]
    seed: int
    _model: FoldingModel = field(repr=False)

    @property
    def counts(self) -> Floats:
        return self._model.counts.copy()

    @property
    def true_edges(self) -> Floats:
        return self._model.edges.copy()

    def predictions(self, size: int = 1000) -> tuple[Floats, Floats]:
        """The flux in the true bins, and the expected counts, at up to `size` spaced-out draws."""
        spaced = spaced_out(self.draws, as_count("size", size))
        return Evaluator(self._model).each(self._model.thetas(spaced))

    def band(self, bins: Any = None, *, level: float | None = None) -> tuple[Floats, Floats]:
        """The central posterior interval of the flux in each true bin, or between wide edges."""
        level = self.level if level is None else as_probability("level", level)
        edges = self._model.edges
        sums = wide_bins((Axis(len(edges) - 1, edges),), bins)[1][:, 1 : len(edges)]
        low, high = np.quantile(
            self.predictions(4000)[0] @ sums.T, [(1 - level) / 2, (1 + level) / 2], axis=0
        )
        return low, high

    def _parts(self) -> list[str | Table]:
        chains, draws = next(iter(self.draws.values())).shape
        caption = (
            f"deviance {self.deviance:.5g} for {len(self.expected)} bins; profile intervals at "
        )
        caption += f"level {self.level:.10g}; {chains} chains of {draws:,} draws, seed {self.seed}"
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
        return [caption, Table(body, headers), *(f"Warning: {one}" for one in self.complaints)]
