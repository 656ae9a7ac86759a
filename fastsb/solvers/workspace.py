"""The padded, aligned arrays that the solver's kernels work on."""

import math
import threading
from functools import lru_cache
from itertools import accumulate
from typing import Any

import numpy as np

from ..common import Floats, Ints
from ..common.arrays import aligned, pad
from ..kernels.active_set.tableau import COUNTERS, FUNCTIONALS, System, Tableau
from ..kernels.algebra.lanes import padded
from ..kernels.counts.newton import Newton
from .polyhedron import Polyhedron


class Scratch(threading.local):
    """What each thread reuses from one solve to the next, for systems of one shape."""

    tableau: Tableau | None = None
    newton: Newton | None = None


def new_system(K: Floats, region: Polyhedron) -> System:
    n, p = K.shape
    columns = aligned(padded(p), padded(n))
    columns[:p, :n] = K.T
    spare = np.full(padded(len(region.rows) + FUNCTIONALS) - len(region.rows), np.inf)
    return System(
        columns,
        np.linalg.norm(columns, axis=1),
        pad(region.rows),
        np.concatenate([pad(region.lower), region.row_lower, -spare]),
        np.concatenate([pad(region.upper), region.row_upper, spare]),
    )


@lru_cache(maxsize=16)
def _layout(n: int, p: int, m: int, carry_q: bool) -> tuple[list, int]:
    """Where each array lies in one buffer, and that buffer's length."""
    width = p + padded(n) * carry_q
    shapes = {
        "factor": (n, width),
        "links": (m + FUNCTIONALS, p),
        "functionals": (FUNCTIONALS, p),
        "spare_row": (width,),
        **dict.fromkeys(["residual", "spare_column", "misfit"], (padded(n),)),
        **dict.fromkeys(["size", "peak", "gradient", "curvature", "x"], (p,)),
        **dict.fromkeys(
            ["value", "lower", "upper", "norm", "natural", "margin", "move", "work", "label"],
            (p + padded(m + FUNCTIONALS),),
        ),
        "cost": (2,),
        "counters": (COUNTERS,),
        **dict.fromkeys(["order", "free"], (n,)),
    }
    ends = list(accumulate(map(math.prod, shapes.values()), initial=0))
    return list(zip(shapes, map(slice, ends, ends[1:]), shapes.values(), strict=True)), ends[-1]


def new_tableau(system: System, n: int, stop: Ints, *, carry_q: bool = False) -> Tableau:
    """An empty tableau for a system of n rows."""
    layout, length = _layout(n, len(system.columns), len(system.rows), carry_q)
    # Small arrays of their own could share cache lines with another thread's.
    buffer = aligned(padded(length))
    arrays: dict[str, Any] = {name: buffer[span] for name, span, _ in layout}
    for name, _, shape in layout[:3]:  # the matrices
        arrays[name] = arrays[name].reshape(shape)
    for name in ("label", "order", "free"):
        arrays[name] = arrays[name].view(np.uint32)[: len(arrays[name])]
    arrays["counters"] = arrays["counters"].view(np.int64)
    return Tableau(**arrays, stop=stop)
