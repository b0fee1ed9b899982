"""The georeference of a photo: rays from its pose, down to flat ground or an elevation model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skyfauna.footprints.camera import Lens, Pose, axes, rays
from skyfauna.footprints.terrain import Terrain
from skyfauna.geometry import Array, travel
from skyfauna.imagery.pixels import Georeference

# These are guesses.
_BORDER_STEPS = 12  # points per side of a footprint whose sides are not straight
_DEEPEST_VALLEY_M = 3000  # how far below the ground under the camera a ray is followed
_RAYS_AT_ONCE = 2000  # keeps the samples along them to tens of MB


@dataclass(frozen=True)
class View(Georeference):
    lens: Lens
    pose: Pose
    range_m: float
    """Ground further than this from the point below the camera is not surveyed."""
    terrain: Terrain | None = None

    def lonlat(self, pixels: Array) -> Array:
        """A pixel that shows sky, or ground out of range, is put at the edge of the range."""
        return travel(self.pose.lon, self.pose.lat, self.landing(pixels)[0][..., :2])

    def in_range(self, pixels: Array) -> Array:
        return self.landing(pixels)[1]

    def landing(self, pixels: Array) -> tuple[Array, Array]:
        """Metres (east, north, down) from the camera to the ground, and which are in range."""
        directions = rays(self._axes, self.lens.tangents(pixels.reshape(-1, 2)))
        limit = self.range_m / np.maximum(np.hypot(directions[:, 0], directions[:, 1]), 1e-9)
        descent = np.maximum(directions[:, 2], 1e-9)
        pose = self.pose
        reach = pose.height_m / descent
        if self.terrain:
            deepest = np.minimum(limit, (pose.height_m + _DEEPEST_VALLEY_M) / descent)
            for start in range(0, len(reach), _RAYS_AT_ONCE):
                some = slice(start, start + _RAYS_AT_ONCE)
                reach[some] = self.terrain.reach(
                    pose.lon, pose.lat, pose.height_m, directions[some], deepest[some]
                )
        shape = pixels.shape[:-1]
        landed = directions * np.minimum(reach, limit)[:, None]
        return landed.reshape(*shape, 3), (reach <= limit).reshape(shape)

    def outline(self) -> Array:
        """The footprint's ring in longitude and latitude, from the top-left corner."""
        ring = np.array([[0, 0], [0, 1], [1, 1], [1, 0]]) * (self.lens.width, self.lens.height)
        if self.terrain or self.lens.distorts or not self.in_range(ring).all():
            sides = np.linspace(ring, np.roll(ring, -1, 0), _BORDER_STEPS, endpoint=False, axis=1)
            ring = sides.reshape(-1, 2)
        return self.lonlat(ring)

    @property
    def centre_px(self) -> Array:
        return np.array([self.lens.width, self.lens.height]) / 2

    @cached_property
    def _axes(self) -> Array:
        return axes(np.array(self.pose.angles_deg))
