"""The Sample that every estimator takes: counts, places and inclusion probabilities."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame
from pyproj import CRS

from skyfauna.errors import UserError
from skyfauna.geometry import Array, centres
from skyfauna.imagery.dates import days_typed
from skyfauna.imagery.folders import is_photo
from skyfauna.layers import schema
from skyfauna.layers.counts import Counts
from skyfauna.layers.overlap import Overlap, most_apart, own_shares
from skyfauna.layers.schema import BOX, FAILED, NOT_VISITED, PROCESSED
from skyfauna.settings import EstimateSettings
from skyfauna.survey.survey import Survey
from skyfauna.text import as_name, folded

_OFF_BORDER_PX = 1e-4  # moves a centre off a border. Boxes are stored to 0.01 pixels


@dataclass(frozen=True)
class Sample:
    units: pd.DataFrame
    """An image, window or plot: `seen`, `failed`, `inclusion`, `occasion`, `line`, `stratum`."""
    animals: pd.DataFrame
    """`unit`, `point`, `label` and `count`, which is under 1 for an animal that units share.

    `seen` adds up to the animals that were seen, and `confirmed` to those that a person accepted.
    """
    ground: pd.DataFrame
    """`unit`, `point` and `area_m2`. Overlapping ground is divided among its units."""
    crs: CRS | None
    linked: bool = False

    def by_unit(self, rows: pd.DataFrame, column: str) -> Array:
        return np.bincount(rows["unit"].astype(int), rows[column].astype(float), len(self.units))


def sample_of_counts(counts: Counts, settings: EstimateSettings) -> Sample:
    """The sample in a table of counts, or in a search's output."""
    path, shapes, column = counts.table.path, counts.rows.geometry, "count"
    visited = np.ones(len(shapes), bool)
    if counts.searched:
        visited = np.isfinite(counts.numbers("visit"))
        column = column if settings.column else "counted" if counts.has("counted") else "found"
    else:
        counts.check_distinct()
    animals, areas_m2 = counts.animals(column), counts.areas_m2()
    if not counts.searched:
        needed = bool(settings.study_area or settings.study_km2)
        areas_m2 = counts.own_areas_m2(settings.rows, needed)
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
    known = animals
    if column == "counted":
        known = counts.numbers("own_animals") if counts.has("own_animals") else animals
        areas_m2 = np.where(np.isfinite(own_m2 := counts.numbers("own_area")), own_m2, areas_m2)
    elif (own := own_shares(shapes, units["occasion"], ~units["failed"].to_numpy())) is not None:
        # A count has no positions, so it is reduced by the same share as its overlapping ground.
        least = most_apart(shapes, units["occasion"], np.nan_to_num(animals * seen))
        animals, areas_m2 = animals * own, areas_m2 * own
        known = least if least.sum() > np.nansum(animals * seen) else animals
    places = pd.DataFrame({"unit": units.index, "point": shapely.centroid(shapes.to_numpy())})
    found = places.assign(count=animals, seen=known, label=counts.labels().map(folded))[seen]
    return Sample(units, found, places.assign(area_m2=areas_m2), shapes.crs)


def _inclusion_of(visited: Array, phases: Array, source: str) -> Array:
    """Inclusion probabilities for a search that did not record them."""
    if not visited.all() and set(phases[visited]) != {"random"}:
        raise UserError(
            f"{source} is a partial search with no record of a random part. Its images were "
            "chosen for their animals, so no total follows from them. Run `search` again."
        )
    return np.full(len(visited), visited.mean())


def counted_sightings(survey: Survey) -> GeoDataFrame:
    """The sightings of a linked survey's counted animals, each with its animal's label."""
    rows, animals = survey.detections, survey.individuals
    if animals is None:
        raise ValueError("the survey is not linked")
    animals = pd.DataFrame(animals[animals["counted"]][list(schema.INDIVIDUALS)])
    rows = rows.drop(columns=animals.columns[1:], errors="ignore").dropna(subset="individual")
    return rows.astype({"individual": "Int64"}).merge(animals)


class Surveyed:
    """A linked survey as sampling units, with each sighting's share of its animal.

    An animal is divided among its sightings and the unvisited images that show its place. So a
    census gives the number of individuals, and a search gives the same in expectation.
    """

    def __init__(self, survey: Survey) -> None:
        self.survey, self.units = survey, units_of(survey)
        self.overlap = Overlap(self.units, ~self.units["failed"].to_numpy())
        self.on_earth = bool(survey.coverage.crs and survey.coverage.crs.geodetic_crs)
        self.crs = self.units.crs if self.on_earth else None
        rows = counted_sightings(survey)
        unit = unit_of(rows, self.units[self.units["seen"]])
        # An animal drawn on unprocessed ground counts as seen, but has no sampling weight.
        first = self.units.reset_index().groupby("image")["index"].first()
        rows = rows.assign(
            point=shapely.centroid(rows.geometry.to_numpy()),
            unit=np.where(unit >= 0, unit, rows["image"].map(first).fillna(0)).astype(int),
            accepted=rows["status"] == schema.ACCEPTED,
        )
        animals = rows.groupby("individual")
        seen = 1 / animals["id"].transform("size").astype(float)
        self.sightings = rows.assign(
            count=self.shares(rows[unit >= 0]),
            seen=seen,
            confirmed=seen * animals["accepted"].transform("any"),
        ).fillna({"count": 0})

    def shares(self, rows: pd.DataFrame) -> pd.Series:
        """Each sighting's share of its animal, allowing for unvisited units at its place."""
        (point, unit), looked = self._others_at(rows), self.units["seen"].to_numpy()
        unseen = pd.Series(np.bincount(point[~looked[unit]], minlength=len(rows)), rows.index)
        animals = unseen.groupby(rows["individual"])
        return 1 / (animals.transform("size") + animals.transform("mean")).astype(float)

    def _others_at(self, rows: pd.DataFrame) -> tuple[Array, Array]:
        points = rows["point"].to_numpy(object) if self.on_earth else np.full(len(rows), None)
        return self.overlap.others_at(points, rows["unit"].to_numpy())

    def check_overlaps_known(self, separate: bool) -> None:
        units, source = self.units, self.survey.name
        loose = units["image"][units["seen"] & ~(units.geometry.notna() & self.on_earth)]
        if len(loose) and units["image"].nunique() > 1 and not separate:
            raise UserError(
                f"{source}: {Path(loose.iloc[0]).name} has no place on the ground, so it may show "
                "the same animals as another image. If none overlap, give --separate."
            )
        others = units.iloc[self._others_at(self.sightings)[1]]
        if not all(map(is_photo, set(others["image"][~others["seen"]]))):
            raise UserError(
                f"{source} is a partial search of rasters that overlap, where it is unknown which "
                "hold data. Merge them into one mosaic or VRT, and search that."
            )

    def sample(self, spread: bool = True) -> Sample:
        """The Sample. Overlapping ground is divided only with `spread`, which is slower."""
        areas_m2 = self.units["area_m2"].to_numpy()
        ground = pd.DataFrame({"unit": self.units.index, "area_m2": areas_m2, "point": None})
        if spread:
            areas_m2 = np.where(self.units["seen"], areas_m2, self.overlap.outlined_m2())
            ground = self.overlap.ground(areas_m2)
        rows, individuals = self.sightings, GeoDataFrame(self.survey.individuals)
        # An animal on the border of two sections is in the one where the map shows it.
        places = individuals.set_index("individual").geometry.reindex(rows["individual"])
        animals = rows[["unit", "count", "seen", "confirmed"]].assign(
            point=places.to_numpy(), label=rows["label"].map(folded)
        )
        return Sample(self.units, animals, ground, self.crs, True)


def units_of(survey: Survey) -> GeoDataFrame:
    """The sampling units: the images and windows that were processed, or could have been."""
    coverage, source = survey.coverage, survey.name
    if coverage.empty:
        raise UserError(
            f"{source} has no coverage layer, so which images were looked at is unknown."
        )
    if survey.record.selection:
        raise UserError(
            f"{source} is a selection of detections, so the rest of its ground would seem empty. "
            "Use the whole layer, with a study area."
        )
    photos = (
        survey.footprints.set_index("image").reindex(coverage["image"]).set_axis(coverage.index)
    )
    occasion = photos["occasion"].fillna(coverage.get("occasion", 1)).fillna(1)
    coverage = coverage.assign(
        seen=coverage["state"] == PROCESSED,
        failed=coverage["state"] == FAILED,
        occasion=occasion.astype(str),
        line=photos["line"].astype(str).fillna(""),
        stratum="",
    )
    unvisited = coverage["problem"] == NOT_VISITED
    units = coverage[coverage["seen"] | coverage["failed"] | unvisited].fillna({"inclusion": 1})
    if unvisited.any() and (units["inclusion"] == 1).all():
        tried = units[~units["failed"]]
        phases = tried["selected"].to_numpy(object, na_value="")
        units["inclusion"] = _inclusion_of(tried["seen"].to_numpy(), phases, source)[0]
    # A window with no data may have been drawn for the random part, where it counts as empty.
    drawn = coverage[
        (coverage["state"] == schema.SKIPPED) & (coverage["inclusion"] < 1) & ~unvisited
    ]
    return pd.concat([units, drawn.assign(seen=True)], ignore_index=True)


def occasion_names(survey: Survey, units: GeoDataFrame) -> dict[str, str]:
    """Occasions' names by number, in time order: the date, with the time or number if needed."""
    units = units[~units["failed"]]
    taken = (
        survey.footprints.set_index("image")["time"].reindex(units["image"]).set_axis(units.index)
    )
    dated = pd.to_datetime(units.get("date", taken), errors="coerce", format="ISO8601")
    starts = (
        taken.mask(dated.notna() & (taken.dt.normalize() != dated), dated)
        .groupby(units["occasion"])
        .min()
    )
    starts = starts.sort_index(key=pd.to_numeric).sort_values(kind="stable")
    names = starts.dt.strftime("%Y-%m-%d")
    for finer in (starts.dt.strftime("%Y-%m-%d %H:%M"), names + " (" + starts.index + ")"):
        names = names.mask(names.duplicated(keep=False), finer)
    return {number: number if pd.isna(name) else name for number, name in names.items()}


def days_of(counts: Counts) -> dict[str, set[date]]:
    """The dates that each occasion's name may mean, in time order if that is known."""
    names = counts.occasions()
    days = {name: days_typed(name) for name in names.unique()}
    if any(len(own) > 1 for own in days.values()):
        with suppress(UserError):  # the whole column may show whether the day comes first
            times = zip(names, counts.table.times("occasion", ()), strict=True)
            days |= {name: {time.date()} for name, time in times if time and days[name]}
    if all(len(own) == 1 for own in days.values()):
        return dict(sorted(days.items(), key=lambda pair: min(pair[1])))
    return days


def occasion_called(asked: str, days: Mapping[str, set[date]]) -> str:
    """The name in `days` that matches `asked`, however its date is spelt."""
    if (name := as_name(folded(asked))) in days:
        return name
    meant = days_typed(asked)
    fitting = [name for name, own in days.items() if own & meant]
    return fitting[0] if len(fitting) == 1 and ":" not in asked else name


def number_of(asked: str, names: Mapping[str, str]) -> str:
    """The number of the occasion that `asked` gives by number, name or date."""
    numbers = {folded(name): number for number, name in names.items()}
    name = occasion_called(asked, {name: days_typed(name) for name in numbers})
    return numbers.get(name, name)


def unit_of(sightings: GeoDataFrame, units: GeoDataFrame, borders: bool = True) -> Array:
    """The index of the unit of its own image that holds each sighting's centre, or -1.

    Without `borders`, a unit's right and bottom edges belong to its neighbours.
    """
    images = pd.Index(units["image"].unique())
    own, theirs = (images.get_indexer(one["image"]) for one in (sightings, units))
    middles = centres(sightings[BOX].to_numpy(float)) + (0 if borders else _OFF_BORDER_PX)
    boxes, drawn = units[BOX].to_numpy(float), np.isnan(middles[:, 0])
    # The images are laid side by side, so that one spatial index serves them all.
    step = 1 + np.nan_to_num(boxes).max(initial=0)
    middles[:, 0] += step * own
    boxes = boxes + step * theirs[:, None] * (1, 0, 1, 0)
    searches = [(np.where(drawn, None, shapely.points(middles)), shapely.box(*boxes.T))]
    if drawn.any():
        shapes = np.where(drawn, sightings.geometry.to_numpy(), None)
        searches.append((shapely.centroid(shapes), units.geometry.to_numpy()))
    found = np.full(len(sightings), -1)
    for points, shapes in searches:
        point, unit = shapely.STRtree(shapes).query(points, "intersects")
        same = own[point] == theirs[unit]
        found[point[same]] = units.index[unit[same]]
    return found
