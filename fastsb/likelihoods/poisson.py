"""Poisson noise: the deviance, and toys that are counts.

Gaussian rows may follow the counts. Their statistics add, and toys redraw both.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..common import Floats, Pool, as_floats, read_only
from ..common.validation import check_elements
from ..constraints.feasible import feasible_set
from ..solvers import DONE, CountFit, CountSolver, Fit, Move
from ..solvers.linear_programs import lift_rows
from .base import FitResiduals, Likelihood, NullDistribution, Observation, Statement, ToyTerms
from .garwood import GarwoodSet
from .gaussian import Gaussian
from .noise import Noise
from .rows import MAX_COUNT, Rows, RowToys


@dataclass(frozen=True, eq=False, init=False)
class Poisson(Noise):
    """Independent counts, with means `K x + background`.

    The data must be whole numbers. No x may make a mean negative, which is added to the
    constraints. The two options state nuisance parameters by hand, in the form that `Problem`
    gives its `nuisances`, and cannot be combined with those.

    Parameters
    ----------
    auxiliary : Gaussian
        The noise of the last rows of K and y, which are then Gaussian measurements, as of nuisance
        parameters. Its `sigma` or `cov` has one entry for each such row.
    response_sigma : array_like, shape (n,)
        For each count, the standard deviation of an independent error in its mean, such as a
        simulated response has. It is the same as a `Nuisance` with `per_bin`.

    Raises
    ------
    ValueError
        For bad input. The message names the argument.

    Examples
    --------
    Ten events over a background of three:

    >>> import fastsb
    >>> noise = fastsb.Poisson()
    >>> problem = fastsb.Problem([[1]], noise=noise, constraints="nonnegative", background=3)
    >>> signal = fastsb.interval(problem, y=[10], h=[1], level=0.9, method="ssb")
    >>> print(f"{signal.low:.1f} to {signal.high:.1f}")
    2.4 to 14.0
    """

    name = "poisson"

    auxiliary: Gaussian | None
    response_sigma: Floats | None

    def __init__(
        self, *, auxiliary: Gaussian | None = None, response_sigma: ArrayLike | None = None
    ) -> None:
        if auxiliary is not None and not (isinstance(auxiliary, Gaussian) and auxiliary._root.ndim):
            raise ValueError(
                "auxiliary must be a Gaussian with an entry for each of its rows, such as "
                f"Gaussian(sigma=[0.1]), not {auxiliary!r}"
            )
        if response_sigma is not None:
            response_sigma = sigma = read_only(as_floats("response_sigma", response_sigma, 1))
            wrong = (sigma < 0) | (sigma > MAX_COUNT)
            check_elements("response_sigma", sigma, wrong, f"must lie from 0 to {MAX_COUNT:g}")
        vars(self).update(auxiliary=auxiliary, response_sigma=response_sigma)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Poisson, **vars(self)), ()

    def model(self, statement: Statement) -> "PoissonLikelihood":
        return PoissonLikelihood(statement, self)

    def with_nuisances(self, variance: Floats, effects: Floats, sigma: Floats) -> "Poisson":
        if self.auxiliary or self.response_sigma is not None:
            raise ValueError(
                "nuisances cannot be combined with auxiliary or response_sigma: state those as "
                "nuisances too, the second with per_bin=True"
            )
        auxiliary = Gaussian(sigma=sigma) if sigma.size else None
        spread = np.sqrt(variance) if variance.any() else None
        return Poisson(auxiliary=auxiliary, response_sigma=spread)

    def describe(self) -> Any:
        return self.name, self.auxiliary and self.auxiliary.describe(), self.response_sigma

    def counted(self, rows: int) -> int:
        """How many of K's rows are counts."""
        counted = rows - (len(self.auxiliary._root) if self.auxiliary else 0)
        if counted < 1:
            raise ValueError(f"auxiliary has {rows - counted} rows, but K has only {rows} in all")
        if self.response_sigma is not None and len(self.response_sigma) != counted:
            raise ValueError(
                f"response_sigma has {len(self.response_sigma)} entries, but K has {counted} rows "
                "of counts"
            )
        return counted

    @property
    def is_independent(self) -> bool:
        return self.auxiliary is None or self.auxiliary.is_independent

    def mean_variance(self, rows: int) -> Floats:
        counted, sigma = self.counted(rows), self.response_sigma
        return np.zeros(counted) if sigma is None else sigma**2

    def floors(self, statement: Statement) -> tuple[Floats, Floats]:
        bins = self.counted(len(statement.K))
        return statement.K[:bins], -statement.background[:bins]

    def whiten(self, rows: Floats) -> Floats:
        if self.auxiliary is None:
            return rows
        counts, others = np.split(rows, [self.counted(rows.shape[-1])], axis=-1)
        return np.concatenate([counts, self.auxiliary.whiten(others)], axis=-1)

    def unwhiten(self, white: Floats) -> Floats:
        counts, others = np.split(white, [self.counted(len(white))])
        return np.append(counts, self.auxiliary.unwhiten(others) if self.auxiliary else others)


class PoissonLikelihood(Likelihood):
    """The counts come first, and then the Gaussian rows, whitened."""

    statistic = "deviance"
    tie = 1e-6
    is_discrete = True
    least_squares_per_fit = 4

    def __init__(self, statement: Statement, noise: Poisson) -> None:
        K, background, bins = statement.K, statement.background, noise.counted(len(statement.K))
        white = noise.whiten(K.T).T
        feasible = feasible_set(statement.constraints, white, noise.floors(statement))
        super().__init__(statement._replace(bins=bins), feasible, feasible.coordinates.rows(white))
        self.noise, self.background = noise, noise.whiten(background)
        self.mean_variance = noise.mean_variance(self.rows)
        self.law = Rows(self.background, self.mean_variance)
        self.normals_per_toy = self.law.normals_per_toy
        X, start = feasible.region, feasible.start
        self._interior, self._reachable = lift_rows(self.K[:bins], background[:bins], X, start)

    def count_solver(self, pool: Pool) -> CountSolver:
        return CountSolver(self.solver(pool), self.mean_variance, self._interior)

    def check_data(self, y: Floats) -> None:
        self.law.check_counts(y)
        counts = y[..., : self.bins]
        stray = (counts > 0) & ~self._reachable & (self.mean_variance == 0)
        cause = "the response, the background and the constraints let no event into that bin"
        check_elements("y", counts, stray, cause)

    def observe(self, y: Floats, pool: Pool) -> "PoissonObservation":
        return PoissonObservation(self, self._data_sets(y), pool)

    def experiment(self, expected: Floats, rng: np.random.Generator, pool: Pool) -> Observation:
        toys = RowToys(self.law, self.noise.whiten(expected))
        (data,) = toys.draw(rng.standard_normal((1, self.normals_per_toy)))
        return PoissonObservation(self, data, pool)

    def noiseless(self, x: Floats, pool: Pool) -> "PoissonObservation":
        toys = self._toys(self.feasible.locate(x))
        return PoissonObservation(self, np.array([toys.means, self.background]), pool)

    def llr(self, y: Floats, h: Floats, targets: Floats, pool: Pool) -> Floats:
        data, solver = self._data_sets(y), self.count_solver(pool)
        # A fit to the mean has a positive mean wherever any of the data sets has a count.
        centre = solver.fit(data.mean(axis=0))
        shared = None if targets.ndim == h.ndim == 1 else centre.hold(h, targets)
        targets = np.broadcast_to(targets, (len(data), *h.shape[:-1]))

        def task(span: slice) -> Floats:
            if shared and shared.status == DONE:
                return solver.pinned_llr(data[span], shared.fit.x, h).llr
            pairs = zip(data[span], targets[span], strict=True)
            return np.array([solver.fit(one, centre.x).hold(h, mu).increase for one, mu in pairs])

        return pool.map_spans(task, len(data), self.fits_per_task)

    def largest_quantile(self, tail: float) -> float:
        return self.law.largest_deviance(tail)  # the llr is at most the truth's own deviance

    def null(self, z: Floats, h: Floats, pool: Pool) -> NullDistribution:
        solver, toys = self.count_solver(pool), self._toys(z)
        return lambda normals: solver.pinned_llr(toys.draw(normals), z, h)

    def counted_means(self, z: Floats) -> Floats:
        return (self.image(z) + self.background)[: self.bins].clip(min=0)

    def toy_terms(self, z: Floats) -> ToyTerms:
        toys, bins = self._toys(z), self.bins

        def terms(normals: Floats) -> tuple[Floats, Floats]:
            measured, known = toys.draw(normals).swapaxes(0, 1)
            offsets = toys.means - self.background + known
            offsets[:, bins:] -= measured[:, bins:]
            return offsets, measured[:, :bins].copy()

        return terms

    def slope_in_normals(self, z: Floats, shifts: Floats) -> Floats:
        return self.law.slope_in_normals(self.counted_means(z), shifts)

    def _toys(self, z: Floats) -> RowToys:
        return RowToys(self.law, self.image(z) + self.background)

    def _data_sets(self, y: Floats) -> Floats:
        return self.law.data_sets(self.noise.whiten(y))


@dataclass
class PoissonObservation(Observation):
    model: PoissonLikelihood
    data: Floats
    pool: Pool

    def _best_fit(self) -> CountFit:
        return self.model.count_solver(self.pool).fit(self.data)

    @property
    def s2(self) -> float:
        return max(self.fit.deviance, 0.0)

    def as_given(self) -> tuple[Floats, Floats]:
        return self.model.noise.unwhiten(self.data[0]), self.data[1] - self.model.background

    def endpoints(self, H: Floats, critical: float) -> Floats:
        tasks = [(h, sign, critical + self.model.tie) for sign in (-1.0, 1.0) for h in H]
        values = self.pool.map(lambda task: self.endpoint(*task).value, tasks)
        return np.reshape(values, (2, -1))

    def endpoint(
        self, h: Floats, sign: float, critical: float, slack: float = 0.0
    ) -> Move[CountFit]:
        return self.fit.endpoint(h, sign, max(critical, self.model.tie), slack)

    def llr(self, h: Floats, targets: Floats) -> Floats:
        def task(span: slice) -> Floats:
            return np.array([self.fit.move(h, mu).increase for mu in targets[span]])

        return self.pool.map_spans(task, len(targets), 1)

    def scores(self, fit: CountFit) -> Floats:
        return fit.scores

    def least_squares(self) -> Fit:
        return self.fit.quadratic()[0]

    def simultaneous(self, tail: float) -> tuple[GarwoodSet | None, float]:
        region = GarwoodSet.around(self, tail)
        return None if region.point() is None else region, math.nan

    def berger_boos(self, eta: float) -> GarwoodSet:
        region = GarwoodSet.around(self, eta)
        # The box alone would pass a model that is three standard deviations off in every bin.
        if self.s2 <= self.model.law.poor_deviance(eta) and region.point() is not None:
            return region
        return replace(region.widened(eta), poor_fit=True)

    def residuals(self) -> FitResiduals:
        model, fit = self.model, self.fit
        return model.law.residuals(self.data, fit.means, model.K, fit.solver.deviances)
