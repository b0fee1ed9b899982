"""Fit models/owlvit-calibration.json. About five minutes on two cores.

Colour weights come from the seal train splits, sharp and blurred, and from empty ground. Thermal
weights come from simulated scenes alone, so no real thermal animal is seen.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from common import SEALS, data, empty_ground
from scipy.optimize import minimize
from scipy.special import expit
from thermal import thermal_scene

from skyfauna.detect.calibration import Evidence, best_boxes, evidence, log_odds
from skyfauna.detect.owlvit import OwlVit
from skyfauna.evaluate.matches import hits
from skyfauna.evaluate.metrics import average_precision, best_f1
from skyfauna.events import QUIET
from skyfauna.geometry import Array
from skyfauna.hub import MODELS
from skyfauna.imagery.photo import Photo
from skyfauna.imagery.pixels import Pixels, Window, resized
from skyfauna.labels.coco import read_coco
from skyfauna.layers.schema import BOX
from skyfauna.settings import EvaluateSettings
from skyfauna.species import look_up

COLOUR = (
    "constant",
    "body",
    "background",
    "odd_size",
    "elongation",
    "at_edge",
    "agreement",
    "blur",
)
THERMAL = ("constant", "body", "odd_size", "warmth")
SHARP, BLURRED, EMPTY, SIMULATED = 110, 30, 180, 120
EMPTY_WEIGHT = 3.0  # a survey is mostly empty, and the seal tiles never are

Scene = tuple[Array, Array, float | None]
"""A square picture, its true boxes, and its metres a pixel if the model is told them."""


@dataclass(frozen=True)
class Sample:
    boxes: Array
    terms: Evidence
    true: Array


def seal_scenes(name: str, rng: np.random.Generator) -> Iterator[Scene]:
    coco = read_coco(data("detection", name, "train.json"))
    for number, image in enumerate(rng.permutation(list(coco.image_ids))[: SHARP + BLURRED]):
        rgb, true = Photo(str(image)).decode(), coco.boxes[coco.boxes["image"] == image][BOX]
        side = len(rgb) if number < SHARP else int(len(rgb) / rng.uniform(1.5, 2.5))
        scale = side / len(rgb)
        gsd_m = SEALS[name][1] / scale if number % 2 else None
        yield resized(rgb, (side, side)), true.to_numpy() * scale, gsd_m


def thermal_scenes(rng: np.random.Generator) -> Iterator[Scene]:
    for number, ground in enumerate(islice(empty_ground(rng), SIMULATED)):
        length_px, animals = rng.uniform(20, 40), rng.integers(1, 10) if number % 3 else 0
        scene = thermal_scene(rng, resized(ground, (284, 284)), int(animals), length_px)
        yield *scene, look_up("sheep").length_m / length_px * rng.uniform(0.8, 1.25)


def samples(prompt: str, scenes: Iterator[Scene], thermal: bool = False) -> list[Sample]:
    detector = OwlVit([look_up(prompt)], "auto", QUIET)
    found, size = [], (detector.tile_px, detector.tile_px)
    for rgb, true, gsd_m in scenes:
        zoom, window = size[0] / len(rgb), Window(0, 0, len(rgb), len(rgb))
        tile = Pixels(
            resized(rgb, size), np.ones(size, bool), window, thermal, gsd_m and gsd_m / zoom
        )
        (logits,) = detector.network.run([tile.rgb])
        terms, _ = evidence(logits, tile, detector.species, detector.animal_px)
        found.append(Sample(logits.xyxy, terms, true * zoom))
    return found


def candidates(group: list[Sample], weights: dict[str, float]) -> tuple[Array, Array]:
    """The evidence for the boxes that these weights would keep, and which of them are right."""
    rows, right = [], []
    for sample in group:
        odds = log_odds(sample.terms, weights)
        boxes, kept = best_boxes(sample.boxes, odds, np.zeros(len(odds), int))
        rows.append(np.column_stack([sample.terms[name][kept] for name in weights]))
        right.append(hits(boxes.xyxy, boxes.scores, sample.true, EvaluateSettings()))
    return np.vstack(rows), np.concatenate(right)


def fit(groups: dict[str, list[Sample]], names: tuple[str, ...]) -> dict[str, float]:
    """Logistic regression, repeated because the weights decide which boxes survive."""
    weights = dict.fromkeys(names, 0.0) | {"body": 1.0, "odd_size": -1.0}
    animals = [sum(len(sample.true) for sample in group) for group in groups.values()]
    shares = [(500 / count) ** 0.5 if count else EMPTY_WEIGHT for count in animals]

    def loss(values: Array, terms: Array, right: Array, share: Array) -> tuple[float, Array]:
        odds = terms @ values
        cost = share @ (np.logaddexp(0, odds) - right * odds) + 0.05 * values[1:] @ values[1:]
        return cost, terms.T @ (share * (expit(odds) - right)) + 0.1 * np.r_[0, values[1:]]

    for _ in range(3):
        terms, right = zip(*(candidates(group, weights) for group in groups.values()), strict=True)
        problem = np.vstack(terms), np.concatenate(right), np.repeat(shares, list(map(len, right)))
        values = minimize(loss, np.zeros(len(names)), problem, jac=True).x
        weights = dict(zip(names, values.round(3).tolist(), strict=True))
    for name, rows, hit, count in zip(groups, terms, right, animals, strict=True):
        scores = expit(rows @ values)
        print(
            name,
            "AP50",
            average_precision(scores, hit, count),
            "F1, threshold",
            best_f1(scores, hit, count),
        )
    return weights


def gather() -> tuple[dict[str, list[Sample]], dict[str, list[Sample]]]:
    rng = np.random.default_rng(0)
    colour = {name: samples(prompt, seal_scenes(name, rng)) for name, (prompt, _) in SEALS.items()}
    bare = ((rgb, np.empty((0, 4)), None) for rgb in islice(empty_ground(rng), EMPTY))
    colour["empty ground"] = samples("harbor seal", bare)
    return colour, {"simulated thermal": samples("sheep", thermal_scenes(rng), thermal=True)}


if __name__ == "__main__":
    colour, thermal = gather()
    fitted = {"colour": fit(colour, COLOUR), "thermal": fit(thermal, THERMAL)}
    (MODELS / "owlvit-calibration.json").write_text(json.dumps(fitted, indent=2) + "\n")
