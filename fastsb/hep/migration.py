"""From a migration histogram to probabilities, by RooUnfold's and TUnfold's conventions.

Rows are the measured bins in range. Columns are *cells*: the true bins with their flow bins,
unrolled with the first axis fastest, and then the two flow bins of an axis that came unrolled.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..kernels.jit import Floats
from .histograms import Axis, Binned, as_binned, common_axes, in_range, name_of_bin, unrolled

# ROOT often stores contents in single precision.
_ROUNDING = 1e-5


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


def read_migration(
    name: str, response: Any, truth_axis: Any, truth: Any, data: Binned | None
) -> Migration:
    given = as_binned(name, response)
    generated = None if truth is None else as_binned("truth", truth)
    if data is not None:
        dimensions = len(data.axes)
    elif generated is None and len(given.axes) % 2:
        raise ValueError(f"{name} has {len(given.axes)} axes: pass truth, to show which are true")
    else:
        dimensions = len(given.axes) - (len(generated.axes) if generated else len(given.axes) // 2)
    binned, split = _measured_first(given, truth_axis, max(dimensions, 1))
    measured_axes = _binning(binned.axes[:split], f"the measured side of {name}", data)
    true_axes = _binning(binned.axes[split:], f"the true side of {name}", generated)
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
    if came_unrolled or len(measured_axes) > split:
        notes.append(f"The {name} is taken to be unrolled with the first axis fastest.")
    migration = Migration(
        name,
        counts[rows],
        None if binned.variances is None else as_matrix(binned.variances)[rows],
        counts.sum(axis=0),  # with the measured flow bins, where TUnfold keeps the misses
        measured_axes,
        true_axes,
        binned.lost_variances,
        np.full(len(inside), counts[~rows].any()),
        tuple(notes),
    )
    if np.all(migration.generated <= 1 + _ROUNDING) and np.any(counts % 1):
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
    return replace(migration, variances=None) if response.repeats_values else migration


def _with_truth(migration: Migration, truth: Binned) -> Migration:
    inside, seen = migration.inside, migration.generated
    generated = np.append(truth.values.ravel(order="F"), [0.0, 0.0])
    if np.any(excess := inside & (seen - generated > _ROUNDING * np.abs(seen))):
        cell = int(np.argmax(excess))
        raise ValueError(
            f"{migration.name} holds {seen[cell]:g} events from {migration.name_of_cell(cell)}, "
            f"but truth has only {generated[cell]:g}: check truth_axis, and that both come from "
            "one simulation"
        )
    given = inside | (generated >= (1 - _ROUNDING) * seen)
    known = given | migration.has_misses
    return replace(migration, generated=np.where(given, generated, seen), has_misses=known)


def fakes_in(migration: Migration, measured: Binned) -> Floats:
    """RooUnfold's fakes: the simulation's measured spectrum less the response's projection."""
    total, matched = unrolled(measured.values), migration.counts.sum(axis=1)
    if np.any(short := matched - total > _ROUNDING * np.abs(matched)):
        i = int(np.argmax(short))
        raise ValueError(
            f"measured has {total[i]:g} events in {name_of_bin(migration.measured_axes, i)}, but "
            f"the response has {matched[i]:g} there: check truth_axis"
        )
    return np.where(total - matched > _ROUNDING * np.abs(total), total - matched, 0.0)
