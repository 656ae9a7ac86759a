"""The default method, the set B and the studies under Poisson noise."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import xlogy

import fastsb
from tests.helpers import FALSE_ALARM, SIGMAS, counting, ends


def exact_ends(count, background, level):
    """Feldman and Cousins' construction, by summing the Poisson law on a grid of means."""
    mu, n = np.arange(0, 25, 0.002)[:, None], np.arange(80)
    best = np.maximum(n, background)
    llr = 2 * (mu + background - best + xlogy(n, best) - xlogy(n, mu + background))
    at_least = llr >= llr[:, [count]] - 1e-9
    accepted = mu[np.sum(stats.poisson.pmf(n, mu + background) * at_least, axis=1) > 1 - level]
    return np.array([accepted.min(), accepted.max()])


@pytest.mark.parametrize(
    ("count", "background", "published"),
    [(0, 0, [0, 2.44]), (1, 0, [0.11, 4.36]), (10, 0, [5.50, 16.50]), (3, 3, [0, 4.42])],
)
def test_feldman_and_cousins(count, background, published):
    np.testing.assert_allclose(exact_ends(count, background, 0.9), published, atol=0.011)
    result = fastsb.interval(counting([[1]], background=background), [count], [1], level=0.9, rng=0)
    # The result is the construction at level + eta, with p-values from 8,000 toys.
    error = SIGMAS * np.sqrt(0.09 / 8000)
    inner, outer = (exact_ends(count, background, 0.9 + result.eta + e) for e in (-error, error))
    assert outer[0] - 0.03 <= result.low <= inner[0] + 0.002
    assert inner[1] - 0.002 <= result.high <= outer[1] + 0.03


@pytest.mark.slow
def test_more_draws_close_in_on_the_published_ends():
    method = fastsb.AdaOSB(draws=100_000, eta=1e-6)
    result = fastsb.interval(counting([[1]]), [0], [1], level=0.9, method=method, rng=0)
    # The p-value falls by 0.06 for a unit of mu there, and its error is 0.001.
    assert result.high == pytest.approx(2.44, abs=SIGMAS * 0.001 / 0.06)


@pytest.mark.parametrize(("count", "background"), [(1, 0.5), (2, 0.7), (5, 3)])
def test_an_accepted_boundary_is_in_the_interval(count, background):
    result = fastsb.interval(counting([[1]], background=background), [count], [1], level=0.9, rng=0)
    assert result.low == exact_ends(count, background, 0.9)[0] == 0


def test_a_zero_column_is_unbounded_and_harms_no_other():
    problem = counting([[1, 0]])
    for method in ("adaosb", "osb", "ssb"):
        both = fastsb.interval(problem, [4], np.eye(2), method=method, rng=0)
        alone = fastsb.interval(counting([[1]]), [4], [1], method=method, rng=0)
        assert (both.low[1], both.high[1], both.status[1]) == (0, np.inf, "unbounded")
        np.testing.assert_allclose(ends(both)[0], ends(alone), rtol=1e-6)


def test_counts_that_reject_the_model():
    problem = counting([[1], [1]])
    with pytest.warns(fastsb.PoorFitWarning):
        assert fastsb.interval(problem, [100, 10], [1], method="ssb").status == "empty"
    with pytest.warns(fastsb.PoorFitWarning):
        result = fastsb.interval(problem, [100, 10], [1], level=0.68, rng=0)
    assert result.status == "poor_fit"
    assert ends(result) == pytest.approx([55 - 27.5**0.5, 55 + 27.5**0.5], abs=0.6)


def test_a_misfit_that_stays_inside_the_box_is_a_poor_fit_too():
    y = 10_000 + 250 * (-1) ** np.arange(30)
    with pytest.warns(fastsb.PoorFitWarning):
        fastsb.sample(counting(np.ones((30, 1))), y, 1, rng=0)


def test_the_answer_does_not_depend_on_the_workers():
    problem = counting([[0.8, 0.3, 0], [0.2, 0.7, 1]], response_sigma=[1, 1])
    results = [
        fastsb.interval(problem, [12, 3], np.eye(3)[:2], level=0.68, rng=0, workers=workers)
        for workers in (1, 3)
    ]
    assert results[0].to_json() == results[1].to_json()


@pytest.mark.parametrize("sampler", ["auto", "vaidya"])
def test_samples_fill_the_garwood_box(sampler):
    points = fastsb.sample(counting(np.eye(2)), [0, 20], 60_000, eta=0.1, sampler=sampler, rng=0)
    limits = np.nan_to_num(stats.chi2.ppf([[0.025], [0.975]], [[0, 40], [2, 42]]) / 2)
    shares = ((points - limits[0]) / (limits[1] - limits[0]))[::200]  # thinned, to be independent
    assert 0 <= shares.min() <= shares.max() <= 1
    assert min(stats.kstest(column, "uniform").pvalue for column in shares.T) > FALSE_ALARM


@pytest.mark.parametrize(
    "method", [fastsb.AdaOSB(sliced=False), fastsb.AdaOSB(calibration="uniform", samples=100)]
)
def test_the_variants_are_near_the_classical_interval_for_many_counts(method):
    problem = counting([[1, 1], [0, 1]], auxiliary=fastsb.Gaussian(sigma=[100]))
    result = fastsb.interval(problem, [1e6, 5e5], [1, 0], level=0.68, method=method, rng=0)
    assert (ends(result) - 5e5) / np.hypot(1000, 100) == pytest.approx([-1, 1], abs=0.2)


def test_a_study_simulates_counts_and_resumes(tmp_path):
    options = {"methods": ["osb", "oracle"], "level": 0.68, "rng": 0}
    options |= {"trials": 400, "checkpoint": tmp_path / "counts.ckpt"}
    study = fastsb.coverage(counting([[1]]), [0.6], [1], **options)
    # osb covers for one count, and for none only if the mean is under 0.49.
    hits = round(400 * study["osb"].coverage)
    assert stats.binomtest(hits, 400, stats.poisson.pmf(1, 0.6)).pvalue > FALSE_ALARM
    assert study["oracle"].coverage_ci[1] > 0.68
    assert "least valid" not in repr(study)
    assert fastsb.coverage(counting([[1]]), [0.6], [1], **options).to_json() == study.to_json()
    with pytest.raises(ValueError, match="differs in its problem"):
        fastsb.coverage(counting([[1]], response_sigma=[1]), [0.6], [1], **options)


@pytest.mark.slow
@pytest.mark.parametrize("events", [10_000, 100])
def test_coverage_on_the_80_bin_problem(unfolding, events):
    K, x, h = unfolding.problem.K, unfolding.x * events / 10_000, unfolding.h
    options = {"trials": 200, "level": 0.68, "rng": 0}
    methods = ["adaosb", "osb", "ssb"]
    studies = fastsb.coverage_hunt(counting(K), x, h, methods=methods, peak_trials=60, **options)
    noise = fastsb.Gaussian(sigma=np.sqrt(K @ x))
    gaussian = fastsb.Problem(K, noise=noise, constraints="nonnegative")
    print(
        studies, "Gaussian:", fastsb.coverage(gaussian, x, h, methods=methods, **options), sep="\n"
    )
    assert {"given", "low twin", "high twin"} <= set(studies)
    for study in studies.values():
        hits = round(study["adaosb"].coverage * study.trials)
        assert stats.binom.cdf(hits, study.trials, 0.68) > FALSE_ALARM
        assert not study["adaosb"].errors
    assert studies["given"]["adaosb"].mean_length < 0.8 * studies["given"]["ssb"].mean_length


def test_the_step_that_the_data_lie_on_can_weigh_most_with_the_fewest_events():
    K, h, x = np.array([[0.8, 0.3], [0.2, 0.7]]), [1, 0], [1.43, 0]
    data = np.indices((12, 12)).reshape(2, -1).T
    llr = fastsb.llr(counting(K), data, h, x[0])
    chances = stats.poisson.pmf(data, K @ x).prod(axis=1)
    assert chances @ (llr >= llr[1] - 1e-6) > 0.33  # the exact p-value of the counts (0, 1)
    assert fastsb.interval(counting(K), data[1], h, level=0.68, rng=0).high > x[0]


@pytest.mark.slow
def test_exact_coverage_for_a_few_counts_in_two_bins():
    """Every data set is listed, so that coverage is a sum, at thousands of truths."""
    K, h, level = np.array([[0.8, 0.3], [0.2, 0.7]]), np.array([1.0, 0.0]), 0.68
    data = np.array([(i, j) for i in range(10) for j in range(10) if i + j < 11])
    problem = counting(K)
    intervals = np.array([ends(fastsb.interval(problem, y, h, level=level, rng=0)) for y in data])
    truths = np.random.default_rng(0).uniform(-0.3, 2, (5000, 2)).clip(0)
    mass = stats.poisson.pmf(data, (truths @ K.T)[:, None]).prod(axis=-1)
    covers = (intervals[:, 0] <= truths[:, :1]) & (truths[:, :1] <= intervals[:, 1])
    coverage = np.sum(mass * covers, axis=1) / mass.sum(axis=1)
    print(f"coverage from {coverage.min():.3f} to {coverage.max():.3f}")
    assert coverage.min() > level - SIGMAS * np.sqrt(level * (1 - level) / 8000)
