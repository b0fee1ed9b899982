"""Accuracy against clicks, for the suggested and for a random review order.

A simulated reviewer judges the text model's boxes on part of a train split by the public labels.
After each round a probe is taught and re-ranks what is left. No image is ever marked complete.
"""

import json
import tempfile
import warnings
from pathlib import Path

import numpy as np
from common import SEALS, data
from teaching import subset

from skyfauna import api
from skyfauna.evaluate.metrics import hits_in_images
from skyfauna.labels.coco import read_coco
from skyfauna.layers.reading import read_detections
from skyfauna.layers.writing import write_layers
from skyfauna.settings import DetectSettings, EvaluateSettings, TeachSettings

CLICKS, IMAGES, SHOWN_FROM = (10, 40, 160), 80, 0.05


def curve(pool: Path, test: Path, prompt: str, suggested: bool) -> list[float]:
    survey, model, found = (
        pool.with_name(name) for name in (f"{suggested}.gpkg", "model", "found.json")
    )
    chosen, aps, rng = {"find": (prompt,)}, [], np.random.default_rng(0)
    survey.unlink(missing_ok=True)
    for clicks in np.diff((0, 0, *CLICKS)):
        if clicks:
            api.detect([pool], survey, DetectSettings(threshold=SHOWN_FROM, **chosen))
            layers = read_detections(survey)
            rows = layers.frames["detections"]
            right = hits_in_images(
                rows.fillna({"score": 1}), read_coco(pool).boxes, EvaluateSettings()
            )
            waiting = rows[rows["status"] == "unreviewed"].sort_values("review_order").index
            judged = (waiting if suggested else rng.permutation(waiting))[:clicks]
            rows.loc[judged, "status"] = np.where(right[judged], "accepted", "rejected")
            write_layers(layers, survey)
            api.teach([survey], model, TeachSettings(method="probe"))
            chosen = {"model": str(model)}
        api.detect([test], found, DetectSettings(threshold=0, **chosen))
        aps.append(round(api.evaluate(found, test).figures["ap50"], 3))
    return aps


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    with tempfile.TemporaryDirectory() as folder:
        for name in ("ice-seals", "elephant-seals"):
            train, test = (data("detection", name, f"{split}.json") for split in ("train", "test"))
            images = np.random.default_rng(0).permutation(json.loads(train.read_bytes())["images"])
            pool = subset(train, list(images[:IMAGES]), Path(folder, "pool.json"))
            for suggested in (True, False):
                order = "suggested" if suggested else "random"
                print(name, order, curve(pool, test, SEALS[name][0], suggested), flush=True)
