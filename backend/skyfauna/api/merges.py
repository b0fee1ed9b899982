"""The merge command."""

from collections.abc import Sequence

from skyfauna.api.destination import destination, saved
from skyfauna.api.results import Result
from skyfauna.errors import UserError
from skyfauna.estimate.stage import count_of
from skyfauna.events import QUIET, Reporter, counted
from skyfauna.files import Location, several
from skyfauna.layers.reader import Source
from skyfauna.link.stage import is_fresh, linked_again
from skyfauna.survey.agreement import agreement_of
from skyfauna.survey.copies import merged
from skyfauna.survey.reader import open_copies
from skyfauna.survey.writer import taking_over


def merge(
    survey: Location,
    copies: Location | Sequence[Location],
    output: Location | None = None,
    reporter: Reporter = QUIET,
) -> Result:
    """Merge the verdicts in a survey and its copies. Disagreements are listed as conflicts."""
    sources = [survey, *several(copies)]
    path, earlier = destination(output, sources, (".gpkg",))
    files = [*dict.fromkeys(Source.of(one).path.resolve() for one in sources)]
    for file in files:
        if file.suffix.lower() != ".gpkg":
            raise UserError(f"{file} is not a GeoPackage. Only a survey's own file can be merged.")
    opened = open_copies(files)
    if any(one.record.model != opened[0].record.model for one in opened):
        reporter.warning(
            f"The copies were detected differently. The boxes are those of {files[0]}."
        )
    made = taking_over(merged(opened), earlier)
    if made.individuals is not None and not is_fresh(made):
        made = linked_again(made, reporter)
    count, names, agreement = count_of(made), made.review.reviewers, agreement_of(made)
    each = ", ".join(f"{name} {verdicts:,}" for name, verdicts in names.items())
    summary = [
        f"Merged {counted(len(files), 'file')}."
        + (f" Verdicts by reviewer: {each}." if each else ""),
        *([agreement.in_words()] if agreement else []),
        *count.in_words(),
    ]
    figures = count.figures() | {
        "reviewers": names,
        "conflicts": 0 if made.conflicts is None else len(made.conflicts),
        "agreement": agreement and agreement.figures(),
    }
    return saved(made, path, (summary, figures), reporter)
