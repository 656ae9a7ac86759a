"""Numbers from a text table, as people and spreadsheets save one."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..kernels.jit import Floats

_NUMBER = re.compile(r"[+-]?((\d+[.,]?\d*|[.,]\d+)([ed][+-]?\d+)?|inf|infinity|nan)", re.IGNORECASE)
# A cell that starts like a number or a spreadsheet's error is damaged data, not a label.
_DAMAGED = re.compile(
    r"[+\-(]?[$€£]?[\d.,'\s]*\d[\d.,'\s]*[%)$€£]?|[+-]?[\d.]+/[\d.]+|#[A-Z/0]+[!?]?|N/?A|NULL|-",
    re.IGNORECASE,
)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_TOTALS = ("total", "totals", "sum")
_INDEX_NAMES = ("", "index", "idx", "i", "bin", "row", "unnamed: 0")


class TextTable(NamedTuple):
    headers: list[str]
    values: Floats
    passed_over: list[str]  # the headers of the other columns
    doubt: str | None  # why a point may group thousands instead, as it can in counts


@dataclass
class _Row:
    line: int
    cells: list[str]

    def __post_init__(self) -> None:
        self.written = len(self.cells)  # before short rows are filled out


def _is_value(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) or _DAMAGED.fullmatch(cell))


def _uncommented(line: str, keep_names: bool) -> str:
    """A line without its comment. NumPy writes its header as one, so names may be kept."""
    cells = re.split(r"[,;|\s]+", line.strip())
    if not cells[0].startswith("#") or _is_value(cells[0]):
        return re.sub(r"(?<=\d)\s+#(?![A-Z/0]+[!?]|N/A).*", "", line)
    return line.lstrip("# ") if keep_names and not any(map(_is_value, cells)) else ""


def _split(text: str, decimal: str | None, keep_names: bool) -> list[_Row]:
    """The rows that are neither blank nor comments."""
    lines: list[tuple[int, str]] = []
    for number, line in enumerate(text.replace("\N{MINUS SIGN}", "-").splitlines(), 1):
        line = _uncommented(line, keep_names and not lines)
        if line.strip(' \t;,"|\xa0'):
            lines.append((number, line))
    # Titles and headers may hold any punctuation, so the last line of numbers decides.
    last = next((line for _, line in reversed(lines) if re.search(r"\d", line)), "").strip(" ")
    candidates = ";\t|" if decimal == "comma" else ";\t|,"
    separator = next((mark for mark in candidates if mark in re.sub('"[^"]*"', "", last)), " ")
    rows = []
    for number, line in lines:
        line = line.strip().replace("\t", " ") if separator == " " else line
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        rows.append(_Row(number, [cell.strip() for cell in cells]))
    return rows


def _decimal_mark(rows: list[_Row], decimal: str | None) -> str:
    """The file's decimal mark. A comma that could group thousands instead is refused."""
    if decimal:
        return "," if decimal == "comma" else "."
    commas = [
        (row, cell) for row in rows for cell in row.cells if "," in cell and _NUMBER.fullmatch(cell)
    ]
    if commas and all(_MAYBE_THOUSANDS.fullmatch(cell) for _, cell in commas):
        row, cell = commas[0]
        raise ValueError(
            f"line {row.line}: the comma in {cell!r} may be a decimal mark or group thousands. "
            "Pass --decimal comma, or save the numbers without grouping"
        )
    return "," if commas else "."


def _number(row: _Row, column: int, mark: str) -> float:
    cell = row.cells[column]
    if not _NUMBER.fullmatch(cell) or ("." if mark == "," else ",") in cell:
        found = (
            f"{cell!r} is not a plain number with the decimal mark {mark!r}"
            if cell
            else "the cell is empty"
        )
        raise ValueError(f"line {row.line}, column {column + 1}: {found}")
    return float(cell.replace(",", ".").lower().replace("d", "e"))


def _counts(cells: list[str]) -> bool:
    """Whether cells number the rows or the columns, from 0 or from 1."""
    return any(cells == [str(i) for i in range(first, first + len(cells))] for first in (0, 1))


def read_table(path: Path, column: str | None = None, decimal: str | None = None) -> TextTable:
    """The matrix in a file, or just the column with a given header or number.

    Titles, a header, comments, blank lines, and columns of text or of nothing are passed over.
    """
    try:
        rows = _split(path.read_text(encoding="utf-8-sig"), decimal, column is not None)
    except UnicodeDecodeError:
        raise ValueError('the file is not UTF-8 text: save it as "CSV UTF-8"') from None
    except csv.Error as error:
        raise ValueError(f"the file is not a text table: {error}") from None
    width = max((len(row.cells) for row in rows), default=0)
    for row in rows:
        row.cells += [""] * (width - len(row.cells))
    start = _first_data_row(rows)
    header, data = rows[start - 1].cells if start else None, rows[start:]

    # A column without a single number holds labels or remarks.
    columns = [j for j in range(width) if any(_is_value(row.cells[j]) for row in data)]
    mark = _decimal_mark([_Row(row.line, [row.cells[j] for j in columns]) for row in data], decimal)
    names = max((j + 1 for j, cell in enumerate(header or []) if cell), default=0)
    # R leaves its index without a cell in the header.
    if header and 1 < names == columns[-1] and _counts([row.cells[0] for row in data]):
        header, names = ["", *header], names + 1
    if column is not None and column.isdecimal() and column not in (header or []):
        if int(column) - 1 not in columns:
            raise ValueError(f"column {column}, counting from 1, holds no numbers")
        columns = [int(column) - 1]
    elif column is not None:
        filled = max(row.written for row in data)
        if header and not columns[-1] < names <= filled:
            raise ValueError(
                f"the header has {names} names but the rows have {filled} cells, so {column!r} "
                "is ambiguous. If the numbers are like 1,5 pass --decimal comma"
            )
        columns = [_named(column, header)]
    elif header is None:
        _refuse_column_numbers(data, columns)
    elif len(columns) > 1 and header[columns[0]].lower() in _INDEX_NAMES and header[columns[1]]:
        columns = columns[_counts([row.cells[columns[0]] for row in data]) :]
    for row in data:
        if row.cells[0].lower().rstrip(":") in _TOTALS:
            raise ValueError(f"line {row.line} is a row of totals: delete it")
    headers = [header[j] if header else "" for j in columns]
    others = [cell for j, cell in enumerate(header or []) if j not in columns]
    return TextTable(
        headers,
        np.array([[_number(row, j, mark) for j in columns] for row in data]),
        others,
        None if decimal else _doubt(data, columns),
    )


def _doubt(data: list[_Row], columns: list[int]) -> str | None:
    cells = [(row.line, row.cells[j]) for row in data for j in columns]
    dotted = [(line, cell) for line, cell in cells if "." in cell]
    if 0 < len(dotted) < len(cells) and all(_MAYBE_THOUSANDS.fullmatch(cell) for _, cell in dotted):
        return (
            f"line {dotted[0][0]}: the point in {dotted[0][1]!r} may be a decimal mark or group "
            "thousands. Pass --decimal point, or save the numbers without grouping"
        )
    return None


def _named(name: str, header: list[str] | None) -> int:
    if header is None:
        raise ValueError(f"there is no header to find the column {name!r} in")
    found = [j for j, cell in enumerate(header) if cell.lower() == name.lower()]
    if len(found) != 1:
        names = ", ".join(filter(None, header))
        raise ValueError(f"{len(found) or 'no'} columns are named {name!r}: the header has {names}")
    return found[0]


def _refuse_column_numbers(data: list[_Row], columns: list[int]) -> None:
    """pandas heads unnamed columns 0, 1, 2, and would do so in every file alike."""
    first = [data[0].cells[j] for j in columns]
    if len(data) > 1 and len(first) > 1 and _counts(first):
        fractions = any(not row.cells[j].lstrip("-").isdigit() for row in data for j in columns)
        if first[0] == "0" or (fractions and len(first) > 2):
            raise ValueError(
                f"line {data[0].line} may be data or may number the columns: "
                "delete it, or put a line of names above it"
            )


def _first_data_row(rows: list[_Row]) -> int:
    """Where the numbers start. A row that is half numbers is data, and will be refused."""
    values = np.array([[_is_value(cell) for cell in row.cells] for row in rows])
    if not values.any():
        raise ValueError("the file holds no row of numbers")
    numeric = 2 * values.sum(axis=0) > values.sum(axis=0).max()
    start = int(np.argmax(2 * values[:, numeric].sum(axis=1) >= numeric.sum()))
    corner, *others = rows[start].cells
    # Beside an index, pandas leaves the corner empty and numbers the columns.
    numbered = not corner and _counts(others) and any(row.cells[0] for row in rows[start + 1 :])
    return start + numbered
