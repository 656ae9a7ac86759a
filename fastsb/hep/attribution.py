"""The pull of each source of uncertainty, and how far it moves the ends of an interval."""

from typing import Any

import numpy as np

from ..common import Floats
from ..inference.propagation import FitPoint, FreeEnd, Propagation
from ..problem import Problem
from .fine_model import FineModel

STATISTICS, SIMULATION, UNRESOLVED = "statistics", "simulation", "unresolved shape"


def _white_effects(model: FineModel, problem: Problem) -> Floats:
    """Those (m, n) of the named nuisance parameters, as the scores see them."""
    effects = np.zeros((len(model.nuisances), len(problem.K)))
    for row, one in zip(effects, model.nuisances.values(), strict=True):
        row[: len(one.effect)] = one.effect
    return problem.noise.whiten(effects) if len(effects) else effects


def pulls_of(model: FineModel, problem: Problem, best: FitPoint) -> dict[str, float]:
    """At the best fit, each parameter balances the pull of the data on its effect."""
    pulls = zip(model.nuisances.items(), _white_effects(model, problem) @ best.scores, strict=True)
    return {name: float(np.clip(pull, *one.bounds)) for (name, one), pull in pulls}


def errors_by_source(
    model: FineModel, problem: Problem, y: Floats, found: Propagation
) -> dict[str, Floats]:
    """How far one standard deviation of each source moves the ends (k,), on their average.

    `UNRESOLVED` is what they leave of the half length, when they are added in quadrature.
    """
    effects, best = _white_effects(model, problem), found.best
    if (noise := model.data_noise) is not None:
        root = np.diag(np.sqrt(noise)) if noise.ndim == 1 else np.linalg.cholesky(noise).T
        root = problem.noise.whiten(np.pad(root, ((0, 0), (0, len(y) - len(root)))))

    def at(end: FreeEnd) -> Floats:
        change = end.fit.scores - best.scores
        if noise is None:
            own, others = _variances_of_counts(problem, y, best, end.fit)
        else:
            own = float(np.sum((root @ change) ** 2))
            others = float(change @ change) - own
        named = (effects @ change) ** 2
        rest = max(others - named.sum(), 0.0) if model.has_simulation_errors else 0.0
        return end.gain * np.sqrt([own, rest, *named])

    names = [STATISTICS, SIMULATION, *model.nuisances]
    errors = np.zeros((len(found.ends), len(names)))
    for row, ends in zip(errors, found.ends, strict=True):
        row += np.mean([at(end) for end in ends], axis=0) if ends else 0.0
    columns = dict(zip(names, errors.T, strict=True))
    columns[UNRESOLVED] = (found.half_lengths - np.linalg.norm(errors, axis=1)).clip(0)
    if not model.has_simulation_errors:
        del columns[SIMULATION]
    return columns


def _variances_of_counts(
    problem: Problem, y: Floats, best: FitPoint, end: FitPoint
) -> tuple[float, float]:
    """Those of the change in the scores: from the counts, and from all else."""
    noise: Any = problem.noise
    n, change = noise.counted(len(y)), end.scores - best.scores
    spread = np.zeros(n) if noise.response_sigma is None else noise.response_sigma**2
    moved = np.abs(problem.K[:n] @ (end.x - best.x) + spread * change[:n])
    # The score of an empty bin never changes, so take its share of the deviance.
    own = moved @ np.where(y[:n] > 0, np.abs(change[:n]), 2.0)
    return float(own), float(spread @ change[:n] ** 2 + change[n:] @ change[n:])
