"""The tests of a forward model.

Whatever part of the data lies outside the range of K is noise alone under a true model, whatever
x is. Its size gives the overall test, and its smooth components the smooth one.
"""

from typing import NamedTuple

import numpy as np

from ..common import Floats, Streams, check_size
from ..common.monte_carlo import simulate
from ..likelihoods import Observation
from .calibration import Reference, selected_deviance
from .residuals import Residuals


class Test(NamedTuple):
    statistic: float
    dof: int
    pvalue: float
    draws: int = 0


class Findings(NamedTuple):
    geometry: Residuals
    tests: dict[str, Test]
    directions: Floats
    reference: Reference


def findings(
    observation: Observation, order: int, penalty: float, draws: int, streams: Streams
) -> Findings:
    """Under Gaussian noise each statistic has a known law. Under any other it is simulated."""
    model, fitted = observation.model, observation.residuals()
    geometry = Residuals(fitted.values, fitted.basis, model.bins, fitted.whitener)
    directions = geometry.smooth_directions(order, fitted.informative[: model.bins])
    spare = max(geometry.spare - int(np.sum(~fitted.informative)), 0)

    def statistics(residuals: Floats, totals: Floats) -> Floats:
        overall = np.sum(geometry.outside(residuals.T) ** 2, axis=0)
        smooth = selected_deviance(residuals @ directions, penalty)
        return np.column_stack([overall, smooth, totals])

    def toys(generator: np.random.Generator, count: int) -> Floats:
        return statistics(*fitted.toys(generator, count))

    (observed,) = statistics(fitted.values[None], np.array([observation.s2]))
    dofs = {"overall": spare, "smooth": directions.shape[1], "constraints": model.rows}
    possible = {"overall": spare > 0, "smooth": 0 < dofs["smooth"] < spare, "constraints": True}
    if model.is_normal:
        # The truth's own chi-square is no smaller than the best fit's, so this is conservative.
        observed[-1], dofs["constraints"], draws = observation.fit.chi2, len(model.K), 0
        limits = model.feasible.region.all_lower, model.feasible.region.all_upper
        possible["constraints"] = bool(len(model.K) and np.isfinite(limits).any())
        references = {name: Reference(dof) for name, dof in dofs.items()}
    else:
        # Toys at the best fit are not refitted. The fit lies deeper in X than the truth, since it
        # absorbs upward fluctuations, so refitted toys would fit too well.
        check_size("the table of toys", (draws, len(dofs)))
        simulated = simulate(toys, draws, model.normals_per_toy, streams, observation.pool)
        references = dict(zip(dofs, map(Reference, dofs.values(), simulated.T), strict=True))
    tests = {
        name: Test(value, dofs[name], references[name].pvalue(value), draws)
        for name, value in zip(dofs, observed.tolist(), strict=True)
        if possible[name]
    }
    return Findings(geometry, tests, directions, references["smooth"])
