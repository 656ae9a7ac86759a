"""Smoothness on the true bins of an unfolding: its reference, and its words."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..common import Floats
from ..common.binning import Axis, common_axes
from ..common.validation import are_counts
from ..constraints.rows import flatten
from ..constraints.smooth import Smooth, in_words
from ..problem import Problem
from .fine_model import FineModel
from .histograms import as_binned, unrolled
from .units import as_contents


def axis_names(labels: Sequence[str]) -> list[str]:
    default = ["true bin"] if len(labels) == 1 else [f"axis {i}" for i in range(len(labels))]
    return [label or name for label, name in zip(labels, default, strict=True)]


def spectrum_on(name: str, given: Any, axes: tuple[Axis, ...]) -> tuple[Floats, Floats]:
    """The unrolled contents and errors of a true spectrum. Whole numbers are counts."""
    binned = as_binned(name, given).aligned(axes)
    common_axes(name, binned.axes, "the truth", axes)
    binned = as_contents(binned, axes)
    values = unrolled(binned.values)
    if binned.variances is not None and not binned.repeats_values:
        return values, np.sqrt(unrolled(binned.variances))
    is_counted = are_counts(values) and values.max() > 1
    return values, np.sqrt(values) if is_counted else np.zeros(len(values))


def along_axes(bound: Any, axes: Sequence[Axis]) -> Any:
    """One number is for every axis but those of categories, unless there are no others."""
    is_mixed = len({axis.discrete for axis in axes}) > 1
    if bound is None or np.ndim(bound) or not is_mixed:
        return bound
    return tuple(None if axis.discrete else bound for axis in axes)


def on_true_bins(
    smooth: Smooth, axes: tuple[Axis, ...], simulated: Floats, errors: Floats | None
) -> Smooth:
    """With its reference and its unknowns written out. An empty bin of a histogram is left free."""
    shape = tuple(axis.size for axis in axes)
    if len(shape) > 3 or smooth.unknowns is not None:
        raise ValueError("in an unfolding, Smooth is for all the true bins, on up to three axes")
    if smooth.reference is not None:
        simulated, errors = spectrum_on("the reference of Smooth", smooth.reference, axes)
        if isinstance(smooth.reference, np.ndarray):  # as in a `Problem`
            errors = np.zeros(len(simulated))
    elif errors is None:
        raise ValueError(
            "Smooth compares with the simulation's truth, which a response of probabilities does "
            "not show: give it a reference, or pass the simulation's counts"
        )
    indices = np.arange(math.prod(shape)).reshape(shape, order="F")
    reference, spread = simulated[indices], errors[indices]
    if smooth.errors is not None and (spread := smooth.errors).shape != shape:
        raise ValueError(f"the errors of Smooth have shape {spread.shape}, and not {shape}")
    return Smooth(
        reference,
        step=along_axes(smooth.step, axes),
        bend=along_axes(smooth.bend, axes),
        errors=np.where(reference > 0, spread, np.inf),
        unknowns=indices,
    )


def smooth_among(constraints: Any) -> Smooth | None:
    items = [item for item in flatten(constraints, check=False) if isinstance(item, Smooth)]
    if len(items) > 1:
        raise ValueError("an unfolding takes one Smooth, which may have both a step and a bend")
    return items[0] if items else None


def smoothness_in_words(model: FineModel, problem: Problem) -> tuple[str, ...]:
    smooth, names = smooth_among(problem.constraints), [axis.label for axis in model.axes]
    return (in_words(smooth, model.reference_name, axis_names(names)),) if smooth else ()
