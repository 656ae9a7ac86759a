"""Symmetric systems that share their off-diagonal entries, with another diagonal in each lane.

Most nodes touch only the first few, which are *kept*. Eliminating the others leaves a Schur
complement on those, and that is factorised as U D^-1 U' within its envelope. The diagonal is
positive for some nodes and negative for the rest, so no order needs pivoting (Vanderbei, 1995).

A vector holds a number for each lane of each node. Nodes go in fours, which share their loads.
"""

from typing import Any, NamedTuple

from ..algebra.lanes import lane_count, load, store, zeros_like
from ..jit import Floats, Indices, Ints, inlined, step

GROUP = 4


class Graph(NamedTuple):
    """The off-diagonal entries. The groups of eliminated nodes follow the kept nodes."""

    starts: Indices  # (groups + 1,) where each group's links begin
    neighbours: Indices  # (links,) a kept node, ascending within a group
    weights: Floats  # (links, GROUP) its entries with the group's nodes
    varying: int  # the groups after so many have the same diagonal in every lane and step
    pairs: Indices  # (c, 2) kept nodes that touch each other, the later one first
    pair_weights: Floats  # (c,)
    first: Indices  # (kept,) the first column of each row of the envelope, the same in a group
    origin: Ints  # (kept,) entry (i, k) of the envelope lies at origin[i] + GROUP * k


@inlined
def size(vector: Floats) -> int:
    return len(vector) // lane_count(vector)


@inlined
def get(vector: Floats, node: int) -> Any:
    return load(vector, node * lane_count(vector))


@inlined
def put(vector: Floats, node: int, value: Any) -> None:
    store(vector, node * lane_count(vector), value)


@inlined
def add(vector: Floats, node: int, value: Any) -> None:
    put(vector, node, get(vector, node) + value)


@inlined
def _get_group(vector: Floats, node: int) -> Any:
    return get(vector, node), get(vector, node + 1), get(vector, node + 2), get(vector, node + 3)


@inlined
def _put_group(vector: Floats, node: int, group: Any) -> None:
    for i in range(GROUP):
        put(vector, node + i, group[i])


@inlined
def _weights(graph: Graph, link: int) -> Any:
    row = graph.weights[link]
    return row[0], row[1], row[2], row[3]


@inlined
def _times(u: Any, v: Any) -> Any:
    return u[0] * v[0], u[1] * v[1], u[2] * v[2], u[3] * v[3]


@inlined
def _less_multiple(u: Any, scale: Any, v: Any) -> Any:
    return u[0] - scale * v[0], u[1] - scale * v[1], u[2] - scale * v[2], u[3] - scale * v[3]


@inlined
def _less_dot(value: Any, u: Any, v: Any) -> Any:
    return value - u[0] * v[0] - u[1] * v[1] - u[2] * v[2] - u[3] * v[3]


@step
def subtract_product(graph: Graph, vector: Floats, out: Floats) -> None:
    """Subtract the off-diagonal part times `vector` from `out`."""
    for group in range(len(graph.starts) - 1):
        node = len(graph.first) + GROUP * group
        own, sums = _get_group(vector, node), _get_group(out, node)
        for link in range(graph.starts[group], graph.starts[group + 1]):
            i, weights = graph.neighbours[link], _weights(graph, link)
            sums = _less_multiple(sums, get(vector, i), weights)
            put(out, i, _less_dot(get(out, i), own, weights))
        _put_group(out, node, sums)
    for pair in range(len(graph.pairs)):
        i, k, weight = graph.pairs[pair, 0], graph.pairs[pair, 1], graph.pair_weights[pair]
        add(out, i, -weight * get(vector, k))
        add(out, k, -weight * get(vector, i))


@step
def _eliminate(graph: Graph, start: int, stop: int, pivots: Floats, envelope: Floats) -> None:
    """Subtract what some groups contribute to the Schur complement, and invert their pivots."""
    for group in range(start, stop):
        node = len(graph.first) + GROUP * group
        for own in range(node, node + GROUP):
            put(pivots, own, 1.0 / get(pivots, own))
        inverses, begin = _get_group(pivots, node), graph.starts[group]
        for link in range(begin, graph.starts[group + 1]):
            scaled = _times(inverses, _weights(graph, link))
            row = graph.origin[graph.neighbours[link]]
            for other in range(begin, link + 1):
                entry = row + GROUP * graph.neighbours[other]
                value = _less_dot(get(envelope, entry), scaled, _weights(graph, other))
                put(envelope, entry, value)


@step
def constant_part(graph: Graph, pivots: Floats, envelope: Floats, constant: Floats) -> None:
    """Fill `constant` with the part of the Schur complement that all lanes and steps share."""
    for entry in range(len(constant)):
        put(envelope, entry, 0.0)
    for pair in range(len(graph.pairs)):
        entry = graph.origin[graph.pairs[pair, 0]] + GROUP * graph.pairs[pair, 1]
        put(envelope, entry, graph.pair_weights[pair])
    _eliminate(graph, graph.varying, len(graph.starts) - 1, pivots, envelope)
    for entry in range(len(constant)):
        constant[entry] = envelope[entry * lane_count(envelope)]


@step
def factorise(graph: Graph, constant: Floats, pivots: Floats, envelope: Floats) -> None:
    """Fill the envelope with U. `pivots` holds the diagonal, and then the inverse of D."""
    kept = len(graph.first)
    for entry in range(len(constant)):
        put(envelope, entry, constant[entry])
    for i in range(kept):
        add(envelope, graph.origin[i] + GROUP * i, get(pivots, i))
    for node in range(kept + GROUP * graph.varying, size(pivots)):
        put(pivots, node, 1.0 / get(pivots, node))
    _eliminate(graph, 0, graph.varying, pivots, envelope)
    for top in range(0, kept, GROUP):
        first, rows = graph.first[top], graph.origin[top]
        for k in range(first, top + GROUP):
            column, row = _get_group(envelope, rows + GROUP * k), graph.origin[k]
            for j in range(max(first, graph.first[k]), k):
                scale = get(envelope, row + GROUP * j) * get(pivots, j)
                column = _less_multiple(column, scale, _get_group(envelope, rows + GROUP * j))
            _put_group(envelope, rows + GROUP * k, column)
            if k >= top:
                put(pivots, k, 1.0 / get(envelope, row + GROUP * k))


@step
def solve(graph: Graph, pivots: Floats, envelope: Floats, vector: Floats) -> None:
    """Overwrite `vector` with the solution."""
    kept, groups = len(graph.first), len(graph.starts) - 1
    for group in range(groups):
        node = kept + GROUP * group
        scaled = _times(_get_group(vector, node), _get_group(pivots, node))
        for link in range(graph.starts[group], graph.starts[group + 1]):
            i = graph.neighbours[link]
            put(vector, i, _less_dot(get(vector, i), scaled, _weights(graph, link)))
    _substitute(graph, pivots, envelope, vector)
    for group in range(groups):
        node = kept + GROUP * group
        sums = _get_group(vector, node)
        for link in range(graph.starts[group], graph.starts[group + 1]):
            sums = _less_multiple(sums, get(vector, graph.neighbours[link]), _weights(graph, link))
        _put_group(vector, node, _times(sums, _get_group(pivots, node)))


@inlined
def _substitute(graph: Graph, pivots: Floats, envelope: Floats, vector: Floats) -> None:
    """Forward and then backward through the factor of the kept nodes."""
    kept = len(graph.first)
    for top in range(0, kept, GROUP):
        sums, rows = _get_group(vector, top), graph.origin[top]
        for j in range(graph.first[top], top):
            sums = _less_multiple(sums, get(vector, j), _get_group(envelope, rows + GROUP * j))
        for i in range(GROUP):
            value = sums[i] * get(pivots, top + i)
            put(vector, top + i, value)
            sums = _less_multiple(sums, value, _get_group(envelope, rows + GROUP * (top + i)))
    zero = zeros_like(vector)
    for top in range(kept - GROUP, -1, -GROUP):
        rows = graph.origin[top]
        for i in range(GROUP - 1, 0, -1):
            for j in range(top, top + i):
                entry = get(envelope, rows + GROUP * j + i) * get(pivots, j)
                put(vector, j, get(vector, j) - entry * get(vector, top + i))
        solved = _get_group(vector, top)
        for j in range(graph.first[top], top):
            change = _less_dot(zero, solved, _get_group(envelope, rows + GROUP * j))
            add(vector, j, change * get(pivots, j))
