"""From a migration histogram to probabilities, by RooUnfold's and TUnfold's conventions.

Rows are the measured bins in range. Columns are *cells*: the true bins with their flow bins,
unrolled with the first axis fastest, and then the two flow bins of an axis that came unrolled.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..common import Floats
from ..common.binning import Axis, common_axes
from .histograms import Binned, as_binned, in_range, name_of_bin, unrolled
from .units import as_contents, check_same_unit

# ROOT often stores contents in single precision.
_ROUNDING = 1e-5
# A sum may pass its total by this much, from three printed digits or a TH1F's many additions.
_WHOLE_EXCESS, _EXCESS = 1.1e-3, 5e-3


@dataclass(frozen=True)
class Migration:
    name: str
    counts: Floats  # (n, cells)
    variances: Floats | None
    generated: Floats  # (cells,)
    measured_axes: tuple[Axis, ...]
    true_axes: tuple[Axis, ...]
    lost_variances: bool
    has_misses: NDArray[np.bool_]  # (cells,) whether `generated` can count them
    notes: tuple[str, ...]
    readings: tuple[str, ...] = ()
    generated_variances: Floats | None = None  # (cells,) with those of the misses

    @property
    def inside(self) -> NDArray[np.bool_]:
        """Which cells are true bins in range."""
        return cells_in_range(self.true_axes)

    @property
    def probabilities(self) -> Floats:
        """A cell with no simulated events keeps a zero column."""
        return self.counts / np.where(self.generated > 0, self.generated, np.inf)

    def name_of_cell(self, cell: int) -> str:
        if not self.inside[cell]:
            return "a true flow bin"
        return f"true {name_of_bin(self.true_axes, int(self.inside[:cell].sum()))}"


def cells_in_range(axes: tuple[Axis, ...]) -> NDArray[np.bool_]:
    return np.append(in_range(axes).ravel(order="F"), [False, False])


def _measured_first(response: Binned, truth_axis: Any, dimensions: int) -> tuple[Binned, int]:
    """The response with its measured axes first, and how many those are."""
    if truth_axis not in (0, 1) or isinstance(truth_axis, bool):
        raise ValueError(
            "truth_axis must be 0 if the truth is on the response's first axis (X), or 1 if it is "
            f"on the second (Y), not {truth_axis!r}"
        )
    total = len(response.axes)
    measured = 1 if total == 2 else dimensions
    if total <= measured:
        raise ValueError(
            f"{response.name} has {total} axes, but needs the {dimensions} of the data and those "
            "of the truth, or two that are unrolled"
        )
    first = 0 if truth_axis else total - measured
    return response.transposed(np.roll(np.arange(total), -first).tolist()), measured


def _binning(own: tuple[Axis, ...], side: str, other: Binned | None) -> tuple[Axis, ...]:
    """The binning of one side of the response, which may be another histogram's unrolled."""
    if other is None:
        return own
    if len(own) == 1 < len(other.axes) and own[0].size == math.prod(other.shape):
        return other.axes
    return common_axes(other.name, other.axes, side, own)


def _in_order_of(response: Binned, i: int, table: Binned | None) -> Binned:
    """An unrolled axis that numbers the rows of a table, with the table's first axis fastest."""
    if table is None or len(table.axes) == 1:
        return response
    if (listed := table.origin.listed) is None or len(listed) != response.shape[i]:
        return response
    if not (response.axes[i].numbered or response.axes[i].points):
        raise ValueError(
            f"the rows of {table.name} do not run with the first axis fastest, and {response.name} "
            f"does not say which order it has: add order=file or order=sorted to {table.name}'s "
            "source, as in FILE:order=file"
        )
    return response.reordered(i, np.argsort(listed), response.axes[i])


def _excess(values: Floats) -> float:
    return _EXCESS if np.any(values % 1) else _WHOLE_EXCESS


def read_migration(
    name: str,
    response: Any,
    truth_axis: Any,
    truth: Any,
    data: Binned | None,
    nominal: Migration | None = None,
) -> Migration:
    given = as_binned(name, response)
    generated = None if truth is None else as_binned("truth", truth)
    readings = given.readings + (generated.readings if generated else ())
    if data is not None:
        dimensions = len(data.axes)
    elif generated is None and len(given.axes) % 2:
        raise ValueError(f"{name} has {len(given.axes)} axes: pass truth, to show which are true")
    else:
        dimensions = len(given.axes) - (len(generated.axes) if generated else len(given.axes) // 2)
    binned, split = _measured_first(given, truth_axis, max(dimensions, 1))
    binned = as_contents(binned, binned.axes).aligned(data.axes if data else ())
    binned = binned.aligned((generated or data or binned).axes, split)
    if nominal is not None:
        binned = binned.aligned(nominal.measured_axes).aligned(nominal.true_axes, split)
    if split == 1:
        binned = _in_order_of(binned, 0, data)
    if split == len(binned.axes) - 1:
        binned = _in_order_of(binned, split, generated)
    measured_axes = _binning(binned.axes[:split], f"the measured side of {name}", data)
    true_axes = _binning(binned.axes[split:], f"the true side of {name}", generated)
    if generated is not None:
        check_same_unit(generated, binned)
        generated = as_contents(generated, true_axes)
    inside, rows = cells_in_range(true_axes), in_range(binned.axes[:split]).ravel(order="F")
    came_unrolled = len(true_axes) > len(binned.axes) - split

    def as_matrix(cells: Floats) -> Floats:
        flat = cells.reshape(len(rows), -1, order="F")
        if not came_unrolled:
            return np.pad(flat, ((0, 0), (0, 2)))
        matrix = np.zeros((len(rows), len(inside)))
        matrix[:, inside], matrix[:, -2:] = flat[:, 1:-1], flat[:, [0, -1]]
        return matrix

    counts, notes = as_matrix(binned.values), []
    variances = None if binned.variances is None else as_matrix(binned.variances)
    if came_unrolled or len(measured_axes) > split:
        tables = any(one and one.origin.listed is not None for one in (data, generated))
        order = "in the order of the table's rows" if tables else "with the first axis fastest"
        notes.append(f"The {name} is taken to be unrolled {order}.")
    migration = Migration(
        name,
        counts[rows],
        None if variances is None else variances[rows],
        counts.sum(axis=0),  # with the measured flow bins, where TUnfold keeps the misses
        measured_axes,
        true_axes,
        binned.lost_variances,
        np.full(len(inside), counts[~rows].any()),
        tuple(notes),
        readings,
        None if variances is None else variances.sum(axis=0),
    )
    small = np.all(migration.generated <= 1 + _EXCESS) and np.any(counts % 1)
    if small and given.origin.kind != "contents":
        migration = _as_probabilities(migration, binned, generated)
    if generated is not None:
        migration = _with_truth(migration, generated)
    if np.any(wrong := (migration.generated <= 0) & migration.counts.any(axis=0)):
        cell = int(np.argmax(wrong))
        raise ValueError(
            f"{name} has entries in {migration.name_of_cell(cell)}, but its weights there sum to "
            f"{migration.generated[cell]:g}: merge that bin with a neighbour"
        )
    return migration


def _as_probabilities(migration: Migration, response: Binned, truth: Binned | None) -> Migration:
    """A response whose columns sum to one or less holds no counts."""
    totals = migration.generated[migration.generated > 0]
    if truth is None and not migration.has_misses.any() and np.any(totals < 0.99):
        raise ValueError(
            f"the columns of {migration.name} sum to less than 1. If those are efficiencies, pass "
            "truth as ones; if not, pass the generated spectrum, or scale the columns up"
        )
    if truth is not None and truth.values.max() > 1 + _EXCESS:
        ratio = _mean_weight(response) / _mean_weight(truth)
        if not 0.1 < ratio < 10:
            raise ValueError(
                f"the columns of {migration.name} sum to 1 or less, as probabilities do, and truth "
                "would divide them again. For probabilities pass truth as ones, or multiply each "
                "column by its truth; for sums of weights give both their variances, or add "
                "as=contents to the response's source"
            )
    if truth is None or np.isin(truth.values, (0, 1)).all():  # they are no sums of weights
        migration = replace(migration, lost_variances=False)
    return replace(migration, variances=None) if response.repeats_values else migration


def _mean_weight(binned: Binned) -> float:
    """NaN if the histogram does not show it."""
    if binned.variances is None or (binned.repeats_values and np.any(binned.values % 1)):
        return math.nan
    return float(binned.variances.sum() / np.abs(binned.values).sum()) or math.nan


def _with_truth(migration: Migration, truth: Binned) -> Migration:
    inside, seen = migration.inside, migration.generated
    generated = np.append(truth.values.ravel(order="F"), [0.0, 0.0])
    slack = _excess(migration.counts) * np.abs(seen)
    if np.any(excess := inside & (seen - generated > slack)):
        cell = int(np.argmax(excess))
        raise ValueError(
            f"{migration.name} holds {seen[cell]:g} events from {migration.name_of_cell(cell)}, "
            f"but truth has only {generated[cell]:g}: check truth_axis, and that both come from "
            "one simulation"
        )
    known = inside | (generated >= seen - slack) | migration.has_misses
    variances = None
    if truth.variances is not None and not truth.repeats_values:
        variances = np.append(truth.variances.ravel(order="F"), [0.0, 0.0])
    generated = np.maximum(generated, seen)
    return replace(migration, generated=generated, has_misses=known, generated_variances=variances)


def fakes_in(migration: Migration, measured: Binned) -> Floats:
    """RooUnfold's fakes: the simulation's measured spectrum less the response's projection."""
    total, matched = unrolled(measured.values), migration.counts.sum(axis=1)
    if np.any(short := matched - total > _excess(migration.counts) * np.abs(matched)):
        i = int(np.argmax(short))
        raise ValueError(
            f"measured has {total[i]:g} events in {name_of_bin(migration.measured_axes, i)}, but "
            f"the response has {matched[i]:g} there: check truth_axis"
        )
    return np.where(total - matched > _ROUNDING * np.abs(total), total - matched, 0.0)
