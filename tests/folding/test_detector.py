"""The toy detector: its response agrees with its simulation."""

import numpy as np
import pytest
from scipy import stats

from fastsb.folding import BrokenPowerLaw, PowerLaw, ToyDetector
from tests.folding.spectra import BROKEN, DETECTED
from tests.helpers import FALSE_ALARM


@pytest.mark.parametrize("detector", [ToyDetector(), ToyDetector(scale=1.5, offset=-0.8)])
def test_the_quadrature_agrees_with_the_simulator(detector):
    true_edges, edges, particles = np.geomspace(1, 100, 6), np.append(0, DETECTED[1::2]), 2_000_000
    events = detector.simulate(particles, PowerLaw(), index=1, rng=0)
    counts = np.histogram2d(events.detected_energy, events.true_energy, [edges, true_edges])[0]
    expected = detector.response(true_edges, edges) * particles / 5 / detector.LARGEST_AREA
    tails = np.minimum(stats.poisson.cdf(counts, expected), stats.poisson.sf(counts - 1, expected))
    assert tails.min() > FALSE_ALARM / (2 * counts.size)
    assert pytest.approx(541.3411) == detector.LARGEST_AREA


def test_the_broken_law_is_continuous_and_simulated_as_it_is_fitted():
    def written_out(energy, flux, index_below, index_above, break_energy):
        return flux * (energy / break_energy) ** -np.where(
            energy < break_energy, index_below, index_above
        )

    ours, theirs = (
        ToyDetector().simulate(5000, s, rng=0, **BROKEN) for s in (BrokenPowerLaw(), written_out)
    )
    np.testing.assert_allclose(ours, theirs, rtol=1e-6)
