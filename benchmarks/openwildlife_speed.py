"""A full-size model with random weights on one 1024 px tile: mmdet, transformers, and ours."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import torch
import transformers
from common import data, machine
from parity import DESCRIPTIONS, NAMES, PROMPTS, gaps, run_mmdet, ties_as_in
from torchvision.ops import box_convert

from skyfauna import api
from skyfauna.detect.openwildlife_network import Grounder
from skyfauna.events import QUIET
from skyfauna.grounding.captions import Captioner
from skyfauna.grounding.weights import load_network
from skyfauna.hub import fetch, runtime

REPEATS, SIZE = 2, (1024, 1024)


def fastest(work: Callable[[], Any], theirs: dict[str, Any]) -> tuple[str, Any]:
    seconds = []
    with ties_as_in(theirs) as swapped:
        for _ in range(REPEATS):
            start, answer = time.perf_counter(), work()
            seconds.append(time.perf_counter() - start)
    return f"{min(seconds):.2f} s, {swapped[-1]} ranks tied", answer


if __name__ == "__main__":
    print(machine())
    torch.set_grad_enabled(False)
    photo = data("flights", "brighton-beach", "photos", "DJI_0024.JPG")
    rgb = np.array(PIL.Image.open(photo).resize(SIZE))
    with tempfile.TemporaryDirectory() as scratch:
        folder, model = Path(scratch), Path(scratch, "model")
        answers = run_mmdet(folder, rgb, fetch("bert", QUIET), False, REPEATS)["found"]
        api.models("import", str(folder / "epoch_20.pth"), model)
        network, processor = load_network(model), transformers.AutoProcessor.from_pretrained(model)
        for kind, said, theirs in zip(PROMPTS, (None, DESCRIPTIONS), answers, strict=True):
            caption = Captioner(network.tokenizer, 256, NAMES, said).of([0, 1])
            inputs = processor(rgb, caption.text, return_tensors="pt")
            seconds, stock = fastest(partial(network.detector, **inputs), theirs)
            shares = caption.tokens.T / caption.tokens.sum(1)
            xyxy = box_convert(stock.pred_boxes[0], "cxcywh", "xyxy").numpy() * SIZE[0]
            scores = stock.logits[0, :, : len(shares)].sigmoid().numpy() @ shares
            rows = {"transformers": (seconds, (xyxy, scores))}
            for dtype in {torch.float32, runtime("cpu")[1]}:
                seconds, found = fastest(
                    partial(Grounder(network, [caption], dtype).queries, rgb), theirs
                )
                rows[f"ours, {dtype}"] = seconds, found[0]
            print(f"{kind}, {len(shares)} tokens\n  mmdet: {min(theirs['seconds']):.2f} s")
            for name, (seconds, found) in rows.items():
                box, score = gaps(*found, theirs, SIZE)
                print(f"  {name}: {seconds}; from mmdet, boxes {box:.1e}, scores {score:.1e}")
