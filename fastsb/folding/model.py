"""A spectrum, a response and their parameters, checked and ready for the kernels."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..common import Floats, Ints, as_floats, as_vectors
from ..common.arrays import pad
from ..common.validation import as_edges, as_sample, check_counts, check_elements
from ..problem import Parameters
from .spectra import Spectrum, arguments_of, as_spectrum
from .tabulation import as_response, tabulate_response

_UNREACHABLE = (
    "the response and the background cannot reach that bin, which refutes the model: widen the "
    "true range, or add a background"
)


def as_pairs(argument: str, given: Any) -> dict[str, Floats]:
    if not isinstance(given, Mapping):
        raise ValueError(f"{argument} must be a dict from each parameter's name to two numbers")
    pair = partial(as_vectors, length=2, of="numbers in a pair")
    return {name: pair(f"{argument}[{name!r}]", value) for name, value in given.items()}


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
        self.counts = as_sample("counts", counts)
        check_counts("counts", self.counts)
        ranges = as_pairs("bounds", bounds)
        self.spectrum = spectrum = as_spectrum(spectrum, ranges)
        # The kernel's own spectra are integrated in the logarithm of the energy.
        self.edges = as_edges("true_edges", true_edges, positive=spectrum.kind is not None)
        shape = len(self.counts), len(self.edges) - 1
        systematics = arguments_of(K, ranges) if callable(K) else []
        _check_bounds(ranges, spectrum, systematics)
        varying = {name: ranges[name] for name in systematics if np.ptp(ranges[name])}
        self.parameters = _as_parameters([*spectrum.parameters, *varying], ranges, calibrations)
        self.free: Ints = np.flatnonzero(self.parameters.lower < self.parameters.upper)
        self.free_names = [self.parameters.names[j] for j in self.free]
        offset = as_floats("background", 0.0 if background is None else background, 0, 1)
        offset = np.resize(offset, shape[0]) if offset.size == 1 else offset
        self.background = as_vectors("background", offset, shape[0], "counts")
        check_elements("background", self.background, self.background < 0, "cannot be negative")

        if callable(K):
            K = partial(
                K, **{name: float(ranges[name][0]) for name in systematics if name not in varying}
            )
        if varying:
            table, intervals = tabulate_response(K, varying, shape, self.counts.sum())
        else:
            table, intervals = as_response(K() if callable(K) else K, shape)[None], []
        self.table, self.intervals = pad(table), np.array(intervals, np.int64)
        stray = (self.counts > 0) & ~table.any(axis=(0, 2)) & (self.background == 0)
        check_elements("counts", self.counts, stray, _UNREACHABLE)

    def thetas(self, free: ArrayLike) -> Floats:
        """All the parameters (N, P), from the free ones (N, d)."""
        thetas = np.tile(self.parameters.lower, (np.shape(free)[0], 1))
        thetas[:, self.free] = free
        return thetas

    def candidates(self, size: int, generator: np.random.Generator) -> Floats:
        """Starts (size, P). Half are even in the logarithm, since bounds may span many decades."""
        lower, upper = self._useful_bounds()
        shares = generator.random((size, len(lower)))
        decades = np.log10(np.clip(lower / np.where(upper > 0, upper, np.inf), 1e-15, 1.0))
        logarithmic = (generator.random(shares.shape) < 0.5) & (lower >= 0)
        even = lower + (upper - lower) * shares
        points = np.where(logarithmic, upper * 10 ** (decades * shares), even)
        return points.clip(self.parameters.lower, self.parameters.upper)

    def variations(self, theta: Floats) -> Floats:
        """theta with each free parameter in turn near its bounds, and between them."""
        lower, upper = self._useful_bounds()
        moves = [(j, share) for j in self.free for share in (0.001, 0.5, 0.999)]
        points = np.tile(theta, (len(moves), 1))
        for point, (j, share) in zip(points, moves, strict=True):
            point[j] = lower[j] + share * (upper[j] - lower[j])
        return points

    def _useful_bounds(self) -> tuple[Floats, Floats]:
        """A break beyond the true bins has no gradient to bring it back."""
        lower, upper = self.parameters.lower.copy(), self.parameters.upper.copy()
        for j in map(self.parameters.names.index, self.spectrum.energies):
            lower[j], upper[j] = self.edges[[0, -1]].clip(lower[j], upper[j])
        return lower, upper


def _check_bounds(ranges: dict[str, Floats], spectrum: Spectrum, systematics: list[str]) -> None:
    names = [*spectrum.parameters, *systematics]
    if len(set(names)) < len(names):
        raise ValueError(f"the spectrum and K must not share a parameter's name: {names}")
    if set(ranges) != set(names):
        raise ValueError(f"bounds must name the parameters {names}, not {list(ranges)}")
    for name, (low, high) in ranges.items():
        if low > high:
            raise ValueError(f"bounds[{name!r}] must run from low to high, not {low:g} to {high:g}")
        if name in spectrum.nonnegative and low < 0:
            raise ValueError(f"bounds[{name!r}] must not reach below zero")
        if name in spectrum.energies and low <= 0:
            raise ValueError(f"bounds[{name!r}] must be positive")
    if not any(map(np.ptp, ranges.values())):
        raise ValueError("bounds fixes every parameter, so there is nothing to fit")


def _as_parameters(names: list[str], ranges: dict[str, Floats], calibrations: Any) -> Parameters:
    measured = as_pairs("calibrations", calibrations or {})
    free = [name for name in names if np.ptp(ranges[name])]
    for name, (_, sigma) in measured.items():
        if name not in free or sigma <= 0:
            raise ValueError(
                f"calibrations[{name!r}] must be the measured value and the positive error of "
                f"one of the free parameters {free}"
            )
    rows = [(*measured.get(name, (0.0, np.inf)), *ranges[name]) for name in names]
    return Parameters(names, *np.transpose(rows).copy())
