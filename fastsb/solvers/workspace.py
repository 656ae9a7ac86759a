"""The padded, aligned arrays that the solver's kernels work on."""

import math
import threading
from functools import lru_cache
from itertools import accumulate
from typing import Any

import numpy as np

from ..common import Floats, Ints
from ..common.arrays import aligned, pad
from ..kernels.active_set.tableau import COUNTERS, System, Tableau
from ..kernels.algebra.lanes import padded
from ..kernels.counts.newton import Newton
from .polyhedron import Polyhedron


class Scratch(threading.local):
    """What each thread reuses from one solve to the next, for systems of one shape."""

    tableau: Tableau | None = None
    newton: Newton | None = None


def new_system(K: Floats, region: Polyhedron) -> System:
    n, p = K.shape
    columns, rows = aligned(padded(p), padded(n)), pad(region.rows)
    columns[:p, :n] = K.T
    lower = np.append(pad(region.lower), region.row_lower)
    upper = np.append(pad(region.upper), region.row_upper)
    return with_slots(System(columns, np.linalg.norm(columns, axis=1), rows, lower, upper, 0), 1)


def with_slots(system: System, pins: int) -> System:
    """With room to fix so many functionals, and to move one more."""
    m, p = system.rows.shape
    spare = np.full(padded(m + pins + 1) - m, np.inf)
    lower, upper = np.append(system.lower[: p + m], -spare), np.append(system.upper[: p + m], spare)
    return system._replace(lower=lower, upper=upper, slots=pins + 1)


@lru_cache(maxsize=16)
def _layout(n: int, p: int, m: int, slots: int, carry_q: bool) -> tuple[list, int]:
    """Where each array lies in one buffer, and that buffer's length."""
    width = p + padded(n) * carry_q
    shapes = {
        "factor": (n, width),
        "links": (m + slots, p),
        "functionals": (slots, p),
        "spare_row": (width,),
        **dict.fromkeys(["residual", "spare_column", "misfit"], (padded(n),)),
        **dict.fromkeys(["size", "peak", "gradient", "curvature", "x"], (p,)),
        **dict.fromkeys(
            ["value", "lower", "upper", "norm", "natural", "margin", "move", "work", "label"],
            (p + padded(m + slots),),
        ),
        "cost": (2,),
        "counters": (COUNTERS,),
        **dict.fromkeys(["order", "free"], (n,)),
    }
    ends = list(accumulate(map(math.prod, shapes.values()), initial=0))
    return list(zip(shapes, map(slice, ends, ends[1:]), shapes.values(), strict=True)), ends[-1]


def new_tableau(system: System, n: int, stop: Ints, *, carry_q: bool = False) -> Tableau:
    """An empty tableau for a system of n rows."""
    layout, length = _layout(n, len(system.columns), len(system.rows), system.slots, carry_q)
    # Small arrays of their own could share cache lines with another thread's.
    buffer = aligned(padded(length))
    arrays: dict[str, Any] = {name: buffer[span] for name, span, _ in layout}
    for name, _, shape in layout[:3]:  # the matrices
        arrays[name] = arrays[name].reshape(shape)
    for name in ("label", "order", "free"):
        arrays[name] = arrays[name].view(np.uint32)[: len(arrays[name])]
    arrays["counters"] = arrays["counters"].view(np.int64)
    return Tableau(**arrays, stop=stop)
