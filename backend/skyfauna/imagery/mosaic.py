"""Reading the separate tile files of an orthomosaic as one raster.

Such a mosaic has no file of its own. Its location is the tiles' folder plus a hash of their names,
so it can be opened again as long as the same tiles are there.
"""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import zip_longest
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring  # nosec B405

import numpy as np
import rasterio
from rasterio import Affine
from rasterio.dtypes import dtype_rev, typename_fwd
from rasterio.enums import ColorInterp
from rasterio.io import DatasetReader

from skyfauna.errors import ImageError
from skyfauna.files import gdal_path, is_visible
from skyfauna.geometry import areas
from skyfauna.imagery.datasets import open_dataset
from skyfauna.imagery.folders import images_among, is_photo
from skyfauna.imagery.pixels import Window
from skyfauna.imagery.sheets import Sheet, agree, grids_of, neighbours, overlap, repeats

_NAME = re.compile(r"mosaic-of-\d+-tiles-[0-9a-f]{8}")
_WIDEST_OVERLAP = 0.5  # share of a tile's area. Rasters that share more are not joined. A guess
_MOST_PIXELS = 20e9  # pixels in a mosaic's bounding rectangle, to stay under MAX_TILES. A guess
_PROBES = 5  # windows in which two overlapping tiles are compared. A guess
_PROBE_PX = 64  # pixels per side of each such window. A guess


@dataclass(frozen=True)
class Mosaic:
    tiles: tuple[Sheet, ...]

    @cached_property
    def folder(self) -> Path:
        return Path(os.path.commonpath([tile.location for tile in self.tiles]))

    @cached_property
    def location(self) -> str:
        names = sorted(Path(t.location).relative_to(self.folder).as_posix() for t in self.tiles)
        digest = hashlib.sha256(ascii(names).encode()).hexdigest()[:8]
        return str(self.folder / f"mosaic-of-{len(names)}-tiles-{digest}")

    @cached_property
    def window(self) -> Window:
        windows = np.array([tile.window for tile in self.tiles])
        return Window(*windows[:, :2].min(0).tolist(), *windows[:, 2:].max(0).tolist())

    @property
    def declares_gaps(self) -> bool:
        return all(tile.declares_gaps for tile in self.tiles)

    def middles(self, most: int) -> list[tuple[int, int]]:
        """The centre pixels of up to `most` tiles, spread over the mosaic."""
        places = map(self.place, self.tiles[:: len(self.tiles) // most + 1])
        return [((at.x0 + at.x1) // 2, (at.y0 + at.y1) // 2) for at in places]

    @contextmanager
    def opened(self) -> Iterator[DatasetReader]:
        """Open it as an in-memory VRT, with the band layout of the first tile."""
        with ExitStack() as stack:
            names = [stack.enter_context(gdal_path(tile.location)) for tile in self.tiles]
            root = self._vrt(stack.enter_context(open_dataset(self.tiles[0].location)), names)
            yield stack.enter_context(rasterio.open(tostring(root, "unicode")))

    def place(self, tile: Sheet) -> Window:
        """A tile's window, in the mosaic's pixels."""
        return Window(*np.subtract(tile.window, self.window[:2] * 2).tolist())

    def _vrt(self, model: DatasetReader, names: list[str]) -> Element:
        first, (width, height) = self.tiles[0], self.window.size
        root = Element("VRTDataset", rasterXSize=str(width), rasterYSize=str(height))
        SubElement(root, "SRS").text = first.crs.to_wkt() if first.crs else ""
        transform = first.transform @ ~Affine.translation(*self.place(first)[:2])
        SubElement(root, "GeoTransform").text = ",".join(map(str, transform.to_gdal()))

        def add_sources(band: Element, number: int) -> None:
            for tile, name in zip(self.tiles, names, strict=True):
                source, at = SubElement(band, "ComplexSource"), self.place(tile)
                SubElement(source, "SourceFilename").text = name
                shown = (tile.alpha or f"mask,{number}") if band is mask else number
                SubElement(source, "SourceBand").text = str(shown)
                size = {"xSize": str(at.size[0]), "ySize": str(at.size[1])}
                SubElement(source, "SrcRect", size, xOff="0", yOff="0")
                SubElement(source, "DstRect", size, xOff=str(at.x0), yOff=str(at.y0))
                # Where tiles overlap, nodata in one must not hide valid pixels in another.
                if band is mask:
                    SubElement(source, "NODATA").text = "0"
                elif tile.declares_gaps:
                    SubElement(source, "UseMaskBand").text = "true"

        mask = SubElement(SubElement(root, "MaskBand"), "VRTRasterBand", dataType="Byte")
        for number in range(1, len(first.bands) + 1):
            dtype, kind = model.dtypes[number - 1], model.colorinterp[number - 1]
            band = SubElement(root, "VRTRasterBand", dataType=typename_fwd[dtype_rev[dtype]])
            SubElement(band, "Description").text = model.descriptions[number - 1]
            SubElement(band, "ColorInterp").text = kind.name
            if kind == ColorInterp.palette:
                table = SubElement(band, "ColorTable")
                for colour in model.colormap(number).values():
                    SubElement(table, "Entry", {f"c{n}": str(c) for n, c in enumerate(colour, 1)})
            add_sources(band, number)
            if number == 1 or (model.nodata is not None and number <= 3):  # nodata is per band
                add_sources(mask, number)
        return root


def joined(files: Iterable[str]) -> tuple[list[str], list[Mosaic]]:
    """The rasters to read, with tiles replaced by their mosaic, and duplicates dropped.

    Also returns the mosaics that were left as separate tiles, because their location would not
    identify them when the survey is opened again.
    """
    if len(files := list(files)) < 2:
        return files, []
    repeated, loose = repeats(grids := grids_of(files)), []
    instead: dict[str, str] = {}
    kept = [file for file in files if file not in repeated]
    for mosaic in _mosaics(grids, repeated):
        if mosaic.location in _mosaics_in(mosaic.folder):
            instead |= {tile.location: mosaic.location for tile in mosaic.tiles}
        else:
            loose.append(mosaic)
    return list(dict.fromkeys(instead.get(file, file) for file in kept)), loose


def is_mosaic(location: str) -> bool:
    return bool(_NAME.fullmatch(Path(location).name))


def mosaic_at(location: str) -> Mosaic | None:
    """The mosaic with this location, or None if the location is an ordinary raster."""
    if not is_mosaic(location):
        return None
    if mosaic := _mosaics_in(Path(location).parent).get(location):
        return mosaic
    raise ImageError(location, "tiles of this mosaic have been added, removed or renamed")


def _mosaics_in(folder: Path) -> dict[str, Mosaic]:
    """The mosaics formed by files in this folder and its direct subfolders, by location."""
    files: list[Path] = []
    for entry in filter(is_visible, folder.glob("*")):
        files += filter(is_visible, entry.glob("*")) if entry.is_dir() else [entry]
    stamps = []
    for file in images_among(files):
        with suppress(OSError):
            stamps.append((str(file), file.stat().st_mtime_ns, file.stat().st_size))
    return _mosaics_of(frozenset(stamps))


@lru_cache(8)
def _mosaics_of(stamps: frozenset[tuple[str, int, int]]) -> dict[str, Mosaic]:
    grids = grids_of(file for file, _, _ in stamps if not is_photo(file))
    return {mosaic.location: mosaic for mosaic in _mosaics(grids, repeats(grids))}


def _mosaics(grids: list[list[Sheet]], repeated: set[str]) -> Iterator[Mosaic]:
    for sheets in grids:
        if len(grid := [sheet for sheet in sheets if sheet.location not in repeated]) > 1:
            for tiles in _groups(grid):
                yield from _within_limit(tiles)


def _groups(grid: list[Sheet]) -> list[list[Sheet]]:
    """Connected groups of sheets, in which no two show the same ground with different pixels.

    Sheets with the most similar names are joined first, which keeps two dates of one site apart.
    """
    fitting, clashes = [], [set[int]() for _ in grid]
    for a, b in neighbours(grid):
        if a < b and grid[a].bands == grid[b].bands:
            if _fit_together(grid[a], grid[b]):
                fitting.append((_name_distance(grid[a], grid[b]), a, b))
            else:
                clashes[a].add(b)
                clashes[b].add(a)
    members, group_of = {n: {n} for n in range(len(grid))}, list(range(len(grid)))
    for _, a, b in sorted(fitting):
        small, large = sorted((group_of[a], group_of[b]), key=lambda group: len(members[group]))
        if small != large and all(clashes[n].isdisjoint(members[large]) for n in members[small]):
            for n in members.pop(small):
                group_of[n] = large
                members[large].add(n)
    return [[grid[n] for n in sorted(group)] for group in sorted(members.values(), key=min)]


def _name_distance(a: Sheet, b: Sheet) -> int:
    """How many words and numbers of their paths differ."""
    words = (re.findall(r"\d+|[^\W\d_]+", sheet.location) for sheet in (a, b))
    return sum(one != other for one, other in zip_longest(*words))


def _fit_together(a: Sheet, b: Sheet) -> bool:
    """Whether two sheets abut, or overlap with the same pixels as tiles cut with a margin do."""
    shared = overlap(a, b)
    if min(shared.size) <= 1:
        return True
    area, *own = areas(np.array([shared, a.window, b.window]))
    starts = np.linspace(shared[:2], np.subtract(shared[2:], _PROBE_PX).clip(shared[:2]), _PROBES)
    probes = [
        Window(*start.tolist(), *np.minimum(start + _PROBE_PX, shared[2:]).tolist())
        for start in starts.astype(int)
    ]
    return area <= _WIDEST_OVERLAP * min(own) and agree(a, b, probes) and agree(b, a, probes)


def _within_limit(tiles: list[Sheet]) -> Iterator[Mosaic]:
    """The tiles as one mosaic, halved along its longer side until each part is small enough."""
    if len(tiles) < 2:
        return
    width, height = (mosaic := Mosaic(tuple(tiles))).window.size
    if width * height <= _MOST_PIXELS:
        yield mosaic
        return
    tiles = sorted(tiles, key=lambda tile: tile.window[width < height])
    yield from _within_limit(tiles[: len(tiles) // 2])
    yield from _within_limit(tiles[len(tiles) // 2 :])
