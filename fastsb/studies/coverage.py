"""Coverage studies."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..common.distributions import draw_from
from ..common.parallel import Pool, run, spans
from ..common.streams import Seed, Streams
from ..common.validation import as_count, as_probability, check_size
from ..likelihoods.noise import Poisson, Symmetric
from ..methods import METHODS, Method, as_method
from ..problem import Problem, model_of
from .checkpoint import Checkpoint, stored_seed
from .cluster import run_on_cluster
from .results import Ledger, Study
from .trials import ORACLE, Oracle, Plan, Trial
from .yardsticks import length_bounds, true_quantiles

Methods: TypeAlias = Sequence[str | Method] | Mapping[str, str | Method]


def named_methods(methods: Methods) -> dict[str, Method]:
    resolve = partial(as_method, known=METHODS | {"oracle": Oracle()})
    if isinstance(methods, Mapping):
        named = {str(name): resolve(method) for name, method in methods.items()}
    else:
        listed = [methods] if isinstance(methods, str | Method) else methods
        named = {method.name: method for method in map(resolve, listed)}
        if len(named) < len(listed):
            raise ValueError("two of the methods share a name: pass a dict from name to method")
    if not named:
        raise ValueError("methods is empty")
    return named


def _check_noise(problem: Problem, noise: Any, methods: dict[str, Method]) -> None:
    if noise is None:
        if isinstance(problem.noise, Symmetric):
            raise ValueError(
                "Symmetric() names no law to simulate: pass one, as in noise=scipy.stats.laplace()"
            )
    elif isinstance(problem.noise, Poisson):
        raise ValueError("noise is added to K x, so it cannot stand in for Poisson counts")
    elif any(isinstance(method, Oracle) for method in methods.values()):
        raise ValueError("the oracle knows only the problem's own noise: leave out one of the two")
    else:
        draw_from(noise, len(problem.K), np.random.default_rng(0))


def coverage(
    problem: Problem,
    x: ArrayLike,
    h: ArrayLike,
    *,
    methods: Methods,
    trials: int,
    level: float = 0.95,
    rng: Seed = None,
    workers: int | None = None,
    progress: bool | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    client: Any = None,
    noise: Any = None,
) -> Study:
    """How often each method covers `h'x` when x is the truth, and how long its intervals are.

    Every method sees the same simulated data sets. One truth can hide a failure: see
    `coverage_hunt`.

    Parameters
    ----------
    x
        The (p,) truth.
    h
        A functional (p,), or k of them (k, p).
    methods
        A list of names and method objects, or a dict from your own names to those. "oracle" is
        the test whose critical value is the truth's own quantile.
    trials
        The number of data sets.
    checkpoint
        A file that receives the trials as they end. Run the same call again to resume, or with
        more trials to extend. With `rng=None` the seed is taken from it.
    client
        A Dask `Client`, to run the trials on its workers. The numbers are the same.
    noise
        The law to simulate the noise from, in place of the problem's: one of SciPy's distributions,
        or a function `f(generator, n)`. A problem with `Symmetric()` noise needs it.

    Raises
    ------
    ValueError
        For bad input, or a checkpoint of another study.
    OSError
        If the checkpoint cannot be written, or one trial kills Dask's workers again and again.
    """
    model = model_of(problem, likelihood=False)
    x, h = problem._unknowns("x", x), problem._unknowns("h", h, batch=True)
    x = model.feasible.snap(x)
    z, H = model.feasible.locate(x), np.atleast_2d(h)
    level = as_probability("level", level)
    trials = as_count("trials", trials)
    named = named_methods(methods)
    check_size("the table of results", (len(named), trials, len(H)))
    for method in named.values():
        method.check(model, level)
    _check_noise(problem, noise, named)
    if client is not None and not hasattr(client, "scheduler_info"):
        raise ValueError(f"client must be a Dask Client, not {client!r}")
    if checkpoint is not None and rng is None:
        rng = stored_seed(Path(checkpoint))
    plan = Plan(problem, x, H, named, level, Streams.of(rng), noise)

    ledger = Ledger(list(named), trials, len(H))
    journal = None if checkpoint is None else Checkpoint(Path(checkpoint), plan)
    if journal:
        ledger.enter(journal.resume())
    missing = ledger.missing()

    def job(pool: Pool) -> Study:
        functionals, ready = model.functionals(H), plan
        bounds = np.full(len(H), np.nan)
        if noise is None:
            bounds = length_bounds(model, x, functionals, level, pool)
        oracles = [name for name, method in named.items() if isinstance(method, Oracle)]
        if oracles and missing:
            quantiles = true_quantiles(
                model, z, functionals.rows, level, plan.streams[ORACLE], pool
            )
            ready = replace(plan, methods=named | dict.fromkeys(oracles, Oracle(quantiles)))

        def record(done: dict[int, Trial]) -> None:
            if journal:
                journal.append(done)
            ledger.enter(done)
            pool.advance(len(done))

        pool.begin("trials", trials)
        pool.advance(trials - len(missing))
        blocks = [missing[span] for span in spans(len(missing), ready.block_size)]
        if client is None:
            pool.branch(lambda numbers: record(ready.run(numbers, pool)), blocks)
        elif blocks:
            run_on_cluster(client, ready, blocks, record, pool)
        return ledger.study(x, h, level, plan.streams.seed, bounds, functionals.units)

    return run(job, workers, progress)
