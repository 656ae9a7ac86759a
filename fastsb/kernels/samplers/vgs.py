"""Uniform points of an ellipsoid (Voelker, Gosmann and Stewart, 2017), kept if in a polyhedron."""

import math

from ..algebra.vectors import add_scaled, copy, dot
from ..jit import Floats, kernel


@kernel
def accept_in_ellipsoid(
    centre: Floats, axes: Floats, faces: Floats, slack: Floats, normals: Floats, out: Floats
) -> int:
    """Make one attempt for each row of `normals` (N, d + 2), and return how many were kept.

    The ellipsoid is `centre + u @ axes` for |u| <= 1, with `axes` (d, p), and the polyhedron is
    `faces @ w <= slack`. The kept points fill the first rows of `out` (N, p).
    """
    kept = 0
    for n in range(len(normals)):
        # A uniform point of the sphere, less two coordinates, is uniform in the ball.
        squared_length = 0.0
        for i in range(len(axes) + 2):
            squared_length += normals[n, i] ** 2
        point, shrink = out[kept], 1.0 / math.sqrt(squared_length)
        copy(point, centre)
        for i in range(len(axes)):
            add_scaled(point, shrink * normals[n, i], axes[i])
        face = 0
        while face < len(faces) and dot(point, faces[face]) <= slack[face]:
            face += 1
        kept += face == len(faces)
    return kept
