"""Open a survey: from any version's file, another tool's layer, or a Survey edited in memory."""

from dataclasses import replace
from getpass import getuser
from pathlib import Path

import pandas as pd
import shapely

from skyfauna.errors import UserError
from skyfauna.files import Location
from skyfauna.layers import schema
from skyfauna.layers.reader import (
    RECORD_TABLE,
    Layers,
    Source,
    as_detections,
    as_footprints,
    read_context,
    read_detections,
    read_layers,
    statuses,
    typed,
)
from skyfauna.survey.edits import edits_in, undeleted
from skyfauna.survey.keys import Keys
from skyfauna.survey.record import Record
from skyfauna.survey.review import ACCEPT, FROM_LABELS, REJECT, VERDICTS, Review, now
from skyfauna.survey.survey import Survey
from skyfauna.survey.views import mark_of, viewed

Surveyish = Location | Survey
"""A survey, or the file that holds one."""

_FIELDS = {"coverage": schema.COVERAGE, "weak": schema.DETECTIONS, "audit": schema.AUDIT}
_MAY_BE_BLANK = "reviewer", "detail", "key", "follows"
_TYPED_BY_HAND = {schema.ACCEPTED: ACCEPT, schema.REJECTED: REJECT}


def path_of(source: Surveyish | None) -> Path | None:
    return None if source is None or isinstance(source, Survey) else Source.of(source).path


def open_survey(source: Surveyish, earlier: Review = Review()) -> Survey:
    """Open a survey, log any edits to its layers as verdicts, and apply the review to them.

    No stage changes its input, so the input's edits are logged in the output. `earlier` is the
    output's existing review: edits that it already has from this input are not logged again.
    """
    if isinstance(source, Survey):
        rows = as_detections(source.detections, source.name)
        return _reconciled(replace(source, detections=rows), now(), None, earlier)
    (survey, boxes), path = _read(source), Source.of(source).path
    # The inode identifies this file if it is moved, and tells it from a colleague's copy.
    origin = survey.record.saved and f"{survey.record.saved} {path.stat().st_ino}"
    return _reconciled(survey, _changed(path), origin, earlier, boxes)


def open_copies(paths: list[Path]) -> list[Survey]:
    """Open reviewers' copies of one survey, each with only its own edits.

    If nobody has reviewed under a name in a copy since it was handed out, its edits are credited to
    the file's name, since this computer's user did not make them.
    """
    read = [_read(path) for path in paths]
    logs = [_logs(survey, Review())[0] for survey, _ in read]
    names, opened = [path.name for path in paths], []
    for path, (survey, boxes), log in zip(paths, read, logs, strict=True):
        newest = log.rows["key"][log.history.newest]
        own = not any(newest.isin(other.rows["key"]).all() for other in logs if other is not log)
        name = path.name if names.count(path.name) == 1 else "/".join(path.resolve().parts[-2:])
        editor = (own and log.last_reviewer) or name
        opened.append(_reconciled(survey, _changed(path), None, Review(), boxes, editor))
    return opened


def _read(source: Location) -> tuple[Survey, pd.DataFrame | None]:
    """The survey as the file has it, and the detector's boxes as they were when it was saved."""
    path, layers = Source.of(source).path, read_detections(source)
    survey = _of_layers(layers, path)
    if (
        path.suffix.lower() != ".gpkg"
        and "coverage" in layers.frames
        and not survey.record.selection
    ):
        # Such a format has no record, and the workspace cannot append to its log.
        survey = survey.noting(shown=mark_of(survey.review.rows))
    # Boxes that are missing from a user's own layer in the same file were not deleted.
    whole = Source.of(source).layername in (None, "detections")
    return survey, layers.frames.get("saved_boxes") if whole else None


def _changed(path: Path) -> pd.Timestamp:
    """The file's modification time. Edits get this time, so that reopening gives the same rows."""
    return pd.Timestamp(path.stat().st_mtime_ns).ceil("ms")


def open_review(path: Path) -> Survey:
    """Open a file that has a review but no detections."""
    survey = _of_layers(read_layers(path, "reviews"), path)
    return Survey(review=Review().joined(survey.review.rows), name=survey.name)


def open_context(path: Path) -> Survey:
    """Quickly open enough of a survey to show its images, without its detections."""
    return _of_layers(read_context(path), path)


def _of_layers(layers: Layers, path: Path) -> Survey:
    frames = {name: rows for name, rows in layers.frames.items() if name != "saved_boxes"}
    try:
        record = Record.read(layers.record, path.parent)
    except TypeError as error:
        raise UserError(f"{path}: its table {RECORD_TABLE!r} is damaged.") from error
    for name in frames.keys() & _FIELDS:
        frames[name] = typed(frames[name], _FIELDS[name], path)
    if "footprints" in frames:
        frames["footprints"] = as_footprints(frames["footprints"], path)
    if "individuals" in frames:
        frames["individuals"] = typed(frames["individuals"], schema.INDIVIDUALS, path)
    if len(links := frames.pop("links", ())) or "individuals" in frames:
        frames["links"] = _judged(links, f"{path}, layer links")
    if "conflicts" in frames:
        frames["conflicts"] = _judged(frames["conflicts"], f"{path}, layer conflicts")
    log = _log(frames.pop("reviews", pd.DataFrame()), path)
    if record.imported and not record.saved:  # format 1 did not mark them
        log.loc[log["time"] == log["time"].min(), "origin"] = FROM_LABELS
    return Survey(**frames, review=Review(log), record=record, name=str(path))


def _judged(rows: pd.DataFrame, source: str) -> pd.DataFrame | None:
    if not isinstance(rows, pd.DataFrame) or "status" not in rows:
        return None
    return rows.assign(status=statuses(rows["status"], source))


def _log(rows: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Check and clean the reviews table. The file's order is kept, since it shows appended rows."""
    rows = typed(pd.DataFrame(rows).drop(columns="geometry", errors="ignore"), schema.REVIEWS, path)
    verdict = rows["verdict"].str.strip().str.lower().replace(_TYPED_BY_HAND)
    if (odd := ~verdict.isin(VERDICTS)).any():
        raise UserError(
            f"{path}, layer reviews: {rows['verdict'][odd].iloc[0]!r} is not a verdict. Write "
            f"one of {', '.join(sorted(VERDICTS))}."
        )
    shapes = shapely.from_wkt(rows["shape"].to_numpy(object, na_value=None), on_invalid="ignore")
    # A row that was typed in has no time. It follows the row before it, and finds its key by path.
    return rows.assign(
        verdict=verdict,
        # A format that has no empty field, such as CSV, writes empty text.
        **{name: rows[name].str.strip().replace("", None) for name in _MAY_BE_BLANK},
        time=rows["time"].fillna(rows["time"].ffill().cummax()).fillna(pd.Timestamp(0)),
        image_hash=rows["image_hash"].fillna("/"),
        shape=rows["shape"].where(shapely.is_geometry(shapes)),
    )


def _logs(survey: Survey, taken: Review) -> tuple[Review, Review | None]:
    """The whole log, and the part of it that the layers were showing, if that is known."""
    rows = survey.review.rekeyed(Keys(survey.keys).now).rows
    mark = None if survey.record.selection else survey.record.shown
    if not (mark and mark_of(before := rows[: int(mark[0])]) == mark):
        own = len(rows) if survey.record.selection else 0
        return Review.of_file(rows, own).joined(taken.rows), None
    log = Review.of_file(rows, len(before)).joined(taken.rows)
    if len(before) == len(rows):
        return log, log
    return log, Review.of_file(before, len(before)).joined(taken.rows)


def _reconciled(
    survey: Survey,
    time: pd.Timestamp,
    origin: str | None,
    earlier: Review,
    saved_boxes: pd.DataFrame | None = None,
    editor: str | None = None,
) -> Survey:
    log, shown = _logs(survey, Review(earlier.rows[earlier.rows["origin"] == origin]))
    survey = undeleted(replace(survey, review=log), saved_boxes)
    edits = edits_in(survey, shown, saved_boxes)
    if len(edits):
        name = editor or (log if shown is None else shown).last_reviewer or getuser()
        if not (origin or editor):
            edits, origin = earlier.news_among(edits), f"unsaved edits by {name}"
        log = log.then(edits.assign(reviewer=name, origin=origin), time, shown)
    return viewed(replace(survey, review=log))
