"""The export command."""

from pathlib import Path

from skyfauna.api.results import Result
from skyfauna.errors import UserError
from skyfauna.estimate.stage import count_of, current
from skyfauna.events import QUIET, Reporter
from skyfauna.export.animals import write_animals
from skyfauna.export.pictures import write_data_set
from skyfauna.files import Location
from skyfauna.layers.writer import check_layers_output
from skyfauna.outputs import check_output
from skyfauna.settings import ExportSettings
from skyfauna.survey.reader import Surveyish, open_survey, path_of

_SUFFIXES = {
    "csv": ".csv",
    "geojson": ".geojson",
    "darwin-core": ".csv",
    "darwin-core-archive": ".zip",
}


def export(
    survey: Surveyish,
    output: Location,
    exporting: ExportSettings = ExportSettings(),
    reporter: Reporter = QUIET,
) -> Result:
    """Export the counted animals as a table, or the boxes and their images as a data set."""
    output, kind = Path(output), exporting.format
    if kind in ("auto", "darwin-core") and output.suffix.lower() == ".zip":
        kind = "darwin-core-archive"
    elif kind == "auto":
        kind = {".csv": "csv", ".geojson": "geojson", "": "coco"}.get(output.suffix.lower(), "csv")
    if kind in _SUFFIXES:
        if output.suffix.lower() != _SUFFIXES[kind]:
            raise UserError(f"{output}: for {kind}, the name must end in {_SUFFIXES[kind]}.")
        check = check_output if _SUFFIXES[kind] == ".zip" else check_layers_output
        check(output, [path_of(survey)])
    elif output.exists() and (output.is_file() or any(output.iterdir())):
        raise UserError(f"{output} is not empty. A data set needs a new folder.")
    elif exporting.coarsen:
        raise UserError(
            f"--coarsen is only for tables. {kind} has no coordinates, but its pictures may "
            "reveal the place."
        )
    else:
        check_output(output / "images", [path_of(survey)])
    count = count_of(linked := current(open_survey(survey)))
    about = [count.trust, *count.gaps]
    if kind in _SUFFIXES:
        summary, figures = write_animals(linked, count, output, kind, exporting, reporter)
    else:
        summary, figures = write_data_set(
            linked, " ".join(about), output, kind, exporting, reporter
        )
    figures |= {"standing": count.standing, "partial": count.partial}
    return Result([*summary, *about, *count.cautions], figures, output)
