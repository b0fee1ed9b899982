import json
import shutil
from contextlib import closing
from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import pytest
import torch

from helpers import Heard, labels_of, portraits
from skyfauna import api
from skyfauna.errors import UserError
from skyfauna.identify import adaptation, comparison
from skyfauna.identify.body import Body
from skyfauna.identify.heading import Heading
from skyfauna.identify.index import Profiles
from skyfauna.identify.keypoints import PATCHES, keypoints_of
from skyfauna.identify.patterns import Patterns, best_matches
from skyfauna.identify.portraits import Herd, read_gallery, read_portrait
from skyfauna.identify.probabilities import Weights
from skyfauna.identify.texture import FINE, GRAINS, Textures, descriptors_of
from skyfauna.settings import IdentifySettings


@pytest.fixture(scope="module")
def herd(tmp_path_factory):
    folder = tmp_path_factory.mktemp("troupeau été")
    portraits(folder / "known", range(6), 2)
    portraits(folder / "asked", [0, 3, 5, 8], 1, seed=1)
    return folder


def table(path):
    return pd.read_csv(path, dtype={"individual": str, "answer": str, "confirmed": str})


def firsts(path):
    return table(path).drop_duplicates("query").set_index("query")


def test_known_animals_are_named_from_any_heading_and_a_stranger_is_new(herd, tmp_path):
    result = api.identify(herd / "known", herd / "asked", tmp_path / "m.csv")
    answers = firsts(result.output)["answer"].to_dict()
    assert answers == {
        "000/0.jpg": "000",
        "003/0.jpg": "003",
        "005/0.jpg": "005",
        "008/0.jpg": "new",
    }
    rows = table(result.output).groupby("query")
    assert (rows["score"].sum() + rows["new"].first()).to_numpy() == pytest.approx(1, abs=1e-4)
    assert rows["score"].is_monotonic_decreasing.all()
    assert (tmp_path / "m.html").read_text().count("data:image/jpeg") == 4 * 6


@pytest.mark.parametrize(("individuals", "each"), [(1, 1), (2, 1), (2, 2), (5, 1)])
def test_a_small_catalogue_names_its_own_animal_and_no_stranger(individuals, each, tmp_path):
    known = portraits(tmp_path / "known", range(individuals), each)
    asked = portraits(tmp_path / "asked", [0, 8, 9, 10], 1, seed=1)
    result = api.identify(known, asked, tmp_path / "m.csv")
    own, *strangers = firsts(result.output)["answer"]
    assert own == "000" and set(strangers) <= {"new", "unsure"}
    assert result.figures["matched"] == 1


@pytest.mark.parametrize("species", ["zebra", "cattle-overhead"])
def test_real_strangers_get_no_name_from_a_catalogue_of_two(species, data, tmp_path):
    pictures = [*read_gallery(data / "identities" / species).values()][:7]
    for number, files in enumerate(pictures):
        folder = tmp_path / (f"known/{number}" if number < 2 else f"asked/{number}")
        folder.mkdir(parents=True)
        shutil.copy(files[len(files) // 2], folder)
    result = api.identify(tmp_path / "known", tmp_path / "asked", tmp_path / "m.csv")
    assert result.figures["new"] + result.figures["unsure"] == 5


def test_no_match_means_new_only_where_known_animals_match_clearly():
    names = [*comparison.KEYPOINTS, *comparison.TEXTURES]
    cues = pd.DataFrame(np.linspace(1, 1.1, 20)[:, None] * [2, 2, 0.02, 0.02], columns=names)
    weak = comparison.Evidence(cues, None, pd.Series(np.full(20, 0.45)))
    for clear_share, is_new in (0.9, True), (0.7, False), (0.1, False):
        decision = Weights(dict.fromkeys(names, 0.7), clear_share).decision(weak, 0.3)
        assert decision.is_new == is_new and not decision.is_named


def test_mirrored_keypoints_are_those_of_the_mirrored_picture(herd):
    rgb = read_portrait(str(herd / "known" / "000" / "0.jpg"))
    plain, flipped = (keypoints_of(one, PATCHES) for one in (rgb, rgb[:, ::-1].copy()))
    fits = Patterns([plain, flipped]).fits(plain.mirrored(), np.arange(2))
    assert fits[1] > 5 * fits[0]


def test_an_answer_depends_on_no_other_query_and_a_bad_one_gets_no_answer(herd, tmp_path):
    (tmp_path / "q").mkdir()
    shutil.copy(herd / "asked" / "003" / "0.jpg", tmp_path / "q" / "=<b>.JPG")
    (tmp_path / "q" / "cut.jpg").write_bytes((herd / "asked" / "003" / "0.jpg").read_bytes()[:900])
    api.identify(herd / "known", herd / "asked", tmp_path / "all.csv")
    result = api.identify(herd / "known", tmp_path / "q", tmp_path / "m.csv", reporter=Heard())
    rows = firsts(result.output)
    assert rows["score"]["'=<b>.JPG"] == firsts(tmp_path / "all.csv")["score"]["003/0.jpg"]
    assert pd.isna(rows["answer"]["cut.jpg"]) and "cannot be read" in rows["problem"]["cut.jpg"]
    assert "<b>.JPG" not in (tmp_path / "m.html").read_text()


def test_a_large_gallery_is_adapted_to_once_and_its_short_list_is_right(
    herd, tmp_path, monkeypatch
):
    monkeypatch.setattr(comparison, "_LARGE", 0)
    monkeypatch.setattr(comparison, "_BY_VOTES", 3)
    monkeypatch.setattr(comparison, "_BY_LOOK", 0)
    known = shutil.copytree(herd / "known", tmp_path / "known", ignore=shutil.ignore_patterns(".*"))
    for name in "first.csv", "later.csv":
        rows = firsts(api.identify(known, herd / "asked", tmp_path / name).output)
        assert rows["individual"][:3].tolist() == ["000", "003", "005"]
        # The later run must neither cross-validate nor build the inverted index again.
        monkeypatch.setattr(comparison.Comparison, "trials", None)
        monkeypatch.setattr(Patterns, "cells", property(lambda patterns: patterns._cells))
    assert table(tmp_path / "first.csv").equals(table(tmp_path / "later.csv"))


def test_what_is_learnt_stays_with_the_catalogue_until_it_changes(herd, tmp_path, monkeypatch):
    runs, known, query = [], tmp_path / "known", herd / "asked" / "000"
    for name in "000", "001":
        shutil.copytree(herd / "known" / name, known / name)
    trials = comparison.Comparison.trials
    monkeypatch.setattr(comparison.Comparison, "trials", lambda *a: runs.append(1) or trials(*a))

    def scores(folder, reporter=None):
        api.identify(folder, query, tmp_path / "m.csv", reporter=reporter or Heard())
        return table(tmp_path / "m.csv")["score"].tolist()

    first, moved = scores(known), known.rename(tmp_path / "moved")
    assert scores(moved) == first and len(runs) == 1
    kept = moved / adaptation.KEPT
    kept.write_bytes(kept.read_bytes().replace(b"weights", b"weighty"))
    assert scores(moved) == first and len(runs) == 2
    (moved / "000" / "1.jpg").rename(moved / "001" / "!.jpg")  # the same order, with another owner
    kept.rename(tmp_path / "old")
    kept.mkdir()
    assert scores(moved, heard := Heard()) != first and "adapt" in heard
    kept.rmdir()
    (tmp_path / "old").rename(kept)
    assert scores(moved) != first and len(runs) == 4


def oval(turn_deg, seed=0):
    """A body with soft blotches, turned clockwise."""
    coat = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(208, 208)), (0, 0), 6)
    y, x = np.indices(coat.shape) - 103.5
    inside = 1 - np.hypot(x / 100, y / 55)
    turn = cv2.getRotationMatrix2D((103.5, 103.5), -turn_deg, 1)
    grey, mask = (
        cv2.warpAffine(one, turn, coat.shape, borderValue=edge)
        for one, edge in ((np.where(inside > 0, 128 + 600 * coat, 0), 0), (inside, -1))
    )
    return Body(grey.clip(0, 255).astype(np.uint8), cv2.resize(mask, (13, 13)).astype("f"))


@pytest.mark.parametrize("turn_deg", [25, 70, 130, 215, 300])
@pytest.mark.parametrize("grain", GRAINS)
def test_texture_finds_a_body_once_its_axis_is_level(turn_deg, grain):
    query = oval(turn_deg, seed=2)
    found_deg = np.angle(query.axis, deg=True) / 2
    assert (found_deg - turn_deg + 90) % 180 == pytest.approx(90, abs=3)
    textures, rows = Textures([oval(0, n) for n in range(5)], [0] * 5, grain), np.arange(5)
    fits, _ = textures.fits(query, [-found_deg, 180 - found_deg], rows, rows)
    assert fits[2] > 3 * np.delete(fits, 2).max()


def test_verification_prefers_a_coat_to_the_same_patches_in_another_order():
    body, rng = oval(0), np.random.default_rng(0)
    coats = [cv2.GaussianBlur(rng.normal(size=(208, 208)), (0, 0), 1.5) for _ in range(4)]
    tiles = coats[0].reshape(13, 16, 13, 16)
    coats[1] = tiles[::-1, :, ::-1].reshape(208, 208)
    bodies = [Body((128 + 200 * one).clip(0, 255).astype(np.uint8), body.mask) for one in coats]
    rows = np.arange(4)
    plain, verified = (
        Textures(bodies, [0] * 4, grain).fits(bodies[0], [0], rows, rows)[0]
        for grain in (replace(FINE, verified=0), FINE)
    )
    assert verified[1] / verified[0] < 0.8 * plain[1] / plain[0]


@pytest.mark.parametrize("shape", [(8, 8), (8, 320), (320, 9)])
def test_blank_slivers_have_finite_features(shape):
    with closing(Profiles("cpu", None, Heard())) as profiles:
        profile = profiles.of(np.zeros((*shape, 3), np.uint8))
    assert all(np.isfinite(one).all() for one in profile.arrays().values())
    assert np.isfinite(descriptors_of(profile.body, GRAINS[0], 50, 30)).all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_best_matches_are_the_greatest_products(dtype, monkeypatch):
    monkeypatch.setattr("skyfauna.identify.patterns.runtime", lambda _: (None, dtype))
    rng = np.random.default_rng(0)
    known, own = rng.integers(-4, 5, (6, 3, 8)) / 4, rng.integers(-4, 5, (20, 8)) / 4
    best = best_matches([*torch.tensor(known)], torch.tensor(own))
    assert np.array_equal(best, (known @ own.T).max(1).clip(0))


def test_a_cue_counts_as_far_as_it_knows_the_gallerys_own_pictures():
    rng, names = np.random.default_rng(0), [*comparison.KEYPOINTS, *comparison.TEXTURES, "look"]
    trials = [(pd.DataFrame(rng.random((20, 5)), columns=names), who) for who in range(20)]
    for cues, who in trials:
        cues.loc[who, "fine"] += 2
    similarity = pd.Series(np.full(20, 0.5))
    trials = [(comparison.Evidence(cues, None, similarity), who) for cues, who in trials]
    weights = Weights.learnt(trials, names).of_cue
    assert weights.pop("fine") > 3 * max(weights.values())


def test_animals_from_above_are_levelled(herd):
    known = Herd("", read_gallery(herd / "known"))
    with closing(Profiles("cpu", None, Heard())) as profiles:
        gallery = [profiles.of(read_portrait(file)) for file in known.files]
    assert not Heading(gallery, known.names).is_upright


def test_the_catalogue_grows_by_what_a_spreadsheet_confirmed(herd, tmp_path):
    known, matches = shutil.copytree(herd / "known", tmp_path / "known"), tmp_path / "m.csv"
    rows = table(api.identify(known, herd / "asked", matches).output)
    first = rows["rank"] == 1
    rows.loc[first, "confirmed"] = ["Yes", "no", "5", "NEW"]
    rows["individual"] = rows["individual"].astype(int)
    rows.to_csv(matches, sep=";", decimal=",", index=False, encoding="cp1252")
    api.identify(known, herd / "asked", matches)
    assert api.catalogue(matches, known).figures == {"added": 3, "new": 1}
    assert api.catalogue(matches, known).figures == {"added": 0, "new": 0}
    sizes = {name: len(files) for name, files in read_gallery(known).items() if len(files) != 2}
    assert sizes == {"000": 3, "005": 3, "animal-0001": 1}
    assert len(pd.read_csv(known / "catalogue.csv")) == 3
    later = portraits(tmp_path / "later", [8], 1, seed=2)
    assert (
        firsts(api.identify(known, later, tmp_path / "n.csv").output)["answer"].item()
        == "animal-0001"
    )
    with pytest.raises(UserError, match="confirmed matches for other queries"):
        api.identify(known, later, matches)


@pytest.mark.parametrize(
    ("said", "cause"), [(["../x", ""], "cannot name"), (["a", "b"], "also given")]
)
def test_a_doubtful_confirmation_adds_nothing(said, cause, herd, tmp_path):
    picture = herd / "asked" / "000" / "0.jpg"
    rows = pd.DataFrame({"query": "q", "individual": "", "confirmed": said, "picture": picture})
    rows.to_csv(tmp_path / "m.csv", index=False)
    with pytest.raises(UserError, match=f"m.csv, line .*{cause}"):
        api.catalogue(tmp_path / "m.csv", tmp_path / "known")
    assert not (tmp_path / "known").exists()


def test_a_picture_that_cannot_be_read_never_enters_the_catalogue(tmp_path):
    (tmp_path / "q.jpg").write_bytes(b"cut short")
    (tmp_path / "m.csv").write_text("query,individual,confirmed,picture\nq,,new,q.jpg\n")
    with pytest.raises(UserError, match=r"q\.jpg"):
        api.catalogue(tmp_path / "m.csv", tmp_path / "known")
    assert not (tmp_path / "known").exists()


def test_detections_start_a_catalogue_that_knows_them_in_the_next_photo(simulated, tmp_path):
    (known := tmp_path / "known").mkdir()
    truth = json.loads((simulated / "truth.json").read_text())["annotations"]
    shown = [[box["individual"] for box in truth if box["image_id"] == n] for n in range(34)]
    first = max(range(33), key=lambda n: len({*shown[n]} & {*shown[n + 1]}))
    for name, number in (("a", first), ("b", first + 1)):
        api.import_labels(
            labels_of(simulated, tmp_path / "l.json", [number]), tmp_path / f"{name}.gpkg"
        )
        rows = table(
            api.identify(known, tmp_path / f"{name}.gpkg", tmp_path / f"{name}.csv").output
        )
        if name == "a":
            assert set(rows["answer"]) == {"new"}
            rows.assign(confirmed="new").to_csv(tmp_path / "a.csv", index=False)
            assert api.catalogue(tmp_path / "a.csv", known).figures["new"] == len(rows) > 1
    before, after = shown[first : first + 2]
    named = [before[int(name[-4:]) - 1] for name in firsts(tmp_path / "b.csv")["individual"]]
    again = [(who, name) for who, name in zip(after, named, strict=True) if who in before]
    assert again and all(who == name for who, name in again)


def test_mistakes_are_explained(herd, tmp_path):
    with pytest.raises(UserError, match=r"0\.jpg belongs to no individual"):
        api.identify(herd / "known" / "000", herd / "asked", tmp_path / "m.csv")
    with pytest.raises(UserError, match="three times"):
        IdentifySettings(triplet=("a.jpg",))
    (tmp_path / "m.csv").write_text("my,own\n1,2\n")
    with pytest.raises(UserError, match="would be lost"):
        api.identify(herd / "known", herd / "asked", tmp_path / "m.csv")


def test_real_zebras_are_told_apart(data, tmp_path):
    first = dict([*read_gallery(data / "identities" / "zebra").items()][:4])
    for part, half in zip(("known", "asked"), Herd("zebra", first).halves(), strict=True):
        for name, files in half.pictures.items():
            (tmp_path / part / name).mkdir(parents=True)
            for file in files[: 2 if part == "known" else 1]:
                shutil.copy(file, tmp_path / part / name)
    sideways = next((tmp_path / "asked").glob("*/*"))
    cv2.imwrite(str(sideways), np.rot90(cv2.imread(str(sideways))))
    rows = firsts(api.identify(tmp_path / "known", tmp_path / "asked", tmp_path / "m.csv").output)
    assert np.array_equal(rows["individual"], [*first])
