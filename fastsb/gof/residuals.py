"""The check of a forward model against its data.

Whatever part of the data lies outside the range of K is noise alone under a true model, whatever
x is. Its size gives the overall test, and its smooth components the smooth one.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc

from ..kernels.jit import Floats
from ..model.base import range_basis
from ..model.gaussian import GaussianModel
from ..model.poisson import PoissonModel, Toys
from ..parallel import Pool, run, spans
from ..problem import Problem, model_of
from ..reporting import Report, Table
from ..streams import Seed, Streams
from ..validation import as_count, as_probability, check_size, read_only
from .calibration import (
    DRAWS,
    Reference,
    format_pvalue,
    penalty_of,
    selected_deviance,
    sequential_pvalue,
)
from .scores import as_order, legendre_scores

_ORDER = 12
_TOYS_PER_TASK = 16
# A direction with less than this share of its length outside K's range is inside it.
_OUTSIDE = 1e-7


class Test(NamedTuple):
    statistic: float
    dof: int
    pvalue: float
    draws: int = 0


class Window(NamedTuple):
    """The run of bins, ends included, that departs most; z is positive for an excess of data."""

    first: int
    last: int
    z: float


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


@dataclass(frozen=True)
class _Geometry:
    """Whitened residuals, K's range, and how a pull in each of the first bins is whitened."""

    residuals: Floats
    basis: Floats | None  # None if the range is everything
    bins: int
    whitener: Floats | None = None  # (n, n), for correlated noise

    @property
    def spare(self) -> int:
        return 0 if self.basis is None else len(self.basis) - self.basis.shape[1]

    def outside(self, vectors: Floats) -> Floats:
        return (
            0 * vectors if self.basis is None else vectors - self.basis @ (self.basis.T @ vectors)
        )

    def smooth_directions(self, order: int, usable: Any = True) -> Floats:
        """Orthonormal polynomials over the bins, less what some x or an earlier one can mimic."""
        directions = np.zeros((len(self.residuals), 0))
        scores = legendre_scores((np.arange(self.bins) + 0.5) / self.bins, order)
        scores = scores * np.reshape(usable, (-1, 1))
        scores = scores if self.whitener is None else self.whitener @ scores
        for score in np.pad(scores, ((0, len(self.residuals) - self.bins), (0, 0))).T:
            column = score
            for _ in range(2):
                column = self.outside(column) - directions @ (column @ directions)
            if np.linalg.norm(column) > _OUTSIDE * np.linalg.norm(score):
                directions = np.column_stack([directions, column / np.linalg.norm(column)])
        return directions

    def as_pulls(self, white: Floats) -> Any:
        return (
            white[: self.bins] if self.whitener is None else np.linalg.solve(self.whitener, white)
        )

    def worst_window(self, projected: bool) -> Window | None:
        """The box-shaped bump that would improve the fit most, with x refitted if `projected`."""
        residuals = self.outside(self.residuals) if projected else self.residuals
        columns = np.column_stack(
            [residuals, self.basis] if projected and self.basis is not None else [residuals]
        )
        columns = columns[: self.bins] if self.whitener is None else self.whitener.T @ columns
        totals = np.pad(np.cumsum(columns, axis=0), ((1, 0), (0, 0)))
        if self.whitener is not None:
            gram = np.pad((self.whitener.T @ self.whitener).cumsum(0).cumsum(1), (1, 0))
        best = Window(0, 0, 0.0)
        for width in np.unique(np.geomspace(1, max(self.bins // 3, 1), 16).round().astype(int)):
            start = np.arange(self.bins - width + 1)
            stop, norms = start + width, np.full(len(start), float(width))
            if self.whitener is not None:
                norms = gram[stop, stop] - 2 * gram[start, stop] + gram[start, start]
            sums = totals[stop] - totals[start]
            variance = norms - np.sum(sums[:, 1:] ** 2, axis=1)
            z = sums[:, 0] / np.sqrt(np.where(variance > _OUTSIDE * norms, variance, np.inf))
            if abs(z[i := int(np.argmax(np.abs(z)))]) > max(abs(best.z), 1e-3):
                best = Window(i, i + int(width) - 1, float(z[i]))
        return best if best.z else None


class _Findings(NamedTuple):
    geometry: _Geometry
    tests: dict[str, Test]
    directions: Floats
    reference: Reference


def _gaussian(
    model: GaussianModel, problem: Problem, y: Floats, order: int, penalty: float, pool: Pool
) -> _Findings:
    observation, noise = model.observe(y, pool), model.noise
    residuals = noise.whiten(y - problem.background - problem.K @ model.to_x(observation.fit.x))
    whitener = None if noise.cov is None else noise.whiten(np.diag(np.sqrt(np.diag(noise.cov)))).T
    geometry, tests = _Geometry(residuals, model.basis, len(y), whitener), {}
    directions = geometry.smooth_directions(order)
    reference = Reference(directions.shape[1])
    if geometry.spare:
        outside = observation.outside
        tests["overall"] = Test(outside, geometry.spare, float(chdtrc(geometry.spare, outside)))
    if 0 < reference.dof < geometry.spare:
        deviance = float(selected_deviance(residuals @ directions, penalty))
        tests["smooth"] = Test(deviance, reference.dof, reference.pvalue(deviance))
    region = model.feasible.region
    if model.rank and np.isfinite([region.all_lower, region.all_upper]).any():
        # The truth's own chi-square is no smaller than the best fit's, so this is conservative.
        inside = observation.fit.chi2
        tests["constraints"] = Test(inside, model.rank, float(chdtrc(model.rank, inside)))
    return _Findings(geometry, tests, directions, reference)


def _poisson(
    model: PoissonModel,
    y: Floats,
    order: int,
    penalty: float,
    draws: int,
    streams: Streams,
    pool: Pool,
) -> _Findings:
    observation, solver, n = model.observe(y, pool), model.count_solver(pool), model.bins
    fit = observation.fit
    toys = Toys(model, fit.state.mean)
    variance = np.where(np.arange(n) < model.counted, (toys.means + model.blur)[:n], 1.0)
    # A bin that is fitted as empty holds no count, and says nothing more.
    weights = 1 / np.sqrt(np.where(variance > 1e-9, variance, np.inf))

    def whitened(data: Floats) -> Floats:
        return (data[..., 0, :] - data[..., 1, :] + model.background - toys.means)[
            ..., :n
        ] * weights

    basis = range_basis(model.K * weights[:, None])[0]
    geometry = _Geometry(whitened(observation.data), basis, model.counted)
    spare = max(geometry.spare - int(np.sum(weights == 0)), 0)
    directions = geometry.smooth_directions(order, weights[: model.counted] > 0)

    def refitted(span: slice) -> Floats:
        data = toys.draw(span.stop - span.start, streams[0][span.start].generator())
        return np.array([solver.fit(one, fit.x).deviance for one in data])

    def smooth(span: slice) -> Floats:
        data = toys.draw(span.stop - span.start, streams[1][span.start].generator())
        return selected_deviance(whitened(data) @ directions, penalty)

    overall = sequential_pvalue(observation.s2 - model.tie, refitted, draws, _TOYS_PER_TASK, pool)
    tests, reference = {"overall": Test(observation.s2, spare, *overall)}, Reference(0)
    if 0 < directions.shape[1] < spare:
        simulated = np.concatenate(pool.map(smooth, spans(draws, 4 * _TOYS_PER_TASK)))
        reference = Reference(directions.shape[1], simulated)
        deviance = float(selected_deviance(geometry.residuals @ directions, penalty))
        tests["smooth"] = Test(deviance, reference.dof, reference.pvalue(deviance), draws)
    return _Findings(geometry, tests, directions, reference)


def check(
    problem: Problem,
    y: ArrayLike,
    *,
    max_order: int = _ORDER,
    level: float = 0.95,
    draws: int = DRAWS,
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
        The most toys for counts, which are calibrated by simulation at the best fit.
    """
    model, y, order = model_of(problem), problem._data(y), as_order("max_order", max_order)
    level, draws, streams = (
        as_probability("level", level),
        as_count("draws", draws),
        Streams.of(rng),
    )
    check_size("the table of scores", (len(y), order + 1))
    penalty = penalty_of("aic", len(y))

    def job(pool: Pool) -> Check:
        if isinstance(model, PoissonModel):
            geometry, tests, directions, reference = _poisson(
                model, y, order, penalty, draws, streams, pool
            )
        else:
            assert isinstance(model, GaussianModel)
            geometry, tests, directions, reference = _gaussian(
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
