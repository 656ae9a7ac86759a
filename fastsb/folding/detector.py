"""Francesca Capel's toy detector. Energies are in TeV, areas in m^2, and the exposure is a year."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from ..common.arrays import Floats
from ..common.streams import Seed, Streams
from ..common.validation import as_count, as_floats, check_size
from .spectra import as_edges, draw_energies

_SEEN, _SEEN_SPREAD = 0.5, 0.1
_RESOLUTION = 0.2
_LEAST_SIGNAL = 1e-4
_FRACTION_NODES = 40
# Six nodes serve a true bin that spans this much in log energy.
_NODES, _SPAN = 6, 0.25


class Events(NamedTuple):
    true_energy: Floats
    detected_energy: Floats


def _signal(energy: Floats, fraction: Floats) -> Floats:
    return np.where(fraction > 0, fraction * energy, _LEAST_SIGNAL)


@dataclass(frozen=True, kw_only=True)
class ToyDetector:
    """A particle that interacts leaves the signal `f E`, with f normal about a half.

    The detected energy is `max(0, signal (1 + scale + 0.2 z) + offset)`, for a standard normal z.
    """

    scale: float = 0.0
    offset: float = 0.0

    # N particles in a year are a flux of N over this area.
    LARGEST_AREA: ClassVar[float] = 4000 * math.exp(-2)
    ENERGY_RANGE: ClassVar[tuple[float, float]] = (1.0, 100.0)

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            vars(self)[name] = float(as_floats(name, value, 0))

    @staticmethod
    def effective_area(energy: ArrayLike) -> Floats:
        energy = np.asarray(energy, dtype=float)
        return 10 * energy**2 * np.exp(-energy / 10)

    def simulate(
        self, particles: int, spectrum: Any, *, rng: Seed = None, **shape: float
    ) -> Events:
        """The particles that interact, out of so many. `shape` are the spectrum's parameters."""
        check_size("the particles", (particles := as_count("particles", particles, 0),))
        generator = Streams.of(rng).generator()
        energy = draw_energies(spectrum, shape, self.ENERGY_RANGE, generator.random(particles))
        energy = energy[
            generator.random(particles) * self.LARGEST_AREA < self.effective_area(energy)
        ]
        signal = _signal(energy, generator.normal(_SEEN, _SEEN_SPREAD, len(energy)))
        gain = generator.normal(1 + self.scale, _RESOLUTION, len(energy))
        return Events(energy, np.maximum(signal * gain + self.offset, 0.0))

    def response(self, true_edges: ArrayLike, detected_edges: ArrayLike) -> Floats:
        """K (detected, true): the counts per unit of flux, spread evenly in a bin's log energy."""
        logs = np.log(as_edges("true_edges", true_edges, positive=True))
        edges = as_edges("detected_edges", detected_edges, infinite=True)
        check_size("the response", (len(edges), len(logs)))
        normals, shares = np.polynomial.hermite_e.hermegauss(_FRACTION_NODES)
        fractions, shares = _SEEN + _SEEN_SPREAD * normals, shares / shares.sum()
        nodes, weights = np.polynomial.legendre.leggauss(
            _NODES * math.ceil(np.diff(logs).max() / _SPAN)
        )
        # What falls below zero is detected as zero, and so lies in a bin that starts there.
        cuts = np.where(edges > 0, edges - self.offset, -np.inf)[:, None, None]

        def column(start: float, width: float) -> Floats:
            energy = np.exp(start + width * (1 + nodes) / 2)
            z = (cuts / _signal(energy[:, None], fractions) - 1 - self.scale) / _RESOLUTION
            tails = ndtr(-np.abs(z))  # from the nearer side, which keeps the digits
            within = np.diff(np.where(z > 0, -tails, tails), axis=0) + ((z[:-1] <= 0) & (z[1:] > 0))
            return within @ shares @ (weights / 2 * self.effective_area(energy))

        return np.column_stack(list(map(column, logs, np.diff(logs))))
