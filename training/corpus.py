"""The general spotter's training data, and the random crops that are sampled from it.

The shares and augmentation ranges were set by eye and on the development splits of
benchmarks/species.py.
"""

import json
import os
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from scenes import with_herd
from terrain import as_thermal, flooded, log_uniform, patchy, plain, with_boulders, with_structures

from skyfauna.detect.general import ANIMAL_PX, USEFUL_ZOOM
from skyfauna.geometry import Array, shared_areas
from skyfauna.imagery.photo import Photo
from skyfauna.imagery.pixels import resized
from skyfauna.teach.augment import Crop, Variety, cut, recoloured
from skyfauna.teach.clutter import with_clutter
from skyfauna.teach.copy_paste import with_pasted
from skyfauna.teach.patches import (
    Example,
    Patch,
    boxes_cut_animals,
    patch_tiles,
    read_patch,
    typical_length_px,
)
from skyfauna.teach.splits import held_out

DATA = Path(os.environ.get("SKYFAUNA_DATA", Path(__file__).parents[2] / "shared" / "data"))
SIDE_PX = 144  # model pixels per side of a crop
# Simulated body lengths in model pixels: least, mode and greatest.
_LENGTHS_PX = np.log([11, 28, 72])
_MOST_ENLARGED = 4.0  # the greatest zoom of a simulated crop
_MARGIN = -20, -20, 20, 20  # source pixels around a patch that must also be free of animals
_NOTHING = np.empty((0, 4))
_REAL = 0.41  # share of the crops that show real animals
_SIMULATED = 0.37  # share with simulated animals
_MINED = 0.16  # share with hard negatives. The rest are random empty ground
# Labelled data sets, each with its sampling weight among the real crops.
_SETS = {
    "elephant-seals": 3.0,
    "harbor-seals": 1.0,
    "ice-seals": 1.0,
    "elephants": 1.5,
    "penguins": 3.0,
}
_OTHER = 1.0  # the weight of each further set in gather.py's folder, if it has enough labels
_ALL_SHARES = 11.0  # roughly the sum of the weights when no set is left out
_POINTS = "elephants", "seabirds"  # labelled with points, so their boxes' sizes are not learnt
_RASTERS = "OSBS_029", "australia", "image_2000px", "image_rgb_mask"


def examples_of(labels: Path) -> list[Example]:
    coco, boxes = json.loads(labels.read_bytes()), defaultdict(list)
    for one in coco["annotations"]:
        x, y, width, height = one["bbox"]
        boxes[one["image_id"]].append((x, y, x + width, y + height))
    examples = [
        _example(labels.parent / one["file_name"], boxes[one["id"]]) for one in coco["images"]
    ]
    cut_too = boxes_cut_animals(examples)
    return [replace(one, boxes_cut_animals=cut_too) for one in examples]


def _example(path: Path, boxes: Sequence[Sequence[float]] = ()) -> Example:
    xyxy = np.array(boxes, float).reshape(-1, 4)
    return Example(Photo(str(path)), xyxy, np.zeros(len(xyxy), int), _NOTHING, complete=True)


def for_validation(name: str, examples: Sequence[Example]) -> set[str]:
    """The train images held out for validation. The 60 elephants are too few to spare any."""
    images = [one.image.location for one in examples]
    if name == "penguins":
        return set(images[::6])
    return held_out(images) if name == "ice-seals" else set()


def _patches(example: Example, zoom: float) -> list[Patch]:
    with example.image.opened(min(1.5 * zoom, 1)) as read:
        return [
            read_patch(example, zoom, tile, read) for tile in patch_tiles(example, min(zoom, 1))
        ]


def _whole(path: Path) -> Patch:
    example = _example(path)
    with example.image.opened() as read:
        pixels = read(example.image.whole, example.image.whole.size)
    return Patch(pixels, example, np.array(example.image.whole), 1.0)


@dataclass
class Labelled:
    """One labelled data set's patches, each patch's sampling probability, and the set's weight."""

    patches: list[Patch]
    chances: Array
    share: float

    @classmethod
    def of(cls, name: str, labels: Path) -> "Labelled":
        examples = examples_of(labels)
        spared = for_validation(name, examples)
        usual = typical_length_px(np.vstack([one.boxes for one in examples]))
        patches = []
        for one in (one for one in examples if one.image.location not in spared):
            # Each seal set has one ground sample distance, so its images share one zoom.
            length = (
                typical_length_px(one.boxes) if len(one.boxes) and "seals" not in name else usual
            )
            zoom = min(ANIMAL_PX / length, USEFUL_ZOOM)
            patches += _patches(one, zoom)
        marks = np.sqrt([patch.holds(patch.example.boxes).sum() for patch in patches])
        marks[marks == 0] = 0.08 * marks.sum() / max((marks == 0).sum(), 1)
        few = min(sum(len(one.boxes) for one in examples) / 1500, 1) ** 0.5
        return cls(patches, marks / marks.sum(), _SETS.get(name, _OTHER * few))

    def pick(self, rng: Generator, anywhere: bool = False) -> Patch:
        """A random patch. Those with many animals are favoured, unless `anywhere` is set."""
        return self.patches[rng.choice(len(self.patches), p=None if anywhere else self.chances)]


class Corpus:
    def __init__(self, more: Path, without: Sequence[str] = ()) -> None:
        """`without` names sets, and sources of ground, to leave out."""
        files = [DATA / "detection" / name / "train.json" for name in _SETS]
        self.sets = {
            file.parent.name: Labelled.of(file.parent.name, file)
            for file in (*files, *sorted(more.glob("animals/*/train.json")))
            if file.parent.name not in without
        }
        listed = examples_of(DATA / "detection/empty-ground/train.json")
        folders = {
            folder.name: sorted(folder.iterdir()) for folder in sorted(more.glob("ground/*"))
        }
        folders["listed"] = [Path(one.image.location) for one in listed if one.image.width != 640]
        folders["rasters"] = [DATA / "rasters" / f"{name}.tif" for name in _RASTERS]
        self.ground = {
            name: [*map(_whole, files)] for name, files in folders.items() if name not in without
        }
        # Patches without animals add more kinds of empty ground: sand, ice, snow and rock.
        for name, one in self.sets.items():
            bare = [
                replace(patch, scale=1.0, example=replace(patch.example, boxes=_NOTHING))
                for patch in one.patches
                if not shared_areas(patch.example.boxes, np.add(patch.pixels.window, _MARGIN)).any()
            ]
            self.ground |= {f"around {name}": bare} if bare else {}
        areas = np.array(
            [sum(one.pixels.valid.size for one in own) for own in self.ground.values()]
        )
        weights = np.sqrt(areas.clip(max=6e7))
        self._ground_chances = weights / weights.sum()
        self.mistakes: deque[Patch] = deque(maxlen=1500)
        """Hard negatives: patches with recent false positives, at the zoom that produced them."""

    def some_ground(self, rng: Generator, name: str | None = None) -> tuple[str, Patch]:
        name = name or str(rng.choice(list(self.ground), p=self._ground_chances))
        return name, self.ground[name][rng.integers(len(self.ground[name]))]

    @property
    def real_share(self) -> float:
        """The share of the labelled sets' weight in use. It is under 1 if some are left out."""
        return sum(one.share for one in self.sets.values()) / _ALL_SHARES

    def some_set(self, rng: Generator, anywhere: bool = False) -> tuple[str, Patch]:
        shares = np.array([one.share for one in self.sets.values()])
        name = str(rng.choice(list(self.sets), p=shares / shares.sum()))
        return name, self.sets[name].pick(rng, anywhere)

    def crop(self, rng: Generator) -> Crop:
        kind = rng.random()
        if kind < _REAL * self.real_share:
            return self.real(rng)
        if kind < _REAL + _SIMULATED:
            return self.drawn(rng)
        if kind < _REAL + _SIMULATED + _MINED and self.mistakes:
            patch = self.mistakes[rng.integers(len(self.mistakes))]
            crop = cut(patch, Variety(SIDE_PX, (0.85, 1.2), 0, 0.5), rng, patch.example.rejected)
            return replace(crop, rgb=recoloured(crop.rgb, 0.6, rng), exact=False)
        return self.drawn(rng, animals=False)

    def real(self, rng: Generator) -> Crop:
        """An augmented crop of real animals, sometimes pasted onto other ground."""
        name, patch = self.some_set(rng)
        zoom = (0.7, 1.35) if patch.scale > 2.5 else (0.45, 1.7 if "seals" in name else 2.1)
        variety = Variety(SIDE_PX, zoom, 0, 0.25 if "seals" in name else 0.6)
        crop = cut(patch, variety, rng)
        if rng.random() < (0.6 if name == "elephants" else 0.12) and patch.scale < 2.5:
            ground = self.some_ground(rng, "savanna" if name == "elephants" else None)[1]
            donors = [
                cut(self.sets[name].pick(rng), replace(variety, side_px=128), rng) for _ in range(4)
            ]
            crop = with_pasted(
                cut(ground, replace(variety, zoom=(0.5, 1.3)), rng), [crop, *donors], rng
            )
        elif "seals" in name and rng.random() < 0.2:
            crop = replace(crop, rgb=with_clutter(crop.rgb, crop.boxes, rng))
        return replace(
            crop, rgb=recoloured(crop.rgb, 0.9, rng), exact=crop.exact and name not in _POINTS
        )

    def drawn(self, rng: Generator, animals: bool = True) -> Crop:
        """A simulated crop, drawn at the camera's resolution and enlarged as in detection."""
        length = float(np.exp(rng.triangular(*_LENGTHS_PX)))
        enlarged = (
            min(log_uniform(rng, 1, _MOST_ENLARGED), length / 6) if rng.random() < 0.25 else 1
        )
        side, length = round(SIDE_PX / enlarged), length / enlarged
        name, patch = self.some_ground(rng)
        crop = cut(patch, Variety(side, (0.45, 1.5), 0, 0.3), rng)
        rgb, thermal = crop.rgb, "thermal" in name
        if not thermal and rng.random() < (0.33 if animals else 0.08):
            rgb = plain(rgb, rng)
        if afloat := not thermal and rng.random() < 0.18:
            rgb = flooded(rgb, rng)
        if thermal or rng.random() < 0.08:
            rgb, thermal = as_thermal(rgb, rng) if not thermal or rng.random() < 0.4 else rgb, True
        elif rng.random() < 0.25:  # other soil, another season
            rgb = recoloured(rgb, 1.5, rng)
        for clutter in (patchy, with_boulders, with_structures):
            if not thermal and rng.random() < (0.08 if animals else 0.22):
                rgb = clutter(rgb, length, rng)
        if not thermal and length > 12 and rng.random() < 0.25:
            rgb = with_herd(rgb, length * rng.uniform(0.7, 1.3), rng, animals=False)[0]
        if not thermal and side == SIDE_PX and rng.random() < 0.15:
            rgb = with_clutter(rgb, _NOTHING, rng)
        boxes, known = _NOTHING, np.ones((SIDE_PX, SIDE_PX), bool)
        if animals:
            rgb, boxes, unsure = with_herd(rgb, length, rng, thermal, afloat)
            for x0, y0, x1, y1 in (unsure * SIDE_PX / side).astype(int):
                known[y0:y1, x0:x1] = False
        if rng.random() < (0.5 if thermal else 0.15):  # cameras sharpen
            amount = rng.uniform(0.3, 1.5)
            rgb = cv2.addWeighted(
                rgb, 1 + amount, cv2.GaussianBlur(rgb, (0, 0), rng.uniform(0.8, 2.5)), -amount, 0
            )
        if length > 16 and rng.random() < 0.3:  # video frames and cheap lenses hold little detail
            small = round(side * rng.uniform(max(0.35, 9 / length), 0.7))
            rgb = resized(resized(rgb, (small, small)), (side, side))
        if rng.random() < 0.15:  # under- or overexposure
            rgb = cv2.convertScaleAbs(rgb, alpha=log_uniform(rng, 0.45, 1.7))
        rgb = recoloured(rgb, 0.8, rng)
        if thermal:
            rgb = cv2.cvtColor(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
        rgb, boxes = resized(rgb, (SIDE_PX, SIDE_PX)), boxes * SIDE_PX / side
        return Crop(rgb, boxes, np.zeros(len(boxes), int), known, exact=True, true_to_size=0.0)
