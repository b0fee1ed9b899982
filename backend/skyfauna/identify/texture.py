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
from skyfauna.hub import runtime
from skyfauna.identify.body import Body, grid
from skyfauna.identify.keypoints import Whitening, with_area
from skyfauna.identify.patterns import best_matches

_CELLS = 4  # cells along a descriptor's side, as in SIFT (Lowe, 2004)
_CELL_PX = 5  # from `identifying.py tuning`
_EDGE_BLUR_PX = 0.6  # Gaussian sigma; from `identifying.py tuning`
_LINE_BLUR_PX = 0.85  # Gaussian sigma; from `identifying.py tuning`
_CHANNELS = 96  # principal components kept; from `identifying.py tuning`
_WHITENING = 0.5  # power of the variances, where 0.5 whitens fully; from `identifying.py tuning`
_LEAST_RANK = 3  # the best-ranked individual that may stand for a stranger. A guess
_NEIGHBOURS = 8  # points that must support a match; from `identifying.py tuning`
_EXAMPLES = 64  # pictures that the whitening is fitted to. A guess
_KEPT = 700  # pictures whose descriptors stay in memory. A guess


@dataclass(frozen=True)
class Grain:
    """How finely a body is described."""

    side_px: int
    """The picture is resized to the area of a square with this side."""
    cover: float
    """The share of the picture that is described: the part that is most surely the animal."""
    known_points: int
    asked_points: int
    stranger_rank: float
    """A point's match this far down the individuals, as a share of them, is taken as chance."""
    verified: int
    """How many of the best individuals have their matches checked geometrically."""


# Both are from `identifying.py tuning`.
COARSE = Grain(78, 0.6, 600, 120, 1 / 8, 0)
FINE = Grain(370, 0.25, 1100, 240, 1 / 30, 16)
GRAINS = COARSE, FINE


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


def _places(body: Body, grain: Grain, count: int, turn_deg: float) -> Array:
    """The points of `descriptors_of` as x + iy, in units of a gallery picture's point spacing."""
    height, width = body.grey.shape
    spacing = np.sqrt(body.grey.size * grain.cover / grain.known_points)
    places = body.points(count, grain.cover) @ [width, 1j * height] / (2 * spacing)
    return places * np.exp(1j * np.radians(turn_deg))


class _Surface:
    """One gallery picture's descriptors, and where on the body they lie."""

    def __init__(self, descriptors: Tensor, places: Array) -> None:
        self.descriptors = descriptors
        self._places = places - complex(places.real.min(), places.imag.min()) + 2 + 2j
        cells = np.rint([self._places.real, self._places.imag]).astype(int)
        # The number of the point in each cell of a grid. It is -1 off the body, and at the edges.
        self._point_at = np.full(cells.max(1) + 3, -1, np.int16)
        self._point_at[*cells] = np.arange(len(places))

    def support(self, query: Tensor, neighbours: Array, offsets: Array) -> Array:
        """For each query point, how well its neighbours match around its own best match.

        Each neighbour may move by one cell, as in DeepMatching (Revaud et al., 2016).
        """
        dtype = runtime("cpu")[1]
        products = query.to(dtype) @ self.descriptors.to(dtype).T
        similarity = torch.nn.functional.pad(products, (0, 1)).float().numpy()
        expected = self._places[similarity[:, :-1].argmax(1), None] + offsets
        x, y = (
            np.rint(part).astype(int).clip(1, size - 2)
            for part, size in zip((expected.real, expected.imag), self._point_at.shape, strict=True)
        )
        dx, dy = np.indices((3, 3)).reshape(2, -1, 1, 1) - 1
        return similarity[neighbours, self._point_at[x + dx, y + dy]].max(0).mean(1)


class Textures:
    """A gallery's bodies at one grain. Each is described when it is first compared."""

    def __init__(self, bodies: Sequence[Body], turns_deg: Sequence[float], grain: Grain) -> None:
        self._bodies, self._turns_deg, self._grain = bodies, turns_deg, grain
        rows = range(0, len(bodies), -(-len(bodies) // _EXAMPLES))
        examples = [
            descriptors_of(bodies[n], grain, grain.asked_points, turns_deg[n]) for n in rows
        ]
        self._whiten = Whitening(np.vstack(examples), _CHANNELS, _WHITENING)
        self._surface = lru_cache(_KEPT)(self._described)

    def _described(self, row: int) -> _Surface:
        view = self._bodies[row], self._grain, self._grain.known_points, self._turns_deg[row]
        return _Surface(self._whitened(descriptors_of(*view)), _places(*view))

    def _whitened(self, descriptors: Array) -> Tensor:
        return torch.from_numpy(self._whiten(descriptors)).bfloat16()

    def fits(
        self, query: Body, turns_deg: Sequence[float], rows: Array, who: Array
    ) -> tuple[Array, Array]:
        """For each individual in `who`: its score over a stranger's, and its mean similarity.

        Each point of the query takes its best match at any of the turns, in any of the
        individual's pictures. This is local naive Bayes (McCann and Lowe, 2012). The best
        individuals then gain a second score, for matches that their neighbours support.
        """
        grain, surfaces = self._grain, [*map(self._surface, rows.tolist())]
        views = [(query, grain, grain.asked_points, turn) for turn in turns_deg]
        own = [self._whitened(descriptors_of(*view)) for view in views]
        best = best_matches([one.descriptors for one in surfaces], torch.cat(own))
        best = best.reshape(len(rows), len(views), -1)
        pictures = [np.flatnonzero(who == one) for one in np.unique(who)]
        each = np.stack([best[some].max((0, 1)) for some in pictures])
        fits = _above_chance(each, round(grain.stranger_rank * len(each)))
        if not grain.verified:
            return fits, each.mean(1)

        places = np.stack([_places(*view) for view in views])
        neighbours = np.abs(places[0, :, None] - places[0]).argsort(1)[:, : _NEIGHBOURS + 1]
        offsets = places[:, neighbours] - places[..., None]
        best_turn = ((best - np.median(each, 0)).clip(0) ** 2).sum(2).argmax(1)

        def support(picture: int) -> Array:
            turn = best_turn[picture]
            return surfaces[picture].support(own[turn], neighbours, offsets[turn])

        top = np.argsort(-fits, kind="stable")[: grain.verified]
        fits[top] += _above_chance(np.stack([np.max([*map(support, pictures[n])], 0) for n in top]))
        return fits, each.mean(1)


def _above_chance(similarity: Array, rank: int = 0) -> Array:
    """From (individual, point): the root mean square excess over the individual at that rank."""
    rank = min(max(_LEAST_RANK, rank), len(similarity))
    excess = (similarity - np.partition(similarity, -rank, axis=0)[-rank]).clip(0)
    return np.sqrt((excess**2).mean(1))
