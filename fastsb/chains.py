"""The chains of the uniform recipe, and whether they have mixed.

R-hat and the effective sample size are the rank-normalised, split versions of Vehtari, Gelman,
Simpson, Carpenter and Buerkner (2021).
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri
from scipy.stats import rankdata

from .calibration.uniform import default_regressor, predicted_quantiles
from .common.arrays import Floats, read_only
from .common.errors import warn_of_poor_fit
from .common.parallel import Pool, run
from .common.streams import Seed, Streams
from .common.validation import as_choice, as_count, as_floats, as_probability, check_size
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


def _halves(draws: ArrayLike) -> Floats:
    """Each chain cut in two, so that a trend shows as a disagreement."""
    chains = as_floats("draws", draws, 2)
    if (half := chains.shape[1] // 2) < 2 or not len(chains):
        raise ValueError(f"draws must be (chains, steps) with at least 4 steps, not {chains.shape}")
    return np.concatenate([chains[:, :half], chains[:, -half:]])


def _normal_scores(chains: Floats) -> Floats:
    return ndtri((rankdata(chains).reshape(chains.shape) - 3 / 8) / (chains.size + 1 / 4))


def _variances(chains: Floats) -> tuple[float, float]:
    """The variance within chains, and the estimate that adds the variance between them."""
    within, n = chains.var(axis=1, ddof=1).mean(), chains.shape[1]
    return within, within * (n - 1) / n + chains.mean(axis=1).var(ddof=1)


def r_hat(draws: ArrayLike) -> float:
    """How far chains (chains, steps) disagree. Trust them below 1.01; NaN if all are constant."""
    chains = _halves(draws)
    pairs = [_variances(_normal_scores(c)) for c in (chains, np.abs(chains - np.median(chains)))]
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(np.sqrt(np.fmax.reduce([pooled / within for within, pooled in pairs])))


def effective_sample_size(draws: ArrayLike) -> float:
    """How many independent draws the chains (chains, steps) are worth; NaN if all are constant."""
    chains = _normal_scores(_halves(draws))
    (within, pooled), n = _variances(chains), chains.shape[1]
    if not pooled:
        return math.nan
    power = np.abs(np.fft.rfft(chains - chains.mean(axis=1, keepdims=True), 2 * n)) ** 2
    correlation = 1 - (within - np.fft.irfft(power.mean(axis=0))[:n] / n) / pooled
    correlation[0] = 1.0
    # Geyer's rule: sums of neighbouring lags are positive and fall, until noise takes over.
    sums = np.maximum(np.minimum.accumulate(correlation[: n - n % 2].reshape(-1, 2).sum(axis=1)), 0)
    return float(chains.size / max(2 * sums.sum() - 1, 1 / math.log10(chains.size)))
