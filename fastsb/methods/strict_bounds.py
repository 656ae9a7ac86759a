"""The two methods that need no Monte Carlo and no pilot."""

import math

import numpy as np
from scipy.special import chdtrc

from ..common import Floats, Streams
from ..likelihoods import Model, Observation
from ..problem import Slice
from .base import Method, Outcome, Question, Significance, exact_ends, fits_poorly, wilks_ends

_LEAST_PVALUE = 1e-300
_BISECTIONS = 40  # of its logarithm


class SSB(Method):
    """Simultaneous strict bounds (Stark, 1992): proved to cover, for all functionals at once."""

    name = "ssb"
    is_simultaneous = True

    def check_test(self) -> None:
        pass

    def solve(self, observation: Observation, question: Question, streams: Streams) -> Outcome:
        quantities, (region, llr) = (
            question.quantities,
            observation.simultaneous(1 - question.level),
        )
        values = quantities.extents(region) if region else np.full((2, len(quantities)), np.nan)
        return Outcome(exact_ends(values, llr), fits_poorly(observation, question.level))

    def test(
        self, observation: Observation, here: Slice, side: int, streams: Streams
    ) -> Significance:
        accepted, rejected = _LEAST_PVALUE, 1.0
        if not _meets(observation, here, accepted):
            return Significance(accepted, math.nan, is_bound=True)
        for _ in range(_BISECTIONS):
            if _meets(observation, here, tail := math.sqrt(accepted) * math.sqrt(rejected)):
                accepted = tail
            else:
                rejected = tail
        return Significance(rejected)

    def accepts(
        self, observation: Observation, here: Slice, level: float, streams: Streams
    ) -> bool:
        return _meets(observation, here, 1 - level)


def _meets(observation: Observation, here: Slice, tail: float) -> bool:
    region = observation.simultaneous(tail)[0]
    return region is not None and region.meets(here.h, here.fit.x, here.increase)


class OSB(Method):
    """One-at-a-time strict bounds (Burrus, 1965): short, and known to undercover."""

    name = "osb"

    def check_test(self) -> None:
        pass

    def solve(self, observation: Observation, question: Question, streams: Streams) -> Outcome:
        return Outcome(wilks_ends(observation, question), fits_poorly(observation, question.level))

    def test(
        self, observation: Observation, here: Slice, side: int, streams: Streams
    ) -> Significance:
        if here.increase <= observation.model.tie:
            return Significance(1.0)
        dof = max(_degrees_of_freedom(observation.model, here.h), 1)
        pvalue = float(chdtrc(dof, here.increase)) / (2 if side else 1)
        if pvalue < _LEAST_PVALUE:
            return Significance(_LEAST_PVALUE, math.nan, is_bound=True)
        return Significance(pvalue)


def _degrees_of_freedom(model: Model, H: Floats) -> int:
    """The directions that fixing H takes from x, or without inequalities from K x."""
    if len(H := np.atleast_2d(H)) == 1:
        return 1
    if not model.is_linear:
        return _rank(H)
    X = model.feasible.region
    equalities = np.vstack(
        [np.eye(len(X.lower))[X.lower == X.upper], X.rows[X.row_lower == X.row_upper]]
    )

    def lost_beside(*rows: Floats) -> int:
        return _rank(np.vstack([*rows, H])) - _rank(np.vstack(rows))

    unseen = 0 if X.has_inequalities else lost_beside(equalities, model.K)
    return lost_beside(equalities) - unseen


def _rank(rows: Floats) -> int:
    rows = rows[rows.any(axis=1)]
    return int(np.linalg.matrix_rank(rows / np.abs(rows).max(axis=1)[:, None])) if len(rows) else 0
