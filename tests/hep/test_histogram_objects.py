"""ROOT's and hist's objects, and what a response's numbers are taken for."""

from types import SimpleNamespace

import hist
import numpy as np
import pytest
import uproot
from uproot.writing.identify import to_TAxis, to_TH1x, to_THashList, to_TObjString

from fastsb import hep
from tests.common.tables import EDGES, OSB, R, Y, folder, low_ends  # noqa: F401

WITH_MISSES = np.pad(R, 1)
WITH_MISSES[0, 1:-1] = 500, 400, 300


def plain(values, flow=False):
    histogram = hist.Hist(*(hist.axis.Variable(EDGES) for _ in np.shape(values)))
    histogram.view(flow=flow)[...] = values
    return histogram


def through_a_file(histogram):
    with uproot.recreate("t.root") as file:
        file["h"] = histogram
    return hep.read("t.root:h")


class PyRootHistogram:
    """The methods of a TH1D or TH2D, with UHI's as ROOT 6.38 has them: without flow bins."""

    kind = "COUNT"

    def __init__(self, cells, squares=None):
        self.cells, self.squares = cells, squares
        self.axes = [hist.axis.Variable(EDGES)] * cells.ndim
        axis = SimpleNamespace(
            GetNbins=lambda: 3,
            GetBinLowEdge=lambda i: EDGES[i - 1],
            GetBinUpEdge=lambda i: EDGES[i],
            GetBinLabel=lambda i: "",
            GetTitle=lambda: "",
        )
        self.GetXaxis = self.GetYaxis = self.GetZaxis = lambda: axis
        self.values = self.variances = lambda: cells[(slice(1, -1),) * cells.ndim]
        self.ClassName = lambda: f"TH{cells.ndim}D"
        self.GetDimension = lambda: cells.ndim
        self.GetSumw2N = lambda: 0 if squares is None else squares.size
        self.GetBinContent = lambda *cell: cells[cell]
        self.GetBinError = lambda *cell: np.sqrt(abs(cells if squares is None else squares)[cell])
        self.GetStats = lambda sums: sums.fill(cells.sum())


def test_pyroot_keeps_its_flow_bins_and_its_weights():
    found = low_ends(PyRootHistogram(np.pad(Y, 1)), PyRootHistogram(WITH_MISSES))
    np.testing.assert_allclose(found, low_ends(Y, through_a_file(plain(WITH_MISSES, flow=True))))
    np.testing.assert_allclose(found, low_ends(Y, truth=WITH_MISSES.sum(axis=0)[1:-1]))
    weighted = PyRootHistogram(np.pad(Y, 1), np.pad(3 * Y, 1))
    np.testing.assert_allclose(low_ends(weighted), low_ends(Y, cov=np.diag(3 * Y)))


@pytest.mark.parametrize(
    "present", [lambda x: through_a_file(plain(x)), plain, lambda x: PyRootHistogram(np.pad(x, 1))]
)
def test_weights_without_their_squares_are_refused(present):
    with pytest.raises(ValueError, match="kept no variances"):
        low_ends(Y, present(R * 1.0743), response_error=True)
    for subtracted in ([119.5, 79.5, -3.5], [119, 79, -3], [119.5, 79.5, 3.5]):
        with pytest.raises(ValueError, match="variances of data are unknown"):
            low_ends(present(np.array(subtracted, float)))
    probabilities = hep.unfold(Y, present(R / R.sum(axis=0)), **OSB | {"response_error": True})
    assert probabilities.sources[1].treatment == "left out"


def stored(cells, sums, labels=None):
    names = labels and to_THashList([to_TObjString(label) for label in labels])
    for name in names or []:  # ROOT keeps a label's bin beside it
        name._bases[0]._members["@fUniqueID"] = labels[str(name)]
    axis = to_TAxis("xaxis", "", 3, 10, 70, np.array(EDGES), fLabels=names)
    return through_a_file(to_TH1x("h", "", cells, 9, *sums, 0, 0, None, axis))


def test_whole_weights_show_in_the_sums_that_root_keeps():
    assert stored(np.pad(Y, 1), (Y.sum(), Y.sum())).variances.tolist() == Y.tolist()
    assert stored(np.pad(Y, 1), (Y.sum(), 2 * Y.sum())).variances is None


def test_an_axis_with_labels_keeps_its_edges():
    found = stored(np.pad(Y, 1), (0, 0), {"hard": 3, "soft": 1, "medium": 2})
    assert (found.edges.tolist(), found.categories) == (EDGES, (("soft", "medium", "hard"),))


def test_a_symmetric_matrix_is_stored_as_its_upper_triangle():
    cov = np.diag(Y) + R @ R.T / 100
    members = {"fNrows": 3, "fNcols": 3, "fElements": cov[np.triu_indices(3)].astype(">f8")}
    matrix = SimpleNamespace(classname="TMatrixTSym<double>", member=members.get)
    np.testing.assert_allclose(low_ends(Y, cov=matrix), low_ends(Y, cov=cov))


@pytest.mark.parametrize(
    ("kind", "advice"),
    [("TH2Poly", "no grid"), ("TProfile", "holds means"), ("RooUnfoldResponse", "Hresponse")],
)
def test_other_classes_are_named(kind, advice):
    for given in (SimpleNamespace(classname=kind), SimpleNamespace(ClassName=lambda: kind)):
        with pytest.raises(ValueError, match=f"response is a {kind}.*{advice}"):
            low_ends(Y, given)


def test_a_sum_of_unweighted_histograms_holds_counts():
    data, response = plain(Y - 7) + plain([7, 7, 7]), plain(R) + plain(R)
    assert data.variances() is None
    found = hep.unfold(data, response, **OSB | {"response_error": True})
    np.testing.assert_allclose(found.low, low_ends(Y, plain(2 * R), response_error=True))
    assert "whole numbers are counts" in found.notes[0]
    scaled = 10 * hist.Hist(hist.axis.Regular(20, 0, 1), data=np.arange(20.0))
    with pytest.raises(ValueError, match="variances of data are unknown"):
        low_ends(scaled, np.eye(20))


def test_probabilities_are_not_divided_twice():
    P, y, truth = np.array([[0.4, 0.1], [0.1, 0.4]]), [500, 300], np.array([1000, 1000])
    for response in (P, hep.Histogram(P, variances=P / 1000)):
        with pytest.raises(ValueError, match="would divide them again"):
            low_ends(y, response, truth=truth)
    weighted = hep.Histogram(P, variances=P / 500), hep.Histogram(truth, variances=truth / 500)
    found = low_ends(y, weighted[0], truth=weighted[1])
    np.testing.assert_allclose(found, 1000 * low_ends(y, P, truth=[1, 1]), rtol=1e-6)


def test_an_efficiency_may_pass_one_by_rounding():
    P = np.array([[0.874, 0.255, 0.032], [0.117, 0.653, 0.223], [0.010, 0.092, 0.745]])
    expected = low_ends(Y, P / P.sum(axis=0))
    np.testing.assert_allclose(low_ends(Y, P, truth=[1, 1, 1]), expected)
    np.testing.assert_allclose(low_ends(Y, R, truth=R.sum(axis=0) / 1.00005), low_ends(Y))
    with pytest.raises(ValueError, match="but truth has only"):
        low_ends(Y, R, truth=R.sum(axis=0) / 1.01)


def test_a_prescale_on_plain_storage_is_no_count():
    data = hist.Hist(hist.axis.Regular(5, 0, 1))
    data.fill(np.random.default_rng(0).random(500), weight=100)
    with pytest.raises(ValueError, match="variances of data are unknown"):
        hep.unfold(data, np.eye(5), truth_axis=1, method="osb")
