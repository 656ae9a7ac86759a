"""The set B of a nonlinear model: the x whose deviance is at most a radius."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...common import Floats, SolverError
from ...solvers.nonlinear import Accuracy
from ..ball import farthest_in_ball, nearest_in_ball
from ..base import Aim, BergerBoosSet, Outline

_PLACING = Accuracy(1e-3, 30)
_SHRINKINGS = 4
# The search may range a little beyond B.
_SPARE = 1.1


@dataclass(frozen=True)
class DevianceBall(BergerBoosSet):
    observation: Any  # a `NonlinearObservation`
    radius: float
    poor_fit: bool
    is_polytope = False

    def __post_init__(self) -> None:
        vars(self)["sigma"] = self.observation.sigma

    @property
    def largest_llr(self) -> float:
        return self.radius - self.observation.fit.deviance

    def in_slice(self, fit: Any, aims: list[Aim]) -> list[Floats]:
        """Aims pick points of the tangent problem. Fits to their means bring them to the slice."""
        points, budget = np.tile(fit.x, (len(aims), 1)), self.radius - fit.deviance
        moving = np.flatnonzero([aim.moves for aim in aims])
        if fit.pinned is None or budget <= self.observation.model.tie or not len(moving):
            return list(points)
        observation, h = self.observation, fit.pinned
        fitter, data, pool = observation.fitter, observation.data, observation.pool
        image, changes = self._on_tangent(fit, [aims[i] for i in moving], budget)
        for _ in range(_SHRINKINGS):
            wanted = np.stack(np.broadcast_arrays(image + changes + data[1], data[1]), axis=1)
            wanted[:, 0, : fitter.law.counted] = wanted[:, 0, : fitter.law.counted].clip(min=0)
            found = fitter.fit(wanted, fit.x[None], pool, h, (h @ fit.x)[None], _PLACING)
            rise = fitter.deviances_at(found.z, data, pool) - fit.deviance
            lifted = fitter.surface.lifted(found.z, pool)
            is_inside = found.is_met & (rise <= _SPARE * budget) & np.isfinite(lifted).all(axis=1)
            points[moving[is_inside]] = lifted[is_inside]
            shares = np.sqrt(budget / np.maximum(rise, budget)).clip(0.3, 0.9)
            moving, changes = moving[~is_inside], (changes * shares[:, None])[~is_inside]
            if not len(moving):
                break
        return list(points)

    def _on_tangent(self, fit: Any, aims: list[Aim], budget: float) -> tuple[Floats, Floats]:
        """The fit's image, and by how much each aim would change that if the model were linear."""
        observation, sigma = self.observation, self.sigma
        tangent = observation.fitter.tangent(fit.x, fit.pinned, sigma, observation.pool)
        steps = np.zeros((len(aims), observation.fitter.p))
        # These are proposals, which toys have yet to judge.
        with suppress(SolverError):
            here = tangent.solver.fit(tangent.reduce(fit.scores * sigma), None, (*tangent.h,))
            radius = here.chi2 + budget
            for step, aim in zip(steps, aims, strict=True):
                with suppress(SolverError):
                    if aim.target is None:
                        direction = tangent.reduce(aim.direction * sigma)
                        step[:] = farthest_in_ball(here, direction, radius)
                    else:
                        target = tangent.reduce(aim.target - tangent.image)
                        step[:] = nearest_in_ball(here, target, radius)
        return tangent.image * sigma, tangent.expand(steps @ tangent.solver.K.T) * sigma

    def whitened(self, z: Floats) -> Floats:
        fitter, pool = self.observation.fitter, self.observation.pool
        images = fitter.surface.images(np.atleast_2d(z)[:, : fitter.p], pool)
        return images.reshape(*z.shape[:-1], -1) / self.sigma

    def whitened_by_least_squares(self, z: Floats) -> Floats:
        tangent, p = self.observation.tangent(), self.observation.fitter.p
        step = (z - self.observation.fit.x)[:p]
        return tangent.image + tangent.expand(tangent.solver.K @ step)

    def extent(self, H: Floats) -> Floats:
        return self.observation.endpoints(H, self.largest_llr)

    def meets(self, h: Floats, z: Floats, llr: float) -> bool:
        return llr <= self.largest_llr

    def farthest(self, h: Floats) -> Floats:
        return self.observation.endpoint(h, 1.0, self.largest_llr).fit.x

    def support(self, h: Floats) -> Floats | None:
        end = self.observation.endpoint(h, 1.0, self.largest_llr)
        return None if np.isinf(end.value) else end.fit.x

    def outline(self) -> Outline:
        raise ValueError("sampling the set B needs a linear model")
