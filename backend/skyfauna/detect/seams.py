"""Merging the boxes of overlapping tiles into one whole box per animal."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from skyfauna.detect.interface import Boxes
from skyfauna.detect.suppression import SAME_ANIMAL_IOU, overlaps, survivors, touching_pairs
from skyfauna.detect.tiles import Tile
from skyfauna.geometry import Array, areas, centres, chains, iou, shared_areas

_CUT_WITHIN = 0.006  # share of a tile's side: a box this near the tile's edge is cut by it. A guess
_CORE_SLACK = 0.2  # share of a box's side by which its centre may lie outside the core. A guess
_CONCENTRIC_WITHIN = 0.15  # distance between two centres, as a share of the larger box. A guess
_MAX_CLEAR_OVERLAP = 0.3  # share of the smaller box, for `clear_of`. A guess
_PART_INSIDE = 0.7  # share of a cut box inside a whole one that makes it the same animal. A guess
_SEAM_SHARED = 0.5  # share of the shorter side along which two cut boxes must line up. A guess


def merge(found: Sequence[tuple[Tile, Boxes]], image_size: tuple[int, int]) -> Boxes:
    """One box per animal, from each tile's boxes in source pixels.

    A tile keeps only the boxes centred in its core, so that an animal in the tile overlap does not
    get two chances to pass the threshold. A box cut by its tile's edge is dropped if another tile
    has the animal whole, and is otherwise joined to its other pieces. Non-maximum suppression then
    removes duplicates between tiles. Within a tile and species, the detector has done that already.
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
    in_core = ((middle >= cores[:, :2] - slack) & (middle <= cores[:, 2:] + slack)).all(1)

    a, b = touching_pairs(boxes.xyxy)
    # Match each cut box to a whole box, or to other fragments, in a neighbouring tile.
    a, b = a[tile[a] != tile[b]], b[tile[a] != tile[b]]
    whole = ~cut.any(1)
    inside = shared_areas(boxes.xyxy[a], boxes.xyxy[b]) > _PART_INSIDE * areas(boxes.xyxy[b])
    part_of_whole = whole[a] & ~whole[b] & inside
    in_core[a[part_of_whole & in_core[b]]] = True
    fragment = ~whole
    fragment[b[part_of_whole]] = False
    joins = fragment[a] & fragment[b] & _continues_into(boxes.xyxy, windows, cut, a, b)
    a, b = _best_joins(boxes.xyxy, tile, a[joins], b[joins])
    boxes, keep = _joined_fragments(boxes, in_core & (whole | fragment), a, b)

    boxes, tile = boxes[keep], tile[keep]
    a, b = touching_pairs(boxes.xyxy)
    same = (tile[a] != tile[b]) & (iou(boxes.xyxy[a], boxes.xyxy[b]) > SAME_ANIMAL_IOU)
    same |= (boxes.labels[a] != boxes.labels[b]) & _concentric(boxes.xyxy[a], boxes.xyxy[b])
    return boxes[survivors(boxes.scores, a[same], b[same])]


def clear_of(boxes: Boxes, others: Boxes) -> Boxes:
    """The boxes that overlap none of the `others` by much."""
    both = np.vstack([boxes.xyxy, others.xyxy])
    a, b, shares = overlaps(both)
    on = (a < len(boxes)) & (b >= len(boxes)) & (shares > _MAX_CLEAR_OVERLAP)
    return boxes[~np.isin(np.arange(len(boxes)), a[on])]


def _concentric(a: Array, b: Array) -> Array:
    """Whether boxes share a centre: a loose box on a small animal can pass for a larger species."""
    larger = np.maximum(a[:, 2:] - a[:, :2], b[:, 2:] - b[:, :2])
    return (np.abs(centres(a) - centres(b)) < _CONCENTRIC_WITHIN * larger).all(1)


def _continues_into(xyxy: Array, windows: Array, cut: Array, a: Array, b: Array) -> Array:
    """Whether box a is cut by its tile's right or bottom edge, and continues as box b."""
    along = np.minimum(xyxy[a, 2:], xyxy[b, 2:]) - np.maximum(xyxy[a, :2], xyxy[b, :2])
    shorter = np.minimum(xyxy[a, 2:] - xyxy[a, :2], xyxy[b, 2:] - xyxy[b, :2])
    aligned = (along >= _SEAM_SHARED * shorter)[:, ::-1]
    return (cut[a, 2:] & cut[b, :2] & (windows[b, :2] > windows[a, :2]) & aligned).any(1)


def _best_joins(xyxy: Array, tile: Array, a: Array, b: Array) -> tuple[Array, Array]:
    """Pair fragments, nearest first and one per tile, so that adjacent animals stay separate."""
    gaps = np.linalg.norm(centres(xyxy[a]) - centres(xyxy[b]), axis=1)
    taken: set[tuple[int, int]] = set()
    best = []
    for pair in gaps.argsort():
        ends = {(a[pair], tile[b[pair]]), (b[pair], tile[a[pair]])}
        if taken.isdisjoint(ends):
            taken |= ends
            best.append(pair)
    return a[best], b[best]


def _joined_fragments(boxes: Boxes, keep: Array, a: Array, b: Array) -> tuple[Boxes, Array]:
    """Each fragment grown to its group's bounding box, and the best row of each kept group."""
    group = chains(a, b, len(boxes))
    outward = np.full((group.max() + 1, 4), -np.inf)
    np.maximum.at(outward, group, boxes.xyxy * (-1, -1, 1, 1))
    order = np.argsort(-boxes.scores, kind="stable")
    best = order[np.unique(group[order], return_index=True)[1]]
    wanted = np.bincount(group, keep) > 0
    return replace(boxes, xyxy=outward[group] * (-1, -1, 1, 1)), np.sort(best[wanted])
