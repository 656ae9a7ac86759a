"""An unfolding as a file."""

import csv
import os
import tarfile
import warnings
from collections.abc import Callable, Sequence
from importlib import import_module
from itertools import pairwise, product
from pathlib import Path
from typing import Any

import numpy as np

from ..common.errors import needs_extra
from ..common.figures import FIGURE_SUFFIXES, drawing
from ..common.files.writing import check_target, drafts_for
from ..common.reporting import format_ends
from .figure import unfolded
from .results import Unfolding, name_of_range


def _library(name: str) -> Any:
    with needs_extra("hep"), warnings.catch_warnings():  # hepdata_lib sets a filter of its own
        return import_module(name)


def _description(result: Unfolding) -> str:
    sources = "; ".join(f"{one.name} ({one.treatment}: {one.detail})" for one in result.sources)
    return " ".join(
        [
            f"Confidence intervals for the contents of true bins, from fastsb: {result.caption}.",
            f"Uncertainties: {sources}.",
            *([result.check.verdict] if result.check else []),
            *result.notes,
        ]
    )


def _write_json(result: Unfolding, path: Path) -> None:
    path.write_text(result.to_json(), encoding="utf-8")


def _write_csv(result: Unfolding, path: Path) -> None:
    # A spreadsheet would run a label that starts like a formula.
    names = [f"'{x}" if x.startswith(tuple("=+-@\t\r")) else x for x in result.axis_names]
    header = [f"{name} {side}" for name in names for side in ("from", "to")]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*header, "low", "high", "status", "level", "kind", "method"])
        for one, (i, ranges) in product(result.by_level(), result.cells()):
            ends, settings = format_ends(one.low[i], one.high[i]), (one.level, one.kind, one.method)
            writer.writerow([*np.ravel(ranges).tolist(), *ends, one.status[i], *settings])


def _write_root(result: Unfolding, path: Path) -> None:
    uproot, hist = _library("uproot"), _library("hist")
    # ROOT cannot draw an axis with an infinite edge, so such an axis names its bins.
    axes = [
        hist.axis.Variable(edges, label=label)
        if np.isfinite(edges).all()
        else hist.axis.StrCategory([name_of_range(*pair) for pair in pairwise(edges)], label=label)
        for edges, label in zip(result.axis_edges, result.labels, strict=True)
    ]
    contents = {
        f"{name}_{i}" if np.ndim(result.level) else name: (getattr(one, name), one.caption)
        for i, one in enumerate(result.by_level())
        for name in ("low", "high")
    } | {"simulation": (result.simulation, result.caption)}
    # uproot takes moments of the contents, which may be infinite.
    with path.open("w+b") as stream, uproot.recreate(stream) as file, np.errstate(invalid="ignore"):
        for name, (values, caption) in contents.items():
            histogram = hist.Hist(*axes, storage=hist.storage.Weight(), label=caption)
            histogram.view().value = values
            file[name] = histogram
        file["result"] = result.to_json()


def _write_figure(result: Unfolding, path: Path) -> None:
    mplhep, style = _library("mplhep"), _library("matplotlib.style")
    with (
        style.context([mplhep.style.ROOT, {"font.size": 14}]),
        drawing(files := dict[str, bytes](), [path.name], inches=(8, 6)) as ax,
    ):
        unfolded(result, ax=ax)
    path.write_bytes(files[path.name])


def _write_hepdata(result: Unfolding, path: Path) -> None:
    hepdata, cells = _library("hepdata_lib"), list(result.cells())
    table = hepdata.Table("Unfolded intervals")
    table.description, table.location = _description(result), "Unfolded with fastsb"
    table.keywords["observables"] = ["N"]

    def add(name: str, values: Sequence[Any], level: float | None = None, **kind: bool) -> None:
        variable = hepdata.Variable(name, values=values, **kind)
        variable.digits = 15  # its own rounding is to the nearest
        if not variable.is_independent:
            variable.add_qualifier("Confidence level", level)
            variable.add_qualifier("Coverage", result.kind)
        table.add_variable(variable)

    for axis, (name, edges) in enumerate(zip(result.axis_names, result.axis_edges, strict=True)):
        bins = [ranges[axis] for _, ranges in cells]
        # HEPData takes an infinite edge for a flow bin, which needs a finite bin beside it.
        if np.count_nonzero(np.isfinite(edges)) > 1:
            add(name, bins)
        else:
            add(name, [name_of_range(*pair) for pair in bins], is_binned=False)
    words = {"nan": "-", "inf": "inf", "-inf": "-inf"}
    for one in result.by_level():
        ends = zip(*(format_ends(one.low[i], one.high[i]) for i, _ in cells), strict=True)
        low, high = ([words.get(text) or float(text) for text in texts] for texts in ends)
        statuses = [str(one.status[i]) for i, _ in cells]
        for name, values in ("Lower limit", low), ("Upper limit", high), ("Status", statuses):
            add(name, values, one.level, is_independent=False, is_binned=False)

    # `Submission.create_files` would overwrite an archive in the working directory.
    (folder := path.with_name("submission")).mkdir()
    table.write_yaml(str(folder))
    with tarfile.open(path, "w:gz") as archive:
        for file in sorted(folder.iterdir()):
            archive.add(file, file.name)


# By suffix: the writer, and the libraries that it needs.
_FORMATS: dict[str, tuple[Callable[[Unfolding, Path], None], list[str]]] = {
    ".csv": (_write_csv, []),
    ".json": (_write_json, []),
    ".root": (_write_root, ["uproot", "hist"]),
    ".tar.gz": (_write_hepdata, ["hepdata_lib"]),
    **{suffix: (_write_figure, ["mplhep"]) for suffix in FIGURE_SUFFIXES},
}


def writer_for(path: Path, overwrite: bool) -> Callable[[Unfolding, Path], None]:
    """The writer of a path's format. It refuses now whatever would stop it later."""
    suffix = next((suffix for suffix in _FORMATS if path.name.lower().endswith(suffix)), None)
    if suffix is None:
        raise ValueError(f"{path} must end in one of {', '.join(_FORMATS)}")
    check_target(path, overwrite, remedy="ask to overwrite it")
    writer, libraries = _FORMATS[suffix]
    for name in libraries:
        _library(name)
    return writer


def write(result: Unfolding, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """Save an unfolding, whole or not at all, in the format that the path's suffix names.

    Parameters
    ----------
    result : Unfolding
        What `unfold` returns.
    path : str or path
        The file to write. A .json file has the result at full precision, and a .csv file a row for
        each bin, rounded outward. A .root file has the histograms `low`, `high` and `simulation`,
        and a .tar.gz file is a table for HEPData. A .png, .pdf or .svg file has the figure of
        `fastsb.plot.unfolded`.
    overwrite : bool
        Whether to replace a file that exists.

    Raises
    ------
    ValueError
        If `result` is no `Unfolding`, or the suffix is none of these.
    FileExistsError
        If the file exists and `overwrite` is false, or the path is a folder.
    FileNotFoundError
        If the file's folder does not exist.
    ImportError
        If the format needs the extra `hep`, and that is not installed. JSON and CSV do not.

    Examples
    --------
    >>> from pathlib import Path
    >>> import fastsb
    >>> response = [[800, 100], [200, 400]]
    >>> result = fastsb.hep.unfold([900, 350], response, truth_axis=1, method="osb")
    >>> fastsb.hep.write(result, "result.csv")
    >>> Path("result.csv").read_text().splitlines()[0]
    'true bin from,true bin to,low,high,status,level,kind,method'
    """
    if not isinstance(result, Unfolding):
        raise ValueError(f"result must be an Unfolding, not {type(result).__name__}")
    path = Path(path)
    writer = writer_for(path, overwrite)
    with drafts_for(path.parent, [path.name], overwrite=overwrite) as drafts:
        writer(result, drafts / path.name)
