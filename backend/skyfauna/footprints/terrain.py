"""A digital elevation model (DEM), and where rays meet it."""

from functools import lru_cache
from pathlib import Path

import numpy as np
from pyproj import CRS, Transformer
from rasterio.errors import RasterioError
from rasterio.windows import Window
from scipy.ndimage import map_coordinates

from skyfauna.errors import UserError
from skyfauna.files import absolute, existing
from skyfauna.geometry import WGS84, Array, travel
from skyfauna.imagery.datasets import open_dataset
from skyfauna.imagery.grid import Grid, crs_of
from skyfauna.tables import FOOT_M

# These are guesses.
_BLOCK_PX = 256  # the side of a block of cells that is read at once
_BLOCKS_KEPT = 256  # in memory, at 0.5 MB each
_MARCH_STEPS = 16, 256  # the fewest and most samples along a ray, which aim at one per cell
_REFINEMENTS = 3  # passes, each within the step in which the ray last met the ground
_ELEVATIONS_M = -500, 9000  # anything lower or higher is undeclared nodata


class Terrain:
    """Read in blocks as they are needed, so a model of a whole country costs no more."""

    def __init__(self, path: Path) -> None:
        self.location = absolute(existing(path))
        with open_dataset(self.location) as dataset:
            grid, crs = Grid.of(dataset), crs_of(dataset)
            if not (grid and crs and crs.geodetic_crs) or dataset.transform.is_identity:
                raise UserError(
                    f"{path} has no map grid, so it cannot serve as an elevation model."
                )
            if dataset.count > 2:
                raise UserError(f"{path} has {dataset.count} bands. An elevation model has one.")
            self._to_map = Transformer.from_crs(WGS84, crs.to_2d(), always_xy=True)
            self._to_pixel = np.reshape((~dataset.transform)[:6], (2, 3))
            self._size = np.array(dataset.shape[::-1])
            self._cell_m = float(grid.pixel_size_m(self._size / 2).min())
            unit_m = _vertical_unit_m(path, crs, dataset.units[0])
            self._scale, self._offset = dataset.scales[0] * unit_m, dataset.offsets[0] * unit_m
        self._block = lru_cache(_BLOCKS_KEPT)(self._read_block)

    def __reduce__(self) -> tuple[object, ...]:
        """A cluster's worker opens the file itself, once."""
        return _opened, (self.location, Path(self.location).stat().st_mtime_ns)

    def elevation_m(self, lonlat: Array) -> Array:
        """Bilinear. NaN outside the model and in its holes."""
        on_map = np.stack(self._to_map.transform(*lonlat.reshape(-1, 2).T), -1).reshape(-1, 2)
        pixels = np.nan_to_num(on_map, posinf=0) @ self._to_pixel[:, :2].T + self._to_pixel[:, 2]
        inside = np.flatnonzero(((pixels >= 0) & (pixels <= self._size)).all(1))
        cells = (pixels[inside] - 0.5).clip(0, self._size - 1)
        blocks = (cells // _BLOCK_PX).astype(int)
        numbers = blocks[:, 0] + blocks[:, 1] * self._size[0]
        found = np.full(len(pixels), np.nan)
        for number, first in zip(*np.unique(numbers, return_index=True), strict=True):
            here, block = numbers == number, blocks[first]
            within = (cells[here] - block * _BLOCK_PX).T[::-1]
            found[inside[here]] = map_coordinates(
                self._block(*block), within, order=1, mode="nearest"
            )
        return found.reshape(lonlat.shape[:-1])

    def reach(self, lon: float, lat: float, height_m: float, rays: Array, limit: Array) -> Array:
        """How many times its own length each (east, north, down) ray goes before it first lands.

        Infinite past `limit`. Where the model has no data, the last known elevation continues.
        """
        below = self.elevation_m(np.array([lon, lat]))
        span_m = (np.hypot(rays[:, 0], rays[:, 1]) * limit).max(initial=0)
        steps = int(np.clip(span_m / self._cell_m, *_MARCH_STEPS))
        near, far, ground = np.zeros(len(rays)), limit, np.full(len(rays), below)
        lands, each = np.ones(len(rays), bool), np.arange(len(rays))
        for _ in range(_REFINEMENTS):
            along = np.linspace(near, far, steps + 1, axis=1)
            profile = self.elevation_m(travel(lon, lat, rays[:, None, :2] * along[..., None]))
            profile[:, 0] = ground
            known = np.where(np.isfinite(profile), np.arange(steps + 1), 0)
            profile = np.take_along_axis(profile, np.maximum.accumulate(known, 1), 1)
            clearance = below + height_m - rays[:, 2:] * along - profile
            lands &= (clearance <= 0).any(1)
            after = np.maximum((clearance <= 0).argmax(1), 1)
            near, far, ground = along[each, after - 1], along[each, after], profile[each, after - 1]
            steps = _MARCH_STEPS[0]
        above, under = clearance[each, after - 1], clearance[each, after]
        share = above / np.maximum(above - under, 1e-9)
        return np.where(lands, near + (far - near) * share, np.inf)

    def _read_block(self, column: int, row: int) -> Array:
        window = Window(column * _BLOCK_PX, row * _BLOCK_PX, _BLOCK_PX + 1, _BLOCK_PX + 1)
        with open_dataset(self.location) as dataset:
            try:
                values = dataset.read(1, window=window, masked=True).astype(float).filled(np.nan)
            except RasterioError as error:
                raise UserError(f"{self.location} is damaged: {error.__cause__}") from error
        metres = values * self._scale + self._offset
        lowest, highest = _ELEVATIONS_M
        return np.where((metres > lowest) & (metres < highest), metres, np.nan)


@lru_cache(2)
def _opened(location: str, _changed_ns: int) -> Terrain:
    return Terrain(Path(location))


def _vertical_unit_m(path: Path, crs: CRS, band_unit: str | None) -> float:
    if len(crs.axis_info) == 3:
        return float(crs.axis_info[2].unit_conversion_factor)
    if band_unit:
        return FOOT_M if any(word in band_unit.lower() for word in ("ft", "foot", "feet")) else 1.0
    if "foot" in crs.axis_info[0].unit_name.lower():
        raise UserError(
            f"{path} has a CRS in feet and does not say whether its elevations are in feet or "
            "metres. Set the band's unit, as in: gdal_edit -units ft FILE"
        )
    return 1.0
