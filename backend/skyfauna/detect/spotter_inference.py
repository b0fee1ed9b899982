"""From a picture to a spotter's boxes: screen, run, average over mirror images, find the peaks."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np
import safetensors.numpy
from scipy.special import expit, logit, softmax

from skyfauna.detect.capacity import Capacity
from skyfauna.detect.folder import weights_of
from skyfauna.detect.interface import Boxes
from skyfauna.detect.screen import CELL_PX, in_whole_cells
from skyfauna.detect.spotter_graph import LONGEST_REACH, STRIDE, USUAL_REACH_PX, SpotterGraph
from skyfauna.detect.suppression import suppress
from skyfauna.geometry import Array
from skyfauna.hub import uses_gpu

_GPU_TILE_MB, _CPU_TILE_MB = 110, 30  # the working memory of one tile. Estimates
_FAINTEST = 0.01  # the lowest raw score that becomes a box, by default
_HINT = 0.3  # the raw score from which mirror images are averaged. From the seals' val splits
_OVER_FLOOR = 1.35  # times the median score. From the yak and sheep train splits
_SAME_BOX_IOU = 0.6  # peaks are already apart, and a pup's box may lie mostly in its mother's
# Pixels around a hint, and around a cell that the screen marked: how far the spotter is shown, and
# how far its answer is kept. The difference is its context, which is a guess.
_AROUND_HINT_PX, _AROUND_MARK_PX = (48, 16), (48, 32)
_LARGE_REACH_PX = 22  # from its centre to a side, past which a box needs more context. A guess
_LARGE_CELLS = 6  # the cells that it gets on each side
_MOST_IN_PARTS = 0.8  # past this share of a picture, running it whole costs no more than in parts
_NOTHING = -20.0  # the log odds of ground that was skipped
# The axes that each mirror image flips, and where its left, top, right and bottom then are.
_MIRRORS = {(0,): [1, 4, 3, 2], (1,): [3, 2, 1, 4], (0, 1): [3, 4, 1, 2]}

Network = Callable[[Array], Array]
"""From (picture, row, column, RGB) to maps of (picture, row, column, channel), as in `raw_maps`."""
Part = tuple[tuple[slice, slice], Array]
"""Rows and columns of the maps, and which of those cells to keep."""


class SpotterInference:
    def __init__(
        self,
        weights: Mapping[str, Array],
        device: str,
        faintest: float = _FAINTEST,
        threads: int = 1,
    ) -> None:
        self._faintest, self._channels = faintest, 5 + len(weights["classify.bias"])
        self._network: Network
        if uses_gpu(device):
            from skyfauna.detect.spotter_network import in_torch

            self._network = in_torch(weights, device)
            self.capacity = Capacity.of(device, _GPU_TILE_MB)
        else:
            self._network = SpotterGraph(weights, threads)
            self.capacity = Capacity.of_cores(_CPU_TILE_MB)

    @classmethod
    def load(
        cls, file: Path, classes: int, device: str, faintest: float = _FAINTEST
    ) -> "SpotterInference":
        with weights_of("a spotter", file):
            weights = safetensors.numpy.load_file(file)
            if len(weights["classify.bias"]) != classes:
                raise ValueError("it has other classes")
            return cls(weights, device, faintest)

    def spot(self, picture: Array, mirrored: bool = True) -> Boxes:
        return self.spot_all([picture], mirrored)[0]

    def spot_all(
        self,
        pictures: Sequence[Array],
        mirrored: bool = True,
        screen: Callable[[Array], Array] | None = None,
    ) -> list[Boxes]:
        """With raw scores, before calibration. `screen` marks the cells that are worth a look."""
        found, numbered = [], enumerate(pictures)
        batches = groupby(numbered, lambda one: (one[0] // self.capacity.batch_size, one[1].shape))
        for (_, (height, width, _)), batch in batches:
            padded = [in_whole_cells(rgb) for _, rgb in batch]
            first: Iterable[Array | None] = (
                (self._screened(rgb, screen(rgb)) for rgb in padded)
                if screen
                else self._network(np.stack(padded))
            )
            for rgb, maps in zip(padded, first, strict=True):
                if maps is not None and mirrored:
                    self._average_mirror_images(maps, rgb)
                found.append(
                    Boxes() if maps is None else _peaks(maps, (width, height), self._faintest)
                )
        return found

    def _screened(self, rgb: Array, marked: Array) -> Array | None:
        """The maps around the cells that the screen marks. None if it marks none."""
        if not marked.any():
            return None
        parts = list(_parts_around(marked, CELL_PX, *_AROUND_MARK_PX))
        if sum(kept.size for _, kept in parts) * STRIDE**2 > _MOST_IN_PARTS * rgb[..., 0].size:
            return self._network(rgb[None])[0]
        maps = np.zeros((*np.array(rgb.shape[:2]) // STRIDE, self._channels), np.float32)
        maps[..., 0] = _NOTHING
        for cells, kept in parts:
            maps[cells][kept] = self._network(_pixels_of(rgb, cells)[None])[0][kept]
        return maps

    def _average_mirror_images(self, maps: Array, rgb: Array) -> None:
        """Test-time augmentation, around hints only. It steadies the scores of likely animals."""
        if not (hints := maps[..., 0] > logit(_HINT)).any():
            return
        large = hints & (maps[..., 1:5] > np.log(_LARGE_REACH_PX / USUAL_REACH_PX)).any(-1)
        hints |= cv2.dilate(large.view(np.uint8), np.ones((2 * _LARGE_CELLS + 1,) * 2)) > 0
        for cells, kept in _parts_around(hints, STRIDE, *_AROUND_HINT_PX):
            # A hint at the rim of what the screen passed is averaged without the skipped cells.
            kept, views = kept & (maps[cells][..., 0] > _NOTHING), [maps[cells]]
            for axes, sides in _MIRRORS.items():
                flipped = cv2.flip(_pixels_of(rgb, cells), axes[0] if len(axes) == 1 else -1)
                views.append(np.flip(self._network(flipped[None])[0], axes))
                views[-1][..., 1:5] = views[-1][..., sides]
            maps[cells][kept] = np.mean([view[kept] for view in views], 0)


def _parts_around(marked: Array, cell_px: int, shown_px: int, kept_px: int) -> Iterator[Part]:
    """A rectangle around each group of marked cells, in whole cells of the screen."""
    shown, kept = (
        cv2.dilate(marked.view(np.uint8), np.ones((2 * (px // cell_px) + 1,) * 2, np.uint8))
        for px in (shown_px, kept_px)
    )
    _, groups, extents, _ = cv2.connectedComponentsWithStats(shown)
    whole, each = CELL_PX // cell_px, cell_px // STRIDE
    for number, (x, y, width, height, _) in enumerate(extents[1:].tolist(), 1):
        spans = [
            (a // whole * whole, -(-b // whole) * whole)
            for a, b in ((y, y + height), (x, x + width))
        ]
        within = slice(*spans[0]), slice(*spans[1])
        own = (groups[within] == number) & (kept[within] > 0)
        rows, columns = (slice(a * each, b * each) for a, b in spans)
        yield (rows, columns), own.repeat(each, 0).repeat(each, 1)


def _pixels_of(rgb: Array, cells: tuple[slice, slice]) -> Array:
    return rgb[tuple(slice(span.start * STRIDE, span.stop * STRIDE) for span in cells)]


def _peaks(maps: Array, size: tuple[int, int], faintest: float) -> Boxes:
    """A box at each local maximum of the heat, as in CenterNet."""
    odds = np.ascontiguousarray(maps[: -(-size[1] // STRIDE), : -(-size[0] // STRIDE), 0])
    # Some textures lift the whole map, and each of their ripples would be a peak.
    sample = odds[::3, ::3][odds[::3, ::3] > _NOTHING]
    least = max(faintest, _OVER_FLOOR * expit(np.median(sample))) if len(sample) else faintest
    is_peak = (odds == cv2.dilate(odds, None)) & (odds > logit(min(least, 1)))
    if not len(peaks := np.argwhere(is_peak)):
        return Boxes()
    # A peak's box and class are those of the nine cells around it, weighted by their heat.
    around = peaks[:, None] + np.argwhere(np.ones((3, 3))) - 1
    inside = around.clip(0, np.subtract(odds.shape, 1))
    cells = maps[inside[..., 0], inside[..., 1]].astype(float)
    weights = (expit(cells[..., 0]) * (around == inside).all(-1))[..., None]
    middles = np.tile((inside[..., ::-1] + 0.5) * STRIDE, 2)
    reach = np.exp(cells[..., 1:5].clip(max=LONGEST_REACH)) * USUAL_REACH_PX
    xyxy = ((middles + reach * (-1, -1, 1, 1)) * weights).sum(1) / weights.sum(1)
    votes = (softmax(cells[..., 5:], -1) * weights).sum(1)
    boxes = Boxes(xyxy.clip(0, size * 2), expit(cells[:, 4, 0]), votes.argmax(1))
    return boxes[suppress(boxes.xyxy, boxes.scores, _SAME_BOX_IOU)]
