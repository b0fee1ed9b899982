"""The counted animals as a table."""

from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from skyfauna.describing import by_name
from skyfauna.errors import UserError
from skyfauna.events import Findings, Reporter, counted, some
from skyfauna.geometry import WGS84, centres, centres_lonlat
from skyfauna.labels.darwin import occurrences
from skyfauna.layers import schema
from skyfauna.layers.coarse import cells_of
from skyfauna.layers.reading import Layers
from skyfauna.layers.schema import BOX
from skyfauna.layers.side_files import replacing_with_sides
from skyfauna.layers.writing import write_layers
from skyfauna.settings import ExportSettings
from skyfauna.survey.count import Count
from skyfauna.survey.survey import Survey
from skyfauna.tables import write_csv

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


def write_animals(
    survey: Survey, count: Count, output: Path, settings: ExportSettings, reporter: Reporter
) -> Findings:
    animals = _placed(survey, count.animals, settings)
    if settings.format == "darwin-core":
        rows = occurrences(animals, _scientific(animals, settings, reporter), settings.coarsen)
        with replacing_with_sides(output, ()) as scratch:
            write_csv(rows.assign(occurrenceRemarks=" ".join([count.trust, *count.gaps])), scratch)
    else:
        kept = [*_SHARED, "time", *([] if settings.coarsen else ["image", *BOX]), "geometry"]
        rows = animals[kept].assign(standing=count.standing, partial=count.partial)
        write_layers(Layers({"detections": rows}), output)
    if settings.coarsen:
        _warn_of_namesakes(output, reporter)
    return [f"Exported {counted(len(animals), 'animal')}."], {"rows": len(animals)}


def _warn_of_namesakes(output: Path, reporter: Reporter) -> None:
    """They look like parts of the coarse export, and would be sent along with it."""
    beside = sorted(file.name for file in output.parent.iterdir() if file.name != output.name)
    if namesakes := [name for name in beside if name.startswith(f"{output.stem}.")]:
        reporter.warning(
            f"Share {output.name} alone. These files beside it may hold exact places: "
            f"{some(namesakes)}."
        )


def _placed(survey: Survey, animals: GeoDataFrame, settings: ExportSettings) -> GeoDataFrame:
    animals = animals[animals["status"] == schema.ACCEPTED] if settings.accepted else animals
    own = survey.footprints.set_index("image").reindex(animals["image"]).set_axis(animals.index)
    shapes = animals.geometry
    places = (
        centres(cells_of(shapes, settings.coarsen)) if settings.coarsen else centres_lonlat(shapes)
    )
    placed = np.isfinite(places).all(1)
    if settings.format == "darwin-core" and not placed.all():
        raise UserError(
            f"{survey.name} has animals with no place on the Earth, which an occurrence needs."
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
