"""Each sampler against a body with known moments, and proof that the test can tell."""

import dataclasses

import numpy as np
import pytest
from scipy.optimize import Bounds, LinearConstraint
from scipy.stats import chi2, t

import fastsb
from fastsb.common.parallel import Pool
from fastsb.common.streams import Streams
from fastsb.sampling import hit_and_run, vaidya, vgs
from fastsb.sampling.body import body_of
from fastsb.sampling.polytope import bounding_polytope
from tests.helpers import unit_problem

SKEWED = np.array([[2.0, 1.5, 0.0], [0.0, 0.5, 1.0], [1.0, 0.0, 3.0]])
RADIUS = np.sqrt(chi2.ppf(0.99, 3))
BATCHES = 32


def has_moments(points, mean, second):
    """Whether first and second moments agree, by batch means, at a false alarm rate of 1e-3."""
    features = np.column_stack([points, points**2])
    batches = features.reshape(BATCHES, -1, features.shape[1]).mean(axis=1)
    expected = np.append(*np.broadcast_arrays(mean, second, points[0])[:2])
    scores = (batches.mean(axis=0) - expected) / batches.std(axis=0, ddof=1) * np.sqrt(BATCHES)
    return np.abs(scores).max() < t.isf(1e-3 / 2 / len(scores), BATCHES - 1)


def half_ball_is_uniform(sampler):
    """B is an ellipsoid cut through its centre, so K x is uniform in half a ball."""
    problem = unit_problem(SKEWED, LinearConstraint(SKEWED[:1], lb=0))
    u = fastsb.sample(problem, np.zeros(3), 32_000, sampler=sampler, rng=0) @ SKEWED.T / RADIUS
    return has_moments(u, [3 / 8, 0, 0], 1 / 5) and np.linalg.norm(u, axis=1).max() <= 1 + 1e-9


def is_uniform_on_simplex(points, corners):
    return has_moments(points, 1 / corners, 2 / (corners * (corners + 1)))


def simplex_walk_is_uniform():
    # One face is repeated, so that the leverages differ.
    A, b = np.vstack([-np.eye(3), np.ones((3, 3))]), [0, 0, 0, 1, 1, 1]
    return is_uniform_on_simplex(
        fastsb.vaidya_walk(A, b, [0.1, 0.2, 0.3], 320_000, radius=1, rng=0), 4
    )


@pytest.mark.parametrize("sampler", ["vgs", "hit-and-run", "auto"])
def test_uniform_in_half_an_ellipsoid(sampler):
    assert half_ball_is_uniform(sampler)


def test_the_test_fails_with_a_transposed_ellipsoid_map(monkeypatch):
    original = vgs.Ellipsoid.around

    def broken(body):
        ellipsoid = original(body)
        return dataclasses.replace(ellipsoid, axes=ellipsoid.axes.T)

    monkeypatch.setattr(vgs.Ellipsoid, "around", broken)
    assert not half_ball_is_uniform("vgs")


def test_the_test_fails_if_points_are_drawn_on_the_sphere(monkeypatch):
    original = vgs.accept_in_ellipsoid

    def broken(centre, axes, faces, slack, normals, out):
        normals[:, -2:] = 0
        return original(centre, axes, faces, slack, normals, out)

    monkeypatch.setattr(vgs, "accept_in_ellipsoid", broken)
    assert not half_ball_is_uniform("vgs")


def test_the_test_fails_if_chords_are_drawn_unevenly(monkeypatch):
    original = hit_and_run.sweep
    monkeypatch.setattr(
        hit_and_run, "sweep", lambda body, w, u, *rest: original(body, w, u**1.1, *rest)
    )
    assert not half_ball_is_uniform("hit-and-run")


def test_the_vaidya_walk_is_uniform_on_a_simplex():
    assert simplex_walk_is_uniform()


def test_the_test_fails_without_the_metropolis_correction(monkeypatch):
    original = vaidya.walk

    def broken(*arguments):
        arguments[-2].fill(-np.inf)
        return original(*arguments)

    monkeypatch.setattr(vaidya, "walk", broken)
    assert not simplex_walk_is_uniform()


def test_the_vaidya_walk_follows_its_formulas():
    rng = np.random.default_rng(0)
    A = rng.normal(size=(60, 11))
    A, b = np.vstack([A, -A[:20]]), rng.uniform(1, 2, 80)
    walk = vaidya.VaidyaWalk.on(A, b, np.zeros(11))
    found = walk.chain(np.zeros(11), 200, 0.8, Streams(0), Pool(1)) @ walk.frame.T

    A, rng = A @ np.linalg.inv(walk.frame), Streams(0).generator()
    normals, thresholds = rng.standard_normal((200, 11)), -rng.exponential(size=200)

    def precision(x):
        S = A / (b - A @ x)[:, None]
        leverages = np.diag(S @ np.linalg.solve(S.T @ S, S.T))
        return S.T * (leverages + 11 / 80) @ S * np.sqrt(80 * 11) / 0.8**2

    def log_density(x, z):
        return (np.linalg.slogdet(precision(x))[1] - (z - x) @ precision(x) @ (z - x)) / 2

    x, expected = np.zeros(11), []
    for normal, threshold in zip(normals, thresholds, strict=True):
        z = x + np.linalg.solve(np.linalg.cholesky(precision(x)).T, normal)
        if np.all(A @ z < b) and threshold < log_density(z, x) - log_density(x, z):
            x = z
        expected.append(x)
    assert 20 < len(np.unique(expected, axis=0)) < 200
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("sampler", ["hit-and-run", "vaidya"])
@pytest.mark.parametrize(
    "total",
    [LinearConstraint(np.ones(4), 1, 1), LinearConstraint([[1] * 4, [-2] * 4], ub=[1, -2])],
    ids=["equality", "hidden equality"],
)
def test_uniform_on_a_flat_simplex_that_K_barely_sees(sampler, total):
    problem = unit_problem([[0.1, 0.2, 0.0, 0.0]], ["nonnegative", total])
    size = 384_000 if sampler == "vaidya" else 32_000
    points = fastsb.sample(problem, [0], size, sampler=sampler, rng=0)
    assert points.sum(axis=1) == pytest.approx(1)
    assert is_uniform_on_simplex(points, 4)


def test_uniform_under_a_shape_constraint():
    problem = unit_problem(0.01 * np.eye(3), ["decreasing", Bounds(0, 1)])
    points, rank = fastsb.sample(problem, np.zeros(3), 32_000, rng=0), np.array([3, 2, 1])
    assert has_moments(points, rank / 4, rank * (rank + 1) / 20)  # of sorted uniform numbers


def test_points_of_the_unfolding_example_lie_in_B(unfolding):
    problem, y = unfolding.problem, unfolding.simulate(0)
    points = fastsb.sample(problem, y, 500, rng=0)
    misfits = np.sum(((y - points @ problem.K.T) / problem.noise.sigma) ** 2, axis=1)
    assert points.shape == (500, 80)
    assert points.min() >= 0
    assert misfits.max() <= chi2.ppf(0.99, 40) + 1e-9


def test_the_polytope_has_the_published_faces_and_holds_B(unfolding):
    region = unfolding.problem._model.observe(unfolding.simulate(0), Pool(1)).berger_boos(0.01)
    body = body_of(region)
    A, b = bounding_polytope(region, body, Streams(0))
    assert A.shape == (520, 80)
    assert np.all(hit_and_run.hit_and_run_points(body, 500, Streams(0), Pool(1)) @ A.T <= b)


def test_the_faces_touch_an_ellipsoid():
    region = unit_problem(SKEWED, None)._model.observe(np.ones(3), Pool(1)).berger_boos(0.01)
    body = body_of(region)
    A, b = bounding_polytope(region, body, Streams(0))
    assert b == pytest.approx(RADIUS * np.linalg.norm(A @ np.linalg.inv(body.image), axis=1))


@pytest.mark.parametrize("sampler", ["auto", "vgs", "hit-and-run", "vaidya"])
@pytest.mark.parametrize(
    ("K", "constraints"), [([[1, -1]], "nonnegative"), ([[1, 0]], "nonnegative"), ([[1, 1]], None)]
)
def test_an_unbounded_set_is_refused(K, constraints, sampler):
    with pytest.raises(ValueError, match="B is unbounded"):
        fastsb.sample(unit_problem(K, constraints), [1], 10, sampler=sampler)


def test_vgs_says_when_it_cannot_work():
    with pytest.raises(ValueError, match="full column rank"):
        fastsb.sample(unit_problem([[1, 1]]), [1], 10, sampler="vgs")
    with pytest.raises(ValueError, match="kept only 0"):
        fastsb.sample(unit_problem(np.eye(30)), np.zeros(30), 10, sampler="vgs", rng=0)


def test_a_poor_fit_widens_B_and_warns():
    with pytest.warns(fastsb.PoorFitWarning):
        points = fastsb.sample(unit_problem([[1]]), [-5], 3200, rng=0)
    assert has_moments(points / (np.sqrt(25 + chi2.ppf(0.99, 1)) - 5), 1 / 2, 1 / 3)


def test_a_box_that_K_does_not_see_at_all():
    points = fastsb.sample(unit_problem([[0, 0]], Bounds(0, 1)), [0], 3200, rng=0)
    assert has_moments(points, 1 / 2, 1 / 3)


def test_the_polytope_keeps_its_faces_far_from_the_origin():
    points = fastsb.sample(unit_problem(np.eye(2)), [1e11, 1], 1200, sampler="vaidya", rng=0)
    assert np.abs(points[:, 0] - 1e11).max() < 1.001 * np.sqrt(chi2.ppf(0.99, 2))


def test_a_set_of_one_point():
    assert fastsb.sample(unit_problem(np.eye(2), Bounds(1, 1)), [1, 1], 3).tolist() == [[1, 1]] * 3


@pytest.mark.parametrize(
    ("A", "b", "start", "message"),
    [
        ([[1], [-1]], [1, 0], [0], "strictly inside"),
        ([[1, 0], [-1, 0], [0, 1]], [1, 1, 1], [0, 0], "unbounded"),
    ],
)
def test_the_vaidya_walk_refuses_bad_polytopes(A, b, start, message):
    with pytest.raises(ValueError, match=message):
        fastsb.vaidya_walk(A, b, start, 10)
