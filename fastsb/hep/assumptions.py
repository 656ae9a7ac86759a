"""Smoothness on the true bins of an unfolding: its reference, its words, and other bounds."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..common import Floats, Pool, run
from ..common.binning import Axis, common_axes
from ..common.validation import are_counts
from ..constraints.rows import NO_X, flatten
from ..constraints.smooth import Smooth, in_words
from ..methods.base import fits_poorly
from ..problem import Problem, likelihood_of
from .fine_model import FineModel
from .histograms import Binned, as_binned, unrolled
from .units import as_contents

_BISECTIONS = 12
# The range in which the least bound is sought: the logarithm of a step, or a bend.
_TIGHTEST, _LOOSEST = 1e-4, 5.0


def axis_names(labels: Sequence[str]) -> list[str]:
    default = ["true bin"] if len(labels) == 1 else [f"axis {i}" for i in range(len(labels))]
    return [label or name for label, name in zip(labels, default, strict=True)]


def spectrum_on(name: str, given: Any, axes: tuple[Axis, ...]) -> tuple[Floats, Floats]:
    """The unrolled contents and errors of a histogram of the true bins."""
    binned = as_binned(name, given).aligned(axes)
    common_axes(name, binned.axes, "the truth", axes)
    binned = as_contents(binned, axes)
    return unrolled(binned.values), _errors(binned)


def _errors(binned: Binned) -> Floats:
    if binned.variances is None or (binned.repeats_values and not are_counts(binned.values)):
        return np.zeros(math.prod(binned.shape))
    return np.sqrt(unrolled(binned.variances))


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


class OtherBounds:
    """The problems that differ from an unfolding's in one bound of its `Smooth`."""

    def __init__(self, model: FineModel, problem: Problem, name: str) -> None:
        self.model, self.problem, self.name = model, problem, name
        self.own = smooth_among(problem.constraints)

    def smooth(self, value: float | None) -> Smooth | None:
        """None leaves the bound out."""
        model, own, bound = self.model, self.own, along_axes(value, self.model.axes)
        if own is None:
            given = model.axes, model.simulated, model.simulated_errors
            return None if value is None else on_true_bins(Smooth(**{self.name: bound}), *given)
        if value is not None and isinstance(known := getattr(own, self.name), tuple):
            bound = tuple(None if one is None else value for one in known)
        bounds: dict[str, Any] = {"step": own.step, "bend": own.bend} | {self.name: bound}
        return replace(own, **bounds) if any(one is not None for one in bounds.values()) else None

    def at(self, value: float | None) -> Problem:
        from scipy.optimize import Bounds

        problem, smooth = self.problem, self.smooth(value)
        constraints = [item for item in flatten(problem.constraints) if item is not self.own]
        if smooth is not None:
            constraints.append(smooth)
        elif self.own is not None:  # what it implied
            is_bin = np.arange(problem.K.shape[1]) < math.prod(self.model.shape)
            constraints.append(Bounds(np.where(is_bin, 0.0, -np.inf), np.inf))
        stated: dict[str, Any] = {"constraints": constraints, "background": problem.background}
        return Problem(problem.K, noise=problem.noise, **stated, progress=False)

    def least_allowed(self, y: Floats, level: float) -> float:
        """The tightest bound without the status `poor_fit`. Infinite if no bound is the cause."""

        def value_of(size: float) -> float:
            return math.exp(size) if self.name == "step" else size

        def is_rejected(value: float) -> bool:
            try:
                model = likelihood_of(self.at(value))
            except ValueError as error:
                if NO_X in str(error):
                    return True
                raise

            def judge(pool: Pool) -> bool:
                return fits_poorly(model.observe(y, pool), level)

            return run(judge, workers=1)

        rejected, allowed = _TIGHTEST, _LOOSEST
        if is_rejected(value_of(allowed)):
            return math.inf
        if not is_rejected(value_of(rejected)):
            return value_of(0.0)
        for _ in range(_BISECTIONS):
            middle = math.sqrt(rejected * allowed)
            if is_rejected(value_of(middle)):
                rejected = middle
            else:
                allowed = middle
        return value_of(allowed)
