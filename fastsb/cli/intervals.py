"""The commands that give intervals for one data set."""

import json
import warnings
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import Any

import click

from ..common import Floats, Streams, Table
from ..common.errors import PoorFitWarning
from ..common.reporting import to_plain
from ..examples import load
from ..inference import intervals
from ..inference.results import HEADERS, footing, table_rows
from ..problem import Problem, model_of
from .companions import COMPANIONS, Demonstration
from .inputs import load_inputs, problem_options
from .jets import run_jets
from .options import (
    alternative_option,
    example_name,
    folder_option,
    method_option,
    named_method,
    plot_option,
    run_options,
    save_option,
)
from .output import check_figure, save_figure, show


@click.command()
@example_name("jets", *COMPANIONS)
@plot_option("The figure of sps or toy-detector; by default NAME.png, or the next free name.")
@folder_option("The folder for the files of jets; by default jets, or the next free name.")
@run_options(level=None)
def example(name: str, as_json: bool, plot: Path | None, out: Path | None, **options: Any) -> None:
    """Simulate one data set of an example, and compare the methods on it.

    The level is 0.68 by default, and 0.8 for sps. jets is a whole analysis at 0.68 and 0.95, from
    histograms to a figure and a HEPData submission. retrieval has a nonlinear model.
    """
    seed = options["rng"] = Streams.of(options["rng"]).seed
    if plot and name not in COMPANIONS:
        raise click.UsageError(f"--plot is for {' and '.join(COMPANIONS)}; see `fastsb study`")
    if name == "jets":
        return run_jets(out, as_json, **options)
    if out:
        raise click.UsageError("--out is for jets")
    demonstrate, usual = COMPANIONS.get(name, (None, 0.68))
    options["level"] = usual if options["level"] is None else options["level"]
    if demonstrate:
        return _companion(name, partial(demonstrate, **options), seed, as_json, plot)
    chosen = load(name)
    y, truth = chosen.simulate(seed), chosen.truth
    find = partial(intervals.interval, chosen.problem, y, chosen.h, **options)
    results = {method: find(method=method) for method in ("adaosb", "osb", "ssb")}
    if not model_of(chosen.problem).is_linear:
        once = chosen.linearised()
        with warnings.catch_warnings(action="ignore", category=PoorFitWarning):  # its status tells
            results["adaosb, linearised once"] = intervals.interval(once, y, chosen.h, **options)
    check = _model_check(chosen.problem, y, seed, options)
    if as_json:
        report = {"example": name, "truth": truth, "seed": seed, "y": y, "check": check}
        click.echo(json.dumps(to_plain(report | {"results": results})))
        return
    body = [
        [method, *table_rows(result)[0], "yes" if result.low <= truth <= result.high else "no"]
        for method, result in results.items()
    ]
    click.echo(f"{name} at level {options['level']:g}, seed {seed}\ntrue value: {truth:.7g}")
    click.echo(f"{check.verdict}\n")
    click.echo(Table(body, ["method", *HEADERS, "covers"]).render())
    for sentence in footing(results["adaosb"]):
        click.echo(sentence)


def _model_check(problem: Problem, y: Floats, seed: int, options: dict[str, Any]) -> Any:
    from ..gof import check

    return check(problem, y, rng=seed, workers=options["workers"], progress=options["progress"])


def _companion(
    name: str, demonstrate: Callable[[], Demonstration], seed: int, as_json: bool, plot: Path | None
) -> None:
    if plot is None and find_spec("matplotlib"):
        names = (Path(f"{name}-{i}.png" if i > 1 else f"{name}.png") for i in count(1))
        plot = next(path for path in names if not path.exists())
    if plot:
        check_figure(plot)
    text, report, draw = demonstrate()
    click.echo(json.dumps({"example": name, "seed": seed} | to_plain(report)) if as_json else text)
    if plot:
        with save_figure(plot, panels=2) as axes:
            draw(axes)
    said = f"wrote {plot}" if plot else 'the figure needs pip install ".[plot]"'
    click.echo(f"fastsb: {said}", err=True)


@click.command()
@problem_options("y", "pilot")
@alternative_option
@method_option(linear=True)
@save_option
@run_options(level=0.95, several=True)
def interval(method: str, as_json: bool, save: Path | None, **options: Any) -> None:
    """Intervals or limits for your own files.

    A SOURCE is an .npy, .npz or CSV file; FILE:NAME for one array of an .npz or one column of a
    CSV; or numbers such as 1,0,-1. FILE.npz supplies the arrays that are named like the options.
    FILE:2..5 picks several columns, FILE:skip=1 drops one, and FILE:lines=3.. picks the lines.
    """
    problem, arrays, readings = load_inputs(options)
    chosen = named_method(method, arrays.get("pilot"))
    result = intervals.interval(problem, arrays["y"], arrays["h"], method=chosen, **options)
    if save:
        result.save(save)
    if not model_of(problem).has_likelihood:  # and so no scale to check a fit against
        return show(result.to_dict() if as_json else str(result), readings)
    check = _model_check(problem, arrays["y"], result.seed, options)
    report = result.to_dict() | {"check": check.to_dict()}
    show(report if as_json else f"{check.verdict}\n{result}", readings)
