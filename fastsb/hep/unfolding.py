"""Unfolding and its closure test, each in one call."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import gof
from ..common.arrays import Floats, read_only
from ..common.errors import UnboundedWarning, warn_of_poor_fit
from ..common.status import Status
from ..common.streams import Seed, Streams
from ..common.validation import as_count, as_floats, as_probability
from ..inference.intervals import solve
from ..likelihoods.noise import Poisson
from ..methods import Method, as_method
from ..methods.strict_bounds import SSB
from ..problem import model_of
from ..studies import coverage
from .analysis import Analysis, Posed
from .histograms import as_binned
from .inputs import expected_measurement, read_measurement
from .results import Closure, Unfolding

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
    simultaneous: bool = False,
    constraints: Any = "nonnegative",
    level: float = 0.95,
    method: str | Method = "adaosb",
    rng: Seed = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> Unfolding:
    """Intervals for the contents of wide true bins.

    Each histogram is a UHI object, a `Histogram`, NumPy's `(values, edges)`, a bare array, or
    what `read` returns.

    Parameters
    ----------
    data
        The measured spectrum. Whole counts get Poisson noise, and weighted data Gaussian noise.
    response
        The simulation's migration counts. Its true bins should be fine.
    truth_axis
        0 if the truth is on the response's first axis or axes, and 1 if it is on the last.
    truth
        The generated spectrum, which sets the efficiency. Without it, the misses are what the
        response holds in its measured flow bins.
    measured
        The simulation's measured spectrum. What it holds beyond the response are fakes.
    true_flow
        What events from the true flow bins are: "unknown", as in TUnfold, or "fakes", which trusts
        the simulation for their share of the signal. RooUnfold does neither: it sums those bins
        into the response.
    backgrounds, background_errors
        Expected backgrounds by name, and their relative normalisation errors.
    shifts
        Responses by name, each with one cause shifted by a standard deviation. One that has a
        generated spectrum of its own is a dict with "response" and "truth".
    response_error
        Whether to allow for the simulation's errors: its statistics, for which whole numbers in
        the response are counts, and its shape within true bins. Without them it is taken as exact.
    shape_error
        Whether to correct the response for the spectrum's shape within each true bin, and allow
        for the error of that. Turn it off where the true bins have no inside, as categories have.
    cov
        The data's total covariance, which selects Gaussian noise.
    bins
        The wide edges, each an edge of the true bins or infinite; or a number of equal groups.
        With several axes, one such entry for each.
    simultaneous
        Whether all the intervals must cover at once.
    constraints
        As for `Problem`, but shapes act on the density. "decreasing:1" names an axis.
    level, method, rng, workers, progress
        As for `interval`.

    Warns
    -----
    PoorFitWarning, UnboundedWarning
        As `interval` does.
    """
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
    )
    posed = analysis.pose(read_measurement(analysis.inputs, cov))
    posed.problem._data(posed.y)
    posed = _simplest(posed, workers)
    result = _unfold(analysis, posed, simultaneous, level, method, rng, workers, progress)
    if posed.misfit is not None:
        warn_of_poor_fit("chi-square", posed.misfit, len(posed.rows))
    elif result.intervals.poor_fit:
        warn_of_poor_fit(model_of(posed.problem).statistic, result.s2, len(posed.rows))
    check = gof.check(posed.problem, posed.y, rng=result.seed, workers=workers)
    if window := check.window:  # bins that can hold nothing have no row
        first, last = posed.rows[[window.first, window.last]].tolist()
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
    scale
        The size of the experiment, as a multiple of the simulation.
    reweight
        A weight for each true bin in range, or a function of the bins' centres that gives them.
        It changes the truth and not the response, so the shape within true bins adds its error
        but is not corrected.
    trials
        The number of toys, each of which costs as much as `unfold`. It may be zero.
    checkpoint
        As for `coverage`.
    options
        Any other arguments of `unfold`. The data are counts, unless `cov` is given.
    """
    analysis = Analysis(None, response, truth_axis=truth_axis, **options)
    trials = as_count("trials", trials, 0)
    if (scale := float(as_floats("scale", scale, 0))) <= 0:
        raise ValueError(f"scale must be positive, not {scale:g}")
    x = scale * analysis.simulated * _weights(analysis, reweight)
    expected = analysis.K @ x + analysis.background
    posed = analysis.pose(expected_measurement(analysis.inputs, expected, cov), correct_shape=False)
    posed = _simplest(posed, workers)
    x = np.pad(x, (0, posed.H.shape[1] - len(x)))
    try:
        model_of(posed.problem).feasible.locate(x)
    except ValueError:
        raise ValueError(
            "the simulated truth does not meet the constraints, so no interval need cover it: "
            "smooth it with reweight, or drop a constraint"
        ) from None
    if rng is None and checkpoint is not None:
        raise ValueError("a checkpoint needs an rng, so that the call can be repeated")
    seed, study = Streams.of(rng).seed, None
    asimov = _unfold(analysis, posed, simultaneous, level, method, seed, workers, progress)
    if trials:
        run = {"rng": seed, "workers": workers, "progress": progress, "checkpoint": checkpoint}
        each = asimov.intervals.level
        study = coverage(
            posed.problem, x, posed.H, methods=[method], trials=trials, level=each, **run
        )
    return Closure.of(asimov, posed.H @ x, study)


def _simplest(posed: Posed, workers: int | None) -> Posed:
    """The simpler problem, if it leaves every interval about as short, as fine true bins do."""
    if posed.simpler is None:
        return posed
    full, simpler = (
        solve(model_of(one.problem), one.y, one.H, 0.68, "osb", 0, workers, False)
        for one in (posed, posed.simpler)
    )
    longer = simpler.high - simpler.low > (1 + _SLACK) * (full.high - full.low)
    return posed if longer.any() else posed.simpler


def _weights(analysis: Analysis, reweight: Any) -> Floats:
    axes = analysis.migration.true_axes
    if callable(reweight):
        centres = [(axis.edges[1:] + axis.edges[:-1]) / 2 for axis in axes]
        reweight = reweight(*np.meshgrid(*centres, indexing="ij"))
    shape = tuple(axis.size for axis in axes)
    weights = as_floats("reweight", np.ones(shape) if reweight is None else reweight, len(shape))
    if weights.shape != shape or weights.min() < 0:
        raise ValueError(
            f"reweight must give {shape} weights, one for each true bin, none negative"
        )
    return np.append(weights.ravel(order="F"), np.ones(analysis.flows))


def _unfold(
    analysis: Analysis,
    posed: Posed,
    simultaneous: bool,
    level: float,
    method: str | Method,
    rng: Seed,
    workers: int | None,
    progress: bool | None,
) -> Unfolding:
    level, method, (problem, y, H) = as_probability("level", level), as_method(method), posed[:3]
    simultaneous = bool(simultaneous) or isinstance(method, SSB)
    # Bonferroni's correction, which ssb does not need.
    each = 1 - (1 - level) / len(H) if simultaneous and not isinstance(method, SSB) else level
    found = solve(model_of(problem), y, H, each, method, rng, workers, progress)
    if posed.misfit is not None:
        status = [one if one is Status.EMPTY else Status.POOR_FIT for one in found.status]
        found = replace(found, status=read_only(np.array(status, dtype=object)), poor_fit=True)
    if found.message:
        warnings.warn(found.message, UnboundedWarning, stacklevel=3)
    edges, axes = [read_only(one) for one in analysis.edges], analysis.migration.true_axes

    def shaped(values: Any) -> Any:
        return read_only(np.reshape(values, [len(one) - 1 for one in edges]))

    return Unfolding(
        low=shaped(found.low),
        high=shaped(found.high),
        status=shaped(found.status),
        edges=edges[0] if len(edges) == 1 else tuple(edges),
        labels=tuple(axis.label for axis in axes),
        level=level,
        simultaneous=simultaneous,
        method=found.method,
        noise="poisson" if isinstance(problem.noise, Poisson) else "gaussian",
        s2=found.s2,
        seed=found.seed,
        simulation=shaped(posed.scale * analysis.H @ analysis.simulated),
        empty_bins=read_only(analysis.empty_bins[:, 0] if len(axes) == 1 else analysis.empty_bins),
        sources=posed.sources,
        notes=posed.notes,
        check=None,
        intervals=found,
        problem=problem,
        y=read_only(y),
        H=read_only(H),
    )
