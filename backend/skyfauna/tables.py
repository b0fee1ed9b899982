"""Read and write text tables, in the forms that people and spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from functools import partial
from itertools import chain, compress, islice, repeat
from pathlib import Path
from typing import TypeVar

import dateutil.parser
import pandas as pd

from skyfauna.errors import UserError
from skyfauna.files import Location
from skyfauna.text import read_text

T = TypeVar("T")

MAX_TABLE_MB = 200  # a guess at what a laptop's memory can parse
_HEADER_WITHIN_ROWS = 100  # how far down the header is looked for. A guess
_BLANK = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
_SUMMARIES = {"total", "totals", "sum", "average", "mean"}
_NUMBER = re.compile(r"([-+]?[\d.,]+(?:e[-+]?\d+)?)(m|ft|feet|°|deg)?", re.IGNORECASE)
_FEET = re.compile(r"(?<![a-z])(ft|feet|foot)(?![a-z])|['\u2019\u2032][)\]]?$", re.IGNORECASE)
_DATUM = re.compile(r"\u2032$|(above|below) sea level$", re.IGNORECASE)  # as exiftool writes it
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,]\d{3})+")
_UNITS = re.compile(r"(?<![a-z])(m|meters|metres|ft|feet|deg|degrees?|dd|utc|wgs ?84)(?![a-z2])")
_DAY_OR_MONTH_FIRST = re.compile(r"\d{1,2}[./-]\d{1,2}[./-]\d{2,4}")
_SPREADSHEET_EPOCH, _UNIX_EPOCH = datetime(1899, 12, 30), datetime(1970, 1, 1)
FOOT_M = 0.3048  # metres per international foot


@dataclass(frozen=True)
class Table:
    """A table's cells as text. `headers` and `cells` are keyed by the caller's column names."""

    path: Path
    headers: dict[str, str]
    cells: dict[str, list[str]]
    lines: list[int]
    decimal_mark: str | None
    header: list[str]
    rows: list[list[str]]
    """All cells, including those of columns that the caller did not ask for."""

    def column(self, place: int) -> list[str]:
        return _column(self.rows, place)

    def using(self, name: str, place: int) -> "Table":
        """A copy in which the column at `place` is known by `name`."""
        headers = self.headers | {name: self.header[place].strip()}
        return replace(self, headers=headers, cells=self.cells | {name: self.column(place)})

    def only(self, kept: Sequence[bool]) -> "Table":
        cells = {name: [*compress(column, kept)] for name, column in self.cells.items()}
        lines, rows = [*compress(self.lines, kept)], [*compress(self.rows, kept)]
        return replace(self, cells=cells, lines=lines, rows=rows)

    def parsed(self, column: str, parse: Callable[[str], T], kind: str) -> list[T | None]:
        """The column's values, None where a cell is blank or the column is absent."""
        values: list[T | None] = []
        for line, cell in zip(self.lines, self.cells.get(column) or [""] * len(self), strict=True):
            try:
                values.append(None if is_blank(cell) else parse(cell))
            except (ValueError, OverflowError) as error:
                where = f"{self.path}, line {line}, column {self.headers[column]!r}"
                raise UserError(f"{where}: {cell!r} is not {kind}.") from error
        return values

    def number(self, cell: str) -> float:
        """A cell's number, without its unit."""
        match = _NUMBER.fullmatch(re.sub(r"[\s'\u2019]", "", _plain(cell)))
        if not match:
            raise ValueError(cell)
        digits = match[1]
        mark = _decimal_mark(digits) or self.decimal_mark
        if not mark and "," in digits:
            raise UserError(
                f"{self.path}: the comma in {cell!r} may mark decimals or thousands. Save the "
                "file without thousands separators and with decimal points."
            )
        return float(digits.replace("." if mark == "," else ",", "").replace(",", "."))

    def metres(self, column: str) -> list[float | None]:
        def parse(cell: str) -> float:
            in_feet = _FEET.search(self.headers[column]) or _FEET.search(cell)
            sign = -1 if "below" in cell.lower() else 1
            return sign * self.number(_DATUM.sub("", cell)) * (FOOT_M if in_feet else 1)

        return self.parsed(column, parse, "a length")

    def degrees(self, column: str) -> list[float | None]:
        """Decimal degrees, or degrees, minutes and seconds, with a sign or a compass letter."""

        def parse(cell: str) -> float:
            text = re.sub(r"deg(rees?)?|min|sec", " ", _plain(cell).lower())
            if re.fullmatch(r"[-+]?[\d.,]+e[-+]?\d+", text):
                return self.number(cell)
            parts = [float(part.replace(",", ".")) for part in re.findall(r"\d[\d.,]*", text)]
            letters = "".join(re.findall("[a-z]+", text))
            if not re.fullmatch("|[nsew]|north|south|east|west", letters) or not 0 < len(parts) < 4:
                return self.number(cell)
            sign = -1 if "-" in text or letters[:1] in ("s", "w") else 1
            return sign * sum(part / 60**place for place, part in enumerate(parts))

        return self.parsed(column, parse, "an angle in degrees")

    def times(self, column: str, likely: Collection[date]) -> list[datetime | None]:
        """Parse dates and times.

        `likely` dates decide whether 02/10/2025 has the day first, and supply a missing date.
        """
        default = datetime.combine(min(likely, default=_UNIX_EPOCH.date()), datetime.min.time())
        readings = [
            self.parsed(column, partial(_time, day_first=first, default=default), "a time")
            for first in self._day_first(column)
        ]
        if readings[0] == readings[-1]:
            return readings[0]
        fitting = [times for times in readings if any(t and t.date() in likely for t in times)]
        if len(fitting) != 1:
            example = next(cell for cell in self.cells[column] if cell)
            raise UserError(
                f"{self.path}: {example!r} may put the day or the month first. Save dates as "
                "year-month-day."
            )
        return fitting[0]

    def _day_first(self, column: str) -> list[bool]:
        """Which readings the column allows: day first (True), month first (False), or both."""
        found = filter(None, map(_DAY_OR_MONTH_FIRST.match, self.cells.get(column, ())))
        starts = [[int(part) for part in re.split("[./-]", match[0])[:2]] for match in found]
        if not starts or any(second > 12 for _, second in starts):
            return [False]
        return [True] if any(first > 12 for first, _ in starts) else [False, True]

    def __len__(self) -> int:
        return len(self.lines)


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(re.sub(r"[\s'\u2019]", "", _plain(cell))))


def is_blank(cell: str) -> bool:
    return cell.lower() in _BLANK


def is_summary(row: list[str]) -> bool:
    return bool(row) and row[0].strip(" :").lower() in _SUMMARIES


def is_table(source: Location) -> bool:
    return Path(source).suffix.lower() in (".csv", ".tsv", ".txt")


def read_table(
    path: Path,
    names: Mapping[str, str],
    required: Collection[str],
    least_cells: int = 2,
    called: Mapping[str, str] | None = None,
    with_summaries: bool = False,
) -> Table:
    """Read the columns in `names`, which gives each one's accepted spellings, best first.

    Spellings are compared without case, punctuation or units. The header is the first row, under
    any usual separator, that names every required column. A row with fewer than `least_cells`
    filled is a note or a footer. `called` gives the user's own names for required columns, for
    messages. Rows such as Total are left out unless `with_summaries` is set.
    """
    text = read_text(path, MAX_TABLE_MB)
    try:
        for separator in ",;\t| ":
            stream = io.StringIO(text, newline=None)
            reader = csv.reader(stream, delimiter=separator, skipinitialspace=True)
            for header in islice(reader, _HEADER_WITHIN_ROWS):
                places = _places(header, names)
                if set(required) <= set(places):
                    rows = [(reader.line_num, row) for row in reader if row != header]
                    _check_quotes(path, rows, separator)
                    if rows and _are_units(rows[0][1]):
                        header = _with_units(header, rows.pop(0)[1])
                    rows = [one for one in rows if with_summaries or not is_summary(one[1])]
                    return _table(path, header, places, _data(rows, len(header), least_cells))
    except csv.Error as error:
        raise UserError(f"{path} is not a readable table: {error}.") from error
    wanted = " and ".join((called or {}).get(name, name) for name in required)
    raise UserError(f"{path} has no header row with columns for {wanted}.")


def write_csv(table: pd.DataFrame, path: Path, numbers: str | None = None) -> None:
    """Write a CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    table = table.infer_objects()
    for name in table.select_dtypes("str"):
        table[name] = table[name].str.replace(r"^(?![-+][\d.,]+$)([=+\-@\t\r])", r"'\1", regex=True)
    table.to_csv(path, index=False, encoding="utf-8-sig", float_format=numbers)


def table_of(path: Path, frame: pd.DataFrame, names: Mapping[str, str]) -> Table:
    """A layer's attributes as a Table, so that columns are found and parsed as in a CSV."""
    header = [str(name) for name in frame.columns]
    rows = list(enumerate(frame.astype(str).fillna("").to_numpy().tolist(), 1))
    return replace(_table(path, header, _places(header, names), rows), decimal_mark=".")


def column_key(header: str) -> str:
    """A column's name without case, punctuation or the commonest units."""
    text = unicodedata.normalize("NFKC", header).lower().strip()
    bare = _UNITS.sub("", re.sub(r"^\w+:", "", text)) or text
    return re.sub("degrees?$", "", re.sub(r"[\W_]", "", bare))


def _check_quotes(path: Path, rows: list[tuple[int, list[str]]], separator: str) -> None:
    """Refuse an unclosed quotation mark, which would merge the rows below into one cell."""
    for line, row in rows:
        for _, *later in (cell.splitlines() for cell in row if "\n" in cell):
            cells = (cell.strip() for text in later for cell in text.split(separator))
            if any(_NUMBER.fullmatch(cell) for cell in cells):
                raise UserError(
                    f"{path}, line {line - len(later)} opens a quotation mark that takes in the "
                    "rows below it. Close it, or remove it."
                )


def _are_units(row: list[str]) -> bool:
    """Whether a row holds only units, as a second header row may."""
    units = [cell.strip(" ()[]°-").lower() for cell in row]
    return any(units) and all(_UNITS.fullmatch(unit) for unit in units if unit)


def _with_units(header: list[str], units: list[str]) -> list[str]:
    return [f"{name} {unit}" for name, unit in zip(header, chain(units, repeat("")), strict=False)]


def _data(
    rows: list[tuple[int, list[str]]], columns: int, least_cells: int
) -> list[tuple[int, list[str]]]:
    """Drop notes and footers. In a table of two columns, a row with one blank cell is kept."""
    filled = [sum(map(bool, map(str.strip, row))) for _, row in rows]
    least = min(least_cells, columns)
    return [
        (line, row)
        for (line, row), count in zip(rows, filled, strict=True)
        if count >= least or (count and len(row) == columns == 2 and len(row[0].split()) < 3)
    ]


def _places(header: list[str], names: Mapping[str, str]) -> dict[str, int]:
    keys = [column_key(cell) for cell in header]
    return {
        name: keys.index(spelling)
        for name, spellings in names.items()
        for spelling in reversed(spellings.split())
        if spelling in keys
    }


def _table(
    path: Path, header: list[str], places: dict[str, int], rows: list[tuple[int, list[str]]]
) -> Table:
    for line, row in rows:
        if any(cell.strip() for cell in row[len(header) :]):
            raise UserError(f"{path}, line {line} has more cells than the header has columns.")
    bare = [row for _, row in rows]
    cells = {name: _column(bare, place) for name, place in places.items()}
    marks = Counter(
        _decimal_mark(cell)
        for column in cells.values()
        for cell in column
        if _NUMBER.fullmatch(cell)
    )
    del marks[None]
    headers = {name: header[place].strip() for name, place in places.items()}
    mark = marks.most_common(1)[0][0] if marks else None
    return Table(path, headers, cells, [line for line, _ in rows], mark, header, bare)


def _column(rows: list[list[str]], place: int) -> list[str]:
    return [_clean(row[place]) if place < len(row) else "" for row in rows]


def _time(cell: str, day_first: bool, default: datetime) -> datetime:
    """Parse a spreadsheet's day number, a Unix time in seconds or milliseconds, or a date."""
    if re.fullmatch(r"\d{5}[.,]\d+|\d{10}([.,]\d+)?|\d{13}", cell):
        count = float(cell.replace(",", "."))
        if count < 1e5:
            return _SPREADSHEET_EPOCH + timedelta(seconds=round(count * 86400, 2))
        seconds = count / 1000 if count > 1e11 else count
        return _UNIX_EPOCH.replace(tzinfo=UTC) + timedelta(seconds=seconds)
    text = re.sub(r"^(\d{4}):(\d\d):", r"\1-\2-", cell)
    day_first = day_first and bool(_DAY_OR_MONTH_FIRST.match(text))
    time = dateutil.parser.parse(text, default=default, dayfirst=day_first)
    time.utcoffset()  # raises for a zone of a day or more
    return time


def _clean(cell: str) -> str:
    """Strip spaces, and the apostrophe or ="..." with which spreadsheets mark text."""
    return re.sub(r"""^="(.*)"$|^'""", r"\1", cell.strip())


def _plain(number: str) -> str:
    """Normalise to ASCII digits. Dashes and accountants' brackets become a minus sign."""
    text = unicodedata.normalize("NFKC", number.replace("\u00ba", "°"))
    return re.sub(r"^\((.*)\)$", r"-\1", re.sub("[\u2010-\u2015\u2212]", "-", text))


def _decimal_mark(digits: str) -> str | None:
    """The decimal mark, if this number alone shows it: 1,5 and 1,234.5 do, and 1,234 does not."""
    marks = re.findall("[.,]", digits)
    if len(set(marks)) == 2 or (len(marks) == 1 and not THOUSANDS.fullmatch(digits)):
        return marks[-1]
    return None
