"""A series of counts from any source: a survey, a layer of results or a typed table."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from skyfauna.errors import UserError
from skyfauna.estimate.stage import count_of
from skyfauna.estimate.study import Study
from skyfauna.events import Reporter
from skyfauna.files import existing
from skyfauna.layers.reader import LAYER_SUFFIXES, Source, read_layers
from skyfauna.layers.writer import layers_at
from skyfauna.settings import EstimateSettings, TrendSettings
from skyfauna.survey.reader import Surveyish, open_survey, path_of
from skyfauna.survey.survey import Survey
from skyfauna.tables import is_table
from skyfauna.trend.series import joined, read_series, series_of


def series_from(source: Surveyish, settings: TrendSettings, reporter: Reporter) -> pd.DataFrame:
    """The counts in one source. Any layer of a survey's GeoPackage means the whole survey."""
    if not isinstance(source, Survey):
        if is_table(path := Source.of(source).path):
            return read_series(path)
        if path.suffix.lower() not in LAYER_SUFFIXES:
            raise UserError(f"{path} is neither a survey nor a CSV. Save a spreadsheet as CSV.")
        if "detections" not in layers_at(existing(path)):
            return series_of(read_layers(source, "counts").frames["counts"], str(path))
        source = path
    survey = open_survey(source)
    count = count_of(survey, EstimateSettings(**vars(settings)))
    for gap in count.gaps:
        reporter.warning(f"{survey.name}: {gap}")
    return series_of(count.table, survey.name)


def past_counts(
    sources: Sequence[Surveyish], settings: EstimateSettings, study: Study | None
) -> pd.DataFrame:
    """Earlier counts. Surveys are counted with the same study area and availability as this one."""
    parts = []
    for source in sources:
        path = path_of(source)
        if path and is_table(path):
            rows = read_series(path)
        else:
            if path and "detections" not in layers_at(existing(path)):
                raise UserError(f"{path} is neither a survey's GeoPackage nor a CSV of counts.")
            survey = open_survey(path or source)
            rows = series_of(
                count_of(survey, replace(settings, ratio=()), study).table, survey.name
            )
        parts.append(rows.assign(source=Path(str(path or "a survey")).name))
    joined(parts)  # raises if one date has two different counts
    return pd.concat(parts, ignore_index=True)
