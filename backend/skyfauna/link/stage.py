"""Linking a survey, and linking it again when its review has changed."""

from dataclasses import replace

import pandas as pd
from geopandas import GeoDataFrame

from skyfauna.detect.review_order import review_order
from skyfauna.errors import UserError
from skyfauna.events import SILENT, Reporter
from skyfauna.files import absolute
from skyfauna.layers import schema
from skyfauna.layers.reader import as_footprints
from skyfauna.link.occasions import raster_outlines
from skyfauna.link.pictures import Pictures
from skyfauna.link.sightings import Told, link_sightings
from skyfauna.settings import LinkSettings
from skyfauna.survey.survey import Survey

_RASTER_ERROR_M = 0.2  # between two rasters of one mosaic; a guess


def linked(
    survey: Survey, settings: LinkSettings, reporter: Reporter, device: str | None = "auto"
) -> Survey:
    """With no `device` no network runs, and only pictures that are already cached are compared."""
    rasters = raster_outlines(survey)
    if len(rasters) > 1:
        occasion = survey.coverage["image"].map(rasters.set_index("image")["occasion"])
        survey = replace(survey, coverage=survey.coverage.assign(occasion=occasion.astype("Int64")))
    # Only other photos can confirm a weak box, and not where a person has marked every animal.
    idle = survey.weak["image"].isin(survey.complete_images) | survey.weak.geometry.isna()
    idle |= ~survey.weak["image"].isin(survey.footprints["image"])
    rows = survey.with_more(survey.weak[~idle])
    pairs = survey.review.pairs(survey.keyed(rows))
    same, different = (
        pairs[pairs["status"] == status][["a", "b"]].to_numpy(int)
        for status in (schema.ACCEPTED, schema.REJECTED)
    )
    made, counts = link_sightings(
        rows,
        _extents(survey, rasters),
        settings,
        reporter,
        Pictures(survey, settings.unireid, device, reporter) if settings.appearance else None,
        # In a selection, a box that is missing from another photo is no ground for doubt.
        Told(same, different, 0 if survey.record.selection else survey.threshold),
    )
    confirmed = _confirmed(survey, made["detections"], made["individuals"], made["links"])
    if idle.any():
        confirmed = replace(confirmed, weak=pd.concat([confirmed.weak, survey.weak[idle]]))
    return confirmed.noting(
        link=settings.record(),
        unireid=settings.unireid and absolute(settings.unireid),
        counts=counts,
        linked_from=confirmed.digest(),
    )


def linked_again(survey: Survey, reporter: Reporter = SILENT) -> Survey:
    """With the settings that it was linked with, and without loading a network."""
    settings = survey.record.as_linked
    if settings.unireid and not settings.unireid.is_dir():
        settings = replace(settings, unireid=None, appearance=False)
    again = linked(survey, settings, reporter, device=None)
    return again.noting(link=survey.record.link or again.record.link, unireid=survey.record.unireid)


def is_fresh(survey: Survey) -> bool:
    """Whether its individuals follow from its detections and its review as they are now."""
    rows, animals = survey.detections, survey.individuals
    if animals is None or survey.record.counts is None or "individual" not in rows:
        return False
    if survey.record.linked_from:
        return survey.record.linked_from == survey.digest()
    # Format 1 has no digest, so the layers must agree with one another.
    rows = rows[["individual", "label", "status"]]
    accepted = rows["individual"][rows["status"] == schema.ACCEPTED]
    named = rows.merge(animals[["individual", "label"]])
    pairs = survey.review.pairs(survey.keyed(survey.detections))
    who = rows["individual"].fillna(-1).to_numpy(int)
    return bool(
        (rows["individual"].isna() == (rows["status"] == schema.REJECTED)).all()
        and rows["individual"].count() == animals["sightings"].sum()
        and accepted.isin(animals["individual"][animals["counted"]]).all()
        and accepted.isin(named["individual"][named["status"] == schema.ACCEPTED]).all()
        and named["individual"].nunique() == len(animals)
        and ((who[pairs["a"]] == who[pairs["b"]]) == (pairs["status"] == schema.ACCEPTED)).all()
        and raster_outlines(survey)["occasion"].nunique() < 2
    )


def check_linkable(survey: Survey) -> None:
    if survey.detections.crs is None:
        raise UserError(f"{survey.name} has no CRS, so its distances are unknown. Assign one.")


def _extents(survey: Survey, rasters: GeoDataFrame) -> GeoDataFrame | None:
    """The footprints, and a row for each raster, so that animals across its border stay apart.

    A photo that was not processed is left out: it does not show that an animal was absent.
    """
    photos = survey.footprints
    unseen = set(survey.coverage["image"]) - survey.images(schema.PROCESSED)
    photos = photos[~photos["image"].isin(unseen - set(survey.detections["image"]))]
    if len(rasters) + bool(len(photos)) < 2:
        return photos if len(photos) else None
    rows = as_footprints(rasters.assign(error_m=_RASTER_ERROR_M), "coverage")
    return pd.concat([photos, rows.to_crs(photos.crs)]) if len(photos) else rows


def _confirmed(
    survey: Survey, rows: GeoDataFrame, animals: GeoDataFrame, links: GeoDataFrame
) -> Survey:
    """A weak box is a detection only while other photos, or a person, confirm it."""
    weak = (rows["score"] < (survey.threshold or 0)) & (rows["status"] == schema.UNREVIEWED)
    judged = links[links["status"] != schema.UNREVIEWED]
    weak &= ~rows["individual"].isin(animals["individual"][animals["counted"]])
    weak &= ~rows["id"].isin([*judged["from_id"], *judged["to_id"]])
    survey = survey.split(rows, weak)
    rows = survey.detections
    if "review_order" in rows and "taught_score" not in rows:
        rows = rows.assign(review_order=review_order(rows))
    sightings = rows["individual"].value_counts()
    animals = animals[animals["individual"].isin(sightings.index)]
    return replace(
        survey,
        detections=rows,
        individuals=animals.assign(sightings=animals["individual"].map(sightings)),
        links=links[links["from_id"].isin(rows["id"]) & links["to_id"].isin(rows["id"])],
    )
