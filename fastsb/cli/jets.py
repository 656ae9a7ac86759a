"""The example of a whole analysis, from histograms to a figure and a submission."""

import json
from itertools import count
from pathlib import Path
from typing import Any

import click
import numpy as np

from ..common.files.writing import check_target
from ..common.reporting import to_plain
from ..constraints.smooth import Smooth

_FILES = ["histograms.root", "likelihood.json", "spectrum.png", "spectrum.pdf", "submission.tar.gz"]
_WIDE_BINS = 10
_POWER = 0.3  # by which nature's spectrum is harder than the simulation's


def run_jets(out: Path | None, as_json: bool, level: float | None, **options: Any) -> None:
    from .. import hep
    from ..hep.writers import writer_for

    folders = (Path(f"jets-{i}" if i > 1 else "jets") for i in count(1))
    out = out or next(path for path in folders if not path.exists())
    jets = hep.simulate_jets(reweight=lambda pt: (pt / 130) ** _POWER, rng=options["rng"])
    out.mkdir(parents=True, exist_ok=True)
    histograms, likelihood, *products = (out / name for name in _FILES)
    for path in (histograms, likelihood, *products):
        check_target(path, remedy="choose another --out")
    for path in products:
        writer_for(path, overwrite=False)

    bounds = hep.smoothness(jets.arguments["truth"], jets.generators)
    options |= {"level": [0.68, 0.95] if level is None else level}
    options |= {"constraints": Smooth(step=bounds.step), "bins": _WIDE_BINS, "per_width": True}
    result = hep.unfold(**jets.arguments, **options)

    def in_wide_bins(cross_sections: Any) -> Any:
        return cross_sections.reshape(_WIDE_BINS, -1).sum(axis=1) / np.diff(result.edges)

    luminosity, truth = jets.arguments["luminosity"][0], in_wide_bins(jets.cross_sections)
    predictions = {"nature": truth}
    predictions |= {
        name: in_wide_bins(one.values() / luminosity) for name, one in jets.generators.items()
    }
    effort = {name: options[name] for name in ("workers", "progress")}
    tests = {name: result.test(values, **effort) for name, values in predictions.items()}
    if as_json:
        report = {"example": "jets", "seed": result.seed, "truth": truth, "smoothness": bounds}
        report |= {"result": result, "breakdown": result.breakdown(), "tests": tests}
        click.echo(json.dumps(to_plain(report)))
    else:
        verdicts = [
            f"{name}: p {'<' if test.is_upper_bound else '='} {test.pvalue:.2g}"
            for name, test in tests.items()
        ]
        joint = f"Joint tests of all bins: {'; '.join(verdicts)}."
        click.echo("\n\n".join(map(str, [bounds, result, result.breakdown(), joint])))
    jets.write(histograms)
    result.save(likelihood)
    qualifiers = {"RE": "P P --> JET X", "SQRT(S)": "13 TeV"}
    for path in products:
        hep.write(result, path, predictions=predictions, qualifiers=qualifiers)
    click.echo(f"fastsb: wrote {', '.join(_FILES)} to {out}", err=True)
