"""The check of a forward model against its data."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from ..common.arrays import Floats, read_only
from ..common.parallel import Pool, run
from ..common.reporting import Report, Table
from ..common.streams import Seed, Streams
from ..common.validation import MAX_ENTRIES, as_count, as_probability, check_size
from ..likelihoods.gaussian import GaussianModel
from ..likelihoods.poisson import PoissonModel
from ..problem import Problem, model_of
from .calibration import DRAWS, format_pvalue, penalty_of
from .findings import Test, gaussian_findings, poisson_findings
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
    pvalue, rejected
        The least p-value of the `tests` times their number, and whether it is below `1 - level`.
    tests
        Those of "overall", "smooth" and "constraints" that the problem allows.
    pulls
        (n,) The residuals of the best fit, in standard deviations of each bin.
    smoothed, band
        (n,) The selected smooth part of the residuals, and the limit on its size in a true model.
    window
        Where the misfit is largest, or None if there is none. Its z ignores the search.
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
        pvalue += f", seed {self.seed}" * bool(best.draws)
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
) -> Check:
    """Test the forward model of a problem on its data, and find the bins where it fails.

    No test can see an error that another feasible x mimics, so passing proves little.

    Parameters
    ----------
    max_order
        The highest polynomial over the bins in the smooth test, whose terms AIC selects.
    level
        A true model is rejected with probability at most `1 - level`.
    draws
        The number of toys for counts: by default 1999, fewer for many bins, and more if the level
        needs them.
    """
    model, y, order = model_of(problem), problem._data(y), as_order("max_order", max_order)
    level = as_probability("level", level)
    least = math.ceil(round(_MOST_TESTS / (1 - level), 6)) - 1
    usual = max(min(DRAWS, _COUNTS // len(y)), 4 * least)
    draws = usual if draws is None else as_count("draws", draws, least)
    streams = Streams.of(rng)
    order = max(min(order, MAX_ENTRIES // len(y) - 1), 0)  # so that the scores fit in memory
    penalty = penalty_of("aic", len(y))

    def job(pool: Pool) -> Check:
        if isinstance(model, PoissonModel):
            check_size("the table of toys", (draws, _MOST_TESTS))
            geometry, tests, directions, reference = poisson_findings(
                model, y, order, penalty, draws, streams, pool
            )
        else:
            assert isinstance(model, GaussianModel)
            geometry, tests, directions, reference = gaussian_findings(
                model, problem, y, order, penalty, pool
            )
        terms = geometry.residuals @ directions
        kept = (terms**2 > penalty) & ("smooth" in tests)
        shapes = geometry.as_pulls(directions[:, kept])
        pvalue = min([1.0, *(len(tests) * test.pvalue for test in tests.values())])
        # The misfit lies outside K's range, or else is one that only the constraints cause.
        outside = (
            np.sum(geometry.outside(geometry.residuals) ** 2) > np.sum(geometry.residuals**2) / 2
        )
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

    return run(job, workers)
