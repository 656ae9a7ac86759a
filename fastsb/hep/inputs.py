"""An analysis's histograms, checked against each other."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..common import Floats, as_floats
from ..common.binning import common_axes
from .covariance import covariance_of
from .histograms import Binned, as_binned, name_of_bin, unrolled
from .migration import read_migration
from .shifts import Nominal, read_shift
from .units import as_contents, check_same_unit, unit_of_contents

_LARGEST_ERROR = 3.0


class Inputs:
    """Histograms whose bins agree, with densities turned into contents."""

    def __init__(
        self,
        data: Binned | None,
        response: Any,
        truth_axis: int,
        truth: Any = None,
        measured: Any = None,
        backgrounds: Any = None,
        background_errors: Any = None,
        shifts: Any = None,
    ) -> None:
        named = read_backgrounds(backgrounds, background_errors)
        simulated = None if measured is None else as_binned("measured", measured)
        given = [one for one in (data, simulated, *(b for b, _ in named.values())) if one]
        first = given[0] if given else None
        migration = read_migration("response", response, truth_axis, truth, first)
        axes = migration.measured_axes
        for one in given[1:]:
            axes = common_axes(one.name, one.aligned(axes).axes, "the measured spectrum", axes)
        self.migration = replace(migration, measured_axes=axes)
        self.data_as_given = data  # before a density is turned into contents
        self.backgrounds = {
            name: (self._as_background(binned), error) for name, (binned, error) in named.items()
        }
        self.data = data and as_contents(data, axes)
        self.measured = simulated and as_contents(self._on_axes(simulated), axes)
        self.nominal = Nominal(
            self.migration,
            self.measured,
            {name: binned for name, (binned, _) in self.backgrounds.items()},
            lambda name, response, own: read_migration(
                name, response, truth_axis, truth if own is None else own, first, self.migration
            ),
            lambda name, given: as_contents(self._on_axes(as_binned(name, given)), axes),
            lambda name, given: self._as_background(as_binned(name, given)),
        )
        self.shifts = {
            str(name): read_shift(name, shift, self.nominal)
            for name, shift in _named("shifts", shifts).items()
        }
        templates = [template for sides in self.shifts.values() for template in sides]
        readings = [line for one in given for line in one.readings] + [*migration.readings]
        readings += [line for template in templates for line in template.readings]
        self.readings = tuple(dict.fromkeys(readings))  # how each file was read

    def _on_axes(self, binned: Binned) -> Binned:
        axes = self.migration.measured_axes
        common_axes(binned.name, binned.aligned(axes).axes, "the measured spectrum", axes)
        return binned.aligned(axes)

    def _as_background(self, binned: Binned) -> Binned:
        if binned.origin.doubt:
            raise ValueError(
                f"{binned.name}: {binned.origin.doubt}. Add error=NAME or error=none to its "
                "source, and give its normalisation error as such"
            )
        if (data := self.data_as_given) is not None:
            check_same_unit(binned, data)
        return as_contents(self._on_axes(binned), self.migration.measured_axes, data)


@dataclass(frozen=True)
class Measurement:
    """The data in range, with their covariance unless they are counts."""

    values: Floats
    cov: Floats | None  # (n, n), or (n,) if it is diagonal
    detail: str
    readings: tuple[str, ...] = ()  # how the covariance's file was read


def _with_covariance(inputs: Inputs, values: Floats, cov: Any, detail: str) -> Measurement:
    binned = as_binned("cov", cov)
    matrix = covariance_of(binned, inputs.migration.measured_axes, inputs.data_as_given)
    return Measurement(values, matrix, detail, binned.readings)


def expected_measurement(inputs: Inputs, expected: Floats, cov: Any) -> Measurement:
    """The noiseless data of a closure test."""
    if cov is None:
        return Measurement(expected, None, "Poisson counts, as expected")
    return _with_covariance(inputs, expected, cov, "Gaussian with cov, as expected")


def read_measurement(inputs: Inputs, cov: Any) -> Measurement:
    data = inputs.data
    assert data is not None
    values = unrolled(data.values)
    if data.origin.missing:
        raise ValueError(
            f"data has no value for {data.origin.missing} of its bins. If nothing was counted "
            "there, add missing=0 to its source; if they were not measured, leave them out of the "
            "data and the response"
        )
    if cov is not None:
        return _with_covariance(inputs, values, cov, "Gaussian, with cov")
    if data.origin.doubt:
        raise ValueError(
            f"the variances of data are unknown: {data.origin.doubt}, and the table does not say "
            "how they correlate. Pass cov; or name the independent error, as in FILE:error=NAME"
        )
    if data.lost_variances:
        raise ValueError(
            "the variances of data are unknown, as after weights or a subtraction without Sumw2 or "
            "Weight storage: keep them, pass raw counts and backgrounds, or pass cov"
        )
    variances = values if data.variances is None else unrolled(data.variances)
    if not np.allclose(variances, values, rtol=1e-5, atol=0):
        return Measurement(values, variances, "Gaussian, with the weighted histogram's variances")
    if (unit := unit_of_contents(data)) not in ("", "events"):
        if data.origin.total_variances is not None:
            variances = data.origin.total_variances.ravel(order="F")
            return Measurement(values, variances, "Gaussian, with the table's errors")
        raise ValueError(
            f"data is in {unit}, and has no errors: give it some, or pass cov; if it holds plain "
            "counts, add as=contents to its source"
        )
    counts = np.round(values)
    rounding = np.clip(1e-6 * counts, 1e-9, 0.01)  # as when a density is turned back into counts
    if np.any(wrong := (counts < 0) | (np.abs(values - counts) > rounding)):
        i = int(np.argmax(wrong))
        raise ValueError(
            f"data has {values[i]:.10g} in {name_of_bin(data.axes, i)}, which is not a count, and "
            "no variances of its own. Pass raw counts, with any backgrounds as such; or give "
            "weighted data their variances, or cov"
        )
    return Measurement(counts, None, "Poisson counts")


def _named(argument: str, given: Any) -> Mapping[Any, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise ValueError(f"{argument} must be a dict from a name to a histogram")
    return given or {}


def read_backgrounds(backgrounds: Any, errors: Any) -> dict[str, tuple[Binned, float]]:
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
        found[str(name)] = as_binned(f"backgrounds[{name!r}]", given), error
    return found
