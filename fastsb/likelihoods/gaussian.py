"""Gaussian noise: the chi-square, additive toys, and an ellipsoid as the set B."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from ..common.arrays import Floats, pad, range_basis
from ..common.distributions import chi2_quantile
from ..common.parallel import Pool, spans
from ..common.streams import Streams
from ..constraints.feasible import feasible_set
from ..kernels.active_set.tableau import DONE
from ..solvers.least_squares import Draws, Fit, Move, Solver
from ..solvers.workspace import new_system
from .base import BergerBoosSet, Model, Observation, Outline
from .noise import Gaussian

# Beyond this many standard deviations, a double no longer resolves the noise.
MAX_SIGNAL = 1e12


def _noise(size: int, rank: int, streams: Streams) -> Floats:
    return pad(streams.generator().standard_normal((size, rank)))


# Truths that are compared, and functionals in a batch, ask for the same small pieces again.
_recent_noise = lru_cache(maxsize=64)(_noise)


def check_signal(white: Floats) -> None:
    if np.abs(white).max(initial=0.0) > MAX_SIGNAL:
        raise ValueError(
            f"y lies more than {MAX_SIGNAL:g} standard deviations from zero, so rounding "
            "error rivals the noise: check the units of y and of the noise"
        )


class GaussianModel(Model):
    """A whitened problem, reduced to as many rows as K has rank."""

    statistic = "chi-square"
    tie = 1e-9

    def __init__(self, K: Floats, noise: Gaussian, background: Floats, constraints: Any) -> None:
        white = noise.whiten(K.T).T
        self.noise, self.background = noise, background
        self.feasible = feasible_set(constraints, white)
        self.bins, self.unknowns = K.shape
        self.basis, self.K = range_basis(self.feasible.coordinates.rows(white))
        self.rank = len(self.K)
        self.system = new_system(self.K, self.feasible.region)
        self.fits_per_task = self.task_size()

    @property
    def is_classical(self) -> bool:
        return not self.feasible.region.has_inequalities

    def whiten(self, y: Floats) -> Floats:
        check_signal(white := self.noise.whiten(y - self.background))
        return white

    def project(self, white: Floats) -> tuple[Floats, Floats]:
        """The part of whitened data (..., n) in K's range, and the rest's chi-square."""
        if self.basis is None:
            return pad(white), np.zeros(white.shape[:-1])
        reduced = white @ self.basis
        return pad(reduced), np.sum((white - reduced @ self.basis.T) ** 2, axis=-1)

    def observe(self, y: Floats, pool: Pool) -> "GaussianObservation":
        reduced, outside = self.project(white := self.whiten(y))
        return GaussianObservation(self, reduced, float(outside), pool, white)

    def experiment(self, expected: Floats, rng: np.random.Generator, pool: Pool) -> Observation:
        return self.observe(self.noise.simulate(expected, rng), pool)

    def noiseless(self, x: Floats, pool: Pool) -> "GaussianObservation":
        """For an x outside X, the nearest such data of a point in X."""
        expected = self.image(pad(self.feasible.coordinates.from_x(x)))
        return GaussianObservation(self, self.image(self.solver(pool).fit(expected).x), 0.0, pool)

    def limits(self, h: Floats, pool: Pool) -> Floats:
        """The least and the greatest h'x on X."""
        # HiGHS's absolute tolerance would overlook a small entry of h that has no limit.
        system = new_system(self.K[:0], self.feasible.region)
        anywhere = Solver(system, 0, pad(self.feasible.start), pool).fit(np.empty(0))
        return np.array([anywhere.move(h, side * np.inf).value for side in (-1, 1)])

    def llr(self, y: Floats, h: Floats, targets: Floats, pool: Pool) -> Floats:
        data = self.project(self.whiten(y))[0]
        if targets.ndim:
            return self._batch_llr(data, h[None], targets[:, None], pool)[:, 0]
        centre = data.mean(axis=0)
        feasible = self.solver(pool).fit(centre).move(h, float(targets))
        if feasible.status != DONE:
            return np.full(len(data), np.inf)
        start = self._start_for(centre, feasible.fit.x, h, pool)
        tasks = spans(len(data), 2 * self.fits_per_task)
        return np.concatenate(pool.map(lambda span: start.pinned_llr(data[span]).llr, tasks))

    def llr_at(self, truths: Floats, H: Floats, streams: Streams, pool: Pool) -> Floats:
        data = self.image(truths) + _noise(len(truths), self.rank, streams)
        return self._batch_llr(data, H, truths @ H.T, pool)

    def largest_quantile(self, tail: float) -> float:
        return chi2_quantile(self.rank, tail)  # the llr is at most |noise|^2

    def null(self, z: Floats, h: Floats, pool: Pool) -> "GaussianNull":
        expected = self.image(z)
        return GaussianNull(self, self._start_for(expected, z, h, pool), expected)

    def _batch_llr(self, data: Floats, H: Floats, targets: Floats, pool: Pool) -> Floats:
        """The llr (N, k) of reduced data sets (N, n), each at its own values of k functionals."""
        pool.begin("fitting", len(data))
        solver, size = self.solver(pool), self.fits_per_task

        def task(span: slice) -> Floats:
            # Neighbours in a batch tend to be alike, so the first one starts the others.
            llr = solver.fit(data[span.start], reusable=True).batch_llr(
                data[span], H, targets[span]
            )
            pool.advance(len(llr))
            return llr

        return np.concatenate(pool.map(task, spans(len(data), 4 * size)))

    def _start_for(self, centre: Floats, z: Floats, h: Floats, pool: Pool) -> Fit:
        """A fit with h pinned as at z, from which to fit data that scatter around `centre`."""
        # Some noise, whichever, frees about the same columns as the other fits will need.
        typical = centre + 0.5 * _recent_noise(1, self.rank, Streams(0))[0]
        return self.solver(pool).fit(typical, z, (h,), reusable=True)


@dataclass(frozen=True)
class GaussianNull:
    model: GaussianModel
    start: Fit
    expected: Floats

    def draw(self, size: int, streams: Streams) -> Draws:
        return self.start.pinned_llr(self.expected + _recent_noise(size, self.model.rank, streams))


@dataclass(frozen=True)
class GaussianObservation(Observation):
    model: GaussianModel
    y: Floats  # reduced
    outside: float  # the chi-square that no x can change
    pool: Pool
    white: Floats | None = None  # all n rows, if the data are real
    truth_chi2: float = np.inf  # reduced, if the data are simulated

    def _best_fit(self) -> Fit:
        return self.model.solver(self.pool).fit(self.y)

    @property
    def s2(self) -> float:
        return self.fit.chi2 + self.outside

    def endpoints(self, H: Floats, rise: float) -> Floats:
        rows, targets = np.concatenate([H, H]), np.repeat([-np.inf, np.inf], len(H))
        budget = max(rise, self.model.tie)
        values = self.pool.map(
            lambda span: self.fit.move_each(rows[span], targets[span], budget)[0],
            spans(len(rows), max(self.model.fits_per_task // 4, 1)),
        )
        return np.concatenate(values).reshape(2, -1)

    def endpoint(self, h: Floats, sign: float, rise: float) -> Move[Fit]:
        return self.fit.move(h, sign * np.inf, max(rise, self.model.tie))

    def llr(self, h: Floats, targets: Floats) -> Floats:
        def task(span: slice) -> Floats:
            H = np.tile(h, (len(targets[span]), 1))
            _, rises, statuses = self.fit.move_each(H, targets[span], np.inf)
            return np.where(statuses == DONE, rises, np.inf)

        return np.concatenate(self.pool.map(task, spans(len(targets), self.model.fits_per_task)))

    def least_squares(self) -> Fit:
        return self.fit

    def simultaneous_rise(self, level: float) -> float:
        """The llr that the simultaneous bounds allow; negative if they allow no x."""
        return chi2_quantile(self.model.bins, 1 - level) - self.s2

    def simultaneous(self, H: Floats, level: float) -> tuple[Floats, float]:
        rise = self.simultaneous_rise(level)
        return np.full((2, len(H)), np.nan) if rise < 0 else self.endpoints(H, rise), rise

    def drawn_around(self, signal: Floats) -> "GaussianObservation":
        noise = self.y - signal
        return replace(self, truth_chi2=float(noise @ noise))

    def fits_poorly(self, eta: float) -> bool:
        rank, bins = self.model.rank, self.model.bins
        limit = min(chi2_quantile(rank, eta), chi2_quantile(bins, eta) - self.outside)
        # The best fit is no worse than the truth, which spares a study nearly all of these fits.
        return self.truth_chi2 > limit and self.fit.chi2 > limit

    def berger_boos(self, eta: float) -> "ChiSquareSet":
        radius, poor_fit = chi2_quantile(self.model.rank, eta), self.fits_poorly(eta)
        # A larger set keeps the coverage.
        return ChiSquareSet(self, radius + self.fit.chi2 * poor_fit, poor_fit)


@dataclass(frozen=True)
class ChiSquareSet(BergerBoosSet):
    """The x in X whose reduced chi-square is at most `radius`."""

    observation: GaussianObservation
    radius: float
    poor_fit: bool

    @property
    def rise(self) -> float:
        """The largest llr in B."""
        return self.radius - self.observation.fit.chi2

    def place(self, fit: Fit, heading: Floats, face: Floats | None) -> Floats:
        model, (h,) = self.observation.model, fit.pinned
        if face is not None:
            move = fit.solver.on_face(face).fit(fit.y).move(h, float(h @ fit.x))
            if move.status == DONE and move.fit.chi2 <= self.radius:
                fit = move.fit
        budget = self.radius - fit.chi2
        if budget <= model.tie or not heading.any():
            return fit.x
        objective = model.usable(model.system.columns @ (heading / np.abs(heading).max()))
        return fit.move(objective, np.inf, budget).fit.x

    def nearest(self, fit: Fit, target: Floats) -> Floats:
        z = fit.solver.fit(target, fit.x, fit.pinned).x
        misfit = fit.y - self.whitened(z)
        # On B's rim, the nearest point is also the farthest one from the data towards the target.
        return z if misfit @ misfit <= self.radius else self.place(fit, target - fit.y, None)

    def whitened(self, z: Floats) -> Floats:
        return self.observation.model.image(z)

    def whitened_gradient(self, gradient: Floats) -> Floats:
        return gradient

    def random_headings(self, count: int, streams: Streams) -> Floats:
        return _noise(count, self.observation.model.rank, streams)

    def headings_to(self, points: Floats) -> Floats:
        return self.observation.model.image(points - self.observation.fit.x)

    def extent(self, H: Floats) -> Floats:
        return self.observation.endpoints(H, self.rise)

    def farthest(self, h: Floats) -> Floats:
        return self.observation.endpoint(h, 1.0, self.rise).fit.x

    def outline(self) -> Outline:
        model, fit = self.observation.model, self.observation.fit
        if self.rise <= 0 and model.rank:
            raise ValueError("the set B holds only the best fits, so it has no volume to sample")
        point, misfit = fit.x[: model.unknowns], fit.tableau.misfit[: model.rank]
        return Outline(model.feasible.region, point, model.K, misfit, self.radius)
