"""The fit of a spectrum through a response."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..common import Floats, Pool, Seed, SolverError, Streams, as_choice, read_only, run
from ..common.errors import SamplingWarning, warn
from ..common.validation import as_count, as_probability, check_size
from ..inference.intervals import solve
from ..methods import AdaOSB, Method, Question, as_method
from ..problem import Problem, model_of, quantities_of
from .evaluator import Evaluator
from .likelihood import TOO_MANY_MODES, Likelihood, Optimum, deviances, find_optima, first_starts
from .model import FoldingModel
from .posterior import Diagnostics, sample_posterior, spaced_out, tabulate_priors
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
    method: str | Method = "adaosb",
    chains: int = 4,
    draws: int = 2000,
    warmup: int = 1000,
    rng: Seed = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> FoldedFit:
    """Fit a spectrum to Poisson counts, whose means are `K @ (each true bin's flux) + background`.

    It gives the maximum of the likelihood with confidence intervals, and draws from the posterior
    by Hamiltonian Monte Carlo. Both are right only if the spectrum's shape is.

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
        The confidence level of the intervals.
    method : str or AdaOSB
        "adaosb" calibrates the profile likelihood with toys. "osb" takes Wilks's theorem for it, as
        MINOS does: that is fast, and approximate for few counts or near a bound.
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
    starts, each = first_starts(model, streams["starts"].generator()), np.eye(len(model.free))
    chosen = _checked(method, Likelihood(model, starts).problem, each, level)

    def job(pool: Pool) -> tuple[list[Optimum], dict[str, Floats], Diagnostics]:
        known = starts
        for _ in range(_ATTEMPTS):
            optima = find_optima(model, known, pool)
            samples, diagnostics = sample_posterior(
                model, table, optima, shape, warmup, streams["chains"], pool
            )
            # The chains may have come upon a mode that the starts missed.
            visited = model.thetas(spaced_out(samples, _INSPECTED))
            if (found := deviances(model, visited)).min() > optima[0].deviance - 1e-3:
                return optima, samples, diagnostics
            known = np.vstack([visited[np.argmin(found)], *(one.theta for one in optima)])
        raise SolverError(TOO_MANY_MODES)

    optima, samples, diagnostics = run(job, workers, progress)
    best, likelihood = optima[0], Likelihood.around(model, optima)
    toys = streams["intervals"].generator()
    ends = solve(likelihood.problem, likelihood.y, each, level, chosen, toys, workers, progress)
    pairs = zip(ends.low.tolist(), ends.high.tolist(), strict=True)
    result = FoldedFit(
        estimate=dict(zip(model.free_names, best.theta[model.free].tolist(), strict=True)),
        intervals=dict(zip(model.free_names, pairs, strict=True)),
        level=level,
        method=ends.method,
        deviance=best.deviance,
        expected=read_only(Evaluator(model).each(best.theta[None])[1][0]),
        draws={name: read_only(values) for name, values in samples.items()},
        diagnostics=diagnostics,
        complaints=tuple(diagnostics.complaints()),
        doubts=tuple(_with_names(doubt, model.free_names) for doubt in ends.doubts),
        seed=streams.seed,
        _model=model,
    )
    for complaint in result.complaints:
        warn(complaint, SamplingWarning)
    return result


def _checked(method: str | Method, problem: Problem, h: Floats, level: float) -> Method:
    """Refused now, and not after the sampler has run."""
    if not isinstance(method, AdaOSB):
        method = as_choice("method", method, ("adaosb", "osb"))
    chosen = as_method(method)
    chosen.check(model_of(problem), Question(quantities_of(problem, h), level))
    return chosen


def _with_names(sentence: str, names: list[str]) -> str:
    return re.sub(r"h\[(\d+)\]", lambda found: names[int(found[1])], sentence)
