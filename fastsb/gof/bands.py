"""The constant of a simultaneous band, by the volume of a tube (Hotelling, 1939; Sun, 1994)."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from ..common.validation import as_probability
from .scores import as_order, legendre_scores

_CHORDS_PER_ORDER = 500


class Tube(NamedTuple):
    """The length of the curve of normalised scores, and the constant that follows from it."""

    kappa: float
    constant: float


@lru_cache(maxsize=64)
def _length(order: int) -> float:
    # The scores turn fastest at the ends, so the grid is densest there.
    u = np.sin(np.linspace(0, np.pi / 2, min(_CHORDS_PER_ORDER * order, 20_000))) ** 2
    scores = legendre_scores(u, order)[:, 1:]
    scores /= np.linalg.norm(scores, axis=1, keepdims=True)
    cosines = np.abs(np.sum(scores[1:] * scores[:-1], axis=1))  # a band has both signs
    return float(np.sum(np.arccos(np.minimum(cosines, 1.0))))


def tube(order: int, level: float = 0.95) -> Tube:
    """The c for which `1 +- c |T(u)| / sqrt(n)` holds a true model's whole estimate at this level.

    It is for the first `order` continuous scores, with no selection.
    """
    from scipy.optimize import brentq

    kappa, tail = _length(as_order("order", order)), 1 - as_probability("level", level)

    def excess(c: float) -> float:
        return 2 * ndtr(-c) + kappa / math.pi * math.exp(-c * c / 2) - tail

    return Tube(kappa, brentq(excess, 0.0, 40.0))
