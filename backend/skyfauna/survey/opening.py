"""The one way in: any version's file, another tool's layer, or a Survey that was changed."""

from dataclasses import replace
from pathlib import Path

import pandas as pd
import shapely

from skyfauna.errors import UserError
from skyfauna.files import Location
from skyfauna.layers import schema
from skyfauna.layers.reading import (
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
from skyfauna.survey.edits import edits_in
from skyfauna.survey.keys import Keys
from skyfauna.survey.record import Record
from skyfauna.survey.review import ACCEPT, FROM_LABELS, REJECT, VERDICTS, Review, now
from skyfauna.survey.survey import Survey
from skyfauna.survey.views import mark_of, viewed

Surveyish = Location | Survey
"""A survey, or the file that holds one."""

_FIELDS = {"coverage": schema.COVERAGE, "weak": schema.DETECTIONS, "audit": schema.AUDIT}
_TYPED_BY_HAND = {schema.ACCEPTED: ACCEPT, schema.REJECTED: REJECT}


def path_of(source: Surveyish | None) -> Path | None:
    return None if source is None or isinstance(source, Survey) else Source.of(source).path


def open_survey(source: Surveyish, earlier: Review = Review()) -> Survey:
    """With every edit in the review, and every layer showing the review.

    No stage changes its input, so the edits in it are logged in the output. Given that file's
    `earlier` review, those that it took from this input before are not taken again.
    """
    if isinstance(source, Survey):
        rows = as_detections(source.detections, source.name)
        return _reconciled(replace(source, detections=rows), now(), None, earlier)
    path = Source.of(source).path
    survey = _of_layers(layers := read_detections(source), path)
    if (
        path.suffix.lower() != ".gpkg"
        and "coverage" in layers.frames
        and not survey.record.selection
    ):
        survey = survey.noting(shown=mark_of(survey.review.rows))  # it has no record, and no dock
    # This very file, wherever it is moved, and not a colleague's copy of it.
    origin = survey.record.saved and f"{survey.record.saved} {path.stat().st_ino}"
    # The edits were made no later than this, and opening the file twice gives them one time.
    changed = pd.Timestamp(path.stat().st_mtime_ns).ceil("ms")
    return _reconciled(survey, changed, origin, earlier)


def open_review(path: Path) -> Survey:
    """A file that has kept its review, but has no detections."""
    survey = _of_layers(read_layers(path, "reviews"), path)
    return Survey(review=Review().joined(survey.review.rows), name=survey.name)


def open_context(path: Path) -> Survey:
    """Quickly: enough to show a survey's images, with none of its detections."""
    return _of_layers(read_context(path), path)


def _of_layers(layers: Layers, path: Path) -> Survey:
    frames = dict(layers.frames)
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
        frames["links"] = _links(links, path)
    log = _log(frames.pop("reviews", pd.DataFrame()), path)
    if record.imported and not record.saved:  # format 1 did not mark them
        log.loc[log["time"] == log["time"].min(), "origin"] = FROM_LABELS
    return Survey(**frames, review=Review(log), record=record, name=str(path))


def _links(rows: pd.DataFrame, path: Path) -> pd.DataFrame | None:
    if not isinstance(rows, pd.DataFrame) or "status" not in rows:
        return None
    return rows.assign(status=statuses(rows["status"], f"{path}, layer links"))


def _log(rows: pd.DataFrame, path: Path) -> pd.DataFrame:
    """In the file's own order, which tells the rows that were appended."""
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
        time=rows["time"].fillna(rows["time"].ffill().cummax()).fillna(pd.Timestamp(0)),
        image_hash=rows["image_hash"].fillna("/"),
        shape=rows["shape"].where(shapely.is_geometry(shapes)),
    )


def _reconciled(survey: Survey, time: pd.Timestamp, origin: str | None, earlier: Review) -> Survey:
    rows = survey.review.rekeyed(Keys(survey.keys).now).rows
    mark = None if survey.record.selection else survey.record.shown
    taken = earlier.rows[earlier.rows["origin"] == origin]
    log, shown = Review().joined(rows).joined(taken), None
    if mark and mark_of(before := rows[: int(mark[0])]) == mark:
        shown = log if len(before) == len(rows) else Review().joined(before).joined(taken)
    edits = edits_in(survey := replace(survey, review=log), shown)
    edits = edits.assign(origin=origin) if origin else earlier.news_among(edits)
    return viewed(replace(survey, review=log.then(edits, time)))
