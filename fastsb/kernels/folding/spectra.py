"""Spectra integrated over bins, with their derivatives: power laws, or a function of the user's."""

import math
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ..jit import Floats, inlined, kernel, step

# Kinds of spectrum. Any larger number is the address of a C function.
POWER_LAW, BROKEN_POWER_LAW = range(2)


@intrinsic
def _call(_: Any, address: Any) -> Any:
    """Call `void f(void)`. An address, unlike a function, is an argument that can be cached."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [])
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), [])
        return context.get_dummy_value()

    return types.void(types.int64), emit


@inlined
def _moments(slope: float, start: float, stop: float) -> tuple[float, float]:
    """The integrals of exp(slope t) and of t exp(slope t)."""
    width = stop - start
    if width <= 0.0:
        return 0.0, 0.0
    z = slope * width
    if abs(z) < 1e-3:
        mean, tilt = 1.0 + z * (0.5 + z * (1.0 / 6.0 + z / 24.0)), 0.5 + z * (1.0 / 3.0 + z / 8.0)
    else:
        growth = math.exp(z)
        mean = (growth - 1.0) / z
        tilt = (growth - mean) / z
    scale = math.exp(slope * start) * width
    return scale * mean, scale * (start * mean + width * tilt)


@step
def integrate_spectrum(kind: int, log_edges: Floats, theta: Floats, bins: Floats) -> None:
    """Fill `bins[0]` with the flux in each bin, and the next rows with its derivatives.

    A power law has the total flux and its index; a broken one the flux, the indices below and
    above, and the energy of the break. The user's function finds `theta` and `bins` for itself.
    """
    if kind > BROKEN_POWER_LAW:
        _call(kind)
        return
    broken, count = kind == BROKEN_POWER_LAW, len(log_edges) - 1
    pivot = math.log(theta[3]) if broken else log_edges[count]
    below, above = 1.0 - theta[1], 1.0 - theta[2 if broken else 1]
    norm = 0.0
    for i in range(count):
        start, stop = log_edges[i] - pivot, log_edges[i + 1] - pivot
        lower, lower_tilt = _moments(below, start, min(stop, 0.0))
        upper, upper_tilt = _moments(above, max(start, 0.0), stop)
        bins[1, i], bins[2, i] = lower + upper, -lower_tilt
        if broken:
            bins[3, i], bins[4, i] = -upper_tilt, -(below * lower + above * upper) / theta[3]
        norm += lower + upper
    for i in range(count):
        bins[1, i] /= norm
        bins[0, i] = theta[0] * bins[1, i]
    for row in range(2, len(bins)):
        change = 0.0
        for i in range(count):
            change += bins[row, i]
        for i in range(count):
            bins[row, i] = (theta[0] * bins[row, i] - change * bins[0, i]) / norm


@kernel
def fill_spectrum(kind: int, log_edges: Floats, theta: Floats, bins: Floats) -> None:
    """`integrate_spectrum`, for Python."""
    integrate_spectrum(kind, log_edges, theta, bins)
