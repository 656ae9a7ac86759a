"""From what users state to the likelihood: sizes, starts, and the checks of their functions."""

from typing import Any, NamedTuple

import numpy as np

from ...common import Floats, Pool, check_size
from ...common.arrays import binary_scale
from ...constraints.feasible import stated_region
from ...functions import Forward, Functional, Linear, Map, UserMap
from ...functions.calls import fault
from ...functions.differences import Box
from ...solvers import Polyhedron
from ..base import Model
from ..noise import Noise
from .model import NonlinearLikelihood
from .starts import scattered

MAX_UNKNOWNS = 500
_NEARBY = 0.1  # of the way to a scattered point
_ROUNDING = 1e-9


class BoundFunctional(NamedTuple):
    map: UserMap
    units: Floats  # (k,) about what a standard deviation changes each value by


def bind_forward(forward: Forward, constraints: Any, pool: Pool) -> tuple[Map, Floats]:
    """The checked function, and the user's starts (S, p)."""
    starts = np.atleast_2d(forward.start)
    _check_unknowns(starts.shape[1])
    X = stated_region(constraints, starts.shape[1])
    starts = np.array([_inside(X, start) for start in starts])
    sizes = np.abs(starts[0])
    sizes = np.where(sizes > 0, sizes, np.minimum(X.upper - X.lower, 1.0))
    box = Box(X.lower, X.upper, np.where(sizes > 0, sizes, 1.0))
    others = scattered(starts[0], box.sizes, X, pool)
    return forward._map(_probes(starts[0], others), box, pool), starts


def from_linear(model: Model, noise: Noise, pool: Pool) -> NonlinearLikelihood:
    """A linear model, for a nonlinear quantity. Its start lies a few deviations inside X."""
    statement = model.statement
    noise.mean_variance(model.rows)  # refuses a noise without a law
    _check_unknowns(model.unknowns)
    check_size("K, which a Functional needs written out,", statement.K.shape)
    X = stated_region(statement.constraints, model.unknowns, noise.floors(statement))
    scale = binary_scale(noise.whiten(statement.K.T))
    sizes = 3 / np.where(scale > 0, scale, scale.max() or 1.0)
    corner = model.to_x(model.feasible.start).clip(X.lower, X.upper)
    points = scattered(corner, sizes, X, pool)
    start = (points.mean(axis=0) + points[1]) / 2
    statement = statement._replace(forward=Linear(statement.K), starts=start[None])
    return NonlinearLikelihood(statement, noise, pool)


def bind_functional(
    model: NonlinearLikelihood, functional: Functional, p: int, pool: Pool
) -> BoundFunctional:
    """The checked function. It sees the first p unknowns, and so no nuisance parameter."""
    units, X = model.surface.units[:p], model.feasible.region
    box = Box(X.lower[:p] * units, X.upper[:p] * units, model.typical[:p] * units)
    start, others = model.starts[0, :p] * units, model.scattered[:, :p] * units
    # The start may be a corner, at which a quotient has no value.
    probes = _probes(start + _NEARBY * (others.mean(axis=0) - start), others)
    bound = functional._map(probes, box, pool)
    scale = binary_scale(bound.with_slopes(probes[1:2], pool)[1][0] * units)
    return BoundFunctional(bound, np.where(scale > 0, scale, 1.0))


def _probes(start: Floats, others: Floats) -> Floats:
    """The start, a point near it, and some far ones: so many that their batch is never square."""
    far = others[2 : 7 + (len(start) == 7)]
    return np.vstack([start, start + _NEARBY * (others[1] - start), far])


def _check_unknowns(p: int) -> None:
    if p > MAX_UNKNOWNS:
        raise ValueError(
            f"there are {p:,} unknowns, past the limit of {MAX_UNKNOWNS} for nonlinear fits"
        )


def _inside(X: Polyhedron, start: Floats) -> Floats:
    """A start, less any rounding error that takes it outside the bounds."""
    slack = _ROUNDING * np.append(np.abs(start), np.abs(X.rows) @ np.abs(start))
    if (missed := X.violations(start) > slack).any():
        j, cause = int(np.argmax(missed)), ""
        if j < len(start):
            cause = f": x[{j}] must lie from {X.lower[j]:.10g} to {X.upper[j]:.10g}"
        raise fault("the start does not meet the constraints", start, cause)
    return start.clip(X.lower, X.upper)
