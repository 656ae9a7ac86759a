"""The joint llr of several quantities along a straight line of their values."""

import math
from dataclasses import dataclass

from ..common import Floats
from ..likelihoods import Observation
from ..solvers import BUDGET, WALL
from .profiles import Path, Slice
from .quantities import Quantities

_STEPS = 100
_RESOLUTION = 1e-5  # of the distance, and of the root of the llr
_FARTHEST = 1e6


@dataclass
class HalfLine(Path):
    """Its value is the distance from `centre`, in units of `direction`. Only sign 1 has an end."""

    observation: Observation
    quantities: Quantities
    centre: Floats  # in the user's units
    direction: Floats

    def at(self, value: float) -> Slice:
        values = self.centre + value * self.direction
        return self.quantities.slice_at(self.observation, values)._replace(value=value)

    def end(self, sign: float, llr: float, slack: float = 0.0) -> Slice:
        """By secants on the root of the llr, which is nearly straight, and else by bisection."""
        inside, outside, leeway = self.at(0.0), None, max(slack / 2, _RESOLUTION)
        # The llr may fall at first. Above that of the centre, it meets each value only once.
        goal = max(math.sqrt(llr), (1 + 3 * leeway) * math.sqrt(inside.increase))
        distance, tolerance = 1.0, leeway * goal
        for step in range(_STEPS):
            if goal - math.sqrt(inside.increase) <= tolerance:
                return inside._replace(status=BUDGET)
            if inside.value > _FARTHEST:
                return inside._replace(status=WALL)
            if outside and outside.value - inside.value <= _RESOLUTION * (1 + inside.value):
                break
            if math.sqrt((trial := self.at(distance)).llr) <= goal + tolerance:
                inside = trial
            else:
                outside = trial
            if outside is None:
                distance *= 2
            else:
                low, high = math.sqrt(inside.llr), math.sqrt(outside.llr)
                share = 0.5 if high == math.inf or step % 3 == 2 else (goal - low) / (high - low)
                distance = inside.value + share * (outside.value - inside.value)
        return inside._replace(status=WALL if outside and outside.llr == math.inf else BUDGET)
