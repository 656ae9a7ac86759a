"""Whether each row and each column of a matrix in a text table is a bin."""

import re
import string
from collections import Counter
from collections.abc import Sequence

import numpy as np

from ..arrays import Floats
from .labels import NO_BIN, family_of, kind_of, words_of
from .text import TextTable, leniently

# What pandas, R and spreadsheets call a column that has no name.
_AUTOMATIC = re.compile(r"((v|x|var|col|column)\W?)?\d*", re.I)


def is_sum(part: Floats, rest: Floats) -> bool:
    return bool(np.allclose(part, rest, rtol=1e-3, atol=0))


def is_even(steps: Floats) -> bool:
    return len(steps) > 1 and steps[0] != 0 and np.allclose(steps, steps[0], atol=0)


def check_family(table: TextTable, bins: list[int], labels: Sequence[str]) -> None:
    """The headers of the bins are alike, and so are the labels of the rows."""
    names = [table.headers[j] for j in bins]
    letters = "".join(sorted(names)).lower() in string.ascii_lowercase
    families = [family_of(name) if letters or "0" in family_of(name) else None for name in names]
    usual = Counter(families).most_common(1)[0][0]
    one_stem = len({(*words_of(name), "")[0] for name in names}) == 1

    def is_bin(k: int) -> bool:
        name = names[k]
        if families[k] is not None or usual is not None:
            return families[k] == usual
        if name in labels or set(names) <= set(labels):
            return True
        if NO_BIN.match(name.split("_")[-1]) or (kind_of(name) and len(name) > 1):
            return False
        # Any other word must head a column of a square that peaks in its own row.
        column = leniently(table.head[bins[k]])
        return one_stem or (len(column) == len(bins) and bool(np.sum(column >= column[k]) == 1))

    if odd := [bins[k] for k in range(len(bins)) if not is_bin(k)]:
        # Of two columns, the stranger is the one that is not plainly the contents.
        suspects = bins if len(bins) == 2 else odd
        raise table.unexplained(
            min(suspects, key=lambda j: kind_of(table.headers[j]) == "contents")
        )
    numbered = ["0" in family_of(label) for label in labels]
    if len(labels) / 2 < sum(numbered) < len(labels) and "lines" not in table.source.settings:
        label = labels[numbered.index(False)]
        raise ValueError(f"the row {label!r} is unlike the others: write FILE:lines=FIRST..LAST")
    strays = [family_of(name) for name in table.stray_names if re.search(r"[^\W\d]\d", name)]
    if len(set(strays)) < len(strays):
        raise ValueError("the header does not line up with the columns: write FILE:FIRST..LAST")


def check_margins(table: TextTable, bins: list[int], values: Floats, may_hide_labels: bool) -> None:
    """Refuse an outer row or column that sums the others, or that runs as labels would."""
    if min(values.shape) < 2:
        return
    suspect = may_hide_labels and not np.array_equal(values, values.T)
    if values.size > 4 and not table.source.name:
        unnamed = all(_AUTOMATIC.fullmatch(table.headers[j]) for j in bins)
        _check_margin("column", values.T, "FILE:FIRST..LAST", suspect and unnamed)
    if len(values) > 2 and "lines" not in table.source.settings:
        unnamed = not table.has_headers and values.shape[1] > 2
        _check_margin("row", values, "FILE:lines=FIRST..LAST", suspect and unnamed)


def _check_margin(what: str, lines: Floats, setting: str, may_be_labels: bool) -> None:
    hint = f"Say which {what}s hold the bins, as in {setting}"
    # In a toy matrix of a few small numbers, a sum is no evidence.
    if len(np.unique(lines[:99, :99])) > 6:
        for end, line in (("first", lines[0]), ("last", lines[-1])):
            if is_sum(2 * line, lines.sum(axis=0)):
                raise ValueError(f"the {end} {what} is the sum of the others. {hint}")
    steps = np.diff(lines[0])
    if may_be_labels and (np.all(steps > 0) or (is_even(steps) and lines[0, -1] > 0)):
        raise ValueError(f"the first {what} runs as labels or edges would. {hint}")
