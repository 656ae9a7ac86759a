"""Sign-perturbed sums: the outer radius against its semidefinite programs, and growth with n."""

import tracemalloc

import numpy as np
import pytest

from fastsb import sps
from tests.sps.test_sps import semidefinite_radius


def regression(n):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, 7)), rng.laplace(size=n)


def region(Phi, y):
    return sps.region(Phi, y, level=0.95, rng=0, workers=1)


def test_the_radius(race):
    data = regression(200)
    sums = region(*data)._sums
    programs = [(V * k @ V.T, V @ c) for k, c, V in zip(sums.k, sums.c, sums.V, strict=True)]
    ours, theirs = race(
        "a region with its ellipsoid, 200 x 7",
        "99 programs by CVXPY, Clarabel",
        lambda: region(*data).ellipsoid.radius,
        lambda: sorted(semidefinite_radius(*program) for program in programs)[-5],
        target=100,
        rounds=5,
    )
    assert ours == pytest.approx(theirs, rel=1e-6)


def test_growth(race, table):
    small, large = regression(100_000), regression(1_000_000)
    work, units = "one row of a million, 7 unknowns", (1e6, 1e5)
    race(work, "one of 100,000", lambda: region(*large), lambda: region(*small), units, rounds=3)
    for Phi, y in (small, large):
        tracemalloc.start()
        region(Phi, y)
        table.note(
            f"sps with {len(y):,} rows: {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB at most"
        )
        tracemalloc.stop()
