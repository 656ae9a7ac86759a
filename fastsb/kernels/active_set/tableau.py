"""The state of the active-set solver for

    minimise |y - K x|^2  subject to bounds on x and on each row of A x.

Every bounded quantity is a *variable*: the p unknowns, the m rows, and a few spare rows, or
*slots*, for functionals. At any time p of them are the *coordinates* (positions below p) and the
others are *linked*, that is, linear functions of the coordinates. A coordinate is either *held* at
its value, on a bound or not, or *free*: least squares sets it. The free columns stay independent,
so K may have any rank. With bounds alone this is Lawson and Hanson's method; general rows enter as
in Murtagh and Saunders' reduced-gradient method.

Only orthogonal transformations act on the rows of K, so its condition number is never squared.
The noise is whitened, which gives the tolerances their unit.

Vectors of floats are padded to whole groups of lanes. The extra unknowns are fixed at zero.
The caller scales the unknowns so that the columns of K are not far from size one.
"""

from typing import NamedTuple

from ..algebra.vectors import copy, dot
from ..jit import Floats, Indices, Ints, inlined, step

COUNTERS = 7
# Indices into Tableau.counters. A row pass is one multiply-add on each entry of a row.
# ITERATIONS and ROW_PASSES run on from one solve to the next, so no answer may depend on them.
FREE, PINNED, ITERATIONS, ROW_PASSES, MARGINS_VALID, STALE, TIES = range(COUNTERS)

# A column this near the span of the free ones, relative to its size, lies in it.
DEPENDENT = 1e-12
# Past this growth or shrinkage of a column, the tableau has lost digits and is rebuilt.
GROWTH = 1e3
# A sum this small beside its terms is a rounded zero.
CANCELLED = 1e-11
# Rotating away an entry this small beside its pivot would change nothing.
NEGLIGIBLE = 1e-18


class System(NamedTuple):
    """The problem as given, which the solver never changes."""

    columns: Floats  # (p, n) K transposed
    norms: Floats  # (p,) of K's columns
    rows: Floats  # (m, p) A
    lower: Floats  # (p + m + slots,) bounds, by variable
    upper: Floats
    slots: int


class Tableau(NamedTuple):
    """A feasible point with its factorisation. v stands for p + m + slots."""

    factor: Floats  # (n, p) Q'K in the coordinates; (n, p + n) if Q' is carried along
    links: Floats  # (v - p, p) the linked variables in the coordinates
    functionals: Floats  # (slots, p) in the unknowns
    residual: Floats  # (n,) Q'(y - K x)
    value: Floats  # (v,) by position, like the next three
    lower: Floats
    upper: Floats
    norm: Floats  # of an unknown's column; zero for a row
    size: Floats  # (p,) summed norms of the columns of K that make up a coordinate's column
    peak: Floats  # (p,) the largest size since the last rebuild, which scales rounding error
    natural: Floats  # (v,) the size that a variable's column has in well-chosen coordinates
    gradient: Floats  # (p,) column times residual, outside the span of the free columns
    curvature: Floats  # (p,) squared norm of a column outside that span
    cost: Floats  # (2,) the objective once the free coordinates settle, less an origin; the origin
    margin: Floats  # (v,) infinitesimal distances from the bounds, to order degenerate steps
    label: Indices  # (v,) the variable at each position
    order: Indices  # (n,) rows of the factor; the first k are triangular in the free columns
    free: Indices  # (n,) the first k are the free coordinates; the rest is scratch
    counters: Ints
    move: Floats  # (v,) the current direction
    work: Floats  # (v,) scratch, like the next two
    spare_row: Floats  # as long as a row of the factor
    spare_column: Floats  # (n,)
    x: Floats  # (p,) the unknowns, as last verified
    misfit: Floats  # (n,) y - K x there
    stop: Ints  # (1,) set from another thread to abandon the solve


@inlined
def set_origin(t: Tableau) -> None:
    """Measure the cost from here. Small differences of a large objective then keep their digits."""
    t.cost[0], t.cost[1] = 0.0, dot(t.residual, t.residual)


@step
def assign(t: Tableau, source: Tableau) -> None:
    """Copy another tableau's point and factorisation, and measure the cost from there."""
    for i in range(len(t.order)):
        copy(t.factor[i], source.factor[i])
        t.order[i], t.free[i] = source.order[i], source.free[i]
    for i in range(len(t.links)):
        copy(t.links[i], source.links[i])
    for slot in range(len(t.functionals)):
        copy(t.functionals[slot], source.functionals[slot])
    for i in range(len(t.label)):
        t.label[i] = source.label[i]
    copy(t.residual, source.residual)
    copy(t.value, source.value)
    copy(t.lower, source.lower)
    copy(t.upper, source.upper)
    copy(t.norm, source.norm)
    copy(t.size, source.size)
    copy(t.peak, source.peak)
    copy(t.natural, source.natural)
    set_origin(t)
    t.counters[FREE], t.counters[PINNED] = source.counters[FREE], source.counters[PINNED]
    t.counters[MARGINS_VALID] = t.counters[STALE] = t.counters[TIES] = 0
