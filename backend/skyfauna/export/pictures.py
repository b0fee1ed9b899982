"""A survey's boxes with their pictures, as a data set."""

from pathlib import Path

import numpy as np

from skyfauna.errors import UserError
from skyfauna.events import Findings, Reporter, counted, track
from skyfauna.imagery.photo import as_jpeg
from skyfauna.labels import sets
from skyfauna.layers import schema
from skyfauna.layers.schema import BOX
from skyfauna.outputs import replacing
from skyfauna.settings import ExportSettings
from skyfauna.survey.pictures import Sources
from skyfauna.survey.survey import Survey


def write_data_set(
    survey: Survey,
    about: str,
    folder: Path,
    kind: str,
    settings: ExportSettings,
    reporter: Reporter,
) -> Findings:
    """`about` goes into its listing."""
    rows, imagery = survey.detections, Sources(survey)
    rows = rows[rows["status"] != schema.REJECTED]
    if (drawn := rows["image"][rows["x0"].isna()]).size:
        raise UserError(f"{drawn.iloc[0]} has a detection with no pixel box, which {kind} needs.")
    whole = survey.complete_images
    classes, pictures = sorted(rows["label"].unique()), []
    of_image = rows.groupby("image").indices
    images = sorted({*of_image, *whole})
    with replacing(folder, whole_folder=True) as scratch:
        (scratch / "images").mkdir(parents=True)
        for number, location in track(
            enumerate(images, 1), len(images), "Cutting pictures", reporter
        ):
            own, image = rows.iloc[of_image.get(location, [])], imagery.at(location)
            boxes, size = own[BOX].to_numpy(float), image.whole.size
            unsure = (own["status"] != schema.ACCEPTED).to_numpy() & settings.accepted
            if settings.pictures == "tiles":
                windows = sets.tiles(size, settings.tile, boxes, location in whole)
            else:
                windows = sets.crops(size, boxes)
            with image.opened() as read:
                for window in dict.fromkeys(windows):
                    local, shown = sets.within(window, boxes)
                    if unsure[shown].any():
                        continue  # it would teach that an animal is background
                    if not (pixels := read(window, window.size)).valid.any():
                        continue
                    name = "{:05}_{}_{}_{}_{}_{}.jpg".format(number, Path(location).stem, *window)
                    (scratch / "images" / name).write_bytes(as_jpeg(pixels.rgb, quality=95))
                    kinds = np.searchsorted(classes, own["label"].to_numpy(str)[shown])
                    pictures.append(sets.Picture(name, window.size, local[shown], kinds))
        (sets.write_coco if kind == "coco" else sets.write_yolo)(pictures, classes, about, scratch)
    total = sum(len(one.boxes) for one in pictures)
    summary = f"Exported {counted(len(pictures), 'picture')} with {total:,} labels."
    return [summary], {"rows": total}
