"""Numba's disk cache, made safe against damaged files.

Numba unpickles whatever it finds and runs the machine code in it. Here a file that is cut short or
altered counts as missing, so its kernel is compiled and stored again.
"""

import pickle
import zlib
from contextlib import suppress
from typing import Any

from numba.core.serialize import dumps


class _CheckedFiles:
    """Stands in for the index and the data files of one kernel."""

    def __init__(self, files: Any) -> None:
        self._files = files
        self.flush = files.flush

    def save(self, key: Any, compiled: Any) -> None:
        payload = dumps((key, compiled))
        with suppress(Exception):  # a full disk, or a damaged index that cannot be replaced
            self._files.save(key, (zlib.crc32(payload), payload))

    def load(self, key: Any) -> Any:
        try:
            if (entry := self._files.load(key)) is None:
                return None
            checksum, payload = entry
            if zlib.crc32(payload) != checksum:
                return None
            stored_key, compiled = pickle.loads(payload)
        except Exception:  # unpickling garbage can raise anything
            with suppress(OSError):
                self.flush()
            return None
        # Processes that save at once can leave the index pointing to each other's code.
        return compiled if stored_key == key else None


def cache_on_disk(dispatcher: Any) -> None:
    try:
        dispatcher.enable_caching()
    except RuntimeError:  # no writable folder: compile in each process
        return
    with suppress(AttributeError):  # Numba has no public hook, and may move this one
        dispatcher._cache._cache_file = _CheckedFiles(dispatcher._cache._cache_file)
