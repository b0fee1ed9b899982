"""Train the screen, the small network that tells the spotter which ground to skip.

It learns only the animals that the spotter finds, since to mark the others would gain nothing.
Drawing a crop costs more than learning from it, so crops wait in a pool and are used several times.
"""

import argparse
import time
from collections import deque
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
from corpus import SIDE_PX, Corpus
from safetensors.numpy import load_file
from safetensors.torch import save_file
from scipy.special import expit
from terrain import log_uniform
from torch import Tensor, nn
from torch.nn import functional

from skyfauna.detect.convolution_graph import MEAN, SPREAD
from skyfauna.detect.general import SCREEN_WEIGHTS
from skyfauna.detect.screen import CELL_PX, LAYERS
from skyfauna.detect.spotter import SPOTTER_WEIGHTS
from skyfauna.detect.spotter_graph import STRIDE, SpotterGraph
from skyfauna.geometry import Array, centres
from skyfauna.teach.augment import Crop, Variety, cut, recoloured

# Crops per step: from the pool, newly drawn into it, of new empty ground, and of hard negatives.
_POOLED, _DRAWN, _GROUND, _MINED = 16, 3, 10, 6
_MOST_MINED = 4000  # crops
_FOUND = 0.22  # the spotter's raw score from which an animal counts. Few under it are ever kept
_CLUTTER_COST = 0.3  # of a cell beside animals, much of it simulated decoys, against plain ground
_FIRST_POOL, _MOST_POOLED = 1000, 40_000  # crops. The full pool takes 2.5 GB
_RATE = 3e-3  # AdamW's highest learning rate. A guess
_MISS_COST = 3.0  # of a missed animal, in cells of ground that are passed in vain. A guess
_GROUND_CELL, _ANIMAL, _CLUTTER, _UNKNOWN = range(4)

Sample = tuple[Array, Array]


def network() -> nn.Sequential:
    blocks, inputs = [], 3
    for outputs, side, stride in LAYERS:
        convolution = nn.Conv2d(inputs, outputs, side, stride, int(side == 3), bias=False)
        blocks.append(nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)))
        inputs = outputs
    return nn.Sequential(*blocks, nn.Conv2d(inputs, 1, 1))


def sample_of(crop: Crop, spotter: SpotterGraph) -> Sample:
    """The picture, and for each cell whether an animal's centre is in it."""
    side = SIDE_PX // CELL_PX
    known = crop.known.reshape(side, CELL_PX, side, CELL_PX).all((1, 3))
    cells = np.where(known, _CLUTTER, _UNKNOWN).astype(np.int8)
    for x0, y0, x1, y1 in (crop.boxes / CELL_PX + (-0.5, -0.5, 1.5, 1.5)).clip(0).astype(int):
        cells[y0:y1, x0:x1] = _UNKNOWN
    if not len(middles := centres(crop.boxes).clip(0, SIDE_PX - 1)):
        return crop.rgb, cells
    heat = cv2.dilate(np.ascontiguousarray(spotter(crop.rgb[None])[0, ..., 0]), np.ones((5, 5)))
    x, y = (middles // STRIDE).astype(int).T
    x, y = (middles[expit(heat[y, x]) >= _FOUND] // CELL_PX).astype(int).T
    cells[y, x] = _ANIMAL
    return crop.rgb, cells


def empty_sample(corpus: Corpus, rng: np.random.Generator) -> Sample:
    zoom = log_uniform(rng, 0.5, 1.5) if rng.random() < 0.75 else log_uniform(rng, 1.5, 3.6)
    crop = cut(replace(corpus.some_ground(rng)[1], scale=zoom), Variety(SIDE_PX, (1, 1), 0, 0), rng)
    return recoloured(crop.rgb, 0.5, rng), np.zeros((SIDE_PX // CELL_PX,) * 2, np.int8)


def batch_of(
    samples: list[Sample], order: Array, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """Turned and mirrored, in mosaics of four, so that fewer cells lie at a picture's edge."""
    turns, flips = rng.integers(4, size=len(samples)), rng.choice([-1, 1], len(samples))
    parts = []
    for arrays in zip(*samples, strict=True):
        moved = [np.rot90(a, t)[::f] for a, t, f in zip(arrays, turns, flips, strict=True)]
        mosaics = [np.vstack([np.hstack([moved[n] for n in row]) for row in one]) for one in order]
        parts.append(torch.from_numpy(np.stack(mosaics)))
    gain = torch.from_numpy(np.exp(rng.normal(0, 0.08, (len(order), 1, 1, 3)))).float()
    return ((parts[0] * gain - MEAN) / SPREAD).permute(0, 3, 1, 2), parts[1]


def loss_of(odds: Tensor, cells: Tensor) -> Tensor:
    """An animal is found if its cell or a neighbour fires, since the spotter looks that far."""
    near = torch.maximum(odds, functional.max_pool2d(odds, 3, 1, 1) - 0.5)[:, 0]
    animals = cells == _ANIMAL
    # A lone animal weighs more than one of a herd, whose neighbours would give it away.
    crowd = functional.avg_pool2d(animals[:, None].float(), 5, 1, 2, divisor_override=1)[:, 0]
    missed = (functional.softplus(-near) / crowd.clamp(min=1))[animals].sum()
    costs = (cells == _GROUND_CELL) + _CLUTTER_COST * (cells == _CLUTTER)
    return (_MISS_COST * missed + (costs * functional.softplus(odds[:, 0])).sum()) / len(odds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("more", type=Path, help="the folder that gather.py filled")
    parser.add_argument(
        "model", type=Path, help="the folder of a general model, which gets the screen"
    )
    parser.add_argument("--steps", type=int, default=20_000)
    options = parser.parse_args()
    cv2.setNumThreads(0)
    torch.manual_seed(0)
    corpus, rng = Corpus(options.more), np.random.default_rng(0)
    spotter = SpotterGraph(load_file(options.model / SPOTTER_WEIGHTS))
    mined = deque((empty_sample(corpus, rng) for _ in range(_MINED)), _MOST_MINED)
    pool = [sample_of(corpus.crop(rng), spotter) for _ in range(_FIRST_POOL)]
    screen = network().to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(screen.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _RATE, options.steps, pct_start=0.04)
    losses, start = [], time.process_time()
    for step in range(1, options.steps + 1):
        pool += [sample_of(corpus.crop(rng), spotter) for _ in range(_DRAWN)]
        del pool[:-_MOST_POOLED]
        samples = [empty_sample(corpus, rng) for _ in range(_GROUND)]
        samples += [mined[n] for n in rng.integers(len(mined), size=_MINED)]
        samples += [pool[n] for n in rng.integers(len(pool), size=_POOLED)]
        order = rng.permutation(len(samples)).reshape(-1, 2, 2)
        values, cells = batch_of(samples, order, rng)
        with torch.autocast("cpu", torch.bfloat16):
            odds = screen(values)
        loss = loss_of(odds.float(), cells)
        highest = functional.adaptive_max_pool2d(odds.detach().float(), 2).flatten().numpy()
        mined += [samples[n] for n in order.flatten()[highest > -1] if n < _GROUND]
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(screen.parameters(), 100)
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
        if step % 500 == 0:
            state = {name: v.half() if v.ndim > 1 else v for name, v in screen.state_dict().items()}
            save_file(
                {name: value.contiguous() for name, value in state.items()},
                options.model / SCREEN_WEIGHTS,
            )
            seconds = time.process_time() - start
            print(f"step {step}, {seconds:.0f} s, loss {np.mean(losses[-500:]):.2f}", flush=True)


if __name__ == "__main__":
    main()
