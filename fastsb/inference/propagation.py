"""A central value for each quantity, and how errors in the data reach its profile interval.

An end mu of that interval is where the llr is one. By the envelope theorem, a change b of the
expected data moves it by `2 (d mu / d llr) b' (scores at the end - scores at the best fit)`.
"""

import math
from typing import NamedTuple

import numpy as np

from ..common import Floats, Pool, run
from ..problem import Asked, Problem, Profile, likelihood_of, quantities_of
from ..solvers import BUDGET

# The llr of the inner range behind a central value, and the step by which a slope is taken.
_INNER, _STEP = 0.25, 0.02


class FitPoint(NamedTuple):
    x: Floats
    scores: Floats  # the log likelihood's slope in each whitened mean


class FreeEnd(NamedTuple):
    """An end that the data decide, and not a constraint alone."""

    fit: FitPoint
    gain: float  # |2 d mu / d llr|, in the user's units


class Propagation(NamedTuple):
    best: FitPoint
    centres: Floats  # (k,) NaN where the range is unbounded
    half_lengths: Floats  # (k,) of the range where the llr is at most one
    ends: list[list[FreeEnd]]


def _centre(inner: list[float], outer: list[float]) -> float:
    """The middle of the range, extrapolated to an llr of zero.

    Where the likelihood is regular that is its maximum. Where it is flat or ragged the maximum is
    an accident of the noise, and this is not.
    """
    if not math.isfinite(outer[1] - outer[0]):
        return math.nan
    middle = (sum(inner) - _INNER * sum(outer)) / (1 - _INNER) / 2
    return min(max(middle, inner[0]), inner[1])


def propagate(
    problem: Problem, y: Floats, h: Asked, workers: int | None, progress: bool | None
) -> Propagation:
    """y is as the solver takes it, and may be expected values."""
    model, quantities = likelihood_of(problem), quantities_of(problem, h)

    def job(pool: Pool) -> Propagation:
        pool.expect("fitting", (1 + 0.6 * len(quantities)) * model.first_fit_cost)
        observation = model.observe(y, pool)
        best = FitPoint(model.to_x(observation.fit.x), observation.scores(observation.fit))

        def follow(task: tuple[Profile, float]) -> tuple[float, float, list[FreeEnd]]:
            profile, unit = task
            inner, before, outer = (
                [profile.end(sign, llr) for sign in (-1, 1)] for llr in (_INNER, 1 - _STEP, 1.0)
            )
            ends = [
                FreeEnd(
                    FitPoint(model.to_x(end.fit.x), observation.scores(end.fit)),
                    2 * unit * abs(end.value - near.value) / _STEP,
                )
                for near, end in zip(before, outer, strict=True)
                if end.status == BUDGET and math.isfinite(end.value)
            ]
            small, large = ([unit * end.value for end in pair] for pair in (inner, outer))
            return _centre(small, large), (large[1] - large[0]) / 2, ends

        tasks = zip(quantities.profiles(observation), quantities.units.tolist(), strict=True)
        centres, half_lengths, ends = zip(*pool.map(follow, list(tasks)), strict=True)
        return Propagation(best, np.array(centres), np.array(half_lengths), list(ends))

    return run(job, workers, progress)
