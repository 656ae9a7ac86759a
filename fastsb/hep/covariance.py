"""The data's covariance, in the order and the units of their bins."""

import math
import re

import numpy as np

from ..common import Floats
from ..common.binning import Axis, common_axes
from ..common.validation import are_counts
from ..likelihoods import Gaussian
from .histograms import Binned, unrolled
from .units import check_scale, density_factors

_FAR_BELOW = 0.01  # of the variance of counts


def covariance_of(cov: Binned, axes: tuple[Axis, ...], data: Binned | None) -> Floats:
    """`data` are as their file has them, before a density is turned into contents."""
    matrix = _in_order(cov, axes, data)
    if cov.origin.sparse:  # one triangle is enough
        matrix = np.where(matrix == 0, matrix.T, matrix)
    kind, header = cov.origin.kind, cov.origin.header
    if kind == "correlation" or (not kind and re.search(r"(?<!un)corr", header, re.I)):
        matrix = _scaled_correlation(matrix, data)
    elif not kind and re.search(r"\b(rel|frac)", header, re.I):
        raise ValueError(f"cov holds {header!r}, but must be absolute; if it is, add as=contents")
    else:
        check_scale(cov)
    is_density = data is not None and data.origin.kind == "density"
    if is_density and kind == "contents":
        raise ValueError(
            "data is a density, so cov must be that of the density: add as=density to its source "
            "in place of as=contents, after dividing it by the widths if it is not"
        )
    Gaussian(cov=matrix)  # nuisances must not hide its faults
    if data and kind in ("", "correlation") and (cov.origin.reading or data.origin.reading):
        _check_diagonal(matrix, data, from_file=bool(cov.origin.reading))
    density = data if data is not None and is_density else cov
    if density.origin.kind == "density":
        volumes = density_factors(density, axes).ravel(order="F")
        matrix = matrix * np.outer(volumes, volumes)
    return matrix


def _in_order(cov: Binned, axes: tuple[Axis, ...], data: Binned | None) -> Floats:
    n = math.prod(axis.size for axis in axes)
    if cov.shape == 2 * tuple(axis.size for axis in axes) and len(axes) > 1:
        cov = cov.aligned(2 * axes)
        common_axes("cov", cov.axes, "the measured spectrum", 2 * axes)
        return unrolled(cov.values).reshape(n, n, order="F")
    if cov.shape != (n, n):
        raise ValueError(f"cov has shape {cov.shape}, but there are {n} measured bins in range")
    # Edges a unit apart may just number the bins, unless the data's are so too.
    numbers = len(axes) > 1 or not (axes[0].has_edges and np.all(np.diff(axes[0].edges) == 1))
    named = [
        axis
        for axis in cov.axes
        if axis.categories
        or np.any(np.diff(axis.edges) != 1)
        or (axis.has_edges and (axis.edges[0] > 1 or (axis.points and not numbers)))
    ]
    if named and len(axes) == 1:
        cov = cov.aligned(2 * axes)
        for axis in cov.axes:
            common_axes("cov", [axis], "the measured spectrum", [axes[0]._replace(resorted=False)])
    matrix = cov.values[1:-1, 1:-1]
    if data is None or data.origin.listed is None or (named and len(axes) == 1):
        return matrix
    rows = np.argsort(data.origin.listed)  # it is indexed by the rows of the data's table
    return matrix[np.ix_(rows, rows)]


def _own_variances(data: Binned | None) -> Floats | None:
    if data is None:
        return None
    if data.origin.total_variances is not None:
        return data.origin.total_variances.ravel(order="F")
    return None if data.variances is None or data.repeats_values else unrolled(data.variances)


def _has_unit_diagonal(matrix: Floats) -> bool:
    """As a correlation matrix has, in fractions or in per cent."""
    return any(np.allclose(np.diag(matrix), one, rtol=2e-3) for one in (1, 100))


def _scaled_correlation(matrix: Floats, data: Binned | None) -> Floats:
    if not _has_unit_diagonal(matrix):
        raise ValueError(
            "cov is called a correlation, but its diagonal is neither 1 nor 100: if it is a "
            "covariance, add as=contents to its source"
        )
    if (variances := _own_variances(data)) is None:
        raise ValueError(
            "cov is a correlation matrix, and the data have no one error to scale it by: name the "
            "error that it is for, as in FILE:error=total, or pass the covariance"
        )
    factors = np.sqrt(variances / np.diag(matrix))
    return matrix * np.outer(factors, factors)


def _check_diagonal(matrix: Floats, data: Binned, from_file: bool) -> None:
    diagonal, variances = np.diag(matrix), _own_variances(data)
    agrees = variances is not None and np.allclose(diagonal, variances, rtol=0.1)
    if _has_unit_diagonal(matrix) and not agrees and np.count_nonzero(matrix) > len(matrix):
        raise ValueError(
            f"cov has {diagonal[0]:g} all along its diagonal, as a correlation matrix does: add "
            "as=correlation to its source, or as=contents if it is the covariance"
        )
    if variances is not None and np.any(short := diagonal < 0.5 * variances):
        i = int(np.argmax(short))
        raise ValueError(
            f"cov[{i}, {i}] is {diagonal[i]:g}, but the data's own error there gives "
            f"{variances[i]:g}. It must be their total covariance, in their units and their order; "
            "if it is, add as=contents to its source"
        )
    counts = unrolled(data.values)
    if from_file and are_counts(counts) and np.all(diagonal < _FAR_BELOW * counts):
        raise ValueError(
            f"cov[0, 0] is {diagonal[0]:g}, far too little for {counts[0]:g} counts, as a relative "
            "or an inverse covariance would be; if it is right, add as=contents to its source"
        )
