"""The tests of a forward model, for each kind of noise.

Whatever part of the data lies outside the range of K is noise alone under a true model, whatever
x is. Its size gives the overall test, and its smooth components the smooth one.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from ..common.arrays import Floats, range_basis
from ..common.parallel import Pool, spans
from ..common.streams import Streams
from ..likelihoods.gaussian import GaussianModel
from ..likelihoods.poisson import PoissonModel, Toys
from ..problem import Problem
from .calibration import Reference, selected_deviance
from .residuals import Residuals

_COUNTS_PER_TASK = 1 << 16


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


def gaussian_findings(
    model: GaussianModel, problem: Problem, y: Floats, order: int, penalty: float, pool: Pool
) -> Findings:
    observation, noise = model.observe(y, pool), model.noise
    residuals = noise.whiten(y - problem.background - problem.K @ model.to_x(observation.fit.x))
    whitener = None if noise.cov is None else noise.whiten(np.diag(np.sqrt(np.diag(noise.cov)))).T
    geometry, tests = Residuals(residuals, model.basis, len(y), whitener), {}
    directions = geometry.smooth_directions(order)
    reference = Reference(directions.shape[1])
    if geometry.spare:
        outside = observation.outside
        tests["overall"] = Test(outside, geometry.spare, float(chdtrc(geometry.spare, outside)))
    if 0 < reference.dof < geometry.spare:
        deviance = float(selected_deviance(residuals @ directions, penalty))
        tests["smooth"] = Test(deviance, reference.dof, reference.pvalue(deviance))
    region = model.feasible.region
    if model.rank and np.isfinite([region.all_lower, region.all_upper]).any():
        # The truth's own chi-square is no smaller than the best fit's, so this is conservative.
        inside = observation.fit.chi2
        tests["constraints"] = Test(inside, model.rank, float(chdtrc(model.rank, inside)))
    return Findings(geometry, tests, directions, reference)


def poisson_findings(
    model: PoissonModel,
    y: Floats,
    order: int,
    penalty: float,
    draws: int,
    streams: Streams,
    pool: Pool,
) -> Findings:
    """Toys at the best fit are not refitted. The fit lies deeper in X than the truth, since it
    absorbs upward fluctuations, so refitted toys would fit too well."""
    observation, n, counted = model.observe(y, pool), model.bins, model.counted
    toys = Toys(model, observation.fit.state.mean)
    variance = np.where(np.arange(n) < counted, (toys.means + model.mean_variance)[:n], 1.0)
    # A bin that is fitted as empty holds no count, and says nothing more.
    weights = 1 / np.sqrt(np.where(variance > 1e-9, variance, np.inf))

    def whitened(data: Floats) -> Floats:
        means = toys.means + data[..., 1, :] - model.background
        return (data[..., 0, :] - means)[..., :n] * weights

    basis = range_basis(model.K * weights[:, None])[0]
    geometry = Residuals(whitened(observation.data), basis, counted)
    spare = max(geometry.spare - int(np.sum(weights == 0)), 0)
    directions = geometry.smooth_directions(order, weights[:counted] > 0)

    def statistics(data: Floats) -> Floats:
        residuals = whitened(data)
        return np.column_stack(
            [
                np.sum(geometry.outside(residuals.T) ** 2, axis=0),
                selected_deviance(residuals @ directions, penalty),
                model.deviances(data, toys.means - model.background),
            ]
        )

    def task(span: slice) -> Floats:
        return statistics(toys.draw(span.stop - span.start, streams[span.start].generator()))

    simulated = np.concatenate(pool.map(task, spans(draws, max(_COUNTS_PER_TASK // n, 1))))
    dofs = {"overall": spare, "smooth": directions.shape[1], "constraints": n}
    references = dict(zip(dofs, map(Reference, dofs.values(), simulated.T), strict=True))
    possible = {"overall": spare > 0, "smooth": 0 < dofs["smooth"] < spare, "constraints": True}
    tests = {
        name: Test(value, dofs[name], references[name].pvalue(value - model.tie), draws)
        for name, value in zip(dofs, statistics(observation.data[None])[0].tolist(), strict=True)
        if possible[name]
    }
    return Findings(geometry, tests, directions, references["smooth"])
