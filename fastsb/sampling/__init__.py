"""Uniform draws from the Berger-Boos set B, or from a polytope around it."""

import numpy as np

from ..common.arrays import Floats, pad
from ..common.streams import Streams
from ..likelihoods.base import BergerBoosSet
from ..likelihoods.gaussian import ChiSquareSet
from . import hit_and_run, polytope
from .body import body_of
from .vgs import EFFICIENT, Ellipsoid

SAMPLERS = ("auto", "vgs", "hit-and-run", "vaidya")
CHAINS = {"vaidya": polytope.CHAINS, "hit-and-run": hit_and_run.CHAINS}


def anchors_for(region: BergerBoosSet, H: Floats, level: float) -> Floats | None:
    """The points behind the ends of the `ssb` intervals, or of B if that is smaller."""
    if not isinstance(region, ChiSquareSet):
        return None  # B is its own polytope, and the chains are burnt in
    observation = region.observation
    ssb = observation.simultaneous_rise(level)
    rise = min(ssb, region.rise) if ssb > 0 else region.rise
    return np.array([observation.endpoint(h, side, rise).fit.x for h in H for side in (-1, 1)])


def draw_points(
    region: BergerBoosSet,
    size: int,
    sampler: str,
    streams: Streams,
    *,
    fallback: str = "hit-and-run",
    anchors: Floats | None = None,
) -> Floats:
    """Points (size, p) in the solver's padded coordinates.

    "auto" is VGS where that is efficient, and `fallback` elsewhere. Vaidya chains start on the
    way to the points `anchors` of B; without them they are burnt in.
    """
    body, pool = body_of(region), region.observation.pool
    if not body.dimension:
        return pad(np.tile(body.origin, (size, 1)))
    ellipsoid = Ellipsoid.around(body) if sampler in ("auto", "vgs") else None
    if sampler == "auto":
        efficient = ellipsoid is not None and ellipsoid.acceptance(streams[0]) >= EFFICIENT
        sampler = "vgs" if efficient else fallback

    if sampler == "hit-and-run":
        points = hit_and_run.hit_and_run_points(body, size, streams[1], pool)
    elif sampler == "vaidya":
        points = polytope.walk_around(region, body, size, anchors, streams[1])
    elif ellipsoid is not None:
        points = ellipsoid.sample(size, streams[1], pool)
    else:
        raise ValueError(
            'sampler "vgs" needs Gaussian noise, and K of full column rank: use "hit-and-run"'
        )
    bounds = region.observation.model.feasible.region
    return pad(np.clip(body.to_z(points), bounds.lower, bounds.upper))  # rounding only
