"""The date on which a raster was flown, from its tags and its name."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import PurePosixPath

from skyfauna.imagery.datasets import open_dataset

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_YEAR = r"(?P<year>19[4-9]\d|20[0-4]\d)"
_MONTH = (
    rf"(?<![a-z])(?P<a>{_MONTHS.replace(' ', '|')})(?:uary|ruary|ch|il|e|y|ust|t|t?ember|ober)?"
)
_DAY, _GAP = r"(?P<b>\d\d?)(?:st|nd|rd|th)?", r"[-_., ]{0,2}"
_IN_DIGITS = r"(?P<gap>[-_.: ]?)"
# `a` is the month and `b` the day. A time may follow the digits directly, as in 20240114093000.
_SPELLINGS = [
    re.compile(rf"(?<!\d){pattern}(?!\d)", re.IGNORECASE)
    for pattern in (
        rf"{_YEAR}{_IN_DIGITS}(?P<a>\d\d)(?P=gap)(?P<b>\d\d)(?:\d{{4}}|\d{{6}})?",
        rf"(?P<b>\d\d){_IN_DIGITS}(?P<a>\d\d)(?P=gap){_YEAR}",
        rf"(?P<a>\d\d){_IN_DIGITS}(?P<b>\d\d)(?P=gap){_YEAR}",
        rf"{_DAY}{_GAP}{_MONTH}{_GAP}{_YEAR}",
        rf"{_MONTH}{_GAP}{_DAY}[-_., ]{{1,2}}{_YEAR}",
        rf"{_YEAR}{_GAP}{_MONTH}{_GAP}{_DAY}",
    )
]
_CAPTURE_TAG = re.compile(r"acqui.*(date|time)|date.*acqui|(capture|flight)_?date|datetimeoriginal")
_ZONE_DAYS = 1  # days by which a tag in UTC may differ from the local date in the name


@dataclass(frozen=True)
class Dating:
    day: date | None = None
    doubt: str | None = None
    """Why there is no date, or why it may not be the flight's."""


def days_in(text: str) -> set[date]:
    """Every date that the text could mean. 03-04-2024 gives two."""
    days = set()
    for found in (found for spelling in _SPELLINGS for found in spelling.finditer(text)):
        month = found["a"] if found["a"].isdigit() else _MONTHS.index(found["a"].lower()) // 4 + 1
        with suppress(ValueError):
            days.add(date(int(found["year"]), int(month), int(found["b"])))
    return days


def days_typed(text: str) -> set[date]:
    """Like `days_in`, but also accepts slashes and single digits, as in 3/4/2024."""
    return days_in(re.sub(r"\b(\d)\b", r"0\1", text.replace("/", "-")))


def dating_of(location: str) -> Dating:
    """A raster's date. TIFF's own date tag is when the file was saved, so it is the last resort."""
    captured, written = _dates_in_tags(location)
    path = PurePosixPath(location.replace("\\", "/"))
    named = days_in(path.stem) or (set() if captured else days_in(path.parent.name))
    if captured:
        near = sorted(day for day in named if abs((day - captured).days) <= _ZONE_DAYS)
        if named and not near:
            return Dating(None, f"its tags say {captured}, and its name says {_either(named)}")
        return Dating(near[0] if near else captured)
    if len(named) > 1:
        agreed = written if written in named else None
        return Dating(agreed, None if agreed else f"its name may mean {_either(named)}")
    if named:
        return Dating(named.pop())
    if not written:
        return Dating()
    years = re.findall(rf"(?<!\d){_YEAR}(?!\d)", path.stem)
    if years and str(written.year) not in years:
        return Dating(None, f"it was saved on {written}, but its name says {years[0]}")
    return Dating(written, f"{written} is from its tags, and may be the day on which it was saved")


def _either(days: set[date]) -> str:
    return " or ".join(map(str, sorted(days)))


def _dates_in_tags(location: str) -> tuple[date | None, date | None]:
    """When it was captured, and when the file was written."""
    with open_dataset(location) as dataset:
        tags = dataset.tags() | dataset.tags(ns="IMAGERY")
    days = {
        name.lower(): found.pop() for name, text in tags.items() if len(found := days_in(text)) == 1
    }
    written = days.get("tifftag_datetime") or days.get("date") or days.get("datetime")
    if tags.get("TIFFTAG_SOFTWARE", "").startswith("ODM"):  # ODM writes the photos' mean time
        return written, None
    captured = (day for name, day in days.items() if _CAPTURE_TAG.search(name))
    return min(captured, default=None), written
