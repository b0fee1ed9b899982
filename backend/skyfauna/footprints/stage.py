"""The footprints stage: from photos, and perhaps a log, to placed Shots."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np

from skyfauna.errors import ImageError
from skyfauna.events import Reporter, some, track
from skyfauna.footprints.alignment import align
from skyfauna.footprints.camera import Pose, from_airframe, from_gimbal
from skyfauna.footprints.flightlog import read_log
from skyfauna.footprints.heights import Height, height_of, measure_by_laser
from skyfauna.footprints.log_checks import check_yaws, oriented
from skyfauna.footprints.log_rows import join, shots_of
from skyfauna.footprints.matcher import Matcher
from skyfauna.footprints.pairs import set_aside_repeats
from skyfauna.footprints.scale import corrected_heights
from skyfauna.footprints.shot import Shot
from skyfauna.footprints.tags import forget_blank_angles, read_shot
from skyfauna.footprints.terrain import Terrain
from skyfauna.footprints.track import follow_tracks, number_occasions
from skyfauna.footprints.view import View
from skyfauna.settings import FootprintSettings

# These are guesses.
RANGE_IN_HEIGHTS = 4  # the default --max-range, as a multiple of the height
_FLATTEST_PITCH_DEG = -10  # a photo that looks nearer to the horizon is not used
_FISHEYE_FOCAL = 0.3  # focal length in picture widths: about 11 mm on full frame
# Standard deviations of (yaw, tilt), by where the angles came from.
_GIMBAL_ERROR_DEG = 4.0, 1.5
_AIRFRAME_ERROR_DEG = 5.0, 4.0
_COURSE_ERROR_DEG = 12.0, 5.0


def place_photos(
    photos: Sequence[str], settings: FootprintSettings, reporter: Reporter
) -> list[Shot]:
    """One Shot per photo, in order of time. Each has either a `view` or a `problem`."""
    log = read_log(settings.log) if settings.log else None
    terrain = Terrain(settings.dem) if settings.dem else None
    shots = [
        read_shot(photo, settings) for photo in track(photos, len(photos), "Reading tags", reporter)
    ]
    shots.sort(key=_in_order)
    forget_blank_angles(shots)
    if log and shots:
        join(shots, log, settings, reporter)
    elif log:
        shots = shots_of(oriented(log, [], reporter), settings)
    shots.sort(key=_in_order)  # the log may have given them times
    number_occasions(shots, settings.occasion_gap)
    set_aside_repeats(shots, settings.pair)
    for shot in shots:
        shot.problem = shot.problem or _position_problem(shot)
    follow_tracks(shots)
    measure_by_laser([shot for shot in shots if shot.usable], bool(terrain))

    def place(shot: Shot, height: Height | None = None) -> None:
        try:
            if shot.usable:
                _place(shot, settings, terrain, height)
        except ImageError as error:
            shot.problem, shot.line, shot.view, shot.error_m = error.cause, None, None, None

    for shot in track(shots, len(shots), "Placing photos", reporter):
        place(shot)
    matcher = Matcher() if settings.align else None
    for shot, height in corrected_heights(shots, matcher, log, settings, terrain, reporter):
        place(shot, height)
    _say_what_was_assumed([shot for shot in shots if shot.usable], settings, reporter)
    if matcher:
        align(shots, matcher, reporter)
    if log:
        check_yaws(shots, log)
    return shots


def _in_order(shot: Shot) -> tuple[datetime, str]:
    return shot.time or datetime.max, shot.image


def _position_problem(shot: Shot) -> str | None:
    if shot.lat is None or shot.lon is None:
        return shot.no_position
    if shot.lat == shot.lon == 0:
        return "its GPS position is 0°, 0°, so the receiver had no fix. Give a flight log"
    if abs(shot.lat) > 90 or not -180 <= shot.lon <= 360:
        return f"its GPS position (latitude {shot.lat:g}°, longitude {shot.lon:g}°) is impossible"
    return None


def _place(
    shot: Shot, settings: FootprintSettings, terrain: Terrain | None, height: Height | None
) -> None:
    if shot.lens is None or shot.lon is None or shot.lat is None:
        raise ImageError(shot.image, shot.no_lens)
    if shot.lens.focal_px < _FISHEYE_FOCAL * max(shot.lens.width, shot.lens.height):
        raise ImageError(shot.image, "it was taken through a fisheye lens, which is not supported")
    if shot.gimbal_pitch is not None:
        _check_pitch(shot, from_gimbal(0, shot.gimbal_pitch, shot.gimbal_roll or 0)[1])
    height = height or height_of(shot, settings, terrain)
    (yaw, pitch, roll), (shot.yaw_error_deg, shot.tilt_error_deg) = _attitude(shot, settings)
    pose = Pose(shot.lon, shot.lat, height.metres, yaw, pitch, roll)
    view = View(shot.lens, pose, settings.max_range or RANGE_IN_HEIGHTS * height.metres, terrain)
    landed, in_range = view.landing(view.centre_px * np.array([[1, 1], [0.4, 0.4], [1.6, 1.6]]))
    if not in_range[0]:
        raise ImageError(
            shot.image,
            f"it looks at ground more than {view.range_m:.0f} m away (pitch {pitch:.0f}°). "
            "Give --max-range to use it",
        )
    shot.view, shot.height_from, shot.height_error_m = view, height.source, height.error_m
    # How far each error of the pose moves a typical point of the picture, along one axis.
    reach_m = np.sqrt(np.mean(np.sum(landed[1:, :2] ** 2, 1)))
    shot.error_m = float(
        np.linalg.norm([
            shot.gps_error_m,
            np.radians(shot.tilt_error_deg) * (height.metres + reach_m**2 / height.metres / 2),
            np.radians(shot.yaw_error_deg) * reach_m / np.sqrt(2),
            height.error_m / height.metres * reach_m / np.sqrt(2),
        ])
    )  # fmt: skip


def _check_pitch(shot: Shot, pitch: float) -> None:
    if not -180 - _FLATTEST_PITCH_DEG <= pitch <= _FLATTEST_PITCH_DEG:
        raise ImageError(
            shot.image, f"the camera points at the horizon or sky (pitch {pitch:.0f}°)"
        )


def _attitude(
    shot: Shot, settings: FootprintSettings
) -> tuple[tuple[float, float, float], tuple[float, float]]:
    """(yaw, pitch, roll), and the errors of yaw and of tilt."""
    pitch = settings.pitch if shot.gimbal_pitch is None else shot.gimbal_pitch
    if shot.gimbal_yaw is not None:
        return from_gimbal(shot.gimbal_yaw, pitch, shot.gimbal_roll or 0), _GIMBAL_ERROR_DEG
    heading = shot.course if shot.heading is None else shot.heading
    if heading is None:
        cause = "its heading is not recorded, and no neighbouring photo shows it. Give a flight log"
        raise ImageError(shot.image, cause)
    errors = _COURSE_ERROR_DEG if shot.heading is None else _AIRFRAME_ERROR_DEG
    if shot.gimbal_pitch is not None:
        angles = from_gimbal(heading + settings.mount_yaw, pitch, shot.gimbal_roll or 0)
        return angles, (errors[0], _GIMBAL_ERROR_DEG[1])
    # The orientation tag of a camera that faces down is arbitrary, so --mount-yaw refers to the
    # sensor, not to the upright picture. A tilted camera's upright picture has the sky on top.
    turn = settings.mount_yaw + (shot.turn_deg if pitch == -90 else 0)
    tilt = shot.aircraft_pitch or 0, shot.aircraft_roll or 0
    return from_airframe(heading, *tilt, turn, pitch), errors


def _say_what_was_assumed(
    shots: list[Shot], settings: FootprintSettings, reporter: Reporter
) -> None:
    assumptions = {
        f"have no recorded pitch, so {settings.pitch:g}° was taken (see --pitch)": [
            s for s in shots if s.gimbal_pitch is None and s.aircraft_pitch is None
        ],
        "have no recorded heading, so the direction of travel was taken (see --mount-yaw)": [
            s for s in shots if s.gimbal_yaw is None and s.heading is None
        ],
        "take their height from the drone's altitude, which can be tens of metres out "
        "(--takeoff-elevation is safer)": [
            s for s in shots if s.height_from == "altitude" and s.above_takeoff_m is not None
        ],
    }
    for assumption, affected in assumptions.items():
        if affected:
            names = some([shot.image.replace("\\", "/").rpartition("/")[2] for shot in affected])
            reporter.warning(f"These photos {assumption}: {names}.")
