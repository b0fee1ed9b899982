"""The describe command."""

import json
from collections.abc import Sequence
from dataclasses import replace

from skyfauna.api.destination import destination, saved
from skyfauna.api.results import Result
from skyfauna.estimate.site import as_described, ratios_left_out, stored_sections, stored_study
from skyfauna.events import QUIET, Reporter, counted, some
from skyfauna.files import Location, several
from skyfauna.settings import SiteSettings, TableSettings
from skyfauna.survey.reader import Surveyish, open_survey, path_of
from skyfauna.survey.record import Site
from skyfauna.survey.review import now
from skyfauna.survey.site import site_of
from skyfauna.survey.writer import taking_over
from skyfauna.trend.sources import past_counts


def describe(
    survey: Surveyish,
    output: Location | None = None,
    describing: SiteSettings = SiteSettings(),
    past: Surveyish | Sequence[Surveyish] | None = None,
    reporter: Reporter = QUIET,
) -> Result:
    """Copy a survey and add details for its report. Details that are not given are kept."""
    asked, sources = describing, several(past or [])
    path, earlier = destination(output, [survey, asked.study_area, *sources], (".gpkg",))
    made = taking_over(open_survey(path_of(survey) or survey, earlier.review), earlier)
    given = {
        "name": asked.site,
        "observers": [name.strip() for name in ";".join(asked.observer).split(";") if name.strip()],
        "height_m": asked.height,
        "sections": stored_sections(made, asked),
        "ratios": list(asked.ratio),
        "availability": asked.availability and [asked.availability, asked.availability_se],
        **{name: getattr(asked, name) for name in ("organisation", "aircraft", "camera", "notes")},
    }
    site = Site() if asked.afresh else site_of(made)
    changes = {name: value for name, value in given.items() if value}
    made = made.noting(site=replace(site, **changes, described=now().isoformat()))
    if sources:
        counts = past_counts(sources, as_described(made, TableSettings()), stored_study(made))
        rows = json.loads(counts.to_json(orient="records"))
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
