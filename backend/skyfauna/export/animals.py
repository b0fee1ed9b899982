"""The counted animals as a table: a GIS layer, a CSV, or Darwin Core."""

from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from skyfauna.errors import UserError
from skyfauna.events import Findings, Reporter, counted, some
from skyfauna.export.archive import write_archive
from skyfauna.export.classes import scientific_names
from skyfauna.export.darwin import occurrences
from skyfauna.export.effort import flights
from skyfauna.geometry import WGS84, centres, centres_lonlat
from skyfauna.layers import schema
from skyfauna.layers.coarse_places import cells_of
from skyfauna.layers.reader import Layers
from skyfauna.layers.schema import BOX
from skyfauna.layers.side_files import replacing_with_sides
from skyfauna.layers.writer import write_layers
from skyfauna.settings import ExportSettings
from skyfauna.survey.count import Count
from skyfauna.survey.survey import Survey
from skyfauna.tables import write_csv
from skyfauna.text import folded

_FIELDS = [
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


def write_animals(
    survey: Survey,
    count: Count,
    output: Path,
    kind: str,
    settings: ExportSettings,
    reporter: Reporter,
) -> Findings:
    """`survey` must have the same links as were used for `count`."""
    animals, about = _placed(survey, count.animals, settings), " ".join([count.trust, *count.gaps])
    found: Findings = [f"Exported {counted(len(animals), 'animal')}."], {"rows": len(animals)}
    crs = survey.detections.crs
    if kind.startswith("darwin-core") and (
        animals["lat"].isna().any() or not (crs and crs.geodetic_crs)
    ):
        raise UserError(
            f"{survey.name} has animals with no place on the Earth, which an occurrence needs."
        )
    if kind == "darwin-core-archive":
        names = _scientific_names(survey, _target_labels(survey), settings, reporter)
        found = write_archive(survey, animals, names, about, output, settings, reporter)
    elif kind == "darwin-core":
        names = _scientific_names(survey, animals["label"].unique().tolist(), settings, reporter)
        rows = occurrences(survey, animals, names, settings)
        with replacing_with_sides(output, ()) as scratch:
            write_csv(rows.assign(occurrenceRemarks=about), scratch)
    else:
        kept = [*_FIELDS, "time", *([] if settings.coarsen else ["image", *BOX]), "geometry"]
        rows = animals[kept].assign(standing=count.standing, partial=count.partial)
        write_layers(Layers({"detections": rows}), output)
    if settings.coarsen:
        _warn_of_same_stem(output, reporter)
    return found


def _warn_of_same_stem(output: Path, reporter: Reporter) -> None:
    """Warn of files with the export's stem, which may be shared with it by mistake."""
    beside = sorted(file.name for file in output.parent.iterdir() if file.name != output.name)
    if same_stem := [name for name in beside if name.startswith(f"{output.stem}.")]:
        reporter.warning(
            f"Share {output.name} alone. These files beside it may hold exact places: "
            f"{some(same_stem)}."
        )


def _placed(survey: Survey, animals: GeoDataFrame, settings: ExportSettings) -> GeoDataFrame:
    """The animals as WGS 84 points, coarsened if asked, with their time and position error."""
    animals = animals[animals["status"] == schema.ACCEPTED] if settings.accepted else animals
    own = survey.footprints.set_index("image").reindex(animals["image"]).set_axis(animals.index)
    shapes = animals.geometry
    places = (
        centres(cells_of(shapes, settings.coarsen)) if settings.coarsen else centres_lonlat(shapes)
    )
    placed = np.isfinite(places).all(1)
    rows = pd.DataFrame(animals).assign(
        lon=places[:, 0],
        lat=places[:, 1],
        time=animals["image"].map(flights(survey)["time"]).replace("", settings.date or ""),
        error_m=own["error_m"],
        geometry=np.where(placed, shapely.points(places), np.array(None)),
    )
    return GeoDataFrame(rows, geometry="geometry", crs=WGS84)


def _target_labels(survey: Survey) -> list[str]:
    """The labels of the detections that are not rejected, or else the species searched for."""
    rows = survey.detections
    found = rows["label"][rows["status"] != schema.REJECTED].unique().tolist()
    return found or list((survey.record.detect or {}).get("find") or [schema.UNNAMED])


def _scientific_names(
    survey: Survey, labels: list[str], settings: ExportSettings, reporter: Reporter
) -> dict[str, str]:
    """The scientific name per label, or "". It includes named species that were never found."""
    asked = (survey.record.detect or {}).get("find") or ()
    named = {folded(text.partition(":")[0]) for text in settings.scientific_name}
    unseen = [one for one in asked if folded(one) in named - set(map(folded, labels))]
    names = scientific_names(settings.scientific_name, [*labels, *unseen])
    if unnamed := [label for label in labels if label not in names]:
        reporter.warning(
            f"Archives need a scientific name for {some(unnamed)}. Give --scientific-name."
        )
    times = flights(survey)["time"].drop(list(survey.images(schema.FAILED)))
    if not settings.date and (times == "").any():
        reporter.warning("Archives need a date, and some of the imagery records none. Give --date.")
    return dict.fromkeys(labels, "") | names
