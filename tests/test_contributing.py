"""The examples in CONTRIBUTING.md work as they are printed."""

import re
from textwrap import dedent

from helpers import ROOT, field, footprints, photo, pixel_boxes, raster, read
from skyfauna import api
from skyfauna.detect.kinds import KINDS
from skyfauna.footprints import makers
from skyfauna.footprints.lenses import lens_of
from skyfauna.settings import DetectSettings, FootprintSettings


def examples(language):
    page = (ROOT / "CONTRIBUTING.md").read_text(encoding="utf-8")
    return [dedent(one) for one in re.findall(rf"```{language}\n(.*?) *```", page, re.DOTALL)]


def test_the_example_makers_photo_is_placed(tmp_path, monkeypatch):
    row = eval(examples("python")[0], vars(makers))
    monkeypatch.setattr("skyfauna.footprints.tags.MAKERS", (row, *makers.MAKERS))
    photo(tmp_path / "p" / "a.jpg", tags={"CamYaw": 40, "CamPitch": 75, "HomeHeight": 30})
    (placed,) = footprints(tmp_path / "p").itertuples()
    assert (placed.yaw_deg, placed.pitch_deg, placed.height_m) == (40, -75, 30)


def test_the_example_camera_has_its_sensor(monkeypatch):
    monkeypatch.setattr(makers, "CAMERAS", (eval(examples("python")[1], vars(makers)),))
    tags = {"Make": "Acme", "Model": "AC-100", "FocalLength": 8.8}
    assert round(lens_of(tags, (600, 400), False, FootprintSettings()).focal_px) == 400


def test_the_example_detector_finds_a_bright_patch(tmp_path, monkeypatch):
    exec(examples("python")[2], names := {})
    monkeypatch.setitem(KINDS, "bright", names["Bright"])
    (folder := tmp_path / "my-model").mkdir()
    (folder / "model.json").write_text(examples("json")[0])
    rgb = field(900, 700)
    rgb[200:216, 100:130] = 255
    settings = DetectSettings(model=str(folder), cache=False)
    result = api.detect(raster(tmp_path / "a.tif", rgb), tmp_path / "found.gpkg", settings)
    found = read(result.output, "detections")
    assert pixel_boxes(found).tolist() == [[100, 200, 130, 216]]
    assert found["label"].tolist() == ["sheep"]
