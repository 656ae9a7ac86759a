"""A made-up band of absorption lines, seen in sunlight that the ground reflects.

The light follows Beer's law through layers of equal mass. Pressure broadens each line, which is all
that tells the layers apart.
"""

from dataclasses import dataclass

import numpy as np

from ..common import Floats

CHANNELS, GAS_LAYERS, VAPOUR_LAYERS = 3000, 30, 6
_ABSORBERS = GAS_LAYERS + VAPOUR_LAYERS
NOISE = 1e-3  # beside a brightness of 0.3


def _state(gas: Floats | float, vapour: Floats | float, *others: float) -> Floats:
    """The gas in parts per million from the ground up, vapour beside its usual amount, the rest."""
    return np.concatenate([gas + np.zeros(GAS_LAYERS), vapour + np.zeros(VAPOUR_LAYERS), others])


_HEIGHTS = np.arange(GAS_LAYERS)
LOWER, UPPER = _state(380, 0, 0.05, -0.1, -0.1, 0), _state(600, 3, 0.9, 0.1, 0.1, 0.02)
PRIOR = _state(400, 1, 0.25, 0, 0, 0.002)
# A plume lies near the ground, and the air is drier than usual.
TRUTH = _state(420 + 130 * np.exp(-_HEIGHTS / 5), np.linspace(0.4, 0.8, 6), 0.3, 0.01, -0.02, 0.005)


def _lines(wavenumbers: Floats, centres: Floats, strengths: Floats, layers: int) -> Floats:
    """The optical depth (channels, layers) of Lorentz lines, which narrow as the pressure falls."""
    widths = 0.02 + 0.08 * (1 - (np.arange(layers) + 0.5) / layers)
    squares = (wavenumbers[:, None] - centres) ** 2
    return np.column_stack([width / (squares + width**2) @ strengths for width in widths]) / layers


@dataclass(frozen=True, eq=False)
class Band:
    """Its two functions take one state (40,), or a batch of them."""

    depths: Floats  # (channels, absorbers) for a unit of each
    shapes: Floats  # (channels, 3) of the ground's brightness

    @classmethod
    def made_up(cls) -> "Band":
        wavenumbers, steps = np.linspace(-30, 30, CHANNELS), np.arange(-18, 19)
        # Two branches of evenly spaced lines, as of a linear molecule, and scattered ones of water.
        strengths = 6e-4 * np.abs(steps) / 5 * np.exp(-((steps / 9) ** 2))
        gas = _lines(wavenumbers, 1.55 * steps - 0.004 * steps**2, strengths, GAS_LAYERS)
        others = np.arange(14)
        centres, strengths = 29 * np.sin(2.4 * others + 1), 0.03 + 0.025 * np.cos(1.7 * others)
        vapour = _lines(wavenumbers, centres, strengths, VAPOUR_LAYERS)
        return cls(np.hstack([gas, vapour]), np.vander(wavenumbers / 30, 3, increasing=True))

    def radiance(self, x: Floats) -> Floats:
        return self._brightness(x) * self._transmission(x) + x[..., -1:]

    def jacobian(self, x: Floats) -> Floats:
        passed, slopes = self._transmission(x), np.ones((*x.shape[:-1], CHANNELS, x.shape[-1]))
        lost = -self._brightness(x) * passed
        np.multiply(lost[..., None], self.depths, out=slopes[..., :_ABSORBERS])
        np.multiply(passed[..., None], self.shapes, out=slopes[..., _ABSORBERS:-1])
        return slopes

    def _transmission(self, x: Floats) -> Floats:
        return np.exp(-x[..., :_ABSORBERS] @ self.depths.T)

    def _brightness(self, x: Floats) -> Floats:
        return x[..., _ABSORBERS:-1] @ self.shapes.T
