"""Hamiltonian Monte Carlo on a folded spectrum, with paths of random length.

The position z holds the logits of the free parameters within their bounds. The step adapts by the
dual averaging of Hoffman and Gelman (2014).
"""

import math
from typing import NamedTuple

import numpy as np

from ..counts.deviance import score
from ..counts.totals import checked_deviance
from ..jit import Floats, Ints, kernel, step
from .fold import Folding, fold, spline_weight

# A tabulated prior spans logits this far either way, and is constant beyond.
PRIOR_REACH = 80.0
DIVERGENCE = 1000.0
_ACCEPTANCE = 0.8
# A path lasts this many radians of a Gaussian's orbit.
_SHORTEST, _LONGEST = 0.25 * math.pi, 0.85 * math.pi
_MOST_STEPS = 256

# Indices into Chain.tuning, and the columns of the record.
STEP, ANCHOR, SHORTFALL, MEAN_LOG_STEP, ROUNDS = range(5)
ACCEPTANCE, DIVERGED, GRADIENTS = range(3)


class Posterior(NamedTuple):
    model: Folding
    counts: Floats  # (n,)
    free: Ints  # (d,) the parameters that vary
    measured: Floats  # (P,) each parameter's calibration, and one over its variance, or zero
    precision: Floats
    priors: Floats  # (d, nodes) log densities, on an even grid of z with a border of one node


class Chain(NamedTuple):
    root: Floats  # (d, d) times its transpose is the inverse mass matrix
    tuning: Floats
    stop: Ints  # (1,) set from another thread to abandon the chain
    z: Floats  # (d,) like the rest
    gradient: Floats
    trial: Floats
    trial_gradient: Floats
    momentum: Floats


@step
def log_posterior(posterior: Posterior, z: Floats, gradient: Floats) -> float:
    """The log density of z, up to a constant, and its gradient. Minus infinity if it is zero."""
    model, total = posterior.model, 0.0
    for a in range(len(z)):
        j = posterior.free[a]
        model.theta[j] = model.lower[j] + (model.upper[j] - model.lower[j]) / (1 + math.exp(-z[a]))
        gradient[a] = 0.0
    fold(model)
    for i in range(len(posterior.counts)):
        count, mean = posterior.counts[i], model.means[0, i]
        total -= 0.5 * checked_deviance(count, mean)
        if not total > -np.inf:
            return -np.inf
        residual = score(count, mean, 0.0)
        for a in range(len(z)):
            gradient[a] += residual * model.means[1 + posterior.free[a], i]
    intervals = posterior.priors.shape[1] - 3
    for a in range(len(z)):
        j, tail = posterior.free[a], math.exp(-abs(z[a]))
        pull = model.theta[j] - posterior.measured[j]
        total += -0.5 * posterior.precision[j] * pull * pull - abs(z[a]) - 2.0 * math.log1p(tail)
        stretch = (model.upper[j] - model.lower[j]) * tail / (1.0 + tail) ** 2
        gradient[a] = (gradient[a] - posterior.precision[j] * pull) * stretch - math.tanh(z[a] / 2)
        density = intervals / (2.0 * PRIOR_REACH)
        position = (min(max(z[a], -PRIOR_REACH), PRIOR_REACH) + PRIOR_REACH) * density
        cell = min(int(position), intervals - 1)
        for node in range(4):
            value, slope = spline_weight(node, position - cell)
            total += value * posterior.priors[a, cell + node]
            if abs(z[a]) < PRIOR_REACH:
                gradient[a] += slope * density * posterior.priors[a, cell + node]
    return total


@step
def _kick(chain: Chain, size: float) -> float:
    """Push the whitened momentum. Returns the kinetic energy."""
    energy = 0.0
    for a in range(len(chain.z)):
        for b in range(len(chain.z)):
            chain.momentum[a] += size * chain.root[b, a] * chain.trial_gradient[b]
        energy += 0.5 * chain.momentum[a] ** 2
    return energy


@step
def _follow_path(
    posterior: Posterior, chain: Chain, here: float, size: float, steps: int
) -> tuple[float, float]:
    """Leapfrog to `chain.trial`. Returns the log density there, and the error in the energy."""
    start, there, error = _kick(chain, 0.0) - here, here, 0.0
    for _ in range(steps):
        _kick(chain, 0.5 * size)
        for a in range(len(chain.z)):
            for b in range(len(chain.z)):
                chain.trial[a] += size * chain.root[a, b] * chain.momentum[b]
        there = log_posterior(posterior, chain.trial, chain.trial_gradient)
        error = _kick(chain, 0.5 * size) - there - start
        if not error < DIVERGENCE:
            return there, np.inf
    return there, error


@step
def _adapt(tuning: Floats, acceptance: float) -> None:
    tuning[ROUNDS] = t = tuning[ROUNDS] + 1.0
    tuning[SHORTFALL] += (_ACCEPTANCE - acceptance - tuning[SHORTFALL]) / (t + 10.0)
    log_step = tuning[ANCHOR] - math.sqrt(t) * tuning[SHORTFALL] / 0.05
    tuning[MEAN_LOG_STEP] += t**-0.75 * (log_step - tuning[MEAN_LOG_STEP])
    tuning[STEP] = math.exp(log_step)


@kernel
def run_chain(
    posterior: Posterior,
    chain: Chain,
    adapt: bool,
    normals: Floats,
    uniforms: Floats,
    draws: Floats,
    record: Floats,
) -> float:
    """Advance the chain once for each row of `normals` (N, d) and `uniforms` (N, 3).

    Fills `draws` (N, d) and `record` (N, 3). Returns the log density at the last point.
    """
    here = log_posterior(posterior, chain.z, chain.gradient)
    for i in range(len(draws)):
        if chain.stop[0]:
            break
        for a in range(len(chain.z)):
            chain.trial[a], chain.trial_gradient[a] = chain.z[a], chain.gradient[a]
            chain.momentum[a] = normals[i, a]
        # A step that varies keeps any one from resonating with the orbit.
        size = chain.tuning[STEP] * (0.7 + 0.3 * uniforms[i, 0])
        duration = _SHORTEST + (_LONGEST - _SHORTEST) * uniforms[i, 1]
        steps = int(min(max(duration / size + 0.5, 1.0), _MOST_STEPS))
        there, error = _follow_path(posterior, chain, here, size, steps)
        acceptance = math.exp(-max(error, 0.0))
        if uniforms[i, 2] < acceptance:
            here = there
            for a in range(len(chain.z)):
                chain.z[a], chain.gradient[a] = chain.trial[a], chain.trial_gradient[a]
        for a in range(len(chain.z)):
            draws[i, a] = chain.z[a]
        record[i, ACCEPTANCE], record[i, DIVERGED] = acceptance, error == np.inf
        record[i, GRADIENTS] = steps
        if adapt:
            _adapt(chain.tuning, acceptance)
    return here
