"""Each image's date: from a photo's time, from a raster's tags or name, or from --date."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path

import pandas as pd

from skyfauna.errors import UserError
from skyfauna.events import Reporter, some
from skyfauna.imagery.dates import Dating, dating_of, days_typed
from skyfauna.imagery.pixels import Image
from skyfauna.imagery.raster import Raster
from skyfauna.text import folded

_DOUBTS_SHOWN = 5  # rasters that get a warning each. The rest share one. A guess


def set_dates(
    images: Sequence[Image],
    footprints: pd.DataFrame | None,
    given: Sequence[str],
    reporter: Reporter,
) -> None:
    """Set `date` on each image. `given` are the values of --date.

    A value with no file name applies to the images whose date is missing or doubtful. If there are
    none, it applies to the only raster, if there is just one.
    """
    timed = pd.DataFrame({"image": [], "time": []}) if footprints is None else footprints
    times = dict(timed[["image", "time"]].dropna().itertuples(index=False))
    rasters = [image for image in images if isinstance(image, Raster)]
    found = {image: Dating(time.date()) for image, time in times.items()}
    found |= {raster.location: _of_raster(raster) for raster in rasters}
    found = {image.location: found.get(image.location, Dating()) for image in images}
    unsure = [image for image, one in found.items() if one.doubt or not one.day]
    named = [(name.strip(), _day(day)) for name, _, day in (one.rpartition(":") for one in given)]
    if sum(not name for name, _ in named) > 1:
        raise UserError("With several dates, name each one's file: --date 'north.tif: 2026-06-14'.")
    for name, day in sorted(named):
        own = [image for image in found if _matches_name(image, name)] if name else unsure
        own = own or ([] if name or len(rasters) != 1 else [rasters[0].location])
        if name and not own:
            raise UserError(f"--date names {name}, which is not among the imagery.")
        if not own and any(one.day != day for one in found.values()):
            raise UserError(
                "This imagery has dates of its own. To replace one, name its file or folder: "
                f"--date '{Path(images[0].location).name}: {day}'."
            )
        found |= dict.fromkeys(own, Dating(day))
    for image in images:
        image.date = str(own_day) if (own_day := found[image.location].day) else None
    _report({raster.location: found[raster.location] for raster in rasters}, reporter)


def _day(text: str) -> date:
    if len(days := days_typed(text)) != 1:
        raise UserError(f"Write --date as 2026-06-14, not {text.strip()!r}.")
    return days.pop()


def _matches_name(location: str, name: str) -> bool:
    """Whether `name` is the end of this file's path, with or without suffix, or of its folder's."""
    path, wanted = Path(location), folded(Path(name).as_posix()).lstrip("/")
    spellings = path, path.with_suffix(""), path.parent
    return any(f"/{folded(one.as_posix())}".endswith(f"/{wanted}") for one in spellings)


def _of_raster(raster: Raster) -> Dating:
    files = [tile.location for tile in raster.mosaic.tiles] if raster.mosaic else [raster.location]
    each = [dating_of(file) for file in files]
    if len(days := sorted({one.day for one in each if one.day})) > 1:
        return Dating(days[0], f"its tiles are of {days[0]} to {days[-1]}, and the first is taken")
    return next((one for one in each if one.day), each[0])


def _report(rasters: dict[str, Dating], reporter: Reporter) -> None:
    if sure := [
        f"{Path(n).name} {one.day}" for n, one in rasters.items() if one.day and not one.doubt
    ]:
        reporter.note(f"Dates: {some(sure)}.")
    doubted = [(Path(name).name, one) for name, one in rasters.items() if one.doubt]
    for name, one in doubted[:_DOUBTS_SHOWN]:
        lead = f"Check the date of {name}" if one.day else f"{name} is left with no date"
        reporter.warning(f"{lead}: {one.doubt}. --date gives the day of the flight.")
    if rest := [name for name, _ in doubted[_DOUBTS_SHOWN:]]:
        reporter.warning(f"Check the dates of {some(rest)} too.")
