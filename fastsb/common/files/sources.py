"""What a SOURCE says, and the arrays of NumPy's files. Nothing is ever unpickled."""

import csv
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from ..validation import MAX_ENTRIES, check_size

ERROR_ROLES = ("error", "absolute", "variance", "relative", "percent")
COLUMN_ROLES = ("low", "high", "label", *ERROR_ROLES, "other", "skip")
_SETTING = re.compile(rf"(?:^|,)\s*({'|'.join(COLUMN_ROLES)}|lines|order|as|missing)=")
_MAX_TEXT_BYTES = 30 * MAX_ENTRIES


class Source(NamedTuple):
    """FILE[:NAME][,SETTING=VALUE]..., as its parts."""

    text: str
    path: Path
    name: str
    settings: dict[str, str]

    @classmethod
    def of(cls, text: str) -> "Source":
        """Both the file and the name may hold colons, so the file's existence decides."""
        ends = [len(text), *(i for i in reversed(range(len(text))) if text[i] == ":")]
        end = next((end for end in ends if os.path.isfile(text[:end])), len(text))
        name, *pairs = _SETTING.split(text[end + 1 :])
        settings: dict[str, str] = {}
        for key, value in zip(pairs[::2], pairs[1::2], strict=True):
            settings[key] = f"{settings[key]},{value}" if key in settings else value
        return cls(text, Path(text[:end]), name, settings)

    @property
    def names_errors(self) -> bool:
        return any(role in self.settings for role in ERROR_ROLES)

    def allow(self, *keys: str) -> None:
        if others := [key for key in self.settings if key not in keys]:
            raise ValueError(f"the setting {others[0]}= has no meaning for this input")

    def open_text(self) -> IO[bytes]:
        if self.path.stat().st_size > _MAX_TEXT_BYTES:
            raise ValueError(f"the file is past the limit of {_MAX_TEXT_BYTES:,} bytes for text")
        return self.path.open("rb")

    @contextmanager
    def named_in_faults(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ValueError(f"{self.text}: {error.strerror or error}") from None
        except (ValueError, EOFError, csv.Error, zipfile.BadZipFile, zlib.error) as error:
            raise ValueError(f"{self.text}: {error}") from None


def members_of(path: Path) -> list[str]:
    with zipfile.ZipFile(path) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]


def find_member(name: str, members: list[str]) -> str | None:
    """The member of that name, or else the only one that differs just in letter case."""
    matches = [name] if name in members else [m for m in members if m.lower() == name.lower()]
    return matches[0] if len(matches) == 1 else None


def read_npy(path: Path, member: str | None = None) -> np.ndarray:
    """An .npy file, or a member of an .npz. Its size and its type are checked first."""
    with zipfile.Path(path, f"{member}.npy").open("rb") if member else path.open("rb") as stream:
        npy = np.lib.format
        old = npy.read_magic(stream) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(stream)
        check_size("the array", shape)
        if dtype.kind not in "biuf":
            raise ValueError(f"the array holds {dtype}, not real numbers")
        stream.seek(0)
        return npy.read_array(stream, allow_pickle=False)


def read_numbers(source: Source, role: str) -> tuple[np.ndarray, str | None] | None:
    """Numbers such as 1,0,-1 or a file of NumPy's, with the member's name. None for other files."""
    if not os.path.exists(source.path):
        with suppress(ValueError):
            return np.array([float(number) for number in source.text.rstrip(",").split(",")]), None
    if source.path.suffix.lower() == ".npy":
        return read_npy(source.path), None
    if source.path.suffix.lower() != ".npz":
        return None
    members, name = members_of(source.path), source.name or role
    member = members[0] if not source.name and len(members) == 1 else find_member(name, members)
    if member is None:
        listed = ", ".join(members)
        raise ValueError(f"no array is named {name!r}: choose one of {listed} with FILE:NAME")
    return read_npy(source.path, member), member
