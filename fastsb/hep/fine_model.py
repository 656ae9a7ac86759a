"""What the unknowns and the noise of an unfolding's problem stand for."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..common import Floats, Ints, read_only
from ..common.binning import Axis
from ..common.wide_bins import wide_bins
from ..problem import Nuisance, Ratio
from .observable import Observable


class WideBins(NamedTuple):
    edges: list[Floats]  # of each axis
    H: Any  # rows or a `Ratio`, in the observable's units
    simulation: Floats  # (k,) in the same

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(one) - 1 for one in self.edges)


@dataclass(frozen=True, eq=False)
class FineModel:
    """With the problem and its data, this is all that new questions need. It is saved."""

    axes: tuple[Axis, ...]  # of the truth
    cells: Ints  # of the migration, for the first unknowns: the true bins, and then flow bins
    is_countable: Any  # for each of those, whether its efficiency is known
    simulated: Floats  # their contents, scaled to the data
    simulated_errors: Floats | None  # None if the response does not show the simulation's spectrum
    nuisances: dict[str, Nuisance]  # the named ones, which the problem may hold in another form
    data_noise: Floats | None  # the variances or the covariance of the data, unless they are counts
    has_simulation_errors: bool
    assumptions: tuple[str, ...]  # other than smoothness
    reference_name: str  # what that compares the spectrum with
    notes: tuple[str, ...]
    misfit: float | None  # a chi-square that rejects the model, but that the shape's errors hide

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    def wide_bins(self, bins: Any, observable: Observable, unknowns: int) -> WideBins:
        edges, sums = wide_bins(self.axes, bins)
        if np.delete(sums, self.cells[self.is_countable], axis=1).any():
            raise ValueError(
                "bins reaches into a true flow bin, whose content this likelihood does not hold: "
                "unfold the histograms with those bins"
            )
        sums = sums[:, self.cells]
        rows = sums * observable.factors(self.axes, edges)[:, None]
        simulation, padding = rows @ self.simulated, (0, unknowns - len(self.cells))
        H = np.pad(rows, ((0, 0), padding))
        if not observable.normalise:
            return WideBins(edges, read_only(H), simulation)
        total = sums.any(axis=0) | (np.arange(len(self.cells)) < math.prod(self.shape))
        return WideBins(
            edges, Ratio(H, np.pad(total, padding)), simulation / (total @ self.simulated)
        )
