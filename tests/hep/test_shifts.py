"""Pairs of shifts, shifted backgrounds, pulls, and the noise in templates."""

import numpy as np
import pytest
from scipy.stats import norm

from fastsb import Smooth, hep
from fastsb.common.binning import Axis
from fastsb.hep.smoothing import smoothed
from tests.hep.histograms import COUNTS, TRUTH, Y, falling, filled, same, treatment

BACKGROUND, INVERSE = np.array([30.0, 20, 10]), np.linalg.inv(COUNTS / TRUTH)
DATA = 0.4 * COUNTS.sum(axis=1) + BACKGROUND
UP, DOWN = COUNTS * [[1.03], [1], [0.98]], COUNTS * [[0.99], [0.99], [1.05]]
LINEAR = {"truth_axis": 1, "truth": TRUTH, "cov": np.diag(Y), "constraints": None}
LINEAR |= {"response_error": False, "backgrounds": {"top": BACKGROUND}}


def unfold(shift, **more):
    return hep.unfold(DATA, COUNTS, shifts={"scale": shift}, **LINEAR | more)


def change_of(response):
    return 0.4 * (response - COUNTS).sum(axis=1)


def with_effects(*effects):
    cov = INVERSE @ (np.diag(Y) + sum(np.outer(one, one) for one in effects)) @ INVERSE.T
    return 0.4 * TRUTH[:, None] + norm.ppf(0.975) * np.outer(np.sqrt(np.diag(cov)), [-1, 1])


def test_a_pair_is_half_its_difference_and_half_its_sum():
    up, down = change_of(UP), change_of(DOWN)
    same(unfold({"Up": UP, "Down": DOWN}), with_effects((up - down) / 2, (up + down) / 2))
    same(unfold({"up": UP, "down": 2 * COUNTS - UP}), with_effects(up))
    same(unfold({"up": UP, "down": UP}), with_effects(up))
    same(unfold({"up": UP, "down": COUNTS}), with_effects(up / 2, up / 2))


def test_a_background_shifts_with_the_response_or_alone():
    more = np.array([6.0, -2, 1])
    shifted = {"backgrounds": {"top": BACKGROUND + more}}
    same(unfold(shifted), with_effects(more))
    same(unfold(shifted | {"response": UP}), with_effects(change_of(UP) + more))


def test_the_fakes_shift_too():
    measured, more = COUNTS.sum(axis=1), np.array([20.0, 5, 0])
    found = unfold({"response": COUNTS, "measured": measured + more}, measured=measured)
    same(found, with_effects(0.4 * more))


@pytest.mark.parametrize(
    ("shift", "cause"),
    [
        ({"up": UP}, "lacks its 'down' side"),
        ({"up": None, "down": DOWN}, "lacks its 'up' side"),
        ({"up": UP, "down": DOWN, "truth": TRUTH}, "'truth' beside a side"),
        ({"up": UP, "down": DOWN[:2]}, r"shifts\['scale'\]\['down'\]"),
        ({"up": COUNTS, "down": COUNTS}, "the same probabilities"),
        ({"truth": TRUTH}, "must be a response, or a dict"),
        ({"backgrounds": {"tops": BACKGROUND}}, r"among those of the backgrounds, \['top'\]"),
        ({"backgrounds": {"top": [1, 2]}}, "has 2 bins"),
        ({"response": UP, "measured": Y}, "pass the nominal one too"),
    ],
)
def test_bad_input_is_named(shift, cause):
    with pytest.raises(ValueError, match=cause):
        unfold(shift)


def tilted(arguments, K, pattern, rng=None):
    """A template that scales each measured bin. With `rng` it is a small sample of its own."""
    edges, counts = np.arange(len(K) + 1.0), K * arguments["truth"].values() * pattern[:, None]
    if rng is None:
        return filled(counts, edges, edges, variances=1e-9 * counts)
    weights = np.broadcast_to(counts.sum(axis=1, keepdims=True) / 1000, counts.shape)  # 3% a bin
    counts = weights * rng.poisson(counts / weights)
    return filled(counts, edges, edges, variances=weights * counts)


def test_a_fit_cannot_measure_a_shift_by_the_noise_of_its_template():
    (arguments, K), rng = falling(events=1e6, simulated=1e12), np.random.default_rng(0)
    arguments |= {"constraints": Smooth(step=1.02), "bins": [0, 24]}

    def length(template, **options):
        found = hep.unfold(**arguments, shifts={"efficiency": template}, **options)
        return (found.high - found.low).item(), treatment(found, "statistics of the shifts")

    pattern = np.full(24, 1.05)
    right, noisy = length(tilted(arguments, K, pattern))[0], tilted(arguments, K, pattern, rng)
    as_exact, listed = length(noisy, response_error=False)
    assert as_exact < 0.3 * right
    assert listed == "left out"
    assert length(noisy) == (pytest.approx(right, rel=0.3), "approximate")


@pytest.mark.parametrize(
    ("first", "last", "depth"), [(10, 11, 0.05), (10, 11, 0.005), (8, 12, 0.03)]
)
def test_a_local_effect_of_reweighting_stays_whole(first, last, depth):
    counts, weights = 8e3 * np.eye(20), np.ones((20, 1))
    weights[first:last] -= depth
    shifts = {"crack": hep.Histogram(counts * weights, variances=counts * weights**2)}
    options = {
        "truth": np.full(20, 1e4),
        "bins": [first, last],
        "level": norm.cdf(1) - norm.cdf(-1),
    }
    found = hep.unfold(
        np.full(20, 80_000), counts, truth_axis=1, shifts=shifts, method="osb", **options
    )
    assert found.errors["shift crack"] / found.estimate == pytest.approx(depth, rel=0.01)


def test_a_local_effect_amid_noise_keeps_its_bins_error():
    (arguments, _), rng = falling(events=1e9, simulated=1e14, width=0.01), np.random.default_rng(0)
    for depth in (0.1, 0.2):  # about three and six times the noise
        pattern = 1 - depth * (np.arange(24) == 10)
        template = tilted(arguments, 0.8 * np.eye(24), pattern, rng)
        given = abs(template.values()[10, 10] / arguments["response"].values()[10, 10] - 1)
        found = hep.unfold(**arguments, shifts={"crack": template}, bins=[10, 11])
        assert (found.high - found.low) / 2 / found.estimate > 0.8 * given


def test_two_bins_cannot_show_noise_so_none_is_added():
    counts, options = 800 * np.eye(2), {"truth": [1000, 1000], "truth_axis": 1, "method": "osb"}
    shifts = {"a": hep.Histogram(1.03 * counts, variances=1.03**2 * counts)}
    plain, found = (hep.unfold([1e6, 1e6], counts, shifts=one, **options) for one in (None, shifts))
    assert found.errors["simulation"] == pytest.approx(plain.errors["simulation"], rel=0.01)
    assert treatment(found, "statistics of the shifts") == "left out"


def test_shifts_serve_without_any_data_and_in_numpys_form():
    shifts = {"a_up": (UP[:, :2], [np.arange(4), np.arange(3)]), "a_down": DOWN[:, :2]}
    found = hep.unfold([0, 0, 0], COUNTS[:, :2], truth_axis=1, shifts=shifts, method="osb")
    assert found.low.tolist() == [0, 0]
    assert "The sides of a are given as separate shifts" in str(found)


def test_smoothing_takes_out_noise_and_keeps_what_is_beyond_it():
    rng, axes, t = np.random.default_rng(0), [Axis(20), Axis(15)], np.linspace(0, 3, 300)
    wave = np.add.outer(np.sin(t[::15]), t[::20] ** 2 / 9).ravel(order="F")
    found = smoothed(wave + 0.05 * rng.normal(size=300), np.full(300, 0.1**2), axes)
    assert found.noise == pytest.approx(0.25, rel=4 * np.sqrt(2 / 300))
    assert np.std(found.values - wave) < 0.025
    spike = 1.0 * (np.arange(300) == 130)
    assert smoothed(spike, np.full(300, 1e-8), axes).values == pytest.approx(spike, abs=0.02)
    channels = [Axis(300, discrete=True)]
    assert smoothed(wave, np.ones(300), channels).values.tolist() == wave.tolist()


def test_recombined_parameters_keep_the_intervals_and_the_pulls():
    arguments, K = falling(simulated=1e12)
    patterns = 1 + 0.02 * np.cos(np.outer(np.arange(15), np.linspace(0, 1, 24)))
    shifts = {f"s{i}": tilted(arguments, K, one) for i, one in enumerate(patterns)}
    arguments |= {
        "shifts": shifts,
        "bins": 4,
        "constraints": Smooth(step=1.01),
        "shape_error": False,
    }
    arguments["data"] = np.round(arguments["data"] * patterns[14] ** 8)
    few, each = (hep.unfold(**arguments, response_error=flag) for flag in (True, False))
    assert few.problem.K.shape[1] < each.problem.K.shape[1] - 5
    ratios = (few.high - few.low) / (each.high - each.low)
    assert ratios == pytest.approx(1, abs=0.015)  # 3% of the variance
    assert list(each.pulls.values()) == pytest.approx(each.intervals.fit[24:], abs=1e-5)
    assert few.pulls == pytest.approx(each.pulls, abs=0.02)
    assert max(each.pulls.values()) > 0.2


@pytest.mark.filterwarnings("ignore::fastsb.PoorFitWarning")
def test_a_pull_stops_at_its_bound():
    options = {"backgrounds": {"b": [10, 50]}, "background_errors": 2.0, "response_error": False}
    found = hep.unfold([200, 0], [[100], [10]], truth_axis=1, method="ssb", level=0.1, **options)
    assert found.pulls == {"background b": -0.5}
    assert "-0.50" in str(found)
