"""The forms that K can take."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator

from ..common import Floats, Pool, as_floats, check_size, read_only, spans
from ..common.validation import check_unknowns
from ..functions import Forward, Map
from ..likelihoods.nonlinear import bind_forward

_COLUMNS_AT_ONCE = 64


class Response(NamedTuple):
    matrix: Any  # of a nonlinear model, the Jacobian at its first start
    forward: Map | None = None
    starts: Floats | None = None


def as_response(K: Any, constraints: Any, pool: Pool) -> Response:
    if isinstance(K, Forward):
        forward, starts = bind_forward(K, constraints, pool)
        forward.check_finite(starts[0], pool, is_final=True)
        return Response(forward.slopes_at(starts[0]), forward, starts)
    if isinstance(K, LinearOperator):
        K = _written_out(K, pool)
    elif callable(K):
        raise ValueError("K is a function: pass it as fastsb.Forward(function, start=...)")
    check_unknowns("K", matrix := read_only(as_floats("K", K, 2)))
    return Response(matrix)


def _written_out(operator: Any, pool: Pool) -> Floats:
    check_unknowns("K", operator)
    check_size("K", operator.shape)
    p, blocks = operator.shape[1], []
    for span in spans(p, _COLUMNS_AT_ONCE):
        pool.check()
        blocks.append(np.array(operator @ np.eye(p, span.stop - span.start, -span.start)))
    return np.hstack(blocks)
