"""A random audit of whole images: drawing it, and reading what the person found."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from skyfauna.errors import UserError
from skyfauna.estimate.estimators import audited
from skyfauna.estimate.interval import Estimate
from skyfauna.estimate.sample import Sample, Surveyed, counted_sightings, unit_of, units_of
from skyfauna.events import some
from skyfauna.geometry import Array
from skyfauna.layers import schema
from skyfauna.layers.schema import BOX
from skyfauna.link.stage import linked_again
from skyfauna.survey.survey import Survey
from skyfauna.survey.views import viewed


def with_audit(survey: Survey, size: int, seed: int) -> Survey:
    """Half from the images with detections and half from the rest, each with its `inclusion`."""
    units = units_of(survey)
    units = units[units["state"] == schema.PROCESSED]
    units = survey.keyed(units[~_taught(units, survey)])
    if units.empty:
        raise UserError(f"{survey.name} has no processed image that was not used for teaching.")
    units = units.iloc[np.random.default_rng(seed).permutation(len(units))]
    detected = units.index.isin(unit_of(survey.detections.dropna(subset="score"), units))
    halves = units[detected], units[~detected]
    first = min(len(halves[0]), max(size // 2, size - len(halves[1])))
    rows = pd.concat(
        half.iloc[:count].assign(
            inclusion=lambda rows, h=half: rows["inclusion"] * len(rows) / len(h)
        )
        for half, count in zip(halves, (first, size - first), strict=True)
    )
    drawn = rows.loc[units.index[units.index.isin(rows.index)]]
    review = survey.review.with_draw(drawn, survey.coverage["image"].nunique())
    return viewed(replace(survey, review=review))


def draft_of(survey: Survey) -> Survey:
    """The survey as the detector left it, linked.

    Once a person has confirmed every counted animal, only the missed ones are left to estimate,
    and the survey is its own draft.
    """
    sightings = counted_sightings(survey)
    confirmed = sightings["individual"][sightings["status"] == schema.ACCEPTED]
    rows = survey.detections.dropna(subset="score")
    if sightings["individual"].isin(confirmed).all():
        return replace(survey, detections=rows)
    rows = rows.assign(status=schema.UNREVIEWED, label=schema.detected_as(rows))
    unticked = survey.coverage.assign(complete=False)
    return linked_again(replace(survey, detections=rows, coverage=unticked))


@dataclass(frozen=True)
class Audit:
    """For each audited image, its share of the animals `found` in the draft, and of the `true`."""

    draft: Sample
    found: Array
    true: Array
    inclusion: Array
    share: float
    """The usual share of one sighting."""

    @classmethod
    def of(cls, reviewed: Surveyed, asked: Sample, draft: Surveyed, first: Sample) -> "Audit":
        """`asked` and `first` are their samples, of the labels and the occasion that are wanted.

        An animal that the draft has is shared among the draft's sightings. One that it missed is
        shared among the audited images that have it, and the others that show its place.
        """
        windows = _finished(reviewed)
        rows, keys = reviewed.sightings, ["image", *BOX]
        boxes = draft.sightings[keys].drop_duplicates().assign(drafted=True)
        drafted = rows[keys].merge(boxes, "left")["drafted"].notna().to_numpy()
        missed = ~rows["individual"].isin(rows["individual"][drafted])
        checked = reviewed.units.index.isin(unit_of(windows, reviewed.units))
        shares = pd.concat([
            reviewed.shares(rows[drafted], reviewed.units["seen"].to_numpy()),
            reviewed.shares(rows[missed & (unit_of(rows, windows) >= 0)], checked),
        ])  # fmt: skip
        true = rows.assign(count=shares).loc[asked.animals.index].dropna(subset="count")
        found = draft.sightings.loc[first.animals.index]
        sums = (
            np.bincount(unit_of(one, windows) + 1, one["count"], len(windows) + 1)[1:]
            for one in (found, true)
        )
        usual = found["count"].sum() / len(found) if len(found) else 1.0
        return cls(first, next(sums), next(sums), windows["inclusion"].to_numpy(), usual)

    def corrected(self, detected: float) -> Estimate:
        return audited(detected, self.found, self.true, self.inclusion, self.share)

    def figures(self) -> dict[str, float]:
        sums = {"found": float(self.found.sum()), "true": float(self.true.sum())}
        return {"images": len(self.found)} | sums


def _finished(surveyed: Surveyed) -> GeoDataFrame:
    """The audit's windows. Raises unless they are a random sample that was checked in full."""
    survey, units = surveyed.survey, surveyed.units
    audit, rows = GeoDataFrame(survey.audit), survey.detections
    seen = units[units["state"] == schema.PROCESSED]
    made = seen.groupby("image")["found"].sum()
    left = rows.groupby("image")["score"].count().reindex(made.index, fill_value=0)
    if (lost := made.index[left < made]).size:
        raise UserError(
            f"{survey.name}: detections were deleted from {Path(lost[0]).name}, so the detector's "
            "errors cannot be counted. Detect again into this file, and reject them instead."
        )
    grown = np.full(len(audit), units["image"].nunique() > audit["out_of"].max())
    unjudged = audit.index.isin(unit_of(rows[rows["status"] == schema.UNREVIEWED], audit))
    for wrong, cause in (
        (grown, "were drawn before more images were added. Draw a new audit"),
        (_taught(audit, survey), "were used to teach the model. Draw a new audit"),
        (unit_of(audit, seen) < 0, "were not processed in this run. Draw a new audit"),
        (~audit["complete"].to_numpy(bool), "are not ticked complete. Finish them"),
        (unjudged, "hold unreviewed detections. Accept or reject each"),
    ):
        if wrong.any():
            names = some([Path(image).name for image in audit["image"][wrong]])
            raise UserError(
                f"{survey.name}: the audited images {names} {cause}, or give --no-audit."
            )
    return audit


def _taught(units: pd.DataFrame, survey: Survey) -> Array:
    taught = np.zeros(len(units), bool)
    for image_hash, rows in units.groupby("image_hash").indices.items():
        if marks := survey.record.taught_on.get(image_hash):
            used = shapely.STRtree(shapely.box(*np.array(marks, float).T))
            windows = shapely.box(*units[BOX].to_numpy(float)[rows].T)
            taught[rows[used.query(windows)[0]]] = True
    return taught
