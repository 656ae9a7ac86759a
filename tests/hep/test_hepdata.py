"""HEPData's tables, in the forms that its format allows."""

import json
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pytest
import yaml

from fastsb import PoorFitWarning, hep
from tests.common.tables import EDGES, ERRORS, OSB, R, Y, folder, low_ends  # noqa: F401

BINS = [{"low": low, "high": high} for low, high in pairwise(EDGES)]
CORRELATION = np.array([[1, 0.4, 0.1], [0.4, 1, 0.2], [0.1, 0.2, 1]])
COV = CORRELATION * np.outer(ERRORS, ERRORS)


def named(*labels):
    return [{"value": label} for label in labels]


def write(values, *bins, cells=None, header="Events", errors=None, axis="PT", name="t.yaml"):
    """`cells` lists the indices to write, and `errors` gives the sizes by their labels."""
    values, errors = np.asarray(values, object), errors or {}
    cells = list(np.ndindex(values.shape)) if cells is None else cells
    entries = [
        {
            "value": values[cell],
            "errors": [
                {"label": label, "symerror": np.asarray(sizes, object)[cell]}
                for label, sizes in errors.items()
            ],
        }
        for cell in cells
    ]
    header = dict(zip(["name", "units"], header.split(" in "), strict=False))
    table = {
        "independent_variables": [
            {"header": {"name": axis}, "values": [dict(own[cell[i]]) for cell in cells]}
            for i, own in enumerate(bins)
        ],
        "dependent_variables": [{"header": header, "values": entries}],
    }
    Path(name).write_text(json.dumps(table) if name.endswith("json") else yaml.safe_dump(table))
    return name


def read(*arguments, **options):
    return hep.read(write(*arguments, **options))


@pytest.mark.parametrize("name", ["t.yaml", "t.json"])
@pytest.mark.parametrize("errors", [{"stat": ERRORS}, {"Statistical": ["10%"] * 3}])
def test_a_statistical_error_is_independent(errors, name):
    found = read(Y, BINS, errors=errors, name=name)
    np.testing.assert_allclose(found.variances, ERRORS**2)
    assert found.edges.tolist() == EDGES


@pytest.mark.parametrize("labels", ["lumi", "total", "JES", "stat+sys", "stat sys,jes"])
def test_any_other_error_needs_a_covariance_or_a_choice(labels):
    name = write(Y, BINS, errors=dict.fromkeys(labels.split(), ERRORS))
    with pytest.raises(ValueError, match="not plainly one statistical error"):
        low_ends(hep.read(name))
    with pytest.raises(ValueError, match="error=none"):
        low_ends(2 * Y, backgrounds={"b": hep.read(name)})
    np.testing.assert_allclose(low_ends(hep.read(name), cov=COV), low_ends(Y, cov=COV))
    np.testing.assert_allclose(hep.read(f"{name}:error={labels.split()[0]}").variances, ERRORS**2)


@pytest.mark.parametrize(
    "header", ["dN/dpT in 1/GeV", "N in GEV**-1", "Yield in $\\mathrm{GeV}^{-1}$", "SIG in pb/GeV"]
)
def test_a_density_is_refused_until_it_is_declared(header):
    widths = np.diff(EDGES)
    name = write(Y / widths, BINS, header=header, errors={"stat": ERRORS / widths})
    with pytest.raises(ValueError, match="--density"):
        low_ends(hep.read(name))
    expected = low_ends(Y, cov=np.diag(ERRORS**2))
    np.testing.assert_allclose(low_ends(hep.read(name, density=True)), expected)


@pytest.mark.parametrize(
    "options",
    [
        {"values": CORRELATION, "header": "Correlation"},
        {"values": 100 * CORRELATION, "header": "Corr. coefficient in %"},
        {"cells": [(i, j) for i in range(3) for j in range(i + 1)]},
        {"cells": [(j, i) for i in (2, 0, 1) for j in range(i + 1)]},
        {"values": np.where(np.tri(3), COV.astype(object), "-")},
    ],
)
def test_a_covariance_as_a_correlation_or_as_one_triangle(options):
    data = read(Y, BINS, errors={"stat": ERRORS / 2, "total": ERRORS})
    options = {"values": COV, "header": "Covariance"} | options
    cov = read(options.pop("values"), BINS, BINS, **options)
    np.testing.assert_allclose(low_ends(data, cov=cov), low_ends(Y, cov=COV))


def test_a_correlation_needs_one_error_to_scale_it():
    cov = read(CORRELATION, BINS, BINS, header="Correlation")
    for errors in ({}, {"stat": ERRORS, "sys": ERRORS}):
        with pytest.raises(ValueError, match="no one error to scale it by"):
            low_ends(read(Y, BINS, errors=errors), cov=cov)


def test_empty_cells_may_be_left_out_or_marked_and_a_response_is_never_mirrored():
    lower = np.tril(R)
    omitted = read(lower, BINS, BINS, cells=list(zip(*np.nonzero(lower), strict=True)))
    marked = read(np.where(lower, R.astype(object), "-"), BINS, BINS)
    for response in (omitted, marked):
        np.testing.assert_allclose(low_ends(Y, response), low_ends(Y, lower))
    assert "3 missing values are taken as 0" in repr(marked)
    assert read(Y, BINS, cells=[(0,), (2,)]).values.tolist() == [Y[0], 0, Y[2]]


@pytest.mark.parametrize("seed", range(4))
def test_the_order_of_rows_means_nothing(seed):
    rng, channels = np.random.default_rng(seed), named("ee", "emu", "mumu")

    def shuffled(values):
        cells = list(map(tuple, rng.permutation(list(np.ndindex(values.shape)))))
        return read(values, *[channels] * values.ndim, cells=cells)

    truth, background = np.array([2000.0, 1500, 1000]), np.array([30.0, 20, 10])
    found = low_ends(
        read(Y, channels),
        shuffled(R),
        truth=read(truth, channels),
        cov=shuffled(COV),
        backgrounds={"b": shuffled(background)},
        shifts={"s": shuffled(R + 9)},
    )
    options = {"cov": COV, "backgrounds": {"b": background}, "shifts": {"s": R + 9}}
    np.testing.assert_allclose(found, low_ends(Y, truth=truth, **options))
    np.testing.assert_allclose(low_ends(read(Y, channels), shuffled(R)), low_ends(Y))


def test_a_matrix_that_numbers_the_rows_of_a_two_dimensional_table_follows_their_order():
    y, cov = np.array([[10.0, 20, 30], [40, 50, 60]]), np.diag([1.0, 4, 9, 16, 25, 36])
    data, rows = read(y, BINS[:2], BINS), named(*range(1, 7))  # the second axis runs fastest
    numbered = {"axis": "Bin"}
    options = OSB | {"cov": read(cov, rows, rows, **numbered), "constraints": None}
    expected = y - 1.959964 * np.arange(1, 7).reshape(2, 3)
    whole = hep.unfold(data, np.eye(6).reshape(2, 3, 2, 3), **options)
    np.testing.assert_allclose(whole.low, expected, rtol=1e-6)
    unrolled = hep.unfold(data, read(np.eye(6), rows, rows, **numbered), **options)
    np.testing.assert_allclose(unrolled.low, expected.ravel(), rtol=1e-6)
    with pytest.raises(ValueError, match="order=file or order=sorted"):
        hep.unfold(data, np.eye(6), **options)


def test_bins_that_are_values_are_kept_and_matched():
    jets = named(2, 3, 4)
    response = read(R, jets, jets, axis="Njets")
    result = hep.unfold(read(Y, jets, axis="Njets"), response, bins=[2, 4, 5], **OSB)
    assert result.edges.tolist() == [2, 4, 5]
    for others in (named(1, 2, 3), named(3, 4, 5), named(2, 3, 5)):
        with pytest.raises(ValueError, match="data has bins at"):
            low_ends(read(Y, others, axis="Njets"), response)


@pytest.mark.parametrize("last", [">2", "$\\geq 3$", ">=3", "3+"])
def test_a_last_bin_that_is_open(last):
    jets, cells = named(1, 2, last), list(product((2, 0, 1), repeat=2))
    response = read(R, jets, jets, cells=cells)
    np.testing.assert_allclose(low_ends(read(Y, jets), response), low_ends(Y))
    assert read(Y, [*BINS[:2], {"value": "> 40"}]).edges.tolist() == [10, 20, 40, np.inf]


def test_variables_that_differ_in_one_qualifier_are_a_matrix():
    variables = [
        {
            "header": {"name": "Events"},
            "qualifiers": [{"name": "RE", "value": "P P"}, {"name": "PT", "value": f"{a}-{b}"}],
            "values": named(*column.tolist()),
        }
        for (a, b), column in zip(pairwise(EDGES), R.T, strict=True)
    ]
    axes = [{"header": {"name": "PT"}, "values": BINS}]
    table = {"independent_variables": axes, "dependent_variables": variables}
    Path("t.yaml").write_text(yaml.safe_dump(table))
    np.testing.assert_array_equal(hep.read("t.yaml").values, R)
    assert hep.read("t.yaml").edges[1].tolist() == EDGES
    np.testing.assert_array_equal(hep.read("t.yaml:1").values, R[:, 1])


def test_the_csv_that_the_site_gives():
    axis = "PT [GEV],PT [GEV] LOW,PT [GEV] HIGH"
    bins = [f"{(a + b) / 2},{a},{b}" for a, b in pairwise(EDGES)]
    lines = ["#: name: Table 1", "#: RE,,,P P --> X", f"{axis},Events,stat +,stat -"]
    lines += [f"{one},{y},10%,-8%" for one, y in zip(bins, Y, strict=True)]
    lines += ["", "#: RE,,,P P --> Y", f"{axis},Top [events]", f"{bins[0]},9", f"{bins[1]},-"]
    Path("t.csv").write_text("\n".join([*lines, f"{bins[2]},4"]))
    found = hep.read("t.csv:Events")
    np.testing.assert_allclose([found.values, found.variances], [Y, ERRORS**2])
    assert (found.edges.tolist(), hep.read("t.csv:top").values.tolist()) == (EDGES, [9, 0, 4])
    with pytest.raises(ValueError, match="There are 0: Events; 1: Top"):
        hep.read("t.csv")
    Path("t.csv").write_text("#: name: Resaved\nPT;Events;stat +\n15;1.800;180\n30;740;74\n")
    with pytest.raises(ValueError, match="group thousands"):
        hep.read("t.csv")
    cells = [f"{bins[i]},{bins[j]},{R[i, j]}" for j, i in np.ndindex(3, 3)]
    Path("t.csv").write_text("\n".join(["#: name: Table 2", f"{axis},{axis},Events", *cells]))
    np.testing.assert_array_equal(hep.read("t.csv").values, R)


def test_data_without_a_value_are_no_count_of_zero_unless_that_is_stated():
    name = write([1800, "-", 740], BINS)
    with pytest.raises(ValueError, match="missing=0"):
        low_ends(hep.read(name))
    with pytest.warns(PoorFitWarning):
        found, expected = low_ends(hep.read(f"{name}:missing=0")), low_ends([1800, 0, 740])
    np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize(
    "header", [r"$\frac{d\sigma}{dp_T}$ in $\frac{fb}{GeV}$", "Differential cross section in fb"]
)
def test_a_density_in_other_words_must_be_declared(header):
    with pytest.raises(ValueError, match="--density"):
        low_ends(read(Y, BINS, header=header, errors={"stat": ERRORS}))


@pytest.mark.parametrize(
    ("header", "label"),
    [("Total events", "total"), ("Events, lumi 139", "lumi"), ("Data (stat+syst)", "stat+syst")],
)
def test_the_name_of_the_contents_does_not_excuse_a_systematic_error(header, label):
    with pytest.raises(ValueError, match="not plainly one statistical"):
        low_ends(read(Y, BINS, header=header, errors={label: ERRORS}))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it holds no dependent variable"),
        ("independent_variables: []\ndependent_variables: [{header: , values: []}]", "'name' is"),
    ],
)
def test_an_incomplete_table_is_refused_with_its_cause(text, cause):
    Path("t.yaml").write_text(text)
    with pytest.raises(ValueError, match=cause):
        hep.read("t.yaml")
