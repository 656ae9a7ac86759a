"""Intervals from sign-perturbed sums, cut by the constraints."""

from dataclasses import dataclass

import numpy as np

from ..calibration.perturbations import Perturbations, Scheme, check_rank, perturb
from ..common import Floats, Streams
from ..likelihoods import Model
from ..likelihoods.additive import AdditiveData
from ..solvers import Solver
from .base import Method, Outcome, Question, check_linear, exact_ends

# An ellipsoid is taken to be at least this wide beside y, so that the solver can resolve it.
_RESOLUTION = 1e-9


@dataclass(frozen=True, kw_only=True)
class SPS(Scheme, Method):
    """Sign-perturbed sums (Csaji, Campi and Weyer, 2015). Proved for independent symmetric noise.

    The noise may be `Symmetric()` or `Gaussian`, and K needs independent columns.
    `method="sps"` is the same as `method=SPS()`.

    Parameters
    ----------
    block : int
        How many consecutive rows share a sign, for noise that depends on its neighbours.
    ridge : float
        The weight of `|x|^2` in the fit. Choose it without looking at y.
    perturbations : int
        The number of sums. None stands for 100, or more for a level above 0.95.

    Raises
    ------
    ValueError
        For a bad option.

    Examples
    --------
    >>> import fastsb, numpy as np
    >>> y = 5 + np.repeat(np.random.default_rng(0).laplace(size=50), 4)  # in runs of four
    >>> problem = fastsb.Problem(np.ones((200, 1)), noise=fastsb.Symmetric(), constraints=None)
    >>> mean = fastsb.interval(problem, y, h=[1], method=fastsb.SPS(block=4), rng=0)
    >>> mean.low < 5 < mean.high
    True
    """

    always_recorded = ("block", "ridge")

    block: int = 1
    ridge: float = 0.0
    perturbations: int | None = None

    name = "sps"

    def check(self, model: Model, question: Question) -> None:
        check_linear(self.name, model, question)
        if not model.is_symmetric:
            raise ValueError('method "sps" needs symmetric noise, and counts are not: use "adaosb"')
        if not self.ridge:
            check_rank("K", len(model.K), (model.rows, model.unknowns))
        self.sums_at(question.level)

    def simulates(self, model: Model) -> bool:
        return True

    def solve(self, observation: AdditiveData, question: Question, streams: Streams) -> Outcome:
        H, level = question.quantities.rows, question.level
        model, p = observation.model, observation.model.unknowns
        design = model.expand(model.K.T).T
        to_x = model.feasible.coordinates.rows(np.eye(p))
        sums = perturb(design, observation.white, to_x, self, level, streams, observation.pool)
        ends, region = sums.ends(H), model.feasible.region
        if np.isfinite([region.all_lower, region.all_upper]).any():
            low, high = _constrained_ends(observation, sums, H)
            ends = np.array([np.maximum(low, ends[0]), np.minimum(high, ends[1])])
            crossed = ends[0] - ends[1] > 1e-12 * np.abs(ends).sum(axis=0)
            ends[:, crossed | (low == np.inf)] = np.nan
        message = sums.why_unbounded() if np.isinf(ends).any() else None
        return Outcome(exact_ends(ends, np.nan), message=message)


def _constrained_ends(observation: AdditiveData, sums: Perturbations, H: Floats) -> Floats:
    """Each perturbation's ellipsoid, cut by X, is an endpoint problem of unit radius."""
    feasible, pool = observation.model.feasible, observation.pool
    rows, targets = np.concatenate([H, H]), np.repeat([-np.inf, np.inf], len(H))
    scales, centres, radii = sums.ellipsoids()
    widths = np.maximum(np.sqrt(radii), _RESOLUTION * (sums.signal or 1.0))

    def extremes(i: int) -> Floats:
        K = (scales[i, :, None] * sums.V[i].T @ sums.root / widths[i])[scales[i] > 0]
        y = K @ sums.estimate + centres[i][scales[i] > 0] / widths[i]
        fit = Solver.of(K, feasible.region, feasible.start, pool).fit(y)
        return -targets if fit.chi2 > 1 else fit.move_each(rows, targets, 1 - fit.chi2)[0]

    return sums.hull(*np.split(np.array(pool.map(extremes, range(len(radii)))), 2, axis=1))
