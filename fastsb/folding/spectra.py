"""Spectral shapes: the two that the kernel knows, and any function of the user's."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ..common.arrays import Floats
from ..common.validation import as_floats
from ..kernels.folding.spectra import BROKEN_POWER_LAW, POWER_LAW, fill_spectrum

_NODES = 8
_DRAWING_BINS = 1 << 14


@dataclass(frozen=True)
class PowerLaw:
    """`E^-index`, normalised so that `flux` is its integral over the true bins."""

    parameters: ClassVar[tuple[str, ...]] = ("flux", "index")
    kind: ClassVar[int] = POWER_LAW


@dataclass(frozen=True)
class BrokenPowerLaw:
    """Two power laws that meet at `break_energy`. `flux` is the integral over the true bins."""

    parameters: ClassVar[tuple[str, ...]] = ("flux", "index_below", "index_above", "break_energy")
    kind: ClassVar[int] = BROKEN_POWER_LAW


def is_built_in(spectrum: Any) -> bool:
    return isinstance(spectrum, PowerLaw | BrokenPowerLaw)


def as_edges(name: str, value: Any, *, positive: bool = False, infinite: bool = False) -> Floats:
    edges = as_floats(name, value, 1, infinite=infinite)
    if len(edges) < 2 or not np.all(edges[1:] > edges[:-1]) or (positive and edges[0] <= 0):
        raise ValueError(f"{name} must be two or more {'positive ' * positive}edges that increase")
    return edges


def arguments_of(function: Callable[..., Any], known: Iterable[str], skip: int = 0) -> list[str]:
    """The names that a function needs, and those with a default that are among the known."""
    parameters = list(inspect.signature(function).parameters.values())[skip:]
    named = [one for one in parameters if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
    return [one.name for one in named if one.default is one.empty or one.name in known]


def parameters_of(spectrum: Any, known: Iterable[str]) -> list[str]:
    if is_built_in(spectrum):
        return list(spectrum.parameters)
    if not callable(spectrum) or spectrum in (PowerLaw, BrokenPowerLaw):
        raise ValueError(
            "spectrum must be PowerLaw(), BrokenPowerLaw(), or a function of the energy and of "
            f"named parameters, not {spectrum!r}"
        )
    return arguments_of(spectrum, known, skip=1)


class Quadrature:
    """Integrates the user's differential flux over each bin."""

    def __init__(self, spectrum: Callable[..., Any], edges: Floats) -> None:
        nodes, weights = np.polynomial.legendre.leggauss(_NODES)
        logarithmic = edges[0] > 0
        cuts = np.log(edges) if logarithmic else edges
        half = np.diff(cuts)[:, None] / 2
        points = cuts[:-1, None] + half * (1 + nodes)
        self._spectrum, self._energy = spectrum, (np.exp(points) if logarithmic else points).ravel()
        self._weights = half * weights * (np.exp(points) if logarithmic else 1.0)

    def __call__(self, parameters: Mapping[str, float]) -> Floats:
        with np.errstate(all="ignore"):
            given = self._spectrum(self._energy.copy(), **parameters)
        if np.shape(given) not in ((), self._energy.shape) or np.iscomplexobj(given):
            raise ValueError("spectrum must give one real flux for each energy in an array")
        flux = np.broadcast_to(np.asarray(given, dtype=float), self._energy.shape)
        if not (valid := (flux >= 0) & (flux < np.inf)).all():
            i = int(np.argmin(valid))
            where = ", ".join(f"{k} = {v:g}" for k, v in parameters.items())
            raise ValueError(
                f"spectrum returns {flux[i]} at the energy {self._energy[i]:g}, for {where}: it "
                "must be finite and not negative everywhere within the bounds"
            )
        return np.sum(flux.reshape(self._weights.shape) * self._weights, axis=1)


def draw_energies(
    spectrum: Any, shape: Mapping[str, float], limits: tuple[float, float], uniforms: Floats
) -> Floats:
    """Invert the spectrum's cdf, on a grid fine enough for any sample."""
    logs = np.linspace(np.log(limits[0]), np.log(limits[1]), _DRAWING_BINS + 1)
    names = parameters_of(spectrum, shape)
    values = {"flux": 1.0} | {
        name: float(as_floats(name, value, 0)) for name, value in shape.items()
    }
    if not set(shape) <= set(names) <= set(values):
        wanted = [name for name in names if name != "flux"]
        raise ValueError(f"the spectrum's shape needs the parameters {wanted}, not {list(shape)}")
    if is_built_in(spectrum):
        bins = np.empty((1 + len(names), _DRAWING_BINS))
        fill_spectrum(spectrum.kind, logs, np.array([values[name] for name in names]), bins)
        flux = bins[0]
    else:
        flux = Quadrature(spectrum, np.exp(logs))({name: values[name] for name in names})
    if not 0 < flux.sum() < np.inf:
        raise ValueError(f"the spectrum has no finite, positive flux for {dict(shape)}")
    return np.exp(np.interp(uniforms * flux.sum(), np.append(0.0, np.cumsum(flux)), logs))
