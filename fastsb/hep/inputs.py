"""An analysis's histograms, checked against each other."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..kernels.jit import Floats
from ..noise import Gaussian
from ..validation import as_floats
from .histograms import Axis, Binned, as_binned, common_axes, name_of_bin, unrolled
from .migration import Migration, read_migration

_LARGEST_ERROR = 3.0


@dataclass(frozen=True)
class Inputs:
    """Histograms whose bins agree."""

    data: Binned | None
    migration: Migration
    measured: Binned | None
    backgrounds: dict[str, tuple[Binned, float]]
    shifts: dict[str, Migration]
    readings: tuple[str, ...] = ()  # how each file was read


def read_inputs(
    data: Binned | None,
    response: Any,
    truth_axis: int,
    truth: Any,
    measured: Any,
    backgrounds: Any,
    background_errors: Any,
    shifts: Any,
) -> Inputs:
    named = read_backgrounds(backgrounds, background_errors)
    simulated = None if measured is None else as_binned("measured", measured)
    spectra = [data, simulated, *(binned for binned, _ in named.values())]
    given = [one for one in spectra if one is not None]
    first = given[0] if given else None
    migration = read_migration("response", response, truth_axis, truth, first)
    for one in given[1:]:
        axes = common_axes(one.name, one.axes, "the measured spectrum", migration.measured_axes)
        migration = replace(migration, measured_axes=axes)
    shifted = read_shifts(shifts, migration, truth_axis, truth, first)
    return Inputs(data, migration, simulated, named, shifted)


@dataclass(frozen=True)
class Measurement:
    """The data in range, with their covariance unless they are counts."""

    values: Floats
    cov: Floats | None  # (n, n), or (n,) if it is diagonal
    detail: str
    readings: tuple[str, ...] = ()  # how the covariance's file was read


def read_covariance(cov: Any, axes: tuple[Axis, ...]) -> Floats:
    binned, n = as_binned("cov", cov), math.prod(axis.size for axis in axes)
    if binned.shape != (n, n):
        raise ValueError(f"cov has shape {binned.shape}, but there are {n} measured bins in range")
    for axis in binned.axes:
        if len(axes) == 1 and np.any(np.diff(axis.edges) != 1):  # else it may just number the bins
            common_axes("cov", [axis], "the measured spectrum", axes)
    Gaussian(cov=(matrix := binned.values[1:-1, 1:-1]))  # nuisances must not hide its faults
    return matrix


def expected_measurement(inputs: Inputs, expected: Floats, cov: Any) -> Measurement:
    """The noiseless data of a closure test."""
    if cov is None:
        return Measurement(expected, None, "Poisson counts, as expected")
    matrix = read_covariance(cov, inputs.migration.measured_axes)
    return Measurement(expected, matrix, "Gaussian with cov, as expected")


def read_measurement(inputs: Inputs, cov: Any) -> Measurement:
    data, axes = inputs.data, inputs.migration.measured_axes
    assert data is not None
    values = unrolled(data.values)
    if cov is not None:
        return Measurement(values, read_covariance(cov, axes), "Gaussian, with cov")
    if data.lost_variances:
        raise ValueError(
            "the variances of data are unknown, as after weighted fills of plain storage, or with "
            "systematic errors in a table: use Weight storage, or pass cov"
        )
    variances = values if data.variances is None else unrolled(data.variances)
    if not np.allclose(variances, values, rtol=1e-5, atol=0):
        return Measurement(values, variances, "Gaussian, with the weighted histogram's variances")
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


def read_shifts(
    shifts: Any, nominal: Migration, truth_axis: int, truth: Any, data: Binned | None
) -> dict[str, Migration]:
    found = {}
    for name, given in _named("shifts", shifts).items():
        label = f"shifts[{name!r}]"
        own = given if isinstance(given, Mapping) else {"response": given}
        if (
            isinstance(given, tuple)
            and len(given) == 2
            and np.ndim(given[1]) != 1
            and not isinstance(given[1], list)
        ):
            raise ValueError(f"{label} must be one shifted response: of a pair, pass the larger")
        if "response" not in own or not set(own) <= {"response", "truth"}:
            raise ValueError(f'{label} must be a response, or a dict with "response" and "truth"')
        shifted = read_migration(label, own["response"], truth_axis, own.get("truth", truth), data)
        common_axes(label, shifted.true_axes, "the response", nominal.true_axes)
        common_axes(label, shifted.measured_axes, "the response", nominal.measured_axes)
        found[str(name)] = shifted
    return found
