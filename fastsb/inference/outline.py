"""The edge of a joint region of two quantities, along rays from its middle."""

from contextlib import suppress

import numpy as np

from ..common import Floats
from ..common.distributions import chi2_quantile
from ..likelihoods import Observation
from ..problem import Quantities
from ..problem.half_line import HalfLine
from .hypotheses import Tester

# The middle is first sought amid the fits of this llr, which keeps it off the boundary of X.
_CORE = 0.1
# Rounds of a few rough rays then make the region about round: the squares of its axes this near.
_ROUNDS, _RAYS, _SLACK, _ROUND = 12, 12, 0.05, 1.5
_FLAT, _UNBOUNDED = 1e-5, 1e5
# In a corner the critical value can be tiny. The middle must pass with this factor to spare.
_SPARE, _SHRINKINGS = 1.5, 12
# Half of the rays are even. The others go where the edge bends, in so many rounds.
_REFINEMENTS = 4
_NO_AREA = "the two quantities determine each other, or one is fixed, so the region has no area"
_NO_MIDDLE = "the region is empty, or leaves out the best fit"
_NO_END = "the region is unbounded, so it has no outline; `contains` still serves"
_HIDDEN = (
    "the region has several pieces, or bends so far that rays from its middle miss a part, so it "
    "has no outline; `contains` still serves, as on a grid"
)
# On the way to a point of the region, an llr that is this many times the critical value hides it.
_ON_THE_WAY, _BARRIER = (0.2, 0.35, 0.5, 0.65, 0.8), 1.2


def outline_of(tester: Tester, observation: Observation, level: float, points: int) -> Floats:
    centre, axes = _accepted_frame(tester, observation, level)
    if not tester.model.is_linear:
        _check_view(tester.quantities, observation, centre, chi2_quantile(2, 1 - level))

    def reach(own: Observation, direction: Floats) -> float:
        ray = HalfLine(own, tester.quantities, centre, axes @ direction)
        if np.isnan(distance := tester.method.reach(ray, level, tester.streams)):
            raise ValueError(_NO_MIDDLE)
        if distance > _UNBOUNDED:
            raise ValueError(_NO_END)
        return distance

    def edge_at(angles: Floats) -> Floats:
        directions = _directions(angles)
        return directions * np.c_[tester.for_each(observation, reach, directions)]

    observation.pool.begin("outlining", points)
    angles = _even_angles(max(points // 2, 3))
    # One ray goes through the best fit, which may lie in a corner. A ratio may have no value there.
    with suppress(ValueError):
        best = tester.quantities.values_at(tester.model.to_x(observation.fit.x))
        angles += np.arctan2(*np.linalg.solve(axes, best - centre)[::-1])
    edge = edge_at(angles)
    for round_ in range(_REFINEMENTS):
        if more := (points - len(edge)) // (_REFINEMENTS - round_):
            worst = np.sort(np.argsort(-_doubts(edge))[:more])
            between = (angles[worst] + np.append(angles, angles[0] + 2 * np.pi)[worst + 1]) / 2
            edge = np.insert(edge, worst + 1, edge_at(between), axis=0)
            angles = np.insert(angles, worst + 1, between)
    return centre + edge @ axes.T


def _check_view(
    quantities: Quantities, observation: Observation, centre: Floats, llr: float
) -> None:
    """Refuse a region of which an optimum or an extreme cannot be seen from the centre."""
    ends = [
        one.end(sign, llr).fit.x for one in quantities.profiles(observation) for sign in (-1, 1)
    ]
    for z in *observation.optima_within(llr), *ends:
        way = quantities.values_at(observation.model.to_x(z)) - centre
        ray = HalfLine(observation, quantities, centre, way)
        if any(ray.at(share).llr > _BARRIER * llr for share in _ON_THE_WAY):
            raise ValueError(_HIDDEN)


def _even_angles(count: int) -> Floats:
    return 2 * np.pi * np.arange(count) / count


def _directions(angles: Floats) -> Floats:
    return np.column_stack([np.cos(angles), np.sin(angles)])


def _doubts(polygon: Floats) -> Floats:
    """About how far a convex curve through the corners can be from the side after each."""
    sides = (np.roll(polygon, -1, axis=0) - polygon) @ [1, 1j]
    turns = np.abs(np.angle(sides * np.roll(sides, 1).conj())) + 1e-3
    return np.abs(sides) / (1 / turns + 1 / np.roll(turns, -1))


def _accepted_frame(
    tester: Tester, observation: Observation, level: float
) -> tuple[Floats, Floats]:
    """That of the chi-square quantile, or of a smaller llr, whose centre the method accepts."""
    for llr in chi2_quantile(2, 1 - level) / 4.0 ** np.arange(_SHRINKINGS):
        centre, axes = _frame(tester.quantities, observation, llr)
        here = tester.quantities.slice_at(observation, centre)
        # With counts the data's own step may be what lets it pass.
        worse = here._replace(increase=here.increase * (1 if tester.model.is_discrete else _SPARE))
        if tester.method.accepts(observation, worse, level, tester.streams):
            return centre, axes
    if tester.method.accepts(observation, here._replace(increase=0.0), level, tester.streams):
        return centre, axes  # of a region that is hardly more than the best fit
    raise ValueError(_NO_MIDDLE)


def _frame(quantities: Quantities, observation: Observation, llr: float) -> tuple[Floats, Floats]:
    """A centre, and axes in which the values with at most this llr are about a unit circle."""
    profiles = quantities.profiles(observation)
    if not np.isfinite(ends := quantities.endpoints(observation, llr)).all():
        raise ValueError(_NO_END)
    fits = [one.end(sign, min(_CORE, llr / 4)).fit.x for one in profiles for sign in (-1, 1)]
    centre = quantities.values_at(observation.model.to_x(np.mean(fits, axis=0)))
    axes = np.diag((ends[1] - ends[0]) / 2 * quantities.units)
    rows = quantities.slice_at(observation, centre).h
    if not (axes.any(axis=1).all() and rows.any(axis=1).all()):
        raise ValueError(_NO_AREA)
    directions = _directions(_even_angles(_RAYS))
    for _ in range(_ROUNDS):
        rays = (HalfLine(observation, quantities, centre, axes @ one) for one in directions)
        edge = directions * [[ray.end(1, llr, _SLACK).value] for ray in rays]
        least, most = np.linalg.eigvalsh(spread := 2 * np.cov(edge.T, bias=True))
        if not least > _FLAT**2:
            raise ValueError(_NO_AREA)
        centre, axes = centre + axes @ edge.mean(axis=0), axes @ np.linalg.cholesky(spread)
        if most < _ROUND * least:
            break
    return centre, axes
