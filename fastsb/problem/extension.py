"""How nuisance parameters enter a problem, whatever its noise.

Each becomes one more unknown, and its measurement one more row. Those that can be profiled in
closed form go into the noise instead, which gives the same llr.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..common import Floats, as_vectors, check_size, read_only
from ..common.validation import check_unknowns
from ..constraints.rows import with_more_unknowns
from ..functions import Extended
from ..likelihoods import Noise, Statement
from .nuisances import Nuisance, Parameters


class Extension(NamedTuple):
    """A problem with its nuisance parameters written in."""

    statement: Statement
    noise: Noise
    unknown: Parameters
    absorbed: dict[str, Nuisance]  # into the noise or, if they are fixed, the background

    def fitted(
        self, y: Floats, fit: Floats, expected: Callable[[Floats], Floats]
    ) -> dict[str, float]:
        """The value of each parameter at the best fit to y."""
        statement, names = self.statement, self.unknown.names
        bins = statement.bins
        values = dict(zip(names, fit[len(fit) - len(names) :].tolist(), strict=True))
        if self.absorbed:
            effects = np.pad(_effects(self.absorbed, bins).T, ((0, 0), (0, len(y) - bins)))
            pulls = self.noise.whiten(effects) @ self.noise.whiten(y - expected(fit))
            for (name, one), pull in zip(self.absorbed.items(), pulls.tolist(), strict=True):
                values[name] = one.value + one.sigma**2 * pull
        return values


def as_nuisances(given: Any, bins: int) -> dict[str, Nuisance]:
    if not isinstance(given, Mapping):
        raise ValueError("nuisances must be a dict from each parameter's name to a Nuisance")
    for name, one in given.items():
        if not (isinstance(name, str) and isinstance(one, Nuisance)):
            raise ValueError(f"nuisances[{name!r}] must be a fastsb.Nuisance, named by a string")
        as_vectors(f"the effect of nuisances[{name!r}]", one.effect, bins, "rows in K")
    return dict(given)


def extend(given: Statement, noise: Noise, nuisances: dict[str, Nuisance]) -> Extension:
    (n, p), background, constraints = given.K.shape, given.background, given.constraints
    variance, absorbed, unknown = np.zeros(n), {}, {}
    for name, one in nuisances.items():
        is_gaussian = one.sigma < np.inf and np.isinf(one.bounds).all()
        if one.per_bin:
            variance += (one.sigma * one.effect) ** 2
        elif not one.sigma or (is_gaussian and noise.absorbs(one.sigma * one.effect)):
            absorbed[name] = one
        else:
            unknown[name] = one
            continue
        background = background + one.value * one.effect

    parameters, K = Parameters.of(unknown), given.K
    measured = parameters.is_measured
    if nuisances:
        effects = _effects(absorbed, n) * Parameters.of(absorbed).sigma
        noise = noise.with_nuisances(variance, effects, parameters.sigma[measured])
    if unknown:
        rows = np.eye(len(unknown))[measured]
        check_size("K with its nuisances", (n + len(rows), p + len(unknown)))
        K = read_only(np.block([[K, _effects(unknown, n)], [np.zeros((len(rows), p)), rows]]))
        check_unknowns("K with its nuisances", K)
        background = np.pad(background, (0, len(rows)))
        constraints = with_more_unknowns(constraints, p, parameters.lower, parameters.upper)
    nominal = parameters.value.clip(parameters.lower, parameters.upper)
    forward, starts = given.forward, given.starts
    if unknown and forward and starts is not None:
        forward = Extended(forward, K[:, p:].copy())
        starts = np.hstack([starts, np.tile(nominal, (len(starts), 1))])
    statement = Statement(K, read_only(background), constraints, n, nominal, forward, starts)
    return Extension(statement, noise, parameters, absorbed)


def _effects(nuisances: dict[str, Nuisance], bins: int) -> Floats:
    return np.reshape([one.effect for one in nuisances.values()], (-1, bins)).T
