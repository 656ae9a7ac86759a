"""Calling a user's function at many points, in the fastest way that it allows."""

import reprlib
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any
from weakref import WeakValueDictionary

import numba
import numpy as np
import scipy.sparse

from ..common import Floats, Ints, Pool

_SHOWN = 12  # entries of a point
_ONE_ARGUMENT = ". It must take all the unknowns as one vector, and nothing else"
_LOCKS: WeakValueDictionary[int, threading.Lock] = WeakValueDictionary()
_LOCK_OF_LOCKS = threading.Lock()


def lock_of(function: Any) -> threading.Lock:
    """The same for all problems that share a function, which may reuse its own arrays."""
    with _LOCK_OF_LOCKS:
        return _LOCKS.setdefault(id(function), threading.Lock())


def in_words(x: Floats) -> str:
    shown = ", ".join(f"{value:.10g}" for value in x[:_SHOWN])
    return f"x = [{shown}{f', and {len(x) - _SHOWN} more' if len(x) > _SHOWN else ''}]"


def fault(cause: str, x: Floats, advice: str = "") -> ValueError:
    """An error that names the point, and holds all of it as its `x`."""
    error = ValueError(f"{cause} at {in_words(x)}{advice}")
    vars(error)["x"] = x.copy()
    return error


@numba.njit(nogil=True)
def _call_compiled(function: Any, points: Floats, out: Floats, stop: Ints) -> bool:
    """Compiled for each function, so it is not one of the cached kernels. False at a fault."""
    for i in range(len(points)):
        values = np.asarray(function(points[i])).ravel()
        if len(values) != out.shape[1] or stop[0]:
            return False
        row = out[i]
        for j in range(len(values)):
            row[j] = values[j]
    return True


class _Undecided(np.ndarray):
    """A batch on which no branch may depend, for one point would then decide for all."""

    def __bool__(self) -> bool:
        raise TypeError("a branch depends on the batch")

    __float__ = __int__ = __bool__


class Caller:
    """A function from one point (p,) to an array of a fixed shape."""

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        probes: Floats,
        lock: threading.Lock,
        pool: Pool,
    ) -> None:
        """`probes` are a few distinct points. One thread at a time runs Python under `lock`."""
        self.name, self._function, self._lock = name, function, lock
        self._takes_one, self.shape = True, tuple[int, ...]()
        with lock, np.errstate(all="ignore"):
            try:
                self.shape = self._call(probes[0]).shape
            except ValueError:
                if (batch := self._tried_on_batch(probes)) is None:
                    raise
                self._takes_one, self.shape = False, batch.shape[1:]
            self._route = self._fastest_route(probes, pool)

    def __call__(self, points: Floats, pool: Pool) -> Floats:
        """The values (N, ...) at points (N, p). They need not be finite."""
        guard: AbstractContextManager[Any] = nullcontext()
        if self._route != self._compiled:
            guard = self._lock
        with guard, np.errstate(all="ignore"):
            pool.check()
            if (values := self._route(points, pool)) is None:
                values = self._one_by_one(points, pool)
        return values

    def _fastest_route(self, probes: Floats, pool: Pool) -> Callable[[Floats, Pool], Floats | None]:
        each = self._one_by_one(probes, pool)
        is_compiled = numba.extending.is_jitted(self._function) and self._takes_one
        route = self._compiled if is_compiled else self._batched
        is_guarded = self._takes_one and not is_compiled
        # Over the wrong axis, a function of one point can give a batch the right shape by chance.
        if (fast := route(probes.view(_Undecided) if is_guarded else probes, pool)) is not None:
            size = np.abs(np.nan_to_num(each[0])).max(initial=0.0)
            if np.allclose(fast, each, rtol=1e-9, atol=1e-12 * size, equal_nan=True):
                return route
        return self._one_by_one

    def _tried_on_batch(self, points: Floats) -> Floats | None:
        try:
            values = np.asarray(self._function(points.copy()))
        except Exception:
            return None
        is_batch = values.dtype.kind in "biuf" and values.shape[:1] == points.shape[:1]
        return np.array(values, dtype=float, order="C") if is_batch else None

    def _batched(self, points: Floats, pool: Pool) -> Floats | None:
        values = self._tried_on_batch(points)
        return values if values is not None and values.shape[1:] == self.shape else None

    def _compiled(self, points: Floats, pool: Pool) -> Floats | None:
        values = np.empty((len(points), *self.shape))
        try:
            is_done = _call_compiled(
                self._function, points.copy(), values.reshape(len(points), -1), pool.stop
            )
        except Exception:
            return None
        return values if is_done else None

    def _one_by_one(self, points: Floats, pool: Pool) -> Floats:
        """This also finds the point behind a fault in one of the other routes."""
        values = np.empty((len(points), *self.shape))
        for i, x in enumerate(points):
            pool.check()
            if (one := self._call(x)).shape != self.shape:
                raise fault(f"{self.name} returned shape {one.shape}, not {self.shape},", x)
            values[i] = one
        return values

    def _call(self, x: Floats) -> Floats:
        try:
            returned = self._function(x.copy() if self._takes_one else x[None].copy())
        except Exception as error:
            advice = _ONE_ARGUMENT if "required positional" in str(error) else ""
            raise fault(f"{self.name} raised {error!r}", x, advice) from error
        if type(returned) is not np.ndarray or returned.dtype != float:
            returned = self._as_array(returned, x)
        return returned if self._takes_one else returned[0]

    def _as_array(self, returned: Any, x: Floats) -> Floats:
        with suppress(ValueError):  # rows of unequal length
            array = np.asarray(returned.toarray() if scipy.sparse.issparse(returned) else returned)
            if array.dtype.kind in "biuf" and not np.ma.is_masked(returned):
                return array.astype(float)
        raise fault(
            f"{self.name} returned {reprlib.repr(returned)}, which is no array of real numbers,", x
        )
