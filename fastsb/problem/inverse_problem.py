"""The inverse problem."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..common import Floats, Pool, run
from ..common.validation import as_background, as_completed, as_floats, check_unknowns
from ..likelihoods import Likelihood, Model, Noise, Statement
from .extension import Extension, as_nuisances, extend
from .nuisances import Nuisance


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Problem:
    """The model `y = K x + background + noise`, with what is known about x.

    A problem is immutable, picklable, and safe to share between threads. Building it factorises
    K, so build it once for many data sets.

    Parameters
    ----------
    K : array_like, shape (n, p)
        The response: the expected content of each of n bins for a unit of each of p unknowns. It
        may be dense or sparse, and of any rank.
    noise : Gaussian, Poisson or Symmetric
        The noise model, such as `Gaussian(sigma=1.0)`.
    constraints : None, str, Bounds, LinearConstraint or list
        What is known about x. A list imposes all of its items.

        - None: nothing.
        - "nonnegative": `x[i] >= 0`.
        - "decreasing" or "increasing": `x[i] >= x[i + 1]`, or the reverse.
        - "convex": `x[i - 1] - 2 x[i] + x[i + 1] >= 0`.
        - SciPy's `Bounds`: limits on each unknown.
        - SciPy's `LinearConstraint`: limits on `A x`. Equal limits make an equality.
    background : float or array_like, shape (n,)
        A known contribution that is added to `K x`.
    nuisances : dict from str to Nuisance
        Uncertain contributions by name, for Gaussian or Poisson noise.

    Attributes
    ----------
    K, noise, constraints, background
        The problem with its nuisance parameters written in. Each of those is one more unknown
        after x, and its measurement is one more row after the bins. The exceptions go into the
        noise: those with `per_bin`, and for Gaussian noise the measured ones without bounds.
        A `y`, `h`, `x` or pilot may have the extended length, but need not.
    nuisances : mapping from str to Nuisance
        As given.
    unknown_nuisances : tuple of str
        The names of the unknowns that follow x, in a result's `fit` for example.

    Raises
    ------
    ValueError
        For bad input, or constraints that no x meets.
    SolverError
        If the constraints are too ill-conditioned to find an x that meets them.

    Examples
    --------
    Three true bins are smeared into two measured ones, and the spectrum is known to fall:

    >>> import fastsb
    >>> K = [[0.8, 0.3, 0.0], [0.2, 0.7, 1.0]]
    >>> fastsb.Problem(K, noise=fastsb.Poisson(), constraints=["nonnegative", "decreasing"])
    <Problem: 2 x 3, Poisson noise, constraints=['nonnegative', 'decreasing']>
    """

    K: Floats
    noise: Noise
    constraints: Any
    background: Floats
    nuisances: Mapping[str, Nuisance]
    unknown_nuisances: tuple[str, ...]
    _given: dict[str, Any]
    _extension: Extension
    _model: Model

    def __init__(
        self,
        K: ArrayLike,
        *,
        noise: Noise,
        constraints: Any,
        background: ArrayLike | None = None,
        nuisances: Mapping[str, Nuisance] | None = None,
    ) -> None:
        K = as_floats("K", K, 2)
        check_unknowns("K", K)
        n = len(K)
        if not isinstance(noise, Noise):
            raise ValueError(
                f"noise must be a model such as Gaussian(sigma=1) or Poisson(), not {noise!r}"
            )
        offset = as_background(background, n, "rows in K")
        nuisances = as_nuisances({} if nuisances is None else nuisances, n)

        def build(_: Pool) -> tuple[Extension, Model]:
            extension = extend(Statement(K, offset, constraints, n, np.empty(0)), noise, nuisances)
            return extension, extension.noise.model(extension.statement)

        extension, model = run(build, workers=1)
        constraints, extended = copy.deepcopy((constraints, extension.statement.constraints))
        given = {"K": K, "noise": noise, "constraints": constraints, "background": offset}
        vars(self).update(
            K=extension.statement.K,
            noise=extension.noise,
            constraints=extended,
            background=extension.statement.background,
            nuisances=MappingProxyType(nuisances),
            unknown_nuisances=tuple(extension.unknown.names),
            _given=given | {"nuisances": nuisances},
            _extension=extension,
            _model=model,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Problem, **self._given), ()

    def __repr__(self) -> str:
        (n, p), kind = self._given["K"].shape, type(self.noise).__name__
        text = f"{n} x {p}, {kind} noise, constraints={self._given['constraints']!r}"
        if self.nuisances:
            text += f", nuisances={list(self.nuisances)}"
        return f"<Problem: {text}>"

    def _data(self, y: ArrayLike, *, batch: bool = False) -> Floats:
        """A user's y, with the measurements of nuisance parameters that it leaves out."""
        unknown, bins = self._extension.unknown, self._extension.statement.bins
        data = as_completed(
            "y", y, bins, "rows in K", unknown.value[unknown.is_measured], batch=batch
        )
        self._model.check_data(data)
        return data

    def _functional(self, h: ArrayLike, *, batch: bool = False) -> Floats:
        """A user's h, with zeros for the nuisance parameters that it leaves out."""
        zeros = np.zeros(len(self.unknown_nuisances))
        return as_completed(
            "h", h, self.K.shape[1] - len(zeros), "columns in K", zeros, batch=batch
        )

    def _fitted_nuisances(self, y: Floats, fit: Floats) -> dict[str, float]:
        values = self._extension.fitted(y, fit)
        return {name: values[name] for name in self.nuisances if name in values}


def model_of(problem: Problem) -> Model:
    """The solver's view of a problem."""
    if not isinstance(problem, Problem):
        raise ValueError(f"problem must be a fastsb.Problem, not {type(problem).__name__}")
    return problem._model


def likelihood_of(problem: Problem) -> Likelihood:
    """The same, for work that needs the law of the noise."""
    return model_of(problem).likelihood("this")
