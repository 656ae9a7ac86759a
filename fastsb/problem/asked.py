"""From a user's h, in any of its forms, to the quantities."""

from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..common import Floats, Pool, run
from ..functions import Functional
from ..likelihoods import Model
from .curved import Curved
from .inverse_problem import Problem, model_of
from .profiles import anywhere
from .quantities import Quantities, Ratios
from .ratio import Ratio
from .ratio_profile import signs_on

Asked: TypeAlias = ArrayLike | Ratio | Functional


def quantities_of(problem: Problem, h: Asked, *, batch: bool = True) -> Quantities:
    """A user's h. With `batch` it may have several rows."""
    model = model_of(problem)
    if isinstance(h, Functional):
        return Curved.of(problem, h, batch)
    if not isinstance(h, Ratio):
        weights = problem._functional(h, batch=batch)
        H = np.atleast_2d(weights)
        return Quantities(H, *model.functionals(H), weights.ndim == 2)
    above, below = (
        np.atleast_2d(problem._functional(np.broadcast_to(part, h.shape), batch=batch))
        for part in (h.numerator, h.denominator)
    )
    top, bottom = model.functionals(above), model.functionals(below)
    signs = _signs(model, bottom.rows)
    units = top.units / bottom.units
    return Ratios(above, top.rows, units, len(h.shape) == 2, below, bottom.rows, signs)


def _signs(model: Model, rows: Floats) -> list[list[int]]:
    def on_constraints(pool: Pool) -> list[list[int]]:
        start = anywhere(model, pool)
        return [signs_on(start, row) for row in rows]

    signs = run(on_constraints, workers=1)
    if not all(signs):
        raise ValueError("the constraints make a denominator zero, so that ratio has no value")
    return signs
