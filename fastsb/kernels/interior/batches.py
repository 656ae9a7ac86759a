"""Many fits that differ only in their data, with one in each lane."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..algebra.lanes import lane_count, where
from ..counts.deviance import deviance
from ..jit import Floats, Indices, Ints, inlined, kernel
from .elimination import Graph, add, constant_part, get, put
from .mehrotra import HELD, Lanes, Terms, minimise

# At the start, the product of a bound's slack and multiplier, and a mean's excess over its count.
_FIRST_PRODUCT, _FIRST_EXCESS = 2.0, 3.0
# The free fit starts from the constrained one, this share of the way back to the first start.
_RESTART = 0.3


class Ports(NamedTuple):
    """Where the data enter the nodes, and where the fits start."""

    nodes: Indices  # (n,) for each entry of a data set, with the counts first
    weights: Floats  # (n,) its factor in that node
    start: Floats  # (nodes,) the first values
    slack: Floats  # (barriers - counted,) there


@inlined
def _blend(vector: Floats, i: int, share: float, start: Any) -> None:
    if share == 1.0:  # the lane may hold anything
        put(vector, i, start)
    else:
        put(vector, i, share * start + (1.0 - share) * get(vector, i))


@inlined
def _restart(terms: Terms, ports: Ports, lanes: Lanes, share: float) -> None:
    """Go a share of the way to the first start (Skajaa, Andersen and Ye, 2013)."""
    point, counted = lanes.point, len(terms.variance)
    for node in range(len(ports.start)):
        _blend(point.value, node, share, ports.start[node])
    for j in terms.unknowns:
        put(point.solution, j, get(point.value, j))
    for i in terms.rows:
        _blend(point.solution, i, share, 0.0)
    for b in range(counted):
        _blend(point.slack, b, share, get(lanes.counts, b) + _FIRST_EXCESS)
        _blend(point.multiplier, b, share, 1.0)
    for b in range(counted, len(terms.bounded)):
        _blend(point.slack, b, share, ports.slack[b - counted])
        _blend(point.multiplier, b, share, _FIRST_PRODUCT / ports.slack[b - counted])


@inlined
def _objective(terms: Terms, lanes: Lanes, vanishing: Any) -> Any:
    """The deviance but for a constant, as the middle of its bracket."""
    point, total, width = lanes.point, 0.0 - vanishing, lane_count(lanes.linear)
    for node in range(len(terms.unit)):
        value = get(point.value, node)
        total = total + value * (terms.quadratic[node] * value + 2.0 * get(lanes.linear, node))
    for i in terms.rows:
        total = total - 2.0 * get(point.solution, i) * get(lanes.shortfall, i)
    for b in range(len(terms.variance)):
        for entry in range(b * width, (b + 1) * width):
            count, mean = np.float64(lanes.counts[entry]), np.float64(point.slack[entry])
            lanes.target[entry] = deviance(count, mean, 0.0)
        score = get(point.multiplier, b) - 1.0
        total = total + score * (terms.variance[b] * score - 2.0 * get(lanes.drift, b))
        total = total + get(lanes.target, b)
    return total


@inlined
def _load(ports: Ports, lanes: Lanes, offsets: Floats, counts: Floats, top: int) -> None:
    """Put the data sets from `top` on into the lanes. The last one fills any that are left."""
    width, counted = lane_count(lanes.linear), counts.shape[1]
    for node in range(len(ports.start)):
        put(lanes.linear, node, 0.0)
    for lane in range(width):
        own = min(top + lane, len(offsets) - 1)
        for b in range(counted):
            lanes.counts[b * width + lane] = counts[own, b]
            lanes.mean[b * width + lane] = offsets[own, b]
        for i in range(counted, offsets.shape[1]):
            lanes.linear[ports.nodes[i] * width + lane] += ports.weights[i] * offsets[own, i]


@inlined
def _read(terms: Terms, ports: Ports, lanes: Lanes, lane: int, sign: float, out: Floats) -> None:
    """Add one lane's scores of the counts, and the negative of its other ports' values."""
    point, width, counted = lanes.point, lane_count(lanes.linear), len(terms.variance)
    for b in range(counted):
        # An empty bin's barrier is also its floor, whose pull is no part of the score.
        if terms.variance[b] > 0.0 or lanes.counts[b * width + lane] > 0.0:
            out[b] += sign * point.multiplier[b * width + lane]
    for i in range(counted, len(out)):
        out[i] -= sign * ports.weights[i] * point.value[ports.nodes[i] * width + lane]


@kernel
def fit_batch(
    graph: Graph,
    terms: Terms,
    ports: Ports,
    lanes: Lanes,
    stop: Ints,
    gap: float,
    fits: int,
    offsets: Floats,
    counts: Floats,
    deviances: Floats,
    scores: Floats,
    moves: Floats,
) -> int:
    """Fit each data set with the functionals held at zero. Returns the number of steps.

    `offsets` (N, n) holds the means of the `counts` (N, counted) where all values are zero, and
    then the slopes at the other ports. `deviances`, which is padded to whole lanes, receives each
    fit's to within half of `gap`, or NaN for a failure. `scores` (N, n) gains those of the rows,
    but for a constant. With two `fits`, those of the free fit are then subtracted from both,
    and `moves`, which is padded too, receives its first functional.
    """
    point, width, steps = lanes.point, lane_count(lanes.linear), 0
    functional = len(graph.first) - terms.pins
    for j in terms.unknowns:
        put(lanes.pivots, j, terms.quadratic[j])
    for i in terms.rows:
        put(lanes.pivots, i, -1.0 / terms.quadratic[i])
    constant_part(graph, lanes.pivots, lanes.envelope, lanes.constant)
    for top in range(0, len(offsets), width):
        _load(ports, lanes, offsets, counts, top)
        put(deviances, top // width, 0.0)
        for is_free in range(fits):
            sign, hold, share = (-1.0, 1.0 / HELD, _RESTART) if is_free else (1.0, HELD, 1.0)
            _restart(terms, ports, lanes, share)
            for node in range(functional, len(graph.first)):
                put(point.solution, node, 0.0)
            converged, vanishing, taken = minimise(graph, terms, lanes, hold, gap / 2, stop)
            found = where(converged, _objective(terms, lanes, vanishing), math.nan)
            add(deviances, top // width, sign * found)
            steps += taken
            for lane in range(min(width, len(offsets) - top)):
                _read(terms, ports, lanes, lane, sign, scores[top + lane])
        put(moves, top // width, get(point.value, functional))
    return steps
