"""Results in the units of a paper, their central values, and their breakdown."""

from dataclasses import replace

import hist
import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.stats import binom, norm

from fastsb import Smooth, hep
from tests.helpers import ends
from tests.hep.histograms import CONTENTS, COUNTS, EDGES, TRUTH, TWO_AXES, Y, falling, filled

ONE_SIGMA = norm.cdf(1) - norm.cdf(-1)
EXACT = {"truth_axis": 1, "method": "osb", "response_error": False, "level": ONE_SIGMA}


def labelled(*labels):
    return hep.Histogram(COUNTS, [EDGES, EDGES], labels=labels)


def test_widths_and_an_exact_luminosity_only_divide():
    plain = hep.unfold(Y, labelled("", "E [GeV]"), truth=TRUTH, **EXACT)
    found = hep.unfold(
        Y,
        labelled("", "E [GeV]"),
        truth=TRUTH,
        per_width=True,
        luminosity=(50, 0, "fb^-1"),
        **EXACT,
    )
    divisors = 50 * np.diff(EDGES)
    for name in ("low", "high", "estimate", "simulation"):
        np.testing.assert_allclose(getattr(found, name), getattr(plain, name) / divisors, rtol=1e-7)
    assert (plain.unit, found.unit) == ("events", "fb/GeV")
    assert str(found).startswith("Cross section per unit width [fb/GeV]")
    assert set(found.to_frame()["unit"]) == {"fb/GeV"}


@pytest.mark.parametrize(
    ("label", "options", "unit"),
    [
        ("p (GeV/c)", {"per_width": True}, "events/(GeV/c)"),
        ("p_{T} / GeV", {"per_width": True}, "events/GeV"),
        ("m/m_{Z}", {"per_width": True}, "events"),
        ("eta(jet)", {"per_width": True}, "events"),
        ("m [GeV]", {"per_width": True, "normalise": True, "luminosity": (1, 0, "/pb")}, "1/GeV"),
        ("m [GeV]", {"normalise": True}, ""),
        ("m", {"luminosity": (1, 0.1)}, "events/luminosity"),
        ("m", {"luminosity": [1, 0.1, "nb$^{-1}$"]}, "nb"),
    ],
)
def test_units(label, options, unit):
    assert hep.unfold(Y, labelled("", label), **EXACT, **options).unit == unit


def test_several_axes_divide_by_the_area_and_categories_have_no_width():
    axes = hist.axis.IntCategory([0, 5]), hist.axis.Variable(EDGES)
    response = hist.Hist(*axes, *axes)
    response[...] = TWO_AXES["response"]
    found = hep.unfold(1000 * CONTENTS, response, per_width=True, **EXACT)
    np.testing.assert_allclose(found.estimate * np.diff(EDGES), 1000 * CONTENTS + 1 / 3)
    assert found.categories == (("0", "5"), ())
    response = hep.Histogram(TWO_AXES["response"], [[0, 2, 5], EDGES] * 2)
    found = hep.unfold(1000 * CONTENTS, response, per_width=True, **EXACT)
    np.testing.assert_allclose(
        found.estimate * np.outer([2, 3], [1, 1, 2]), 1000 * CONTENTS + 1 / 3
    )


def test_a_fraction_is_binomial_and_the_luminosity_cancels():
    def llr(share):
        return 2 * (binom.logpmf(30, 100, 0.3) - binom.logpmf(30, 100, share)) - 1

    expected = brentq(llr, 0.01, 0.3), brentq(llr, 0.3, 0.9)
    for more in ({}, {"luminosity": (7, 0.05)}):
        found = hep.unfold([30, 70], np.eye(2), normalise=True, **EXACT, **more)
        assert ends(found)[0] == pytest.approx(expected, abs=2e-4 if more else 1e-6)
    assert found.simulation.tolist() == [0.5, 0.5]


def test_a_fraction_is_of_the_whole_range_whatever_the_bins():
    found = hep.unfold([200, 300, 500], np.eye(3), bins=[0, 1, 2], normalise=True, **EXACT)
    assert found.estimate == pytest.approx([0.2, 0.3], abs=1e-3)


def test_no_sideband_measures_the_luminosity():
    options = {"backgrounds": {"b": [1e9, 1e8]}, "luminosity": (10, 0.02)}
    found = hep.unfold([1e9, 4e8], [[0.0], [1.0]], **EXACT, **options)
    assert ends(found)[0] == pytest.approx(3e7 * np.array([0.98, 1.02]), rel=1e-6)


def test_a_closure_has_its_truth_in_the_units_of_the_result():
    options = {"truth": TRUTH, "normalise": True, "per_width": True, "trials": 3, "rng": 0}
    found = hep.closure(filled(COUNTS), **EXACT, **options)
    np.testing.assert_allclose(found.truth, TRUTH / TRUTH.sum() / np.diff(EDGES))
    np.testing.assert_allclose(found.study.truth, found.truth)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"luminosity": 140}, "its value and its relative error"),
        ({"luminosity": (0, 0.1)}, "luminosity must be positive"),
        ({"luminosity": (140, 2)}, "for 2% write 0.02"),
        ({"luminosity": (140, 0.02, "fb")}, 'a unit such as "1/fb"'),
        ({"per_width": True, "bins": [0, np.inf]}, "per_width needs finite edges"),
    ],
)
def test_bad_input_is_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        hep.unfold(Y, filled(COUNTS), **EXACT, **options)


def test_the_estimate_of_a_count_is_a_third_above_it():
    found = hep.unfold([0, 4, 1000], np.eye(3), **EXACT)
    assert found.estimate == pytest.approx([0.25, 4 + 1 / 3, 1000 + 1 / 3], abs=0.005)


def test_the_estimate_is_the_middle_of_what_the_data_cannot_tell_apart():
    found = hep.unfold([1000], [[50, 50, 0]], **EXACT)
    assert found.estimate[:2] == pytest.approx((1000 + 1000**0.5 + 1 / 3) / 2, abs=0.01)
    assert np.isnan(found.estimate[2])


@pytest.mark.parametrize(
    "options", [{"level": [0.1, 0.9]}, {"alternative": "less"}, {"method": "ssb"}]
)
def test_the_estimate_lies_in_every_interval(options):
    arguments, _ = falling()
    found = hep.unfold(**arguments | options, bins=6)
    assert np.all((found.low <= found.estimate) & (found.estimate <= found.high))


def test_the_estimate_scatters_less_than_the_best_fit():
    (arguments, _), rng = falling(events=1e4), np.random.default_rng(0)
    result = hep.unfold(**arguments, bins=12, response_error=False)
    toys = [replace(result, y=1.0 * rng.poisson(arguments["data"])).rebin(12) for _ in range(30)]
    fits = np.std([one.H @ one.intervals.fit for one in toys], axis=0)
    assert np.std([one.estimate for one in toys], axis=0).sum() < 0.8 * fits.sum()


def test_the_breakdown_of_a_regular_problem_is_the_propagation_of_errors():
    background, inverse = np.array([30.0, 20, 10]), np.linalg.inv(COUNTS / TRUTH)
    shifts = {"JES_1": COUNTS * [[1.02], [1], [0.97]], "JES_2": COUNTS * [[1], [1.01], [1]]}
    y, cov = 0.4 * COUNTS.sum(axis=1) + background, np.diag(Y) + 50
    options = {"backgrounds": {"top": background}, "background_errors": 0.2, "shifts": shifts}
    options |= {"cov": cov, "constraints": None, "luminosity": (1, 0.03), "level": 0.95}
    result = hep.unfold(y, COUNTS, truth=TRUTH, **EXACT | options)
    moves = [inverse @ (0.4 * (one - COUNTS).sum(axis=1)) for one in shifts.values()]
    expected = {
        "statistics": np.sqrt(np.diag(inverse @ cov @ inverse.T)),
        "background top": np.abs(inverse @ (0.2 * background)),
        "shift JES": np.hypot(*moves),
        "luminosity": 0.03 * 0.4 * TRUTH,
    }
    parts = result.breakdown()
    assert list(parts) == [*expected, "unresolved shape", "calibration"]
    for name, error in expected.items():
        np.testing.assert_allclose(parts[name], norm.ppf(0.975) * error, rtol=1e-4)
    assert np.all(parts["unresolved shape"] + parts["calibration"] < 1e-3 * parts.total)
    grouped = result.breakdown({"theory": ["top", "*_2"]})
    assert list(grouped)[1:3] == ["theory", "shift JES_1"]
    with pytest.raises(ValueError, match="names 'JER', but the sources are"):
        result.breakdown({"a": "JER"})
    with pytest.raises(ValueError, match="in two groups"):
        result.breakdown({"a": "JES*", "b": "*_1"})


def test_a_part_is_how_far_its_source_moves_the_ends():
    arguments, _ = falling()
    background = np.linspace(300, 20, 24)
    arguments |= {"data": arguments["data"] + background.round(), "level": ONE_SIGMA, "bins": 4}
    arguments |= {"backgrounds": {"b": background}, "background_errors": 0.3}
    result = hep.unfold(**arguments, constraints=Smooth(step=1.2))
    y = result.y.copy()
    y[24] = 0.01  # the measurement of the background's parameter, in standard deviations
    moved = np.abs(ends(replace(result, y=y).rebin(4)) - ends(result)).mean(axis=1) / 0.01
    parts = result.breakdown()
    np.testing.assert_allclose(parts["background b"], moved, rtol=0.02)
    np.testing.assert_allclose(np.linalg.norm([*parts.values()], axis=0), parts.total)


def test_the_report_says_when_the_shape_is_the_cause_and_names_the_remedy():
    arguments, _ = falling()
    blind, sharp = (hep.unfold(**one, bins=6) for one in (arguments, falling(width=0.1)[0]))
    assert "In 6 of the 6 bins" in blind.notes[-1]
    assert "Smooth(step=1.1)" in blind.notes[-1]
    assert not any("cannot resolve" in note for note in sharp.notes)
    parts = blind.breakdown()
    assert np.all(parts["unresolved shape"] > parts["statistics"])


def test_what_has_no_half_length_has_no_breakdown():
    parts = hep.unfold([1000, 10], [[50, 0, 0], [0, 50, 0]], **EXACT).breakdown()
    assert all(np.isnan(one).tolist() == [False, False, True] for one in parts.values())
    with pytest.raises(ValueError, match="limits have no half length"):
        hep.unfold(Y, COUNTS, alternative="less", **EXACT).breakdown()
