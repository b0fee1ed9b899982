"""What is known of one photo, which each step of the footprints stage adds to."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from skyfauna.footprints.camera import Lens
from skyfauna.footprints.view import View

PLAIN_GPS_ERROR_M = 2.0  # the standard deviation along each axis, without RTK. A guess


@dataclass
class Shot:
    image: str
    problem: str | None = None
    """Why the photo has no footprint."""
    same_as: str | None = None
    """The photo that is used in its place: one from another lens, or the original of a copy."""

    # From the tags or the log.
    time: datetime | None = None
    """By the camera's clock, with no time zone."""
    utc_offset: timedelta | None = None
    camera: str = ""
    thermal: bool = False
    band: str = ""
    """The band's name, if it is one band of a multispectral camera."""
    lens: Lens | None = None
    no_lens: str = "its focal length is not recorded. Give --focal-mm and --sensor-width-mm"
    lon: float | None = None
    lat: float | None = None
    no_position: str = "it has no GPS position. Give a flight log"
    gps_error_m: float = PLAIN_GPS_ERROR_M
    above_ground_m: float | None = None
    """From a log only."""
    above_takeoff_m: float | None = None
    laser_range_m: float | None = None
    """To the ground in the middle of the picture."""
    altitude_m: float | None = None
    altitude_datum: str = "sea-level"
    gimbal_yaw: float | None = None
    gimbal_pitch: float | None = None
    gimbal_roll: float | None = None
    heading: float | None = None
    """Of the aircraft, as are the two angles below."""
    aircraft_pitch: float | None = None
    aircraft_roll: float | None = None
    turn_deg: float = 0.0
    """From the sensor's top, clockwise, to the top of the upright picture."""

    # Worked out.
    as_tagged: "Shot | None" = None
    """What its tags said, if a log has changed that."""
    laser_height_m: float | None = None
    occasion: int = 1
    line: int | None = None
    course: float | None = None
    """The direction of travel."""
    view: View | None = None
    height_from: str | None = None
    height_error_m: float = 0.0
    yaw_error_deg: float = 0.0
    tilt_error_deg: float = 0.0
    error_m: float | None = None
    block: int | None = None
    """Photos of one block were aligned with each other."""
    block_error_m: float | None = None
    """The part of `error_m` that is not shared with the neighbours in its block."""

    @property
    def usable(self) -> bool:
        return self.problem is None
