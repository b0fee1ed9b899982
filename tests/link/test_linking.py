import json
import shutil
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import PIL.Image
import pytest
import shapely
from herds import Plan, fly
from hypothesis import given, settings
from hypothesis import strategies as st
from linking import ALIGNED, COLONIES, DENSE, colony, goat_tracks, many_herds, with_turned_photo
from pair_scores import pair_f1

from helpers import NOON, Heard, coco, photo, read
from skyfauna import api
from skyfauna.errors import UserError
from skyfauna.events import QUIET
from skyfauna.identify.embedding import Dino
from skyfauna.identify.unireid import Guided
from skyfauna.imagery.photo import Photo
from skyfauna.layers.reader import as_detections, as_footprints
from skyfauna.link.pictures import EMBEDDED_PX, level_crop, level_features
from skyfauna.link.sightings import Told, link_sightings
from skyfauna.settings import FootprintSettings, LinkSettings
from skyfauna.simulate.pictures import animal, paint, pasture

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


def link(found, photos, **more):
    layers = as_detections(found, "found"), as_footprints(photos, "photos")
    frames, counts = link_sightings(*layers, LinkSettings(), Heard(), **more)
    return frames | {"counts": counts}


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
    assert pair_f1(layers["detections"]["who"], layers["detections"]["individual"]) > 0.95


def test_a_still_colony_is_counted_once():
    seals = herd(400, 30) + np.random.default_rng(0).uniform(-0.3, 0.3, (400, 2))
    layers = link(*survey(lambda t: seals, label="harbor seal", missed=0.05))
    assert len(layers["individuals"]) == pytest.approx(400, rel=0.01)


def test_far_herds_species_and_occasions_stay_apart():
    two_herds = np.vstack([herd(5, 6), herd(5, 6) + np.array([150, 0])])
    assert len(link(*survey(lambda t: two_herds, lines=(0, 150)))["individuals"]) == 10
    found, photos = survey(lambda t: herd(5, 10), lines=(10, 10))
    assert len(link(found, photos)["individuals"]) == 5
    assert len(link(found, photos.assign(occasion=photos["line"]))["individuals"]) == 10


def test_an_evenly_spaced_colony_is_not_shifted_by_a_row_under_compass_errors():
    rng = np.random.default_rng(0)
    cells = np.column_stack(np.divmod(rng.permutation(22**2)[:420], 22)) - 11
    places = (cells + rng.uniform(-0.25, 0.25, cells.shape)) @ (1, 1j)
    plan = Plan(3, 48, 8, 4, across_m=30, along_m=24, yaw_error_deg=2)
    layers = link(*fly(lambda t: places, plan, "penguin", rng))
    assert layers["counts"]["1"]["count"] == pytest.approx(420, rel=0.02)
    assert pair_f1(*(layers["detections"][name] for name in ("animal", "individual"))) > 0.9


def test_lines_are_found_from_the_footprints_where_none_are_given():
    found, photos = survey(lambda t: np.add(herd(12, 15, apart_m=2), (0.15 * t, 0.2 * t)))
    assert len(link(found, photos.drop(columns="line"))["individuals"]) == 12


def test_a_still_colony_is_counted_narrowly_with_half_of_its_sightings_missed():
    sightings, photos = colony(3, 300, 0.9, "harbor seal", replace(ALIGNED, missed=0.5), 0.7)
    found, true = link(sightings, photos)["counts"]["1"], sightings["animal"].nunique()
    assert found["count"] == pytest.approx(true, rel=0.01)
    assert true - 9 <= found["low"] <= true <= found["high"] <= true + 9


@pytest.mark.parametrize("seed", [100, 102])  # a narrow vote; two photos turned 8° apart
def test_no_photo_of_a_packed_colony_is_fitted_a_row_out(seed):
    sightings, photos = colony(seed, *COLONIES["seals, 30% missed, not aligned"][:-1])
    found, true = link(sightings, photos)["counts"]["1"], sightings["animal"].nunique()
    assert found["count"] == pytest.approx(true, rel=0.01)
    assert found["low"] <= true <= found["high"]


@pytest.mark.parametrize(("degrees", "error"), [(-18, 0.01), (70, 1)])
def test_a_turned_photo_of_a_colony_is_fitted_or_else_widens_the_interval(degrees, error):
    plan = replace(ALIGNED, lines=2, length_m=32, missed=0.3, photo_error_m=1.5, yaw_error_deg=2)
    sightings, photos = with_turned_photo(colony(0, 250, 0.9, "harbor seal", plan, 0.7), degrees)
    found, true = link(sightings, photos)["counts"]["1"], sightings["animal"].nunique()
    assert found["count"] == pytest.approx(true, rel=error)
    assert found["low"] <= true <= found["high"]


@pytest.mark.parametrize(("photos", "gap_m"), [(8, 10), (40, 10), (40, 14)])
def test_lone_animals_either_side_of_a_narrow_forward_overlap_stay_apart(photos, gap_m):
    """Photos are 36 m apart and 40 m long. Each animal is in one, near the next one's animal."""
    steps = np.arange(photos)
    places = 1j * (36 * (steps - steps.mean()) + (18 - gap_m / 2) * (-1) ** steps)
    plan = Plan(1, 36 * (photos - 1), 0, 9, 0, 4, 60, 40, photo_error_m=1, missed=0)
    found = link(*fly(lambda _: places, plan, "zebra", np.random.default_rng(1)))["counts"]["1"]
    assert found["count"] == photos


def test_the_interval_holds_lone_animals_either_side_of_a_narrow_side_overlap():
    places = np.add.outer([-5, 5], 70j * np.arange(-2.5, 3)).ravel()
    plan = Plan(2, 450, 54, photo_error_m=1, missed=0)
    found = link(*fly(lambda _: places, plan, "zebra", np.random.default_rng(1)))["counts"]["1"]
    assert found["low"] <= 12 <= found["high"]


def test_herds_that_drift_the_way_the_lines_advance_are_not_counted_again(data):
    runs = [many_herds(1250, goat_tracks(0), seed) for seed in range(3)]
    found = pd.DataFrame(link(*one)["counts"]["1"] for one in runs)
    true = pd.Series(sightings["animal"].nunique() for sightings, _ in runs)
    assert true.between(found["low"], found["high"]).all()
    assert found["count"].sum() == pytest.approx(true.sum(), rel=0.1)


def test_a_herd_is_not_one_seen_lines_before_if_the_lines_between_would_have_shown_it():
    first = herd(12, 15, apart_m=2) - (15, 0)
    both = np.vstack([first, first + np.array([80, 0])])
    found, photos = survey(lambda t: both, lines=(0, 20, 40, 60, 80))
    found = found[found["image"].str[0].isin(["0", "4"])]
    photos["time"] += pd.to_timedelta(100 * photos["line"], "s")
    assert link(found.assign(label="zebra"), photos)["counts"]["1"]["count"] == 24


def test_neighbours_that_swap_boxes_in_some_of_many_photos_are_not_counted_twice():
    plan = replace(DENSE, lines=5, length_m=45, yaw_error_deg=2)
    sightings, photos = colony(0, 250, 1.0, "penguin", plan, None)
    found = link(sightings, photos)["counts"]["1"]
    assert found["count"] == pytest.approx(250, abs=2)
    assert found["low"] <= 250 <= found["high"]


def scattered(rng, side_m=25):
    return rng.uniform(-side_m / 2, side_m / 2, (16, 2)) @ (1, 1j)


@pytest.mark.parametrize(("missed", "false_a_photo"), [(0.1, 0.3), (0.4, 0)])
def test_false_boxes_and_misses_are_told_apart_though_all_score_alike(missed, false_a_photo):
    counts = []
    for rng in map(np.random.default_rng, range(4)):
        places, plan = scattered(rng), Plan(missed=missed, false_a_photo=false_a_photo)
        sightings, photos = fly(lambda _, places=places: places, plan, "goat", rng)
        counts.append(link(sightings.assign(score=0.7), photos)["counts"]["1"]["count"])
    assert np.mean(counts) == pytest.approx(16, abs=1)


def test_rejected_boxes_teach_that_a_lone_box_is_false():
    rng = np.random.default_rng(0)
    places = scattered(rng)
    sightings, photos = fly(lambda _: places, Plan(missed=0.4, false_a_photo=0.4), "goat", rng)
    false = sightings.index[sightings["animal"] < 0]
    sightings = sightings.assign(score=0.7, status="unreviewed")

    def confidence(rows):
        layers = link(rows, photos)
        own = layers["detections"].query("animal < 0 and status == 'unreviewed'")["individual"]
        return layers["individuals"].set_index("individual")["confidence"][own].mean()

    untold = confidence(sightings.drop(false[3:]))
    sightings.loc[false[3:], "status"] = "rejected"
    assert confidence(sightings) < untold / 2


@pytest.mark.parametrize("course", [1, -1, 1j])
def test_a_travelling_herd_is_followed_or_its_interval_holds_it(course):
    rng = np.random.default_rng(1)
    places, own = scattered(rng), scattered(rng, 0.2)
    sightings, photos = fly(
        lambda t: places + (0.5 * course + own) * (t - 115), Plan(), "goat", rng
    )
    found = link(sightings, photos)["counts"]["1"]
    assert found["low"] <= 16 <= found["high"] and found["count"] <= 19


def test_unireid_runs_inside_link_in_place_of_the_usual_embedding(simulated, tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).parents[1] / "released" / "unireid-1.zip", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Dino, "__call__", lambda *_: 1 / 0)
    monkeypatch.setattr("skyfauna.link.appearance._SURE", 2)  # so that every link is looked at
    embedded, call = [], Guided.__call__
    monkeypatch.setattr(
        Guided, "__call__", lambda *given: embedded.extend(given[1]) or call(*given)
    )
    found = api.import_labels(simulated / "truth.json", tmp_path / "a.gpkg").output
    result = api.link(found, linking=LinkSettings(unireid=tmp_path / "unireid"))
    truth = json.loads((simulated / "truth.json").read_text())["annotations"]
    assert len(embedded) > 20
    assert result.figures["individuals"] == len({box["individual"] for box in truth})


def test_each_photo_is_decoded_once_and_none_on_linking_again(simulated, tmp_path, monkeypatch):
    def embed(_, crops):
        embedded.extend(crops)
        return np.array([np.sort(one.reshape(-1, 3), 0)[::500].T for one in crops], np.float32)

    embedded, decoded, opened = [], [], Photo.opened
    labels, as_tagged = simulated / "truth.json", FootprintSettings(align=False)
    found = api.import_labels(labels, tmp_path / "a.gpkg", placement=as_tagged).output
    monkeypatch.setenv("SKYFAUNA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("skyfauna.link.appearance._SURE", 2)  # so that every link is looked at
    monkeypatch.setattr("skyfauna.link.appearance._MOST_PICTURES", 30)
    monkeypatch.setattr("skyfauna.link.appearance._EXAMPLES", 4)
    monkeypatch.setattr(Dino, "__call__", embed)
    monkeypatch.setattr(Photo, "opened", lambda *a: decoded.append(a[0].location) or opened(*a))
    for _ in range(2):
        api.link(found)
        assert 1 < len(decoded) == len(set(decoded))
        assert 2 * 8 < len(embedded) <= 2 * 30  # each is embedded both ways round


def test_the_interval_is_wide_only_where_links_are_in_doubt():
    still = link(*survey(lambda t: herd(10, 15, apart_m=3)))["counts"]["1"]
    assert (still["low"], still["count"], still["high"]) == (10, 10, 10)
    found, photos = survey(lambda t: herd(20, 20, int(t // 28), 2), lines=(0, 36))
    mixed = link(found, photos)["counts"]["1"]
    assert mixed["low"] < mixed["high"] - 1


def test_repeats_confirm_a_weak_box_and_overlaps_contradict_a_lone_one():
    found, photos = survey(lambda t: herd(6, 15, apart_m=3))
    found["score"] = np.where(found["who"] == 0, 0.35, 0.8)
    lone = found[found["image"] == "1-5.jpg"][:1].assign(who=9, score=0.6)
    lone = lone.set_geometry([shapely.Point(*ORIGIN + np.array([12, 32.5]))], crs=found.crs)
    layers = link(pd.concat([found, lone], ignore_index=True), photos, told=Told(threshold=0.45))
    of_who = layers["detections"].groupby("who")["individual"].first()
    animals = layers["individuals"].set_index("individual").loc[of_who].set_axis(of_who.index)
    assert animals["counted"].tolist() == [True] * 6 + [False]
    assert animals["confidence"][9] < 0.3 < 0.45 < animals["confidence"][0]


@settings(max_examples=10)
@given(st.integers(0, 999))
def test_any_verdicts_on_pairs_are_obeyed(seed):
    found, photos = survey(lambda t: herd(5, 10), missed=0.2, seed=seed)
    shown_once = found.sample(frac=1, random_state=seed).drop_duplicates("image").index
    same, different = np.split(shown_once.to_numpy()[:6].reshape(3, 2), [2])
    linked = link(found, photos, told=Told(same, different))["detections"]
    who = linked["individual"].to_numpy()
    assert (who[same[:, 0]] == who[same[:, 1]]).all()
    assert (who[different[:, 0]] != who[different[:, 1]]).all()
    assert not linked.duplicated(["image", "individual"]).any()


def test_verdicts_made_in_the_layers_survive_a_rerun_from_another_tools_points(tmp_path):
    found, photos = survey(lambda t: herd(6, 15, apart_m=3))
    found.to_file(theirs := tmp_path / "theirs.gpkg")
    photos.to_file(tmp_path / "photos.gpkg")
    arguments = theirs, (output := tmp_path / "out.gpkg"), tmp_path / "photos.gpkg"
    api.link(*arguments)
    links, rows = read(output, "links"), read(output, "detections")
    parted = links.loc[links["seconds"].idxmax()]
    links.loc[parted.name, "status"] = "rejected"
    wrong = (
        rows["individual"] == rows["individual"][rows["individual"] != parted["individual"]].iloc[0]
    )
    rows.loc[wrong, "status"] = "rejected"
    links.to_file(output, layer="links")
    rows.to_file(output, layer="detections")
    for _ in range(2):
        api.link(*arguments)
        who = read(output, "detections").set_index("id")["individual"]
        assert who[parted["from_id"]] != who[parted["to_id"]]
        assert who.isna().tolist() == wrong.tolist()
        assert read(output, "reviews")["verdict"].tolist().count("different") == 1


@pytest.mark.parametrize("identical", [False, True])
def test_real_appearance_untangles_animals_only_if_their_coats_differ(identical, tmp_path):
    start, rng = herd(8, 9, apart_m=3), np.random.default_rng(0)
    found, photos = survey(lambda t: start if t < 25 else herd(8, 9, 1, 1.5), lines=(10, 20))
    coats, embed = [animal(rng) for _ in range(8)], Dino("auto", QUIET, EMBEDDED_PX)

    def crops(rows, asked):
        for who in rows["who"].to_numpy()[asked]:
            rgb = pasture(rng, (160, 160), 0.025)
            box = paint(rgb, coats[0 if identical else who], (80, 80), 90, rng.uniform(0, 6.3))
            PIL.Image.fromarray(rgb).save(tmp_path / "a.png")
            with (image := Photo(str(tmp_path / "a.png"))).opened() as read_window:
                yield level_crop(image, read_window, np.array(box))

    def features(rows, asked):
        return level_features(crops(rows, asked), embed)

    blind, seeing = (
        link(found, photos, looks=looks)["detections"]
        for looks in (None, partial(partial, features))
    )
    assert pair_f1(blind["who"], blind["individual"]) < 0.7
    like = blind["individual"] if identical else blind["who"]
    assert pair_f1(like, seeing["individual"]) > (0.8 if identical else 0.99)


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
    assert 14 <= figures["individuals"] <= 20
    assert figures["across_lines"] >= 8


def test_a_later_verdict_in_the_output_outlasts_an_earlier_one_in_the_input(tmp_path):
    found, photos = survey(lambda t: herd(3, 15, apart_m=3))
    found.assign(confidence=1, sightings=0).to_file(tmp_path / "theirs.gpkg")
    photos.to_file(tmp_path / "photos.gpkg")
    first = api.link(tmp_path / "theirs.gpkg", tmp_path / "a.gpkg", tmp_path / "photos.gpkg").output
    for file, status in ((first, "accepted"), (tmp_path / "b.gpkg", "rejected")):
        rows, links = read(file, "detections"), read(file, "links")
        rows.loc[len(rows) - 1, "status"] = links.loc[0, "status"] = status
        rows.to_file(file, layer="detections")
        links.to_file(file, layer="links")
        second = api.link(first, tmp_path / "b.gpkg").output
    assert read(second, "detections")["status"].iloc[-1] == "rejected"
    assert read(second, "links")["status"][0] == "rejected"
    assert api.export(first, tmp_path / "a.csv").figures["rows"] == 3


@pytest.mark.parametrize("score", [None, 0.0])
def test_marks_with_no_usable_score_are_all_counted_once(score):
    found, photos = survey(lambda t: herd(6, 15, apart_m=3))
    assert link(found.assign(score=score), photos)["counts"]["1"]["count"] == 6
    assert link(found.drop_duplicates("who"), photos)["individuals"]["counted"].all()


def test_evenly_spaced_animals_are_not_one_that_keeps_up_with_the_camera(tmp_path):
    box = (100, 92, 130, 108)
    boxes = {photo(tmp_path / f"{n}.jpg", 0, 15 * n, 2 * n, [box]).name: [box] for n in range(10)}
    labels, as_tagged = coco(tmp_path / "l.json", boxes), FootprintSettings(align=False)
    found = api.import_labels(labels, placement=as_tagged).survey
    assert api.link(found, linking=LinkSettings(appearance=False)).figures["individuals"] == 10
