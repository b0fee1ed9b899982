"""One stage of the general spotter's training. make.sh runs the stages.

There is one worker per core, and all update one set of weights in shared memory (Hogwild: Niu et
al. 2011). That keeps the cores busier than splitting each small batch among threads.
"""

import argparse
import multiprocessing
import os
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from corpus import Corpus
from terrain import log_uniform

from skyfauna.detect.spotter import starting_weights
from skyfauna.events import QUIET
from skyfauna.geometry import shared_areas
from skyfauna.imagery.pixels import resized
from skyfauna.teach.trainer import Trainer

_CROPS = 10  # crops per step. A guess
_WARM_UP_STEPS = 150  # steps per worker over which the learning rate rises. A guess
_STEPS_PER_SAVE = 500  # steps between checkpoints
# Hard negative mining searches one window at a random zoom every few steps. All are guesses.
_STEPS_PER_SEARCH = 3  # training steps per window searched
_WINDOW_PX = 448  # model pixels per side of the window
_FALSE_SCORE = 0.2  # raw score above which a peak away from any animal is a hard negative
_NEGATIVES_PER_WINDOW = 4  # the highest-scoring are kept
_SEARCHED_IN_SETS = 0.35  # share of the windows that come from labelled images, not empty ground


@torch.inference_mode()
def mine(trainer: Trainer, corpus: Corpus, rng: np.random.Generator) -> None:
    """Run the network on one random window, and keep its false positives as hard negatives."""
    if rng.random() < _SEARCHED_IN_SETS * corpus.real_share:
        patch = corpus.some_set(rng, anywhere=True)[1]
        zoom = patch.scale * log_uniform(rng, 0.8, 1.25)
    else:
        patch = corpus.some_ground(rng)[1]
        zoom = log_uniform(rng, 0.6, 1.5) if rng.random() < 0.75 else log_uniform(rng, 1.5, 4)
    size = np.array(patch.pixels.rgb.shape[1::-1])
    span = np.minimum(size, round(_WINDOW_PX / zoom))
    x, y = rng.integers(size - span + 1)
    window = patch.pixels.rgb[y : y + span[1], x : x + span[0]]
    # Few shapes, so kernels are reused.
    shown = np.maximum(span * zoom / 64, 1).round().astype(int) * 64
    with torch.autocast("cpu", torch.bfloat16):
        heat = trainer.network(torch.from_numpy(resized(window, shown.tolist()))[None]).heat[0]
    heat = heat.sigmoid()
    peaks = (heat * (heat == torch.nn.functional.max_pool2d(heat, 5, 1, 2)))[0].numpy()
    cells = np.argwhere(peaks > _FALSE_SCORE)[np.argsort(-peaks[peaks > _FALSE_SCORE])]
    places = patch.pixels.to_source(
        np.tile((x, y) + span * ((cells + 0.5) / peaks.shape)[:, ::-1], 2)
    )
    animals = shared_areas(np.add(places, (-3, -3, 3, 3))[:, None], patch.example.boxes).any(1)
    for place in places[~animals][:_NEGATIVES_PER_WINDOW]:
        example = replace(patch.example, rejected=place[None])
        core = np.array(patch.pixels.window)
        corpus.mistakes.append(replace(patch, example=example, scale=zoom, core=core))


def work(number: int, trainer: Trainer, corpus: Corpus, done: Any, options: Any) -> None:
    os.nice(15 * (number > 0))
    rng, losses, start = np.random.default_rng([options.seed, number]), [], time.monotonic()
    saved = 0
    while (step := done.value) < options.steps:
        done.value += 1
        rate = np.interp(step, [0, options.steps], options.rates)
        rate *= min((trainer.steps + 1) / _WARM_UP_STEPS, 1)
        losses.append(trainer.learn([corpus.crop(rng) for _ in range(_CROPS)], float(rate)))
        if trainer.steps % _STEPS_PER_SEARCH == 0:
            mine(trainer, corpus, rng)
        if number == 0 and step >= saved + _STEPS_PER_SAVE:
            trainer.network.save(options.output)
            print(
                f"step {step}, {time.monotonic() - start:.0f} s, loss {np.mean(losses):.3f}",
                flush=True,
            )
            saved, losses = step, []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("more", type=Path, help="the folder that gather.py filled")
    parser.add_argument("output", type=Path, help="a .safetensors file")
    parser.add_argument("--start", type=Path, help="an earlier stage's output. Default: ImageNet")
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--rates", type=float, nargs=2, required=True, help="first and last")
    parser.add_argument("--without", nargs="*", default=[], help="sets to leave out")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    torch.set_num_threads(1)
    cv2.setNumThreads(0)
    corpus = Corpus(options.more, options.without)
    trainer = Trainer(1, options.start or starting_weights("imagenet", QUIET), "cpu", options.seed)
    if options.start:  # freeze the stem: it has converged, and costs an eighth of each step
        for part in (trainer.live.backbone.conv1, trainer.live.backbone.bn1):
            part.requires_grad_(False)
    trainer.live.share_memory()
    context = multiprocessing.get_context("fork")
    shared = trainer, corpus, context.Value("i", 0), options
    others = [
        context.Process(target=work, args=(number, *shared), daemon=True)
        for number in range(1, os.cpu_count() or 1)
    ]
    for worker in others:
        worker.start()
    work(0, *shared)
    trainer.network.save(options.output)


if __name__ == "__main__":
    main()
