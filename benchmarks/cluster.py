"""A local Dask cluster against one process. Usage: cluster.py PHOTO, a frame of large_survey.py.

Workers have one thread each, and load the model before they are timed, as on a standing cluster.
"""

import os
import signal
import sys
import tempfile
from pathlib import Path

import geopandas
from common import data, timed
from distributed import Client, LocalCluster

if __name__ == "__main__":
    warm_up = sorted(data("detection", "harbor-seals", "images").rglob("*.jpg"))[:4]
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "out.gpkg")
        options = "--find=seal", "--model=owlvit", "--no-cache", "-o", output

        def layer() -> geopandas.GeoDataFrame:
            return geopandas.read_file(output, layer="detections")

        print(f"One process: {timed('detect', sys.argv[1], *options).seconds:.1f} s")
        alone = layer()
        local = {"threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
        with LocalCluster(n_workers=1, **local) as cluster, Client(cluster) as client:
            there = *options, "--scheduler", cluster.scheduler_address
            for workers, kill in ((1, False), (2, False), (2, True)):
                cluster.scale(workers)
                client.wait_for_workers(workers)
                timed("detect", *warm_up, *there)
                victims = list(client.run(os.getpid).values())[:kill]

                def heard(event: dict, victims: list[int] = victims) -> None:
                    if (
                        victims
                        and event.get("stage") == "Detecting"
                        and event["done"] > event["total"] / 2
                    ):
                        os.kill(victims.pop(), signal.SIGKILL)

                seconds = timed("detect", sys.argv[1], *there, heard=heard).seconds
                same = "the same" if layer().equals(alone) else "OTHER"
                print(
                    f"Workers: {workers}, killed: {kill - len(victims)}. {seconds:.1f} s, "
                    f"{same} {len(alone)} detections",
                    flush=True,
                )
