"""Maps from p unknowns to n values, with their slopes. All are in the user's units."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..common import Floats, Pool, check_size
from .calls import Caller, fault, lock_of
from .differences import SMALL, Box, check_slopes, choose_steps, differences

# A step for differences follows its unknown, down to this share of that one's usual size.
_SMALLEST = 0.1
_OF_ROOM = 1e-3  # the most that it takes of the distance to a bound
_LONGEST = 1e-2  # and of an unknown that has outgrown its start
_EVERYWHERE = (
    ". It must have a value wherever the constraints allow: tighten them, or move the start"
)


class Map(ABC):
    cost = 1  # evaluations of a user's function for one point with its slopes

    @abstractmethod
    def values(self, points: Floats, pool: Pool) -> Floats:
        """(N, n) at points (N, p)."""

    @abstractmethod
    def with_slopes(self, points: Floats, pool: Pool) -> tuple[Floats, Floats]:
        """The same, and the slopes (N, n, p); or (1, n, p) if they are the same everywhere."""

    def check_finite(self, x: Floats, pool: Pool, *, is_final: bool) -> None:
        """Raise what is wrong there. Unless it `is_final`, a fit may step back from overflow."""
        if is_final and not all(np.isfinite(one).all() for one in self.with_slopes(x[None], pool)):
            raise fault("the model is not finite", x, _EVERYWHERE)

    def bends(self, x: Floats, pool: Pool) -> Floats | None:
        """(p, n) by how much each step for a difference leaves the tangent; None without such."""
        return None

    def value_at(self, x: Floats) -> Floats:
        return self.values(np.array(x, float)[None], Pool(1))[0]

    def slopes_at(self, x: Floats) -> Floats:
        return self.with_slopes(np.array(x, float)[None], Pool(1))[1][0]


@dataclass(frozen=True, eq=False)
class Linear(Map):
    K: Floats
    cost = 0

    def values(self, points: Floats, pool: Pool) -> Floats:
        return points @ self.K.T

    def with_slopes(self, points: Floats, pool: Pool) -> tuple[Floats, Floats]:
        return points @ self.K.T, self.K[None].copy()


class UserMap(Map):
    """A user's function and perhaps its derivatives, checked."""

    def __init__(
        self,
        names: tuple[str, str],
        function: Callable[..., Any],
        derivatives: Callable[..., Any] | None,
        probes: Floats,
        box: Box,
        pool: Pool | None = None,
    ) -> None:
        """`probes` are distinct points of X. The first is the start, and the next is near it."""
        self._given, self._box = (names, function, derivatives, probes, box), box
        self.probes, lock, pool = probes, lock_of(function), pool or Pool(1)
        self._function, self._derivatives = Caller(names[0], function, probes, lock, pool), None
        shape, (start, nearby, *_) = self._function.shape, probes
        self.is_scalar, self.outputs, self.unknowns = not shape, int(np.prod(shape)), len(start)
        if len(shape) > 1 or not self.outputs:
            raise fault(f"{names[0]} returned shape {shape}, which is no vector,", start)
        check_size("the Jacobian", (self.outputs, len(start)))
        values = partial(self.values, pool=pool)
        self.check_values(start, pool, is_final=True)
        if derivatives is None:
            self._steps, self.cost = choose_steps(names[0], values, probes, box), 1 + len(start)
            return
        self._derivatives = Caller(names[1], derivatives, probes, lock, pool)
        given, due = self._derivatives.shape, (*shape, len(start))
        if [size for size in given if size != 1] != [size for size in due if size != 1]:
            advice = "; transpose it" if given == due[::-1] else ""
            raise fault(f"{names[1]} returned shape {given}, not {due},", start, advice)
        self.check_finite(start, pool, is_final=True)
        for x in start, nearby:  # at a start of zeros or ones, many mistakes do not show
            self.check_finite(x, pool, is_final=False)
            check_slopes(names[1], values, self.slopes_at(x), x, box)

    def __reduce__(self) -> tuple[Any, ...]:
        return UserMap, self._given

    def values(self, points: Floats, pool: Pool) -> Floats:
        return self._function(points, pool).reshape(len(points), -1)

    def with_slopes(self, points: Floats, pool: Pool) -> tuple[Floats, Floats]:
        if self._derivatives is None:
            return differences(partial(self.values, pool=pool), points, self._moved(points))
        slopes = self._derivatives(points, pool).reshape(len(points), self.outputs, -1)
        return self.values(points, pool), slopes

    def bends(self, x: Floats, pool: Pool) -> Floats | None:
        if self._derivatives:
            return None
        moved = self._moved(x)
        points, ends = np.array([x, x]), np.array([moved, (x + moved) / 2])
        whole, half = differences(partial(self.values, pool=pool), points, ends)[1]
        with np.errstate(invalid="ignore"):
            return np.nan_to_num((whole - half) * (moved - x), posinf=0.0, neginf=0.0).T

    def _moved(self, points: Floats) -> Floats:
        box, sizes = self._box, np.maximum(self._box.sizes, self._steps / _LONGEST)
        steps = self._steps * np.maximum(np.abs(points) / sizes, _SMALLEST)
        # A root, a logarithm or a quotient is often singular on a bound.
        room = np.minimum(points - box.lower, box.upper - points)
        shorter = np.clip(_OF_ROOM * room, 1e-4 * steps + 1e-14 * np.abs(points), steps)
        is_near = (room > 0) & (self._steps <= SMALL * box.sizes)
        return box.inward(points, np.where(is_near, shorter, steps))

    def check_finite(self, x: Floats, pool: Pool, *, is_final: bool) -> None:
        if self.check_values(x, pool, is_final=is_final):
            slopes = self.with_slopes(x[None], pool)[1][0]
            name = self._derivatives.name if self._derivatives else None
            self._check(name or f"a difference of {self._function.name}", slopes, x, is_final)

    def check_values(self, x: Floats, pool: Pool, *, is_final: bool) -> bool:
        return self._check(self._function.name, self.values(x[None], pool)[0], x, is_final)

    def _check(self, name: str, returned: Floats, x: Floats, is_final: bool) -> bool:
        """Whether all is finite. A fit can step back from overflow, and from a fault on a bound."""
        if (is_finite := np.isfinite(returned)).all():
            return True
        box = self._box
        is_on_bound = np.any(((x == box.lower) | (x == box.upper)) & (box.lower < box.upper))
        if is_final or not (is_on_bound or np.isinf(returned).any()):
            index = tuple(np.argwhere(~is_finite)[0])
            value = "NaN" if np.isnan(returned[index]) else returned[index]
            where = f" in entry {', '.join(map(str, index))}" if returned.size > 1 else ""
            raise fault(f"{name} gave {value}{where}", x, _EVERYWHERE)
        return False


@dataclass(frozen=True, eq=False)
class Extended(Map):
    """A map with further unknowns, which add `effects` to its values and to further rows."""

    inner: Map
    effects: Floats  # (all rows, further unknowns)

    def __post_init__(self) -> None:
        vars(self)["cost"] = self.inner.cost

    def values(self, points: Floats, pool: Pool) -> Floats:
        own, others = np.split(points, [-self.effects.shape[1]], axis=1)
        return self._with_effects(self.inner.values(own, pool), others)

    def with_slopes(self, points: Floats, pool: Pool) -> tuple[Floats, Floats]:
        own, others = np.split(points, [-self.effects.shape[1]], axis=1)
        values, slopes = self.inner.with_slopes(own, pool)
        (N, n, p), whole = slopes.shape, (len(self.effects), points.shape[1])
        joined = np.zeros((N, *whole))
        joined[:, :n, :p], joined[:, :, p:] = slopes, self.effects
        return self._with_effects(values, others), joined

    def check_finite(self, x: Floats, pool: Pool, *, is_final: bool) -> None:
        self.inner.check_finite(x[: -self.effects.shape[1]], pool, is_final=is_final)

    def bends(self, x: Floats, pool: Pool) -> Floats | None:
        if (bends := self.inner.bends(x[: -self.effects.shape[1]], pool)) is None:
            return None
        return np.pad(bends, ((0, 0), (0, len(self.effects) - bends.shape[1])))

    def _with_effects(self, values: Floats, others: Floats) -> Floats:
        total = others @ self.effects.T
        total[:, : values.shape[1]] += values
        return total
