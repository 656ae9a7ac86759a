"""Backgrounds, shifted responses and the simulation's own statistics, as terms of the means."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..kernels.jit import Floats
from .histograms import Binned, unrolled
from .migration import Migration
from .results import Source

EXACT, APPROXIMATE, LEFT_OUT = "exact", "approximate", "left out"
_BY_BIN = "a nuisance in each bin"
_PILOT_STEPS = 20


class Pilot(NamedTuple):
    """The simulation reweighted to the data. It only sets the sizes of the nuisances' effects."""

    scale: float  # of the whole
    factors: Floats  # of each cell


def reweight_to_data(K: Floats, x: Floats, y: Floats, background: Floats) -> Floats:
    """Factors for x from a few steps of D'Agostini's iteration, which keep its finer shape."""
    K, y, background, factors = K.clip(0) * x, y.clip(0), background.clip(0), np.ones(len(x))
    for _ in range(_PILOT_STEPS):
        means = K @ factors + background
        ratios = np.divide(y, means, out=np.ones(len(y)), where=means > 0)
        factors *= np.divide(ratios @ K, K.sum(axis=0), out=np.ones(len(x)), where=K.any(axis=0))
    return factors


class Nuisance(NamedTuple):
    """The means gain `effect` times a parameter that was measured as 0 +- 1."""

    effect: Floats
    floor: float


@dataclass
class Uncertainties:
    """What is collected for the n measured bins."""

    variance: Floats  # of independent errors in the means
    nuisances: list[Nuisance] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)

    def add_background(self, name: str, binned: Binned, error: float, statistics: bool) -> None:
        values = unrolled(binned.values)
        if error:
            self.nuisances.append(Nuisance(error * values, -1 / error))
        detail = f"normalisation +- {100 * error:g}%" if error else "normalisation fixed"
        self.sources.append(Source(f"background {name}", EXACT, detail))
        # Fractions cannot be their own variances: such a histogram is a prediction.
        variances = None if binned.repeats_values and np.any(values % 1) else binned.variances
        if statistics and variances is not None:
            self.variance += unrolled(variances)
            self.sources.append(Source(f"statistics of {name}", APPROXIMATE, _BY_BIN))
        elif binned.lost_variances or binned.variances is not None:
            detail = "response_error is off" if not statistics else "its variances are unknown"
            self.sources.append(Source(f"statistics of {name}", LEFT_OUT, detail))

    def add_response_statistics(
        self, migration: Migration, fakes: Floats, pilot: Pilot, wanted: bool
    ) -> None:
        """`sum_j x_j^2 var(K_ij)` at the pilot.

        The counts are taken as independent. Their real correlations only make the error smaller.
        """
        name, variances = "statistics of the response", migration.variances
        if wanted and migration.lost_variances:
            raise ValueError(
                "the response was filled with weights but kept no variances, so its own error is "
                "unknown: fill it with Weight storage, or pass response_error=False"
            )
        if not wanted or variances is None:
            detail = "it has no variances" if wanted else "response_error is off"
            self.sources.append(Source(name, LEFT_OUT, detail))
            return
        weight = variances.sum() / np.abs(migration.counts).sum()
        # A bin that no simulated event reached is uncertain by about one of them.
        others = weight * fakes + weight**2 * ~variances.any(axis=1)
        self.variance += variances @ pilot.factors**2 + pilot.scale**2 * others
        self.sources.append(Source(name, APPROXIMATE, _BY_BIN))

    def add_shift(
        self, name: str, nominal: Migration, shifted: Migration, pilot: Pilot, unknown: Any
    ) -> None:
        """`unknown` lists the cells that are fitted. The others are fakes, whose number matters."""
        inside = nominal.inside
        counts = shifted.counts * nominal.generated[inside].sum() / shifted.generated[inside].sum()
        alike = np.where(
            shifted.generated > 0, shifted.probabilities * nominal.generated, nominal.counts
        )
        counts[:, unknown] = alike[:, unknown]
        effect = (counts - nominal.counts) @ pilot.factors
        if np.all(np.abs(effect) <= 1e-9 * (np.abs(nominal.counts) @ pilot.factors)):
            raise ValueError(
                f"shifts[{name!r}] gives the same probabilities as the response. For a change of "
                "efficiency to show, pass truth, or fill the misses into the flow bins"
            )
        # A mean that x cannot raise would forbid the parameter one of its signs.
        unreached = ~nominal.counts.any(axis=1)
        self.variance += effect**2 * unreached
        self.nuisances.append(Nuisance(effect * ~unreached, -np.inf))
        self.sources.append(Source(f"shift {name}", APPROXIMATE, "linear in its parameter"))
