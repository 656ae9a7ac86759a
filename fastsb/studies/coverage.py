"""Coverage studies."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..common import (
    Pool,
    Seed,
    Streams,
    as_count,
    as_floats,
    as_probability,
    check_size,
    run,
    spans,
)
from ..common.distributions import draw_from
from ..functions import Functional
from ..methods import METHODS, Method, Question, as_method, side_of
from ..problem import Asked, Problem, Ratio, model_of, quantities_of
from .checkpoint import Checkpoint, stored_seed
from .cluster import run_on_cluster
from .ledger import Ledger
from .own_method import OwnMethod
from .results import Study
from .trials import ORACLE, Plan, Trial
from .yardsticks import Oracle, length_bounds

AnyMethod: TypeAlias = str | Method | Callable[..., Any]
Methods: TypeAlias = AnyMethod | Sequence[AnyMethod] | Mapping[str, AnyMethod]


def named_methods(methods: Any, problem: Problem, h: Asked) -> dict[str, Method]:
    def resolve(method: AnyMethod) -> Method:
        if isinstance(method, str | Method) or not callable(method) or isinstance(method, type):
            return as_method(method, METHODS | {"oracle": Oracle()})  # type: ignore[arg-type]
        return OwnMethod(
            method, problem, h if isinstance(h, Ratio | Functional) else as_floats("h", h, 1, 2)
        )

    if isinstance(methods, Mapping):
        named = {str(name): resolve(method) for name, method in methods.items()}
    else:
        listed = [methods] if isinstance(methods, str | Method) or callable(methods) else methods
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
        draw_from(noise, problem._shape[0], np.random.default_rng(0))


def coverage(
    problem: Problem,
    x: ArrayLike,
    h: Asked,
    *,
    methods: Methods,
    trials: int,
    level: float = 0.95,
    alternative: str = "two-sided",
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
    h : array_like, shape (p,) or (k, p), or Ratio, or Functional
        The functional, or k of them: the quantity of interest is h'x.
    methods : list or dict
        Names and method objects, as for `interval`, or a dict from your own names to those.
        "oracle" is the test whose critical value is the truth's own quantile. A method of your own
        is a function `f(problem, y, h, *, level, rng)` that returns `(low, high)`, in your units.
        An exception in it is a failed trial. Several threads call it, unless `workers=1`.
    trials : int
        The number of simulated data sets.
    level : float
        The confidence level, between 0 and 1.
    alternative : {"two-sided", "less", "greater"}
        Whether to study intervals, upper limits or lower limits.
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
    x, quantities = model.feasible.snap(model.truth("x", x)), quantities_of(problem, h)
    model = quantities.model_of(problem)
    z, level = model.locate(x), as_probability("level", level)
    quantities.rows_at(z)  # refuses a ratio that has no true value
    question = Question(quantities, level, side_of(alternative, level))
    trials = as_count("trials", trials)
    named = named_methods(methods, problem, h)
    check_size("the table of results", (len(named), trials, len(quantities)))
    for method in named.values():
        method.check(model, question)
    _check_noise(problem, noise, named)
    if client is not None and not hasattr(client, "scheduler_info"):
        raise ValueError(f"client must be a Dask Client, not {client!r}")
    if checkpoint is not None and rng is None:
        rng = stored_seed(Path(checkpoint))
    plan = Plan(problem.extended, x, question, named, Streams.of(rng), noise)

    ledger = Ledger(list(named), trials, len(quantities))
    journal = None if checkpoint is None else Checkpoint(Path(checkpoint), plan)
    ledger.enter(stored := journal.resume() if journal else {})
    missing = ledger.missing()

    def job(pool: Pool) -> Study:
        if journal:
            journal.check_functions(plan, stored, pool)
        bounds = np.full(len(quantities), np.nan)
        if noise is None:
            bounds = length_bounds(model, x, question, pool)
        given = model, z, question, plan.streams[ORACLE], pool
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
        return ledger.study(x, question, plan.streams.seed, bounds)

    return run(job, workers, progress)
