"""The fit of a spectrum through a response."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..common import Pool, Seed, SolverError, Streams, read_only, run
from ..common.distributions import chi2_quantile
from ..common.errors import SamplingWarning, warn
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
    """Fit a spectrum to Poisson counts, whose means are `K @ (each true bin's flux) + background`.

    It gives the maximum of the likelihood with profile intervals, and draws from the posterior by
    Hamiltonian Monte Carlo. Both are right only if the spectrum's shape is.

    Parameters
    ----------
    counts : array_like, shape (n,)
        The observed count in each detected bin.
    K : array_like, shape (n, p), or callable
        The expected count in each detected bin for a unit of flux in each true bin; or a function
        that gives it, of up to three named systematic parameters, which are then fitted too.
    true_edges : array_like, shape (p + 1,)
        The edges of the bins in true energy.
    spectrum : PowerLaw, BrokenPowerLaw or callable
        `PowerLaw()`, `BrokenPowerLaw()`, or a function `f(energy, name, ...)` that gives the
        differential flux at an array of energies. A function is much slower.
    bounds : dict of str to pair of float
        The finite range of every parameter of the spectrum and of K. Equal limits fix it.
    priors : dict of str to distribution, or None
        For some parameters, a distribution with `logpdf`, which is cut off at the bounds. The other
        priors are flat. They affect only the posterior.
    calibrations : dict of str to pair of float, or None
        For some parameters, a Gaussian measurement `(value, error)`. It is part of the likelihood.
    background : float, array_like of shape (n,), or None
        The known expected count in each detected bin from other sources.
    level : float
        The confidence level of the profile intervals. They rest on Wilks's theorem, so they are
        approximate for few counts or near a bound.
    chains : int
        The number of Markov chains.
    draws : int
        The number of draws that each chain keeps.
    warmup : int
        The number that it makes before those, to tune its steps.
    rng : int, Generator, SeedSequence or None
        The source of randomness. The result's `seed` repeats the run.
    workers : int or None
        The number of threads, or None for all the cores. It never changes the answer.
    progress : bool or None
        Whether to show a progress bar. None shows one for long runs in a terminal.

    Returns
    -------
    FoldedFit
        The estimates, their intervals, and the posterior with its diagnostics.

    Raises
    ------
    ValueError
        For bad input, or counts that the model cannot give. The message names the argument.
    SolverError
        If the search for the best fit does not converge.

    Warns
    -----
    SamplingWarning
        For a large R-hat, few effective draws, divergences, or mass piled at a bound.

    Examples
    --------
    >>> import numpy as np
    >>> from fastsb import folding
    >>> edges, K = [1, 2, 4, 8, 16], np.eye(4)  # a perfect detector
    >>> options = {"bounds": {"flux": (0, 5000), "index": (0, 5)}, "draws": 1000, "rng": 0}
    >>> result = folding.fit([800, 400, 200, 100], K, edges, folding.PowerLaw(), **options)
    >>> round(result.estimate["index"], 2), np.round(result.intervals["index"], 2)
    (2.0, array([1.92, 2.08]))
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
        warn(complaint, SamplingWarning)
    return result
