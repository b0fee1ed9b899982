"""Find the count column in a hand-kept table, and read its numbers."""

import re
from dataclasses import replace

from skyfauna.errors import UserError
from skyfauna.layers.plot_rows import only_plots
from skyfauna.tables import THOUSANDS, Table, column_key, is_blank, is_number, is_summary
from skyfauna.text import folded

_SURE, _VAGUE = ("count", "counts", "animals"), ("number", "total", "n")
COUNT = " ".join([*_SURE, *_VAGUE])
_ZERO_OR_MISSING = "none", "-"  # an accountant's format shows 0 as a dash


def as_tally(table: Table, column: str | None) -> Table:
    """Drop notes and totals, and work out the thousands separator."""
    table = with_count_column(table, column)
    if _is_a_search(table):
        return table.only([sum(map(bool, row)) > 1 and not is_summary(row) for row in table.rows])
    table = only_plots(_with_thousands(table))
    for line, cell in zip(table.lines, table.cells["count"], strict=True):
        if cell.lower() in _ZERO_OR_MISSING:
            raise UserError(
                f"{table.path}, line {line}: {cell!r} may mean no animals, or not counted. Write 0 "
                "or NA."
            )
    return table


def _is_a_search(table: Table) -> bool:
    return {"visit", "found", "phase"} <= set(table.cells)


def with_count_column(table: Table, column: str | None) -> Table:
    """Choose the count column. If two could be it, raise UserError and name both."""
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
        # "count (f)" rivals "count (m)". Beside a plain "count", it is only a subtotal.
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
    return bool(filled) and 2 * sum(map(is_number, filled)) >= len(filled)


def _with_thousands(table: Table) -> Table:
    """If all other counts are whole numbers, read 1.200 or 1,200 as twelve hundred."""
    cells = [
        cell
        for cell, row in zip(table.cells["count"], table.rows, strict=True)
        if is_number(cell) and not is_summary(row)
    ]
    grouped = [cell for cell in cells if THOUSANDS.fullmatch(cell)]
    plain = [cell for cell in cells if not THOUSANDS.fullmatch(cell)]
    if not grouped or any(re.search("[.,]", cell) for cell in plain):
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
