"""A role for each column of a text table. One that has none is refused, and never becomes a bin."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .labels import NO_BIN, error_form, family_of, kind_of, rescaled, strange_words, words_of
from .matrices import check_family, check_margins, is_even, is_sum
from .sources import COLUMN_ROLES, ERROR_ROLES
from .text import TextTable, leniently

Roles = dict[str, list[int]]

_ENDS = [("low", "high"), ("lower", "upper"), ("lo", "hi"), ("min", "max"), ("from", "to")]


class Errors(NamedTuple):
    header: str
    form: str  # one of ERROR_ROLES
    sizes: Any


class Table(NamedTuple):
    """Columns by their roles. An axis is a header, and a label for each row."""

    names: list[str]
    values: Any  # with a column for each name
    axes: list[tuple[str, Iterable[str]]]
    errors: list[Errors]
    reading: str = ""
    titles: tuple[str, ...] = ()  # any other text that may say what the values are
    missing: int = 0  # values that are marked as absent, and stand as zeros


def read_table(table: TextTable, histogram: bool) -> Table:
    """Only a `histogram` has errors and positions. Other arrays are checked by their shapes."""
    roles, headers = _columns_by_role(table, histogram), table.headers
    bins = roles["values"]
    others = [j for role in ("low", "high", *ERROR_ROLES) for j in roles[role]]
    numbers = table.numbers(bins + others)
    values, extra = numbers[:, : len(bins)], numbers[:, len(bins) :]
    if np.isnan(extra).any():
        raise ValueError("an edge or an error is nan: replace it, or drop that bin")
    column = dict(zip(others, extra.T, strict=True))
    errors = [Errors(headers[j], role, column[j]) for role in ERROR_ROLES for j in roles[role]]

    # Labels are made on demand, since a long sample needs none.
    axes: list[tuple[str, Iterable[str]]] = []
    for low, high in zip(roles["low"], roles["high"], strict=True):
        name = re.sub(r"(?i)[\W_]*(low(er)?|min|from)", "", headers[low])
        axes.append((name, map("[{}; {})".format, column[low], column[high])))
    if "label" in table.source.settings:
        axes += [(headers[j], table.cells(j)) for j in table.find(table.source.settings["label"])]
    elif not axes and roles["label"]:  # an index gives way to labels that say more
        j = max(roles["label"], key=lambda j: bool(headers[j]))
        axes.append((headers[j], table.cells(j)))

    if histogram and len(bins) > 1 and not table.source.name:
        check_family(table, bins, table.head[roles["label"][0]] if roles["label"] else ())
    check_margins(table, bins, values, may_hide_labels=histogram and not axes)
    names, titles = [headers[j] for j in bins], table.titles
    if errors and (title := rescaled([], titles)):
        if not table.source.names_errors and errors[0].form == "error":
            raise ValueError(
                f"{title!r} may speak of the errors: add absolute=, relative= or percent=NAME"
            )
        titles = tuple(one for one in titles if one != title)
    return Table(names, values, axes, errors, _reading(table, roles), titles)


def _columns_by_role(table: TextTable, histogram: bool) -> Roles:
    """What the source states, and then what the headers and the numbers show."""
    roles = {"values": table.find(table.source.name)}
    roles |= {role: table.find(table.source.settings.get(role, "")) for role in COLUMN_ROLES}
    roles |= {"total": [], "remarks": []}

    def unassigned() -> list[int]:
        used = [j for j, cells in enumerate(table.head) if table.headers[j] or any(cells)]
        return sorted(set(used).difference(*roles.values()))

    for low, high in _edges(table, [j for j in unassigned() if j in table.numeric], histogram):
        roles["low"].append(low)
        roles["high"].append(high)
    families = Counter(map(family_of, table.headers))
    for j in unassigned():
        role = _evident_role(table, j, families[family_of(table.headers[j])] > 1, histogram)
        if role == "values":
            role = _beside_values(table, j, roles["values"], histogram)
        elif role == "error" and table.source.names_errors:
            role = "skip"
        roles[role].append(j)
    if not roles["values"]:
        raise ValueError(
            f"no column of {table.headers} holds the contents: pick one with FILE:NAME"
        )
    if len(roles["low"]) != len(roles["high"]):
        raise ValueError("the edges need a column for low= and one for high=")
    return _with_errors_settled(table, roles)


def _edges(table: TextTable, free: list[int], histogram: bool) -> list[tuple[int, int]]:
    """Columns whose names differ as low and high do; or the first two, if their numbers chain."""

    def chain(low: int, high: int) -> bool:
        starts, ends = leniently(table.head[low]), leniently(table.head[high])
        return bool(np.all(starts < ends)) and sorted(starts)[1:] == sorted(ends)[:-1]

    named = {table.headers[j].lower(): j for j in free if kind_of(table.headers[j]) != "error"}
    renamed = ((j, name.replace(*ends)) for name, j in named.items() for ends in _ENDS)
    pairs = sorted({(j, named[name]) for j, name in renamed if named.get(name, j) != j})
    if not histogram:
        return [pair for pair in pairs if len(free) > 2 and chain(*pair)][:1]
    room = len(free) > (1 if table.source.name else 2) and len(table.head[0]) > 2
    return pairs or ([(free[0], free[1])] if room and chain(*free[:2]) else [])


def _evident_role(table: TextTable, j: int, in_family: bool, histogram: bool) -> str:
    """What a column shows by itself. `in_family` says whether other headers are of its family."""
    header, cells = table.headers[j], table.head[j]
    kind, distinct = kind_of(header), all(cells) and len(set(cells)) == len(cells)
    one_of_many = in_family and bool(header) and (not kind or "0" in family_of(header))
    # A column that should hold numbers, and does not, must be refused when it is parsed.
    owes_numbers = histogram and kind in ("error", "contents") and (j or len(table.numeric) < 2)
    if j not in table.numeric and not owes_numbers:
        if distinct and kind != "remarks":
            return "label"
        return "values" if one_of_many else "remarks"
    names_a_row = j > 0 and bool(header) and 0 not in table.numeric and header in table.head[0]
    if one_of_many or names_a_row or not table.has_headers:
        return "values"
    if histogram and kind == "error":
        return "error"
    may_label = distinct and len(table.numeric) > 1
    return "label" if may_label and _labels_rows(table, j, histogram) else "values"


def _labels_rows(table: TextTable, j: int, histogram: bool) -> bool:
    """Whether a column of distinct numbers is an index, or gives the position of each bin."""
    header, steps = table.headers[j], np.diff(leniently(table.head[j]))
    kind = kind_of(header)
    if (j == 0 and not header) or (kind == "index" and header != "0" and not np.any(steps % 1)):
        return True
    if not (histogram or table.source.name):
        return False
    if kind == "position":  # but a last x or e may be the contents or their errors
        return len(header) > 1 or j < max(table.numeric)
    contents = any(kind_of(one) == "contents" or "0" in family_of(one) for one in table.headers)
    return j == 0 and not kind and contents and is_even(steps)


def _beside_values(table: TextTable, j: int, values: list[int], histogram: bool) -> str:
    """The role of a column of plain numbers, given the columns of values so far."""
    if not table.source.name:
        if len(values) > 1 and NO_BIN.match(table.headers[j]):
            terms = np.sum([leniently(table.head[i]) for i in values], axis=0)
            return "total" if is_sum(leniently(table.head[j]), terms) else "values"
        return "values"
    if not histogram or len(values) > 1 or "rest" in table.source.settings.get("skip", ""):
        return "skip"
    if kind_of(table.headers[j]) == "contents":
        return "other"
    raise table.unexplained(j)  # it may hold the errors


def _with_errors_settled(table: TextTable, roles: Roles) -> Roles:
    """Each column of errors in the form that its header gives, if it is one of the values'."""
    headers, (first, *more) = table.headers, roles["values"]
    rivals = more + roles["other"] + [j for j in roles["skip"] if kind_of(headers[j]) != "error"]
    found, roles["error"] = roles["error"], []
    for j in found:
        header, form = headers[j], error_form(headers[j])
        owners = [i for i in [first, *rivals] if set(words_of(headers[i])) & set(words_of(header))]
        if not table.source.names_errors:
            if len(owners) == 1 and owners != [first] and not more:
                roles["skip"].append(j)
                continue
            # A first column `var` that rises may be the variable.
            rises = j == 0 and form == "variance" and np.all(np.diff(leniently(table.head[j])) > 0)
            nearer = any(min(first, j) < i < j or j - 1 == i for i in rivals)
            if more or rises or (owners != [first] and (nearer or roles["other"])):
                raise ValueError(
                    f"it is unclear whether {header!r} holds the errors of {headers[first]!r}: "
                    "write FILE:NAME,error=NAME or FILE:NAME,error=none"
                )
        elif form != "error" and strange_words(header, headers[first]) - {"total", "tot"}:
            raise ValueError(
                f"the form of {header!r} is unclear: in place of error=, write absolute=, "
                "variance=, relative= or percent="
            )
        roles[form].append(j)
    if more and any(roles[role] for role in ERROR_ROLES):
        raise ValueError("errors belong to one column of contents: pick it with FILE:NAME")
    return roles


def _reading(table: TextTable, roles: Roles) -> str:
    parts = [f"numbers on lines {table.first} to {table.line}"]
    for role, columns in roles.items():
        names = [repr(table.headers[j]) if table.headers[j] else f"column {j + 1}" for j in columns]
        if names:
            listed = names if len(names) < 6 else [names[0], "...", names[-1]]
            parts.append(f"{role}: {', '.join(listed)}")
    return "; ".join(parts)
