"""What `closure` returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..common import Floats, Table
from ..common.storage import Result
from ..studies import Study
from ..studies.results import clopper_pearson
from .results import Unfolding


@dataclass(frozen=True, eq=False, repr=False)
class Closure(Result):
    """How an unfolding fares on data that come from its own simulation, as `closure` returns it.

    The shapes below are for k wide bins on one axis; with several, (k,) becomes (k, l, ...).

    Attributes
    ----------
    asimov : Unfolding
        The unfolding of the expected data, which have no noise.
    truth : ndarray, shape (k,)
        The true values of the wide bins, in the units of `asimov`.
    coverage : ndarray, shape (k,)
        The share of the toys, or simulated experiments, whose interval held each bin's truth. It is
        NaN without toys.
    coverage_ci : ndarray, shape (k, 2)
        The 95% limits of those shares.
    joint_coverage : float
        The share of the toys in which all the intervals held their truths.
    study : Study or None
        The study of the toys, with the bins in the order of `truth.ravel()`; None without toys.

    Examples
    --------
    >>> import fastsb
    >>> test = fastsb.hep.closure([[800, 100], [200, 400]], truth_axis=1, method="osb", trials=0)
    >>> test.truth
    array([1000.,  500.])
    >>> (test.asimov.low < test.truth) & (test.truth < test.asimov.high)
    array([ True,  True])
    """

    asimov: Unfolding
    truth: Floats
    coverage: Floats
    coverage_ci: Floats
    joint_coverage: float
    study: Study | None

    _separator = "\n\n"

    @classmethod
    def _of(cls, asimov: Unfolding, truth: Floats, study: Study | None) -> "Closure":
        """From the truth and the study of the bins in one row."""
        shape = asimov.low.shape
        truth = truth.reshape(shape)
        if study is None:
            coverage, limits = np.full(shape, np.nan), np.full((*shape, 2), np.nan)
            return cls(asimov, truth, coverage, limits, np.nan, None)
        covered = study[asimov.method].covered
        hits = covered.sum(axis=0).reshape(shape)
        limits, joint = clopper_pearson(hits, study.trials), float(covered.all(axis=1).mean())
        return cls(asimov, truth, hits / study.trials, limits, joint, study)

    def _records(self) -> list[dict[str, Any]]:
        rows = zip(self.asimov._records(), self.truth.flat, self.coverage.flat, strict=True)
        return [row | {"truth": truth, "coverage": share} for row, truth, share in rows]

    def _parts(self) -> list[str | Table]:
        columns = {"truth": np.char.mod("%.6g", self.truth)}
        toys: list[str | Table] = []
        if self.study is not None:
            short = self.coverage_ci[..., 1] < self.asimov.intervals.level
            shares = np.char.mod("%.3f", self.coverage)
            columns["coverage"] = np.char.add(shares, np.where(short, " *", ""))
            toys = [f"{self.study.trials:,} toys; all bins at once: {self.joint_coverage:.3f}"]
            if short.any():
                toys.append("* The upper 95% limit is below the level.")
            if errors := self.study[self.asimov.method].errors:
                first = min(errors.values())
                toys.append(f"{len(errors)} toys failed, and count as misses: {first}")
        asimov = self.asimov
        caption = f"Asimov data: {asimov.caption}"
        return [caption, asimov.table(**columns), *toys, *asimov._remarks()]
