"""A survey's boxes and images as a COCO or YOLO data set."""

from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from skyfauna.errors import UserError
from skyfauna.events import Findings, Reporter, counted, track
from skyfauna.export.effort import flights
from skyfauna.export.split import VAL, split
from skyfauna.geometry import corners, longer_sides
from skyfauna.imagery.photo import as_jpeg
from skyfauna.imagery.pixels import Image, Window
from skyfauna.labels import sets
from skyfauna.layers import schema
from skyfauna.layers.schema import BOX
from skyfauna.outputs import replacing
from skyfauna.settings import ExportSettings
from skyfauna.survey.pictures import Sources
from skyfauna.survey.survey import Survey

_APART_PX = 1e7  # offset between images with no georeference. Any value above an image's side
_JPEG_QUALITY = 95  # of 100, so that small animals keep their detail. A guess


def write_data_set(
    survey: Survey,
    about: str,
    folder: Path,
    kind: str,
    settings: ExportSettings,
    reporter: Reporter,
) -> Findings:
    """`about` is the description that goes into the data set's index file."""
    rows, imagery = survey.detections, Sources(survey)
    rows = rows[rows["status"] != schema.REJECTED]
    if (drawn := rows["image"][rows["x0"].isna()]).size:
        raise UserError(f"{drawn.iloc[0]} has a detection with no pixel box, which {kind} needs.")
    rows, whole = _with_sizes(rows, settings.box_size, survey.name), survey.complete_images
    classes, pictures = sorted(rows["label"].unique()), []
    of_image = rows.groupby("image").indices
    flown = flights(survey)
    images = sorted({*of_image, *whole}, key=lambda image: (flown["time"][image], image))
    with replacing(folder, whole_folder=True) as scratch:
        (scratch / "images").mkdir(parents=True)
        for number, location in track(
            enumerate(images, 1), len(images), "Cutting pictures", reporter
        ):
            own, image = rows.iloc[of_image.get(location, [])], imagery.at(location)
            boxes, size = own[BOX].to_numpy(float), image.whole.size
            unaccepted = (own["status"] != schema.ACCEPTED).to_numpy() & settings.accepted
            if settings.pictures == "tiles":
                windows = sets.tiles(size, settings.tile, boxes, location in whole)
            else:
                windows = sets.crops(size, boxes)
            time, occasion = flown.loc[location]
            flight = f"{time[:10]} {occasion}" if time else f"{sets.flight_of(location)} {occasion}"
            with image.opened() as read:
                for window in dict.fromkeys(windows):
                    local, shown = sets.within(window, boxes)
                    if unaccepted[shown].any():
                        continue  # an unlabelled animal would be learnt as background
                    if not (pixels := read(window, window.size)).valid.any():
                        continue
                    name = "{:05}_{}_{}_{}_{}_{}.jpg".format(number, Path(location).stem, *window)
                    (scratch / "images" / name).write_bytes(
                        as_jpeg(pixels.rgb, quality=_JPEG_QUALITY)
                    )
                    kinds = np.searchsorted(classes, own["label"].to_numpy(str)[shown])
                    animals = frozenset(own["individual"][shown].dropna())
                    ground = _ground(image, window, number)
                    pictures.append(
                        sets.Picture(
                            name, window.size, local[shown], kinds, flight, animals, ground
                        )
                    )
        if kind == "coco":
            sets.write_coco(pictures, classes, about, scratch)
        else:
            sets.write_yolo(pictures, _splits(pictures, reporter), classes, about, scratch)
    total = sum(len(one.boxes) for one in pictures)
    summary = f"Exported {counted(len(pictures), 'picture')} with {total:,} labels."
    return [summary], {"rows": total}


def _with_sizes(rows: pd.DataFrame, side_px: float | None, source: str) -> pd.DataFrame:
    """Turn points into squares. A box of no size would be dropped, and its animal with it."""
    boxes = rows[BOX].to_numpy(float, copy=True)
    sides = longer_sides(boxes)
    if sides.all():
        return rows
    if not (side_px or sides.any()):
        raise UserError(f"{source} marks its animals with points. Give --box-size in pixels.")
    boxes[sides == 0] += np.array([-1, -1, 1, 1]) * (side_px or np.median(sides[sides > 0])) / 2
    return rows.assign(**dict(zip(BOX, boxes.T, strict=True)))


def _ground(image: Image, window: Window, number: int) -> shapely.Geometry:
    """The window's outline in degrees. With no georeference, in pixels, offset per image."""
    ring = corners(np.array([window], float))[0]
    place = image.georeference
    return shapely.multipoints(
        place.lonlat(ring) if place else ring + number * _APART_PX
    ).convex_hull


def _splits(pictures: list[sets.Picture], reporter: Reporter) -> list[str]:
    """Each picture's split, with a note or warning on how independent `val` is."""
    parts = split(pictures).tolist()
    held = {one.flight for one, part in zip(pictures, parts, strict=True) if part == VAL}
    shared = any(
        one.flight in held and part != VAL for one, part in zip(pictures, parts, strict=True)
    )
    if not held:
        reporter.warning(
            "val is empty: the labelled pictures share ground or animals, so none can be held out."
        )
    elif shared:
        reporter.warning(
            "The animals are all in one flight, so val is its last part. A model will do less well "
            "on another flight than on that."
        )
    else:
        reporter.note(f"val is {counted(len(held), 'whole flight')}.")
    return parts
