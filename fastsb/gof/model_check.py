"""The check of a forward model against its data."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from ..common import Floats, Pool, Report, Seed, Streams, Table, read_only, run
from ..common.monte_carlo import least_draws
from ..common.validation import MAX_ENTRIES, as_count, as_probability
from ..problem import Problem, likelihood_of
from .calibration import DRAWS, format_pvalue, penalty_of
from .findings import Test, findings
from .residuals import Window
from .scores import as_order

_ORDER = 12
_MOST_TESTS = 3
_COUNTS = 10_000_000  # to simulate


@dataclass(frozen=True, eq=False, repr=False)
class Check(Report):
    """Whether the data reject the forward model, and where.

    Attributes
    ----------
    pvalue : float
        The least p-value of the `tests`, times their number.
    rejected : bool
        Whether that is at most `1 - level`.
    level : float
        As asked for.
    tests : dict
        Those of "overall", "smooth" and "constraints" that the problem allows. Each has its
        `statistic`, `dof`, `pvalue` and `draws`.
    window : tuple or None
        Where the misfit is largest, if there is one: the bins from `first` to `last`, and its
        size `z` in standard deviations, which ignores the search and is positive for an excess.
    seed : int
        The `rng` that gives the same toys again.
    pulls : ndarray, shape (n,)
        The residuals of the best fit, in standard deviations of each bin. With correlated noise,
        which a nuisance parameter may add, they can all lie to one side of a good fit.
    smoothed, band : ndarray, shape (n,)
        The selected smooth part of the residuals, and the limit on its size in a true model.

    Examples
    --------
    A straight line does not describe data with a bump:

    >>> import fastsb, numpy as np
    >>> t = np.arange(40)
    >>> problem = fastsb.Problem(np.c_[t**0, t], noise=fastsb.Gaussian(sigma=1), constraints=None)
    >>> found = fastsb.gof.check(problem, y=10 + t + 5 * (abs(t - 20) <= 1))
    >>> found.rejected, found.window.first, found.window.last
    (True, 19, 21)
    """

    pvalue: float
    rejected: bool
    level: float
    tests: dict[str, Test]
    window: Window | None
    seed: int
    pulls: Floats = field(repr=False)
    smoothed: Floats = field(repr=False)
    band: Floats = field(repr=False)

    @property
    def verdict(self) -> str:
        """The outcome in one line."""
        if not self.tests:
            return "Model check: none is possible, since some x fits any data."
        best = min(self.tests.values(), key=lambda test: test.pvalue)
        bound = best.draws and best.pvalue <= 1 / (best.draws + 1)
        pvalue = format_pvalue(self.pvalue).replace("=", "<=" if bound else "=")
        if best.draws:
            pvalue += f", seed {self.seed}"
        if not self.rejected or self.window is None:
            return f"Model check: {'rejected' if self.rejected else 'not rejected'} ({pvalue})."
        first, last, z = self.window
        bins = f"bin {first}" if first == last else f"bins {first} to {last}"
        return (
            f"Model check: rejected ({pvalue}). The data lie {'above' if z > 0 else 'below'} the "
            f"fit in {bins}, counting from 0."
        )

    def _parts(self) -> list[str | Table]:
        body = [
            [name, f"{test.statistic:.5g}", str(test.dof), format_pvalue(test.pvalue, test.draws)]
            for name, test in self.tests.items()
        ]
        table = Table(body, ["test", "statistic", "dof", "p-value"])
        return [self.verdict, table] if body else [self.verdict]


def check(
    problem: Problem,
    y: ArrayLike,
    *,
    max_order: int = _ORDER,
    level: float = 0.95,
    draws: int | None = None,
    rng: Seed = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> Check:
    """Test the forward model of a problem on its data, and find the bins where it fails.

    No test can see an error that another feasible x mimics, so passing proves little.

    Parameters
    ----------
    problem : Problem
        The response, the noise and the constraints.
    y : array_like, shape (n,)
        The data.
    max_order : int
        The highest polynomial over the bins in the smooth test, whose terms AIC selects.
    level : float
        A true model is rejected with probability at most `1 - level`.
    draws : int
        The number of toys for counts. None stands for 1999, or fewer for many bins, or more if the
        level needs them.
    rng : int, Generator or SeedSequence
        The source of the random numbers. With None, a seed is drawn.
    workers : int
        The number of threads. None stands for all cores. The answer does not depend on it.
    progress : bool
        Whether to show a progress bar. None shows one on a terminal, once the work takes a second.

    Returns
    -------
    Check
        The verdict, the tests behind it, and the residuals.

    Raises
    ------
    ValueError
        For bad input. The message names the argument.
    SolverError
        If a solve does not converge.

    Examples
    --------
    A straight line does not describe data with a bump:

    >>> import fastsb, numpy as np
    >>> t = np.arange(40)
    >>> problem = fastsb.Problem(np.c_[t**0, t], noise=fastsb.Gaussian(sigma=1), constraints=None)
    >>> found = fastsb.gof.check(problem, y=10 + t + 5 * (abs(t - 20) <= 1))
    >>> print(found.verdict.split("). ")[1])
    The data lie above the fit in bins 19 to 21, counting from 0.
    """
    model, y, order = likelihood_of(problem), problem._data(y), as_order("max_order", max_order)
    level = as_probability("level", level)
    least = least_draws(1 - (1 - level) / _MOST_TESTS)
    usual = max(min(DRAWS, _COUNTS // len(y)), 4 * least)
    draws = usual if draws is None else as_count("draws", draws, least)
    streams = Streams.of(rng)
    order = max(min(order, MAX_ENTRIES // len(y) - 1), 0)  # so that the scores fit in memory
    penalty = penalty_of("aic", len(y))

    def job(pool: Pool) -> Check:
        pool.expect("checking", model.first_fit_cost)
        found = findings(model.observe(y, pool), order, penalty, draws, streams)
        geometry, tests, directions, reference = found
        terms = geometry.residuals @ directions
        kept = (terms**2 > penalty) & ("smooth" in tests)
        shapes = geometry.as_pulls(directions[:, kept])
        pvalue = min([1.0, *(len(tests) * test.pvalue for test in tests.values())])
        # The misfit lies outside K's range, or else is one that only the constraints cause.
        misfit = geometry.residuals
        outside = np.sum(geometry.outside(misfit) ** 2) > np.sum(misfit**2) / 2
        return Check(
            pvalue=pvalue,
            rejected=pvalue <= 1 - level,
            level=level,
            tests=tests,
            window=geometry.worst_window(projected=bool(outside)),
            seed=streams.seed,
            pulls=read_only(geometry.as_pulls(geometry.residuals)),
            smoothed=read_only(shapes @ terms[kept]),
            band=read_only(
                np.linalg.norm(shapes, axis=1) * (reference.radius(level) if kept.any() else 0)
            ),
        )

    return run(job, workers, progress)
