"""From the constraints that users write to the polyhedron that the solver sees."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..common import Floats, Ints, check_size
from ..solvers import Polyhedron
from ..solvers.linear_programs import feasible_point
from .coordinates import Coordinates, MeanCoordinates
from .rows import InfeasibleError, all_rows, flatten
from .smooth import Smooth, placed

_BARELY_SEEN = 1e-6


@dataclass(frozen=True)
class FeasibleSet:
    """The set X, in the solver's coordinates, with a point of it."""

    coordinates: Coordinates
    region: Polyhedron
    start: Floats
    floors: Ints  # which of the noise model's floors the region's last rows are

    @property
    def without_floors(self) -> Polyhedron:
        X, own = self.region, slice(len(self.region.rows) - len(self.floors))
        return Polyhedron(X.lower, X.upper, X.rows[own], X.row_lower[own], X.row_upper[own])

    def locate(self, x: Floats) -> Floats:
        """The coordinates of a user's x, moved into the set if it lies a hair outside."""
        z = self.coordinates.from_x(x)
        # In the solver's units, one is about one standard deviation.
        size = np.abs(x).max() * self.coordinates.scale if self.coordinates.order else np.abs(z)
        slack = 1e-6 + 1e-9 * size + 1e-14 * np.abs(z).max()
        missed = self.region.violations(z) > np.append(slack, np.abs(self.region.rows) @ slack)
        if missed.any():
            index = int(np.argmax(missed))
            plain = index < len(x) and self.coordinates.are_plain
            where = f"x[{index}] = {x[index]:g}" if plain else "x"
            raise ValueError(f"{where} does not meet the constraints")
        z = np.clip(z, self.region.lower, self.region.upper)
        nearby = feasible_point(self.region, z)
        return z if nearby is None else nearby

    def snap(self, x: Floats) -> Floats:
        """x itself, or the point of the set that stands for it."""
        z = self.locate(x)
        if not self.coordinates.keep_digits:
            return x
        return x if np.array_equal(z, self.coordinates.from_x(x)) else self.coordinates.to_x(z)


def _simplify(rows: Floats, limits: Floats) -> tuple[Polyhedron, Ints]:
    """Turn rows with one entry into bounds, and drop those that bounds imply. Says which stay."""
    entries = np.count_nonzero(rows, axis=1)
    if np.any((entries == 0) & ((limits[0] > 0) | (limits[1] < 0))):
        raise InfeasibleError("a row of zeros has limits that leave out zero")

    single = np.flatnonzero(entries == 1)
    column = np.argmax(rows[single] != 0, axis=1)
    bounds = np.sort(limits[:, single] / rows[single, column], axis=0) + 0.0  # no negative zeros
    lower, upper = np.full(rows.shape[1], -np.inf), np.full(rows.shape[1], np.inf)
    np.maximum.at(lower, column, bounds[0])
    np.minimum.at(upper, column, bounds[1])
    if np.any(lower - upper > 1e-14 * np.abs(lower)):
        raise InfeasibleError("they contradict each other")
    upper = np.maximum(lower, upper)

    rows, limits = rows[entries > 1], limits[:, entries > 1]
    least = np.sum(rows * np.where(rows > 0, lower, np.where(rows < 0, upper, 0.0)), axis=1)
    most = np.sum(rows * np.where(rows > 0, upper, np.where(rows < 0, lower, 0.0)), axis=1)
    needed = (least < limits[0]) | (most > limits[1])
    kept = np.flatnonzero(entries > 1)[needed]
    return Polyhedron(lower, upper, rows[needed], *limits[:, needed]), kept


def stated_region(
    constraints: Any, p: int, floors: tuple[Floats, Floats] | None = None
) -> Polyhedron:
    """X in the user's own coordinates."""
    return feasible_set(constraints, np.ones((1, p)), floors, plain=True).region


def feasible_set(
    constraints: Any, K: Floats, floors: tuple[Floats, Floats] | None = None, *, plain: bool = False
) -> FeasibleSet:
    """Check the constraints, and put them in coordinates that suit them and the whitened K.

    `floors` are rows, with their lower limits, that the noise model adds. `plain` coordinates are x
    in other units.
    """
    items, p = list(flatten(constraints)), K.shape[1]
    names = {item for item in items if isinstance(item, str) and not plain}
    order = 2 if "convex" in names else int(bool(names & {"decreasing", "increasing"}))
    coordinates = Coordinates(order, "increasing" in names)

    blocks = [(np.empty((0, p)), np.empty((2, 0))), *all_rows(items, p)]
    if floors:
        unconstrained = not any(np.isfinite(limits).any() for _, limits in blocks)
        if unconstrained and not plain and np.count_nonzero(floors[0], axis=1).max() > 1:
            coordinates, blocks = MeanCoordinates.of(K), []
        blocks.append((floors[0], np.array([floors[1], np.full(len(floors[1]), np.inf)])))
    rows = np.concatenate([coordinates.rows(rows) for rows, _ in blocks])
    region, kept = _simplify(rows, np.concatenate([limits for _, limits in blocks], axis=1))
    check_size("the matrix of all constraints", region.rows.shape)
    coordinates = coordinates.scaled_for(K, region.rows)
    near = _inside_smoothness(items, coordinates, p)
    if (start := _start(region, np.asarray(coordinates.scale), near)) is None:
        raise InfeasibleError("they contradict each other")
    stated = len(rows) - (len(floors[0]) if floors else 0)
    region = region.rescaled(coordinates.scale)
    return FeasibleSet(coordinates, region, start, kept[kept >= stated] - stated)


def _inside_smoothness(items: list[Any], coordinates: Coordinates, p: int) -> Floats | float:
    """The references, at about a standard deviation; or zero.

    All the rows of a `Smooth` meet at zero, and a fit takes a hundred times longer from there.
    """
    x = np.zeros(p)
    for smooth in (placed(item, p) for item in items if isinstance(item, Smooth)):
        x[smooth.unknowns] = smooth.reference.clip(0)
    if not x.any():
        return 0.0
    z = coordinates.from_x(x)
    return z / np.median(np.abs(z[z != 0]))


def _start(region: Polyhedron, scale: Floats, near: Floats | float) -> Floats | None:
    """A point of the region, times `scale`; None if there is none."""
    start = feasible_point(region.rescaled(scale), near)
    if scale.min() > _BARELY_SEEN * scale.max() or (
        start is not None and region.holds(start / scale)
    ):
        return start
    # In the solver's units, an unknown that K barely sees drowns the others in its rows.
    plain = feasible_point(region.rescaled(1.0))
    return plain * scale if plain is not None and region.holds(plain) else start
