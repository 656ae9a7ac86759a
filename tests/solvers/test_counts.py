"""The Poisson statistic, its endpoints and its toys, against independent answers."""

import pickle

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import Bounds, brentq
from scipy.special import xlogy

import fastsb
from fastsb.likelihoods.rows import RowToys
from tests.helpers import FALSE_ALARM, counting, ends
from tests.random_counts import box_ends, clarabel_deviance, random_counts
from tests.random_problems import CONSTRAINTS, RESPONSES, recedes

CRITICAL = stats.chi2.ppf(0.95, 1)


def deviance(y, mean):
    return 2 * (mean - y + xlogy(y, y) - xlogy(y, mean))


@pytest.mark.parametrize("constraints", CONSTRAINTS)
def test_random_problems_match_clarabel(constraints):
    compared = 0
    for seed in range(15):
        counts = random_counts(seed, RESPONSES[seed % 5], constraints)
        problem, y, h = counts.problem(), counts.case.y, counts.case.h
        osb, s2 = fastsb.interval(problem, y, h, method="osb"), clarabel_deviance(counts)
        if np.isnan(s2):
            continue
        compared += 1
        assert osb.s2 == pytest.approx(s2, abs=1e-5)
        for sign, end in ((-1, osb.low), (1, osb.high)):
            assert np.isinf(end) == recedes(counts.case, sign)
            if abs(end) < 1e4:
                assert fastsb.llr(problem, y, h, end + sign * 1e-5 * (1 + abs(end))) > CRITICAL
                inside = end + 0.01 * (h @ osb.fit - end)
                ours, theirs = fastsb.llr(problem, y, h, inside), clarabel_deviance(counts, inside)
                assert ours <= CRITICAL
                assert np.isnan(theirs) or ours == pytest.approx(theirs - s2, abs=1e-4)
        if not counts.blur.any() and not np.isnan(expected := box_ends(counts, 0.95)).any():
            ssb = fastsb.interval(problem, y, h, method="ssb")
            if ssb.status == "empty":
                assert expected == [np.inf, -np.inf]
            else:
                np.testing.assert_allclose(ends(ssb), expected, rtol=1e-4, atol=1e-4)
    assert compared >= 10


def test_the_three_routes_to_the_llr_agree(unfolding):
    K, h = unfolding.problem.K, unfolding.h
    problem, mu = counting(K), 0.8 * unfolding.truth / 100
    data = np.random.default_rng(0).poisson(K @ unfolding.x / 100, (20, 40))
    alone = [fastsb.llr(problem, y, h, mu) for y in data]
    assert max(alone) > 1
    np.testing.assert_allclose(fastsb.llr(problem, data, h, mu), alone, atol=1e-7)
    np.testing.assert_allclose(fastsb.llr(problem, data, h, np.full(20, mu)), alone, atol=1e-7)


@pytest.mark.parametrize("count", [0, 1, 7, 10**4, 10**12])
def test_one_count_has_the_textbook_ends(count):
    problem = counting([[1]])

    def root(a, b):
        # In units of the count, so that the reference keeps its digits.
        def excess(d):
            return 2 * count * (d - np.log1p(d)) - CRITICAL

        return count * (1 + brentq(excess, a, b, xtol=1e-18))

    expected = [root(-1 + 1e-9, 0), root(0, 10)] if count else [0, CRITICAL / 2]
    found = ends(fastsb.interval(problem, [count], [1], method="osb"))
    np.testing.assert_allclose(found - count, np.subtract(expected, count), rtol=1e-5)
    garwood = np.nan_to_num(stats.chi2.ppf([0.025, 0.975], [2 * count, 2 * count + 2]) / 2)
    found = ends(fastsb.interval(problem, [count], [1], method="ssb"))
    np.testing.assert_allclose(found - count, garwood - count, rtol=1e-6)


def test_the_llr_is_infinite_where_a_count_would_be_impossible():
    llr = fastsb.llr(counting([[1]]), [3], [1], [-1, 0, 1e-6, 3, 50])
    np.testing.assert_allclose(
        llr, [np.inf, np.inf, *deviance(3, np.array([1e-6, 3, 50]))], atol=1e-7
    )


@pytest.mark.parametrize("share", [0.05, 0.05**2, 0.05**3, 1 - 0.95 / 0.99])
def test_a_background_that_is_a_round_share_of_the_count(share):
    """A step towards a signal of zero then ends just where the fit must shorten it."""
    for count in range(1, 41):
        found = fastsb.llr(counting([[1]], background=share * count), [count], [1], 0)
        assert found == pytest.approx(deviance(count, share * count))


def test_empty_bins_let_a_difference_go_negative():
    problem, y, h = counting(np.eye(4), background=0.15), [3, 0, 0, 0], [1, -1, 1, -1]
    # At best, the first signal balances its deviance against that of the empty bins.
    signal = 3 / 2 - 0.15
    expected = deviance(3, signal + 0.15) + 2 * (signal + 3.1)
    assert fastsb.llr(problem, y, h, -3.1) == pytest.approx(expected)
    assert fastsb.interval(problem, y, h, level=1 - 1e-6, method="osb").low < -3.1


def test_without_constraints_the_means_stay_non_negative():
    result = fastsb.interval(counting([[1]], None, 3), [0], [1], method="osb")
    assert (result.low, result.high) == pytest.approx((-3, -3 + CRITICAL / 2))


def test_a_response_error_equals_its_nuisance_written_out():
    K, sigma, y = np.array([[0.8, 0.3], [0.2, 0.6], [0, 0.1]]), np.array([2, 0.5, 1.5]), [30, 14, 0]
    written = counting(
        np.block([[K, np.eye(3)], [np.zeros((3, 2)), np.eye(3)]]),
        Bounds([0, 0, -np.inf, -np.inf, -np.inf]),
        auxiliary=fastsb.Gaussian(sigma=sigma),
    )
    expected = fastsb.interval(written, [*y, 0, 0, 0], np.eye(2, 5), method="osb")
    found = fastsb.interval(counting(K, response_sigma=sigma), y, np.eye(2), method="osb")
    np.testing.assert_allclose(ends(found), ends(expected), rtol=1e-6)


@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_units_scale_out(unit):
    K, y = np.array([[0.8, 0.3], [0.2, 0.7], [0, 0.1]]), [30, 14, 0]
    for method in ("osb", "ssb"):
        plain = fastsb.interval(counting(K), y, [1, -1], method=method)
        scaled = fastsb.interval(counting(K * [unit, 1]), y, [unit, -1], method=method)
        np.testing.assert_allclose(ends(scaled), ends(plain), rtol=1e-7)


@pytest.mark.parametrize("mean", [0, 0.013, 3.7, 250, 9_999, 10_001, 1e6])
def test_toys_are_the_poisson_quantiles_of_their_normals(mean):
    toys = RowToys(counting([[1]])._model.law, np.array([mean], float))
    normals = np.random.default_rng(0).standard_normal(3000)
    counts = toys.draw(normals[:, None])[:, 0, 0]
    np.testing.assert_array_equal(counts, stats.poisson.ppf(stats.norm.cdf(normals), mean))


@pytest.mark.parametrize("level", [0.5, 0.68, 0.95])
def test_the_null_quantile_matches_the_exact_law(level):
    counts, draws = np.arange(60), 20_000
    llr, mass = deviance(counts, 4.2), stats.poisson.pmf(counts, 4.2)
    found = fastsb.null_quantile(counting([[1]]), [4.2], [1], level=level, draws=draws, rng=0)
    margin = stats.norm.isf(FALSE_ALARM) * np.sqrt(level * (1 - level) / draws)
    assert mass[llr < found - 1e-6].sum() < level + margin
    assert mass[llr < found + 1e-6].sum() > level - margin


@pytest.mark.parametrize(
    "noise",
    [{"response_sigma": [300]}, {"auxiliary": fastsb.Gaussian(sigma=[300])}],
    ids=["response", "auxiliary"],
)
def test_toys_redraw_the_gaussian_measurements_too(noise):
    # Far from any boundary the llr is chi-square. It would be a tenth of that if they did not.
    K = [[1, 0]] if "response_sigma" in noise else [[1, 1], [0, 1]]
    problem, draws = counting(K, **noise), 4000
    found = fastsb.null_quantile(problem, [1e4, 3e3], [1, 0], level=0.68, draws=draws, rng=0)
    error = np.sqrt(0.68 * 0.32 / draws)
    assert stats.chi2.cdf(found, 1) == pytest.approx(0.68, abs=stats.norm.isf(FALSE_ALARM) * error)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([3, -1, 0], r"y\[1\] is -1, but a count cannot be negative"),
        ([2.5, 1, 0], r"y\[0\] is 2.5, but a count must be whole"),
        ([1e15, 1, 0], r"y\[0\] is 1e\+15, but the limit"),
        ([3, 1, 2], r"y\[2\] is 2, but the response, the background and the constraints"),
    ],
)
def test_impossible_counts_are_named(y, message):
    with pytest.raises(ValueError, match=message):
        fastsb.interval(counting([[1, 0], [0, 1], [0, 0]]), y, [1, 0])


def test_bad_noise_is_named():
    with pytest.raises(ValueError, match="an entry for each of its rows"):
        fastsb.Poisson(auxiliary=fastsb.Gaussian(sigma=1))
    with pytest.raises(ValueError, match=r"response_sigma\[1\] is -1"):
        fastsb.Poisson(response_sigma=[1, -1])
    with pytest.raises(ValueError, match="response_sigma has 1 entries, but K has 2"):
        counting(np.eye(2), response_sigma=[1])
    with pytest.raises(ValueError, match="allow no x"):
        counting([[-1]], background=-1)


@pytest.mark.parametrize("method", [fastsb.PO([1]), fastsb.Affine([1])])
def test_the_linear_methods_refuse_counts(method):
    with pytest.raises(ValueError, match="needs Gaussian noise"):
        fastsb.interval(counting([[1]]), [3], [1], method=method)
    with pytest.raises(ValueError, match="needs Gaussian noise"):
        fastsb.coverage(counting([[1]]), [3], [1], methods=[method], trials=1)


def test_a_problem_survives_pickling():
    problem = counting([[1, 1], [0, 1]], auxiliary=fastsb.Gaussian(sigma=[1]), response_sigma=[2])
    copy = pickle.loads(pickle.dumps(problem))
    assert fastsb.llr(copy, [9, 2.5], [1, 0], 1) == fastsb.llr(problem, [9, 2.5], [1, 0], 1) > 0


def test_a_fit_does_not_depend_on_those_before_it():
    """Ties between rows are broken alike, whatever the thread's tableau has been used for."""
    centres = (np.arange(30) + 0.5) / 30
    K = np.diff(stats.norm.cdf(np.linspace(0, 1, 21)[:, None], centres, 0.04), axis=0)
    problem = fastsb.Problem(
        K,
        noise=fastsb.Poisson(),
        constraints=["nonnegative", "decreasing"],
        nuisances={"b": fastsb.Nuisance(np.full(20, 0.06), value=1, sigma=0.2)},
    )
    y = [2, 0, 7, 1, 3, 1, 0, 0, 2, 3, 2, 0, 1, 0, 0, 2, 0, 0, 0, 0]
    found = [
        fastsb.interval(problem, y, centres > 0.5, level=0.68, rng=1, workers=workers).to_json()
        for workers in (1, 2, 3)
    ]
    assert found[0] == found[1] == found[2]
