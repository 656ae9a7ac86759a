"""The header and the cells of a text table. Its rows are streamed, and NumPy parses them."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice, zip_longest

import numpy as np

from ..arrays import Floats
from ..validation import MAX_ENTRIES, check_size
from .labels import NO_BIN, bare_name, family_of, is_value, kind_of
from .sources import Source

_HEAD_BYTES, _HEAD_ROWS = 1 << 16, 12  # the layout is taken from at least so much
_BYTES_A_ROW = 50  # beside its text
_INDEX_STARTS = [("0", "1"), ("1", "2")]
_COMMENT = re.compile(r'\s*"?#(?!N/?[AV]\b|[A-Z/0]+[!?]|#+[,;\t])')  # not a spreadsheet's error
_LIST = re.compile(r"^\s*(?:array\()?[\[{]+([^\[\]{}]*[\d.]) *[\]}]+\)?[,;]?\s*$")
_RULE = re.compile(r"```.*|(?=.*(---|===))[\s|:+=-]*+")
_MAYBE_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"\d([ ']\d{3}|[.,]\d{3}[.,]\d)")
_MISTYPED = re.compile(r"[\W\d]+|\W*[lIO]?\d\S* ?\S*|\S+ \W?[\d.,]+|\w[.,]\d+")
_WHICH_LINES = "Say which lines hold the numbers, as in FILE:lines={}..{}"


class TextTable:
    """`headers` has a name for each column, and `head` has each column's first cells."""

    def __init__(self, source: Source, decimal: str | None) -> None:
        from charset_normalizer import from_bytes

        with source.open_text() as stream:
            start = stream.read(_HEAD_BYTES)
        matches = from_bytes(start, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=9)
        decoded = min(matches, key=lambda match: match.encoding == "cp1252", default=None)
        if decoded is None or "\0" in str(decoded):
            raise ValueError('the file is not text: save it as "CSV UTF-8"')
        if not (span := re.fullmatch(r"(\d*)\.\.(\d*)", source.settings.get("lines", ".."))):
            raise ValueError("write lines=FIRST..LAST, or leave one of the two out")
        self.source, self.decimal, self.encoding = source, decimal, decoded.encoding
        self.first, self.last = int(span[1] or 0), int(span[2] or 0)
        self._comments: list[str] = []
        self._lay_out()

    def _lines(self, empty_cells: bool = False) -> Iterator[tuple[int, str]]:
        """Those that hold anything, without the brackets of a list or a comment at the end.

        With `empty_cells`, also those that are `""`: a missing number in a table of one column.
        """
        with io.TextIOWrapper(self.source.open_text(), self.encoding, "replace") as stream:
            for number, line in enumerate(islice(stream, self.last or None), 1):
                line = line.strip("\ufeff\n").replace("\N{MINUS SIGN}", "-")
                if "#" in line or "]" in line or "}" in line:
                    line = _LIST.sub(r"\1", re.sub(r"(?<=\d)\s+#(?![A-Z/0]+[!?]|N/A).*", "", line))
                is_blank = not line.strip(' \t;,"|\xa0') or _RULE.fullmatch(line)
                if not is_blank or (empty_cells and line == '""'):
                    yield number, line

    def _split(self, line: str, separator: str) -> list[str]:
        if separator == " ":  # a unit in brackets stays with its name
            line = re.sub(r"(?<=[^\W\d]) (?=[\[(])", "\xa0", line.strip().replace("\t", " "))
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        return [cell.strip().replace("\xa0", " ") for cell in cells]

    def _lay_out(self) -> None:
        """Find the separator, the first row of numbers and the headers, from the first lines."""
        lines, rows, size = {}, {}, 0
        for number, line in self._lines():
            lines[number] = line
            if number >= self.first and not _COMMENT.match(line):
                rows[number], size = line, size + len(line) + _BYTES_A_ROW
                if size > _HEAD_BYTES and len(rows) > _HEAD_ROWS:
                    break
        self.separator = self._separator(rows.values())
        cells = [self._split(line, self.separator) for line in rows.values()]
        is_number = np.array(list(zip_longest(*(map(is_value, row) for row in cells))), bool).T
        if not is_number.any():
            raise ValueError("the file holds no row of numbers")
        start = 0 if self.first else _first_row(cells, is_number, list(rows))
        first = list(rows)[start]
        above = {number: line for number, line in lines.items() if number < first}
        self._body_starts = max(self.first, max(above, default=0) + 1)
        self.first, self.above = first, list(above.values())
        self.head = list(zip_longest(*cells[start:], fillvalue=""))
        self.numeric = set(np.flatnonzero(is_number[start:].any(axis=0)).tolist())
        self.headers, self.stray_names = self._headers(len(self.head))
        self.has_headers = any(self.headers)

    def _separator(self, lines: Iterable[str]) -> str:
        # Titles and headers may hold any punctuation, so the later lines decide.
        unquoted = [re.sub('"[^"]*"', "", line) for line in lines if re.search(r"\d", line)]
        later = "".join(unquoted[len(unquoted) // 2 :])
        marks = ";\t|" if self.decimal == "comma" else ";\t|,"
        return next((mark for mark in marks if mark in later), " ")

    def _headers(self, width: int) -> tuple[list[str], list[str]]:
        """The names above the numbers, with any line of units; and those that do not line up."""
        plain = [line for line in self.above if not _COMMENT.match(line)][-2:]
        comments = [line.lstrip('# "') for line in self.above if _COMMENT.match(line)]
        if width == 1:
            names = plain or [line for line in comments[-1:] if ":" not in line]
            return [" ".join(name.strip('" ') for name in names)], []
        rows = [self._split(line, self.separator) for line in plain]
        rows = [row for row in rows if any(row[1:]) or "%" in row]  # the others are titles
        no_names = len(rows) == 2 and not any(map(kind_of, rows[0]))
        if no_names and len(set(map(family_of, rows[0][-2:]))) > 1:  # a title with a comma in it
            del rows[0]
        lines_of_names = 2 if rows else 1
        rows = rows or [row for comment in comments for row in self._names_in(comment)]
        if rows and 1 < len(rows[-1]) == width - 1 and self.head[0][:2] in _INDEX_STARTS:
            rows[-1].insert(0, "")  # R and pandas print their index without a name
        last = max(self.numeric)
        fitting = [row for row in rows if len(row) > last and not any(row[width:])]
        if not fitting:
            return [""] * width, [name for row in rows for name in row]
        parts = zip_longest(*fitting[-lines_of_names:], [""] * width, fillvalue="")
        return [" ".join(x for x in part if x not in ("", "-")) for part in parts][:width], []

    def _names_in(self, comment: str) -> Iterator[list[str]]:
        """The ways in which a comment may be a header. Its words alone may be a sentence."""
        words = self._split(comment, " ")
        known = any(map(kind_of, words)) or len(set(map(family_of, words))) < len(words)
        if (known or self.source.name) and sum(map(is_value, words)) != 1:
            yield words
        if self.separator != " ":
            yield self._split(comment, self.separator)

    @property
    def titles(self) -> tuple[str, ...]:
        """The text that is no header, and the comments that `rows` has met."""
        named = {name for name in self.headers if name}
        others = (x for x in self.above if not named or not all(name in x for name in named))
        return (*others, *self._comments)

    def unexplained(self, j: int) -> ValueError:
        """The refusal of a column that has no role."""
        return ValueError(
            f"it is unclear what column {j + 1}, {self.headers[j]!r}, holds. Name the contents, as "
            f"in FILE:NAME or FILE:2..5. If it is none of them, add ,skip={j + 1} or "
            f",label={j + 1}; for errors ,absolute={j + 1} or variance=, relative= or percent="
        )

    def find(self, names: str) -> list[int]:
        """Columns by header or by number from 1, joined by commas; A..B is a range."""
        if names in ("", "none", "rest"):
            return []
        for known in (self.headers, map(bare_name, self.headers)):
            found = [j for j, name in enumerate(known) if name.lower() == names.strip().lower()]
            if len(found) == 1:
                return found
        if "," in names:
            return [j for name in names.split(",") for j in self.find(name)]
        if ".." in names:
            ends = [name.strip() for name in names.split("..", 1)]
            # Beside headers that are numbers, both ends are headers or neither is.
            counted = all(map(str.isdecimal, ends)) and not set(ends) <= set(self.headers)
            first, last = ((self._numbered if counted else self.find)(name)[0] for name in ends)
            return list(range(first, last + 1) or range(first, last - 1, -1))
        return self._numbered(names)

    def _numbered(self, name: str) -> list[int]:
        if name.isdecimal() and 0 < int(name) <= len(self.head):
            return [int(name) - 1]
        raise ValueError(
            f"the column {name!r} is absent or ambiguous: the {len(self.head)} columns are headed "
            f"{self.headers}. Give its number from 1; for numbers like 1,5 pass --decimal comma"
        )

    def rows(self) -> Iterator[list[str]]:
        """The cells of each row. `line` is the number of the latest."""
        for number, line in self._lines(empty_cells=len(self.head) == 1):
            if number < self._body_starts:
                continue
            if _COMMENT.match(line):
                self._comments = [*self._comments[-_HEAD_ROWS:], line]
            else:
                self.line, cells = number, self._split(line, self.separator)
                yield cells + [""] * (len(self.head) - len(cells))

    def cells(self, column: int) -> Iterator[str]:
        yield from (row[column] for row in self.rows())

    def _decimal_mark(self, columns: list[int]) -> str:
        """A mark that could group thousands instead is refused."""
        if self.decimal:
            return "," if self.decimal == "comma" else "."
        halves = self.separator == "," and self.headers == ["", ""] and len(columns) == 1
        if halves and all(cell.lstrip("-").isdecimal() for cells in self.head for cell in cells):
            raise ValueError(
                "the commas may be decimal marks or part two columns: pass --decimal comma, or "
                "--decimal point"
            )
        read = [cell for j in columns for cell in self.head[j]]
        every = [cell for j in self.numeric for cell in self.head[j]]
        mark, name = (",", "comma") if any("," in cell for cell in read) else (".", "point")
        doubts = [cell for cell in read if mark in cell]
        mixed = any("." not in cell for cell in (every if self.separator in ";\t" else read))
        if doubts and mixed and all(_MAYBE_GROUPED.fullmatch(c) for c in every if mark in c):
            raise ValueError(
                f"the {name} in {doubts[0]!r} may be a decimal mark or group thousands. "
                f"Pass --decimal {name}, or save the numbers without grouping"
            )
        return mark

    def _check_length(self, width: int) -> None:
        """Refuse a table that is well past the limit, without the time that parsing would take."""
        if self.source.path.stat().st_size > 2 * MAX_ENTRIES and not self.last:
            with self.source.open_text() as stream:
                blocks = iter(partial(stream.read, 1 << 22), b"")
                lines = sum(block.count(b"\n") for block in blocks)
            if lines * width > 1.1 * MAX_ENTRIES:
                check_size("the table", (lines, width))

    def numbers(self, columns: list[int]) -> Floats:
        self._check_length(len(columns))
        mark, width, row = self._decimal_mark(columns), len(self.head), [""]
        spelling = str.maketrans(".,dD", "?.ee" if mark == "," else ".?ee")
        texts = [j for j in range(width) if j not in self.numeric or not j]

        def lines() -> Iterator[str]:
            nonlocal row
            for row in islice(self.rows(), MAX_ENTRIES // len(columns) + 1):
                if any(row[width:]):
                    raise ValueError(f"line {self.line} has more cells than the first rows")
                if "lines" not in self.source.settings and any(NO_BIN.match(row[j]) for j in texts):
                    at_top = self.line == self.first
                    span = (self.line + 1, "LAST") if at_top else (self.first, self.line - 1)
                    hint = _WHICH_LINES.format(*span)
                    raise ValueError(f"line {self.line} is a row of totals, or no bin. {hint}")
                yield "\t".join([row[j] or "?" for j in columns]).translate(spelling)

        try:
            values = _parse(lines())
        except ValueError as error:
            if (bad := re.search(r"convert string .*column (\d+)", str(error))) is None:
                raise
            cell = row[j := columns[int(bad[1]) - 1]]
            cause = f"{cell!r} is not a plain number with the decimal mark {mark!r}"
            if not cell:
                cause = "the cell is empty"
            elif _GROUPED.search(cell):
                cause += ". Save the numbers without grouping their thousands"
            elif self.line == self.first and re.search(r"[^\W\d]", cell):  # it may be a header
                cause += f". {_WHICH_LINES.format(self.line + 1, '')}"
            raise ValueError(f"line {self.line}, column {j + 1}: {cause}") from None
        check_size("the table", values.shape)
        return values


def _parse(lines: Iterable[str]) -> Floats:
    return np.loadtxt(lines, delimiter="\t", comments=None, ndmin=2)


def leniently(cells: Iterable[str]) -> Floats:
    """Cells as evidence for a role: all NaN, unless all are numbers."""
    try:
        return _parse(cell.replace(",", ".") or "?" for cell in cells).ravel()
    except ValueError:
        return np.full(len(list(cells)), np.nan)


def _first_row(cells: list[list[str]], is_number: np.ndarray, lines: list[int]) -> int:
    """Where the numbers start. A row that is half numbers is data, and will be refused."""
    numeric = 2 * is_number.sum(axis=0) > is_number.sum(axis=0).max()
    start = int(np.argmax(2 * is_number[:, numeric].sum(axis=1) >= numeric.sum()))
    row, corner = cells[start], int(np.argmax(is_number[start]))
    numbers = leniently([cell for cell in row[corner:] if cell]).tolist()
    rising = len(numbers) > 1 and np.all(np.diff(numbers) > 0)
    if start + 1 < len(cells) and (rising or numbers == [0]):
        if corner and cells[-1][0] and (numeric[0] or not row[0]):
            return start + 1  # numbers head the columns, beside a corner above the rows' labels
        above_fractions = len(numbers) > 2 and any("." in cell for cell in cells[-1])
        counts_up = rising and np.all(np.diff(numbers) == 1)
        if not start and counts_up and (numbers[0] == 0 or (numbers[0] == 1 and above_fractions)):
            hint = _WHICH_LINES.format(lines[1], "")
            raise ValueError(f"line {lines[0]} may be data or may number the columns. {hint}")
    above, one_column = " ".join(cells[start - 1]).strip(), not any(cells[-1][1:])
    if start and one_column and _MISTYPED.fullmatch(above):
        hint = _WHICH_LINES.format(lines[start], "")
        raise ValueError(f"line {lines[start - 1]}: {above!r} may be a mistyped number. {hint}")
    return start
