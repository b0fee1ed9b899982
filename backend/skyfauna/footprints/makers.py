"""What each maker's tags mean, and the sensors of cameras whose tags do not give their size."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Maker:
    """Which XMP property, in lower case and without its prefix, fills each field of a Shot."""

    marks: tuple[str, ...]
    """Any of these properties identifies the row. The Make tag does not: DJI writes Hasselblad."""
    fields: dict[str, str]
    altitude_datum: str = "sea-level"
    negated: tuple[str, ...] = ()
    """Fields that the maker measures the other way round."""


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
    # senseFly: Pix4D's properties, with altitudes above the ellipsoid. OpenDroneMap turns its
    # roll round too.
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

# DJI's Mavic Mini, Mini 2, Mini 2 SE, Mini 3 Pro and Mini 3, whose cameras face the way they do.
FIXED_YAW = re.compile(r"\bFC(7203|7303|7503|3582|3682)\b")
ON_THE_ELLIPSOID = re.compile(r"Skydio (VT300|V100)")  # the X10's cameras
# By the Make tag: their 35 mm equivalent is that of the picture after digital zoom.
ZOOM_IN_EQUIVALENT = ("Apple",)

LATITUDES = ("gpslatitude", "latitude")
LONGITUDES = ("gpslongitude", "gpslongtitude", "longitude")  # DJI misspells it

# A 35 mm equivalent is rounded, and does not say how a photo was cropped from the sensor.
_SENSORS_MM = {
    (6.17, 4.63): ("FC220", "FC300C", "FC300S", "FC300X", "FC330", "FC350"),
    (6.2, 4.65): ("Canon PowerShot SX260 HS",),
    (7.4, 5.55): ("XT2",),
    (13.2, 8.8): ("FC6310", "FC6310R", "FC6310S", "L1D-20c", "S.O.D.A."),
    (17.3, 13.0): ("FC6520", "M3E"),
    (23.5, 15.6): ("ILCE-5100", "ILCE-6000", "ILCE-QX1", "UMC-R10C"),
    (35.9, 24.0): ("DSC-RX1RM2", "ZenmuseP1"),
}
SENSOR_MM = {model: size for size, models in _SENSORS_MM.items() for model in models}
THERMAL_SENSOR_MM = {"XT2": (10.88, 8.704)}
