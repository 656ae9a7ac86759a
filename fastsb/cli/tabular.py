"""Numbers from a text table, as people and spreadsheets save one."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..kernels.jit import Floats

_NUMBER = re.compile(r"[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|inf|infinity|nan)", re.IGNORECASE)
# A cell that starts like a number or a spreadsheet's error is damaged data, not a label.
_DAMAGED = re.compile(
    r"[+\-(]?[$€£]?[\d.,' ]*\d[\d.,' ]*[%)$€£]?|#[A-Z/0]+[!?]?|N/?A|NULL|-", re.IGNORECASE
)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_INDEX_NAMES = ("", "index", "idx", "i", "bin", "row", "unnamed: 0")


@dataclass
class _Row:
    line: int
    cells: list[str]

    @property
    def is_data(self) -> bool:
        """Whether it holds a number beyond a first cell, which may be a label."""
        filled = [cell for cell in self.cells if cell]
        return all(_is_value(cell) for cell in filled[1:] or filled)


def _is_value(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) or _DAMAGED.fullmatch(cell))


def _split(text: str, decimal: str | None) -> list[_Row]:
    """The rows that are neither blank nor comments."""
    lines = [
        (number, line.replace("\N{MINUS SIGN}", "-"))
        for number, line in enumerate(text.splitlines(), 1)
        if line.strip(' \t;,"|\xa0')
        and (not line.lstrip().startswith("#") or _is_value(re.split("[,;\t]", line)[0]))
    ]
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
    return float(cell.replace(",", "."))


def _counts(cells: list[str]) -> bool:
    """Whether cells number the rows or the columns, from 0 or from 1."""
    return any(cells == [str(i) for i in range(first, first + len(cells))] for first in (0, 1))


def read_table(path: Path, column: str | None = None, decimal: str | None = None) -> Floats:
    """The matrix in a file, or the column with a given header.

    Titles, a header, comments, blank lines, empty columns and row labels are passed over.
    """
    try:
        rows = _split(path.read_text(encoding="utf-8-sig"), decimal)
    except UnicodeDecodeError:
        raise ValueError('the file is not UTF-8 text: save it as "CSV UTF-8"') from None
    except csv.Error as error:
        raise ValueError(f"the file is not a text table: {error}") from None
    width = max((len(row.cells) for row in rows if row.is_data), default=0)
    for row in rows:
        row.cells += [""] * (width - len(row.cells))
    start = _first_data_row(rows)
    header, data = rows[start - 1].cells if start else None, rows[start:]

    columns = [j for j in range(width) if any(row.cells[j] for row in data)]
    if column is not None:
        columns = [j for j in columns if header and header[j].lower() == column.lower()]
        if len(columns) != 1:
            known = (
                f"the header has {', '.join(filter(None, header))}"
                if header
                else "there is no header"
            )
            raise ValueError(f"{len(columns) or 'no'} columns are named {column!r}: {known}")
    elif len(columns) > 1:
        first = [row.cells[columns[0]] for row in data]
        numbered = (
            header
            and header[columns[0]].lower() in _INDEX_NAMES
            and header[columns[1]]
            and _counts(first)
        )
        if numbered or all(cell and not _is_value(cell) for cell in first):
            columns = columns[1:]
    for row in data:
        if any(row.cells[width:]):
            raise ValueError(f"line {row.line} has more cells than the lines of numbers")
    mark = _decimal_mark([_Row(row.line, [row.cells[j] for j in columns]) for row in data], decimal)
    return np.array([[_number(row, j, mark) for j in columns] for row in data])


def _first_data_row(rows: list[_Row]) -> int:
    """Where the numbers start. A row that is partly numbers is data, and will be refused."""
    for i, row in enumerate(rows):
        # pandas writes an empty corner, and then numbers the columns.
        numbered = (
            not row.cells[0] and _counts(row.cells[1:]) and any(r.cells[0] for r in rows[i + 1 :])
        )
        values = sum(map(_is_value, row.cells))
        if (
            values
            and not numbered
            and (row.is_data or 2 * values >= len(list(filter(None, row.cells))))
        ):
            return i
    raise ValueError("the file holds no row of numbers")
