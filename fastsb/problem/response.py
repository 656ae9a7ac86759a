"""The forms that K can take."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator

from ..common import Floats, Pool, as_floats, check_size, read_only
from ..common.sparse import as_sparse, stays_sparse
from ..common.validation import MAX_ENTRIES, check_unknowns
from ..functions import Forward, Map
from ..likelihoods.nonlinear import bind_forward


class Response(NamedTuple):
    matrix: Any  # of a nonlinear model, the Jacobian at its first start
    forward: Map | None = None
    starts: Floats | None = None


def as_response(K: Any, constraints: Any, can_reduce: bool, pool: Pool) -> Response:
    """With `can_reduce`, the noise lets a tall K be replaced by a square one."""
    if stays_sparse(K):
        check_unknowns("K", K)
        if not can_reduce:
            raise ValueError(
                f"K has shape {K.shape}, past the limit of {MAX_ENTRIES:,} entries in one array. "
                "It can stay sparse only for Gaussian(sigma=...) noise without nuisances"
            )
        return Response(as_sparse("K", K))
    if isinstance(K, Forward):
        forward, starts = bind_forward(K, constraints, pool)
        forward.check_finite(starts[0], pool, is_final=True)
        return Response(forward.with_slopes(starts[:1], pool)[1][0], forward, starts)
    if isinstance(K, LinearOperator):
        K = _written_out(K, pool)
    elif callable(K):
        raise ValueError("K is a function: pass it as fastsb.Forward(function, start=...)")
    check_unknowns("K", matrix := read_only(as_floats("K", K, 2)))
    return Response(matrix)


def _written_out(operator: Any, pool: Pool) -> Floats:
    check_unknowns("K", operator)
    check_size("K", operator.shape)
    columns = []
    for j in range(p := operator.shape[1]):
        pool.check()
        # One vector at a time, for a product with a matrix would give `matvec` columns (p, 1).
        columns.append(np.array(operator @ np.eye(1, p, j)[0]))
    return np.column_stack(columns)
