"""What a command prints and writes. A file appears whole or not at all, and replaces none."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from ..common.errors import needs_extra
from ..common.figures import FIGURE_SUFFIXES, drawing
from ..common.files.writing import check_target, write_files
from ..common.reporting import printable


def show(report: dict[str, Any] | str, readings: list[str]) -> None:
    """A result as JSON or as text, with a line on how each file was read."""
    if isinstance(report, str):
        click.echo("\n".join([*map(printable, readings), report]))
    else:
        click.echo(json.dumps(report | ({"readings": readings} if readings else {})))


def check_figure(path: Path) -> None:
    """Refuse now what would stop the figure after the work is done."""
    if path.suffix.lower() not in FIGURE_SUFFIXES:
        raise ValueError(f"{path} must end in one of {', '.join(FIGURE_SUFFIXES)}")
    check_target(path)
    with needs_extra("plot"):
        import matplotlib  # noqa: F401


@contextmanager
def save_figure(
    path: Path, panels: int = 1, inches: tuple[float, float] | None = None
) -> Iterator[Any]:
    """Yield the axes to draw on."""
    with drawing(files := dict[str, bytes](), [path.name], panels, inches) as axes:
        yield axes
    write_files(path.parent, files)
