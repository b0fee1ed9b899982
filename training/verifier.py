"""Train the general model's verifier (the second look) on candidates that spotters propose.

Usage: verifier.py MORE FOLDER SPOTTER.safetensors... [--without SET...]

The whole model is written to FOLDER, with the last spotter. Earlier spotters supply hard negatives,
which the last has learnt not to propose on the training ground.
"""

import argparse
import hashlib
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch
from corpus import Corpus
from terrain import log_uniform
from torch import nn

from skyfauna.detect.encoder import Encoder, crops_at
from skyfauna.detect.folder import DESCRIPTION, Description
from skyfauna.detect.general import ANIMAL_PX
from skyfauna.detect.spotter import SPOTTER_WEIGHTS
from skyfauna.detect.spotter_inference import SpotterInference
from skyfauna.detect.verifier import VERIFIER_WEIGHTS, Verifier
from skyfauna.evaluate.matches import hits
from skyfauna.events import QUIET
from skyfauna.geometry import Array, centres, shared_areas
from skyfauna.settings import EvaluateSettings
from skyfauna.teach.augment import Crop, Variety, cut, recoloured

REAL, DRAWN, GROUND = range(3)
_PICTURES = {REAL: 3600, DRAWN: 1400, GROUND: 1500}  # crops per spotter. Guesses
_FAINTEST = 0.16  # the lowest raw score of a candidate, as for the general model's second look
_PER_PICTURE = 3  # true positives kept per crop, and as many false positives. A guess
# These three were set on the development splits of benchmarks/species.py.
_MIX = (3.0, 0.66, 0.3)  # weights of the spotter's log odds, the verifier's, and a constant
_SPOTTER_CALIBRATION = (3.0, 0.6)  # Platt slope and offset for the spotter without the verifier
_THRESHOLD = 0.5  # the default threshold on the calibrated score
_UNITS = 128  # hidden units. A guess
_EPOCHS = 12  # passes over the candidates. A guess
_BATCH = 256  # candidates per step. A guess


def _pictures(corpus: Corpus, rng: np.random.Generator) -> Iterator[tuple[int, Crop]]:
    for _ in range(_PICTURES[REAL]):
        yield REAL, corpus.real(rng)
    for _ in range(_PICTURES[DRAWN]):
        yield DRAWN, corpus.drawn(rng, animals=rng.random() < 0.7)
    for _ in range(_PICTURES[GROUND]):
        zoom = log_uniform(rng, 0.7, 1.5) if rng.random() < 0.7 else log_uniform(rng, 1.5, 4)
        crop = cut(replace(corpus.some_ground(rng)[1], scale=zoom), Variety(320, (1, 1), 0, 0), rng)
        yield GROUND, replace(crop, rgb=recoloured(crop.rgb, 0.7, rng))


def harvest(corpus: Corpus, weights: Path, seed: int) -> dict[str, Array]:
    """DINOv2 features of a sample of one spotter's true and false positives."""
    spotting, rng = (
        SpotterInference.load(weights, 1, "cpu", _FAINTEST),
        np.random.default_rng(seed),
    )
    crops, right, kinds = [], [], []
    for kind, crop in _pictures(corpus, rng):
        found = spotting.spot(crop.rgb, mirrored=False)
        hit = hits(found.xyxy, found.scores, crop.boxes, EvaluateSettings(match="centre"))
        x, y = centres(found.xyxy).astype(int).clip(0, len(crop.rgb) - 1).T
        spots = np.column_stack([x, y, x + 1, y + 1])
        false = crop.known[y, x] & ~shared_areas(spots[:, None], crop.boxes).any(1)
        rows = np.concatenate(
            [
                rng.permutation(np.flatnonzero(hit))[:_PER_PICTURE],
                np.flatnonzero(false)[:_PER_PICTURE],
            ]
        )
        crops.append(crops_at(crop.rgb, found.xyxy[rows]))
        right.append(hit[rows])
        kinds.append(np.full(len(rows), kind))
    features = Encoder.load("cpu", QUIET)(np.concatenate(crops)).astype(np.float16)
    return {"features": features, "right": np.concatenate(right), "kinds": np.concatenate(kinds)}


def fitted(features: Array, right: Array) -> Verifier:
    """Train the verifier's hidden layer, with dropout and label smoothing."""
    torch.manual_seed(0)
    mean, spread = features.mean(0), features.std(0) + 1e-3
    inputs, truth = torch.from_numpy((features - mean) / spread), torch.from_numpy(right).float()
    first, last = nn.Linear(len(mean), _UNITS), nn.Linear(_UNITS, 1, bias=False)
    head = nn.Sequential(nn.Dropout(0.4), first, nn.ReLU(), nn.Dropout(0.3), last)
    batches = [one for _ in range(_EPOCHS) for one in torch.randperm(len(truth)).split(_BATCH)]
    optimiser = torch.optim.AdamW(head.parameters(), weight_decay=0.3)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-3, len(batches))
    for rows in batches:
        optimiser.zero_grad()
        smoothed = 0.02 + 0.96 * truth[rows]
        nn.functional.binary_cross_entropy_with_logits(
            head(inputs[rows])[:, 0], smoothed
        ).backward()
        optimiser.step()
        schedule.step()
    hidden = torch.vstack([first.weight.T, first.bias]).detach().numpy()
    output = last.weight[0].detach().numpy()
    return Verifier(mean, spread, hidden, output, np.array(_MIX), np.zeros(len(mean)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, count in (("more", None), ("output", None), ("spotters", "+")):
        parser.add_argument(name, type=Path, nargs=count)
    parser.add_argument("--without", nargs="*", default=[], help="sets to leave out")
    options = parser.parse_args()
    corpus, parts = None, []
    for seed, weights in enumerate(options.spotters):
        key = hashlib.sha256(weights.read_bytes() + repr(options.without).encode()).hexdigest()
        if not (kept := options.more / f"candidates-{key[:12]}.safetensors").exists():
            corpus = corpus or Corpus(options.more, options.without)
            safetensors.numpy.save_file(harvest(corpus, weights, seed), kept)
        parts.append(safetensors.numpy.load_file(kept))
    features, right = (
        np.concatenate([part[name] for part in parts]) for name in ("features", "right")
    )
    print(f"{right.sum():,} animals and {(~right).sum():,} false candidates")
    options.output.mkdir(exist_ok=True)
    fitted(features.astype(np.float32), right).save(options.output / VERIFIER_WEIGHTS)
    shutil.copyfile(options.spotters[-1], options.output / SPOTTER_WEIGHTS)
    description = Description("general", [], ANIMAL_PX, None, _THRESHOLD, _SPOTTER_CALIBRATION)
    (options.output / DESCRIPTION).write_text(description.text(), encoding="utf-8")


if __name__ == "__main__":
    main()
