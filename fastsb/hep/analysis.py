"""From an analyst's histograms to a `Problem`.

Its unknowns are the true bins in range, and then the true flow bins that matter. Each uncertain
background and each shift is a nuisance parameter.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..common import Floats, Ints, Pool, as_choice, run
from ..common.validation import check_unknowns
from ..common.wide_bins import wide_bins
from ..likelihoods import Noise, Poisson
from ..problem import Nuisance, Problem
from .histograms import Binned, name_of_bin, unrolled
from .inputs import Inputs, Measurement
from .migration import fakes_in
from .results import APPROXIMATE, EXACT, LEFT_OUT, Source
from .shape import Shape, unexplained_misfit
from .spectrum import constraints_on
from .uncertainties import OFF, SHAPE, STATISTICS, Uncertainties, reweight_to_data

# To save fewer parameters than this, it is not worth trying a problem without them.
_MANY = 12
_FACTORISATIONS = 20  # about what building a problem costs, for a progress bar
_INDEPENDENT = (
    "The errors of the response's entries are taken as independent, which errs on the long side. "
    "Their correlations would need too many parameters, or gain too little."
)
_UNEXPLAINED = (
    "The data reject the model, with a chi-square of {:.4g} that the shape within true bins does "
    "not explain. That shape's errors hide it from s2 and from the model check. Look for a faulty "
    "measured bin, or use finer true bins."
)


class UnfoldingProblem(NamedTuple):
    problem: Problem
    y: Floats
    scale: float  # from the simulation to the data
    sources: tuple[Source, ...]
    rows: Ints  # the measured bin of each of the first rows
    notes: tuple[str, ...]
    misfit: float | None  # a chi-square that rejects the model, but that the shape's errors hide
    # The same with far fewer parameters, and a noise that is no smaller.
    simpler: "UnfoldingProblem | None" = None


class Analysis:
    """Everything but the data, which a closure test makes for itself."""

    def __init__(
        self,
        data: Binned | None,
        response: Any,
        *,
        true_flow: str = "unknown",
        response_error: bool = True,
        shape_error: bool = True,
        bins: Any = None,
        constraints: Any = "nonnegative",
        **histograms: Any,
    ) -> None:
        self.inputs = Inputs(data, response, **histograms)
        migration, simulated = self.inputs.migration, self.inputs.measured
        self.migration = migration
        self.backgrounds, self.shifts = self.inputs.backgrounds, self.inputs.shifts
        self.response_error, self.constraints = response_error, constraints
        self.shape_error = shape_error
        self.edges, H = wide_bins(migration.true_axes, bins)

        inside, K = migration.inside, migration.probabilities
        as_fakes = as_choice("true_flow", true_flow, ("unknown", "fakes")) == "fakes"
        flows = np.flatnonzero(~inside & (H.any(axis=0) | (K.any(axis=0) & (not as_fakes))))
        if histograms.get("truth") is not None and np.any(H.any(axis=0) & ~migration.has_misses):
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
        parts = [np.zeros(len(K)), *(unrolled(one.values) for one, _ in self.backgrounds.values())]
        self.background = np.sum(parts, axis=0)
        self.background[np.abs(self.background) < 1e-12 * np.abs(parts).sum(axis=0)] = 0.0
        self.true_shape = tuple(axis.size for axis in migration.true_axes)
        empty = ~self.K[:, : len(self.cells) - self.flows].any(axis=0)
        # The indices (k, axes) of the true bins that no simulated event was measured from.
        self.empty_bins = np.argwhere(empty.reshape(self.true_shape, order="F"))
        self.notes = self._notes()

    def build(
        self, measurement: Measurement, *, correct_shape: bool = True, progress: bool | None = False
    ) -> UnfoldingProblem:
        """Without `correct_shape`, the shape within true bins adds its errors, and K stays."""

        def job(pool: Pool) -> UnfoldingProblem:
            pool.expect("building", _FACTORISATIONS * self.K.size * max(self.K.shape))
            return self._build(measurement, correct_shape)

        # On one thread, so that the problem's last digits do not depend on the machine's cores.
        return run(job, 1, progress)

    def _build(self, measurement: Measurement, correct_shape: bool) -> UnfoldingProblem:
        y, cov = measurement.values, measurement.cov
        # Where the signal is lost in the noise, the noise is its likely size.
        noise = math.sqrt(y.sum() + 1 if cov is None else cov.sum())
        scale = max(np.sum(y - self.background), noise) / np.sum(self.K @ self.simulated)
        factors = np.full(len(self.migration.inside), scale)
        factors[self.cells] *= reweight_to_data(self.K, scale * self.simulated, y, self.background)
        pilot = factors[self.cells] * self.simulated
        terms = self._uncertainties(scale, factors)
        rows: Ints = np.arange(len(y))
        if cov is None:
            self._check_counts(y, terms.independent)
        elif cov.ndim == 1:
            rows = self._rows_with_noise(y, cov)
        K, misfit = self._add_shape(terms, measurement, pilot, correct_shape)
        sources = (Source("data", EXACT, measurement.detail), *terms.sources)
        notes = (*self.inputs.readings, *measurement.readings, *self.notes)
        if misfit is not None:
            notes += (_UNEXPLAINED.format(misfit),)

        def stated(noise: Noise, nuisances: dict[str, Nuisance], *more: str) -> UnfoldingProblem:
            has_more = cov is None and not all(one.per_bin for one in nuisances.values())
            axes = self.migration.true_axes
            allowed = constraints_on(self.constraints, axes, self.flows, has_more)
            problem = Problem(
                K[rows],
                noise=noise,
                constraints=allowed,
                background=self.background[rows],
                nuisances=nuisances,
                progress=False,
            )
            return UnfoldingProblem(problem, y[rows], scale, sources, rows, notes + more, misfit)

        if cov is not None:
            return stated(*terms.with_gaussian(np.diag(cov) if cov.ndim == 1 else cov, rows))
        means = self.K @ pilot + self.background
        plain = terms.with_counts(means, correlated=False)
        if terms.multinomial.is_too_large:
            return stated(Poisson(), plain, _INDEPENDENT)
        full = terms.with_counts(means, correlated=True)
        if len(full) - len(plain) < _MANY:
            return stated(Poisson(), full)
        return stated(Poisson(), full)._replace(simpler=stated(Poisson(), plain, _INDEPENDENT))

    def _uncertainties(self, scale: float, factors: Floats) -> Uncertainties:
        terms = Uncertainties(self.migration, self.cells, factors)
        if self.response_error:
            terms.add_response_statistics(self.unmatched, scale)
        else:
            terms.sources.append(Source(STATISTICS, LEFT_OUT, OFF))
        for name, (binned, error) in self.backgrounds.items():
            terms.add_background(name, binned, error, self.response_error)
        for name, shifted in self.shifts.items():
            terms.add_shift(name, shifted)
        return terms

    def _add_shape(
        self, terms: Uncertainties, measurement: Measurement, pilot: Floats, correct: bool
    ) -> tuple[Floats, float | None]:
        """Add the errors of the shape within true bins. Returns K, and a misfit that they hide."""
        if not (self.response_error and self.shape_error):
            detail = "shape_error is off" if self.response_error else OFF
        elif not (shape := Shape(self.migration, self.cells)).strips:
            detail = "they are categories, or have no neighbours"
        else:
            found = shape.fit(self.K, pilot, self.background, measurement, terms.independent)
            misfit = self._misfit(terms, measurement, pilot, found.whole)
            terms.add(0.0, found.pattern, found.errors)
            correct &= shape.is_known
            detail = "sized by the trend across bins"
            detail = f"corrected, and {detail}" if correct else detail
            terms.sources.append(Source(SHAPE, APPROXIMATE, detail))
            return self.K + found.change if correct else self.K, misfit
        terms.sources.append(Source(SHAPE, LEFT_OUT, detail))
        return self.K, None

    def _misfit(
        self, terms: Uncertainties, measurement: Measurement, pilot: Floats, whole: Floats
    ) -> float | None:
        """What the other `terms` and the correction `whole` leave unexplained, if it is gross."""
        if len(self.K) <= len(pilot) or not whole.any():
            return None
        means, noise = self.K @ pilot + self.background, measurement.cov
        if noise is None:
            noise = np.maximum(means, measurement.values).clip(1)
        cov = np.diag(np.where(noise > 0, noise, 1.0)) if noise.ndim == 1 else noise
        residuals = measurement.values - means
        return unexplained_misfit(self.K, whole, residuals, cov + terms.covariance(named=True))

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
        if (below := self.background < 0).any():
            names = " + ".join(binned.name for binned, _ in self.backgrounds.values())
            raise ValueError(f"{names} is negative in {self._bin(below)}. {advice}")
        if np.any(stray := (y > 0) & ~self.K.any(axis=1) & (self.background + variance == 0)):
            raise ValueError(
                f"data has events in {self._bin(stray)}, where the response and the backgrounds "
                "have none: add a background, merge bins, or leave that bin out"
            )

    def _notes(self) -> tuple[str, ...]:
        notes, migration = list(self.migration.notes), self.migration
        spectra = [self.inputs.data, *(one for one, _ in self.backgrounds.values())]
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
        for i, axis in enumerate(migration.true_axes):
            if axis.categories and not (axis.discrete and axis.has_edges):
                kind = "the categories" if axis.discrete else "named"
                notes.append(f"The bins of true axis {i} are {kind} {', '.join(axis.categories)}.")
        if self.fakes.any():
            share = 100 * self.fakes.sum() / self.signal
            notes.append(f"Fakes are fixed at {share:.3g}% of the measured signal, as simulated.")
        if len(empty := self.empty_bins):
            first = np.ravel_multi_index(tuple(empty[:5].T), self.true_shape, order="F")
            names = [name_of_bin(migration.true_axes, i) for i in first]
            more = f" and {len(empty) - 5} more" if len(empty) > 5 else ""
            notes.append(
                f"No simulated event is measured from true {', '.join(names)}{more}, so the data "
                "do not limit the content there."
            )
        return tuple(notes)
