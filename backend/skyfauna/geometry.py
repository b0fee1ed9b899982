"""Boxes in pixels, and true metres on the Earth."""

from functools import cache
from typing import Any

import numpy as np
import shapely
from geopandas import GeoSeries
from numpy.typing import ArrayLike, NDArray
from pyproj import CRS, Geod, Transformer
from scipy import sparse
from scipy.sparse.csgraph import connected_components

Array = NDArray[Any]

WGS84 = CRS.from_epsg(4326)
EARTH = Geod(ellps="WGS84")
SITE_DEGREES = 1e-6
"""Degrees per unit of a site grid (a local CRS with no place on the Earth). Stages pass places to
each other as longitude and latitude, so a site grid's coordinates are scaled by this to pass for
them. It is small enough for any false origin, and is undone before anything is written."""
_WIDEST_LOCAL_M = 1_500_000  # from the middle place, beyond which no one UTM zone serves. A guess


def areas(boxes: Array) -> Array:
    """Areas of boxes given, as everywhere, as rows of x0, y0, x1, y1."""
    return (boxes[..., 2:] - boxes[..., :2]).clip(0).prod(-1)


def centres(boxes: Array) -> Array:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def longer_sides(boxes: Array) -> Array:
    return (boxes[..., 2:] - boxes[..., :2]).max(-1)


def centred_in(boxes: Array, region: Array) -> Array:
    return np.asarray(((centres(boxes) >= region[:2]) & (centres(boxes) < region[2:])).all(1))


def corners(boxes: Array) -> Array:
    """The four corners of each box, as (box, corner, xy)."""
    return boxes[:, [[0, 1], [0, 3], [2, 3], [2, 1]]]


def shared_areas(a: Array, b: Array) -> Array:
    """Areas of intersection, broadcast over the leading axes."""
    return (
        (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(-1)
    )


def iou(a: Array, b: Array) -> Array:
    """Intersection over union, broadcast over the leading axes."""
    shared = shared_areas(a, b)
    return shared / np.maximum(areas(a) + areas(b) - shared, 1e-9)


def travel(lon: ArrayLike, lat: ArrayLike, east_north_m: Array) -> Array:
    """The longitude and latitude reached by going so far east and north of a place."""
    lon, lat, east, north = np.broadcast_arrays(lon, lat, *np.moveaxis(east_north_m, -1, 0))
    reached = EARTH.fwd(lon, lat, np.degrees(np.arctan2(east, north)), np.hypot(east, north))
    return np.stack(reached[:2], -1)


def offsets_m(start: Array, end: Array) -> Array:
    """Metres east and north from `start` to `end`, both as longitude and latitude."""
    start, end = np.broadcast_arrays(start, end)
    bearing, _, metres = EARTH.inv(start[..., 0], start[..., 1], end[..., 0], end[..., 1])
    bearing = np.radians(bearing)
    return np.stack([metres * np.sin(bearing), metres * np.cos(bearing)], -1)


def middle(lonlat: Array) -> Array:
    """The place nearest the median of all. Outliers and the antimeridian do not affect it."""
    lon, lat = np.radians(lonlat).T
    sphere = np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], -1)
    return lonlat[np.linalg.norm(sphere - np.median(sphere, 0), axis=1).argmin()]


def flatten(lonlat: Array) -> Array:
    """Places as metres on a plane that touches the Earth in their middle."""
    return offsets_m(middle(lonlat), lonlat) if len(lonlat) else np.empty((0, 2))


def map_crs(lonlat: Array) -> CRS:
    """The UTM zone, or polar stereographic system, for a layer that holds these places."""
    lon, lat = centre = middle(lonlat)
    if np.abs(offsets_m(centre, lonlat)).max() > _WIDEST_LOCAL_M:
        return WGS84
    if not -80 <= lat <= 84:
        return CRS.from_epsg(5041 if lat > 0 else 5042)
    return CRS.from_epsg((32601 if lat >= 0 else 32701) + int((lon + 180) // 6) % 60)


def site_unit_m(crs: CRS | None) -> float | None:
    """The unit of a site grid: a CRS that has true lengths but no place on the Earth."""
    if crs and crs.is_engineering and crs.axis_info[0].unit_name != "unknown":
        return float(crs.axis_info[0].unit_conversion_factor)
    return None


@cache
def _from_lonlat(crs: str) -> Transformer:
    return Transformer.from_crs(WGS84, crs, always_xy=True)


def on_map(lonlat: Array, crs: CRS) -> Array:
    """Longitudes and latitudes as the coordinates of a layer."""
    if site_unit_m(crs):
        return lonlat / SITE_DEGREES
    x, y = _from_lonlat(crs.srs).transform(*lonlat.reshape(-1, 2).T)
    return np.stack([x, y], -1).reshape(lonlat.shape)


def centres_lonlat(shapes: GeoSeries) -> Array:
    """The centre of each shape. NaN for one that is missing, or has no place on the Earth."""
    if shapes.crs is None or not shapes.crs.geodetic_crs:
        return np.full((len(shapes), 2), np.nan)
    points = GeoSeries(shapely.centroid(shapes.to_numpy()), crs=shapes.crs).to_crs(WGS84)
    return shapely.bounds(points.to_numpy())[:, :2]


def true_areas_m2(shapes: GeoSeries) -> Array:
    """Areas on the Earth, whatever the CRS. NaN for a shape with no place on it."""
    if unit_m := site_unit_m(shapes.crs):
        return shapely.area(shapes.to_numpy()) * unit_m**2
    places = centres_lonlat(shapes)
    placed = np.isfinite(places).all(1)
    if not placed.any():
        return np.full(len(shapes), np.nan)
    lon, lat = middle(places[placed])
    equal_area = CRS(proj="laea", lon_0=lon, lat_0=lat, datum="WGS84")
    return shapely.area(shapes.to_crs(equal_area).to_numpy())


def chains(a: Array, b: Array, count: int) -> Array:
    """The connected component of each of `count` nodes, in a graph with edges from `a` to `b`."""
    graph = sparse.coo_array((np.ones(len(a)), (a, b)), shape=(count, count))
    return connected_components(graph, directed=False)[1]
