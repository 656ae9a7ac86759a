"""From an unfolding's likelihood to all that is reported for a set of wide bins."""

import math
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..common import Floats, Seed, as_probability, read_only
from ..common.binning import Axis
from ..common.errors import warn_of_poor_fit
from ..common.status import Status
from ..common.validation import as_levels
from ..inference import IntervalResult
from ..inference.intervals import solve, with_warnings
from ..inference.propagation import propagate
from ..methods import Method, as_method
from ..problem import Problem, model_of
from .assumptions import smooth_among, smoothness_in_words
from .attribution import UNRESOLVED, errors_by_source, pulls_of
from .fine_model import FineModel
from .observable import Observable
from .other_bounds import OtherBounds

# With less than 0.71 of the half length, the errors are less than half of it in quadrature.
_MOST = 1 - math.sqrt(0.5)
_UNRESOLVED = (
    "In {} of the {} bins, most of the interval's length comes from structure that the detector "
    "cannot resolve, and not from the errors of the data. More events would help only slowly. {}"
)
_STATE_A_SHAPE = (
    "To shorten them, use wider bins, or state how smooth the spectrum is, as with "
    "constraints=Smooth(step=1.1) or --step 1.1. hep.smoothness helps to choose that bound."
)
_REJECTED = (
    "The data reject the assumed smoothness, so these intervals may miss the truth. They need a {} "
    "of at least {:.4g}."
)
_TIGHTEN = "Wider bins would shorten them, as would a bend, or a smaller step if theory allows it."


class Request(NamedTuple):
    """What a user asks of a likelihood."""

    bins: Any
    observable: Observable
    level: ArrayLike
    simultaneous: bool
    alternative: str
    method: str | Method
    rng: Seed
    workers: int | None
    progress: bool | None


def level_of_each(request: Request, bins: int) -> Floats:
    """With Bonferroni's correction, where the method needs one."""
    level = as_levels(request.level)
    is_shared = request.simultaneous and not as_method(request.method).is_simultaneous
    return 1 - (1 - level) / bins if is_shared else level


def intervals_for(problem: Problem, y: Floats, H: Any, request: Request) -> IntervalResult:
    each = level_of_each(request, H.shape[0])
    options = request.method, request.rng, request.workers, request.progress, request.alternative
    return solve(problem, y, H, each, *options)


def answer(model: FineModel, problem: Problem, y: Floats, request: Request) -> dict[str, Any]:
    """The fields of an `Unfolding` that depend on the request."""
    observable, level = request.observable, request.level
    wide = model.wide_bins(request.bins, observable, problem.K.shape[1])
    assumptions = (*(smoothness := smoothness_in_words(model, problem)), *model.assumptions)
    found = replace(intervals_for(problem, y, wide.H, request), assumptions=assumptions)
    with_warnings(problem, replace(found, assumptions=smoothness))
    notes = [*model.notes, *(_rejected_bounds(model, problem, y, found) if found.poor_fit else [])]
    if model.misfit is not None and not found.poor_fit:
        warn_of_poor_fit("chi-square", model.misfit, model_of(problem).bins)
        status = found.status.copy()
        status[status != Status.EMPTY] = Status.POOR_FIT
        found = replace(found, status=read_only(status), poor_fit=True)

    profile = propagate(problem, y, wide.H, request.workers, request.progress)
    errors = errors_by_source(model, problem, y, profile)
    pulls = pulls_of(model, problem, profile.best)
    lows, highs = np.atleast_2d(found.low, found.high)
    estimate = np.clip(profile.centres, np.fmax.reduce(lows), np.fmin.reduce(highs))
    if unresolved := int(np.sum(errors[UNRESOLVED] > _MOST * profile.half_lengths)):
        remedy = _TIGHTEN if smooth_among(problem.constraints) else _STATE_A_SHAPE
        notes.append(_UNRESOLVED.format(unresolved, len(estimate), remedy))

    def shaped(values: Any) -> Any:
        return read_only(np.reshape(values, [*values.shape[:-1], *wide.shape]))

    edges = [read_only(one) for one in wide.edges]
    return {
        "low": shaped(found.low),
        "high": shaped(found.high),
        "status": shaped(found.status),
        "estimate": shaped(estimate),
        "simulation": shaped(wide.simulation),
        "errors": {name: shaped(one.copy()) for name, one in errors.items()},
        "edges": edges[0] if len(edges) == 1 else tuple(edges),
        "labels": tuple(axis.label for axis in model.axes),
        "categories": tuple(map(_categories, model.axes, edges)),
        "observable": observable,
        "unit": observable.unit(model.axes),
        "level": read_only(as_levels(level)) if np.ndim(level) else as_probability("level", level),
        "simultaneous": bool(request.simultaneous or as_method(request.method).is_simultaneous),
        "method": found.method,
        "s2": found.s2,
        "seed": found.seed,
        "pulls": pulls,
        "assumptions": assumptions,
        "notes": tuple(notes),
        "intervals": replace(found, nuisances=pulls),
        "H": wide.H,
    }


def _categories(axis: Axis, edges: Floats) -> tuple[str, ...]:
    """The names of wide bins that have no inside."""
    if not axis.discrete:
        return ()
    names = axis.categories or [f"{edge:g}" for edge in axis.edges[:-1]]
    firsts = np.searchsorted(axis.edges, edges)
    return tuple(" + ".join(names[a:b]) or "others" for a, b in pairwise(firsts))


def _rejected_bounds(
    model: FineModel, problem: Problem, y: Floats, found: IntervalResult
) -> list[str]:
    """A note for each bound of smoothness that is the cause of a poor fit."""
    smooth, level = smooth_among(problem.constraints), float(np.min(found.level))
    names = [name for name in ("step", "bend") if getattr(smooth, name, None) is not None]
    leasts = {name: OtherBounds(model, problem, name).least_allowed(y, level) for name in names}
    return [_REJECTED.format(name, least) for name, least in leasts.items() if least < math.inf]
