"""Inputs of kinds that have broken other solvers, each with its right answer."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from scipy.optimize import Bounds, LinearConstraint

import fastsb
from fastsb import Gaussian, Problem
from tests.helpers import ends, unit_problem

Z = 1.959963984540054
K = np.array([[2.0, 1, 0], [1, 3, 1], [0, 1, 2], [1, 0, 1]])
Y, H = np.array([3.0, 4, 1, 2]), np.array([1.0, 1, -1])
every_method = pytest.mark.parametrize("method", ["adaosb", "osb", "ssb"])


def solve(K=K, y=Y, h=H, constraints="nonnegative", method="osb", **options):
    return fastsb.interval(unit_problem(K, constraints), y, h, method=method, rng=0, **options)


def test_a_fit_on_the_boundary():
    result = solve([[1, 1], [2, 1]], [2, 1], [1, 0])
    assert [*result.fit, result.s2] == pytest.approx([0, 1.5, 0.5])


def test_a_functional_that_only_the_constraints_bound():
    assert ends(solve([[1, 1]], [10], [1, 0])) == pytest.approx([0, 10 + Z])


@every_method
def test_an_infinite_end(method):
    result = solve([[1, -1]], [0], [1, 0], method=method)
    assert (result.low, result.high, result.status) == (0, np.inf, "unbounded")


@every_method
def test_a_zero_column_harms_no_other_bin(method):
    result = solve(np.column_stack([K, np.zeros(4)]), h=np.eye(4), method=method)
    assert (result.low[3], result.high[3], result.status[3]) == (0, np.inf, "unbounded")
    assert list(result.status[:3]) == ["ok"] * 3
    alone = solve(h=np.eye(3), method=method)
    # The two searches draw different noise; their critical values are good to about 1.5%.
    assert ends(result)[:3] == pytest.approx(ends(alone), abs=0.06 if method == "adaosb" else 1e-9)


@every_method
def test_a_response_of_zeros(method):
    assert list(ends(solve(np.zeros((2, 2)), [0, 0], [1, 1], Bounds(1, 2), method))) == [2, 4]


def test_data_far_outside_the_constraints():
    arguments = np.eye(2), [-5, -5], [1, 0]
    with pytest.warns(fastsb.PoorFitWarning):
        empty = solve(*arguments, method="ssb")
    assert empty.status == "empty"
    assert np.isnan(ends(empty)).all()
    with pytest.warns(fastsb.PoorFitWarning):
        assert ends(solve(*arguments)) == pytest.approx([0, np.sqrt(25 + Z**2) - 5])
    with pytest.warns(fastsb.PoorFitWarning):
        default = solve(*arguments, method="adaosb")
    assert default.status == "poor_fit"
    assert default.low == 0 < default.high < 1


def test_bins_of_very_different_size():
    y = np.array([1e9, 1e2])
    problem = Problem(np.eye(2), noise=Gaussian(sigma=np.sqrt(y)), constraints="nonnegative")
    result = fastsb.interval(problem, y, np.eye(2), method="osb")
    assert (ends(result) - y[:, None]) / np.sqrt(y)[:, None] == pytest.approx(
        np.tile([-Z, Z], (2, 1))
    )


@every_method
@pytest.mark.parametrize("unit", [1e-150, 1e-12, 1e12, 1e150])
def test_units(unit, method):
    expected, column = ends(solve(method=method)), np.array([1, unit, 1])
    assert ends(solve(K * unit, method=method)) * unit == pytest.approx(expected)
    assert ends(solve(h=H * unit, method=method)) / unit == pytest.approx(expected)
    assert ends(solve(K * column, h=H * column, method=method)) == pytest.approx(expected)


def test_data_of_a_billion_standard_deviations(unfolding):
    K = unfolding.problem.K / unfolding.problem.noise.sigma[:, None]
    y = 1e8 * K @ unfolding.x + np.random.default_rng(6).normal(size=40)
    # So much data leave only what K cannot see: the range between the twins.
    assert ends(solve(K, y, unfolding.h)) / 1e8 == pytest.approx([2814.93, 4453.10], abs=0.01)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
        read_only,
        lambda a: a.astype(int),
        lambda a: a.astype(np.float32),
        lambda a: a.astype(">f8"),
        lambda a: a.tolist(),
        scipy.sparse.coo_array,
        lambda a: scipy.sparse.csr_matrix(a) if a.ndim == 2 else a.copy(),
    ],
)
def test_forms_of_arrays(form):
    arguments = [form(array) for array in (K, Y, H)]
    before = pickle.dumps(arguments)
    assert solve(*arguments, method="adaosb").to_json() == solve(method="adaosb").to_json()
    assert pickle.dumps(arguments) == before


def test_rows_without_effect():
    row = LinearConstraint([[1, 1, 1]], ub=2.5)
    padded = LinearConstraint([[0, 0, 0], [1, 1, 1], [2, 2, 2], [1, 1, 1]], ub=[1, 2.5, 5, 2.5])
    expected = ends(solve(constraints=["nonnegative", row]))
    assert expected != pytest.approx(ends(solve()))
    assert ends(solve(constraints=["nonnegative", padded, "Nonnegative"])) == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    "constraints",
    [
        LinearConstraint([[0, 0, 0]], ub=-1),
        LinearConstraint([[1, 1, 0], [-1, -1, 0]], ub=[1, -2]),
        LinearConstraint([[1, 1, 0], [-1, -1, 0]], ub=[1e-15, -2e-15]),
        ["nonnegative", LinearConstraint([[1, 2, 3]], ub=-1e-3)],
        ["nonnegative", Bounds(ub=-1)],
        ["decreasing", Bounds([0, 0, 2], [1, 5, 5])],
    ],
)
def test_contradictory_constraints(constraints):
    with pytest.raises(ValueError, match="the constraints allow no x"):
        unit_problem(K, constraints)


@every_method
@pytest.mark.parametrize(
    "rows", [LinearConstraint([H], 2, 2), LinearConstraint([H, -H], ub=[2, -2])]
)
def test_constraints_that_fix_the_functional(rows, method):
    result = solve(constraints=["nonnegative", rows], method=method)
    assert ends(result) == pytest.approx([2, 2], abs=1e-12)
    assert result.status == "ok"


def test_covariance_and_background():
    root = np.tril(np.ones((4, 4))) * [1, 2, 3, 4]
    problem = Problem(
        root @ K,
        noise=Gaussian(cov=root @ root.T),
        constraints="nonnegative",
        background=[5, 6, 7, 8],
    )
    result = fastsb.interval(problem, root @ Y + [5, 6, 7, 8], H, method="osb")
    assert ends(result) == pytest.approx(ends(solve()))


@pytest.mark.parametrize(
    ("noise", "message"),
    [
        ({"sigma": [1, 1, 0]}, r"sigma\[2\] is 0.*Poisson\(\)"),
        ({"sigma": -1}, "sigma is -1"),
        ({"cov": [[1, 1], [1, 1]]}, "singular"),
        ({"cov": [[1, 0], [0, 0]]}, r"singular.*cov\[1, 1\].*Poisson\(\)"),
        ({"cov": [[1, 2], [2, 1]]}, "indefinite"),
        ({"cov": [[1, 0.5], [0.4, 1]]}, "not symmetric"),
        ({"cov": [1, 1]}, "cov must be a matrix"),
        ({}, "either sigma or cov"),
    ],
)
def test_bad_noise(noise, message):
    with pytest.raises(ValueError, match=message):
        Gaussian(**noise)


def test_a_covariance_may_be_badly_scaled_and_unsymmetric_by_rounding():
    cov = np.array([[1e-20, 0.5], [0.5 * (1 + 1e-15), 1e20]])
    problem = Problem(np.eye(2), noise=Gaussian(cov=cov), constraints=None)
    assert fastsb.interval(problem, [0, 0], np.eye(2)).high / [1e-10, 1e10] == pytest.approx(Z)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": [3, np.nan, 1, 2]}, r"y\[1\] is nan"),
        ({"K": K * [1, 1, 1] + [0, 0, np.inf]}, r"K\[0, 2\] is inf"),
        ({"y": Y[:3]}, r"y has shape \(3,\), but there are 4 rows in K"),
        ({"h": np.ones((3, 2))}, "transpose h"),
        ({"y": Y[:, None]}, "y must be a vector"),
        ({"y": Y * 1j}, "y must be an array of real numbers"),
        ({"y": np.ma.masked_equal(Y, 1)}, "y has masked entries"),
        ({"y": Y * 1e13}, "standard deviations from zero"),
        ({"K": [[1, 2], [3]]}, "K must be an array"),
        ({"level": 68}, "for 68% write 0.68"),
        ({"method": "best"}, "method must be one of"),
        ({"workers": 0}, "workers must be"),
        ({"constraints": "positive"}, "constraints must be one of 'nonnegative'"),
        ({"constraints": (np.eye(3), np.ones(3))}, r"LinearConstraint\(A, ub=b\)"),
        ({"constraints": LinearConstraint([[1, 1]], ub=1)}, "has 2 columns, but K has 3"),
        ({"constraints": Bounds([0, np.nan, 0])}, r"lb\[1\] is nan"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        solve(**arguments)


def test_noise_of_the_wrong_length():
    with pytest.raises(ValueError, match=r"sigma has shape \(3,\), but K has 4 rows"):
        Problem(K, noise=Gaussian(sigma=[1, 1, 1]), constraints=None)


def test_a_background_of_one_bin_is_not_spread_over_all():
    with pytest.raises(ValueError, match=r"background has shape \(1,\), but there are 4 rows"):
        Problem(K, noise=Gaussian(sigma=1), constraints=None, background=[5])


def test_a_truth_outside_the_constraints():
    with pytest.raises(ValueError, match=r"x\[1\] = -0.1 does not meet"):
        fastsb.null_quantile(unit_problem(K), [1, -0.1, 1], H, level=0.5, draws=10)


@pytest.mark.parametrize(
    "huge",
    [scipy.sparse.eye_array(10**6), np.broadcast_to(1.0, (10**9, 100)), np.ones((1, 5001))],
)
def test_a_problem_past_the_size_limit_is_refused_before_it_is_copied(huge):
    with pytest.raises(ValueError, match="past the limit of"):
        unit_problem(huge)


def test_a_problem_is_immutable_and_picklable():
    response, bounds = K.copy(), Bounds(np.zeros(3), 5)
    problem = unit_problem(response, bounds)
    expected = fastsb.interval(problem, Y, H, rng=0).to_json()
    response[:], bounds.lb[:] = 0, 1
    for each in (problem, pickle.loads(pickle.dumps(problem))):
        assert fastsb.interval(each, Y, H, rng=0).to_json() == expected
        with pytest.raises(AttributeError):
            each.K = K
        with pytest.raises(ValueError, match="read-only"):
            each.K[0, 0] = 1
