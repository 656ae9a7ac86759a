"""The commands that put new questions to a saved unfolding, and that help to choose its bounds."""

from pathlib import Path
from typing import Any

import click

from ..loading import load
from .options import (
    BOUND,
    decimal_option,
    method_option,
    named_method,
    plot_option,
    run_options,
    save_option,
)
from .output import check_figure, save_figure
from .publishing import Outputs, bins_option, by_name, output_options, read_bins

_saved_file = click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
_generator_option = click.option(
    "--generator",
    multiple=True,
    metavar="NAME=SOURCE",
    help="Another generator's spectrum, in the fine true bins. Repeat for each.",
)


def _unfolding(file: Path) -> Any:
    from ..hep import Unfolding

    if not isinstance(found := load(file), Unfolding):
        raise ValueError(f"{file} holds a {type(found).__name__}, and not an unfolding")
    return found


def _generators(items: tuple[str, ...], decimal: str | None) -> dict[str, Any]:
    from ..hep import read

    sources = by_name("--generator", items)
    return {name: read(source, role=name, decimal=decimal) for name, source in sources.items()}


@click.command()
@_saved_file
@bins_option
@click.option("--normalise/--no-normalise", default=None, help="Give fractions of the total.")
@click.option("--per-width/--no-per-width", default=None, help="Divide by each wide bin's width.")
@method_option(linear=False, default=None)
@output_options
@run_options(level=None, several=True)
def reuse(file: Path, bins: tuple[str, ...], **options: Any) -> None:
    """Test predictions against a saved unfolding, ask it for other bins, or write its files.

    FILE is what `fastsb unfold --save` wrote, or the likelihood.json of a HEPData submission. What
    no option changes stays as it is there. Predictions are always tested by adaosb.
    """
    outputs = Outputs.taken_from(options, [str(file), *bins])
    result, decimal = _unfolding(file), options.pop("decimal")
    options["method"] = options["method"] and named_method(options["method"], None)
    changes = (options[name] for name in ("normalise", "per_width", "method", "level", "rng"))
    if bins or any(one is not None for one in changes):
        result = result.rebin(read_bins(bins, decimal) if bins else result.edges, **options)
    outputs.deliver(result, options["workers"], options["progress"])


@click.command("sensitivity")
@_saved_file
@click.option("--step", type=BOUND, metavar="VALUES", help="The steps to try, joined by commas.")
@click.option("--bend", type=BOUND, metavar="VALUES", help="Or the bends.")
@_generator_option
@method_option(linear=False, default=None)
@plot_option("A .png, .pdf or .svg file for the figure.")
@save_option
@decimal_option
@run_options(level=None)
def scan_bounds(
    file: Path,
    generator: tuple[str, ...],
    plot: Path | None,
    save: Path | None,
    decimal: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """How the intervals of a saved unfolding depend on the smoothness that it assumes."""
    from ..hep import sensitivity

    if plot:
        check_figure(plot)
    options["method"] = options["method"] and named_method(options["method"], None)
    generators = _generators(generator, decimal) or None
    found = sensitivity(_unfolding(file), generators=generators, **options)
    click.echo(found.to_json() if as_json else found)
    if save:
        found.save(save)
    if plot:
        from ..plot import sensitivity as draw

        with save_figure(plot, inches=(7.5, 4.8)) as ax:
            draw(found, ax=ax)


@click.command("smoothness")
@click.option("--truth", required=True, metavar="SOURCE", help="The simulation's true spectrum.")
@_generator_option
@click.option("--margin", default=2.0, help="Allow for so many times the largest departure.")
@decimal_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def choose_bounds(
    truth: str, generator: tuple[str, ...], margin: float, decimal: str | None, as_json: bool
) -> None:
    """Suggest --step or --bend, from how other generators differ from the simulation."""
    from ..hep import read, smoothness

    if not generator:
        raise click.UsageError("name another generator, as in --generator NAME=SOURCE")
    reference = read(truth, role="truth", decimal=decimal)
    found = smoothness(reference, _generators(generator, decimal), margin=margin)
    click.echo(found.to_json() if as_json else found)
