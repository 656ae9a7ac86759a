"""Text tables: every column gets a role, or the file is refused with the way to settle it."""

import tracemalloc
from pathlib import Path

import hist
import numpy as np
import pytest

from fastsb import hep
from fastsb.cli import execute
from fastsb.common.files.arrays import read_array
from tests.common.tables import EDGES, ERRORS, OSB, R, Y, folder, low_ends  # noqa: F401

LOW, HIGH, CENTRES = EDGES[:-1], EDGES[1:], [15, 30, 55]


def table(header, *columns, name="t.csv", separator=",", encoding="utf-8"):
    rows = [
        separator.join(x if isinstance(x, str) else f"{x:g}" for x in row)
        for row in zip(*columns, strict=True)
    ]
    Path(name).write_text("\n".join([header, *rows]).lstrip("\n") + "\n", encoding)
    return name


@pytest.mark.parametrize(
    ("header", "column"),
    [
        *((f"counts,{x}", ERRORS) for x in ["std", "SD", "StdDev", "±", "yerr", "Stat. unc."]),
        *((f"counts,{x}", [10] * 3) for x in ["error (%)", "err%", "percent_error", "unc [%]"]),
        *((f"counts,{x}", [0.1] * 3) for x in ["rel_error", "Relative error", "error (frac)"]),
        ("counts,variance", ERRORS**2),
        ("Run 7, March\ncounts,error\n-,-", ERRORS),
        ("Run 7, March\ncounts,error", ERRORS),
        ("# counts,error", ERRORS),
        ("# counts error\n# from run 7, version 2, final", ERRORS),
        ("counts,error\n,%", [10] * 3),
        ("Spectrum,\n,\nyield,yield_err", ERRORS),
    ],
)
@pytest.mark.parametrize("pick", ["", ":1"])
def test_errors_in_any_spelling_are_used(header, column, pick):
    found = hep.read(table(header, Y, column) + pick)
    np.testing.assert_allclose([found.values, found.variances], [Y, ERRORS**2])
    np.testing.assert_allclose(low_ends(found), low_ends(Y, cov=np.diag(ERRORS**2)))


@pytest.mark.parametrize(
    "header",
    ["Fehler", "e", "counts_spread", "col2", "syst", "lumi_err", "error (2 sigma)", "xerr"],
)
def test_a_column_that_is_not_understood_is_refused_until_its_role_is_stated(header):
    name = table(f"counts,{header}", Y, ERRORS)
    for source in (name, f"{name}:counts"):
        with pytest.raises(ValueError, match=r"error=|absolute=2"):
            low_ends(hep.read(source))
    np.testing.assert_allclose(hep.read(f"{name}:counts,error=2").variances, ERRORS**2)
    assert hep.read(f"{name}:counts,skip=2").variances is None
    np.testing.assert_allclose(hep.read(f"{name}:percent=2").variances, (Y * ERRORS / 100) ** 2)


def test_a_title_that_speaks_of_per_cent_needs_the_role_of_the_errors():
    Path("footer.csv").write_text("counts,error\n1800,10\n1250,10\n# errors in percent\n")
    with pytest.raises(ValueError, match="percent=NAME"):
        hep.read("footer.csv")
    name = table("# errors in per cent\ncounts,error", Y, [10] * 3)
    with pytest.raises(ValueError, match="percent=NAME"):
        hep.read(name)
    np.testing.assert_allclose(hep.read(f"{name}:percent=error").variances, ERRORS**2)


@pytest.mark.parametrize("header", [",0", ",counts", "Unnamed: 0,yield", "bin,N"])
def test_an_index_is_no_spectrum(header):
    np.testing.assert_array_equal(hep.read(table(header, [0, 1, 2], Y)).values, Y)


def test_the_larger_side_of_an_error_counts():
    found = hep.read(table("n,err_up,err_down", Y, ERRORS * [1, 0.5, 1], -ERRORS * [0.5, 1, 1]))
    np.testing.assert_allclose(found.variances, ERRORS**2)


def test_columns_of_one_file_explain_each_other(capsys):
    table("data,ttbar", Y, [30, 20, 10])
    command = f"unfold --truth-axis 1 --method osb --response {table('', *R.T, name='R.csv')}"
    assert execute(f"{command} --data t.csv:data --background top=t.csv:ttbar".split()) == 0
    assert "Read data from t.csv:data" in capsys.readouterr().out
    assert execute(f"{command} --data t.csv:data".split()) == 1
    assert "skip=2" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("header", "before", "after", "edges"),
    [
        ("# low,high,t1,t2,t3", [LOW, HIGH], [], EDGES),
        ("pt_low,pt_high,t1,t2,t3", [LOW, HIGH], [], EDGES),
        ("t1,t2,t3,Emax,Emin", [], [HIGH, LOW], EDGES),
        ("von,bis,t1,t2,t3", [LOW, HIGH], [], EDGES),
        ("", [LOW, HIGH], [], EDGES),
        ("reco,t1,t2,t3", [["10-20", "20-40", "40-70"]], [], EDGES),
        (',"(0, 1]","(1, 2]","(2, 3]"', [['"(10, 20]"', '"(20, 40]"', '"(40, 70]"']], [], EDGES),
        ("E [GeV],t1,t2,t3", [CENTRES], [], None),
        ("wavelength,t1,t2,t3", [[400, 500, 600]], [], None),
        (",15.0,30.0,55.0", [CENTRES], [], None),
        (",0,1,2", [[0, 1, 2]], [], None),
        ("t1,t2,t3,Total", [], [R.sum(axis=1)], None),
        (",ee,emu,mumu", [["ee", "emu", "mumu"]], [], None),
        ("a,b,c", [], [], None),
        ("reco,e,mu,tau", [["e", "mu", "tau"]], [], None),
    ],
)
def test_only_the_bins_of_a_matrix_become_bins(header, before, after, edges):
    found = hep.read(Path(table(header, *before, *R.T, *after)))
    np.testing.assert_array_equal(found.values, R)
    assert edges == (None if found.edges[0] is None else found.edges[0].tolist())


@pytest.mark.parametrize(
    ("header", "before", "after", "settled"),
    [
        ("Energie,t1,t2,t3", [CENTRES], [], "t1..t3,label=1"),
        ("a,b,c,n", [], [[5, 9, 2]], "skip=n"),
        ("t1,t2,t3,fakes", [], [[5, 9, 2]], "skip=fakes"),
        ("t1,t2,t3,Total", [], [R.sum(axis=1) + 50], "skip=Total"),
        ("t1,t2,t3,Summe", [], [R.sum(axis=1)], "skip=4"),
        ("t1,t2,t3,e1,e2,e3", [], np.sqrt(R).T, "t1..t3,skip=rest"),
        ("ee,emu,mumu,other", [], [[5, 9, 2]], "skip=other"),
        ("t1,t2,t3", [], [[5, 9, 2]], "1..3,skip=4"),
        ("", [CENTRES], [], "label=1"),
        ("", [[1, 2, 3]], [], "skip=1"),
        ("V1,V2,V3,V4", [CENTRES], [], "skip=1"),
        ("", [], [R.sum(axis=1)], "skip=4"),
    ],
)
def test_an_odd_column_of_a_matrix_is_refused_until_it_is_settled(header, before, after, settled):
    name = table(header, *before, *R.T, *after)
    with pytest.raises(ValueError, match="FILE:"):
        hep.read(name)
    np.testing.assert_array_equal(hep.read(f"{name}:{settled}").values, R)


@pytest.mark.parametrize(
    ("columns", "lines"),
    [
        (np.vstack([R, R.sum(axis=0)]).T, "..3"),
        ([["r1", "r2", "r3", "Verlust"], *np.vstack([R, [70, 20, 60]]).T], "..3"),
        (np.vstack([CENTRES, R]).T, "2.."),
        ([["r1", "r2", "r3", "missed"], *np.vstack([R, [70, 20, 60]]).T], "..3"),
    ],
)
def test_a_row_that_is_no_bin_is_refused_until_it_is_settled(columns, lines):
    with pytest.raises(ValueError, match="lines="):
        hep.read(table("", *columns))
    np.testing.assert_array_equal(hep.read(f"t.csv:lines={lines}").values, R)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252", "utf-8-sig"])
def test_excels_encodings(encoding):
    table("µ1\tµ2\tµ3", *R.T, separator="\t", encoding=encoding)
    np.testing.assert_array_equal(hep.read("t.csv").values, R)
    np.testing.assert_array_equal(hep.read("t.csv:µ2,skip=rest").values, R[:, 1])


def test_lists_as_python_prints_them():
    for text in ("\n".join(map(str, R.tolist())), str(R)):
        Path("t.txt").write_text(text)
        np.testing.assert_array_equal(hep.read("t.txt").values, R)


def test_rows_in_another_order_are_matched_by_their_labels_or_refused():
    name, edged = table("energy,counts", CENTRES[::-1], Y[::-1]), hep.Histogram(R, [EDGES, None])
    np.testing.assert_allclose(low_ends(hep.read(name), edged), low_ends(Y))
    with pytest.raises(ValueError, match="order=sorted or order=file"):
        low_ends(hep.read(name))
    np.testing.assert_allclose(low_ends(hep.read(f"{name}:order=sorted")), low_ends(Y))
    np.testing.assert_allclose(low_ends(hep.read(f"{name}:order=file"), R[::-1]), low_ends(Y))
    np.testing.assert_array_equal(hep.read(table("t3,t2,t1", *R.T[::-1])).values, R)
    with pytest.raises(ValueError, match="out of order"):
        low_ends(Y, hep.read("t.csv"), truth=[2000, 1500, 1000])


def test_named_rows_are_matched_in_every_input():
    names, turn = np.array(["ee", "emu", "mumu"]), [2, 0, 1]
    truth, background = np.array([2000, 1500, 1000]), np.array([30, 20, 10])
    response = hep.read(table(",mumu,ee,emu", names[turn], *R[turn][:, turn].T))
    found = low_ends(
        hep.read(table("channel,n", names, Y)),
        response,
        truth=hep.read(table("channel,n", names, truth)),
        backgrounds={"b": hep.read(table("channel,n", names[turn], background[turn]))},
    )
    np.testing.assert_allclose(found, low_ends(Y, truth=truth, backgrounds={"b": background}))


@pytest.mark.parametrize(
    ("header", "columns", "message"),
    [
        ("energy,n", [[15, 45, 55], Y], r"a bin at 45 where .* has \[20, 40\)"),
        ("low [MeV],high [MeV],n", [LOW, HIGH, Y], "binned in MeV, but .* in GeV"),
        ("counts (thousands)", [[18, 12, 7]], "does not hold plain values"),
        ("dN/dE,error", [Y, ERRORS], "--density"),
        ("Events / 10 GeV", [Y], "--density"),
        ("events per GeV", [Y], "--density"),
        *(
            (f"{name},error", [Y, ERRORS], "--density")
            for name in ["dNdE", "dsigma_dpt", "counts_per_GeV", "flux", "# dN/dE\nvalue"]
        ),
        ("Ereignisse pro GeV,error", [Y + 0.5, ERRORS], "--density"),
        *(
            (f"{name},error", [Y, ERRORS], "does not hold plain values")
            for name in ["counts [10^3]", "log10(counts)", "events x1000", "fraction_of_events"]
        ),
        ("counts,stat_up,stat_down", [Y, Y + ERRORS, Y - ERRORS], "ends of a band"),
        ("counts,rel_variance", [Y, [0.01] * 3], "not plainly one statistical"),
        ("var,counts", [CENTRES, Y], "unclear whether 'var'"),
    ],
)
def test_units_and_positions_are_checked(header, columns, message):
    response = hep.Histogram(R, [EDGES, None], labels=["E [GeV]"])
    with pytest.raises(ValueError, match=message):
        low_ends(hep.read(table(header, *columns)), response)


def test_a_word_heads_a_bin_only_if_its_column_peaks_in_its_own_row():
    np.testing.assert_array_equal(hep.read(table("barrel,endcap,forward", *R.T)).values, R)
    with pytest.raises(ValueError, match="'width'"):
        hep.read(table("barrel,endcap,width", *R.T[:2], [20] * 3))


def test_a_density_for_a_stated_width():
    per_30, background = 30 / np.diff(EDGES), np.array([30, 20, 9])
    data = hep.read(table("low,high,Events / 30 GeV", LOW, HIGH, Y * per_30), density=True)
    found = low_ends(data, backgrounds={"b": hep.read(table("bkg", background * per_30))})
    np.testing.assert_allclose(found, low_ends(Y, backgrounds={"b": background}))
    with pytest.raises(ValueError, match="as=density"):
        low_ends(data, cov=hep.read(table("", *np.diag(Y)) + ":as=contents"))
    name = table("low [TeV],high [TeV],dN/dm [1/GeV]", LOW, HIGH, Y)
    with pytest.raises(ValueError, match="another unit"):
        low_ends(hep.read(name, density=True))
    years = hep.read(table("low,high,dN/dE 2017/2018", LOW, HIGH, Y * per_30), density=True)
    np.testing.assert_allclose(low_ends(years), low_ends(30 * Y))


@pytest.mark.parametrize(
    "comment", ["1e6 simulated events", "made from run.log", "tolerance 1e-6, 5% resolution"]
)
def test_an_ordinary_comment_is_neither_a_header_nor_a_scale(comment):
    name = table(f"# {comment}", *R.T)
    np.testing.assert_allclose(low_ends(Y, hep.read(name)), low_ends(Y))
    np.testing.assert_array_equal(read_array(name, "K", None).values, R)


def test_a_table_past_the_limit_is_refused_before_it_is_parsed(monkeypatch):
    monkeypatch.setattr("fastsb.common.files.text.MAX_ENTRIES", 100)
    monkeypatch.setattr("fastsb.common.validation.MAX_ENTRIES", 100)
    with pytest.raises(ValueError, match="past the limit"):
        hep.read(table("n", ["7", "oops", *range(200)]))


@pytest.mark.parametrize("header", ["t1 (%),t2 (%),t3 (%)", "# Probability [%]\nt1,t2,t3"])
def test_a_matrix_in_per_cent_is_refused(header):
    name = table(header, *R.T / 12)
    with pytest.raises(ValueError, match="as=contents"):
        low_ends(Y, hep.read(name))
    with pytest.raises(ValueError, match="as=contents"):
        read_array(name, "K", None)
    np.testing.assert_allclose(read_array(f"{name}:as=contents", "K", None).values, R / 12, 1e-5)


@pytest.mark.parametrize("cov", [np.diag((ERRORS / Y) ** 2), np.diag(ERRORS**-2)])
def test_a_relative_or_inverse_covariance_is_refused(cov):
    with pytest.raises(ValueError, match="far too little for 1800 counts"):
        low_ends(Y, cov=hep.read(table("", *cov)))


@pytest.mark.parametrize("header", ["sqrt(sumw2)", "error (68% CL)"])
def test_a_header_never_overrules_the_stated_form_of_an_error(header):
    name = table(f"counts,{header}", Y, ERRORS)
    with pytest.raises(ValueError, match="absolute="):
        hep.read(f"{name}:error=2")
    np.testing.assert_allclose(hep.read(f"{name}:absolute=2").variances, ERRORS**2)


def test_errors_belong_to_the_column_that_they_name():
    name = table("data,data_err,bkg,bkg_err", Y, ERRORS, [30, 20, 10], [9, 8, 7])
    np.testing.assert_allclose(hep.read(f"{name}:data").variances, ERRORS**2)
    np.testing.assert_allclose(hep.read(f"{name}:bkg").variances, [81, 64, 49])
    with pytest.raises(ValueError, match="unclear whether 'std'"):
        hep.read(table("mean,std,count", CENTRES, [3, 2, 5], Y) + ":count,skip=mean")


@pytest.mark.parametrize("header", ["t1,t2,t3", ",0,1,2"])
def test_a_first_column_may_rise_where_the_headers_explain_it(header):
    index = [[0, 1, 2]] if header[0] == "," else []
    for pick in ["", ":2..4"] if index else [""]:
        found = hep.read(table(header, *index, *R[::-1].T) + pick)
        np.testing.assert_array_equal(found.values, R[::-1])


def test_a_density_takes_its_backgrounds_and_covariance_with_it():
    widths, cov, background = np.diff(EDGES), np.diag(ERRORS**2) + 900, np.array([30, 20, 9])
    data = hep.read(table("low,high,dN/dE", LOW, HIGH, Y / widths), density=True)
    options = {"cov": cov / np.outer(widths, widths), "backgrounds": {"b": background / widths}}
    expected = low_ends(Y, cov=cov, backgrounds={"b": background})
    np.testing.assert_allclose(low_ends(data, **options), expected, rtol=1e-5)


def test_a_correlation_matrix_without_a_name_is_refused_until_it_is_declared():
    data, matrix = hep.read(table("n,error", Y, ERRORS)), 0.7 * np.eye(3) + 0.3
    with pytest.raises(ValueError, match="as=correlation"):
        low_ends(data, cov=hep.read(table("", *matrix)))
    expected = low_ends(Y, cov=matrix * np.outer(ERRORS, ERRORS))
    np.testing.assert_allclose(low_ends(data, cov=hep.read("t.csv:as=correlation")), expected)
    with pytest.raises(ValueError, match="their total covariance"):
        low_ends(data, cov=0.01 * matrix)


@pytest.mark.parametrize("header", ["a,b,c", "E=15,E=30,E=55", "true_10_20,true_20_40,true_40_70"])
def test_bins_that_are_only_named_keep_the_error_from_their_shape(header):
    found = hep.unfold(Y, hep.read(table(header, *R.T)), truth_axis=1, method="osb")
    np.testing.assert_allclose(found.low, low_ends(Y, response_error=True, shape_error=True))
    assert not np.allclose(found.low, low_ends(Y, response_error=True))
    assert f"are named {header.replace(',', ', ')}." in repr(found)


def test_the_result_says_how_each_file_was_read():
    data = hep.read(table("Run 7\nn,std,remarks", Y, ERRORS, ["ok", "", "ok"], name="y.csv"))
    cov = hep.read(table("", *np.diag(ERRORS**2), name="cov.csv"))
    notes = hep.unfold(data, hep.read(table("t1,t2,t3", *R.T)), cov=cov, **OSB).notes
    assert notes[0] == (
        "Read data from y.csv: 3 bins; numbers on lines 3 to 5; values: 'n'; error: 'std'; "
        "remarks: 'remarks'."
    )
    assert [note.split(":")[0] for note in notes[1:3]] == [
        "Read response from t.csv",
        "Read cov from cov.csv",
    ]


@pytest.mark.parametrize(
    ("shape", "separator", "decimal"),
    [
        ((400, 400), ",", "."),
        ((400, 400), ";", ","),
        pytest.param((60_000, 1), ",", ".", marks=pytest.mark.slow),
    ],
)
def test_a_table_takes_at_most_40_bytes_an_entry(shape, separator, decimal):
    values = np.random.default_rng(0).random(shape)
    np.savetxt("t.csv", values, delimiter=separator)
    Path("t.csv").write_text(Path("t.csv").read_text().replace(".", decimal))
    hep.read(table("n", Y, name="small.csv"))  # imports are not the table's
    for read in (lambda: hep.read("t.csv"), lambda: read_array("t.csv", "K", None)):
        tracemalloc.start()
        found = read().values
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        np.testing.assert_array_equal(found.reshape(shape), values)
        assert peak < 40 * values.size


def test_numbers_of_jets_have_no_shape_however_the_data_are_read():
    axes = [hist.axis.Integer(2, 5)] * 2
    integers = hist.Hist(*axes, data=R)
    tabled = hep.read(table("njets,2,3,4", [2, 3, 4], *R.T, name="R.csv"))
    expected = low_ends(Y, response_error=True)
    options = {"response_error": True, "shape_error": True}
    np.testing.assert_allclose(low_ends(hep.read(table("n", Y)), integers, **options), expected)
    np.testing.assert_allclose(low_ends(Y, tabled, **options), expected)
