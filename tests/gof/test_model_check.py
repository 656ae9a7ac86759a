"""The check of a forward model."""

import json

import numpy as np
import pytest
from scipy import stats

import fastsb
from fastsb import gof, plot
from fastsb.cli import execute
from tests.helpers import holds_its_size, new_axes, unit_problem

BINS = np.arange(80)
K = np.exp(-(((BINS[:, None] - np.linspace(0, 79, 6)) / 16) ** 2))
X = np.array([5.0, 3, 2, 0, 1, 0])
BUMP = np.exp(-(((BINS - 51) / 2.5) ** 2))
SIGMA = np.linspace(1, 2, 80)
NOISES = {
    "independent": (fastsb.Gaussian(sigma=SIGMA), 10),
    "correlated": (
        fastsb.Gaussian(cov=np.outer(SIGMA, SIGMA) * 0.5 ** np.abs(BINS[:, None] - BINS)),
        10,
    ),
    "counts": (fastsb.Poisson(), 10),
    "few counts": (fastsb.Poisson(), 0.2),
}


def simulate(noise, expected, rng):
    if isinstance(noise, fastsb.Poisson):
        return rng.poisson(expected)
    normals = rng.standard_normal(len(expected))
    return expected + (
        noise.sigma * normals if noise.cov is None else np.linalg.cholesky(noise.cov) @ normals
    )


@pytest.mark.parametrize("name", ["independent", "correlated", "counts"])
def test_a_bump_is_found_and_located(name):
    noise, scale = NOISES[name]
    problem = fastsb.Problem(K, noise=noise, constraints="nonnegative")
    y = simulate(
        noise, scale * K @ X + (35 if name == "counts" else 14) * BUMP, np.random.default_rng(0)
    )
    check = gof.check(problem, y, rng=0)
    assert check.rejected
    assert 46 <= check.window.first <= 51 <= check.window.last <= 56
    assert abs(np.argmax(check.smoothed) - 51) <= 3
    assert check.smoothed[51] > check.band[51] > 0
    assert "above the fit in bins" in check.verdict
    np.testing.assert_array_equal(
        plot.residuals(check, ax=new_axes()).lines[0].get_ydata(), check.pulls
    )


@pytest.mark.parametrize("name", NOISES)
def test_a_true_model_is_rejected_no_more_than_the_level_allows(name):
    (noise, scale), rng = NOISES[name], np.random.default_rng(0)
    problem = fastsb.Problem(K, noise=noise, constraints="nonnegative")
    checks = [
        gof.check(problem, simulate(noise, scale * K @ X, rng), draws=99, rng=i) for i in range(300)
    ]
    assert holds_its_size([check.rejected for check in checks])
    for test in ("overall", "smooth"):
        assert holds_its_size([check.tests[test].pvalue <= 0.05 for check in checks])


@pytest.mark.parametrize("background", [0.3, 20])
@pytest.mark.parametrize("shape", [(60, 60), (30, 60), (60, 30)])
def test_a_background_without_signal_is_not_rejected(shape, background):
    distance = np.linspace(0, 1, shape[0])[:, None] - np.linspace(0, 1, shape[1])
    response, rng = np.exp(-((min(shape) * distance) ** 2)), np.random.default_rng(0)
    problem = fastsb.Problem(
        response, noise=fastsb.Poisson(), constraints="nonnegative", background=background
    )
    checks = [
        gof.check(problem, rng.poisson(background, shape[0]), draws=99, rng=i) for i in range(200)
    ]
    assert holds_its_size([check.rejected for check in checks])


def test_the_toys_keep_up_with_the_level():
    problem = fastsb.Problem(np.ones((3, 1)), noise=fastsb.Poisson(), constraints="nonnegative")
    assert gof.check(problem, [5, 500, 5], level=0.9995, rng=0).rejected


def test_the_overall_test_is_the_chi_square_outside_the_range():
    y = np.random.default_rng(0).normal(size=80)
    (outside,) = np.linalg.lstsq(K, y)[1]
    tests = gof.check(unit_problem(K, None), y).tests
    assert tests["overall"][:3] == pytest.approx((outside, 74, stats.chi2.sf(outside, 74)))
    assert list(tests) == ["overall", "smooth"]


def test_a_square_response_can_only_conflict_with_the_constraints():
    assert "none is possible" in gof.check(unit_problem(np.eye(3), None), [1, -6, 2]).verdict
    check = gof.check(unit_problem(np.eye(3)), [1, -6, 2])
    assert check.pvalue == pytest.approx(stats.chi2.sf(36, 3))
    assert "below the fit in bin 1" in check.verdict


def test_the_verdict_stands_beside_the_intervals(tmp_path, capsys):
    y = np.random.default_rng(0).poisson(10 * K @ X + 35 * BUMP)
    result = fastsb.hep.unfold(y, K, truth_axis=1, method="osb", rng=0)
    assert result.check.verdict in repr(result)
    assert json.loads(result.to_json())["check"]["rejected"] is True
    np.savez(tmp_path / "in.npz", K=K, y=y, h=np.ones(6))
    assert (
        execute(
            f"interval {tmp_path}/in.npz --poisson --constraints nonnegative --method osb".split()
        )
        == 0
    )
    assert "Model check: rejected" in capsys.readouterr().out
