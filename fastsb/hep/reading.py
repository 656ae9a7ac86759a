"""Histograms from the files that users name: ROOT, HEPData, text tables and NumPy's."""

import os
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from ..common.binning import common_axes
from ..common.errors import needs_extra
from ..common.files.roles import read_table
from ..common.files.sources import Source, find_member, members_of, read_npy, read_numbers
from ..common.files.text import TextTable
from ..common.validation import as_choice
from .hepdata import chosen_variable, csv_variables, yaml_variables
from .histograms import Binned, Histogram, Origin, Reading, as_binned
from .root_objects import check_class
from .tabulated import from_table

NOT_TABLES = (".root", ".npz", ".npy", ".yaml", ".yml", ".json")
_CHOICES = {
    "as": ("contents", "density", "correlation"),
    "order": ("sorted", "file"),
    "missing": ("0",),
}


def read(
    source: str | os.PathLike[str],
    *,
    role: str = "",
    matrix: bool | None = None,
    density: bool = False,
    variances: str | os.PathLike[str] | None = None,
    decimal: str | None = None,
) -> Reading:
    """Read a histogram from a file, for any argument of `unfold` or `closure`.

    The file is ROOT's, HEPData's, NumPy's, or a text table. Every column, header and unit in it
    gets a role, or the file is refused with the cause and the setting that settles it.

    Parameters
    ----------
    source : str or path
        A path, or a SOURCE of the command line: `FILE[:NAME][,SETTING=VALUE]...`, such as
        `"run.root:response"` or `"bins.csv:counts,error=spread"`.
    role : str
        The histogram's name in messages, and the array to take from an .npz file if the source
        names none.
    matrix : bool, optional
        Whether a text table is a matrix or a spectrum. Without it, the table's shape decides.
    density : bool
        Whether the values are per unit width, as `as=density` says in a source.
    variances : str or path, optional
        The source of the sums of squared weights, for a table that cannot hold them.
    decimal : {"point", "comma"}, optional
        The decimal mark, where the numbers of a text file leave that open.

    Returns
    -------
    Reading
        The contents, with whatever edges, variances and labels the file gives.

    Raises
    ------
    ValueError
        If the file is missing or damaged, or could be read in more than one way.
    ImportError
        If a ROOT or YAML file needs the extra `hep`, and that is not installed.

    Examples
    --------
    >>> from pathlib import Path
    >>> import fastsb
    >>> _ = Path("data.csv").write_text("low,high,counts,error (%)\\n0,2,900,10\\n2,5,500,8\\n")
    >>> fastsb.hep.read("data.csv").variances
    array([8100., 1600.])
    >>> print(fastsb.hep.read("data.csv:counts,error=none").variances)
    None
    """
    parts, name = Source.of(os.fspath(source)), role or "the histogram"
    settings = {"as": "density"} | parts.settings if density else parts.settings
    with parts.named_in_faults():
        keys = _CHOICES.keys() & settings.keys()
        said = {key: as_choice(f"{key}=", settings[key], _CHOICES[key]) for key in keys}
        decimal = decimal and as_choice("decimal", decimal, ("point", "comma"))
        binned = _from_any(parts, name, matrix, decimal)
    facts = [f"{' x '.join(map(str, binned.shape))} bins", binned.origin.reading]
    if variances is not None:
        found = read(variances, role=f"{role}_variances", matrix=matrix, decimal=decimal)
        squares = as_binned("its variances", found)
        common_axes(parts.text, binned.axes, os.fspath(variances), squares.axes)
        binned = replace(binned, variances=squares.values, lost_variances=False)
        facts.append(f"variances: {variances}")
    axes, origin = binned.axes, binned.origin
    if "as" in said:
        origin = origin._replace(kind=said["as"])
        facts.append(f"as {origin.kind}")
    if any(axis.resorted for axis in axes):
        facts.append("its bins are put in order")
    if "order" in said:
        axes, origin = tuple(a._replace(resorted=False) for a in axes), origin._replace(listed=None)
    if "missing" in said:
        origin = origin._replace(missing=0)
    line = f"{parts.text}: {'; '.join(filter(None, facts))}" if parts.path.exists() else ""
    return Reading(replace(binned, axes=axes, origin=origin._replace(reading=line)))


def _from_any(source: Source, name: str, matrix: bool | None, decimal: str | None) -> Binned:
    suffix = source.path.suffix.lower()
    if (found := read_numbers(source, name)) or suffix == ".root":
        source.allow("as")
        return _from_numpy(source, name, *found) if found else _from_root(source, name)
    if suffix in NOT_TABLES:
        table, is_hepdata = chosen_variable(yaml_variables(source), source), True
    elif variables := csv_variables(text := TextTable(source, decimal)):
        table, is_hepdata = chosen_variable(variables, source), True
    else:
        table, is_hepdata = read_table(text, histogram=True), False
    if source.settings.get("order") == "file":
        table = table._replace(axes=[], names=table.names[:1] * len(table.names))
    rows, columns = table.values.shape
    if rows == 1 < columns and not matrix:  # a spectrum along a row
        axes: Any = [("", table.names)] if len(set(table.names)) == columns else []
        table, columns = table._replace(names=[""], values=table.values.T, axes=axes), 1
    if columns > 1 and matrix is False and ".." not in source.name:
        raise ValueError(
            f"{columns} columns {table.names} may be {name}: pick one with FILE:NAME, or if they "
            "are the bins of a second axis, all with FILE:FIRST..LAST"
        )
    wide = columns > 1 or bool(matrix and len(table.axes) < 2 and not table.errors)
    return from_table(name, table, wide=wide, gaps=is_hepdata, stated=source.names_errors)


def _from_numpy(source: Source, name: str, values: np.ndarray, member: str | None) -> Binned:
    """An array, and those of an .npz file that are named after it."""
    members = members_of(source.path) if member else []
    ends = [f"edges_{i}" for i in range(values.ndim)] if values.ndim > 1 else ["edges"]
    found = [find_member(f"{member}_{end}", members) for end in [*ends, "variances"]]
    *edges, variances = (read_npy(source.path, one) if one else None for one in found)
    origin = Origin(", ".join(filter(None, [member, *found])))
    return replace(as_binned(name, Histogram(values, edges, variances)), origin=origin)


@contextmanager
def _root_file(source: Source) -> Iterator[Any]:
    with needs_extra("hep"):
        import uproot

    # An open file, so that uproot never takes the name for an address.
    with source.path.open("rb") as stream:
        try:
            with uproot.open(stream) as file:
                yield file
        except Exception as error:  # uproot reports damage in many ways
            cause = str(error).strip().splitlines()[0] if str(error) else type(error).__name__
            raise ValueError(f"uproot cannot read it: {cause}") from None


def names_in_root_file(source: Source) -> dict[str, str]:
    """With the class of each."""
    with _root_file(source) as file:
        return file.classnames(cycle=False)


def _from_root(source: Source, name: str) -> Binned:
    with _root_file(source) as file:
        classes = file.classnames(cycle=False)
        kind = classes.get(source.name.partition(";")[0], "")
        found = file[source.name] if kind.startswith(("TH", "TMatrix")) else None
    if not kind:
        listed = textwrap.shorten(", ".join(classes) or "nothing", 600)
        missing = f"there is no histogram {source.name!r}" if source.name else "name a histogram"
        raise ValueError(f"{missing}. The file holds {listed}: write FILE:NAME")
    check_class(source.name, kind)
    binned = as_binned(name, found)
    how = f"a {kind} of weights, without Sumw2" if binned.lost_variances else f"a {kind}"
    return replace(binned, origin=binned.origin._replace(reading=how))
