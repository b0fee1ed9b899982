"""The camera model: a lens and a pose, which turn a pixel into a ray.

Yaw is the compass direction of the picture's top, clockwise from true north. Roll turns about that
direction, right side down. Pitch is last, and is -90° straight down. In this order, unlike the
usual one, there is no gimbal lock when the camera looks down.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from skyfauna.geometry import Array

_UNDISTORT_STEPS = 20  # fixed-point iterations. A guess, with room to spare


@dataclass(frozen=True)
class Lens:
    """A pinhole with Brown-Conrady distortion as OpenCV defines it, in upright pixels."""

    width: int
    height: int
    focal_px: float
    cx: float
    cy: float
    k1: float = 0.0
    k2: float = 0.0
    k3: float = 0.0
    p1: float = 0.0
    p2: float = 0.0

    @property
    def distorts(self) -> bool:
        return any((self.k1, self.k2, self.k3, self.p1, self.p2))

    def tangents(self, pixels: Array) -> Array:
        """Tangents of each pixel's angle to the right of and below the optical axis."""
        seen = (pixels - (self.cx, self.cy)) / self.focal_px
        true = seen
        for _ in range(_UNDISTORT_STEPS if self.distorts else 0):
            x, y = np.moveaxis(true, -1, 0)
            r2 = x * x + y * y
            radial = np.maximum(1 + r2 * (self.k1 + r2 * (self.k2 + r2 * self.k3)), 0.3)
            across = 2 * self.p1 * x * y + self.p2 * (r2 + 2 * x * x)
            down = 2 * self.p2 * x * y + self.p1 * (r2 + 2 * y * y)
            true = (seen - np.stack([across, down], -1)) / radial[..., None]
        return true


@dataclass(frozen=True)
class Pose:
    lon: float
    lat: float
    height_m: float
    """Above the ground straight below."""
    yaw_deg: float
    pitch_deg: float
    roll_deg: float

    @property
    def angles_deg(self) -> tuple[float, float, float]:
        return self.yaw_deg, self.roll_deg, self.pitch_deg


def axes(angles_deg: Array) -> Array:
    """For (..., yaw roll pitch): matrices from (forward, right, down) to (east, north, down)."""
    matrices = Rotation.from_euler("ZXY", angles_deg, degrees=True).as_matrix()
    return matrices[..., [1, 0, 2], :]


def rays(camera_axes: Array, tangents: Array) -> Array:
    """Directions as (east, north, down)."""
    return camera_axes[..., 0] + (camera_axes[..., 1:] * tangents[..., None, :]).sum(-1)


def from_gimbal(yaw: float, pitch: float, roll: float) -> tuple[float, float, float]:
    """(yaw, pitch, roll) from a gimbal's aviation-order angles, with pitch -90° straight down."""
    if not roll:
        return yaw, pitch, 0.0
    return _own_angles(Rotation.from_euler("ZYX", [yaw, pitch, roll], degrees=True))


def from_airframe(
    heading: float, pitch: float, roll: float, turn: float, mount_pitch: float
) -> tuple[float, float, float]:
    """(yaw, pitch, roll) of a camera fixed to an aircraft, `turn` clockwise from the nose."""
    aircraft = Rotation.from_euler("ZYX", [heading, pitch, roll], degrees=True)
    return _own_angles(aircraft * Rotation.from_euler("ZY", [turn, mount_pitch], degrees=True))


def _own_angles(rotation: Rotation) -> tuple[float, float, float]:
    yaw, roll, pitch = rotation.as_euler("ZXY", degrees=True, suppress_warnings=True)
    return float(yaw), float(pitch), float(roll)
