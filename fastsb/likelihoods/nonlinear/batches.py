"""The llr of many data sets, which share their starts as toys do."""

import numpy as np

from ...common import Floats, Pool
from ...kernels.active_set.exits import DONE
from ...solvers.nonlinear import Accuracy
from .fits import Fitter
from .optima import Survey
from .rivals import Pair, pilot_size

_ACCURACY = Accuracy(1e-7, 1000)


def batch_llr(
    fitter: Fitter, data: Floats, h: Floats, targets: Floats, size: int, pool: Pool
) -> Floats:
    """That of data sets (N, 2, n) at their targets (N, k), with `size` in each task."""

    def alone(i: int) -> float:
        return Survey(fitter, data[i], pool, None).best.hold(h, targets[i]).increase

    if len(data) <= pilot_size(fitter):
        return pool.map_spans(lambda span: np.array([alone(span.start)]), len(data), 1)
    mean, chosen = data.mean(axis=0), np.linspace(0, len(data) - 1, pilot_size(fitter)).astype(int)
    pair = Pair(fitter, Survey(fitter, mean, pool, None).best.x, h, _ACCURACY, pool)
    pilot, candidates = data[chosen], fitter.starts_for(mean[None])[0]
    held, free = pair.fit(pilot, targets[chosen])
    rivals = pair.rivals(pilot, free, candidates)
    held_rivals = pair.rivals(pilot, held, candidates, targets[chosen])

    def task(span: slice) -> Floats:
        held, free = pair.fit_with(rivals, data[span], targets[span])
        pair.improve(held, held_rivals, data[span], targets[span])
        with np.errstate(invalid="ignore"):
            llr = np.maximum(held.deviance - free.deviance, 0.0)
        for i in np.flatnonzero((held.status != DONE) | (free.status != DONE)):
            llr[i] = alone(span.start + int(i))
        return llr

    return pool.map_spans(task, len(data), size)
