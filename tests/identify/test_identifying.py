import json
import shutil

import numpy as np
import pandas as pd
import pytest

from helpers import Heard, labels_of, portraits
from skyfauna import api
from skyfauna.errors import UserError
from skyfauna.identify import gallery as galleries
from skyfauna.identify.portraits import Herd, read_gallery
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


def test_a_short_list_finds_what_comparing_everything_does(herd, tmp_path, monkeypatch):
    monkeypatch.setattr(galleries, "_LARGE", 0)
    monkeypatch.setattr(galleries, "_BY_VOTES", 3)
    monkeypatch.setattr(galleries, "_BY_LOOK", 0)
    rows = firsts(api.identify(herd / "known", herd / "asked", tmp_path / "m.csv").output)
    assert rows["individual"][:3].tolist() == ["000", "003", "005"]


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
    rows = firsts(api.identify(tmp_path / "known", tmp_path / "asked", tmp_path / "m.csv").output)
    assert np.array_equal(rows["individual"], [*first])
