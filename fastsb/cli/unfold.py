"""The command that unfolds histograms from files."""

from typing import Any

import click

from ..common.files.sources import Source
from .options import (
    alternative_option,
    constraint_names,
    method_option,
    named_method,
    run_options,
    smooth_constraint,
    smooth_options,
)
from .publishing import Outputs, bins_option, by_name, output_options, read_bins
from .shifts import shift_options, shift_sources


def _fraction(option: str, text: str) -> float:
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        raise ValueError(f"{option} needs a number such as 0.1 or 10%, not {text!r}") from None


def _luminosity(text: str | None) -> tuple[Any, ...] | None:
    if text is None:
        return None
    words = [word.strip() for word in text.split(",")]
    if len(words) not in (2, 3) or words[0].endswith("%"):
        raise ValueError(f"write --luminosity VALUE,ERROR[,UNIT], as in 140,2%,1/fb, not {text!r}")
    return *(_fraction("--luminosity", word) for word in words[:2]), *words[2:]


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
@shift_options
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
@bins_option
@click.option("--normalise", is_flag=True, help="Give fractions of the total in range.")
@click.option("--per-width", is_flag=True, help="Divide by each wide bin's width.")
@click.option(
    "--luminosity", metavar="VALUE,ERROR[,UNIT]", help="For cross sections, as in 140,2%,1/fb."
)
@click.option("--simultaneous", is_flag=True, help="Make all the intervals cover at once.")
@click.option(
    "--constraints",
    multiple=True,
    default=["nonnegative"],
    metavar="NAMES",
    help="Shapes of the density, joined by commas; or none.",
)
@smooth_options
@alternative_option
@method_option(linear=False)
@output_options
@run_options(level=0.95, several=True)
def unfold_files(**options: Any) -> None:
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
    from ..hep import unfold

    named = by_name("--background", options.pop("background"))
    shifts = shift_sources(options.pop("shift"), options.pop("shifts"), list(named))
    roles = "data", "response", "truth", "measured", "cov", "response_variances", "reference"
    sources = [*filter(None, map(options.get, roles)), *named.values(), *shifts.values()]
    sources += options["bins"]
    outputs = Outputs.taken_from(options, sources)
    result = unfold(**_arguments(sources, named, shifts, **options))
    outputs.deliver(result, options["workers"], options["progress"])


def _arguments(
    sources: list[str],
    backgrounds: dict[str, str],
    shift_sources: dict[tuple[str, ...], str],
    decimal: str | None,
    density: bool,
    response_variances: str | None,
    background_error: tuple[str, ...],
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
    for role in ("truth", "measured", "cov", "reference"):
        options[role] = options[role] and read_as(options[role], role, matrix=role == "cov")
    shifts: dict[str, Any] = {}
    for (*keys, last), source in shift_sources.items():
        inner = shifts
        for key in keys:
            inner = inner.setdefault(key, {})
        is_matrix = last == "response" and keys[-1] != "backgrounds"
        inner[last] = read_as(source, keys[0], matrix=is_matrix)
    errors = by_name("--background-error", background_error)
    smooth = smooth_constraint(*map(options.pop, ("reference", "step", "bend")))
    return options | {
        "backgrounds": {name: read_as(source, name) for name, source in backgrounds.items()},
        "background_errors": {
            name: _fraction("--background-error", text) for name, text in errors.items()
        },
        "shifts": shifts,
        "bins": read_bins(options["bins"], decimal),
        "luminosity": _luminosity(options["luminosity"]),
        "constraints": [*constraint_names(options["constraints"], bool(smooth)), *smooth],
        "method": named_method(options["method"], None),
    }
