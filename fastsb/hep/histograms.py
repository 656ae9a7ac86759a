"""Histograms of any library, in one form."""

import inspect
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..common import Floats, Ints, as_floats
from ..common.binning import Axis, is_run
from ..common.reporting import printable
from ..common.validation import are_counts, as_edges, element
from .root_objects import class_of, contents_of

_DIMENSIONS = range(1, 7)


@dataclass(frozen=True, eq=False)
class Histogram:
    """Plain arrays, with the edges or the variances that a bare array lacks.

    It serves as any histogram of `unfold` or `closure`, and has up to six axes.

    Parameters
    ----------
    values : array_like, shape (n,) or (n, m, ...)
        The contents of the bins, without underflow and overflow.
    edges : array_like, shape (n + 1,), or sequence of array_like, optional
        The edges of the only axis; or a sequence with those of each axis, where None leaves an axis
        without any. The outer edges may be infinite.
    variances : array_like, in the shape of `values`, optional
        The sum of the squared weights in each bin. For unweighted events they equal the values.
    labels : sequence of str
        A name for each axis, which the result's tables and figures show.

    Raises
    ------
    ValueError
        From the function that is given the histogram, if the shapes disagree, the edges do not
        increase, a value is not finite, or a variance is negative.

    Examples
    --------
    >>> import fastsb
    >>> data = fastsb.hep.Histogram([90.5, 35.2], edges=[0, 10, 30], variances=[120, 50])
    >>> result = fastsb.hep.unfold(data, [[800, 100], [200, 400]], truth_axis=1, method="osb")
    >>> result.noise  # since weighted data are no counts
    'gaussian'
    """

    values: ArrayLike
    edges: Any = None
    variances: ArrayLike | None = None
    labels: Sequence[str] = ()


class Origin(NamedTuple):
    """What a file said of a histogram, beyond its numbers."""

    reading: str = ""  # how it was read, in one line
    header: str = ""  # the name and the unit of the contents
    headers: tuple[str, ...] = ()  # of the columns of a matrix
    titles: tuple[str, ...] = ()  # other text that may say what they are
    kind: str = ""  # what the user said that they are
    doubt: str = ""  # why its errors cannot be taken as independent
    total_variances: Floats | None = None  # for a correlation matrix to scale
    listed: Ints | None = None  # the unrolled bin of each row, if that is another order
    sparse: bool = False  # whether its format lets cells be left out
    missing: int = 0  # cells that it left out or marked as absent, which stand as zeros


@dataclass(frozen=True)
class Binned:
    """Contents with one flow bin at each end of each axis, empty where the source had none."""

    name: str
    values: Floats
    variances: Floats | None
    axes: tuple[Axis, ...]
    lost_variances: bool = False  # it was filled with weights, and did not keep their squares
    origin: Origin = Origin()  # noqa: RUF009

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    @property
    def flow_content(self) -> float:
        return float(np.abs(self.values[~in_range(self.axes)]).sum())

    @property
    def repeats_values(self) -> bool:
        """Whether the variances are the values, as a histogram that kept none reports them."""
        return self.variances is not None and np.array_equal(self.variances, self.values)

    @property
    def readings(self) -> tuple[str, ...]:
        return (f"Read {self.name} from {self.origin.reading}.",) if self.origin.reading else ()

    def transposed(self, order: Sequence[int]) -> "Binned":
        variances = None if self.variances is None else self.variances.transpose(order)
        axes = tuple(self.axes[i] for i in order)
        return replace(self, values=self.values.transpose(order), variances=variances, axes=axes)

    def reordered(self, i: int, order: Any, axis: Axis) -> "Binned":
        """With the bins `order` of axis i, which `axis` then describes."""
        index = np.concatenate([[0], np.add(order, 1), [-1]])
        variances = None if self.variances is None else self.variances.take(index, i)
        axes = (*self.axes[:i], axis, *self.axes[i + 1 :])
        return replace(self, values=self.values.take(index, i), variances=variances, axes=axes)

    def aligned(self, targets: Sequence[Axis], first: int = 0) -> "Binned":
        """A file's categories, on the axes from `first` on, in the order of the targets'."""
        binned = self
        for i, (own, target) in enumerate(zip(self.axes[first:], targets, strict=False), first):
            names, wanted = own.categories, target.categories
            if self.origin.reading and names != wanted and sorted(names) == sorted(wanted):
                axis = Axis(own.size, None, own.label, wanted, resorted=True, discrete=own.discrete)
                binned = binned.reordered(i, [names.index(name) for name in wanted], axis)
        return binned


@dataclass(frozen=True, eq=False, repr=False)
class Reading:
    """A histogram from a file, as `read` returns it. Printing it says how the file was read.

    It serves as any histogram of `unfold` or `closure`.

    Attributes
    ----------
    values : ndarray, shape (n,) or (n, m, ...)
        The contents as the file has them. Underflow and overflow are left out here, but `unfold`
        still sees them.
    variances : ndarray or None
        The variance of each value, or None if the file gives no independent errors.
    edges : ndarray, shape (n + 1,), or tuple of ndarray
        The edges of the only axis, or a tuple with those of each. None stands where the file has
        none.
    labels : tuple of str
        The name of each axis.
    categories : tuple of tuple of str
        For each axis, the names of its bins, if they have any.

    Examples
    --------
    >>> from pathlib import Path
    >>> import fastsb
    >>> _ = Path("data.csv").write_text("low,high,counts,error (%)\\n0,2,900,10\\n2,5,500,8\\n")
    >>> data = fastsb.hep.read("data.csv")
    >>> data.values, data.edges
    (array([900., 500.]), array([0., 2., 5.]))
    """

    _binned: Binned

    @property
    def values(self) -> Floats:
        """As the file has them, without the flow bins, which `unfold` still sees."""
        return without_flows(self._binned.values)

    @property
    def variances(self) -> Floats | None:
        """None if the file gives no independent errors."""
        return None if self._binned.variances is None else without_flows(self._binned.variances)

    @property
    def edges(self) -> Any:
        """Those of the only axis, or a tuple with those of each. None where the file has none."""
        edges = tuple(axis.edges if axis.has_edges else None for axis in self._binned.axes)
        return edges if len(edges) > 1 else edges[0]

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(axis.label for axis in self._binned.axes)

    @property
    def categories(self) -> tuple[tuple[str, ...], ...]:
        """For each axis, the names of its bins, if they have any."""
        return tuple(axis.categories for axis in self._binned.axes)

    def __repr__(self) -> str:
        return printable(self._binned.origin.reading)


def without_flows(cells: Floats) -> Floats:
    return cells[(slice(1, -1),) * cells.ndim]


def in_range(axes: Sequence[Axis]) -> NDArray[np.bool_]:
    """Which cells are not flow bins."""
    return np.pad(np.ones([axis.size for axis in axes], dtype=bool), 1)


def unrolled(cells: Floats) -> Floats:
    """The bins in range as a vector, with the first axis fastest, as RooUnfold has it."""
    return without_flows(cells).ravel(order="F")


def name_of_bin(axes: Sequence[Axis], index: int) -> str:
    """A bin of the unrolled vector, as its user would look for it."""
    indices = np.unravel_index(index, [axis.size for axis in axes], order="F")
    if all(axis.known_edges is None for axis in axes):
        return element("bin", indices)
    ranges = (f"[{a.edges[i]:g}, {a.edges[i + 1]:g})" for a, i in zip(axes, indices, strict=True))
    return f"bin {' x '.join(ranges)}"


def _from_arrays(name: str, given: Histogram) -> Binned:
    values = as_floats(name, given.values, *_DIMENSIONS)
    if not values.size:
        raise ValueError(f"{name} has no bins")
    all_edges = [None] * values.ndim if given.edges is None else given.edges
    if np.isscalar(all_edges) or all(np.isscalar(edge) for edge in all_edges):
        all_edges = [all_edges]
    if len(all_edges) != values.ndim:
        raise ValueError(f"{name} has {values.ndim} axes, but edges for {len(all_edges)}")
    labels = [given.labels] if isinstance(given.labels, str) else list(given.labels)
    axes, labels = [], labels + [""] * values.ndim
    for size, edges, label in zip(values.shape, all_edges, labels, strict=False):
        edges = None if edges is None else as_edges(f"the edges of {name}", edges, infinite=True)
        if edges is not None and len(edges) != size + 1:
            raise ValueError(f"{name} has an axis of {size} bins, but {len(edges)} edges for it")
        axes.append(Axis(size, edges, str(label)))
    variances = None
    if given.variances is not None:
        variances = np.pad(as_floats(f"{name}.variances", given.variances, *_DIMENSIONS), 1)
    return Binned(name, np.pad(values, 1), variances, tuple(axes))


def _uhi_axis(name: str, axis: Any) -> Axis:
    bins, label = [axis[i] for i in range(len(axis))], str(getattr(axis, "label", "")).strip()
    if np.ndim(bins) == 2:
        edges = np.append(np.array(bins, float)[:, 0], bins[-1][1])
        return Axis(len(bins), as_edges(f"the edges of {name}", edges, infinite=True), label)
    integers = all(isinstance(value, int | np.integer) for value in bins)
    known = np.append(bins, bins[-1] + 1.0) if integers and is_run(bins) else None
    return Axis(len(bins), known, label, tuple(map(str, bins)), discrete=True)


def _is_unweighted(values: Floats, least: int) -> bool:
    """Whole numbers, unless `least` or more of them share a factor that chance would not give.

    That shows a weight. A factor of 2 may be a histogram added to itself.
    """
    if not are_counts(values):
        return False
    distinct = np.unique(values[values > 0]).astype(np.int64)
    factor = float(np.gcd.reduce(distinct))
    return len(distinct) < least or factor < 3 or factor ** (1 - len(distinct)) > 1e-3


def _from_uhi(name: str, given: Any) -> Binned:
    if getattr(given.kind, "value", given.kind) != "COUNT":
        raise ValueError(f"{name} is a profile, which holds means: pass a histogram of counts")
    axes = tuple(_uhi_axis(name, axis) for axis in given.axes)
    # Flow bins are not part of the protocol.
    options = {"flow": True} if "flow" in inspect.signature(given.values).parameters else {}
    values, widths = as_floats(name, given.values(**options), *_DIMENSIONS), []
    for axis, source, extent in zip(axes, given.axes, values.shape, strict=True):
        flows = extent - axis.size
        underflow = flows == 2 or (flows == 1 and source.traits.underflow)
        widths.append((1 - underflow, 1 - flows + underflow))
    found, values = given.variances(**options), np.pad(values, widths)
    if found is None:  # as after any arithmetic on plain storage, a sum of counts included
        # A weight in the data would shorten every interval, so less evidence of one is enough.
        if not _is_unweighted(values, 4 if name == "data" else 12):
            return Binned(name, values, None, axes, lost_variances=True)
        note = "a histogram that kept no variances, whose whole numbers are counts"
        return Binned(name, values, values, axes, origin=Origin(note))
    variances = np.pad(as_floats(f"{name}.variances()", found, *_DIMENSIONS), widths)
    storage = getattr(getattr(given, "storage_type", None), "__name__", "Weight")
    if storage != "Weight" and not are_counts(values):
        return Binned(name, values, None, axes, lost_variances=True)  # it only repeats its values
    return Binned(name, values, variances, axes)


def _from_root(name: str, given: Any) -> Binned:
    values, variances, axes, header = contents_of(name, given)
    if not axes:
        return _from_arrays(name, Histogram(values))
    values = as_floats(name, values, *_DIMENSIONS)
    return Binned(name, values, variances, axes, variances is None, Origin(header=header))


def as_binned(name: str, given: Any) -> Binned:
    """A UHI histogram, a `Histogram`, what NumPy's histogram functions return, or an array."""
    if isinstance(given, Reading):
        binned = replace(given._binned, name=name)
    elif given is None:
        raise ValueError(f"{name} is None: pass a histogram or an array")
    elif isinstance(given, str | os.PathLike):
        raise ValueError(f"{name} is a file's name: pass fastsb.hep.read({str(given)!r})")
    elif class_of(given):
        binned = _from_root(name, given)
    elif hasattr(given, "axes") and hasattr(given, "variances"):
        binned = _from_uhi(name, given)
    elif _is_numpy_histogram(given):
        edges = given[1] if isinstance(given[1], list | tuple) else given[1:]
        binned = _from_arrays(name, Histogram(given[0], edges))
    else:
        binned = _from_arrays(name, given if isinstance(given, Histogram) else Histogram(given))
    if binned.values.min() < 0 and binned.repeats_values:  # they cannot be variances
        binned = replace(binned, variances=None)
    if binned.variances is not None:
        if binned.variances.shape != binned.values.shape:
            raise ValueError(f"the variances of {name} differ in shape from its values")
        if binned.variances.min() < 0:
            raise ValueError(f"{name} has the negative variance {binned.variances.min():g}")
    return binned


def _is_numpy_histogram(given: Any) -> bool:
    """Whether this is `(values, edges, ...)`, which the rows of a matrix are too even to be."""
    if not (isinstance(given, tuple) and len(given) > 1 and hasattr(given[0], "shape")):
        return False
    return bool(given[0].shape) and (given[0].ndim > 1 or len(given[1]) != len(given[0]))
