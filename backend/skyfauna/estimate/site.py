"""The sections, ratios and availability stored in a survey, as settings for a count."""

from skyfauna.errors import UserError
from skyfauna.estimate.results import sides_of
from skyfauna.estimate.study import Study, study_of
from skyfauna.layers import schema
from skyfauna.settings import EstimateSettings, TableSettings
from skyfauna.survey.site import site_of
from skyfauna.survey.survey import Survey
from skyfauna.text import folded


def as_described(survey: Survey, asked: TableSettings) -> EstimateSettings:
    """The options that were given, and otherwise the survey's stored ratios and availability."""
    site = site_of(survey)
    share, error = site.availability or (None, None)
    return EstimateSettings(
        study_area=asked.study_area,
        section_field=asked.section_field,
        ratio=asked.ratio or tuple(one for one in site.ratios if _has_labels(survey, one)),
        availability=asked.availability or share,
        availability_se=asked.availability_se if asked.availability else error,
    )


def stored_study(survey: Survey) -> Study | None:
    """The sections that were stored with the survey, if any."""
    sections = site_of(survey).sections
    return Study.restored(sections, survey.coverage) if sections else None


def ratios_left_out(survey: Survey) -> list[str]:
    """Warnings for stored ratios whose labels no animal has yet."""
    return [
        f"The ratio {ratio} cannot be given until the survey has animals with those labels."
        for ratio in site_of(survey).ratios
        if not _has_labels(survey, ratio)
    ]


def _has_labels(survey: Survey, ratio: str) -> bool:
    rows = survey.detections
    labels = {*map(folded, {*rows["label"].unique(), *schema.detected_as(rows).unique()})}
    return all(labels.issuperset(side) for side in sides_of(ratio))


def stored_sections(survey: Survey, asked: TableSettings) -> list[dict[str, object]] | None:
    """The requested study area's sections, checked and ready to store in the survey."""
    area, ground = asked.study_area, survey.coverage
    if not area:
        return None
    if not (len(ground) and ground.crs and ground.crs.geodetic_crs):
        raise UserError(f"{survey.name} has no imagery with a place, so it can have no sections.")
    study = study_of(
        EstimateSettings(study_area=area, section_field=asked.section_field), ground.crs
    )
    if not study or study.shapes is None:
        raise UserError(f"{area} must hold polygons.")
    # Sections that lie elsewhere are better refused now than when the report is due.
    if not ground.intersects(study.shapes.union_all()).any():
        raise UserError(f"No image of {survey.name} lies in {area}. Check its place and CRS.")
    return study.stored()
