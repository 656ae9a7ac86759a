"""The chains of the uniform recipe, and whether they have mixed."""

import math
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from .calibration.uniform import default_regressor, predicted_quantiles
from .common.arrays import Floats, read_only
from .common.errors import warn_of_poor_fit
from .common.mixing import effective_sample_size, r_hat
from .common.parallel import Pool, run
from .common.streams import Seed, Streams
from .common.validation import as_choice, as_count, as_probability, check_size
from .likelihoods.base import BergerBoosSet
from .methods import AdaOSB
from .problem import Problem, model_of
from .sampling import CHAINS, anchors_for, draw_points

__all__ = ["Ensemble", "effective_sample_size", "ensemble", "r_hat"]


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Chains `points` (chains, steps, p), and the `quantiles` (chains, steps) predicted there."""

    points: Floats
    quantiles: Floats


def ensemble(
    problem: Problem,
    y: ArrayLike,
    h: ArrayLike,
    *,
    level: float = 0.95,
    steps: int = 1750,
    sampler: str = "vaidya",
    regressor: Any = None,
    rng: Seed = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> Ensemble:
    """The second sample of the uniform recipe, chain by chain, with its predicted quantiles.

    `sampler` is "vaidya", for 12 chains of `steps` points, or "hit-and-run", for 16.
    """
    model, y = model_of(problem), problem._data(y)
    H, _ = model.functionals(problem._unknowns("h", h)[None])
    level, streams = as_probability("level", level), Streams.of(rng)
    sampler = as_choice("sampler", sampler, CHAINS)
    shape = CHAINS[sampler], as_count("steps", steps, minimum=4)
    check_size("the ensemble", (*shape, model.unknowns))
    recipe = AdaOSB(calibration="uniform", regressor=regressor)
    recipe.check(model, level)
    eta = recipe.eta_at(level)

    def job(pool: Pool) -> tuple[BergerBoosSet, Floats, Floats]:
        region = model.observe(y, pool).berger_boos(eta)
        anchors = anchors_for(region, H, level)
        training, points = (
            draw_points(region, math.prod(shape), sampler, streams[i], anchors=anchors)
            for i in (2, 0)
        )
        fitted = default_regressor() if regressor is None else regressor
        quantiles = predicted_quantiles(
            region.observation, training, points, H, level + eta, fitted, streams[1]
        )
        return region, model.to_x(points), quantiles[0]

    region, points, quantiles = run(job, workers, progress)
    if region.poor_fit:
        warn_of_poor_fit(model.statistic, region.observation.s2, model.bins)
    return Ensemble(read_only(points.reshape(*shape, -1)), read_only(quantiles.reshape(shape)))
