"""PO and Affine: their duals, their coverage, and the published intervals."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import Bounds, LinearConstraint, linprog
from scipy.stats import binom, norm

import fastsb
from fastsb import PO, Affine
from fastsb.common.parallel import Pool
from fastsb.methods import linear
from fastsb.methods.duals import upper_bound
from tests.helpers import FALSE_ALARM, SIGMAS, ends, many_intervals, unit_problem
from tests.random_problems import CONSTRAINTS, RESPONSES, random_case, recedes

both = pytest.mark.parametrize("method", [PO, Affine])


def least_hits(trials, level):
    return binom.ppf(FALSE_ALARM, trials, level)


@pytest.mark.parametrize("shapes", [0, 1, 2])
def test_po_on_jets60(jets60, shapes):
    constraints = ["nonnegative", "decreasing", "convex"][: shapes + 1]
    problem = fastsb.Problem(
        jets60["K"], noise=fastsb.Gaussian(sigma=jets60["sigma"]), constraints=constraints
    )
    results = many_intervals(problem, jets60["y"], jets60["H"], method=PO(jets60["x_ansatz"]))
    published = jets60["published_po"][shapes].clip(0)
    assert np.max(np.abs([ends(r) for r in results] - published) / np.diff(published)) < 5e-3


def test_affine_on_unfolding80(unfolding80):
    d = unfolding80
    options = {"methods": [Affine(d["x_ansatz"])], "trials": 2000, "level": 0.68, "rng": 0}
    found = fastsb.coverage(d["problem"], d["x_true"], d["h"], **options)["affine"]
    assert found.mean_length + SIGMAS * found.lengths.std() / np.sqrt(2000) <= 1930


@both
@pytest.mark.parametrize("level", [0.68, 0.95])
def test_a_bad_pilot_still_covers_the_twins(unfolding, method, level):
    problem, h = unfolding.problem, unfolding.h
    pilot = np.random.default_rng(0).normal(size=80) * 3000  # not even non-negative
    found = fastsb.coverage(
        problem, unfolding.x, h, methods=[method(pilot)], trials=4000, level=level, rng=0
    )
    low, high = found[method.name].low, found[method.name].high
    for truth in (2814.94, unfolding.truth, 4453.09):
        assert np.sum((low <= truth) & (truth <= high)) >= least_hits(4000, level)


@pytest.mark.parametrize("gap", [0, 0.5, 2, 10])
def test_affine_covers_at_each_end_of_any_gap(gap):
    # The data see x0 + x1, and x1 may be anything up to the gap.
    problem = unit_problem([[1, 1]], Bounds([-np.inf, 0], [np.inf, gap]))
    for x in ([0, 0], [0, gap]):
        methods = [Affine([5, 0]), PO([5, 0])]
        study = fastsb.coverage(problem, x, [1, 0], methods=methods, trials=4000, level=0.68, rng=0)
        assert study["affine"].coverage * 4000 >= least_hits(4000, 0.68)
    assert study["po"].mean_length == pytest.approx(gap + 2 * norm.ppf(0.84))
    if gap == 10:
        assert study["affine"].mean_length == pytest.approx(gap + 2 * norm.ppf(0.681))


@pytest.mark.parametrize("constraints", CONSTRAINTS)
@settings(max_examples=30)
@given(seed=st.integers(0, 2**32), response=st.sampled_from(RESPONSES))
def test_the_dual_bound_holds_on_all_of_X(seed, response, constraints):
    case = random_case(seed, response, constraints)
    model = case.problem()._model
    (h,), (unit,) = model.functionals(case.h[None])
    pilot = model.noiseless(np.random.default_rng(seed).normal(size=len(case.h)), Pool(1))
    bound = upper_bound(pilot.fit, h, 1.5)
    assert (bound is None) == recedes(case, 1)
    if bound:
        excess = case.h - unit * model.reduce(case.K.T) @ bound.weights
        worst = linprog(-excess, *case.faces(), bounds=(-1e3, 1e3))
        deviation = unit * np.linalg.norm(bound.weights)  # of the bound, which scales its rounding
        assert -worst.fun <= unit * bound.constant + 1e-6 * (1 + abs(worst.fun) + deviation)


def test_rounding_in_the_multipliers_of_a_zero_column_is_no_failure():
    case = random_case(6329, "repeated", "equalities")
    pilot = np.random.default_rng(6329).normal(size=len(case.h))
    method = PO(pilot)
    assert (
        fastsb.interval(case.problem(), case.K @ case.x, case.h, level=0.8664, method=method).high
        >= case.h @ case.x
    )


def test_rounding_is_repaired_on_the_safe_side(unfolding):
    model = unfolding.problem._model
    pilot = model.noiseless(unfolding.pilot, Pool(1)).fit
    for h in (*model.functionals(unfolding.H).rows, *-model.functionals(unfolding.H).rows):
        weights = upper_bound(pilot, h, 1.0).weights.astype(np.longdouble)
        assert np.all(h - weights @ model.K <= 0)


@both
def test_infinite_fixed_and_crossed_ends(method):
    def solve(K, y, h, constraints="nonnegative", pilot=(5, 5)):
        return fastsb.interval(unit_problem(K, constraints), y, h, method=method(pilot))

    one_sided = solve([[1, -1]], [10], [1, 0], pilot=[9, 0])
    c = norm.ppf(0.975 if method is PO else 0.95)
    assert (*ends(one_sided), one_sided.status) == pytest.approx((10 - c, np.inf, "unbounded"))
    assert solve(np.eye(2), [0.5, 0], [1, 0]).low == 0
    with pytest.warns(fastsb.PoorFitWarning):
        assert solve(np.eye(2), [-9, 0], [1, 0]).status == "empty"
    assert ends(
        solve(np.eye(2), [3, 0], [1, 1], LinearConstraint([[1, 1]], 2, 2))
    ) == pytest.approx([2, 2])
    assert (
        solve(np.eye(2), [19, 0], [1, 0], ["nonnegative", LinearConstraint([[1, 1]], ub=20)]).high
        == 20
    )


@both
@pytest.mark.parametrize("sigma", [1e-7, 1e-8, 1e-10])
def test_a_small_entry_of_h_keeps_the_range_open(method, sigma):
    constraints = ["nonnegative", LinearConstraint([[1, 0, 1]], ub=100)]
    problem = fastsb.Problem(
        np.eye(3), noise=fastsb.Gaussian(sigma=[1, sigma, 1]), constraints=constraints
    )
    result = fastsb.interval(problem, [5, 10, 1], [-1, 1, 0], method=method([5, 10, 1]))
    assert ends(result) == pytest.approx([5 - 1.96, 5 + 1.96], abs=0.01)
    far_off = fastsb.interval(problem, [5, 10, 1], [-1, 1, 0], method=method([5, 0, 1]))
    assert far_off.low < 5 - norm.ppf(0.95)
    assert far_off.high > 5 + norm.ppf(0.95)


def test_weights_are_computed_once_for_each_problem_and_functional(monkeypatch):
    calls = []
    monkeypatch.setattr(linear, "upper_bound", lambda *a: calls.append(1) or upper_bound(*a))
    problem = unit_problem(np.eye(2))
    fastsb.coverage(problem, [5, 5], np.eye(2), methods=[PO([5, 5])], trials=300, workers=1)
    fastsb.interval(problem, [1, 1], [1, 0], method=PO([5, 5]))
    assert len(calls) == 4
    assert fastsb.interval(unit_problem(2 * np.eye(2)), [9, 9], [1, 0], method=PO([5, 5])).high < 6


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("po", "needs a pilot"),
        (PO([1, 2, 3]), "pilot has shape"),
        (Affine([1, 1], eta=0.1), "must be below"),
    ],
)
def test_bad_options(method, message):
    with pytest.raises(ValueError, match=message):
        fastsb.interval(unit_problem(np.eye(2)), [1, 1], [1, 0], method=method)
