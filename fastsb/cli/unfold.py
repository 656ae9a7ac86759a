"""The command that unfolds histograms from files."""

from pathlib import Path
from typing import Any

import click

from ..common.files.arrays import read_array
from ..common.files.sources import Source
from .options import (
    alternative_option,
    constraint_names,
    decimal_option,
    method_option,
    named_method,
    run_options,
    save_option,
)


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


def _bins(source: str, decimal: str | None) -> Any:
    if source.lower() == "all":
        return None
    return int(source) if source.isdecimal() else read_array(source, "bins", decimal).values.ravel()


@click.command("unfold")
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
    help="What events from the true flow bins are.",
)
@click.option("--background", multiple=True, metavar="NAME=SOURCE", help="Repeat for each.")
@click.option("--background-error", multiple=True, metavar="NAME=0.1", help="A relative error.")
@click.option("--shift", multiple=True, metavar="NAME=SOURCE", help="A shifted response.")
@click.option(
    "--response-error/--no-response-error",
    default=True,
    help="Allow for the simulation's statistics and shape.",
)
@click.option(
    "--shape-error/--no-shape-error",
    default=True,
    help="Allow for the spectrum's shape within a true bin.",
)
@click.option(
    "--response-variances",
    metavar="SOURCE",
    help="The sums of squared weights, for a weighted table.",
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
    metavar="NAMES",
    help="Shapes of the density, joined by commas; or none.",
)
@alternative_option
@method_option(linear=False)
@click.option(
    "--out",
    multiple=True,
    type=click.Path(path_type=Path),
    help="A .root, .csv, .json, .png, .pdf or .svg file, or .tar.gz for HEPData. Repeat for each.",
)
@click.option("--overwrite", is_flag=True, help="Replace output files that exist.")
@save_option
@decimal_option
@run_options(level=0.95, several=True)
def unfold_files(
    out: tuple[Path, ...], overwrite: bool, save: Path | None, as_json: bool, **options: Any
) -> None:
    """Intervals for the true spectrum behind a measured histogram.

    A SOURCE is FILE.root:NAME, a HEPData table FILE.yaml[:NUMBER], FILE.npz:NAME, or a text table
    FILE.csv[:COLUMNS]. Settings may follow, joined by commas, as in FILE.csv:counts,error=spread.

    \b
    low= high= label=                     columns that give the bins
    error=                                the column of errors, or error=none
    absolute= variance=                   the same, in this form whatever its header says
    relative= percent=
    other= skip=                          columns of other spectra, or of no interest
    lines=FIRST..LAST                     the lines that hold the numbers
    order=sorted|file                     the order that unlabelled inputs have
    as=contents|density|correlation       what the values are
    missing=0                             HEPData's absent values are counts of 0
    """
    from ..hep import unfold, write
    from ..hep.writers import writer_for

    roles = "data", "response", "truth", "measured", "cov", "response_variances"
    sources = [options[role] for role in roles]
    sources += [item.partition("=")[2] for item in options["background"] + options["shift"]]
    sources += options["bins"]
    inputs = {Source.of(source).path.resolve() for source in sources if source}
    for path in out:
        if path.resolve() in inputs:
            raise ValueError(f"{path} is an input, and writing it would destroy what it holds")
        if save and path.resolve() == save.resolve():
            raise ValueError(f"--out and --save both name {path}")
        writer_for(path, overwrite)
    result = unfold(**_arguments([*filter(None, sources)], **options))
    click.echo(result.to_json() if as_json else result)
    if save:
        result.save(save)
    for path in dict.fromkeys(out):
        write(result, path, overwrite=overwrite)


def _arguments(
    sources: list[str],
    decimal: str | None,
    density: bool,
    response_variances: str | None,
    background: tuple[str, ...],
    background_error: tuple[str, ...],
    shift: tuple[str, ...],
    **options: Any,
) -> dict[str, Any]:
    """The options as `hep.unfold` takes them, with their files read."""
    from ..hep import Reading, read
    from ..hep.reading import NOT_TABLES

    def read_as(source: str, role: str, matrix: bool = False, **more: Any) -> Reading:
        # A column that is another input needs no further explanation.
        own, parts = Source.of(source), map(Source.of, sources)
        others = [x.name for x in parts if x.path == own.path and x.name not in ("", own.name)]
        if own.name and others and own.path.suffix.lower() not in NOT_TABLES:
            source += f",other={','.join(others)}"
        return read(source, role=role, matrix=matrix, decimal=decimal, **more)

    options["data"] = read_as(options["data"], "data", density=density)
    response = options["response"]
    options["response"] = read_as(response, "response", True, variances=response_variances)
    for role in ("truth", "measured", "cov"):
        options[role] = options[role] and read_as(options[role], role, matrix=role == "cov")
    named, shifts = _by_name("--background", background), _by_name("--shift", shift)
    errors = _by_name("--background-error", background_error)
    bins = [_bins(source, decimal) for source in options["bins"]]
    return options | {
        "backgrounds": {name: read_as(source, name) for name, source in named.items()},
        "background_errors": {name: _fraction(text) for name, text in errors.items()},
        "shifts": {name: read_as(source, name, matrix=True) for name, source in shifts.items()},
        "bins": bins if len(bins) > 1 else bins[0] if bins else None,
        "constraints": constraint_names(options["constraints"]),
        "method": named_method(options["method"], None),
    }
