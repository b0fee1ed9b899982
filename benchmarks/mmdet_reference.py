"""Real mmdet's answers, for us to match. It runs in mmdet's own environment.

Usage: ./run mmdet-python mmdet_reference.py FOLDER. FOLDER/job.json gives `bert` (a folder),
`small`, `prompts` and `repeats`, and FOLDER/tile.png is the picture.
"""

from __future__ import annotations

import json
import sys
import time
from pathlib import Path
from typing import Any
from unittest import mock

import cv2
import mmdet
import numpy as np
import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmdet.utils import register_all_modules
from mmengine import Config, MessageHub
from mmengine.runner import save_checkpoint
from mmengine.structures import InstanceData

CONFIG = ".mim/configs/mm_grounding_dino/grounding_dino_swin-t_pretrain_obj365.py"


def build(job: dict[str, Any]) -> tuple[Any, Config]:
    """Random weights, distinct in every layer and head."""
    register_all_modules()
    config = Config.fromfile(Path(mmdet.__file__).parent / CONFIG)
    model = config.model
    model.backbone.init_cfg, model.language_model.name = None, job["bert"]
    if job["small"]:
        model.num_queries, model.test_cfg.max_per_img = 40, 40
        model.backbone.update(embed_dims=32, depths=[2, 2, 2, 2], num_heads=[1, 2, 4, 8])
        model.neck.in_channels = [64, 128, 256]
        model.encoder.update(num_layers=2, num_cp=0)
        model.decoder.num_layers = 2
        for layer in (model.encoder.layer_cfg, model.decoder.layer_cfg):
            layer.ffn_cfg.feedforward_channels = 128
        model.encoder.text_layer_cfg.ffn_cfg.feedforward_channels = 64
        model.encoder.fusion_layer_cfg.embed_dim = 64
    torch.manual_seed(0)
    network = MODELS.build(model).eval()
    for name, value in network.named_parameters():
        if name.startswith("language_model"):
            continue
        noise = torch.randn_like(value)
        if "cls_branches" in name:
            value.data = noise / 2 - 2
        elif "gamma" in name:
            value.data = 0.3 + noise / 10
        elif "sampling_offsets.bias" in name:
            value.data = 3 * noise
        elif "query_embedding" in name or "label_embedding" in name or "table" in name:
            value.data = noise
        elif value.ndim > 1:
            gain = 0.2 if "reg_branches" in name and len(value) == 4 else 0.7
            value.data = gain * noise / value[0].numel() ** 0.5
        else:
            value.data = noise / 10 + name.endswith("weight")
    return network, config


def save(network: Any, config: Config, path: Path) -> None:
    """With the metadata that a training run leaves, which a weights-only load rejects."""
    hub = MessageHub.get_instance("reference")
    hub.update_scalar("train/loss", 1.5)
    hub.update_info("config", config.model)
    meta = {"epoch": 20, "cfg": config.pretty_text, "seed": np.int64(1)}
    content = {"meta": meta, "state_dict": network.state_dict(), "message_hub": hub.state_dict()}
    save_checkpoint(content, str(path))


def batch(network: Any, pictures: list[Any], samples: list[Any]) -> tuple[Any, Any]:
    for picture, sample in zip(pictures, samples, strict=True):
        sample.set_metainfo({"img_shape": picture.shape[:2], "scale_factor": (1.0, 1.0)})
    inputs = [torch.from_numpy(picture.copy()).permute(2, 0, 1) for picture in pictures]
    ready = network.data_preprocessor({"inputs": inputs, "data_samples": samples})
    return ready["inputs"], ready["data_samples"]


def predict(network: Any, bgr: Any, prompt: dict[str, Any], repeats: int) -> dict[str, Any]:
    """`prompt` has `text`, and for a sentence `spans`: where each species is named."""
    details = {"text": prompt["text"], "custom_entities": True}
    if "spans" in prompt:
        details["tokens_positive"] = [[span] for span in prompt["spans"]]
    seconds = []
    for _ in range(repeats):
        inputs = batch(network, [bgr], [DetDataSample(metainfo=details)])
        start = time.perf_counter()
        with mock.patch("torch.topk", wraps=torch.topk) as ranking:
            found = network.predict(*inputs)[0].pred_instances
        seconds.append(time.perf_counter() - start)
    return {
        "proposals": torch.topk(*ranking.call_args.args, **ranking.call_args.kwargs)[1].tolist(),
        "boxes": found.bboxes.tolist(),
        "scores": found.scores.tolist(),
        "labels": found.labels.tolist(),
        "seconds": seconds,
    }


def losses(network: Any, bgr: Any, crops: list[dict[str, Any]]) -> dict[str, Any]:
    """One batch of the picture and its mirror image, with the noise and outputs that gave them."""
    samples = []
    for crop in crops:
        truth = InstanceData(
            bboxes=torch.tensor(crop["boxes"]).float(), labels=torch.tensor(crop["labels"])
        )
        samples.append(DetDataSample(metainfo={"text": crop["text"]}, gt_instances=truth))
    seen: dict[str, Any] = {}

    def record(name: str, function: Any) -> Any:
        def recorded(*arguments: Any) -> Any:
            seen[name] = arguments, function(*arguments)
            return seen[name][1]

        return recorded

    generator = network.dn_query_generator
    generator.collate_dn_queries = record(
        "noise", type(generator).collate_dn_queries.__get__(generator)
    )
    head = network.bbox_head
    head.loss_by_feat = record("loss", type(head).loss_by_feat.__get__(head))
    network.training = True  # for denoising, without any dropout
    values = network.loss(*batch(network, [bgr, bgr[:, ::-1]], samples))
    network.training = False
    logits, boxes, first_logits, first_boxes, *_, meta = seen["loss"][0]
    tokens = head.text_masks.shape[1]
    return {
        "losses": {name: float(value) for name, value in values.items()},
        "queries": seen["noise"][1][0].tolist(),
        "noised": seen["noise"][1][1].sigmoid().tolist(),
        "groups": meta["num_denoising_groups"],
        "logits": [part[..., :tokens].tolist() for part in (first_logits, *logits)],
        "boxes": [part.tolist() for part in (first_boxes, *boxes)],
    }


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    job, bgr = json.loads((folder / "job.json").read_bytes()), cv2.imread(str(folder / "tile.png"))
    torch.set_grad_enabled(False)
    network, config = build(job)
    save(network, config, folder / "epoch_20.pth")
    answers = {
        "found": [predict(network, bgr, prompt, job["repeats"]) for prompt in job["prompts"]],
        "batches": [losses(network, bgr[:256, :256], crops) for crops in job["batches"]],
    }
    (folder / "answers.json").write_text(json.dumps(answers))
