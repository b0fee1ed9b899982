"""What the screen loses, and how much ground it lets the spotter skip.

Each set is detected without the screen. An animal that is then found counts as lost if the screen
marks neither its cell nor one beside it, whatever it marks of the herd around. So every animal is
judged as if it were alone. Those with no neighbour within four lengths are also given apart.
"""

import argparse
import tempfile
from pathlib import Path

import cv2
import numpy as np
import safetensors.numpy
from scipy.spatial import KDTree
from species import BY_CENTRE, SETS, labels_of

from skyfauna import api
from skyfauna.detect.general import SCREEN_WEIGHTS, General
from skyfauna.detect.screen import CELL_PX, LEAST_ODDS, Screen
from skyfauna.detect.tiles import zoom_for
from skyfauna.evaluate.metrics import hits_in_images
from skyfauna.events import SILENT
from skyfauna.geometry import Array, centres, longer_sides
from skyfauna.hub import MODELS
from skyfauna.imagery.photo import Photo
from skyfauna.imagery.pixels import resized
from skyfauna.labels.coco import read_coco, read_results
from skyfauna.layers.schema import BOX
from skyfauna.settings import DetectSettings

LEVELS = LEAST_ODDS + np.arange(-2, 3)
LONE_LENGTHS = 4


def odds_of(image: str, zoom: float, screen: Screen) -> Array:
    rgb = Photo(image).decode()
    width, height = (max(round(side * zoom), 1) for side in rgb.shape[1::-1])
    margins = 0, -height % CELL_PX, 0, -width % CELL_PX, cv2.BORDER_REPLICATE
    return screen.log_odds(cv2.copyMakeBorder(resized(rgb, (width, height)), *margins))


def lost(labels: Path, name: str, screen: Screen, output: Path) -> str:
    coco, settings = read_coco(labels), DetectSettings(find=(name,), screen=False)
    size = api.detect([labels], output, settings, reporter=SILENT).figures.get("size_px")
    zoom, found = zoom_for(size or General.animal_px, General), read_results(output, coco)
    best, lone = [], []
    for image, own in found[hits_in_images(found, coco.boxes, BY_CENTRE)].groupby("image"):
        boxes, true = (rows[BOX].to_numpy() for rows in (own, coco.boxes.query("image == @image")))
        near = cv2.dilate(odds_of(image, zoom, screen), None)
        x, y = np.minimum(centres(boxes) * zoom // CELL_PX, np.subtract(near.shape[::-1], 1)).T
        best += near[y.astype(int), x.astype(int)].tolist()
        gaps = KDTree(centres(true)).query(centres(boxes), 2)[0][:, 1]
        lone += (gaps > LONE_LENGTHS * longer_sides(boxes)).tolist()
    missed = np.array(best)[:, None] < LEVELS
    return f"of {len(best)}, {missed.sum(0)} lost. Of {sum(lone)} lone, {missed[lone].sum(0)}"


def passed(labels: Path, screen: Screen) -> str:
    """The share of empty ground that the spotter is shown, with its context."""
    maps = [odds_of(image, 1, screen) for image in read_coco(labels).image_ids]
    shown = np.concatenate([cv2.dilate(one, np.ones((7, 7))).ravel() for one in maps])
    return f"shares passed {(shown[:, None] >= LEVELS).mean(0).round(3)}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=list(SETS))
    parser.add_argument("--development", action="store_true", help="in place of the test splits")
    parser.add_argument("--weights", default=MODELS / General.kind / SCREEN_WEIGHTS)
    options = parser.parse_args()
    screen = Screen(safetensors.numpy.load_file(options.weights))
    print(f"At log odds of {LEVELS}. The middle one is in use.")
    with tempfile.TemporaryDirectory() as folder:
        for name in options.sets:
            labels = labels_of(name, not options.development, Path(folder))
            if name == "empty-ground":
                print(f"{name}:", passed(labels, screen))
            else:
                print(f"{name}:", lost(labels, SETS[name][0], screen, Path(folder, "found.json")))
