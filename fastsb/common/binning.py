"""The axes of a histogram, and whether two histograms have the same bins."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .arrays import Floats, Ints
from .files.labels import ranges_of, unit_of, words_of

_IGNORE = ". If these are not the edges of the bins, give them another role, as with skip="
_MULTIPLICITY = re.compile(r"multiplicit|jets|number of (?!bin)|^\W*n(\b|_)(?!bin)", re.I)


class Axis(NamedTuple):
    size: int
    known_edges: Floats | None = None
    label: str = ""
    categories: tuple[str, ...] = ()
    points: tuple[float, ...] = ()  # a value in each bin, such as its centre or a number of jets
    numbered: bool = False  # its file only counts the bins
    resorted: bool = False  # its file lists them in another order
    discrete: bool = False  # its bins have no inside, as channels or numbers of jets have none

    @property
    def has_edges(self) -> bool:
        return self.known_edges is not None or is_run(self.points)

    @property
    def edges(self) -> Floats:
        if self.known_edges is not None:
            return self.known_edges
        return np.arange(self.size + 1.0) + (self.points[0] if is_run(self.points) else 0)

    @property
    def identifies_bins(self) -> bool:
        return self.known_edges is not None or bool(self.points or self.categories)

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


def is_run(points: Sequence[float]) -> bool:
    """Whether these are whole numbers in a row."""
    return bool(points) and points[0] % 1 == 0 and bool(np.all(np.diff(points) == 1))


def _may_number_bins(points: Sequence[float]) -> bool:
    """Whether these count up from 0 or from 1."""
    return is_run(points) and points[0] in (0, 1)


def are_words(names: Sequence[str]) -> bool:
    """Whether these name categories. Letters and numbered names may be bins of a spectrum."""
    return max(map(len, names)) > 1 and not re.search(r"\d", "".join(names))


def labelled_axis(header: str, labels: Sequence[str], gaps: bool = False) -> tuple[Axis, Ints]:
    """The axis that a table's labels describe, and the bin of each. `gaps` are empty bins."""
    names = list(dict.fromkeys(labels))
    if (ranges := ranges_of(names)) is None:
        axis = Axis(len(names), None, header, tuple(names), discrete=are_words(names))
        bins = np.arange(len(names))
    elif all(low != high for low, high in ranges):
        ends = np.char.mod("%.12g", np.array(ranges)).astype(float)
        edges = np.unique(ends)
        (bins, tops), size = np.searchsorted(edges, ends).T, len(edges) - 1
        if np.any(wrong := tops != bins + 1):
            raise ValueError(f"the bin {names[np.argmax(wrong)]} is reversed or overlaps{_IGNORE}")
        if not gaps and len(absent := np.setdiff1d(range(size), bins)):
            low, high = edges[absent[0] :][:2]
            raise ValueError(f"a bin ends at {low:g}, but the next starts at {high:g}{_IGNORE}")
        axis = Axis(size, edges, header)
    else:
        distinct, first, bins = np.unique(ranges, True, True, axis=0)
        points = np.where(np.isinf(distinct[:, 0]), distinct[:, 1], distinct[:, 0]).tolist()
        if len(points) > 1 and points[-1] == points[-2]:  # as in 1, 2, >2
            points[-1] += 1
        is_called_one = {"bin", "index", "idx", "i", "row"} & set(words_of(header))
        index = not header or names[0][0].isalpha() or is_called_one
        axis = Axis(len(points), None, header, numbered=True)
        if not (index and _may_number_bins(points)):
            plain = is_run(points) and np.isfinite(distinct).all()
            shown = () if plain else tuple(names[i] for i in first)
            axis = Axis(len(points), None, header, shown, tuple(points))
        axis = axis._replace(discrete=is_run(points) and bool(_MULTIPLICITY.search(header)))
    place = dict(zip(names, bins.ravel().tolist(), strict=True))
    return axis, np.array([place[label] for label in labels])


def units_differ(first: str, second: str) -> bool:
    """GeV and GEV/c do not; nor does a unit that is not given."""
    one, other = (re.sub(r"[\W_]|\\[a-z]+", "", unit.lower()) for unit in (first, second))
    return not (one.startswith(other) or other.startswith(one))


def _disagreement(name: str, axis: Axis, other_name: str, other: Axis) -> str | None:
    """What one axis has that the other contradicts. It is asked both ways round."""
    unit, other_unit = unit_of(axis.label), unit_of(other.label)
    # The brackets of eta(jet) hold no unit.
    are_units = all("[" in label or "ev)" in label.lower() for label in (axis.label, other.label))
    if are_units and units_differ(unit, other_unit):
        return f"{name} is binned in {unit}, but {other_name} in {other_unit}"
    if axis.points and other.points:
        orders = (axis.points, other.points), (other.points, axis.points)
        one_is_an_index = any(_may_number_bins(one) and not is_run(two) for one, two in orders)
        if not (one_is_an_index or np.allclose(axis.points, other.points, rtol=1e-3, atol=0)):
            return (
                f"{name} has bins at {list(axis.points)}, but {other_name} at {list(other.points)}"
            )
    elif axis.categories and other.categories and axis.categories != other.categories:
        return (
            f"{name} has the categories {list(axis.categories)}, but {other_name} has "
            f"{list(other.categories)}: give both the same ones, in the same order"
        )
    if axis.known_edges is not None and other.known_edges is not None:
        index, close = other.nearest_edges(axis.edges)
        if not (same := close & (index == np.arange(axis.size + 1))).all():
            i = int(np.argmin(same))
            return (
                f"{name} has an edge at {axis.edges[i]:.9g} where {other_name} has "
                f"{other.edges[i]:.9g}: check the binning, and truth_axis"
            )
    elif axis.points and other.known_edges is not None and not _may_number_bins(axis.points):
        low, high = other.edges[:-1], other.edges[1:]
        if np.any(outside := (axis.points < low) | (axis.points > high)):
            i = int(np.argmax(outside))
            return (
                f"{name} has a bin at {axis.points[i]:g} where {other_name} has "
                f"[{low[i]:g}, {high[i]:g}): check the binning, and truth_axis"
            )
    if axis.resorted and not (other.identifies_bins or (axis.numbered and other.numbered)):
        return (
            f"{name} lists its bins out of order, and {other_name} does not say which is which. "
            "Label both, or say which order the other has: add order=sorted or order=file to the "
            "source, as in FILE:order=sorted"
        )
    return None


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
        one, two = (name, axis), (other_name, other)
        if fault := _disagreement(*one, *two) or _disagreement(*two, *one):
            raise ValueError(fault)
        edges = other.known_edges if axis.known_edges is None else axis.known_edges
        rest = (mine or theirs for mine, theirs in zip(axis[2:], other[2:], strict=True))
        merged.append(Axis._make([axis.size, edges, *rest]))
    return tuple(merged)
