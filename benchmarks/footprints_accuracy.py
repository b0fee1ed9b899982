"""Where Brighton Beach's tie points land, from the tags alone and after alignment."""

from itertools import combinations

import numpy as np
import pandas as pd
from common import data
from pyproj import CRS

from skyfauna.events import QUIET
from skyfauna.footprints.stage import place_photos
from skyfauna.geometry import on_map
from skyfauna.imagery.folders import image_files
from skyfauna.settings import FootprintSettings

if __name__ == "__main__":
    flight = data("flights", "brighton-beach")
    ties = pd.read_csv(flight / "tiepoints.csv")
    for align in (False, True):
        shots = place_photos(image_files(flight / "photos"), FootprintSettings(align=align), QUIET)
        landed, claimed = np.empty((len(ties), 2)), np.empty(len(ties))
        for shot in shots:
            rows = ties["image"].map(shot.image.endswith).to_numpy()
            if shot.view:
                lonlat = shot.view.lonlat(ties[["px", "py"]].to_numpy()[rows])
                landed[rows], claimed[rows] = on_map(lonlat, CRS("EPSG:32615")), shot.error_m
        errors = np.linalg.norm(landed - ties[["x", "y"]].to_numpy(), axis=1)
        apart = [
            np.linalg.norm(landed[a] - landed[b])
            for rows in ties.groupby(["x", "y", "z"]).indices.values()
            for a, b in combinations(rows, 2)
        ]
        print(
            f"aligned={align}: {len(ties)} ties, median {np.median(errors):.2f} m, 90th percentile "
            f"{np.percentile(errors, 90):.2f} m; {len(apart)} pairs agree within "
            f"{np.median(apart):.2f} m (median); error_m {np.median(claimed):.2f}, with "
            f"{np.mean(errors < 2.45 * claimed):.0%} of ties inside its 95% circle"
        )
