"""What the fits share, and what each keeps from one step to the next.

There are N fits of p unknowns to n rows, with k functionals pinned. P is p, padded to whole groups
of lanes, and W is p + 1, padded.
"""

from typing import Any, NamedTuple

import numpy as np

from ..active_set.exits import FAILED
from ..jit import Floats, Ints

# Beside DONE, WALL and FAILED, a fit can end like this:
IMPOSSIBLE = FAILED + 1  # its start gives the data no chance
BLOCKED = FAILED + 2  # the model has no finite value, or slope, where the fit wants to go
# Or it goes on: from its start, from a trial point, or from the point that it has accepted.
STARTING, RUNNING, SETTLED = -1, -2, -3

PROGRESS = np.dtype(
    [
        ("status", np.int64),
        ("steps", np.int64),
        ("setback", np.int64),  # what went wrong with the last step, if anything did
        ("idle", np.int64),  # steps in a row that have brought the targets no nearer
        ("nearest", np.float64),  # the least miss so far
        ("deviance", np.float64),
        ("rounding", np.float64),  # of the deviance
        ("damping", np.float64),  # the chi-square that a step of length one is charged
        ("share", np.float64),  # of the way to the targets that the next step is to go
        # The proposed step:
        ("change", np.float64),  # of the deviance, as predicted
        ("worth", np.float64),  # what it should gain, against which an error is weighed
        ("length", np.float64),  # squared, in each unknown's own size
        ("creeping", np.float64),  # its worth, if it was cut short in an unknown that barely shows
    ]
)
NO_SETBACK, TOO_LONG, NO_VALUE = range(3)


class Layout(NamedTuple):
    """The problem. Its first rows are counts, and the others have standard normal noise."""

    mean_variance: Floats  # of each count; see `counts.deviance`
    weights: Floats  # (n,) by which the model's values are whitened
    units: Floats  # (P,) the user's x for a unit of z
    typical: Floats  # (p,) a change of z that is large, however small z is
    lower: Floats  # (p,)
    upper: Floats
    rows: Floats  # (m, p)
    row_lower: Floats
    row_upper: Floats


class Fits(NamedTuple):
    progress: Any  # (N,) of PROGRESS
    data: Floats  # (N, 2, n) the measurements, and the known part of their means
    z: Floats  # (N, p) the last accepted point
    trial: Floats  # (N, p)
    factor: Floats  # (N, p, W) R and, beside it, the residuals that R can explain
    scores: Floats  # (N, n)
    targets: Floats  # (N, k)
    pin_rows: Floats  # (N, k, p)
    misses: Floats  # (N, k) each functional less its target
    expected_misses: Floats  # (N, k) at the trial point
    multipliers: Floats  # (N, k) half the fall of the deviance for a unit more of each target
    # Empty bins whose means have tried to become negative, which linear rows then prevent.
    floor_bins: Ints  # (N, f) or -1
    floor_rows: Floats  # (N, f, p + 1) the mean's slopes, and the mean


class Evaluations(NamedTuple):
    """The model at A trial points. An array whose first axis has length one serves for all."""

    values: Floats  # (A, n)
    slopes: Floats  # (A, n, p) in the user's x
    pin_values: Floats  # (A, k)
    pin_slopes: Floats  # (A, k, p) in z


class Workspace(NamedTuple):
    panel: Floats  # (rows, W) at least p of them, and a multiple of four
    columns: Floats  # (2, rows)
    sums: Floats  # (W,)
    factor: Floats  # (p, W)
    residuals: Floats  # (P,)
    sizes: Floats  # (P,) a change of each unknown that is large at this point
    scales: Floats  # (P,) from z to the solver's coordinates
    step: Floats  # (P,)
    pin: Floats  # (P,)
    means: Floats  # (n,)
