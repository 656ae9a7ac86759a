"""Arrays from the files that users name. Nothing is ever unpickled."""

import os
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from ..kernels.jit import Floats
from ..validation import MAX_ENTRIES, as_floats, check_size
from .tabular import read_table

_MAX_TEXT_BYTES = 30 * MAX_ENTRIES


def _read_npy(stream: IO[bytes]) -> np.ndarray:
    version = np.lib.format.read_magic(stream)
    read_header = (
        np.lib.format.read_array_header_1_0
        if version == (1, 0)
        else np.lib.format.read_array_header_2_0
    )
    shape, _, dtype = read_header(stream)
    check_size("the array", shape)
    if dtype.kind not in "biuf":
        raise ValueError(f"the array holds {dtype}, not real numbers")
    stream.seek(0)
    return np.lib.format.read_array(stream, allow_pickle=False)


def _members(archive: zipfile.ZipFile) -> list[str]:
    return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]


def _find(name: str, members: list[str]) -> str | None:
    """The member of that name, or else the only one that differs just in letter case."""
    matches = [name] if name in members else [m for m in members if m.lower() == name.lower()]
    return matches[0] if len(matches) == 1 else None


def _read_npz(path: Path, name: str | None, role: str) -> np.ndarray:
    with zipfile.ZipFile(path) as archive:
        members = _members(archive)
        member = members[0] if name is None and len(members) == 1 else _find(name or role, members)
        if member is None:
            raise ValueError(
                f"no array is named {name or role!r}: choose one of "
                f"{', '.join(members)} with FILE:NAME"
            )
        with archive.open(f"{member}.npy") as stream:
            return _read_npy(stream)


def roles_in(path: Path, roles: list[str]) -> dict[str, str]:
    """The sources that an .npz file offers, by role."""
    if not zipfile.is_zipfile(path):
        raise ValueError(f"{path} is not an .npz file; name other files with --K, --y and --h")
    with zipfile.ZipFile(path) as archive:
        members = _members(archive)
    found = {role: name for role in roles if (name := _find(role, members))}
    if "b" not in members:  # B is too common a name to take for the limits
        found.pop("b", None)
    return {role: f"{path}:{name}" for role, name in found.items()}


def split_source(source: str) -> tuple[Path, str | None]:
    """FILE:NAME as its parts. Either may hold colons, so the file's existence decides."""
    for end in [len(source), *(i for i in reversed(range(len(source))) if source[i] == ":")]:
        if os.path.isfile(source[:end]):
            return Path(source[:end]), source[end + 1 :] or None
    return Path(source), None


@contextmanager
def named_faults(source: str) -> Iterator[None]:
    """Say which source it was that could not be read."""
    try:
        yield
    except OSError as error:
        raise ValueError(f"{source}: {error.strerror or error}") from None
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"{source}: {error}") from None


def check_text_size(path: Path) -> None:
    if path.stat().st_size > _MAX_TEXT_BYTES:
        raise ValueError(f"the file is past the limit of {_MAX_TEXT_BYTES:,} bytes for text")


@dataclass(frozen=True)
class Reader:
    """Reads a source: FILE, FILE:NAME for an array or a column, or numbers such as 1,0,-1."""

    decimal: str | None = None

    def array(self, source: str, role: str, ndims: Iterable[int] = (0, 1, 2)) -> Floats:
        path, name = split_source(source)
        if not os.path.exists(path):
            with suppress(ValueError):
                return np.array([float(number) for number in source.rstrip(",").split(",")])
        with named_faults(source):
            return as_floats(role, self._load(path, name, role), *ndims, infinite=True)

    def matrix(self, source: str, role: str) -> Floats:
        return np.atleast_2d(self.array(source, role))

    def vector(self, source: str, role: str, length: int, of: str) -> Floats:
        """A row or a column of the given length."""
        array = self.array(source, role)
        if array.size != length or max(array.shape, default=1) != length:
            raise ValueError(
                misshapen(source, role, array, f"one number for each of the {length} {of}")
            )
        return array.ravel()

    def _load(self, path: Path, name: str | None, role: str) -> np.ndarray:
        suffix = path.suffix.lower()
        if suffix == ".npz":
            return _read_npz(path, name, role)
        if suffix == ".npy":
            with path.open("rb") as stream:
                return _read_npy(stream)
        check_text_size(path)
        return read_table(path, name, self.decimal).values


def misshapen(source: str, role: str, array: Floats, wanted: str) -> str:
    """A message for an array of the wrong shape, with its likely causes."""
    message = f"{source}: {role} needs {wanted}, but has shape {array.shape}"
    if ".np" in source.lower() or not Path(source).exists():
        return message
    return (
        f"{message}. Pick a column with FILE:NAME, pass --decimal comma if its numbers are like "
        "1,5, and check that no file has a header or an index made of numbers"
    )
