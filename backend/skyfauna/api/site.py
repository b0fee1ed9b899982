"""The describe command, and counting a survey as it was described."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from geopandas import GeoDataFrame

from skyfauna.api.results import Result, destination, saved
from skyfauna.errors import UserError
from skyfauna.estimate.counting import count_of
from skyfauna.estimate.study import Study, study_of
from skyfauna.events import QUIET, Reporter, counted, some
from skyfauna.files import Location, existing, several
from skyfauna.layers import schema
from skyfauna.layers.writing import layers_at
from skyfauna.settings import EstimateSettings, SiteSettings, TableSettings
from skyfauna.survey.opening import Surveyish, open_survey, path_of
from skyfauna.survey.record import Site
from skyfauna.survey.review import now
from skyfauna.survey.saving import taking_over
from skyfauna.survey.site import site_of
from skyfauna.survey.survey import Survey
from skyfauna.tables import is_table
from skyfauna.text import folded
from skyfauna.trend.series import joined, read_series, series_of

Past = Surveyish | Sequence[Surveyish] | None


def describe(
    survey: Surveyish,
    output: Location | None = None,
    describing: SiteSettings = SiteSettings(),
    past: Past = None,
    reporter: Reporter = QUIET,
) -> Result:
    """Copy a survey, with details for its report. What is not given stays as it was."""
    asked, sources = describing, several(past or [])
    path, earlier = destination(output, [survey, asked.study_area, *sources], (".gpkg",))
    made = taking_over(open_survey(path_of(survey) or survey, earlier.review), earlier)
    given = {
        "name": asked.site,
        "observers": [name.strip() for name in ";".join(asked.observer).split(";") if name.strip()],
        "height_m": asked.height,
        "sections": _sections(made, asked),
        "ratios": list(asked.ratio),
        "availability": asked.availability and [asked.availability, asked.availability_se],
        **{name: getattr(asked, name) for name in ("organisation", "aircraft", "camera", "notes")},
    }
    site = Site() if asked.afresh else site_of(made)
    changes = {name: value for name, value in given.items() if value}
    made = made.noting(site=replace(site, **changes, described=now().isoformat()))
    if sources:
        with as_described(made, TableSettings()) as settings:
            rows = json.loads(past_counts(sources, settings).to_json(orient="records"))
        made = made.noting(site=replace(site_of(made), past=rows))
    for caution in ratios_left_out(made):
        reporter.warning(caution)
    site = site_of(made)
    sections = [one["name"] for one in site.sections if one["name"]]
    summary = [f"The details of {site.name or 'the site'} are kept with the survey."]
    if site.sections:
        summary.append(f"Sections: {some(sections) or 'none, as no field names them'}.")
    if site.past:
        summary.append(f"Its trend will include {counted(len(site.past), 'past count')}.")
    return saved(made, path, (summary, {"sections": len(sections)}), reporter)


@contextmanager
def as_described(survey: Survey, asked: TableSettings) -> Iterator[EstimateSettings]:
    """What is asked for, and otherwise what the survey keeps."""
    site, area = site_of(survey), asked.study_area
    share, error = site.availability or (None, None)
    with TemporaryDirectory() as folder:
        if site.sections and not area:
            study = Study.restored(site.sections, survey.coverage)
            fields = study.strata[["name", "units"]].rename(columns={"name": "stratum"})
            area = Path(folder, "sections.gpkg")
            GeoDataFrame(fields, geometry=study.shapes).to_file(area, index=False)
        yield EstimateSettings(
            study_area=area,
            section_field=asked.section_field,
            ratio=asked.ratio or tuple(one for one in site.ratios if _has_labels(survey, one)),
            availability=asked.availability or share,
            availability_se=asked.availability_se if asked.availability else error,
        )


def ratios_left_out(survey: Survey) -> list[str]:
    """A ratio may be typed before a review has given the animals their classes."""
    return [
        f"The ratio {ratio} cannot be given until the survey has animals with those labels."
        for ratio in site_of(survey).ratios
        if not _has_labels(survey, ratio)
    ]


def past_counts(sources: Sequence[Surveyish], settings: EstimateSettings) -> pd.DataFrame:
    """Surveys are counted over the same study area, and with the same availability."""
    parts = []
    for source in sources:
        path = path_of(source)
        if path and is_table(path):
            rows = read_series(path)
        else:
            if path and "detections" not in layers_at(existing(path)):
                raise UserError(f"{path} is neither a survey's GeoPackage nor a CSV of counts.")
            survey = open_survey(path or source)
            rows = series_of(count_of(survey, replace(settings, ratio=())).table, survey.name)
        parts.append(rows.assign(source=Path(str(path or "a survey")).name))
    joined(parts)  # it refuses two counts of one date
    return pd.concat(parts, ignore_index=True)


def _has_labels(survey: Survey, ratio: str) -> bool:
    rows = survey.detections
    labels = {*map(folded, {*rows["label"].unique(), *schema.detected_as(rows).unique()})}
    return all(folded(name.strip(" ()")) in labels for name in re.split("[/+]", ratio))


def _sections(survey: Survey, asked: TableSettings) -> list[dict[str, object]] | None:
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
