"""What the screen loses, and how much ground it lets the spotter skip.

Each set is detected without the screen. An animal that is then found counts as lost if the screen
marks neither its cell nor one beside it, whatever it marks of the herd around. So every animal is
judged as if it were alone. Those with no neighbour within four lengths are also given apart.
The last figure is the loss with the level from a trial on 40 of the other images' animals. With
fewer than that, nothing is skipped.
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
from skyfauna.detect.screen import Screen, in_whole_cells
from skyfauna.detect.screen_trial import level_for
from skyfauna.detect.tiles import zoom_for
from skyfauna.evaluate.metrics import hits_in_images
from skyfauna.events import SILENT
from skyfauna.geometry import centres, longer_sides
from skyfauna.hub import MODELS
from skyfauna.imagery.photo import Photo
from skyfauna.imagery.pixels import resized
from skyfauna.labels.coco import read_coco, read_results
from skyfauna.layers.schema import BOX
from skyfauna.settings import DetectSettings

LEVELS = np.arange(-5, 0)
LONE_LENGTHS = 4


def lost(labels: Path, name: str, screen: Screen, output: Path) -> str:
    coco = read_coco(labels)
    figures = api.detect([labels], output, DetectSettings(find=(name,)), reporter=SILENT).figures
    zoom = zoom_for(figures.get("size_px") or General.animal_px, General)
    found, odds, lone = read_results(output, coco), [], []
    for image, own in found[hits_in_images(found, coco.boxes, BY_CENTRE)].groupby("image"):
        boxes, true = (rows[BOX].to_numpy() for rows in (own, coco.boxes.query("image == @image")))
        width, height = (max(round(side * zoom), 1) for side in Photo(image).whole.size)
        rgb = resized(Photo(image).decode(), (width, height))
        odds.append(screen.odds_at(rgb, centres(boxes) * zoom))
        gaps = KDTree(centres(true)).query(centres(boxes), 2)[0][:, 1]
        lone += (gaps > LONE_LENGTHS * longer_sides(boxes)).tolist()
    missed, rng, tried = np.concatenate(odds)[:, None] < LEVELS, np.random.default_rng(0), []
    for number, own in enumerate(odds):
        others = np.concatenate(odds[:number] + odds[number + 1 :])
        trials = [rng.permutation(others)[:40] for _ in range(50)]
        levels = [(len(one) == 40 and level_for(one)) or -np.inf for one in trials]
        tried += (own[:, None] < levels).mean(1).tolist()
    return (
        f"of {len(missed)}, {missed.sum(0)} lost. Of {sum(lone)} lone, {missed[lone].sum(0)}. "
        f"After a trial, {np.mean(tried):.1%}, and {np.mean(np.array(tried)[lone]):.1%} of the lone"
    )


def passed(labels: Path, screen: Screen) -> str:
    """The share of empty ground that the spotter is shown, with its context."""
    maps = [screen.log_odds(in_whole_cells(Photo(i).decode())) for i in read_coco(labels).image_ids]
    shown = np.concatenate([cv2.dilate(one, np.ones((7, 7))).ravel() for one in maps])
    return f"shares passed {(shown[:, None] >= LEVELS).mean(0).round(3)}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=list(SETS))
    parser.add_argument("--development", action="store_true", help="in place of the test splits")
    parser.add_argument("--weights", default=MODELS / General.kind / SCREEN_WEIGHTS)
    options = parser.parse_args()
    screen = Screen(safetensors.numpy.load_file(options.weights))
    print(f"At log odds of {LEVELS}.")
    with tempfile.TemporaryDirectory() as folder:
        for name in options.sets:
            labels = labels_of(name, not options.development, Path(folder))
            if name == "empty-ground":
                print(f"{name}:", passed(labels, screen))
            else:
                print(f"{name}:", lost(labels, SETS[name][0], screen, Path(folder, "found.json")))
