"""Settings for placing photos on the ground."""

from dataclasses import dataclass
from pathlib import Path

from skyfauna.settings.base import Settings, option


@dataclass(frozen=True, kw_only=True)
class FootprintSettings(Settings):
    """How photos are placed on the ground."""

    log: Path | None = option(
        None,
        "Flight log",
        "CSV, GPX or geo.txt of camera positions, joined to the photos by name, or else by time. "
        "Its values replace the photos' tags, once they have been checked against them.",
    )
    trust: str = option(
        "auto",
        "Where log and tags disagree, trust",
        "auto takes what the images support, or else stops and names both. log lets the log "
        "replace the tags unchecked. tags uses the log only for what the tags lack.",
        choices=("auto", "log", "tags"),
    )
    time_offset: float = option(
        0.0,
        "Clock offset (s)",
        "Seconds to add to the camera's clock to get the log's time. For geotagged photos it is "
        "found from their positions.",
        low=-1e10,
        high=1e10,
    )
    dem: Path | None = option(
        None, "Elevation model", "Raster of ground elevations. Without one the ground is flat."
    )
    height: float | None = option(
        None,
        "Height above ground (m)",
        "The camera's height above the ground, for every photo, in place of tags and log.",
        low=1,
        high=10_000,
    )
    ground_elevation: float | None = option(
        None,
        "Elevation of flat ground (m)",
        "Elevation of the ground (0 for the sea), which turns an altitude into a height.",
        low=-500,
        high=9000,
    )
    takeoff_elevation: float | None = option(
        None,
        "Take-off elevation (m)",
        "Elevation of the take-off point, which relates a drone's heights to the elevation model "
        "or to the elevation of flat ground.",
        low=-500,
        high=9000,
    )
    altitude_datum: str = option(
        "auto",
        "Altitudes are above",
        "What the altitudes in tags or log are measured from. auto follows the tags and the "
        "log's column names, and otherwise takes sea level.",
        choices=("auto", "sea-level", "ellipsoid"),
    )
    ground_datum: str = option(
        "sea-level",
        "Elevations are above",
        "What the elevation model and the two elevation settings are measured from.",
        choices=("sea-level", "ellipsoid"),
    )
    geoid_height: float | None = option(
        None,
        "Geoid height (m)",
        "Height of sea level above the WGS 84 ellipsoid at the site. Needed when altitudes and "
        "elevations use different datums.",
        low=-120,
        high=120,
    )
    focal_mm: float | None = option(
        None, "Focal length (mm)", "True focal length, in place of the tags.", low=0.5, high=2000
    )
    sensor_width_mm: float | None = option(
        None,
        "Sensor width (mm)",
        "The sensor's longer side, in place of the tags.",
        low=1,
        high=300,
    )
    photo_size: str | None = option(
        None, "Photo size (pixels)", "Such as 6000x4000. Only for a flight log without its photos."
    )
    pitch: float = option(
        -90.0,
        "Camera pitch (°)",
        "For photos whose pitch is not recorded: -90 looks straight down.",
        low=-90,
        high=-10,
    )
    mount_yaw: float = option(
        0.0,
        "Camera rotation (°)",
        "For photos with no gimbal yaw: the angle from the aircraft's nose, clockwise, to the top "
        "of the sensor.",
        low=-360,
        high=360,
    )
    max_range: float | None = option(
        None,
        "Greatest range (m)",
        "Oblique views end this far from the point below the camera. Default: four times the "
        "height.",
        low=1,
    )
    occasion_gap: float = option(
        120.0,
        "Gap between occasions (min)",
        "A longer pause between photos starts a new occasion. Animals are never linked across "
        "occasions.",
        low=1,
    )
    pair: str = option(
        "auto",
        "Of paired photos, use",
        "Which of a thermal and a colour photo taken together is used. auto takes the colour one "
        "unless it is dark.",
        choices=("auto", "colour", "thermal"),
    )
    align: bool = option(
        True, "Align overlapping photos", "Correct each photo's pose by matching its neighbours."
    )
