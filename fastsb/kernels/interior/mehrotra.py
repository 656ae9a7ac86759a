"""Mehrotra's (1992) predictor and corrector. Every lane takes the same kind of step.

A node is an unknown or a row, and has a *value*: the unknown itself, or the row's product with the
unknowns. The objective is half the deviance, as a sum of terms in one value each, which may also
have bounds. A Gaussian term is a parabola. A count y whose mean nu is off by e from its row adds

    nu - y log(nu) + e^2 / (2 variance).

So a count is a lower bound on its mean, with a barrier that never falls below y, and counts cost
what Gaussian data do.
"""

from typing import Any, NamedTuple

from ..algebra.lanes import first, lane_count, magnitude, minimum, where, zeros_like
from ..jit import Floats, Indices, Ints, inlined, step
from .elimination import Graph, add, factorise, get, put, size, solve, subtract_product

# The curvature that holds a value still. One over it lets the value go.
HELD = 1e16
_MOST_STEPS = 40
# A step goes at most this share of the way to the nearest bound.
_TO_BOUNDARY = 0.995
# The barriers are to fall to this times the square of the share that the predictor would leave.
_CENTRING = 0.3


class Terms(NamedTuple):
    """The objective at one truth, from which the unknowns are measured."""

    unknowns: Indices  # their nodes
    rows: Indices
    pins: int  # so many of the kept nodes, from the last, are functionals
    quadratic: Floats  # (nodes,) the curvature of a Gaussian term
    unit: Floats  # (nodes,) about a standard deviation of the value
    inertia: Floats  # (nodes,) curvature that the steps feel, but not the objective
    give: float  # the same for a row's multiplier, in its unit: it allows for repeated equalities
    bounded: Indices  # (barriers,) the node of each bound; those of the counts come first
    sign: Floats  # (barriers,) 1 for a lower bound, and -1 for an upper one
    variance: Floats  # (counted,)


class Iterate(NamedTuple):
    """A point, or a step, in each lane."""

    solution: Floats  # by node: the value of an unknown, and the multiplier of a row
    value: Floats  # by node
    slack: Floats  # by barrier; a step holds this and the next as shares of the point's
    multiplier: Floats


class Lanes(NamedTuple):
    """The toys, and the room to fit them in."""

    linear: Floats  # by node: the slope of its Gaussian term at zero
    counts: Floats  # by barrier
    mean: Floats  # by count: where its row's value is zero
    point: Iterate
    change: Iterate
    slope: Floats  # by node: of the Lagrangian
    shortfall: Floats  # by node: of a row's product from its value
    compliance: Floats  # by node: one over the curvature
    pivots: Floats
    reciprocal: Floats  # by barrier: one over slack times multiplier
    target: Floats  # by barrier: what a step aims for that product to be
    stiffness: Floats  # by barrier: its share of the curvature
    drift: Floats  # by barrier: of what the slack should be from what it is; only counts have any
    envelope: Floats
    constant: Floats  # see `constant_part`


@inlined
def _linearise(graph: Graph, terms: Terms, lanes: Lanes, hold: float) -> tuple[Any, Any, Any]:
    """Find the residuals and the diagonal, with `hold` as the curvature of the functionals.

    Returns how far the objective may be from its least: the duality gap, and what the residuals
    could be worth. Then the sum and the number of the barriers' products that must vanish.
    """
    point, slope, curvature = lanes.point, lanes.slope, lanes.pivots
    for node in range(len(terms.unit)):
        put(lanes.shortfall, node, 0.0)
        put(slope, node, terms.quadratic[node] * get(point.value, node) + get(lanes.linear, node))
        put(curvature, node, terms.quadratic[node] + terms.inertia[node])
    for node in range(len(graph.first) - terms.pins, len(graph.first)):
        put(curvature, node, hold)
    subtract_product(graph, point.solution, lanes.shortfall)
    error = vanishing = pairs = zeros_like(slope)
    for j in terms.unknowns:
        put(slope, j, get(slope, j) - get(lanes.shortfall, j))
    for i in terms.rows:
        shortfall, multiplier = (
            get(lanes.shortfall, i) + get(point.value, i),
            get(point.solution, i),
        )
        put(slope, i, get(slope, i) - multiplier)
        put(lanes.shortfall, i, shortfall)
        error = error + magnitude(shortfall) * (magnitude(multiplier) + 1.0 / terms.unit[i])
    for b in range(len(terms.bounded)):
        node, count = terms.bounded[b], get(lanes.counts, b)
        slack, multiplier = get(point.slack, b), get(point.multiplier, b)
        product = slack * multiplier
        reciprocal, excess = 1.0 / product, product - count
        if b < len(terms.variance):
            variance, pull = terms.variance[b], multiplier - 1.0
            drift = get(lanes.mean, b) - slack + get(point.value, node) + variance * pull
            put(lanes.drift, b, drift)
            error = error + magnitude(drift) * (magnitude(pull) + 1.0 / terms.unit[node])
            stiffness = multiplier / (slack + variance * multiplier)
        else:
            pull, stiffness = terms.sign[b] * multiplier, multiplier * multiplier * reciprocal
        put(lanes.reciprocal, b, reciprocal)
        put(lanes.target, b, count)
        put(lanes.stiffness, b, stiffness)
        put(slope, node, get(slope, node) - pull)
        add(curvature, node, stiffness)
        error = error + excess * excess * reciprocal
        vanishing = vanishing + where(count == 0.0, product, 0.0)
        pairs = pairs + where(count == 0.0, 1.0, 0.0)
    for node in range(len(terms.unit)):
        compliance = 1.0 / get(curvature, node)
        put(lanes.compliance, node, compliance)
        error = error + get(slope, node) * compliance * get(slope, node)
    for i in terms.rows:
        put(lanes.pivots, i, -terms.give * terms.unit[i] * terms.unit[i] - get(lanes.compliance, i))
    return error, vanishing, pairs


@step
def _newton(graph: Graph, terms: Terms, lanes: Lanes) -> tuple[Any, Any]:
    """Fill `change` with the step to the targets. Returns the lengths that it can go.

    One is for the values, and one for the multipliers.
    """
    point, change = lanes.point, lanes.change
    descent = change.value
    for node in range(len(terms.unit)):
        put(descent, node, 0.0 - get(lanes.slope, node))
    for b in range(len(terms.bounded)):
        growth = get(lanes.target, b) * get(lanes.reciprocal, b) - 1.0
        pull = get(lanes.stiffness, b) * (growth * get(point.slack, b) - get(lanes.drift, b))
        put(change.slack, b, growth)
        put(change.multiplier, b, pull)
        add(descent, terms.bounded[b], terms.sign[b] * pull)
    for j in terms.unknowns:
        put(change.solution, j, get(descent, j))
    for i in terms.rows:
        moved = get(descent, i) * get(lanes.compliance, i)
        put(change.solution, i, get(lanes.shortfall, i) + moved)
    solve(graph, lanes.pivots, lanes.envelope, change.solution)
    for j in terms.unknowns:
        put(change.value, j, get(change.solution, j))
    for i in terms.rows:
        put(change.value, i, (get(change.solution, i) + get(descent, i)) * get(lanes.compliance, i))
    primal = dual = zeros_like(descent) - _TO_BOUNDARY
    for b in range(len(terms.bounded)):
        node, reciprocal = terms.bounded[b], get(lanes.reciprocal, b)
        moved, growth = terms.sign[b] * get(change.value, node), get(change.slack, b)
        if b < len(terms.variance):
            pull = get(change.multiplier, b) - get(lanes.stiffness, b) * moved
            moved = moved + get(lanes.drift, b) + terms.variance[b] * pull
        slack = moved * get(point.multiplier, b) * reciprocal
        multiplier = growth - slack
        put(change.slack, b, slack)
        put(change.multiplier, b, multiplier)
        primal, dual = minimum(primal, slack), minimum(dual, multiplier)
    return -_TO_BOUNDARY / primal, -_TO_BOUNDARY / dual


@inlined
def _correct(lanes: Lanes, length: Any, vanishing: Any, pairs: Any) -> None:
    """Set the targets from the predictor, which can go `length` of its way."""
    point, change, curved = lanes.point, lanes.change, zeros_like(lanes.counts)
    for b in range(size(lanes.counts)):
        product = get(point.slack, b) * get(point.multiplier, b)
        second_order = product * get(change.slack, b) * get(change.multiplier, b)
        put(lanes.target, b, get(lanes.counts, b) - second_order)
        curved = curved + where(get(lanes.counts, b) == 0.0, second_order, 0.0)
    left = 1.0 - length + length * length * curved / vanishing
    centre = _CENTRING * left * left * vanishing / pairs
    for b in range(size(lanes.counts)):
        add(lanes.target, b, where(get(lanes.counts, b) == 0.0, centre, 0.0))


@inlined
def _advance(terms: Terms, lanes: Lanes, primal: Any, dual: Any, is_active: Any) -> None:
    point, change = lanes.point, lanes.change
    for node in range(len(terms.unit)):
        add(point.value, node, where(is_active, primal * get(change.value, node), 0.0))
    for j in terms.unknowns:
        put(point.solution, j, get(point.value, j))
    for i in terms.rows:
        add(point.solution, i, where(is_active, dual * get(change.solution, i), 0.0))
    for b in range(len(terms.bounded)):
        growth = where(is_active, 1.0 + primal * get(change.slack, b), 1.0)
        put(point.slack, b, growth * get(point.slack, b))
        growth = where(is_active, 1.0 + dual * get(change.multiplier, b), 1.0)
        put(point.multiplier, b, growth * get(point.multiplier, b))


@inlined
def minimise(
    graph: Graph, terms: Terms, lanes: Lanes, hold: float, gap: float, stop: Ints
) -> tuple[Any, Any, int]:
    """Iterate from `point`. Returns which lanes are within `gap`, their barriers, and the steps.

    A lane rests once it is there, so its answer does not depend on the others.
    """
    for steps in range(_MOST_STEPS + 1):
        error, vanishing, pairs = _linearise(graph, terms, lanes, hold)
        is_active = error > gap
        if steps == _MOST_STEPS or stop[0] or first(is_active) == lane_count(lanes.slope):
            break
        factorise(graph, lanes.constant, lanes.pivots, lanes.envelope)
        primal, dual = _newton(graph, terms, lanes)
        _correct(lanes, minimum(primal, dual), vanishing, pairs)
        primal, dual = _newton(graph, terms, lanes)
        _advance(terms, lanes, primal, dual, is_active)
    return error < gap, vanishing, steps
