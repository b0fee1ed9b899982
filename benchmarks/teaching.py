"""What `teach` makes of about 40 clicks, with its default settings, against the model before it.

Whole train images are drawn at random, and each animal in them becomes one point.
"""

import argparse
import csv
import json
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from common import machine, subset, timed
from species import SETS, labels_of, measured

from skyfauna.geometry import centres
from skyfauna.labels.coco import read_coco
from skyfauna.layers.schema import BOX

ANIMALS, MOST_EMPTY = 40, 3


def draw(labels: Path, seed: int) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Images whose animals fit the allowance, with a few empty ones, and the other images."""
    content, chosen, counts = json.loads(labels.read_bytes()), [], []
    for image in np.random.default_rng(seed).permutation(content["images"]):
        own = sum(one["image_id"] == image["id"] for one in content["annotations"])
        if sum(counts) + own <= ANIMALS and (own or counts.count(0) < MOST_EMPTY):
            chosen, counts = [*chosen, image], [*counts, own]
    return chosen, [image for image in content["images"] if image not in chosen]


def as_clicks(labels: Path) -> Path:
    coco = read_coco(labels)
    points = centres(coco.boxes[BOX].to_numpy()).round(1).tolist()
    rows = [(image, *xy, "animal") for image, xy in zip(coco.boxes["image"], points, strict=True)]
    empty = [(image, "", "", "") for image in coco.image_ids if image not in {*coco.boxes["image"]}]
    with labels.with_suffix(".csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("image", "x", "y", "label"), *rows, *empty])
    return labels.with_suffix(".csv")


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=["yak", "elephants", "penguins"])
    parser.add_argument("--development", action="store_true", help="score the other train images")
    parser.add_argument("--start", default="general")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print(machine())
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for name in options.sets:
            pool, model = labels_of(name, False, folder), folder / name
            few, rest = draw(pool, options.seed)
            clicks = as_clicks(subset(pool, few, folder / "few.json"))
            scored = (
                subset(pool, rest, folder / "rest.json")
                if options.development
                else labels_of(name, True, folder)
            )
            run = timed("teach", clicks, "--start", options.start, "-o", model)
            print(f"{name}, {run.seconds:.0f} s:", *run.result["summary"][:2])
            print("  before:", measured(scored, folder, find=(SETS[name][0],), model=options.start))
            print("  after: ", measured(scored, folder, model=str(model)), flush=True)
