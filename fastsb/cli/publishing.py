"""What the commands that give an unfolding share: its bins, its report and its files."""

from pathlib import Path
from typing import Any, NamedTuple

import click

from ..common.files.arrays import read_array
from ..common.files.sources import Source
from ..common.reporting import printable, to_plain
from .options import decimal_option, save_option, stack
from .output import show

bins_option = click.option(
    "--bins",
    multiple=True,
    metavar="EDGES",
    help="Wide edges, a number of bins, or all. Repeat for each axis.",
)

output_options = stack(
    click.option(
        "--prediction",
        multiple=True,
        metavar="NAME=SOURCE",
        help="A value for each wide bin, in the result's units. It is tested, and drawn.",
    ),
    click.option("--breakdown", is_flag=True, help="Print the errors by source."),
    click.option(
        "--group",
        multiple=True,
        metavar="NAME=PATTERNS",
        help="Sources for one part of the breakdown, such as scale=JES*, joined by commas.",
    ),
    click.option(
        "--qualifier", multiple=True, metavar="NAME=VALUE", help="What HEPData shows of the data."
    ),
    click.option(
        "--out",
        multiple=True,
        type=click.Path(path_type=Path),
        help="A .root, .csv, .json, .png, .pdf or .svg file, or .tar.gz for HEPData. Repeat for "
        "each.",
    ),
    click.option("--overwrite", is_flag=True, help="Replace output files that exist."),
    save_option,
    decimal_option,
)


def by_name(option: str, items: tuple[str, ...]) -> dict[str, str]:
    named = {}
    for item in items:
        name, equals, value = item.partition("=")
        if not (name and equals and value) or name in named:
            raise click.BadParameter(
                f"write NAME=VALUE with a new name, not {item!r}", param_hint=option
            )
        named[name] = value
    return named


def read_bins(sources: tuple[str, ...], decimal: str | None) -> Any:
    """As `hep.unfold` takes them."""

    def read(source: str) -> Any:
        if source.lower() == "all":
            return None
        if source.isdecimal():
            return int(source)
        return read_array(source, "bins", decimal).values.ravel()

    bins = list(map(read, sources))
    return bins if len(bins) > 1 else bins[0] if bins else None


class Outputs(NamedTuple):
    """The `output_options`, checked before any work is done."""

    predictions: dict[str, Any]
    breakdown: bool
    groups: dict[str, list[str]]
    qualifiers: dict[str, str]
    paths: list[Path]
    overwrite: bool
    save: Path | None
    as_json: bool

    @classmethod
    def taken_from(cls, options: dict[str, Any], sources: list[str]) -> "Outputs":
        """It removes them from `options`. No output may replace one of the `sources`."""
        from ..hep import read
        from ..hep.writers import writer_for

        paths, overwrite, save = (options.pop(name) for name in ("out", "overwrite", "save"))
        theories = by_name("--prediction", options.pop("prediction"))
        inputs = {Source.of(source).path.resolve() for source in [*sources, *theories.values()]}
        for path in paths:
            if path.resolve() in inputs:
                raise ValueError(f"{path} is an input, and writing it would destroy what it holds")
            if save and path.resolve() == save.resolve():
                raise ValueError(f"--out and --save both name {path}")
            writer_for(path, overwrite)
        groups = by_name("--group", options.pop("group"))
        return cls(
            {
                name: read(one, role=name, decimal=options["decimal"])
                for name, one in theories.items()
            },
            options.pop("breakdown") or bool(groups),
            {name: [one.strip() for one in text.split(",")] for name, text in groups.items()},
            by_name("--qualifier", options.pop("qualifier")),
            list(dict.fromkeys(paths)),
            overwrite,
            save,
            options.pop("as_json"),
        )

    def deliver(self, result: Any, workers: int | None, progress: bool | None) -> None:
        """Print the result, and write its files. It is saved first, so no later fault loses it."""
        from ..hep import write

        if self.save:
            result.save(self.save)
        if not self.as_json:
            click.echo(result)
        report = result.to_dict()
        if self.breakdown:
            report["breakdown"] = to_plain(parts := result.breakdown(self.groups))
            self._say(f"\n{parts}")
        for name, prediction in self.predictions.items():
            test = result.test(prediction, workers=workers, progress=progress)
            report.setdefault("tests", {})[name] = test.to_dict()
            self._say(f"\n{printable(name)}: {test}")
        readings = [
            f"Read {name} from {one}." for name, one in self.predictions.items() if str(one)
        ]
        if self.as_json:
            show(report, readings)
        for line in readings:
            self._say(printable(line))
        extras = {"predictions": self.predictions, "groups": self.groups}
        for path in self.paths:
            write(result, path, **extras, qualifiers=self.qualifiers, overwrite=self.overwrite)

    def _say(self, text: str) -> None:
        if not self.as_json:
            click.echo(text)
