"""The inverse problem."""

import copy
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..common import Floats, Pool, as_floats, as_vectors, read_only, run
from ..common.storage import Storable
from ..functions import Forward, Functional
from ..likelihoods import Gaussian, Likelihood, Model, Noise, Statement
from ..likelihoods.nonlinear import NonlinearLikelihood
from .extension import Extension, as_nuisances, extend
from .nuisances import Nuisance
from .ratio import Ratio
from .response import as_response


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Problem(Storable):
    """The model `y = K x + background + noise`, or a nonlinear one, with what is known about x.

    A problem is immutable, picklable, and safe to share between threads. Building it factorises
    K, so build it once for many data sets.

    Parameters
    ----------
    K : array_like, shape (n, p), or Forward
        The response: the expected content of each of n bins for a unit of each of p unknowns. It
        may be dense, sparse or a SciPy `LinearOperator`, and of any rank. A `Forward` is a
        nonlinear model in its place.
    noise : Gaussian, Poisson or Symmetric
        The noise model, such as `Gaussian(sigma=1.0)`.
    constraints : None, str, Smooth, Bounds, LinearConstraint or list
        What is known about x. A list imposes all of its items.

        - None: nothing.
        - "nonnegative": `x[i] >= 0`.
        - "decreasing" or "increasing": `x[i] >= x[i + 1]`, or the reverse.
        - "convex": `x[i - 1] - 2 x[i] + x[i + 1] >= 0`.
        - A `Smooth`: x over a reference changes slowly from bin to bin.
        - SciPy's `Bounds`: limits on each unknown.
        - SciPy's `LinearConstraint`: limits on `A x`. Equal limits make an equality.
    background : float or array_like, shape (n,)
        A known contribution that is added to `K x`.
    nuisances : dict from str to Nuisance
        Uncertain contributions by name, for Gaussian or Poisson noise.
    progress : bool
        Whether to show a progress bar. None shows one on a terminal, once the work takes a second.

    Attributes
    ----------
    K, noise, constraints, background, nuisances
        As given.
    unknown_nuisances : tuple of str
        The nuisance parameters that the fits treat as further unknowns. They follow x in a result's
        `fit` and `worst_x`, in samples and in hunted truths, and may follow it in an `x` of your
        own. The others have a closed form.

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

    K: Any
    noise: Noise
    constraints: Any
    background: Floats
    nuisances: Mapping[str, Nuisance]
    unknown_nuisances: tuple[str, ...]
    _shape: tuple[int, int]
    _extension: Extension
    _model: Model

    def __init__(
        self,
        K: ArrayLike | Forward,
        *,
        noise: Noise,
        constraints: Any,
        background: ArrayLike | None = None,
        nuisances: Mapping[str, Nuisance] | None = None,
        progress: bool | None = None,
    ) -> None:
        if not isinstance(noise, Noise):
            raise ValueError(
                f"noise must be a model such as Gaussian(sigma=1) or Poisson(), not {noise!r}"
            )
        constraints = _own_copy(constraints)
        can_reduce = isinstance(noise, Gaussian) and noise.is_independent and not nuisances

        def build(pool: Pool) -> None:
            matrix, forward, starts = as_response(K, constraints, can_reduce, pool)
            n, rows = matrix.shape[0], _words_for(K)[0]
            offset = as_floats("background", 0.0 if background is None else background, 0, 1)
            offset = offset if offset.ndim else np.full(n, offset)
            offset = read_only(as_vectors("background", offset, n, rows))
            named = as_nuisances({} if nuisances is None else nuisances, n)
            given = Statement(matrix, offset, constraints, n, np.empty(0), forward, starts)
            pool.expect("factorising", matrix.size * min(matrix.shape))
            extension = extend(given, noise, named)
            if forward:
                model: Model = NonlinearLikelihood(extension.statement, extension.noise, pool)
            else:
                model = extension.noise.model(extension.statement)
            self._fill(K if forward else matrix, given, noise, named, extension, model)

        run(build, 1, progress)

    def _fill(
        self,
        K: Any,
        given: Statement,
        noise: Noise,
        nuisances: dict[str, Nuisance],
        extension: Extension,
        model: Model,
    ) -> None:
        vars(self).update(
            K=K,
            noise=noise,
            constraints=given.constraints,
            background=given.background,
            nuisances=MappingProxyType(nuisances),
            unknown_nuisances=tuple(extension.unknown.names),
            _shape=given.K.shape,
            _extension=extension,
            _model=model,
        )

    @property
    def extended(self) -> "Problem":
        """The same problem, with its nuisance parameters written into K and the noise.

        The `unknown_nuisances` follow x, and their measurements follow the bins, so its `h` and `y`
        are longer. With it you can ask for an interval on such a parameter.
        """
        if not self.nuisances:
            return self
        (statement, noise, *_), plain = self._extension, object.__new__(Problem)
        K: Any = statement.K
        if (forward := statement.forward) and statement.starts is not None:
            K = Forward(forward.value_at, forward.slopes_at, start=statement.starts)
        plain._fill(K, statement, noise, {}, extend(statement, noise, {}), self._model)
        return plain

    def __reduce__(self) -> tuple[Any, ...]:
        options = {name: getattr(self, name) for name in ("noise", "constraints", "background")}
        return partial(Problem, **options, nuisances=dict(self.nuisances), progress=False), (
            self.K,
        )

    def __repr__(self) -> str:
        (n, p), kind = self._shape, type(self.noise).__name__
        curved = "" if self._model.is_linear else " nonlinear"
        names = f", nuisances={list(self.nuisances)}" if self.nuisances else ""
        return (
            f"<Problem: {n} x {p}{curved}, {kind} noise, constraints={self.constraints!r}{names}>"
        )

    def _data(self, y: ArrayLike, *, batch: bool = False) -> Floats:
        """A user's y, followed by the measurements of nuisance parameters."""
        y = as_vectors("y", y, self._shape[0], _words_for(self.K)[0], batch=batch)
        unknown = self._extension.unknown
        self._model.check_data(y)
        return _followed_by(y, unknown.value[unknown.is_measured])

    def _functional(self, h: ArrayLike, *, batch: bool = False) -> Floats:
        """A user's h, followed by zeros for the nuisance parameters."""
        if isinstance(h, Ratio | Functional):
            kind = type(h).__name__
            raise ValueError(f"the uniform recipe cannot serve a {kind}: use the default method")
        if callable(h):
            raise ValueError("h is a function: pass it as fastsb.Functional(function)")
        if isinstance(h, list | tuple) and any(isinstance(one, Functional) for one in h):
            raise ValueError("h is a list: pass one Functional that returns all the values")
        h = as_vectors("h", h, self._shape[1], _words_for(self.K)[1], batch=batch)
        return _followed_by(h, np.zeros(len(self.unknown_nuisances)))

    def _fitted_nuisances(self, y: Floats, fit: Floats) -> dict[str, float]:
        values = self._extension.fitted(y, fit, self._model.expected)
        return {name: values[name] for name in self.nuisances if name in values}


def _words_for(K: Any) -> tuple[str, str]:
    """What messages call the rows and the columns."""
    if isinstance(K, Forward):
        return "values of the forward function", "unknowns in the start"
    return "rows in K", "columns in K"


def _own_copy(constraints: Any) -> Any:
    """What cannot be copied is no constraint, and is refused by name later."""
    with suppress(TypeError):
        return copy.deepcopy(constraints)
    return constraints


def _followed_by(vectors: Floats, rest: Floats) -> Floats:
    return np.hstack([vectors, np.tile(rest, (*vectors.shape[:-1], 1))]) if rest.size else vectors


def model_of(problem: Problem) -> Model:
    """The solver's view of a problem."""
    if not isinstance(problem, Problem):
        raise ValueError(f"problem must be a fastsb.Problem, not {type(problem).__name__}")
    return problem._model


def likelihood_of(problem: Problem) -> Likelihood:
    """The same, for work that needs the law of the noise."""
    return model_of(problem).likelihood("this")
