"""The command that opens a saved result."""

from pathlib import Path

import click

from ..common.storage import Result
from ..loading import load


@click.command("show")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print plain JSON, with full precision.")
def show_saved(file: Path, as_json: bool) -> None:
    """Print a result that was saved, or the JSON that a command printed."""
    found = load(file)
    if as_json and not isinstance(found, Result):
        raise ValueError(f"{file} holds a problem, which has no plain JSON")
    click.echo(found.to_json() if as_json else found)
