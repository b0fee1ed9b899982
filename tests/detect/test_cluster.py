import os
import pickle
import signal
import socket

import numpy as np
import pytest
from distributed import Client, LocalCluster
from rasterio.control import GroundControlPoint

from helpers import Heard, detect, field, raster, read
from skyfauna.detect import cluster
from skyfauna.detect.cache import ResultCache
from skyfauna.detect.kinds import load_detector
from skyfauna.detect.runner import Runner
from skyfauna.detect.scanner import Scanner
from skyfauna.errors import UserError
from skyfauna.events import QUIET
from skyfauna.footprints.terrain import Terrain
from skyfauna.imagery.photo import Photo
from skyfauna.imagery.raster import Raster
from skyfauna.settings import DetectSettings


def test_a_cluster_gives_the_layers_of_one_process_though_a_worker_dies(simulated, tmp_path):
    (tmp_path / "bad.jpg").write_bytes((simulated / "photos/SIM_0001.JPG").read_bytes()[:9000])
    inputs = [simulated / "photos", simulated / "orthomosaic.tif", tmp_path / "bad.jpg"]
    settings = {"model": "spotter", "find": (), "threshold": 0.01, "cache": False}
    alone = detect(inputs, tmp_path / "alone.gpkg", **settings)
    local = {"threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with LocalCluster(n_workers=2, **local) as workers, Client(workers) as client:
        victims = list(client.run(os.getpid).values())[:1]

        class Killing(Heard):
            def progress(self, stage, done, total):
                if stage == "Detecting" and done and victims:
                    os.kill(victims.pop(), signal.SIGKILL)

        address = workers.scheduler_address
        shared = detect(inputs, tmp_path / "shared.gpkg", Killing(), scheduler=address, **settings)
    assert len(alone) > 5
    assert not victims
    assert shared.equals(alone)
    files = tmp_path / "shared.gpkg", tmp_path / "alone.gpkg"
    assert read(files[0], "coverage").equals(read(files[1], "coverage"))
    ours, theirs = (read(file, "skyfauna").query("key != 'saved'") for file in files)
    assert ours.equals(theirs)
    assert "failed" in set(read(tmp_path / "shared.gpkg", "coverage")["state"])


def test_a_worker_skips_the_ground_that_this_process_would(simulated):
    settings = DetectSettings(find=("cattle",), size=28, cache=False)
    runner = Runner(load_detector(settings, QUIET), settings, ResultCache(0, QUIET, False))
    job = Scanner(runner).plan_tiles(Photo(str(simulated / "photos" / "SIM_0003.JPG")))
    scores = {}
    for level in (None, -2.0, 99.0):
        order = pickle.loads(pickle.dumps(cluster._Order.of(runner.screened(level))))
        here, there = runner.screened(level).outcomes([job]), cluster._task(order, job)[1]
        scores[level] = [score for outcome in here for score in outcome.boxes.scores]
        assert [score for outcome in there for score in outcome.boxes.scores] == scores[level]
    assert len(scores[None]) == len(scores[-2.0]) > len(scores[99.0]) == 0


def test_an_address_with_no_scheduler_is_named(simulated, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_S", 0.2)
    with socket.socket() as unanswered, pytest.raises(UserError, match="no Dask scheduler at tcp"):
        unanswered.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unanswered.getsockname()[1]}"
        detect(simulated / "photos", tmp_path / "a.gpkg", scheduler=address)


def test_control_points_and_elevation_models_can_be_sent_to_a_worker(tmp_path):
    corners = [(0, 0), (0, 100), (100, 0)]
    points = [GroundControlPoint(r, c, 500_000 + c, 5_200_000 - r) for r, c in corners]
    image = Raster(str(raster(tmp_path / "a.tif", field(100, 100), transform=None, gcps=points)))
    place = pickle.loads(pickle.dumps(image)).georeference.lonlat(np.array([[1.0, 1.0]]))
    terrain = Terrain(raster(tmp_path / "dem.tif", np.full((100, 100), 412, np.float32)))
    assert pickle.loads(pickle.dumps(terrain)).elevation_m(place) == pytest.approx([412])
