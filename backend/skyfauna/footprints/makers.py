"""What is known of each camera, in two tables.

CAMERAS has a row per camera: its sensor's size, and faults in its tags. MAKERS has a row per way of
writing heights and angles in XMP. A new camera from a known maker needs only a row in CAMERAS.
"""

from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cache


@dataclass(frozen=True)
class Camera:
    models: tuple[str, ...]
    """EXIF Model tags, in any letter case. One may start with the Make, and * is a wildcard."""
    sensor_mm: tuple[float, float] | None = None
    """The longer and the shorter side. Without it the 35 mm equivalent focal length is used,
    which is rounded, and does not say how a photo was cropped from the sensor."""
    thermal_sensor_mm: tuple[float, float] | None = None
    blank_gimbal_angles: bool = False
    """It faces the way that the aircraft does, and writes 0 for angles that it does not record."""
    ellipsoid_altitude: bool = False
    """Its altitude is above the ellipsoid, not sea level, even without RTK."""
    zoom_in_equivalent: bool = False
    """Its 35 mm equivalent focal length already includes digital zoom."""


# Sizes are those of each camera's nominal sensor format.
CAMERAS = (
    # DJI Mavic Pro, Phantom 3, Phantom 4 and Zenmuse X3.
    Camera(("FC220", "FC300C", "FC300S", "FC300X", "FC330", "FC350"), sensor_mm=(6.17, 4.63)),
    # DJI Phantom 4 Pro and RTK, and Mavic 2 Pro.
    Camera(("FC6310", "FC6310R", "FC6310S", "L1D-20c"), sensor_mm=(13.2, 8.8)),
    # DJI Zenmuse X5S and Mavic 3E.
    Camera(("FC6520", "M3E"), sensor_mm=(17.3, 13.0)),
    # DJI Mavic Mini, Mini 2, Mini 2 SE, Mini 3 Pro and Mini 3.
    Camera(("FC7203", "FC7303", "FC7503", "FC3582", "FC3682"), blank_gimbal_angles=True),
    # DJI Zenmuse P1 and XT2.
    Camera(("ZenmuseP1",), sensor_mm=(35.9, 24.0)),
    Camera(("XT2",), sensor_mm=(7.4, 5.55), thermal_sensor_mm=(10.88, 8.704)),
    # Skydio X10.
    Camera(("Skydio VT300*", "Skydio V100*"), ellipsoid_altitude=True),
    # senseFly.
    Camera(("S.O.D.A.",), sensor_mm=(13.2, 8.8)),
    # Sony.
    Camera(("ILCE-5100", "ILCE-6000", "ILCE-QX1", "UMC-R10C"), sensor_mm=(23.5, 15.6)),
    Camera(("DSC-RX1RM2",), sensor_mm=(35.9, 24.0)),
    # Others.
    Camera(("Canon PowerShot SX260 HS",), sensor_mm=(6.2, 4.65)),
    Camera(("Apple*",), zoom_in_equivalent=True),
)


@cache
def camera_of(make_and_model: str) -> Camera:
    """The first row of CAMERAS that matches, or else a row that says nothing."""
    name = f" {make_and_model}".lower()
    for camera in CAMERAS:
        if any(fnmatch(name, f"* {model}".lower()) for model in camera.models):
            return camera
    return Camera(())


# The fields of a Shot that XMP may fill. Makers' "above ground" is above take-off.
MAKER_FIELDS = (
    *("above_takeoff_m", "altitude_m", "laser_range_m", "gps_error_m"),
    *("gimbal_yaw", "gimbal_pitch", "gimbal_roll", "heading", "aircraft_pitch", "aircraft_roll"),
)


@dataclass(frozen=True)
class Maker:
    """Which XMP property, in lower case and without its prefix, fills each field of a Shot."""

    marks: tuple[str, ...]
    """Any of these properties identifies the row. The Make tag does not: DJI writes Hasselblad."""
    fields: dict[str, str]
    """From the name of a field of Shot to the property that fills it."""
    altitude_datum: str = "sea-level"
    negated: tuple[str, ...] = ()
    """Fields that the maker measures the other way round."""

    def __post_init__(self) -> None:
        if unknown := {*self.fields, *self.negated} - set(MAKER_FIELDS):
            raise ValueError(f"{sorted(unknown)} are not among {MAKER_FIELDS}.")
        if capitals := [
            name for name in (*self.marks, *self.fields.values()) if not name.islower()
        ]:
            raise ValueError(f"Write the properties {capitals} in lower case.")


# The first row that has one of its marks in the photo is used.
MAKERS = (
    # Skydio gives the aircraft's and the camera's angles the same names, in several frames.
    Maker(
        ("cameraorientationnedpitch",),
        {
            "above_takeoff_m": "relativealtitude",
            "altitude_m": "absolutealtitude",
            "gimbal_yaw": "cameraorientationnedyaw",
            "gimbal_pitch": "cameraorientationnedpitch",
            "gimbal_roll": "cameraorientationnedroll",
            "heading": "vehicleorientationnedyaw",
            "gps_error_m": "gpsxyaccuracy",
        },
    ),
    # DJI, and Autel, which copies its properties. GPSAltitude may hold the relative height.
    Maker(
        ("gimbalyawdegree", "relativealtitude"),
        {
            "above_takeoff_m": "relativealtitude",
            "altitude_m": "absolutealtitude",
            "gimbal_yaw": "gimbalyawdegree",
            "gimbal_pitch": "gimbalpitchdegree",
            "gimbal_roll": "gimbalrolldegree",
            "heading": "flightyawdegree",
            "gps_error_m": "rtkstdlat",
            "laser_range_m": "lrftargetdistance",
        },
    ),
    # Parrot Anafi.
    Maker(
        ("camerayawdegree",),
        {
            "above_takeoff_m": "abovegroundaltitude",
            "gimbal_yaw": "camerayawdegree",
            "gimbal_pitch": "camerapitchdegree",
            "gimbal_roll": "camerarolldegree",
            "heading": "droneyawdegree",
        },
    ),
    # senseFly: Pix4D's properties, with altitudes above the ellipsoid. Its roll has the opposite
    # sign, as OpenDroneMap also takes it to have.
    Maker(
        ("camid",),
        {
            "heading": "yaw",
            "aircraft_pitch": "pitch",
            "aircraft_roll": "roll",
            "gps_error_m": "gpsxyaccuracy",
        },
        altitude_datum="ellipsoid",
        negated=("aircraft_roll",),
    ),
    # Pix4D's properties, in which pitch 0 looks down: Parrot Bebop, MicaSense, Sony geotaggers.
    Maker(
        ("yaw", "abovegroundaltitude"),
        {
            "above_takeoff_m": "abovegroundaltitude",
            "heading": "yaw",
            "aircraft_pitch": "pitch",
            "aircraft_roll": "roll",
            "gps_error_m": "gpsxyaccuracy",
        },
    ),
)

# XMP properties that hold the position, where the EXIF has none.
LATITUDES = ("gpslatitude", "latitude")
LONGITUDES = ("gpslongitude", "gpslongtitude", "longitude")  # DJI misspells it
