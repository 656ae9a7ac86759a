"""The joint confidence region of several quantities."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..common import Floats, Pool, Report, Seed, Table, as_count, as_probability, run
from ..likelihoods import Observation
from ..methods import Method, Question
from ..methods.base import fits_poorly
from ..problem import Asked, Problem
from .hypotheses import Tester
from .outline import outline_of
from .results import stated

_MOST_POINTS = 1000


@dataclass(frozen=True, eq=False, repr=False)
class JointRegion(Report):
    """The values of k functionals that their joint test accepts.

    It holds all k true values at once, as often as the level says. Each question to it runs a test.

    Attributes
    ----------
    level : float
        As asked for.
    method : str
        The method's name.
    s2 : float
        The chi-square of the best fit, or for counts its deviance.
    poor_fit : bool
        Whether the data reject the model.
    seed : int
        The `rng` that gives the same answers again.
    assumptions : tuple of str
        What the constraints assume of the spectrum's shape, in words.
    doubts : tuple of str
        For a nonlinear model or quantity, in words: where the starts of the fits disagree.

    Examples
    --------
    >>> import fastsb, numpy as np
    >>> problem = fastsb.Problem(np.eye(2), noise=fastsb.Gaussian(sigma=1), constraints=None)
    >>> circle = fastsb.region(problem, [10, 20], np.eye(2), level=0.68)
    >>> np.hypot(*(circle.outline(4) - [10, 20]).T).round(2)
    array([1.51, 1.51, 1.51, 1.51])
    """

    level: float
    method: str
    s2: float
    poor_fit: bool
    seed: int
    assumptions: tuple[str, ...]
    doubts: tuple[str, ...]
    _tester: Tester = field(repr=False)
    _workers: int | None = field(repr=False)
    _progress: bool | None = field(repr=False)
    _outlines: dict[int, Floats] = field(repr=False, default_factory=dict)

    def contains(self, values: ArrayLike) -> Any:
        """Whether the region holds a point.

        Parameters
        ----------
        values : array_like, shape (k,) or (N, k)
            A value for each functional, or N such points.

        Returns
        -------
        bool or ndarray, shape (N,)
            The verdict on each. Within Monte Carlo error of the edge it can go either way.
        """
        tester, points = self._tester, self._tester.quantities.as_values("values", values, 1, 2)

        def accepts(observation: Observation, point: Floats) -> bool:
            if (here := tester.quantities.slice_at(observation, point)).llr == math.inf:
                return False
            return bool(tester.method.accepts(observation, here, self.level, tester.streams))

        def job(pool: Pool) -> list[bool]:
            observation, rows = tester.observe(pool), np.atleast_2d(points)
            pool.begin("testing", len(rows))
            return tester.for_each(observation, accepts, rows)

        verdicts = run(job, self._workers, self._progress)
        return np.array(verdicts, bool) if points.ndim == 2 else verdicts[0]

    def outline(self, points: int = 32) -> Floats:
        """The edge of the region of two functionals.

        Parameters
        ----------
        points : int
            The number of points. Each costs about half as much as an interval.

        Returns
        -------
        ndarray, shape (points, 2)
            The outermost accepted point along each of so many rays from the middle, anticlockwise.
            A region that is unbounded, has no area, or has parts that such rays cannot reach,
            raises a `ValueError`.
        """
        tester, points = self._tester, as_count("points", points, 3)
        if (k := len(tester.quantities)) != 2:
            raise ValueError(f"an outline is for two functionals, but the region has {k}")
        if points > _MOST_POINTS:
            raise ValueError(f"an outline has at most {_MOST_POINTS:,} points, not {points:,}")

        def job(pool: Pool) -> Floats:
            return outline_of(tester, tester.observe(pool), self.level, points)

        if points not in self._outlines:
            self._outlines[points] = run(job, self._workers, self._progress)
        return self._outlines[points].copy()

    def _parts(self) -> list[str | Table]:
        title = f"{self.method} region of {len(self._tester.quantities)} functionals"
        caption = (
            f"{title} at level {self.level:.10g}, s2 = {round(self.s2, 9):.4g}, seed {self.seed}"
        )
        doubt = ["The data reject the model."] if self.poor_fit else []
        return [caption, *stated(self.assumptions), *self.doubts, *doubt]


def region(
    problem: Problem,
    y: ArrayLike,
    H: Asked,
    *,
    level: float = 0.95,
    method: str | Method = "adaosb",
    rng: Seed = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> JointRegion:
    """The joint confidence region of several functionals.

    Parameters
    ----------
    problem : Problem
        The response, the noise and the constraints.
    y : array_like, shape (n,)
        The data.
    H : array_like, shape (k, p), or Ratio, or Functional
        The functionals.
    level : float
        The share of experiments in which the region must hold all k true values, whatever x is.
    method : str or method object
        "adaosb", "osb", "ssb" or an `AdaOSB`.
    rng : int, Generator or SeedSequence
        The source of the random numbers. With None a seed is drawn, and the result records it.
    workers : int
        The number of threads. None stands for all cores. The answers do not depend on it.
    progress : bool
        Whether to show a progress bar. None shows one on a terminal, once the work takes a second.

    Returns
    -------
    JointRegion
        It has `contains`, and for two functionals `outline`. `fastsb.plot.region` draws that.

    Raises
    ------
    ValueError
        For bad input. The message names the argument.
    SolverError
        If a solve does not converge.

    Warns
    -----
    PoorFitWarning
        If the data reject the model.

    Examples
    --------
    Two channels that are smeared into each other. Their sum is known better than either:

    >>> import fastsb, numpy as np
    >>> K = [[0.7, 0.3], [0.3, 0.7]]
    >>> problem = fastsb.Problem(K, noise=fastsb.Poisson(), constraints="nonnegative")
    >>> both = fastsb.region(problem, [100, 100], np.eye(2), level=0.68, rng=0)
    >>> both.contains([[120, 80], [120, 120]])
    array([ True, False])
    """
    tester, level = Tester.of(problem, y, H, method, rng), as_probability("level", level)
    tester.method.check(tester.model, Question(tester.quantities, level))

    def job(pool: Pool) -> JointRegion:
        observation = tester.observe(pool)
        fit = observation.s2, bool(fits_poorly(observation, level))
        shown = level, tester.method.name, *fit, tester.streams.seed, tester.assumptions
        return JointRegion(*shown, tuple(observation.doubts()), tester, workers, progress)

    tester.warn_of(found := run(job, workers, progress))
    return found
