"""Nonlinear models and quantities, as users state them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..common import Floats, Pool, as_floats, read_only
from ..common.validation import check_unknowns
from .differences import Box
from .maps import Map, UserMap

MAX_STARTS = 1000


def _check_callable(name: str, function: Any, *, optional: bool = False) -> None:
    if not (callable(function) or (optional and function is None)):
        raise ValueError(f"{name} must be a function of x, not {type(function).__name__}")


def _picked(function: Callable[..., Any], i: int, axis: int, x: Floats) -> Any:
    return np.take(function(x), i, axis)


def _name_of(function: Any) -> str:
    return getattr(function, "__name__", type(function).__name__)


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Forward:
    """A nonlinear model `y = f(x) + background + noise`, in place of the response K.

    The fits are local, from several starts, so a result rests on one of them finding the best fit.
    It says when they disagree.

    Parameters
    ----------
    function : callable
        From x of shape (p,) to the expected data, of shape (n,). It must be smooth, and have a
        value wherever the constraints allow. If it also maps (N, p) to (N, n), it is called on such
        batches. One that Numba has compiled runs on all cores, and any other on one at a time.
    jacobian : callable
        From x to the derivatives, of shape (n, p), in the same ways. It is checked against
        differences when the problem is built. Without it, each step takes p more evaluations.
    start : array_like, shape (p,) or (S, p)
        A guess at x that meets the constraints, or S of them. The first also tells the size of each
        unknown. More starts are added, the same ones each time.

    Raises
    ------
    ValueError
        For bad input. A fault of the function itself shows where it is called, and names the point.

    Examples
    --------
    The lifetime in a decay curve:

    >>> import fastsb, numpy as np
    >>> from scipy.optimize import Bounds
    >>> t = np.arange(6.0)
    >>> decay = fastsb.Forward(lambda x: x[0] * np.exp(-t / x[1]), start=[50, 1])
    >>> positive = Bounds([0, 0.1], np.inf)
    >>> problem = fastsb.Problem(decay, noise=fastsb.Poisson(), constraints=positive)
    >>> lifetime = fastsb.interval(problem, [98, 63, 35, 24, 12, 9], [0, 1], level=0.68, rng=0)
    >>> print(f"{lifetime.low:.1f} to {lifetime.high:.1f}")
    1.8 to 2.2
    """

    function: Callable[..., Any]
    jacobian: Callable[..., Any] | None
    start: Floats

    def __init__(
        self,
        function: Callable[..., Any],
        jacobian: Callable[..., Any] | None = None,
        *,
        start: ArrayLike,
    ) -> None:
        _check_callable("function", function)
        _check_callable("jacobian", jacobian, optional=True)
        start = read_only(np.atleast_1d(as_floats("start", start, 0, 1, 2)))
        check_unknowns("start", starts := np.atleast_2d(start))
        if len(starts) > MAX_STARTS:
            raise ValueError(f"start has {len(starts):,} rows, past the limit of {MAX_STARTS:,}")
        vars(self).update(function=function, jacobian=jacobian, start=start)

    def __repr__(self) -> str:
        return f"<Forward: {_name_of(self.function)} of {self.start.shape[-1]} unknowns>"

    def _map(self, probes: Floats, box: Box, pool: Pool) -> Map:
        names = "the forward function", "its jacobian"
        return UserMap(names, self.function, self.jacobian, probes, box, pool)


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Functional:
    """A nonlinear quantity of interest, in place of a functional h.

    Parameters
    ----------
    function : callable
        From x of shape (p,) to a number, or to k of them, which are then like k rows of h. It must
        be smooth, and is called as the function of a `Forward` is.
    gradient : callable
        From x to the derivatives, of shape (p,) or (k, p). It is checked against differences.

    Raises
    ------
    ValueError
        For bad input. A fault of the function itself shows where it is called, and names the point.

    Examples
    --------
    The length of a vector whose two components are measured:

    >>> import fastsb, numpy as np
    >>> problem = fastsb.Problem(np.eye(2), noise=fastsb.Gaussian(sigma=1), constraints=None)
    >>> length = fastsb.Functional(lambda x: np.hypot(x[0], x[1]))
    >>> result = fastsb.interval(problem, [6, 8], length, level=0.6827, method="osb")
    >>> round(result.low, 2), round(result.high, 2)
    (9.0, 11.0)
    """

    function: Callable[..., Any]
    gradient: Callable[..., Any] | None

    def __init__(
        self, function: Callable[..., Any], gradient: Callable[..., Any] | None = None
    ) -> None:
        _check_callable("function", function)
        _check_callable("gradient", gradient, optional=True)
        vars(self).update(function=function, gradient=gradient)

    def __repr__(self) -> str:
        return f"<Functional: {_name_of(self.function)}>"

    def _entry(self, i: int) -> "Functional":
        """One of its k values."""
        gradient = self.gradient and partial(_picked, self.gradient, i, -2)
        return Functional(partial(_picked, self.function, i, -1), gradient)

    def _map(self, probes: Floats, box: Box, pool: Pool) -> UserMap:
        names = "the functional", "its gradient"
        return UserMap(names, self.function, self.gradient, probes, box, pool)
