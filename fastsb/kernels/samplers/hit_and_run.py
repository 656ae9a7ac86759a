"""Hit-and-run (Smith, 1984) along coordinate axes, in a polyhedron cut by an ellipsoid.

Each step draws a point uniformly from the chord through the current one. Along an axis that
costs one pass over the faces and one over the rows of K.
"""

import math
from typing import NamedTuple

from ..algebra.lanes import LANES, largest, load, maximum, minimum, smallest, spread
from ..algebra.vectors import add_scaled, copy, dot
from ..jit import Floats, inlined, kernel


class Chords(NamedTuple):
    """The body `faces.T @ w <= slack` and `|misfit - images.T @ w|^2 <= radius`."""

    faces: Floats  # (d, m)
    slack: Floats  # (m,) positive, padding included
    images: Floats  # (d, n)
    curvatures: Floats  # (d,) squared norms of the images
    misfit: Floats  # (n,)
    radius: float


@inlined
def _chord(body: Chords, axis: int, slack: Floats, pull: float, room: float) -> tuple[float, float]:
    """The least and the greatest step along an axis."""
    # The nearest face on each side has the most extreme rate over slack.
    rates, ahead, behind = body.faces[axis], spread(0.0), spread(0.0)
    for group in range(len(slack) // LANES):
        i = group * LANES
        closing = load(rates, i) / maximum(load(slack, i), 0.0)
        ahead, behind = maximum(closing, ahead), minimum(closing, behind)
    low, high = -1.0 / abs(smallest(behind)), 1.0 / abs(largest(ahead))

    curvature = body.curvatures[axis]
    if curvature == 0.0:
        return low, high
    far = pull + math.copysign(math.sqrt(pull * pull + curvature * room), pull)
    first, second = far / curvature, -room / far if far != 0.0 else 0.0
    return max(low, min(first, second)), min(high, max(first, second))


@kernel
def sweep(
    body: Chords, w: Floats, uniforms: Floats, out: Floats, slack: Floats, misfit: Floats
) -> None:
    """Move w along each axis in turn, and record it in `out` (N, d) after every few sweeps.

    `uniforms` is (N, sweeps, d). `slack` (m,) and `misfit` (n,) are scratch.
    """
    copy(slack, body.slack)
    copy(misfit, body.misfit)
    for axis in range(len(w)):
        add_scaled(slack, -w[axis], body.faces[axis])
        add_scaled(misfit, -w[axis], body.images[axis])
    room = body.radius - dot(misfit, misfit)

    for n in range(len(uniforms)):
        for repeat in range(uniforms.shape[1]):
            for axis in range(len(w)):
                pull = dot(misfit, body.images[axis])
                low, high = _chord(body, axis, slack, pull, max(room, 0.0))
                length = low + (high - low) * uniforms[n, repeat, axis]
                out[n, axis] = w[axis] = w[axis] + length
                add_scaled(slack, -length, body.faces[axis])
                add_scaled(misfit, -length, body.images[axis])
                room += length * (2.0 * pull - length * body.curvatures[axis])
