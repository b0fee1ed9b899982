"""A log, the tags and the images are checked against each other. The photos are 30 m up."""

from datetime import timedelta

import numpy as np
import PIL.Image
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL.ExifTags import IFD, Base
from pyproj import Transformer

from helpers import HOME, NADIR, NOON, Heard, field, footprints, metres_from, photo, place
from skyfauna.errors import UserError
from skyfauna.footprints.clock import correction_s
from skyfauna.simulate.pictures import pasture

SECONDS = (0, 2, 4, 6)  # northwards at 4 m/s
TAGS = NADIR | {"AbsoluteAltitude": 82, "FlightYawDegree": 0}


def fly(folder, origin=HOME, tags=TAGS, gps=True, ground=None):
    for n, seconds in enumerate(SECONDS):
        top = 240 - 40 * seconds  # 10 cm pixels
        rgb = field(60, 40) if ground is None else ground[top : top + 200]
        lonlat = place(0, 4 * seconds, origin) if gps else None
        photo(folder / f"{n}.jpg", seconds=seconds, tags=tags, rgb=rgb, lonlat=lonlat)
    return folder


@pytest.fixture(scope="module")
def ground():
    return pasture(np.random.default_rng(0), (440, 300), 0.1)


def logged(folder, text, name="log.csv", **options):
    (folder.parent / name).write_text(text, encoding="utf-8")
    return footprints(folder, log=folder.parent / name, **options)


def by_name(header, row, origin=HOME):
    places = (place(0, 4 * seconds, origin) for seconds in SECONDS)
    rows = (row.format(name=f"{n}.jpg", lon=x, lat=y) for n, (x, y) in enumerate(places))
    return "\n".join([header, *rows])


def by_time(header, row, seconds=range(-5, 12), ahead_s=7200):
    rows = (
        row.format(
            *place(0, 4 * s), local=(at := NOON + timedelta(seconds=s)), ms=1000 * (s + 5),
            utc=at - timedelta(seconds=ahead_s),
        )
        for s in seconds
    )  # fmt: skip
    return "\n".join([header, *rows])


def assert_placed(layer, origin=HOME, height_m=30):
    expected = np.array([(0, 4 * seconds) for seconds in SECONDS])
    assert metres_from(origin, layer[["lon", "lat"]]) == pytest.approx(expected, abs=0.5)
    assert layer["height_m"].to_numpy() == pytest.approx(height_m, rel=0.03)
    assert layer[["yaw_deg", "pitch_deg"]].to_numpy() == pytest.approx(
        np.tile([0, -90], (4, 1)), abs=2
    )


@pytest.mark.parametrize("ahead_s", [3600, 3600 + 83])
def test_the_clock_offset_of_a_long_track_is_found_from_the_positions(ahead_s, tmp_path):
    point = '<trkpt lon="{}" lat="{}"><time>{utc:%Y-%m-%dT%H:%M:%SZ}</time></trkpt>'
    track = by_time("<gpx>", point, range(-600, 4000, 5), ahead_s) + "</gpx>"
    assert_placed(logged(fly(tmp_path / "p"), track, "a.gpx", heard=(heard := Heard())))
    assert f"offset of {-ahead_s:+,.1f} s" in heard.notes[0][0]


@settings(max_examples=15)
@given(st.floats(-50_000, 50_000), st.integers(0, 500))
def test_any_clock_offset_is_found_on_a_winding_track(offset_s, start_s):
    def at(seconds):
        return np.column_stack([9 + 2e-3 * np.sin(seconds / 20), 47 + 1e-5 * seconds])

    logged_s, taken_s = np.arange(0.0, 600), start_s + np.arange(0.0, 60, 3)
    found_s = correction_s(logged_s, at(logged_s), taken_s - offset_s, at(taken_s), False)
    assert found_s == pytest.approx(offset_s, abs=3)


RECORDS = {
    "airdata": (
        "time(millisecond),datetime(utc),latitude,longitude,height_above_takeoff(feet),"
        "height_above_ground_at_drone_location(feet),altitude_above_seaLevel(feet),"
        " compass_heading(degrees), pitch(degrees), roll(degrees),gimbal_heading(degrees),"
        "gimbal_pitch(degrees)",
        "{ms},{utc},{1},{0},98.4,Available with a subscription,1509,0,-8,9,0,-90",
    ),
    "litchi": (
        "latitude,longitude,altitude(feet),time(millisecond),datetime(utc),datetime(local),"
        "pitch(deg),roll(deg),yaw(deg),gimbalPitchRaw,gimbalRollRaw,gimbalYawRaw",
        "{1},{0},98.4,{ms},{utc},{local},-15,8,0,-900,0,0",
    ),
    "phantomhelp": (
        "sep=,\nCUSTOM.date [local],CUSTOM.updateTime [local],OSD.flyTime [s],OSD.latitude,"
        "OSD.longitude,OSD.height [ft],OSD.altitude [ft],OSD.pitch,OSD.yaw,GIMBAL.pitch,"
        "GIMBAL.yaw,HOME.latitude,HOME.longitude",
        "{local:%m/%d/%Y},{local:%I:%M:%S.00 %p},1,{1},{0},98.4,1509,-8,0,-90,0,1,1",
    ),
    "dji-log-parser": (
        "CUSTOM.dateTime,OSD.latitude,OSD.longitude,OSD.height,OSD.yaw,GIMBAL.pitch",
        "{utc:%Y-%m-%dT%H:%M:%SZ},{1},{0},30,0,-90",
    ),
    "txtlogtocsv": (
        "CUSTOM.updateTime,OSD.latitude,OSD.longitude,OSD.height [m],OSD.yaw,GIMBAL.pitch",
        "{utc:%Y/%m/%d %H:%M:%S}.000,{1},{0},30,0,-90",
    ),
}


@pytest.mark.parametrize("reader", RECORDS)
def test_dji_flight_records_place_photos_that_know_only_their_time_and_zone(reader, tmp_path):
    for path in fly(tmp_path / "p", tags={}, gps=False).iterdir():
        with PIL.Image.open(path) as picture:
            (exif := picture.getexif()).get_ifd(IFD.Exif)[Base.OffsetTimeOriginal] = "+02:00"
            picture.copy().save(path, exif=exif)
    layer = logged(tmp_path / "p", by_time(*RECORDS[reader]))
    assert_placed(layer)
    assert layer["roll_deg"].tolist() == [0] * 4
    assert set(layer["height_from"]) == {"take-off"}


@pytest.mark.parametrize(
    ("columns", "cells", "options"),
    [
        ("height", "82", {}),
        ("Width,Height", "640,512", {}),
        ("height", "98.4'", {}),
        ("agl", "98.4", {}),
        ("agl", "0", {}),
        ("RelativeAltitude", "-9999", {}),
        ("altitude", "30", {"ground_elevation": 52}),
        ("GPSAltitude", "82 m Above Sea Level", {"ground_elevation": 52}),
        ("gimbal pitch", "0", {}),
        ("height", "55", {"trust": "tags"}),
    ],
)
def test_a_column_is_read_as_what_the_tags_show_it_to_be(columns, cells, options, tmp_path):
    log = by_name(f"name,lat,lon,{columns}", "{name},{lat},{lon}," + cells)
    assert_placed(logged(fly(tmp_path / "p"), log, **options))


@pytest.mark.parametrize(
    ("columns", "cells", "both"),
    [
        ("lat,lon,height", "{lat},{lon},55", "55 m, from the flight log.*tags give 30 m"),
        ("lat,lon", "{lat},9.1", r"9\.10000, and its own tags .* 9\.00000"),
        ("lat,lon,gimbal pitch", "{lat},{lon},-45", "-45°, and the photos' tags -90°"),
        ("lat,lon,gimbal yaw", "{lat},{lon},90", "90°, and its own tags 0°"),
    ],
)
def test_what_nothing_settles_stops_with_both_named(columns, cells, both, tmp_path):
    log = by_name(f"name,{columns}", "{name}," + cells)
    with pytest.raises(UserError, match=rf"log\.csv.*{both}.*--trust"):
        logged(fly(tmp_path / "p"), log)
    assert_placed(logged(tmp_path / "p", log, trust="tags"))
    assert logged(tmp_path / "p", log, trust="log")["problem"].isna().all()


@pytest.mark.parametrize(
    ("tagged_m", "logged_m", "source"), [(30, 70, "take-off"), (12, 30, "log"), (9, None, "images")]
)
def test_the_images_settle_the_height(tagged_m, logged_m, source, ground, tmp_path):
    folder = fly(tmp_path / "p", tags=NADIR | {"RelativeAltitude": tagged_m}, ground=ground)
    log = by_name("name,lat,lon,height,gimbal yaw", "{name},{lat},{lon}," + f"{logged_m or ''},90")
    layer = logged(folder, log, align=True)
    assert_placed(layer)
    assert set(layer["height_from"]) == {source}


def test_one_mistyped_row_yields_to_the_photos_own_place(tmp_path):
    log = by_name("name,lat,lon", "{name},{lat},{lon}").replace("2.jpg,47.0", "2.jpg,47.1")
    assert_placed(logged(fly(tmp_path / "p"), log))


@pytest.mark.parametrize(
    ("header", "row", "gps"),
    [
        ("name,lat,GPSLatitudeRef,lon,GPSLongitudeRef", "{name},{lat},South,{lon},West", False),
        ("name,lat,N/S,lon,E/W", "{name},{lat},S,{lon},W", False),
        ("name,lat,lon", "{name},{lat},{lon}", True),
        ("name,x,y", "{name},{lat},{lon}", True),
    ],
)
def test_a_log_lands_in_the_right_hemisphere(header, row, gps, tmp_path):
    log = by_name(header, row, origin := (-70.0, -33.0))
    log = log if "x" in header else log.replace("-", "")
    assert_placed(logged(fly(tmp_path / "p", origin, gps=gps), log), origin)


def test_swapped_x_and_y_show_without_tags_if_the_latitude_is_impossible(tmp_path):
    log = by_name("name,x,y", "{name},{lat},{lon}", origin := (150.0, -33.0))
    assert_placed(logged(fly(tmp_path / "p", origin, gps=False), log), origin)


@pytest.mark.parametrize(
    ("first", "epsg"),
    [("EPSG:4326", 4326), ("WGS84 UTM 32N", 32632), ("+proj=utm +zone=32 +datum=WGS84", 32632)],
)
def test_a_geo_txt_serves_as_a_log(first, epsg, tmp_path):
    to_map = Transformer.from_crs(4326, epsg, always_xy=True)
    places = (to_map.transform(*place(0, 4 * seconds)) for seconds in SECONDS)
    rows = (f"{n}.jpg\t{x} {y} 430 0 0 0 0.02 0.05 a note" for n, (x, y) in enumerate(places))
    folder = fly(tmp_path / "p", tags={}, gps=False)
    assert_placed(logged(folder, "\r\n".join([first, *rows]), "geo.txt", ground_elevation=400))


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("#Label,X/Longitude,Y/Latitude,Z/Altitude,Yaw,Pitch,Roll", "{name},{lon},{lat},430,0,0,0"),
        (
            "# image name,latitude [decimal degrees],longitude [decimal degrees],altitude [meter]",
            "{name},{lat},{lon},430",
        ),
        ("EPSG:4326", "{name} {lon} {lat} 430 0 -90 0"),
    ],
)
def test_the_camera_lists_of_mapping_programs_serve_as_logs(header, row, tmp_path):
    folder = fly(tmp_path / "p", tags={}, gps=False)
    assert_placed(logged(folder, by_name(header, row), ground_elevation=400))


def test_a_copy_of_an_rtk_altitude_stays_above_the_ellipsoid(tmp_path):
    folder = fly(tmp_path / "p", tags=TAGS | {"RtkFlag": 50})
    log = by_name("SourceFile,GPSLatitude,GPSLongitude,AbsoluteAltitude", "{name},{lat},{lon},82")
    assert_placed(logged(folder, log, ground_elevation=47, geoid_height=5))
    with pytest.raises(UserError, match="--geoid-height"):
        logged(folder, log, ground_elevation=47)
