"""Intervals from sign-perturbed sums, cut by the constraints."""

import math
from dataclasses import dataclass

import numpy as np

from ..calibration.perturbations import Perturbations, Scheme, check_rank, perturb
from ..common.arrays import Floats, pad
from ..common.streams import Streams
from ..likelihoods.base import Model, Observation
from ..likelihoods.gaussian import GaussianModel, GaussianObservation
from ..solvers.least_squares import Solver
from ..solvers.workspace import new_system
from .base import Method, Outcome, exact_ends

# An ellipsoid is taken to be at least this wide beside y, so that the solver can resolve it.
_RESOLUTION = 1e-9


@dataclass(frozen=True, kw_only=True)
class SPS(Scheme, Method):
    """Sign-perturbed sums (Csaji, Campi and Weyer, 2015). Proved for independent symmetric noise.

    Parameters
    ----------
    block
        How many consecutive rows share a sign, for noise that depends on its neighbours.
    ridge
        The weight of `|x|^2` in the fit. Choose it without looking at y.
    perturbations
        The number of sums. By default 100, or more for a level above 0.95.
    """

    block: int = 1
    ridge: float = 0.0
    perturbations: int | None = None

    name = "sps"

    def check(self, model: Model, level: float) -> None:
        if not isinstance(model, GaussianModel):
            raise ValueError('method "sps" needs symmetric noise, and counts are not: use "adaosb"')
        if not self.ridge:
            check_rank("K", model.rank, (model.bins, model.unknowns))
        self.sums_at(level)

    def solve(self, observation: Observation, H: Floats, level: float, streams: Streams) -> Outcome:
        assert isinstance(observation, GaussianObservation)
        assert observation.white is not None
        model, p = observation.model, observation.model.unknowns
        design = model.K if model.basis is None else model.basis @ model.K
        to_x = model.feasible.coordinates.rows(np.eye(p))
        sums = perturb(design, observation.white, to_x, self, level, streams, observation.pool)
        ends, region = sums.ends(H[:, :p]), model.feasible.region
        if np.isfinite([region.all_lower, region.all_upper]).any():
            low, high = _constrained_ends(observation, sums, H)
            ends = np.array([np.maximum(low, ends[0]), np.minimum(high, ends[1])])
            crossed = ends[0] - ends[1] > 1e-12 * np.abs(ends).sum(axis=0)
            ends[:, crossed | (low == np.inf)] = np.nan
        message = sums.why_unbounded() if np.isinf(ends).any() else None
        return Outcome(exact_ends(ends, math.nan), message=message)


def _constrained_ends(observation: GaussianObservation, sums: Perturbations, H: Floats) -> Floats:
    """Each perturbation's ellipsoid, cut by X, is an endpoint problem of unit radius."""
    feasible, pool = observation.model.feasible, observation.pool
    rows, targets = np.concatenate([H, H]), np.repeat([-np.inf, np.inf], len(H))
    scales, centres, radii = sums.ellipsoids()
    widths = np.maximum(np.sqrt(radii), _RESOLUTION * (sums.signal or 1.0))

    def extremes(i: int) -> Floats:
        K = (scales[i, :, None] * sums.V[i].T @ sums.root / widths[i])[scales[i] > 0]
        y = K @ sums.estimate + centres[i][scales[i] > 0] / widths[i]
        fit = Solver(new_system(K, feasible.region), len(K), pad(feasible.start), pool).fit(pad(y))
        return -targets if fit.chi2 > 1 else fit.move_each(rows, targets, 1 - fit.chi2)[0]

    return sums.hull(*np.split(np.array(pool.map(extremes, range(len(radii)))), 2, axis=1))
