"""The goodness of a folded fit, and the comparison of rival spectra."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

from fastsb import folding, plot
from fastsb.folding import BrokenPowerLaw, PowerLaw, ToyDetector
from tests.folding.spectra import (
    BOUNDS,
    BROKEN,
    BROKEN_BOUNDS,
    DETECTED,
    TRUE,
    K,
    complaints_are_fine,
    power_law,
    wilks_fit,
)
from tests.helpers import SIGMAS, holds_its_size, new_axes


@complaints_are_fine
def test_toys_draw_the_calibrations_anew():
    # One bin and one measurement fix the flux twice, so the deviance is a chi-square with one dof.
    options = {"bounds": {"flux": (0, 2e4), "index": (2, 2)}, "chains": 1, "draws": 4, "rng": 0}
    result = wilks_fit(
        [10_000], [[1]], [1, 10], PowerLaw(), calibrations={"flux": (10_700, 300)}, **options
    )
    assert result.deviance == pytest.approx(700**2 / (100**2 + 300**2), rel=0.01)
    found, tail = folding.goodness_of_fit(result, toys=1499, rng=0), stats.chi2.sf(4.9, 1)
    assert found.pvalue == pytest.approx(tail, abs=SIGMAS * np.sqrt(tail / found.toys))


def test_a_power_law_is_rejected_for_a_broken_one_and_the_rival_is_not():
    true_edges = np.geomspace(1, 100, 101)
    response = ToyDetector().response(true_edges, DETECTED)
    counts = np.histogram(
        ToyDetector().simulate(50_000, BrokenPowerLaw(), rng=0, **BROKEN).detected_energy, DETECTED
    )[0]
    fits = {
        "single": wilks_fit(
            counts, response, true_edges, PowerLaw(), bounds=BOUNDS | {"flux": (0, 500)}, rng=0
        ),
        "broken": wilks_fit(
            counts,
            response,
            true_edges,
            BrokenPowerLaw(),
            bounds=BROKEN_BOUNDS,
            level=0.9999,
            rng=0,
        ),
    }
    goodness = folding.goodness_of_fit(fits["single"], toys=199, rng=0)
    assert (goodness.pvalue, goodness.smooth.pvalue, goodness.predictive_pvalue) == (
        0.005,
        0.005,
        0,
    )
    assert (
        np.searchsorted(DETECTED, 0.5 * 4) - 1 in goodness.excess
    )  # half of an energy near the break
    assert np.searchsorted(DETECTED, 8) - 1 in goodness.deficit
    rivals = folding.compare(fits, toys=199, rng=0)
    assert rivals.pvalues["single"] < rivals.pvalues["broken"]
    assert "break_energy" in repr(rivals)
    for name, value in BROKEN.items():
        assert fits["broken"].intervals[name][0] < value < fits["broken"].intervals[name][1]
    assert plot.corner(fits["broken"], figure=Figure()).shape == (4, 4)
    np.testing.assert_array_equal(
        plot.predictive(fits["single"], ax=new_axes()).lines[0].get_ydata(), counts
    )


@pytest.mark.slow
@complaints_are_fine
def test_a_true_spectrum_is_rejected_no_more_than_the_level_allows():
    rng, pvalues, misses = np.random.default_rng(0), [], []
    for i in range(300):
        options = {"bounds": BOUNDS, "chains": 1, "draws": 300, "warmup": 200, "rng": i}
        result = wilks_fit(rng.poisson(K @ power_law(1, 2)), K, TRUE, PowerLaw(), **options)
        found = folding.goodness_of_fit(result, toys=59, rng=i)
        pvalues.append([found.pvalue, found.smooth.pvalue, found.predictive_pvalue])
        misses.append(not result.intervals["index"][0] <= 2 <= result.intervals["index"][1])
    print("sizes", np.mean(np.less_equal(pvalues, 0.05), axis=0), "profile misses", np.mean(misses))
    assert all(map(holds_its_size, [*np.less_equal(pvalues, 0.05).T, misses]))
