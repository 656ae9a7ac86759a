"""The llr of many toys at one truth, roughly, with one toy in each vector lane."""

import numpy as np

from ..common import Floats, Ints
from .elimination import best_plan
from .interior import DOUBLE, SINGLE, Batch, Nodes, Program

# Steps of both fits, for each toy: about 14 for a group of 16 in single precision, or 8 in double.
_STEPS_PER_TOY = 1.2
# Single precision serves while a fit has at most so many standard deviations to move,
# and while the weights of h differ by at most this factor.
_SINGLE_REACH = 1000.0
_SINGLE_GAP = 0.005  # the least that it can close


class Lockstep:
    """The counts come first, and then rows of unit Gaussian noise."""

    def __init__(self, program: Program, quadratic: Floats, floored: Ints) -> None:
        self._program, self._quadratic, self._floored = program, quadratic, floored
        self.cycles = _STEPS_PER_TOY * program.plan.cycles  # about those of one llr

    @classmethod
    def of(
        cls, nodes: Nodes, mean_variance: Floats, floors: Ints, most_cycles: float
    ) -> "Lockstep | None":
        """None if one llr would take more than so many cycles.

        `floors` are the counts whose means X must keep from being negative, beside its `nodes`.
        A count's own barrier does that, unless its mean has a variance.
        """
        quadratic = nodes.curvature(
            np.where(np.arange(len(nodes.of_row)) < len(mean_variance), 0.0, 1.0)
        )
        floored, has_bound = floors[mean_variance[floors] > 0], nodes.has_bound
        has_bound[0, nodes.of_row[floored]] = True
        is_constant = (quadratic > 0) & ~has_bound.any(axis=0)
        if (
            plan := best_plan(nodes.rows, nodes.pins, is_constant, most_cycles / _STEPS_PER_TOY)
        ) is None:
            return None
        return cls(Program(nodes, plan, has_bound, mean_variance), quadratic, floored)

    def at(self, truths: Floats, h: Floats, means: Floats, gap: float) -> list[Batch]:
        """The fits of toys at each truth (N, p), where the counts have these means (N, counted).

        A toy is its counts, and for each row the truth's mean, less the measurement if that is
        Gaussian.
        """
        program, nodes = self._program, self._program.nodes
        variances, p = np.ones((len(truths), len(nodes.of_row))), len(nodes.moving)
        variances[:, : means.shape[1]] += means + program.mean_variance
        unit, room = nodes.units(variances), nodes.room(truths)
        room[0][:, nodes.of_row[self._floored]] = means[:, self._floored]
        # Only its own term, or a bound nearby, keeps an unknown from following a weak direction.
        is_near = (np.minimum(*room) <= _SINGLE_REACH * unit) | (self._quadratic > 0)
        least, most = nodes.sizes(h, unit)
        is_even = np.all(_SINGLE_REACH * least >= most)
        is_small = is_even and is_near[:, :p].all() and np.all(variances <= _SINGLE_REACH**2)
        ports = nodes.of_row, nodes.weights
        # Several functionals can be nearly dependent, which single precision does not resolve.
        precision = SINGLE if is_small and gap >= _SINGLE_GAP and nodes.pins == 1 else DOUBLE
        return program.around(h, self._quadratic, unit, room, ports, precision)
