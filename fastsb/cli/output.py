"""What a command prints and writes. A file appears whole or not at all, and replaces none."""

import io
import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from ..common.reporting import printable

_FIGURE_SUFFIXES = (".png", ".pdf", ".svg")


def show(report: dict[str, Any] | str, readings: list[str]) -> None:
    """A result as JSON or as text, with a line on how each file was read."""
    if isinstance(report, str):
        click.echo("\n".join([*map(printable, readings), report]))
    else:
        click.echo(json.dumps(report | ({"readings": readings} if readings else {})))


def write_new(folder: Path, files: dict[str, bytes]) -> None:
    """Write all the files, or none, so that a failed run can be repeated."""
    with tempfile.TemporaryDirectory(dir=folder, prefix=".fastsb-") as drafts:
        for name, content in files.items():
            Path(drafts, name).write_bytes(content)
            _refuse_existing(folder / name)
        for name in files:
            Path(drafts, name).rename(folder / name)


def _refuse_existing(path: Path) -> None:
    if path.exists() or path.is_symlink():
        raise ValueError(f"{path} exists already: delete it, or choose another name")


def check_figure(path: Path) -> None:
    """Refuse now what would stop the figure after the work is done."""
    if path.suffix.lower() not in _FIGURE_SUFFIXES:
        raise ValueError(f"{path} must end in one of {', '.join(_FIGURE_SUFFIXES)}")
    _refuse_existing(path)
    if not path.parent.is_dir():
        raise ValueError(f"the folder of {path} does not exist")
    import_module("fastsb.plot")


@contextmanager
def drawing(files: dict[str, bytes], names: list[str], panels: int = 1) -> Iterator[Any]:
    """Yield the axes to draw on, and then add the figure to `files` under each name."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(1 + 5 * panels, 4.2), layout="constrained")
    yield figure.subplots(1, panels)
    for name in names:
        figure.savefig(image := io.BytesIO(), format=Path(name).suffix[1:].lower(), dpi=130)
        files[name] = image.getvalue()


@contextmanager
def save_figure(path: Path, panels: int = 1) -> Iterator[tuple[Any, Any]]:
    """Yield `fastsb.plot`, and the axes to draw on."""
    with drawing(files := dict[str, bytes](), [path.name], panels) as axes:
        yield import_module("fastsb.plot"), axes
    write_new(path.parent, files)
