"""Histograms of any library, in one form."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..kernels.jit import Floats
from ..validation import as_floats, element

_DIMENSIONS = range(1, 7)


@dataclass(frozen=True, eq=False)
class Histogram:
    """Plain arrays, with the edges or the variances that a bare array lacks.

    Parameters
    ----------
    values
        The bin contents, without flow bins.
    edges
        The edges of the only axis, or a sequence with those of each axis or None.
    variances
        The sums of squared weights. For an unweighted simulation they equal the values.
    labels
        A name for each axis.
    """

    values: ArrayLike
    edges: Any = None
    variances: ArrayLike | None = None
    labels: Sequence[str] = ()


class Axis(NamedTuple):
    size: int
    known_edges: Floats | None = None
    label: str = ""
    categories: tuple[str, ...] = ()

    @property
    def edges(self) -> Floats:
        return np.arange(self.size + 1.0) if self.known_edges is None else self.known_edges

    def nearest_edges(self, points: Floats) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """The nearest edge to each point, and whether they agree to single precision."""
        edges = self.edges
        right = np.clip(np.searchsorted(edges, points), 1, self.size)
        with np.errstate(invalid="ignore"):
            index = right - ~(edges[right] - points <= points - edges[right - 1])
            index = np.where(points == edges[right], right, index)
            width = np.nan_to_num(edges[right] - edges[right - 1], posinf=1.0)
            tolerance = np.minimum(1e-5 * width + 2e-7 * np.abs(points), 0.01 * width)
            return index, (edges[index] == points) | (np.abs(edges[index] - points) <= tolerance)


@dataclass(frozen=True)
class Binned:
    """Contents with one flow bin at each end of each axis, empty where the source had none."""

    name: str
    values: Floats
    variances: Floats | None
    axes: tuple[Axis, ...]
    lost_variances: bool = False  # it was filled with weights, and did not keep their squares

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

    def transposed(self, order: Sequence[int]) -> "Binned":
        variances = None if self.variances is None else self.variances.transpose(order)
        axes = tuple(self.axes[i] for i in order)
        return replace(self, values=self.values.transpose(order), variances=variances, axes=axes)


def in_range(axes: Sequence[Axis]) -> NDArray[np.bool_]:
    """Which cells are not flow bins."""
    return np.pad(np.ones([axis.size for axis in axes], dtype=bool), 1)


def unrolled(cells: Floats) -> Floats:
    """The bins in range as a vector, with the first axis fastest, as RooUnfold has it."""
    return cells[(slice(1, -1),) * cells.ndim].ravel(order="F")


def name_of_bin(axes: Sequence[Axis], index: int) -> str:
    """A bin of the unrolled vector, as its user would look for it."""
    indices = np.unravel_index(index, [axis.size for axis in axes], order="F")
    if all(axis.known_edges is None for axis in axes):
        return element("bin", indices)
    ranges = (f"[{a.edges[i]:g}, {a.edges[i + 1]:g})" for a, i in zip(axes, indices, strict=True))
    return f"bin {' x '.join(ranges)}"


def common_axes(
    name: str, axes: Sequence[Axis], other_name: str, others: Sequence[Axis]
) -> tuple[Axis, ...]:
    """Two descriptions of one binning, merged. They must agree."""
    shapes = [tuple(axis.size for axis in group) for group in (axes, others)]
    if shapes[0] != shapes[1]:
        raise ValueError(
            f"{name} has {' x '.join(map(str, shapes[0]))} bins, but {other_name} has "
            f"{' x '.join(map(str, shapes[1]))}: check the binning, and truth_axis"
        )
    merged = []
    for axis, other in zip(axes, others, strict=True):
        if axis.categories and other.categories and axis.categories != other.categories:
            raise ValueError(
                f"{name} has the categories {list(axis.categories)}, but {other_name} has "
                f"{list(other.categories)}: give both the same ones, in the same order"
            )
        if axis.known_edges is not None and other.known_edges is not None:
            index, close = other.nearest_edges(axis.edges)
            if not (same := close & (index == np.arange(axis.size + 1))).all():
                i = int(np.argmin(same))
                raise ValueError(
                    f"{name} has an edge at {axis.edges[i]:.9g} where {other_name} has "
                    f"{other.edges[i]:.9g}: check the binning, and truth_axis"
                )
        edges = other.known_edges if axis.known_edges is None else axis.known_edges
        merged.append(
            Axis(axis.size, edges, axis.label or other.label, axis.categories or other.categories)
        )
    return tuple(merged)


def as_edges(name: str, value: Any) -> Floats:
    edges = as_floats(name, value, 1, infinite=True)
    if len(edges) < 2 or not np.all(edges[1:] > edges[:-1]):
        raise ValueError(f"{name} must be two or more edges that increase, not {edges.tolist()}")
    return edges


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
        edges = None if edges is None else as_edges(f"the edges of {name}", edges)
        if edges is not None and len(edges) != size + 1:
            raise ValueError(f"{name} has an axis of {size} bins, but {len(edges)} edges for it")
        axes.append(Axis(size, edges, str(label)))
    variances = None
    if given.variances is not None:
        variances = np.pad(as_floats(f"{name}.variances", given.variances, *_DIMENSIONS), 1)
    return Binned(name, np.pad(values, 1), variances, tuple(axes))


def _uhi_axis(name: str, axis: Any) -> Axis:
    label = axis.member("fTitle") if hasattr(axis, "member") else getattr(axis, "label", "")
    bins, label = [axis[i] for i in range(len(axis))], str(label or "").strip()
    if np.ndim(bins) == 2:
        edges = np.append(np.array(bins, float)[:, 0], bins[-1][1])
        return Axis(len(bins), as_edges(f"the edges of {name}", edges), label)
    counts = all(isinstance(value, int | np.integer) for value in bins) and np.all(
        np.diff(bins) == 1
    )
    known = np.append(bins, bins[-1] + 1.0) if counts and bins else None
    return Axis(len(bins), known, label, tuple(map(str, bins)))


def _from_uhi(name: str, given: Any) -> Binned:
    if getattr(given.kind, "value", given.kind) != "COUNT":
        raise ValueError(f"{name} is a profile, which holds means: pass a histogram of counts")
    axes = tuple(_uhi_axis(name, axis) for axis in given.axes)
    # Flow bins are not part of the protocol.
    options = {"flow": True} if "flow" in inspect.signature(given.values).parameters else {}
    values, variances = as_floats(name, given.values(**options), *_DIMENSIONS), None
    widths = []
    for axis, source, extent in zip(axes, given.axes, values.shape, strict=True):
        flows = extent - axis.size
        underflow = flows == 2 or (flows == 1 and source.traits.underflow)
        widths.append((1 - underflow, 1 - flows + underflow))
    if (found := given.variances(**options)) is not None:
        variances = np.pad(as_floats(f"{name}.variances()", found, *_DIMENSIONS), widths)
    return Binned(name, np.pad(values, widths), variances, axes, lost_variances=found is None)


def as_binned(name: str, given: Any) -> Binned:
    """A UHI histogram, a `Histogram`, what NumPy's histogram functions return, or an array."""
    if isinstance(given, Binned):
        binned = replace(given, name=name)
    elif given is None:
        raise ValueError(f"{name} is None: pass a histogram or an array")
    elif hasattr(given, "axes") and hasattr(given, "variances"):
        binned = _from_uhi(name, given)
    elif hasattr(given, "classname"):  # of uproot
        if not given.classname.startswith("TMatrixT<"):
            raise ValueError(f"{name} is a {given.classname}, not a histogram")
        shape = given.member("fNrows"), given.member("fNcols")
        binned = _from_arrays(name, Histogram(np.reshape(given.member("fElements"), shape)))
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
