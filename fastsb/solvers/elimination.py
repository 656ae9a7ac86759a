"""The order in which the interior-point solver eliminates its unknowns and its rows.

Either the unknowns or the rows go first, whichever leaves less work. A few that touch nearly
everything, such as nuisance parameters, may stay behind, where they do not widen the band.
Where short rows tie neighbouring unknowns together, those rows and all other unknowns may go first.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from ..common import Floats, Ints
from ..kernels.interior.elimination import GROUP, Graph

# A node is dense if it has this many times the links of a typical one on its side, and a few more.
_DENSE, _FEW = 3, 8
_SHORT = 3  # the entries of a row that only ties neighbours
_MOST_ENTRIES = 1 << 21  # of the envelope, which then takes 134 MB in each thread


class Plan(NamedTuple):
    """The nodes are numbered: the unknowns, the rows, the functionals, and one that pads."""

    order: Ints  # the node at each of the kernel's places
    graph: Graph  # in which the functionals are zero
    entries: int  # of the envelope
    cycles: float  # about those of one step

    def with_functionals(self, H: Floats, dtype: Any) -> Graph:
        """H (k, nodes). They are the last neighbours of whatever they could touch."""
        graph, kept = self.graph, len(self.graph.first)
        weights, pair_weights = graph.weights.astype(dtype), graph.pair_weights.astype(dtype)
        for i, h in enumerate(H):
            weights[graph.starts[1:] - (len(H) - i)] = h[self.order[kept:]].reshape(-1, GROUP)
            own = graph.pairs[:, 0] == kept - len(H) + i
            pair_weights[own] = h[self.order[graph.pairs[own, 1]]]
        return graph._replace(weights=weights, pair_weights=pair_weights)


def best_plan(
    rows: Any, pins: int, is_constant: NDArray[np.bool_], most_cycles: float
) -> Plan | None:
    """The best plan for sparse rows (n, p) and so many functionals, if one takes fewer cycles.

    `is_constant` marks the nodes whose diagonal never changes.
    """
    n, p = rows.shape
    if not p or rows.nnz > most_cycles:
        return None
    links = scipy.sparse.csr_array(scipy.sparse.bmat([[None, rows.T], [rows, None]]))
    links.resize(p + n + pins + 1, p + n + pins + 1)
    is_constant = is_constant[: p + n]
    degree, is_unknown = np.diff(links.indptr)[: p + n], np.arange(p + n) < p
    is_dense = np.zeros(p + n, bool)
    for side in filter(np.any, (is_unknown, ~is_unknown)):
        is_dense[side] = degree[side] > _DENSE * np.quantile(degree[side], 0.25) + _FEW
    best = None
    choices = [goes for side in (is_unknown, ~is_unknown) for goes in (side, side & ~is_dense)]
    orders = [(goes, is_dense) for goes in np.unique(choices, axis=0)]
    is_short = ~is_unknown & (degree <= _SHORT)
    if is_short.any():
        is_tied = (abs(links[: p + n, : p + n]) @ is_short) > 0
        orders.append((is_short | (is_unknown & ~is_tied), ~is_unknown))
    for goes, is_last in orders:
        # No order takes fewer cycles than this.
        least = (
            np.sum(degree[goes & ~is_constant] ** 2.0) / 4 + degree[goes].max(initial=0) ** 3 / 6
        )
        if least < most_cycles:
            found = _arrange(links, p, goes, is_last, is_constant)
            if found.cycles < most_cycles and found.entries <= _MOST_ENTRIES:
                best, most_cycles = found, found.cycles
    return best


def _arrange(links: Any, p: int, goes: Any, is_dense: Any, is_constant: Any) -> Plan:
    padding = links.shape[0] - 1
    functionals, pins = np.arange(len(goes), padding), padding - len(goes)
    kept = np.concatenate(
        [_banded(links, ~goes & ~is_dense, goes), np.flatnonzero(~goes & is_dense)]
    )
    kept = np.concatenate([np.full(-(len(kept) + pins) % GROUP, padding), kept, functionals])
    varying, constant = (
        _in_groups(links[:, kept], np.flatnonzero(goes & kind), padding)
        for kind in (~is_constant, is_constant)
    )
    eliminated = np.concatenate([varying, constant])
    starts, neighbours, weights = _links_of_groups(links[eliminated][:, kept], pins)

    among = scipy.sparse.tril(links[kept][:, kept], format="coo")
    unknowns = np.flatnonzero(kept < p)
    later = np.append(among.row, np.repeat(len(kept) - 1 - np.arange(pins), len(unknowns)))
    pairs = np.column_stack([later, np.append(among.col, np.tile(unknowns, pins))])

    first, sizes = np.arange(len(kept)), np.diff(starts)
    np.minimum.at(first, neighbours, np.repeat(neighbours[starts[:-1]], sizes))
    np.minimum.at(first, *pairs.T)
    first = first.reshape(-1, GROUP).min(axis=1)
    widths = GROUP * np.arange(1, len(first) + 1) - first
    origin = GROUP * (np.cumsum(widths) - widths - first)[:, None] + np.arange(GROUP)
    graph = Graph(
        starts.astype(np.uint32),
        neighbours.astype(np.uint32),
        weights,
        len(varying) // GROUP,
        pairs.astype(np.uint32),
        np.pad(among.data, (0, pins * len(unknowns))),
        np.repeat(first, GROUP).astype(np.uint32),
        origin.ravel(),
    )
    return Plan(np.append(kept, eliminated), graph, GROUP * int(widths.sum()), _cycles(graph))


def _banded(links: Any, stays: Any, goes: Any) -> Ints:
    """The nodes that stay, in their own order or in Cuthill and McKee's, whichever is narrower."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    nodes = np.flatnonzero(stays)
    if len(nodes) <= 2 * GROUP:
        return nodes
    touching = abs(links[nodes][:, np.flatnonzero(goes)])
    meets = scipy.sparse.csr_array(touching @ touching.T)

    def envelope(order: Ints) -> float:
        matrix, first = meets[order][:, order].tocoo(), np.arange(len(order))
        np.minimum.at(first, matrix.row, matrix.col)
        return float(np.sum((np.arange(len(order)) - first) ** 2.0))

    return nodes[min(np.arange(len(nodes)), reverse_cuthill_mckee(meets, True), key=envelope)]


def _in_groups(links: Any, nodes: Ints, padding: int) -> Ints:
    """The nodes in an order that gives each group about the same neighbours."""
    own = links[nodes].astype(bool)
    degree = np.diff(own.indptr).clip(1)
    centre = own @ np.arange(own.shape[1]) / degree
    is_narrow = _DENSE * degree < degree.max(initial=0)
    order = np.lexsort([centre, is_narrow])
    return np.append(nodes[order], np.full(-len(nodes) % GROUP, padding))


def _links_of_groups(links: Any, pins: int) -> tuple[Ints, Ints, Floats]:
    """A `Graph`'s starts, neighbours and weights, from the links (eliminated, kept)."""
    (eliminated, kept), entries = links.shape, links.tocoo()
    group, member = np.divmod(entries.row.astype(np.int64), GROUP)
    ends = kept * np.arange(eliminated // GROUP + 1)
    functionals = ends[1:, None] - 1 - np.arange(pins)
    keys, link = np.unique(np.append(kept * group + entries.col, functionals), return_inverse=True)
    weights = np.zeros((len(keys), GROUP))
    weights[link[: len(member)], member] = entries.data
    return np.searchsorted(keys, ends), keys % kept, weights


def _cycles(graph: Graph) -> float:
    """From the kernel's loops, with their costs on a processor that has AVX-512."""
    sizes, first = np.diff(graph.starts).astype(float), graph.first.astype(float)
    widths = np.arange(1, len(first) + 1) - first
    before = np.append(0.0, np.cumsum(widths))  # of the rows that a row meets in the envelope
    met = before[1:] - before[graph.first]
    factor = np.minimum(widths**2 / 2, met).sum()
    forming = 1.25 * sizes[: graph.varying] @ (sizes[: graph.varying] + 1)
    nodes = len(first) + GROUP * len(sizes)
    return (
        forming + factor + 5 * widths.sum() + 16 * sizes.sum() + 5 * len(graph.pairs) + 80 * nodes
    )
