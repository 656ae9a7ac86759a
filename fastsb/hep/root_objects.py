"""ROOT's histograms and matrices, as uproot and PyROOT present them."""

import re
from typing import Any, NamedTuple

import numpy as np

from ..common import Floats, check_size
from ..common.binning import Axis, are_words
from ..common.validation import are_counts, as_edges


class Contents(NamedTuple):
    """A histogram with its flow bins, or a matrix, which has no axes."""

    values: Any
    variances: Floats | None = None
    axes: tuple[Axis, ...] = ()
    header: str = ""


def class_of(given: Any) -> str:
    """ROOT's name for an object's class, or nothing if it is not ROOT's."""
    return given.ClassName() if hasattr(given, "ClassName") else getattr(given, "classname", "")


def check_class(name: str, kind: str) -> None:
    if not re.fullmatch(r"TH[123][CSILFD]|TMatrixT(Sym)?<.*", kind):
        advice = {
            "RooUnfold": ": pass its Hresponse(), Htruth() and Hmeasured() as response, truth and "
            "measured, with truth_axis 1",
            "TProfile": ": a profile holds means, so pass a histogram of counts",
            "TH2Poly": ": its bins form no grid, so copy them to a TH1 by their numbers",
            "TDirectory": ": name one inside that directory",
        }
        hint = next((text for start, text in advice.items() if kind.startswith(start)), "")
        raise ValueError(f"{name} is a {kind}, not a histogram with plain axes or a matrix{hint}")


def contents_of(name: str, given: Any) -> Contents:
    check_class(name, kind := class_of(given))
    if kind.startswith("TMatrix"):
        return Contents(_matrix(name, given))
    found = (_through_pyroot if hasattr(given, "ClassName") else _through_uproot)(name, given)
    values, squares, axes, title, (weights, squared_weights) = found
    if squares is None:  # without Sumw2, ROOT passes off abs(values) as the variances
        unit_weights = not weights or np.isclose(weights, squared_weights, rtol=1e-6)
        squares = values if unit_weights and are_counts(values) else None
    # Counts that are their own variances are no density, whatever their axis is called.
    counts = squares is not None and np.array_equal(squares, values)
    return Contents(values, squares, axes, "" if counts else title)


def _matrix(name: str, given: Any) -> Any:
    if hasattr(given, "ClassName"):
        rows = range(given.GetRowLwb(), given.GetRowUpb() + 1)
        columns = range(given.GetColLwb(), given.GetColUpb() + 1)
        return [[given(i, j) for j in columns] for i in rows]
    check_size(name, shape := (given.member("fNrows"), given.member("fNcols")))
    elements = np.asarray(given.member("fElements"), float)
    if elements.size == shape[0] * shape[1]:
        return elements.reshape(shape)
    matrix, upper = np.zeros(shape), np.triu_indices(shape[0])
    matrix[upper] = matrix.T[upper] = elements  # a symmetric one stores its upper triangle
    return matrix


def _axis(name: str, edges: Any, title: str, labels: dict[int, str]) -> Axis:
    """`labels` are by bin, from 1. An axis that grew as it was filled has spare bins."""
    known, size = as_edges(f"the edges of {name}", edges, infinite=True), len(edges) - 1
    if 2 * sum(map(bool, labels.values())) <= size:
        return Axis(size, known, title.strip())
    names = tuple(labels.get(i) or f"bin {i}" for i in range(1, size + 1))
    if np.array_equal(known, np.arange(size + 1)):  # such edges only hold the labels' places
        return Axis(size, None, title.strip(), names, discrete=are_words(names))
    return Axis(size, known, title.strip(), names)


def _stored_labels(axis: Any) -> dict[int, str]:
    """They are listed in the order in which they were set, and each knows its bin."""
    labels = enumerate(axis.member("fLabels") or [], 1)
    return {one.member("@fUniqueID", none_if_missing=True) or i: str(one) for i, one in labels}


def _through_uproot(name: str, given: Any) -> tuple[Any, ...]:
    axes = tuple(_axis(name, a.edges(), a.member("fTitle"), _stored_labels(a)) for a in given.axes)
    squares = np.array(given.variances(flow=True), float) if given.weighted else None
    title = str(given.member(f"f{'XYZ'[len(axes)]}axis").member("fTitle")) if len(axes) < 3 else ""
    sums = given.member("fTsumw"), given.member("fTsumw2")
    values = np.array(given.values(flow=True), float)
    return values, squares, axes, title, sums


def _through_pyroot(name: str, given: Any) -> tuple[Any, ...]:
    """By the methods that every version has. Those of UHI lack the flow bins until 6.40."""
    every, dimensions = [given.GetXaxis(), given.GetYaxis(), given.GetZaxis()], given.GetDimension()
    axes = []
    for axis in every[:dimensions]:
        bins = range(1, axis.GetNbins() + 1)
        edges = [*map(axis.GetBinLowEdge, bins), axis.GetBinUpEdge(bins[-1])]
        axes.append(_axis(name, edges, axis.GetTitle(), {i: axis.GetBinLabel(i) for i in bins}))
    check_size(name, shape := tuple(axis.size + 2 for axis in axes))
    values = np.reshape([given.GetBinContent(*cell) for cell in np.ndindex(shape)], shape)
    squares = None
    if given.GetSumw2N():
        squares = np.reshape([given.GetBinError(*cell) ** 2 for cell in np.ndindex(shape)], shape)
        squares = np.where(np.isclose(squares, values, rtol=1e-12, atol=0), values, squares)
    given.GetStats(sums := np.zeros(13))
    title = every[dimensions].GetTitle() if dimensions < 3 else ""
    return values, squares, tuple(axes), title, sums[:2]
