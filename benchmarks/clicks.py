"""Accuracy against verdicts, on elephant seals, with accepted and rejected boxes alone.

A simulated reviewer judges the boxes on the validation split by its public labels, in the suggested
order. No image is marked complete, and no missed animal is added. Usage: clicks.py [MODEL]
"""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from common import data
from species import BY_CENTRE, measured

from skyfauna import api
from skyfauna.evaluate.metrics import hits_in_images
from skyfauna.labels.coco import read_coco
from skyfauna.layers.reader import read_detections
from skyfauna.layers.writer import write_layers
from skyfauna.settings import DetectSettings, TeachSettings

VERDICTS = 160

if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    pool, test = (data("detection", "elephant-seals", f"{name}.json") for name in ("val", "test"))
    asked = {"find": ("elephant seal",), "model": (sys.argv[1:] or ["general"])[0]}
    with tempfile.TemporaryDirectory() as name:
        survey, model = Path(name, "survey.gpkg"), Path(name, "model")
        api.detect([pool], survey, DetectSettings(**asked))
        layers = read_detections(survey)
        rows = layers.frames["detections"]
        right = hits_in_images(rows, read_coco(pool).boxes, BY_CENTRE)
        judged = rows.sort_values("review_order").index[:VERDICTS]
        rows.loc[judged, "status"] = np.where(right[judged], "accepted", "rejected")
        write_layers(layers, survey)
        print(f"{right[judged].sum()} accepted, {(~right[judged]).sum()} rejected")
        print(*api.teach([survey], model, TeachSettings(start=asked["model"])).summary[:2])
        print("before:", measured(test, Path(name), **asked))
        print("after: ", measured(test, Path(name), model=str(model)))
