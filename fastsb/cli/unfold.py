"""The command that unfolds histograms from files."""

from dataclasses import replace
from functools import partial, reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import numpy as np

from .files import Reader, split_source
from .options import constraint_names, decimal_option, method_option, named_method, run_options

if TYPE_CHECKING:
    from ..hep.histograms import Binned


def _by_name(option: str, items: tuple[str, ...]) -> dict[str, str]:
    named = {}
    for item in items:
        name, equals, value = item.partition("=")
        if not (name and equals and value) or name in named:
            raise click.BadParameter(
                f"write NAME=VALUE with a new name, not {item!r}", param_hint=option
            )
        named[name] = value
    return named


def _fraction(text: str) -> float:
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        raise ValueError(
            f"--background-error needs a number such as 0.1 or 10%, not {text!r}"
        ) from None


def _bins(reader: Reader, source: str) -> Any:
    if source.lower() == "all":
        return None
    return int(source) if source.isdecimal() else reader.array(source, "bins").ravel()


def _as_contents(density: "Binned") -> tuple["Binned", Any]:
    """A density times the volumes of its bins, and those volumes."""
    if any(axis.known_edges is None for axis in density.axes):
        raise ValueError(f"--density needs the edges of {density.name}, but its file has none")
    volumes = reduce(np.multiply.outer, [np.diff(axis.edges) for axis in density.axes])
    factor = np.pad(volumes, 1, constant_values=1.0)
    variances = None if density.variances is None else density.variances * factor**2
    contents = replace(density, values=density.values * factor, variances=variances)
    return contents, volumes.ravel(order="F")


@click.command()
@click.option("--data", required=True, metavar="SOURCE", help="The measured spectrum.")
@click.option("--response", required=True, metavar="SOURCE", help="The migration counts.")
@click.option(
    "--truth-axis",
    required=True,
    type=click.IntRange(0, 1),
    metavar="0|1",
    help="0 if the truth is on X, or down the rows of a table; else 1.",
)
@click.option("--truth", metavar="SOURCE", help="The generated spectrum, for the efficiency.")
@click.option("--measured", metavar="SOURCE", help="The simulated measured spectrum, for fakes.")
@click.option(
    "--true-flow",
    type=click.Choice(["unknown", "fakes"], case_sensitive=False),
    default="unknown",
    show_default=True,
    help="What events from the true flow bins are.",
)
@click.option("--background", multiple=True, metavar="NAME=SOURCE", help="Repeat for each.")
@click.option("--background-error", multiple=True, metavar="NAME=0.1", help="A relative error.")
@click.option("--shift", multiple=True, metavar="NAME=SOURCE", help="A shifted response.")
@click.option(
    "--response-error/--no-response-error",
    default=True,
    help="Allow for the simulation's statistics, as is the default.",
)
@click.option(
    "--response-variances",
    metavar="SOURCE",
    help="For a table, which has none; itself, if unweighted.",
)
@click.option("--cov", metavar="SOURCE", help="The data's total covariance.")
@click.option("--density", is_flag=True, help="The data, backgrounds and --cov are per unit width.")
@click.option(
    "--bins",
    multiple=True,
    metavar="EDGES",
    help="Wide edges, a number of bins, or all. Repeat for each axis.",
)
@click.option("--simultaneous", is_flag=True, help="Make all the intervals cover at once.")
@click.option(
    "--constraints",
    multiple=True,
    default=["nonnegative"],
    show_default=True,
    metavar="NAMES",
    help="Shapes of the density, joined by commas; or none.",
)
@method_option(linear=False)
@click.option(
    "--out",
    multiple=True,
    type=click.Path(path_type=Path),
    help="A .root, .csv, .json, .png, .pdf or .svg file, or .tar.gz for HEPData. Repeat for each.",
)
@click.option("--overwrite", is_flag=True, help="Replace output files that exist.")
@decimal_option
@run_options(level=0.95)
def unfold(out: tuple[Path, ...], overwrite: bool, as_json: bool, **options: Any) -> None:
    """Intervals for the true spectrum behind a measured histogram.

    A SOURCE is FILE.root:NAME, a HEPData table FILE.yaml[:NUMBER], FILE.npz:NAME, or a text table
    FILE.csv[:COLUMN].
    """
    from .. import hep
    from ..hep.writers import writer_for

    sources = [
        options[role]
        for role in ("data", "response", "truth", "measured", "cov", "response_variances")
    ]
    sources += [item.partition("=")[2] for item in options["background"] + options["shift"]]
    sources += options["bins"]
    inputs = {split_source(source)[0].resolve() for source in sources if source}
    for path in out:
        if path.resolve() in inputs:
            raise ValueError(f"{path} is an input, and writing it would destroy what it holds")
        writer_for(path, overwrite)
    result = hep.unfold(**_arguments(**options))
    click.echo(result.to_json() if as_json else result)
    for path in dict.fromkeys(out):
        hep.write(result, path, overwrite=overwrite)


def _arguments(
    decimal: str | None,
    density: bool,
    response_variances: str | None,
    background: tuple[str, ...],
    background_error: tuple[str, ...],
    shift: tuple[str, ...],
    **options: Any,
) -> dict[str, Any]:
    """The options as `hep.unfold` takes them, with their files read."""
    from ..hep.histograms import common_axes
    from .histograms import read_histogram

    reader = Reader(decimal)
    spectrum, matrix = (partial(read_histogram, reader, matrix=flag) for flag in (False, True))
    for role in ("data", "response", "truth", "measured", "cov"):
        if options[role] is not None:
            options[role] = (matrix if role in ("response", "cov") else spectrum)(
                options[role], role
            )
    if response_variances is not None:
        variances = matrix(response_variances, "response_variances").values
        options["response"] = replace(
            options["response"], variances=variances, lost_variances=False
        )
    backgrounds = {
        name: spectrum(source, name)
        for name, source in _by_name("--background", background).items()
    }
    if density:
        options["data"], volumes = _as_contents(options["data"])
        for name, one in backgrounds.items():
            axes = common_axes(name, one.axes, "data", options["data"].axes)
            backgrounds[name] = _as_contents(replace(one, axes=axes))[0]
        if options["cov"] is not None and options["cov"].shape == (len(volumes),) * 2:
            options["cov"] = options["cov"].values[1:-1, 1:-1] * np.outer(volumes, volumes)
    bins = [_bins(reader, source) for source in options["bins"]]
    return options | {
        "backgrounds": backgrounds,
        "background_errors": {
            name: _fraction(text)
            for name, text in _by_name("--background-error", background_error).items()
        },
        "shifts": {
            name: matrix(source, name) for name, source in _by_name("--shift", shift).items()
        },
        "bins": bins if len(bins) > 1 else bins[0] if bins else None,
        "constraints": constraint_names(options["constraints"]),
        "method": named_method(options["method"], None),
    }
