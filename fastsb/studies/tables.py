"""Studies as tables."""

import html
from typing import Any

import numpy as np

from ..tables import render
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


def _parts(report: Any) -> list[str | list[list[str]]]:
    """Paragraphs and table bodies, in order."""
    studies: dict[str, Study] = {"": report} if isinstance(report, Study) else dict(report)
    first = next(iter(studies.values()))
    parts: list[Any] = [f"Coverage at level {first.level:.10g}, seed {first.seed}"]
    notes, flagged = [], False
    for name, study in studies.items():
        for i, (truth, bound) in enumerate(np.column_stack([study.truth, study.pratt_bound])):
            title = ", ".join(filter(None, [name, f"h[{i}]" * np.ndim(study.truth)]))
            caption = f"h'x = {truth:.7g}, {study.trials:,} trials"
            if not np.isnan(bound):
                caption += f"; least valid mean length {bound:.5g}"
            parts += [f"{title}: {caption}" if title else caption, _rows(study, i)]
        for method, found in study.items():
            flagged |= bool(np.any(found.coverage_ci[..., 1] < study.level))
            if found.errors:
                number, error = next(iter(found.errors.items()))
                notes.append(
                    f"{method} failed in {len(found.errors)} trials, which count as misses. "
                    f"Trial {number}: {error}"
                )
    return parts + ["* The upper limit is below the level."] * flagged + list(dict.fromkeys(notes))


def as_text(report: Any) -> str:
    return "\n\n".join(
        part if isinstance(part, str) else render(part, _HEADERS) for part in _parts(report)
    )


def as_html(report: Any) -> str:
    return "\n".join(
        f"<p>{html.escape(part)}</p>" if isinstance(part, str) else render(part, _HEADERS, "html")
        for part in _parts(report)
    )
