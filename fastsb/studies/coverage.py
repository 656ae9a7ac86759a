"""Coverage studies."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..common import Pool, Seed, Streams, as_count, as_probability, check_size, run, spans
from ..common.distributions import draw_from
from ..methods import METHODS, Method, as_method
from ..problem import Problem, model_of
from .checkpoint import Checkpoint, stored_seed
from .cluster import run_on_cluster
from .ledger import Ledger
from .results import Study
from .trials import ORACLE, Plan, Trial
from .yardsticks import Oracle, length_bounds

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
        if not problem._model.has_likelihood:
            raise ValueError(
                "Symmetric() names no law to simulate: pass one, as in noise=scipy.stats.laplace()"
            )
    elif not problem._model.is_additive:
        raise ValueError("noise is added to K x, so it cannot stand in for Poisson counts")
    elif problem.nuisances:
        raise ValueError("noise stands in for all of the problem's own, so it allows no nuisances")
    elif any(method.uses_truth for method in methods.values()):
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

    Every method sees the same simulated data sets, in which each nuisance parameter truly has its
    `value`. One truth can hide a failure: see `coverage_hunt`.

    Parameters
    ----------
    problem : Problem
        The response, the noise and the constraints.
    x : array_like, shape (p,)
        The truth. It must meet the constraints.
    h : array_like, shape (p,) or (k, p)
        The functional, or k of them: the quantity of interest is h'x.
    methods : list or dict
        Names and method objects, as for `interval`, or a dict from your own names to those.
        "oracle" is the test whose critical value is the truth's own quantile.
    trials : int
        The number of simulated data sets.
    level : float
        The confidence level, between 0 and 1.
    rng : int, Generator or SeedSequence
        The source of the random numbers. With None, a seed is drawn.
    workers : int
        The number of threads. None stands for all cores. The answer does not depend on it.
    progress : bool
        Whether to show a progress bar. None shows one on a terminal, once the work takes a second.
    checkpoint : str or path
        A file that receives the trials as they end. Run the same call again to resume, or with
        more trials to extend. With `rng=None` the seed is taken from it.
    client : distributed.Client
        A Dask client, to run the trials on its workers. The numbers are the same.
    noise : distribution or callable
        The law to simulate the noise from, in place of the problem's: one of SciPy's distributions,
        or a function `f(generator, n)`. A problem with `Symmetric()` noise needs it, and one with
        counts or nuisance parameters refuses it.

    Returns
    -------
    Study
        Each method's coverage, lengths and intervals, by its name.

    Raises
    ------
    ValueError
        For bad input, or a checkpoint of another study.
    OSError
        If the checkpoint cannot be written, or one trial kills Dask's workers again and again.

    Warns
    -----
    CheckpointWarning
        If some trials must be run again.

    Examples
    --------
    `osb` falls short of the level here, and `ssb` does not:

    >>> import fastsb
    >>> example = fastsb.examples.three_d()
    >>> given = example.problem, example.x, example.h
    >>> study = fastsb.coverage(*given, methods=["osb", "ssb"], trials=1000, level=0.68, rng=0)
    >>> study["osb"].coverage < 0.68 < study["ssb"].coverage
    True
    """
    model = model_of(problem)
    x, h = model.truth("x", x), problem._functional(h, batch=True)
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
    plan = Plan(problem.extended, x, H, named, level, Streams.of(rng), noise)

    ledger = Ledger(list(named), trials, len(H))
    journal = None if checkpoint is None else Checkpoint(Path(checkpoint), plan)
    if journal:
        ledger.enter(journal.resume())
    missing = ledger.missing()

    def job(pool: Pool) -> Study:
        functionals, bounds = model.functionals(H), np.full(len(H), np.nan)
        if noise is None:
            bounds = length_bounds(model, x, functionals, level, pool)
        given = model, z, functionals.rows, level, plan.streams[ORACLE], pool
        ready = plan
        if missing:
            ready = replace(plan, methods={name: m.at_truth(*given) for name, m in named.items()})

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
