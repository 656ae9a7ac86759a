"""Nonlinear fits beside the linear ones that they must equal, and beside other programs."""

import numpy as np
import pytest
from iminuit import Minuit
from scipy import optimize, stats
from scipy.optimize import Bounds, LinearConstraint

import fastsb
from fastsb import Forward, Functional, Gaussian, Nuisance, Poisson, Problem, Ratio
from tests.helpers import SIGMAS, ends
from tests.nonlinear.problems import (
    DECAY_BOUNDS,
    DECAY_NOISE,
    DECAY_START,
    decay_data,
    decay_problem,
    decays,
    decays_jacobian,
)

K = np.array([[0.8, 0.3, 0.0, 0.1], [0.2, 0.6, 0.3, 0.0], [0.0, 0.1, 0.7, 0.5]])
H, Y = np.array([1.0, 1.0, -1.0, 0.0]), np.array([4.0, 3.0, 9.0])
NOISES = {
    "gaussian": Gaussian(sigma=[1, 2, 1.5]),
    "correlated": Gaussian(cov=np.eye(3) + 0.6),
    "counts": Poisson(),
    "uncertain counts": Poisson(response_sigma=[0.5, 0.0, 1.0]),
}
# Each is one to one, from the u >= 0 to the x >= 0.
WARPS = {"sinh": np.sinh, "cubic": lambda u: u + u**3, "exp": np.expm1}


def as_forward(K, **stated):
    forward = Forward(lambda x: x @ K.T, lambda x: K, start=np.ones(K.shape[1]))
    return Problem(K, **stated), Problem(forward, **stated)


def warped(g, noise):
    forward = Forward(lambda u: g(u) @ K.T, start=np.ones(4))
    return Problem(forward, noise=noise, constraints="nonnegative"), Functional(lambda u: g(u) @ H)


def assert_same_ends(found, wanted, share=1e-5):
    length = np.max(wanted.high - wanted.low)
    np.testing.assert_allclose(ends(found), ends(wanted), rtol=0, atol=share * length)


def assert_same_within_their_errors(found, wanted):
    # An end moves with the root of its critical value, or in proportion if it is near a bound.
    errors = np.nan_to_num(np.hypot(found.critical_error, wanted.critical_error))
    errors = SIGMAS * errors + np.nan_to_num(np.fmax(found.critical_margin, wanted.critical_margin))
    allowed = errors / np.nan_to_num(wanted.critical, nan=1) * (wanted.high - wanted.low) / 2
    assert np.all(np.abs(ends(found) - ends(wanted)) <= allowed + 1e-5)


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("warp", WARPS)
def test_other_unknowns_give_the_same_osb(warp, noise):
    linear = Problem(K, noise=NOISES[noise], constraints="nonnegative")
    problem, h = warped(WARPS[warp], NOISES[noise])
    found = fastsb.interval(problem, Y, h, level=[0.68, 0.95], method="osb")
    assert_same_ends(found, fastsb.interval(linear, Y, H, level=[0.68, 0.95], method="osb"))


@pytest.mark.parametrize(
    ("noise", "level"),
    [
        ("gaussian", 0.68),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [("gaussian", 0.95), ("gaussian", 0.997), ("correlated", 0.68)]
        ),
    ],
)
def test_other_unknowns_give_the_same_default(noise, level):
    linear = Problem(K, noise=NOISES[noise], constraints="nonnegative")
    problem, h = warped(np.sinh, NOISES[noise])
    found = fastsb.interval(problem, Y, h, level=level, rng=0)
    assert_same_within_their_errors(found, fastsb.interval(linear, Y, H, level=level, rng=1))


@pytest.mark.parametrize("noise", ["gaussian", "counts"])
def test_a_quotient_gives_the_ratios_interval(noise):
    linear, forward = as_forward(K[:, :3], noise=NOISES[noise], constraints="nonnegative")
    ratio, y = Ratio([1, 0, 0], [1, 1, 1]), [30, 40, 40]
    quotient = Functional(lambda x: x[..., 0] / x.sum(axis=-1))
    wanted = fastsb.interval(linear, y, ratio, method="osb")
    for problem, h in (linear, quotient), (forward, quotient), (forward, ratio):
        assert_same_ends(fastsb.interval(problem, y, h, method="osb"), wanted)
    found, wanted = (fastsb.interval(linear, y, h, level=0.68, rng=0) for h in (quotient, ratio))
    assert_same_within_their_errors(found, wanted)


@pytest.mark.parametrize("noise", ["gaussian", "counts"])
@pytest.mark.parametrize(
    "constraints",
    [
        "nonnegative",
        ["nonnegative", "increasing"],
        [Bounds(0, 6), LinearConstraint([[1, -1, 0, 0]], 0, 0)],
        fastsb.Smooth(step=2),
    ],
)
def test_a_linear_function_gives_the_linear_answer(noise, constraints):
    nuisances = {
        "scale": Nuisance([1, 0.5, 0], value=1, sigma=0.3, bounds=(0, None)),
        "tilt": Nuisance([0.3, 0, -0.3], value=0, sigma=1),
    }
    stated = {"noise": NOISES[noise], "constraints": constraints, "nuisances": nuisances}
    problems = as_forward(K, background=0.5, **stated)
    wanted, found = (fastsb.interval(one, Y, [H, np.ones(4)], method="osb") for one in problems)
    assert_same_ends(found, wanted)
    assert found.s2 == pytest.approx(wanted.s2, abs=1e-7)
    assert found.nuisances == pytest.approx(wanted.nuisances, abs=1e-3)
    mu = np.linspace(wanted.low[0] - 1, wanted.high[0] + 1, 5)
    np.testing.assert_allclose(*(fastsb.llr(one, Y, H, mu) for one in problems), atol=1e-6)


def test_a_linear_function_gives_the_linear_tests_and_quantiles():
    problems = as_forward(K, noise=NOISES["gaussian"], constraints="nonnegative")
    x, rows = [0, 0, 3, 0], np.eye(4)[:2]
    data = np.random.default_rng(0).normal(K @ x, 1, (50, 3))
    for call in (
        lambda one: fastsb.null_quantile(one, x, H, level=0.9, draws=500, rng=0),
        lambda one: fastsb.llr(one, data, H, -3),
        lambda one: fastsb.llr(one, data, rows, [1, 2]),
        lambda one: ends(fastsb.interval(one, Y, H, method="ssb")),
        lambda one: ends(fastsb.interval(one, Y, rows, alternative="less", method="osb")),
        lambda one: fastsb.hypothesis_test(one, Y, rows, [1, 9], method="osb").pvalue,
    ):
        np.testing.assert_allclose(*map(call, problems), rtol=1e-5, atol=1e-4)
    wanted, found = (
        fastsb.hypothesis_test(one, Y, H, 6, alternative="less", rng=0) for one in problems
    )
    assert abs(found.pvalue - wanted.pvalue) < SIGMAS * np.hypot(
        found.pvalue_error, wanted.pvalue_error
    )


def test_an_end_that_nothing_limits_is_infinite():
    _, problem = as_forward(
        np.array([[1.0, -1.0]]), noise=Gaussian(sigma=1), constraints="nonnegative"
    )
    for method in "osb", "adaosb":
        result = fastsb.interval(problem, [3], [1, 0], method=method, rng=0)
        assert (result.high, result.status) == (np.inf, "unbounded")


def test_no_fit_makes_a_mean_negative():
    counts, line = np.array([5, 2, 0, 0, 0]), np.c_[np.ones(5), -np.arange(5) / 10]
    problems = as_forward(line, noise=Poisson(), constraints=None)
    wanted, found = (fastsb.interval(one, counts, np.eye(2), method="osb") for one in problems)
    assert_same_ends(found, wanted)


@pytest.mark.slow
def test_the_eighty_bins_as_a_function():
    example = fastsb.examples.unfolding()
    problems = as_forward(example.problem.K, noise=example.problem.noise, constraints="nonnegative")
    y = example.simulate(0)
    assert_same_ends(*(fastsb.interval(one, y, example.H, method="osb") for one in problems))
    both = (fastsb.interval(one, y, example.h, level=0.68, rng=0) for one in problems)
    assert_same_within_their_errors(*both)


@pytest.mark.parametrize("seed", range(4))
def test_fits_agree_with_scipy_and_profiles_with_minos(seed):
    y = decay_data([5, 0.5, 5, 3], seed=seed)
    one_sigma = stats.chi2.cdf(1, 1)
    result = fastsb.interval(decay_problem(), y, np.eye(4), level=one_sigma, method="osb")

    def residuals(x):
        return (decays(x) - y) / DECAY_NOISE

    tight = dict.fromkeys(["ftol", "xtol", "gtol"], 1e-14)
    theirs = optimize.least_squares(
        residuals, DECAY_START, lambda x: decays_jacobian(x) / DECAY_NOISE, DECAY_BOUNDS, **tight
    )
    assert result.s2 == pytest.approx(2 * theirs.cost, abs=1e-8)
    assert np.all(np.abs(result.fit - theirs.x) < 1e-4 * (result.high - result.low))
    minuit = Minuit(lambda x: np.sum(residuals(x) ** 2), theirs.x)
    minuit.tol = 1e-4
    errors = [(one.lower, one.upper) for one in minuit.migrad().minos().merrors.values()]
    # MINOS stops once its chi-square is right to about a per cent.
    np.testing.assert_allclose(ends(result) - result.fit[:, None], errors, rtol=5e-3)


def test_the_retrieval_agrees_with_scipy():
    example = fastsb.examples.retrieval()
    problem, y = example.problem, example.simulate(0)
    result, sigma = fastsb.interval(problem, y, example.h, method="osb"), problem.noise.sigma
    theirs = optimize.least_squares(
        lambda x: (problem.K.function(x) - y) / sigma,
        result.fit,
        lambda x: problem.K.jacobian(x) / sigma,
        problem.constraints,
        x_scale="jac",
        max_nfev=10,
    )
    assert result.s2 == pytest.approx(2 * theirs.cost, abs=1e-4)  # it finds nothing better


@pytest.mark.parametrize("jacobian", [None, lambda x: 1e-18 * K[:, :3]])
@pytest.mark.parametrize("start", [0, 1])
def test_a_start_that_is_far_too_small(start, jacobian):
    stated = {"noise": Gaussian(sigma=1), "constraints": "nonnegative"}
    forward = Forward(lambda x: 1 + 1e-18 * K[:, :3] @ x, jacobian, start=np.full(3, start))
    problems = Problem(forward, **stated), Problem(1e-18 * K[:, :3], background=1, **stated)
    assert_same_ends(*(fastsb.interval(one, [30, 40, 40], H[:3], method="osb") for one in problems))


def random_case(seed):
    rng = np.random.default_rng(seed)
    n, p = rng.integers(1, 9), rng.integers(1, 7)
    K = (rng.random((n, p)) + 0.05) * (rng.random((n, p)) < 0.8) * 10.0 ** rng.integers(-2, 3, p)
    x = rng.exponential(10 ** rng.uniform(0, 3), p) * (rng.random(p) < 0.7) / (K.sum(axis=0) + 1e-2)
    shape = ["nonnegative", ["nonnegative", "decreasing"], Bounds(0, 2 * x.max() + 1)][seed % 3]
    means = K @ (np.sort(x)[::-1] if seed % 3 == 1 else x) + 0.3
    noise, y = (
        (Poisson(), rng.poisson(means)) if seed % 2 else (Gaussian(sigma=1), rng.normal(means))
    )
    return (
        K,
        y,
        rng.integers(-2, 3, (2, p)),
        {"noise": noise, "constraints": shape, "background": 0.3},
    )


@pytest.mark.filterwarnings("ignore::fastsb.PoorFitWarning")
@pytest.mark.parametrize("seeds", [range(12), pytest.param(range(12, 400), marks=pytest.mark.slow)])
def test_random_linear_functions(seeds):
    for seed in seeds:
        K, y, H, stated = random_case(seed)
        wanted, found = (
            ends(fastsb.interval(one, y, H, method="osb")) for one in as_forward(K, **stated)
        )
        size = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
        np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-5 * size, err_msg=f"seed {seed}")
