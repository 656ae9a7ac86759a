"""Backgrounds, shifted responses and the simulation's own statistics, as terms of the means."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..kernels.jit import Floats
from ..validation import as_floats
from .histograms import Binned, common_axes, unrolled
from .migration import Migration, on_measured_bins, read_migration
from .results import Source

EXACT, APPROXIMATE, LEFT_OUT = "exact", "approximate", "left out"
_LARGEST_ERROR = 3.0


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
        if statistics and binned.variances is not None:
            self.variance += unrolled(binned.variances)
            self.sources.append(
                Source(f"statistics of {name}", APPROXIMATE, "a nuisance in each bin")
            )
        elif binned.lost_variances or binned.variances is not None:
            detail = "response_error is off" if not statistics else "its variances are unknown"
            self.sources.append(Source(f"statistics of {name}", LEFT_OUT, detail))

    def add_response_statistics(
        self, migration: Migration, fakes: Floats, scale: float, wanted: bool
    ) -> None:
        """`sum_j x_j^2 var(K_ij)` at `scale` times the simulation's truth.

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
        by_bin = np.where(variances.any(axis=1), variances.sum(axis=1), weight**2)
        self.variance += scale**2 * (by_bin + weight * fakes)
        detail = "a nuisance in each bin, sized at the simulated spectrum"
        self.sources.append(Source(name, APPROXIMATE, detail))

    def add_shift(self, name: str, nominal: Migration, shifted: Migration, scale: float) -> None:
        change = (shifted.probabilities - nominal.probabilities) * (shifted.generated > 0)
        effect = change @ (scale * nominal.generated)
        # A mean that x cannot raise would forbid the parameter one of its signs.
        unreached = ~nominal.counts.any(axis=1)
        self.variance += effect**2 * unreached
        self.nuisances.append(Nuisance(effect * ~unreached, -np.inf))
        self.sources.append(
            Source(f"shift {name}", APPROXIMATE, "linear, at the simulated spectrum")
        )


def _named(argument: str, given: Any) -> Mapping[Any, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise ValueError(f"{argument} must be a dict from a name to a histogram")
    return given or {}


def read_backgrounds(
    backgrounds: Any, errors: Any, migration: Migration
) -> dict[str, tuple[Binned, float]]:
    """Each background with its relative normalisation error."""
    named = _named("backgrounds", backgrounds)
    if isinstance(errors, numbers.Real):
        if not named:
            raise ValueError("background_errors is given, but there are no backgrounds")
        errors = dict.fromkeys(named, errors)
    if errors is not None and not isinstance(errors, Mapping):
        raise ValueError("background_errors must be a number, or a dict from a name to one")
    if unknown := [name for name in errors or {} if name not in named]:
        raise ValueError(
            f"background_errors names {unknown[0]!r}, but the backgrounds are {list(named)}"
        )
    found = {}
    for name, given in named.items():
        error = float(as_floats(f"background_errors[{name!r}]", (errors or {}).get(name, 0), 0))
        if not 0 <= error <= _LARGEST_ERROR:
            raise ValueError(
                f"background_errors[{name!r}] is {error:g}, but must be a relative error from 0 to "
                f"{_LARGEST_ERROR:g}; for 10% write 0.1"
            )
        binned = on_measured_bins(f"backgrounds[{name!r}]", given, migration.measured_axes)
        found[str(name)] = binned, error
    return found


def read_shifts(
    shifts: Any, nominal: Migration, truth_axis: int, truth: Any, data: Binned | None
) -> dict[str, Migration]:
    found = {}
    for name, given in _named("shifts", shifts).items():
        label, own = (
            f"shifts[{name!r}]",
            given if isinstance(given, Mapping) else {"response": given},
        )
        if "response" not in own or not set(own) <= {"response", "truth"}:
            raise ValueError(f'{label} must be a response, or a dict with "response" and "truth"')
        shifted = read_migration(label, own["response"], truth_axis, own.get("truth", truth), data)
        common_axes(label, shifted.true_axes, "the response", nominal.true_axes)
        common_axes(label, shifted.measured_axes, "the response", nominal.measured_axes)
        found[str(name)] = shifted
    return found
