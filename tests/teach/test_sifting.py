"""The fast mode, with a detector of exactly known answers in the text model's place."""

import numpy as np
import pytest

from helpers import Heard, detect, field, pixel_boxes, raster, read
from skyfauna import api
from skyfauna.detect.interface import Boxes
from skyfauna.detect.sweeper import Sweeper
from skyfauna.errors import UserError
from skyfauna.settings import DetectSettings, SearchSettings
from skyfauna.teach.sifting import Effort

FAST = DetectSettings(find=("seal",), fast=True)


@pytest.fixture
def sparse(blobs, tmp_path, monkeypatch):
    """About 30 animals in 600 tiles, with no data along the bottom."""

    def make(steps):
        effort = Effort(100, sample=60, boxes=5, pool=40, band=10, audit=60, steps=steps)
        monkeypatch.setattr("skyfauna.api.looking._EFFORT", effort)
        monkeypatch.setattr("skyfauna.teach.distilling._ANIMAL_PX", 12)
        cells = np.random.default_rng(0).permutation(28 * 24)[:30]
        corners = 40 + 120 * np.column_stack([cells % 28, cells // 28])
        rgb = field(3500, 3400, np.hstack([corners, corners + np.array([30, 16])]))
        rgb[3100:] = 0
        return raster(tmp_path / "a.tif", rgb, nodata=0)

    return make


def test_it_gives_the_full_runs_layers_from_a_part_of_the_tiles(sparse, blobs, tmp_path):
    image = sparse(steps=50)
    full = detect(image, tmp_path / "full.gpkg", cache=False)
    everything, blobs.tiles = len(blobs.tiles), []
    result = api.detect([image], tmp_path / "fast.gpkg", FAST)
    assert len(full) == 30
    assert np.array_equal(
        pixel_boxes(read(tmp_path / "fast.gpkg", "detections")), pixel_boxes(full)
    )
    sweep = result.figures["sweep"]
    assert len(blobs.tiles) <= sweep["looked"] < everything / 2
    assert (sweep["tiles"], sweep["missed"]) == (everything, 0)
    assert sweep["missed_high"] > 0
    ours, theirs = (read(tmp_path / f"{name}.gpkg", "coverage") for name in ("fast", "full"))
    assert ours["state"].equals(theirs["state"])
    assert ours["area_m2"].sum() == pytest.approx(theirs["area_m2"].sum(), rel=0.002)


@pytest.mark.parametrize("score", [0.9, 0.55])
def test_the_audit_catches_a_blind_sweeper(score, sparse, blobs, tmp_path, monkeypatch):
    blobs.score = score
    monkeypatch.setattr(Sweeper, "detect", lambda _, tiles: [Boxes() for _ in tiles])
    figures = api.detect([sparse(steps=3)], tmp_path / "fast.gpkg", FAST).figures
    assert figures["detections"] + figures["sweep"]["missed_high"] >= 30
    assert figures["detections"] >= 20  # without the audit, about 8


def test_imagery_that_vanishes_after_the_sweep_is_not_empty_ground(sparse, tmp_path):
    image = sparse(steps=3)

    class Unplugging(Heard):
        def progress(self, stage, done, total):
            if stage == "Confirming":
                image.unlink(missing_ok=True)

    with pytest.raises(UserError, match="can no longer be read"):
        api.detect([image], tmp_path / "fast.gpkg", FAST, reporter=Unplugging())


def test_a_small_survey_is_looked_at_in_full(blobs, tmp_path):
    image = raster(tmp_path / "a.tif", field(400, 400, [(100, 100, 130, 116)]))
    assert len(detect(image, tmp_path / "a.gpkg", heard := Heard(), fast=True)) == 1
    assert "would save nothing" in heard.notes[0][0]


def test_a_budget_is_refused(tmp_path):
    with pytest.raises(UserError, match="--fast sweeps every image"):
        api.survey([tmp_path], tmp_path / "out", FAST, SearchSettings(budget=0.5))
