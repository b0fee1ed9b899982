"""The estimate command."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from skyfauna.api.destination import saved
from skyfauna.api.results import Result
from skyfauna.errors import UserError
from skyfauna.estimate.density import density_layer
from skyfauna.estimate.estimate_file import write_estimate, write_tables
from skyfauna.estimate.stage import count_of, count_of_table, current, occasions_of, sample_of
from skyfauna.events import QUIET, Reporter
from skyfauna.files import Location
from skyfauna.layers.counts import Counts, read_counts
from skyfauna.layers.writer import check_layers_output, layers_at
from skyfauna.outputs import check_output
from skyfauna.settings import EstimateSettings
from skyfauna.survey.reader import Surveyish, open_survey, path_of
from skyfauna.survey.survey import Survey


def estimate(
    counts: Surveyish,
    output: Location | None = None,
    density: Location | None = None,
    estimating: EstimateSettings = EstimateSettings(),
    reporter: Reporter = QUIET,
    table: Location | None = None,
    layer: Location | None = None,
) -> Result:
    """Estimate the total and its interval, with the estimator that fits the sampling design.

    `table` and `layer` get the results of every occasion. The total is then the last one's.
    """
    path = path_of(counts)
    for file, name in ((density, "density"), (layer, "results")):
        if file and set(layers_at(Path(file))) - {name}:
            raise UserError(f"{file} holds other layers, which would be lost. Choose another name.")
    if output:
        check_output(Path(output), [path, estimating.study_area, density], (".json",))
    if density:
        check_layers_output(Path(density), [path, estimating.study_area])
    if table:
        check_output(Path(table), [path, estimating.study_area, density], (".csv",))
    if layer:
        check_layers_output(Path(layer), [path, estimating.study_area, density], (".gpkg",))
    source = _counts(counts, estimating)
    counter: Any = count_of if isinstance(source, Survey) else count_of_table
    count = whole = counter(source, estimating)
    if (table or layer) and not count.total and not estimating.occasion:
        estimating = replace(estimating, occasion=occasions_of(source)[-1])
        count = counter(source, estimating)
    if not (total := count.total):
        raise UserError(count.problem)
    for caution in (*count.cautions, *total.cautions()):
        reporter.warning(caution)
    shown, summary = [], [count.of_total(), *total.methods(), count.trust]
    if count is not whole:
        summary[0] = f"On the last occasion, {estimating.occasion}: {summary[0]}"
    if layer:
        results = Survey(results=whole.table, main="results").noting(estimate=estimating.record())
        saved(results, Path(layer), ([], {}), reporter)
    if table:
        write_tables(whole, Path(table))
    if density:
        grid = density_layer(sample_of(source, estimating), estimating.cell, str(counts))
        cells = Survey(density=grid, main="density").noting(estimate=estimating.record())
        shown = saved(cells, Path(density), ([], {}), reporter).layers
    if output:
        write_estimate(count, total, path.name if path else None, estimating, Path(output))
    figures = total.figures() | {"standing": count.standing}
    files = {"density": density, "table": table, "layer": layer}
    figures |= {name: file and str(Path(file).absolute()) for name, file in files.items()}
    summary += count.ratios_in_words() if estimating.ratio else []
    return Result(summary, figures, Path(output) if output else None, shown)


def _counts(source: Surveyish, settings: EstimateSettings) -> Survey | Counts:
    """Open a table of counts, or the whole survey if any one of its layers is given."""
    if isinstance(source, Survey):
        return current(open_survey(source))
    if (path := path_of(source)) and "detections" in layers_at(path):
        return current(open_survey(source if "|selection=" in str(source) else path))
    return read_counts(source, settings.column)
