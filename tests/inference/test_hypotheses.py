"""P-values, against exact laws, enumeration, an independent solver and the intervals."""

import itertools

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import LinearConstraint
from scipy.special import xlogy
from scipy.stats import binom, chi2, norm, poisson

import fastsb
from fastsb import hypothesis_test
from fastsb.kernels.active_set.exits import FAILED
from fastsb.solvers import CountSolver
from tests.helpers import SIGMAS, counting, shared, unit_problem

WITH_ETA = 32 / 31
RNG = np.random.default_rng(0)
K, H, Y = RNG.uniform(size=(9, 6)), RNG.normal(size=(3, 6)), RNG.normal(size=9)


def assert_is(test, exact):
    assert test.pvalue == pytest.approx(WITH_ETA * exact, abs=SIGMAS * test.pvalue_error)
    assert test.pvalue_error < 0.25 * exact


@pytest.mark.parametrize("y", [0.5, 2, 3.5, 5])
@pytest.mark.parametrize("alternative", ["two-sided", "greater"])
def test_a_signal_over_a_bound_has_the_normal_tail(y, alternative):
    test = hypothesis_test(unit_problem([[1]]), [y], [1], 0, alternative=alternative, rng=0)
    assert_is(test, norm.sf(y))
    assert test.significance == pytest.approx(norm.isf(test.pvalue))
    assert (test.llr, *test.worst_x) == pytest.approx((y**2, 0))


def test_a_fit_on_the_side_of_the_hypothesis_is_no_evidence():
    test = hypothesis_test(unit_problem([[1]]), [9], [1], 4, alternative="less")
    assert (test.pvalue, test.llr, test.draws) == (1, 0, 0)


@pytest.mark.parametrize("y", [6.2, 50])
def test_beyond_its_reach_a_pvalue_is_a_bound(y):
    test = hypothesis_test(unit_problem([[1]]), [y], [1], 0, rng=0)
    assert (test.pvalue, test.is_upper_bound) == (1e-8, True)
    assert "< 1e-08" in str(test)


@pytest.mark.parametrize(("k", "llr"), [(3, 6), (10, 16), (10, 40)])
def test_the_joint_test_of_a_corner_follows_the_mixture_of_chi_squares(k, llr):
    test = hypothesis_test(
        unit_problem(np.eye(k)), np.full(k, (llr / k) ** 0.5), np.eye(k), 0, rng=0
    )
    dof = np.arange(1, k + 1)
    assert_is(test, binom.pmf(dof, k, 0.5) @ chi2.sf(llr, dof))


@pytest.mark.parametrize(
    ("count", "mu", "alternative"),
    [
        (7, 0, "greater"),
        (16, 0, "greater"),
        (9, 2, "two-sided"),
        (2, 4, "two-sided"),
        (2, 4, "less"),
    ],
)
def test_a_poisson_pvalue_matches_enumeration(count, mu, alternative):
    counts = np.arange(100)
    best = np.maximum(counts, 3)
    llr = 2 * (mu + 3 - best + xlogy(counts, best / (mu + 3)))
    llr[{"greater": best < mu + 3, "less": best > mu + 3}.get(alternative, [])] = 0
    exact = poisson.pmf(counts, mu + 3) @ (llr >= llr[count] - 1e-9)
    problem = counting([[1]], background=3)
    assert_is(hypothesis_test(problem, [count], [1], mu, alternative=alternative, rng=0), exact)


def test_a_joint_poisson_pvalue_matches_enumeration():
    means, counts = np.array([2.0, 5.0]), np.array(list(itertools.product(range(40), repeat=2)))
    llr = 2 * np.sum(means - counts + xlogy(counts, counts / means), axis=1)
    exact = poisson.pmf(counts, means).prod(axis=1) @ (llr >= llr[40 * 5 + 2] - 1e-9)
    assert_is(hypothesis_test(counting(np.eye(2)), [5, 2], np.eye(2), means, rng=0), exact)


@pytest.mark.parametrize("method", ["adaosb", "osb"])
def test_without_constraints_a_joint_test_is_the_chi_square_test(method):
    misfit = H @ np.linalg.lstsq(K, Y)[0] - 1
    statistic = misfit @ np.linalg.solve(H @ np.linalg.inv(K.T @ K) @ H.T, misfit)
    test = hypothesis_test(unit_problem(K, None), Y, H, [1, 1, 1], method=method)
    assert (test.llr, test.pvalue) == pytest.approx((statistic, chi2.sf(statistic, 3)), rel=1e-9)


def test_only_directions_that_the_data_see_are_degrees_of_freedom():
    test = hypothesis_test(unit_problem([[1, 1]], None), [5], np.eye(2), [1, 2])
    assert test.pvalue == pytest.approx(chi2.sf(4, 1))
    total = unit_problem(np.eye(2), LinearConstraint([1, 1], 3, 3))
    assert hypothesis_test(total, [2, 1], np.eye(2), [1, 2]).pvalue == pytest.approx(chi2.sf(2, 1))


def test_the_pvalue_of_ssb_is_that_of_the_whole_chi_square():
    test = hypothesis_test(unit_problem(K), Y, H, H @ np.full(6, 0.3), method="ssb")
    assert test.pvalue == pytest.approx(chi2.sf(test.s2 + test.llr, 9), rel=1e-6)


@pytest.mark.parametrize("noise", ["gaussian", "poisson"])
@pytest.mark.parametrize("constraints", ["nonnegative", ["nonnegative", "decreasing"]])
def test_the_joint_llr_agrees_with_an_independent_solver(noise, constraints):
    rng, x = np.random.default_rng(1), cp.Variable(6, nonneg=True)
    truth, data = np.array([4, 3, 3, 1, 0, 0.0]), rng.poisson(6, (5, 9))
    problem = (counting if noise == "poisson" else unit_problem)(K, constraints)
    shape = [] if constraints == "nonnegative" else [cp.diff(x) <= 0]

    def least(y, *more):
        misfit = (
            2 * cp.sum(cp.kl_div(y, K @ x)) if noise == "poisson" else cp.sum_squares(y - K @ x)
        )
        return cp.Problem(cp.Minimize(misfit), [*shape, *more]).solve(cp.CLARABEL)

    exact = [least(y, H @ x == H @ truth) - least(y) for y in data]
    assert fastsb.llr(problem, data, H, H @ truth) == pytest.approx(exact, abs=1e-4)
    assert fastsb.llr(problem, data, H, [H @ truth] * 5) == pytest.approx(exact, abs=1e-4)


@pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
@pytest.mark.parametrize("level", [0.68, 0.99])
@pytest.mark.parametrize("is_ratio", [False, True])
def test_at_an_end_the_pvalue_is_one_less_the_level(alternative, level, is_ratio):
    h = fastsb.Ratio([1, 0, 1], [1, 1, 1]) if is_ratio else [1, 1, -1]
    given = unit_problem(np.eye(3)), [1, 9, 5], h
    found = fastsb.interval(*given, level=level, alternative=alternative, rng=0)
    end = found.low if alternative == "greater" else found.high
    test = hypothesis_test(*given, end, alternative=alternative, rng=1)
    # The end has about the same error as the test.
    assert test.pvalue == pytest.approx(1 - level, abs=SIGMAS * 2**0.5 * test.pvalue_error)


@pytest.mark.parametrize("method", ["adaosb", "ssb"])
def test_that_holds_for_counts_with_a_nuisance_in_many_bins(method, unfolding):
    means = unfolding.problem.K @ unfolding.x
    scale = {"scale": fastsb.Nuisance(0.02 * means, value=0, sigma=1)}
    noise, y = fastsb.Poisson(), np.random.default_rng(0).poisson(means)
    problem = fastsb.Problem(
        unfolding.problem.K, noise=noise, constraints="nonnegative", nuisances=scale
    )
    found = fastsb.interval(problem, y, unfolding.h, level=0.68, method=method, rng=0)
    curve = fastsb.confidence_curve(
        problem, y, unfolding.h, [found.low, found.high], method=method, rng=1
    )
    assert np.all(np.abs(curve.pvalue - 0.32) < SIGMAS * 2**0.5 * curve.pvalue_error + 1e-4)


def test_a_curve_holds_the_tests_of_its_values_whatever_the_workers():
    given = counting([[1, 0.3], [0.2, 1]], background=1), [9, 4], [1, 0]
    curve = fastsb.confidence_curve(*given, points=5, rng=3, workers=2)
    tests = [hypothesis_test(*given, mu, rng=3, workers=1) for mu in curve.mu]
    assert curve.pvalue.tolist() == [test.pvalue for test in tests]
    assert curve.pvalue[[0, -1]].max() < 0.02 < curve.pvalue[1:-1].min()


def test_dependent_rows_add_nothing():
    problem, rows = unit_problem(np.eye(3), None), [[1, 0, 0], [0, 1, 0], [1, 1, 0], [0, 0, 0]]
    test = hypothesis_test(problem, [1, 2, 3], rows, [2, 4, 6, 0])
    assert test.pvalue == pytest.approx(chi2.sf(5, 2))
    with pytest.raises(ValueError, match="is a combination of the others"):
        hypothesis_test(problem, [1, 2, 3], rows, [2, 4, 6.1, 0])
    empty = hypothesis_test(problem, [1, 2, 3], [[1, 1, 1], [1, 1, 0], *rows[:2]], [3, 0, 0, 0])
    assert empty.pvalue == pytest.approx(chi2.sf(5, 3))
    light = hypothesis_test(
        unit_problem(np.diag([1, 1e-12]), None), [1, 2], [[1, 0], [1, 1e-12]], [1, 4]
    )
    assert light.pvalue == pytest.approx(chi2.sf(1, 2))
    twice = hypothesis_test(unit_problem(np.eye(3)), [2, 2, 3], [[1, 0, 0], [2, 0, 0]], 0, rng=0)
    assert_is(twice, norm.sf(2))


@pytest.mark.parametrize("method", ["adaosb", "osb", "ssb"])
@pytest.mark.parametrize(
    ("problem", "h", "mu"),
    [
        (unit_problem(np.eye(2)), [1, 1], -0.1),
        (unit_problem(np.eye(2), "decreasing"), np.eye(2), [1, 2]),
        (counting(np.eye(2)), [1, 0], 0),
        (unit_problem(np.eye(2)), fastsb.Ratio([1, 0], [1, 1]), 1.1),
        (unit_problem(np.eye(2, 3) + 0.1), fastsb.Ratio(np.eye(2, 3), [1, 1, 1]), [0.7, 0.7]),
    ],
)
def test_an_impossible_value_has_a_pvalue_of_zero(problem, h, mu, method):
    test = hypothesis_test(problem, [1, 1], h, mu, method=method)
    assert (test.pvalue, test.llr, test.significance) == (0, np.inf, np.inf)
    assert "impossible" in str(test)


def test_a_value_within_an_upper_limit_is_not_rejected_even_if_the_counts_rule_it_out():
    given = counting([[1]]), [5], [1]
    assert [hypothesis_test(*given, mu, alternative="less").pvalue for mu in (0, -1)] == [1, 0]


def test_a_joint_fit_of_counts_that_has_to_start_again_keeps_its_rows(monkeypatch):
    given = counting(K), np.arange(9), H, H @ np.ones(6)
    expected, run, failures = fastsb.llr(*given), CountSolver._run, iter([True, True])

    def failing(solver, state, start, h, *rest):
        *found, statuses = run(solver, state, start, h, *rest)
        return *found, [FAILED] if np.shape(h) == H.shape and next(failures, False) else statuses

    monkeypatch.setattr(CountSolver, "_run", failing)
    assert fastsb.llr(*given) == pytest.approx(expected)
    assert next(failures, None) is None


def test_a_poor_fit_is_flagged():
    with pytest.warns(fastsb.PoorFitWarning):
        test = hypothesis_test(unit_problem([[1], [1]]), [1, 20], [1], 10, rng=0)
    assert test.poor_fit
    assert "reject the model" in str(test)


@pytest.mark.parametrize(
    ("h", "mu", "options", "cause"),
    [
        ([1, 0], [1, 2], {}, "use confidence_curve"),
        (np.eye(2), [1, 2, 3], {}, "there are 2 rows in h"),
        (np.eye(2), [1, 2], {"alternative": "less"}, "a joint test has no sides"),
        ([1, 0], np.nan, {}, "mu is nan"),
        ([1, 0], 1, {"method": "sps"}, "no test"),
        ([1, 0], 1, {"method": fastsb.Affine([1, 1])}, "no test"),
        ([1, 0], 1, {"method": fastsb.AdaOSB(sliced=False)}, "no test"),
    ],
)
def test_a_bad_test_is_refused(h, mu, options, cause):
    with pytest.raises(ValueError, match=cause):
        hypothesis_test(unit_problem(np.eye(2)), [1, 1], h, mu, **options)


def test_a_curve_needs_a_range():
    with pytest.raises(ValueError, match="give the values as mu"):
        fastsb.confidence_curve(unit_problem([[1, -1]]), [1], [1, 0], rng=0)


@pytest.mark.slow
def test_a_harder_jet_spectrum_is_rejected():
    file = pytest.importorskip("uproot").open(shared("jet_analysis") / "jets.root")
    names = [key for key in file.keys(cycle=False) if key.endswith("_up")]
    edges = file["truth"].axis().edges()
    found = fastsb.hep.unfold(
        file["data"],
        file["response"],
        truth_axis=1,
        truth=file["truth"],
        measured=file["measured"],
        backgrounds={name: file[f"backgrounds/{name}"] for name in ("ttbar", "Vjets")},
        background_errors={"ttbar": 0.1, "Vjets": 0.2},
        shifts={name: file[name] for name in names},
        constraints=["nonnegative", "decreasing", "convex"],
        bins=edges[::4],
        method="osb",
    )
    simulated = file["truth"].values()
    simulated *= found.simulation.sum() / simulated.sum()
    weights = ((edges[1:] + edges[:-1]) / 2 / 300) ** 0.3
    own, harder = (
        hypothesis_test(found.problem, found.y, found.H, values.reshape(10, 4).sum(axis=1), rng=0)
        for values in (simulated, simulated * weights)
    )
    print(own, harder, sep="\n")
    assert harder.significance > 4
