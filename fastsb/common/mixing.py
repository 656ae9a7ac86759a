"""Whether Markov chains have mixed.

R-hat and the effective sample size are the rank-normalised, split versions of Vehtari, Gelman,
Simpson, Carpenter and Buerkner (2021).
"""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri
from scipy.stats import rankdata

from .arrays import Floats
from .validation import as_floats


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
