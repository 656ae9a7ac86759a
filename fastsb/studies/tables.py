"""Studies as tables."""

from typing import Any

import numpy as np

from ..common.reporting import Table
from .results import Study

_HEADERS = [
    "method",
    "coverage",
    "95% limits",
    "below",
    "above",
    "mean length",
    "median length",
    "statuses",
]


def _rows(study: Study, i: int) -> list[list[str]]:
    def of(values: Any) -> Any:
        return np.atleast_1d(values)[i]

    rows = []
    for name, found in study.items():
        low, high = np.atleast_2d(found.coverage_ci)[i]
        counts = [
            f"{of(count)} {status}" for status, count in found.status_counts.items() if of(count)
        ]
        rows.append(
            [
                name,
                f"{of(found.coverage):.3f}" + " *" * bool(high < study.level),
                f"{np.floor(1000 * low) / 1000:.3f} to {np.ceil(1000 * high) / 1000:.3f}",
                str(of(found.misses_below)),
                str(of(found.misses_above)),
                f"{of(found.mean_length):.5g}",
                f"{of(found.median_length):.5g}",
                ", ".join(counts),
            ]
        )
    return rows


def parts(report: Any) -> list[str | Table]:
    """The paragraphs and tables of a study, or of a set of them."""
    studies: dict[str, Study] = {"": report} if isinstance(report, Study) else dict(report)
    first = next(iter(studies.values()))
    shown: list[Any] = [f"Coverage at level {first.level:.10g}, seed {first.seed}"]
    notes, flagged = [], False
    for name, study in studies.items():
        for i, (truth, bound) in enumerate(np.column_stack([study.truth, study.pratt_bound])):
            title = ", ".join(filter(None, [name, f"h[{i}]" * np.ndim(study.truth)]))
            caption = f"h'x = {truth:.7g}, {study.trials:,} trials"
            if not np.isnan(bound):
                caption += f"; least valid mean length {bound:.5g}"
            shown += [f"{title}: {caption}" if title else caption, Table(_rows(study, i), _HEADERS)]
        for method, found in study.items():
            flagged |= bool(np.any(found.coverage_ci[..., 1] < study.level))
            if found.errors:
                number, error = next(iter(found.errors.items()))
                notes.append(
                    f"{method} failed in {len(found.errors)} trials, which count as misses. "
                    f"Trial {number}: {error}"
                )
    return shown + ["* The upper limit is below the level."] * flagged + list(dict.fromkeys(notes))
