"""The workspace on 100,000 simulated detections, and cancelling. It starts QGIS itself."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import machine

from skyfauna import api
from skyfauna.layers.reading import read_detections
from skyfauna.layers.writing import write_layers

ROOT, ROWS = Path(__file__).parents[1], 100_000

if __name__ == "__main__":
    print(machine(), flush=True)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        api.simulate(folder)
        layers = read_detections(api.import_labels(folder / "truth.json", folder / "a.gpkg").output)
        rows, coverage, rng = (
            layers.frames["detections"],
            layers.frames["coverage"],
            np.random.default_rng(0),
        )
        # 3,200 photos, each a link to one of the simulated 32.
        rows = rows.sample(ROWS, replace=True, random_state=0).reset_index(drop=True)
        copies = [folder / f"card {n}" for n in range(100)]
        for copy in copies:
            copy.symlink_to(folder / "photos")
        moved = [
            str(copies[n] / Path(image).name)
            for n, image in zip(rng.integers(100, size=ROWS), rows["image"], strict=True)
        ]
        layers.frames = {
            "detections": rows.assign(
                id=rows.index + 1,
                image=moved,
                status="unreviewed",
                score=0.5,
                review_order=rng.permutation(ROWS),
            ),
            "coverage": pd.concat(
                coverage.assign(image=coverage["image"].str.replace("/photos/", f"/{copy.name}/"))
                for copy in copies
            ),
            "reviews": layers.frames["reviews"][:0],
        }
        write_layers(layers, folder / "survey.gpkg")
        scripts = ROOT / "tests" / "plugin" / "in_qgis"
        screen = ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1920x1080x24"]
        for script, *arguments in (
            ("timing.py", folder / "survey.gpkg"),
            ("cancelling.py", folder / "orthomosaic.tif", folder / "cancelled.gpkg"),
        ):
            qgis = [ROOT / "run", "qgis-python", scripts / script, *arguments]
            subprocess.run([*screen, *qgis], env=os.environ | {"QT_QPA_PLATFORM": "xcb"})
        sys.exit(subprocess.run(["/usr/bin/pgrep", "-f", name]).returncode != 1)
