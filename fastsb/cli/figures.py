"""Figures that a command writes. None replaces a file."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

_SUFFIXES = (".png", ".pdf", ".svg")


def check_figure(path: Path) -> None:
    """Refuse now what would stop the figure after the work is done."""
    if path.suffix.lower() not in _SUFFIXES:
        raise ValueError(f"{path} must end in one of {', '.join(_SUFFIXES)}")
    if path.exists():
        raise ValueError(f"{path} exists already: delete it, or choose another name")
    if not path.parent.is_dir():
        raise ValueError(f"the folder of {path} does not exist")
    import_module("fastsb.plot")


@contextmanager
def save_figure(path: Path, panels: int = 1) -> Iterator[tuple[Any, Any]]:
    """Yield `fastsb.plot`, and the axes to draw on."""
    plotting = import_module("fastsb.plot")
    from matplotlib.figure import Figure

    figure = Figure(figsize=(1 + 5 * panels, 4.2), layout="constrained")
    yield plotting, figure.subplots(1, panels)
    figure.savefig(image := io.BytesIO(), format=path.suffix[1:].lower(), dpi=130)
    with path.open("xb") as file:
        file.write(image.getvalue())
