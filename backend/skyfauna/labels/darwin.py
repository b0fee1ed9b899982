"""Animals as Darwin Core occurrences (dwc.tdwg.org), as GBIF and OBIS take them."""

import hashlib

import pandas as pd

from skyfauna.layers import schema
from skyfauna.layers.schema import BOX


def occurrences(
    animals: pd.DataFrame, names: dict[str, str], coarse_m: float | None
) -> pd.DataFrame:
    """`animals` have `lon`, `lat`, `time`, `error_m` and `image_hash`. `names` are scientific."""
    # The same sighting keeps its id from one export to the next.
    keys = animals[["image_hash", *BOX, "id"]].astype(str).fillna("").to_numpy()
    ids = [
        hashlib.sha256(" ".join(key[: 5 + (not key[1])]).encode()).hexdigest()[:24] for key in keys
    ]
    uncertainty_m = (2.45 * animals["error_m"]).clip(lower=1) if not coarse_m else 0.71 * coarse_m
    checked = animals["status"] == schema.ACCEPTED
    return pd.DataFrame(
        {
            "occurrenceID": pd.Series([f"skyfauna:{one}" for one in ids], animals.index),
            "basisOfRecord": "MachineObservation",
            "occurrenceStatus": "present",
            "individualCount": 1,
            "scientificName": animals["label"].map(names),
            "vernacularName": animals["label"],
            "eventDate": animals["time"],
            "decimalLatitude": animals["lat"].round(7),
            "decimalLongitude": animals["lon"].round(7),
            "geodeticDatum": "EPSG:4326",
            "coordinateUncertaintyInMeters": pd.Series(uncertainty_m, animals.index).round(1),
            "dataGeneralizations": coarse_m and f"Moved to the middle of a cell of {coarse_m:g} m",
            "identificationVerificationStatus": checked.map(
                {True: "verified", False: "unverified"}
            ),
            "samplingProtocol": "aerial imagery survey",
        }
    )
