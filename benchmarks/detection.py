"""OWL-ViT's accuracy from a text prompt on the seal sets, and false boxes on Brighton Beach.

Usage: detection.py [test|val]
"""

import sys
import tempfile
import warnings
from pathlib import Path

from common import DATA, SEALS, data
from species import interval

from skyfauna import api
from skyfauna.evaluate.metrics import score
from skyfauna.hub import registry
from skyfauna.labels.coco import read_coco, read_results
from skyfauna.settings import DetectSettings, EvaluateSettings

if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    split, threshold = (sys.argv[1:] or ["test"])[0], registry()["owlvit"]["threshold"]
    with tempfile.TemporaryDirectory() as folder:
        for name, (prompt, _) in SEALS.items():
            if not (labels := DATA / "detection" / name / f"{split}.json").exists():
                continue
            results, coco = Path(folder, "results.json"), read_coco(labels)
            api.detect(
                [labels], results, DetectSettings(find=(prompt,), model="owlvit", threshold=0)
            )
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
                *api.detect(
                    [photos], output, DetectSettings(find=(prompt,), model="owlvit")
                ).summary,
            )
