"""`Smooth` in an unfolding, and the ways to choose and to vary its bound."""

import hist
import numpy as np
import pytest
from scipy.stats import chi2

import fastsb
from fastsb import Smooth, hep
from tests.helpers import ends, new_axes
from tests.hep.histograms import COUNTS, TRUTH, Y, by_hand, falling, filled, same

OSB = {"truth_axis": 1, "method": "osb"}
EXACT = OSB | {"response_error": False}


def test_the_reference_is_the_simulation_unless_it_is_given():
    for own, reference in (None, TRUTH), (filled([3, 2, 1], variances=0), [3, 2, 1]):
        found = hep.unfold(Y, COUNTS, truth=TRUTH, constraints=Smooth(own, step=1.9), **EXACT)
        same(found, by_hand(COUNTS / TRUTH, Y, np.eye(3), Smooth(reference, step=1.9)))
    assert "ratio to the reference changes by at most a factor of 1.9" in found.assumptions[0]


def test_the_statistics_of_the_simulation_loosen_it():
    for truth, variances in (TRUTH, TRUTH), (filled(TRUTH, variances=3 * TRUTH), 3 * TRUTH):
        options = {"truth": truth, "truth_axis": 1, "method": "osb"}
        found = hep.unfold(Y, COUNTS, constraints=Smooth(step=1.1), **options)
        (smooth,) = (one for one in found.problem.constraints if isinstance(one, Smooth))
        np.testing.assert_allclose(smooth.errors, np.sqrt(variances))
        least = 1.1 * np.exp(3 * np.hypot(*np.sqrt(variances[:2]) / 1000))
        assert f"factor of 1.1 from bin to bin ({least:.4g} to " in str(found)


def test_a_bin_that_is_never_measured_has_its_statistics_too():
    found = hep.unfold([900, 600], [[800, 100, 0], [200, 400, 0]], truth=[1200, 600, 2], **OSB)
    errors = found.model.simulated_errors / found.model.simulated
    assert errors == pytest.approx(np.array([1200, 600, 2]) ** -0.5)


def test_each_axis_has_its_own_bound_and_categories_have_none():
    truth = np.array([[100.0, 200, 300], [400, 500, 600]])
    response = truth[None] * np.ones((1, 2, 3))  # one measured bin sees them all
    found = hep.unfold([2100], response, constraints=Smooth(step=(1, 2)), **EXACT)
    H, reference = np.eye(6), Smooth(truth, step=(1, 2))
    np.testing.assert_allclose(
        ends(found).reshape(6, 2), by_hand(np.ones((1, 6)), [2100], H, reference)
    )
    axes = (
        hist.axis.Regular(1, 0, 1),
        hist.axis.StrCategory(["ee", "mm"]),
        hist.axis.Regular(3, 0, 3),
    )
    channels = hist.Hist(*axes)
    channels[...] = response
    found = hep.unfold([2100], channels, constraints=Smooth(step=1), **EXACT)
    assert found.low.max() == 0
    np.testing.assert_allclose(
        found.high / truth, [[found.high[0, 0] / 100], [found.high[1, 0] / 400]] * np.ones(3)
    )


def test_an_empty_bin_of_the_simulation_is_left_free():
    found = hep.unfold([1000], [[50, 50, 0]], constraints=Smooth(step=1), **EXACT)
    assert found.status.tolist() == ["ok", "ok", "unbounded"]
    assert found.low[0] > 450
    assert "Smooth leaves out 1 of the true bins" in str(found)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"response": COUNTS / TRUTH, "truth": np.ones(3)}, "a response of probabilities"),
        ({"constraints": Smooth([1, 2], step=2)}, "the reference of Smooth has 2 bins"),
        ({"constraints": [Smooth(step=2), Smooth(bend=1)]}, "takes one Smooth"),
        ({"constraints": Smooth(step=(2, 2))}, "step has 2 entries"),
    ],
)
def test_bad_input_is_named(change, cause):
    arguments = {"data": Y, "response": COUNTS, "constraints": Smooth(step=2)}
    with pytest.raises(ValueError, match=cause):
        hep.unfold(**arguments | change, **EXACT)


# Two bins that are measured directly, and differ by a factor of two.
TWO_BINS = {"data": [200.0, 100], "response": 50 * np.eye(2), "cov": np.eye(2), "level": 0.68}
LIMIT = chi2.isf(0.32 / 32, 2)
LEAST = min(
    np.roots([100**2 - LIMIT, -2 * 200 * 100, 200**2 - LIMIT])
)  # (200 - 100 F)^2 / (1 + F^2)


def test_an_assumption_that_the_data_reject_is_named_with_the_least_that_they_allow():
    with pytest.warns(fastsb.PoorFitWarning, match="It may be false that the spectrum's ratio"):
        found = hep.unfold(**TWO_BINS, constraints=Smooth(step=1.5), **EXACT)
    assert set(found.status) == {"poor_fit"}
    (note,) = (one for one in found.notes if "reject the assumed smoothness" in one)
    assert float(note.split()[-1].rstrip(".")) == pytest.approx(LEAST, abs=0.004)


def test_the_sensitivity_is_the_unfolding_at_each_bound():
    arguments, _ = falling()
    arguments |= {"bins": 4, "per_width": True, "luminosity": (3, 0.02), "shape_error": False}
    result = hep.unfold(**arguments, constraints=Smooth(step=1.2, bend=0.5))
    scan = hep.sensitivity(result, step=[1.5, 1.05])
    for i, step in enumerate([1.05, 1.5, None]):
        direct = hep.unfold(**arguments, constraints=Smooth(step=step, bend=0.5))
        np.testing.assert_allclose([scan.low[i], scan.high[i]], [direct.low, direct.high], 0.005)
    assert (scan.assumed, scan.least_allowed) == (1.2, 1)
    assert "second differences of at most 0.5" in scan.assumptions[0]
    assert hep.sensitivity(result, bend=[0.1]).name == "bend"
    with pytest.raises(ValueError, match="not both"):
        hep.sensitivity(result, step=[2], bend=[1])
    with pytest.raises(ValueError, match="step must be at least 1"):
        hep.sensitivity(result, step=[0.5, 2])


def test_the_sensitivity_marks_what_the_data_and_the_generators_need(tmp_path):
    result = hep.unfold(**TWO_BINS, **EXACT)
    scan = hep.sensitivity(result, step=[1.5, 3], generators={"other": [5.0, 4]})
    assert scan.least_allowed == pytest.approx(LEAST, abs=0.004)
    assert scan.generators == {"other": pytest.approx(1.25)}
    assert scan.status[:, 0].tolist() == ["poor_fit", "ok", "ok"]
    np.testing.assert_allclose(scan.low[-1], result.low)
    assert "step 1.5 (rejected)" in str(scan)
    ax = fastsb.plot.sensitivity(scan, ax=new_axes())
    assert f"rejected below {scan.least_allowed:.4g}" in ax.get_legend_handles_labels()[1]
    scan.save(tmp_path / "scan.json")
    assert fastsb.load(tmp_path / "scan.json").to_frame().equals(scan.to_frame())


def test_the_least_bound_can_be_large():
    result = hep.unfold([10_000, 10_000, 1000, 10_000, 10_000], 1e5 * np.eye(5), **EXACT)
    scan = hep.sensitivity(result, bend=[1, 30])
    assert 14 < scan.least_allowed < 18  # the data's own bend
    assert scan.status[:, 0].tolist() == ["poor_fit", "ok", "ok"]


def test_a_generators_clear_bump_counts_and_its_hole_is_refused():
    flat = np.full(24, 1000)
    assert hep.smoothness(flat, {"g": flat + 300 * (np.arange(24) == 12)}).steps["g"] == 1.3
    with pytest.raises(ValueError, match=r"has nothing in true bin\[20\]"):
        hep.smoothness(flat, {"g": flat * (np.arange(24) < 20)})


def test_the_bounds_of_generators_are_not_those_of_their_noise():
    rng, edges = np.random.default_rng(0), np.arange(41.0)
    means = np.geomspace(1e4, 100, 40)
    truth, steeper = (filled(rng.poisson(one), edges) for one in (means, means / 1.03 ** edges[1:]))
    assert np.exp(np.abs(np.diff(np.log(steeper.values() / truth.values()))).max()) > 1.2
    found = hep.smoothness(truth, {"steeper": steeper.values()}, margin=3)
    assert found.steps["steeper"] == pytest.approx(1.03, abs=0.01)
    assert found.step == pytest.approx(found.steps["steeper"] ** 3, abs=0.004)


def test_the_bounds_of_exact_generators_are_the_tightest_that_they_meet():
    rho = np.outer([1, 1.1, 1.1], [1, 0.5, 1, 1])
    found = hep.smoothness(np.full((3, 4), 7.5), {"a": 3.3 * rho}, margin=1)
    assert (found.step, found.bend) == ((1.1, 2), (0.09091, 2))
    for generators, cause in ({}, "must be a dict"), ({"a": [1, 2]}, "has 2 bins"):
        with pytest.raises(ValueError, match=cause):
            hep.smoothness([1, 2, 3], generators)
