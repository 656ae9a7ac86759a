"""The inverse problem."""

import copy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..common.arrays import Floats, read_only
from ..common.parallel import run
from ..common.validation import as_floats, as_vectors, check_unknowns
from ..likelihoods.base import Model
from ..likelihoods.gaussian import GaussianModel
from ..likelihoods.noise import Gaussian, Noise, Poisson, Symmetric
from ..likelihoods.poisson import PoissonModel
from ..likelihoods.symmetric import SymmetricModel

_MODELS: dict[type, Any] = {
    Gaussian: GaussianModel,
    Poisson: PoissonModel,
    Symmetric: SymmetricModel,
}


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Problem:
    """The model `y = K x + background + noise`, with x in a polyhedron.

    A problem is immutable, picklable, and safe to share between threads.

    Parameters
    ----------
    K
        The (n, p) response, dense or sparse, of any rank.
    noise
        A noise model, such as `Gaussian(sigma=1.0)`, `Poisson()` or `Symmetric()`.
    constraints
        None, "nonnegative", "decreasing", "increasing", "convex", SciPy's `Bounds` or
        `LinearConstraint`, or a list of these. The shapes compare neighbouring entries of x.
    background
        A known number or (n,) vector that is added to `K x`.
    """

    K: Floats
    noise: Noise
    constraints: Any
    background: Floats
    _model: Model

    def __init__(
        self,
        K: ArrayLike,
        *,
        noise: Noise,
        constraints: Any,
        background: ArrayLike | None = None,
    ) -> None:
        K = read_only(as_floats("K", K, 2))
        check_unknowns("K", K)
        n = len(K)
        if type(noise) not in _MODELS:
            raise ValueError(
                f"noise must be a model such as Gaussian(sigma=1) or Poisson(), not {noise!r}"
            )
        offset = as_floats("background", 0.0 if background is None else background, 0, 1)
        offset = as_vectors(
            "background", offset if offset.ndim else np.full(n, offset), n, "rows in K"
        )

        vars(self).update(
            K=K,
            noise=noise,
            background=read_only(offset),
            _model=run(lambda _: _MODELS[type(noise)](K, noise, offset, constraints), workers=1),
            constraints=copy.deepcopy(constraints),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        options = {name: getattr(self, name) for name in ("noise", "constraints", "background")}
        return partial(Problem, **options), (self.K,)

    def __repr__(self) -> str:
        n, p = self.K.shape
        kind = type(self.noise).__name__
        return f"<Problem: {n} x {p}, {kind} noise, constraints={self.constraints!r}>"

    def _data(self, y: ArrayLike, *, batch: bool = False) -> Floats:
        data = as_vectors("y", y, len(self.K), "rows in K", batch=batch)
        self._model.check_data(data)
        return data

    def _unknowns(self, name: str, value: ArrayLike, *, batch: bool = False) -> Floats:
        return as_vectors(name, value, self.K.shape[1], "columns in K", batch=batch)


def model_of(problem: Problem, *, likelihood: bool = True) -> Model:
    """The solver's view of a problem, which by default must have a likelihood."""
    if not isinstance(problem, Problem):
        raise ValueError(f"problem must be a fastsb.Problem, not {type(problem).__name__}")
    if likelihood:
        problem._model.require_likelihood("this")
    return problem._model
