"""The identify and catalogue commands."""

from pathlib import Path

from skyfauna.api.results import Result
from skyfauna.errors import UserError
from skyfauna.events import QUIET, Reporter, counted, some
from skyfauna.files import Location
from skyfauna.identify import catalogue as growing
from skyfauna.identify.matches import confirmed_in, write_matches
from skyfauna.identify.portraits import read_portrait
from skyfauna.outputs import check_output, replacing
from skyfauna.report.sheet import write_sheets
from skyfauna.settings import IdentifySettings
from skyfauna.survey.reader import path_of


def identify(
    gallery: Location,
    queries: Location,
    output: Location,
    identifying: IdentifySettings = IdentifySettings(),
    reporter: Reporter = QUIET,
) -> Result:
    """Rank a gallery's individuals for each query picture or detection."""
    from skyfauna.identify.queries import matches_of, outcome_of  # it loads torch

    output = Path(output)
    check_output(output, [path_of(queries), Path(gallery, growing.LOG)], (".csv",))
    rows = matches_of(Path(gallery), queries, output, identifying, reporter)
    with replacing(output) as scratch:
        write_matches(rows, scratch, output.resolve().parent)
        write_sheets(rows, scratch, read_portrait)
    return Result(*outcome_of(rows.drop_duplicates("query"), output, reporter), output)


def catalogue(matches: Location, gallery: Location, reporter: Reporter = QUIET) -> Result:
    """Add the confirmed queries of a table of matches to a gallery."""
    source, folder = Path(matches), Path(gallery).resolve()
    check_output(folder / growing.LOG, [source])
    confirmed = confirmed_in(source)
    if confirmed.empty:
        raise UserError(f"{source} confirms nothing. Under confirmed, write yes, new or a name.")
    plan = growing.planned(confirmed, folder, source)
    if not folder.exists():
        reporter.warning(f"{folder} did not exist, so this begins a new catalogue.")
    new = [name for name in plan["individual"].unique() if not (folder / name).exists()]
    if len(plan):
        growing.add(plan, folder, source)
    summary = f"Added {counted(len(plan), 'picture')}, and {counted(len(new), 'new individual')}"
    figures = {"added": len(plan), "new": len(new)}
    return Result([summary + (f": {some(new)}." if new else ".")], figures, folder)
