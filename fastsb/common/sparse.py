"""A tall sparse matrix that is too large to write out: its checks, and the basis of its range."""

import math
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import LinearOperator

from .arrays import Floats
from .validation import MAX_ENTRIES, check_size, check_unknowns

# The Gram matrix resolves directions down to this share of its largest eigenvalue.
_RESOLVED = 1e-7
_ROUNDING = 1e-13


def stays_sparse(matrix: Any) -> bool:
    is_matrix = scipy.sparse.issparse(matrix) and matrix.ndim == 2
    return is_matrix and math.prod(matrix.shape) > MAX_ENTRIES


def as_sparse(name: str, matrix: Any) -> Any:
    """A copy of our own, in rows."""
    check_unknowns(name, matrix)
    check_size(f"the list of {name}'s rows", matrix.shape[:1])
    check_size(f"the list of {name}'s stored entries", (matrix.nnz,))
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"{name} must be an array of real numbers: its type is {matrix.dtype}")
    own = scipy.sparse.csr_array(matrix, dtype=float, copy=True)
    own.sum_duplicates()
    if len(bad := np.flatnonzero(~np.isfinite(own.data))):
        where = f"{np.searchsorted(own.indptr, bad[0], 'right') - 1}, {own.indices[bad[0]]}"
        raise ValueError(f"{name}[{where}] is {own.data[bad[0]]}: replace it, or drop that bin")
    return own


def sparse_range_basis(K: Any) -> tuple[LinearOperator, Floats]:
    """As `range_basis`. Only the directions that K barely sees are written out."""
    gram = (K.T @ K).toarray()
    norms = np.sqrt(np.diag(gram))
    if not np.isfinite(gram).all() or not len(seen := np.flatnonzero(norms)):
        raise ValueError("K is zero, or overflows beside the noise: check their units")
    values, vectors = np.linalg.eigh(gram[np.ix_(seen, seen)] / norms[seen] / norms[seen, None])
    directions, is_strong = np.zeros((len(gram), len(seen))), values > _RESOLVED * values[-1]
    directions[seen] = vectors / norms[seen, None]
    strong = directions[:, is_strong] / np.sqrt(values[is_strong])
    check_size("the part of K that is nearly singular", (K.shape[0], int(np.sum(~is_strong))))
    weak = K @ directions[:, ~is_strong]
    for _ in range(2):
        weak -= K @ (strong @ (strong.T @ (K.T @ weak)))
        if weak.size:
            left, sizes, _ = np.linalg.svd(weak, full_matrices=False)
            weak = left[:, sizes > _ROUNDING * math.sqrt(values[-1])]

    def expand(reduced: Floats) -> Floats:
        return K @ (strong @ reduced[: strong.shape[1]]) + weak @ reduced[strong.shape[1] :]

    def reduce(rows: Floats) -> Floats:
        return np.concatenate([strong.T @ (K.T @ rows), weak.T @ rows])

    shape = K.shape[0], strong.shape[1] + weak.shape[1]
    basis = LinearOperator(shape, expand, reduce, expand, float, reduce)
    return basis, np.vstack([strong.T @ gram, (K.T @ weak).T])
