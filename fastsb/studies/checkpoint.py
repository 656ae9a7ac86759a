"""Checkpoints: a journal that a study appends to as its trials finish.

Each line is a CRC-32 in hexadecimal, a space, and JSON. The first says which study this is, and
each other holds one trial. A line counts only if it is whole, so a trial is stored entirely or
not at all, whatever stops the writing.
"""

import hashlib
import json
import os
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from ..common import Floats, Pool
from ..common.distributions import draw_from, quantile_function
from ..common.errors import CheckpointWarning, warn
from ..common.files.writing import write_files
from ..common.reporting import to_plain
from ..constraints.rows import describe
from .trials import Plan, Record, Trial

FORMAT, VERSION = "fastsb checkpoint", 1
_SYNC_SECONDS = 1.0
_MOST_ERRORS = 4
_MAX_HEADER_BYTES = 1 << 20
_ADVICE = "It was left as it is: name another file, or delete this one to start afresh"


def _canonical(value: Any) -> Any:
    """What JSON cannot write by itself: arrays, and scikit-learn's estimators."""
    if isinstance(value, np.ndarray | np.generic):
        numbers = np.ascontiguousarray(value, dtype="<f8") + 0.0
        return [numbers.shape, hashlib.sha256(numbers.tobytes()).hexdigest()]
    if scipy.sparse.issparse(value):
        return [value.shape, value.indptr, value.indices, value.data]
    if hasattr(value, "get_params"):
        return [type(value).__name__, value.get_params(deep=False)]
    return getattr(value, "__qualname__", None) or repr(value)


def _digest(*parts: Any) -> str:
    text = json.dumps(parts, sort_keys=True, default=_canonical)
    return hashlib.sha256(text.encode()).hexdigest()


def _fingerprint(law: Any, n: int) -> list[str]:
    """A few quantiles of a law, which no library's version changes; or else one sample of it."""
    if (quantile := quantile_function(law)) is None:
        values = draw_from(law, n, np.random.default_rng(0))
    else:
        values = np.ravel([quantile(q) for q in (0.003, 0.06, 0.21, 0.43, 0.62, 0.87, 0.991)])
    return [f"{value:.7g}" for value in values]


def _header(plan: Plan) -> dict[str, Any]:
    """The study as the user stated it. Nothing derived enters, so later versions can match it."""
    problem = plan.problem
    noise, constraints = problem.noise.describe(), describe(problem.constraints)
    if plan.noise is not None:
        noise = noise, _fingerprint(plan.noise, problem._shape[0])
    quantities, level, side = plan.question
    functions = quantities.model_of(problem).fingerprint(plan.x)
    return {
        "format": FORMAT,
        "version": VERSION,
        "seed": plan.streams.seed,
        "level": level,
        "problem": _digest(problem._model.describe(), noise, constraints, problem.background),
        "truth": _digest(plan.x),
        "functional": _digest(quantities.describe()),
        **({"side": side} if side else {}),
        **({"functions": _digest(functions)} if functions else {}),
        "methods": {
            name: _digest(m.name, m.settings()) for name, m in sorted(plan.methods.items())
        },
    }


def _encode(entry: dict[str, Any], salt: int = 0) -> bytes:
    text = json.dumps(entry, allow_nan=False).encode()
    return b"%08x %s\n" % (zlib.crc32(text, salt), text)


def _decode(line: bytes, salt: int = 0) -> Any:
    """The entry, or None if the line is damaged."""
    text = line[9:].rstrip(b"\r\n")
    return json.loads(text) if text and line[:9] == b"%08x " % zlib.crc32(text, salt) else None


def _encode_trial(number: int, trial: Trial, salt: int) -> bytes:
    results = {name: to_plain(list(record)) for name, record in trial.items()}
    return _encode({"trial": number, "results": results}, salt)


def _decode_record(low: list, high: list, status: list[str], error: str | None) -> Record:
    low, high = ([np.nan if end is None else float(end) for end in ends] for ends in (low, high))
    return Record(low, high, status, error)


def _first_line(path: Path) -> bytes:
    if not path.exists():
        return b""
    if not path.is_file():
        raise ValueError(f"checkpoint {path} is not a regular file")
    with path.open("rb") as file:
        return file.readline(_MAX_HEADER_BYTES)


def stored_seed(path: Path) -> int | None:
    """The seed of the study in a checkpoint, if there is one."""
    header = _decode(_first_line(path))
    return header.get("seed") if isinstance(header, dict) else None


def path_for_truth(path: str, x: Floats) -> str:
    """`path`, unless that holds the study of another truth; then one that is named after x."""
    header, truth = _decode(_first_line(Path(path))), _digest(x)
    if not isinstance(header, dict) or header.get("truth", truth) == truth:
        return path
    if not Path(other := f"{path}-{truth[:8]}").exists():
        warn(
            f"checkpoint {path} holds a truth that the hunt no longer chooses, as after an "
            f"upgrade. It is left as it is, and the present one is studied in {other}",
            CheckpointWarning,
        )
    return other


def _telling(records: dict[int, Record]) -> list[int]:
    """The trials that an edit would most likely change: one for each failure, and the extremes."""
    chosen = list({one.error: number for number, one in records.items()}.values())[:_MOST_ERRORS]
    if sound := [number for number, one in records.items() if not one.error]:
        ends = np.array([[records[number].low[0], records[number].high[0]] for number in sound])
        chosen += [sound[i] for i in (*ends.argmin(axis=0), *ends.argmax(axis=0))]
    return sorted(set(chosen))


class Checkpoint:
    """The journal of one study. Threads may share it."""

    def __init__(self, path: Path, plan: Plan) -> None:
        self.path, self._header = path, _header(plan)
        # The trials' checksums start from this, so lines that another study appends never count.
        self._salt = int(_digest(self._header)[:8], 16)
        self._lock, self._synced = threading.Lock(), time.monotonic()

    def resume(self) -> dict[int, Trial]:
        """The trials so far. Creates or repairs the file, and refuses one of another study."""
        first, trials = _first_line(self.path), {}
        damaged = int(self._check_header(first))
        if whole := first.endswith(b"\n"):
            with self.path.open("rb") as file:
                file.readline()
                for line in file:
                    whole &= line.endswith(b"\n")
                    if (entry := _decode(line, self._salt)) is None:
                        damaged += 1
                    elif "trial" in entry:
                        results = entry["results"].items()
                        trials[entry["trial"]] = {name: _decode_record(*r) for name, r in results}
        if damaged or not whole:
            self._rewrite(trials)
        if damaged:
            warn(
                f"checkpoint {self.path} was cut short or damaged in {damaged} line(s); "
                f"{len(trials)} trials are intact, and the others will be run again",
                CheckpointWarning,
            )
        return trials

    def check_functions(self, plan: Plan, trials: dict[int, Trial], pool: Pool) -> None:
        """No digest can tell if a user's function has changed, so run some of its trials again."""
        for name, method in plan.methods.items():
            if not method.is_users:
                continue
            records = {number: trial[name] for number, trial in sorted(trials.items())}
            for number in _telling(records):
                again = replace(plan, methods={name: method}).run([number], pool)[number][name]
                if not np.allclose(again[:2], records[number][:2], 1e-6, 0, equal_nan=True):
                    raise ValueError(
                        f"checkpoint {self.path} holds other intervals for {name!r} than it now "
                        f"gives in trial {number}: the function has changed, or it takes random "
                        f"numbers from elsewhere than its rng. {_ADVICE}"
                    )

    def append(self, trials: dict[int, Trial]) -> None:
        lines = b"".join(_encode_trial(*item, self._salt) for item in trials.items())
        with self._lock, self._writing(), self.path.open("ab") as file:
            file.write(lines)
            # Closing is enough to outlive the process; this is for the machine's own crash.
            if time.monotonic() - self._synced > _SYNC_SECONDS:
                file.flush()
                os.fsync(file.fileno())
                self._synced = time.monotonic()

    def _check_header(self, line: bytes) -> bool:
        """Refuse any header but this study's. Returns whether it was cut short."""
        found = _decode(line)
        # A first line that is cut short holds no trial, so nothing is lost by replacing it.
        start = _encode({"format": FORMAT})[9:-2]
        cut = not line.endswith(b"\n") and len(line) < _MAX_HEADER_BYTES
        begun = line[9:].startswith(start) or _encode(self._header).startswith(line)
        if found is None and cut and begun:
            return bool(line)
        if not isinstance(found, dict) or found.get("format") != FORMAT:
            raise ValueError(
                f"{self.path} is not a fastsb checkpoint, or its first line is damaged. {_ADVICE}"
            )
        if found["version"] != VERSION:
            raise ValueError(
                f"checkpoint {self.path} has format version {found['version']}: "
                "upgrade fastsb to read it"
            )
        if different := [
            key for key in self._header | found if found.get(key) != self._header.get(key)
        ]:
            raise ValueError(
                f"checkpoint {self.path} belongs to a study that differs in its "
                f"{' and '.join(different)}. {_ADVICE}"
            )
        return False

    def _rewrite(self, trials: dict[int, Trial]) -> None:
        """Replace the file in one step."""
        path = self.path.resolve()  # so that a link to the checkpoint stays one
        lines = [_encode_trial(*item, self._salt) for item in trials.items()]
        with self._writing():
            content = b"".join([_encode(self._header), *lines])
            write_files(path.parent, {path.name: content}, overwrite=True)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OSError(
                error.errno,
                f"cannot write checkpoint {self.path}: {error.strerror}. The trials already in it "
                "are safe: remove the cause, and run the study again to resume",
            ) from None
