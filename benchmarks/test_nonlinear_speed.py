"""Nonlinear fits beside SciPy's, and the retrieval beside its linearisation."""

import numba
import numpy as np
import pytest
from scipy import optimize

import fastsb
from fastsb.examples import absorption
from tests.nonlinear import problems

BAND = absorption.Band.made_up()
DEPTHS, SHAPES = BAND.depths, BAND.shapes


def radiance(x):
    return SHAPES @ x[36:39] * np.exp(-(DEPTHS @ x[:36])) + x[39]


def radiance_jacobian(x):
    passed, brightness = np.exp(-(DEPTHS @ x[:36])), SHAPES @ x[36:39]
    slopes = np.empty((len(DEPTHS), 40))
    for i in range(len(DEPTHS)):
        for j in range(36):
            slopes[i, j] = -brightness[i] * passed[i] * DEPTHS[i, j]
        for j in range(3):
            slopes[i, 36 + j] = passed[i] * SHAPES[i, j]
        slopes[i, 39] = 1.0
    return slopes


def setting(model, form):
    """The problem, the truth and h."""
    if model == "two exponentials":
        functions = {
            "compiled": map(numba.njit, (problems.looped_decays, problems.looped_decays_jacobian)),
            "batched NumPy": (problems.decays, problems.decays_jacobian),
            "plain NumPy": (problems.plain_decays, problems.plain_decays_jacobian),
        }[form]
        problem = problems.decay_problem(*functions, ordered=False)
        return problem, np.array([5, 0.5, 5, 3]), np.eye(4)[1]
    example = fastsb.examples.retrieval()
    problem = example.problem
    if form == "compiled":
        forward = fastsb.Forward(
            *map(numba.njit, (radiance, radiance_jacobian)), start=example.pilot
        )
        problem = fastsb.Problem(forward, noise=problem.noise, constraints=problem.constraints)
    return problem, example.x, example.h


def scipy_llr(problem, y, h, x, **tolerances):
    """Both fits from the truth, with the same function and Jacobian, in well-scaled unknowns."""
    f, J, sigma, bounds = (
        problem.K.function,
        problem.K.jacobian,
        problem.noise.sigma,
        problem.constraints,
    )
    bounds = bounds[0] if isinstance(bounds, list) else bounds
    free = optimize.least_squares(
        lambda x: (f(x) - y) / sigma, x, lambda x: J(x) / sigma, bounds, x_scale="jac", **tolerances
    )
    unit = sigma / np.linalg.norm(J(x), axis=0)

    def chi_square(step):
        residuals = (f(point := x + unit * step) - y) / sigma
        return residuals @ residuals, 2 * unit * (residuals @ J(point)) / sigma

    held = optimize.minimize(
        chi_square,
        np.zeros(len(x)),
        jac=True,
        method="SLSQP",
        bounds=optimize.Bounds((bounds.lb - x) / unit, (bounds.ub - x) / unit),
        constraints=optimize.LinearConstraint(h * unit / np.abs(h * unit).max(), 0, 0),
        options={"maxiter": 1000},
    )
    return held.fun - 2 * free.cost


@pytest.mark.parametrize(
    ("model", "form", "target"),
    [
        ("two exponentials", "compiled", 20),
        ("two exponentials", "batched NumPy", 3),
        ("two exponentials", "plain NumPy", 3),
        ("the retrieval", "compiled", 20),
        ("the retrieval", "batched NumPy", 3),
    ],
)
def test_one_llr(race, table, model, form, target):
    problem, x, h = setting(model, form)
    ours, theirs = (2000, 40) if len(x) < 40 else (200, 6)
    means = problem.K.function(x)
    data = np.random.default_rng(0).normal(means, problem.noise.sigma, (ours, len(means)))
    found, wanted = race(
        f"one llr, {model}, {form}",
        "SciPy's least_squares and SLSQP",
        lambda: fastsb.llr(problem, data, h, h @ x, workers=1),
        lambda: [scipy_llr(problem, y, h, x) for y in data[:theirs]],
        units=(ours, theirs),
        target=target,
        rounds=3,
    )
    # At its default tolerances, which the race uses, `least_squares` stops short of the optimum.
    tight = [scipy_llr(problem, y, h, x, ftol=1e-14, xtol=1e-14, gtol=1e-14) for y in data[:3]]
    assert found[:3] == pytest.approx(tight, abs=0.03)
    table.note(
        f"{model}, {form}: SciPy's llr is off by up to {np.abs(found[:theirs] - wanted).max():.1g}"
    )


@pytest.mark.parametrize("level", [0.68, 0.95])
def test_the_retrievals_interval(race, table, level):
    example = fastsb.examples.retrieval()
    y, options = example.simulate(0), {"level": level, "rng": 0, "workers": 1}
    linear = example.linearised(fastsb.interval(example.problem, y, example.h, method="osb").fit)
    both = race(
        f"the retrieval's default interval at {level}",
        "its linearisation at the best fit",
        lambda: fastsb.interval(example.problem, y, example.h, **options),
        lambda: fastsb.interval(linear, y, example.h, **options),
        target=1 / 30,
        rounds=3,
    )
    table.note(
        f"the retrieval at {level}: "
        + "; ".join(f"{one.low:.3f} to {one.high:.3f}" for one in both)
    )
