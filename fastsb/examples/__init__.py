"""Problems with a known truth.

The three linear ones are from Stanley, Batlle, Patil, Kuusela and Owhadi (2024).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from ..common import Floats, Seed, Streams, as_choice
from ..functions import Forward
from ..likelihoods import Gaussian
from ..problem import Problem, model_of
from . import absorption

__all__ = ["EXAMPLES", "Example", "load", "retrieval", "three_d", "two_d", "unfolding"]


@dataclass(frozen=True, eq=False)
class Example:
    """A problem with a known truth.

    Attributes
    ----------
    problem : Problem
        The response, the noise and the constraints.
    x : ndarray, shape (p,)
        The truth.
    h : ndarray, shape (p,)
        The functional to study.
    H : ndarray, shape (k, p)
        Related functionals, which include h.
    pilot : ndarray, shape (p,)
        A guess at x for `PO` and `Affine`. It is wrong on purpose.

    Examples
    --------
    >>> import fastsb
    >>> example = fastsb.examples.three_d()
    >>> example.truth, example.simulate(rng=0).shape
    (-1.0, (3,))
    """

    problem: Problem
    x: Floats
    h: Floats
    H: Floats
    pilot: Floats

    @property
    def truth(self) -> float:
        """The true value of h'x."""
        return float(self.h @ self.x)

    def simulate(self, rng: Seed = None) -> Floats:
        """Simulate an experiment at the truth.

        Parameters
        ----------
        rng : int, Generator or SeedSequence
            The source of the random numbers.

        Returns
        -------
        ndarray, shape (n,)
            The data.
        """
        sigma = cast(Gaussian, self.problem.noise).sigma
        means = model_of(self.problem).expected(self.x)
        return Streams.of(rng).generator().normal(means, cast(Floats, sigma))

    def linearised(self, x: ArrayLike | None = None) -> Problem:
        """The linear problem that agrees with this one to first order at one point.

        Parameters
        ----------
        x : array_like, shape (p,)
            The point. None stands for the pilot.

        Returns
        -------
        Problem
            Its intervals cover only if the truth lies near enough to that point.
        """
        problem, model = self.problem, model_of(self.problem)
        if (forward := model.statement.forward) is None:
            return problem
        K = forward.slopes_at(x := model.truth("x", self.pilot if x is None else x))
        stated: dict[str, Any] = {"noise": problem.noise, "constraints": problem.constraints}
        return Problem(K, background=model.expected(x) - K @ x, **stated)


def _identity(x: list[float], h: list[float]) -> Example:
    problem = Problem(np.eye(len(x)), noise=Gaussian(sigma=1.0), constraints="nonnegative")
    return Example(problem, np.array(x), np.array(h), np.array([h]), np.ones(len(x)))


def two_d() -> Example:
    """The difference of two non-negative means, where `osb` covers more than it needs to.

    Returns
    -------
    Example
        The problem with its truth.

    Examples
    --------
    >>> import fastsb
    >>> fastsb.examples.two_d().h
    array([ 1., -1.])
    """
    return _identity([0.5, 0.5], [1.0, -1.0])


def three_d() -> Example:
    """Three non-negative means, where `osb` covers 0.64 at level 0.68.

    Returns
    -------
    Example
        The problem with its truth.

    Examples
    --------
    >>> import fastsb
    >>> fastsb.examples.three_d().x
    array([0., 0., 1.])
    """
    return _identity([0.0, 0.0, 1.0], [1.0, 1.0, -1.0])


def unfolding() -> Example:
    """Two Gaussian peaks in 80 true bins, smeared into 40. H sums them into ten wide bins.

    Returns
    -------
    Example
        The problem with its truth.

    Examples
    --------
    >>> import fastsb
    >>> fastsb.examples.unfolding().problem
    <Problem: 40 x 80, Gaussian noise, constraints='nonnegative'>
    """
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


def retrieval() -> Example:
    """The column of a gas, from 3,000 channels of sunlight that has crossed the air twice.

    The model is nonlinear, and of our own making. The 40 bounded unknowns are the gas in 30 layers,
    water vapour in 6, the ground's brightness with its slope and its bend, and stray light. h gives
    the mean of the gas over the layers, in parts per million, and H also that of each third of
    them. The pilot is the prior, at which the fits start.

    Returns
    -------
    Example
        The problem with its truth.

    Examples
    --------
    >>> import fastsb
    >>> fastsb.examples.retrieval().problem.K
    <Forward: radiance of 40 unknowns>
    """
    from scipy.optimize import Bounds

    band, prior, x = absorption.Band.made_up(), absorption.PRIOR.copy(), absorption.TRUTH.copy()
    problem = Problem(
        Forward(band.radiance, band.jacobian, start=prior),
        noise=Gaussian(sigma=absorption.NOISE),
        constraints=Bounds(absorption.LOWER, absorption.UPPER),
    )
    layers = absorption.GAS_LAYERS
    shares = np.vstack([np.ones(layers), np.repeat(np.eye(3), layers // 3, axis=1)])
    H = np.pad(shares / shares.sum(axis=1, keepdims=True), ((0, 0), (0, len(x) - layers)))
    return Example(problem, x, H[0], H, prior)


EXAMPLES: dict[str, Callable[[], Example]] = {
    "two-d": two_d,
    "three-d": three_d,
    "unfolding": unfolding,
    "retrieval": retrieval,
}
"""The function that makes each example, by the name that the command line gives it."""


def load(name: str) -> Example:
    """An example by the name that the command line gives it.

    Parameters
    ----------
    name : {"two-d", "three-d", "unfolding", "retrieval"}
        Which example.

    Returns
    -------
    Example
        The problem with its truth.

    Raises
    ------
    ValueError
        For any other name.

    Examples
    --------
    >>> import fastsb
    >>> fastsb.examples.load("three-d").truth
    -1.0
    """
    return EXAMPLES[as_choice("name", name, EXAMPLES)]()
