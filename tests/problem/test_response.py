"""Operators and large sparse matrices as K."""

import numpy as np
import pytest
import scipy.sparse
from scipy.sparse.linalg import LinearOperator

import fastsb
from fastsb.common import sparse
from tests.helpers import ends, unit_problem


def test_an_operator_is_its_matrix():
    K = np.random.default_rng(0).random((5, 70))
    np.testing.assert_array_equal(unit_problem(LinearOperator(K.shape, lambda x: K @ x)).K, K)
    blur = LinearOperator((4, 3), lambda x: np.convolve(x, [1, 2]), dtype=float)
    np.testing.assert_array_equal(unit_problem(blur).K, np.eye(4, 3) + 2 * np.eye(4, 3, -1))


@pytest.mark.parametrize(
    ("shape", "message"), [((10**6, 100), "50,000,000 entries"), ((2, 10**6), "5,000 unknowns")]
)
def test_an_operator_past_a_limit_is_never_applied(shape, message):
    with pytest.raises(ValueError, match=message):
        unit_problem(LinearOperator(shape, pytest.fail, dtype=float))


@pytest.mark.parametrize("width", [0.5, 4.0])
@pytest.mark.parametrize("constraints", ["nonnegative", ["nonnegative", "decreasing"]])
def test_a_matrix_that_stays_sparse_gives_the_dense_answer(
    width, constraints, monkeypatch, tmp_path
):
    K = np.exp(-(((np.linspace(0, 20, 200)[:, None] - np.arange(22)) / width) ** 2))
    K[:, -1], K[:, -2] = 0, K[:, 0]  # one unknown is unseen, and one is another's twin
    rng, H = np.random.default_rng(0), np.repeat(np.eye(2), [8, 14], axis=1) * (np.arange(22) < 20)
    sigma = rng.uniform(0.5, 2, 200)
    y = rng.normal(K @ np.linspace(50, 1, 22), sigma)
    stated = {"noise": fastsb.Gaussian(sigma=sigma), "constraints": constraints}
    wanted = fastsb.interval(fastsb.Problem(K, **stated), y, H, method="osb")
    monkeypatch.setattr(sparse, "MAX_ENTRIES", 100)
    fastsb.Problem(scipy.sparse.coo_array(K), **stated).save(tmp_path / "problem.json")
    problem = fastsb.load(tmp_path / "problem.json")
    assert scipy.sparse.issparse(problem.K)
    found = fastsb.interval(problem, y, H, method="osb")
    np.testing.assert_allclose(ends(found), ends(wanted), rtol=1e-6)
    assert found.s2 == pytest.approx(wanted.s2, rel=1e-7)


def test_a_sparse_matrix_is_limited_by_what_it_stores():
    n, p = 200_000, 400  # each row measures one unknown, so the answer is a mean
    K = scipy.sparse.csr_array((np.ones(n), (np.arange(n), np.arange(n) % p)))
    y = np.random.default_rng(0).normal(5, 1, n)
    result = fastsb.interval(unit_problem(K, None), y, np.eye(p)[0])
    assert ends(result) == pytest.approx(y[::p].mean() + np.array([-1, 1]) * 1.959964 / 500**0.5)
    with pytest.raises(ValueError, match="can stay sparse only for Gaussian"):
        fastsb.Problem(K, noise=fastsb.Poisson(), constraints=None)
    K.data[403] = np.nan
    with pytest.raises(ValueError, match=r"K\[403, 3\] is nan"):
        unit_problem(K)
