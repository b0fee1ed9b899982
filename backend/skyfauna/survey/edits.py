"""Turn a person's edits of the layers into rows of the review.

Both the layers and the log can change between two commands: a status is typed in QGIS, or a
colleague's rows are appended. So a field counts as edited only if it differs both from the part of
the log that the layers last showed (`shown`) and from the whole log.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame, GeoSeries

from skyfauna.layers import schema
from skyfauna.survey import review as said
from skyfauna.survey.conflicts import CONFLICT, DECIDES
from skyfauna.survey.review import END, Review
from skyfauna.survey.survey import Survey
from skyfauna.survey.verdict_matches import as_text, fitting
from skyfauna.survey.views import missed
from skyfauna.text import folded


def edits_in(
    survey: Survey, shown: Review | None, saved_boxes: pd.DataFrame | None = None
) -> pd.DataFrame:
    """The edits as review rows. If `shown` is unknown, undos and deletions are ignored."""
    survey = _with_decisions(survey)
    logs = [
        survey.review,
        *([shown] if shown is not None and len(shown) < len(survey.review) else []),
    ]
    parts = (
        _of_deletions(survey, saved_boxes),
        _of_detections(survey, logs),
        _of_links(survey, logs),
        _of_ticks(survey, logs),
    )
    edits = pd.concat([pd.DataFrame(part) for part in parts], ignore_index=True)
    withdrawn = edits["verdict"].isin([said.UNDO, said.INCOMPLETE]) | edits["deleted"].notna()
    return edits if shown is not None else edits[~withdrawn]


def undeleted(survey: Survey, saved_boxes: pd.DataFrame | None) -> Survey:
    """During a check, restore deleted boxes as rejected, since they are the errors it measures."""
    checking = survey.review.rows["verdict"].isin([said.PLAN, said.AUDIT]).any()
    if saved_boxes is None or "wkb" not in saved_boxes or not checking:
        return survey
    keys = ["image", *schema.BOX]
    left = pd.DataFrame(survey.detections[keys]).drop_duplicates()
    gone = saved_boxes[saved_boxes.merge(left, "left", indicator=True)["_merge"].ne("both").array]
    shapes = GeoSeries.from_wkb(gone["wkb"], crs=survey.detections.crs)
    rows = GeoDataFrame(gone.drop(columns="wkb"), geometry=shapes)
    rows = rows.assign(label=rows["detected_as"], status=schema.REJECTED)
    return replace(survey, detections=survey.with_more(rows))


def _with_decisions(survey: Survey) -> Survey:
    """Copy each `status` that was set in the conflicts layer to its detection or link."""
    if survey.conflicts is None:
        return survey
    decided = survey.conflicts[survey.conflicts["status"] != schema.UNREVIEWED]
    boxes, pairs = (decided[decided["other_id"].isna() == one] for one in (True, False))
    rows = survey.detections
    status = rows["id"].map(dict(zip(boxes["id"], boxes["status"], strict=True))).astype("str")
    status = rows["status"].mask((rows["status"] == schema.UNREVIEWED) & status.notna(), status)
    pairs = pairs.rename(columns={"id": "from_id", "other_id": "to_id"})
    links = pd.concat([survey.links, pairs], ignore_index=True) if len(pairs) else survey.links
    return replace(survey, detections=rows.assign(status=status), links=links)


def _of_deletions(survey: Survey, saved_boxes: pd.DataFrame | None) -> pd.DataFrame:
    """Log deleted, unreviewed boxes as rejected, so that a new run does not restore them.

    A deleted duplicate is not logged, since its rejection would match the box that was kept.
    """
    if saved_boxes is None or (kept := saved_boxes["id"].isin(survey.detections["id"])).all():
        return pd.DataFrame()
    gone = survey.keyed(saved_boxes[~kept])
    gone = gone.assign(verdict=said.REJECT, status=schema.REJECTED, shape=None, deleted=True)
    gone = gone.drop(fitting(survey.keyed(survey.detections), gone)["verdict"])
    judged = survey.review.standing.query("verdict not in ('undo', 'rename')")[END[1:]]
    gone = gone.merge(judged.drop_duplicates(), "left", indicator=True)
    return gone[gone["_merge"] == "left_only"][[*END, "verdict", "deleted"]]


def _of_detections(survey: Survey, logs: list[Review]) -> pd.DataFrame:
    rows = survey.keyed(survey.detections)
    status, label = rows["status"], rows["label"].map(folded)
    first = schema.detected_as(rows)
    edited, deleted = pd.Series(True, rows.index), []
    for log in logs:
        verdicts, unfitted = log.on(rows)
        named = verdicts["label"].where(verdicts["verdict"] != said.UNDO).fillna(first)
        relabelled = (named.map(folded) != label) & (status != schema.REJECTED)
        edited &= (verdicts["status"].fillna(schema.UNREVIEWED) != status) | relabelled
        deleted.append(missed(survey, unfitted))
    # Deleting a drawn box is an undo. Deleting a detected one is a rejection, as it would return.
    gone = deleted[0].merge(deleted[-1][["time", *END[1:], "shape"]].drop_duplicates())
    gone = gone.assign(
        verdict=np.where(gone["drew"], said.UNDO, said.REJECT),
        detail=_details(gone["verdict"] == CONFLICT),
        deleted=True,
    )
    deciding = verdicts["verdict"] == CONFLICT
    choices = {
        said.REJECT: status == schema.REJECTED,
        said.RENAME: (status == schema.UNREVIEWED) & schema.relabelled(rows),
        said.UNDO: status == schema.UNREVIEWED,
        said.ADD: rows["score"].isna() & ~deciding,
    }
    verdict = np.select([one.to_numpy(bool) for one in choices.values()], [*choices], said.ACCEPT)
    rows = rows.assign(verdict=verdict, detail=_details(deciding))[edited]
    edits = pd.DataFrame(rows[[*END, "verdict", "label", "detail"]])
    edits = edits.assign(shape=as_text(rows.geometry))
    return pd.concat([gone[[*edits, "deleted"]], edits])


def _of_links(survey: Survey, logs: list[Review]) -> pd.DataFrame:
    if (links := survey.links) is None:
        return pd.DataFrame()
    rows, edited = survey.keyed(survey.detections), pd.Series(True, links.index)
    for log in logs:
        ends = log.of_links(rows, links)
        edited &= (ends["status"] != links["status"]) & (ends["a"] >= 0)
    if not edited.any():
        return pd.DataFrame()
    a, b = (rows.iloc[ends[end][edited]].reset_index(drop=True) for end in "ab")
    lines = shapely.shortest_line(*(shapely.centroid(one.geometry.to_numpy()) for one in (a, b)))
    disputed = logs[-1].on_pairs(rows).query("verdict == @CONFLICT").set_index(["a", "b"]).index
    deciding = pd.MultiIndex.from_frame(ends[edited][["a", "b"]]).isin(disputed)
    verdict_of = {status: verdict for verdict, status in said.STATUS_OF_PAIR.items()}
    return (
        pd.DataFrame(a[END])
        .join(pd.DataFrame(b[END]).add_prefix("other_"))
        .assign(
            verdict=links["status"][edited].map(verdict_of).to_numpy(),
            shape=as_text(GeoSeries(lines, crs=rows.crs)),
            detail=_details(deciding),
        )
    )


def _of_ticks(survey: Survey, logs: list[Review]) -> pd.DataFrame:
    parts = []
    for rows in (survey.keyed(survey.coverage), *([] if survey.audit is None else [survey.audit])):
        ticked = rows["complete"].fillna(False).to_numpy(bool)
        rows = rows.assign(verdict=np.where(ticked, said.COMPLETE, said.INCOMPLETE))
        rows = rows[np.all([log.complete(rows) != ticked for log in logs], 0)]
        # A window's outline tells whether an animal that was drawn on the map lies in it.
        shapes = as_text(rows.geometry) if rows["x0"].notna().any() else None
        parts.append(pd.DataFrame(rows[[*END, "verdict"]]).assign(shape=shapes))
    return pd.concat(parts).drop_duplicates(END)


def _details(deciding: Iterable[bool]) -> list[str | None]:
    return [DECIDES if one else None for one in deciding]
