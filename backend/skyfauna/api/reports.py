"""The report command."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from skyfauna.api.results import Result
from skyfauna.errors import UserError
from skyfauna.estimate.estimate_file import with_estimate
from skyfauna.estimate.report_count import as_estimated, is_same, named_occasions
from skyfauna.estimate.sample import number_of
from skyfauna.estimate.site import as_described, ratios_left_out, stored_study
from skyfauna.estimate.stage import count_of, current
from skyfauna.events import QUIET, Reporter, track
from skyfauna.files import Location, several, storable
from skyfauna.outputs import check_output, replacing
from skyfauna.report.checks import played_in_words
from skyfauna.report.contents import report_page
from skyfauna.report.results import Occasion, Results
from skyfauna.settings import EstimateSettings, ReportSettings
from skyfauna.survey.count import DRAFT, Count
from skyfauna.survey.reader import Surveyish, open_survey, path_of
from skyfauna.survey.site import site_of
from skyfauna.survey.survey import Survey
from skyfauna.trend.sources import past_counts


def report(
    survey: Surveyish,
    output: Location,
    estimate: Location | None = None,
    reporting: ReportSettings = ReportSettings(),
    reporter: Reporter = QUIET,
    past: Surveyish | Sequence[Surveyish] | None = None,
) -> Result:
    """Write one HTML page with the results, the methods, and a place to sign.

    If there are several occasions, the returned figures are the last one's.
    """
    output, path, sources = Path(output), path_of(survey), several(past or [])
    check_output(output, [path, estimate], (".html", ".htm"))
    opened = open_survey(path or survey)
    fresh, given = current(opened), None
    settings = as_described(fresh, reporting)
    settings = replace(settings, occasion=reporting.occasion, separate=reporting.separate)
    if estimate:
        given = with_estimate(Count(DRAFT, None, digest=fresh.digest(True)), estimate, path)
        settings = as_estimated(fresh, settings, reporting, given, estimate)
    occasions, earlier = _occasions(fresh, settings, reporter), pd.DataFrame(site_of(fresh).past)
    if sources:
        earlier = past_counts(sources, settings, stored_study(fresh))
    last, cautions = occasions[-1], [] if reporting.ratio else ratios_left_out(fresh)
    if given and given.total and not is_same(given.total, last.count.total):
        count = replace(last.count, total=given.total, problem=None, standing=given.standing)
        occasions, earlier = [Occasion.of_total(last.name, count, last.images)], earlier[:0]
        reporter.warning(
            f"The report has only the total of {estimate}. For the whole table, give its study "
            "area here too."
        )
    elif (reporting.study_area or reporting.occasion) and all(o.count.problem for o in occasions):
        raise UserError(last.count.problem)
    results = Results(occasions, settings, earlier, cautions)
    with replacing(output) as scratch:
        text = report_page(fresh, results, reporting, reporter)
        scratch.write_text(storable(text), encoding="utf-8")
    # Whether the file's own individuals, which the map shows, are out of date.
    stale = opened.individuals is not None and fresh is not opened
    name, count = occasions[-1].name, occasions[-1].count
    when = f" on the last occasion, {name}" if len(occasions) > 1 and count.total else ""
    summary = [f"The report gives {count.headline}{when}.", count.trust]
    return Result(
        [*summary, *played_in_words(fresh), *cautions], count.figures() | {"stale": stale}, output
    )


def _occasions(survey: Survey, settings: EstimateSettings, reporter: Reporter) -> list[Occasion]:
    names, units = named_occasions(survey)
    if asked := settings.occasion:
        names = {n: name for n, name in names.items() if n == number_of(asked, names)}
    if not names:
        return [Occasion.of(asked or "", count_of(survey, settings), set(survey.keys))]
    return [
        Occasion.of(
            name,
            count_of(survey, replace(settings, occasion=number)),
            set(units["image"][units["occasion"] == number]),
        )
        for number, name in track(names.items(), len(names), "Counting", reporter)
    ]
