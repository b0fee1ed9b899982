"""A model from train_openwildlife.sh on the test splits. Usage: openwildlife_accuracy.py FOLDER"""

import sys
import tempfile
import warnings
from pathlib import Path

from common import data, machine
from species import interval

from skyfauna import api
from skyfauna.evaluate.metrics import hits_in_images, score
from skyfauna.labels.coco import read_coco, read_results
from skyfauna.settings import DetectSettings, EvaluateSettings

if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    print(machine())
    with tempfile.TemporaryDirectory() as folder:
        results, matching = Path(folder, "results.json"), EvaluateSettings()
        coco = read_coco(labels := data("detection", "ice-seals", "test.json"))
        settings = DetectSettings(model=sys.argv[1], find=("harbor seal",), threshold=0)
        api.detect([labels], results, settings)
        found = read_results(results, coco)
        ap = score(found, coco.boxes, list(coco.image_ids), matching)["ap50"]
        print("ice-seals: AP50 {:.3f} ({:.2f} to {:.2f})".format(ap, *interval(found, coco)))
        coco = read_coco(labels := data("detection", "elephant-seals", "test.json"))
        for prompt in ("pup", "cow"):
            api.detect([labels], results, DetectSettings(model=sys.argv[1], find=(prompt,)))
            found = read_results(results, coco)
            on = {
                label: f"{hits_in_images(found, true, matching).sum()} of {len(true)}"
                for label, true in coco.boxes.groupby("label")
            }
            print(f"elephant-seals, {prompt!r} alone: {len(found)} boxes, on {on}")
