"""From an analyst's histograms to a `Problem`.

Its unknowns are the true bins in range, then the true flow bins that matter, and then, for counts,
one nuisance parameter for each uncertain background and each shift. With Gaussian noise the
nuisances are added to the covariance instead, which gives the same llr.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..kernels.jit import Floats, Ints
from ..noise import Gaussian, Poisson
from ..problem import Problem
from ..validation import as_choice, check_unknowns
from .histograms import Binned, name_of_bin, unrolled
from .inputs import Measurement, read_inputs
from .migration import fakes_in
from .results import Source
from .spectrum import constraints_on, wide_bins
from .uncertainties import (
    EXACT,
    Pilot,
    Uncertainties,
    reweight_to_data,
)


class Posed(NamedTuple):
    problem: Problem
    y: Floats
    H: Floats
    scale: float  # from the simulation to the data
    sources: tuple[Source, ...]
    rows: Ints  # the measured bin of each of the first rows
    notes: tuple[str, ...]


class Analysis:
    """Everything but the data, which a closure test makes for itself."""

    def __init__(
        self,
        data: Binned | None,
        response: Any,
        *,
        truth_axis: int,
        truth: Any = None,
        measured: Any = None,
        true_flow: str = "unknown",
        backgrounds: Any = None,
        background_errors: Any = None,
        shifts: Any = None,
        response_error: bool = True,
        shape_error: bool = True,
        bins: Any = None,
        constraints: Any = "nonnegative",
    ) -> None:
        self.inputs = read_inputs(
            data, response, truth_axis, truth, measured, backgrounds, background_errors, shifts
        )
        migration, simulated = self.inputs.migration, self.inputs.measured
        self.migration = migration
        self.backgrounds, self.shifts = self.inputs.backgrounds, self.inputs.shifts
        self.response_error, self.constraints = response_error, constraints
        self.shape_error = shape_error
        self.edges, H = wide_bins(migration.true_axes, bins)

        inside, K = migration.inside, migration.probabilities
        as_fakes = as_choice("true_flow", true_flow, ("unknown", "fakes")) == "fakes"
        flows = np.flatnonzero(~inside & (H.any(axis=0) | (K.any(axis=0) & (not as_fakes))))
        if truth is not None and np.any(H.any(axis=0) & ~migration.has_misses):
            raise ValueError(
                "bins reaches into a true flow bin, but truth does not say how many events were "
                "generated there: pass it with its flow bins"
            )
        self.cells, self.flows = np.append(np.flatnonzero(inside), flows), len(flows)
        self.K, self.H = K[:, self.cells], H[:, self.cells]
        check_unknowns("the response", self.K)
        self.simulated = migration.generated[self.cells]
        self.unmatched = np.zeros(len(K))
        if simulated is not None:
            self.unmatched = fakes_in(migration, simulated)
        self.fakes = self.unmatched + np.delete(migration.counts, self.cells, axis=1).sum(axis=1)
        self.signal = migration.counts[:, self.cells].sum()
        if self.signal <= 0:
            raise ValueError("the response holds no events in range")
        # As in RooUnfold, the fakes keep their simulated share of the signal.
        self.K += np.outer(self.fakes / self.signal, self.K.sum(axis=0))
        self.background = sum(
            (unrolled(binned.values) for binned, _ in self.backgrounds.values()), np.zeros(len(K))
        )
        self.notes = self._notes(self.inputs.data)

    @property
    def empty_bins(self) -> Ints:
        """The true bins in range, unrolled, that no simulated event was measured from."""
        return np.flatnonzero(~self.K[:, : len(self.cells) - self.flows].any(axis=0))

    def pose(self, measurement: Measurement) -> Posed:
        y, cov = measurement.values, measurement.cov
        # Where the signal is lost in the noise, the noise is its likely size.
        noise = math.sqrt(y.sum() + 1 if cov is None else cov.sum())
        scale = max(np.sum(y - self.background), noise) / np.sum(self.K @ self.simulated)
        factors = np.full(len(self.migration.inside), scale)
        factors[self.cells] *= reweight_to_data(self.K, scale * self.simulated, y, self.background)
        terms = self._uncertainties(Pilot(scale, factors))
        effects = np.reshape([one.effect for one in terms.nuisances], (-1, len(y))).T
        sources = (Source("data", EXACT, measurement.detail), *terms.sources)
        notes = (*self.inputs.readings, *measurement.readings, *self.notes)
        axes = self.migration.true_axes
        rows: Ints = np.arange(len(y))
        if cov is not None:
            if cov.ndim == 1:
                rows = self._rows_with_noise(y, cov)
            total = (np.diag(cov) if cov.ndim == 1 else cov) + np.diag(terms.variance)
            problem = Problem(
                self.K[rows],
                noise=Gaussian(cov=(total + effects @ effects.T)[np.ix_(rows, rows)]),
                constraints=constraints_on(self.constraints, axes, self.flows, []),
                background=self.background[rows],
            )
            return Posed(problem, y[rows], self.H, scale, sources, rows, notes)

        self._check_counts(y, terms.variance)
        k, floors = effects.shape[1], [one.floor for one in terms.nuisances]
        problem = Problem(
            np.block([[self.K, effects], [np.zeros((k, self.K.shape[1])), np.eye(k)]]),
            noise=Poisson(
                auxiliary=Gaussian(sigma=np.ones(k)) if k else None,
                response_sigma=np.sqrt(terms.variance) if terms.variance.any() else None,
            ),
            constraints=constraints_on(self.constraints, axes, self.flows, floors),
            background=np.pad(self.background, (0, k)),
        )
        H = np.pad(self.H, ((0, 0), (0, k)))
        return Posed(problem, np.pad(y, (0, k)), H, scale, sources, rows, notes)

    def _uncertainties(self, pilot: Pilot) -> Uncertainties:
        terms = Uncertainties(np.zeros(len(self.K)))
        terms.add_response_statistics(self.migration, self.unmatched, pilot, self.response_error)
        for name, (binned, error) in self.backgrounds.items():
            terms.add_background(name, binned, error, self.response_error)
        for name, shifted in self.shifts.items():
            terms.add_shift(name, self.migration, shifted, pilot, self.cells)
        return terms

    def _bin(self, where: Any) -> str:
        return f"measured {name_of_bin(self.migration.measured_axes, int(np.argmax(where)))}"

    def _rows_with_noise(self, y: Floats, variances: Floats) -> Ints:
        """All but the bins that hold nothing and could hold nothing."""
        if np.any(
            wrong := (variances == 0) & ((y != 0) | self.K.any(axis=1) | (self.background != 0))
        ):
            raise ValueError(
                f"the data are weighted, and have variance 0 in {self._bin(wrong)}. An empty bin "
                "is not known exactly: merge it with a neighbour, pass cov, or use raw counts"
            )
        return np.flatnonzero(variances)

    def _check_counts(self, y: Floats, variance: Floats) -> None:
        advice = "Counts need means that are not negative: merge bins, or pass cov"
        if (negative := self.migration.counts < 0).any():
            i, cell = np.argwhere(negative)[0]
            raise ValueError(
                f"response has the negative entry {self.migration.counts[i, cell]:g} for "
                f"{self.migration.name_of_cell(cell)} and {self._bin(negative[:, cell])}. {advice}"
            )
        for binned, _ in self.backgrounds.values():
            if (below := unrolled(binned.values) < 0).any():
                raise ValueError(f"{binned.name} is negative in {self._bin(below)}. {advice}")
        if np.any(stray := (y > 0) & ~self.K.any(axis=1) & (self.background + variance == 0)):
            raise ValueError(
                f"data has events in {self._bin(stray)}, where the response and the backgrounds "
                "have none: add a background, merge bins, or leave that bin out"
            )

    def _notes(self, data: Binned | None) -> tuple[str, ...]:
        notes, migration = list(self.migration.notes), self.migration
        spectra = [data] * (data is not None) + [one for one, _ in self.backgrounds.values()]
        for binned in filter(None, spectra):
            if binned.flow_content:
                notes.append(
                    f"The flow bins of {binned.name} hold {binned.flow_content:.4g}, which is not "
                    "fitted: the response counts events measured there as missed."
                )
        if feed := migration.counts[:, self.cells[len(self.cells) - self.flows :]].sum():
            notes.append(
                f"{100 * feed / self.signal:.2g}% of the simulated signal comes from true flow "
                "bins. They are unknowns too, which widens the intervals beside them. To trust the "
                'simulation for them, set true_flow to "fakes".'
            )
        if not migration.has_misses.any():
            notes.append("Neither truth nor the response holds misses, so the efficiency is 1.")
        notes += [
            f"The bins of true axis {i} are the categories {', '.join(axis.categories)}."
            for i, axis in enumerate(migration.true_axes)
            if axis.categories and axis.known_edges is None
        ]
        if self.fakes.any():
            share = 100 * self.fakes.sum() / self.signal
            notes.append(f"Fakes are fixed at {share:.3g}% of the measured signal, as simulated.")
        if len(empty := self.empty_bins):
            names = [name_of_bin(migration.true_axes, i) for i in empty[:5]]
            more = f" and {len(empty) - 5} more" * (len(empty) > 5)
            notes.append(
                f"No simulated event is measured from true {', '.join(names)}{more}, so the data "
                "do not limit the content there."
            )
        return tuple(notes)
