"""Tags as the makers write them. Sizes come from their data sheets."""

import numpy as np
import PIL.Image
import pytest
from PIL.ExifTags import IFD, Base

from helpers import NADIR, Heard, field, footprints, photo
from skyfauna.footprints.lenses import lens_of
from skyfauna.footprints.makers import CAMERAS, Maker, camera_of
from skyfauna.imagery.photo import Photo
from skyfauna.intake.imagery import open_imagery
from skyfauna.settings import DetectSettings, FootprintSettings

M3E = {"Model": "M3E", "FocalLength": 12.29, "FocalLengthIn35mmFilm": 24}
TELE = M3E | {"FocalLength": 29.85, "FocalLengthIn35mmFilm": 162}
CALIBRATED = {"calibratedfocallength": "3725.15", "calibratedopticalcenterx": "2640"}
TWICE = {"DigitalZoomRatio": 2}
SMALL = field(60, 40)


@pytest.mark.parametrize(
    ("tags", "diagonal_deg", "zoom"),
    [
        (M3E, 84, 1),
        (TELE, 15, 1),
        (TELE | CALIBRATED, 15, 1),
        (M3E | CALIBRATED | TWICE, 84, 2),
        (TELE | TWICE, 15, 2),
        (TELE | TWICE | {"FocalLengthIn35mmFilm": 324}, 15, 2),
        (M3E | TWICE | {"FocalLengthIn35mmFilm": 48}, 84, 2),
        (TWICE | {"Make": "Apple", "FocalLength": 6.86, "FocalLengthIn35mmFilm": 48}, 84, 2),
    ],
)
def test_each_lens_and_zoom_has_its_own_field_of_view(tags, diagonal_deg, zoom):
    lens = lens_of(tags, (400, 300), False, FootprintSettings())
    assert lens.focal_px == pytest.approx(
        zoom * 250 / np.tan(np.radians(diagonal_deg / 2)), rel=0.03
    )


@pytest.mark.parametrize("camera", CAMERAS, ids=lambda camera: camera.models[0])
def test_each_row_of_the_camera_table_is_found_and_sets_the_lens(camera):
    for model in camera.models:
        assert camera_of(f"Some Maker {model.replace('*', '-1').upper()}") is camera
    for thermal, sensor_mm in enumerate((camera.sensor_mm, camera.thermal_sensor_mm)):
        if sensor_mm:
            size = tuple(round(100 * side) for side in sensor_mm)  # 100 pixels per mm
            tags = {"Model": camera.models[0], "FocalLength": 10}
            lens = lens_of(tags, size, thermal, FootprintSettings())
            assert lens.focal_px == pytest.approx(1000, rel=0.01)


@pytest.mark.parametrize("name", ["", "DJI FC63100", "DJI XFC6310", "Pineapple 1"])
def test_a_camera_that_is_not_listed_gets_no_other_cameras_row(name):
    assert camera_of(name) not in CAMERAS


def retagged(path, xmp=None, model=None, rgb=None, to=None):
    with PIL.Image.open(path) as picture:
        exif, xmp, pixels = picture.getexif(), xmp or picture.info["xmp"], picture.copy()
    for part in (IFD.Exif, IFD.GPSInfo):
        exif[part] = exif.get_ifd(part)
    exif[Base.Model] = model or exif[Base.Model]
    if to:
        exif[Base.XMLPacket] = xmp
    (pixels if rgb is None else PIL.Image.fromarray(rgb)).save(to or path, exif=exif, xmp=xmp)


@pytest.mark.parametrize(("model", "yaw"), [("FC7303", 0), ("FC3682", 70), ("Another", 0)])
@pytest.mark.parametrize("pitch", [-90, -60])
def test_a_mini_that_writes_no_gimbal_angles_takes_the_setting(model, yaw, pitch, tmp_path):
    blank = {"GimbalYawDegree": yaw, "GimbalPitchDegree": "+0.00", "GimbalRollDegree": "+0.00"}
    tags = NADIR | blank | {"FlightYawDegree": 70}
    retagged(photo(tmp_path / "p" / "a.jpg", tags=tags, rgb=SMALL), model=model)
    (row,) = footprints(tmp_path / "p", heard := Heard(), pitch=pitch).itertuples()
    assert (row.yaw_deg, row.pitch_deg) == pytest.approx((70, pitch))
    assert "no recorded pitch" in heard


def test_a_pitch_of_zero_is_believed_from_a_camera_that_records_others(tmp_path):
    for n, pitch in enumerate((-90, 0)):
        tags = NADIR | {"GimbalPitchDegree": pitch, "GimbalRollDegree": 0}
        photo(tmp_path / "p" / f"{n}.jpg", seconds=9 * n, tags=tags, rgb=SMALL)
    assert "horizon" in footprints(tmp_path / "p")["problem"][1]


@pytest.mark.parametrize(
    "structure",
    [
        '<s:{0} rdf:parseType="Resource"><s:Roll>{1}</s:Roll><s:Pitch>{2}</s:Pitch>'
        "<s:Yaw>{3}</s:Yaw></s:{0}>",
        '<s:{0} s:Roll="{1}" s:Pitch="{2}" s:Yaw="{3}"/>',
        '<s:{0}><rdf:Description s:Roll="{1}" s:Pitch="{2}" s:Yaw="{3}"/></s:{0}>',
    ],
)
def test_skydios_camera_angles_are_told_from_its_others(structure, tmp_path):
    frames = [("CameraOrientationNED", 0, -75, 40), ("CameraOrientationFLU", 0, 75, -12)]
    angles = "".join(
        structure.format(*one) for one in [*frames, ("VehicleOrientationNED", 3, 5, 38)]
    )
    xmp = f'<rdf:Description s:RelativeAltitude="30">{angles}</rdf:Description>'
    retagged(photo(tmp_path / "p" / "a.jpg", rgb=SMALL), xmp.encode())
    (row,) = footprints(tmp_path / "p").itertuples()
    assert (row.yaw_deg, row.pitch_deg, row.roll_deg, row.height_m) == (40, -75, 0, 30)


@pytest.mark.parametrize("typed", [b"Smith & Sons", b"\xeele \x01 &amp; R&D;"])
def test_what_a_pilot_typed_does_not_lose_the_tags(typed, tmp_path):
    path = photo(tmp_path / "p" / "a.jpg", tags=NADIR | {"SelfData": "TYPED"}, rgb=SMALL)
    with PIL.Image.open(path) as picture:
        xmp = picture.info["xmp"].replace(b"TYPED", typed)
    retagged(path, xmp)
    assert footprints(tmp_path / "p")["height_m"].tolist() == [30]


def test_a_laser_range_gives_the_height_but_not_from_a_tree_or_no_echo(tmp_path):
    ranges = [(50, -90), (50, -90), (32, -90), (50 * 2**0.5, -45), (50, -90), (0, -90)]
    for n, (metres, pitch) in enumerate(ranges):
        laser = {"LRFStatus": "Normal" if metres else "TooFar", "LRFTargetDistance": metres or 3}
        tags = NADIR | laser | {"GimbalPitchDegree": pitch}
        photo(tmp_path / "p" / f"{n}.jpg", 0, 9 * n, 2 * n, tags=tags, rgb=SMALL)
    layer = footprints(tmp_path / "p")
    assert layer["height_m"].tolist() == pytest.approx([50] * 5 + [30])
    assert set(layer["height_from"][:5]) == {"laser"}


def test_what_was_understood_is_said_before_any_detection(tmp_path):
    for n, metres in enumerate((30, 36)):
        photo(tmp_path / f"{n}.jpg", 0, 9 * n, 2 * n, tags=NADIR | {"RelativeAltitude": metres})
    retagged(photo(tmp_path / "2.jpg", 0, 20, 9), model="Other")
    open_imagery([tmp_path], DetectSettings(), FootprintSettings(align=False), heard := Heard())
    assert [message for message, _ in heard.notes] == [
        "Imagery: 2 photos from Skyfauna Simulated, 1 photo from Skyfauna Other.",
        "Height: 30 to 36 m above the ground in 3 photos, from the height above take-off.",
        "Ground resolution: 5.0 to 6.0 cm per pixel.",
    ]


CARDS = {
    "Mavic 3M": ("DJI_2026061412000{0}_000{0}_D.JPG", "DJI_2026061412000{0}_000{0}_MS_{2}.TIF"),
    "P4 Multispectral": ("DJI_00{0}0.JPG", "DJI_00{0}{1}.TIF"),
    "MicaSense": (None, "IMG_000{0}_{1}.tif"),
}


@pytest.mark.parametrize("card", CARDS)
def test_a_multispectral_card_gives_one_photo_per_shot_and_none_thermal(card, tmp_path):
    colour, single = CARDS[card]
    for n in range(3):
        path = photo(tmp_path / "p" / (colour or "gone.jpg").format(n), 0, 9 * n, n, rgb=SMALL)
        for k, band in enumerate(("R", "G", "RE", "NIR"), 1):
            with PIL.Image.open(path) as picture:
                named = "" if "{2}" in single else f'BandName="{band}" '
                xmp = picture.info["xmp"].replace(
                    b"drone-dji:Rel", f"{named}drone-dji:Rel".encode()
                )
            values = np.full((40, 60), 900 * k, "uint16")
            retagged(path, xmp, rgb=values, to=path.with_name(single.format(n, k, band)))
        if not colour:
            path.unlink()
    layer = footprints(tmp_path / "p")
    used = layer["image"][layer["problem"].isna()].str.removeprefix("p/")
    assert used.tolist() == [(colour or single).format(n, 2) for n in range(3)]
    assert not layer["thermal"].any()


def test_a_grey_picture_larger_than_any_thermal_sensor_is_not_thermal(tmp_path):
    PIL.Image.fromarray(np.zeros((1200, 1600), "uint16")).save(tmp_path / "a.png")
    assert not Photo(str(tmp_path / "a.png")).thermal


@pytest.mark.parametrize(
    ("fields", "cause"),
    [({"gimbal_pich": "campitch"}, "gimbal_pich"), ({"gimbal_pitch": "CamPitch"}, "lower case")],
)
def test_a_misspelt_row_of_makers_is_refused(fields, cause):
    with pytest.raises(ValueError, match=cause):
        Maker(("campitch",), fields)
