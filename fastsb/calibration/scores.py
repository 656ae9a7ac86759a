"""How high the llr's quantile is at several truths, and which way it rises, from a few toys.

All truths see the same noise, so their differences are far more precise than their values.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, softmax

from ..common import Floats, Streams
from ..common.monte_carlo import Quantile, estimate_quantile
from .splitting import RARE, relative_variance
from .toys import Toys

# For a rare tail: the toys that look for its directions, and the factor on their noise at first.
_PILOT, _WIDER = 16, 2.0
_PASSES = 3  # of each toy, whose own gradient corrects its push


class Score(NamedTuple):
    quantile: Quantile
    smoothed: float  # a steadier quantile, for comparisons
    gradient: Floats  # of its root, in the expected data


def toys_behind_score(tail: float, draws: int) -> int:
    """How many fits of toys the score of one truth takes."""
    return _PILOT + _PASSES * draws if tail < RARE else draws


def scores_at(
    toys: Toys, truths: list[Floats], tail: float, draws: int, streams: Streams
) -> list[Score]:
    return (_pushed_scores if tail < RARE else _plain_scores)(toys, truths, tail, draws, streams)


def _plain_scores(
    toys: Toys, truths: list[Floats], tail: float, draws: int, streams: Streams
) -> list[Score]:
    """From the toys around and beyond the quantile."""

    def summed_gradients(llr: Floats, shifts: Floats) -> Floats:
        top = np.argsort(-llr)[: max(round(2 * tail * len(llr)), 2)]
        return toys.root_gradients(llr[top], shifts[top]).sum(axis=0)

    nulls, level = toys.nulls(truths), 1 - tail
    samples, gradients = [], np.zeros((len(truths), len(toys.model.K)))
    for normals in toys.normals(draws, streams):
        # Each block picks its own larger draws, so that no gradients need be stored.
        fitted = toys.fit((null, normals) for null in nulls)
        gradients += [summed_gradients(*own) for own in fitted]
        samples.append([llr for llr, _ in fitted])
    llr = np.sort(np.concatenate(samples, axis=1), axis=1)
    first, last = (round(draws * (level + side * 0.8 * min(tail, level))) for side in (-1, 1))
    smoothed = np.sqrt(llr[:, first : last + 1]).mean(axis=1) ** 2
    quantiles = [estimate_quantile(own, level) for own in llr]
    return list(map(Score, quantiles, smoothed.tolist(), gradients / (2 * tail * draws)))


def _pushed_scores(
    toys: Toys, truths: list[Floats], tail: float, draws: int, streams: Streams
) -> list[Score]:
    """For a rare tail, from toys whose noise is pushed out to it, on either side of h'x.

    The mean root of their llr is about the root of the quantile. That serves to compare truths.
    """
    model, generator, length = toys.model, streams.generator(), -ndtri(tail)
    nulls, shape = toys.nulls(truths), (len(truths), 2, draws // 2, -1)

    def slopes_of(gradients: Floats) -> Floats:
        return np.array(list(map(model.slope_in_normals, truths, gradients)))

    pilot = _WIDER * generator.standard_normal((_PILOT, model.normals_per_toy))
    largest = [shifts[np.argmax(llr)] for llr, shifts in toys.fit((one, pilot) for one in nulls)]
    slopes = slopes_of(np.array(largest))[:, None, None] * np.array([1, -1])[:, None, None]
    noise = generator.standard_normal((draws // 2, model.normals_per_toy))
    for _ in range(_PASSES):
        normals = _pushed(noise, slopes, length).reshape(len(truths), -1, noise.shape[1])
        llr, shifts = map(np.array, zip(*toys.fit(zip(nulls, normals, strict=True)), strict=True))
        gradients = toys.root_gradients(llr, shifts).reshape(shape)
        slopes = slopes_of(gradients)
    # The tails of the two sides add, and each falls as a normal one does.
    exponents = length * np.sqrt(llr).reshape(shape).mean(axis=(2, 3))
    values = ((np.logaddexp(*exponents.T) / length) ** 2).tolist()
    gradients = np.einsum("ts,tsn->tn", softmax(exponents, axis=1), gradients.mean(axis=2))
    error = 2 * math.sqrt(relative_variance(tail) / draws)  # as so many toys would leave it
    return list(map(Score, (Quantile(value, error) for value in values), values, gradients))


def _pushed(noise: Floats, slopes: Floats, length: float) -> Floats:
    """Noise (N, m) as it is in the tail, given the slopes (..., N, m) of each toy's root there.

    The tail's law is about the normal one times `exp(theta root)`. To second order that moves a toy
    by theta times the mean slope, plus half of what its own slope differs by. Theta makes this law
    as unlikely as a shift by `length`. The noise along the mean slope is left out, as mere scatter.
    """
    mean = slopes.mean(axis=-2, keepdims=True)
    own, steepness = slopes - mean, np.sum(mean**2, axis=-1, keepdims=True) + 1e-100
    variance = steepness + np.sum(own**2, axis=(-2, -1), keepdims=True) / (2 * len(noise))
    across = noise - np.sum(noise * mean, axis=-1, keepdims=True) * mean / steepness
    return across + length * (mean + own / 2) / np.sqrt(variance)
