"""Nothing is skipped, overwritten or left behind unasked, whatever the files are called."""

import os
import sys
from pathlib import Path

import pytest
import shapely
from geopandas import GeoDataFrame
from hypothesis import example, given, settings
from hypothesis import strategies as st

from helpers import Heard, detect, field, photo, raster
from skyfauna import api
from skyfauna.errors import UserError
from skyfauna.imagery.folders import image_files
from skyfauna.imagery.raster import Raster
from skyfauna.layers.reader import Layers, read_layers
from skyfauna.layers.writer import write_layers
from skyfauna.settings import DetectSettings, ExportSettings

SEAL, BOX = DetectSettings(find=("seal",)), (100, 100, 130, 116)
LATIN_1 = os.fsdecode(b"\xeele")
names = st.text("a !;?#%&:,='\"()[]{}$*\té島" + LATIN_1, min_size=1, max_size=5)
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="Others forbid some of these names.")


def listing(folder):
    return sorted(path.name for path in folder.iterdir())


@on_linux
@settings(max_examples=25)
@given(names, names, st.sampled_from([".gpkg", ".geojson"]))
@example("Seals!", "count!final", ".gpkg")
@example("a", "a;b", ".gpkg")
@example(LATIN_1, LATIN_1, ".gpkg")
def test_any_name_is_written_and_read_as_itself(tmp_path_factory, folder, stem, suffix):
    (folder := tmp_path_factory.mktemp("names") / folder).mkdir()
    image = raster(folder.parent / "a.tif", field(8, 6)).rename(folder / f"{stem}.tif")
    gaps = GeoDataFrame({"image": [str(image)]}, geometry=[shapely.box(0, 0, 1, 1)], crs=4326)
    write_layers(Layers({"gaps": gaps}), output := folder / (stem + suffix))
    assert listing(folder) == sorted([image.name, output.name])
    (stored,) = read_layers(output, "gaps").frames["gaps"]["image"]
    assert Raster(stored).whole.size == (8, 6)


@on_linux
def test_a_survey_runs_through_with_awkward_names(tmp_path, blobs, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("final.gpkg").write_text("the user's own")
    photo(Path("Seals!", f"{LATIN_1}.jpg"), boxes=[BOX])
    Path("Seals!", f"{LATIN_1}2.jpg").write_text("no photo")
    output = Path("Seals!", "count!final.gpkg")
    api.detect(["Seals!"], output, SEAL, reporter=Heard())
    assert api.link(output, "a;b.gpkg", reporter=Heard()).figures["individuals"] == 1
    assert api.export("a;b.gpkg", "set", ExportSettings(format="yolo")).figures["rows"] == 1
    assert api.export("a;b.gpkg", "a.csv", ExportSettings(format="darwin-core"), Heard()).figures
    assert api.report("a;b.gpkg", "r.html", reporter=Heard()).figures["total"] == 1
    assert Path("final.gpkg").read_text() == "the user's own"


def test_a_linked_subfolder_is_read_once_even_in_a_loop(tmp_path):
    photos = [photo(tmp_path / folder / "a.jpg") for folder in ("card", "elsewhere")]
    (tmp_path / "card" / "more").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere" / "back").symlink_to(tmp_path / "card")
    assert image_files(tmp_path / "card") == list(map(str, photos))


def test_a_subfolder_that_cannot_be_read_stops_the_run(tmp_path, monkeypatch):
    photo(tmp_path / "a.jpg")
    (tmp_path / "unplugged").symlink_to(tmp_path / "gone")
    with pytest.raises(UserError, match=r"unplugged cannot be read .*would be missed"):
        image_files(tmp_path)
    (tmp_path / "unplugged").unlink()
    photo(tmp_path / "locked" / "a.jpg")
    entries = Path.iterdir

    def locked(folder):  # no permission binds an administrator, who may be running this
        if folder.name == "locked":
            raise PermissionError(13, "Permission denied")
        return entries(folder)

    monkeypatch.setattr(Path, "iterdir", locked)
    with pytest.raises(UserError, match=r"locked cannot be read \(Permission denied\)"):
        image_files(tmp_path)


@pytest.fixture
def survey(tmp_path, blobs):
    detect(photo(tmp_path / "a.jpg", boxes=[BOX]), tmp_path / "a.gpkg")
    (tmp_path / "out").mkdir()
    return tmp_path / "a.gpkg"


def test_the_users_own_file_at_a_side_files_name_is_kept(survey):
    (own := survey.parent / "out" / "sheep.links.csv").write_text("name,url\nflock,here\n")
    api.export(survey, own.with_name("sheep.csv"))
    own = own.rename(own.with_name("sheep.individuals.csv"))
    with pytest.raises(UserError, match=r"sheep\.individuals\.csv is not Skyfauna's"):
        api.link(survey, own.with_name("sheep.csv"))
    assert own.read_text() == "name,url\nflock,here\n"


def test_an_output_of_its_own_at_a_side_files_name_is_kept(survey):
    placed = survey.parent / "out" / "sheep.footprints.geojson"
    api.footprints([survey.with_suffix(".jpg")], placed)
    for _ in range(2):
        api.export(survey, placed.with_name("sheep.geojson"))
    with pytest.raises(UserError, match="is an input"):
        detect(placed, placed.with_name("sheep.geojson"))
    assert placed.exists()


@pytest.mark.parametrize(
    ("kind", "name"), [("csv", "s.csv"), ("darwin-core", "s.csv"), ("geojson", "s.geojson")]
)
def test_a_coarse_export_leaves_no_exact_places_of_ours_and_names_the_rest(kind, name, survey):
    api.link(survey, output := survey.parent / "out" / name)
    assert len(listing(output.parent)) > 3
    output.with_name("s.kml").write_text("the user's own")
    api.export(survey, output, ExportSettings(format=kind, coarsen=10_000), heard := Heard())
    assert listing(output.parent) == [name, "s.kml"]
    assert "may hold exact places: s.kml" in heard


def test_boxes_under_the_threshold_are_not_called_doubted_detections(tmp_path, blobs):
    for n in range(3):
        photo(tmp_path / "p" / f"{n}.jpg", 0, 3 * n, 2 * n, [BOX] if n == 1 else [])
    blobs.score, wanted = 0.38, DetectSettings(find=("seal",), threshold=0.4)
    result = api.survey([tmp_path / "p"], tmp_path / "out", wanted, reporter=(heard := Heard()))
    assert result.figures["detections"] == 0
    assert "doubted" not in heard
