"""From an analyst's histograms to a `Problem`.

Its unknowns are the true bins in range, and then the true flow bins that matter. Each uncertain
background, each shift and the luminosity is a nuisance parameter.
"""

import math
from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..common import Floats, Ints, Pool, as_choice, run
from ..common.validation import check_unknowns
from ..common.wide_bins import wide_bins
from ..constraints.rows import flatten
from ..constraints.smooth import Smooth
from ..likelihoods import Noise, Poisson
from ..problem import Nuisance, Problem
from .assumptions import on_true_bins, smooth_among
from .fine_model import FineModel
from .histograms import Binned, name_of_bin, unrolled
from .inputs import Inputs, Measurement
from .migration import fakes_in
from .observable import Observable, as_luminosity
from .response_statistics import errors_of_truth
from .shape import Shape, unexplained_misfit
from .shifts import cause_and_side, shift_of
from .sources import APPROXIMATE, EXACT, LEFT_OUT, Source
from .spectrum import assumed, constraints_on
from .uncertainties import OF_RESPONSE, OFF, SHAPE, Uncertainties, reweight_to_data
from .units import unit_of_contents

# To save fewer parameters than this, it is not worth trying a problem without them.
_MANY = 12
_FACTORISATIONS = 20  # about what building a problem costs, for a progress bar
_INDEPENDENT = (
    "The errors of the response's entries are taken as independent, which errs on the long side. "
    "Their correlations would need too many parameters, or gain too little."
)
_TRUSTED_FLOWS = "events from the true flow bins keep their simulated share"
_UNEXPLAINED = (
    "The data reject the model, with a chi-square of {:.4g} that the shape within true bins does "
    "not explain. That shape's errors hide it from s2 and from the model check. Look for a faulty "
    "measured bin, or use finer true bins."
)


class UnfoldingProblem(NamedTuple):
    problem: Problem
    y: Floats
    model: FineModel
    sources: tuple[Source, ...]
    rows: Ints  # the measured bin of each of the first rows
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
        normalise: bool = False,
        per_width: bool = False,
        luminosity: Any = None,
        **histograms: Any,
    ) -> None:
        self.inputs = Inputs(data, response, **histograms)
        migration, simulated = self.inputs.migration, self.inputs.measured
        self.migration = migration
        self.backgrounds, self.shifts = self.inputs.backgrounds, self.inputs.shifts
        self.response_error, self.shape_error, self.bins = response_error, shape_error, bins
        unit = (data and unit_of_contents(data)) or "events"
        flags = bool(normalise), bool(per_width)
        self.observable = Observable(*flags, as_luminosity(luminosity), unit)
        edges, H = wide_bins(migration.true_axes, bins)
        self.observable.factors(migration.true_axes, edges)  # refuses before any work

        inside, K = migration.inside, migration.probabilities
        as_fakes = as_choice("true_flow", true_flow, ("unknown", "fakes")) == "fakes"
        flows = np.flatnonzero(~inside & (H.any(axis=0) | (K.any(axis=0) & (not as_fakes))))
        self.is_countable = migration.has_misses | (histograms.get("truth") is None)
        if np.any(H.any(axis=0) & ~self.is_countable):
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
        self._state(constraints, as_fakes and bool(K[:, ~inside].any()))
        self.notes = self._notes()

    def _state(self, constraints: Any, has_trusted_flows: bool) -> None:
        """Settle the constraints, and their words."""
        axes, errors = self.migration.true_axes, errors_of_truth(self.migration)
        self.simulated_errors = None if errors is None else errors[self.cells] * self.response_error
        given = axes, self.simulated, self.simulated_errors
        self.constraints = [
            on_true_bins(item, *given) if isinstance(item, Smooth) else item
            for item in flatten(constraints, check=False)
        ]
        has_reference = (smooth := smooth_among(constraints)) and smooth.reference is not None
        self.reference_name = "the reference" if has_reference else "the simulation"
        trust = [_TRUSTED_FLOWS] if has_trusted_flows else []
        self.assumptions = (*assumed(constraints, axes), *trust)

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
        spread = math.sqrt(y.sum() + 1 if cov is None else cov.sum())
        scale = max(np.sum(y - self.background), spread) / np.sum(self.K @ self.simulated)
        factors = np.full(len(self.migration.inside), scale)
        factors[self.cells] *= reweight_to_data(self.K, scale * self.simulated, y, self.background)
        pilot = factors[self.cells] * self.simulated
        means = self.K @ pilot + self.background
        terms = self._uncertainties(scale, factors, self.K @ pilot)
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

        errors = self.simulated_errors
        model = FineModel(
            axes=self.migration.true_axes,
            cells=self.cells,
            is_countable=self.is_countable[self.cells],
            simulated=scale * self.simulated,
            simulated_errors=None if errors is None else scale * errors,
            nuisances=terms.nuisances if cov is None else terms.without_bounds(rows),
            data_noise=cov if cov is None or cov.ndim == 2 else cov[rows],
            has_simulation_errors=bool(
                terms.independent.any() or any(map(np.any, terms.directions))
            ),
            assumptions=self.assumptions,
            reference_name=self.reference_name,
            notes=notes,
            misfit=misfit,
        )

        def stated(noise: Noise, nuisances: dict[str, Nuisance], *more: str) -> UnfoldingProblem:
            has_more = cov is None and not all(one.per_bin for one in nuisances.values())
            problem = Problem(
                K[rows],
                noise=noise,
                constraints=constraints_on(self.constraints, model.axes, self.flows, has_more),
                background=self.background[rows],
                nuisances=nuisances,
                progress=False,
            )
            return UnfoldingProblem(
                problem, y[rows], replace(model, notes=notes + more), sources, rows
            )

        if cov is not None:
            noise = terms.gaussian(np.diag(cov) if cov.ndim == 1 else cov, rows)
            return stated(noise, model.nuisances)
        # Without the simulation's errors the problem stays exact, as stored checkpoints digest it.
        with_counts = partial(terms.with_counts, means, merged=self.response_error)
        plain = with_counts(correlated=False)
        if terms.multinomial.is_too_large:
            return stated(Poisson(), plain, _INDEPENDENT)
        if len(full := with_counts(correlated=True)) - len(plain) < _MANY:
            return stated(Poisson(), full)
        return stated(Poisson(), full)._replace(simpler=stated(Poisson(), plain, _INDEPENDENT))

    def _uncertainties(self, scale: float, factors: Floats, signal: Floats) -> Uncertainties:
        terms = Uncertainties(self.migration, self.cells, factors)
        if self.response_error:
            terms.add_response_statistics(self.unmatched, scale)
        else:
            terms.sources.append(Source(OF_RESPONSE, LEFT_OUT, OFF))
        for name, (binned, error) in self.backgrounds.items():
            terms.add_background(name, binned, error, self.response_error)
        given = self.inputs.nominal, self.cells, factors, scale, self.response_error
        shifts = {name: shift_of(templates, *given) for name, templates in self.shifts.items()}
        terms.add_shifts(shifts, self.response_error)
        if luminosity := self.observable.luminosity:
            terms.add_luminosity(luminosity.error, signal)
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
        sided = Counter(found[0] for found in map(cause_and_side, self.shifts) if len(found) > 1)
        if twice := [cause for cause, count in sided.items() if count > 1]:
            notes.append(
                f"The sides of {', '.join(twice)} are given as separate shifts, so that error is "
                'counted twice. To pair them, write {"up": ..., "down": ...}, or NAME:up=SOURCE.'
            )
        if (smooth := smooth_among(self.constraints)) and (free := np.sum(smooth.reference <= 0)):
            notes.append(
                f"Smooth leaves out {free} of the true bins, where its reference is not positive."
            )
        if len(empty := self.empty_bins):
            first = np.ravel_multi_index(tuple(empty[:5].T), self.true_shape, order="F")
            names = [name_of_bin(migration.true_axes, i) for i in first]
            more = f" and {len(empty) - 5} more" if len(empty) > 5 else ""
            notes.append(
                f"No simulated event is measured from true {', '.join(names)}{more}, so the data "
                "do not limit the content there."
            )
        return tuple(notes)
