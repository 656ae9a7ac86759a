"""A spectrum, a response and their parameters, checked and ready for the kernels."""

import ctypes
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..common.arrays import Floats, Ints, aligned, pad
from ..common.validation import as_floats, as_vectors, check_size
from ..kernels.algebra.lanes import padded
from ..kernels.folding.fold import Folding, fold_each
from .spectra import BrokenPowerLaw, Quadrature, arguments_of, as_edges, is_built_in, parameters_of
from .tabulation import as_response, tabulate_response

# Steps for differences: beside the parameter, and at most beside its range.
_DIFFERENCE, _LARGEST_STEP = 1e-7, 1e-4
_VISIBLE = 1e-9


def as_pairs(argument: str, given: Any) -> dict[str, Floats]:
    if not isinstance(given, Mapping):
        raise ValueError(f"{argument} must be a dict from each parameter's name to two numbers")
    return {
        name: as_vectors(f"{argument}[{name!r}]", pair, 2, "numbers in a pair")
        for name, pair in given.items()
    }


def _as_counts(value: Any) -> Floats:
    counts = as_floats("counts", value, 1)
    if not counts.size:
        raise ValueError("counts is empty")
    if np.any(wrong := (counts < 0) | (counts % 1 != 0)):
        i = int(np.argmax(wrong))
        raise ValueError(
            f"counts[{i}] is {counts[i]:g}, but a count must be whole and not negative"
        )
    return counts


class FoldingModel:
    """The parameters are the spectrum's, and then those of the response that vary."""

    def __init__(
        self,
        counts: Any,
        K: Any,
        true_edges: Any,
        spectrum: Any,
        bounds: Any,
        background: Any,
        calibrations: Any,
    ) -> None:
        self.counts, self.spectrum = _as_counts(counts), spectrum
        self.edges = as_edges("true_edges", true_edges, positive=is_built_in(spectrum))
        ranges, shape = as_pairs("bounds", bounds), (len(self.counts), len(self.edges) - 1)
        self.own = parameters_of(spectrum, ranges)
        systematics = arguments_of(K, ranges) if callable(K) else []
        self._check_bounds(ranges, self.own + systematics)
        varying = {name: ranges[name] for name in systematics if np.ptp(ranges[name])}
        self.names = self.own + list(varying)
        self.lower, self.upper = np.array([ranges[name] for name in self.names]).T.copy()
        self.free: Ints = np.flatnonzero(self.lower < self.upper)
        self.measured, self.precision = self._calibrations(calibrations)
        offset = as_floats("background", 0.0 if background is None else background, 0, 1)
        self.background = as_vectors(
            "background", offset + np.zeros(shape[0] if offset.size == 1 else 1), shape[0], "counts"
        )
        if self.background.min() < 0:
            raise ValueError(f"background[{np.argmin(self.background)}] is negative")

        if callable(K):
            K = partial(
                K, **{name: float(ranges[name][0]) for name in systematics if name not in varying}
            )
        if varying:
            table, intervals = tabulate_response(K, varying, shape, self.counts.sum())
        else:
            table, intervals = as_response(K() if callable(K) else K, shape)[None], []
        self.table, self.intervals = pad(table), np.array(intervals, np.int64)
        if np.any(stray := (self.counts > 0) & ~table.any(axis=(0, 2)) & (self.background == 0)):
            i = int(np.argmax(stray))
            raise ValueError(
                f"counts[{i}] is {self.counts[i]:g}, but the response and the background cannot "
                "reach that bin, which refutes the model: widen the true range, or add a background"
            )

    @property
    def free_names(self) -> list[str]:
        return [self.names[j] for j in self.free]

    def thetas(self, free: ArrayLike) -> Floats:
        """All the parameters (N, P), from the free ones (N, d)."""
        thetas = np.tile(self.lower, (np.shape(free)[0], 1))
        thetas[:, self.free] = free
        return thetas

    def candidates(self, size: int, generator: np.random.Generator) -> Floats:
        """Starts (size, P). Half are even in the logarithm, since bounds may span many decades."""
        lower, upper = self._useful_bounds()
        shares = generator.random((size, len(lower)))
        decades = np.log10(np.clip(lower / np.where(upper > 0, upper, np.inf), 1e-15, 1.0))
        logarithmic = (generator.random(shares.shape) < 0.5) & (lower >= 0)
        points = np.where(
            logarithmic, upper * 10 ** (decades * shares), lower + (upper - lower) * shares
        )
        return points.clip(self.lower, self.upper)

    def variations(self, theta: Floats, fixed: int) -> Floats:
        """theta with each other free parameter in turn near its bounds, and between them."""
        lower, upper = self._useful_bounds()
        moves = [(j, share) for j in self.free if j != fixed for share in (0.001, 0.5, 0.999)]
        points = np.tile(theta, (len(moves), 1))
        for point, (j, share) in zip(points, moves, strict=True):
            point[j] = lower[j] + share * (upper[j] - lower[j])
        return points

    def _useful_bounds(self) -> tuple[Floats, Floats]:
        """A break beyond the true bins has no gradient to bring it back."""
        lower, upper = self.lower.copy(), self.upper.copy()
        if isinstance(self.spectrum, BrokenPowerLaw):
            j = self.names.index("break_energy")
            lower[j], upper[j] = self.edges[[0, -1]].clip(lower[j], upper[j])
        return lower, upper

    def _check_bounds(self, ranges: dict[str, Floats], names: list[str]) -> None:
        if len(set(names)) < len(names):
            raise ValueError(f"the spectrum and K must not share a parameter's name: {names}")
        if set(ranges) != set(names):
            raise ValueError(f"bounds must name the parameters {names}, not {list(ranges)}")
        for name, (low, high) in ranges.items():
            if low > high:
                raise ValueError(
                    f"bounds[{name!r}] must run from low to high, not {low:g} to {high:g}"
                )
        if not any(map(np.ptp, ranges.values())):
            raise ValueError("bounds fixes every parameter, so there is nothing to fit")
        if is_built_in(self.spectrum):
            if ranges["flux"][0] < 0:
                raise ValueError("bounds['flux'] must not reach below zero")
            if "break_energy" in self.own and ranges["break_energy"][0] <= 0:
                raise ValueError("bounds['break_energy'] must be positive")

    def _calibrations(self, calibrations: Any) -> tuple[Floats, Floats]:
        measured, precision = np.zeros(len(self.names)), np.zeros(len(self.names))
        for name, (value, sigma) in as_pairs("calibrations", calibrations or {}).items():
            if name not in self.free_names or sigma <= 0:
                raise ValueError(
                    f"calibrations[{name!r}] must be the measured value and the positive error of "
                    f"one of the free parameters {self.free_names}"
                )
            measured[self.names.index(name)], precision[self.names.index(name)] = value, sigma**-2
        return measured, precision


class Evaluator:
    """The kernel's view of a model, with scratch. Each thread needs its own."""

    def __init__(self, model: FoldingModel, stop: Ints | None = None) -> None:
        self.model, self._stop = model, stop
        self._error: BaseException | None = None
        (_, n, p), k = model.table.shape, len(model.intervals)
        if is_built_in(model.spectrum):
            kind, log_edges = model.spectrum.kind, np.log(model.edges)
        else:
            self._integrate = Quadrature(model.spectrum, model.edges)
            self._callback = ctypes.CFUNCTYPE(None)(self._fill_bins)
            kind, log_edges = ctypes.cast(self._callback, ctypes.c_void_p).value, np.empty(0)
        self.folding = Folding(
            kind,
            log_edges,
            model.table,
            model.intervals,
            model.lower,
            model.upper,
            model.background,
            model.lower.copy(),
            aligned(1 + len(model.own), p),
            aligned(1 + k, n if k else 0, p),
            aligned(1 + len(model.names), n),
        )

    def each(self, thetas: Floats) -> tuple[Floats, Floats]:
        """The flux in the true bins (N, p) and the expected counts (N, n)."""
        p, n = len(self.model.edges) - 1, len(self.model.counts)
        check_size("the table of predictions", (len(thetas), max(p, n)))
        fluxes, means = np.empty((len(thetas), padded(p))), np.empty((len(thetas), n))
        fold_each(self.folding, np.array(thetas, order="C"), fluxes, means)
        self.check()
        return fluxes[:, :p], means

    def means(self, theta: Floats) -> tuple[Floats, Floats]:
        """The expected counts (n,) and their derivatives (P, n)."""
        return self.each(theta[None])[1][0], self.folding.means[1:].copy()

    def check(self) -> None:
        """Raise what the user's spectrum raised inside a kernel."""
        if self._error is not None:
            raise self._error

    def _fill_bins(self) -> None:
        model, bins = self.model, self.folding.bins[:, : len(self.model.edges) - 1]
        values = dict(zip(model.own, self.folding.theta, strict=False))
        if not np.isfinite(self.folding.theta).all():  # a path that has diverged
            bins[:] = np.nan
            return
        try:
            bins[0] = self._integrate(values)
            for j in model.free[model.free < len(model.own)]:
                bins[1 + j] = self._derivative(values, int(j), bins[0])
        except BaseException as error:  # it cannot pass through the kernel
            self._error, bins[:] = self._error or error, np.nan
            if self._stop is not None:
                self._stop[0] = 1

    def _derivative(self, values: dict[str, float], j: int, flux: Floats) -> Floats:
        """A difference over the least step that shows, since the bounds may be far too wide."""
        name, low, high = self.model.own[j], self.model.lower[j], self.model.upper[j]
        largest = _LARGEST_STEP * (high - low)
        step = min(_DIFFERENCE * abs(values[name]) or 1e-18 * largest, largest)
        while True:
            moved = values[name] + (step if values[name] + step <= high else -step)
            change = self._integrate(values | {name: moved}) - flux
            if step == largest or np.any(np.abs(change) > _VISIBLE * flux):
                return change / ((moved - values[name]) or 1.0)
            step = min(step * 1e3, largest)
