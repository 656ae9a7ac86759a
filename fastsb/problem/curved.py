"""Nonlinear quantities. Their values follow z, so that each is a row again."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from ..common import Floats, Pool, run
from ..functions import Extended, Functional, Map, UserMap
from ..likelihoods import Model, Observation
from ..likelihoods.nonlinear import NonlinearLikelihood, bind_functional, from_linear
from .inverse_problem import Problem, model_of
from .profiles import CurvedProfile, Profile
from .quantities import Quantities, levelled

# Gradients that are this near to dependent are so, for differences have such errors.
_DEPENDENT = 1e-6


@dataclass(frozen=True, eq=False)
class Curved(Quantities):
    """The k values of a `Functional`."""

    function: UserMap

    are_weighted_sums = False

    @classmethod
    def of(cls, problem: Problem, h: Functional, batch: bool) -> "Curved":
        model = _nonlinear_model(problem)
        function, units = run(partial(bind_functional, model, h, problem._shape[1]), workers=1)
        if (k := len(units)) > 1 and not batch:
            raise ValueError(f"the functional must give one number here, not {k}")
        rows = np.eye(k, model.unknowns + k, model.unknowns)
        return cls(rows, rows, units, batch and not function.is_scalar, function)

    def model_of(self, problem: Problem) -> Model:
        function: Map = self.function
        if nuisances := model_of(problem).unknowns - self.function.unknowns:
            function = Extended(function, np.zeros((len(self), nuisances)))
        return _nonlinear_model(problem).for_one_call(function, self.units)

    def values_at(self, x: Floats) -> Floats:
        self.function.check_values(x := x[: self.function.unknowns], Pool(1), is_final=True)
        return self.function.value_at(x)

    def sizes_at(self, x: Floats) -> Floats:
        x = x[: self.function.unknowns]  # its ends are found by iteration
        changes = np.nan_to_num(np.abs(self.function.slopes_at(x)), posinf=0.0) @ np.abs(x)
        return 1e3 * (np.abs(self.values_at(x)) + changes)

    def profiles(self, observation: Observation) -> list[Profile]:
        return [CurvedProfile(observation, h) for h in self.rows]

    def check_joint(self) -> None:
        if len(self) > 1 and self._rank < len(self):
            raise ValueError(
                f"the {len(self)} values of the functional depend on each other, as do fractions "
                f"whose sum is 1: a joint test or region needs {self._rank} that do not"
            )

    def _implied(self, values: Floats) -> NDArray[np.bool_]:
        self.check_joint()
        return np.full(len(self), False)

    @cached_property
    def _rank(self) -> int:
        """That of the gradient, at the most."""
        slopes = self.function.with_slopes(self.function.probes, Pool(1))[1]
        ranks = []
        for rows in map(levelled, slopes[np.isfinite(slopes).all(axis=(1, 2))]):
            rows = rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-300)
            ranks.append(int(np.linalg.matrix_rank(rows, _DEPENDENT)))
        return max(ranks, default=len(self))


def _nonlinear_model(problem: Problem) -> NonlinearLikelihood:
    if isinstance(model := model_of(problem), NonlinearLikelihood):
        return model
    noise = problem._extension.noise
    return model.once("nonlinear", lambda: run(partial(from_linear, model, noise), workers=1))
