"""A grid of animals per km²."""

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame, GeoSeries

from skyfauna.errors import UserError
from skyfauna.estimate.sample import Sample
from skyfauna.geometry import centres_lonlat, map_crs, on_map

_CELLS_ACROSS = 25  # the default number of cells along the survey's longer side. A guess
_MIN_CELL_PATCHES = 1.5  # the smallest default cell, in sides of a patch of sampled ground. A guess


def density_layer(sample: Sample, cell_m: float | None, source: str) -> GeoDataFrame:
    """The density on the surveyed ground. Cells that were not surveyed are left out."""
    ground = sample.ground[sample.units["seen"].to_numpy()[sample.ground["unit"]]]
    rows = pd.concat([ground[ground["area_m2"] > 0], sample.animals]).dropna(subset="point")
    if not sample.crs or not (rows["area_m2"] > 0).any():
        raise UserError(f"{source} needs places with a CRS, and areas, for a density grid.")
    lonlat = centres_lonlat(GeoSeries(rows["point"].to_numpy(), crs=sample.crs))
    if not (crs := map_crs(lonlat)).is_projected:
        raise UserError(f"{source} spans too much of the Earth for one density grid.")
    xy = on_map(lonlat, crs)
    if not cell_m:
        patch_m = np.sqrt(np.nanmedian(rows["area_m2"]))
        cell_m = float(
            f"{max(np.ptp(xy, axis=0).max() / _CELLS_ACROSS, _MIN_CELL_PATCHES * patch_m):.1g}"
        )
    cells = rows[["count", "area_m2"]].groupby(list((xy // cell_m).T)).sum().query("area_m2 > 0")
    x, y = (cells.index.get_level_values(axis).to_numpy() * cell_m for axis in (0, 1))
    fields = {
        "animals": cells["count"].to_numpy(),
        "looked_at_m2": cells["area_m2"].to_numpy(),
        "per_km2": (1e6 * cells["count"] / cells["area_m2"]).to_numpy(),
    }
    return GeoDataFrame(fields, geometry=shapely.box(x, y, x + cell_m, y + cell_m), crs=crs)
