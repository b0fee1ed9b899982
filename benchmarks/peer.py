"""One peer on some photos. It prints the seconds per photo, without start-up, and the tiles in one.

Usage: peer.py owlvit|yolo|deepforest TILE_PX OVERLAP PHOTO...

It imports nothing of Skyfauna's, and runs in an environment of its own, with
`ultralytics sahi deepforest "albumentations<2" transformers`. YOLO and DeepForest have random
weights, which find nothing, so they spend no time on merging boxes. That, plain non-maximum
suppression, and no pass over the whole photo all favour the peers.
"""

import os
import sys
import tempfile
import time
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

# Otherwise these libraries contact their makers.
os.environ |= {"YOLO_OFFLINE": "true", "YOLO_CONFIG_DIR": tempfile.gettempdir()}
os.environ |= {"NO_ALBUMENTATIONS_UPDATE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}

import numpy as np
import PIL.Image
import torch
from sahi.models.base import DetectionModel
from sahi.predict import get_sliced_prediction
from sahi.prediction import ObjectPrediction
from sahi.slicing import get_slice_bboxes

PROMPT, FAINTEST = "elephant seal", 0.1  # transformers' own threshold for OWL-ViT
REGISTRY = Path(__file__).parents[1] / "models" / "registry.toml"

Peer = Callable[[str], object]


class StockOwlVit(DetectionModel):
    """SAHI has no adapter for OWL-ViT, so this is the short one that a user would write."""

    def load_model(self) -> None:
        from transformers import OwlViTForObjectDetection, OwlViTProcessor

        entry = tomllib.loads(REGISTRY.read_text(encoding="utf-8"))["owlvit"]
        repo, revision = entry["repo"], entry["revision"]
        self.model = OwlViTForObjectDetection.from_pretrained(repo, revision=revision)
        self.model.to(self.device)
        self.processor = OwlViTProcessor.from_pretrained(repo, revision=revision)

    @torch.inference_mode()
    def perform_inference(self, image: np.ndarray) -> None:
        inputs = self.processor(text=[[PROMPT]], images=image, return_tensors="pt")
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
                ObjectPrediction(box, 0, PROMPT, None, score, shift or [0, 0], shape)
                for box, score in boxes
            ]
        ]


def under_sahi(model: DetectionModel, tile_px: int, overlap: float) -> Peer:
    return lambda photo: get_sliced_prediction(
        photo,
        model,
        slice_height=tile_px,
        slice_width=tile_px,
        overlap_height_ratio=overlap,
        overlap_width_ratio=overlap,
        perform_standard_pred=False,
        postprocess_type="NMS",
        postprocess_match_metric="IOU",
        verbose=0,
    )


def owlvit(tile_px: int, overlap: float) -> Peer:
    return under_sahi(StockOwlVit(), tile_px, overlap)


def yolo(tile_px: int, overlap: float) -> Peer:
    from sahi import AutoDetectionModel
    from ultralytics import YOLO

    threads = torch.get_num_threads()
    model = AutoDetectionModel.from_pretrained(
        "ultralytics", model=YOLO("yolo26n.yaml"), image_size=tile_px
    )
    model.perform_inference(np.zeros((tile_px, tile_px, 3), np.uint8))
    torch.set_num_threads(threads)  # its first call leaves one core unused
    return under_sahi(model, tile_px, overlap)


def deepforest(tile_px: int, overlap: float) -> Peer:
    """It shows every patch to its network at 800 pixels."""
    from deepforest import main
    from deepforest.models import retinanet
    from torchvision.models.detection import retinanet_resnet50_fpn

    retinanet.Model.load_backbone = lambda _: retinanet_resnet50_fpn(weights_backbone=None)
    model = main.deepforest(config_args={"workers": 0})
    return lambda photo: model.predict_tile(photo, patch_size=tile_px, patch_overlap=overlap)


if __name__ == "__main__":
    name, tile_px, overlap, photos = sys.argv[1], int(sys.argv[2]), float(sys.argv[3]), sys.argv[4:]
    peer = {"owlvit": owlvit, "yolo": yolo, "deepforest": deepforest}[name](tile_px, overlap)
    with tempfile.TemporaryDirectory() as folder, PIL.Image.open(photos[0]) as picture:
        picture.crop((0, 0, tile_px, tile_px)).save(first := f"{folder}/warm-up.png")
        peer(first)
        tiles = get_slice_bboxes(*picture.size[::-1], tile_px, tile_px, False, overlap, overlap)
    start = time.monotonic()
    for photo in photos:
        peer(photo)
    print((time.monotonic() - start) / len(photos), len(tiles))
