"""Animals as Darwin Core occurrences (dwc.tdwg.org), for GBIF and OBIS."""

import hashlib
from collections.abc import Mapping

import pandas as pd

from skyfauna.export.classes import stage_and_sex
from skyfauna.layers import schema
from skyfauna.layers.schema import BOX
from skyfauna.settings import ExportSettings
from skyfauna.survey.site import observers_of
from skyfauna.survey.survey import Survey

PROTOCOL, DATUM, BASIS = "aerial imagery survey", "EPSG:4326", "MachineObservation"
VERIFICATION = {True: "verified", False: "unverified"}
_RADIUS_IN_SD = 2.45  # standard deviations. √(-2 ln 0.05): the 95% circle of a 2-D normal error
RADIUS_OF_CELL = 0.71  # half a square cell's diagonal, in sides: √2 / 2


def identifier(*key: str) -> str:
    digest = hashlib.sha256(" ".join(key).encode(errors="replace")).hexdigest()
    return f"skyfauna:{digest[:24]}"


def recorded_by(survey: Survey, settings: ExportSettings) -> str:
    reviewers = survey.review.rows["reviewer"].dropna().unique()
    people = settings.recorded_by or observers_of(survey) or reviewers
    return " | ".join(filter(None, people))


def coarsened(side_m: float | None) -> dict[str, object]:
    """The Darwin Core terms that say how coordinates were generalised, if they were."""
    if not side_m:
        return {"dataGeneralizations": None}
    return {
        "coordinateUncertaintyInMeters": round(RADIUS_OF_CELL * side_m, 1),
        "dataGeneralizations": f"Moved to the middle of a cell of {side_m:g} m",
    }


def occurrences(
    survey: Survey, animals: pd.DataFrame, names: Mapping[str, str], settings: ExportSettings
) -> pd.DataFrame:
    """`animals` needs `lon`, `lat`, `time` and `error_m`. `names` are scientific, per label."""
    labels = survey.detections["label"].unique().tolist()
    classes = {label: stage_and_sex(label, labels) for label in animals["label"].unique()}
    checked = animals["status"] == schema.ACCEPTED
    verdicts, _ = survey.review.on(animals)
    terms = {
        "occurrenceID": _identifiers(survey, animals),
        "basisOfRecord": BASIS,
        "occurrenceStatus": "present",
        "individualCount": 1,
        "scientificName": animals["label"].map(names),
        "vernacularName": animals["label"],
        "eventDate": animals["time"],
        "decimalLatitude": animals["lat"].round(7),
        "decimalLongitude": animals["lon"].round(7),
        "geodeticDatum": DATUM,
        "coordinateUncertaintyInMeters": (_RADIUS_IN_SD * animals["error_m"]).clip(1).round(1),
        **coarsened(settings.coarsen),
        "identificationVerificationStatus": checked.map(VERIFICATION),
        "samplingProtocol": PROTOCOL,
        "lifeStage": [classes[label][0] for label in animals["label"]],
        "sex": [classes[label][1] for label in animals["label"]],
        "recordedBy": recorded_by(survey, settings),
        "identifiedBy": verdicts["reviewer"].where(checked),
    }
    return pd.DataFrame(terms, animals.index)


def _identifiers(survey: Survey, animals: pd.DataFrame) -> pd.Series:
    """Stable ids, from the image hash and box of the best sighting, which no verdict changes."""
    rows = survey.keyed(survey.detections)
    rows = rows[rows["individual"].isin(animals["individual"])]
    rows = rows.sort_values("score", ascending=False, kind="stable").drop_duplicates("individual")
    keys = rows[["image_hash", *BOX, "id"]].astype(str).fillna("").to_numpy()
    ids = pd.Series(
        [identifier(*key[: 5 + (not key[1])]) for key in keys], rows["individual"], "str"
    )
    repeat = ids.groupby(ids).cumcount()  # two animals may have been marked at one pixel
    return animals["individual"].map(ids.where(repeat == 0, ids + "-" + repeat.astype(str)))
