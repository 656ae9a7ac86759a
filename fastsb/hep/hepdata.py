"""A HEPData table, from its YAML or JSON, or from the CSV that the site gives."""

from itertools import pairwise
from typing import Any

import numpy as np

from ..common import Floats
from ..common.errors import needs_extra
from ..common.files.labels import bare_name, cause_of, rescaled
from ..common.files.roles import Errors, Table
from ..common.files.sources import Source
from ..common.files.text import TextTable


def _header(header: Any) -> str:
    name = str((header or {})["name"])
    return name + (f" [{header['units']}]" if header.get("units") else "")


def _label(entry: Any) -> str:
    return f"[{entry['low']}; {entry['high']})" if "low" in entry else str(entry["value"])


def _variable(header: str, cells: Any, axes: Any, errors: Any, qualifiers: Any = ()) -> Table:
    """A dependent variable, with its values and errors still as text."""
    absolute = [Errors(label, "absolute", sizes) for label, sizes in errors]
    # A qualifier may name the quantity, but its per cent or powers of ten are no scale.
    titles = tuple(one for one in qualifiers if not rescaled([], [one]))
    return Table([header], cells, axes, absolute, titles=titles)


def _from_yaml(independent: list[Any], dependent: Any) -> Table:
    entries, errors = dependent["values"], dict[str, list[str]]()
    for i, entry in enumerate(entries):
        labels = [str(error.get("label", "error")) for error in entry.get("errors") or []]
        for k, (label, error) in enumerate(zip(labels, entry.get("errors") or [], strict=True)):
            name = f"{label} {k}" if label in labels[:k] else label
            for side, size in (error.get("asymerror") or {"plus": error["symerror"]}).items():
                errors.setdefault(f"{name} {side}", [""] * len(entries))[i] = str(size)
    axes = [(_header(one["header"]), list(map(_label, one["values"]))) for one in independent]
    values = [str(entry["value"]) for entry in entries]
    qualifiers = [f"{_header(one)} {one['value']}" for one in dependent.get("qualifiers") or []]
    return _variable(_header(dependent["header"]), values, axes, errors.items(), qualifiers)


def _joined(table: Any) -> list[Table]:
    """Variables of one name that differ in one qualifier, which is then a further axis."""
    variables = table.get("dependent_variables", [])
    given = [{_header(q): str(q["value"]) for q in x.get("qualifiers") or []} for x in variables]
    varying = {key for one in given for key in one if len({x.get(key) for x in given}) > 1}
    if len(varying) != 1 or len({_header(x["header"]) for x in variables}) > 1:
        return []
    key, entries = varying.pop(), [entry for x in variables for entry in x["values"]]
    axes = [x | {"values": x["values"] * len(given)} for x in table["independent_variables"]]
    slices = [{"value": one.get(key)} for one in given for _ in variables[0]["values"]]
    axes.append({"header": {"name": key}, "values": slices})
    return [_from_yaml(axes, variables[0] | {"values": entries})]


def yaml_variables(source: Source) -> list[Table]:
    with needs_extra("hep"):
        import yaml

    try:
        with source.open_text() as stream:
            tables = [one for one in yaml.load_all(stream, yaml.CSafeLoader) if one is not None]
        if len(tables) == 1 and not source.name and (joined := _joined(tables[0])):
            return joined
        return [
            _from_yaml(table["independent_variables"], dependent)
            for table in tables
            for dependent in table.get("dependent_variables", [])
        ]
    except KeyError as error:
        raise ValueError(f"it is not a HEPData table: the key {error} is missing") from None
    except (yaml.YAMLError, TypeError, AttributeError) as error:
        raise ValueError(f"it is not a HEPData table: {type(error).__name__}: {error}") from None


def csv_variables(table: TextTable) -> list[Table]:
    """Each variable has a block: the axes, its values, and then its errors as `+` and `-`.

    Any other table has none, as has one that was rearranged.
    """
    if table.separator != "," or not any(line.lstrip('"').startswith("#:") for line in table.above):
        return []
    blocks = [[table.headers]]
    for row in table.rows():
        if row[0] == table.headers[0]:
            blocks.append([])
        blocks[-1].append(row)
    variables = []
    for block in blocks:
        columns = [(name, cells) for name, *cells in zip(*block, strict=False) if name]
        errors = [column for column in columns if column[0].endswith((" +", " -"))]
        sides = [name.upper().rpartition(" ")[2] for name, _ in columns]
        paired = all(b == "HIGH" for a, b in pairwise([*sides, ""]) if a == "LOW")
        if not (columns and paired and columns[len(columns) - len(errors) :] == errors):
            return []
        *others, (header, values) = columns[: len(columns) - len(errors)]
        variables.append(_variable(header, values, _csv_axes(others), errors))
    return variables


def _csv_axes(columns: list[tuple[str, list[str]]]) -> list[tuple[str, list[str]]]:
    """An axis is one column, or NAME LOW and NAME HIGH, which may follow their centres."""
    axes: list[tuple[str, list[str]]] = []
    for k, (name, cells) in enumerate(columns):
        if name.upper().endswith(" LOW"):
            name, ends = name[: -len(" LOW")], zip(cells, columns[k + 1][1], strict=True)
            if k and columns[k - 1][0] == name:
                axes.pop()
            axes.append((name, [low if low == high else f"[{low}; {high})" for low, high in ends]))
        elif not name.upper().endswith(" HIGH"):
            axes.append((name, cells))
    return axes


def chosen_variable(variables: list[Table], source: Source) -> Table:
    """The variable that the source names, with numbers for its values and its errors."""
    source.allow("as", "order", "error", "other", "missing")
    if not variables:
        raise ValueError("it is not a HEPData table: it holds no dependent variable")
    headers = [one.names[0] for one in variables]
    name = source.name.lower() or ("0" if len(variables) == 1 else "")
    keys = [(str(i), x.lower(), bare_name(x).lower()) for i, x in enumerate(headers)]
    if len(found := [one for one, own in zip(variables, keys, strict=True) if name in own]) != 1:
        listed = "; ".join(f"{i}: {header}" for i, header in enumerate(headers))
        raise ValueError(f"pick a variable by its number or name, as FILE:0. There are {listed}")
    (table,) = found
    header, cells, errors = table.names[0], table.values, table.errors
    if not cells or any(len(list(labels)) != len(cells) for _, labels in table.axes):
        raise ValueError(f"{header!r} is empty, or differs in length from its axes")
    if wanted := source.settings.get("error"):
        errors = [one for one in errors if cause_of(one.header) == cause_of(wanted)]
        if not errors and wanted != "none":
            raise ValueError(f"{header!r} has no error {wanted!r}")
    values = _numbers(cells, np.nan)
    reading = f"HEPData's {header!r} over {[name for name, _ in table.axes]}"
    if errors:
        reading += f"; errors: {sorted({cause_of(one.header) for one in errors})}"
    return table._replace(
        values=values[:, None],
        errors=[one._replace(sizes=np.abs(_numbers(one.sizes, values / 100))) for one in errors],
        reading=reading,
        missing=sum(not cell.strip("- ") for cell in cells),
    )


def _numbers(cells: list[str], percent: Any) -> Floats:
    """The format writes an empty bin, or the absent side of an error, as a dash or as nothing."""
    numbers = np.array([cell.rstrip("% ") if cell.strip("- ") else 0 for cell in cells], float)
    return numbers * np.where([cell.endswith("%") for cell in cells], percent, 1)
