"""The assumption that a spectrum is smooth, as linear rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from ..common import Floats, Ints, as_floats, check_size, read_only
from ..common.validation import check_elements

Bound: TypeAlias = float | tuple[float | None, ...] | None

# A row is loosened by so many standard deviations of what the reference's errors do to it.
_LOOSENING = 3.0
# A row that is loosened by more than this logarithm says nothing, and is left out.
_MOST_SLACK = 5.0
TIGHTEST = {"step": 1.0, "bend": 0.0}
_STENCILS = {"step": np.array([-1.0, 1.0]), "bend": np.array([1.0, -2.0, 1.0])}


@dataclass(frozen=True, eq=False, init=False)
class Smooth:
    """The constraint that x, divided by a reference spectrum, changes slowly from bin to bin.

    With `rho = x / reference`, each bound holds for all neighbouring bins, and x is not negative.
    This shortens intervals greatly. They cover if the assumption is true, and the data can seldom
    show that it is false, so take the bounds from theory and state them with the result.

    Parameters
    ----------
    reference : array_like, shape (p,), (a, b) or (a, b, c), optional
        The expected shape, which must be positive. Its size does not matter. With several axes,
        x is `reference.ravel()` in order. None stands for a flat spectrum, or in `hep.unfold` for
        the simulation's truth. There it may also be a histogram.
    step : float or sequence, optional
        F, at least 1: `rho[j + 1] <= F rho[j]`, and the reverse. A sequence has an entry for each
        axis, where None leaves that axis free.
    bend : float or sequence, optional
        C, at least 0: `|rho[j - 1] - 2 rho[j] + rho[j + 1]| <= C rho[j]`. A sequence is as above.
    errors : array_like, in the shape of `reference`, optional
        The reference's own standard deviations, as of a simulation. Each bound is loosened by
        three times what they do to it. A bin that is not positive is then left free, if it has an
        error.
    unknowns : array_like of int, in the shape of `reference`, optional
        The index in x of each bin, if the spectrum is only a part of x or has another order.

    Raises
    ------
    ValueError
        If neither bound is given, a step is below 1, a bend is negative, or the reference has a bin
        that is not positive and has no error.

    Examples
    --------
    Two bins that one measurement cannot tell apart, but that differ by at most a half:

    >>> import fastsb
    >>> smooth = fastsb.Smooth(step=1.5)
    >>> problem = fastsb.Problem([[1, 1]], noise=fastsb.Gaussian(sigma=1), constraints=smooth)
    >>> result = fastsb.interval(problem, y=[1000], h=[1, 0], method="osb")
    >>> round(result.low), round(result.high)
    (399, 601)
    """

    reference: Any
    step: Bound
    bend: Bound
    errors: Floats | None
    unknowns: Ints | None

    def __init__(
        self,
        reference: Any = None,
        *,
        step: float | Sequence[float | None] | None = None,
        bend: float | Sequence[float | None] | None = None,
        errors: ArrayLike | None = None,
        unknowns: ArrayLike | None = None,
    ) -> None:
        bounds = {"step": _as_bound("step", step), "bend": _as_bound("bend", bend)}
        if all(one is None for bound in bounds.values() for one in np.ravel(np.array(bound))):
            raise ValueError("Smooth needs a bound by name, as in Smooth(step=1.1) or bend=0.05")
        if errors is not None:
            errors = read_only(as_floats("errors", errors, 1, 2, 3, infinite=True))
            check_elements("errors", errors, errors < 0, "an error cannot be negative")
        if reference is not None and not _may_be_histogram(reference):
            reference = read_only(_as_reference(reference, errors))
        vars(self).update(
            reference=reference, errors=errors, unknowns=_as_indices(unknowns), **bounds
        )

    def __repr__(self) -> str:
        bounds = [f"{name}={bound}" for name, bound in self._bounds.items()]
        return f"Smooth({', '.join(bounds if self.reference is None else ['...', *bounds])})"

    @property
    def _bounds(self) -> dict[str, Bound]:
        return {name: vars(self)[name] for name in TIGHTEST if vars(self)[name] is not None}


def _as_bound(name: str, given: Any) -> Bound:
    def checked(value: Any) -> float | None:
        if value is None:
            return None
        if (number := float(as_floats(name, value, 0))) < TIGHTEST[name]:
            advice = "; for 10% from bin to bin write 1.1" if name == "step" else ""
            raise ValueError(f"{name} must be at least {TIGHTEST[name]:g}, not {number:g}{advice}")
        return number

    return tuple(map(checked, given)) if np.ndim(given) else checked(given)


def _may_be_histogram(given: Any) -> bool:
    """Only `hep.unfold` can read one, so it is checked there."""
    is_numpys = isinstance(given, tuple) and not all(map(np.isscalar, given))
    return is_numpys or hasattr(given, "variances") or hasattr(given, "GetNbinsX")


def _as_reference(given: Any, errors: Floats | None) -> Floats:
    reference = as_floats("reference", given, 1, 2, 3)
    if errors is not None and errors.shape != reference.shape:
        raise ValueError(f"errors has shape {errors.shape}, but reference has {reference.shape}")
    is_exact = np.full(reference.shape, True) if errors is None else errors == 0
    cause = (
        "Smooth divides by the reference, which must be positive: merge that bin with a neighbour, "
        "or give it an entry in errors to leave it free"
    )
    check_elements("reference", reference, (reference <= 0) & is_exact, cause)
    return reference


def _as_indices(given: ArrayLike | None) -> Ints | None:
    if given is None:
        return None
    values = as_floats("unknowns", given, 1, 2, 3)
    check_elements("unknowns", values, (values < 0) | (values % 1 != 0), "must be an index of x")
    if len(np.unique(values)) < values.size:
        raise ValueError("unknowns names an entry of x twice")
    return read_only(values.astype(np.int64))


def placed(smooth: Smooth, p: int) -> Smooth:
    """The same with its reference and its unknowns written out, for an x of p entries."""
    unknowns, reference = smooth.unknowns, smooth.reference
    if reference is None:
        reference = np.ones(p if unknowns is None else unknowns.shape)
    reference = _as_reference(reference, smooth.errors)
    if unknowns is None:
        if reference.size != p:
            raise ValueError(f"the reference of Smooth has {reference.size} bins, but x has {p}")
        unknowns = np.arange(p).reshape(reference.shape)
    if unknowns.shape != reference.shape or unknowns.max(initial=0) >= p:
        raise ValueError(
            f"the unknowns of Smooth must have the reference's shape, {reference.shape}, and lie "
            f"below {p}"
        )
    return replace(smooth, reference=reference, unknowns=unknowns)


def bounds_by_axis(smooth: Smooth, axes: int) -> Iterator[tuple[str, int, float]]:
    """The name, the axis and the value of each bound."""
    for name, bound in smooth._bounds.items():
        each = bound if isinstance(bound, tuple) else (bound,) * axes
        if len(each) != axes:
            raise ValueError(
                f"{name} has {len(each)} entries, but needs one for each of the spectrum's axes, "
                f"which are {axes}"
            )
        yield from ((name, axis, value) for axis, value in enumerate(each) if value is not None)


def neighbours(array: Any, axis: int, name: str) -> Any:
    """The entries (m, 2) or (m, 3) that each bound of this name links along an axis."""
    width = len(_STENCILS[name])
    if array.shape[axis] < width:
        return np.empty((0, width), array.dtype)
    return np.lib.stride_tricks.sliding_window_view(array, width, axis).reshape(-1, width)


def least_bound(rho: Floats, axis: int, name: str) -> float:
    """The tightest one that positive values meet along an axis. NaN marks a bin that is free."""
    linked = neighbours(rho, axis, name)
    if name == "step":
        needs = linked.max(axis=1) / linked.min(axis=1)
    else:
        needs = np.abs(linked @ _STENCILS[name]) / linked[:, 1]
    return float(np.nanmax(needs, initial=TIGHTEST[name]))


def _loosened(smooth: Smooth, name: str, axis: int, bound: float) -> Floats:
    """The bound on each set of `neighbours`, given the errors. Infinite if it says nothing."""
    reference, errors = smooth.reference, 0.0 if smooth.errors is None else smooth.errors
    relative = np.divide(
        errors, reference, out=np.full(reference.shape, np.inf), where=reference > 0
    )
    terms = neighbours(relative.clip(max=_MOST_SLACK), axis, name) * _STENCILS[name]
    slack = _LOOSENING * np.linalg.norm(terms, axis=1)
    loosened = bound * np.exp(slack) if name == "step" else bound + np.expm1(slack)
    return np.where(slack <= _MOST_SLACK, loosened, np.inf)


def smooth_rows(smooth: Smooth, p: int) -> tuple[Floats, Floats]:
    """Rows (m, p) over x, and their limits (2, m). They leave out that x is not negative."""
    smooth, blocks, is_equality = placed(smooth, p), [], []
    for name, axis, bound in bounds_by_axis(smooth, smooth.reference.ndim):
        is_kept = np.isfinite(bounds := _loosened(smooth, name, axis, bound))
        sizes, columns = (
            neighbours(one, axis, name)[is_kept] for one in (smooth.reference, smooth.unknowns)
        )
        for weights, is_exact in _weights(name, bounds[is_kept] - TIGHTEST[name]):
            is_used = np.abs(weights).sum(axis=1) > 0
            entries = (weights * sizes.min(axis=1, keepdims=True) / sizes)[is_used]
            starts = np.arange(len(entries) + 1) * entries.shape[1]
            parts = entries.ravel(), columns[is_used].ravel(), starts
            blocks.append(scipy.sparse.csr_array(parts, (len(entries), p)))
            is_equality.append(is_exact[is_used])
    rows = scipy.sparse.vstack(blocks)
    if not rows.shape[0]:
        raise ValueError(
            f"{smooth!r} links no bins: a step needs two neighbours, and a bend three, in which "
            "the reference is positive and larger than its errors"
        )
    check_size("the matrix of Smooth's rows", rows.shape)
    upper = np.where(np.concatenate(is_equality), 0.0, np.inf)
    return rows.toarray(), np.array([np.zeros(len(upper)), upper])


def _weights(name: str, room: Floats) -> list[tuple[Floats, Any]]:
    """For each side of a bound, the weights of rho whose sums are not negative, and which are zero.

    Two sides that leave no room between them become one equality.
    """
    stencil = _STENCILS[name]
    if name == "step":
        sides = [np.outer(room, [0, 1]) + stencil, np.outer(room, [1, 0]) - stencil]
    else:
        sides = [np.outer(room, [0, 1, 0]) + sign * stencil for sign in (1, -1)]
    return [(sides[0], room == 0), (sides[1] * (room > 0)[:, None], room == 0)]


def in_words(smooth: Smooth, reference: str = "", axis_names: Sequence[str] = ()) -> str:
    """What it assumes, given the names of the reference and of its axes."""
    shaped: Any = smooth.unknowns if smooth.reference is None else smooth.reference
    axes = len(axis_names) or max(np.ndim(shaped), 1)
    names = axis_names or [f"axis {i}" for i in range(axes)]
    if not reference and smooth.reference is not None and np.ptp(smooth.reference) > 0:
        reference = "the reference"
    clauses = []
    for name, axis, bound in bounds_by_axis(smooth, axes):
        clause = f"changes by at most a factor of {bound:.6g} from bin to bin"
        if name == "bend":
            clause = f"has second differences of at most {bound:.6g} of itself"
        clause += f" along {names[axis]}" if axes > 1 else ""
        if smooth.errors is not None and smooth.reference is not None:
            loosened = _loosened(smooth, name, axis, bound)
            if np.any((loosened := loosened[np.isfinite(loosened)]) > bound):
                ends = dict.fromkeys(f"{one:.4g}" for one in (loosened.min(), loosened.max()))
                clause += f" ({' to '.join(ends)} with the errors of {reference or 'its shape'})"
        clauses.append(clause)
    subject = f"the spectrum's ratio to {reference}" if reference else "the spectrum"
    return f"{subject} {' and '.join(clauses)}"
