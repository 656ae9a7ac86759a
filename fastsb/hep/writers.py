"""An unfolding as a file."""

import csv
import os
from collections.abc import Callable, Mapping
from itertools import pairwise, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..common.figures import FIGURE_SUFFIXES, drawing
from ..common.files.writing import check_target, drafts_for
from ..common.reporting import format_ends, format_inside
from ..inference.results import stated
from .breakdown import Groups
from .figure import unfolded
from .figure_layout import layout_of
from .results import Unfolding, name_of_range
from .submission import library, write_submission

# ROOT's style is made for a far larger canvas.
_SMALLER = {"font.size": 14, "axes.linewidth": 1.2} | {
    f"{axis}tick.{kind}.size": size
    for axis in "xy"
    for kind, size in (("major", 7), ("minor", 3.5))
}


class Extras(NamedTuple):
    """What only some formats show."""

    predictions: Mapping[str, Any] | None
    groups: Groups
    qualifiers: Mapping[str, Any]


Writer = Callable[[Unfolding, Path, Extras], None]


def _write_json(result: Unfolding, path: Path, _: Extras) -> None:
    path.write_text(result.to_json(), encoding="utf-8")


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.startswith(tuple("=+-@\t\r")) else cell


def _write_csv(result: Unfolding, path: Path, _: Extras) -> None:
    columns = ["low", "high", "status", "level", "kind", "method", "estimate", "quantity", "unit"]
    words = map(_as_text, [result.observable.name, result.unit, "; ".join(result.assumptions)])
    with path.open("w", encoding="utf-8", newline="") as file:
        writer, shared = csv.writer(file), list(words)
        writer.writerow([*map(_as_text, result.edge_names), *columns, "assumptions"])
        for one, (i, ranges) in product(result.by_level(), result.cells()):
            ends, settings = (one.low[i], one.high[i]), (one.level, one.kind, one.method)
            estimate = "nan" if np.isnan(one.estimate[i]) else format_inside(one.estimate[i], *ends)
            found = *format_ends(*ends), one.status[i], *settings, estimate
            writer.writerow([*np.ravel(ranges).tolist(), *found, *shared])


def _write_root(result: Unfolding, path: Path, _: Extras) -> None:
    uproot, hist = library("uproot"), library("hist")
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
    } | {name: (getattr(result, name), result.caption) for name in ("simulation", "estimate")}
    # uproot takes moments of the contents, which may be infinite.
    with path.open("w+b") as stream, uproot.recreate(stream) as file, np.errstate(invalid="ignore"):
        for name, (values, caption) in contents.items():
            title = ". ".join([caption, *stated(result.assumptions)])
            histogram = hist.Hist(*axes, storage=hist.storage.Weight(), name=title)
            histogram.view().value = values
            file[name] = histogram
        file["result"] = result.to_json()


def _write_figure(result: Unfolding, path: Path, extras: Extras) -> None:
    mplhep, style = library("mplhep"), library("matplotlib.style")
    with (
        style.context([mplhep.style.ROOT, _SMALLER]),
        drawing(files := dict[str, bytes](), [path.name], inches=layout_of(result).inches) as ax,
    ):
        unfolded(result, predictions=extras.predictions, ax=ax)
    path.write_bytes(files[path.name])


def _write_hepdata(result: Unfolding, path: Path, extras: Extras) -> None:
    write_submission(result, path, extras.groups, extras.qualifiers)


# By suffix: the writer, and the libraries that it needs.
_FORMATS: dict[str, tuple[Writer, list[str]]] = {
    ".csv": (_write_csv, []),
    ".json": (_write_json, []),
    ".root": (_write_root, ["uproot", "hist"]),
    ".tar.gz": (_write_hepdata, ["hepdata_lib"]),
    **{suffix: (_write_figure, ["mplhep"]) for suffix in FIGURE_SUFFIXES},
}


def writer_for(path: Path, overwrite: bool) -> Writer:
    """The writer of a path's format. It refuses now whatever would stop it later."""
    suffix = next((suffix for suffix in _FORMATS if path.name.lower().endswith(suffix)), None)
    if suffix is None:
        raise ValueError(f"{path} must end in one of {', '.join(_FORMATS)}")
    check_target(path, overwrite, remedy="ask to overwrite it")
    writer, libraries = _FORMATS[suffix]
    for name in libraries:
        library(name)
    return writer


def write(
    result: Unfolding,
    path: str | os.PathLike[str],
    *,
    predictions: Mapping[str, Any] | None = None,
    groups: Groups = None,
    qualifiers: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> None:
    """Save an unfolding, whole or not at all, in the format that the path's suffix names.

    Parameters
    ----------
    result : Unfolding
        What `unfold` returns.
    path : str or path
        The file to write. A .json file has the result at full precision, and a .csv file a row for
        each bin, rounded outward. A .root file has the histograms `low`, `high`, `estimate` and
        `simulation`. A .tar.gz file is a submission to HEPData, with the values, their breakdown
        and the likelihood. A .png, .pdf or .svg file has the figure of `fastsb.plot.unfolded`.
    predictions : dict from str to array_like
        For a figure, the values of the wide bins by each theory's name.
    groups : dict
        For HEPData, the groups of `Unfolding.breakdown`.
    qualifiers : dict from str to str or float
        For HEPData, what describes the measurement, such as `{"SQRT(S)": "13 TeV"}`.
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
    >>> Path("result.csv").read_text().split(",")[:5]
    ['true bin from', 'true bin to', 'low', 'high', 'status']
    """
    if not isinstance(result, Unfolding):
        raise ValueError(f"result must be an Unfolding, not {type(result).__name__}")
    if qualifiers is not None and not isinstance(qualifiers, Mapping):
        raise ValueError('qualifiers must be a dict such as {"SQRT(S)": "13 TeV"}')
    path = Path(path)
    writer = writer_for(path, overwrite)
    with drafts_for(path.parent, [path.name], overwrite=overwrite) as drafts:
        writer(result, drafts / path.name, Extras(predictions, groups, qualifiers or {}))
