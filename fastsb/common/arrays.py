"""The types of arrays, and small operations on them."""

import math
from typing import TypeVar

import numpy as np
import scipy.linalg

from ..kernels.algebra.lanes import LANES, padded
from ..kernels.jit import Floats, Ints  # noqa: F401  defined below this layer, for the kernels

Array = TypeVar("Array", bound=np.ndarray)


def read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array


def aligned(*shape: int) -> Floats:
    """Zeros that start on a cache line, so that no group of lanes straddles two."""
    buffer = np.zeros(math.prod(shape) + LANES)
    offset = -(buffer.ctypes.data // buffer.itemsize) % LANES
    return buffer[offset : offset + len(buffer) - LANES].reshape(shape)


def pad(array: Floats) -> Floats:
    """A copy whose rows are filled with zeros to whole groups of lanes."""
    result = np.zeros((*array.shape[:-1], padded(array.shape[-1])))
    result[..., : array.shape[-1]] = array
    return result


def binary_scale(rows: Floats) -> Floats:
    """For each row, a power of two near its largest entry. Dividing by it loses no digit."""
    largest = np.abs(rows).max(axis=-1, initial=0.0)
    return np.where(largest > 0, np.ldexp(1.0, np.frexp(largest)[1] - 1), 0.0)


def range_basis(K: Floats) -> tuple[Floats | None, Floats]:
    """An orthonormal basis U of K's range, or None if that is everything, and U'K."""
    basis, reduced = np.linalg.qr(K) if len(K) > K.shape[1] else (None, K)
    if _has_clearly_full_rank(reduced):
        return basis, reduced
    singular = np.linalg.svd(reduced, compute_uv=False)
    rank = np.sum(singular > 4 * np.finfo(float).eps * np.sqrt(max(K.shape)) * singular[0])
    if rank == len(reduced):
        return basis, reduced
    leading = np.linalg.svd(reduced, full_matrices=False)[0][:, :rank]
    return leading if basis is None else basis @ leading, leading.T @ reduced


def _has_clearly_full_rank(K: Floats) -> bool:
    """Of its rows. That spares most large responses their singular values, which cost far more."""
    K = K / (np.abs(K).max() or 1.0)
    gram = K @ K.T
    gram[np.diag_indices_from(gram)] -= 1e-11 * np.trace(gram)
    return scipy.linalg.lapack.dpotrf(gram)[1] == 0
