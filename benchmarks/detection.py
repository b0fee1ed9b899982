"""Accuracy from a text prompt on the seal sets, and false boxes on Brighton Beach.

Usage: detection.py [test|val]
"""

import re
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from common import DATA, SEALS, data

from skyfauna import api
from skyfauna.evaluate.metrics import average_precision, hits_in_images, score
from skyfauna.hub import registry
from skyfauna.labels.coco import Coco, read_coco, read_results
from skyfauna.settings import DetectSettings, EvaluateSettings


def interval(found: pd.DataFrame, coco: Coco) -> tuple[float, float]:
    """95% of AP50 over resampled source frames, since a frame's tiles are not independent."""

    def frames(rows: pd.DataFrame) -> pd.Series:
        return rows["image"].map(lambda image: re.sub(r"(-\d+|_\d+_\d+)$", "", Path(image).stem))

    hit, scores = hits_in_images(found, coco.boxes, EvaluateSettings()), found["score"].to_numpy()
    rows, animals = found.groupby(frames(found)).indices, frames(coco.boxes).value_counts()
    values = []
    for drawn in np.random.default_rng(0).choice(animals.index, (500, len(animals))):
        some = np.concatenate([rows[frame] for frame in drawn if frame in rows])
        values.append(average_precision(scores[some], hit[some], animals[drawn].sum()) or 0)
    low, high = np.percentile(values, [2.5, 97.5])
    return low, high


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    split, threshold = (sys.argv[1:] or ["test"])[0], registry()["owlvit"]["threshold"]
    with tempfile.TemporaryDirectory() as folder:
        for name, (prompt, _) in SEALS.items():
            if not (labels := DATA / "detection" / name / f"{split}.json").exists():
                continue
            results, coco = Path(folder, "results.json"), read_coco(labels)
            api.detect([labels], results, DetectSettings(find=(prompt,), threshold=0))
            found = read_results(results, coco)
            got = score(
                found, coco.boxes, list(coco.image_ids), EvaluateSettings(threshold=threshold)
            )
            print(
                name,
                "AP50 {:.3f} ({:.2f} to {:.2f})".format(got["ap50"], *interval(found, coco)),
                "P {precision:.2f} R {recall:.2f} F1 {f1:.3f}, best {best_f1:.3f} at "
                "{best_threshold:.2f}; {found} found, {true} true".format(**got),
                flush=True,
            )
        for prompt in sorted({prompt for prompt, _ in SEALS.values()}) if split == "test" else ():
            photos, output = data("flights", "brighton-beach", "photos"), Path(folder, "b.gpkg")
            print(
                "brighton-beach",
                *api.detect([photos], output, DetectSettings(find=(prompt,))).summary,
            )
