"""From each tile's boxes to one whole box an animal."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from skyfauna.detect.interface import Boxes
from skyfauna.detect.suppression import SAME_ANIMAL_IOU, overlaps, survivors, touching_pairs
from skyfauna.detect.tiles import Tile
from skyfauna.geometry import Array, areas, centres, chains, iou, shared_areas

_CUT_WITHIN = 0.006  # of a tile's side
_CORE_SLACK = 0.2  # of a box's side
_CENTRED, _CLEAR = 0.15, 0.3
_PART_INSIDE, _SEAM_SHARED = 0.7, 0.5


def merge(found: Sequence[tuple[Tile, Boxes]], image_size: tuple[int, int]) -> Boxes:
    """Boxes are in source pixels. Those of one tile and species are already apart, and stay so.

    A tile speaks only for its core, so that an animal in an overlap does not get two chances to
    pass the threshold. A box cut by a seam yields to a whole one, or joins its other parts.
    """
    boxes = Boxes.joined([part for _, part in found])
    tile = np.repeat(np.arange(len(found)), [len(part) for _, part in found])
    if not len(boxes):
        return boxes
    windows = np.array([one.window for one, _ in found])[tile]
    cores = np.array([one.core for one, _ in found])[tile]
    near = np.abs(boxes.xyxy - windows) <= _CUT_WITHIN * np.tile(windows[:, 2:] - windows[:, :2], 2)
    cut = near & (windows != (0, 0, *image_size))
    middle, slack = centres(boxes.xyxy), _CORE_SLACK * (boxes.xyxy[:, 2:] - boxes.xyxy[:, :2])
    owned = ((middle >= cores[:, :2] - slack) & (middle <= cores[:, 2:] + slack)).all(1)

    a, b = touching_pairs(boxes.xyxy)
    a, b = a[tile[a] != tile[b]], b[tile[a] != tile[b]]
    whole = ~cut.any(1)
    inside = shared_areas(boxes.xyxy[a], boxes.xyxy[b]) > _PART_INSIDE * areas(boxes.xyxy[b])
    part_of_whole = whole[a] & ~whole[b] & inside
    owned[a[part_of_whole & owned[b]]] = True
    loose = ~whole
    loose[b[part_of_whole]] = False
    joins = loose[a] & loose[b] & _continue(boxes.xyxy, windows, cut, a, b)
    a, b = _best_joins(boxes.xyxy, tile, a[joins], b[joins])
    boxes, keep = _fused(boxes, owned & (whole | loose), a, b)

    boxes, tile = boxes[keep], tile[keep]
    a, b = touching_pairs(boxes.xyxy)
    same = (tile[a] != tile[b]) & (iou(boxes.xyxy[a], boxes.xyxy[b]) > SAME_ANIMAL_IOU)
    same |= (boxes.labels[a] != boxes.labels[b]) & _concentric(boxes.xyxy[a], boxes.xyxy[b])
    return boxes[survivors(boxes.scores, a[same], b[same])]


def clear_of(boxes: Boxes, others: Boxes) -> Boxes:
    """The boxes that are not mostly on any of the others, or around one."""
    both = np.vstack([boxes.xyxy, others.xyxy])
    a, b, shares = overlaps(both)
    on = (a < len(boxes)) & (b >= len(boxes)) & (shares > _CLEAR)
    return boxes[~np.isin(np.arange(len(boxes)), a[on])]


def _concentric(a: Array, b: Array) -> Array:
    """A loose box around a small animal can pass for a larger species."""
    larger = np.maximum(a[:, 2:] - a[:, :2], b[:, 2:] - b[:, :2])
    return (np.abs(centres(a) - centres(b)) < _CENTRED * larger).all(1)


def _continue(xyxy: Array, windows: Array, cut: Array, a: Array, b: Array) -> Array:
    """Whether box a runs off the right or bottom of its tile into box b."""
    along = np.minimum(xyxy[a, 2:], xyxy[b, 2:]) - np.maximum(xyxy[a, :2], xyxy[b, :2])
    shorter = np.minimum(xyxy[a, 2:] - xyxy[a, :2], xyxy[b, 2:] - xyxy[b, :2])
    level = (along >= _SEAM_SHARED * shorter)[:, ::-1]
    return (cut[a, 2:] & cut[b, :2] & (windows[b, :2] > windows[a, :2]) & level).any(1)


def _best_joins(xyxy: Array, tile: Array, a: Array, b: Array) -> tuple[Array, Array]:
    """A part joins at most one part of any other tile, so that neighbours on a seam stay apart."""
    gaps = np.linalg.norm(centres(xyxy[a]) - centres(xyxy[b]), axis=1)
    taken: set[tuple[int, int]] = set()
    best = []
    for pair in gaps.argsort():
        ends = {(a[pair], tile[b[pair]]), (b[pair], tile[a[pair]])}
        if taken.isdisjoint(ends):
            taken |= ends
            best.append(pair)
    return a[best], b[best]


def _fused(boxes: Boxes, keep: Array, a: Array, b: Array) -> tuple[Boxes, Array]:
    """Each part grown to the box around its group, and the best part of each kept group."""
    group = chains(a, b, len(boxes))
    outward = np.full((group.max() + 1, 4), -np.inf)
    np.maximum.at(outward, group, boxes.xyxy * (-1, -1, 1, 1))
    order = np.argsort(-boxes.scores, kind="stable")
    best = order[np.unique(group[order], return_index=True)[1]]
    wanted = np.bincount(group, keep) > 0
    return replace(boxes, xyxy=outward[group] * (-1, -1, 1, 1)), np.sort(best[wanted])
