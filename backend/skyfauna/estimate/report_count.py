"""Choose a report's occasions and settings, and compare its count with an estimate file."""

import math
from dataclasses import replace

import pandas as pd

from skyfauna.errors import UserError
from skyfauna.estimate.sample import occasion_names, units_of
from skyfauna.files import Location
from skyfauna.settings import EstimateSettings, ReportSettings
from skyfauna.survey.count import Count, Total
from skyfauna.survey.site import site_of
from skyfauna.survey.survey import Survey

_OF_AN_ESTIMATE = "availability availability_se audit separate label occasion study_km2 units"


def named_occasions(survey: Survey) -> tuple[dict[str, str], pd.DataFrame]:
    """Each occasion's name, keyed by number, and a table of the images' occasions."""
    try:
        units = units_of(survey)
    except UserError:  # the count says why, as its problem
        return {}, pd.DataFrame(columns=["image", "occasion"])
    return occasion_names(survey, units), units


def as_estimated(
    survey: Survey, settings: EstimateSettings, asked: ReportSettings, given: Count, file: Location
) -> EstimateSettings:
    """Use the settings in an estimate file.

    The file names its study area without a folder, so the report's study area is used.
    """
    made = given.total.details.get("settings", {}) if given.total else {}
    if asked.availability or asked.occasion or (asked.study_area and not made.get("study_area")):
        raise UserError(
            f"{file} already sets the availability, the occasion and the study area. Leave out "
            "either --estimate or those options."
        )
    own = {name: made[name] for name in _OF_AN_ESTIMATE.split() if name in made}
    area = made.get("study_area") and settings.study_area
    if not (area or own.get("study_km2") or site_of(survey).sections):
        own["units"] = None
    if own.get("occasion") in [*named_occasions(survey)[0].values()][-1:]:
        own["occasion"] = None  # the table then has the earlier ones too
    ratios = asked.ratio or made.get("ratio") or settings.ratio
    return replace(settings, **own, study_area=area or None, ratio=ratios)


def is_same(given: Total, own: Total | None) -> bool:
    if not own:
        return False
    a, b = ((one.total, one.high, one.details.get("study_km2", 0)) for one in (given, own))
    return all(math.isclose(x, y, rel_tol=1e-5) for x, y in zip(a, b, strict=True))
