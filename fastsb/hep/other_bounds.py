"""An unfolding's problem at other bounds of smoothness, and the least that its data allow."""

import math
from dataclasses import replace
from decimal import ROUND_CEILING, Context, Decimal
from typing import Any

import numpy as np

from ..common import Floats, Pool, run
from ..constraints.rows import InfeasibleError, flatten
from ..constraints.smooth import TIGHTEST, Smooth
from ..methods.base import fits_poorly
from ..problem import Problem, likelihood_of
from .assumptions import along_axes, on_true_bins, smooth_among
from .fine_model import FineModel

_BISECTIONS = 16
# By how much a step is sought to pass one, or a bend zero.
_LEAST_ROOM, _MOST_ROOM = 1e-4, 1e8


def rounded_up(bound: float) -> float:
    """To four significant digits, so that what met the bound still does."""
    return float(Context(4, ROUND_CEILING).plus(Decimal(f"{bound:.12g}"))) if bound > 1e-9 else 0.0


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

        def is_rejected(value: float | None) -> bool:
            try:
                model = likelihood_of(self.at(value))
            except InfeasibleError:
                return True

            def judge(pool: Pool) -> bool:
                return fits_poorly(model.observe(y, pool), level)

            return run(judge, workers=1)

        tightest, rejected, allowed = TIGHTEST[self.name], _LEAST_ROOM, 1.0
        if is_rejected(None):
            return math.inf
        if not is_rejected(tightest + rejected):
            return tightest
        while is_rejected(tightest + allowed):
            if (allowed := 10 * (rejected := allowed)) > _MOST_ROOM:
                return math.inf
        for _ in range(_BISECTIONS):
            if is_rejected(tightest + (middle := math.sqrt(rejected * allowed))):
                rejected = middle
            else:
                allowed = middle
        return rounded_up(tightest + allowed)
