"""The peer: SAHI's sliced prediction around the stock transformers OWL-ViT.

SAHI has no adapter for OWL-ViT, so this is the short one that a user would write. It needs
`./run python -m pip install --no-deps sahi==0.12.8 fire`: SAHI's own OpenCV would clash with ours.
"""

import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from sahi.models.base import DetectionModel
from sahi.predict import get_sliced_prediction
from sahi.prediction import ObjectPrediction
from transformers import OwlViTForObjectDetection, OwlViTProcessor

from skyfauna.hub import registry
from skyfauna.imagery.photo import Photo
from skyfauna.labels.coco import read_coco, write_results
from skyfauna.layers.schema import BOX

FAINTEST = 0.001  # its best box in a tile scores from 0.001 to 0.2


class StockOwlVit(DetectionModel):
    def __init__(self, prompt: str) -> None:
        self.prompt, self.tiles = prompt, 0
        super().__init__(device="cuda:0" if torch.cuda.is_available() else "cpu")

    def load_model(self) -> None:
        repo, revision = (registry()["owlvit"][key] for key in ("repo", "revision"))
        self.model = OwlViTForObjectDetection.from_pretrained(repo, revision=revision)
        self.model.to(self.device)
        self.processor = OwlViTProcessor.from_pretrained(repo, revision=revision)

    @torch.inference_mode()
    def perform_inference(self, image: np.ndarray) -> None:
        self.tiles += 1
        inputs = self.processor(text=[[self.prompt]], images=image, return_tensors="pt")
        (self._original_predictions,) = self.processor.post_process_grounded_object_detection(
            self.model(**inputs.to(self.device)), FAINTEST, [image.shape[:2]]
        )

    def _create_object_prediction_list_from_original_predictions(
        self, shift_amount_list: Any = None, full_shape_list: Any = None
    ) -> None:
        found = self._original_predictions
        shift, shape = (
            given and np.ravel(given).tolist() for given in (shift_amount_list, full_shape_list)
        )
        boxes = zip(found["boxes"].clamp(min=0).tolist(), found["scores"].tolist(), strict=True)
        self._object_prediction_list_per_image = [
            [
                ObjectPrediction(box, 0, self.prompt, None, score, shift or [0, 0], shape)
                for box, score in boxes
            ]
        ]


def sliced(model: StockOwlVit, image: str, tile_px: int, overlap: float) -> pd.DataFrame:
    """With no extra pass over the whole image, and plain NMS: both favour the peer."""
    found = get_sliced_prediction(
        image,
        model,
        slice_height=tile_px,
        slice_width=tile_px,
        overlap_height_ratio=overlap,
        overlap_width_ratio=overlap,
        perform_standard_pred=False,
        postprocess_type="NMS",
        postprocess_match_metric="IOU",
        postprocess_match_threshold=0.4,
        verbose=0,
    ).object_prediction_list
    rows = [[*one.bbox.to_xyxy(), one.score.value] for one in found]
    return pd.DataFrame(rows, columns=[*BOX, "score"], dtype=float).assign(
        image=image, label=model.prompt
    )


if __name__ == "__main__":  # LABELS PROMPT OUTPUT: each image of a COCO file as one tile
    coco, model = read_coco(Path(sys.argv[1])), StockOwlVit(sys.argv[2])
    start = time.monotonic()
    found = [sliced(model, image, Photo(image).width, 0.25) for image in coco.image_ids]
    print((time.monotonic() - start) / model.tiles)
    write_results(pd.concat(found), coco, Path(sys.argv[3]))
