"""The commands that give intervals for one data set."""

import json
from typing import Any

import click

from .. import examples, gof, intervals, tables
from ..methods import METHODS
from ..reporting import Table
from ..streams import Streams
from .inputs import load_inputs
from .options import (
    example_name,
    method_option,
    named_method,
    problem_options,
    run_options,
    take_sources,
)


@click.command()
@example_name
@run_options(level=0.68)
def example(name: str, as_json: bool, **options: Any) -> None:
    """Simulate one data set of an example, and compare the methods on it."""
    chosen = examples.load(name)
    seed = options["rng"] = Streams.of(options["rng"]).seed
    y, truth = chosen.simulate(seed), chosen.truth
    results = {
        method: intervals.interval(chosen.problem, y, chosen.h, method=method, **options)
        for method in METHODS
    }
    check = gof.check(chosen.problem, y, rng=seed, workers=options["workers"])
    if as_json:
        report = {"example": name, "truth": truth, "seed": seed, "y": y.tolist()}
        report["check"] = check.to_dict()
        click.echo(json.dumps(report | {"results": {m: r.to_dict() for m, r in results.items()}}))
        return
    body = [
        [method, *tables.rows(result)[0], "yes" if result.low <= truth <= result.high else "no"]
        for method, result in results.items()
    ]
    click.echo(f"{name} at level {options['level']:g}, seed {seed}\ntrue value: {truth:.7g}")
    click.echo(f"{check.verdict}\n")
    click.echo(Table(body, ["method", *tables.HEADERS, "covers"]).render())


@click.command()
@problem_options(without="x")
@method_option(linear=True)
@run_options(level=0.95)
def interval(method: str, as_json: bool, **options: Any) -> None:
    """Intervals for your own files.

    A SOURCE is an .npy, .npz or CSV file; FILE:NAME for one array of an .npz or one column of a
    CSV; or numbers such as 1,0,-1. FILE.npz supplies the arrays that are named like the options.
    """
    problem, arrays = load_inputs(*take_sources(options))
    chosen = named_method(method, arrays.get("pilot"))
    result = intervals.interval(problem, arrays["y"], arrays["h"], method=chosen, **options)
    check = gof.check(problem, arrays["y"], rng=result.seed, workers=options["workers"])
    report = result.to_dict() | {"check": check.to_dict()}
    click.echo(json.dumps(report) if as_json else f"{check.verdict}\n{result}")
