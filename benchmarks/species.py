"""The default route on every labelled set and on empty ground, with no scale given.

AP is by centre in box, with a 95% interval by bootstrap over source frames. Counts and false
detections are at the default threshold. Times leave out the start of Python, and use no cache.
"""

import argparse
import json
import re
import tempfile
import time
import warnings
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
from common import data, machine, subset

from skyfauna import api
from skyfauna.detect.kinds import load_detector
from skyfauna.evaluate.metrics import average_precision, hits_in_images
from skyfauna.events import QUIET
from skyfauna.imagery.photo import Photo
from skyfauna.labels.coco import Coco, read_coco, read_results
from skyfauna.settings import DetectSettings, EvaluateSettings

# set: what is typed, and the split that development may look at
SETS = {
    "yak": ("yak", "train"),
    "sheep": ("sheep", "train"),
    "thermal-sheep": ("sheep", "first"),
    "elephants": ("elephant", "train"),
    "penguins": ("penguin", "train"),
    "elephant-seals": ("elephant seal", "val"),
    "harbor-seals": ("harbor seal", "val"),
    "ice-seals": ("harbor seal", "train"),
    "empty-ground": ("animal", "train"),
}
THERMAL_DEVELOPMENT_FRAMES = 12
BY_CENTRE = EvaluateSettings(match="centre")


def labels_of(name: str, test: bool, scratch: Path) -> Path:
    if name != "thermal-sheep":
        return data("detection", name, "test.json" if test else f"{SETS[name][1]}.json")
    labels, first = data("flights", name, "labels.json"), THERMAL_DEVELOPMENT_FRAMES
    frames = json.loads(labels.read_bytes())["images"]
    return subset(
        labels, frames[first:] if test else frames[:first], scratch / f"thermal-{test}.json"
    )


def interval(
    found: pd.DataFrame, coco: Coco, matching: EvaluateSettings = EvaluateSettings()
) -> tuple[float, float]:
    """95% of AP over resampled source frames, since a frame's tiles are not independent."""

    def frame(image: str) -> str:
        return re.sub(r"(-\d+|_\d+_\d+|_x\d+_y\d+.*)$", "", Path(image).stem)

    hit, scores = hits_in_images(found, coco.boxes, matching), found["score"].to_numpy()
    frames = sorted({*map(frame, coco.image_ids)})
    rows = found.groupby(found["image"].map(frame)).indices
    animals = coco.boxes["image"].map(frame).value_counts().reindex(frames, fill_value=0)
    values = []
    for drawn in np.random.default_rng(0).choice(frames, (200, len(frames))):
        some = np.concatenate([np.empty(0, int), *(rows[one] for one in drawn if one in rows)])
        values.append(average_precision(scores[some], hit[some], animals[drawn].sum()) or np.nan)
    low, high = np.nanpercentile(values, [2.5, 97.5])
    return low, high


def measured(labels: Path, scratch: Path, **settings: object) -> str:
    detection = DetectSettings(**{"threshold": 0.0, "cache": False} | settings)
    threshold, results, coco = (
        load_detector(detection, QUIET).threshold,
        scratch / "found.json",
        read_coco(labels),
    )
    start = time.perf_counter()
    figures = api.detect([labels], results, detection).figures
    seconds, found = time.perf_counter() - start, read_results(results, coco)
    megapixels = sum(np.prod(Photo(image).whole.size) for image in coco.image_ids) / 1e6
    hit, true = hits_in_images(found, coco.boxes, BY_CENTRE), len(coco.boxes)
    kept, ap = (
        found["score"].to_numpy() >= threshold,
        average_precision(found["score"].to_numpy(), hit, true),
    )
    words = [f"{kept.sum():,} found of {true:,}"]
    if true:
        words = [
            "AP {:.3f} ({:.2f} to {:.2f})".format(ap, *interval(found, coco, BY_CENTRE)),
            f"{words[0]} ({kept.sum() / true - 1:+.0%})",
        ]
    words += [
        f"{(kept & ~hit).sum() / megapixels:.2f} false per MP",
        f"{seconds / megapixels:.2f} s per MP of {megapixels:.0f}",
        f"size {figures.get('size_px', 'not measured')}",
    ]
    return ", ".join(words)


def named_right(labels: Path, scratch: Path, name: str, among: list[str]) -> str:
    output = scratch / f"{labels.parent.name}.gpkg"
    api.detect([labels], output, DetectSettings(find=tuple(among)))
    found = geopandas.read_file(output, layer="detections")["label"]
    return f"{(found == name).sum():,} of {len(found):,} called {name}"


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=list(SETS))
    parser.add_argument("--development", action="store_true", help="in place of the test splits")
    parser.add_argument("--model", default="general")
    parser.add_argument("--fast", action="store_true")
    parser.add_argument("--among", nargs="*", help="type these species, and score the names")
    options = parser.parse_args()
    print(machine())
    with tempfile.TemporaryDirectory() as folder:
        for name in options.sets:
            labels = labels_of(name, not options.development, Path(folder))
            if options.among:
                print(f"{name}:", named_right(labels, Path(folder), SETS[name][0], options.among))
                continue
            row = measured(
                labels, Path(folder), find=(SETS[name][0],), model=options.model, fast=options.fast
            )
            print(f"{name}: {row}", flush=True)
