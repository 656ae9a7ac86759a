"""adaOSB's variants and options, and the results that `interval` returns."""

import dataclasses
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import LinearConstraint
from scipy.stats import chi2, norm
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import LinearRegression, QuantileRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastsb
from fastsb import AdaOSB
from fastsb.common.monte_carlo import estimate_quantile
from fastsb.common.reporting import format_ends
from tests.helpers import SIGMAS, ends, unit_problem
from tests.random_problems import CONSTRAINTS, RESPONSES, random_case

THREE_D = fastsb.examples.three_d()
Y = [0.3, -0.2, 1.1]


def three_d(method="adaosb", y=Y, h=THREE_D.h, rng=0, **options):
    return fastsb.interval(THREE_D.problem, y, h, level=0.68, method=method, rng=rng, **options)


@pytest.mark.slow
def test_the_global_search_finds_the_largest_quantile_of_three_d():
    result = three_d(AdaOSB(sliced=False))
    assert result.critical[0] == pytest.approx(1.21, abs=SIGMAS * result.critical_error[0] + 0.005)
    assert result.worst_x[0, :2] == pytest.approx(0, abs=0.05)


@pytest.mark.filterwarnings("ignore::fastsb.PoorFitWarning")
@settings(max_examples=15)
@given(st.integers(0, 2**32), st.sampled_from(RESPONSES), st.sampled_from(CONSTRAINTS))
def test_sliced_holds_the_fit_and_lies_within_global(seed, response, constraints):
    case = random_case(seed, response, constraints, 8)
    sliced, wide = (
        fastsb.interval(
            case.problem(), case.y, case.h, level=0.68, method=AdaOSB(sliced=s, draws=500), rng=0
        )
        for s in (True, False)
    )
    chain = np.array([wide.low, sliced.low, case.h @ sliced.fit, sliced.high, wide.high])
    assert np.all(chain[:-1] <= chain[1:] + 1e-7)


def test_the_evidence_explains_each_end(unfolding):
    problem, y, h = unfolding.problem, unfolding.simulate(1), unfolding.h
    result = fastsb.interval(problem, y, h, level=0.68, rng=0)
    assert fastsb.llr(problem, y, h, ends(result)) == pytest.approx(result.critical, rel=1e-6)
    for x, critical, error in zip(
        result.worst_x, result.critical - result.critical_margin, result.critical_error, strict=True
    ):
        assert np.sum(((y - problem.K @ x) / problem.noise.sigma) ** 2) <= chi2.ppf(0.99, 40) + 1e-6
        again = fastsb.null_quantile(problem, x, h, level=0.69, draws=8000, rng=1)
        assert again == pytest.approx(critical, abs=SIGMAS * error * np.sqrt(1 + 2000 / 8000))


@pytest.mark.parametrize("constraints", [None, LinearConstraint([[1, 1, 1]], 2, 2)])
def test_without_inequalities_the_default_is_the_classical_interval(constraints):
    rng = np.random.default_rng(0)
    K, h = rng.normal(size=(6, 3)), np.array([1.0, 2.0, 0.0])
    y = K @ [1, 0.5, 0.5] + rng.normal(size=6)
    origin, basis = (
        (np.zeros(3), np.eye(3)) if constraints is None else ([2, 0, 0], [[-1, -1], [1, 0], [0, 1]])
    )
    weights = h @ basis @ np.linalg.pinv(K @ basis)
    expected = (
        h @ origin
        + weights @ (y - K @ origin)
        + norm.ppf([1e-7, 1 - 1e-7]) * np.linalg.norm(weights)
    )
    result = fastsb.interval(unit_problem(K, constraints), y, h, level=1 - 2e-7)
    assert ends(result) == pytest.approx(expected)
    assert (result.eta, result.draws) == (0, 0)


def test_a_tall_problem_gives_the_interval_of_its_reduction():
    rng = np.random.default_rng(0)
    K = rng.normal(size=(500, 3)) / 20
    y, (Q, R) = K @ [0, 0, 1] + rng.normal(size=500), np.linalg.qr(K)
    tall = fastsb.interval(unit_problem(K), y, [1, 1, -1], rng=0)
    assert ends(tall) == pytest.approx(
        ends(fastsb.interval(unit_problem(R), Q.T @ y, [1, 1, -1], rng=0))
    )


def test_misfit_outside_the_range_of_K_is_a_poor_fit():
    with pytest.warns(fastsb.PoorFitWarning, match="chi-square 200"):
        result = fastsb.interval(unit_problem([[1], [1]]), [20, 0], [1], rng=0)
    assert result.status == "poor_fit"


def test_the_default_works_where_B_is_unbounded():
    problem, y = unit_problem([[1, -1, 0], [0, 0, 1]]), [0, 10]
    for method in (AdaOSB(), AdaOSB(sliced=False)):
        result = fastsb.interval(problem, y, [[0, 0, 1], [1, 0, 0]], method=method, rng=0)
        assert list(result.status) == ["ok", "unbounded"]
        error = SIGMAS * result.critical_error[0].max()
        assert result.critical[0] == pytest.approx(chi2.ppf(0.95 + 0.05 / 32, 1), abs=error)
    with pytest.raises(ValueError, match="B is unbounded"):
        fastsb.interval(problem, y, [0, 0, 1], method=AdaOSB(calibration="uniform"))


def test_a_batch_of_functionals_agrees_with_separate_calls():
    H = np.array([[1, 1, -1], [0, 0, 1], [0, 0, 0]])
    batch = three_d(h=H)
    np.testing.assert_array_equal(ends(batch), [ends(three_d(h=h)) for h in H])
    assert (batch.critical.shape, batch.worst_x.shape) == ((3, 2), (3, 2, 3))


@pytest.mark.slow
@pytest.mark.parametrize("sliced", [True, False])
@pytest.mark.parametrize(
    ("options", "draws"),
    [
        ({"samples": 300, "draws": 4000}, 4000),
        ({"samples": 300, "draws": 4000, "sampler": "hit-and-run"}, 4000),
        ({"samples": 300, "draws": 4000, "sampler": "vaidya"}, 4000),
        ({"samples": 4000, "regressor": QuantileRegressor(alpha=1, solver="highs-ipm")}, 4000),
        (
            {
                "samples": 4000,
                "regressor": make_pipeline(StandardScaler(), QuantileRegressor(alpha=1)),
            },
            4000,
        ),
    ],
)
def test_far_from_the_constraints_the_uniform_recipe_is_classical(options, draws, sliced):
    result = three_d(AdaOSB(calibration="uniform", sliced=sliced, **options), y=[20, 20, 20])
    spread = SIGMAS * np.sqrt(0.69 * 0.31 / draws)
    least, most = chi2.ppf([0.69 - spread, 0.69 + spread], 1)
    assert np.all((least < result.critical) & (result.critical < most))
    reach = np.sqrt(3 * result.critical)
    distance = np.abs(ends(result) - 20)
    # Sliced ends are sampled points, so they fall a little short.
    assert np.all((distance <= reach + 1e-6) & (distance >= reach * (0.5 if sliced else 1 - 1e-6)))


def test_the_users_regressor_is_left_alone():
    regressor = GradientBoostingRegressor(loss="quantile", alpha=0.5, n_estimators=5)
    method = AdaOSB(calibration="uniform", samples=500, regressor=regressor)
    assert list(ends(three_d(method))) == list(ends(three_d(method)))
    assert regressor.alpha == 0.5
    assert not hasattr(regressor, "estimators_")


def test_the_uniform_recipe_is_too_short_on_the_unfolding_example(unfolding):
    arguments = unfolding.problem, unfolding.simulate(0), unfolding.H[5:7]
    method = AdaOSB(calibration="uniform", samples=2400)
    uniform = fastsb.interval(*arguments, level=0.68, method=method, rng=0)
    default = fastsb.interval(*arguments, level=0.68, rng=0)
    assert np.all(
        (default.low < uniform.low) & (uniform.low < uniform.high) & (uniform.high < default.high)
    )


def test_the_search_can_start_from_uniform_points():
    result, default = three_d(AdaOSB(sampler="vgs")), three_d()
    assert result.critical == pytest.approx(
        default.critical, abs=SIGMAS * default.critical_error.max()
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"eta": 0.4}, "eta = 0.4 must be below 1 - level"),
        ({"eta": 0}, "eta must lie"),
        ({"calibration": "best"}, "calibration must be one of"),
        ({"sampler": "gibbs"}, "sampler must be one of"),
        ({"sliced": "no"}, "sliced must be"),
        ({"samples": 0}, "samples must be"),
        ({"draws": 2}, "draws = 2 cannot estimate"),
        ({"regressor": QuantileRegressor()}, 'needs calibration="uniform"'),
        ({"calibration": "uniform", "regressor": LinearRegression()}, "quantile regressor"),
        (
            {"calibration": "uniform", "regressor": GradientBoostingRegressor()},
            "quantile regressor",
        ),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        three_d(AdaOSB(**options))


def test_an_extreme_level_is_refused_and_a_proved_method_named():
    with pytest.raises(ValueError, match='"ssb" is proved'):
        fastsb.interval(THREE_D.problem, Y, THREE_D.h, level=1 - 1e-9)


def test_the_quantile_is_the_stated_order_statistic_with_an_honest_error():
    assert estimate_quantile(np.arange(1.0, 100), 0.9).value == 90
    assert estimate_quantile(np.arange(1.0, 101), 0.9).value == 91
    samples = np.random.default_rng(0).chisquare(1, size=(400, 2000))
    values, errors = np.transpose([estimate_quantile(llr, 0.69) for llr in samples])
    assert errors.mean() == pytest.approx(values.std(), rel=SIGMAS / np.sqrt(2 * 400))


@pytest.mark.parametrize("rng", [None, np.random.default_rng(0), np.random.SeedSequence(0)])
def test_the_recorded_seed_reproduces_the_result(rng):
    result = three_d(rng=rng)
    assert three_d(rng=result.seed).to_json() == result.to_json()
    assert three_d(rng=result.seed + 1).high != result.high


def test_a_result_is_frozen_and_prints_and_converts():
    result = fastsb.interval(unit_problem([[1, -1]]), [0], [1, 0], rng=0)
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.low = 1
    assert "inf  unbounded" in str(result)
    assert "<table>" in result._repr_html_()
    plain = json.loads(result.to_json(), parse_constant=pytest.fail)
    assert (plain["low"], plain["high"], plain["status"]) == (0, "inf", "unbounded")
    assert plain["critical"] == [None, None]


@pytest.mark.parametrize(
    ("low", "high", "printed"),
    [
        (1.234567, 7.654321, ("1.2345", "7.6544")),
        (-1.234561, -0.3, ("-1.2346", "-0.3")),
        (999_999_990.4, 1_000_000_009.61, ("999999990.4", "1000000009.7")),
    ],
)
def test_printed_ends_are_rounded_outward(low, high, printed):
    assert format_ends(low, high) == printed
