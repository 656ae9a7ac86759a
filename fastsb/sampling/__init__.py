"""Uniform draws from the Berger-Boos set B, or from a polytope around it."""

import numpy as np

from ..common import Floats, Streams
from ..likelihoods import BergerBoosSet
from . import hit_and_run, polytope
from .body import body_of
from .vgs import EFFICIENT, Ellipsoid

SAMPLERS = ("auto", "vgs", "hit-and-run", "vaidya")
CHAINS = {"vaidya": polytope.CHAINS, "hit-and-run": hit_and_run.CHAINS}


def draw_points(
    region: BergerBoosSet,
    size: int,
    sampler: str,
    streams: Streams,
    fallback: str = "hit-and-run",
    anchors: Floats | None = None,
) -> Floats:
    """Points (size, p) in the solver's coordinates.

    "auto" is VGS where that is efficient, and `fallback` elsewhere. Vaidya chains start on the
    way to the points `anchors` of B; without them they are burnt in.
    """
    body, pool = body_of(region), region.observation.pool
    if not body.dimension:
        return np.tile(body.origin, (size, 1))
    ellipsoid = Ellipsoid.around(body) if sampler in ("auto", "vgs") else None
    if sampler == "auto":
        share = ellipsoid.acceptance(streams["acceptance"]) if ellipsoid else 0.0
        sampler = "vgs" if share >= EFFICIENT else fallback

    if sampler == "hit-and-run":
        points = hit_and_run.hit_and_run_points(body, size, streams["points"], pool)
    elif sampler == "vaidya":
        points = polytope.walk_around(region, body, size, anchors, streams["points"])
    elif ellipsoid is not None:
        points = ellipsoid.sample(size, streams["points"], pool)
    else:
        raise ValueError(
            'sampler "vgs" needs Gaussian noise, and K of full column rank: use "hit-and-run"'
        )
    bounds = region.observation.model.feasible.region
    return np.clip(body.to_z(points), bounds.lower, bounds.upper)  # rounding only
