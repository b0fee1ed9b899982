"""Match verdicts to detections."""

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame, GeoSeries

from skyfauna.geometry import WGS84, Array, areas, centres, iou
from skyfauna.layers.schema import BOX

_SAME_BOX_IOU = 0.5  # the IoU threshold of AP50
_SAME_POINT = 1e-9  # the relative error of coordinates that were written as text


def fitting(detections: GeoDataFrame, verdicts: pd.DataFrame) -> pd.DataFrame:
    """Pairs of a `verdict` (its index) and the `row` of the keyed detection that it matches.

    A verdict matches at most one detection. Of two equal boxes, it takes the one with its status.
    """
    if verdicts.empty or detections.empty:
        return pd.DataFrame({"row": [], "verdict": []}, dtype=int)
    keys = ["image_hash", *BOX]
    rows = pd.DataFrame(detections[keys]).assign(row=np.arange(len(detections)))
    exact = verdicts[keys].dropna().reset_index(names="verdict").merge(rows)
    found, rest = [exact[["row", "verdict"]].assign(fit=1.0)], verdicts.drop(exact["verdict"])
    if len(rest):
        boxes, places = rows[BOX].to_numpy(float), detections.bounds.to_numpy()
        spare = _SAME_POINT * np.abs(places).max(1, keepdims=True).clip(1)
        old, drawn = rest[BOX].to_numpy(float), shapes_of(rest, detections).bounds.to_numpy()
        drawn = np.where(np.isnan(old), drawn, np.nan)
        places, of_image = places + spare * (-1, -1, 1, 1), rows.groupby("image_hash").indices
        for key, own in rest.groupby("image_hash").indices.items():
            if (new := of_image.get(key)) is not None:
                for row, verdict, fit in (
                    _fits(boxes[new], old[own], by_overlap=True),
                    _fits(places[new], drawn[own], by_overlap=False),
                ):
                    pairs = {"row": new[row], "verdict": rest.index[own[verdict]], "fit": fit}
                    found.append(pd.DataFrame(pairs))
    fits = pd.concat(found)
    said, shown = verdicts["status"][fits["verdict"]], detections["status"].iloc[fits["row"]]
    fits = fits.assign(agrees=said.to_numpy() == shown.to_numpy()).sort_values(["fit", "agrees"])
    fits = fits.drop_duplicates("verdict", keep="last")
    # Two points in one box are still two animals.
    point = (areas(verdicts[BOX].to_numpy(float)) == 0)[verdicts.index.get_indexer(fits["verdict"])]
    repeat = fits.assign(point=point).duplicated(["row", "point"], keep="last") & (fits["fit"] < 1)
    return fits[~(point & repeat)][["row", "verdict"]]


def _fits(new: Array, old: Array, by_overlap: bool) -> tuple[Array, Array, Array]:
    """Matching pairs and their quality: by IoU, or for points and drawn shapes by their centres."""
    loose = (areas(old) == 0) | (not by_overlap)
    targets = np.where(loose, shapely.points(centres(old)), shapely.box(*old.T))
    tree = shapely.STRtree(np.where(np.isnan(old[:, 0]), None, targets))
    row, verdict = tree.query(shapely.box(*new.T))
    off = np.linalg.norm(centres(new[row]) - centres(old[verdict]), axis=1)
    fit = iou(new[row], old[verdict]) - 1e-3 * off * loose[verdict]
    kept = (fit >= _SAME_BOX_IOU) | loose[verdict]
    return row[kept], verdict[kept], fit[kept]


def as_text(shapes: GeoSeries) -> Array:
    """The shapes as WKT, in WGS 84 if they are georeferenced."""
    on_earth = shapes.crs and shapes.crs.geodetic_crs
    return shapely.to_wkt(
        (shapes.to_crs(WGS84) if on_earth else shapes).to_numpy(), rounding_precision=9
    )


def shapes_of(verdicts: pd.DataFrame, like: GeoDataFrame) -> GeoSeries:
    """The verdicts' shapes in a layer's CRS."""
    shapes = GeoSeries.from_wkt(verdicts["shape"].to_numpy(object, na_value=None), verdicts.index)
    on_earth = like.crs and like.crs.geodetic_crs
    return shapes.set_crs(WGS84).to_crs(like.crs) if on_earth else shapes.set_crs(like.crs)
