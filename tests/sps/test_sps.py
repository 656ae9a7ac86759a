"""Sign-perturbed sums: regions, bands, kernel models, and the method of the main job."""

import json

import cvxpy as cp
import numpy as np
import pytest
from scipy import signal, stats
from scipy.optimize import Bounds, LinearConstraint

import fastsb
from fastsb import plot, sps
from fastsb.cli import execute
from fastsb.common import parallel
from fastsb.kernels.signs import solve_secular
from tests.helpers import FALSE_ALARM, ends, holds_its_size, new_axes

X = np.linspace(-1, 1, 24)
PHI, THETA = np.vander(X, 3), np.array([0.0, 2, 1])
NOISES = {
    "Gaussian": stats.norm(),
    "Laplace": stats.laplace(),
    "Cauchy": stats.cauchy(),
    "unequal": stats.norm(0, np.exp(3 * X)),
    "two-point": stats.rv_discrete(values=([-1, 1], [0.5, 0.5])),
}
unbounded_is_fine = pytest.mark.filterwarnings("ignore::fastsb.UnboundedWarning")


def is_exactly(hits, level):
    return stats.binomtest(int(np.sum(hits)), len(hits), level).pvalue > FALSE_ALARM


def noises(name, trials):
    return NOISES[name].rvs(size=(trials, len(X)), random_state=np.random.default_rng(0))


def symmetric(K, constraints):
    return fastsb.Problem(K, noise=fastsb.Symmetric(), constraints=constraints)


@unbounded_is_fine
@pytest.mark.parametrize("ridge", [0, pytest.param(20, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "name",
    [name if name == "unequal" else pytest.param(name, marks=pytest.mark.slow) for name in NOISES],
)
def test_the_region_has_exactly_its_level(name, ridge):
    options = {"level": 0.8, "ridge": ridge, "perturbations": 20, "workers": 1}
    hits, band_misses = [], []
    for i, noise in enumerate(noises(name, 1000)):
        region = sps.region(PHI, PHI @ THETA + noise, rng=i, **options)
        low, high = region.band(PHI)
        hits.append(region.contains(THETA))
        band_misses.append(np.any((low > PHI @ THETA + 1e-9) | (high < PHI @ THETA - 1e-9)))
    assert is_exactly(hits, 0.8)
    assert not np.any(np.logical_and(hits, band_misses))


@pytest.mark.slow
@unbounded_is_fine
def test_ties_and_a_level_between_two_ranks_keep_it_exact():
    rng = np.random.default_rng(0)
    options = {"level": 0.7, "perturbations": 4, "workers": 1}
    data = 0.3 + rng.choice([-1, 1], (3000, 4))
    assert is_exactly(
        [
            sps.region(np.ones((4, 1)), y, rng=i, **options).contains([0.3])
            for i, y in enumerate(data)
        ],
        0.7,
    )


@pytest.mark.parametrize(
    "name",
    [
        "Laplace",
        *(pytest.param(name, marks=pytest.mark.slow) for name in NOISES if name != "Laplace"),
    ],
)
def test_the_kernel_region_has_exactly_its_level(name):
    kernel, alpha = sps.gaussian_kernel(0.1), np.cos(5 * X)
    f = kernel(X[:, None], X[:, None]) @ alpha
    options = {"level": 0.8, "perturbations": 10, "workers": 1}
    regions = (
        sps.kernel_region(X, f + noise, kernel, rng=i, **options)
        for i, noise in enumerate(noises(name, 800))
    )
    assert is_exactly([region.contains(alpha) for region in regions], 0.8)


def test_kernel_bands_need_an_assumption_and_then_cover():
    kernel = sps.gaussian_kernel(0.5)
    centres = np.array([[-0.6], [0.1], [0.8]])
    weights = np.array([1, -1, 0.5])
    x, grid, rng = np.linspace(-1, 1, 100), np.linspace(-1.2, 1.2, 25), np.random.default_rng(0)
    f, truth = (kernel(points[:, None], centres) @ weights for points in (x, grid))
    options = {"level": 0.8, "perturbations": 10, "workers": 1}
    for assumption in (
        {"centres": centres},
        {"norm_bound": weights @ kernel(centres, centres) @ weights},
    ):
        bands = np.array(
            [
                sps.kernel_region(
                    x, f + rng.laplace(0, 0.1, 100), kernel, rng=i, **options | assumption
                ).band(grid)
                for i in range(150)
            ]
        )
        assert holds_its_size(~np.all((bands[:, 0] <= truth) & (truth <= bands[:, 1]), axis=1), 0.2)
        assert np.nanmedian(bands[:, 1] - bands[:, 0]) < 0.5
    plain = sps.kernel_region(x, f, kernel, **options)
    assert (plain.status, plain.band([0.0])) == ("unbounded", (-np.inf, np.inf))
    rejected = sps.kernel_region(x, f, kernel, norm_bound=0.01, rng=0, **options)
    assert rejected.status == "empty"
    assert np.isnan(rejected.band([0.0])).all()


@pytest.mark.slow
def test_blocks_restore_the_level_under_dependent_noise():
    def autoregressive(coefficient, size):
        return signal.lfilter([1], [1, -coefficient], rng.normal(size=size))

    rng, trials = np.random.default_rng(0), 2000
    hits = np.empty((trials, 2))
    for i in range(trials):
        Phi, y = autoregressive(0.75, (2, 200)).T, autoregressive(0.3, 200)
        options = {"level": 0.95, "perturbations": 20, "rng": i, "workers": 1}
        hits[i] = [sps.region(Phi, y, block=block, **options).contains([0, 0]) for block in (1, 10)]
    print(hits.mean(axis=0))
    assert not holds_its_size(1 - hits[:, 0])
    assert is_exactly(hits[:, 1], 0.944)


def semidefinite_radius(M, b):
    gamma, lam, eye = cp.Variable(), cp.Variable(nonneg=True), np.eye(len(b))
    cross = cp.reshape(lam * (M @ b), (len(b), 1), order="F")
    corner = cp.reshape(gamma - lam * (b @ b), (1, 1), order="F")
    block = cp.bmat([[lam * (eye - M @ M) - eye, cross], [cross.T, corner]])
    return cp.Problem(cp.Minimize(gamma), [block >> 0]).solve(cp.CLARABEL)


@pytest.mark.parametrize("ridge", [0, 3])
def test_the_radius_is_that_of_the_semidefinite_program(ridge):
    rng = np.random.default_rng(0)
    Phi, y = rng.normal(size=(40, 4)), rng.normal(size=40)
    region = sps.region(Phi, y, level=0.8, ridge=ridge, perturbations=20, rng=0)
    sums = region._sums
    radii = [
        semidefinite_radius(V * k @ V.T, V @ c)
        for k, c, V in zip(sums.k, sums.c, sums.V, strict=True)
    ]
    assert region.ellipsoid.radius == pytest.approx(sorted(radii)[-4], rel=1e-6)
    np.testing.assert_allclose(region.ellipsoid.matrix, Phi.T @ Phi + ridge * np.eye(4))
    np.testing.assert_allclose(region.ellipsoid.matrix @ region.estimate, Phi.T @ y)


@pytest.mark.parametrize(
    ("k", "c"),
    [
        ([0.9, 0.1, -0.2], [0, 1, 2]),
        ([-0.9, 0.9, 0.3], [0, 1e-9, 1]),
        ([0.0, 0.0], [1, 2]),
        ([0.5], [3]),
    ],
    ids=["hard", "nearly hard", "ball", "one"],
)
def test_the_secular_equation_in_its_special_cases(k, c):
    solve_secular(np.array([k]), np.array([c], float), found := np.empty(1))
    assert found[0] == pytest.approx(semidefinite_radius(np.diag(k), np.array(c, float)), rel=1e-6)


def test_the_region_lies_in_the_narrow_band_and_that_in_the_ellipsoids():
    region = sps.region(PHI, PHI @ THETA + noises("Laplace", 1)[0], level=0.8, rng=0)
    centre, matrix, radius = region.ellipsoid
    steps = np.random.default_rng(0).uniform(-1, 1, (20_000, 3))
    points = centre + 1.1 * np.sqrt(radius) * steps @ np.linalg.inv(np.linalg.cholesky(matrix))
    inside = points[region.contains(points)]
    assert len(inside) > 1000
    assert np.array_equal(region.contains(points), region.pvalue(points) > 0.2 + 1e-9)
    assert np.einsum("ij,jk,ik->i", inside - centre, matrix, inside - centre).max() <= radius
    (low, high), (lowest, highest) = region.band(PHI), region.band(PHI, method="ellipsoid")
    assert np.all(
        (lowest < low) & (low <= inside @ PHI.T) & (inside @ PHI.T <= high) & (high < highest)
    )


CONSTRAINTS = [
    "nonnegative",
    Bounds(-0.1, [0.1, 3, 3]),
    LinearConstraint([[1, 1, 1], [1, -1, 0]], [3, -np.inf], [3, -1.9]),
    ["increasing"],
]


@pytest.mark.parametrize("constraints", CONSTRAINTS)
def test_a_constrained_interval_lies_inside_the_free_one_and_holds_the_region(constraints):
    truth = np.array([0, 1.0, 1.0]) if constraints == ["increasing"] else THETA
    free, cut, shorter = symmetric(PHI, None), symmetric(PHI, constraints), 0
    for i, noise in enumerate(noises("Laplace", 12)):
        y, options = PHI @ truth + noise, {"level": 0.8, "rng": i}
        outer, inner = (
            fastsb.interval(p, y, np.eye(3), method="sps", **options) for p in (free, cut)
        )
        region = sps.region(PHI, y, **options)
        np.testing.assert_allclose(ends(outer).T, region.band(np.eye(3)))
        assert not np.any((inner.low < outer.low - 1e-9) | (inner.high > outer.high + 1e-9))
        if region.contains(truth):
            assert np.all((inner.low <= truth + 1e-9) & (truth - 1e-9 <= inner.high))
        shorter += np.any(inner.high - inner.low < 0.9 * (outer.high - outer.low))
    assert shorter > 5


def test_constrained_ends_match_a_conic_solver():
    y, h = PHI @ THETA + noises("Gaussian", 1)[0], np.array([1, -1, 0.5])
    sums, theta = sps.region(PHI, y, level=0.8, perturbations=10, rng=0)._sums, cp.Variable(3)
    highs, z = [], sums.root @ (theta - sums.estimate)
    for k, c, V in zip(sums.k, sums.c, sums.V, strict=True):
        wins = (1 - k**2) @ cp.square(V.T @ z) + 2 * (k * c) @ (V.T @ z) <= c @ c
        highs.append(cp.Problem(cp.Maximize(h @ theta), [wins, theta >= 0]).solve(cp.CLARABEL))
    method = fastsb.SPS(perturbations=10)
    found = fastsb.interval(symmetric(PHI, "nonnegative"), y, h, level=0.8, method=method, rng=0)
    assert found.high == pytest.approx(sorted(highs)[-2], abs=1e-6)


@pytest.mark.parametrize("unit", [1e-20, 1e20])
def test_the_size_of_the_noise_scales_out(unit):
    y, problem = PHI @ THETA + noises("Cauchy", 1)[0], symmetric(PHI, "nonnegative")
    plain, scaled = (
        fastsb.interval(problem, y * u, np.eye(3), method="sps", rng=0) for u in (1, unit)
    )
    np.testing.assert_allclose(ends(scaled) / unit, ends(plain), atol=1e-7)
    np.testing.assert_allclose(
        [*scaled.fit / unit, scaled.s2 / unit**2], [*plain.fit, plain.s2], atol=1e-7
    )


@pytest.mark.parametrize(
    "noise",
    [stats.cauchy(), stats.Normal(sigma=np.exp(X)), stats.multivariate_normal(cov=np.eye(24))],
)
def test_a_study_simulates_any_law(noise, tmp_path):
    options = {
        "methods": {"sps": fastsb.SPS(perturbations=10)},
        "trials": 100,
        "level": 0.8,
        "rng": 0,
    }
    arguments, path = (symmetric(PHI, "nonnegative"), THETA, [1, 0, 1]), tmp_path / "study"
    found = fastsb.coverage(*arguments, noise=noise, checkpoint=path, **options)["sps"]
    assert holds_its_size(~found.covered, 0.2)
    assert found.median_length < 20
    with pytest.raises(ValueError, match="differs in its problem"):
        fastsb.coverage(*arguments, noise=stats.laplace(), checkpoint=path, **options)


@pytest.mark.parametrize(("d", "needed"), [(2, 11), (7, 25), (20, 57), (40, 103)])
def test_too_few_rows_are_unbounded_and_say_how_many_are_needed(d, needed):
    rng = np.random.default_rng(0)
    for n in (d - 1, d, 2 * d - 1):
        Phi, y = rng.normal(size=(n, d)), rng.normal(size=n)
        with pytest.warns(fastsb.UnboundedWarning, match=f"need about {needed} rows"):
            region = sps.region(Phi, y, level=0.95, rng=0)
        with pytest.warns(fastsb.UnboundedWarning):
            result = fastsb.interval(symmetric(Phi, None), y, np.ones(d), method="sps", rng=0)
        assert (region.status, region.ellipsoid.radius) == ("unbounded", np.inf)
        assert (
            region.band(np.ones(d), method="ellipsoid")
            == (result.low, result.high)
            == (-np.inf, np.inf)
        )
        assert region.message in repr(result)


def test_exact_data_leave_the_truth_inside_even_on_a_constraint():
    for seed in range(5):
        result = fastsb.interval(
            symmetric(PHI, "nonnegative"), PHI @ THETA, np.eye(3), method="sps", rng=seed
        )
        assert np.all((result.low <= THETA) & (result.high >= THETA) & (result.high < THETA + 1e-6))


def test_constraints_can_bound_what_the_rows_cannot():
    result = fastsb.interval(
        symmetric(PHI[:3], Bounds(0, 5)), [1, 2, 3], [1, 1, 0], method="sps", rng=0
    )
    assert (result.low, result.high, result.status) == (0, 10, "ok")
    far = fastsb.interval(
        symmetric(PHI, Bounds(50, 60)), PHI @ THETA + X**5, [1, 0, 0], method="sps", rng=0
    )
    assert far.status == "empty"


def test_bad_input_is_named():
    y, twice, problem = PHI @ THETA, PHI[:, [0, 1, 1]], symmetric(PHI, None)
    for call, message in [
        (lambda: sps.region(twice, y, level=0.9), "rank-deficient: it has rank 2"),
        (
            lambda: fastsb.interval(symmetric(twice, None), y, THETA, method="sps"),
            "K is rank-deficient",
        ),
        (lambda: sps.region(PHI, y * np.nan, level=0.9), r"y\[0\] is nan"),
        (lambda: sps.region(PHI * np.nan, y, level=0.9), r"Phi\[0, 0\] is nan"),
        (lambda: sps.region(PHI, y, level=1 - 1e-9), "the limit is 100,000"),
        (lambda: sps.region(PHI, y, level=0.99, perturbations=50), "at least 100"),
        (lambda: fastsb.llr(problem, y, THETA, 0), 'method="sps"'),
        (lambda: fastsb.coverage(problem, THETA, THETA, methods="sps", trials=1), "names no law"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    for method in ("adaosb", "osb", "ssb", fastsb.PO(THETA), fastsb.Affine(THETA)):
        with pytest.raises(ValueError, match='method="sps"'):
            fastsb.interval(problem, y, THETA, method=method)


def test_the_answer_does_not_depend_on_the_workers():
    rng = np.random.default_rng(0)
    Phi, y = rng.normal(size=(9000, 2)), rng.normal(size=9000)
    first, second = (sps.region(Phi, y, level=0.9, block=7, rng=0, workers=w) for w in (1, 3))
    assert first.to_json() == second.to_json()
    outline = plot.sps_region(first, ax=new_axes()).lines[0].get_xydata() - first.estimate
    np.testing.assert_allclose(
        np.sum(outline @ first.ellipsoid.matrix * outline, 1), first.ellipsoid.radius
    )


def test_the_example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        assert execute(["example", "sps", "--seed", "0", "--json"]) == 0
        report = json.loads(capsys.readouterr().out)
    assert {path.name for path in tmp_path.iterdir()} == {"sps.png", "sps-2.png"}
    for name in ("polynomial", "Gaussian"):
        assert report[name]["region"]["level"] == 0.8
        assert report[name]["median_width"]["narrow"] < report[name]["median_width"]["ellipsoid"]


def test_the_region_does_not_depend_on_the_size_of_a_task(monkeypatch):
    y, answers = PHI @ THETA + np.random.default_rng(0).laplace(size=len(PHI)), []
    for workers, operations in [(3, 1), (1, 1e12)]:
        monkeypatch.setattr(parallel, "TASK_OPERATIONS", operations)
        found = sps.region(PHI, y, level=0.9, rng=0, workers=workers)
        answers.append([found.to_json(), np.ravel(found.band(PHI)).tolist()])
    assert answers[0] == answers[1]
