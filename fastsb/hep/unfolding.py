"""Unfolding and its closure test, each in one call."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..common import Floats, Seed, Streams, as_count, as_floats, as_probability, read_only
from ..common.validation import as_levels, as_positive
from ..gof import check as check_model
from ..inference.intervals import solve
from ..methods import Method, as_method, side_of
from ..problem import model_of, quantities_of
from ..studies import coverage
from .analysis import Analysis, UnfoldingProblem
from .answers import Request, answer, level_of_each
from .closure_result import Closure
from .histograms import as_binned
from .inputs import expected_measurement, read_measurement
from .results import Unfolding

# The share by which an interval may lengthen, for the sake of speed.
_SLACK = 0.03


def unfold(
    data: Any,
    response: Any,
    *,
    truth_axis: int,
    truth: Any = None,
    measured: Any = None,
    true_flow: str = "unknown",
    backgrounds: Mapping[str, Any] | None = None,
    background_errors: Mapping[str, float] | float | None = None,
    shifts: Mapping[str, Any] | None = None,
    response_error: bool = True,
    shape_error: bool = True,
    cov: Any = None,
    bins: Any = None,
    normalise: bool = False,
    per_width: bool = False,
    luminosity: tuple[float, float] | tuple[float, float, str] | None = None,
    simultaneous: bool = False,
    constraints: Any = "nonnegative",
    level: ArrayLike = 0.95,
    alternative: str = "two-sided",
    method: str | Method = "adaosb",
    rng: Seed = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> Unfolding:
    """Intervals for wide true bins: their contents, cross sections or fractions.

    Each histogram is a UHI object, a `Histogram`, NumPy's `(values, edges)`, a bare array, or
    what `read` returns.

    Parameters
    ----------
    data : histogram, shape (measured,)
        The measured spectrum. Whole counts get Poisson noise, and weighted data Gaussian noise.
    response : histogram, shape (measured, true) or (true, measured)
        The simulation's migration counts. Its true bins should be fine.
    truth_axis : {0, 1}
        0 if the truth is on the response's first axis or axes, and 1 if it is on the last.
    truth : histogram, shape (true,)
        The generated spectrum, which sets the efficiency. Without it, the misses are what the
        response holds in its measured flow bins.
    measured : histogram, shape (measured,)
        The simulation's measured spectrum. What it holds beyond the response are fakes.
    true_flow : {"unknown", "fakes"}
        What events from the true flow bins are: "unknown", as in TUnfold, or "fakes", which trusts
        the simulation for their share of the signal. RooUnfold does neither: it sums those bins
        into the response.
    backgrounds : dict from str to histogram, shape (measured,)
        The expected backgrounds by name.
    background_errors : float, or dict from str to float
        The relative error of each background's normalisation.
    shifts : dict from str to histogram or dict
        For each cause by name, `{"up": template, "down": template}`, or one template that is
        mirrored. A template is the response with that cause shifted by a standard deviation, or a
        dict with whichever of "response", "truth", "measured" and "backgrounds" change.
    response_error : bool
        Whether to allow for the simulation's errors: its statistics, for which whole numbers in
        the response are counts, and its shape within true bins. Without them it is taken as exact.
    shape_error : bool
        Whether to correct the response for the spectrum's shape within each true bin, and allow
        for the error of that. Turn it off where the true bins have no inside, as categories have.
    cov : array_like or histogram, shape (measured, measured)
        The data's total covariance, which selects Gaussian noise.
    bins : int or array_like
        The wide edges, each an edge of the true bins or infinite; or a number of equal groups.
        With several axes, one such entry for each. None keeps the true bins.
    normalise : bool
        Whether to give fractions of the total in range: that of all true bins, and of any flow bins
        that `bins` includes.
    per_width : bool
        Whether to divide by each wide bin's width, or by its area or volume.
    luminosity : tuple
        Its value, its relative error and perhaps its unit, as in `(140, 0.02, "1/fb")`. The results
        are then cross sections.
    simultaneous : bool
        Whether all the intervals must cover at once.
    constraints : None, str, Smooth, Bounds, LinearConstraint or list
        As for `fastsb.Problem`, but shapes act on the density, and "decreasing:1" names an axis.
        The reference of a `Smooth` is the simulation's truth, unless it has its own.
    level : float or array_like, shape (L,)
        The confidence level, between 0 and 1; or several, whose intervals are nested.
    alternative : {"two-sided", "less", "greater"}
        Whether to give intervals, upper limits or lower limits.
    method : str or method object
        As for `fastsb.interval`.
    rng : int, Generator or SeedSequence
        The source of the random numbers. With None, a seed is drawn.
    workers : int
        The number of threads. None stands for all cores. The answer does not depend on it.
    progress : bool
        Whether to show a progress bar. None shows one on a terminal, once the work takes a second.

    Returns
    -------
    Unfolding
        The intervals, how each uncertainty was treated, and a check of the model.

    Raises
    ------
    ValueError
        For bad input, such as histograms whose bins disagree. The message names the cause.
    SolverError
        If a solve does not converge.

    Warns
    -----
    PoorFitWarning
        If the data reject the model.
    UnboundedWarning
        If `sps` has too few rows.

    Examples
    --------
    >>> import fastsb
    >>> response = [[8000, 1000], [2000, 4000]]  # measured by true
    >>> result = fastsb.hep.unfold(
    ...     [100, 70],
    ...     response,
    ...     truth_axis=1,
    ...     backgrounds={"top": [10, 10]},
    ...     background_errors=0.2,
    ...     method="ssb",
    ... )
    >>> bool((result.low < [100, 50]).all() and ([100, 50] < result.high).all())
    True
    """
    side_of(alternative, *as_levels(level).flat)  # before any work
    binned = as_binned("data", data)
    analysis = Analysis(
        binned,
        response,
        truth_axis=truth_axis,
        truth=truth,
        measured=measured,
        true_flow=true_flow,
        backgrounds=backgrounds,
        background_errors=background_errors,
        shifts=shifts,
        response_error=response_error,
        shape_error=shape_error,
        bins=bins,
        constraints=constraints,
        normalise=normalise,
        per_width=per_width,
        luminosity=luminosity,
    )
    built = analysis.build(read_measurement(analysis.inputs, cov), progress=progress)
    built.problem._data(built.y)  # before any fit
    built = _simplest(built, analysis.H, workers)
    asked = level, simultaneous, alternative, method, rng, workers, progress
    result = _unfolding(analysis, built, Request(bins, analysis.observable, *asked))
    check = check_model(built.problem, built.y, rng=result.seed, workers=workers)
    if window := check.window:  # bins that can hold nothing have no row
        first, last = built.rows[[window.first, window.last]].tolist()
        check = replace(check, window=window._replace(first=first, last=last))
    return replace(result, check=check)


def closure(
    response: Any,
    *,
    truth_axis: int,
    scale: float = 1.0,
    reweight: ArrayLike | Callable[..., ArrayLike] | None = None,
    trials: int = 200,
    cov: Any = None,
    simultaneous: bool = False,
    level: float = 0.95,
    method: str | Method = "adaosb",
    rng: Seed = None,
    workers: int | None = None,
    progress: bool | None = None,
    checkpoint: Any = None,
    **options: Any,
) -> Closure:
    """Unfold the simulation's own expected data, and then toys, and compare with its truth.

    Parameters
    ----------
    response : histogram, shape (measured, true) or (true, measured)
        The simulation's migration counts. Its true bins should be fine.
    truth_axis : {0, 1}
        0 if the truth is on the response's first axis or axes, and 1 if it is on the last.
    scale : float
        The size of the experiment, as a multiple of the simulation.
    reweight : array_like, shape (true,), or callable
        A weight for each true bin in range, or a function of the bins' centres that gives them.
        It changes the truth and not the response, so the shape within true bins adds its error
        but is not corrected.
    trials : int
        The number of toys, each of which costs as much as `unfold`. It may be zero.
    cov : array_like or histogram, shape (measured, measured)
        The data's total covariance, which selects Gaussian noise.
    simultaneous : bool
        Whether all the intervals must cover at once.
    level : float
        The confidence level, between 0 and 1.
    method : str or method object
        As for `fastsb.interval`.
    rng : int, Generator or SeedSequence
        The source of the random numbers. With None, a seed is drawn.
    workers : int
        The number of threads. None stands for all cores. The answer does not depend on it.
    progress : bool
        Whether to show a progress bar. None shows one on a terminal, once the work takes a second.
    checkpoint : str or path
        As for `fastsb.coverage`. It needs an `rng`.
    **options : Any
        Any other arguments of `unfold`. The data are counts, unless `cov` is given.

    Returns
    -------
    Closure
        The unfolding of the expected data, the truth, and the coverage in the toys.

    Raises
    ------
    ValueError
        For bad input, or a truth that does not meet the constraints.
    SolverError
        If a solve does not converge.
    OSError
        If the checkpoint cannot be written.

    Examples
    --------
    >>> import fastsb
    >>> response = [[8000, 1000], [2000, 4000]]
    >>> test = fastsb.hep.closure(response, truth_axis=1, scale=0.01, trials=10, method="osb")
    >>> test.truth, test.coverage.shape
    (array([100.,  50.]), (2,))
    """
    analysis = Analysis(None, response, truth_axis=truth_axis, **options)
    trials = as_count("trials", trials, 0)
    x = as_positive("scale", scale) * analysis.simulated * _weights(analysis, reweight)
    expected = analysis.K @ x + analysis.background
    measurement = expected_measurement(analysis.inputs, expected, cov)
    built = analysis.build(measurement, correct_shape=False, progress=progress)
    built = _simplest(built, analysis.H, workers)
    x = model_of(built.problem).truth("x", x)
    try:
        model_of(built.problem).feasible.locate(x)
    except ValueError:
        raise ValueError(
            "the simulated truth does not meet the constraints, so no interval need cover it: "
            "smooth it with reweight, or drop a constraint"
        ) from None
    if rng is None and checkpoint is not None:
        raise ValueError("a checkpoint needs an rng, so that the call can be repeated")
    seed, study, level = Streams.of(rng).seed, None, as_probability("level", level)
    asked = level, simultaneous, "two-sided", method, seed, workers, progress
    request = Request(analysis.bins, analysis.observable, *asked)
    asimov = _unfolding(analysis, built, request)
    if trials:
        study = coverage(
            built.problem,
            x,
            built.model.wide_bins(analysis.bins, analysis.observable, len(analysis.cells)).H,
            methods=[as_method(method)],
            level=float(level_of_each(request, len(analysis.H))),
            trials=trials,
            rng=seed,
            workers=workers,
            progress=progress,
            checkpoint=checkpoint,
        )
    return Closure._of(asimov, quantities_of(asimov.problem, asimov.H).values_at(x), study)


def _extended(built: UnfoldingProblem) -> Floats:
    """y for the problem with its nuisance parameters, each of which is measured as zero."""
    return np.pad(built.y, (0, len(built.problem.extended.K) - len(built.y)))


def _simplest(built: UnfoldingProblem, H: Floats, workers: int | None) -> UnfoldingProblem:
    """The simpler problem, if it leaves every interval about as short, as fine true bins do."""
    if built.simpler is None:
        return built
    full, simpler = (
        solve(one.problem, _extended(one), H, 0.68, "osb", 0, workers, False)
        for one in (built, built.simpler)
    )
    longer = simpler.high - simpler.low > (1 + _SLACK) * (full.high - full.low)
    return built if longer.any() else built.simpler


def _weights(analysis: Analysis, reweight: Any) -> Floats:
    axes, shape = analysis.migration.true_axes, analysis.true_shape
    if callable(reweight):
        centres = [(axis.edges[1:] + axis.edges[:-1]) / 2 for axis in axes]
        reweight = reweight(*np.meshgrid(*centres, indexing="ij"))
    weights = as_floats("reweight", np.ones(shape) if reweight is None else reweight, len(shape))
    if weights.shape != shape or weights.min() < 0:
        raise ValueError(
            f"reweight must give {shape} weights, one for each true bin, none negative"
        )
    return np.append(weights.ravel(order="F"), np.ones(analysis.flows))


def _unfolding(analysis: Analysis, built: UnfoldingProblem, request: Request) -> Unfolding:
    problem, y, empty = built.problem.extended, read_only(_extended(built)), analysis.empty_bins
    return Unfolding(
        **answer(built.model, problem, y, request),
        noise=problem.noise.name,
        empty_bins=read_only(empty[:, 0] if empty.shape[1] == 1 else empty),
        sources=built.sources,
        check=None,
        problem=problem,
        y=y,
        model=built.model,
    )
