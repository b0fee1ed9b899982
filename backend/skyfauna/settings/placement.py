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
        "A CSV, GPX or geo.txt file of camera positions. Rows are matched to photos by file name, "
        "or else by time. The log is checked against the photos' tags, and then used in their "
        "place.",
    )
    trust: str = option(
        "auto",
        "Where log and tags disagree, trust",
        "auto uses whichever agrees with the images, and stops with both values if it cannot "
        "tell. log always uses the log. tags uses the log only for values that the photos' tags "
        "lack.",
        choices=("auto", "log", "tags"),
    )
    time_offset: float = option(
        0.0,
        "Clock offset (s)",
        "Seconds to add to the camera's clock to get the flight log's time. For geotagged photos "
        "it is found automatically.",
        low=-1e10,
        high=1e10,
    )
    dem: Path | None = option(
        None, "Elevation model", "A raster of ground elevations (DEM). Default: flat ground."
    )
    height: float | None = option(
        None,
        "Height above ground (m)",
        "The camera's height above the ground, the same for every photo. Default: from the "
        "photos' tags or the flight log.",
        low=1,
        high=10_000,
    )
    ground_elevation: float | None = option(
        None,
        "Elevation of flat ground (m)",
        "The elevation of the surveyed ground, or 0 for the sea. It is subtracted from the "
        "aircraft's altitude to get the height above ground.",
        low=-500,
        high=9000,
    )
    takeoff_elevation: float | None = option(
        None,
        "Take-off elevation (m)",
        "Drones record their height above the take-off point. Give its elevation to use those "
        "heights with an elevation model, or with the elevation of flat ground.",
        low=-500,
        high=9000,
    )
    altitude_datum: str = option(
        "auto",
        "Altitudes are above",
        "The vertical datum of the altitudes in the photos' tags or the flight log. auto reads it "
        "from the tags or the log's column names, and otherwise assumes sea level.",
        choices=("auto", "sea-level", "ellipsoid"),
    )
    ground_datum: str = option(
        "sea-level",
        "Elevations are above",
        "The vertical datum of the elevation model, the elevation of flat ground and the take-off "
        "elevation.",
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
        None,
        "Focal length (mm)",
        "The true focal length, not the 35 mm equivalent. Default: from the photos' tags.",
        low=0.5,
        high=2000,
    )
    sensor_width_mm: float | None = option(
        None,
        "Sensor width (mm)",
        "The longer side of the camera's sensor. Default: from the photos' tags.",
        low=1,
        high=300,
    )
    photo_size: str | None = option(
        None,
        "Photo size (pixels)",
        "Width and height, such as 6000x4000. Needed only to map a flight log without its photos.",
    )
    pitch: float = option(
        -90.0,
        "Camera pitch (°)",
        "For photos that do not record their pitch. -90 is straight down, and 0 would be the "
        "horizon.",
        low=-90,
        high=-10,
    )
    mount_yaw: float = option(
        0.0,
        "Camera rotation (°)",
        "For photos that do not record the gimbal's yaw: the angle clockwise from the aircraft's "
        "nose to the top of the photo.",
        low=-360,
        high=360,
    )
    max_range: float | None = option(
        None,
        "Greatest range (m)",
        "The footprint of an oblique photo is cut off at this distance from the point below the "
        "camera. Default: four times the height above ground.",
        low=1,
    )
    # The default is a guess: longer than a change of batteries.
    occasion_gap: float = option(
        120.0,
        "Gap between occasions (min)",
        "A longer pause between photos starts a new survey occasion. Each occasion is counted "
        "separately.",
        low=1,
    )
    pair: str = option(
        "auto",
        "Of paired photos, use",
        "For cameras that take a thermal and a colour photo together: which to use. auto uses the "
        "colour photo unless it is dark.",
        choices=("auto", "colour", "thermal"),
    )
    align: bool = option(
        True,
        "Align overlapping photos",
        "Correct each photo's position, height and angles by matching it to the photos that it "
        "overlaps.",
    )
