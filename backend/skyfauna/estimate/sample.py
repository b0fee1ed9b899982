"""What was counted, where, and with what chance: the form in which every estimator gets it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame
from pyproj import CRS

from skyfauna.errors import UserError
from skyfauna.estimate.interval import Estimate
from skyfauna.geometry import Array, centres
from skyfauna.imagery.finding import is_photo
from skyfauna.layers import schema
from skyfauna.layers.counts import Counts
from skyfauna.layers.overlap import Overlap, own_shares
from skyfauna.layers.reading import Layers
from skyfauna.layers.schema import BOX, FAILED, NOT_VISITED, PROCESSED, conform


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
    links: Estimate | None = None
    """A factor of about 1, for the links that may be wrong."""

    def by_unit(self, rows: pd.DataFrame, column: str) -> Array:
        return np.bincount(rows["unit"].astype(int), rows[column].astype(float), len(self.units))


def sample_of_counts(counts: Counts, column_given: bool) -> Sample:
    """From a table of counts, or from a search's own output."""
    path, shapes, column = counts.table.path, counts.rows.geometry, "count"
    visited = np.ones(len(shapes), bool)
    if counts.searched:
        visited = np.isfinite(counts.numbers("visit"))
        column = column if column_given else "counted" if counts.has("counted") else "found"
    else:
        counts.check_distinct()
    animals, areas_m2 = counts.animals(column), counts.areas_m2()
    if counts.has("inclusion"):
        inclusion = counts.numbers("inclusion")
        # These photos had no place, or were copies, and so took no part in the search.
        apart = np.isnan(inclusion) & ~visited
        inclusion[apart], areas_m2[apart], visited = 1, 0, visited | apart
        animals[apart & (counts.groups("same_as") != "")] = 0
        if not ((inclusion > 0) & (inclusion <= 1)).all():
            raise UserError(f"{path}: each counted row needs an inclusion above 0 and up to 1.")
    else:
        inclusion = _inclusion_of(visited, counts.groups("phase").to_numpy(), str(path))
    seen = visited & np.isfinite(animals)
    units = pd.DataFrame({"seen": seen, "failed": visited & ~seen, "inclusion": inclusion})
    units = units.assign(
        occasion=counts.occasions(), **{n: counts.groups(n) for n in ("line", "stratum")}
    )
    if column == "counted":
        areas_m2 = np.where(np.isfinite(own_m2 := counts.numbers("own_area")), own_m2, areas_m2)
    elif (own := own_shares(shapes, units["occasion"], ~units["failed"].to_numpy())) is not None:
        # A count has no places within it, so it is shared out as its ground is.
        animals, areas_m2 = animals * own, areas_m2 * own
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
        self._overlap = Overlap(self.units, self.units.index.isin(np.flatnonzero(~failed)))
        self._on_earth = bool(coverage.crs and coverage.crs.geodetic_crs)

        rows = layers.frames["detections"]
        rows = rows.assign(point=shapely.centroid(rows.geometry.to_numpy()))
        rows = rows.assign(unit=unit_of(rows, self.units[self.units["seen"]]))
        self.sightings = rows = rows[rows["unit"] >= 0]
        points = rows["point"].to_numpy() if self._on_earth else np.full(len(rows), None)
        self.sightings["count"] = self._overlap.shares(points, rows["unit"].to_numpy())

    def check_overlaps_known(self, separate: bool, source: str) -> None:
        units, rows = self.units, self.sightings
        loose = units["image"][units["seen"] & ~(units.geometry.notna() & self._on_earth)]
        if len(loose) and units["image"].nunique() > 1 and not separate:
            raise UserError(
                f"{source}: {Path(loose.iloc[0]).name} has no place on the ground, so it may show "
                "the same animals as another image. If none overlap, give --separate."
            )
        others = units.iloc[
            self._overlap.others_at(rows["point"].to_numpy(), rows["unit"].to_numpy())[1]
        ]
        if self._on_earth and not all(map(is_photo, set(others["image"][~others["seen"]]))):
            raise UserError(
                f"{source} is a partial search of rasters that overlap, where it is unknown which "
                "hold data. Merge them into one mosaic or VRT, and search that."
            )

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
