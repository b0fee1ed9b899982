"""Dense matching: the edges and lines at hundreds of points of a body, turned to one heading.

Keypoints need corners and blobs, and must find their own direction. A plain or blurred coat has
too few. Here every part of the body is described, and the heading comes from the body.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
import torch
from torch import Tensor

from skyfauna.geometry import Array
from skyfauna.identify.body import Body, grid
from skyfauna.identify.keypoints import Whitening, with_area
from skyfauna.identify.patterns import best_matches

# Chosen on the pictures that benchmarks/identifying.py keeps for tuning.
_CELL_PX, _CELLS = 5, 4  # a descriptor is 4 by 4 cells, as SIFT's is
_EDGE_BLUR_PX, _LINE_BLUR_PX = 0.6, 0.85
_CHANNELS, _WHITENING = 96, 0.5
_LEAST_RANK, _RANK_SHARE = 3, 1 / 8  # which best individual shows how well a stranger can match
_EXAMPLES, _KEPT = 64, 700  # pictures to whiten on, and to keep in memory; guesses


@dataclass(frozen=True)
class Grain:
    side_px: int
    """Of a square with the picture's area."""
    cover: float
    """The share of the picture that is described: the part that is most surely the animal."""
    known_points: int
    asked_points: int


GRAINS = Grain(78, 0.6, 600, 120), Grain(300, 0.3, 1100, 200)


def descriptors_of(body: Body, grain: Grain, count: int, turn_deg: float) -> Array:
    """(point, 256), of the picture turned clockwise."""
    grey = with_area(body.grey, grain.side_px).astype(np.float32)
    size = np.array(grey.shape[::-1])
    turn = cv2.getRotationMatrix2D(((size - 1) / 2).tolist(), -turn_deg, 1)
    canvas = 2 * np.ceil(np.abs(turn[:, :2]) @ size / 2).astype(int)
    turn[:, 2] += (canvas - size) / 2
    grey = cv2.warpAffine(grey, turn, canvas.tolist(), borderMode=cv2.BORDER_REPLICATE)
    centres = (body.points(count, grain.cover) * size / 2) @ turn[:, :2].T + canvas / 2
    cells = centres[:, None] + grid(_CELLS, _CELLS) * _CELLS * _CELL_PX / 2
    at = (cells / 2 - 0.5).astype(np.float32)  # cells are pooled at half size
    parts = []
    for response in _edges(grey), _lines(grey):
        halves = (cv2.resize(one, None, None, 0.5, 0.5, cv2.INTER_AREA) for one in response)
        pooled = (cv2.GaussianBlur(one, (0, 0), _CELL_PX / 4) for one in halves)
        values = np.hstack([cv2.remap(one, at, None, cv2.INTER_LINEAR) for one in pooled])
        values = values.reshape(len(at), -1)
        parts.append(values / values.sum(1, keepdims=True).clip(1e-3))
    return np.hstack(parts)


def _edges(grey: Array) -> list[Array]:
    """The slope within 45 degrees of each of eight directions."""
    grey = cv2.GaussianBlur(grey, (0, 0), _EDGE_BLUR_PX)
    x, y = cv2.Sobel(grey, -1, 1, 0, ksize=1), cv2.Sobel(grey, -1, 0, 1, ksize=1)
    along = cv2.merge([x, y, (x + y) * 0.5**0.5, (x - y) * 0.5**0.5])
    least = cv2.merge([np.sqrt((x * x + y * y) / 2)] * 4)
    return [np.maximum(along - least, 0), np.maximum(-along - least, 0)]


def _lines(grey: Array) -> list[Array]:
    """Dark and light lines in four directions, from the second derivative."""
    grey = cv2.GaussianBlur(grey, (0, 0), _LINE_BLUR_PX)
    xx, yy, xy = (cv2.Sobel(grey, -1, *order) for order in ((2, 0), (0, 2), (1, 1)))
    across = cv2.merge([xx, yy, (xx + yy) / 2 + xy, (xx + yy) / 2 - xy])
    return [np.maximum(across, 0), np.maximum(-across, 0)]


class Textures:
    """Known bodies at one grain. Each is described when it is first compared."""

    def __init__(self, bodies: Sequence[Body], turns_deg: Sequence[float], grain: Grain) -> None:
        self._bodies, self._turns_deg, self._grain = bodies, turns_deg, grain
        rows = range(0, len(bodies), -(-len(bodies) // _EXAMPLES))
        examples = [
            descriptors_of(bodies[n], grain, grain.asked_points, turns_deg[n]) for n in rows
        ]
        self._whiten = Whitening(np.vstack(examples), _CHANNELS, _WHITENING)
        self._known = lru_cache(_KEPT)(self._described)

    def _described(self, row: int) -> Tensor:
        return self._at(self._bodies[row], self._grain.known_points, self._turns_deg[row])

    def _at(self, body: Body, count: int, turn_deg: float) -> Tensor:
        rows = self._whiten(descriptors_of(body, self._grain, count, turn_deg))
        return torch.from_numpy(rows).bfloat16()

    def fits(self, query: Body, turns_deg: Sequence[float], rows: Array, who: Array) -> Array:
        """For each individual in `who`, in order: by how much its pictures beat a stranger's.

        Each point of the query takes its best match at any of the turns, in any of the
        individual's pictures. This is local naive Bayes (McCann and Lowe, 2012).
        """
        own = torch.cat([self._at(query, self._grain.asked_points, turn) for turn in turns_deg])
        best = best_matches([self._known(row) for row in rows.tolist()], own)
        best = best.reshape(len(rows), len(turns_deg), -1).max(1)
        order = np.argsort(who, kind="stable")
        each = np.maximum.reduceat(best[order], np.unique(who[order], return_index=True)[1])
        rank = min(max(_LEAST_RANK, round(_RANK_SHARE * len(each))), len(each))
        return (each - np.partition(each, -rank, axis=0)[-rank]).clip(0).mean(1)
