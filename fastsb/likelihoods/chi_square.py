"""Additive noise of a known law, judged by the chi-square, with an ellipsoid as the set B."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from ..common import Floats, Pool, Streams, check_size, spans
from ..solvers import DONE, Fit, Move
from ..solvers.projection import FAR, MISS
from .additive import AdditiveData, AdditiveModel, check_signal
from .ball import farthest_in_ball, nearest_in_ball
from .base import (
    Aim,
    BergerBoosSet,
    FitResiduals,
    Likelihood,
    NullDistribution,
    Observation,
    Outline,
    Statement,
    ToyTerms,
)
from .noise import Noise

# A batch of data sets is fitted in runs of about so many operations, each started by its first.
# That decides the last digits, so it is not the size of a task.
_OPERATIONS_PER_RUN = 8e7
# Placing truths in lockstep pays if an exact llr costs more than so many cycles and so many steps.
_CYCLES_TO_PLACE, _STEPS_TO_PLACE = 6e5, 12


class ChiSquareLikelihood(AdditiveModel, Likelihood):
    """A law only has to say how its noise is drawn, and how large its chi-square can be."""

    tie = 1e-9

    def __init__(self, statement: Statement, noise: Noise) -> None:
        super().__init__(statement, noise)
        self.normals_per_toy = self.rows
        # Some noise, whichever, frees about the same columns as the fits of toys will need.
        self._typical_noise = 0.5 * Streams(0).generator().standard_normal(self.rank)

    @abstractmethod
    def white_noise(self, normals: Floats) -> Floats:
        """Whitened noise (N, n), from as many standard normal numbers."""

    @abstractmethod
    def chi2_limit(self, dof: int, tail: float) -> float:
        """What the noise's squared norm in `dof` directions exceeds with at most this chance."""

    def reduced_noise(self, normals: Floats) -> Floats:
        return self.reduce(self.white_noise(normals))

    def whiten(self, y: Floats) -> Floats:
        check_signal(white := super().whiten(y))
        return white

    def observe(self, y: Floats, pool: Pool) -> "ChiSquareObservation":
        return ChiSquareObservation(self, self.whiten(y), pool)

    def experiment(self, expected: Floats, rng: np.random.Generator, pool: Pool) -> Observation:
        (noise,) = self.white_noise(rng.standard_normal((1, self.rows)))
        return self._with_noise(expected, noise, pool)

    def observe_toy(self, expected: Floats, noise: Floats, pool: Pool) -> Observation:
        return self._with_noise(expected, self.noise.whiten(noise), pool)

    def _with_noise(self, expected: Floats, white: Floats, pool: Pool) -> Observation:
        check_signal(data := self.whiten(expected) + white)
        return ChiSquareObservation(self, data, pool, float(np.sum(self.reduce(white) ** 2)))

    def noiseless(self, x: Floats, pool: Pool) -> "ChiSquareObservation":
        """For an x outside X, the nearest such data of a point in X."""
        z = self.feasible.coordinates.from_x(x)
        if self.feasible.region.violations(z).any():
            z = self.solver(pool).fit(self.image(z)).x
        return ChiSquareObservation(self, self.expand(self.image(z)), pool, start=z)

    def llr(self, y: Floats, h: Floats, targets: Floats, pool: Pool) -> Floats:
        data = self.reduce(self.whiten(y))
        if targets.ndim == h.ndim == 1:
            return self._batch_llr(data, h[None], targets[:, None], pool)[:, 0]
        centre = data.mean(axis=0)
        feasible = self.solver(pool).fit(centre).hold(h, targets)
        if feasible.status != DONE:
            return np.full(len(data), np.inf)
        start = self._start_for(centre, feasible.fit.x, h, pool)
        size = 2 * self.fits_per_task
        return pool.map_spans(lambda span: start.pinned_llr(data[span]).llr, len(data), size)

    def llr_at(self, truths: Floats, H: Floats, normals: Floats, pool: Pool) -> Floats:
        data = self.image(truths) + self.reduced_noise(normals)
        return self._batch_llr(data, H, truths @ H.T, pool)

    def largest_quantile(self, tail: float) -> float:
        return self.chi2_limit(self.rank, tail)  # the llr is at most |noise|^2

    def null(self, z: Floats, h: Floats, pool: Pool) -> NullDistribution:
        start = self._start_for(expected := self.image(z), z, h, pool)
        return lambda normals: start.pinned_llr(expected + self.reduced_noise(normals))

    def toy_terms(self, z: Floats) -> ToyTerms:
        return lambda normals: (-self.reduced_noise(normals), np.empty((0, 0)))

    def slope_in_normals(self, z: Floats, shifts: Floats) -> Floats:
        return self.expand(shifts)

    def _batch_llr(self, data: Floats, H: Floats, targets: Floats, pool: Pool) -> Floats:
        """The llr (N, k) of reduced data sets (N, n), each at its own values of k functionals."""
        solver, size = self.solver(pool), np.clip(_OPERATIONS_PER_RUN / self.fit_cost, 8, 8192)

        def task(span: slice) -> Floats:
            # Neighbours in a batch tend to be alike, so the first one starts the others.
            first = solver.fit(data[span.start], reusable=True)
            return first.batch_llr(data[span], H, targets[span])

        return pool.map_spans(task, len(data), int(size))

    def _start_for(self, centre: Floats, z: Floats, h: Floats, pool: Pool) -> Fit:
        """A fit with h pinned as at z, from which to fit data that scatter around `centre`."""
        pinned = tuple(np.atleast_2d(h))
        return self.solver(pool).fit(centre + self._typical_noise, z, pinned, reusable=True)


class ChiSquareObservation(AdditiveData, Observation):
    model: ChiSquareLikelihood

    def __init__(
        self,
        model: ChiSquareLikelihood,
        white: Floats,
        pool: Pool,
        truth_chi2: float = np.inf,
        start: Floats | None = None,
    ) -> None:
        """Simulated data may know the truth's own chi-square in the range of K, or a best fit."""
        super().__init__(model, white, pool)
        self._truth_chi2, self._start = truth_chi2, start

    def _best_fit(self) -> Fit:
        return self.model.solver(self.pool).fit(self.y, self._start)

    @property
    def s2(self) -> float:
        return self.fit.chi2 + self.outside

    def endpoints(self, H: Floats, critical: float) -> Floats:
        rows, targets = np.concatenate([H, H]), np.repeat([-np.inf, np.inf], len(H))
        budget = max(critical, self.model.tie)
        parts = spans(len(rows), max(self.model.fits_per_task // 4, 1))
        move = self.fit.move_each
        values = self.pool.map(lambda span: move(rows[span], targets[span], budget)[0], parts)
        return np.concatenate(values).reshape(2, -1)

    def endpoint(self, h: Floats, sign: float, critical: float, slack: float = 0.0) -> Move[Fit]:
        return self.fit.move(h, sign * np.inf, max(critical, self.model.tie))

    def llr(self, h: Floats, targets: Floats) -> Floats:
        def task(span: slice) -> Floats:
            H = np.tile(h, (len(targets[span]), 1))
            _, increases, statuses = self.fit.move_each(H, targets[span], np.inf)
            return np.where(statuses == DONE, increases, np.inf)

        return self.pool.map_spans(task, len(targets), self.model.fits_per_task)

    def scores(self, fit: Fit) -> Floats:
        return self.unexplained + self.model.expand(fit.misfit)

    def least_squares(self) -> Fit:
        return self.fit

    def simultaneous_llr(self, tail: float) -> float:
        """The llr that the simultaneous bounds allow; negative if they allow no x."""
        return self.model.chi2_limit(self.model.rows, tail) - self.s2

    def simultaneous(self, tail: float) -> tuple["ChiSquareSet | None", float]:
        llr = self.simultaneous_llr(tail)
        return None if llr < 0 else ChiSquareSet(self, self.fit.chi2 + llr, False), llr

    def fits_poorly(self, eta: float) -> bool:
        model = self.model
        inside, overall = (model.chi2_limit(dof, eta) for dof in (model.rank, model.rows))
        limit = min(inside, overall - self.outside)
        # The best fit is no worse than the truth, which spares a study nearly all of these fits.
        return self._truth_chi2 > limit and self.fit.chi2 > limit

    def berger_boos(self, eta: float) -> "ChiSquareSet":
        radius, poor_fit = self.model.chi2_limit(self.model.rank, eta), self.fits_poorly(eta)
        if poor_fit:  # a larger set keeps the coverage
            radius += self.fit.chi2
        return ChiSquareSet(self, radius, poor_fit)

    def residuals(self) -> FitResiduals:
        model = self.model

        def toys(generator: np.random.Generator, count: int) -> tuple[Floats, Floats]:
            noise = model.white_noise(generator.standard_normal((count, model.rows)))
            return noise, np.sum(noise**2, axis=1)

        values, informative, basis = self.scores(self.fit), np.full(model.rows, True), model.basis
        if not isinstance(basis, np.ndarray | None):  # that of a large sparse K
            check_size("the basis of K's range, which the check needs,", basis.shape)
            basis = basis @ np.eye(model.rank)
        whitener = model.noise.pull_whitener(model.bins)
        return FitResiduals(values, basis, informative, whitener, toys)


@dataclass(frozen=True)
class ChiSquareSet(BergerBoosSet):
    """The x in X whose reduced chi-square is at most `radius`."""

    observation: ChiSquareObservation
    radius: float
    poor_fit: bool
    sigma, is_polytope = 1.0, False

    @property
    def largest_llr(self) -> float:
        return self.radius - self.observation.fit.chi2

    def anchors(self, H: Floats, level: float) -> Floats:
        """The points behind the ends of the `ssb` intervals, or of B if that is smaller."""
        observation, ssb = self.observation, self.observation.simultaneous_llr(1 - level)
        llr = min(ssb, self.largest_llr) if ssb > 0 else self.largest_llr
        return np.array([observation.endpoint(h, side, llr).fit.x for h in H for side in (-1, 1)])

    def in_slice(self, fit: Fit, aims: list[Aim]) -> list[Floats]:
        placed = self._in_lockstep(fit, aims)

        def point(i: int) -> Floats:
            if i in placed:
                return placed[i]
            if (target := aims[i].target) is not None:
                return nearest_in_ball(fit, target, self.radius)
            return farthest_in_ball(fit, aims[i].direction, self.radius, aims[i].face)

        return self.observation.pool.map(point, range(len(aims)))

    def _in_lockstep(self, fit: Fit, aims: list[Aim]) -> dict[int, Floats]:
        """The points that the lockstep finds, by index, if the problem is large enough for it."""

        def pull(aim: Aim) -> Floats:
            if aim.target is None:
                return FAR * aim.direction / np.linalg.norm(aim.direction)
            return aim.target - fit.y

        model, moving = self.observation.model, [i for i, aim in enumerate(aims) if aim.moves]
        most_cycles = (model.fit_cycles - _CYCLES_TO_PLACE) / _STEPS_TO_PLACE
        projection = model.projection(most_cycles, boxed=False)
        if not (projection and moving and fit.chi2 < self.radius):
            return {}
        pulls, faces = np.array([pull(aims[i]) for i in moving]), [aims[i].face for i in moving]
        points = projection.within_ball(fit, self.radius, pulls, faces, self.observation.pool)
        X = model.feasible.region
        return {i: z for i, z in zip(moving, points, strict=True) if X.violations(z).max() <= MISS}

    def extent(self, H: Floats) -> Floats:
        return self.observation.endpoints(H, self.largest_llr)

    def meets(self, h: Floats, z: Floats, llr: float) -> bool:
        return llr <= self.largest_llr

    def farthest(self, h: Floats) -> Floats:
        return self.observation.endpoint(h, 1.0, self.largest_llr).fit.x

    def outline(self) -> Outline:
        model, fit = self.observation.model, self.observation.fit
        if self.largest_llr <= 0 and model.rank:
            raise ValueError("the set B holds only the best fits, so it has no volume to sample")
        return Outline(model.feasible.region, fit.x, model.K, fit.misfit, self.radius)
