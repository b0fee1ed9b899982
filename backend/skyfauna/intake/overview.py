"""A summary of the imagery, shown before a long run so that a mistake is noticed early."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from skyfauna.events import Reporter, counted, some
from skyfauna.footprints.heights import SOURCES
from skyfauna.imagery.pixels import Image
from skyfauna.imagery.raster import Raster

_CAUSES_SHOWN = 5  # kinds of problem that get a warning each. A guess


def say_what_was_read(
    images: Sequence[Image], footprints: pd.DataFrame | None, reporter: Reporter
) -> None:
    if footprints is not None:
        say_how_photos_were_placed(footprints, reporter)
    if rasters := [image for image in images if isinstance(image, Raster)]:
        tiles = sum(len(raster.mosaic.tiles) for raster in rasters if raster.mosaic)
        thermal = sum(raster.thermal for raster in rasters)
        reporter.note(
            f"Imagery: {counted(len(rasters), 'raster')}"
            + (f", with {tiles:,} tiles joined" if tiles else "")
            + (f", {thermal:,} taken as thermal." if thermal else ".")
        )
        _say_resolution(pd.Series([one.gsd_m for one in rasters], dtype=float).dropna(), reporter)


def say_how_photos_were_placed(footprints: pd.DataFrame, reporter: Reporter) -> None:
    used = footprints[footprints["same_as"].isna()]
    thermal = np.where(used["thermal"].fillna(False), " (thermal)", "")
    cameras = (
        used["camera"].replace("", None).fillna("an unnamed camera") + thermal
    ).value_counts()
    twins = len(footprints) - len(used)
    reporter.note(
        "Imagery: "
        + ", ".join(f"{counted(count, 'photo')} from {name}" for name, count in cameras.items())
        + (f". Set aside as twins or copies: {twins:,}." if twins else ".")
    )
    for source, heights in used.groupby("height_from")["height_m"]:
        reporter.note(
            f"Height: {_span(heights, '.0f')} m above the ground in "
            f"{counted(len(heights), 'photo')}, from {SOURCES.get(source, source)}."
        )
    _say_resolution(used["gsd_m"].dropna(), reporter)


def _say_resolution(sizes_m: pd.Series, reporter: Reporter) -> None:
    if len(sizes_m):
        reporter.note(f"Ground resolution: {_span(100 * sizes_m, '.1f')} cm per pixel.")


def _span(values: pd.Series, form: str) -> str:
    return " to ".join(dict.fromkeys(format(end, form) for end in (values.min(), values.max())))


def warn_of_problems(rows: pd.DataFrame, outcome: str, reporter: Reporter) -> None:
    """Give one warning per kind of problem, however many images have it."""
    rows = rows.drop_duplicates("image")
    kinds = rows.groupby(rows["problem"].str.replace(r"[-\d.,]+", "", regex=True), sort=False)
    for number, (_, alike) in enumerate(kinds):
        if number == _CAUSES_SHOWN:
            reporter.warning(f"Others {outcome} too. The layer's `problem` field has each cause.")
            break
        names = some([Path(image).name for image in alike["image"]])
        reporter.warning(f"{names} {outcome}: {alike['problem'].iloc[0]}.")
