"""The interior-point kernel against the active-set solver, and the plans that it follows."""

import numpy as np
import pytest
from scipy.optimize import LinearConstraint
from scipy.special import ndtr
from scipy.stats import norm

import fastsb
from fastsb.calibration.quantile import quantile_at
from fastsb.calibration.sample import independent_sample
from fastsb.calibration.toys import Toys
from fastsb.common import Pool, Streams
from fastsb.likelihoods import Aim, base, chi_square
from fastsb.solvers.interior import Batch
from fastsb.solvers.projection import Projection
from tests.helpers import FALSE_ALARM, counting, run_python, unit_problem
from tests.random_counts import random_counts
from tests.random_problems import CONSTRAINTS, RESPONSES, random_case

GAP, TAIL = 0.03, 0.31
NEED_DOUBLES = ("far from the bounds", "many counts")


@pytest.fixture
def always_in_lockstep(monkeypatch):
    monkeypatch.setattr(base, "_WORTH_LOCKSTEP", -np.inf)


def gaussian(seed, constraints):
    """Every other one has units that span twelve decades."""
    case = random_case(seed, RESPONSES[seed % 5], constraints, size=12 if seed % 3 else 40)
    if seed % 2:
        rng = np.random.default_rng(seed)
        units = (10 ** rng.uniform(-6, 6, size) for size in (len(case.h), len(case.A)))
        return *case.rescaled(*units), case.y
    return case.problem(), case.h, case.y


def poisson(seed, constraints):
    counts = random_counts(seed, RESPONSES[seed % 5], constraints)
    return counts.problem(), counts.case.h, counts.case.y


def truth_at_an_end(problem, h, y):
    """The model, and in its coordinates a truth that tends to be degenerate, and h."""
    model = problem._model
    (row,), _ = model.functionals(h[None])
    return model, model.observe(np.array(y, float), Pool(1)).endpoint(row, 1.0, 2.0).fit.x, row


@pytest.mark.usefixtures("always_in_lockstep")
@pytest.mark.parametrize("kind", [gaussian, poisson])
@pytest.mark.parametrize("seeds", [10, pytest.param(150, marks=pytest.mark.slow)])
def test_random_problems_agree_with_the_active_set_solver(kind, seeds):
    """A few are too ill-conditioned for the gap to hold. Their quantiles must be right too."""
    worst = []
    for constraints, seed in ((one, seed) for one in CONSTRAINTS for seed in range(seeds)):
        model, z, h = truth_at_an_end(*kind(seed, constraints))
        if model.lockstep:
            given = z, TAIL, 100, Streams(seed)
            rough, exact = (
                independent_sample(Toys(model, h, Pool(1), g), *given) for g in (GAP, 0)
            )
            worst.append(np.abs(rough.llr - exact.llr).max())
            found = quantile_at(model, z, h, *given[1:], Pool(1)).value
            assert found == pytest.approx(exact.quantile().value, abs=1e-6)
    beyond = np.sum(np.array(worst) > GAP)
    print(f"{kind.__name__}: {beyond} of {len(worst)} problems have a toy beyond the gap")
    assert len(worst) > 6 * seeds
    assert beyond <= 0.02 * len(worst)


def smeared(p):
    """A response that stays two bins wide, with its truth."""
    K = np.diff(ndtr((np.arange(0, p + 1, 2)[:, None] - np.arange(p) - 0.5) / 2), axis=0)
    return K, 100 * (1 + np.sin(np.arange(p) / 5)), 1.0 * (abs(np.arange(p) - p / 2) < 4)


def with_nuisances(K, count, **options):
    effects = np.random.default_rng(0).normal(size=(count, len(K)))
    nuisances = {
        str(i): fastsb.Nuisance(
            effect, value=0, sigma=1, bounds=(-3, None) if i < 2 else (None, None)
        )
        for i, effect in enumerate(effects)
    }
    nuisances["response"] = fastsb.Nuisance(np.ones(len(K)), value=0, sigma=1, per_bin=True)
    return fastsb.Problem(K, constraints="nonnegative", nuisances=nuisances, **options)


def analyses():
    K, x, h = smeared(60)
    ratios = LinearConstraint(2 * np.eye(60)[1:] - np.eye(60)[:-1], 0, np.inf)
    return {
        "gaussian": (unit_problem(K / 10), K @ x / 10, h),
        "far from the bounds": (unit_problem(K), K @ x * 1e3, h),
        "rows": (unit_problem(K / 10, ["nonnegative", ratios]), K @ x / 10, h),
        "few counts": (counting(K), np.rint(K @ x / 200), h),
        "many counts": (counting(K), np.rint(K @ x * 1e6), h),
        "nuisances": (with_nuisances(K, 12, noise=fastsb.Poisson()), np.rint(K @ x / 100), h),
    }


@pytest.mark.parametrize("name", analyses())
def test_no_lane_fails_in_an_ordinary_analysis(name):
    problem, y, h = analyses()[name]
    model, z, h = truth_at_an_end(problem, problem._functional(h), problem._data(y))
    normals = np.random.default_rng(0).normal(size=(100, model.normals_per_toy))
    means, terms = model.counted_means(z), model.toy_terms(z)
    (batch,) = model.lockstep.at(z[None], h, means[None], GAP)
    llr, shifts, *_ = batch.run(*terms(normals), GAP, Pool(1), release=True)
    exact = model.null(z, h, Pool(1))(normals)
    assert batch.precision.dtype == (np.float64 if name in NEED_DOUBLES else np.float32)
    np.testing.assert_allclose(llr, exact.llr, atol=GAP, rtol=0)
    assert np.abs(shifts - exact.shifts).mean() < 0.15 * np.abs(exact.shifts).mean()
    # A toy's answer does not depend on those in the other lanes.
    np.testing.assert_array_equal(
        batch.run(*terms(normals[5:8]), GAP, Pool(1), release=True)[0], llr[5:8]
    )


def spoil(monkeypatch, change):
    run = Batch.run

    def spoilt(batch, *given, **options):
        llr, *rest = run(batch, *given, **options)
        return change(llr), *rest

    monkeypatch.setattr(Batch, "run", spoilt)


def test_a_lane_that_fails_goes_to_the_active_set_solver(monkeypatch, unfolding):
    model, z, h = truth_at_an_end(unfolding.problem, unfolding.h, unfolding.simulate(0))
    normals = np.random.default_rng(0).normal(size=(40, 40))
    spoil(monkeypatch, lambda llr: np.where(np.arange(len(llr)) % 2, np.nan, llr))
    rough, exact = (Toys(model, h, Pool(1), gap).null(z)(normals).llr for gap in (GAP, 0))
    np.testing.assert_array_equal(rough[1::2], exact[1::2])
    assert 0 < np.abs(rough - exact).max() < GAP


def test_rough_toys_that_are_wrong_leave_no_trace(monkeypatch, unfolding):
    def result():
        y = unfolding.simulate(0)
        return fastsb.interval(unfolding.problem, y, unfolding.h, level=0.68, rng=0).to_json()

    spoil(monkeypatch, lambda llr: 0.9 * llr)
    recovered = result()
    monkeypatch.setattr(base, "_WORTH_LOCKSTEP", np.inf)
    assert recovered == result()


def cycles(problem):
    return problem._model.lockstep.cycles


def test_the_cost_follows_the_band_in_any_order():
    small, large = smeared(200)[0], smeared(800)[0]
    rng = np.random.default_rng(0)
    shuffled = large[rng.permutation(400)][:, rng.permutation(800)]
    assert cycles(unit_problem(large)) < 4.4 * cycles(unit_problem(small))
    assert cycles(unit_problem(shuffled)) < 1.3 * cycles(unit_problem(large))


def test_a_few_nuisances_do_not_widen_the_band():
    K = smeared(400)[0]
    assert cycles(with_nuisances(K, 5, noise=fastsb.Poisson())) < 2 * cycles(counting(K))


def test_a_dense_response_keeps_the_active_set_solver():
    assert unit_problem(np.random.default_rng(0).uniform(size=(100, 200)))._model.lockstep is None


def test_both_solvers_place_the_same_truths_in_a_slice(monkeypatch):
    K, x, h = smeared(60)
    rng = np.random.default_rng(0)
    y, directions = K @ x / 30 + rng.normal(size=30), rng.normal(size=(3, 30))

    def means():
        model = unit_problem(K)._model
        observation = model.observe(y, Pool(1))
        region = observation.berger_boos(0.01)
        fit = observation.endpoint(model.functionals(h[None]).rows[0], 1.0, 2.0).fit
        (corner,) = region.in_slice(fit, [Aim(directions[0])])
        aims = [Aim(directions[1]), Aim(directions[1] + 9 * directions[0], face=corner)]
        aims += [Aim(0 * y, target=y + size * directions[2]) for size in (0.1, 10)]
        return model._known.get("projection"), model.image(
            np.array([corner, *region.in_slice(fit, aims)])
        )

    unused, expected = means()
    monkeypatch.setattr(chi_square, "_CYCLES_TO_PLACE", -1e9)
    used, found = means()
    assert (bool(unused), bool(used)) == (False, True)
    np.testing.assert_allclose(found, expected, atol=0.05)


@pytest.mark.slow
def test_a_processor_without_avx_512_gives_the_same_verdicts(tmp_path):
    code = """
import pytest
print(pytest.main(["-q", "-n0", "-p", "no:cacheprovider", "tests/solvers/test_interior.py"]))
"""
    haswell = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": ""}
    assert run_python(code, NUMBA_CACHE_DIR=str(tmp_path), **haswell).split()[-1] == "0"


def test_the_search_goes_on_if_no_truth_can_be_placed_in_lockstep(monkeypatch):
    """The exact solver then has the rows of K as constraints, whose tails fall to 1e-300."""
    edges = np.linspace(0, 100, 201)
    K = np.diff(ndtr(edges[::2, None] - edges[1:]), axis=0)
    problem = fastsb.Problem(K, noise=fastsb.Poisson(), constraints="nonnegative")
    y = np.random.default_rng(0).poisson(K @ (100 * np.exp(-((edges[1:] / 15 - 3) ** 2) / 2)))
    given = problem, y, (edges[1:] > 40) & (edges[1:] <= 60)
    usual = fastsb.interval(*given, level=0.68, rng=0)
    monkeypatch.setattr(Projection, "_snapped", lambda self, points, unit: points * np.nan)
    fallen_back = fastsb.interval(*given, level=0.68, rng=0)
    errors = np.hypot(usual.critical_error, fallen_back.critical_error)
    assert np.all(fallen_back.critical > usual.critical - norm.isf(FALSE_ALARM) * errors)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("side", [0, 1])
def test_toys_of_several_functionals_or_of_one_side_are_within_their_gap(seed, side):
    rng, edges = np.random.default_rng(seed), np.arange(81.0)
    K = np.diff(ndtr((edges[::2, None] - edges[1:]) / rng.uniform(0.5, 2)), axis=0)
    x, H = rng.exponential(30, 80) * (rng.random(80) < 0.5), rng.normal(size=(1 if side else 5, 80))
    model = (counting(K, background=1) if seed % 2 else unit_problem(K))._model.with_pins(len(H))
    toys = Toys(model, model.functionals(H).rows, Pool(1), GAP, side)
    z, normals = model.feasible.locate(x), rng.normal(size=(64, model.normals_per_toy))
    rough, exact = (one.llr(one.null(z), [normals]) for one in (toys, toys.exact()))
    assert 0 < np.abs(rough - exact).max() <= GAP
