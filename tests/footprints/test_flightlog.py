import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import HOME, Heard, footprints, metres_from, photo, place, read
from skyfauna import api
from skyfauna.errors import UserError
from skyfauna.footprints.flightlog import read_log
from skyfauna.settings import FootprintSettings

CAMERA = {"focal_mm": 35, "sensor_width_mm": 35}
PLAIN = "name,lat,lon,agl,heading\na.jpg,47.5,-9.25,1200.5,90\nb.jpg,47.501,-9.25,1300,90\n"
SAVED = {
    "plain": PLAIN.encode(),
    "windows": ("\ufeff" + PLAIN.replace("\n", "\r\n")).encode(),
    "typeset": PLAIN.replace("-9.25", "\u20139.25", 1).replace("-9.25", "(9.25)").encode(),
    "exponents and a total": (PLAIN.replace("-9.25", "-9.25E+00") + "Total,,,2500.5,\n").encode(),
    "padded header": PLAIN.replace("heading", " FlightYawDegree ").encode(),
    "a row of units": b"name,lat,lon,agl,heading\n,deg,deg,(ft),-\n"
    b"a.jpg,47.5,-9.25,3938.648,90\nb.jpg,47.501,-9.25,4265.092,90",
    "old mac": PLAIN.replace("\n", "\r").encode(),
    "unicode text": PLAIN.replace(",", "\t").encode("utf-16"),
    "titled": ("Flight 7, June\n\n" + PLAIN.replace("\nb", "\n,,,,\nb") + "End of log\n").encode(),
    "continental": b"sep=;\nName;Lat;Lon;AGL;Heading\n"
    b"a.jpg;47,5;-9,25;1.200,5;90\nb.jpg;47,501;-9,25;1.300;90",
    "thousands": b"name,lat,lon,agl,heading\n"
    b'A.JPG,47.5,-9.25,"1,200.5",90\nB,47.501,-9.25,"1,300",90',
    "feet and sexagesimal": (
        "Heading (deg);File Name;Latitude;Longitude;Height AGL (ft)\n"
        "90;D:\\x\\a.jpg;47°30'00\"N;W 9° 15';3938.648\n"
        "90;D:\\x\\b.jpg;47°30'3.6\"N;W 9° 15';4265.092\n"
    ).encode("cp1252"),
}


@pytest.fixture
def bare(tmp_path):
    """Photos at 12:00:00 and 12:00:05 from a camera that records nothing but the time."""
    for name, seconds in (("a", 0), ("b", 5)):
        photo(
            tmp_path / "p" / f"{name}.jpg", seconds=seconds, lonlat=None, focal_35mm=None, tags={}
        )
    return tmp_path / "p"


def with_log(folder, content, name="log.csv", **settings):
    log = folder.parent / name
    log.write_bytes(content if isinstance(content, bytes) else content.encode())
    return footprints(folder, log=log, **CAMERA | settings)


@pytest.mark.parametrize("way", SAVED)
def test_a_log_reads_the_same_however_it_was_saved(way, bare):
    values = with_log(bare, SAVED[way])[["lat", "lon", "height_m", "yaw_deg"]].to_numpy().ravel()
    assert values == pytest.approx([47.5, -9.25, 1200.5, 90, 47.501, -9.25, 1300, 90])


def track(stamps):
    """Northwards at 10 m/s, from 10 s before the first photo."""
    return [
        (stamp, *place(0, north)[::-1]) for stamp, north in zip(stamps, (-100, 100), strict=True)
    ]


@pytest.mark.parametrize(
    "stamps",
    [
        ("2026-06-14T09:59:50Z", "2026-06-14T10:00:10Z"),
        ("14/06/2026 09:59:50", "14/06/2026 10:00:10"),
        ("6/14/26 9:59:50 AM", "6/14/26 10:00:10 AM"),
        ("2026:06:14 09:59:50", "2026:06:14 10:00:10"),
        ("09:59:50", "10:00:10"),
        ("1781431190", "1781431210"),
        ("46187.41655093", "46187.41678241"),
    ],
)
def test_a_log_joins_by_time_with_an_offset(stamps, bare):
    log = "time,lat,lon,height\n" + "".join(
        f"{t},{lat},{lon},100\n" for t, lat, lon in track(stamps)
    )
    layer = with_log(bare, log, time_offset=-7200)
    assert metres_from(HOME, layer[["lon", "lat"]]).ravel() == pytest.approx([0, 0, 0, 50], abs=0.1)
    with pytest.raises(UserError, match="Give --time-offset"):
        with_log(bare, log)


def test_a_gpx_track_places_photos_over_the_sea(bare):
    points = "".join(
        f'<trkpt lat="{lat}" lon="{lon}"><ele>300</ele><time>{stamp}</time></trkpt>'
        for stamp, lat, lon in track(("2026-06-14T11:59:50Z", "2026-06-14T12:00:10Z"))
    )
    gpx = (
        f'<gpx xmlns="http://www.topografix.com/GPX/1/1"><trk><trkseg>{points}</trkseg></trk></gpx>'
    )
    layer = with_log(bare, gpx, "track.GPX", ground_elevation=0)
    assert layer["gsd_m"].tolist() == pytest.approx([0.5, 0.5])
    assert layer["yaw_deg"].tolist() == pytest.approx([0, 0], abs=0.01)


def test_folders_tell_repeated_names_apart(tmp_path):
    for card in ("one", "two"):
        photo(tmp_path / "p" / card / "a.jpg", seconds=len(card) + (card == "two"), lonlat=None)
    layer = with_log(tmp_path / "p", "path,lat,lon\n./two/a.jpg,47.001,9\n./one/a.jpg,47,9\n")
    assert layer["lat"].tolist() == [47, 47.001]
    with pytest.raises(UserError, match="2 rows with its name"):
        with_log(tmp_path / "p", "path,lat,lon\na.jpg,47.001,9\na.jpg,47,9\n")


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        ("name,east,north\na.jpg,1,2\n", "no header row with columns for latitude and longitude"),
        (PLAIN.replace("1300", "high"), "line 3, column 'agl': 'high' is not a length"),
        (PLAIN.replace("47.501", "47,501"), "line 3 has more cells"),
        ("name;lat;lon;agl\na.jpg;47;9;1,200\n", "may mark decimals or thousands"),
        ("time,lat,lon\n1/2/2026 12:00:01,47,9\n", "may put the day or the month first"),
        ("time,lat,lon\n6/14/26 12:00,47,9\n6/14/26 12:00,47.1,9\n", "lost their seconds"),
        ("name,lat,lon\nz.jpg,47,9\n", "names none of the photos"),
        ("name,lat,lon\n", "holds no positions"),
    ],
)
def test_a_log_that_cannot_be_read_surely_is_refused_with_the_cause(log, cause, bare):
    with pytest.raises(UserError, match=rf"log\.csv.*{cause}"):
        with_log(bare, log)


@given(st.lists(st.text('0123456789.,;-+eNSW:/" \n°', max_size=9), min_size=4, max_size=4))
def test_any_cells_give_numbers_or_a_clear_error(tmp_path_factory, cells):
    log = tmp_path_factory.getbasetemp() / "fuzzed.csv"
    log.write_text("time,lat,lon,agl\n" + ",".join(cells), encoding="utf-8")
    with contextlib.suppress(UserError):
        flight = read_log(log)
        assert len(flight.times(())) == len(flight.values)


def agung(data, name, output):
    log = data / "flights" / "agung-log" / name
    camera = {"focal_mm": 6.72, "sensor_width_mm": 9.7, "photo_size": "4032x3024", "height": 100}
    api.footprints([], output, FootprintSettings(log=log, **camera), Heard())
    return read(output, "footprints")


def test_a_real_exiftool_log_gives_every_footprint(data, tmp_path):
    layer = agung(data, "image_metadata.csv", tmp_path / "a.gpkg")
    assert len(layer) == 1817
    assert layer["problem"].isna().all()
    row = layer[layer["image"].str.endswith("DJI_20251002120847_0345_D.JPG")].iloc[0]
    expected = [-(8 + 17 / 60 + 39.3 / 3600), 115 + 27 / 60 + 42.59 / 3600, -90.1, -80]
    assert row[["lat", "lon", "yaw_deg", "pitch_deg"]].tolist() == pytest.approx(expected)
    assert layer["line"].notna().mean() > 0.85


def test_each_known_fault_of_the_real_log_is_named(data, tmp_path):
    layer = agung(data, "issue_image_metadata.csv", tmp_path / "a.gpkg")
    causes = {
        "MISSING_COORDS": "no GPS position",
        "INVALID_COORD": "impossible",
        "FAR_AWAY": "km from the rest",
        "GIMBAL_UP": "horizon or sky",
        "GIMBAL_HORIZON": "horizon or sky",
    }
    for fault, cause in causes.items():
        problems = layer["problem"][layer["image"].str.contains(fault)]
        assert len(problems) > 1
        assert problems.str.contains(cause).all()
