"""How an unfolding lists its uncertainties."""

from typing import NamedTuple

EXACT, APPROXIMATE, LEFT_OUT = "exact", "approximate", "left out"


class Source(NamedTuple):
    """One source of uncertainty of an unfolding, and how the intervals allow for it.

    Attributes
    ----------
    name : str
        What is uncertain, such as the data or a background.
    treatment : {"exact", "approximate", "left out"}
        Whether the model holds it as it is, holds an approximation to it, or ignores it.
    detail : str
        How it is modelled, or why it is left out.

    Examples
    --------
    >>> import fastsb
    >>> response = [[800, 100], [200, 400]]
    >>> result = fastsb.hep.unfold([900, 350], response, truth_axis=1, method="osb")
    >>> result.sources[0]
    Source(name='data', treatment='exact', detail='Poisson counts')
    """

    name: str
    treatment: str
    detail: str
