"""Places made vague, since they can guide poachers."""

import numpy as np
from geopandas import GeoSeries

from skyfauna.geometry import Array, centres_lonlat

_METRES_A_DEGREE = 111_195


def cells_of(shapes: GeoSeries, side_m: float) -> Array:
    """The west, south, east and north of each one's cell. The grid is fixed to the Earth, so that
    neither its origin nor several exports together give a place away."""
    lon, lat = centres_lonlat(shapes).T
    height = side_m / _METRES_A_DEGREE
    south = np.floor(lat / height) * height
    width = height / np.cos(np.radians(south + height / 2)).clip(height / 360)
    west = np.floor(lon / width) * width
    return np.column_stack([west, south, west + width, south + height])
