"""From the columns of a table to a histogram with its variances."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import gammainccinv

from ..common import Floats, Ints, check_size
from ..common.binning import Axis, labelled_axis
from ..common.files.labels import SIDES, cause_of, strange_words, words_of
from ..common.files.roles import Errors, Table
from ..common.validation import are_counts
from .histograms import Binned, Histogram, Origin, as_binned


def from_table(name: str, table: Table, *, wide: bool, gaps: bool, stated: bool) -> Binned:
    """The columns of a `wide` table are one more axis. With `gaps`, empty bins may be left out.

    `stated` says that the user chose the errors.
    """
    values = table.values if wide else table.values[:, 0]
    header = "" if wide else table.names[0]
    variances, total, doubt = _variances(table.values[:, 0], header, table.errors, stated)
    axes, rows = _axes(table, gaps)
    shape = tuple(axis.size for axis in axes)

    def grid(columns: Any) -> Any:
        if rows is None or columns is None:
            return columns
        cells = np.zeros((np.prod(shape), *columns.shape[1:]))
        cells[rows] = columns
        return cells.reshape(shape + columns.shape[1:], order="F")

    listed = rows if rows is not None and np.any(np.diff(rows) < 0) else None
    axes[0] = axes[0]._replace(resorted=listed is not None and len(axes) == 1)
    missing = table.missing + int(np.prod(shape)) - len(values)
    origin = Origin(
        reading=table.reading + (f"; {missing} missing values are taken as 0" if missing else ""),
        header=header,
        headers=tuple(table.names) if wide else (),
        titles=table.titles,
        doubt=doubt,
        total_variances=grid(total),
        listed=listed,
        sparse=gaps,
        missing=missing,
    )
    binned = as_binned(name, Histogram(grid(values), variances=grid(variances)))
    axes += binned.axes[len(axes) :]
    binned = replace(binned, axes=tuple(axes), lost_variances=bool(doubt), origin=origin)
    if wide and len(set(table.names)) > 1:
        axis, bins = labelled_axis("", table.names, gaps)
        if axis.size != len(table.names):
            raise ValueError(f"the headers {table.names} repeat or skip a bin")
        if axis.points and axis.points == axes[0].points:  # the corner names both sides
            axis = axis._replace(discrete=axes[0].discrete)
        axis = axis._replace(resorted=bool(np.any(np.diff(bins) < 0)))
        binned = binned.reordered(len(axes) - 1, np.argsort(bins), axis)
    return binned.aligned(binned.axes[:1], first=1)


def _axes(table: Table, gaps: bool) -> tuple[list[Axis], Ints | None]:
    """The axes that the labels describe, and the unrolled bin of each row if they have any."""
    if not table.axes:
        return [Axis(len(table.values))], None
    axes, bins = zip(*(labelled_axis(name, list(x), gaps) for name, x in table.axes), strict=True)
    check_size("the table", shape := tuple(axis.size for axis in axes))
    rows = np.ravel_multi_index(bins, shape, order="F")
    if len(np.unique(rows)) < len(rows) or (len(rows) < np.prod(shape) and not gaps):
        raise ValueError(
            f"its {len(rows)} rows do not fill a grid of {shape} bins once each: if another "
            "column tells them apart, name it with label="
        )
    return list(axes), rows


def _variances(
    values: Floats, header: str, errors: list[Errors], stated: bool
) -> tuple[Floats | None, Floats | None, str]:
    """The independent variances; the total ones; and why there are none of the first."""
    squares: dict[str, Floats] = {}
    for label, form, sizes in errors:
        if sizes.min() < 0 and SIDES.isdisjoint(words_of(label)):
            raise ValueError(f"an error or a variance is negative: {sizes.min():g}")
        unit = {"percent": values / 100, "relative": values}.get(form, 1.0)
        square = sizes if form == "variance" else (unit * sizes) ** 2
        # Of the two sides of an error, the larger counts.
        squares[cause_of(label)] = np.maximum(square, squares.get(cause_of(label), 0))
    if not squares:
        return None, None, ""
    if not stated and (len(squares) > 1 or strange_words(errors[0].header, header)):
        totals = [x for x in squares if strange_words(x, header) in ({"total"}, {"tot"})]
        doubt = f"its errors ({'; '.join(squares)}) are not plainly one statistical error"
        return None, squares[totals[0]] if len(totals) == 1 else None, doubt
    variances = np.sum(list(squares.values()), axis=0)
    if _have_poisson_errors(values, np.sqrt(variances)):
        return values, variances, ""
    sides = np.array([one.sizes for one in errors])
    if not stated and np.all(
        (sides.min(0) >= 0) & (sides.min(0) < values) & (values < sides.max(0))
    ):
        return None, None, "its errors lie on both sides of the values, as the ends of a band do"
    return variances, variances, ""


def _have_poisson_errors(values: Floats, errors: Floats) -> bool:
    """Whether these are whole numbers, with bars between the square root and Garwood's."""
    if not are_counts(values):
        return False
    least, most = np.sqrt(values), gammainccinv(values + 1, 0.1587) - values
    rounding = 0.06 + 0.01 * least
    return bool(np.all((least - rounding < errors) & (errors < most + rounding)))
