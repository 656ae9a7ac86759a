"""Histograms from the files that users name: ROOT, HEPData's YAML, text tables and NumPy's."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import gammainccinv

from ..errors import needs_extra
from ..hep.histograms import Binned, Histogram, as_binned
from ..kernels.jit import Floats
from ..validation import check_size
from .files import Reader, check_text_size, named_faults, roles_in, split_source
from .tabular import TextTable, read_table

# What a column of a text table holds, by its header.
_HEADERS = {
    "low": r"(x|bin|edge)?(low|lower|lo|min|from|left)(edge)?",
    "high": r"(x|bin|edge)?(high|upper|hi|up|max|to|right)(edge)?",
    "error": r".*(errors?|err|sigma|uncertainty|unc)(up|down|plus|minus|low|high)?|d[yn]|stat",
    "variance": r".*variances?|var|sumw2",
    "position": r"(bin|x)?(cent(er|re)s?|mid)|reco|measured|true|truth|gen|energy|x",
    "content": r"counts?|events?|entries|data|n|y|values?|contents?",
}


def read_histogram(reader: Reader, source: str, role: str, *, matrix: bool = False) -> Binned:
    """FILE or FILE:NAME as a histogram. A text table is a `matrix`, or else one spectrum."""
    path, name = split_source(source)
    suffix = path.suffix.lower()
    if suffix in (".npz", ".npy") or not (suffix in (".root", ".yaml", ".yml") or path.is_file()):
        return as_binned(role, _from_numpy(reader, source, role))
    with named_faults(source):
        if suffix == ".root":
            return _from_root(path, name, role)
        check_text_size(path)
        if suffix in (".yaml", ".yml"):
            return _from_hepdata(path, name, role)
        if matrix:
            return as_binned(role, _matrix_from_table(read_table(path, name, reader.decimal)))
        return as_binned(role, _spectrum_from_table(path, name, reader.decimal, role))


def _from_numpy(reader: Reader, source: str, role: str) -> Histogram:
    """An array, and those of an .npz file that are named after it."""
    values, (path, name) = reader.array(source, role, range(1, 7)), split_source(source)
    if path.suffix.lower() != ".npz":
        return Histogram(values)
    stem, axes = name or role, range(values.ndim)
    edges = [f"{stem}_edges_{i}" for i in axes] if values.ndim > 1 else [f"{stem}_edges"]
    found = roles_in(path, [*edges, f"{stem}_variances"])
    *all_edges, variances = (
        reader.array(found[key], key, range(1, 7)) if key in found else None
        for key in [*edges, f"{stem}_variances"]
    )
    return Histogram(values, all_edges, variances)


def _from_root(path: Path, name: str | None, role: str) -> Binned:
    with needs_extra("hep"):
        import uproot

    # An open file, so that uproot never takes the name for an address.
    with path.open("rb") as stream:
        try:
            with uproot.open(stream) as file:
                names = file.keys(cycle=False)
                found = file[name] if name and name.partition(";")[0] in names else None
        except Exception as error:  # uproot reports damage in many ways
            cause = str(error).strip().splitlines()[0] if str(error) else type(error).__name__
            raise ValueError(f"uproot cannot read it: {cause}") from None
    if found is None:
        listed = ", ".join(names[:30]) + ", ..." * (len(names) > 30)
        missing = f"there is no histogram {name!r}" if name else "name a histogram, as FILE:NAME"
        raise ValueError(f"{missing}. The file holds {listed or 'nothing'}")
    if isinstance(found, uproot.ReadOnlyDirectory):
        raise ValueError(f"{name} is a directory, not a histogram")
    return as_binned(role, found)


def _variances(values: Floats, errors: Floats) -> Floats:
    """Squared errors; or the values, if those are counts with bars from the root to Garwood's."""
    if errors.min(initial=0.0) < 0:
        raise ValueError(f"an error or a variance is negative: {errors.min():g}")
    if np.any((values < 0) | (values % 1 != 0)):
        return errors**2
    least, most = np.sqrt(values), gammainccinv(values + 1, 0.1587) - values
    rounding = 0.06 + 0.01 * least
    return values if np.all((errors > least - rounding) & (errors < most + rounding)) else errors**2


def _joined_edges(low: Floats, high: Floats) -> Floats:
    if np.any(gaps := ~np.isclose(low[1:], high[:-1], rtol=1e-9, atol=0)):
        i = int(np.argmax(gaps))
        raise ValueError(f"a bin ends at {high[i]:g}, but the next starts at {low[i + 1]:g}")
    return np.append(low, high[-1])


def _kind_of(header: str) -> str:
    word = re.sub(r"\(.*\)|\[.*\]|[\W_]", "", header.lower())
    return next((kind for kind, form in _HEADERS.items() if re.fullmatch(form, word)), "")


def _columns_by_kind(table: TextTable) -> tuple[dict[str, list[Floats]], Floats | None]:
    """The table's columns, and the edges of its rows if it gives them."""
    if table.doubt:
        raise ValueError(table.doubt)
    columns: dict[str, list[Floats]] = {}
    for header, column in zip(table.headers, table.values.T, strict=True):
        columns.setdefault(_kind_of(header), []).append(column)
    low, high = columns.pop("low", []), columns.pop("high", [])
    if not len(low) == len(high) <= 1:
        raise ValueError("the edges need one column named low and one named high")
    return columns, _joined_edges(low[0], high[0]) if low else None


def _matrix_from_table(table: TextTable) -> Histogram:
    edges, kinds = _columns_by_kind(table)[1], list(map(_kind_of, table.headers))
    if kinds.count("position") == 1:
        header = table.headers[kinds.index("position")]
        raise ValueError(f"the column {header!r} seems to label the rows: delete it")
    return Histogram(
        table.values[:, [kind not in ("low", "high") for kind in kinds]], [edges, None]
    )


def _spectrum_from_table(path: Path, name: str | None, decimal: str | None, role: str) -> Histogram:
    table = read_table(path, None, decimal)
    columns, edges = _columns_by_kind(table)
    contents = columns.get("content", []) + columns.get("", [])
    blank = [header for header in table.passed_over if _kind_of(header) == "content"]
    if name is not None:
        values = read_table(path, name, decimal).values[:, 0]
    elif blank:
        raise ValueError(f"the column {blank[0]!r} holds no numbers")
    elif len(table.headers) == 1 or (len(table.values) == 1 and not any(table.headers)):
        values = table.values.ravel()
    elif len(contents) == 1 and len(columns.get("position", [])) <= ("content" in columns):
        values = contents[0]
    else:
        listed = f" ({', '.join(table.headers)})" * any(table.headers)
        count = len(table.headers)
        raise ValueError(f"{count} columns{listed} may be {role}: pick one with FILE:NAME")
    spreads = columns.get("error", []) + [
        np.sign(v) * np.abs(v) ** 0.5 for v in columns.get("variance", [])
    ]
    if spreads and (len(spreads) > 1 or len(contents) > 1):
        raise ValueError("it is unclear which errors belong to which column: keep one of each")
    return Histogram(values, edges, _variances(values, spreads[0]) if spreads else None)


def _from_hepdata(path: Path, name: str | None, role: str) -> Binned:
    with needs_extra("hep"):
        import yaml

    try:
        table = yaml.load(path.read_bytes(), yaml.CSafeLoader)
        if table is None:
            raise ValueError("the file is empty")
        entries = _choose(table["dependent_variables"], name)["values"]
        values = np.array([float(entry["value"]) for entry in entries])
        named = {str(e.get("label")) for entry in entries for e in entry.get("errors") or []}
        axes = [_hepdata_axis(variable) for variable in table["independent_variables"]]
        errors = [
            [_size(e, v) for e in entry.get("errors") or []]
            for entry, v in zip(entries, values, strict=True)
        ]
    except yaml.YAMLError as error:
        raise ValueError(f"it is not one YAML table: {error}") from None
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"it is not a HEPData table: {type(error).__name__}: {error}") from None
    indices, edges, labels, categories = zip(
        *(axes or [(np.arange(len(values)), None, "", ())]), strict=True
    )
    check_size("the table", shape := tuple(int(index.max(initial=-1)) + 1 for index in indices))
    if any(len(index) != len(values) for index in indices) or not (
        len(set(zip(*indices, strict=True))) == len(values) == np.prod(shape)
    ):
        raise ValueError(f"its {len(values)} values do not fill a grid of {shape} bins once each")

    def gridded(column: Floats) -> Floats:
        grid = np.empty(shape)
        grid[indices] = column
        return grid

    variances, parts = None, max(map(len, errors), default=0)
    if parts == 1:
        variances = gridded(_variances(values, np.array([sum(one) for one in errors], float)))
    binned = as_binned(role, Histogram(gridded(values), edges, variances, labels))
    if parts > 1 or any("sys" in label.lower() for label in named):
        # The table does not say how systematic errors correlate.
        binned = replace(binned, variances=None, lost_variances=True)
    pairs = zip(binned.axes, categories, strict=True)
    return replace(binned, axes=tuple(axis._replace(categories=own) for axis, own in pairs))


def _choose(variables: list[Any], name: str | None) -> Any:
    names = [str(variable["header"]["name"]) for variable in variables]
    wanted = "0" if name is None and len(names) == 1 else str(name).lower()
    found = [i for i, known in enumerate(names) if wanted in (str(i), known.lower())]
    if len(found) != 1:
        listed = "; ".join(f"{i}: {known}" for i, known in enumerate(names))
        raise ValueError(f"pick a variable by its number or name, as FILE:0. There are {listed}")
    return variables[found[0]]


def _hepdata_axis(variable: Any) -> tuple[Any, Floats | None, str, tuple[str, ...]]:
    """Each value's bin, the edges if they are given, the label, and any categories."""
    header, entries = variable["header"], variable["values"]
    label = str(header["name"]) + (f" [{header['units']}]" if header.get("units") else "")
    if all("low" in entry for entry in entries):
        ranges = [[float(entry["low"]), float(entry["high"])] for entry in entries]
        distinct, index = np.unique(ranges, axis=0, return_inverse=True)
        return index.ravel(), _joined_edges(*distinct.T), label, ()
    keys = [entry["value"] for entry in entries]
    if all(isinstance(key, int | float) for key in keys):
        return np.unique(keys, return_inverse=True)[1], None, label, ()
    order = {key: i for i, key in enumerate(dict.fromkeys(keys))}
    return np.array([order[key] for key in keys]), None, label, tuple(map(str, order))


def _size(error: Any, value: float) -> float:
    """The larger side of an error, which may be a percentage."""
    sides = [error["symerror"]] if "symerror" in error else error["asymerror"].values()
    return max(
        abs(float(side[:-1]) * value / 100 if str(side).endswith("%") else float(side or 0))
        for side in sides
    )
