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
    """The constant of a band that holds a whole estimated comparison density at once.

    If the model is true, the estimate from n points stays within `1 +- c |T(u)| / sqrt(n)` at every
    u, with probability `level` for large n. T are the continuous scores, with no selection. The
    formula is that for the volume of a tube (Hotelling, 1939; Sun, 1994).

    Parameters
    ----------
    order : int
        The number of scores.
    level : float
        The probability that the band holds the estimate.

    Returns
    -------
    kappa : float
        The length of the curve that the normalised scores trace on a sphere.
    constant : float
        The constant c. The two come as a named tuple.

    Raises
    ------
    ValueError
        For bad input. The message names the argument.

    Examples
    --------
    Looking everywhere along a curve of four terms costs more than the 1.96 of a single look:

    >>> from fastsb import gof
    >>> round(gof.tube(4).constant, 2)
    2.86
    """
    from scipy.optimize import brentq

    kappa, tail = _length(as_order("order", order)), 1 - as_probability("level", level)

    def excess(c: float) -> float:
        return 2 * ndtr(-c) + kappa / math.pi * math.exp(-c * c / 2) - tail

    return Tube(kappa, brentq(excess, 0.0, 40.0))
