"""Check the dates in a layer of labels against the dates of its images."""

import re
from datetime import date, timedelta
from functools import cache
from pathlib import Path

import pandas as pd

from skyfauna.errors import UserError
from skyfauna.events import some
from skyfauna.imagery.dates import days_typed
from skyfauna.text import as_name

_ZONE = timedelta(days=1)  # a date in UTC may be a day before the local one


def of_their_day(
    said: pd.Series, flown: pd.Series, images: pd.Series, path: Path
) -> tuple[pd.Series, list[str]]:
    """Whether each label's date fits its image's date, and any warnings.

    If the layer has a single date that is no flight's, it is taken to be the day of digitising.
    """
    meant = cache(_meant)
    days = said.map(lambda text: " or ".join(meant(text)), na_action="ignore")
    listed, flights = some(sorted(set(days.dropna()))), some(sorted(set(flown.dropna())))
    pairs = zip(said, flown, strict=True)
    fits = pd.Series(
        [pd.notna(a) and pd.notna(b) and b.startswith(meant(a)) for a, b in pairs], said.index
    )
    mixed = days.groupby(images).transform("nunique") > 1
    if (undated := mixed & flown.isna()).any():
        raise UserError(
            f"{path} has labels of several dates ({listed}), and "
            f"{Path(images[undated].iloc[0]).name} has no date. Give the day of its flight with "
            "--date. If the field is not the day of the flight, rename it."
        )
    if (mixed & said.isna()).any():
        raise UserError(f"{path} has labels of several dates ({listed}), and some with none.")
    if fits.any() or flown.isna().all():
        return fits | said.isna() | flown.isna(), []
    earliest = str(date.fromisoformat(flown.dropna().min()) - _ZONE)
    last = max(meant(said.dropna().iloc[0]))
    if days.nunique() > 1 or (re.match(r"\d{4}(-|$)", last) and last < earliest):
        raise UserError(
            f"{path} has labels of {listed}, and its imagery is of {flights}. Give the imagery "
            "that was counted. If the field is not the day of the flight, rename it."
        )
    caution = (
        f"{path.name} is dated {listed}, and its imagery {flights}. The first is taken to be the "
        "day of digitising. Check that this is the imagery that was counted."
    )
    return pd.Series(True, said.index), [caution]


def _meant(text: str) -> tuple[str, ...]:
    """The ISO dates that the text may mean. A year, or any other text, is returned as it is."""
    return tuple(sorted(map(str, days_typed(text)))) or (as_name(text),)
