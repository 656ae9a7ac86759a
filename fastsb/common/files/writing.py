"""Files that appear whole or not at all."""

import os
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path


def check_target(path: Path, overwrite: bool = False, remedy: str = "delete it") -> None:
    """Refuse a path that cannot be written. A link counts as a file, even if it leads nowhere."""
    if not path.parent.is_dir():
        raise FileNotFoundError(f"the folder of {path} does not exist")
    if path.is_dir() or (os.path.lexists(path) and not overwrite):
        raise FileExistsError(f"{path} exists already: {remedy}, or choose another name")


@contextmanager
def drafts_for(folder: Path, names: Collection[str], *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a folder to write the named files in. They move to `folder` once all are on the disk.

    To overwrite a link replaces the link, and leaves what it leads to.
    """
    with tempfile.TemporaryDirectory(dir=folder, prefix=".fastsb-") as drafts:
        yield Path(drafts)
        for name in names:
            with Path(drafts, name).open("r+b") as file:
                os.fsync(file.fileno())
            check_target(folder / name, overwrite)
        for name in names:
            Path(drafts, name).replace(folder / name)


def write_files(folder: Path, files: dict[str, bytes], *, overwrite: bool = False) -> None:
    """Write all the files, or none, so that a failed run can be repeated."""
    with drafts_for(folder, files, overwrite=overwrite) as drafts:
        for name, content in files.items():
            (drafts / name).write_bytes(content)
