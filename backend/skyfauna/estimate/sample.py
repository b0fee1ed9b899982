"""What was counted, where, and with what chance: the form in which every estimator gets it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame
from pyproj import CRS

from skyfauna.errors import UserError
from skyfauna.geometry import Array, centres
from skyfauna.layers import schema
from skyfauna.layers.counts import Counts
from skyfauna.layers.overlap import Overlap
from skyfauna.layers.reading import Layers
from skyfauna.layers.schema import BOX, FAILED, NOT_VISITED, PROCESSED, conform

_SLIGHT_OVERLAP = 0.05


@dataclass(frozen=True)
class Sample:
    units: pd.DataFrame
    """An image, window or plot: `seen`, `failed`, `inclusion`, `occasion`, `line`, `stratum`."""
    animals: pd.DataFrame
    """`unit`, `point` and `count`, which is under 1 for an animal that other units share."""
    ground: pd.DataFrame
    """`unit`, `point` and `area_m2`, shared likewise."""
    crs: CRS | None
    linked: bool = False

    def by_unit(self, rows: pd.DataFrame, column: str) -> Array:
        return np.bincount(rows["unit"].astype(int), rows[column].astype(float), len(self.units))


def sample_of_counts(counts: Counts) -> Sample:
    """From a table of counts, or from a search's own output."""
    path, searched = counts.table.path, counts.has("visit")
    column = next(
        n for n in ("counted", "found", "count") if counts.has(n) and (searched or n == "count")
    )
    animals = counts.animals(column)
    visited = np.isfinite(counts.numbers("visit")) if searched else np.ones(len(animals), bool)
    if counts.has("inclusion"):
        inclusion = counts.numbers("inclusion")
        if not ((inclusion > 0) & (inclusion <= 1))[visited].all():
            raise UserError(f"{path}: each counted row needs an inclusion above 0 and up to 1.")
    else:
        inclusion = _inclusion_of(visited, counts.groups("phase").to_numpy(), str(path))
    seen = visited & np.isfinite(animals)
    names = {name: counts.groups(name) for name in ("occasion", "line", "stratum")}
    units = pd.DataFrame({"seen": seen, "failed": visited & ~seen, "inclusion": inclusion} | names)
    shapes, areas_m2 = counts.rows.geometry, counts.areas_m2()
    if (shapely.area(shapes.to_numpy()) > 0).all():
        rows = GeoDataFrame(units.assign(image=units.index), geometry=shapes)
        ground = Overlap(rows, ~units["failed"].to_numpy()).ground(np.ones(len(rows)))
        own = np.bincount(ground["unit"], ground["area_m2"])
        # A count has no places within it, so it is shared out as its ground is.
        if own[seen].sum() < (1 - _SLIGHT_OVERLAP) * seen.sum():
            animals, areas_m2 = animals * (1 if column == "counted" else own), areas_m2 * own
    places = pd.DataFrame({"unit": units.index, "point": shapely.centroid(shapes.to_numpy())})
    return Sample(
        units, places.assign(count=animals)[seen], places.assign(area_m2=areas_m2), shapes.crs
    )


def _inclusion_of(visited: Array, phases: Array, source: str) -> Array:
    """For a search that did not record the chances."""
    if not visited.all() and set(phases[visited]) != {"random"}:
        raise UserError(
            f"{source} is a partial search with no record of a random part. Its images were "
            "chosen for their animals, so no total follows from them. Run `search` again."
        )
    return np.full(len(visited), visited.mean())


class Surveyed:
    """A detector's run, with each sighting's share of an animal."""

    def __init__(self, layers: Layers, source: str) -> None:
        coverage = conform(layers.frames["coverage"], schema.COVERAGE)
        unvisited = coverage["problem"] == NOT_VISITED
        units = coverage[coverage["state"].isin([PROCESSED, FAILED]) | unvisited]
        photos = conform(layers.frames.get("footprints", pd.DataFrame()), schema.FOOTPRINTS)
        photos = photos.set_index("image").reindex(units["image"])
        seen, failed = ((units["state"] == state).to_numpy() for state in (PROCESSED, FAILED))
        # A window with no data may have been drawn for the random part, where it counts as empty.
        drawn = coverage[
            (coverage["state"] == schema.SKIPPED) & (coverage["inclusion"] < 1) & ~unvisited
        ]
        inclusion = units["inclusion"].fillna(1).to_numpy()
        if unvisited.any() and (inclusion == 1).all():
            phases = units["selected"].to_numpy(object, na_value="")[~failed]
            inclusion = np.full(len(units), _inclusion_of(seen[~failed], phases, source)[0])
        units = units.assign(
            seen=seen,
            failed=failed,
            inclusion=inclusion,
            occasion=photos["occasion"].fillna(1).astype(str).to_numpy(),
            line=photos["line"].astype(str).fillna("").to_numpy(),
        )
        drawn = drawn.assign(seen=True, failed=False, occasion="1", line="")
        self.units = pd.concat([units, drawn], ignore_index=True).assign(stratum="")
        self.units = self.units.astype({"seen": bool, "failed": bool})
        self._overlap = Overlap(self.units, ~self.units["failed"].to_numpy())
        self._on_earth = bool(coverage.crs and coverage.crs.geodetic_crs)

        rows = layers.frames["detections"]
        rows = rows.assign(point=shapely.centroid(rows.geometry.to_numpy()))
        rows = rows.assign(unit=unit_of(rows, self.units[self.units["seen"]]))
        self.sightings = rows = rows[rows["unit"] >= 0]
        points = rows["point"].to_numpy() if self._on_earth else np.full(len(rows), None)
        self.sightings["count"] = self._overlap.shares(points, rows["unit"].to_numpy())

    def sample(self, sightings: pd.DataFrame, linked: bool) -> Sample:
        if linked:
            sightings = sightings.assign(
                count=1 / sightings.groupby("individual")["id"].transform("size")
            )
        areas_m2 = np.where(self.units["seen"], self.units["area_m2"], self._overlap.outlined_m2())
        ground = self._overlap.ground(areas_m2)
        crs = self.units.crs if self._on_earth else None
        return Sample(self.units, sightings[["unit", "point", "count"]], ground, crs, linked)


def unit_of(sightings: GeoDataFrame, units: GeoDataFrame) -> Array:
    """The index of the unit that holds each sighting's centre, or -1."""
    found, windows = np.full(len(sightings), -1), units.groupby("image").indices
    for image, rows in sightings.groupby("image").indices.items():
        own, some = units.iloc[windows.get(image, [])], sightings.iloc[rows]
        middles = centres(some[BOX].to_numpy(float))
        drawn = np.isnan(middles[:, 0])
        by_box = (
            np.where(drawn, None, shapely.points(middles)),
            shapely.box(*own[BOX].to_numpy(float).T),
        )
        by_shape = (
            np.where(drawn, shapely.centroid(some.geometry.to_numpy()), None),
            own.geometry.to_numpy(),
        )
        for points, shapes in (by_box, by_shape):
            point, unit = shapely.STRtree(shapes).query(points, "intersects")
            found[rows[point]] = own.index[unit]
    return found
