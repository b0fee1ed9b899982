import json
from datetime import timedelta

import geopandas
import numpy as np
import PIL.Image
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import NOON, Heard, read
from skyfauna import api
from skyfauna.errors import UserError
from skyfauna.events import QUIET
from skyfauna.imagery.photo import Photo
from skyfauna.layers.reading import as_detections, as_footprints
from skyfauna.link.embedding import Embedder, level_crop
from skyfauna.link.linking import link_sightings
from skyfauna.settings import LinkSettings
from skyfauna.simulate.drawing import animal, paint, pasture

ORIGIN = np.array([500_000, 5_200_000])


def survey(where, error_m=1.0, missed=0.0, label="goat", seed=0, lines=(0, 20, 40)):
    """Photos of 40 x 30 m, 10 m and 2 s apart. `where(seconds)` gives each animal's place."""
    rng, photos, rows = np.random.default_rng(seed), [], []
    for line, east in enumerate(lines):
        for step, north in enumerate(range(0, 100, 10)[:: -1 if line % 2 else 1]):
            seconds, name, shift = (
                30 * line + 2 * step,
                f"{line}-{step}.jpg",
                rng.normal(0, error_m, 2),
            )
            frame = shapely.box(east - 20, north - 15, east + 20, north + 15)
            moved = shapely.transform(frame, (ORIGIN + shift).__add__)
            photos.append((name, NOON + timedelta(seconds=seconds), line + 1, error_m, moved))
            for who, place in enumerate(where(seconds)):
                if shapely.contains_xy(frame, *place) and rng.random() >= missed:
                    seen = ORIGIN + place + shift + rng.normal(0, 0.1, 2)
                    rows.append((name, label, who, shapely.Point(seen)))
    return (
        geopandas.GeoDataFrame(rows, columns=["image", "label", "who", "geometry"], crs=32632),
        geopandas.GeoDataFrame(
            photos, columns=["image", "time", "line", "error_m", "geometry"], crs=32632
        ),
    )


def link(found, photos, embed=None):
    layers = as_detections(found, "found"), as_footprints(photos, "photos")
    return link_sightings(*layers, LinkSettings(), embed, Heard())


def herd(size, side_m, seed=0, apart_m=1.0):
    cells = np.random.default_rng(seed).permutation(int(side_m / apart_m) ** 2)[:size]
    return np.column_stack(np.divmod(cells, int(side_m / apart_m))) * apart_m + (10, 40)


@settings(max_examples=15)
@given(st.integers(0, 999), st.integers(1, 40), st.floats(0, 4), st.floats(0, 0.5))
def test_every_row_is_kept_and_no_individual_is_twice_in_a_photo(seed, size, error_m, missed):
    found, photos = survey(lambda t: herd(size, 15, seed) + 0.1 * t, error_m, missed, seed=seed)
    layers = link(found, photos)
    rows = layers["detections"]
    assert rows["who"].tolist() == found["who"].tolist()
    assert not rows.duplicated(["image", "individual"]).any()
    assert layers["individuals"]["sightings"].sum() == len(rows)
    assert len(layers["links"]) == len(rows) - len(layers["individuals"])
    assert layers["links"]["probability"].between(0, 1).all()


def test_a_tight_flock_is_counted_under_gps_error_larger_than_its_spacing():
    rows = link(*survey(lambda t: herd(25, 10), error_m=3, missed=0.1))["detections"]
    assert rows["individual"].nunique() == pytest.approx(25, abs=1)


def test_a_walking_herd_is_followed_across_lines():
    layers = link(*survey(lambda t: np.add(herd(12, 15, apart_m=2), (0.15 * t, 0.2 * t))))
    assert len(layers["individuals"]) == 12
    assert layers["individuals"]["lines"].min() >= 2
    assert layers["detections"].groupby("individual")["who"].nunique().max() == 1


def test_a_still_colony_is_counted_once():
    colony = herd(400, 30) + np.random.default_rng(0).uniform(-0.3, 0.3, (400, 2))
    layers = link(*survey(lambda t: colony, label="harbor seal", missed=0.05))
    assert len(layers["individuals"]) == pytest.approx(400, rel=0.03)


def test_far_herds_species_and_occasions_stay_apart():
    two_herds = np.vstack([herd(5, 6), herd(5, 6) + np.array([150, 0])])
    assert len(link(*survey(lambda t: two_herds, lines=(0, 150)))["individuals"]) == 10
    found, photos = survey(lambda t: herd(5, 10), lines=(10, 10))
    assert len(link(found, photos)["individuals"]) == 5
    assert len(link(found, photos.assign(occasion=photos["line"]))["individuals"]) == 10


def test_appearance_untangles_animals_that_changed_places():
    start = herd(8, 9, apart_m=3)
    found, photos = survey(lambda t: start if t < 25 else start[::-1], lines=(10, 20))

    def coats(rows):
        return np.eye(8)[rows["who"]] + np.random.default_rng(0).normal(0, 0.1, (len(rows), 8))

    def pure(rows):
        return (rows.groupby("individual")["who"].nunique() == 1).mean()

    assert pure(link(found, photos)["detections"]) < 0.5
    rows = link(found, photos, coats)["detections"]
    assert (pure(rows), rows["individual"].nunique()) == (1, 8)


def test_the_real_embedding_knows_a_coat_from_any_heading(tmp_path):
    rng = np.random.default_rng(0)
    coats, crops = [animal(rng) for _ in range(6)], []
    for coat in coats * 2:
        rgb = pasture(rng, (200, 200), 0.025)
        box = paint(rgb, coat, (100, 100), 90, rng.uniform(0, 6.3))
        PIL.Image.fromarray(rgb).save(tmp_path / "a.png")
        with (image := Photo(str(tmp_path / "a.png"))).opened() as read_window:
            crops.append(level_crop(image, read_window, np.array(box)))
    vectors = Embedder("auto", QUIET)(crops)
    vectors -= vectors.mean(0)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines, same = vectors[:6] @ vectors[6:].T, np.eye(6, dtype=bool)
    assert cosines[same].mean() > cosines[~same].mean() + 0.15  # chance gives no lead


def test_another_tools_layer_links_without_its_photos(tmp_path):
    found, photos = survey(lambda t: herd(6, 15, apart_m=3))
    found["id"], found["status"] = (
        found.index * 7 + 3,
        np.where(found["who"] == 0, "Rejected", None),
    )
    found.to_crs(4326).to_file(tmp_path / "theirs.geojson")
    photos.assign(image="photos/" + photos["image"]).to_file(tmp_path / "photos.gpkg")
    result = api.link(tmp_path / "theirs.geojson", tmp_path / "out.gpkg", tmp_path / "photos.gpkg")
    rows = read(tmp_path / "out.gpkg", "detections")
    assert result.figures["individuals"] == 5
    assert rows["id"].tolist() == found["id"].tolist()
    assert rows["individual"].isna().tolist() == (found["who"] == 0).tolist()
    found.drop(columns="image").to_file(tmp_path / "theirs.geojson")
    with pytest.raises(UserError, match="needs a field 'image'"):
        api.link(tmp_path / "theirs.geojson", tmp_path / "out.gpkg")


def test_the_simulated_herd_is_linked_as_it_truly_is(simulated, tmp_path):
    api.import_labels(simulated / "truth.json", tmp_path / "a.gpkg")
    api.link(tmp_path / "a.gpkg", tmp_path / "b.gpkg")
    truth = [
        box["individual"]
        for box in json.loads((simulated / "truth.json").read_text())["annotations"]
    ]
    pairs = set(zip(truth, read(tmp_path / "b.gpkg", "detections")["individual"], strict=True))
    assert len(pairs) == len(set(truth)) == len({found for _, found in pairs})


def test_the_real_flock_on_two_lines_is_one_flock(data, tmp_path):
    api.import_labels(data / "flights" / "thermal-sheep" / "labels.json", tmp_path / "a.gpkg")
    figures = api.link(
        tmp_path / "a.gpkg", tmp_path / "b.gpkg", linking=LinkSettings(appearance=False)
    ).figures
    assert 13 <= figures["individuals"] <= 30
    assert figures["across_lines"] >= 8
