"""The footprints command."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from skyfauna.api.inputs import nothing_usable, photo_files
from skyfauna.api.overview import say_how_photos_were_placed
from skyfauna.api.results import Result, counted, save
from skyfauna.errors import UserError
from skyfauna.events import QUIET, Reporter, some
from skyfauna.files import Location
from skyfauna.footprints.extent import extent_of
from skyfauna.footprints.layer import footprints_layer
from skyfauna.footprints.placing import place_photos
from skyfauna.layers.reading import Layers
from skyfauna.layers.writing import check_layers_output
from skyfauna.settings import FootprintSettings

_LOGS = (".csv", ".gpx", ".txt", ".tsv")
_CAUSES_SHOWN = 5


def footprints(
    photos: Sequence[Location],
    output: Location,
    placement: FootprintSettings = FootprintSettings(),
    reporter: Reporter = QUIET,
) -> Result:
    """Place photos on the ground, with their flight lines and the gaps between them."""
    output = Path(output)
    check_layers_output(output, [*photos, placement.log])
    logs = [Path(source) for source in photos if Path(source).suffix.lower() in _LOGS]
    if len(logs) == 1 and not placement.log:
        photos, placement = (
            [p for p in photos if Path(p) != logs[0]],
            replace(placement, log=logs[0]),
        )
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
    frames = {"footprints": layer, "gaps": extent.gaps}
    shown = save(Layers(frames, {"footprints": placement.record()}), output)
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
    return Result(summary, figures, output, shown)


def warn_of_problems(rows: pd.DataFrame, outcome: str, reporter: Reporter) -> None:
    """One warning a kind of problem, however many images have it."""
    rows = rows.drop_duplicates("image")
    kinds = rows.groupby(rows["problem"].str.replace(r"[-\d.,]+", "", regex=True), sort=False)
    for number, (_, alike) in enumerate(kinds):
        if number == _CAUSES_SHOWN:
            reporter.warning(f"Others {outcome} too. The layer's `problem` field has each cause.")
            break
        names = some([Path(image).name for image in alike["image"]])
        reporter.warning(f"{names} {outcome}: {alike['problem'].iloc[0]}.")
