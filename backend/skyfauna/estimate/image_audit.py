"""A random audit of a fixed number of whole images."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from skyfauna.errors import UserError
from skyfauna.estimate.regression import Drawn
from skyfauna.estimate.sample import Surveyed, unit_of, units_of
from skyfauna.events import some
from skyfauna.geometry import Array
from skyfauna.layers import schema
from skyfauna.layers.schema import BOX
from skyfauna.survey.survey import Survey
from skyfauna.survey.views import viewed


def with_audit(survey: Survey, size: int, seed: int) -> Survey:
    """Draw an audit: half from images with detections, and half from those without."""
    units = units_of(survey)
    units = units[units["state"] == schema.PROCESSED]
    units = survey.keyed(units[~taught(units, survey)])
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


def audited(surveyed: Surveyed) -> tuple[GeoDataFrame, Drawn]:
    """The audit's windows. Raises unless they are a random sample that was checked in full."""
    survey, units = surveyed.survey, surveyed.units
    audit, rows = GeoDataFrame(survey.audit), survey.detections
    unit = unit_of(audit, units[units["state"] == schema.PROCESSED])
    grown = np.full(len(audit), units["image"].nunique() > audit["out_of"].max())
    unjudged = audit.index.isin(unit_of(rows[rows["status"] == schema.UNREVIEWED], audit))
    for wrong, cause in (
        (grown, "were drawn before more images were added. Draw a new audit"),
        (taught(audit, survey), "were used to teach the model. Draw a new audit"),
        (unit < 0, "were not processed in this run. Draw a new audit"),
        (~audit["complete"].to_numpy(bool), "are not ticked complete. Finish them"),
        (unjudged, "hold unreviewed detections. Accept or reject each"),
    ):
        if wrong.any():
            names = some([Path(image).name for image in audit["image"][wrong]])
            raise UserError(
                f"{survey.name}: the audited images {names} {cause}, or give --no-audit."
            )
    # The stored inclusion probability includes the search's, which the draft's weights already
    # have.
    inclusion = np.minimum(audit["inclusion"].to_numpy() / units["inclusion"].to_numpy()[unit], 1)
    detected = audit.index.isin(unit_of(rows.dropna(subset="score"), audit))
    stratum = np.unique(inclusion.round(9) + 2 * detected, return_inverse=True)[1]
    return audit, Drawn(inclusion, inclusion / np.bincount(stratum)[stratum], stratum)


def taught(units: pd.DataFrame, survey: Survey) -> Array:
    """Whether each unit overlaps a region that the model was trained on."""
    learnt = np.zeros(len(units), bool)
    for image_hash, rows in units.groupby("image_hash").indices.items():
        if marks := survey.record.taught_on.get(image_hash):
            used = shapely.STRtree(shapely.box(*np.array(marks, float).T))
            windows = shapely.box(*units[BOX].to_numpy(float)[rows].T)
            learnt[rows[used.query(windows)[0]]] = True
    return learnt
