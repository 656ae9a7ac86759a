"""Random numbers that depend on the seed and on the piece of work, never on who does it."""

import zlib
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from .validation import as_count

Seed: TypeAlias = int | np.random.Generator | np.random.SeedSequence | None


@dataclass(frozen=True)
class Streams:
    """A tree of independent generators. `streams[3]` and `streams["toys"]` are branches."""

    seed: int
    key: tuple[int, ...] = ()

    @classmethod
    def of(cls, rng: Seed) -> "Streams":
        """Reduce any source of randomness to an integer that reproduces the run."""
        if rng is None or isinstance(rng, np.random.Generator | np.random.SeedSequence):
            # 53 bits survive JSON readers that hold every number as a double.
            return cls(int(np.random.default_rng(rng).integers(2**53)))
        return cls(as_count("rng", rng, minimum=0))

    def __getitem__(self, branch: int | str) -> "Streams":
        number = zlib.crc32(branch.encode()) if isinstance(branch, str) else branch
        return Streams(self.seed, (*self.key, number))

    def generator(self) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=self.key))
