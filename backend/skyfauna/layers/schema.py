"""The fields of each layer. docs/layers.md says what they mean."""

from typing import TypeVar

import pandas as pd
from pyproj import CRS

from skyfauna.text import folded

FORMAT_VERSION = 3

Frame = TypeVar("Frame", bound=pd.DataFrame)
Fields = dict[str, str]

BOX = ["x0", "y0", "x1", "y1"]
PATH_FIELDS = ("image", "other_image", "same_as", "dem")
"""Absolute in memory, and relative to the file on disk."""

PIXEL_SPACE = CRS(
    'ENGCRS["Image pixels, y up",EDATUM["Image"],CS[Cartesian,2],'
    'AXIS["x",east],AXIS["y",north],LENGTHUNIT["unknown",1]]'
)

UNNAMED = "animal"
"""The label for a box that has none."""

PROCESSED, FAILED, SKIPPED = "processed", "failed", "skipped"
NOT_VISITED = "not visited"
UNREVIEWED, ACCEPTED, REJECTED = "unreviewed", "accepted", "rejected"

_TEXT, _WHOLE, _REAL, _FLAG, _TIME = "str", "Int64", "float64", "boolean", "datetime64[ms]"


def _reals(*names: str) -> Fields:
    return dict.fromkeys(names, _REAL)


FOOTPRINTS: Fields = {
    "image": _TEXT,
    "time": _TIME,
    "occasion": _WHOLE,
    "line": _WHOLE,
    **_reals("gsd_m", "error_m"),
    "problem": _TEXT,
    "same_as": _TEXT,
    "camera": _TEXT,
    "thermal": _FLAG,
    "block": _WHOLE,
    **_reals("block_error_m", "lon", "lat", "height_m", "yaw_deg", "pitch_deg", "roll_deg"),
    "height_from": _TEXT,
    "dem": _TEXT,
    "width": _WHOLE,
    "height": _WHOLE,
    **_reals("range_m", "focal_px", "cx", "cy", "k1", "k2", "k3", "p1", "p2"),
}
SEARCH: Fields = {"visit": _WHOLE, "found": _WHOLE, "phase": _TEXT, "inclusion": _REAL}
COVERAGE: Fields = {
    "image": _TEXT,
    "state": _TEXT,
    "selected": _TEXT,
    "inclusion": _REAL,
    "problem": _TEXT,
    "area_m2": _REAL,
    "found": _WHOLE,
    "saturated": _FLAG,
    "complete": _FLAG,
    **_reals(*BOX),
    "image_hash": _TEXT,
    "date": _TEXT,
}
DETECTIONS: Fields = {
    "id": _WHOLE,
    "image": _TEXT,
    "label": _TEXT,
    "score": _REAL,
    "status": _TEXT,
    **_reals(*BOX, "length_m"),
}
REVIEWS: Fields = {
    "time": _TIME,
    "verdict": _TEXT,
    "label": _TEXT,
    "image": _TEXT,
    "image_hash": _TEXT,
    **_reals(*BOX),
    "shape": _TEXT,
    "other_image": _TEXT,
    "other_image_hash": _TEXT,
    **_reals(*(f"other_{name}" for name in BOX)),
    "draw": _WHOLE,
    "out_of": _WHOLE,
    "inclusion": _REAL,
    "origin": _TEXT,
    "reviewer": _TEXT,
    "detail": _TEXT,
    "key": _TEXT,
    "follows": _TEXT,
}
CONFLICTS: Fields = {
    "id": _WHOLE,
    "other_id": _WHOLE,
    "image": _TEXT,
    "said": _TEXT,
    "status": _TEXT,
}
SAVED_BOXES: Fields = {
    "id": _WHOLE,
    "image": _TEXT,
    **_reals(*BOX, "score"),
    "detected_as": _TEXT,
    "wkb": _TEXT,
}
AUDIT: Fields = {
    "order": _WHOLE,
    "out_of": _WHOLE,
    "image": _TEXT,
    "complete": _FLAG,
    **_reals("inclusion", *BOX),
    "image_hash": _TEXT,
}
INDIVIDUALS: Fields = {
    "individual": _WHOLE,
    "label": _TEXT,
    "sightings": _WHOLE,
    "lines": _WHOLE,
    "confidence": _REAL,
    "counted": _FLAG,
    "occasion": _WHOLE,
}
LINKS: Fields = {
    "from_id": _WHOLE,
    "to_id": _WHOLE,
    "individual": _WHOLE,
    **_reals("seconds", "metres", "probability"),
    "status": _TEXT,
}

GEOMETRY_TYPES = {
    "conflicts": "Point",
    "individuals": "Point",
    "links": "LineString",
    "detections": "Polygon",
    "weak": "Polygon",
    "audit": "Polygon",
    "density": "Polygon",
    "results": "Polygon",
    "remaining": "Point",
    "route": "LineString",
    "gaps": "Polygon",
    "footprints": "Polygon",
    "units": "Polygon",
    "coverage": "Polygon",
    "discovery": None,
    "reviews": None,
    "saved_boxes": None,
}
"""Every layer that Skyfauna writes, top of the map first, and its type when it is empty."""


def conform(frame: Frame, fields: Fields) -> Frame:
    """Put these fields first, adding missing ones and setting their types. Others are kept."""
    others = [name for name in frame.columns if name not in fields]
    return frame.reindex(columns=[*fields, *others]).astype(fields)


def detected_as(rows: pd.DataFrame) -> pd.Series:
    """Each detection's label before any review."""
    return rows.get("detected_as", rows["label"]).fillna(rows["label"]).astype("str")


def relabelled(rows: pd.DataFrame) -> pd.Series:
    return rows["label"].map(folded) != detected_as(rows).map(folded)
