"""The kinds of interval."""

from enum import StrEnum


class Status(StrEnum):
    """What kind of interval this is. Each member equals its name in lower case, as a string.

    Attributes
    ----------
    OK
        A finite interval, or a finite limit.
    UNBOUNDED
        An end is infinite. For a limit, only its own end counts.
    POOR_FIT
        The data reject the model, which every method but `sps` can tell. An end may be infinite
        too.
    EMPTY
        `ssb` or `sps` accepts no x, or a linear method's ends cross. The ends are NaN.

    Examples
    --------
    >>> import fastsb
    >>> problem = fastsb.Problem([[1, -1]], noise=fastsb.Gaussian(sigma=1), constraints=None)
    >>> fastsb.interval(problem, y=[3], h=[1, 0]).status == "unbounded"
    True
    """

    OK = "ok"
    UNBOUNDED = "unbounded"
    POOR_FIT = "poor_fit"
    EMPTY = "empty"
