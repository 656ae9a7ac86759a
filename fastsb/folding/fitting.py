"""The fit of a spectrum through a response."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..common.arrays import read_only
from ..common.distributions import chi2_quantile
from ..common.errors import SamplingWarning, SolverError
from ..common.parallel import Pool, run
from ..common.streams import Seed, Streams
from ..common.validation import as_count, as_probability, check_size
from .evaluator import Evaluator
from .likelihood import Likelihood, profile_intervals
from .model import FoldingModel
from .posterior import sample_posterior, spaced_out, tabulate_priors
from .results import FoldedFit

_ATTEMPTS = 4
_INSPECTED = 500


def fit(
    counts: ArrayLike,
    K: ArrayLike | Callable[..., ArrayLike],
    true_edges: ArrayLike,
    spectrum: Any,
    *,
    bounds: Mapping[str, tuple[float, float]],
    priors: Mapping[str, Any] | None = None,
    calibrations: Mapping[str, tuple[float, float]] | None = None,
    background: ArrayLike | None = None,
    level: float = 0.95,
    chains: int = 4,
    draws: int = 2000,
    warmup: int = 1000,
    rng: Seed = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> FoldedFit:
    """Fit Poisson counts with means `K @ (the flux in each true bin) + background`.

    Parameters
    ----------
    K
        The (detected, true) response, or a function of named systematic parameters that gives it.
    spectrum
        `PowerLaw()`, `BrokenPowerLaw()`, or a function `f(energy, name, ...)` that gives the
        differential flux at an array of energies.
    bounds
        The finite range of every parameter of the spectrum and of K. Equal limits fix it.
    priors
        Distributions with `logpdf`, cut off at the bounds, in place of flat priors.
    calibrations
        For some parameters, a Gaussian measurement `(value, error)`. It is part of the likelihood.
    level
        That of the profile intervals, which rest on Wilks's theorem.
    chains, draws, warmup
        The number of chains, and each one's draws after and before it has adapted.

    Warns
    -----
    SamplingWarning
        For a large R-hat, few effective draws, divergences, or mass piled at a bound.
    """
    level, streams = as_probability("level", level), Streams.of(rng)
    shape = as_count("chains", chains), as_count("draws", draws, 4)
    warmup = as_count("warmup", warmup, 50)
    model = FoldingModel(counts, K, true_edges, spectrum, bounds, background, calibrations)
    check_size("the draws", (shape[0], shape[1] + warmup, len(model.free)))
    table = tabulate_priors(model, {} if priors is None else priors)

    def job(pool: Pool) -> FoldedFit:
        likelihood = Likelihood(Evaluator(model), model.counts, model.parameters, pool)
        optima = likelihood.optima(streams["starts"].generator())
        threshold = chi2_quantile(1, 1 - level)
        for attempt in range(_ATTEMPTS):
            best, ends = profile_intervals(likelihood, optima, threshold)
            optima = optima if best is optima[0] else [best, *optima]
            samples, diagnostics = sample_posterior(
                model, table, optima, shape, warmup, streams["chains"], pool
            )
            # The chains may have come upon a mode that the starts missed.
            visited = model.thetas(spaced_out(samples, _INSPECTED))
            deviances = likelihood.deviances(visited)
            if deviances.min() > best.deviance - 1e-3:
                break
            if attempt == _ATTEMPTS - 1:
                raise SolverError(
                    "the likelihood has too many modes to find the best: narrow the bounds"
                )
            optima = [likelihood.maximise(visited[np.argmin(deviances)]), *optima]
        return FoldedFit(
            estimate=dict(zip(model.free_names, best.theta[model.free].tolist(), strict=True)),
            intervals=dict(zip(model.free_names, map(tuple, ends.tolist()), strict=True)),
            level=level,
            deviance=best.deviance,
            expected=read_only(likelihood.evaluator.means(best.theta)[0]),
            draws={name: read_only(values) for name, values in samples.items()},
            diagnostics=diagnostics,
            complaints=tuple(diagnostics.complaints()),
            seed=streams.seed,
            _model=model,
        )

    result = run(job, workers, progress)
    for complaint in result.complaints:
        warnings.warn(complaint, SamplingWarning, stacklevel=2)
    return result
