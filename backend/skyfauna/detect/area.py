"""The user's area of interest."""

from pathlib import Path

import numpy as np
import shapely
from geopandas import GeoDataFrame, GeoSeries
from pyproj import CRS

from skyfauna.errors import UserError
from skyfauna.geometry import Array, centres_lonlat, middle, on_map
from skyfauna.layers.reader import read_layers


class Area:
    def __init__(self, source: Path) -> None:
        frame = read_layers(source, "area").frames["area"]
        if not isinstance(frame, GeoDataFrame) or not frame.crs or not frame.crs.geodetic_crs:
            raise UserError(f"{source} has no CRS, so it cannot serve as an area of interest.")
        polygons = frame.geometry[shapely.get_dimensions(frame.geometry.to_numpy()) == 2]
        places = centres_lonlat(polygons)
        if not len(places) or not np.isfinite(places).all() or np.abs(places[:, 1]).max() > 90:
            raise UserError(f"{source} holds no polygons, or they do not fit its CRS.")
        lon, lat = middle(places)
        self._crs = CRS(proj="aeqd", lon_0=lon, lat_0=lat, datum="WGS84")
        self._shape = polygons.to_crs(self._crs).make_valid(method="structure").union_all()
        shapely.prepare(self._shape)

    def holds(self, lonlat: Array) -> Array:
        """Whether each point is in the area."""
        return shapely.intersects_xy(self._shape, *on_map(lonlat, self._crs).T)

    def meets(self, ring_lonlat: Array) -> bool:
        """Whether the convex hull of these points intersects the area."""
        return bool(
            self._shape.intersects(shapely.multipoints(on_map(ring_lonlat, self._crs)).convex_hull)
        )

    def clip(self, shapes: GeoSeries) -> GeoSeries:
        inside = shapes.to_crs(self._crs).intersection(self._shape).buffer(0)
        return inside.where(~inside.is_empty).to_crs(shapes.crs)
