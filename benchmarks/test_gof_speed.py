"""The score sums of a smooth test."""

from types import SimpleNamespace

import numpy as np
from numpy.polynomial.legendre import legvander

from fastsb import gof


def test_a_million_points_at_order_20(race):
    u = np.random.default_rng(0).random(1_000_000)
    uniform = SimpleNamespace(cdf=lambda x: x, support=lambda: (0, 1))
    ours, theirs = race(
        "a smooth test, a million points, order 20",
        "legvander's sums",
        lambda: gof.smooth_test(u, uniform, max_order=20, workers=1).theta,
        lambda: legvander(2 * u - 1, 20).mean(axis=0)[1:] * np.sqrt(2 * np.arange(1, 21) + 1),
        target=5,
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-12)
