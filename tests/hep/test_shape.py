"""`hep.unfold`: the spectrum's shape within true bins."""

import hist
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from fastsb import PoorFitWarning
from fastsb.hep import Histogram, closure, unfold
from tests.helpers import FALSE_ALARM, ends
from tests.hep.histograms import filled, same, treatment
from tests.simulations import LEVEL, Experiment, equal_bins, falling, peaked

SHAPE = "shape within true bins"
SPECTRA = {"falling": (falling(3), falling(2.3)), "peaked": (peaked(5, 1.5), peaked(5.4, 1.3))}
FALLING = SPECTRA["falling"]


def expected_result(y, **options):
    """The result for noiseless data, whose intervals are one standard deviation each way."""
    options = {"truth_axis": 1, "constraints": None, "level": 0.6827, "method": "osb"} | options
    return unfold(y, cov=np.diag(np.ravel(y, order="F")), workers=1, **options)


def worst_pull(truth, result):
    return np.max(np.abs(result.low + result.high - 2 * truth) / (result.high - result.low))


def covers(shares, trials):
    return np.all(stats.binom.cdf(np.round(shares * trials), trials, LEVEL) > FALSE_ALARM)


@pytest.mark.parametrize("name", SPECTRA)
def test_coarse_bins_cover_in_a_few_trials(name):
    assert covers(Experiment(*SPECTRA[name]).study(30, 1e5)[0], 30)


def test_the_correction_finds_the_response_of_nature():
    experiment = Experiment(*FALLING)
    y, truth = experiment.data(1e6)
    right = experiment.expected(experiment.nature, 1e6)[0] / truth
    before, after = (
        expected_result(y, shape_error=flag, **experiment.response(1e9)).problem.K - right
        for flag in (False, True)
    )
    assert np.abs(after).max() < 0.15 * np.abs(before).max()


def test_the_right_shape_costs_little_in_a_few_trials():
    experiment = Experiment(falling(3), falling(3))
    on, off = (experiment.study(15, 1e5, shape_error=flag)[1] for flag in (True, False))
    assert np.all(on < 1.05 * off)


def variants():
    """Each is the data, their truth, and the arguments of `unfold`."""
    for name, options in {
        "unequal bins": {"true_edges": [0, 0.5, 1.5, 3, 6, 10]},
        "a rising efficiency": {"efficiency": lambda energy: 0.9 - 0.6 * np.exp(-energy / 2)},
        "finer measured bins": {"measured_edges": equal_bins(20)},
        "other measured edges": {"measured_edges": np.linspace(-1, 11, 7)},
        "two bins": {"true_edges": equal_bins(2)},
    }.items():
        experiment = Experiment(*FALLING, **options)
        yield name, (*experiment.data(1e6), experiment.response(1e9))

    experiment = Experiment(*FALLING, [0, 0.5, 1.5, 3, 6, 10])
    (y, x), (counts, generated) = experiment.data(1e6), experiment.expected(falling(3), 1e9)
    yield "bare arrays", (y, x, {"response": counts, "truth": generated})
    yield "a reversed axis", (y[::-1], x, {"response": counts[::-1], "truth": generated})
    shares = np.array([0.7, 0.3])
    channels = {"response": np.kron(shares[:, None], counts), "truth": generated}
    yield "two channels end to end", (np.kron(shares, y), x, channels)

    flat = Experiment(np.ones_like, falling(2.3))
    probabilities = np.divide(*flat.expected(np.ones_like, 1))
    yield "probabilities", (*flat.data(1e6), {"response": probabilities, "truth": np.ones(5)})

    other = Experiment(*SPECTRA["peaked"], equal_bins(6), resolution=0.5)
    (y2, x2), (counts2, generated2) = other.data(10), other.expected(other.simulation, 1)
    crossed = {"response": np.einsum("ai,bj->baij", counts, counts2)}
    crossed["truth"] = np.outer(generated, generated2)
    yield "two axes, measured the other way round", (np.outer(y2, y), np.outer(x, x2), crossed)

    endless = Experiment(peaked(7, 2), peaked(7.4, 2.2), [*equal_bins(5), 40], equal_bins(10))
    counts, generated = endless.expected(endless.simulation, 1e9)
    response = filled(np.pad(counts, ((1, 1), (1, 0))), equal_bins(10), equal_bins(5), flow=True)
    truth = filled(np.append(0, generated), equal_bins(5), flow=True)
    flow = {"response": response, "truth": truth, "bins": [*equal_bins(5), np.inf]}
    yield "a true flow bin", (*endless.data(1e6), flow)


VARIANTS = dict(variants())


@pytest.mark.filterwarnings("ignore::fastsb.PoorFitWarning")  # where the shape is ignored
@pytest.mark.parametrize("name", VARIANTS)
def test_the_truth_lies_within_one_standard_deviation(name):
    y, truth, options = VARIANTS[name]
    result = expected_result(y, **options)
    assert worst_pull(truth, result) < 0.8
    assert not result.intervals.poor_fit
    assert worst_pull(truth, expected_result(y, shape_error=False, **options)) > 2


@pytest.mark.parametrize("measured", [5, 10])
def test_a_perfect_detector_gives_the_counts(measured):
    experiment = Experiment(*FALLING, measured_edges=equal_bins(measured), resolution=1e-6)
    y, truth = experiment.data(1e6)
    result = expected_result(y, **experiment.response(1e9))
    np.testing.assert_allclose(ends(result) - truth[:, None], np.outer(truth**0.5, [-1, 1]), 0.01)


def test_categories_have_no_shape():
    experiment = Experiment(*FALLING)
    counts, y = experiment.expected(falling(3), 1e9)[0], experiment.data(1e6)[0]
    response = hist.Hist(hist.axis.Regular(5, 0, 10), hist.axis.StrCategory("abcde"))
    response[...] = counts.round()
    result = expected_result(y, response=response)
    same(result, ends(expected_result(y, response=response, shape_error=False)))
    assert treatment(result, SHAPE) == "left out"


def test_fine_bins_are_hardly_touched():
    experiment = Experiment(*FALLING, equal_bins(40), equal_bins(20), resolution=0.4)
    on, off = (experiment.trial(0, 1e4, 1e5, bins=5, shape_error=flag) for flag in (True, False))
    assert np.all(0.03 * (off.high - off.low) > np.abs(ends(on) - ends(off)).T)


def test_a_closure_adds_the_error_and_still_closes():
    options = Experiment(*FALLING).response(1e6) | {"reweight": falling(10), "method": "osb"}
    on, off = (closure(trials=0, shape_error=flag, **options) for flag in (True, False))
    np.testing.assert_allclose(on.asimov.intervals.fit[:5], on.truth, rtol=1e-6)
    assert np.all(on.asimov.high - on.truth > 1.3 * (off.asimov.high - off.truth))


@pytest.mark.filterwarnings("ignore::fastsb.PoorFitWarning")
@settings(max_examples=40)
@given(st.integers(0, 10**6), st.integers(1, 6), st.integers(1, 6), st.booleans())
def test_sparse_responses_and_few_events_give_intervals(seed, n, p, gaussian):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(10 ** rng.uniform(-1, 4, (n, p))) * (rng.random((n, p)) < 0.7)
    counts[0, 0] += 2
    y = rng.poisson(counts @ 10 ** rng.uniform(-1, 1, p) * 10 ** rng.uniform(-5, 2))
    response = Histogram(counts, [None, np.cumsum(10 ** rng.uniform(-2, 2, p + 1))])
    cov = np.diag(y + 1) if gaussian else None
    result = unfold(y, response, truth_axis=1, cov=cov, method="osb", workers=1, rng=0)
    assert np.all((result.low >= 0) & (result.low < result.high))
    assert result.problem.K[:n, :p].min() >= 0
    assert result.empty_bins.tolist() == np.flatnonzero(~counts.any(axis=0)).tolist()


@pytest.mark.slow
@pytest.mark.parametrize("gaussian", [False, True])
@pytest.mark.parametrize("events", [1e3, 1e4, 1e5, 1e6])
@pytest.mark.parametrize("name", SPECTRA)
def test_coarse_bins_cover(name, events, gaussian):
    experiment, trials = Experiment(*SPECTRA[name]), 300
    shares, on = experiment.study(trials, events, gaussian=gaussian)
    ignored, off = experiment.study(trials, events, gaussian=gaussian, shape_error=False)
    if events >= 1e5:  # with few events the last bin nears its bound, and the methods part
        experiment.default_contains_osb(2, events, gaussian=gaussian)
    print(f"\n{name}, {events:g}, {gaussian=}: {shares.round(2)}; if ignored {ignored.round(2)}")
    print(f"lengths, against those if ignored: {(on / off).round(2)}")
    assert covers(shares, trials)


@pytest.mark.slow
@pytest.mark.parametrize("events", [1e5, 1e6])
@pytest.mark.parametrize("spectrum", [falling(3), falling(1), peaked(5, 1.5)], ids=range(3))
def test_the_right_shape_costs_little(spectrum, events):
    experiment, trials = Experiment(spectrum, spectrum), 300
    shares, on = experiment.study(trials, events)
    _, off = experiment.study(trials, events, shape_error=False)
    print(
        f"\n{events:g}: {shares.round(2)}; lengths, against those if ignored: {(on / off).round(3)}"
    )
    assert covers(shares, trials)
    assert np.all(on < 1.05 * off)


def random_pair(family, rng, width):
    """A simulation and a nature. `width` is that of the widest true bin."""
    if family == "power law":
        power, change, start = rng.uniform(2, 6), rng.uniform(-0.7, 0.7), rng.uniform(1, 5)
        return [lambda energy, a=a: (start + energy) ** -a for a in (power, power + change)]
    if family == "threshold":
        scale, powers = rng.uniform(1, 3), rng.uniform(1, 3) + np.array([0, rng.uniform(-0.4, 0.4)])
        return [lambda energy, a=a: energy**a * np.exp(-energy / scale) for a in powers]
    sigma = width * rng.uniform(*PEAKS[family])
    centre, floor, tail = rng.uniform(1, 9), rng.uniform(0.02, 0.5), falling(rng.uniform(3, 10))
    moved = centre + sigma * rng.uniform(-0.3, 0.3), sigma * rng.uniform(0.8, 1.2)
    peaks = peaked(centre, sigma, 0), peaked(*moved, 0)
    return [lambda energy, peak=peak: peak(energy) + floor * tail(energy) for peak in peaks]


# The standard deviation of a peak, in widths of the widest true bin.
PEAKS = {"broad peak": (1, 2), "middling peak": (0.5, 1), "narrow peak": (0.2, 0.5)}


def least_coverage(experiment, events, **options):
    """That of the worst bin, by the linear estimate with the errors sized at the expected data."""
    y, truth = experiment.data(events)
    problem = expected_result(y, **experiment.response(1e9), **options).problem
    weighted = np.linalg.solve(problem.noise.cov, problem.K).T
    cov = np.linalg.inv(weighted @ problem.K)
    bias, spread = cov @ weighted @ y - truth, np.sqrt((cov @ weighted) ** 2 @ y)
    half = stats.norm.ppf((1 + LEVEL) / 2) * np.sqrt(np.diag(cov))
    return np.min(stats.norm.cdf(half, bias, spread) - stats.norm.cdf(-half, bias, spread))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::fastsb.PoorFitWarning")  # of narrow peaks
@pytest.mark.parametrize("family", ["power law", "threshold", *PEAKS])
def test_other_spectra_and_detectors(family):
    """The sizes of the errors were not chosen on these."""
    rng, found = np.random.default_rng(1), []
    for _ in range(200):
        bins, finer = rng.integers(3, 16), rng.choice([1, 1, 2, 3, 5])
        widths = np.geomspace(1, rng.choice([1, rng.uniform(1, 5)]), bins)
        edges = 10 * np.append(0, np.cumsum(widths)) / widths.sum()
        measured = np.interp(np.arange(bins * finer + 1) / finer, np.arange(bins + 1), edges)
        resolution = 10 / bins * rng.uniform(0.05, 0.8)
        efficiency = rng.choice([0.6, lambda energy: 0.2 + 0.7 * stats.norm.cdf(energy, 2, 1.5)])
        spectra = random_pair(family, rng, np.diff(edges).max())
        experiment = Experiment(*spectra, edges, measured, resolution, efficiency)
        found.append([least_coverage(experiment, events) for events in (1e5, 1e6)])
        found[-1].append(least_coverage(experiment, 1e6, shape_error=False))
    *holds, ignored = np.mean(np.array(found) > 0.64, axis=0)
    print(f"\n{family}: every bin covers 0.64 in {np.array(holds)}; if ignored, at 1e6, {ignored}")
    if family not in ("middling peak", "narrow peak"):  # of which the docs warn
        assert min(holds) >= 0.95


def smeared(slope, efficiency):
    """The response (16, 8) and the truth of a million events of `exp(-E / slope)` on [0, 10]."""
    energy = (np.arange(1600) + 0.5) / 160
    events = np.exp(-energy / slope)
    events *= 1e6 / events.sum()
    landing = np.diff(stats.norm.cdf(np.linspace(0, 10, 17)[:, None], energy, 0.3), axis=0)
    response = (landing * events * efficiency(energy)).reshape(16, 8, -1).sum(axis=2)
    return response, events.reshape(8, -1).sum(axis=1)


@pytest.mark.parametrize(
    "efficiency",
    [
        lambda energy: 0.01 + 0.9 * stats.norm.cdf(energy, 1.9, 0.3),
        lambda energy: 0.8 - 0.4 * (energy > 4.4),
        lambda energy: 0.8 - 0.7 * (np.abs(energy - 4) < 0.2),
    ],
    ids=["turn-on", "step", "crack"],
)
def test_an_efficiency_may_change_sharply_within_a_bin(efficiency):
    (nature, truth), (response, generated) = smeared(2, efficiency), smeared(2.6, efficiency)
    result = expected_result(nature.sum(axis=1), response=response, truth=generated)
    assert worst_pull(truth, result) < 1


@pytest.mark.parametrize(("measured_bin", "factor"), [(2, 0.0), (5, 0.5), (9, 1.5)])
def test_the_errors_of_the_shape_do_not_hide_a_faulty_measured_bin(measured_bin, factor):
    response, truth = smeared(2, lambda _: 0.8)
    y = response.sum(axis=1) / 10
    y[measured_bin] *= factor
    with pytest.warns(PoorFitWarning):
        result = unfold(y.round(), response, truth=truth, truth_axis=1, method="osb")
    assert set(result.status) == set(result.intervals.status) == {"poor_fit"}
    assert "does not explain" in result.notes[-1]
