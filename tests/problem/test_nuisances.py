"""Nuisance parameters, against profiles that know nothing of how a problem is extended."""

import pickle
from functools import partial

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import xlogy

import fastsb
from fastsb import Gaussian, Nuisance, Poisson, Problem
from tests.helpers import FALSE_ALARM, ends, holds_its_size

standard = partial(Nuisance, value=0, sigma=1)
K = np.array([[0.8, 0.3], [0.2, 0.6], [0.0, 0.1], [0.1, 0.0]])
Y, H, SIGMA = np.array([150.0, 110, 52, 31]), np.array([1.0, 1]), np.array([12.0, 10, 7, 6])
NUISANCES = {
    "size": Nuisance([30, 30, 30, 20], value=1, sigma=0.25, bounds=(0, 1.1)),
    "tilt": Nuisance([8, 2, -3, -1], value=0.5, sigma=2),
    "free": Nuisance([0, 5, 5, 0], value=0, sigma=np.inf, bounds=(-1, None)),
    "statistics": Nuisance([2, 2, 1, 1], value=1, sigma=1.5, per_bin=True),
}
NOISES = {
    "independent": Gaussian(sigma=SIGMA),
    "correlated": Gaussian(cov=np.diag(SIGMA**2) + 20),
    "counts": Poisson(),
}
every_noise = pytest.mark.parametrize("name", NOISES)


def problem_with(name, nuisances=NUISANCES, constraints="nonnegative"):
    return Problem(
        K, noise=NOISES[name], constraints=constraints, background=3, nuisances=nuisances
    )


def profile(name, mu=None, increasing=False):
    """SciPy's best fit of x, the three shared parameters, and one parameter in each bin."""
    effects = np.column_stack([one.effect for one in NUISANCES.values()])

    def statistic(v):
        means = K @ v[:2] + 3 + effects[:, :3] @ v[2:5] + effects[:, 3] * v[5:]
        pulls = np.r_[(v[2] - 1) / 0.25, (v[3] - 0.5) / 2, (v[5:] - 1) / 1.5]
        if name == "counts":
            return 2 * np.sum(means - Y + xlogy(Y, Y / means.clip(1e-9))) + pulls @ pulls
        cov = np.diag(SIGMA**2) + (20 if name == "correlated" else 0)
        return (Y - means) @ np.linalg.solve(cov, Y - means) + pulls @ pulls

    rows = [] if mu is None else [{"type": "eq", "fun": lambda v: H @ v[:2] - mu}]
    if increasing:
        rows.append({"type": "ineq", "fun": lambda v: v[1] - v[0]})
    bounds = [(0, None)] * 2 + [(0, 1.1), (None, None), (-1, None)] + [(None, None)] * 4
    start, options = [90, 80, 1, 0.5, 0, 1, 1, 1, 1], {"ftol": 1e-13, "maxiter": 500}
    found = optimize.minimize(
        statistic, start, method="SLSQP", bounds=bounds, constraints=rows, options=options
    )
    assert found.success
    return found


@every_noise
def test_the_fit_and_the_llr_are_those_of_the_profile(name):
    problem, best = problem_with(name), profile(name)
    result = fastsb.interval(problem, Y, H, method="osb")
    assert result.s2 == pytest.approx(best.fun, abs=1e-6)
    assert result.fit[:2] == pytest.approx(best.x[:2], abs=0.02)
    assert list(result.nuisances) == ["size", "tilt", "free"]
    assert list(result.nuisances.values()) == pytest.approx(best.x[2:5], abs=2e-3)
    for end in (result.low, result.high):
        assert profile(name, end).fun - best.fun == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-4)


@every_noise
def test_named_shapes_speak_of_x_alone(name):
    result = fastsb.interval(problem_with(name, constraints="increasing"), Y, H, method="osb")
    assert result.s2 == pytest.approx(profile(name, increasing=True).fun, abs=1e-5)
    assert result.s2 > profile(name).fun + 0.01


def test_only_what_has_no_closed_form_is_an_unknown():
    assert problem_with("independent").unknown_nuisances == ("size", "free")
    assert problem_with("counts").unknown_nuisances == ("size", "tilt", "free")
    assert problem_with("counts").extended.K.shape == (6, 5)
    assert problem_with("counts").K.shape == K.shape


def test_the_options_of_poisson_state_the_same_problem():
    nuisances = {"a": standard([9, 6, 3, 0], sigma=0.5), "b": standard([2, 2, 1, 1], per_bin=True)}
    noise = Poisson(auxiliary=Gaussian(sigma=[0.5]), response_sigma=[2, 2, 1, 1])
    by_hand = Problem(
        np.block([[K, np.c_[[9, 6, 3, 0]]], [0, 0, 1]]),
        noise=noise,
        constraints=optimize.Bounds([0, 0, -np.inf], np.inf),
        background=[3, 3, 3, 3, 0],
    )
    y = [150, 110, 18, 15]
    named = fastsb.interval(problem_with("counts", nuisances), y, H, level=0.68, rng=0)
    expected = fastsb.interval(by_hand, [*y, 0], [*H, 0], level=0.68, rng=0)
    assert ends(named).tolist() == ends(expected).tolist()


def test_only_the_extended_problem_takes_longer_inputs():
    problem = problem_with("counts", {"size": NUISANCES["size"]})
    long = [fastsb.llr(problem.extended, [*Y, measured], [*H, 0], 170) for measured in (1, 0.5)]
    assert fastsb.llr(problem, Y, H, 170) == long[0] != long[1]
    own = fastsb.interval(problem.extended, [*Y, 1], [0, 0, 1], method="osb")
    assert own.high == pytest.approx(1.1)
    for y, h, message in [([*Y, 0], H, "4 rows in K"), (Y, [*H, 1], "2 columns in K")]:
        with pytest.raises(ValueError, match=message):
            fastsb.interval(problem, y, h)


@every_noise
@pytest.mark.parametrize("fixing", [{"value": 2, "sigma": 0}, {"bounds": (2, 2)}])
def test_a_fixed_parameter_is_a_background(name, fixing):
    fixed = problem_with(name, {"a": standard([12, 12, 16, 9], **fixing)})
    known = Problem(K, noise=NOISES[name], constraints="nonnegative", background=[27, 27, 35, 21])
    found, expected = (fastsb.interval(one, Y, H, method="ssb") for one in (fixed, known))
    np.testing.assert_allclose(ends(found), ends(expected), rtol=1e-9)
    assert found.nuisances == {"a": 2}


def test_a_loose_measurement_tends_to_none():
    loose, free = (
        fastsb.interval(problem_with("independent", {"a": one}), Y, H, method="osb")
        for one in (standard([30, 30, 30, 20], sigma=sigma) for sigma in (1e7, np.inf))
    )
    np.testing.assert_allclose(ends(loose), ends(free), rtol=1e-9)


def test_many_independent_bins_need_no_covariance():
    ones = np.ones(8000)
    nuisances = {"a": standard(ones, sigma=0.1)}
    problem = Problem(np.c_[ones], noise=Gaussian(sigma=10), constraints=None, nuisances=nuisances)
    high = fastsb.interval(problem, 0 * ones, [1]).high
    assert high == pytest.approx(stats.norm.isf(0.025) * np.sqrt(100 / 8000 + 0.01))


def test_the_hunt_takes_the_usual_shapes():
    size = Nuisance([3.0], value=1, sigma=0.3, bounds=(0, None))
    problem = Problem(
        [[1, 1]], noise=Gaussian(sigma=1), constraints="nonnegative", nuisances={"size": size}
    )
    found = fastsb.coverage_hunt(
        problem, [5, 5], [1, 0], methods="osb", trials=5, level=0.68, rng=0
    )
    assert found["high twin"].x == pytest.approx([10, 0, 1])


@pytest.mark.parametrize("name", ["independent", "counts"])
def test_toys_draw_the_measurements_anew(name):
    """Far from any bound `osb` has its level, and would exceed it if they stayed at the truth."""
    nuisances = {"size": Nuisance([300, 300], value=1, sigma=0.2, bounds=(0, np.inf))}
    noise = Poisson() if name == "counts" else Gaussian(sigma=5)
    problem = Problem(K[:2], noise=noise, constraints=None, nuisances=nuisances)
    study = fastsb.coverage(problem, [400, 300], H, methods="osb", trials=600, level=0.68, rng=0)
    assert study.x.tolist() == [400, 300, 1]
    assert stats.binomtest(int(study["osb"].covered.sum()), 600, 0.68).pvalue > FALSE_ALARM


def test_every_function_takes_the_usual_shapes():
    problem, x = problem_with("correlated"), [110, 80]
    proved = [fastsb.interval(problem, Y, H, method=m) for m in (fastsb.PO(x), fastsb.Affine(x))]
    assert all(one.low < H @ one.fit[:2] < one.high for one in proved)
    assert 0 < fastsb.pratt_bound(problem, x, H) < proved[1].high - proved[1].low
    assert 0 < fastsb.null_quantile(problem, x, H, level=0.68, draws=200, rng=0) < 3
    assert fastsb.sample(problem, Y, 5, rng=0).shape == (5, 4)
    assert fastsb.gof.check(problem, Y).pulls.shape == (4,)


def test_the_model_check_holds_its_size():
    t, rng = np.linspace(0, 1, 30), np.random.default_rng(0)
    wave = standard(3 * np.sin(9 * t), bounds=(-10, 10))
    noise = Gaussian(cov=np.eye(30) + 0.3)
    problem = Problem(np.c_[t], noise=noise, constraints=None, nuisances={"wave": wave})
    data = rng.multivariate_normal(t, noise.cov + np.outer(wave.effect, wave.effect), 300)
    assert holds_its_size([fastsb.gof.check(problem, y).rejected for y in data])


def test_a_problem_survives_a_pickle_and_its_extension_states_it_again():
    problem = problem_with("counts")
    given = vars(problem.extended)
    again = Problem(
        given["K"], **{key: given[key] for key in ("noise", "constraints", "background")}
    )
    copied, expected = pickle.loads(pickle.dumps(problem)), fastsb.llr(problem, Y, H, 170)
    assert repr(copied) == repr(problem)
    assert fastsb.llr(copied, Y, H, 170) == expected
    assert fastsb.llr(again, [*Y, 1, 0.5], [*H, 0, 0, 0], 170) == expected


def test_a_checkpoint_tells_problems_apart_by_their_nuisances(tmp_path):
    def study(**changes):
        problem = problem_with("counts", {"a": standard([1, 1, 1, 1], **changes)})
        fastsb.coverage(problem, [9, 9], H, methods="osb", trials=1, checkpoint=tmp_path / "c")

    study()
    for changes in ({"sigma": 2}, {"value": 1}, {"bounds": (-1, 1)}, {"per_bin": True}):
        with pytest.raises(ValueError, match="belongs to a study that differs"):
            study(**changes)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: standard([1], sigma=-1), "cannot be negative"),
        (lambda: standard([1], sigma=np.inf, bounds=(1, 2)), "must lie within bounds"),
        (lambda: standard([1], bounds=(1, 0)), "from low to high"),
        (lambda: standard([1], bounds=(0, 1), per_bin=True), "no bounds"),
        (lambda: standard([np.nan]), r"effect\[0\] is nan"),
        (lambda: problem_with("counts", [standard(Y)]), "must be a dict"),
        (lambda: problem_with("counts", {"a": Y}), "must be a fastsb.Nuisance"),
        (lambda: problem_with("counts", {"a": standard([1])}), r"nuisances\['a'\].*4 rows"),
        (
            lambda: Problem(K, noise=fastsb.Symmetric(), constraints=None, nuisances=NUISANCES),
            "cannot be combined",
        ),
        (
            lambda: Problem(
                K, noise=Poisson(response_sigma=SIGMA), constraints=None, nuisances=NUISANCES
            ),
            "state those as nuisances too",
        ),
        (
            lambda: fastsb.coverage(
                problem_with("independent"), [1, 1], H, methods="osb", trials=1, noise=stats.norm()
            ),
            "allows no nuisances",
        ),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
