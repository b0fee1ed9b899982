"""A table of counts as a person keeps it: which column counts, and which rows are plots."""

import re
from collections import Counter
from dataclasses import replace
from itertools import compress

import numpy as np

from skyfauna.errors import UserError
from skyfauna.tables import THOUSANDS, Table, column_key, is_blank, is_number, is_summary
from skyfauna.text import folded

_SURE, _VAGUE = ("count", "counts", "animals"), ("number", "total", "n")
COUNT = " ".join([*_SURE, *_VAGUE])
_SAYS_SUM = re.compile(r"total|\bsum|^[\u03c3\u2211]$")
_IS_CALLED_SUM = re.compile(r"\b(sub|grand)?totals?\b")
_NAME_WORDS = 2  # as in "North beach". More, and more than any counted plot has, make a note


def as_tally(table: Table, column: str | None) -> Table:
    """Without notes and sums, and with a thousands separator read as one."""
    summaries = [*map(is_summary, table.rows)]
    called_sums = [*compress(table.lines, summaries)]
    table = table.only([not one for one in summaries])
    table = _with_thousands(with_count_column(_without_notes(table), column))
    return table if _is_a_search(table) else _without_sums(table, called_sums)


def _is_a_search(table: Table) -> bool:
    return {"visit", "found", "phase"} <= set(table.cells)


def with_count_column(table: Table, column: str | None) -> Table:
    """Where two columns could be the count, it names both and asks."""
    names = [folded(name) for name in table.header]
    if not column and _is_a_search(table):
        return table
    if column and names.count(folded(column)) == 1:
        return table.using("count", names.index(folded(column)))
    chosen = folded(table.headers["count"])
    key, known = column_key(chosen), {folded(name) for name in table.headers.values()}

    def could_be(name: str) -> bool:
        if column or column_key(name) == key:
            return column_key(name) == key
        if key in _VAGUE:
            return name not in known
        # As "count (f)" is to "count (m)". Beside a bare "count", it is only a part.
        namesake = chosen != key and re.split(r"[\W_]+", name)[0] == key
        return namesake or column_key(name) in (*_SURE, "total")

    rivals = [
        table.header[place].strip()
        for place, name in enumerate(names)
        if name == chosen or (name and could_be(name) and _holds_numbers(table.column(place)))
    ]
    if len(rivals) > 1:
        raise UserError(
            f"{table.path}: the counts could be in {' or '.join(map(repr, rivals))}. Name one "
            "with --column, or add a column of their sum."
        )
    return table


def _holds_numbers(cells: list[str]) -> bool:
    filled = [cell for cell in cells if not is_blank(cell)]
    return bool(filled) and 2 * sum(map(is_number, filled)) > len(filled)


def _without_notes(table: Table) -> Table:
    """A row with no count and no number is a plot only if it is named as the counted ones are."""
    cells = np.array([table.column(place) for place in range(len(table.header))], object).T
    uncounted = [not is_number(cell) for cell in table.cells["count"]]
    lone = (cells != "").sum(1) == 1
    kept = np.ones(len(table), bool)
    first = int(len(table.header) > 1 and table.header[0].strip() == table.headers["count"])
    names = [cell for cell in cells[~lone, first] if cell]
    if not names:
        return table
    shapes, words = {*map(_shape, names)}, max(len(name.split()) for name in names)
    for row in np.flatnonzero(uncounted):
        name = cells[row, first]
        if lone[row] or not name:
            fits = _shape(name) in shapes and len(name.split()) <= max(words, _NAME_WORDS)
            has_number = not name and any(map(is_number, cells[row]))
            kept[row] = has_number or (fits and not re.search("[:#]", name))
    return table.only(kept.tolist())


def _with_thousands(table: Table) -> Table:
    """Among whole counts, 1.200 is twelve hundred."""
    cells = [cell for cell in table.cells["count"] if not is_blank(cell)]
    grouped = [cell for cell in cells if THOUSANDS.fullmatch(cell)]
    plain = [cell for cell in cells if not THOUSANDS.fullmatch(cell)]
    if not grouped or _is_a_search(table) or any(re.search("[.,]", cell) for cell in plain):
        return table
    marks = set(re.findall("[.,]", "".join(grouped)))
    if marks == {"."} or (marks == {","} and table.decimal_mark != "."):
        sure = plain or any(not cell.endswith("000") for cell in grouped)
        if table.decimal_mark in marks or not sure:
            raise UserError(
                f"{table.path}: the count {grouped[0]!r} may have decimals or thousands. Save the "
                "counts as whole numbers, without separators."
            )
        return replace(table, decimal_mark="," if marks == {"."} else ".")
    return table


def _without_sums(table: Table, called_sums: list[int]) -> Table:
    """A row is a sum if it adds up the others, or those since the last sum, and is unlike them.

    `called_sums` are the lines of those that were already left out for their names.
    """
    counts = [table.number(cell) if is_number(cell) else 0.0 for cell in table.cells["count"]]
    kept, parts, whole, run = [True] * len(counts), 0, 0.0, 0.0
    names = _Names(table)
    for row, count in enumerate(counts):
        adds_up = count > 0 and count in (round(run, 9), round(whole, 9))
        leads = row == 0 and count > 0 and 2 * count == sum(counts) and len(counts) > 2
        called = names.say(_IS_CALLED_SUM, row)
        if (leads or adds_up or not count) and called:
            kept[row], run = False, 0.0
        elif called:
            raise UserError(
                f"{table.path}, line {table.lines[row]} is called a total, but the rows above it "
                f"add up to {whole:,.0f}. Correct it, or remove it."
            )
        elif (leads or (adds_up and row > 1)) and (names.say(_SAYS_SUM, row) or names.odd(row)):
            kept[row], run = False, 0.0
        # In the middle of a table, a plot is too often a sum by chance to ask.
        elif not names.coded and (
            (leads and np.count_nonzero(counts) > 2)
            or (adds_up and row == len(counts) - 1 and parts > 1)
        ):
            raise UserError(
                f"{table.path}, line {table.lines[row]} is the sum of the other rows. If it is a "
                "total, remove it. If it is a plot, move it to the middle."
            )
        else:
            parts, whole, run = parts + (count > 0), whole + count, run + count
    sums = [*called_sums, *compress(table.lines, np.logical_not(kept))]
    return _without_footer(table.only(kept), max(sums, default=0))


def _without_footer(table: Table, last_sum: int) -> Table:
    """Below the last sum come more plots, or figures such as the mean and the largest."""
    above = [line < last_sum for line in table.lines]
    if all(above) or not any(above):
        return table
    names = _Names(table, above)
    kept = [one or not names.odd(row) for row, one in enumerate(above)]
    for row in np.flatnonzero(np.greater(kept, above)):
        if not names.coded and is_number(table.cells["count"][row]):
            raise UserError(
                f"{table.path}, line {table.lines[row]} comes after the total in line {last_sum}. "
                "If it is a plot, remove the total. If it is not, remove it."
            )
    return table.only(kept)


class _Names:
    """The columns that tell plots apart, and how those `among` the rows usually fill them."""

    def __init__(self, table: Table, among: list[bool] | None = None) -> None:
        known = {*table.headers.values(), table.header[0].strip()} - {table.headers["count"]}
        places = [place for place, name in enumerate(table.header) if name.strip() in known]
        self._columns = [table.column(place) for place in places]
        self._usual = [_usual([*compress(one, among)] if among else one) for one in self._columns]
        self.coded = any(shape not in ("", "w") for shape in self._usual)

    def say(self, words: re.Pattern[str], row: int) -> bool:
        return any(words.search(column[row].casefold()) for column in self._columns)

    def odd(self, row: int) -> bool:
        """Whether it has a blank where the plots have none, or words for their number or code."""
        shapes = (_shape(column[row]) for column in self._columns)
        return any(
            usual and own != usual and own in ("", "w")
            for own, usual in zip(shapes, self._usual, strict=True)
        )


def _usual(cells: list[str]) -> str:
    """The shape that most of them have, if there is one."""
    shapes = Counter(map(_shape, cells)).most_common(1)
    return next((shape for shape, times in shapes if 2 * times >= len(cells)), "")


def _shape(cell: str) -> str:
    """The same for P1 and P12, for A and B, and for any two names in words."""
    shape = re.sub(
        r"\d[\d.,]*", "9", re.sub(r"[^\W\d]+", lambda word: "w" if len(word[0]) > 1 else "a", cell)
    )
    return "w" if "w" in shape and "9" not in shape else shape.removeprefix("-")
