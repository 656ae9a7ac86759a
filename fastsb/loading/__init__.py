"""Opening what was saved."""

import json
import os
from importlib import import_module
from pathlib import Path
from typing import Any

from ..common.storage import FORMAT, VERSION, checksum, decode
from .unversioned import reader_of

# The classes that a file may name, with their modules. Those of companions load on first use.
_MODULES = {
    "fastsb.problem": ["Problem", "Nuisance", "Ratio"],
    "fastsb.constraints.smooth": ["Smooth"],
    "fastsb.likelihoods": ["Gaussian", "Poisson", "Symmetric"],
    "fastsb.inference": ["IntervalResult", "HypothesisTest", "ConfidenceCurve"],
    "fastsb.studies": ["Study", "StudySet", "MethodCoverage"],
    "fastsb.hep": ["Unfolding", "Closure", "Source", "Breakdown", "Sensitivity"],
    "fastsb.hep.fine_model": ["FineModel"],
    "fastsb.hep.observable": ["Observable", "Luminosity"],
    "fastsb.common.binning": ["Axis"],
    "fastsb.gof.model_check": ["Check", "Test", "Window"],
    "scipy.optimize": ["Bounds", "LinearConstraint"],
}
_MOST_BYTES = 1 << 31


def _class_named(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(module), name)
    raise ValueError(f"it names the class {name!r}, which fastsb does not store")


def load(path: str | os.PathLike[str]) -> Any:
    """Open a problem or a result that `save` wrote. It prints and plots as the original does.

    It also opens the plain JSON of intervals, studies and unfoldings, as `to_json` and `--json`
    give it. Nothing in a file is ever run or unpickled.

    Parameters
    ----------
    path : str or path
        The file.

    Returns
    -------
    Problem, IntervalResult, HypothesisTest, ConfidenceCurve, Study, StudySet, Unfolding or Closure
        What was saved.

    Raises
    ------
    ValueError
        If the file is damaged, is of another kind, or comes from a later version. The message says
        which.
    OSError
        If it cannot be read.

    Examples
    --------
    >>> import fastsb
    >>> example = fastsb.examples.two_d()
    >>> result = fastsb.interval(example.problem, [3, 1], example.h, rng=0)
    >>> result.save("interval.json")
    >>> str(fastsb.load("interval.json")) == str(result)
    True
    """
    stored = _parse(path := Path(path))
    is_versioned = isinstance(stored, dict) and stored.get("format") == FORMAT
    if is_versioned and type(stored.get("version")) is int and stored["version"] > VERSION:
        raise ValueError(
            f"{path} has format version {stored['version']}: upgrade fastsb to read it"
        )
    if not (read := _read_versioned if is_versioned else reader_of(stored)):
        raise ValueError(
            f"{path} is JSON, but holds no problem or result that fastsb can open: "
            "a test or a curve must be written by `save`, or --save"
        )
    try:
        return read(stored)
    except KeyError as error:
        raise ValueError(f"{path} is damaged: the entry {error} is missing or unknown") from None
    except (ValueError, TypeError, AttributeError, IndexError, RecursionError) as error:
        raise ValueError(f"{path} is damaged: {error}") from None


def _parse(path: Path) -> Any:
    if path.exists() and not (path.is_file() and path.stat().st_size <= _MOST_BYTES):
        raise ValueError(f"{path} is not a regular file of at most {_MOST_BYTES:,} bytes")
    content = path.read_bytes()
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        if b'{"format": "fastsb checkpoint"' in content[:64]:
            cause = "a checkpoint: pass it as such to the study that wrote it"
        elif content.lstrip()[:1] == b"{":
            cause = f"cut short or damaged: {error}"
        else:
            cause = "not JSON, so fastsb did not save it" if content.strip() else "empty"
        raise ValueError(f"{path} is {cause}") from None


def _read_versioned(stored: dict[str, Any]) -> Any:
    # Each version only added fields, whose defaults are right for those before.
    if stored["version"] not in range(1, VERSION + 1):
        raise ValueError(f"no format has the version {stored['version']!r}")
    if checksum(stored["content"]) != stored["sha256"]:
        raise ValueError("its content has changed since it was saved, to judge by the checksum")
    return decode(stored["content"], _class_named)
