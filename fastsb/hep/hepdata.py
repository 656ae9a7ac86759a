"""A HEPData table, from its YAML or JSON, or from the CSV that the site gives."""

from itertools import pairwise
from typing import Any

import numpy as np

from ..errors import needs_extra
from ..files.labels import bare_name, cause_of
from ..files.roles import Table
from ..files.sources import Source
from ..files.text import TextTable
from ..kernels.jit import Floats


def _header(header: Any) -> str:
    return str(header["name"]) + (f" [{header['units']}]" if header.get("units") else "")


def _label(entry: Any) -> str:
    return f"[{entry['low']}; {entry['high']})" if "low" in entry else str(entry["value"])


def _from_yaml(independent: list[Any], dependent: Any) -> Table:
    entries, errors = dependent["values"], dict[str, list[str]]()
    for i, entry in enumerate(entries):
        labels = [str(error.get("label", "error")) for error in entry.get("errors") or []]
        for k, (label, error) in enumerate(zip(labels, entry.get("errors") or [], strict=True)):
            name = label + f" {k}" * (label in labels[:k])
            for side, size in (error.get("asymerror") or {"plus": error["symerror"]}).items():
                errors.setdefault(f"{name} {side}", [""] * len(entries))[i] = str(size)
    axes = [(_header(one["header"]), list(map(_label, one["values"]))) for one in independent]
    values = [str(entry["value"]) for entry in entries]
    return Table([_header(dependent["header"])], values, axes, list(errors.items()))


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
        return (len(tables) == 1 and not source.name and _joined(tables[0])) or [
            _from_yaml(table["independent_variables"], dependent)
            for table in tables
            for dependent in table.get("dependent_variables", [])
        ]
    except (yaml.YAMLError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"it is not a HEPData table: {type(error).__name__}: {error}") from None


def csv_variables(table: TextTable) -> list[Table]:
    """Each variable has a block: the axes, its values, and then its errors as `+` and `-`.

    Any other table has none, as has one that was rearranged.
    """
    if table.separator != "," or not any(line.lstrip('"').startswith("#:") for line in table.above):
        return []
    blocks, variables = [[table.headers]], []
    for row in table.rows():
        blocks += [[]] * (row[0] == table.headers[0])
        blocks[-1].append(row)
    for block in blocks:
        columns = [(name, cells) for name, *cells in zip(*block, strict=False) if name]
        errors = [column for column in columns if column[0].endswith((" +", " -"))]
        sides = [name.upper().rpartition(" ")[2] for name, _ in columns]
        paired = all(b == "HIGH" for a, b in pairwise([*sides, ""]) if a == "LOW")
        if not (columns and paired and columns[len(columns) - len(errors) :] == errors):
            return []
        *others, (header, values) = columns[: len(columns) - len(errors)]
        axes: list[tuple[str, list[str]]] = []
        for k, (name, cells) in enumerate(others):
            if name.upper().endswith(" LOW"):
                name, ends = name[:-4], zip(cells, others[k + 1][1], strict=True)
                axes = axes[: len(axes) - (others[k - 1][0] == name)]  # those were the centres
                cells = [low if low == high else f"[{low}; {high})" for low, high in ends]
            axes += [(name, cells)] * (not name.upper().endswith(" HIGH"))
        variables.append(Table([header], values, axes, errors))
    return variables


def choose(variables: list[Table], source: Source) -> Table:
    """The variable that the source names, with numbers for its values and its errors."""
    source.allow("as", "order", "error", "other")
    headers = [one.names[0] for one in variables]
    name = source.name.lower() or "0" * (len(variables) == 1)
    keys = [(str(i), x.lower(), bare_name(x).lower()) for i, x in enumerate(headers)]
    if len(found := [one for one, own in zip(variables, keys, strict=True) if name in own]) != 1:
        listed = "; ".join(f"{i}: {header}" for i, header in enumerate(headers)) or "none"
        raise ValueError(f"pick a variable by its number or name, as FILE:0. There are {listed}")
    names, cells, axes, errors, _ = found[0]
    if not cells or any(len(labels) != len(cells) for _, labels in axes):
        raise ValueError(f"{names[0]!r} is empty, or differs in length from its axes")
    if wanted := source.settings.get("error"):
        errors = [one for one in errors if cause_of(one[0]) == cause_of(wanted)]
        if not errors and wanted != "none":
            raise ValueError(f"{names[0]!r} has no error {wanted!r}")
    values, missing = _numbers(cells, np.nan), sum(not cell.strip("- ") for cell in cells)
    sizes = [(label, np.abs(_numbers(one, values / 100))) for label, one in errors]
    reading = f"HEPData's {names[0]!r} over {[header for header, _ in axes]}"
    reading += f"; errors: {sorted({cause_of(label) for label, _ in errors})}" * bool(errors)
    reading += f"; {missing} missing values are taken as empty bins" * bool(missing)
    return Table(names, values[:, None], axes, sizes, reading)


def _numbers(cells: list[str], percent: Any) -> Floats:
    """The format writes an empty bin, or the absent side of an error, as a dash or as nothing."""
    numbers = np.array([cell.rstrip("% ") if cell.strip("- ") else 0 for cell in cells], float)
    return numbers * np.where([cell.endswith("%") for cell in cells], percent, 1)
