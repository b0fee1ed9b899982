from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rasterio import Affine

from helpers import detect, field, pixel_boxes, raster
from skyfauna.detect.interface import Boxes
from skyfauna.detect.seams import merge
from skyfauna.detect.tiles import Tiling
from skyfauna.geometry import areas

sides = st.integers(1, 700)
overlaps = st.floats(0, 0.75)


@given(sides, sides, st.integers(32, 400), overlaps)
def test_cores_fill_the_image_once_and_windows_overlap_as_asked(width, height, side, overlap):
    tiles = list(tiling := Tiling((width, height), (side, side), overlap, 768))
    assert len(tiles) == len(tiling)
    filled = np.zeros((height, width), int)
    for tile in tiles:
        window, core = tile.window, tile.core
        filled[core.y0 : core.y1, core.x0 : core.x1] += 1
        assert 0 <= window.x0 <= core.x0 < core.x1 <= window.x1 <= width
        assert 0 <= window.y0 <= core.y0 < core.y1 <= window.y1 <= height
        assert max(window.size) <= side
    assert (filled == 1).all()
    starts = sorted({tile.window.x0 for tile in tiles})
    assert all(b - a <= side * (1 - overlap) for a, b in pairwise(starts))


@given(st.integers(0, 10_000), st.integers(90, 250), overlaps, st.integers(12, 80))
def test_each_animal_comes_back_once_and_whole_wherever_the_seams_fall(seed, side, overlap, pitch):
    """Animals stand shoulder to shoulder, and may be longer than the overlap."""
    rng = np.random.default_rng(seed)
    starts = np.argwhere(rng.random((480 // pitch, 480 // pitch)) < 0.7) * pitch + rng.uniform(
        0, 9, 2
    )
    animals = np.hstack([starts, starts + rng.uniform(0.6, 0.97, starts.shape) * pitch])
    found = []
    for tile in Tiling((500, 500), (side, side), overlap, 768):
        seen = animals.clip(np.tile(tile.window[:2], 2), np.tile(tile.window[2:], 2))
        seen = seen[areas(seen) > 0]
        found.append((tile, Boxes(seen, rng.random(len(seen)), np.zeros(len(seen), int))))
    merged = merge(found, (500, 500)).xyxy
    assert len(merged) == len(animals)
    assert np.abs(merged[:, None] - animals).max(-1).min(0).max() < 2


def test_animals_that_lie_against_each_other_stay_apart():
    cow, pup = (100, 100, 160, 130), (120, 115, 140, 128)
    found = [
        (tile, Boxes(np.array([cow, pup], float), np.array([0.9, 0.8]), np.zeros(2, int)))
        for tile in Tiling((260, 200), (200, 200), 0.5, 768)
    ]
    assert len(merge(found, (260, 200))) == 2


@pytest.mark.parametrize("gsd_m", [0.01, 0.03, 0.08])
def test_the_zoom_shows_the_model_its_own_animal_size(gsd_m, tmp_path, blobs):
    length, side = round(2 / gsd_m), round(20 / gsd_m)
    box = (length, length, 2 * length, length * 3 // 2)
    path = raster(
        tmp_path / "a.tif",
        field(side, side, [box]),
        transform=Affine(gsd_m, 0, 5e5, 0, -gsd_m, 5e6),
    )
    found = detect(path, tmp_path / "a.gpkg", length=(2.0,))
    x0, _, x1, _ = blobs.detect(blobs.tiles[:1])[0].xyxy[0]
    assert x1 - x0 == pytest.approx(blobs.animal_px, abs=2)
    assert pixel_boxes(found)[0] == pytest.approx(box, abs=length / 20)


def test_species_of_very_different_size_get_a_pass_each_and_one_box_an_animal(tmp_path, blobs):
    path = raster(tmp_path / "a.tif", field(900, 900, [(100, 100, 130, 120)]))
    assert len(detect(path, tmp_path / "a.gpkg", find=("elephant", "goose"))) == 1
    assert len({tile.window.size for tile in blobs.tiles}) == 2


def test_tile_is_in_source_pixels(tmp_path, blobs):
    rgb = np.random.default_rng(0).integers(30, 90, (300, 600, 3), dtype="uint8")
    detect(raster(tmp_path / "a.tif", rgb), tmp_path / "a.gpkg", tile=300, overlap=0)
    assert [tile.window for tile in blobs.tiles] == [(0, 0, 300, 300), (300, 0, 600, 300)]
