"""Survey effort as Darwin Core events, and absences as occurrences."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame, GeoSeries

from skyfauna.events import counted
from skyfauna.export.darwin import (
    BASIS,
    DATUM,
    PROTOCOL,
    RADIUS_OF_CELL,
    VERIFICATION,
    coarsened,
    identifier,
    recorded_by,
)
from skyfauna.geometry import WGS84, centres, centres_lonlat, offsets_m, true_areas_m2
from skyfauna.layers import schema
from skyfauna.layers.coarse_places import cells_of
from skyfauna.settings import ExportSettings
from skyfauna.survey.survey import Survey

_OUTLINE_TOLERANCE = 0.002  # for simplifying an outline, as a share of √area. A guess
_MAX_CELL_CHARACTERS = 32_767  # Excel's limit for one cell
_IMAGE_REMARKS = (
    "Images may overlap, and an animal is recorded in one of them only. For a density, use the "
    "area of the parent event."
)


def flights(survey: Survey) -> pd.DataFrame:
    """Per image, its `occasion` and its `time` as ISO text, which may be a date alone or empty."""
    images = pd.Index(list(survey.keys), dtype="str")
    photos = survey.footprints.set_index("image").reindex(images)
    rows = survey.coverage.reindex(columns=["image", "date", "occasion"])
    rows = rows.groupby("image").first().reindex(images)
    time = photos["time"].dt.strftime("%Y-%m-%dT%H:%M:%S").fillna(rows["date"]).fillna("")
    occasion = rows["occasion"].astype("Int64").fillna(photos["occasion"]).fillna(1)
    return pd.DataFrame({"time": time.astype("str"), "occasion": occasion})


def images_seen(survey: Survey, settings: ExportSettings) -> GeoDataFrame:
    """A row per processed image, with the id of its `flight` and of the `event` for its animals.

    An image that failed or was not visited is not survey effort, and is left out.
    """
    rows = survey.coverage[survey.coverage["state"] == schema.PROCESSED]
    ground = rows[["image", "geometry"]].dissolve("image").geometry.dropna()
    images = sorted({*ground.index, *survey.detections["image"]})
    seen = GeoDataFrame(flights(survey).loc[images], geometry=ground.reindex(images))
    seen = seen.assign(time=seen["time"].replace("", settings.date or ""))
    keys = seen.index.to_series().map(survey.keys)
    first = keys.groupby([seen["occasion"], seen["time"].str[:10]]).transform("min")
    flight = first.map(lambda key: identifier("flight", key))
    event = flight if settings.coarsen else keys.map(lambda key: identifier("image", key))
    return seen.assign(flight=flight, event=event, complete=seen.index.isin(survey.complete_images))


def events(seen: GeoDataFrame, about: str, settings: ExportSettings) -> pd.DataFrame:
    """An event per flight and, unless coordinates are coarsened, a child event per image."""
    by_flight = seen.groupby("flight")
    first, last = by_flight["time"].min(), by_flight["time"].max()
    ground = seen[["flight", "geometry"]].dissolve("flight").geometry
    parents = _location_terms(ground, settings.coarsen).assign(
        eventID=ground.index,
        eventType="survey",
        eventDate=first.where(first == last, first + "/" + last),
        samplingEffort=[
            f"{counted(len(own), 'image')}, {own.sum():,} checked in full by a person"
            for _, own in by_flight["complete"]
        ],
        eventRemarks=about,
    )
    parts = [parents.sort_values("eventDate")]
    if not settings.coarsen:
        children = _location_terms(seen.geometry, None).assign(
            eventID=seen["event"],
            parentEventID=seen["flight"],
            eventType="image",
            eventDate=seen["time"],
            samplingEffort=np.where(
                seen["complete"], "1 image, checked in full by a person", "1 image"
            ),
            footprintWKT=_outlines(seen.geometry),
            footprintSRS=DATUM,
            eventRemarks=_IMAGE_REMARKS,
        )
        parts.append(children)
    rows = pd.concat(parts, ignore_index=True).assign(samplingProtocol=PROTOCOL)
    return rows[["eventID", *rows.columns.drop("eventID")]]


def absences(
    survey: Survey,
    seen: GeoDataFrame,
    effort: pd.DataFrame,
    names: Mapping[str, str],
    settings: ExportSettings,
) -> pd.DataFrame:
    """An absence per species and event, where the event has no sighting that is not rejected.

    `names` maps every label that was searched for to its scientific name, or to "".
    """
    not_rejected = survey.detections[survey.detections["status"] != schema.REJECTED]
    species = {label: name or label for label, name in names.items()}
    found = set(
        zip(
            not_rejected["image"].map(seen["event"]),
            not_rejected["label"].map(species),
            strict=True,
        )
    )
    # If only some detections were selected, an image with none of them is not an absence.
    looked = seen[seen.geometry.notna() & (not survey.record.selection)]
    checked = looked.groupby("event")["complete"].all()
    checked = checked[checked] if settings.accepted else checked
    pairs = [
        (event, identifier(event, name), name, VERIFICATION[complete])
        for event, complete in checked.items()
        for name in sorted(set(species.values()))
        if (event, name) not in found
    ]
    terms = ["eventID", "occurrenceID", "scientificName", "identificationVerificationStatus"]
    rows = pd.DataFrame(pairs, columns=terms, dtype="str")
    known = (name := rows["scientificName"]).isin(list(names.values()))
    rows = rows.assign(scientificName=name.where(known), vernacularName=name.mask(known))
    place = effort.filter(
        regex="^(eventID|eventDate|decimal|geodetic|coordinate|dataGen|samplingP)"
    )
    return rows.merge(place).assign(
        basisOfRecord=BASIS,
        occurrenceStatus="absent",
        individualCount=0,
        recordedBy=recorded_by(survey, settings),
    )


def _location_terms(ground: GeoSeries, coarse_m: float | None) -> pd.DataFrame:
    """Each shape's area, and its location as a point with a radius that encloses it."""
    places = centres(cells_of(ground, coarse_m)) if coarse_m else centres_lonlat(ground)
    corners, owner = shapely.get_coordinates(
        ground.convex_hull.to_crs(WGS84).to_numpy(), return_index=True
    )
    farthest_m = (
        pd.Series(np.linalg.norm(offsets_m(places[owner], corners), axis=1)).groupby(owner).max()
    )
    radius_m = np.ceil(farthest_m.reindex(range(len(ground))).to_numpy())
    if coarse_m:  # round up, as the exact radius would reveal where in the cell the ground lies
        radius_m = np.ceil(radius_m / (step_m := RADIUS_OF_CELL * coarse_m)) * step_m
    area_m2 = pd.Series(true_areas_m2(ground), ground.index).where(lambda area: area > 0)
    terms = {
        "sampleSizeValue": area_m2.round(1),
        "sampleSizeUnit": area_m2.notna().map({True: "square metre", False: None}),
        "decimalLatitude": places[:, 1].round(7),
        "decimalLongitude": places[:, 0].round(7),
        "geodeticDatum": DATUM,
        **coarsened(coarse_m),
        "coordinateUncertaintyInMeters": radius_m.round(1),
    }
    return pd.DataFrame(terms, ground.index)


def _outlines(ground: GeoSeries) -> pd.Series:
    shapes = ground.to_numpy()
    simplified = shapely.simplify(
        shapes, _OUTLINE_TOLERANCE * np.sqrt(np.nan_to_num(shapely.area(shapes)))
    )
    lonlat = GeoSeries(simplified, ground.index, ground.crs).to_crs(WGS84)
    text = lonlat.orient_polygons().to_wkt(rounding_precision=7).astype("str")
    # Leave out an outline that crosses the antimeridian, which would be read as circling the world.
    bounds = lonlat.bounds
    return text.where(
        (text.str.len() < _MAX_CELL_CHARACTERS) & (bounds["maxx"] - bounds["minx"] < 180)
    )
