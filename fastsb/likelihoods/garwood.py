"""The confidence set for counts: a box on their means, and a ball on the Gaussian rows."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammainccinv, gammaincinv, ndtri

from ..common import Floats, SolverError
from ..common.arrays import binary_scale
from ..common.distributions import chi2_quantile
from ..solvers import RAY, CountFit, Polyhedron, Solver, maximise
from ..solvers.interior import matters
from ..solvers.projection import FAR, MISS
from .base import Aim, BergerBoosSet, Observation, Outline

# The share of the ball that a point strictly inside it leaves free.
_INSIDE = 2e-6
# The room, in standard deviations, that the search's box leaves around a constrained fit.
_MARGIN = 0.01
# With this weight the counts add nothing to a chi-square, but give each unknown a size in it.
_TRACE = 1e-5
_NO_END = (
    "the simultaneous bounds have an end, but the solver could not find it; "
    "K or the constraints may be too ill-conditioned for double precision"
)


def garwood_limits(counts: Floats, mean_variance: Floats, tail: float) -> Floats:
    """Garwood's (1936) limits (2, n) on Poisson means, which each miss with at most tail / 2.

    The error of an uncertain mean is added in quadrature, which is approximate.
    """
    lower = np.where(counts > 0, gammaincinv(np.maximum(counts, 1e-3), tail / 2), 0.0)
    reach = np.array([counts - lower, gammainccinv(counts + 1, tail / 2) - counts])
    return counts + np.hypot(reach, ndtri(tail / 2) * np.sqrt(mean_variance)) * [[-1], [1]]


@dataclass(frozen=True)
class GarwoodSet(BergerBoosSet):
    """The x in X whose means lie within `limits`, and whose Gaussian rows lie within `radius`.

    The search for the largest quantile confines each Gaussian row to `reach` instead. That has the
    same level, and leaves a box, in which many points can be placed at once.

    HiGHS's tolerances are absolute, so it works in standard deviations from the best fit.
    """

    observation: Observation
    limits: Floats  # (2, bins)
    radius: float
    reach: Floats  # (n - bins,)
    sigma: Floats  # (n,) about the noise of each row
    scale: Floats  # (p,) standard deviations in one unit of each unknown
    poor_fit: bool = False
    is_polytope = True

    @classmethod
    def around(cls, observation: Observation, tail: float) -> "GarwoodSet":
        """The set that misses the truth with probability `tail`, shared equally among the rows."""
        model, share = observation.model, tail / observation.model.rows
        fit: CountFit = observation.fit
        counts, mean_variance = fit.data[0, : model.bins], fit.solver.mean_variance
        others = model.rows - model.bins
        sigma = np.append(np.sqrt(1 + counts + mean_variance), np.ones(others))
        scale = binary_scale(model.K.T / sigma)
        scale[scale == 0] = scale.max() or 1.0
        radius = chi2_quantile(others, others * share)
        reach = np.full(others, -ndtri(share / 2))
        limits = garwood_limits(counts, mean_variance, share)
        return cls(observation, limits, radius, reach, sigma, scale)

    def widened(self, tail: float) -> "GarwoodSet":
        """A set that also holds what would be plausible if the data were the best fit's."""
        model, misfit = self.observation.model, self._misfit
        means, mean_variance = np.maximum(self._means, 0.0), self._fit.solver.mean_variance
        lower, upper = garwood_limits(means, mean_variance, tail / model.rows)
        limits = np.array([np.minimum(lower, self.limits[0]), np.maximum(upper, self.limits[1])])
        radius, reach = self.radius + float(misfit @ misfit), self.reach + np.abs(misfit)
        return replace(self, limits=limits, radius=radius, reach=reach)

    def point(self) -> Floats | None:
        """A point of the set, strictly inside the ball; None if there is none."""
        means, misfit = self._means, self._misfit
        within = np.all(np.where(self.limits[0] > 0, self.limits[0], -np.inf) <= means)
        if (
            within
            and np.all(means <= self.limits[1])
            and misfit @ misfit <= (1 - _INSIDE) * self.radius
        ):
            return self._fit.x
        smaller = replace(self, radius=(1 - _INSIDE) * self.radius)
        return smaller._maximise(np.zeros(len(self.scale)))

    def in_slice(self, fit: CountFit, aims: list[Aim]) -> list[Floats]:
        points = np.tile(fit.x, (len(aims), 1))
        moving = [i for i, aim in enumerate(aims) if aim.moves]
        if fit.pinned is None or not moving:
            return list(points)
        model, pool, here = self.observation.model, self.observation.pool, self.whitened(fit.x)
        targets = np.array([self._target(aims[i], here) for i in moving])
        # A constrained fit outside the box stretches it, since that is a candidate anyway.
        lower, upper = self._box - here
        lower, upper = lower.clip(max=-_MARGIN), upper.clip(min=_MARGIN)
        lower[: model.bins] = lower[: model.bins].clip(-(fit.means / self.sigma)[: model.bins])
        box, found = np.array([lower, upper]), np.full((len(moving), len(fit.x)), np.nan)
        if projection := model.projection(model.fit_cycles, boxed=True):
            faces = [aims[i].face for i in moving]
            found = projection.nearest(fit.x, fit.pinned, self.sigma, box, targets, faces, pool)
        for i, target, z in zip(moving, targets, found, strict=True):
            is_inside = self._X.violations(z).max() <= MISS
            points[i] = z if is_inside else self._nearest_by_active_set(fit, target, box)
        return list(points)

    def towards_the_counts(self, fit: CountFit) -> list[Aim]:
        model = self.observation.model
        if model.rows == model.bins:  # then that is the fit
            return []
        return [Aim(np.where(np.arange(model.rows) < model.bins, fit.scores, 0.0))]

    def _target(self, aim: Aim, here: Floats) -> Floats:
        """As a change of the whitened means."""
        if aim.target is not None:
            return aim.target - here
        direction = aim.direction * self.sigma
        return FAR * direction / np.abs(direction).max()

    def _nearest_by_active_set(self, fit: CountFit, target: Floats, box: Floats) -> Floats:
        linear, start, step = fit.solver.linear, fit.x, np.zeros_like(fit.x)
        assert fit.pinned is not None
        pinned = tuple(np.atleast_2d(fit.pinned))
        K, X = self.observation.model.K / self.sigma[:, None], linear.centred_on(start).region
        with suppress(SolverError):  # one proposal among many, which toys have yet to judge
            # In the rows, K's far tails would make pivots so small that the solver never settles.
            solver = Solver.of(K, X.with_rows(K * matters(K), *box), step, linear.pool, len(pinned))
            step = solver.fit(target, None, pinned).x
        return np.clip(start + step, linear.region.lower, linear.region.upper)

    def extent(self, H: Floats) -> Floats:
        observation = self.observation

        def greatest(h: Floats) -> float:
            # Along a ray, h'x grows without any change in the means.
            if observation.least_squares().move(h, np.inf, 1.0).status == RAY:
                return np.inf
            return float(h @ self.farthest(h))

        return np.reshape(observation.pool.map(greatest, [*-H, *H]), (2, -1)) * [[-1], [1]]

    def meets(self, h: Floats, z: Floats, llr: float) -> bool:
        values = np.atleast_1d(h @ z)
        X = self._X.with_rows(np.atleast_2d(h), values, values)
        return self._maximise(np.zeros(len(self.scale)), X) is not None

    def farthest(self, h: Floats) -> Floats:
        model = self.observation.model
        seen = model.K.any(axis=0)
        z = self._maximise(h) if seen.any() else self.point()
        if z is None:
            raise SolverError(_NO_END)
        if seen.all():
            return z
        # Unknowns that no count sees have no natural unit, which HiGHS's tolerances need.
        X = self._fit.solver.linear.centred_on(z).region
        X = replace(X, lower=np.where(seen, 0.0, X.lower), upper=np.where(seen, 0.0, X.upper))
        solver = Solver.of(np.empty((0, len(z))), X, 0 * z, self.observation.pool)
        return z + solver.fit(np.empty(0)).move(h, np.inf).fit.x

    def outline(self) -> Outline:
        model, z = self.observation.model, self.point()
        assert z is not None  # an empty set has been widened
        image = model.K[model.bins :]
        misfit = self._misfit - image @ (z - self._fit.x)
        region = self._boxed(model.feasible.region, model.K, np.zeros(model.unknowns))
        return Outline(region, z, image, misfit, self.radius)

    @property
    def _fit(self) -> CountFit:
        return self.observation.fit

    @property
    def _X(self) -> Polyhedron:
        return self._fit.solver.linear.region

    @property
    def _means(self) -> Floats:
        return self._fit.means[: self.observation.model.bins]

    @property
    def _misfit(self) -> Floats:
        """The best fit's residuals in the Gaussian rows."""
        return self._fit.scores[self.observation.model.bins :]

    @property
    def _box(self) -> Floats:
        """The limits (2, n) on `whitened` within which the search stays."""
        model, (measured, known) = self.observation.model, self._fit.data
        others = measured[model.bins :] + self.reach * [[-1], [1]]
        limits = np.hstack([np.where(self.limits == 0, -np.inf, self.limits), others])
        return (limits - known) / self.sigma

    def _boxed(self, X: Polyhedron, K: Floats, origin: Floats) -> Polyhedron:
        """X, which is measured from `origin`, cut by the limits."""
        known = (self._fit.data[1] + K @ origin)[: self.limits.shape[1]]
        lower, upper = np.where(self.limits == 0, -np.inf, self.limits) - known  # X has the zeros
        rows = K[: len(known)]
        kept = rows.any(axis=1) | (lower > 0) | (upper < 0)
        sigma = self.sigma[: len(known)][kept]
        return X.with_rows(rows[kept] / sigma[:, None], lower[kept] / sigma, upper[kept] / sigma)

    def _maximise(self, objective: Floats, X: Polyhedron | None = None) -> Floats | None:
        """Over the set, or its part within a smaller X. None if that is empty."""
        model, X, centre = self.observation.model, X or self._X, self._fit.x
        box = self._boxed(X.seen_from(centre), model.K, centre).rescaled(self.scale, len(X.rows))
        objective = objective / self.scale
        objective /= np.abs(objective).max() or 1.0
        if model.rows == model.bins:
            step = maximise(objective, box, scaled=True)
        else:
            step = self._maximise_in_ball(objective, box)
        return None if step is None else np.clip(centre + step / self.scale, X.lower, X.upper)

    def _maximise_in_ball(self, objective: Floats, box: Polyhedron) -> Floats | None:
        """With the box as constraints, this is an end of a chi-square of the Gaussian rows."""
        model, origin = self.observation.model, np.zeros(len(objective))
        start = maximise(origin, box, scaled=True) if box.violations(origin).any() else origin
        if start is None:
            return None
        K = model.K / self.sigma[:, None] / self.scale
        K[: model.bins] *= _TRACE
        solver = Solver.of(K, box, start.clip(box.lower, box.upper), self.observation.pool)
        fit = solver.fit(np.pad(self._misfit, (model.bins, 0)))
        if fit.chi2 > self.radius:
            return None
        end = fit.move(objective, np.inf, self.radius - fit.chi2)
        if end.status == RAY:
            raise SolverError(_NO_END)
        return end.fit.x
