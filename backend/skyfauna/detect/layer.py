"""Building the detections and coverage layers from scans."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame
from pyproj import CRS

from skyfauna.detect.area import Area
from skyfauna.detect.scanner import Scan
from skyfauna.footprints.layer import simple_polygon
from skyfauna.footprints.view import View
from skyfauna.geometry import Array, centres, corners, map_crs, on_map, true_areas_m2
from skyfauna.imagery.keys import TWIN
from skyfauna.imagery.pixels import Image
from skyfauna.layers import schema
from skyfauna.layers.schema import BOX, PROCESSED, conform


@dataclass(frozen=True)
class Unused:
    """An image that the detector was not run on."""

    location: str
    state: str
    problem: str
    image: Image | None = None


def layer_crs(images: Iterable[Image]) -> CRS:
    """The rasters' own CRS if they share one, or else the local UTM zone."""
    placed = [(image, image.georeference) for image in images if image.georeference]
    if not placed:
        return schema.PIXEL_SPACE
    if (own := placed[0][1].crs) and all(place.crs == own for _, place in placed):
        return own
    return map_crs(
        np.array([place.lonlat(np.array(image.whole[2:]) / 2) for image, place in placed])
    )


def boxes_on_map(image: Image | None, xyxy: Array, crs: CRS, points: bool = False) -> pd.DataFrame:
    """Pixel boxes with their map geometry and length, both empty where a box cannot be placed."""
    lengths_m: Array = np.full(len(xyxy), np.nan)
    geometry: Array = np.full(len(xyxy), None)
    pixels = centres(xyxy) if points else corners(xyxy)
    shapes = shapely.points if points else shapely.polygons
    if len(xyxy) and crs == schema.PIXEL_SPACE:
        geometry = shapes(pixels * (1, -1))
    elif len(xyxy) and image and (place := image.georeference):
        near = place.in_range(centres(xyxy))
        sides_m = (xyxy[:, 2:] - xyxy[:, :2]) * place.pixel_size_m(centres(xyxy))
        lengths_m = np.where(near, sides_m.max(1), np.nan).round(3)
        geometry[near] = shapes(on_map(place.lonlat(pixels), crs))[near]
    columns = dict(zip(BOX, xyxy.round(2).T, strict=True))
    return pd.DataFrame(columns | {"length_m": lengths_m, "geometry": geometry})


def detections_layer(parts: Sequence[pd.DataFrame], crs: CRS) -> GeoDataFrame:
    rows = pd.concat([pd.DataFrame({"geometry": []}, dtype=object), *parts], ignore_index=True)
    rows["id"] = np.arange(1, len(rows) + 1)
    layer = conform(GeoDataFrame(rows, geometry="geometry", crs=crs), schema.DETECTIONS)
    return layer.assign(status=layer["status"].fillna(schema.UNREVIEWED))


def scan_rows(scan: Scan, labels: Sequence[str], crs: CRS, points: bool) -> pd.DataFrame:
    return boxes_on_map(scan.image, scan.boxes.xyxy, crs, points).assign(
        image=scan.image.location,
        label=(named := [labels[label] for label in scan.boxes.labels]),
        detected_as=named,
        score=scan.boxes.scores.astype(float),
    )


def coverage_layer(
    scans: Sequence[Scan],
    unused: Sequence[Unused],
    crs: CRS,
    selected: str,
    area: Area | None = None,
) -> GeoDataFrame:
    """One row per photo, and one per window of a raster. `selected` says how they were chosen."""
    rows = []
    for scan in scans:
        image, parts = scan.image, scan.parts
        cores = np.array([part.core for part in parts], float)
        shapes, found = _outlines(image, cores, crs), _counts_in(cores, scan.boxes.xyxy)
        for part, shape, count in zip(parts, shapes, found, strict=True):
            processed = part.state == PROCESSED
            rows.append({
                "image": image.location,
                "state": part.state,
                "selected": selected,
                "problem": part.problem,
                "area_m2": 1.0 if part.valid else part.valid_share,
                "found": count if processed else None,
                "saturated": part.saturated,
                **dict(zip(BOX, part.core, strict=True)),
                "image_hash": scan.content_hash,
                "date": image.date,
                "geometry": _valid_part(shape, part.valid) if shape and part.valid else shape,
            })  # fmt: skip
    for one in unused:
        shape = one.image and _outlines(one.image, np.array([one.image.whole], float), crs)[0]
        row = {"image": one.location, "state": one.state, "problem": one.problem, "area_m2": 0.0}
        rows.append(row | {"date": one.image and one.image.date, "geometry": shape})
    layer = conform(GeoDataFrame(rows, crs=crs), schema.COVERAGE)
    layer["image_hash"] = _distinct_keys(layer)
    layer["complete"] = layer["complete"].fillna(False)
    if area:
        layer.geometry = area.clip(layer.geometry).where(
            layer["state"] == PROCESSED, layer.geometry
        )
    return layer.assign(area_m2=layer["area_m2"] * true_areas_m2(layer.geometry))


def _distinct_keys(coverage: pd.DataFrame) -> pd.Series:
    """Number the keys of images with identical pixels, so that they do not share verdicts."""
    keys = coverage["image_hash"]
    twin = coverage.groupby("image_hash")["image"].rank(method="dense").astype("Int64")
    return keys.mask((twin > 1).fillna(False), keys + TWIN + twin.astype(str))


def _outlines(image: Image, cores: Array, crs: CRS) -> Sequence[shapely.Polygon | None]:
    if isinstance(image.georeference, View):
        return [simple_polygon(on_map(image.georeference.outline(), crs))]
    return list(boxes_on_map(image, cores, crs)["geometry"])


def _valid_part(outline: shapely.Polygon, valid: shapely.Geometry) -> shapely.Geometry:
    """Map `valid`, which is drawn in a unit square, onto a window's outline."""
    top_left, bottom_left, _, top_right = shapely.get_coordinates(outline)[:4]
    sides = np.array([top_right, bottom_left]) - top_left
    return shapely.transform(valid, lambda shares: top_left + shares @ sides)


def _counts_in(cores: Array, boxes: Array) -> Array:
    """How many boxes have their centre in each core. One on a border goes to the first."""
    box, core = shapely.STRtree(shapely.box(*cores.T)).query(shapely.points(centres(boxes)))
    return np.bincount(core[np.unique(box, return_index=True)[1]], minlength=len(cores))
