"""The end of an interval where the llr comes in steps, as it does for a few counts.

The observed llr is then itself one of the steps, so it equals the quantile over whole ranges of
mu, and the accepted values of mu need not be connected. The end is where the p-value last exceeds
the tail. A stretch too short for the sweep to meet is one where it does so only just.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, xlogy

from ..common import Floats, Streams
from ..common.monte_carlo import Quantile, reaches
from ..problem import Path, Slice
from .candidates import Candidate, Evaluator
from .sample import Sample
from .splitting import RARE, least_to_split

# Of the range of a smooth sample, the largest twentieth of the gaps hold about a quarter.
_LARGEST_GAPS, _LUMPY = 0.05, 0.45
_HEAVY = 0.05  # the share of the tail from which a single step matters
# The sweep starts this many gaps out. All distances are in the root of the llr.
_REACH = 1.5
_SLICES_PER_GAP = 8
_BISECTIONS = 4
_FEW_EVENTS, _FACTORS = 5.0, (0.0, 2.0, 4.0)  # a sum of means, and factors on them
_USUAL_COST = 10  # final samples, for a progress bar


def atom_spacing(sample: Sample, observed: float, tie: float) -> float:
    """The widest gap between draws of the llr around their quantile; zero if they are smooth.

    The data can lie on a step among smooth toys too, as no events on an uncertain background do.
    """
    llr, tail = sample.around_quantile()
    ordered = np.sort(llr)
    first, last = max(1 - 2 * tail, (1 - tail) / 2), 1 - tail / 4
    window = ordered[round(first * len(ordered)) : round(last * len(ordered))]
    gaps = np.sort(np.diff(np.sqrt(window[window > tie])))
    if gaps.sum() < 0.01:  # one step fills the window
        return 1.0
    largest = gaps[-math.ceil(_LARGEST_GAPS * len(gaps)) :]
    if largest.sum() > _LUMPY * gaps.sum():
        return min(float(gaps[-1]), 1.0)
    return 1.0 if observed > tie and sample.chance_of_tie(observed) > _HEAVY * sample.tail else 0.0


def spacing_in_slice(
    evaluator: Evaluator, here: Slice, sample: Sample, draws: int, streams: Streams
) -> float:
    """That of a sample, or else at the constrained fit.

    A search can prefer a truth with more counts, whose toys hide the step that the data lie on.
    """
    model = evaluator.model
    if gap := atom_spacing(sample, here.increase, model.tie):
        return gap
    ((_, truth),) = evaluator.place(here, [evaluator.constrained_fit])
    means = model.counted_means(truth).clip(min=0)
    modes = np.floor(means)
    likeliest = math.exp(np.sum(xlogy(modes, means) - means - gammaln(modes + 1)))
    if likeliest < _HEAVY * sample.tail:
        return 0.0
    at_fit = evaluator.sample(here, truth, _few(draws, sample.tail), streams, sample.tail)
    return atom_spacing(at_fit, here.increase, model.tie)


def heavy_steps(evaluator: Evaluator, here: Slice) -> list[Candidate]:
    """Truths at which the data's own step may weigh most.

    Their counts are likeliest at the first. With fewer or more events, other steps add weight.
    """
    region, means = evaluator.region, evaluator.model.counted_means(here.fit.x)
    candidates = [*map(Candidate, region.towards_the_counts(here.fit))]
    if means.sum() < _FEW_EVENTS:
        image = region.whitened(here.fit.x)
        is_count = np.arange(len(image)) < len(means)
        candidates += [Candidate.near(np.where(is_count, one, 1) * image) for one in _FACTORS]
    return candidates


def _few(draws: int, tail: float) -> int:
    least = least_to_split(tail) if tail < RARE else math.ceil(1 / min(tail, 1 - tail))
    return max(draws // 8, least)


@dataclass(frozen=True)
class Sweep:
    """Tests slices on one side, each at the truths of a few candidates, and on the same noise."""

    evaluator: Evaluator
    path: Path
    sign: float
    candidates: list[Candidate]
    margin: float  # added to each quantile
    draws: int
    streams: Streams

    def outermost(
        self, guess: float, gap: float, limit: float, truth: Floats
    ) -> tuple[Quantile, Floats]:
        """The llr at the end, which is near `guess` and at most `limit`, and the truth there."""
        self.evaluator.pool.extend(_USUAL_COST * self.draws)
        stride, top = gap / _SLICES_PER_GAP, math.sqrt(limit)
        rejected = min(math.sqrt(guess) + _REACH * gap, top)
        while (witness := self._accepts(rejected)) is not None:
            if rejected == top:
                # With the tie, or the end could stop a rounding error short of X's boundary.
                tie = self.evaluator.model.tie
                return Quantile(limit + tie, math.nan), witness
            rejected = min(rejected + _REACH * gap, top)
        while (accepted := rejected - stride) > 0 and (witness := self._accepts(accepted)) is None:
            rejected = accepted
        truth, accepted = truth if witness is None else witness, max(accepted, 0.0)
        for _ in range(_BISECTIONS):
            middle = (accepted + rejected) / 2
            if (witness := self._accepts(middle)) is None:
                rejected = middle
            else:
                accepted, truth = middle, witness
        return Quantile(rejected**2, math.nan), truth

    def _accepts(self, root: float) -> Floats | None:
        """A truth of that slice whose quantile reaches the observed llr, if any does."""
        evaluator, few = self.evaluator, _few(self.draws, self.evaluator.tail)
        here = self.path.end(self.sign, root**2)
        observed = here.increase - self.margin
        for _, truth in evaluator.place(here, [*heavy_steps(evaluator, here), *self.candidates]):
            verdict = evaluator.sample(here, truth, few, self.streams).verdict(observed)
            if verdict == 0:
                quantile = evaluator.sample(here, truth, self.draws, self.streams).quantile()
                verdict = reaches(quantile.value, observed)
            if verdict > 0:
                return truth
        return None
