"""The default route on a local Dask cluster, against one process. Linux only.

Usage: cluster.py FOLDER, from day_photos.py. Each worker has one thread and a core of its own, and
has loaded the model, as on a standing cluster. The time is that of the detection stage.
"""

import os
import signal
import sys
import tempfile
from pathlib import Path
from typing import Any

import geopandas
import psutil
from common import timed
from day_photos import SPECIES
from distributed import Client, LocalCluster

PHOTOS = 24


def pin(process: int, core: int) -> None:
    for thread in psutil.Process(process).threads():
        os.sched_setaffinity(thread.id, {core})


if __name__ == "__main__":
    every = sorted(Path(sys.argv[1], "photos").iterdir())
    photos = every[:: max(len(every) // PHOTOS, 1)][:PHOTOS]
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "out.gpkg")
        options = "--find", SPECIES, "--no-cache", "--no-align", "-o", output

        def layer() -> geopandas.GeoDataFrame:
            return geopandas.read_file(output, layer="detections")

        print(f"One process: {timed('detect', *photos, *options).stages['Detecting']:.1f} s")
        alone = layer()
        local = {"threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
        with LocalCluster(n_workers=1, **local) as cluster, Client(cluster) as client:
            there = *options, "--scheduler", cluster.scheduler_address
            for workers, kill in ((1, False), (2, False), (2, True)):
                cluster.scale(workers)
                client.wait_for_workers(workers)
                for core, process in enumerate(processes := list(client.run(os.getpid).values())):
                    pin(process, core)
                timed("detect", *photos[:4], *there, "--size", 112)
                victims = processes[:kill]

                def heard(event: dict[str, Any], victims: list[int] = victims) -> None:
                    late = event.get("stage") == "Detecting" and event["done"] > event["total"] / 2
                    if victims and late:
                        os.kill(victims.pop(), signal.SIGKILL)

                run = timed("detect", *photos, *there, heard=heard)
                same = "the same" if layer().equals(alone) else "OTHER"
                print(
                    f"Workers: {workers}, killed: {kill - len(victims)}. "
                    f"{run.stages['Detecting']:.1f} s, or {run.seconds:.1f} s in all. "
                    f"{same} {len(alone)} detections",
                    flush=True,
                )
