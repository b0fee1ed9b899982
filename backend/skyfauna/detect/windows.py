"""Detection in a large raster one window at a time, in the order that a search chooses."""

from collections.abc import Sequence

import numpy as np
import shapely

from skyfauna.detect.interface import Boxes
from skyfauna.detect.outcomes import Job, Part
from skyfauna.detect.scanner import Scan, Scanner, TileDone
from skyfauna.detect.tiles import Tile
from skyfauna.geometry import centred_in, centres
from skyfauna.imagery.pixels import Image
from skyfauna.layers.schema import FAILED, NOT_VISITED, SKIPPED


class Windows:
    """A window is the core of one tile of the finest pass.

    Tiles of coarser passes, for larger species, are run when a window that they touch is visited.
    """

    def __init__(self, image: Image, scanner: Scanner) -> None:
        self.image, self._scanner = image, scanner
        passes = [list(tiling) for tiling in scanner.passes(image)]
        skipped = [scanner.runner.reader.skipped(image, tile) for tile in passes[0]]
        self.tiles = [tile for tile, part in zip(passes[0], skipped, strict=True) if not part]
        self._outside = [part for part in skipped if part]
        self._coarser = [tile for tiles in passes[1:] for tile in tiles]
        self._tree = shapely.STRtree([shapely.box(*tile.core) for tile in self._coarser])
        self._done: dict[Tile, tuple[Part, Boxes]] = {}
        self._visited: dict[Tile, Part] = {}

    def at(self, numbers: Sequence[int], tile_done: TileDone) -> list[int | None]:
        """Detect in these windows, and return the count in each, or None where it failed."""
        groups = [
            [tile, *(self._coarser[n] for n in self._tree.query(shapely.box(*tile.core)))]
            for tile in (self.tiles[number] for number in numbers)
        ]
        new = sorted(
            {t for tiles in groups for t in tiles} - set(self._done), key=lambda t: t.window[1::-1]
        )
        outcomes = self._scanner.infer([Job(self.image, new)] if new else [])
        for tile, outcome in zip(new, outcomes, strict=True):
            self._done[tile] = outcome.part, outcome.boxes
            tile_done(outcome)
        counts: list[int | None] = []
        for tiles in groups:
            parts = [self._done[tile][0] for tile in tiles]
            failure = next((part.problem for part in parts if part.state == FAILED), None)
            self._visited[tiles[0]] = Part(tiles[0].core, FAILED, failure) if failure else parts[0]
            boxes = self._scanner.merge_boxes(self.image, [(t, self._done[t][1]) for t in tiles])
            counts.append(
                None if failure else int(centred_in(boxes.xyxy, np.array(tiles[0].core)).sum())
            )
        return counts

    def scan(self) -> Scan:
        """The result so far, with only the boxes whose centres are in visited windows.

        Its parts begin with one for each of `tiles`, in the same order.
        """
        boxes = self._scanner.merge_boxes(
            self.image, [(tile, found) for tile, (_, found) in self._done.items()]
        )
        parts = [
            self._visited.get(tile, Part(tile.core, SKIPPED, NOT_VISITED)) for tile in self.tiles
        ]
        cores = [shapely.box(*part.core) for part in self._visited.values() if part.state != FAILED]
        inside = np.unique(shapely.STRtree(cores).query(shapely.points(centres(boxes.xyxy)))[0])
        return Scan(self.image, boxes[inside], parts + self._outside, self.image.content_hash())
