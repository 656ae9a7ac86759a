"""Backgrounds, shifted responses and the simulation's own errors, as terms of the means."""

from functools import partial

import numpy as np

from ..common import Floats, Ints
from ..likelihoods import Gaussian
from ..problem import Nuisance
from .histograms import Binned, unrolled
from .migration import Migration
from .multinomial import Multinomial
from .response_statistics import error_of_means, variances_of
from .shifts import Shift, variances_of_background
from .sources import APPROXIMATE, EXACT, LEFT_OUT, Source

OF_RESPONSE, SHAPE = "statistics of the response", "shape within true bins"
_OF_SHIFTS = "statistics of the shifts"
_BY_BIN = "a nuisance in each bin"
_PILOT_STEPS = 20
OFF = "response_error is off"
# A direction that adds less than this share to the variance gets no parameter of its own.
_SMALL = 0.03


# A parameter in units of its own standard deviation, as all are here.
standard = partial(Nuisance, value=0.0, sigma=1.0)


def reweight_to_data(K: Floats, x: Floats, y: Floats, background: Floats) -> Floats:
    """Factors for x from a few steps of D'Agostini's iteration, which keep its finer shape."""
    K, y, background, factors = K.clip(0) * x, y.clip(0), background.clip(0), np.ones(len(x))
    for _ in range(_PILOT_STEPS):
        means = K @ factors + background
        ratios = np.divide(y, means, out=np.ones(len(y)), where=means > 0)
        factors *= np.divide(ratios @ K, K.sum(axis=0), out=np.ones(len(x)), where=K.any(axis=0))
    return factors


class Uncertainties:
    """What is collected for the n measured bins.

    `fitted` lists the cells that are unknowns. The others are fakes, whose number matters.
    `factors` reweight each cell of the simulation to the data, and only set the effects' sizes.
    """

    def __init__(self, migration: Migration, fitted: Ints, factors: Floats) -> None:
        self.migration, self.fitted, self.factors = migration, fitted, factors
        n = len(migration.counts)
        self.variance = np.zeros(n)  # of independent errors in the means
        self.multinomial = Multinomial.of(np.zeros((n, 0)), np.zeros(0))
        self.directions = [np.zeros((n, 0))]  # independent errors, which may be recombined
        self.nuisances: dict[str, Nuisance] = {}  # those that the user named
        self.sources: list[Source] = []

    @property
    def independent(self) -> Floats:
        """The variances of the simulated histograms, without their correlations."""
        return self.variance + self.multinomial.ceiling

    def covariance(self, *, named: bool) -> Floats:
        """That of the simulation's own errors, with or without the `named` nuisances."""
        effects = [one.effect for one in self.nuisances.values()] if named else []
        directions = np.column_stack([*self.directions, *effects])
        return np.diag(self.variance) + self.multinomial.cov + directions @ directions.T

    def gaussian(self, cov: Floats, rows: Ints) -> Gaussian:
        """The noise of Gaussian data, with the simulation's errors."""
        return Gaussian(cov=(cov + self.covariance(named=False))[np.ix_(rows, rows)])

    def without_bounds(self, rows: Ints) -> dict[str, Nuisance]:
        """The nuisances of Gaussian data. Only the means of counts need bounds."""
        return {name: standard(one.effect[rows]) for name, one in self.nuisances.items()}

    def with_counts(self, means: Floats, correlated: bool, merged: bool) -> dict[str, Nuisance]:
        """The nuisances of counts. The simulation's errors get few, since each slows every fit.

        Unless `correlated`, the multinomial part is overstated by independent variances alone. If
        `merged`, the named parameters that have no bounds are recombined with those errors.
        """
        variance, directions = self.independent, list(self.directions)
        if correlated:
            own, shared = self.multinomial.split(means + self.variance)
            variance, directions = self.variance + own, [*directions, shared]
        found = {}
        for name, one in self.nuisances.items():
            if merged and np.isinf(one.bounds).all():
                directions.append(one.effect[:, None])
            else:
                found[name] = one
        rest, effects = _principal(np.column_stack(directions), means + variance)
        found |= {f"simulation {i}": standard(effect) for i, effect in enumerate(effects.T)}
        return found | {"simulation": standard(np.sqrt(variance + rest), per_bin=True)}

    def add(self, variance: Floats | float, multinomial: Multinomial, directions: Floats) -> None:
        self.variance += variance
        self.multinomial = self.multinomial.plus(multinomial)
        self.directions.append(directions)

    def add_background(self, name: str, binned: Binned, error: float, statistics: bool) -> None:
        values = unrolled(binned.values)
        if error:
            size = standard(error * values, bounds=(-1 / error, None))
            self.nuisances[f"background {name}"] = size
        detail = f"normalisation +- {100 * error:g}%" if error else "normalisation fixed"
        self.sources.append(Source(f"background {name}", EXACT, detail))
        if statistics and (variances := variances_of_background(binned)) is not None:
            self.variance += variances
            self.sources.append(Source(f"statistics of {name}", APPROXIMATE, _BY_BIN))
        else:
            detail = "without variances, it is taken as a prediction" if statistics else OFF
            self.sources.append(Source(f"statistics of {name}", LEFT_OUT, detail))

    def add_response_statistics(self, fakes: Floats, scale: float) -> None:
        """`scale` takes the whole simulation to the data."""
        migration = self.migration
        if migration.lost_variances:
            raise ValueError(
                "the response was filled with weights but kept no variances, so its own error is "
                "unknown: fill it with Weight storage, or pass response_error=False"
            )
        if (variances := variances_of(migration)) is None:
            detail = "it has no variances, and is not counts"
            self.sources.append(Source(OF_RESPONSE, LEFT_OUT, detail))
            return
        weight = variances.sum() / np.abs(migration.counts).sum()
        # A bin that no simulated event reached is uncertain by about one of them.
        self.variance += scale**2 * (weight * fakes + weight**2 * ~variances.any(axis=1))
        own, multinomial, uneven = error_of_means(migration, variances, self.factors, self.fitted)
        self.add(own, multinomial, uneven)
        kind = "counts" if np.array_equal(variances, migration.counts) else "weighted events"
        self.sources.append(Source(OF_RESPONSE, APPROXIMATE, f"its entries are {kind}"))

    def add_shifts(self, shifts: dict[str, Shift], statistics: bool) -> None:
        for name, shift in shifts.items():
            self._add_shift(name, shift)
        if noises := [shift.noise for shift in shifts.values() if shift.noise is not None]:
            self.variance += np.sum(noises, axis=0)
            detail = f"the templates are smoothed, and their noise is {_BY_BIN}"
            self.sources.append(Source(_OF_SHIFTS, APPROXIMATE, detail))
        elif shifts:
            detail = "they have no variances, or too few bins to show noise" if statistics else OFF
            self.sources.append(Source(_OF_SHIFTS, LEFT_OUT, detail))

    def _add_shift(self, name: str, shift: Shift) -> None:
        if not shift.changes:
            raise ValueError(
                f"shifts[{name!r}] gives the same probabilities as the response, and the same "
                "backgrounds. For a change of efficiency to show, pass truth, or fill the misses "
                "into the flow bins"
            )
        # A mean that x cannot raise would forbid the parameter one of its signs.
        unreached = ~self.migration.counts.any(axis=1) & (shift.size == 0)
        for suffix, change in shift.changes.items():
            self.variance += np.where(unreached, change**2, 0.0)
            self.nuisances[f"shift {name}{suffix}"] = standard(np.where(unreached, 0.0, change))
        detail = (
            "linear in its parameter" if len(shift.changes) == 1 else "linear in two parameters"
        )
        self.sources.append(Source(f"shift {name}", APPROXIMATE, detail))

    def add_luminosity(self, error: float, signal: Floats) -> None:
        """If it scaled a background from the data too, a sideband would seem to measure it."""
        if error:
            self.nuisances["luminosity"] = standard(error * signal)
            detail = f"+- {100 * error:g}% of the signal"
            self.sources.append(Source("luminosity", APPROXIMATE, detail))
        else:
            self.sources.append(Source("luminosity", LEFT_OUT, "its error is given as zero"))


def _principal(directions: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """Variances (n,) that cover the small directions, and the few (n, k) that are not small."""
    rows = directions.any(axis=1) & (noise > 0)
    sigma = np.sqrt(noise[rows])[:, None]
    modes, sizes, _ = np.linalg.svd(directions[rows] / sigma, full_matrices=False)
    kept = np.count_nonzero(sizes**2 > _SMALL)
    rest = np.max(sizes[kept:] ** 2, initial=0.0)
    modes = modes[:, :kept] * np.sqrt(sizes[:kept] ** 2 - rest)
    effects = np.zeros((len(noise), kept))
    effects[rows] = sigma * modes
    return rest * noise * rows, effects
