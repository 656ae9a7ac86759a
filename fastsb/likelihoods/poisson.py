"""Poisson noise: the deviance, and toys that are counts.

Gaussian rows may follow the counts. Their statistics add, and toys redraw both. A response that is
uncertain in each bin is a measurement too, so toys redraw its error along with the counts.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import gammaln, pdtr, xlogy

from ..common.arrays import Floats, pad
from ..common.distributions import chi2_quantile
from ..common.parallel import Pool, spans
from ..common.streams import Streams
from ..common.validation import element
from ..constraints.feasible import feasible_set
from ..kernels.active_set.tableau import DONE, RAY
from ..kernels.counts.inversion import LARGE_MEAN, invert_poisson
from ..kernels.counts.newton import CountRows, total_deviances
from ..solvers.counts import CountFit, CountSolver
from ..solvers.least_squares import Draws, Fit, Move
from ..solvers.linear_programs import lift_rows
from ..solvers.workspace import new_system
from .base import Model, Observation
from .garwood import GarwoodSet
from .gaussian import check_signal
from .noise import MAX_COUNT, Poisson

_LEAST_SQUARES_PER_LLR = 4
# The most that a bin adds to the deviance on average, which it does at a mean of 1.3.
_MEAN_DEVIANCE = 1.16
# The truths that are plausible for the largest count lie a little above it.
_MAX_MEAN = 1.001 * MAX_COUNT


class PoissonModel(Model):
    """The counts come first, and then the Gaussian rows, whitened."""

    statistic = "deviance"
    tie = 1e-6
    is_discrete = True

    def __init__(self, K: Floats, noise: Poisson, background: Floats, constraints: Any) -> None:
        self.bins, self.unknowns = K.shape
        self.noise, self.counted = noise, noise.counted(self.bins)
        counts, white = slice(self.counted), noise.whiten(K.T).T
        self.feasible = feasible_set(constraints, white, (K[counts], -background[counts]))
        self.K = self.feasible.coordinates.rows(white)
        self.background = pad(noise.whiten(background))
        self.system = new_system(self.K, self.feasible.region)
        self.fits_per_task = self.task_size(_LEAST_SQUARES_PER_LLR)
        self.mean_variance = np.zeros(len(self.background))
        if noise.response_sigma is not None:
            self.mean_variance[counts] = noise.response_sigma**2
        self._likelihood = CountRows(self.system.columns, self.mean_variance, self.counted)
        region, start = self.feasible.region, self.feasible.start
        interior, self._reachable = lift_rows(self.K[counts], background[counts], region, start)
        self._interior = pad(interior)

    def count_solver(self, pool: Pool) -> CountSolver:
        return CountSolver(self._likelihood, self.solver(pool), self._interior)

    def check_data(self, y: Floats) -> None:
        counts = y[..., : self.counted]
        faults = {
            "a count cannot be negative. Pass a background as such, and do not subtract it": (
                counts < 0
            ),
            "a count must be whole. Weighted or scaled data need Gaussian noise": counts % 1 != 0,
            f"the limit for a count is {MAX_COUNT:g}": counts > MAX_COUNT,
            "the response, the background and the constraints let no event into that bin": (
                (counts > 0) & ~self._reachable & (self.mean_variance[: self.counted] == 0)
            ),
        }
        for cause, where in faults.items():
            if where.any():
                index = tuple(np.argwhere(where)[0])
                raise ValueError(f"{element('y', index)} is {counts[index]:.15g}, but {cause}")

    def observe(self, y: Floats, pool: Pool) -> "PoissonObservation":
        return PoissonObservation(self, self._data_sets(y), pool)

    def experiment(self, expected: Floats, rng: np.random.Generator, pool: Pool) -> Observation:
        toys = Toys(self, pad(self.noise.whiten(expected)))
        return PoissonObservation(self, toys.draw(1, rng)[0], pool)

    def noiseless(self, x: Floats, pool: Pool) -> "PoissonObservation":
        toys = self._toys(pad(self.feasible.locate(x)))
        return PoissonObservation(self, np.array([toys.means, self.background]), pool)

    def llr(self, y: Floats, h: Floats, targets: Floats, pool: Pool) -> Floats:
        data, solver = self._data_sets(y), self.count_solver(pool)
        # A fit to the mean has a positive mean wherever any of the data sets has a count.
        centre = solver.fit(data.mean(axis=0))
        shared = None if targets.ndim else centre.move(h, float(targets))
        targets = np.broadcast_to(targets, len(data))

        def task(span: slice) -> Floats:
            if shared and shared.status == DONE:
                return solver.pinned_llr(data[span], shared.fit.x, h).llr
            pairs = zip(data[span], targets[span], strict=True)
            return np.array([solver.fit(one, centre.x).move(h, mu).rise for one, mu in pairs])

        return np.concatenate(pool.map(task, spans(len(data), self.fits_per_task)))

    def llr_at(self, truths: Floats, H: Floats, streams: Streams, pool: Pool) -> Floats:
        solver = self.count_solver(pool)
        pool.begin("fitting", len(truths))

        def task(span: slice) -> list[list[float]]:
            rng, llr = streams[span.start].generator(), []
            for z in truths[span]:
                data = self._toys(z).draw(1, rng)
                llr.append([solver.pinned_llr(data, z, h).llr[0] for h in H])
            pool.advance(len(llr))
            return llr

        return np.concatenate(pool.map(task, spans(len(truths), self.fits_per_task)))

    def deviances(self, data: Floats, signal: Floats) -> Floats:
        """The deviance of each data set (N, 2, n) from the same K z."""
        out = np.empty(len(data))
        total_deviances(self._likelihood, data[:, 0].copy(), data[:, 1] + signal, out)
        return out

    def largest_quantile(self, tail: float) -> float:
        # The llr is at most the truth's own deviance. By Chernoff's bound, a count's share of that
        # exceeds t with probability at most 2 exp(-t / 2), which is a shifted chi-square of 2.
        dof = self.bins + self.counted + np.count_nonzero(self.mean_variance)
        return self.counted * math.log(4) + chi2_quantile(int(dof), tail)

    def null(self, z: Floats, h: Floats, pool: Pool) -> "PoissonNull":
        return PoissonNull(self, self.count_solver(pool), self._toys(z), z, h)

    def _toys(self, z: Floats) -> "Toys":
        return Toys(self, self.image(z) + self.background)

    def _data_sets(self, y: Floats) -> Floats:
        white = pad(self.noise.whiten(y))
        check_signal(white[..., self.counted :])
        return np.stack(np.broadcast_arrays(white, self.background), axis=-2)


class Toys:
    """Simulated data sets around given means."""

    def __init__(self, model: PoissonModel, means: Floats) -> None:
        self.model, self.means = model, means.copy()
        counts = self.means[: model.counted]
        if counts.max() > _MAX_MEAN:
            raise ValueError(
                f"the model expects {counts.max():g} counts in bin {counts.argmax()}, past the "
                f"limit of {MAX_COUNT:g}: use Gaussian noise for so many"
            )
        np.maximum(counts, 0.0, out=counts)  # rounding only
        small = np.minimum(counts, LARGE_MEAN)
        modes = np.floor(small)
        mass = np.exp(xlogy(modes, small) - small - gammaln(modes + 1))
        self._at_modes = counts, pdtr(modes, small), mass

    def draw(self, size: int, rng: np.random.Generator) -> Floats:
        model = self.model
        measured = rng.standard_normal((size, model.bins))
        invert_poisson(*self._at_modes, measured)
        measured[:, model.counted :] += self.means[model.counted : model.bins]
        data = np.zeros((size, 2, len(self.means)))
        data[:, 0, : model.bins], data[:, 1] = measured, model.background
        if model.mean_variance.any():
            data[:, 1] += np.sqrt(model.mean_variance) * rng.standard_normal(data[:, 1].shape)
        return data


@dataclass(frozen=True)
class PoissonNull:
    model: PoissonModel
    solver: CountSolver
    toys: Toys
    truth: Floats
    h: Floats

    def draw(self, size: int, streams: Streams) -> Draws:
        return self.solver.pinned_llr(self.toys.draw(size, streams.generator()), self.truth, self.h)


@dataclass(frozen=True)
class PoissonObservation(Observation):
    model: PoissonModel
    data: Floats
    pool: Pool

    def _best_fit(self) -> CountFit:
        return self.model.count_solver(self.pool).fit(self.data)

    @property
    def s2(self) -> float:
        return max(self.fit.deviance, 0.0)

    def endpoints(self, H: Floats, rise: float) -> Floats:
        tasks = [(h, sign, rise + self.model.tie) for sign in (-1.0, 1.0) for h in H]
        values = self.pool.map(lambda task: self.endpoint(*task).value, tasks)
        return np.reshape(values, (2, -1))

    def endpoint(self, h: Floats, sign: float, rise: float) -> Move[CountFit]:
        return self.fit.endpoint(h, sign, max(rise, self.model.tie))

    def llr(self, h: Floats, targets: Floats) -> Floats:
        return np.array(self.pool.map(lambda mu: self.fit.move(h, mu).rise, targets))

    def least_squares(self) -> Fit:
        return self.fit.quadratic()[0]

    def recedes(self, h: Floats) -> bool:
        """Whether h'x can grow for ever without a change in the means."""
        return self.least_squares().move(h, np.inf, 1.0).status == RAY

    def simultaneous(self, H: Floats, level: float) -> tuple[Floats, float]:
        return GarwoodSet.around(self, 1 - level).extent(H), math.nan

    def berger_boos(self, eta: float) -> GarwoodSet:
        region = GarwoodSet.around(self, eta)
        # The box alone would pass a model that is three standard deviations off in every bin.
        limit = _MEAN_DEVIANCE * chi2_quantile(self.model.bins, eta)
        if self.s2 <= limit and region.point() is not None:
            return region
        return replace(region.widened(eta), poor_fit=True)
