"""Project labels that were drawn on a map into the pixels of the images beneath them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame, GeoSeries
from scipy.spatial import KDTree

from skyfauna.errors import ImageError, UserError
from skyfauna.events import counted, some
from skyfauna.files import match_images
from skyfauna.geometry import SITE_DEGREES, WGS84, Array, centres, offsets_m, site_unit_m
from skyfauna.imagery.folders import is_photo
from skyfauna.imagery.pixels import Image
from skyfauna.labels.boxes import Labels, as_table
from skyfauna.labels.days import of_their_day
from skyfauna.labels.table import DETAILS, has_columns, refuse_groups
from skyfauna.layers import schema
from skyfauna.layers.reader import statuses
from skyfauna.layers.schema import BOX
from skyfauna.tables import Table, read_table, table_of

_FIELDS = DETAILS | {"image": "image", "date": "date surveydate flightdate eventdate year"}
_PLACES = {
    "lon": "longitude lon long lng decimallongitude",
    "lat": "latitude lat decimallatitude",
    "x": "x easting east pointx xcoord",
    "y": "y northing north pointy ycoord",
}
_BORDER = np.array([(x, y) for x in (0.5, 0, 1) for y in (0.5, 0, 1)])  # its middle comes first
# How far from an image's centre to look for labels, as a multiple of the distance to its furthest
# corner. Terrain may bend its edges. A guess.
_REACH = 1.5
_SEEN_WITHIN_M = 0.5  # the largest error in projecting a place to a pixel and back. A guess


def read_drawn(rows: pd.DataFrame, path: Path, images: Sequence[Image]) -> Labels:
    """Read a layer of points or polygons as a complete count of these images."""
    if not isinstance(rows, GeoDataFrame):
        raise UserError(f"{path} has no geometry.")
    fields = pd.DataFrame(rows.drop(columns="geometry"))
    return _on_images(rows.geometry, table_of(path, fields, _FIELDS), images)


def read_places(path: Path, images: Sequence[Image]) -> Labels:
    """Read a table of points with no image column: in degrees, or a raster's CRS or pixels."""
    if has_columns(path, _PLACES, ("lon", "lat")):
        table = read_table(path, _FIELDS | _PLACES, ("lon", "lat"))
        places = np.array([table.degrees("lon"), table.degrees("lat")], float).T
        return _on_images(GeoSeries(_points(places), crs=WGS84), table, images)
    table = read_table(path, _FIELDS | _PLACES, ("x", "y"))
    places = np.array([table.parsed(axis, table.number, "a number") for axis in "xy"], float).T
    shapes, image = GeoSeries(_points(places)), images[0]
    if len(images) == 1 and not ((places < 0) | (places > image.whole.size)).any():
        if len(places) and image.georeference and len(_shown(shapes, [image])):
            raise UserError(
                f"{path}: x and y may be pixels of {Path(image.location).name}, or places on the "
                "map. For pixels add a column image, and for places name them lon and lat."
            )
        shapes = GeoSeries(_points(places * (1, -1)), crs=schema.PIXEL_SPACE)
    return _on_images(shapes, table, images)


def _points(places: Array) -> Array:
    places = places.reshape(-1, 2)
    return np.where(np.isnan(places).any(1), np.array(None), shapely.points(places))


def _on_images(shapes: GeoSeries, table: Table, images: Sequence[Image]) -> Labels:
    """Mark each animal in every image that shows its place, or in the one that its row names."""
    path = table.path
    rows = pd.DataFrame(
        {name: table.parsed(name, str, "text") for name in ("label", "reviewer", "image", "date")}
        | {"score": np.array(table.parsed("score", table.number, "a number"), float)}
    )
    refuse_groups(table)
    status = statuses(pd.Series(table.cells.get("status", ""), rows.index), path)
    rows = GeoDataFrame(rows.assign(status=status), geometry=shapes.reset_index(drop=True))
    rows = rows[rows["status"] != schema.REJECTED]
    many = rows.geom_type == "MultiPoint"
    rows = pd.concat([rows[~many], rows[many].explode()]).sort_index().reset_index(drop=True)
    shown = _shown(rows.geometry, images)
    boxes, cautions = _of_own_image(shown, rows, images, path)
    if len(rows) and boxes.empty:
        raise UserError(
            f"{path} has nothing that lies on {some([Path(one.location).name for one in images])}. "
            "Check that this is its imagery, and the layer's CRS."
        )
    details = rows[["label", "score", "reviewer", "status"]].iloc[boxes["animal"]]
    boxes = boxes.join(details.reset_index(drop=True)).fillna({"label": schema.UNNAMED})
    boxes["score"] = boxes["score"].mask(boxes.pop("status") == schema.ACCEPTED)
    if uncounted := _uncounted(shown, boxes, images):
        names = some([Path(image).name for image in uncounted])
        cautions.append(f"Not counted, as {path.name} has no label of that date: {names}.")
    if off := len(rows) - shown["animal"].nunique():
        cautions.append(f"Left out, as not on the imagery: {counted(off, 'label')} of {path.name}.")
    if len(rows) and "label" not in table.cells:
        cautions.append(f"{path.name} has no field 'label', so each is labelled {schema.UNNAMED}.")
    boxes = boxes.astype(as_table([]).dtypes)
    complete = {image.location for image in images}.difference(uncounted)
    return Labels(
        boxes, [one.location for one in images if one.location in complete], cautions=cautions
    )


def _of_own_image(
    boxes: pd.DataFrame, rows: pd.DataFrame, images: Sequence[Image], path: Path
) -> tuple[pd.DataFrame, list[str]]:
    """Keep the boxes whose image fits their row's image or date. Also returns warnings."""
    dates = boxes["image"].map({image.location: image.date for image in images})
    names = match_images(rows["image"].dropna(), [image.location for image in images])
    named, said = (
        rows[name].iloc[boxes["animal"]].set_axis(boxes.index) for name in ("image", "date")
    )
    kept = named.isna() | (named.map(names) == boxes["image"])
    free = named.isna()
    cautions: list[str] = []
    if said[free].notna().any():
        same_day, cautions = of_their_day(said[free], dates[free], boxes["image"][free], path)
        kept &= same_day.reindex(boxes.index, fill_value=True)
    if (dates[kept].groupby(boxes["animal"]).nunique() > 1).any():
        raise UserError(
            f"{path} lies on imagery of several dates ({some(sorted(set(dates.dropna())))}). Give "
            "the imagery that was counted, or give the layer a field 'date' or 'image'."
        )
    if left_out := boxes["animal"].nunique() - boxes["animal"][kept].nunique():
        others = named.fillna(said)[~boxes["animal"].isin(boxes["animal"][kept])]
        cautions.append(
            f"Left out, as of other dates or images ({some(sorted(set(others)))}): "
            f"{counted(left_out, 'label')} of {path.name}."
        )
    return boxes[kept].reset_index(drop=True), cautions


def _uncounted(shown: pd.DataFrame, own: pd.DataFrame, images: Sequence[Image]) -> list[str]:
    """Images that were not counted: of a date with no label, or undated under others' labels."""
    marked = set(own["image"])
    days = {image.date for image in images if image.location in marked} - {None}
    bare = {image for image in set(shown["image"]) - marked if not is_photo(image)}
    return [
        image.location
        for image in images
        if marked and (image.date not in days if image.date else image.location in bare)
    ]


def _shown(shapes: GeoSeries, images: Sequence[Image]) -> pd.DataFrame:
    """`animal`, `image` and the pixel box, for each image that holds a shape's centre."""
    shapes = shapes[~(shapes.isna() | shapes.is_empty)]
    if shapes.crs is None:  # as in a CSV, or a shapefile that has lost its .prj
        systems = (image.georeference.crs for image in images if image.georeference)
        shapes = shapes.set_crs(next(filter(None, systems), None))
    placed = [image for image in images if image.georeference] if _is_placed(shapes) else []
    if not placed and len(images) > 1:
        raise ImageError(
            images[0].location, "it has no georeference, so a layer can lie on one such image only"
        )
    parts = [pd.DataFrame({"animal": np.empty(0, int), "image": "", **dict.fromkeys(BOX, 0.0)})]
    if placed:
        if loose := next((image for image in images if not image.georeference), None):
            raise ImageError(
                loose.location, "it has no place on the map, so a layer cannot label it"
            )
        shapes = _in_lonlat(shapes)
        places = shapely.get_coordinates(shapely.centroid(shapes.to_numpy()))
        known = np.isfinite(places).all(1)
        shapes, places = shapes[known], places[known]
        tree = KDTree(_on_sphere(places))
    for image in images:
        near = shapes
        if place := placed and image.georeference:
            middle, *border = _on_sphere(place.lonlat(_BORDER * image.whole.size))
            reach = _REACH * np.linalg.norm(border - middle, axis=1).max()
            own = np.sort(np.array(tree.query_ball_point(middle, reach), int))
            if not len(own):
                continue
            pixels = image.pixels_at(places[own])
            off_m = np.linalg.norm(offsets_m(places[own], place.lonlat(pixels)), axis=1)
            near = shapes.iloc[own[place.in_range(pixels) & (off_m < _SEEN_WITHIN_M)]]
        xyxy = pixel_boxes(near, image)
        inside = ((centres(xyxy) >= 0) & (centres(xyxy) < image.whole.size)).all(1)
        boxes = pd.DataFrame(xyxy.clip(0, image.whole.size * 2), columns=BOX)
        parts.append(boxes.assign(animal=near.index, image=image.location)[inside])
    return pd.concat(parts, ignore_index=True)


def pixel_boxes(shapes: GeoSeries, image: Image) -> Array:
    """Each shape's pixel box. QGIS shows an image that has no georeference with y negated."""
    if shapes.empty:
        return np.empty((0, 4))
    placed = image.georeference and _is_placed(shapes)
    points, owner = shapely.get_coordinates(
        (_in_lonlat(shapes) if placed else shapes).to_numpy(), return_index=True
    )
    if len(set(owner)) < len(shapes):
        raise ImageError(image.location, "one of its labels has neither a pixel box nor a shape")
    pixels = image.pixels_at(points) if placed else points * (1, -1)
    return shapely.bounds(shapely.multipoints(pixels, indices=owner))


def with_pixel_boxes(rows: pd.DataFrame, image: Image) -> Array:
    """The boxes of a survey's rows, some of which may have been drawn on the map."""
    boxes = rows[BOX].to_numpy(float, copy=True)
    if (drawn := np.isnan(boxes).any(1)).any():
        boxes[drawn] = pixel_boxes(rows.geometry[drawn], image)
    return boxes


def _is_placed(shapes: GeoSeries) -> bool:
    return bool(shapes.crs and (shapes.crs.geodetic_crs or site_unit_m(shapes.crs)))


def _in_lonlat(shapes: GeoSeries) -> GeoSeries:
    if site_unit_m(shapes.crs):
        return shapes.transform(lambda xy: xy * SITE_DEGREES).set_crs(WGS84, allow_override=True)
    return shapes.to_crs(WGS84)


def _on_sphere(lonlat: Array) -> Array:
    lon, lat = np.radians(lonlat).T
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], -1)
