"""What `teach` makes of a few labels with its default settings, and how long it takes.

Usage: teaching.py [sheep] [ice-seals] [elephant-seals]
"""

import json
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from common import data, machine, subset

from search import needed
from skyfauna import api
from skyfauna.layers.reading import read_footprints
from skyfauna.settings import DetectSettings, EvaluateSettings, SearchSettings

DRAWS, MOST_BOXES = 5, 40


def draw(labels: Path, seed: int) -> list[dict[str, Any]]:
    """Whole images at random, for as long as their boxes fit the allowance."""
    content, chosen, boxes = json.loads(labels.read_bytes()), [], 0
    for image in np.random.default_rng(seed).permutation(content["images"]):
        own = sum(one["image_id"] == image["id"] for one in content["annotations"])
        if boxes + own <= MOST_BOXES and own:
            chosen, boxes = [*chosen, image], boxes + own
    return chosen


def taught_ap(few: Path, test: Path, match: str, *options: str) -> float:
    model, found, start = few.with_name("model"), few.with_name("found.json"), time.perf_counter()
    command = [sys.executable, "-m", "skyfauna", "teach", few, "-o", model, "--json", *options]
    result = json.loads(
        subprocess.run(command, capture_output=True, check=True).stdout.splitlines()[-1]
    )
    seconds = time.perf_counter() - start
    api.detect([test], found, DetectSettings(model=str(model), threshold=0))
    got = api.evaluate(
        found, test, matching=EvaluateSettings(match=match, threshold=result["threshold"])
    ).figures
    print(
        f"{result['kind']}, {seconds:.0f} s, expected AP {result['ap']:.2f}:",
        "AP {ap50:.3f}, {found} found of {true}".format(**got),
        flush=True,
    )
    return float(got["ap50"])


def search_flight(photos: Path, model: Path) -> None:
    """A real detector under each strategy, on the whole flight."""
    placed, output = model.with_name("placed.gpkg"), model.with_name("searched.gpkg")
    api.footprints([photos], placed)
    for strategy in ("adaptive", "sts", "random"):
        api.search(
            [placed], output, DetectSettings(model=str(model)), SearchSettings(strategy=strategy)
        )
        visits = read_footprints(output).dropna(subset="visit").sort_values("visit")
        found = visits["found"].fillna(0).to_numpy(int)
        print(f"{strategy}: 95% of {found.sum()} sightings in {needed(found):.0%} of {len(found)}")
    for budget in (1, 0.5):
        api.search(
            [placed], output, DetectSettings(model=str(model)), SearchSettings(budget=budget)
        )
        print(f"budget {budget}:", api.estimate(output).summary[0], flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    print(machine())
    with tempfile.TemporaryDirectory() as folder:
        few = Path(folder, "few.json")
        for name in sys.argv[1:] or ("sheep", "ice-seals", "elephant-seals"):
            print(name, flush=True)
            if name == "sheep":
                labels = data("flights", "thermal-sheep", "labels.json")
                frames = json.loads(labels.read_bytes())["images"]
                later = subset(labels, frames[12:], Path(folder, "later.json"))
                taught_ap(subset(labels, frames[:3], few), later, "centre")
                search_flight(labels.with_name("photos"), few.with_name("model"))
                continue
            train, test = (data("detection", name, f"{split}.json") for split in ("train", "test"))
            aps = [
                taught_ap(subset(train, draw(train, seed), few), test, "iou", "--start=imagenet")
                for seed in range(DRAWS)
            ]
            print(f"mean AP50 {np.mean(aps):.3f}")
