"""The galleries and queries that identify is tuned on, and those that it is scored on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice

import cv2
import numpy as np
from common import IDENTITIES, data, empty_ground

from skyfauna.geometry import Array
from skyfauna.identify.body import grid
from skyfauna.identify.portraits import Herd, read_gallery, read_portrait


@dataclass(frozen=True)
class Split:
    gallery: Herd
    queries: Herd
    read: Callable[[str], Array] = read_portrait


def reported(name: str) -> Split:
    """Of an individual's n pictures, the first min(3, n // 2), and the last as many."""
    return Split(*Herd(IDENTITIES[name], read_gallery(data("identities", name))).halves())


def left_out(name: str) -> dict[str, list[str]]:
    """Each individual's pictures that are in neither half of `reported`."""
    split = reported(name)
    used = {*split.gallery.files, *split.queries.files}
    everyone = read_gallery(data("identities", name))
    return {who: [file for file in own if file not in used] for who, own in everyone.items()}


def tuning() -> dict[str, Split]:
    """No reported query is in any of them."""
    splits = {}
    for name, each in zip(IDENTITIES, (1, 1, 6, 2, 2), strict=True):
        # From the middle, so that they are not the frames next to the gallery's or the queries'.
        asked = {
            who: [own[n] for n in {len(own) * (k + 1) // (each + 1) for k in range(each)}]
            for who, own in left_out(name).items()
            if own
        }
        splits[name] = Split(reported(name).gallery, Herd(IDENTITIES[name], asked))
    splits["koi, later"] = _within("koi", 9, slice(-6, -3), slice(0, 12, 3), read_portrait)
    for name, length_px in ("cattle-overhead", 32), ("cattle-faces", 48):
        read = partial(from_above, length_px=length_px)
        splits[f"{name}, {length_px} px"] = _within(name, 32, slice(3), slice(-2, None), read)
    return splits


def _within(name: str, most: int, known: slice, asked: slice, read: Callable) -> Split:
    some = [*left_out(name).items()][:most]
    halves = (Herd(name, {who: own[part] for who, own in some}) for part in (known, asked))
    return Split(*halves, read)


def from_above(file: str, length_px: int) -> Array:
    """Simulated: the middle of a real picture, small and at any heading, on other real ground."""
    rgb, side = read_portrait(file), 4 * length_px  # drawn at twice the size
    rng = np.random.default_rng(int(rgb.sum()))
    zoom = 2 * length_px * rng.uniform(0.85, 1.15) / max(rgb.shape)
    rgb = cv2.resize(rgb, None, None, zoom, zoom, cv2.INTER_AREA)
    oval = 5 * (1.1 - (np.abs(grid(*rgb.shape[:2])) ** 2.5).sum(1)).reshape(rgb.shape[:2])
    middle = np.array(rgb.shape[1::-1]) / 2
    turn = cv2.getRotationMatrix2D(middle.tolist(), rng.uniform(0, 360), 1)
    turn[:, 2] += side / 2 - middle
    cover = cv2.warpAffine(oval.clip(0, 1), turn, (side, side))[..., None]
    rgb = cv2.warpAffine(rgb, turn, (side, side), borderMode=cv2.BORDER_REPLICATE)
    scene = cover * rgb + (1 - cover) * cv2.resize(_ground()[rng.integers(60)], (side, side))
    x, y, width, height = cv2.boundingRect((cover > 0.5).astype(np.uint8))
    left, top, right, bottom = rng.integers(length_px // 4, size=4)
    crop = scene[y - top : y + height + bottom, x - left : x + width + right]
    crop = cv2.resize(crop, None, None, 0.5, 0.5, cv2.INTER_AREA) * rng.uniform(0.8, 1.2)
    return (crop + rng.normal(0, 3, crop.shape)).clip(0, 255).astype(np.uint8)


@cache
def _ground() -> list[Array]:
    return [*islice(empty_ground(np.random.default_rng(0)), 60)]
