"""A ratio of two weighted sums, as users state it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..common import Floats, as_floats, read_only


@dataclass(frozen=True, eq=False, init=False)
class Ratio:
    """The quantity `numerator'x / denominator'x`, in place of a functional h.

    It serves for a fraction, a normalised spectrum, or a ratio of two channels. An end of its
    interval is infinite where the data allow the denominator to vanish while the numerator does
    not.

    Parameters
    ----------
    numerator, denominator : array_like, shape (p,) or (k, p)
        The weights of the two sums, or of k pairs of them. One vector goes with every row of the
        other part.

    Raises
    ------
    ValueError
        If the shapes do not go together, or a denominator has no weight.

    Examples
    --------
    The share of each of two channels in their total:

    >>> import fastsb, numpy as np
    >>> problem = fastsb.Problem(np.eye(2), noise=fastsb.Poisson(), constraints="nonnegative")
    >>> shares = fastsb.Ratio(np.eye(2), [1, 1])
    >>> result = fastsb.interval(problem, [30, 70], shares, level=0.68, method="osb")
    >>> result.low.round(2), result.high.round(2)
    (array([0.26, 0.65]), array([0.35, 0.74]))
    """

    numerator: Floats
    denominator: Floats

    def __init__(self, numerator: ArrayLike, denominator: ArrayLike) -> None:
        top = as_floats("numerator", numerator, 1, 2)
        bottom = as_floats("denominator", denominator, 1, 2)
        if top.shape[-1] != bottom.shape[-1] or (
            top.ndim == bottom.ndim and len(top) != len(bottom)
        ):
            raise ValueError(
                f"the numerator has shape {top.shape} and the denominator {bottom.shape}, but each "
                "must be one vector of weights, or the same number of them"
            )
        if not bottom.any(axis=-1).all():
            raise ValueError("a denominator has only zeros, so that ratio has no value")
        vars(self).update(numerator=read_only(top), denominator=read_only(bottom))

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the h whose place it takes."""
        return np.broadcast_shapes(self.numerator.shape, self.denominator.shape)
