"""Chains on the posterior: their start, their warm-up, and what says whether to trust them."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

from ..common import Floats, Pool, Streams, spans
from ..common.mixing import effective_sample_size, r_hat
from ..kernels.folding import hmc
from .evaluator import Evaluator
from .likelihood import Optimum
from .model import FoldingModel
from .tabulation import with_border

# The shares of the warm-up. The mass matrix is set anew after each but the first and the last.
_WINDOWS = (0.1, 0.1, 0.2, 0.45, 0.15)
# Random numbers are drawn for a fixed block at once, so this decides every seeded answer.
_DRAWS_PER_BLOCK = 500
_PRIOR_INTERVALS = 1 << 16
# Optima this much worse than the best hold no mass worth a chain.
_NEGLIGIBLE = 20.0
MAX_R_HAT, LEAST_EFFECTIVE = 1.01, 400
# A Gaussian cut off at 1.7 standard deviations has this share within a tenth of one of the cut.
_PILED = 0.01


class Diagnostics(NamedTuple):
    """`at_bounds` is the share of draws within a tenth of a standard deviation of each bound."""

    r_hat: dict[str, float]
    effective_size: dict[str, float]
    at_bounds: dict[str, tuple[float, float]]
    divergences: int
    acceptance: float
    gradients: int

    def complaints(self) -> list[str]:
        found = [
            f"R-hat of {name} is {value:.3f}, above {MAX_R_HAT}: the chains disagree"
            for name, value in self.r_hat.items()
            if not value <= MAX_R_HAT
        ]
        found += [
            f"the effective sample size of {name} is {value:.0f}, below {LEAST_EFFECTIVE}"
            for name, value in self.effective_size.items()
            if not value >= LEAST_EFFECTIVE
        ]
        found += [
            f"the posterior of {name} is piled at its {side} bound, which shapes the result"
            for name, shares in self.at_bounds.items()
            for side, share in zip(("lower", "upper"), shares, strict=True)
            if share > _PILED
        ]
        if self.divergences:
            found.append(
                f"{self.divergences} paths diverged, so the chains may miss part of the posterior"
            )
        return found


def tabulate_priors(model: FoldingModel, priors: Any) -> Floats:
    """Each free parameter's log prior density (d, nodes), on the kernel's grid of logits."""
    if not isinstance(priors, Mapping) or not set(priors) <= set(model.free_names):
        raise ValueError(f"priors must be a dict from some of {model.free_names} to distributions")
    nodes = _PRIOR_INTERVALS + 1 if priors else 3
    shares = expit(np.linspace(-hmc.PRIOR_REACH, hmc.PRIOR_REACH, nodes))
    table = np.zeros((len(shares), len(model.free)))
    for name, prior in priors.items():
        j = model.parameters.names.index(name)
        low, high = model.parameters.lower[j], model.parameters.upper[j]
        values = (low + shares * (high - low)).clip(*np.nextafter([low, high], [high, low]))
        if not hasattr(prior, "logpdf"):
            raise ValueError(
                f"priors[{name!r}] needs a logpdf method, as SciPy's distributions have"
            )
        density = table[:, model.free_names.index(name)] = prior.logpdf(values)
        if not np.isfinite(density).all():
            raise ValueError(
                f"priors[{name!r}] has no finite, positive density at "
                f"{values[np.argmin(np.isfinite(density))]:g}: narrow the bounds to its support"
            )
    return np.ascontiguousarray(with_border(table).T)


def _start(model: FoldingModel, optimum: Optimum) -> tuple[Floats, Floats]:
    """A position near an optimum, and the root of the covariance that its curvature suggests."""
    free, lower = model.free, model.parameters.lower
    span = (model.parameters.upper - lower)[free]
    information = optimum.information[np.ix_(free, free)] * np.outer(span, span)
    margin = 0.5 / np.sqrt(np.diag(information) + 100)
    share = ((optimum.theta - lower)[free] / span).clip(margin, 1 - margin)
    stretch = share * (1 - share)
    # The logit of a flat prior has a variance of about three.
    strengths, axes = np.linalg.eigh(information * np.outer(stretch, stretch))
    return logit(share), np.ascontiguousarray(axes / np.sqrt(strengths.clip(0) + 1 / 3))


def _run_chain(
    model: FoldingModel,
    priors: Floats,
    optimum: Optimum,
    warmup: int,
    draws: int,
    streams: Streams,
    pool: Pool,
) -> tuple[Floats, Floats]:
    """Positions (draws, d), and the kernel's record."""
    evaluator, generator, d = Evaluator(model, pool.stop), streams.generator(), len(model.free)
    calibrations = model.parameters.value, model.parameters.precision
    posterior = hmc.Posterior(evaluator.folding, model.counts, model.free, *calibrations, priors)
    centre, root = _start(model, optimum)
    chain = hmc.Chain(root, np.array([0.5, 0, 0, 0, 0]), pool.stop, *np.zeros((5, d)))

    def advance(length: int, adapt: bool) -> tuple[Floats, Floats, float]:
        positions, record, density = np.empty((length, d)), np.empty((length, 3)), 0.0
        for span in spans(length, _DRAWS_PER_BLOCK) or [slice(0)]:
            size = len(positions[span])
            random = generator.standard_normal((size, d)), generator.random((size, 3))
            density = hmc.run_chain(posterior, chain, adapt, *random, positions[span], record[span])
            evaluator.check()
            pool.check()
            pool.advance(size)
        return positions, record, density

    # Starts that are spread out give R-hat something to see.
    for spread in (2.0, 0.5, 0.0):
        chain.z[:] = centre + spread * root @ generator.standard_normal(d)
        if advance(0, False)[2] > -math.inf:
            break
    else:
        raise ValueError(
            "the bounds exclude every start: only on them can the model give the counts"
        )
    for window, share in enumerate(_WINDOWS):
        step = chain.tuning[hmc.STEP]
        chain.tuning[:] = step, math.log(10 * step), 0.0, math.log(step), 0.0
        positions = advance(round(share * warmup), True)[0]
        chain.tuning[hmc.STEP] = math.exp(chain.tuning[hmc.MEAN_LOG_STEP])
        if 0 < window < len(_WINDOWS) - 1:
            # The last estimate counts as a few draws, which keeps this one positive definite.
            scatter = len(positions) * np.atleast_2d(np.cov(positions.T)) + 5 * root @ root.T
            root[:] = np.linalg.cholesky(scatter / (len(positions) + 5))
    return advance(draws, False)[:2]


def sample_posterior(
    model: FoldingModel,
    priors: Floats,
    optima: list[Optimum],
    shape: tuple[int, int],
    warmup: int,
    streams: Streams,
    pool: Pool,
) -> tuple[dict[str, Floats], Diagnostics]:
    """Draws (chains, draws) of each free parameter."""
    starts = [one for one in optima if one.deviance < optima[0].deviance + _NEGLIGIBLE]
    pool.begin("sampling", shape[0] * (warmup + shape[1]))

    def chain(i: int) -> tuple[Floats, Floats]:
        start = starts[i % len(starts)]
        return _run_chain(model, priors, start, warmup, shape[1], streams[i], pool)

    positions, record = map(np.array, zip(*pool.map(chain, range(shape[0])), strict=True))
    if np.any((np.abs(positions) > hmc.PRIOR_REACH) & priors.any(axis=1)):
        raise ValueError("the bounds are too wide, by 35 decades, to resolve a prior: narrow them")
    draws, at_bounds = {}, {}
    for name, j, z in zip(model.free_names, model.free, np.moveaxis(positions, -1, 0), strict=True):
        low, high = model.parameters.lower[j], model.parameters.upper[j]
        values = draws[name] = low + (high - low) * expit(z)
        near = 0.1 * values.std()
        at_bounds[name] = float(np.mean(values < low + near)), float(np.mean(values > high - near))
    return draws, Diagnostics(
        {name: r_hat(values) for name, values in draws.items()},
        {name: effective_sample_size(values) for name, values in draws.items()},
        at_bounds,
        int(record[..., hmc.DIVERGED].sum()),
        float(record[..., hmc.ACCEPTANCE].mean()),
        int(record[..., hmc.GRADIENTS].sum()),
    )


def spaced_out(draws: Mapping[str, Floats], size: int) -> Floats:
    """Up to `size` of the draws, as rows."""
    rows = np.column_stack([values.ravel() for values in draws.values()])
    return rows[np.linspace(0, len(rows) - 1, min(size, len(rows))).round().astype(int)]
