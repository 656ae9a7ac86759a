"""The figure and the submission of an unfolding, and its reuse from the saved file."""

import csv
import io
import json
import tarfile
from functools import cache

import hist
import numpy as np
import pytest
import uproot
import yaml
from hepdata_validator.full_submission_validator import FullSubmissionValidator
from matplotlib.figure import Figure
from scipy.stats import chi2

import fastsb
from fastsb import Smooth, hep
from fastsb.common.figures import typeset
from tests.helpers import ends, new_axes, run_python
from tests.hep.histograms import COUNTS, EDGES, TRUTH, Y, falling, filled

OSB = {"truth_axis": 1, "method": "osb"}
ASSUMED = "changes by at most a factor of 1.1"


@cache
def jets(**changes):
    options = {"bins": 5, "per_width": True, "level": (0.68, 0.95), "method": "osb", "rng": 0}
    arguments = hep.simulate_jets(rng=0).arguments
    return hep.unfold(**arguments, constraints=Smooth(step=1.1), **options | changes)


def test_a_test_of_a_regular_problem_is_its_chi_square():
    options = {"truth": TRUTH, "cov": np.diag(Y), "constraints": None, "response_error": False}
    result = hep.unfold(Y, filled(COUNTS), per_width=True, luminosity=(2, 0), **OSB, **options)
    x = np.array([450.0, 500, 400])
    expected = chi2.sf(np.sum((Y - COUNTS / TRUTH @ x) ** 2 / Y), 3)
    for prediction in (values := x / 2 / np.diff(EDGES), filled(values)):
        assert result.test(prediction).pvalue == pytest.approx(expected, rel=1e-6)
    for prediction, cause in (
        ([1, 2], "needs a value for each"),
        (filled(x, [0, 1, 3, 4]), "edge at 3"),
    ):
        with pytest.raises(ValueError, match=cause):
            result.test(prediction)


def test_a_prediction_in_another_unit_is_refused(tmp_path):
    def tested(unit):
        (tmp_path / "a.csv").write_text("\n".join([f"value [{unit}]", *map(str, jets().estimate)]))
        return jets().test(hep.read(tmp_path / "a.csv"), method="osb")

    assert tested("pb GeV^-1").pvalue > 0.9
    for unit in ("fb/GeV", "pb"):
        with pytest.raises(ValueError, match=f"is in {unit}, but the result in pb/GeV"):
            tested(unit)


def test_fractions_may_be_rounded_but_must_be_fractions():
    result = hep.unfold(Y, filled(COUNTS), normalise=True, per_width=True, **OSB)
    rounded, exact = (
        result.test(one / np.diff(EDGES), method="osb") for one in ([0.333] * 3, [1 / 3] * 3)
    )
    assert rounded.llr == pytest.approx(exact.llr)
    with pytest.raises(ValueError, match="add up to 3 and not 1"):
        result.test([1, 1, 0.5])


def test_other_bins_are_those_of_another_unfolding():
    arguments, _ = falling()
    arguments |= {"constraints": Smooth(step=1.2), "luminosity": (5, 0.03), "response_error": False}
    changes = {"normalise": True, "per_width": True, "level": 0.9}
    again = hep.unfold(**arguments, bins=3).rebin([0, 5, 7, 20], **changes)
    assert again.to_dict() == hep.unfold(**arguments | changes, bins=[0, 5, 7, 20]).to_dict()
    with pytest.raises(ValueError, match="this likelihood does not hold"):
        again.rebin([0, np.inf], per_width=False)


def test_a_file_without_the_likelihood_says_so(tmp_path):
    hep.write(jets(), tmp_path / "plain.json")
    loaded = fastsb.load(tmp_path / "plain.json")
    assert (str(loaded), str(loaded.breakdown())) == (str(jets()), str(jets().breakdown()))
    for ask in (lambda: loaded.test(loaded.estimate), lambda: loaded.rebin(2)):
        with pytest.raises(ValueError, match="write the result by `save`"):
            ask()


def test_a_second_program_reproduces_the_intervals_from_the_submission(tmp_path):
    result = jets(bins=2, method="adaosb", level=0.68)
    hep.write(result, tmp_path / "submission.tar.gz")
    with tarfile.open(tmp_path / "submission.tar.gz") as archive:
        (tmp_path / "only.json").write_bytes(archive.extractfile("likelihood.json").read())
    code = """
import fastsb, json
result = fastsb.load("only.json")
again, test = result.rebin(result.edges), result.test(1.05 * result.simulation)
print(json.dumps([again.low.tolist(), again.high.tolist(), test.pvalue]))
"""
    low, high, pvalue = json.loads(run_python(code, cwd=tmp_path))
    assert (low, high) == (result.low.tolist(), result.high.tolist())
    assert 0.01 < pvalue == result.test(1.05 * result.simulation).pvalue < 1


def tables_in(path):
    assert FullSubmissionValidator().validate(archive=str(path))
    with tarfile.open(path) as archive:
        names = ("unfolded_spectrum", "breakdown")
        return [yaml.safe_load(archive.extractfile(f"{name}.yaml")) for name in names]


def errors_of(entry):
    """hepdata_lib writes two equal sides as one."""
    pairs = [one.get("asymerror") for one in entry["errors"]]
    return np.array(
        [
            [pair["minus"], pair["plus"]] if pair else [-one["symerror"], one["symerror"]]
            for one, pair in zip(entry["errors"], pairs, strict=True)
        ]
    )


def test_hepdata_has_values_errors_units_qualifiers_and_the_breakdown(tmp_path):
    extras = {"groups": {"detector": ["scale*", "resolution"]}, "qualifiers": {"SQRT(S)": "13 TeV"}}
    hep.write(result := jets(), tmp_path / "out.tar.gz", **extras)
    spectrum, breakdown = tables_in(tmp_path / "out.tar.gz")
    assert spectrum["independent_variables"][0]["header"] == {"name": "jet $p_T$", "units": "GeV"}
    for column, one in zip(spectrum["dependent_variables"], result.by_level(), strict=True):
        assert column["header"] == {"name": "Cross section per unit width", "units": "pb/GeV"}
        qualifiers = {entry["name"]: entry["value"] for entry in column["qualifiers"]}
        assert (qualifiers["Confidence level"], qualifiers["SQRT(S)"]) == (one.level, "13 TeV")
        assert ASSUMED in qualifiers["Assumptions"]
        written = np.array([entry["value"] + errors_of(entry)[0] for entry in column["values"]])
        np.testing.assert_allclose(written, ends(one), rtol=1e-4)
        assert np.all((written - ends(one)) * [-1, 1] > -1e-12)
    totals, parts = (table["dependent_variables"][0]["values"] for table in (spectrum, breakdown))
    assert "detector" in [one["label"] for one in parts[0]["errors"]]
    for total, own in zip(totals, parts, strict=True):
        np.testing.assert_allclose(
            np.linalg.norm(errors_of(own), axis=0), abs(errors_of(total)[0]), 1e-3
        )


def test_an_unbounded_bin_has_no_value_in_hepdata(tmp_path):
    hep.write(hep.unfold([100], [[50, 0]], **OSB), tmp_path / "out.tar.gz")
    for table in tables_in(tmp_path / "out.tar.gz"):
        assert table["dependent_variables"][0]["values"][1] == {"value": "-"}


def test_every_table_of_a_rejected_fit_says_so(tmp_path):
    with pytest.warns(fastsb.PoorFitWarning):
        result = hep.unfold([900, 100], [[5000], [5000]], **OSB)
    hep.write(result, tmp_path / "out.tar.gz")
    for table in tables_in(tmp_path / "out.tar.gz"):
        assert "the data reject the model" in str(table["dependent_variables"][0]["qualifiers"])


def test_every_file_states_the_unit_and_the_assumption(tmp_path):
    for suffix in ("csv", "root", "json", "svg"):
        hep.write(jets(), tmp_path / f"out.{suffix}")
    row = next(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert float(row["estimate"]) == pytest.approx(jets().estimate[0], rel=1e-4)
    with uproot.open(tmp_path / "out.root") as file:
        assert file["estimate"].values().tolist() == jets().estimate.tolist()
        texts = [file["low_0"].title, " ".join(row.values())]
    texts += [(tmp_path / f"out.{suffix}").read_text() for suffix in ("json", "svg")]
    for text in texts:
        assert "pb/GeV" in text
        assert "the spectrum's ratio to the simulation" in text


def drawn(result, **options):
    figure = fastsb.plot.unfolded(result, ax=new_axes(), **options).figure
    figure.savefig(io.BytesIO(), dpi=20)
    return figure.axes


def test_a_steep_spectrum_has_logarithmic_axes_bands_and_ratios():
    result = jets()
    top, ratio = drawn(result, predictions={"theory": 1.2 * result.estimate})
    assert (top.get_xscale(), top.get_yscale(), ratio.get_yscale()) == ("log", "log", "linear")
    assert top.get_ylabel() == r"$\mathrm{d}\sigma$ / d(jet $p_T$)  [pb/GeV]"
    assert top.get_ylim()[0] < result.low.min() < result.high.max() < top.get_ylim()[1]
    steps = {patch.get_label(): patch.get_data() for patch in ratio.patches}
    np.testing.assert_allclose(steps["theory"].values, 1.2)
    np.testing.assert_allclose(steps["68% CL"].baseline, result.low[0] / result.estimate)
    np.testing.assert_allclose(steps["95% CL"].values, result.high[1] / result.estimate)
    (alone,) = drawn(hep.unfold(Y, filled(COUNTS), **OSB), ratio=False)
    assert (alone.get_xscale(), alone.get_yscale()) == ("linear", "linear")


@pytest.mark.parametrize(("alternative", "end"), [("less", "high"), ("greater", "low")])
def test_limits_are_lines_without_estimates(alternative, end):
    result = jets().rebin(5, alternative=alternative, level=0.95)
    (ax,) = drawn(result)
    (lines,) = ax.collections
    assert [one[0, 1] for one in lines.get_segments()] == getattr(result, end).tolist()
    assert ax.get_yscale() == "log"
    assert "estimate" not in ax.get_legend_handles_labels()[1]


def test_each_slice_has_a_panel_and_unequal_bins_show_as_densities():
    axes = hist.axis.StrCategory(["ee", "#mu#mu"], label="channel"), hist.axis.Variable(EDGES)
    response = hist.Hist(*axes, *axes)
    response[...] = 100 * np.eye(6).reshape(2, 3, 2, 3)
    result = hep.unfold([[100, 200, 300], [400, 500, 600]], response, **OSB)
    first, _, second, _ = drawn(result)
    assert [first.get_title(), second.get_title()] == ["channel: ee", r"channel: $\mu\mu$"]
    assert second.lines[-1].get_ydata() == pytest.approx([400, 500, 300], abs=0.34)


def test_it_keeps_to_its_own_place_in_a_larger_figure():
    left, right = Figure().subplots(1, 2)
    fastsb.plot.unfolded(hep.unfold([100, 50], [[50, 0, 0], [0, 50, 0]], **OSB), ax=right)
    assert all(ax.get_position().x0 > left.get_position().x1 for ax in right.figure.axes[1:])
    assert "no true bin is negative" in right.get_title()
    assert "unbounded" in right.get_legend_handles_labels()[1]


@pytest.mark.parametrize(
    ("label", "shown"),
    [
        (r"$m_{\mu\mu}$ [GeV]", r"$m_{\mu\mu}$ [GeV]"),
        ("jet p_{T} for |#eta|<2", r"jet $p_{T}$ for $|\eta|<2$"),
        (r"$\nonsense{$", r"\$\nonsense{\$"),
        ("#events", "#events"),
        ("cost in $", r"cost in \$"),
        ("n_jets", "n_jets"),
    ],
)
def test_mathematics_is_rendered_and_the_rest_stays_text(label, shown):
    assert typeset(label) == shown
