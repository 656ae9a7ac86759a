"""The deviances of several variables under a true model, by simulation."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from ..common.arrays import Floats
from ..common.parallel import Pool, run, spans
from ..common.streams import Streams
from .scores import TensorSums, deviance_by_variables, involved_variables

_PRODUCTS_PER_TASK = 2e8


@dataclass(frozen=True)
class Null:
    """All that the deviances' joint law depends on, since a true model gives uniforms."""

    orders: tuple[int, ...]
    size: int
    penalty: float
    draws: int
    streams: Streams
    workers: int | None = field(compare=False)
    progress: bool | None = field(compare=False)

    @property
    def rows_per_task(self) -> int:
        terms = math.prod(order + 1 for order in self.orders)
        return max(int(_PRODUCTS_PER_TASK / (terms + 300)), 64)

    def parts(self, rows: int, pool: Pool) -> Iterator[slice]:
        for part in spans(rows, self.rows_per_task):
            pool.check()
            yield part


@lru_cache(maxsize=2)
def simulate_null(null: Null) -> Floats:
    """Deviances (draws, 2^d) by the variables that their terms involve."""
    groups = involved_variables(tuple(order + 1 for order in null.orders))

    def job(pool: Pool) -> Floats:
        def uniforms(generator: np.random.Generator) -> Iterator[Floats]:
            for part in null.parts(null.size, pool):
                yield generator.random((part.stop - part.start, len(null.orders)))

        def task(span: slice) -> list[Floats]:
            generator, sums = null.streams[span.start].generator(), TensorSums(null.orders)
            found = [
                deviance_by_variables(
                    sums.over(uniforms(generator)), groups, null.size, null.penalty
                )
                for _ in range(span.start, span.stop)
            ]
            pool.advance(len(found))
            return found

        pool.begin("simulating", null.draws)
        batch = min(max(null.rows_per_task // null.size, 1), 256)
        return np.concatenate(pool.map(task, spans(null.draws, batch)))

    return run(job, null.workers, null.progress)
