"""Draw the figures of the README and the manual: `python docs/figures.py`."""

import contextlib
import doctest
import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

import fastsb

DOCS = Path(__file__).resolve().parent
LEVEL = 0.68


def names_in(page: Path) -> dict:
    """Those that a page's examples define."""
    names = {}
    for example in doctest.DocTestParser().get_examples(page.read_text()):
        exec(example.source, names)
    return names


def spectrum() -> Figure:
    """The README's example, and the same call for three more ranges of energy."""
    readme = names_in(DOCS.parent / "README.md")
    problem, counts, energy = readme["problem"], readme["counts"], readme["energy"]
    # The README's counts were simulated from this spectrum.
    x = 450 * np.exp(-energy / 2.5) + 350 * stats.norm.pdf(energy, 5, 0.5)
    H, edges = np.repeat(np.eye(4), 4, axis=1), np.arange(0, 9, 2)
    result = fastsb.interval(problem, counts, H, level=LEVEL, rng=0)

    figure = Figure(figsize=(8.5, 2.5), layout="constrained")
    left, right = figure.subplots(1, 2)
    centres = readme["edges"][:-1] + 0.5
    left.errorbar(centres, counts, np.sqrt(counts), 0.5, fmt="o", color="0.15", markersize=3)
    left.set(xlabel="measured energy [GeV]", ylabel="counts per GeV", xlim=(0, 8), ylim=(0, None))
    fastsb.plot.spectrum(result, edges, truth=H @ x, ax=right)
    right.set(xlabel="true energy [GeV]", ylabel="events per 2 GeV", xlim=(0, 8), ylim=(0, 1800))
    handles, _ = right.get_legend_handles_labels()
    right.legend(handles, ["simulated truth", "68% interval"], ncols=2, frameon=False)
    return figure


def construction() -> Figure:
    """The set B, the llr and the critical value, for the sum of two non-negative unknowns."""
    K, y, h = np.array([[0.8, 0.3], [0.2, 0.7]]), np.array([1.0, 0.7]), np.array([1.0, 1.0])
    problem = fastsb.Problem(K, noise=fastsb.Gaussian(sigma=1), constraints="nonnegative")
    result = fastsb.interval(problem, y, h, level=LEVEL, method=fastsb.AdaOSB(draws=50_000), rng=0)
    ends = np.array([result.low, result.high])

    def critical_value(mu: float) -> float:
        points = np.linspace([0, mu], [mu, 0], 7)
        in_b = np.sum((y - points @ K.T) ** 2, axis=1) <= stats.chi2.isf(result.eta, len(y))
        options = {"level": LEVEL + result.eta, "draws": 30_000, "rng": 0}
        return max(fastsb.null_quantile(problem, x, h, **options) for x in points[in_b])

    figure = Figure(figsize=(9.5, 3.9), layout="constrained")
    left, right = figure.subplots(1, 2, gridspec_kw={"wspace": 0.1})
    fastsb.plot.berger_boos(problem, y, h, level=LEVEL, size=900, rng=0, ax=left)
    slices = [left.plot([0, mu], [mu, 0], color="C1", linewidth=2.5)[0] for mu in ends]
    slices[0].set_label("slices at the two ends")
    left.legend(fontsize="small")
    left.set_title("The set B")

    mu = np.linspace(0, 4.2, 29)
    right.plot(mu, fastsb.llr(problem, y, h, mu), color="0.15", label="llr of the data")
    critical = [critical_value(value) for value in mu]
    right.plot(mu, critical, color="C0", label="critical value of adaOSB")
    right.axhline(
        stats.chi2.ppf(LEVEL, 1), color="0.5", linestyle="--", label="critical value of osb"
    )
    right.axvspan(*ends, color="C1", alpha=0.15, linewidth=0, label="68% interval")
    right.plot(ends, result.critical, "o", color="C1")
    right.set(xlabel="mu, a trial value of x[0] + x[1]", ylabel="llr", xlim=(0, 4.2), ylim=(0, 2.6))
    right.legend(fontsize="small", loc="upper center")
    right.set_title("The llr and its critical value")
    return figure


def questions() -> Figure:
    page = names_in(DOCS / "questions.md")
    given = page["problem"], page["y"]
    figure = Figure(figsize=(10, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    fastsb.plot.confidence_curve(fastsb.confidence_curve(*given, page["first"], rng=0), ax=left)
    regions = [fastsb.region(*given, np.eye(2), level=level, rng=0) for level in (0.95, LEVEL)]
    fastsb.plot.region(regions, ax=right)
    left.set(xlabel="the first channel")
    right.set(xlabel="the first channel", ylabel="the second channel")
    return figure


def unfolding() -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        page = names_in(DOCS / "unfolding.md")
    result, generators = page["result"], page["generators"]
    spectra = {"nature": page["jets"].cross_sections}
    spectra |= {name: one.values() / 20 for name, one in generators.items()}
    widths = np.diff(result.edges)
    theories = {name: one.reshape(10, 3).sum(axis=1) / widths for name, one in spectra.items()}
    fastsb.hep.write(result, DOCS / "jets.png", predictions=theories, overwrite=True)
    scan = fastsb.hep.sensitivity(result, generators=generators)
    fastsb.plot.sensitivity(scan).figure.savefig(DOCS / "sensitivity.png", dpi=110)


if __name__ == "__main__":
    unfolding()
    for draw in (spectrum, construction, questions):
        draw().savefig(DOCS / f"{draw.__name__}.png", dpi=110)
