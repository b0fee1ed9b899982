"""The link command."""

from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import pandas as pd
from geopandas import GeoDataFrame

from skyfauna.api.pictures import Sources
from skyfauna.api.results import Result, by_label, counted, save
from skyfauna.api.sightings import Sightings
from skyfauna.errors import UserError
from skyfauna.estimate.interval import of_occasions
from skyfauna.events import QUIET, Reporter
from skyfauna.files import Location, match_images
from skyfauna.imagery.finding import is_photo
from skyfauna.layers import schema
from skyfauna.layers.pairs import DIFFERENT, SAME, of_verdict, pairs_judged
from skyfauna.layers.reading import (
    Layers,
    as_footprints,
    read_detections,
    read_footprints,
)
from skyfauna.layers.reviews import reviews_at, with_reviews
from skyfauna.layers.verdicts import hashed
from skyfauna.layers.writing import check_layers_output
from skyfauna.link.linking import Told, link_sightings
from skyfauna.settings import LinkSettings

_RASTER_ERROR_M = 0.2


def link(
    detections: Location,
    output: Location,
    footprints: Location | None = None,
    linking: LinkSettings = LinkSettings(),
    reporter: Reporter = QUIET,
) -> Result:
    """Join the sightings of each animal, in overlapping photos and across lines."""
    output = Path(output)
    check_layers_output(output, [detections, footprints])
    layers = read_detections(detections)
    found = layers.frames["detections"]
    if found.crs is None:
        raise UserError(f"{detections} has no CRS, so its distances are unknown. Assign one.")
    if footprints:
        layers.frames["footprints"] = read_footprints(footprints)
    if "footprints" in layers.frames:
        photos = as_footprints(layers.frames["footprints"], footprints or detections)
        known = match_images(found["image"], photos["image"])
        if len(found) and not known and footprints:
            raise UserError(f"{footprints} has none of the images in {detections}.")
        renamed = {theirs: ours for ours, theirs in known.items()}
        layers.frames["footprints"] = photos.assign(image=photos["image"].replace(renamed))
    # Verdicts in the file to be replaced apply first, so that rejected boxes stay out.
    layers = linked(with_reviews(layers, reviews_at(output)), linking, "auto", reporter)
    return Result(*count_of(layers), output, save(layers, output))


def linked(layers: Layers, settings: LinkSettings, device: str, reporter: Reporter) -> Layers:
    frames = layers.frames
    pairs = pairs_judged(hashed(layers), frames["reviews"])
    threshold = layers.record.get("model", {}).get("threshold")
    told = Told(of_verdict(pairs, SAME), of_verdict(pairs, DIFFERENT), threshold)
    with closing(Sightings(Sources(layers), settings.unireid, device, reporter)) as pictures:
        looks, extents = pictures if settings.appearance else None, _extents(frames)
        made, counts = link_sightings(
            frames["detections"], extents, settings, reporter, looks, told
        )
    return Layers(frames | made, layers.record | {"link": settings.record(), "counts": counts})


def _extents(frames: Mapping[str, pd.DataFrame]) -> GeoDataFrame | None:
    """The footprints, and a row for each raster, so that animals across its border stay apart."""
    footprints, coverage = frames.get("footprints"), frames.get("coverage")
    if not isinstance(coverage, GeoDataFrame):
        return footprints
    rasters = coverage[(coverage["state"] == schema.PROCESSED) & coverage.geometry.notna()]
    rasters = rasters[~rasters["image"].isin([*filter(is_photo, set(rasters["image"]))])]
    if rasters["image"].nunique() + (footprints is not None) < 2:
        return footprints
    rows = rasters[["image", "geometry"]].dissolve("image", as_index=False)
    rows = as_footprints(rows.assign(error_m=_RASTER_ERROR_M), "coverage")
    return rows if footprints is None else pd.concat([footprints, rows.to_crs(footprints.crs)])


def occasions_in_words(layers: Layers) -> list[str]:
    if len(counts := layers.record.get("counts", {})) < 2:
        return []
    each = ", ".join(f"{one['count']:,} on occasion {name}" for name, one in counts.items())
    return [f"The count adds up separate occasions, which may hold the same animals: {each}."]


def count_of(layers: Layers) -> tuple[list[str], dict[str, Any]]:
    everyone, counts = layers.frames["individuals"], layers.record["counts"]
    individuals = everyone[everyone["counted"]]
    sightings, across = int(individuals["sightings"].sum()), int((individuals["lines"] > 1).sum())
    interval, doubted = of_occasions([*counts.values()]), len(everyone) - len(individuals)
    low, high = round(interval.low), round(interval.high)
    summary = [
        f"{by_label(individuals, 'individual')} from {counted(sightings, 'sighting')}; "
        f"{across:,} seen on more than one line."
    ]
    if high > low:
        summary.append(f"Allowing for doubtful links, the 95% interval is {low:,} to {high:,}.")
    if chosen := layers.record.get("selection"):
        summary.append(f"That is of the {chosen:,} selected detections only.")
    if doubted:
        summary.append(
            f"Doubted and not counted, as other photos do not bear them out: {doubted:,}."
        )
    summary += occasions_in_words(layers)
    figures = {
        "individuals": len(individuals),
        "low": low,
        "high": high,
        "doubted": doubted,
        "sightings": sightings,
        "across_lines": across,
        "by_label": individuals["label"].value_counts().to_dict(),
        "by_occasion": {name: one["count"] for name, one in counts.items()},
    }
    return summary, figures
