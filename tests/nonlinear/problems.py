"""Nonlinear problems that tests and benchmarks share."""

import numpy as np
from scipy.optimize import Bounds, LinearConstraint

import fastsb

TIMES = np.linspace(0, 4, 30)
DECAY_BOUNDS = Bounds([0, 0.05, 0, 0.05], [50, 10, 50, 10])
DECAY_START, DECAY_NOISE = np.array([4.0, 0.4, 4.0, 3.0]), 0.1


def decays(x):
    """Two exponentials, for one point or a batch. x is each one's amplitude and then its rate."""
    return np.sum(x[..., ::2, None] * np.exp(-x[..., 1::2, None] * TIMES), axis=-2)


def decays_jacobian(x):
    shapes = np.exp(-x[..., None, 1::2] * TIMES[:, None])
    slopes = np.empty((*shapes.shape[:-1], 4))
    slopes[..., ::2], slopes[..., 1::2] = shapes, -x[..., None, ::2] * TIMES[:, None] * shapes
    return slopes


def plain_decays(x):
    a, k, b, m = x
    return a * np.exp(-k * TIMES) + b * np.exp(-m * TIMES)


def plain_decays_jacobian(x):
    a, k, b, m = x
    first, second = np.exp(-k * TIMES), np.exp(-m * TIMES)
    return np.column_stack([first, -a * TIMES * first, second, -b * TIMES * second])


def looped_decays(x):
    """For Numba to compile, like the next."""
    values = np.empty(len(TIMES))
    for i, t in enumerate(TIMES):
        values[i] = x[0] * np.exp(-x[1] * t) + x[2] * np.exp(-x[3] * t)
    return values


def looped_decays_jacobian(x):
    slopes = np.empty((len(TIMES), 4))
    for i, t in enumerate(TIMES):
        for j in (0, 2):
            slopes[i, j] = np.exp(-x[j + 1] * t)
            slopes[i, j + 1] = -x[j] * t * slopes[i, j]
    return slopes


def decay_problem(function=decays, jacobian=decays_jacobian, ordered=True):
    """With `ordered` the first rate is the slower one."""
    order = [LinearConstraint([[0, 1, 0, -1]], ub=0)] if ordered else []
    return fastsb.Problem(
        fastsb.Forward(function, jacobian, start=DECAY_START),
        noise=fastsb.Gaussian(sigma=DECAY_NOISE),
        constraints=[DECAY_BOUNDS, *order],
    )


def decay_data(x, count=None, seed=0):
    shape = len(TIMES) if count is None else (count, len(TIMES))
    return np.random.default_rng(seed).normal(decays(np.array(x, float)), DECAY_NOISE, shape)


def square_problem(constraints=None):
    forward = fastsb.Forward(np.square, lambda x: 2 * x[..., None], start=[1])
    return fastsb.Problem(forward, noise=fastsb.Gaussian(sigma=1), constraints=constraints)


def linearised(problem, x):
    """The problem that a user gets who linearises once, at x."""
    K = np.reshape(problem.K.jacobian(x), (-1, len(x)))
    background = problem.K.function(x) - K @ x + problem.background
    return fastsb.Problem(
        K, noise=problem.noise, constraints=problem.constraints, background=background
    )
