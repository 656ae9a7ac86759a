"""Spectral shapes: the two that the kernel knows, and any function of the user's."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias, cast

import numpy as np

from ..common import Floats, as_floats
from ..kernels.folding.spectra import BROKEN_POWER_LAW, POWER_LAW, fill_spectrum

Integrator: TypeAlias = Callable[[Mapping[str, float]], Floats]

_NODES = 8
_ONES = np.ones(_NODES)
_DRAWING_BINS = 1 << 14


class Spectrum:
    """What a fit or a simulation asks of a spectral shape."""

    parameters: tuple[str, ...]
    kind: int | None = None  # the kernel's number for it; without one, the kernel calls back
    nonnegative: tuple[str, ...] = ()  # the parameters that cannot be negative
    energies: tuple[str, ...] = ()  # those that are positive, and matter only within the true bins

    def integrator(self, edges: Floats) -> Integrator:
        """Prepare to integrate the spectrum over bins.

        Parameters
        ----------
        edges : ndarray, shape (p + 1,)
            The edges of the bins in true energy.

        Returns
        -------
        callable
            A function from a dict of the parameters' values to the flux in each bin, shape (p,).
        """
        return partial(self._integrate, np.log(edges))

    def _integrate(self, log_edges: Floats, values: Mapping[str, float]) -> Floats:
        bins = np.empty((1 + len(self.parameters), len(log_edges) - 1))
        theta = np.array([values[name] for name in self.parameters], dtype=float)
        fill_spectrum(cast(int, self.kind), log_edges, theta, bins)
        return bins[0]


@dataclass(frozen=True)
class PowerLaw(Spectrum):
    """The spectrum `E^-index`.

    Its parameters are `flux`, which is its integral over the true bins, and `index`.

    Examples
    --------
    >>> import numpy as np
    >>> from fastsb import folding
    >>> in_bins = folding.PowerLaw().integrator(np.array([1.0, 2.0, 4.0]))
    >>> in_bins({"flux": 30, "index": 2}).round(6)
    array([20., 10.])
    """

    parameters = ("flux", "index")
    kind, nonnegative = POWER_LAW, ("flux",)


@dataclass(frozen=True)
class BrokenPowerLaw(Spectrum):
    """Two power laws that meet at one energy.

    Its parameters are `flux`, which is its integral over the true bins, `index_below`,
    `index_above` and `break_energy`.

    Examples
    --------
    >>> import numpy as np
    >>> from fastsb import folding
    >>> in_bins = folding.BrokenPowerLaw().integrator(np.array([1.0, 2.0, 4.0]))
    >>> in_bins({"flux": 20, "index_below": 0, "index_above": 2, "break_energy": 2}).round(6)
    array([10., 10.])
    """

    parameters = ("flux", "index_below", "index_above", "break_energy")
    kind, nonnegative, energies = BROKEN_POWER_LAW, ("flux",), ("break_energy",)


def arguments_of(function: Callable[..., Any], known: Iterable[str], skip: int = 0) -> list[str]:
    """The names that a function needs, and those with a default that are among the known."""
    parameters = list(inspect.signature(function).parameters.values())[skip:]
    named = [one for one in parameters if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
    return [one.name for one in named if one.default is one.empty or one.name in known]


def as_spectrum(spectrum: Any, known: Iterable[str]) -> Spectrum:
    """A function's arguments that have defaults are parameters only if they are `known`."""
    if isinstance(spectrum, Spectrum):
        return spectrum
    if not callable(spectrum) or spectrum in (PowerLaw, BrokenPowerLaw):
        raise ValueError(
            "spectrum must be PowerLaw(), BrokenPowerLaw(), or a function of the energy and of "
            f"named parameters, not {spectrum!r}"
        )
    return _UserSpectrum(spectrum, known)


class _UserSpectrum(Spectrum):
    """The user's differential flux, which is integrated over each bin by quadrature."""

    def __init__(self, function: Callable[..., Any], known: Iterable[str]) -> None:
        self._function, self.parameters = function, tuple(arguments_of(function, known, skip=1))

    def integrator(self, edges: Floats) -> Integrator:
        nodes, weights = np.polynomial.legendre.leggauss(_NODES)
        logarithmic = edges[0] > 0
        cuts = np.log(edges) if logarithmic else edges
        half = np.diff(cuts)[:, None] / 2
        points = cuts[:-1, None] + half * (1 + nodes)
        energy = np.exp(points) if logarithmic else points
        weights = half * weights * (energy if logarithmic else 1.0)
        return partial(self._quadrature, energy.ravel(), weights)

    def _quadrature(self, energy: Floats, weights: Floats, values: Mapping[str, float]) -> Floats:
        with np.errstate(all="ignore"):
            flux = np.asarray(self._function(energy.copy(), **values))
            if flux.shape not in ((), energy.shape) or flux.dtype.kind == "c":
                raise ValueError("spectrum must give one real flux for each energy in an array")
            terms = weights.ravel() * flux
        # A chain calls this for every step. `argmin` is the fastest check, and finds NaN too.
        for i in (terms.argmin(), terms.argmax()):
            if not 0 <= terms[i] < math.inf:
                where = ", ".join(f"{k} = {v:g}" for k, v in values.items())
                raise ValueError(
                    f"spectrum returns {np.resize(flux, len(terms))[i]} at the energy "
                    f"{energy[i]:g}, for {where}: it must be finite and not negative everywhere "
                    "within the bounds"
                )
        return terms.reshape(weights.shape).dot(_ONES)


def draw_energies(
    spectrum: Any, shape: Mapping[str, float], limits: tuple[float, float], uniforms: Floats
) -> Floats:
    """Invert the spectrum's cdf, on a grid fine enough for any sample."""
    logs = np.linspace(np.log(limits[0]), np.log(limits[1]), _DRAWING_BINS + 1)
    spectrum = as_spectrum(spectrum, shape)
    names = spectrum.parameters
    values = {name: float(as_floats(name, value, 0)) for name, value in shape.items()}
    values.setdefault("flux", 1.0)
    if not set(shape) <= set(names) <= set(values):
        wanted = [name for name in names if name != "flux"]
        raise ValueError(f"the spectrum's shape needs the parameters {wanted}, not {list(shape)}")
    flux = spectrum.integrator(np.exp(logs))({name: values[name] for name in names})
    if not 0 < flux.sum() < np.inf:
        raise ValueError(f"the spectrum has no finite, positive flux for {dict(shape)}")
    return np.exp(np.interp(uniforms * flux.sum(), np.append(0.0, np.cumsum(flux)), logs))
