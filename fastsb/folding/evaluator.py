"""A model's expected counts and their derivatives, from the kernel."""

import ctypes
import math
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from ..common import Floats, Ints, check_size
from ..common.arrays import aligned
from ..functions.calls import lock_of
from ..kernels.algebra.lanes import padded
from ..kernels.folding.fold import Folding, fold_each
from .model import FoldingModel

# Steps for differences: beside the parameter, and at most beside its range.
_DIFFERENCE, _LARGEST_STEP = 1e-7, 1e-4
_VISIBLE = 1e-9


class Evaluator:
    """The kernel's view of a model, with scratch. Each thread needs its own."""

    def __init__(self, model: FoldingModel, stop: Ints | None = None) -> None:
        self.model, self._stop = model, stop
        self._error: BaseException | None = None
        self._lock: AbstractContextManager[Any] = nullcontext()
        (_, n, p), k = model.table.shape, len(model.intervals)
        if (kind := model.spectrum.kind) is not None:
            log_edges = np.log(model.edges)
        else:
            self._lock = lock_of(model.spectrum)
            self._integrate = model.spectrum.integrator(model.edges)
            self._varied = model.free[model.free < len(model.spectrum.parameters)].tolist()
            self._callback = ctypes.CFUNCTYPE(None)(self._fill_bins)
            kind, log_edges = ctypes.cast(self._callback, ctypes.c_void_p).value or 0, np.empty(0)
        self.folding = Folding(
            kind,
            log_edges,
            model.table,
            model.intervals,
            model.parameters.lower,
            model.parameters.upper,
            model.background,
            model.parameters.lower.copy(),
            aligned(1 + len(model.spectrum.parameters), p),
            aligned(1 + k, n if k else 0, p),
            aligned(1 + len(model.parameters.names), n),
        )

    def each(self, thetas: Floats) -> tuple[Floats, Floats]:
        """The flux in the true bins (N, p) and the expected counts (N, n)."""
        fluxes, means = self._fold(thetas, 1)
        return fluxes, means[:, 0]

    def with_slopes(self, thetas: Floats) -> tuple[Floats, Floats]:
        """The expected counts (N, n) and their derivatives (N, P, n)."""
        means = self._fold(thetas, len(self.folding.means))[1]
        return means[:, 0], means[:, 1:]

    def _fold(self, thetas: Floats, rows: int) -> tuple[Floats, Floats]:
        p, n = len(self.model.edges) - 1, len(self.model.counts)
        check_size("the table of predictions", (len(thetas), max(p, rows * n)))
        fluxes, means = np.empty((len(thetas), padded(p))), np.empty((len(thetas), rows, n))
        with self._lock:
            fold_each(self.folding, np.array(thetas, order="C"), fluxes, means)
        self.check()
        return fluxes[:, :p], means

    def check(self) -> None:
        """Raise what the user's spectrum raised inside a kernel."""
        if self._error is not None:
            raise self._error

    def _fill_bins(self) -> None:
        model, bins = self.model, self.folding.bins[:, : len(self.model.edges) - 1]
        values = dict(zip(model.spectrum.parameters, self.folding.theta, strict=False))
        if not math.isfinite(sum(self.folding.theta.tolist())):  # a path that has diverged
            bins[:] = np.nan
            return
        try:
            bins[0] = self._integrate(values)
            visible = _VISIBLE * bins[0]
            for j in self._varied:
                bins[1 + j] = self._derivative(values, j, bins[0], visible)
        except BaseException as error:  # it cannot pass through the kernel
            self._error, bins[:] = self._error or error, np.nan
            if self._stop is not None:
                self._stop[0] = 1

    def _derivative(
        self, values: dict[str, float], j: int, flux: Floats, visible: Floats
    ) -> Floats:
        """A difference over the least step that shows, since the bounds may be far too wide."""
        parameters = self.model.parameters
        name, low, high = parameters.names[j], parameters.lower[j], parameters.upper[j]
        largest = _LARGEST_STEP * (high - low)
        step = min(_DIFFERENCE * abs(values[name]) or 1e-18 * largest, largest)
        while True:
            moved = values[name] + (step if values[name] + step <= high else -step)
            change = self._integrate(values | {name: moved}) - flux
            if step == largest or np.count_nonzero(np.abs(change) > visible):
                return change / ((moved - values[name]) or 1.0)
            step = min(step * 1e3, largest)
