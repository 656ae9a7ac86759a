"""The detector and the spectra that the tests of folding share."""

from functools import partial

import numpy as np
import pytest

from fastsb.folding import ToyDetector, fit

TRUE, DETECTED = np.geomspace(1, 100, 21), np.geomspace(0.1, 100, 21)
K = ToyDetector().response(TRUE, DETECTED)
BOUNDS = {"flux": (0, 5), "index": (1, 5)}
BROKEN = {"index_below": 2, "index_above": 6, "break_energy": 5}
BROKEN_BOUNDS = {
    "flux": (0, 500),
    "index_below": (0, 4),
    "index_above": (3, 9),
    "break_energy": (2, 20),
}
wilks_fit = partial(fit, method="osb")  # for tests that need no toys
complaints_are_fine = pytest.mark.filterwarnings("ignore::fastsb.SamplingWarning")


def power_law(flux, index, edges=TRUE):
    integral = edges ** (1 - np.expand_dims(index, -1))
    return np.expand_dims(flux, -1) * np.diff(integral) / (integral[..., -1:] - integral[..., :1])
