"""The state of the active-set solver for

    minimise |y - K x|^2  subject to bounds on x and on each row of A x.

Every bounded quantity is a *variable*: the p unknowns, the m rows, and two spare rows for
functionals. At any time p of them are the *coordinates* (positions below p) and the others are
*linked*, that is, linear functions of the coordinates. A coordinate is either *held* at its
value, on a bound or not, or *free*: least squares sets it. The free columns stay independent, so
K may have any rank. With bounds alone this is Lawson and Hanson's method; general rows enter as
in Murtagh and Saunders' reduced-gradient method.

Only orthogonal transformations act on the rows of K, so its condition number is never squared.
The noise is whitened, which gives the tolerances their unit.

Vectors of floats are padded to whole groups of lanes. The extra unknowns are fixed at zero.
"""

from typing import NamedTuple

from .jit import Floats, Indices, Ints, step
from .vectors import copy, dot, fill

FUNCTIONALS = 2

# Indices into Tableau.counters.
FREE, ITERATIONS, MARGINS_VALID = range(3)

# Exit statuses: done; stopped by the cost budget; by the constraints; by nothing; no answer.
DONE, BUDGET, WALL, RAY, FAILED = range(5)

# A column this near the span of the free ones, relative to its size, lies in it.
DEPENDENT = 1e-12
# A sum this small beside its terms is a rounded zero.
CANCELLED = 1e-11
# Rotating away an entry this small beside its pivot would change nothing.
NEGLIGIBLE = 1e-18


class System(NamedTuple):
    """The problem as given, which the solver never changes."""

    columns: Floats  # (p, n) K transposed
    norms: Floats  # (p,) of K's columns
    rows: Floats  # (m, p) A
    lower: Floats  # (p + m + FUNCTIONALS,) bounds, by variable
    upper: Floats


class Tableau(NamedTuple):
    """A feasible point with its factorisation. v stands for p + m + FUNCTIONALS."""

    factor: Floats  # (n, p) Q'K in the coordinates; (n, p + n) if Q' is carried along
    links: Floats  # (v - p, p) the linked variables in the coordinates
    functionals: Floats  # (FUNCTIONALS, p) in the unknowns
    residual: Floats  # (n,) Q'(y - K x)
    value: Floats  # (v,) by position, like the next three
    lower: Floats
    upper: Floats
    norm: Floats  # of an unknown's column; zero for a row
    size: Floats  # (p,) summed norms of the columns of K that make up a coordinate's column
    peak: Floats  # (p,) the largest size since the last reset, which scales rounding error
    gradient: Floats  # (p,) column times residual, outside the span of the free columns
    curvature: Floats  # (p,) squared norm of a column outside that span
    cost: Floats  # (1,) objective once the free coordinates settle, from an origin of choice
    margin: Floats  # (v,) infinitesimal distances from the bounds, to order degenerate steps
    label: Indices  # (v,) the variable at each position
    order: Indices  # (n,) rows of the factor; the first k are triangular in the free columns
    free: Indices  # (n,) the first k are the free coordinates
    counters: Ints
    move: Floats  # (v,) the current direction
    work: Floats  # (v,) scratch, like the next two
    spare_row: Floats  # as long as a row of the factor
    spare_column: Floats  # (n,)
    x: Floats  # (p,) the unknowns, as last verified
    misfit: Floats  # (n,) y - K x there
    stop: Ints  # (1,) set from another thread to abandon the solve


@step
def reset(system: System, t: Tableau, x: Floats, y: Floats) -> None:
    """Start afresh at x, with the unknowns as coordinates, all held, and no functionals."""
    p = len(system.columns)
    copy(t.residual, y)
    for i in range(len(t.order)):
        fill(t.factor[i], 0.0)
        for j in range(p):
            t.factor[i, j] = system.columns[j, i]
            t.residual[i] -= system.columns[j, i] * x[j]
        if t.factor.shape[1] > p:
            t.factor[i, p + i] = 1.0
        t.order[i] = i
    for j in range(len(t.value)):
        t.label[j] = j
        t.value[j] = t.norm[j] = 0.0
        t.lower[j], t.upper[j] = system.lower[j], system.upper[j]
    for j in range(p):
        t.value[j] = min(max(x[j], t.lower[j]), t.upper[j])
        t.norm[j] = t.size[j] = t.peak[j] = system.norms[j]
    m = len(system.rows)
    for i in range(m):
        copy(t.links[i], system.rows[i])
        t.value[p + i] = dot(system.rows[i], t.value)
    for slot in range(FUNCTIONALS):
        fill(t.links[m + slot], 0.0)
        fill(t.functionals[slot], 0.0)
    t.cost[0] = 0.0
    t.counters[FREE] = t.counters[MARGINS_VALID] = 0


@step
def assign(t: Tableau, source: Tableau) -> None:
    """Copy another tableau's point and factorisation, and measure the cost from there."""
    for i in range(len(t.order)):
        copy(t.factor[i], source.factor[i])
        t.order[i], t.free[i] = source.order[i], source.free[i]
    for i in range(len(t.links)):
        copy(t.links[i], source.links[i])
    for slot in range(FUNCTIONALS):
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
    t.cost[0] = 0.0
    t.counters[FREE], t.counters[MARGINS_VALID] = source.counters[FREE], 0
