"""How much ground the photos cover, how much they overlap, and what they miss."""

from dataclasses import dataclass

import numpy as np
import shapely
from geopandas import GeoDataFrame

from skyfauna.geometry import Array, true_areas_m2

_LEAST_GAP = 0.01  # as a share of a footprint's area. Smaller gaps are not listed. A guess


@dataclass(frozen=True)
class Extent:
    covered_m2: float
    forward_overlap: float | None
    """The median share of a photo that the next one on its line also shows."""
    side_overlap: float | None
    """The median share of a photo that the most overlapping other line also shows."""
    gaps: GeoDataFrame
    """Unphotographed ground between the photos, with its `occasion` and `area_m2`."""


def extent_of(footprints: GeoDataFrame) -> Extent:
    placed = footprints[footprints.geometry.notna()]
    forward, side, gaps = [], [], []
    covered = []
    for occasion, photos in placed.groupby("occasion"):
        lines = [line.geometry.to_numpy() for _, line in photos.groupby("line")]
        strips = np.array([shapely.union_all(line) for line in lines], object)
        turns = photos.geometry[photos["line"].isna()].to_numpy()
        covered.append(union := shapely.union_all([*strips, *turns]))
        forward += [_shares(line[:-1], line[1:]) for line in lines]
        side.append(_side_overlaps(lines, strips))
        typical = float(np.median(shapely.area(photos.geometry.to_numpy())))
        gaps += [(occasion, gap) for gap in _gaps(union, typical)]
    layer = GeoDataFrame(gaps, columns=["occasion", "geometry"], crs=footprints.crs)
    layer = layer.astype({"occasion": int}).assign(area_m2=true_areas_m2(layer.geometry))
    whole = GeoDataFrame(geometry=[shapely.union_all(covered)], crs=footprints.crs)
    return Extent(float(true_areas_m2(whole.geometry)[0]), _median(forward), _median(side), layer)


def _shares(photos: Array, others: Array) -> Array:
    return shapely.area(shapely.intersection(photos, others)) / shapely.area(photos)


def _side_overlaps(lines: list[Array], strips: Array) -> Array:
    """The side overlap of three photos per line, which is enough for a median."""
    if len(lines) < 2:
        return np.empty(0)
    sample = np.array([line[len(line) * quarter // 4] for line in lines for quarter in (1, 2, 3)])
    photo, strip = shapely.STRtree(strips).query(sample)
    photo, strip = photo[photo // 3 != strip], strip[photo // 3 != strip]
    best = np.zeros(len(sample))
    np.maximum.at(best, photo, _shares(sample[photo], strips[strip]))
    return best


def _gaps(covered: shapely.Geometry, footprint_area: float) -> list[shapely.Polygon]:
    """Holes of any size, and open slots up to two footprints wide."""
    side = footprint_area**0.5
    rough = covered.simplify(side / 20)
    closed = rough.buffer(side, quad_segs=2).buffer(-1.25 * side, quad_segs=2)
    rings = [ring for part in shapely.get_parts(covered) for ring in part.interiors]
    missed = shapely.union_all([closed, *map(shapely.Polygon, rings)]).difference(covered)
    return [gap for gap in shapely.get_parts(missed) if gap.area > _LEAST_GAP * footprint_area]


def _median(parts: list[Array]) -> float | None:
    values = np.concatenate([[], *parts])
    return float(np.median(values)) if len(values) else None
