"""An unfolding as a submission to HEPData."""

import math
import tarfile
import warnings
from collections.abc import Mapping, Sequence
from decimal import Decimal
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from ..common.errors import needs_extra
from ..common.reporting import format_ends, format_inside
from ..inference.results import stated
from .breakdown import Groups
from .observable import name_and_unit
from .results import ESTIMATE, Unfolding, name_of_range

LIKELIHOOD = "likelihood.json"
_RESOURCE = (
    "The whole likelihood, as a result of fastsb. fastsb.load opens it; its method test then tests "
    "a prediction with all correlations, and rebin gives other bins."
)


def library(name: str) -> Any:
    """One of those that the extra `hep` installs."""
    with needs_extra("hep"), warnings.catch_warnings():  # hepdata_lib sets a filter of its own
        return import_module(name)


class _Tables:
    """Makes tables with a row for each wide bin."""

    def __init__(self, result: Unfolding, qualifiers: Mapping[str, Any]) -> None:
        self.result, self.hepdata = result, library("hepdata_lib")
        self.qualifiers = {str(name): _as_text_or_number(one) for name, one in qualifiers.items()}
        if luminosity := result.observable.luminosity:
            unit = f" 1/{luminosity.area}" if luminosity.area else ""
            self.qualifiers.setdefault("Luminosity", f"{luminosity.value:g}{unit}")
        if result.intervals.poor_fit:
            self.qualifiers["Warning"] = "the data reject the model"
        if result.assumptions:
            self.qualifiers["Assumptions"] = "; ".join(result.assumptions)

    def new(self, name: str, description: str) -> Any:
        result, table = self.result, self.hepdata.Table(name)
        table.description = " ".join([description, *stated(result.assumptions)])
        table.location = "Unfolded with fastsb"
        observable = "SIG" if result.observable.luminosity else "N"
        table.keywords["observables"] = [
            f"D{observable}/DX" if result.observable.per_width else observable
        ]
        categories = result.categories
        for axis, (label, edges) in enumerate(
            zip(result.axis_names, result.axis_edges, strict=True)
        ):
            bins: list[Any] = [ranges[axis] for _, ranges in result.cells()]
            if categories[axis]:
                bins = [categories[axis][index[axis]] for index, _ in result.cells()]
            # HEPData takes an infinite edge for a flow bin, which needs a finite bin beside it.
            elif np.count_nonzero(np.isfinite(edges)) < 2:
                bins = [name_of_range(*pair) for pair in bins]
            name, unit = name_and_unit(label)
            table.add_variable(
                self._variable(name, bins, unit, is_binned=isinstance(bins[0], tuple))
            )
        return table

    def _variable(self, name: str, values: Sequence[Any], unit: str, **kind: bool) -> Any:
        quiet = {"zero_uncertainties_warning": False}
        variable = self.hepdata.Variable(name, values=values, units=unit, **kind, **quiet)
        variable.digits = 15  # its own rounding is to the nearest
        return variable

    def column(
        self,
        name: str,
        values: Sequence[Any],
        level: float,
        unit: str,
        errors: Mapping[str, list[tuple[float, float]]] | None = None,
    ) -> Any:
        variable = self._variable(name, values, unit, is_independent=False, is_binned=False)
        shared = {"Confidence level": level, "Coverage": self.result.kind}
        for key, value in (shared | self.qualifiers).items():
            variable.add_qualifier(key, value)
        for label, pairs in (errors or {}).items():
            uncertainty = self.hepdata.Uncertainty(label, is_symmetric=False)
            uncertainty.values = pairs
            variable.add_uncertainty(uncertainty)
        return variable


def _as_text_or_number(value: Any) -> Any:
    is_number = isinstance(value, int | float | np.number) and math.isfinite(value)
    return float(value) if is_number else str(value)


def _values_and_errors(one: Unfolding) -> tuple[list[Any], list[tuple[float, float]]]:
    """At one level. The errors reach the ends that are rounded outward."""
    values: list[Any] = []
    errors = []
    for estimate, low, high in zip(one.estimate.flat, one.low.flat, one.high.flat, strict=True):
        if not np.isfinite([estimate, low, high]).all():
            values.append("-")
            errors.append((0.0, 0.0))  # which hepdata_lib leaves out
            continue
        value = Decimal(format_inside(estimate, low, high))
        minus, plus = (float(Decimal(end) - value) for end in format_ends(low, high))
        values.append(float(value))
        errors.append((minus, plus))
    return values, errors


def _spectrum(tables: _Tables) -> Any:
    result = tables.result
    table = tables.new(
        "Unfolded spectrum",
        f"{result.caption}. The errors reach the ends of each confidence interval, and are "
        f"correlated between bins: to test a model, use {LIKELIHOOD}. {ESTIMATE} A bin without two "
        "finite ends has no value.",
    )
    for one in result.by_level():
        values, errors = _values_and_errors(one)
        name = result.observable.name.capitalize()
        table.add_variable(tables.column(name, values, one.level, result.unit, {"total": errors}))
    return table


def _breakdown(tables: _Tables, groups: Groups) -> Any:
    result, parts = tables.result, tables.result.breakdown(groups)
    table = tables.new(
        "Breakdown",
        f"The errors at level {parts.level:g} by source. They add in quadrature to the total, "
        "which alone has a confidence level. The unresolved shape is due to structure that the "
        "data cannot see, and the calibration is what the method adds so as to cover.",
    )
    values, totals = _values_and_errors(min(result.by_level(), key=lambda one: one.level))
    errors = {}
    for name, part in parts.items():
        shares = np.divide(part, parts.total, out=np.zeros(part.shape), where=part > 0)
        pairs = np.char.mod("%.4g", shares.reshape(-1, 1) * totals).astype(float)
        errors[name] = list(map(tuple, pairs.tolist()))
    name = result.observable.name.capitalize()
    table.add_variable(tables.column(name, values, parts.level, result.unit, errors))
    return table


def _intervals(tables: _Tables) -> Any:
    result = tables.result
    sources = "; ".join(f"{one.name} ({one.treatment}: {one.detail})" for one in result.sources)
    verdict = [result.check.verdict] if result.check else []
    sentences = [f"The ends of the intervals. {result.caption}.", f"Uncertainties: {sources}."]
    table = tables.new("Unfolded intervals", " ".join([*sentences, *verdict, *result.notes]))
    words = {"nan": "-", "inf": "inf", "-inf": "-inf"}
    for one in result.by_level():
        ends = zip(*map(format_ends, one.low.flat, one.high.flat), strict=True)
        for name, texts in zip(("Lower limit", "Upper limit"), ends, strict=True):
            values = [words.get(text) or float(text) for text in texts]
            table.add_variable(tables.column(name, values, one.level, result.unit))
        table.add_variable(tables.column("Status", list(map(str, one.status.flat)), one.level, ""))
    return table


def write_submission(
    result: Unfolding, path: Path, groups: Groups, qualifiers: Mapping[str, Any]
) -> None:
    tables = _Tables(result, qualifiers)
    found = [_intervals(tables)]
    if result.errors and result.intervals.alternative == "two-sided":
        found = [_spectrum(tables), _breakdown(tables, groups), *found]
    # `Submission.create_files` would overwrite an archive in the working directory.
    (folder := path.with_name("submission")).mkdir()
    if result.problem is not None:
        result.save(folder / LIKELIHOOD)
        found[0].add_additional_resource(_RESOURCE, LIKELIHOOD)
    for table in found:
        table.write_yaml(str(folder))
    with tarfile.open(path, "w:gz") as archive:
        for file in sorted(folder.iterdir()):
            archive.add(file, file.name)
