"""The problem with a nonlinear model, as the methods and the search see it."""

import copy
import math
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np

from ...common import Floats, Pool
from ...common.distributions import chi2_quantile
from ...common.parallel import task_size
from ...constraints.feasible import feasible_set, stated_region
from ...functions import Linear, Map
from ...solvers.nonlinear import NonlinearSolver
from ..base import Likelihood, NullAt, NullDistribution, Statement
from ..noise import Noise
from ..rows import Rows, RowToys
from .batches import batch_llr
from .fits import Fitter
from .observation import NonlinearObservation
from .starts import scattered
from .surface import Counter, Surface
from .toys import route_for_comparisons, thorough_null

# The operations that stand for one evaluation of a user's function, besides its Jacobian's.
_CALL = 40_000
# The llr is taken never to need more degrees of freedom than twice the unknowns, and so many more.
_SPARE_DOF = 20
_AROUND = np.array([1e-3, -1e-3, 0.1, -0.1, 1.0, -1.0, 10.0, -10.0])[:, None]  # of each unknown


class NonlinearLikelihood(Likelihood):
    """Its K is the Jacobian at the start."""

    tie = 1e-6
    is_linear = False

    def __init__(self, statement: Statement, noise: Noise, pool: Pool) -> None:
        forward, starts = statement.forward, statement.starts
        assert forward is not None
        assert starts is not None
        self.noise, self.mean_variance = noise, noise.mean_variance(len(statement.K))
        self.law = Rows(noise.whiten(statement.background), self.mean_variance)
        self.normals_per_toy, self.is_discrete = self.law.normals_per_toy, bool(self.law.counted)
        self.is_additive = not self.is_discrete
        self.statistic = "deviance" if self.is_discrete else "chi-square"

        white = noise.whiten(statement.K.T).T
        sizes = _typical_sizes(starts, white)
        floors = noise.floors(statement) if isinstance(forward, Linear) else None
        seen = np.vstack([white, 1 / sizes])  # so that a column of zeros has a unit too
        feasible = feasible_set(statement.constraints, seen, floors, plain=True)
        scale, bins = np.asarray(feasible.coordinates.scale), self.law.counted or statement.bins
        super().__init__(statement._replace(bins=bins), feasible, white / scale)
        self.first_fit_cost = self.fit_cost = 10 * (_CALL + self.K.size * self.unknowns)

        X, ones = feasible.region, np.ones(self.rows)
        weights = noise.whiten(ones) if noise.is_independent else ones
        self.surface = Surface(forward, 1 / scale, noise, weights)
        self.typical, self.starts = sizes * scale, starts * scale
        self.scattered = scattered(self.starts[0], self.typical, X, pool)
        solver = NonlinearSolver(X, 1 / scale, self.typical, weights, self.mean_variance)
        self.fitter = Fitter.of(
            solver, self.surface, self.law, X, self.starts, self.scattered, pool
        )

    def for_one_call(self, functional: Map | None = None, units: Floats | None = None) -> Self:
        """The same model with a count of evaluations of its own, and perhaps with quantities."""
        other, units = copy.copy(self), np.empty(0) if units is None else units
        surface = replace(
            self.surface, functional=functional, functional_units=units, counter=Counter()
        )
        other.surface, other.fitter = surface, replace(self.fitter, surface=surface)
        other._known = {}
        return other

    def describe(self) -> Any:
        return self.statement.starts

    def fingerprint(self, x: Floats) -> list[str]:
        """The points follow from what the user has stated, so that later versions can match."""
        X = stated_region(self.statement.constraints, len(x))
        moved = x + _AROUND * np.cos(1 + 2.4 * np.arange(len(x))) * np.where(x, x, 1.0)
        points, words = np.where((moved > X.lower) & (moved < X.upper), moved, x), []
        for function in filter(None, [self.surface.forward, self.surface.functional]):
            for point in x, *points:
                with suppress(ValueError):  # the point may miss a row of the constraints
                    words += [f"{value:.7g}" for value in function.value_at(point)]
        return words

    @property
    def evaluations(self) -> int:
        return self.surface.counter.total

    @property
    def fits_per_task(self) -> int:
        # The slowest fit of a batch keeps Python busy, so small problems need large batches.
        return max(task_size(self.K.size * self.unknowns), 16)

    @property
    def nodes(self) -> None:
        return None

    def locate(self, x: Floats) -> Floats:
        return self.fitter.lifted(self.feasible.locate(x))

    def to_x(self, z: Floats) -> Floats:
        return super().to_x(z[..., : self.unknowns])

    def image(self, z: Floats) -> Floats:
        return self.surface.images(z[None, : self.unknowns])[0]

    def expected(self, x: Floats) -> Floats:
        self.surface.forward.check_finite(x, Pool(1), is_final=True)
        means = self.surface.forward.value_at(x) + self.statement.background
        self.fitter.check_means(means, x)
        return means

    def check_data(self, y: Floats) -> None:
        self.law.check_counts(y)

    def observe(self, y: Floats, pool: Pool) -> NonlinearObservation:
        data = self.law.data_sets(self.noise.whiten(y))
        return NonlinearObservation(self, self.fitter, data, pool)

    def local_fit(self, y: Floats, pool: Pool) -> tuple[Floats, float]:
        """The optimum that the first start leads to, and its deviance."""
        data = self.law.data_sets(self.noise.whiten(y))
        if self.fitter.best_of(found := self.fitter.fit(data[None], self.starts[:1], pool)) is None:
            raise self.fitter.no_start(data, found)
        return found.z[0], float(found.deviance[0])

    def experiment(
        self, expected: Floats, rng: np.random.Generator, pool: Pool
    ) -> NonlinearObservation:
        toys = RowToys(self.law, self.noise.whiten(expected))
        (data,) = toys.draw(rng.standard_normal((1, self.normals_per_toy)))
        return NonlinearObservation(self, self.fitter, data, pool)

    def noiseless(self, x: Floats, pool: Pool) -> NonlinearObservation:
        z = self.feasible.locate(x)
        data = np.array([self.fitter.toys_at(z).means, self.law.background])
        return NonlinearObservation(self, self.fitter, data, pool, z)

    def llr(self, y: Floats, h: Floats, targets: Floats, pool: Pool) -> Floats:
        data, rows = self.law.data_sets(self.noise.whiten(y)), np.atleast_2d(h)
        targets = np.broadcast_to(targets, (len(data), *h.shape[:-1])).reshape(len(data), -1)
        return batch_llr(self.fitter, data, rows, targets, self.fits_per_task, pool)

    def null(self, z: Floats, h: Floats, pool: Pool) -> NullDistribution:
        return thorough_null(self.fitter, z, np.atleast_2d(h), pool)

    def null_for_comparisons(self, z: Floats, h: Floats, pool: Pool) -> NullAt:
        route = route_for_comparisons(self.fitter, z, np.atleast_2d(h), pool)
        return lambda z, h, pool: route(self.fitter, z, np.atleast_2d(h), pool)

    def counted_means(self, z: Floats) -> Floats:
        return self.fitter.toys_at(z).means[: self.law.counted]

    def slope_in_normals(self, z: Floats, shifts: Floats) -> Floats:
        if not self.is_discrete:
            return shifts
        return self.law.slope_in_normals(self.image(z) + self.law.background, shifts)

    def largest_quantile(self, tail: float) -> float:
        """The proved one would send the fits of many rows far past all that the data allow."""
        generous = chi2_quantile(2 * self.unknowns + _SPARE_DOF, tail)
        return min(self.law.largest_deviance(tail), generous)


def _typical_sizes(starts: Floats, white: Floats) -> Floats:
    """Those of the first start; or, where it is about zero, of a standard deviation up to one."""
    deviations = 1 / np.maximum(np.abs(white).max(axis=0) * math.sqrt(len(white)), 1.0)
    sizes = np.abs(starts[0])
    return np.where(sizes > 1e-3 * deviations, sizes, np.where(sizes > 0, deviations, 1.0))
