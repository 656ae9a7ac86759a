"""The format of saved files: JSON that names the class of each object, with a checksum.

An object is stored as the arguments that make it again. A change to those of a stored class needs
a new version, and a migration in `loading`.
"""

import hashlib
import inspect
import json
import math
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse

from .arrays import read_only
from .errors import needs_extra
from .files.writing import check_target, write_files
from .reporting import Report, to_plain
from .sparse import stays_sparse
from .status import Status
from .version import __version__

if TYPE_CHECKING:  # pandas is optional
    from pandas import DataFrame

FORMAT, VERSION = "fastsb result", 3
_ENTRIES = {"f": "float", "i": "int", "u": "int", "b": "bool"}


def encode(value: Any) -> Any:
    """As strict JSON can hold it. Each JSON object has one key that says what it stands for."""
    if isinstance(value, np.generic):
        value = value.item()
    if stays_sparse(value):
        return {"sparse": encode((value.data, value.indices, value.indptr)), "shape": value.shape}
    if scipy.sparse.issparse(value):
        value = value.toarray().astype(float)
    if isinstance(value, Status):
        return {"status": value.value}
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray):
        return _encode_array(value)
    if type(value) in (list, tuple):
        return {type(value).__name__: [encode(item) for item in value]}
    if isinstance(value, Mapping) and not isinstance(value, Report):
        return {"dict": [[key, encode(item)] for key, item in value.items()]}
    if callable(value):
        raise ValueError("a problem with a Forward cannot be saved, for a file holds no code")
    names = (name for name in inspect.signature(type(value)).parameters if hasattr(value, name))
    fields = {name.lstrip("_"): encode(getattr(value, name)) for name in names}
    return {"class": type(value).__name__, "fields": fields}


def _encode_array(array: Any) -> dict[str, Any]:
    first = array.flat[0] if array.size else None
    kind = "status" if isinstance(first, Status) else "text" if isinstance(first, str) else None
    if (kind := kind or _ENTRIES.get(array.dtype.kind, "float")) == "float":
        array = array.astype(float)
    is_plain = kind != "float" or np.isfinite(array).all()
    entries = array.ravel().tolist() if is_plain else to_plain(array.ravel())
    return {"array": kind, "shape": array.shape, "entries": entries}


def decode(value: Any, class_named: Callable[[str], Any]) -> Any:
    """The way back. Only the classes that `class_named` knows are ever made."""
    match value:
        case {"status": name}:
            return Status(name)
        case {"float": text}:
            return float(text)
        case {"array": kind, "shape": shape, "entries": entries}:
            return as_stored_array(entries, kind).reshape(shape)
        case {"sparse": parts, "shape": shape}:
            matrix = scipy.sparse.csr_array(decode(parts, class_named), shape=tuple(shape))
            matrix.check_format()
            return matrix
        case {"list": items}:
            return [decode(item, class_named) for item in items]
        case {"tuple": items}:
            return tuple(decode(item, class_named) for item in items)
        case {"dict": pairs}:
            return {key: decode(item, class_named) for key, item in pairs}
        case {"class": name, "fields": fields}:
            cls = class_named(name)
            names = {own.lstrip("_"): own for own in inspect.signature(cls).parameters}
            return cls(**{names[key]: decode(item, class_named) for key, item in fields.items()})
        case dict() | list():
            raise ValueError("it holds an entry of an unknown kind")
    return value


def as_stored_array(entries: Any, kind: str = "float") -> Any:
    """A read-only array from what `to_plain` made of it."""
    array: Any = np.array(entries, {"float": float, "int": int, "bool": bool}.get(kind, object))
    if kind == "status":
        array = np.array(np.frompyfunc(Status, 1, 1)(array), object)
    return read_only(array)


def checksum(content: Any) -> str:
    """It survives a change of layout, of the order of keys, and of 1.0 to 1."""
    numbers = json.loads(json.dumps(content), parse_int=float)
    return hashlib.sha256(json.dumps(numbers, sort_keys=True).encode()).hexdigest()


class Storable:
    """A base for what can be saved."""

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write a JSON file that `fastsb.load` opens. It appears whole or not at all.

        Parameters
        ----------
        path : str or path
            The file to write.
        overwrite : bool
            Whether to replace a file that exists. Otherwise that is a `FileExistsError`.
        """
        check_target(path := Path(path), overwrite, remedy="ask to overwrite it")
        content = encode(self)
        header = {"format": FORMAT, "version": VERSION, "fastsb": __version__}
        whole = header | {"sha256": checksum(content), "content": content}
        text = json.dumps(whole, allow_nan=False) + "\n"
        write_files(path.parent, {path.name: text.encode()}, overwrite=overwrite)


class Result(Report, Storable):
    """A report that can be saved, and laid out as a data frame."""

    def _records(self) -> list[dict[str, Any]]:
        """The rows of the frame."""
        raise NotImplementedError

    def to_frame(self) -> "DataFrame":
        """The figures as a table of pandas, in full precision.

        Returns
        -------
        pandas.DataFrame
            It has one row for each interval, each tested value, or each method of a study.
        """
        with needs_extra("pandas"):
            from pandas import DataFrame

        return DataFrame(self._records())
