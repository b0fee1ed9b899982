"""Prior weights for the search's units, from a habitat map or an earlier survey."""

from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame, GeoSeries
from scipy.spatial import KDTree

from skyfauna.errors import UserError
from skyfauna.geometry import Array
from skyfauna.imagery.datasets import open_dataset
from skyfauna.imagery.grid import crs_of
from skyfauna.layers import schema
from skyfauna.layers.counts import read_counts
from skyfauna.layers.reader import LAYER_SUFFIXES, Source, layer_names, read_layers
from skyfauna.search.scales import scales_of, spacing_m
from skyfauna.settings import SearchSettings
from skyfauna.tables import is_table

# The three above the finest, as animals move between surveys. A guess.
_SMOOTHING_SCALES = slice(-4, -1)
_MAX_GAP = 5  # in unit spacings. A feature farther from every unit is outside the survey. A guess


def prior_at(shapes: GeoSeries, source: Path, field: str | None) -> Array:
    """A relative weight for each shape. One that the source does not cover gets the mean."""
    centres = GeoSeries(shapely.centroid(shapes.to_numpy()), crs=shapes.crs)
    if is_table(source):
        counts = read_counts(source, field)
        values = _of_features(centres, counts.rows.geometry, counts.numbers("count"), source)
    elif Source.of(source).path.suffix.lower() in LAYER_SUFFIXES:
        values = _of_features(centres, *_features(source, field), source)
    else:
        values = _of_raster(centres, source)
    values[np.isinf(values)] = np.nan
    if not (values > 0).any() or (values < 0).any():
        raise UserError(f"{source} must have values above 0 within the survey, and none below.")
    return np.where(np.isnan(values), np.nanmean(values), values)


def _features(source: Path, field: str | None) -> tuple[GeoSeries, Array]:
    names = layer_names(Source.of(source).path)
    main = next((n for n in ("individuals", "detections", "density") if n in names), "prior")
    frame = read_layers(source, main).frames[main]
    fields = {name.lower(): name for name in frame.columns}
    field = field or ("per_km2" if main == "density" else None)
    if not isinstance(frame, GeoDataFrame) or (field and field.lower() not in fields):
        raise UserError(f"{source} needs geometry{f' and a field {field!r}' if field else ''}.")
    frame = frame[frame["status"] != schema.REJECTED] if "status" in frame else frame
    values = pd.to_numeric(frame[fields[field.lower()]], "coerce") if field else np.ones(len(frame))
    return frame.geometry, np.asarray(values, float)


def _of_features(centres: GeoSeries, shapes: GeoSeries, values: Array, source: Path) -> Array:
    """Polygons larger than a unit give it their value. Smaller features are kernel-smoothed."""
    if bool(centres.crs) != bool(shapes.crs):
        raise UserError(f"{source} and the survey must both have a CRS, or neither.")
    known = (shapes.notna() & ~shapes.is_empty).to_numpy() & np.isfinite(values)
    shapes, values = shapes[known], values[known]
    if centres.crs:
        centres = (
            centres if centres.crs.is_projected else centres.to_crs(centres.estimate_utm_crs())
        )
        shapes = shapes.to_crs(centres.crs)
    places, weights = centres.get_coordinates().to_numpy(), np.zeros(len(centres))
    spacing = spacing_m(places)
    if len(shapes) and shapes.area.max() > spacing**2:
        unit, shape = shapely.STRtree(shapes.to_numpy()).query(centres.to_numpy(), "intersects")
        weights[unit] = values[shape]
        return weights
    gaps, nearest = KDTree(places).query(shapes.centroid.get_coordinates().to_numpy())
    for scale in (scales := scales_of(places))[_SMOOTHING_SCALES] or scales:
        around = scale.around(nearest, values * (gaps < _MAX_GAP * spacing))
        weights += (around / scale.around(np.arange(len(places))))[scale.cells]
    return weights


def _of_raster(centres: GeoSeries, source: Path) -> Array:
    with open_dataset(str(source)) as dataset:
        if not ((crs := crs_of(dataset)) and centres.crs):
            raise UserError(f"{source} and the survey must both have a CRS.")
        places = centres.to_crs(crs).get_coordinates().to_numpy()
        values = np.ma.concatenate(list(dataset.sample(places, 1, masked=True)))
    return np.asarray(values.astype(float).filled(np.nan))


def prior_of(shapes: GeoSeries, settings: SearchSettings) -> Array | None:
    return prior_at(shapes, settings.prior, settings.prior_field) if settings.prior else None
