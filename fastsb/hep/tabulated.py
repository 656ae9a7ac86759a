"""From the columns of a table to a histogram with its variances."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import gammainccinv

from ..files.labels import ERROR_WORD, SIDES, cause_of, words_of
from ..files.roles import Table
from ..kernels.jit import Floats
from ..validation import check_size
from .binning import Axis, labelled_axis
from .histograms import Binned, Histogram, Origin, as_binned

_RELATIVE, _PERCENT = {"rel", "relative", "frac", "fractional"}, {"%", "percent"}
_PLAIN = {*_RELATIVE, *_PERCENT, "abs", "absolute", "standard", "count", "counts", "events"}


def from_table(name: str, table: Table, *, wide: bool, gaps: bool, stated: bool) -> Binned:
    """The columns of a `wide` table are one more axis. With `gaps`, empty bins may be left out."""
    values, header = table.values, "" if wide else table.names[0]
    variances, total, doubt = _variances(values[:, 0], header, table.errors, stated)
    sides = [labelled_axis(label, list(cells), gaps) for label, cells in table.axes]
    axes, rows = [axis for axis, _ in sides] or [Axis(len(values))], None
    check_size("the table", shape := tuple(axis.size for axis in axes))
    absent = np.prod(shape) - len(values)
    if sides:
        rows = np.ravel_multi_index([bins for _, bins in sides], shape, order="F")
        if len(np.unique(rows)) < len(rows) or (absent and not gaps):
            raise ValueError(
                f"its {len(rows)} rows do not fill a grid of {shape} bins once each: if another "
                "column tells them apart, name it with label="
            )

    def grid(columns: Any) -> Any:
        if rows is None or columns is None:
            return columns
        cells = np.zeros((np.prod(shape), *columns.shape[1:]))
        cells[rows] = columns
        return cells.reshape(shape + columns.shape[1:], order="F")

    listed = rows if rows is not None and np.any(np.diff(rows) < 0) else None
    axes[0] = axes[0]._replace(resorted=listed is not None and len(axes) == 1)
    contents = Histogram(grid(values if wide else values[:, 0]), variances=grid(variances))
    binned = as_binned(name, contents)
    reading = table.reading + f"; {absent} empty cells are left out" * bool(absent)
    origin = Origin(reading, header, "", doubt, grid(total), listed, gaps)
    axes += binned.axes[len(axes) :]
    binned = replace(binned, axes=tuple(axes), lost_variances=bool(doubt), origin=origin)
    if wide and (named := labelled_axis("", table.names, gaps))[0].size == len(table.names) > 1:
        axis = named[0]._replace(resorted=bool(np.any(np.diff(named[1]) < 0)))
        binned = binned.reordered(len(axes) - 1, np.argsort(named[1]), axis)
    elif wide and len(set(table.names)) > 1:
        raise ValueError(f"the headers {table.names} repeat or skip a bin")
    return binned.aligned(binned.axes[:1], first=1)


def _variances(
    values: Floats, header: str, errors: list[tuple[str, Floats]], stated: bool
) -> tuple[Floats | None, Floats | None, str]:
    """The independent variances; the total ones; and why there are none of the first."""
    squares: dict[str, Floats] = {}
    for label, sizes in errors:
        words = set(words_of(label))
        if sizes.min() < 0 and not words & SIDES:
            raise ValueError(f"an error or a variance is negative: {sizes.min():g}")
        square = sizes if words & {"var", "variance", "variances", "sumw2"} else sizes**2
        unit = values / 100 if words & _PERCENT else values if words & _RELATIVE else 1
        # Of the two sides of an error, the larger counts.
        squares[cause_of(label)] = np.maximum(square * unit**2, squares.get(cause_of(label), 0))
    if not squares:
        return None, None, ""
    plain = _PLAIN.union(words_of(header))
    odd = [{w for w in set(x.split()) - plain if not re.fullmatch(ERROR_WORD, w)} for x in squares]
    if not stated and (len(squares) > 1 or odd[0]):
        totals = [x for x, words in zip(squares, odd, strict=True) if words in ({"total"}, {"tot"})]
        doubt = f"its errors ({'; '.join(squares)}) are not plainly one statistical error"
        return None, squares[totals[0]] if len(totals) == 1 else None, doubt
    variances = np.sum(list(squares.values()), axis=0)
    # Whole numbers are counts if their bars lie between the square root and Garwood's.
    least = np.sqrt(values.clip(0))
    most, slack = gammainccinv(values + 1, 0.1587) - values, 0.06 + 0.01 * least
    bars = (least - slack < np.sqrt(variances)) & (np.sqrt(variances) < most + slack)
    return values if np.all(bars & (values >= 0) & (values % 1 == 0)) else variances, variances, ""
