"""Points of a constrained fit's slice whose chi-square is at most a radius."""

import numpy as np

from ..common import Floats
from ..solvers import DONE, Fit

_NO_ROOM = 1e-9


def farthest_in_ball(
    fit: Fit, direction: Floats, radius: float, face: Floats | None = None
) -> Floats:
    """The one whose K x lies farthest in a direction, on the face of a point if possible."""
    h, K = np.array(fit.pinned), fit.solver.K
    if face is not None:
        move = fit.solver.on_face(face).fit(fit.y).hold(h, h @ fit.x)
        if move.status == DONE and move.fit.chi2 <= radius:
            fit = move.fit
    if (budget := radius - fit.chi2) <= _NO_ROOM or not direction.any():
        return fit.x
    objective = direction / np.abs(direction).max() @ K
    objective[np.abs(objective) < 1e-100] = 0.0  # a pivot on such a tail would overflow
    return fit.move(objective, np.inf, budget).fit.x


def nearest_in_ball(fit: Fit, target: Floats, radius: float) -> Floats:
    """The one whose K x lies nearest to a target."""
    z = fit.solver.fit(target, fit.x, fit.pinned).x
    misfit = fit.y - fit.solver.K @ z
    if misfit @ misfit <= radius:
        return z
    # On the rim, the nearest point is also the farthest one from the data towards the target.
    return farthest_in_ball(fit, target - fit.y, radius)
