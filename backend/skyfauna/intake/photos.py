"""Placing photos on the map, as a survey that has footprints and no detections."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from skyfauna.errors import UserError
from skyfauna.events import Findings, Reporter, counted, some
from skyfauna.files import Location
from skyfauna.footprints.extent import extent_of
from skyfauna.footprints.layer import footprints_layer
from skyfauna.footprints.stage import place_photos
from skyfauna.intake.imagery import nothing_usable, photo_files
from skyfauna.intake.overview import say_how_photos_were_placed, warn_of_problems
from skyfauna.settings import FootprintSettings
from skyfauna.survey.survey import Survey

_LOGS = (".csv", ".gpx", ".txt", ".tsv")


def placed(
    photos: Sequence[Location], placement: FootprintSettings, reporter: Reporter
) -> tuple[Survey, Findings]:
    """The survey and its summary. A single flight log among `photos` is used as --log."""
    logs = [Path(source) for source in photos if Path(source).suffix.lower() in _LOGS]
    if len(logs) == 1 and not placement.log:
        photos = [one for one in photos if Path(one) != logs[0]]
        placement = replace(placement, log=logs[0])
    files = photo_files(photos)
    if not files and (photos or not placement.log):
        raise UserError(f"No photos were found in: {some(photos) or 'nothing was given'}.")
    layer = footprints_layer(place_photos(files, placement, reporter))
    unplaced = layer[layer["problem"].notna()]
    if len(unplaced) == len(layer):
        raise nothing_usable(list(zip(layer["image"], layer["problem"], strict=True)))
    warn_of_problems(unplaced[unplaced["same_as"].isna()], "could not be placed", reporter)
    say_how_photos_were_placed(layer, reporter)
    extent = extent_of(layer)
    figures = {
        "photos": len(layer),
        "placed": len(layer) - len(unplaced),
        "aligned": int(layer["block"].notna().sum()),
        "lines": layer["line"].nunique(),
        "occasions": layer["occasion"].nunique(),
        "covered_m2": round(extent.covered_m2),
        "forward_overlap": extent.forward_overlap,
        "side_overlap": extent.side_overlap,
        "gaps_m2": round(extent.gaps["area_m2"].sum()),
    }
    overlaps = {"along lines": extent.forward_overlap, "between lines": extent.side_overlap}
    overlap = ", ".join(
        f"{share:.0%} {where}" for where, share in overlaps.items() if share is not None
    )
    summary = [
        f"Placed {figures['placed']:,} of {counted(len(layer), 'photo')}, "
        f"{figures['aligned']:,} of them aligned, on {counted(figures['lines'], 'flight line')}.",
        f"They cover {extent.covered_m2 / 1e4:,.2f} ha and leave "
        f"{counted(len(extent.gaps), 'gap')} ({figures['gaps_m2']:,} m²)."
        + (f" Overlap: {overlap}." if overlap else ""),
    ]
    survey = Survey(footprints=layer, gaps=extent.gaps, main="footprints")
    return survey.noting(footprints=placement.record()), (summary, figures)
