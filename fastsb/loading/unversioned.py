"""Results from the plain JSON of `to_json`, of this version and of 0.1.0."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..common.status import Status
from ..common.storage import as_stored_array
from ..inference import IntervalResult
from ..studies import MethodCoverage, Study, StudySet
from ..studies.results import by_functional

Plain = dict[str, Any]


def reader_of(stored: Any) -> Callable[[Plain], Any] | None:
    """The reader for this kind of JSON, if there is one."""
    match stored:
        case {"intervals": _, "edges": _}:
            return _unfolding
        case {"critical": _, "worst_x": _}:
            return _interval
        case {"methods": _, "pratt_bound": _}:
            return _study
        case {"given": {"methods": _}}:
            return lambda studies: StudySet({name: _study(one) for name, one in studies.items()})
    return None


def _numbers(entries: Any) -> Any:
    return by_functional(as_stored_array(entries))


def _check_shapes(**arrays: Any) -> None:
    if len({np.shape(array) for array in arrays.values()}) > 1:
        raise ValueError(f"its entries {', '.join(arrays)} do not have the same shape")


def _interval(plain: Plain) -> IntervalResult:
    status = as_stored_array(plain["status"], "status")[()]
    low, high, critical = (_numbers(plain[name]) for name in ("low", "high", "critical"))
    error, truths = _numbers(plain["critical_error"]), _numbers(plain["worst_x"])
    of_one_end = {"critical": critical[..., 1], "error": error[..., 1], "x": truths[..., 1, 0]}
    _check_shapes(low=low, high=high, status=status, **of_one_end)
    if not np.all((low <= high) | (status == Status.EMPTY)):
        raise ValueError("an end is missing, or lies beyond the other")
    return IntervalResult(
        low=low,
        high=high,
        status=status,
        critical=critical,
        critical_error=error,
        critical_margin=_numbers(plain.get("critical_margin", critical * np.nan)),
        worst_x=truths,
        level=_numbers(plain["level"]),
        method=str(plain["method"]),
        s2=_numbers(plain["s2"]),
        fit=_numbers(plain["fit"]),
        nuisances=dict(plain.get("nuisances", {})),
        eta=None if plain["eta"] is None else _numbers(plain["eta"]),
        draws=int(plain["draws"]),
        seed=int(plain["seed"]),
        message=plain["message"],
        poor_fit=bool(plain.get("poor_fit", np.any(status == Status.POOR_FIT))),
        alternative=plain.get("alternative", "two-sided"),
        assumptions=tuple(plain.get("assumptions", ())),
        evaluations=int(plain.get("evaluations", 0)),
        doubts=tuple(plain.get("doubts", ())),
    )


def _study(plain: Plain) -> Study:
    truth, trials = _numbers(plain["truth"]), int(plain["trials"])
    methods = {name: _record(one, truth, trials) for name, one in plain["methods"].items()}
    x, bound, level = (_numbers(plain[name]) for name in ("x", "pratt_bound", "level"))
    alternative = plain.get("alternative", "two-sided")
    return Study(methods, x, truth, bound, level, trials, int(plain["seed"]), alternative)


def _record(plain: Plain, truth: Any, trials: int) -> MethodCoverage:
    low, high = _numbers(plain["low"]), _numbers(plain["high"])
    status = as_stored_array(plain["status"], "text")
    _check_shapes(low=low, high=high, status=status, trials=np.empty((trials, *np.shape(truth))))
    # The allowance for rounding was not stored, but the coverage shows what it let pass.
    misses = np.sort(np.maximum(low - truth, truth - high).reshape(trials, -1), axis=0)
    hits = np.rint(trials * np.atleast_1d(_numbers(plain["coverage"]))).astype(int)
    needed = np.where(hits > 0, misses[hits - 1, np.arange(len(hits))], 0.0).clip(min=0)
    sizes = np.abs([low, high]).reshape(2 * trials, -1)
    if not np.all(needed <= 1e-6 * (1 + sizes.max(axis=0, where=np.isfinite(sizes), initial=0))):
        raise ValueError("its coverage is not that of its intervals")
    errors = {int(trial): str(cause) for trial, cause in plain["errors"].items()}
    rounding = by_functional(needed.reshape(np.shape(truth)) * (1 + 1e-9))
    return MethodCoverage(low, high, status, errors, truth, rounding)


def _unfolding(plain: Plain) -> Any:
    """The plain JSON has neither the problem, nor the pulls of the check."""
    from ..gof.model_check import Check, Test, Window
    from ..hep import Source, Unfolding
    from ..hep.observable import Luminosity, Observable

    check, nothing = plain["check"], as_stored_array([])
    if check is not None:
        tests = {name: Test(**one) for name, one in check["tests"].items()}
        window = check["window"] and Window(**check["window"])
        arrays = dict.fromkeys(["pulls", "smoothed", "band"], nothing)
        check = Check(**check | {"tests": tests, "window": window} | arrays)
    edges = plain["edges"]
    converted: Plain = {
        **{name: _numbers(plain[name]) for name in ("low", "high", "simulation", "level")},
        "status": as_stored_array(plain["status"], "status"),
        "edges": tuple(map(_numbers, edges)) if len(plain["labels"]) > 1 else _numbers(edges),
        "labels": tuple(plain["labels"]),
        "empty_bins": as_stored_array(plain["empty_bins"], "int"),
        "sources": tuple(Source(**one) for one in plain["sources"]),
        "notes": tuple(plain["notes"]),
        "check": check,
        "intervals": _interval(plain["intervals"]),
    }
    if "observable" in plain:  # 0.1.0 wrote none of these
        luminosity = plain["observable"]["luminosity"]
        converted |= {
            "estimate": _numbers(plain["estimate"]),
            "observable": Observable(
                **plain["observable"] | {"luminosity": luminosity and Luminosity(**luminosity)}
            ),
            "categories": tuple(map(tuple, plain["categories"])),
            "assumptions": tuple(plain["assumptions"]),
            "errors": {name: _numbers(one) for name, one in plain["errors"].items()},
        }
    missing: Plain = {"problem": None, "y": nothing, "H": nothing}
    # A command adds the breakdown, the tests and its readings, which are no part of the result.
    own = {
        name: one for name, one in plain.items() if name not in ("breakdown", "tests", "readings")
    }
    return Unfolding(**own | converted | missing)
