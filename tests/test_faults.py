"""An unlucky day. Inputs and reviews stay whole, and no half-written output looks whole."""

import os
import resource
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from helpers import ROOT, Heard, detect, edit, field, photo, raster, read
from skyfauna import api, hub
from skyfauna.cli.main import run
from skyfauna.errors import ImageError, UserError
from skyfauna.imagery.raster import Raster
from skyfauna.outputs import check_output, claimed, replacing
from skyfauna.settings import DetectSettings, LinkSettings

BOXES = [(100, 100, 130, 116), (400, 300, 430, 316)]


@pytest.fixture
def folder(tmp_path, blobs):
    """Three photos, and their detections with one verdict."""
    for n in range(3):
        photo(
            tmp_path / "survey" / "photos" / f"{n}.jpg",
            east=40 * n,
            seconds=n,
            boxes=[*BOXES[: n + 1], (9, 9 + n, 39, 25)],
        )
    detect(tmp_path / "survey" / "photos", tmp_path / "survey" / "a.gpkg")
    edit(tmp_path / "survey" / "a.gpkg", "UPDATE detections SET status = 'rejected' WHERE id = 1")
    return tmp_path / "survey"


def files_in(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@contextmanager
def disk_with_room_for(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_kills_lose_nothing():
    """A sample. benchmarks/kills.py runs every command."""
    words = [sys.executable, ROOT / "benchmarks" / "kills.py", "6", "search", "audit", "export"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.stdout.endswith("6 kills, 0 faults\n"), done.stdout + done.stderr


@pytest.mark.parametrize("moves", range(3))
def test_files_that_belong_together_are_never_mixed(moves, tmp_path, monkeypatch):
    names, move = ["model.json", "card", "weights"], Path.replace
    for name in names:
        (tmp_path / name).write_text("old")
    allowed = [move] * moves

    def dying(*paths):
        if not allowed:
            raise KeyboardInterrupt
        allowed.pop()(*paths)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", dying)
        with replacing(tmp_path / "model.json") as scratch:
            for name in names:
                scratch.with_name(name).write_text("new")
    assert not (tmp_path / "model.json").exists()
    check_output(tmp_path / "model.json", ())
    assert {f.name: f.read_text() for f in tmp_path.iterdir()} == dict.fromkeys(names, "new")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["b.gpkg", "b.geojson", "b.csv", "b.html", "set"])
def test_a_disk_that_fills_at_any_point_changes_nothing(name, folder):
    def write():
        if name in ("b.html", "set"):
            return (api.report if "." in name else api.export)(folder / "a.gpkg", folder / name)
        return api.link(folder / "a.gpkg", folder / name, linking=LinkSettings(appearance=False))

    inputs = files_in(folder)
    write()
    largest = max(len(data or b"") for path, data in files_in(folder).items() if path not in inputs)
    shutil.rmtree(folder / "set", ignore_errors=True)
    before = files_in(folder)
    for room in (0, largest // 2, largest - 1):
        with pytest.raises(UserError, match="cannot be written"), disk_with_room_for(room):
            write()
        assert files_in(folder) == before


def test_a_folder_that_cannot_be_written_is_refused_before_any_work(folder, blobs):
    locked = Path("/proc/self") if os.geteuid() == 0 else folder  # root may write anywhere else
    folder.chmod(0o555)
    blobs.tiles = []
    with pytest.raises(UserError, match="cannot be written"):
        detect(folder / "photos", locked / "b.gpkg", cache=False)
    folder.chmod(0o755)
    assert not blobs.tiles


@pytest.mark.parametrize("fate", [Path.unlink, lambda path: photo(path, rgb=field(300, 200))])
def test_a_photo_that_vanishes_or_changes_is_failed_and_keeps_its_verdicts(fate, folder):
    first, kept = folder / "photos" / "0.jpg", (folder / "photos" / "0.jpg").read_bytes()

    class Meddling(Heard):
        def progress(self, stage, done, total):
            if (stage, done) == ("Detecting", 0):
                fate(first)

    wanted = DetectSettings(find=("seal",))
    assert api.detect([first.parent], folder / "a.gpkg", wanted, reporter=Meddling()).figures[
        "partial"
    ]
    coverage = read(folder / "a.gpkg", "coverage")
    assert coverage["state"].tolist() == ["failed", "processed", "processed"]
    assert coverage["found"].isna().tolist() == [True, False, False]
    first.write_bytes(kept)
    assert (detect(first.parent, folder / "a.gpkg")["status"] == "rejected").sum() == 1


def test_a_second_run_on_one_output_is_refused(folder, capsys):
    words = ["footprints", str(folder / "photos"), "-o", str(folder / "photos" / ".." / "f.gpkg")]
    with claimed(folder / "f.gpkg"):
        assert run(words) == 2
    assert "Another run is writing" in capsys.readouterr().err
    assert run(words) == 0


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "would be lost"),
        (lambda path: raster(path, field(50, 50), driver="GPKG"), "would be lost"),
        (lambda path: edit(path, "UPDATE skyfauna SET value = '9' WHERE key = 'format'"), "newer"),
    ],
)
def test_an_output_that_cannot_be_taken_over_is_left_alone(spoil, said, folder, blobs):
    spoil(folder / "a.gpkg")
    before, blobs.tiles = files_in(folder), []
    with pytest.raises(UserError, match=said):
        detect(folder / "photos", folder / "a.gpkg", cache=False)
    assert files_in(folder) == before
    assert not blobs.tiles


def test_the_log_of_a_database_that_was_moved_away_is_not_replayed_into_a_new_one(folder):
    (folder / "b.gpkg-wal").write_bytes(b"edits")
    with pytest.raises(UserError, match="may hold edits"):
        detect(folder / "photos", folder / "b.gpkg")


def test_ground_where_only_the_larger_species_pass_failed_is_failed(blobs, tmp_path, monkeypatch):
    plain = Raster._read

    def read_window(self, dataset, window, size):
        if window.size[0] > 200 and window[:2] == (0, 0):
            raise ImageError(self.location, "part of it cannot be read")
        return plain(self, dataset, window, size)

    monkeypatch.setattr(Raster, "_read", read_window)
    image = raster(tmp_path / "a.tif", field(1200, 600))
    detect(image, tmp_path / "a.gpkg", find=("gull", "seal"), length=(1, 4))
    states = read(tmp_path / "a.gpkg", "coverage").sort_values(["x0", "y0"])["state"]
    assert (states.iloc[0], states.iloc[-1]) == ("failed", "processed")


def test_a_moved_survey_keeps_its_photos_styles_and_reviews(folder, tmp_path):
    moved = Path(shutil.move(folder, tmp_path / "clé USB"))
    api.link(moved / "a.gpkg", moved / "b.gpkg", linking=LinkSettings(appearance=False))
    assert read(moved / "b.gpkg", "reviews")[["verdict", "image"]].to_numpy().tolist() == [
        ["reject", "photos/0.jpg"]
    ]
    assert not read(moved / "b.gpkg", "layer_styles")["styleQML"].str.contains(str(tmp_path)).any()
    assert api.export(moved / "b.gpkg", moved / "set").figures["rows"] == 7


def test_a_broken_download_is_not_taken_for_the_model(tmp_path, monkeypatch):
    content, entry, sizes = b"weights" * 1000, hub.registry()["imagenet"], [3000]

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200)
            self.send_header("X-Repo-Commit", entry["revision"])
            self.send_header("ETag", '"1"')
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()

        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(content[: sizes[0]])

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        own = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HUB_CACHE": str(tmp_path),
        }
        words = [sys.executable, "-m", "skyfauna", "models", "download", "imagenet"]
        broken = subprocess.run(words, capture_output=True, text=True, env=os.environ | own)
        assert (broken.returncode, list(tmp_path.rglob("*.safetensors"))) == (2, [])
        assert "could not be downloaded" in broken.stderr
        sizes[0] = len(content)
        subprocess.run(words, check=True, env=os.environ | own)
        server.shutdown()
    assert next(tmp_path.rglob("*.safetensors")).read_bytes() == content
