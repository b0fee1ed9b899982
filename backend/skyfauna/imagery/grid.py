"""The georeference of a raster: a geotransform or control points, in any CRS."""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np
from pyproj import CRS, Transformer
from pyproj.exceptions import CRSError
from rasterio.io import DatasetReader
from rasterio.transform import GCPTransformer

from skyfauna.errors import ImageError, UserError
from skyfauna.geometry import SITE_DEGREES, WGS84, Array, site_unit_m
from skyfauna.imagery.pixels import Georeference
from skyfauna.text import read_text


def crs_of(dataset: DatasetReader) -> CRS | None:
    """The raster's CRS, or that of the .prj beside it, which GDAL ignores for a world file."""
    if dataset.transform.is_identity:
        return CRS(dataset.gcps[1]) if dataset.gcps[1] else None
    crs = CRS(dataset.crs) if dataset.crs else _from_prj(Path(dataset.name))
    if crs and crs.is_engineering:
        # Software that cannot find its CRS database writes a local CRS with only the name.
        with suppress(CRSError):
            if (named := CRS(crs.name)).name == crs.name and named.is_projected:
                return named
    return crs


def _from_prj(raster: Path) -> CRS | None:
    for stem in (raster.with_suffix(""), raster):
        for file in filter(os.path.isfile, (f"{stem}.prj", f"{stem}.PRJ")):
            try:
                return CRS(read_text(file, 1).strip())
            except (CRSError, UserError) as error:
                raise ImageError(raster, "the .prj beside it names no CRS") from error
    return None


class Grid(Georeference):
    def __init__(self, dataset: DatasetReader, crs: CRS) -> None:
        self._matrix = np.reshape(dataset.transform[:6], (2, 3))
        self._control = dataset.gcps[0] if dataset.transform.is_identity else None
        self._site_unit_m = site_unit_m(crs)
        self._to_lonlat = (
            None if self._site_unit_m else Transformer.from_crs(crs, WGS84, always_xy=True)
        )
        self.corners = self.lonlat(np.array([[0, 0], [0, 1], [1, 1], [1, 0]]) * dataset.shape[::-1])
        # A layer in this CRS could not hold a raster that crosses the antimeridian.
        self.crs = None if np.ptp(self.corners[:, 0]) > 180 else crs

    @classmethod
    def of(cls, dataset: DatasetReader) -> "Grid | None":
        """None for a raster with no CRS, or with a local CRS that has no unit of length."""
        if (crs := crs_of(dataset)) and crs.geodetic_crs:
            return cls(dataset, crs.to_2d())
        return cls(dataset, crs) if crs and site_unit_m(crs) else None

    @property
    def on_earth(self) -> bool:
        return bool(np.isfinite(self.corners).all() and np.abs(self.corners[:, 1]).max() <= 90)

    def lonlat(self, pixels: Array) -> Array:
        flat = pixels.reshape(-1, 2)
        if self._control and len(flat):
            # Created per call, because it cannot be pickled for a cluster's workers.
            with GCPTransformer(self._control) as control:
                x, y = control.xy(flat[:, 1], flat[:, 0], offset="ul")
        else:
            x, y = (flat @ self._matrix[:, :2].T + self._matrix[:, 2]).T
        x, y = self._to_lonlat.transform(x, y) if self._to_lonlat else (x, y)
        return np.stack([x, y], -1).reshape(pixels.shape) * (1 if self._to_lonlat else SITE_DEGREES)

    def pixel_size_m(self, pixels: Array) -> Array:
        if not self._site_unit_m:
            return super().pixel_size_m(pixels)
        steps = self.lonlat(pixels[..., None, :] + np.eye(2)) - self.lonlat(pixels)[..., None, :]
        return np.linalg.norm(steps, axis=-1) / SITE_DEGREES * self._site_unit_m
