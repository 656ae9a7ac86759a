"""Three problems with a known truth, from Stanley, Batlle, Patil, Kuusela and Owhadi (2024)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from .common.arrays import Floats
from .common.streams import Seed, Streams
from .common.validation import as_choice
from .likelihoods.noise import Gaussian
from .problem import Problem

__all__ = ["EXAMPLES", "Example", "load", "three_d", "two_d", "unfolding"]


@dataclass(frozen=True, eq=False)
class Example:
    """A problem, its true x, its functional h, and related functionals H that include h."""

    problem: Problem
    x: Floats
    h: Floats
    H: Floats
    pilot: Floats  # a guess at x, wrong on purpose, for the linear methods

    @property
    def truth(self) -> float:
        """The true value of h'x."""
        return float(self.h @ self.x)

    def simulate(self, rng: Seed = None) -> Floats:
        """One data set."""
        noise = self.problem.noise
        assert isinstance(noise, Gaussian)
        return noise.simulate(self.problem.K @ self.x, Streams.of(rng).generator())


def _identity(x: list[float], h: list[float]) -> Example:
    problem = Problem(np.eye(len(x)), noise=Gaussian(sigma=1.0), constraints="nonnegative")
    return Example(problem, np.array(x), np.array(h), np.array([h]), np.ones(len(x)))


def two_d() -> Example:
    """The difference of two non-negative means, where `osb` covers more than it needs to."""
    return _identity([0.5, 0.5], [1.0, -1.0])


def three_d() -> Example:
    """Three non-negative means, where `osb` covers 0.64 at level 0.68."""
    return _identity([0.0, 0.0, 1.0], [1.0, 1.0, -1.0])


def unfolding() -> Example:
    """Two Gaussian peaks in 80 true bins, smeared into 40. H sums them into ten wide bins."""
    true_edges, smeared_edges = np.linspace(-7, 7, 81), np.linspace(-7, 7, 41)
    nodes, weights = np.polynomial.legendre.leggauss(16)
    half_width = (true_edges[1] - true_edges[0]) / 2
    t = true_edges[:-1, None] + half_width * (1 + nodes)
    peaks = 0.3 * np.exp(-((t + 2) ** 2) / 2) + 0.7 * np.exp(-((t - 2) ** 2) / 2)
    events = 10_000 * peaks / np.sqrt(2 * np.pi) * half_width * weights
    x = events.sum(axis=1)

    landing = np.diff(ndtr((smeared_edges[:, None, None] - t) / 0.35), axis=0)
    K = np.sum(landing * events, axis=-1) / x
    problem = Problem(K, noise=Gaussian(sigma=np.sqrt(K @ x)), constraints="nonnegative")
    H = np.repeat(np.eye(10), 8, axis=1)
    # The pilot's peaks are misplaced as in Stanley, Patil and Kuusela (2022).
    guess = 0.3 * ndtr((true_edges + 1.8) / 0.8) + 0.7 * ndtr((true_edges - 1.8) / 1.2)
    return Example(problem, x, H[6], H, 10_000 * np.diff(guess))


EXAMPLES: dict[str, Callable[[], Example]] = {
    "two-d": two_d,
    "three-d": three_d,
    "unfolding": unfolding,
}


def load(name: str) -> Example:
    """An example by the name that the command line gives it."""
    return EXAMPLES[as_choice("name", name, EXAMPLES)]()
