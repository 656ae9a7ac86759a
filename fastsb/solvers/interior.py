"""Batches of fits by the interior-point kernel, in single or in double precision.

Its cost follows the band of K, and not the path of an active set. But its answers hold only to
within a gap, and a fit may fail, so it always has the active-set solver behind it.
"""

import threading
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from ..common import Floats, Ints, Pool
from ..common.arrays import aligned
from ..kernels.algebra.lanes import LANES
from ..kernels.interior.batches import Ports, fit_batch
from ..kernels.interior.elimination import Graph
from ..kernels.interior.mehrotra import HELD, Iterate, Lanes, Terms
from .elimination import Plan
from .polyhedron import Polyhedron

# Entries of K below this share of their column's largest are left out of a change of the means.
_NEGLIGIBLE = 1e-6
_MOST_LINKS = 5_000_000
# The fits start this many standard deviations inside the constraints.
_INSIDE = 3.5
# The least weight in h, beside its largest, that the test of convergence allows for.
_LEAST_WEIGHT = 1e-7


class Precision(NamedTuple):
    dtype: Any
    inertia: float  # the least curvature, in each node's unit. The factor could not resolve less.
    give: float


SINGLE, DOUBLE = Precision(np.float32, 1e-5, 1e-7), Precision(np.float64, 1e-10, 1e-12)


class Nodes:
    """K and X as the kernel sees them. The first `counted` rows of K are counts.

    The nodes are the unknowns that can move, K's rows, X's rows, `pins` functionals, and one that
    pads. A Gaussian row of one entry, such as a nuisance parameter's measurement, shares its
    unknown's.
    """

    def __init__(self, K: Floats, region: Polyhedron, counted: int, pins: int) -> None:
        self.region, self.moving = region, np.flatnonzero(region.lower < region.upper)
        parts = np.split(K[:, self.moving], [counted])
        kept = scipy.sparse.csr_array(np.vstack([part * matters(part) for part in parts]))
        limits = scipy.sparse.csr_array(region.rows[:, self.moving])
        shares = (np.diff(kept.indptr) <= 1) & (np.arange(len(K)) >= counted)
        own, shared = kept[np.flatnonzero(~shares)], kept[np.flatnonzero(shares)]
        self.rows = scipy.sparse.vstack([own, limits], format="csr")
        self.columns = scipy.sparse.csr_array(self.rows.T)
        (n, p), m = own.shape, limits.shape[0]
        self.pins, self.count = pins, p + n + m + pins + 1
        self.of_row, self.weights = np.zeros(len(shares), int), np.ones(len(shares))
        self.of_row[~shares] = p + np.arange(n)
        self.of_row[shares], self.weights[shares] = (shared != 0) @ np.arange(p), shared.sum(axis=1)
        self.limited = np.r_[:p, p + n : p + n + m]  # by X
        self._variables = np.append(self.moving, len(region.lower) + np.arange(m))
        self._limits = np.array([region.all_lower, region.all_upper])[:, self._variables]
        self._squares, self._limit_squares = (
            scipy.sparse.csr_array((kept * kept).T),
            limits * limits,
        )

    @classmethod
    def of(cls, K: Floats, region: Polyhedron, counted: int, pins: int) -> "Nodes | None":
        """None if the entries are too many to copy, and so too many for any plan to pay."""
        entries = np.count_nonzero(matters(K)) + np.count_nonzero(region.rows)
        return cls(K, region, counted, pins) if entries <= _MOST_LINKS else None

    def curvature(self, precisions: Floats) -> Floats:
        """That of each node's own term, if K's rows have these weights in a chi-square."""
        curvature = np.bincount(self.of_row, precisions * self.weights**2, self.count).astype(float)
        curvature[-1] = 1.0
        return curvature

    def units(self, variances: Floats) -> Floats:
        """About a standard deviation of each node (N, nodes), given those of K's rows (N, n)."""
        squares, p = np.ones((len(variances), self.count)), len(self.moving)
        squares[:, self.of_row] = variances
        squares[:, :p] = 1 / _or_one(self._squares @ (1 / variances.T)).T
        if len(self.limited) > p:
            squares[:, self.limited[p:]] = _or_one(self._limit_squares @ squares[:, :p].T).T
        return np.sqrt(squares)

    def sizes(self, h: Floats, unit: Floats) -> tuple[Floats, Floats]:
        """The least and the greatest (N, pins) that one unknown's unit adds to each functional."""
        sizes = np.abs(np.atleast_2d(h)[:, self.moving]) * unit[:, None, : len(self.moving)]
        most = _or_one(sizes.max(axis=2))
        return np.where(sizes > 0, sizes, most[..., None]).min(axis=2), most

    def room(self, points: Floats) -> Floats:
        """How far X lets each node fall and rise (2, N, nodes) from its points (N, p)."""
        values = np.hstack([points, points @ self.region.rows.T])[:, self._variables]
        room = np.full((2, len(points), self.count), np.inf)
        room[..., self.limited] = values - self._limits[0], self._limits[1] - values
        return np.maximum(room, 0.0)

    @property
    def has_bound(self) -> NDArray[np.bool_]:
        """(2, nodes) whether X has a lower and an upper one."""
        return np.isfinite(self.room(np.zeros((1, len(self.region.lower))))[:, 0])

    @property
    def is_equality(self) -> NDArray[np.bool_]:
        return np.isin(np.arange(self.count), self.limited[self._limits[0] == self._limits[1]])


class _Room(threading.local):
    def __init__(self) -> None:
        self.lanes: dict[Precision, Lanes] = {}


class Program:
    """What the fits at all truths share: the plan, the bounds and the counts."""

    def __init__(
        self, nodes: Nodes, plan: Plan, has_bound: NDArray[np.bool_], mean_variance: Floats
    ) -> None:
        self.nodes, self.plan, self._room = nodes, plan, _Room()
        self.places = np.unique(plan.order, return_index=True)[1].astype(np.uint32)
        self._is_equality, self._counts = nodes.is_equality, nodes.of_row[: len(mean_variance)]
        self._has_bound = has_bound & ~self._is_equality
        side, bounded = np.nonzero(self._has_bound)
        self._bounded = self.places[np.append(self._counts, bounded)]
        self._sign = np.append(np.ones(len(self._counts)), 1.0 - 2 * side)
        is_row = (plan.order >= len(nodes.moving)) & (plan.order < nodes.count - 1)
        self._unknowns = np.flatnonzero(~is_row).astype(np.uint32)
        self._rows = np.flatnonzero(is_row).astype(np.uint32)
        self.mean_variance = mean_variance

    def around(
        self,
        h: Floats,
        quadratic: Floats,
        unit: Floats,
        room: Floats,
        ports: tuple[Ints, Floats],
        precision: Precision,
    ) -> list["Batch"]:
        """The fits around each of N points, from the `units` and the `room` there.

        `ports` are the nodes and the weights of their data.
        """
        nodes, dtype = self.nodes, precision.dtype
        weights = np.zeros((nodes.pins, nodes.count))
        weights[:, : len(nodes.moving)] = h[..., nodes.moving]
        inside = np.minimum(_INSIDE * unit, (room[0] + room[1]) / 2)
        start = np.minimum(np.maximum(inside - room[0], 0.0), room[1] - inside)
        slacks = np.hstack([room[0] + start, room[1] - start]).compress(self._has_bound.ravel(), 1)
        inertia = np.where(self._is_equality, HELD, precision.inertia * (quadratic == 0)) / unit**2
        by_node = np.stack([unit, inertia, start], axis=1)
        least, most = nodes.sizes(h, unit)
        by_node[:, 0, -1 - nodes.pins : -1] = np.maximum(least, _LEAST_WEIGHT * most)
        graph, places = self.plan.with_functionals(weights, dtype), self.places[ports[0]]
        terms_with = partial(
            Terms,
            unknowns=self._unknowns,
            rows=self._rows,
            pins=nodes.pins,
            quadratic=quadratic[self.plan.order].astype(dtype),
            give=precision.give,
            bounded=self._bounded,
            sign=self._sign.astype(dtype),
            variance=self.mean_variance.astype(dtype),
        )
        batches = []
        for own, slack in zip(by_node.take(self.plan.order, 2).astype(dtype), slacks, strict=True):
            terms = terms_with(unit=own[0], inertia=own[1])
            batches.append(
                Batch(self, precision, graph, terms, Ports(places, ports[1], own[2], slack))
            )
        return batches

    def lanes(self, precision: Precision) -> Lanes:
        """This thread's room for the kernel."""
        if precision not in self._room.lanes:
            self._room.lanes[precision] = _new_lanes(self.plan, len(self._bounded), precision.dtype)
        return self._room.lanes[precision]


@dataclass(frozen=True)
class Batch:
    """A `Program` around one point, for the functionals that are pinned there."""

    program: Program
    precision: Precision
    graph: Graph
    terms: Terms
    ports: Ports

    def run(
        self, offsets: Floats, counts: Floats, gap: float, pool: Pool, *, release: bool
    ) -> tuple[Floats, Floats, Floats, int]:
        """The deviances (N,), the scores (N, n), the moves (N,) and the steps of `fit_batch`.

        With `release`, those of the free fit are subtracted.
        """
        deviances, moves = np.empty((2, len(offsets) + 2 * LANES), self.precision.dtype)
        scores, lanes = np.zeros(offsets.shape), self.program.lanes(self.precision)
        given = (
            self.graph,
            self.terms,
            self.ports,
            lanes,
            pool.stop,
            gap,
            1 + release,
            offsets,
            counts,
        )
        steps = fit_batch(*given, deviances, scores, moves)
        pool.check()
        return deviances[: len(offsets)].astype(float), scores, moves[: len(offsets)], steps


def matters(K: Floats) -> NDArray[np.bool_]:
    """Which entries count in a change of the means."""
    sizes = np.abs(K)
    return sizes > _NEGLIGIBLE * sizes.max(axis=0, initial=0.0)


def _or_one(values: Floats) -> Floats:
    return np.where(values > 0, values, 1.0)


def _new_lanes(plan: Plan, barriers: int, dtype: Any) -> Lanes:
    by_node = iter(aligned(9, LANES * len(plan.order)).view(dtype))
    by_barrier = iter(aligned(10, LANES * barriers).view(dtype))

    def iterate() -> Iterate:
        return Iterate(next(by_node), next(by_node), next(by_barrier), next(by_barrier))

    return Lanes(
        point=iterate(),
        change=iterate(),
        **dict(zip(["linear", "slope", "shortfall", "compliance", "pivots"], by_node, strict=True)),
        **{name: next(by_barrier) for name in ("counts", "mean", "reciprocal", "target")},
        stiffness=next(by_barrier),
        drift=next(by_barrier),
        envelope=aligned(LANES * plan.entries).view(dtype),
        constant=np.empty(plan.entries, dtype),
    )
