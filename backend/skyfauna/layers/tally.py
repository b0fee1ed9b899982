"""A table of counts as a person keeps it: which column counts, and which rows are plots."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np

from skyfauna.errors import UserError
from skyfauna.tables import THOUSANDS, Table, column_key, is_blank, is_number
from skyfauna.text import folded

_SURE, _VAGUE = ("count", "counts", "animals"), ("number", "total", "n")
COUNT = " ".join([*_SURE, *_VAGUE])
_SAYS_SUM = re.compile(r"total|\bsum")
_NAME_WORDS = 2  # as in "North beach". More, and more than any counted plot has, make a note


def as_tally(table: Table, column: str | None) -> Table:
    """Without notes and sums, and with a thousands separator read as one."""
    table = _with_thousands(with_count_column(_without_notes(table), column))
    return table if _is_a_search(table) else _without_sums(table)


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
    names = [cell for cell in cells[~lone, 0] if cell]
    if not names:
        return table
    shapes, words = {*map(_shape, names)}, max(len(name.split()) for name in names)
    for row in np.flatnonzero(uncounted):
        name = cells[row, 0]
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


def _without_sums(table: Table) -> Table:
    """A row is a sum if it adds up the others, or those since the last sum, and is unlike them."""
    counts = [table.number(cell) if is_number(cell) else 0.0 for cell in table.cells["count"]]
    kept, parts, whole, run = [True] * len(counts), 0, 0.0, 0.0
    for row, count in enumerate(counts):
        adds_up = count > 0 and count in (round(run, 9), round(whole, 9))
        leads = row == 0 and count > 0 and 2 * count == sum(counts) and len(counts) > 2
        # With fewer parts than three, or further up, a plot is too often a sum by chance.
        must_know = row == len(counts) - 1 and parts > 2
        if (leads or (adds_up and row > 1)) and _is_sum(table, row, must_know):
            kept[row], run = False, 0.0
        else:
            parts, whole, run = parts + (count > 0), whole + count, run + count
    return table.only(kept)


def _is_sum(table: Table, row: int, must_know: bool) -> bool:
    """Whether it says so, or has words or a blank where the plots have a number or a code."""
    numbered, known = False, {*table.headers.values(), table.header[0].strip()}
    for place, name in enumerate(map(str.strip, table.header)):
        if name == table.headers["count"] or name not in known:
            continue
        others = table.column(place)
        own = others.pop(row)
        usual, times = Counter(map(_shape, others)).most_common(1)[0]
        coded = 2 * times > len(others) and usual not in ("", "w")
        if _SAYS_SUM.search(own.casefold()) or (coded and _shape(own) == "w"):
            return True
        if not own and usual and 2 * times > len(others):
            return True
        numbered |= coded
    if must_know and not numbered:
        raise UserError(
            f"{table.path}, line {table.lines[row]} is the sum of the rows above it. If it is a "
            "total, remove it. If it is a plot, move it up."
        )
    return False


def _shape(cell: str) -> str:
    """The same for P1 and P12, for A and B, and for any two names in words."""
    shape = re.sub(
        r"\d[\d.,]*", "9", re.sub(r"[^\W\d]+", lambda word: "w" if len(word[0]) > 1 else "a", cell)
    )
    return "w" if "w" in shape and "9" not in shape else shape.removeprefix("-")
