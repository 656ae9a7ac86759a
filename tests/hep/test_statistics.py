"""`hep.unfold`: the statistics of the simulation."""

import hist
import numpy as np
import pytest
from scipy import linalg, stats

from fastsb.hep import Histogram, read, unfold
from tests.helpers import FALSE_ALARM, ends
from tests.hep.histograms import COUNTS, TRUTH, Y, by_hand, filled, same, treatment
from tests.simulations import LEVEL, Experiment, equal_bins, falling

OPTIONS = {"truth_axis": 1, "method": "osb", "level": LEVEL, "shape_error": False}


def added_covariance(result):
    """What the problem adds to the noise of the counts, whose unknowns are all in the result."""
    noise, K = result.problem.noise, result.problem.K
    n = noise.counted(len(K))
    effects, sigma = K[:n, K.shape[1] - (len(K) - n) :], noise.response_sigma
    return np.diag(np.zeros(n) if sigma is None else sigma**2) + effects @ effects.T


@pytest.mark.parametrize("cov", [None, np.diag(Y)])
def test_whole_numbers_are_counts(cov):
    expected = unfold(Y, filled(COUNTS), truth=TRUTH, cov=cov, **OPTIONS)
    for response in (COUNTS, COUNTS.astype(int).tolist(), Histogram(COUNTS)):
        same(result := unfold(Y, response, truth=TRUTH, cov=cov, **OPTIONS), ends(expected))
        assert treatment(result) == "approximate"
    exact = unfold(Y, COUNTS, truth=TRUTH, cov=cov, response_error=False, **OPTIONS)
    assert np.all(expected.high - expected.low > 1.05 * (exact.high - exact.low))
    assert treatment(exact) == treatment(exact, "shape within true bins") == "left out"


@pytest.mark.parametrize(
    ("response", "truth"),
    [
        (np.eye(4, 3), np.ones(3)),
        (filled(np.eye(4, 3), np.arange(5), np.arange(4)), None),
        (np.eye(4, 3) + np.eye(4, 3, -1), None),
        (0.8 * np.eye(4, 3), np.ones(3)),
        (100.5 * np.eye(4, 3), None),
    ],
)
def test_probabilities_and_fractions_are_not_counts(response, truth):
    result = unfold([1, 2, 1, 0], response, truth=truth, **OPTIONS)
    assert treatment(result) == "left out"
    assert not added_covariance(result).any()


def test_a_text_table_of_counts_has_statistics_unless_it_is_taken_as_exact(tmp_path):
    np.savetxt(tmp_path / "response.csv", COUNTS, "%d", ",")
    response, options = read(tmp_path / "response.csv"), {"truth_axis": 1, "method": "osb"}
    result = unfold(Y, response, **options)
    same(result, ends(unfold(Y, Histogram(COUNTS, variances=COUNTS), **options)))
    assert "response.csv" in result.notes[0]
    exact = unfold(Y, response, response_error=False, **options)
    same(exact, by_hand(COUNTS / COUNTS.sum(axis=0), Y, np.eye(3)))


def test_a_background_of_whole_numbers_is_a_prediction_unless_it_has_variances():
    options = {"data": [500], "response": [[1]], **OPTIONS}
    predicted = unfold(backgrounds={"b": [400]}, **options)
    counted = unfold(backgrounds={"b": Histogram([400], variances=[400])}, **options)
    assert treatment(predicted, "statistics of b") == "left out"
    lengths = [np.ptp(ends(one)) for one in (predicted, counted)]
    assert lengths == pytest.approx(2 * np.sqrt([500, 900]), rel=0.01)


@pytest.mark.parametrize("cov", [None, 1e4 * np.eye(3)])
@pytest.mark.parametrize("response", [100 * np.eye(3), filled(100 * np.eye(3))])
def test_a_perfect_detector_has_no_error_however_small_its_simulation(response, cov):
    result = unfold([10_000] * 3, response, truth_axis=1, cov=cov, level=LEVEL, method="osb")
    np.testing.assert_allclose(ends(result), [[9900, 10_100]] * 3, atol=1.5)


def test_the_default_method_on_a_perfect_detector():
    result = unfold([10_000] * 2, 100 * np.eye(2), truth_axis=1, level=LEVEL, rng=0)
    np.testing.assert_allclose(ends(result), [[9900, 10_100]] * 2, atol=6)


def test_misses_make_the_efficiency_binomial():
    result = unfold([8000], [[80]], truth=[100], cov=[[8000]], **OPTIONS)
    assert result.problem.noise.cov[0, 0] == pytest.approx(8000 + 100**2 * 100 * 0.8 * 0.2)
    # A truth that is no count did not fluctuate along with the response.
    result = unfold([8000], [[80]], truth=[100.5], cov=[[8000]], **OPTIONS)
    assert result.problem.noise.cov[0, 0] == pytest.approx(8000 + 100**2 * 80)


def test_weights_that_depend_on_the_outcome_agree_with_repeated_simulations():
    events, weights = np.array([3000.0, 1500, 800]), np.array([0.5, 2.0, 4.0])  # the last is missed
    sums = weights * np.random.default_rng(0).poisson(events, (40_000, 3))
    total = events @ weights
    expected = np.cov((10 * total * sums[:, :2] / sums.sum(axis=1, keepdims=True)).T)
    values, variances = events * weights, events * weights**2
    response = Histogram(values[:2, None], variances=variances[:2, None])
    options = {"truth": Histogram([total], variances=[variances.sum()]), **OPTIONS}
    result = unfold(10 * values[:2], response, cov=np.eye(2), **options)
    error = 4 * np.sqrt(2 / 40_000) * np.sqrt(np.outer(*[np.diag(expected)] * 2))
    assert np.all(np.abs(result.problem.noise.cov - np.eye(2) - expected) < error)
    counted = added_covariance(unfold(10 * values[:2], response, **options))
    np.testing.assert_allclose(np.diag(counted), np.diag(expected), rtol=0.1)
    # TUnfold keeps the misses in a measured flow bin.
    with_misses = hist.Hist(
        hist.axis.Regular(2, 0, 2), hist.axis.Regular(1, 0, 1), storage="weight"
    )
    with_misses.view(flow=True)[1:, 1] = np.column_stack([values, variances])
    same = unfold(10 * values[:2], with_misses, cov=np.eye(2), **OPTIONS)
    np.testing.assert_allclose(same.problem.noise.cov, result.problem.noise.cov)


@pytest.mark.parametrize("ratio", [0.1, 1, 10, 100])
@pytest.mark.parametrize(("measured", "resolution"), [(5, 0.05), (5, 0.8), (10, 0.3)])
def test_the_noise_of_counts_is_never_understated_and_hardly_overstated(
    ratio, measured, resolution
):
    spectrum, bins = falling(3), equal_bins(measured)
    experiment = Experiment(spectrum, spectrum, measured_edges=bins, resolution=resolution)
    counts, generated = (np.round(one) for one in experiment.expected(spectrum, 1e5 * ratio))
    generated = np.maximum(generated, counts.sum(axis=0))
    y = np.round(counts.sum(axis=1) / ratio)
    result = unfold(y, counts, truth=generated, **OPTIONS)
    exact = (np.diag(counts.sum(axis=1)) - (counts / generated) @ counts.T) / ratio**2
    ratios = linalg.eigvalsh(np.diag(y) + added_covariance(result), np.diag(y) + exact)
    assert 0.999 < ratios[0] <= ratios[-1] < 1.05**2
    if ratio == 100:
        assert result.problem.K.shape == (measured, 5)


@pytest.mark.parametrize(("true_bins", "parameters"), [(5, True), (40, False)])
def test_many_parameters_are_spent_only_where_they_shorten_an_interval(true_bins, parameters):
    experiment = Experiment(falling(3), falling(3), equal_bins(true_bins), equal_bins(20))
    result = experiment.trial(0, 1e4, 1e4, bins=[4, 6], shape_error=False)
    assert (len(result.y) > 20) == parameters
    assert ("taken as independent" in repr(result)) != parameters


def test_past_a_hundred_measured_bins_the_entries_are_independent():
    experiment = Experiment(falling(9), falling(9), equal_bins(2), equal_bins(101))
    result = experiment.trial(0, 1e4, 1e4, shape_error=False)
    assert len(result.y) == 101
    assert "taken as independent" in repr(result)


def small_simulation(resolution=0.8, efficiency=0.8):
    return Experiment(falling(3), falling(3), resolution=resolution, efficiency=efficiency)


def test_a_simulation_a_tenth_of_the_data_covers_in_a_few_trials():
    experiment, trials = small_simulation(), 60
    for share in experiment.study(trials, 1e5, 1e4)[0]:
        assert stats.binomtest(round(trials * share), trials, LEVEL).pvalue > FALSE_ALARM


@pytest.mark.slow
@pytest.mark.parametrize("gaussian", [False, True])
@pytest.mark.parametrize(("resolution", "efficiency"), [(0.8, 0.8), (0.2, 1.0)])
def test_a_simulation_a_tenth_of_the_data_covers(resolution, efficiency, gaussian):
    experiment = small_simulation(resolution, efficiency)
    # With so many trials, 0.64 lies 3.8 standard errors below the level.
    shares, _ = experiment.study(2000, 1e5, 1e4, gaussian=gaussian)
    ignored, _ = experiment.study(300, 1e5, 1e4, gaussian=gaussian, response_error=False)
    excess = experiment.default_contains_osb(3, 1e5, 1e4, gaussian=gaussian)
    print(f"\n{resolution=}, {gaussian=}: {shares}; if ignored {ignored.round(2)}; {excess=:.3f}")
    assert np.all((shares >= 0.64) & (shares <= 0.80))
