"""Independent draws from B, by rejection from the ellipsoid that holds it."""

from dataclasses import dataclass

import numpy as np

from ..common import Floats, Pool, Streams
from ..common.arrays import pad
from ..kernels.samplers.vgs import accept_in_ellipsoid
from .body import Body

# Rates of acceptance: above the first VGS beats a walk, and below the second it gives up.
EFFICIENT = 0.01
HOPELESS = 1e-4

_ATTEMPTS_PER_BLOCK = 4096
_BLOCKS_PER_ROUND = 256


@dataclass(frozen=True)
class Ellipsoid:
    """The points `centre + u @ axes` with |u| <= 1."""

    body: Body
    centre: Floats
    axes: Floats

    @classmethod
    def around(cls, body: Body) -> "Ellipsoid | None":
        """The body without its faces, or None if that is unbounded."""
        left, singular, right = np.linalg.svd(body.image, full_matrices=False)
        if len(singular) < body.dimension or singular[-1] <= 1e-12 * singular[0]:
            return None
        centre = (body.misfit @ left / singular) @ right
        return cls(body, centre, np.sqrt(body.shifted(centre).room) * right / singular[:, None])

    def acceptance(self, streams: Streams) -> float:
        return len(self._attempt(streams)) / _ATTEMPTS_PER_BLOCK

    def sample(self, size: int, streams: Streams, pool: Pool) -> Floats:
        pool.begin("sampling", size)
        batches: list[Floats] = []
        while (kept := sum(map(len, batches))) < size:
            attempts = len(batches) * _ATTEMPTS_PER_BLOCK
            if kept + 10 < HOPELESS * attempts:
                raise ValueError(
                    f'sampler "vgs" kept only {kept} of {attempts:,} points, because the '
                    'constraints cut away most of the ellipsoid: use "hit-and-run"'
                )
            wanted = (size - kept) * (attempts + 1) // ((kept + 1) * _ATTEMPTS_PER_BLOCK) + 1
            blocks = range(len(batches), len(batches) + min(wanted, _BLOCKS_PER_ROUND))
            batches += pool.map(lambda block: self._attempt(streams[block]), blocks)
            pool.advance(sum(map(len, batches)) - kept)
        return np.concatenate(batches)[:size]

    def _attempt(self, streams: Streams) -> Floats:
        body, centre = self.body, pad(self.centre)
        normals = streams.generator().standard_normal((_ATTEMPTS_PER_BLOCK, body.dimension + 2))
        out = np.empty((len(normals), len(centre)))
        axes, faces = pad(self.axes), pad(body.faces)
        kept = accept_in_ellipsoid(centre, axes, faces, body.slack, normals, out)
        return out[:kept, : body.dimension].copy()
