"""Truths that are hard to cover, built from the geometry and not by the search's own climb.

The llr is large where the constraints block a push along h in one direction, and leave the other
free. So these truths rest on the constraints that h has one sign on, and stay clear of the rest.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, LinearConstraint
from scipy.special import ndtr

import fastsb
from tests.helpers import unit_problem


class Case(NamedTuple):
    problem: fastsb.Problem
    x: np.ndarray
    h: np.ndarray

    def simulate(self, size, rng):
        noise, means = self.problem.noise, self.problem.K @ self.x + self.problem.background
        data = means + rng.normal(size=(size, len(means)))
        if isinstance(noise, fastsb.Poisson):
            counted = noise.counted(len(means))
            data[:, :counted] = rng.poisson(means[:counted], (size, counted))
        return data


def signs(p):
    return (-1.0) ** np.arange(p)


def comb(p, height):
    return height * (np.arange(p) % 2.0)


def spread(height, p=60, constraints="nonnegative"):
    return Case(unit_problem(np.eye(p), constraints), comb(p, height), signs(p))


def smeared(height):
    offsets = np.subtract.outer(np.arange(60), np.arange(60))
    K = ndtr(2 * offsets + 1) - ndtr(2 * offsets - 1)  # by half a bin
    return Case(unit_problem(K), comb(60, height), signs(60))


def counts(height, background=25.0, p=40):
    """The height is in standard deviations of the background."""
    problem = fastsb.Problem(
        np.eye(p), noise=fastsb.Poisson(), constraints="nonnegative", background=background
    )
    return Case(problem, comb(p, height * background**0.5), signs(p))


def counts_with_nuisances(effects=None):
    """By default, six nuisance parameters each move the background of five bins."""
    effects = 1.5 * np.repeat(np.eye(6), 5, axis=0) if effects is None else effects
    k = effects.shape[1]
    problem = fastsb.Problem(
        np.block([[np.eye(30), effects], [np.zeros((k, 30)), np.eye(k)]]),
        noise=fastsb.Poisson(auxiliary=fastsb.Gaussian(sigma=np.ones(k))),
        constraints=Bounds(np.repeat([0, -np.inf], [30, k]), np.inf),
        background=np.repeat([25.0, 0.0], [30, k]),
    )
    return Case(problem, np.pad(comb(30, 7.5), (0, k)), np.pad(signs(30), (0, k)))


def many_nuisances():
    """Sixty of them add two thirds to the variance of each count."""
    return counts_with_nuisances(np.random.default_rng(0).normal(scale=0.53, size=(30, 60)))


def spikes(count, height):
    is_spike = np.arange(60) < count
    return Case(unit_problem(np.eye(60)), height * is_spike, 1.0 - 2 * is_spike)


def spikes_among_the_zeros():
    """The search must tell these from unknowns that only the noise lifted off their bounds."""
    problem, x, h = spread(1.5)
    x[:30:2] = 4.0
    return Case(problem, x, h)


def unequal_weights():
    problem, x, h = spread(1.5)
    return Case(problem, x, h * np.exp(np.random.default_rng(0).uniform(-2, 0, 60)))


def ledge():
    """Half of the unknowns weigh so much that h'x all but stops where they reach their bounds."""
    x, h = np.append(np.zeros(30), comb(30, 1.5)), np.append(np.full(30, 1000), signs(30))
    return Case(unit_problem(np.eye(60)), x, h)


def kink():
    return Case(unit_problem(np.eye(30), "convex"), 2 * np.abs(np.arange(30) - 15), np.eye(30)[15])


def many_kinks():
    bends = 3.0 * (np.arange(40) % 4 == 2)
    h = np.sin(np.arange(40) * np.pi / 2).round()
    return Case(unit_problem(np.eye(40), "convex"), bends.cumsum().cumsum(), h)


def cliff():
    h = np.eye(30)[14] - np.eye(30)[15]
    return Case(unit_problem(np.eye(30), "decreasing"), 4.0 * (np.arange(30) < 15), h)


def stairs():
    """h gives alternating signs to the steps."""
    h = signs(59) @ np.diff(np.eye(60), axis=0)
    return Case(unit_problem(np.eye(60), "increasing"), comb(60, 1.5).cumsum(), -h)


def oblique_rows():
    rng = np.random.default_rng(0)
    A = np.linalg.qr(rng.normal(size=(40, 40)))[0] + rng.normal(size=(40, 40)) / 30
    problem = unit_problem(np.eye(40), LinearConstraint(A, 0, np.inf))
    return Case(problem, np.linalg.solve(A, comb(40, 1.0)), signs(40) @ A)


def fixed_total():
    constraints = ["nonnegative", LinearConstraint(np.ones(40), 30, 30)]
    problem, x, h = spread(1.5, 40, constraints)
    return Case(problem, x, h * np.linspace(0.5, 1.5, 40))


FAMILIES = {
    "spread": spread,
    "smeared": smeared,
    "box": partial(spread, constraints=Bounds(0, 3)),
    "counts": counts,
}
HARD_TRUTHS = {
    f"{name} {height}": partial(family, height)
    for name, family in FAMILIES.items()
    for height in (0.5, 1, 2)
} | {
    "spread 1, 200 unknowns": partial(spread, 1, 200),
    "few counts": partial(counts, 1.5, 1.0),
    "counts with nuisances": counts_with_nuisances,
    "many nuisances": many_nuisances,
    "four events in all": partial(counts, 2.0, 0.15, 8),
    "one spike": partial(spikes, 1, 3),
    "five spikes": partial(spikes, 5, 2),
    "spikes among the zeros": spikes_among_the_zeros,
    "unequal weights": unequal_weights,
    "ledge": ledge,
    "kink": kink,
    "many kinks": many_kinks,
    "cliff": cliff,
    "stairs": stairs,
    "oblique rows": oblique_rows,
    "fixed total": fixed_total,
}
