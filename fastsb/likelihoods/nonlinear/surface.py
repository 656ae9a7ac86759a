"""The user's functions in the solver's coordinates, and the count of their evaluations."""

import threading
from dataclasses import dataclass, field

import numpy as np

from ...common import Floats, Pool
from ...functions import Map
from ...kernels.nonlinear.state import Evaluations
from ..noise import Noise

_IDLE = Pool(1)


class Counter:
    def __init__(self) -> None:
        self.total, self._lock = 0, threading.Lock()

    def add(self, count: int) -> None:
        with self._lock:
            self.total += count


@dataclass(frozen=True, eq=False)
class Surface:
    """Points here are (N, p), without the values of the quantities."""

    forward: Map
    units: Floats  # (p,) the user's x for a unit of z
    noise: Noise
    weights: Floats  # (n,) that whiten independent noise; ones for any other
    functional: Map | None = None
    functional_units: Floats = field(default_factory=lambda: np.empty(0))
    counter: Counter = field(default_factory=Counter)

    def images(self, z: Floats, pool: Pool = _IDLE) -> Floats:
        """The whitened means (N, n), less the background."""
        self.counter.add(len(z) * min(self.forward.cost, 1))
        return self.whitened(self.forward.values(z * self.units, pool))

    def whitened(self, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return self._decorrelated(values) * self.weights

    def lifted(self, z: Floats, pool: Pool = _IDLE) -> Floats:
        """The points, followed by the values of the quantities."""
        if self.functional is None:
            return z
        self.counter.add(len(z))
        return np.hstack([z, self.functional.values(z * self.units, pool) / self.functional_units])

    def evaluate(self, z: Floats, h: Floats, pool: Pool) -> Evaluations:
        self.counter.add(len(z) * self.forward.cost)
        values, slopes = self.forward.with_slopes(z * self.units, pool)
        if not self.noise.is_independent:
            values = self._decorrelated(values)
            slopes = np.ascontiguousarray(self._decorrelated(slopes.swapaxes(1, 2)).swapaxes(1, 2))
        return Evaluations(values, slopes, *self.pins(z, h, pool))

    def pins(self, z: Floats, h: Floats, pool: Pool) -> tuple[Floats, Floats]:
        """The values (N, k) of the rows h, and their slopes (N, k, p) or (1, k, p)."""
        linear, curved = h[:, : z.shape[1]], h[:, z.shape[1] :] / self.functional_units
        values, slopes = z @ linear.T, linear[None].copy()
        if self.functional is not None and (used := curved.any(axis=0)).any():
            self.counter.add(len(z) * self.functional.cost)
            own, own_slopes = self.functional.with_slopes(z * self.units, pool)
            with np.errstate(all="ignore"):
                values += own[:, used] @ curved[:, used].T
                slopes = slopes + curved[:, used] @ own_slopes[:, used] * self.units
        return values, slopes

    def check_finite(self, z: Floats, h: Floats, pool: Pool, *, is_final: bool) -> None:
        self.forward.check_finite(z * self.units, pool, is_final=is_final)
        if self.functional is not None and h[:, len(z) :].any():
            self.functional.check_finite(z * self.units, pool, is_final=is_final)

    def _decorrelated(self, rows: Floats) -> Floats:
        if self.noise.is_independent:
            return rows
        flat = rows.reshape(-1, rows.shape[-1])
        is_finite = np.abs(flat).max(axis=1, keepdims=True) < 1e100
        white = self.noise.whiten(np.where(is_finite, flat, 0.0))
        return np.where(is_finite, white, np.inf).reshape(rows.shape)
