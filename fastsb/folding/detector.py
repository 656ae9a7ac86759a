"""Francesca Capel's toy detector. Energies are in TeV, areas in m^2, and the exposure is a year."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from ..common import Floats, Seed, Streams, as_count, as_floats, check_size
from ..common.validation import as_edges
from .spectra import draw_energies

_SEEN, _SEEN_SPREAD = 0.5, 0.1
_RESOLUTION = 0.2
_LEAST_SIGNAL = 1e-4
_FRACTION_NODES = 40
# Six nodes serve a true bin that spans this much in log energy.
_NODES, _SPAN = 6, 0.25


class Events(NamedTuple):
    """The simulated particles that interacted in the detector.

    Attributes
    ----------
    true_energy : ndarray, shape (N,)
        Each one's energy, in TeV.
    detected_energy : ndarray, shape (N,)
        The energy that the detector reports for it, in TeV.

    Examples
    --------
    The detector sees about half of the energy:

    >>> import numpy as np
    >>> from fastsb import folding
    >>> events = folding.ToyDetector().simulate(5000, folding.PowerLaw(), index=2, rng=0)
    >>> round(float(np.mean(events.detected_energy / events.true_energy)), 1)
    0.5
    """

    true_energy: Floats
    detected_energy: Floats


def _signal(energy: Floats, fraction: Floats) -> Floats:
    return np.where(fraction > 0, fraction * energy, _LEAST_SIGNAL)


@dataclass(frozen=True, kw_only=True)
class ToyDetector:
    """Francesca Capel's toy detector, for particles of 1 to 100 TeV.

    A particle that interacts leaves the signal `f E`, where f is normal with mean 0.5 and deviation
    0.1. The detected energy is `max(0, signal (1 + scale + 0.2 z) + offset)`, for a standard normal
    z. The exposure is a year, and N particles are a flux of `N / ToyDetector.LARGEST_AREA`.

    Parameters
    ----------
    scale : float
        A relative error of the energy scale.
    offset : float
        A shift of the detected energy, in TeV.

    Raises
    ------
    ValueError
        If either is not a finite number.

    Examples
    --------
    >>> import numpy as np
    >>> from fastsb import folding
    >>> true_edges, detected_edges = np.geomspace(1, 100, 11), np.geomspace(0.1, 100, 7)
    >>> detector = folding.ToyDetector(scale=0.1)
    >>> events = detector.simulate(1000, folding.PowerLaw(), index=2, rng=0)
    >>> counts = np.histogram(events.detected_energy, detected_edges)[0]
    >>> counts.shape, detector.response(true_edges, detected_edges).shape
    ((6,), (6, 10))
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
        """The area `10 E^2 exp(-E / 10)` that the detector offers to a particle.

        Parameters
        ----------
        energy : array_like
            True energies, in TeV.

        Returns
        -------
        ndarray
            The area at each, in square metres.
        """
        energy = np.asarray(energy, dtype=float)
        return 10 * energy**2 * np.exp(-energy / 10)

    def simulate(
        self, particles: int, spectrum: Any, *, rng: Seed = None, **shape: float
    ) -> Events:
        """Send particles at the detector.

        Parameters
        ----------
        particles : int
            How many arrive. Each interacts with probability `effective_area / LARGEST_AREA`.
        spectrum : PowerLaw, BrokenPowerLaw or callable
            The shape of their energies' distribution, as for `fit`.
        rng : int, Generator, SeedSequence or None
            The source of randomness.
        **shape : float
            The spectrum's parameters by name, such as `index=2`. `flux` is not needed.

        Returns
        -------
        Events
            The true and the detected energies of those that interact.
        """
        check_size("the particles", (particles := as_count("particles", particles, 0),))
        generator = Streams.of(rng).generator()
        energy = draw_energies(spectrum, shape, self.ENERGY_RANGE, generator.random(particles))
        areas = self.effective_area(energy)
        energy = energy[generator.random(particles) * self.LARGEST_AREA < areas]
        signal = _signal(energy, generator.normal(_SEEN, _SEEN_SPREAD, len(energy)))
        gain = generator.normal(1 + self.scale, _RESOLUTION, len(energy))
        return Events(energy, np.maximum(signal * gain + self.offset, 0.0))

    def response(self, true_edges: ArrayLike, detected_edges: ArrayLike) -> Floats:
        """The response matrix, for a flux that is even in log energy within each true bin.

        Parameters
        ----------
        true_edges : array_like, shape (p + 1,)
            The edges of the bins in true energy, in TeV.
        detected_edges : array_like, shape (n + 1,)
            Those in detected energy. The last may be infinite.

        Returns
        -------
        ndarray, shape (n, p)
            The expected count in each detected bin, for a unit of flux in each true bin.
        """
        logs = np.log(as_edges("true_edges", true_edges, positive=True))
        edges = as_edges("detected_edges", detected_edges, infinite=True)
        check_size("the response", (len(edges), len(logs)))
        normals, shares = np.polynomial.hermite_e.hermegauss(_FRACTION_NODES)
        fractions, shares = _SEEN + _SEEN_SPREAD * normals, shares / shares.sum()
        order = _NODES * math.ceil(np.diff(logs).max() / _SPAN)
        nodes, weights = np.polynomial.legendre.leggauss(order)
        # What falls below zero is detected as zero, and so lies in a bin that starts there.
        cuts = np.where(edges > 0, edges - self.offset, -np.inf)[:, None, None]

        def column(start: float, width: float) -> Floats:
            energy = np.exp(start + width * (1 + nodes) / 2)
            z = (cuts / _signal(energy[:, None], fractions) - 1 - self.scale) / _RESOLUTION
            tails = ndtr(-np.abs(z))  # from the nearer side, which keeps the digits
            within = np.diff(np.where(z > 0, -tails, tails), axis=0) + ((z[:-1] <= 0) & (z[1:] > 0))
            return within @ shares @ (weights / 2 * self.effective_area(energy))

        return np.column_stack(list(map(column, logs, np.diff(logs))))
