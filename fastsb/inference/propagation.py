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

_STEP = 0.02  # of the llr, by which a slope is taken


class FitPoint(NamedTuple):
    x: Floats
    scores: Floats  # the log likelihood's slope in each whitened mean


class FreeEnd(NamedTuple):
    """An end that the data decide, and not a constraint alone."""

    fit: FitPoint
    gain: float  # |2 d mu / d llr|, in the user's units


class Propagation(NamedTuple):
    best: FitPoint
    # The middle (k,) of the range where the llr is at most one, or NaN if that is unbounded. Where
    # the likelihood is flat or ragged, its maximum is an accident of the noise, and this is not.
    centres: Floats
    half_lengths: Floats  # (k,) of that range
    ends: list[list[FreeEnd]]


def propagate(
    problem: Problem, y: Floats, h: Asked, workers: int | None, progress: bool | None
) -> Propagation:
    """y is as the solver takes it, and may be expected values."""
    model, quantities = likelihood_of(problem), quantities_of(problem, h)

    def job(pool: Pool) -> Propagation:
        pool.expect("fitting", (1 + 0.4 * len(quantities)) * model.first_fit_cost)
        observation = model.observe(y, pool)
        best = FitPoint(model.to_x(observation.fit.x), observation.scores(observation.fit))

        def follow(task: tuple[Profile, float]) -> tuple[float, float, list[FreeEnd]]:
            profile, unit = task
            before, outer = (
                [profile.end(sign, llr) for sign in (-1, 1)] for llr in (1 - _STEP, 1.0)
            )
            ends = [
                FreeEnd(
                    FitPoint(model.to_x(end.fit.x), observation.scores(end.fit)),
                    2 * unit * abs(end.value - near.value) / _STEP,
                )
                for near, end in zip(before, outer, strict=True)
                if end.status == BUDGET and math.isfinite(end.value)
            ]
            low, high = (unit * end.value for end in outer)
            return (
                (low + high) / 2 if math.isfinite(high - low) else math.nan,
                (high - low) / 2,
                ends,
            )

        tasks = zip(quantities.profiles(observation), quantities.units.tolist(), strict=True)
        centres, half_lengths, ends = zip(*pool.map(follow, list(tasks)), strict=True)
        return Propagation(best, np.array(centres), np.array(half_lengths), list(ends))

    return run(job, workers, progress)
