"""The footprints layer: Shots as rows, and rows back into Views."""

from collections.abc import Sequence
from dataclasses import asdict, fields
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from skyfauna.footprints.camera import Lens, Pose
from skyfauna.footprints.shot import Shot
from skyfauna.footprints.terrain import Terrain
from skyfauna.footprints.view import View
from skyfauna.geometry import WGS84, map_crs, on_map
from skyfauna.layers.schema import FOOTPRINTS, conform

_SHOT_FIELDS = (
    *("image", "time", "occasion", "line", "error_m", "block", "block_error_m"),
    *("height_from", "camera", "thermal", "problem", "same_as"),
)


def footprints_layer(shots: Sequence[Shot]) -> GeoDataFrame:
    views = [shot.view for shot in shots if shot.view]
    crs = map_crs(np.array([(v.pose.lon, v.pose.lat) for v in views])) if views else WGS84
    rows = []
    for shot in shots:
        row = {name: getattr(shot, name) for name in _SHOT_FIELDS} | {"geometry": None}
        if view := shot.view:
            row |= asdict(view.pose) | asdict(view.lens)
            row["range_m"] = view.range_m
            row["dem"] = view.terrain and view.terrain.location
            row["gsd_m"] = float(view.gsd_m(view.centre_px))
            row["geometry"] = simple_polygon(on_map(view.outline(), crs))
        rows.append(row)
    return conform(GeoDataFrame(rows, crs=crs), FOOTPRINTS)


def simple_polygon(ring: np.ndarray) -> shapely.Polygon:
    """A valid polygon, even from an oblique outline that crosses itself where it is clipped."""
    polygon = shapely.Polygon(ring)
    return polygon if polygon.is_valid else polygon.convex_hull


def views_of(footprints: GeoDataFrame) -> dict[str, View]:
    """The View of each usable row that records a camera."""
    pose_names, lens_names = ([field.name for field in fields(kind)] for kind in (Pose, Lens))
    needed = [*pose_names, *lens_names, "range_m"]
    usable = footprints[footprints["problem"].isna()].dropna(subset=needed)
    terrain = cache(lambda location: Terrain(Path(location)))
    return {
        row["image"]: View(
            Lens(**{name: row[name] for name in lens_names}),
            Pose(**{name: row[name] for name in pose_names}),
            row["range_m"],
            None if pd.isna(row["dem"]) else terrain(row["dem"]),
        )
        for row in usable.to_dict("records")
    }
