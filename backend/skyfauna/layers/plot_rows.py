"""Tell the plots in a table of counts from its totals, notes and footers.

A total is recognised by its arithmetic. Any other row is a plot if it is named and filled in like
the counted plots. An ambiguous row is refused, with its line number and what to do.
"""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NoReturn

from skyfauna.errors import UserError
from skyfauna.tables import THOUSANDS, Table, is_number

_WORDS, _BLANK = "words", ""  # the patterns of a name with no code, and of an empty name
_TOTAL = re.compile(r"\b(sub|grand)?totals?\b")
_SUM = re.compile(r"total|\bsum|^[\u03c3\u2211]$")
_SUM_OR_MEAN = re.compile(r"(sum|mean|average):?")
_CAPTION = re.compile(
    r"[:#]|^(all|area|study area|sum|mean|average|notes?|comments?|remarks?|source|date|weather|"
    r"observers?|pilot|draft|end)$"
)
_SENTENCE_WORDS = 3  # a name this many words longer than any plot's is a remark. A guess
_SAMPLE = 1000  # rows from which a column's usual pattern is found. A guess
_ROUNDING = 0.5  # animals: the error in a mean that is rounded to a whole number


@dataclass(frozen=True)
class _Row:
    line: int
    cell: str
    """The count as it was typed."""
    count: float | None
    area: float | None
    texts: tuple[str, ...]
    """The row's name and its other known columns, in lower case."""

    @property
    def name(self) -> str:
        return self.texts[0] if self.texts else ""

    def says(self, words: re.Pattern[str]) -> bool:
        return any(map(words.search, self.texts))


class _Plots:
    """How the counted rows are usually named and filled in."""

    def __init__(self, rows: Sequence[_Row]) -> None:
        counted = [row for row in rows if row.count is not None]
        sample = counted[:: len(counted) // _SAMPLE + 1]
        self._usual = [*map(_usual, zip(*(row.texts for row in sample), strict=True))]
        self._codes = {_pattern(row.name) for row in counted} - {_WORDS, _BLANK}
        self._longest = max((len(row.name.split()) for row in counted), default=0)
        self.area = sum(row.area or 0 for row in counted)
        self.coded = bool(set(self._usual) - {_WORDS, _BLANK})
        self.in_words = self._usual[:1] == [_WORDS]
        self.have_details = any(self._usual[1:])

    def share_code(self, row: _Row) -> bool:
        return _pattern(row.name) in self._codes and len(row.name.split()) <= self._longest

    def unlike(self, row: _Row) -> bool:
        """Whether it has a blank where the plots have none, or words for their number or code."""
        pairs = zip(map(_pattern, row.texts), self._usual, strict=False)
        return any(usual and own != usual and own in (_BLANK, _WORDS) for own, usual in pairs)

    def share_details(self, row: _Row) -> bool:
        pairs = zip(row.texts[1:], self._usual[1:], strict=False)
        return self.have_details and all(own for own, usual in pairs if usual)

    def is_remark(self, row: _Row) -> bool:
        sentence = len(row.name.split()) >= self._longest + _SENTENCE_WORDS
        return sentence or not re.search(r"\w", row.name) or bool(_CAPTION.search(row.name))


def only_plots(table: Table) -> Table:
    rows = _rows_of(table)
    plots, last_sum = _without_sums(table, rows)
    above = [row for row in plots if row.line < last_sum and row.count is not None]
    if above:
        usual = _Plots(above)
        plots = [r for r in plots if r.line < last_sum or _goes_on(table, r, usual, last_sum)]
    if counted := [row for row in plots if row.count is not None]:
        usual = _Plots(counted)
        plots = [r for r in plots if r.count is not None or _is_uncounted(table, r, usual, counted)]
        if not above:
            _check_last(table, counted)
    lines = {row.line for row in plots}
    return table.only([line in lines for line in table.lines])


def _rows_of(table: Table) -> list[_Row]:
    headers, counts = [name.strip() for name in table.header], table.cells["count"]
    others = [
        place
        for place, name in enumerate(headers)
        if name != table.headers["count"] and (name or any(table.column(place)))
    ]
    places = others[:1] + [n for n in others[1:] if headers[n] in table.headers.values()]
    columns = [[cell.casefold() for cell in table.column(place)] for place in places]
    areas = next((cells for name, cells in table.cells.items() if name.startswith("area_")), None)

    def number(cell: str) -> float | None:
        with suppress(ValueError):
            return table.number(cell)
        return None

    return [
        _Row(line, cell, number(cell), number(area), tuple(texts))
        for line, cell, area, *texts in zip(
            table.lines, counts, areas or [""] * len(table), *columns, strict=True
        )
    ]


def _without_sums(table: Table, rows: Sequence[_Row]) -> tuple[list[_Row], int]:
    """The rows that are not sums, and the line of the last sum.

    A sum equals all the other rows, or those since the last sum. It must also be called a sum, or
    be unlike the plots.
    """
    usual, everything = _Plots(rows), sum(row.count or 0 for row in rows)
    kept: list[_Row] = []
    last_sum = parts = counted = 0
    whole = run = 0.0
    for row in rows:
        count, is_last = row.count or 0, row is rows[-1]
        adds_up = count > 0 and count in (round(run, 9), round(whole, 9))
        leads = row is rows[0] and count > 0 and 2 * count == everything and len(rows) > 2
        is_mean = counted > 1 and abs(count - whole / counted) <= _ROUNDING
        fits = leads or (adds_up and len(kept) > 1)
        if row.says(_TOTAL):
            is_sum = True
            where, others = ("above", whole) if counted else ("below", everything - count)
            # Among small counts, the total may be the only number with a thousands separator.
            grouped = THOUSANDS.fullmatch(row.cell) and float(re.sub("[.,]", "", row.cell))
            if count and not (leads or adds_up or {count, grouped or count} & {run, others}):
                cause = f"is called a total, but the rows {where} it add up to {others:,.10g}"
                _refuse(table, row, cause, "Check the counts, and correct the total or remove it")
        elif _SUM_OR_MEAN.fullmatch(row.name):
            is_sum = row.count is None or (fits if row.says(_SUM) else is_mean)
            if not (is_sum or last_sum) and (is_last or usual.unlike(row)):
                cause = f"is called {row.name!r}, but is not that of the rows above it"
                _refuse(table, row, cause, "If it is a plot, rename it. If it is not, remove it")
        else:
            is_sum = fits and (row.says(_SUM) or usual.unlike(row))
            # Mid-table plots often equal a sum by chance, so ask only about the first and last
            # rows.
            at_end = sum(bool(one.count) for one in rows) > 2 if leads else is_last and parts > 1
            if fits and at_end and not (is_sum or usual.coded):
                advice = "If it is a total, remove it. If it is a plot, move it to the middle"
                _refuse(table, row, "is the sum of the other rows", advice)
        if is_sum:
            last_sum, run = row.line, 0.0
        else:
            kept.append(row)
            parts, counted = parts + (count > 0), counted + (row.count is not None)
            whole, run = whole + count, run + count
    return kept, last_sum


def _goes_on(table: Table, row: _Row, usual: _Plots, last_sum: int) -> bool:
    """Whether a row below the last sum is another plot, and not a figure such as the maximum."""
    if usual.share_code(row):
        return True
    if not (row.count is None or usual.unlike(row) or usual.is_remark(row)):
        advice = "If it is a plot, remove the total. If it is not, remove it"
        _refuse(table, row, f"comes after the total in line {last_sum}", advice)
    return False


def _is_uncounted(table: Table, row: _Row, usual: _Plots, counted: Sequence[_Row]) -> bool:
    """Whether a row with no count is a plot, and not a note."""
    if not row.texts:  # the table has only counts
        return bool(re.fullmatch(r"[\w/#-]+", row.cell)) and not _CAPTION.fullmatch(row.cell)
    has_details, is_below = usual.share_details(row), row.line > counted[-1].line
    if not usual.share_code(row):
        if usual.is_remark(row) and (row.name or not any(map(is_number, row.texts))):
            return False
        if usual.have_details and not (row.cell or any(row.texts[1:])):
            return False
    if row.cell:  # NA, or a typing error that is reported when the counts are read
        return True
    if not is_below and (usual.share_code(row) or has_details or usual.in_words):
        return True
    sums_areas = row.area and len(counted) > 1 and row.area >= usual.area
    if sums_areas or not (usual.share_code(row) or (has_details and not usual.unlike(row))):
        advice = "If it is a plot that was not counted, write NA. If it is not, remove it"
        _refuse(table, row, "has no count", advice)
    return True


def _check_last(table: Table, counted: Sequence[_Row]) -> None:
    """Refuse a last row such as `Observers,2`, which may be a note and not a plot."""
    *others, last = counted
    usual = _Plots(others)
    odd = len(others) > 1 and all(map(usual.share_code, others)) and not usual.share_details(last)
    if _pattern(last.name) == _WORDS and (odd or _CAPTION.fullmatch(last.name)):
        advice = "If it is a plot, rename it or move it to the middle. If it is not, remove it"
        _refuse(table, last, "is not named as the plots are", advice)


def _refuse(table: Table, row: _Row, cause: str, advice: str) -> NoReturn:
    raise UserError(f"{table.path}, line {row.line} {cause}. {advice}.")


def _usual(cells: Sequence[str]) -> str:
    """The pattern of at least half of the cells, or else blank. All codes count as one pattern."""
    patterns = Counter(one if one in (_WORDS, _BLANK) else "9" for one in map(_pattern, cells))
    pattern, times = patterns.most_common(1)[0]
    return pattern if 2 * times >= len(cells) else _BLANK


def _pattern(name: str) -> str:
    """A name's form: the same for P1, Q2 and P12b, for A and B, or for Beach 1 and Beach 2."""
    if not name:
        return _BLANK
    start, *numbered = re.split(r"[\W_]*\d[\d.,]*", name)
    if len(start) < 2:
        return "a" * len(start) + "9" * len(numbered)
    return start + "9" * len(numbered) if numbered else _WORDS
