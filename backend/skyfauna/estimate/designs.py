"""Choose the estimator that fits a sampling design, or refuse the design."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import shapely

from skyfauna.errors import UserError
from skyfauna.estimate.estimators import Stratum, horvitz_thompson, jolly
from skyfauna.estimate.interval import Estimate
from skyfauna.estimate.sample import Sample
from skyfauna.estimate.study import Study
from skyfauna.events import some
from skyfauna.geometry import Array
from skyfauna.imagery.folders import is_photo
from skyfauna.text import folded

_CENSUS_SHARE = 0.99  # a sample that covers this share of an area is a census. A guess
_AREA_TOLERANCE = 1.05  # the most that sampled area may exceed the study area, as a ratio. A guess
_MOSAIC_SHARE = 0.5  # mosaics that cover this share of a section are not a sample of it. A guess


@dataclass(frozen=True)
class Design:
    """An estimate, with the estimator that made it and the sample's weights."""

    estimate: Estimate
    estimator: str
    method: str
    """The estimator in words."""
    details: dict[str, Any] = field(default_factory=dict)
    chance: Array = field(default_factory=lambda: np.empty(0))
    expansion: dict[str, float] = field(default_factory=dict)
    """An animal's weight is its stratum's `expansion` over its unit's inclusion `chance`."""


def within(sample: Sample, occasion: str | None, source: str) -> Sample:
    """Keep one occasion's animals and ground. Other units stay, empty, as part of the design."""
    names = sample.units["occasion"]
    if not sample.units["seen"].any():
        raise UserError(f"{source} holds no counts.")
    known, asked = sorted(set(names[~sample.units["failed"]])), folded(occasion or "")
    if asked == "all" or (not asked and len(known) == 1):
        return sample
    if asked not in known:
        raise UserError(
            f"{source} holds the occasions {some(known)}, which may show the same animals. Choose "
            "one with --occasion, or give --occasion all if they are parts of one survey."
        )
    animals, ground = (
        rows[_of(sample.units, "occasion", rows) == asked]
        for rows in (sample.animals, sample.ground)
    )
    return replace(sample, animals=animals, ground=ground)


def on_surveyed_ground(sample: Sample, source: str) -> Design:
    """The Horvitz-Thompson total for the ground that the images cover."""
    units = sample.units
    seen, failed, inclusion = (units[name].to_numpy() for name in ("seen", "failed", "inclusion"))
    partial = not (seen | failed).all()
    if partial and (inclusion[seen] < 1).sum() < 2:
        raise UserError(
            f"{source} has fewer than two randomly chosen images with a count, so nothing can be "
            "said of the rest. Search with a larger --budget."
        )
    # Ground in failed images is taken to be like the ground that was chosen in the same way.
    areas = sample.by_unit(sample.ground, "area_m2")
    # With no areas, every unit is taken to be of one size.
    areas = np.nan_to_num(areas, nan=0 if np.isfinite(areas[seen]).all() else 1)
    chance = inclusion.copy()
    for part in (inclusion == 1, inclusion < 1):
        if (lost := areas[part & failed].sum()) and (kept := areas[part & seen].sum()):
            chance[part] *= kept / (kept + lost)
    estimate = horvitz_thompson(sample.by_unit(sample.animals, "count")[seen], chance[seen])
    if not partial:
        what = "linked individuals" if sample.linked else "all the surveyed ground"
        return Design(estimate, "census", f"a census of {what}", chance=chance)
    drawn, certain = int((inclusion[seen] < 1).sum()), int((inclusion[seen] == 1).sum())
    method = f"a random sample of {drawn:,} of the {len(units) - certain:,} images"
    if not certain:
        return Design(estimate, "random-sample", method, chance=chance)
    method = f"the {certain:,} images searched, and {method} left"
    return Design(estimate, "search", method, chance=chance)


def located(sample: Sample, study: Study, source: str) -> Sample:
    """Keep the animals and ground inside the study area, and give each its `stratum`."""
    if study.shapes is not None and 0 < sample.animals["point"].isna().sum() < len(sample.animals):
        raise UserError(f"{source} has counts with no place, which may lie outside the study area.")
    animals, ground = (
        rows.assign(
            stratum=study.stratum_at(rows["point"].to_numpy(), _of(sample.units, "stratum", rows))
        ).dropna(subset="stratum")
        for rows in (sample.animals, sample.ground)
    )
    if stray := sorted(set(ground["stratum"]) - set(study.strata.index)):
        raise UserError(f"{source} has strata whose area --study-area lacks: {some(stray)}.")
    return replace(sample, animals=animals, ground=ground)


def as_covered(study: Study, units: pd.DataFrame, source: str) -> Study:
    """Add `covered`, the share of each section that the survey's images cover.

    Strips or blocks within a section are a sample of it. A single block, or a mosaic that stops
    short of the edge, is not: it gives a count of only the part that it shows. Such a section is
    marked `whole`, and its `area_m2` is that part's.
    """
    if study.shapes is None or not units["geometry"].notna().any():
        return study
    shapes, strips = shapely.make_valid(units["geometry"].to_numpy()), _strips(units)
    tree, rows = shapely.STRtree(shapes), []
    for section in study.shapes:
        own = tree.query(section, "intersects")
        covered = min(shapely.union_all(shapes[own]).intersection(section).area / section.area, 1)
        mosaics = not any(map(is_photo, set(units["image"].iloc[own])))
        whole = len(set(strips[own])) < 2 or covered >= (
            _MOSAIC_SHARE if mosaics else _CENSUS_SHARE
        )
        rows.append((round(covered, 6), whole))
    strata = study.strata.join(pd.DataFrame(rows, study.shapes.index, ["covered", "whole"]))
    if not strata["covered"].any():
        raise UserError(f"No image of {source} lies in the study area. Check its place and CRS.")
    seen_m2 = strata["area_m2"] * strata["covered"].where(strata["whole"], 1)
    return replace(study, strata=strata.assign(area_m2=seen_m2, full_m2=strata["area_m2"]))


def in_study_area(sample: Sample, study: Study, source: str) -> Design:
    """Jolly's method II on a `located` sample. Its units are flight lines, or else rows."""
    units, strip = sample.units, _strips(sample.units)
    animals, ground = (
        rows[rows["stratum"].isin(study.strata.index)].assign(strip=lambda own: strip[own["unit"]])
        for rows in (sample.animals, sample.ground)
    )
    covers = on_surveyed_ground(replace(sample, animals=animals, ground=ground), source)
    ground = ground[~_of(units, "failed", ground)]
    if ground["area_m2"].isna().any():
        raise UserError(f"{source} needs each row's area, as area_m2, area_ha or area_km2.")
    animals = animals.assign(count=animals["count"] / _of(units, "inclusion", animals))
    strips = pd.concat([ground, animals]).groupby(["stratum", "strip"])[["area_m2", "count"]].sum()
    strips = strips[strips.any(axis=1)]
    strata = {
        name: _stratum(name, strips[strips.index.get_level_values(0) == name], row, source)
        for name, row in study.strata.iterrows()
    }
    sizes = study.strata
    full_m2 = sizes.get("full_m2", sizes["area_m2"])
    seen_m2 = full_m2 @ sizes["covered"] if "covered" in sizes else strips["area_m2"].sum()
    covered = float(seen_m2 / full_m2.sum())
    details: dict[str, Any] = {"study_km2": sizes["area_m2"].sum() / 1e6, "covered": covered}
    if sizes["area_m2"].sum() / full_m2.sum() < 1 - 1e-6:
        details["part_seen"] = sizes["area_m2"].sum() / full_m2.sum()
    if all(one.areas.sum() >= _CENSUS_SHARE * one.area for one in strata.values()):
        return replace(covers, details=details)
    estimate = jolly(list(strata.values()))
    if covers.estimator != "census" and covers.estimate.total:
        # Jolly's variance already holds part of this, so the interval errs on the wide side.
        estimate *= covers.estimate.over(covers.estimate.total)
    if len(strata) > 1:
        details["strata"] = {name: jolly([one]).figures() for name, one in strata.items()}
    kind = "strips" if units["line"].any() else "blocks"
    method = f"Jolly's method II over {len(strips):,} {kind}, which cover {covered:.1%} of the area"
    expansion = {name: one.area / one.areas.sum() for name, one in strata.items()}
    return Design(estimate, "jolly", method, details, units["inclusion"].to_numpy(), expansion)


def _of(units: pd.DataFrame, column: str, rows: pd.DataFrame) -> Array:
    return units[column].to_numpy()[rows["unit"]]


def _strips(units: pd.DataFrame) -> Array:
    """Each unit's strip. A photo in a turn joins the previous line. With no lines, a block."""
    if not units["line"].any():
        return units.get("image", units.index).factorize()[0]
    lines = units["line"].replace("", None).ffill().bfill()
    return (units["occasion"] + "/" + lines).factorize()[0]


def _stratum(name: str, strips: pd.DataFrame, whole: pd.Series, source: str) -> Stratum:
    where = f"stratum {name!r}" if name else "the study area"
    counts, areas = strips["count"].to_numpy(), strips["area_m2"].to_numpy()
    if whole.get("whole"):
        return Stratum(counts.sum(keepdims=True), np.ones(1), 1, 1)
    if areas.sum() > _AREA_TOLERANCE * whole["area_m2"] or len(strips) > whole["units"]:
        raise UserError(f"{source} samples more than all of {where}. Check its area and units.")
    if areas.sum() >= _CENSUS_SHARE * whole["area_m2"]:
        return Stratum(counts, areas, areas.sum(), len(strips))
    if len(strips) < 2 or not areas.any():
        raise UserError(
            f"{source} has {len(strips)} strips or blocks in {where}, and an interval needs two. "
            "Join it to another stratum, or check that the sample and the area lie together."
        )
    units = whole["area_m2"] / areas.mean() if np.isnan(whole["units"]) else whole["units"]
    return Stratum(counts, areas, whole["area_m2"], units)
