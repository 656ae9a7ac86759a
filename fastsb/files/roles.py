"""A role for each column of a text table. One that has none is refused, and never becomes a bin."""

import re
import string
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from ..kernels.jit import Floats
from .labels import NO_BIN, family_of, kind_of, ranges_of, words_of
from .sources import COLUMN_ROLES, ERROR_ROLES
from .text import TextTable, leniently

_ENDS = [("low", "high"), ("lower", "upper"), ("lo", "hi"), ("min", "max"), ("from", "to")]


class Table(NamedTuple):
    """Columns by their roles. Axes and errors are pairs of a header and an entry for each row."""

    names: list[str]
    values: Any  # with a column for each name
    axes: list[tuple[str, Any]]
    errors: list[tuple[str, Any]]
    reading: str = ""


def _edge_pairs(table: TextTable, free: list[int], histogram: bool) -> list[tuple[int, int]]:
    """Columns whose names differ as low and high do; or the first two, if their numbers chain."""
    named = {table.headers[j].lower(): j for j in free if kind_of(table.headers[j]) != "error"}
    renamed = ((j, name.replace(*ends)) for name, j in named.items() for ends in _ENDS)
    pairs = sorted({(j, named[name]) for j, name in renamed if named.get(name, j) != j})
    if histogram and pairs:
        return pairs
    for pair in pairs or [(free[0], free[1])] if len(free) > 2 else []:
        starts, ends = (leniently(table.head[j]) for j in pair)
        chained = np.all(starts < ends) and sorted(starts)[1:] == sorted(ends)[:-1]
        if chained and (pairs or (histogram and len(starts) > 2)):
            return [pair]
    return []


def _role(table: TextTable, j: int, like: bool, histogram: bool) -> str:
    """What a column shows by itself. `like` says whether other headers are of its family."""
    header, cells = table.headers[j], table.head[j]
    kind, distinct = kind_of(header), all(cells) and len(set(cells)) == len(cells)
    like = like and bool(header) and (not kind or "0" in family_of(header))
    needs_numbers = histogram and kind in ("error", "contents") and (j or len(table.numeric) < 2)
    if j not in table.numeric and not needs_numbers:
        return "label" if distinct and kind != "remarks" else "values" if like else "remarks"
    if like or not any(table.headers):
        return "values"
    if histogram and kind == "error":
        return "error"
    steps = np.diff(leniently(cells))
    index = (j == 0 and not header) or (kind == "index" and header != "0" and not np.any(steps % 1))
    contents = (kind_of(other) == "contents" or "0" in family_of(other) for other in table.headers)
    named = kind == "position" and (len(header) > 1 or j < table.numeric[-1])
    position = named or (j == 0 and not kind and _even(steps) and any(contents))
    labels = (
        (index or (position and (histogram or table.source.name)))
        and distinct
        and len(table.numeric) > 1
    )
    return "label" if labels else "values"


def _even(steps: Floats) -> bool:
    return len(steps) > 1 and steps[0] != 0 and np.allclose(steps, steps[0], atol=0)


def _columns_by_role(table: TextTable, histogram: bool) -> dict[str, list[int]]:
    """What the source states, and then what the headers and the numbers show."""
    headers, picked, said = table.headers, table.source.name, table.source.settings
    roles = {role: table.find(said.get(role, "")) for role in COLUMN_ROLES}
    roles = {"values": table.find(picked), **roles, "total": [], "remarks": []}
    free = sorted(set(range(len(headers))).difference(*roles.values()))
    for low, high in _edge_pairs(table, sorted(set(free) & set(table.numeric)), histogram):
        roles["low"].append(low)
        roles["high"].append(high)
    families = Counter(map(family_of, headers))
    for j in sorted(set(free).difference(*roles.values())):
        role = _role(table, j, families[family_of(headers[j])] > 1, histogram)
        if role == "values" and picked:
            role = "other" if histogram and kind_of(headers[j]) == "contents" else "skip"
            if role == "skip" and histogram and "rest" not in said.get("skip", ""):
                raise _unexplained(table, j)
        elif role == "values" and NO_BIN.match(headers[j]) and len(roles["values"]) > 1:
            terms = np.sum([leniently(table.head[i]) for i in roles["values"]], axis=0)
            role = "total" if _is_sum(leniently(table.head[j]), terms) else role
        elif role == "error" and said.keys() & set(ERROR_ROLES):
            role = "skip"
        roles[role] += [j] * bool(headers[j] or any(table.head[j]))
    if not roles["values"]:
        raise ValueError(f"no column of {headers} holds the contents: pick one with FILE:NAME")
    if len(roles["low"]) != len(roles["high"]):
        raise ValueError("the edges need a column for low= and one for high=")
    return roles


def _unexplained(table: TextTable, j: int) -> ValueError:
    return ValueError(
        f"it is unclear what column {j + 1}, {table.headers[j]!r}, holds. Name the contents, as in "
        f"FILE:NAME or FILE:2..5, and if it is not one add ,skip={j + 1} or ,label={j + 1} or "
        f",error={j + 1}"
    )


def _is_sum(part: Floats, rest: Floats) -> bool:
    return bool(np.allclose(part, rest, rtol=1e-3, atol=0))


def _check_family(table: TextTable, bins: list[int], labels: list[str]) -> None:
    """The headers of a matrix are alike; or they are words that label its rows, or could."""
    names = [table.headers[j] for j in bins]
    letters = "".join(sorted(names)).lower() in string.ascii_lowercase
    families = [family_of(x) if "0" in family_of(x) or letters else "?" for x in names]
    usual, stems = Counter(families).most_common(1)[0][0], {(*words_of(x), "")[0] for x in names}
    for j, name, family in sorted(
        zip(bins, names, families, strict=True), key=lambda x: kind_of(x[1])
    ):
        free_word = len(bins) == len(table.head[0]) and not (kind_of(name) or NO_BIN.match(name))
        alike = len(stems) == 1 and not (kind_of(name) or NO_BIN.match(name.split("_")[-1]))
        if family != usual or not (family != "?" or alike or name in labels or free_word):
            raise _unexplained(table, j)
    counted = ["0" in family_of(label) for label in labels]
    if len(labels) < 2 * sum(counted) and not all(counted) and "lines" not in table.source.settings:
        odd = labels[counted.index(False)]
        raise ValueError(f"the row {odd!r} is unlike the others: write FILE:lines=FIRST..LAST")
    strays = [family_of(name) for name in table.stray_names if re.search(r"[^\W\d]\d", name)]
    if len(set(strays)) < len(strays):
        raise ValueError("the header does not line up with the columns: write FILE:FIRST..LAST")


def _check_margin(what: str, lines: Floats, setting: str, may_be_labels: bool) -> None:
    """An outer row or column of a matrix that sums the others, or that runs as labels would."""
    hint = f"Say which {what}s hold the bins, as in FILE:{setting}FIRST..LAST"
    for end, line in (("first", lines[0]), ("last", lines[-1])):
        # In a toy matrix of a few small numbers, such a sum is no evidence.
        if _is_sum(2 * line, lines.sum(axis=0)) and len(np.unique(lines[:99, :99])) > 6:
            raise ValueError(f"the {end} {what} is the sum of the others. {hint}")
    steps = np.diff(lines[0])
    if may_be_labels and (np.all(steps > 0) or (_even(steps) and lines[0, -1] > 0)):
        raise ValueError(f"the first {what} runs as labels or edges would. {hint}")


def read_table(table: TextTable, histogram: bool) -> Table:
    """Only a `histogram` has errors and positions. Other arrays are checked by their shapes."""
    roles, headers, said = _columns_by_role(table, histogram), table.headers, table.source.settings
    bins, errors = roles["values"], [(role, j) for role in ERROR_ROLES for j in roles[role]]
    stated = said.keys() & set(ERROR_ROLES)
    if errors and (len(bins) > 1 or (roles["other"] and not stated)):
        raise ValueError(
            f"it is unclear which of {[headers[j] for j in bins + roles['other']]} the errors "
            f"{headers[errors[0][1]]!r} are for: write FILE:NAME,error=NAME or error=none"
        )
    relative = re.compile(r"%|per ?cent|\brelative", re.I).search
    if (
        errors
        and not stated
        and any(map(relative, table.above))
        and not relative(" ".join(headers))
    ):
        raise ValueError("a title speaks of relative errors: add error=, relative= or percent=NAME")
    others = [*roles["low"], *roles["high"], *(j for _, j in errors)]
    numbers = table.numbers(bins + others)
    values, column = numbers[:, : len(bins)], dict(zip(others, numbers.T[len(bins) :], strict=True))
    if np.isnan(numbers[:, len(bins) :]).any():
        raise ValueError("an edge or an error is nan: replace it, or drop that bin")
    # Labels are read on demand, since a long sample needs none.
    axes: list[tuple[str, Any]] = [
        (re.sub(r"(?i)[\W_]*(low(er)?|min|from)", "", headers[low]), ends)
        for low, high in zip(roles["low"], roles["high"], strict=True)
        for ends in [map("[{}; {})".format, column[low], column[high])]
    ]
    for j in roles["label"][: None if "label" in said else not axes]:
        axes.append((headers[j], table.cells(j)))
    if histogram and len(bins) > 1 and not table.source.name:
        _check_family(table, bins, list(table.head[roles["label"][0]]) if roles["label"] else [])
    if min(values.shape) > 1:
        suspect = histogram and not np.array_equal(values, values.T)
        ranges = ranges_of([headers[j] for j in bins]) or []
        if values.size > 4 and not table.source.name:
            _check_margin("column", values.T, "", suspect and ranges == sorted(ranges))
        if len(values) > 2 and "lines" not in said:
            _check_margin("row", values, "lines=", suspect and not any(headers))
    parts = [f"numbers on lines {table.first} to {table.line}"]
    for role, columns in roles.items():
        names = [repr(headers[j]) if headers[j] else f"column {j + 1}" for j in columns]
        listed = ", ".join(names if len(names) < 6 else [names[0], "...", names[-1]])
        parts += [f"{role}: {listed}"] * bool(names)
    sizes = [(f"{role} {headers[j]}", column[j]) for role, j in errors]
    return Table([headers[j] for j in bins], values, axes, sizes, "; ".join(parts))
