"""A random audit of whole images: drawing it, and reading what the person found."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from skyfauna.errors import UserError
from skyfauna.estimate.sample import Surveyed, unit_of
from skyfauna.events import some
from skyfauna.geometry import Array
from skyfauna.layers import schema
from skyfauna.layers.schema import BOX

TaughtOn = Mapping[str, Sequence[Sequence[float]]]


def draw(surveyed: Surveyed, taught_on: TaughtOn, size: int, seed: int) -> GeoDataFrame:
    """Half from the images with detections and half from the rest, each with its `inclusion`."""
    units = surveyed.units[surveyed.units["state"] == schema.PROCESSED]
    units = units[~_taught(units, taught_on)]
    units = units.iloc[np.random.default_rng(seed).permutation(len(units))]
    detected = units.index.isin(surveyed.sightings["unit"][surveyed.sightings["score"].notna()])
    halves = units[detected], units[~detected]
    first = min(len(halves[0]), max(size // 2, size - len(halves[1])))
    drawn = [
        half.iloc[:count].assign(
            inclusion=lambda rows, h=half: rows["inclusion"] * len(rows) / len(h)
        )
        for half, count in zip(halves, (first, size - first), strict=True)
    ]
    rows = pd.concat(drawn)
    return rows.loc[units.index[units.index.isin(rows.index)]]


def findings(
    surveyed: Surveyed,
    sightings: pd.DataFrame,
    audit: GeoDataFrame,
    taught_on: TaughtOn,
    source: str,
) -> tuple[Array, Array]:
    """In each audited image, the sightings marked `detected`, and those marked `present`."""
    audit = audit.reset_index(drop=True)
    unit = unit_of(sightings, audit)
    rows, unit = sightings[unit >= 0], unit[unit >= 0]
    unjudged = audit.index.isin(unit[rows["status"] == schema.UNREVIEWED])
    seen = surveyed.units[surveyed.units["state"] == schema.PROCESSED]
    made = seen.groupby("image")["found"].sum()
    left = (
        sightings["score"]
        .notna()
        .groupby(sightings["image"])
        .sum()
        .reindex(made.index, fill_value=0)
    )
    if (lost := made.index[left < made]).size:
        raise UserError(
            f"{source}: detections were deleted from {Path(lost[0]).name}, so the detector's "
            "errors cannot be counted. Detect again into this file, and reject them instead."
        )
    grown = np.full(len(audit), surveyed.units["image"].nunique() > audit["out_of"].max())
    for wrong, cause in (
        (grown, "were drawn before more images were added. Draw a new audit"),
        (_taught(audit, taught_on), "were used to teach the model. Draw a new audit"),
        (unit_of(audit, seen) < 0, "were not processed in this run. Draw a new audit"),
        (~audit["complete"].to_numpy(bool), "are not ticked complete. Finish them"),
        (unjudged, "hold unreviewed detections. Accept or reject each"),
    ):
        if wrong.any():
            names = some([Path(image).name for image in audit["image"][wrong]])
            raise UserError(f"{source}: the audited images {names} {cause}, or give --no-audit.")
    found, true = (
        np.bincount(unit, rows["count"] * kept, len(audit))
        for kept in (rows["detected"], rows["present"])
    )
    return found, true


def _taught(units: pd.DataFrame, taught_on: TaughtOn) -> Array:
    taught = np.zeros(len(units), bool)
    for image_hash, rows in units.groupby("image_hash").indices.items():
        if marks := taught_on.get(image_hash):
            used = shapely.STRtree(shapely.box(*np.array(marks, float).T))
            windows = shapely.box(*units[BOX].to_numpy(float)[rows].T)
            taught[rows[used.query(windows)[0]]] = True
    return taught
