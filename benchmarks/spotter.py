"""The spotter on the seal test splits and on imagery with no animals. Usage: spotter.py [FOLDER]"""

import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from common import SEALS, data, machine
from species import interval

from skyfauna import api
from skyfauna.detect.kinds import load_detector
from skyfauna.evaluate.metrics import score
from skyfauna.events import QUIET
from skyfauna.labels.coco import read_coco, read_results
from skyfauna.settings import DetectSettings, EvaluateSettings

if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    model = (sys.argv[1:] or ["spotter"])[0]
    default = EvaluateSettings(
        threshold=load_detector(DetectSettings(model=model), QUIET).threshold
    )
    print(machine())
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "results.json")
        # --tile 853 shows the seals 1.5 times larger than the model's own scale does.
        for name, tile in (*((name, None) for name in SEALS), ("elephant-seals", 853)):
            coco = read_coco(labels := data("detection", name, "test.json"))
            api.detect([labels], results, DetectSettings(model=model, threshold=0, tile=tile))
            found = read_results(results, coco)
            got = score(found, coco.boxes, list(coco.image_ids), default)
            print(
                f"{name}{', enlarged' if tile else ''}",
                "AP50 {:.3f} ({:.2f} to {:.2f})".format(got["ap50"], *interval(found, coco)),
                "P {precision:.2f} R {recall:.2f}; {found} found, {true} true".format(**got),
            )
            if name == "elephant-seals":
                ages = [got["ap50_by_label"][label] for label in ("pup", "cow", "bull")]
                print(f"  pup, cow, bull: {np.round(ages, 3)}, mAP50 {np.mean(ages):.3f}")
        photos, output = data("flights", "brighton-beach", "photos"), Path(folder, "empty.gpkg")
        api.footprints([photos], placed := Path(folder, "placed.gpkg"))
        start = time.perf_counter()
        boxes = api.detect([placed], output, DetectSettings(model=model, cache=False)).figures[
            "detections"
        ]
        megapixels = 18 * 1600 * 900 / 1e6
        print(
            f"brighton-beach: {boxes} boxes, {boxes / megapixels:.2f} a megapixel, "
            f"{time.perf_counter() - start:.0f} s"
        )
