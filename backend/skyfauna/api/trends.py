"""The trend command."""

from collections.abc import Sequence
from pathlib import Path

from skyfauna.api.results import Result
from skyfauna.errors import UserError
from skyfauna.events import QUIET, Reporter, counted, some
from skyfauna.files import Location, several, storable
from skyfauna.outputs import check_output, replacing
from skyfauna.settings import TrendSettings
from skyfauna.survey.reader import Surveyish, path_of
from skyfauna.tables import write_csv
from skyfauna.trend.plot import CREATOR, MOST_PANELS, trend_svg
from skyfauna.trend.series import joined
from skyfauna.trend.sources import series_from
from skyfauna.trend.table import trend_table, trends_of


def trend(
    counts: Surveyish | Sequence[Surveyish],
    output: Location | None = None,
    trending: TrendSettings = TrendSettings(),
    reporter: Reporter = QUIET,
) -> Result:
    """Estimate the change per year of each label and section, and plot it beside the table."""
    sources, path = several(counts), Path(output) if output else None
    plot = path and path.with_suffix(".svg")
    if path and plot:
        check_output(path, [*map(path_of, sources), trending.study_area], (".csv",))
        if plot.exists() and CREATOR.encode() not in plot.read_bytes():
            raise UserError(
                f"The plot would replace {plot}, which is another file. Choose another name."
            )
    if not sources:
        raise UserError("No counts were given.")
    trends = trends_of(joined([series_from(source, trending, reporter) for source in sources]))
    if all(one.counts["year"].nunique() < 2 for one in trends):
        raise UserError(
            f"{some(sources)}: a trend needs counts of the same label and section on two dates."
        )
    table = trend_table(trends)
    if path:
        with replacing(path) as scratch:
            write_csv(table, scratch, "%.6g")
            scratch.with_suffix(".svg").write_text(storable(trend_svg(trends)), encoding="utf-8")
    summary = [
        f"{one.name}: {one.headline}, from {counted(len(one.counts), 'occasion')}."
        for one in trends[:MOST_PANELS]
    ]
    for caution in dict.fromkeys(caution for one in trends for caution in one.cautions):
        names = [one.name for one in trends if caution in one.cautions]
        summary.append(caution if len(names) == len(trends) else f"{some(names)}: {caution}")
    rows = table.astype(object).where(table.notna(), None).to_dict("records")
    figures = {name: rows[0][name] for name in ("change_per_year", "low", "high")}
    return Result(summary, figures | {"trends": rows, "plot": plot and str(plot.absolute())}, path)
