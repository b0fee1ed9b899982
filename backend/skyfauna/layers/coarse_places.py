"""Coarsen locations to a grid, since exact ones can guide poachers."""

import numpy as np
from geopandas import GeoSeries

from skyfauna.geometry import Array, centres_lonlat

_METRES_PER_DEGREE = 111_195  # on a sphere of the Earth's mean radius


def cells_of(shapes: GeoSeries, side_m: float) -> Array:
    """The west, south, east and north edges of each shape's grid cell, in degrees.

    The grid is fixed to the Earth, so neither its origin nor several exports together reveal a
    location.
    """
    lon, lat = centres_lonlat(shapes).T
    height = side_m / _METRES_PER_DEGREE
    south = np.floor(lat / height) * height
    width = height / np.cos(np.radians(south + height / 2)).clip(height / 360)
    west = np.floor(lon / width) * width
    return np.column_stack([west, south, west + width, south + height])
