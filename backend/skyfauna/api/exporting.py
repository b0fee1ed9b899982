"""The export command."""

from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from skyfauna.api.finished import animals_of, finished
from skyfauna.api.pictures import Sources
from skyfauna.api.results import Result, counted
from skyfauna.describing import by_name
from skyfauna.errors import UserError
from skyfauna.events import QUIET, Reporter, some, track
from skyfauna.files import Location
from skyfauna.geometry import WGS84, centres, centres_lonlat
from skyfauna.imagery.photo import as_jpeg
from skyfauna.labels import sets
from skyfauna.labels.darwin import occurrences
from skyfauna.layers import schema
from skyfauna.layers.coarse import cells_of
from skyfauna.layers.reading import Layers, Source
from skyfauna.layers.schema import BOX, conform
from skyfauna.layers.side_files import replacing_with_sides
from skyfauna.layers.verdicts import complete_images, hashed
from skyfauna.layers.writing import check_layers_output, write_layers
from skyfauna.outputs import check_output, replacing
from skyfauna.settings import ExportSettings
from skyfauna.tables import write_csv

_SUFFIXES = {"csv": ".csv", "geojson": ".geojson", "darwin-core": ".csv"}
_SHARED = [
    "individual",
    "occasion",
    "id",
    "label",
    "status",
    "score",
    "confidence",
    "sightings",
    "length_m",
]


def export(
    survey: Location,
    output: Location,
    exporting: ExportSettings = ExportSettings(),
    reporter: Reporter = QUIET,
) -> Result:
    """The counted animals as a table, or the boxes with their pictures as a data set."""
    output, kind, source = Path(output), exporting.format, Source.of(survey)
    if kind == "auto":
        kind = {".csv": "csv", ".geojson": "geojson", "": "coco"}.get(output.suffix.lower(), "csv")
    if kind in _SUFFIXES and output.suffix.lower() != _SUFFIXES[kind]:
        raise UserError(f"{output}: for {kind}, the name must end in {_SUFFIXES[kind]}.")
    if kind not in _SUFFIXES and output.exists() and (output.is_file() or any(output.iterdir())):
        raise UserError(f"{output} already holds something. A data set needs a new folder.")
    if kind not in _SUFFIXES and exporting.coarsen:
        raise UserError(
            f"--coarsen is for tables. {kind} holds no places, but its pictures may tell them."
        )
    if kind in _SUFFIXES:
        check_layers_output(output, [survey])
    else:
        check_output(output / "images", [source.path])
    layers = finished(survey, reporter)
    layers.frames["detections"] = hashed(layers)
    if kind not in _SUFFIXES:
        return _data_set(layers, output, kind, exporting, reporter)
    animals = _placed(layers, exporting, source.path)
    if kind == "darwin-core":
        names = _scientific(animals, exporting, reporter)
        with replacing_with_sides(output, ()) as scratch:
            write_csv(occurrences(animals, names, exporting.coarsen), scratch)
    else:
        names_kept = [*_SHARED, "time", *([] if exporting.coarsen else ["image", *BOX]), "geometry"]
        write_layers(
            Layers({"detections": animals[[n for n in names_kept if n in animals]]}), output
        )
    if exporting.coarsen:
        _warn_of_namesakes(output, reporter)
    if "individuals" not in layers.frames and animals["image"].nunique() > 1:
        reporter.warning(
            "The sightings are not linked, so an animal in several images has several rows."
        )
    return Result([f"Exported {counted(len(animals), 'animal')}."], {"rows": len(animals)}, output)


def _warn_of_namesakes(output: Path, reporter: Reporter) -> None:
    """They look like parts of the coarse export, and would be sent along with it."""
    beside = sorted(file.name for file in output.parent.iterdir() if file.name != output.name)
    if namesakes := [name for name in beside if name.startswith(f"{output.stem}.")]:
        reporter.warning(
            f"Share {output.name} alone. These files beside it may hold exact places: "
            f"{some(namesakes)}."
        )


def _placed(layers: Layers, settings: ExportSettings, path: Path) -> GeoDataFrame:
    animals = animals_of(layers)
    animals = animals[animals["status"] == schema.ACCEPTED] if settings.accepted else animals
    photos = conform(layers.frames.get("footprints", pd.DataFrame()), schema.FOOTPRINTS)
    own = photos.set_index("image").reindex(animals["image"]).set_axis(animals.index)
    shapes = animals.geometry
    places = (
        centres(cells_of(shapes, settings.coarsen)) if settings.coarsen else centres_lonlat(shapes)
    )
    placed = np.isfinite(places).all(1)
    if settings.format == "darwin-core" and not placed.all():
        raise UserError(
            f"{path} has animals with no place on the Earth, which an occurrence needs."
        )
    rows = pd.DataFrame(animals).assign(
        lon=places[:, 0],
        lat=places[:, 1],
        time=own["time"].dt.strftime("%Y-%m-%dT%H:%M:%S").fillna(settings.date or ""),
        error_m=own["error_m"],
        geometry=np.where(placed, shapely.points(places), np.array(None)),
    )
    return GeoDataFrame(rows, geometry="geometry", crs=WGS84)


def _scientific(
    animals: pd.DataFrame, settings: ExportSettings, reporter: Reporter
) -> dict[str, str]:
    labels = animals["label"].unique().tolist()
    names = by_name(settings.scientific_name, labels, "--scientific-name") if labels else {}
    if bare := [label for label in labels if label not in names]:
        reporter.warning(
            f"Archives need a scientific name for {some(bare)}. Give --scientific-name."
        )
    if (animals["time"] == "").any():
        reporter.warning("Archives need a date, and some of the imagery records none. Give --date.")
    return names


def _data_set(
    layers: Layers, folder: Path, kind: str, settings: ExportSettings, reporter: Reporter
) -> Result:
    rows, imagery = layers.frames["detections"], Sources(layers)
    rows = rows[rows["status"] != schema.REJECTED]
    if (drawn := rows["image"][rows["x0"].isna()]).size:
        raise UserError(f"{drawn.iloc[0]} has a detection with no pixel box, which {kind} needs.")
    whole = complete_images(layers)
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
        (sets.write_coco if kind == "coco" else sets.write_yolo)(pictures, classes, scratch)
    total = sum(len(one.boxes) for one in pictures)
    summary = f"Exported {counted(len(pictures), 'picture')} with {total:,} labels."
    return Result([summary], {"rows": total}, folder)
