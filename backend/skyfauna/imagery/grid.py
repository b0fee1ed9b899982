"""The georeference of a raster: a geotransform or control points, in any CRS."""

import numpy as np
from pyproj import CRS, Transformer
from rasterio.io import DatasetReader
from rasterio.transform import GCPTransformer

from skyfauna.geometry import WGS84, Array
from skyfauna.imagery.pixels import Georeference


class Grid(Georeference):
    def __init__(self, dataset: DatasetReader, crs: CRS) -> None:
        self._matrix = np.reshape(dataset.transform[:6], (2, 3))
        self._control = dataset.gcps[0] if dataset.transform.is_identity else None
        self._to_lonlat = Transformer.from_crs(crs, WGS84, always_xy=True)
        self.corners = self.lonlat(np.array([[0, 0], [0, 1], [1, 1], [1, 0]]) * dataset.shape[::-1])
        # A box across the antimeridian would span the world in such a CRS.
        self.crs = None if np.ptp(self.corners[:, 0]) > 180 else crs

    @classmethod
    def of(cls, dataset: DatasetReader) -> "Grid | None":
        """None for a raster that is not tied to the Earth."""
        declared = dataset.gcps[1] if dataset.transform.is_identity else dataset.crs
        if not declared or not (crs := CRS(declared)).geodetic_crs:
            return None
        return cls(dataset, crs.to_2d())

    @property
    def on_earth(self) -> bool:
        return bool(np.isfinite(self.corners).all() and np.abs(self.corners[:, 1]).max() <= 90)

    def lonlat(self, pixels: Array) -> Array:
        flat = pixels.reshape(-1, 2)
        if self._control and len(flat):
            # Made for each call, since it cannot be sent to a cluster's worker.
            with GCPTransformer(self._control) as control:
                x, y = control.xy(flat[:, 1], flat[:, 0], offset="ul")
        else:
            x, y = (flat @ self._matrix[:, :2].T + self._matrix[:, 2]).T
        return np.stack(self._to_lonlat.transform(x, y), -1).reshape(pixels.shape)
