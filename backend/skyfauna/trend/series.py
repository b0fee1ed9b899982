"""Read dated counts from a results table, or from a table that a person typed."""

import re
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

from skyfauna.errors import UserError
from skyfauna.survey.count import ALL
from skyfauna.tables import THOUSANDS, Table, is_blank, read_table, table_of
from skyfauna.text import as_name, folded, one_spelling

# The headers that are accepted for each column.
_COLUMNS = {
    "date": "date surveydate countdate eventdate year surveyyear season occasion",
    "total": "total totalcount estimate abundance count counts n number animals population",
    "se": "se standarderror stderror stderr",
    "cv": "cv",
    "low": "low lower lcl lower95 cilow lowerci",
    "high": "high upper ucl upper95 cihigh upperci",
    "label": "label species class ageclass",
    "section": "section stratum site beach colony",
    "area_km2": "areakm2",
    "standing": "standing",
}
_YEAR = r"(1[89]\d\d|2[01]\d\d)"
_SEASON = re.compile(rf"{_YEAR} ?[-/\u2013] ?(\d\d|\d{{4}})")
_SPREADSHEET_EPOCH = date(1899, 12, 30)  # day 0 of Excel's and LibreOffice's serial dates
_WIDTH_IN_SE = 3.92  # the width of a normal 95% interval, in standard errors
_YEAR_DAYS = 365.25  # days per Julian year


def read_series(path: Path) -> pd.DataFrame:
    """A row per count, with its `date` as ISO text, `total`, `se`, `label` and `section`."""
    return _series(read_table(path, _COLUMNS, ("date", "total")))


def series_of(results: pd.DataFrame, source: str) -> pd.DataFrame:
    """As `read_series`, but from a Count's table or a layer's fields."""
    fields = pd.DataFrame(results).drop(columns="geometry", errors="ignore")
    if not {"date", "total"} <= set((table := table_of(Path(source), fields, _COLUMNS)).cells):
        raise UserError(f"{source} is not a survey, and has no fields date and total.")
    return _series(table)


def joined(parts: list[pd.DataFrame]) -> pd.DataFrame:
    """All the counts in order of `year`, a decimal year. A repeated count is kept once."""
    rows = pd.concat(parts, ignore_index=True)
    for name in ("label", "section"):
        bare = rows[name].str.rstrip(".")  # so that a stray full stop does not split a series
        rows[name] = one_spelling(bare.where(bare.isin(rows[name]), rows[name]))
    # A count with only a year is put at the median season of the dated counts, or else at mid-year.
    season = (
        (rows["year"][rows["dated"]] % 1).quantile(0.5, "lower") if rows["dated"].any() else 0.5
    )
    rows["year"] += np.where(rows["date"].str.fullmatch(r"\d{4}"), season, 0)
    keys, rows = ["label", "section", "date"], _without_repeats(rows)
    rows = rows[~rows.assign(total=rows["total"].round(1)).duplicated([*keys, "total"])]
    for (label, section, day), same in rows[rows.duplicated(keys, keep=False)].groupby(keys):
        raise UserError(
            f"{' and '.join(same['source'].unique())}: {day} has {len(same)} different counts "
            f"(label {label}, section {section}). Keep one, add them up, give each its full date, "
            "or tell them apart in a column section or label. `estimate --table` gives a survey's."
        )
    return rows.sort_values("year", kind="stable").reset_index(drop=True)


def falls_in(day: str, period: str) -> bool:
    """Whether `day` is or lies in `period`: a year, a month, or a July-to-June season."""
    if season := re.fullmatch(rf"{_YEAR}/{_YEAR}", period):
        return day == period or ("-" in day and f"{season[1]}-07" <= day < f"{season[2]}-07")
    return day == period or day.startswith(f"{period}-")


def _without_repeats(rows: pd.DataFrame) -> pd.DataFrame:
    """Drop a count with only a year or month if a dated count in that period has its total."""
    repeats = []
    for (label, section), own in rows.groupby(["label", "section"]):
        for row in own[own["date"].str.len() < len("2024-01-14")].itertuples():
            finer = own[[day != row.date and falls_in(day, row.date) for day in own["date"]]]
            if ((finer["total"] - row.total).abs() <= 0.5).any():
                repeats.append(row.Index)
            elif len(finer):
                other = finer.iloc[0]
                raise UserError(
                    f"{row.source} has {row.total:,.0f} for {row.date}, and {other['source']} has "
                    f"{other['total']:,.0f} for {other['date']} (label {label}, section "
                    f"{section}). If they are one count, remove one. If not, give each its date."
                )
    return rows.drop(repeats)


def _series(table: Table) -> pd.DataFrame:
    """Parse the table. A row with no total is an occasion that was not counted, never a zero."""
    pairs = zip(table.cells["date"], table.cells["total"], strict=True)
    table = table.only([not is_blank(total) and folded(day) != ALL for day, total in pairs])
    if not len(table):
        raise UserError(f"{table.path} holds no counts.")
    table = _with_decimal_mark(table)

    def amount(cell: str) -> float:
        if not 0 <= (value := table.number(cell.removeprefix("±").removesuffix("%"))) < 1e15:
            raise ValueError(cell)
        return value

    rows = pd.DataFrame(
        {
            name: np.array(table.parsed(name, amount, "a number of 0 or more"), float)
            for name in ("total", "se", "area_km2")
        }
    )
    for name in ("total", "se"):
        if any("%" in cell for cell in (table.headers.get(name, ""), *table.cells.get(name, ()))):
            raise UserError(f"{table.path}: give {name} in animals. A share goes in a column cv.")
    if "se" not in table.cells:
        cv, low, high = (
            np.array(table.parsed(name, amount, "a number of 0 or more"), float)
            for name in ("cv", "low", "high")
        )
        rows["se"] = (_cv_proportions(cv, table) * rows["total"]).fillna(
            pd.Series(abs(high - low) / _WIDTH_IN_SE)
        )
    for name in ("label", "section"):
        cells = table.cells.get(name) or [ALL] * len(table)
        rows[name] = [ALL if folded(cell) in ("", ALL) else as_name(cell) for cell in cells]
    rows["standing"] = table.parsed("standing", folded, "text")
    return rows.join(_dates(table)).assign(source=str(table.path))


def _with_decimal_mark(table: Table) -> Table:
    """If no number shows the decimal mark, 1,234 is over a thousand and 1.234 is ambiguous."""
    totals = table.cells["total"]
    if table.decimal_mark or not (grouped := [*filter(THOUSANDS.fullmatch, totals)]):
        return table
    if "," in grouped[0] or all(cell.count(".") == 1 for cell in totals):
        return replace(table, decimal_mark=".")
    raise UserError(
        f"{table.path}: the point in {grouped[0]!r} may mark decimals or thousands. Save the file "
        "without thousands separators."
    )


def _cv_proportions(cv: np.ndarray, table: Table) -> np.ndarray:
    """CVs as proportions, whether they were typed so or as percentages."""
    if "%" in "".join([table.headers.get("cv", ""), *table.cells.get("cv", ())]):
        return cv / 100
    if (cv > 1).any():
        raise UserError(
            f"{table.path}: a cv of {np.nanmax(cv):g} may be a percentage. Add a % sign."
        )
    return cv


def _dates(table: Table) -> pd.DataFrame:
    """`date` in ISO form, as precise as it was given, and `year`, with a fraction if `dated`."""
    # A results table numbers the occasions of one day, as 2024-01-14 (2).
    cells = [re.sub(rf"^{_YEAR}[.,]0+$| \(\d+\)$", r"\1", cell) for cell in table.cells["date"]]
    spans = [found for cell in cells if (found := _SEASON.fullmatch(cell))]
    # 2011-12 means December 2011, unless the column also has seasons such as 2012-13.
    seasons = all(str(int(one[1]) + 1).endswith(one[2]) for one in spans) and any(
        int(one[2]) > 12 for one in spans
    )
    partial_dates: dict[int, tuple[str, float, bool]] = {}
    for row, (line, cell) in enumerate(zip(table.lines, cells, strict=True)):
        if re.fullmatch(_YEAR, cell):
            partial_dates[row] = cell, float(cell), False
        elif re.fullmatch(rf"{_YEAR}[.,]\d", cell):
            partial_dates[row] = cell, float(cell.replace(",", ".")), True
        elif seasons and (span := _SEASON.fullmatch(cell)):
            partial_dates[row] = f"{span[1]}/{int(span[1]) + 1}", float(span[1]) + 1, False
        elif re.fullmatch(r"[1-6]\d{4}([.,]\d+)?", cell):  # a spreadsheet's serial date
            cells[row] = str(_SPREADSHEET_EPOCH + timedelta(int(cell[:5])))
        elif not (re.search(_YEAR, cell) or len(_words(cell)) >= 3):
            raise UserError(
                f"{table.path}, line {line}: {cell!r} in column {table.headers['date']!r} is not a "
                "year or a date with its year. Imagery that has no date gets one from --date."
            )
    blanked = ["" if row in partial_dates else cell for row, cell in enumerate(cells)]
    times = replace(table, cells={"date": blanked}).times("date", ())
    rows = []
    for row, (cell, time) in enumerate(zip(cells, times, strict=True)):
        if time is None:
            rows.append(partial_dates[row])
            continue
        day = time.date()
        if day > date.today() and str(day.year) not in cell:  # a year of two digits
            day = day.replace(year=day.year - 100)
        monthly = len(_words(cell)) == 2 and not re.match(r"\d{8}", cell)
        into_year = day.timetuple().tm_yday - 0.5 + 14 * monthly  # a month is put at its middle
        rows.append((str(day)[: 7 if monthly else 10], day.year + into_year / _YEAR_DAYS, True))
    return pd.DataFrame(rows, columns=["date", "year", "dated"])


def _words(cell: str) -> list[str]:
    return re.findall(r"\d+|[^\W\d_]+", cell)
