"""The commands and their options."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from .. import __version__, examples, tables
from ..intervals import interval
from ..methods import METHODS, AdaOSB, Method
from ..model.constraints import NAMES
from ..streams import Streams
from .inputs import ROLES, load_inputs

_METHODS: dict[str, Method] = METHODS | {
    method.name: method
    for method in (
        AdaOSB(sliced=False),
        AdaOSB(calibration="uniform"),
        AdaOSB(calibration="uniform", sliced=False),
    )
}
_SOURCE_HELP = {
    "K": "The response, one row for each bin of y.",
    "y": "The data.",
    "h": "The functional, or one in each row.",
    "sigma": "The noise's standard deviation: one number, or one for each bin.",
    "cov": "The noise's covariance, in place of --sigma.",
    "background": "A known background: one number, or one for each bin.",
    "A": "The rows of further constraints A x <= b.",
    "b": "Their limits.",
}


def _run_options(level: float) -> Callable[[Any], Any]:
    """The options that all commands share."""
    options = [
        click.option("--level", default=level, show_default=True, help="The confidence level."),
        click.option(
            "--seed", type=click.IntRange(0), metavar="N", help="Drawn and shown if not given."
        ),
        click.option(
            "--workers", type=click.IntRange(1), metavar="N", help="Threads; all cores by default."
        ),
        click.option("--json", "as_json", is_flag=True, help="Print JSON, with full precision."),
        click.option("--progress/--no-progress", default=None, help="By default on a terminal."),
    ]

    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _source_options(command: Any) -> Any:
    for role in reversed(ROLES):
        command = click.option(f"--{role}", role, metavar="SOURCE", help=_SOURCE_HELP[role])(
            command
        )
    return command


@click.group(context_settings={"help_option_names": ["--help"]})
@click.version_option(__version__, prog_name="fastsb")
def fastsb() -> None:
    """Confidence intervals for h'x, where y = K x + noise and x is constrained."""


@fastsb.command()
@click.argument("name", type=click.Choice(list(examples.EXAMPLES), case_sensitive=False))
@_run_options(level=0.68)
def example(
    name: str,
    level: float,
    seed: int | None,
    workers: int | None,
    as_json: bool,
    progress: bool | None,
) -> None:
    """Simulate one data set of an example, and compare the methods on it."""
    chosen, seed = examples.load(name), Streams.of(seed).seed
    y = chosen.simulate(seed)
    options: dict[str, Any] = {
        "level": level,
        "rng": seed,
        "workers": workers,
        "progress": progress,
    }
    results = {
        method: interval(chosen.problem, y, chosen.h, method=method, **options)
        for method in METHODS
    }
    if as_json:
        report = {"example": name, "truth": chosen.truth, "seed": seed, "y": y.tolist()}
        click.echo(json.dumps(report | {"results": {m: r.to_dict() for m, r in results.items()}}))
        return
    body = [
        [
            method,
            *tables.rows(result)[0],
            "yes" if result.low <= chosen.truth <= result.high else "no",
        ]
        for method, result in results.items()
    ]
    click.echo(f"{name} at level {level:g}, seed {seed}\ntrue value: {chosen.truth:.7g}\n")
    click.echo(tables.render(body, ["method", *tables.HEADERS, "covers"]))


@fastsb.command("interval")
@click.argument(
    "bundle",
    metavar="[FILE.npz]",
    required=False,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
)
@_source_options
@click.option(
    "--constraints",
    multiple=True,
    metavar="NAMES",
    help=f"Any of {', '.join(NAMES)}, joined by commas; or none.",
)
@click.option(
    "--method",
    type=click.Choice(list(_METHODS), case_sensitive=False),
    default="adaosb",
    show_default=True,
)
@click.option(
    "--decimal",
    type=click.Choice(["point", "comma"]),
    help="The decimal mark of text files, where that is ambiguous.",
)
@_run_options(level=0.95)
def interval_command(
    bundle: Path | None,
    constraints: tuple[str, ...],
    method: str,
    decimal: str | None,
    level: float,
    seed: int | None,
    workers: int | None,
    as_json: bool,
    progress: bool | None,
    **sources: str | None,
) -> None:
    """Intervals for your own files.

    A SOURCE is an .npy, .npz or CSV file; FILE:NAME for one array of an .npz or one column of a
    CSV; or numbers such as 1,0,-1. FILE.npz supplies the arrays that are named like the options.
    """
    problem, y, h = load_inputs(bundle, sources, constraints, decimal)
    result = interval(
        problem,
        y,
        h,
        level=level,
        method=_METHODS[method],
        rng=seed,
        workers=workers,
        progress=progress,
    )
    click.echo(result.to_json() if as_json else result)
