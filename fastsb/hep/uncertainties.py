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
from .results import APPROXIMATE, EXACT, LEFT_OUT, Source

STATISTICS, SHAPE = "statistics of the response", "shape within true bins"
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
        self.nuisances: dict[str, Nuisance] = {}  # those that the user named, which may not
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

    def with_gaussian(self, cov: Floats, rows: Ints) -> tuple[Gaussian, dict[str, Nuisance]]:
        """The noise and the nuisances of Gaussian data. Only the means of counts need bounds."""
        noise = Gaussian(cov=(cov + self.covariance(named=False))[np.ix_(rows, rows)])
        return noise, {name: standard(one.effect[rows]) for name, one in self.nuisances.items()}

    def with_counts(self, means: Floats, correlated: bool) -> dict[str, Nuisance]:
        """The nuisances of counts. The simulation's errors get few, since each slows every fit.

        Unless `correlated`, the multinomial part is overstated by independent variances alone.
        """
        variance, directions = self.independent, self.directions
        if correlated:
            own, shared = self.multinomial.split(means + self.variance)
            variance, directions = self.variance + own, [*directions, shared]
        rest, effects = _principal(np.column_stack(directions), means + variance)
        found = self.nuisances | {f"simulation {i}": standard(e) for i, e in enumerate(effects.T)}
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
        # Fractions cannot be their own variances: such a histogram is a prediction. So are whole
        # numbers without variances, since a background has been scaled to the data.
        variances = None if binned.repeats_values and np.any(values % 1) else binned.variances
        if statistics and variances is not None:
            self.variance += unrolled(variances)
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
            self.sources.append(Source(STATISTICS, LEFT_OUT, detail))
            return
        weight = variances.sum() / np.abs(migration.counts).sum()
        # A bin that no simulated event reached is uncertain by about one of them.
        self.variance += scale**2 * (weight * fakes + weight**2 * ~variances.any(axis=1))
        own, multinomial, uneven = error_of_means(migration, variances, self.factors, self.fitted)
        self.add(own, multinomial, uneven)
        kind = "counts" if np.array_equal(variances, migration.counts) else "weighted events"
        self.sources.append(Source(STATISTICS, APPROXIMATE, f"its entries are {kind}"))

    def add_shift(self, name: str, shifted: Migration) -> None:
        nominal, inside = self.migration, self.migration.inside
        counts = shifted.counts * nominal.generated[inside].sum() / shifted.generated[inside].sum()
        moved = shifted.probabilities * nominal.generated
        alike = np.where(shifted.generated > 0, moved, nominal.counts)
        counts[:, self.fitted] = alike[:, self.fitted]
        effect = (counts - nominal.counts) @ self.factors
        if np.all(np.abs(effect) <= 1e-9 * (np.abs(nominal.counts) @ self.factors)):
            raise ValueError(
                f"shifts[{name!r}] gives the same probabilities as the response. For a change of "
                "efficiency to show, pass truth, or fill the misses into the flow bins"
            )
        # A mean that x cannot raise would forbid the parameter one of its signs.
        unreached = ~nominal.counts.any(axis=1)
        self.variance += np.where(unreached, effect**2, 0.0)
        self.nuisances[f"shift {name}"] = standard(np.where(unreached, 0.0, effect))
        self.sources.append(Source(f"shift {name}", APPROXIMATE, "linear in its parameter"))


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
